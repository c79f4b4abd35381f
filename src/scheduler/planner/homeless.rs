//! Released pods, and empty slots, whose planned node can no longer take them.
//!
//! kube-scheduler will put such a pod in the first room that it finds, so the plan gives it that
//! room before anyone else.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{Action, Reservations};
use crate::{
    Set,
    nodes::{Load, NodeId, NodeSet, PartitionId},
    queues::NodeFit,
    scheduler::{
        policy::{
            Gone, Overlay,
            placement::{self, Free, Placer},
            steering,
        },
        state::{Allocation, AllocationId, PodId, PodSet, Shape, State},
    },
};

#[derive(Default)]
pub(super) struct Homeless {
    groups: Vec<Group>,
    /// Nodes with room that the groups have not been offered.
    freed: NodeSet,
    /// Pods that had room and were turned down all the same, for a reason that we cannot see. They
    /// get no more room.
    given_up: Set<PodId>,
    /// Pods that have been homeless since this was last asked of them.
    lately: Set<PodId>,
}

/// Those of one shape in one partition, for all of which one search answers.
struct Group {
    shape: Shape,
    partition: PartitionId,
    allocations: BTreeSet<AllocationId>,
    /// Any node may have room for a new member, and not only one that was freed.
    has_new_member: bool,
}

/// Gives a node in the plan to each pod that was released before we saw it. Every replica does
/// this, so that all count the same room as taken.
pub fn plan_adopted(state: &mut State) {
    while let Some(id) = state.take_adopted() {
        if state.allocation(id).is_none_or(|each| each.node.is_some()) {
            continue;
        }
        let with_room = node_with_room(state, &Overlay::default(), id);
        let node = with_room.or_else(|| first_to_clear(state, id, &state.nodes().usable));
        state.replan(id, node);
    }
}

/// The allocations that are planned for a node which cannot take them, the latest first.
pub(super) fn misplanned_on(state: &State, node: NodeId) -> Vec<AllocationId> {
    let is_misplanned =
        |each: &Allocation| each.load == Load::Planned && !placement::plan_holds(state, each);
    let on_node = state.allocations_on(node);
    let mut misplanned: Vec<_> = on_node.filter(|(_, each)| is_misplanned(each)).collect();
    misplanned.sort_by_key(|(id, each)| Reverse((each.since, *id)));
    misplanned.into_iter().map(|(id, _)| id).collect()
}

/// The node that should be the first to have room. Planning the pod there keeps that room from
/// smaller pods.
pub(super) fn first_to_clear(state: &State, id: AllocationId, among: &NodeSet) -> Option<NodeId> {
    let allocation = state.allocation(id)?;
    if state.node_fit() == NodeFit::Ignore {
        return None;
    }
    let gone = Gone::only(state, id);
    let overlay = &Overlay::default().without(&gone);
    let pod_sets = &PodSet::one(&allocation.shape);
    let near = &NodeSet::default();
    let placement =
        placement::to_clear(state, overlay, allocation.partition, pod_sets, among, near);
    Some(placement.ok()?.first()?.node)
}

impl Homeless {
    pub fn iter(&self) -> impl Iterator<Item = AllocationId> {
        let allocations = self.groups.iter().flat_map(|group| &group.allocations);
        allocations.copied()
    }

    /// One that waits for a pool's new node is homeless too, since it would take room on a real one
    /// as well.
    pub fn includes(&self, state: &State, id: AllocationId) -> bool {
        let Some(allocation) = state.allocation(id) else {
            return false;
        };
        let is_given_up = allocation
            .pod
            .is_some_and(|pod| self.given_up.contains(&pod));
        if allocation.load != Load::Planned || allocation.terminating || is_given_up {
            return false;
        }
        let present = &state.nodes().present;
        let is_on_real_node = allocation.node.is_some_and(|node| present.contains(node));
        !(is_on_real_node && placement::plan_holds(state, allocation))
    }

    /// Takes note of the allocation if it is homeless.
    pub fn check(&mut self, state: &State, id: AllocationId) {
        if self.includes(state, id)
            && let Some(allocation) = state.allocation(id)
        {
            let group = self.group_for(allocation);
            group.has_new_member |= group.allocations.insert(id);
            self.lately.extend(allocation.pod);
        }
    }

    pub fn check_all(&mut self, state: &State) {
        self.groups.clear();
        for id in state.planned_allocations() {
            self.check(state, id);
        }
    }

