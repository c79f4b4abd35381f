//! Matching freed room to the classes that lack nodes, when there may be thousands of those. Waking
//! them all would cost a walk down the tree for each, only for the first to take the room.

use std::collections::BTreeMap;

use super::{
    inadmissible::{Inadmissible, Shortage},
    tree::{ClassKey, Tree},
};
use crate::{
    Map,
    nodes::NodeId,
    resources::Resource,
    scheduler::{planner::Reservations, state::State},
};

/// The most classes that are woken at once, and the most reserved nodes that are offered in a tick.
const FEW: usize = 8;

#[derive(Default)]
pub(super) struct Vacancies {
    /// Nodes with room for many classes, each with when that came free.
    nodes: BTreeMap<NodeId, u64>,
    /// When each node's labels, taints or size last changed. A class that was blocked before cannot
    /// know if it suits.
    reregistered: Map<NodeId, u64>,
    clock: u64,
}

/// A node's room, for the classes that were blocked before it came free.
#[derive(Clone, Copy)]
struct Vacancy<'a> {
    node: NodeId,
    freed: u64,
    reregistered: u64,
    /// These are left out of its room.
    reservations: Option<&'a Reservations>,
}

impl Vacancies {
    pub fn clock(&self) -> u64 {
        self.clock
    }

    pub fn note_reregistered(&mut self, node: NodeId) {
        self.clock += 1;
        self.reregistered.insert(node, self.clock);
    }

    /// Wakes what fits on the node now or, if that is much, leaves it to [`Self::fill`].
    pub fn room_freed(&mut self, state: &State, tree: &mut Tree, node: NodeId) {
        self.clock += 1;
        if !self.vacancy(node, self.clock, None).wake(state, tree) {
            self.nodes.insert(node, self.clock);
        }
    }

    /// Wakes all that fits in reserved room, which vacancies leave out, since some of it may have a
    /// right to that.
    pub fn offer_reserved_room(&self, state: &State, reservations: &Reservations, tree: &mut Tree) {
        let all = reservations.entries().map(|entry| &entry.reservation);
        let against_starvation = all.filter(|each| !each.is_preemption());
        let mut offers = 0;
        for node in against_starvation.flat_map(|each| each.nodes().iter()) {
            // Backfill candidates are known to have no such right.
            let vacancy = self.vacancy(node, u64::MAX, None);
            let classes: Vec<_> = vacancy
                .fitting(state, tree, |class| !class.backfill)
                .collect();
            offers += usize::from(!classes.is_empty());
            tree.activate(
                state,
                state.usages().root(),
                state.nodes()[node].partition,
                classes,
            );
            if offers == FEW {
                return;
            }
        }
    }

    /// Wakes the class of the first line, in fair order, that could fill a vacancy. Many could, so
    /// the search is short.
    pub fn fill(&mut self, state: &State, reservations: &Reservations, tree: &mut Tree) {
        while let Some((&node, &freed)) = self.nodes.first_key_value() {
            let vacancy = self.vacancy(node, freed, Some(reservations));
            if vacancy.wake(state, tree) {
                self.nodes.remove(&node);
                continue;
            }
            let root = state.usages().root();
            let partition = state.nodes()[node].partition;
            let blocked = tree.inadmissible(root, partition);
            let fills_any = |class: ClassKey| {
                let Some(inadmissible) = blocked.get(class) else {
                    return false;
                };
                self.nodes.iter().any(|(node, freed)| {
                    let vacancy = self.vacancy(*node, *freed, Some(reservations));
                    vacancy.suits(state, tree, class, inadmissible)
                })
            };
            let next = tree.search(state, partition, &fills_any);
            return tree.activate(state, root, partition, next.into_iter().collect());
        }
    }

    fn vacancy<'a>(
        &self,
        node: NodeId,
        freed: u64,
        reservations: Option<&'a Reservations>,
    ) -> Vacancy<'a> {
        Vacancy {
            node,
            freed,
            reregistered: self.reregistered.get(&node).copied().unwrap_or(0),
            reservations,
        }
    }
}

impl Vacancy<'_> {
    /// Wakes the classes that could fill it, unless there are more than a few. Returns whether it
    /// did.
    fn wake(&self, state: &State, tree: &mut Tree) -> bool {
        let fitting: Vec<_> = self.fitting(state, tree, |_| true).take(FEW + 1).collect();
        if fitting.len() > FEW {
            return false;
        }
        if let Some(partition) = state.nodes().partition_of(self.node) {
            tree.activate(state, state.usages().root(), partition, fitting);
        }
        true
    }

    /// The classes, of those that are `wanted`, that could fill it.
    fn fitting(
        &self,
        state: &State,
        tree: &Tree,
        wanted: fn(&ClassKey) -> bool,
    ) -> impl Iterator<Item = ClassKey> {
        let root = state.usages().root();
        let is_usable = state.nodes().usable.contains(self.node);
        let partition = is_usable.then(|| state.nodes()[self.node].partition);
        partition.into_iter().flat_map(move |partition| {
            let room = move |resource: &Resource| self.room(state, resource);
            let blocked = tree.inadmissible(root, partition);
            let within = blocked.lacking_within(Shortage::NodeRoom, room);
            within.filter(wanted).filter(move |class| {
                let inadmissible = blocked.get(*class);
                inadmissible.is_some_and(|each| self.suits(state, tree, *class, each))
            })
        })
    }

    fn suits(
        &self,
        state: &State,
        tree: &Tree,
        class: ClassKey,
        inadmissible: &Inadmissible,
    ) -> bool {
        let may_use =
            inadmissible.nodes.contains(self.node) || inadmissible.since < self.reregistered;
        if inadmissible.since >= self.freed || !may_use {
            return false;
        }
        let room = |resource: &Resource| self.room(state, resource);
        let mut pod_sets = tree.class(class.class).pod_sets.iter();
        pod_sets.any(|set| set.shape.request.copies_in(room) > 0)
    }

    fn room(&self, state: &State, resource: &Resource) -> u64 {
        let free = state.nodes().room.get(self.node, resource);
        let partition = state.nodes().partition_of(self.node);
        let Some((reservations, partition)) = self.reservations.zip(partition) else {
            return free;
        };
        let reserved = reservations.in_queue(state.usages().root(), partition);
        reserved.fold(free, |free, each| {
            free.saturating_sub(each.part_on(self.node, resource))
        })
    }
}