    pub fn take_was_lately(&mut self, pod: PodId) -> bool {
        self.lately.remove(&pod)
    }

    pub fn give_up_on(&mut self, pod: PodId) {
        self.given_up.insert(pod);
    }

    /// For a pod that had lost its node, and may be on its way to one after all.
    pub fn take_up_again(&mut self, state: &State, pod: PodId) {
        self.given_up.remove(&pod);
        for own in state.allocations_of([pod]) {
            self.check(state, own);
        }
    }

    pub fn room_freed(&mut self, node: NodeId) {
        if !self.groups.is_empty() {
            self.freed.insert(node);
        }
    }

    /// Drops those that have been bound or have ended since.
    pub fn forget_settled(&mut self, state: &State) {
        let mut groups = std::mem::take(&mut self.groups);
        groups.retain_mut(|group| {
            group.allocations.retain(|id| self.includes(state, *id));
            !group.allocations.is_empty()
        });
        self.groups = groups;
    }

    /// Moves them to nodes that have room for them. Returns whether any moved.
    pub fn rehouse(
        &mut self,
        state: &mut State,
        reservations: &Reservations,
        actions: &mut Vec<Action>,
    ) -> bool {
        if self.groups.is_empty() {
            return false;
        }
        let freed = std::mem::take(&mut self.freed);
        let mut groups = std::mem::take(&mut self.groups);
        let mut moved = false;
        for group in &mut groups {
            let may_fit = state.nodes().room.any_holds(&group.shape.request, &freed);
            if std::mem::take(&mut group.has_new_member) || may_fit {
                moved |= self.rehouse_group(state, reservations, group, actions);
            }
        }
        groups.retain(|group| !group.allocations.is_empty());
        self.groups = groups;
        moved
    }

    fn group_for(&mut self, allocation: &Allocation) -> &mut Group {
        let Allocation {
            shape, partition, ..
        } = allocation;
        let is_its = |group: &Group| group.shape == *shape && group.partition == *partition;
        let index = self.groups.iter().position(is_its).unwrap_or_else(|| {
            self.groups.push(Group {
                shape: shape.clone(),
                partition: *partition,
                allocations: BTreeSet::new(),
                has_new_member: true,
            });
            self.groups.len() - 1
        });
        &mut self.groups[index]
    }

    fn rehouse_group(
        &self,
        state: &mut State,
        reservations: &Reservations,
        group: &mut Group,
        actions: &mut Vec<Action>,
    ) -> bool {
        let mut moved = false;
        let mut awaiting_pool = Vec::new();
        while let Some(&id) = group.allocations.first() {
            if !self.includes(state, id) {
                group.allocations.pop_first();
                continue;
            }
            let Some(node) = better_node(state, reservations, id) else {
                break;
            };
            if !state.nodes().present.contains(node) {
                awaiting_pool.push(id);
            } else if let Some(pod) = state.holder_of(id)
                && !pod.info.is_gated()
                && steering::may_nominate(&pod.shape)
            {
                let name = state.nodes()[node].spec.name.clone();
                actions.push(Action::nominate(pod, Some(name)));
            }
            state.replan(id, Some(node));
            group.allocations.pop_first();
            moved = true;
        }
        group.allocations.extend(awaiting_pool);
        moved
    }
}

/// A real node with room or, if its plan does not hold at all, one that a pool could add.
fn better_node(state: &State, reservations: &Reservations, id: AllocationId) -> Option<NodeId> {
    let allocation = state.allocation(id)?;
    let mut overlay = reservations.overlay_of_preemptors(state, allocation.partition);
    // kube-scheduler knows of no reservation, so a released pod takes even a preemptor's room as a
    // last resort.
    if allocation.pod.is_some() {
        overlay.outranked.append(&mut overlay.binding);
    }
    let node = node_with_room(state, &overlay, id)?;
    let is_real = state.nodes().present.contains(node);
    (is_real || !placement::plan_holds(state, allocation)).then_some(node)
}

fn node_with_room(state: &State, overlay: &Overlay, id: AllocationId) -> Option<NodeId> {
    let allocation = state.allocation(id)?;
    let gone = Gone::only(state, id);
    let without_it = overlay.without(&gone);
    let placer = Placer::now(state, &without_it, allocation.partition);
    let node_choice = state.usages()[allocation.payer?.queue].queue.node_choice();
    let mut chooser = Free::new(&placer, node_choice);
    let placement = placer.place(&PodSet::one(&allocation.shape), &mut chooser);
    Some(placement.ok()?.first()?.node)
}
