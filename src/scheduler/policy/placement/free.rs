//! Choosing among nodes that have room now, or that would have if they were empty.

use std::{cmp::Reverse, collections::BinaryHeap};

use smallvec::SmallVec;

use super::{Choice, Chooser, Horizon, Misfit, Placement, Placer};
use crate::{
    nodes::{NodeId, NodeSet, PartitionId},
    queues::NodeChoice,
    resources::Amounts,
    scheduler::{
        policy::{Candidate, Overlay, overlay::placeholders_kept},
        state::{PodSet, Relation, State, Strength},
    },
};

/// Takes the best of the nodes that have room: by the pod's preferences, and then the fullest or
/// the emptiest.
pub struct Free<'a> {
    placer: &'a Placer<'a>,
    node_choice: Option<NodeChoice>,
    reserved: NodeSet,
    /// The pod set that is being placed, and the nodes that may still have room for it.
    pod_set: Option<usize>,
    with_room: NodeSet,
}

/// Takes the nodes in the order of their slots.
struct FirstFit<'a>(&'a Placer<'a>);

/// Takes the nodes of an earlier plan, for as many pods as that put on each.
struct AsPlanned<'a> {
    placer: &'a Placer<'a>,
    plan: &'a Placement,
    left: Placement,
}

pub fn in_free_room(
    state: &State,
    overlay: &Overlay,
    candidate: &Candidate,
) -> Result<Placement, Misfit> {
    let placer = Placer::now(state, overlay, candidate.partition);
    let pod_sets = &candidate.class.pod_sets;
    if let Some(pod_set) = pod_sets.iter().position(|set| placer.is_short_of_room(set)) {
        let obstacle = None;
        return Err(Misfit { pod_set, obstacle });
    }
    if let Some(own) = overlay.own.filter(|own| !own.placement().is_empty())
        && let Ok(placement) = as_planned(&placer, pod_sets, own.placement())
    {
        return Ok(placement);
    }
    let node_choice = state.usages()[candidate.queue].queue.node_choice();
    let best = placer.place(pod_sets, &mut Free::new(&placer, node_choice));
    // With unlike pods, no one order of nodes always finds a way. This is the one that admission
    // went by.
    if best.is_err() && pod_sets.len() > 1 {
        let first_fit = placer.place(pod_sets, &mut FirstFit(&placer));
        return first_fit.or(best);
    }
    best
}

pub fn as_planned(
    placer: &Placer,
    pod_sets: &[PodSet],
    plan: &Placement,
) -> Result<Placement, Misfit> {
    // A plan may name a node more than once for a pod set.
    let mut merged = plan.clone();
    merged.sort_by_key(|each| (each.pod_set, each.node));
    merged.dedup_by(|later, earlier| {
        let is_repeat = (later.pod_set, later.node) == (earlier.pod_set, earlier.node);
        if is_repeat {
            earlier.count += later.count;
        }
        is_repeat
    });
    let mut chooser = AsPlanned {
        placer,
        plan: &merged,
        left: merged.clone(),
    };
    placer.place(pod_sets, &mut chooser)
}

pub fn on_empty_nodes(
    state: &State,
    partition: PartitionId,
    pod_sets: &[PodSet],
) -> Result<Placement, Misfit> {
    let placer = Placer {
        state,
        overlay: &Overlay::default(),
        partition,
        horizon: Horizon::Ever,
    };
    placer.place(pod_sets, &mut FirstFit(&placer))
}

impl<'a> Placer<'a> {
    pub fn now(state: &'a State, overlay: &'a Overlay<'a>, partition: PartitionId) -> Self {
        Placer {
            state,
            overlay,
            partition,
            horizon: Horizon::Now,
        }
    }

    /// Whether one pod asks for more than is free on any node, or many for more than on all
    /// together. That is far quicker to see than to place them.
    fn is_short_of_room(&self, set: &PodSet) -> bool {
        if self.overlay.gone.is_some() {
            return false;
        }
        let resource = set.shape.request.packing_resource();
        let each = set.shape.request.get(resource);
        let room = self.state.nodes().room.of(resource);
        if set.count == 1 {
            return each > 0 && !room.any_has(each);
        }
        let wanted = each.saturating_mul(set.count as u64);
        // Reservations may overlap, so only the one that holds most of the free room is sure to
        // count.
        let reserved = self.overlay.seniors().map(|other| {
            let held = other
                .parts()
                .map(|(node, part)| part.get(resource).min(room.get(node)));
            held.fold(0, u64::saturating_add)
        });
        let needed = wanted.saturating_add(reserved.max().unwrap_or(0));
        !room.adds_up_to(needed)
    }

    /// How many more pods of this `request` the node holds.
    fn copies_on(&self, node: NodeId, choice: &Choice, request: &Amounts) -> usize {
        let taken = choice.taken_on(node);
        request.copies_in(|resource| {
            let room = match self.horizon {
                Horizon::Ever => self.state.nodes().size.get(node, resource),
                _ => self.overlay.room(self.state, choice.shape, node, resource),
            };
            room.saturating_sub(taken.get(resource))
        })
    }

    /// Fills `nodes` in order, with at most `each` pods on one. Returns the nodes that have no room
    /// for another.
    fn fill(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        choice: &Choice,
        request: &Amounts,
        each: usize,
        placement: &mut Placement,
    ) -> SmallVec<NodeId, 4> {
        let mut full = SmallVec::new();
        let mut left = choice.wanted;
        for node in nodes {
            let copies = self.copies_on(node, choice, request);
            let count = copies.min(each).min(left);
            if count == copies {
                full.push(node);
            }
            if count > 0 {
                placement.push(choice.assign(node, count));
                left -= count;
            }
            if left == 0 {
                break;
            }
        }
        full
    }
}

impl<'a> Free<'a> {
    pub fn new(placer: &'a Placer<'a>, node_choice: Option<NodeChoice>) -> Self {
        Free {
            placer,
            node_choice,
            reserved: placer.overlay.reserved_nodes(),
            pod_set: None,
            with_room: NodeSet::default(),
        }
    }

    /// Like [`Chooser::choose`], for pods that take `request` whatever their shape says.
    pub fn choose_for(&mut self, choice: &Choice, request: &Amounts, placement: &mut Placement) {
        if self.pod_set.replace(choice.pod_set) != Some(choice.pod_set) {
            // Other pods' places change what is allowed, so with rules every node stays in the
            // running.
            let nodes = self.placer.state.nodes();
            let among = if choice.neighbours.has_rules() {
                &nodes.usable
            } else {
                choice.allowed
            };
            self.with_room = nodes.room.all_holding(request, among);
        }
        let before = placement.len();
        while placement.len() == before && self.with_room.intersects(choice.allowed) {
            let best = self.best_of(self.with_room.clone().and(choice.allowed), choice, request);
            let each = if self.spreads() { 1 } else { usize::MAX };
            let in_order = self.in_order(&best, choice, request);
            for full in self.placer.fill(in_order, choice, request, each, placement) {
                self.with_room.set(full, false);
            }
        }
    }

    fn spreads(&self) -> bool {
        self.node_choice == Some(NodeChoice::Spread)
    }

    /// Narrows the nodes by one consideration after another, the weightiest first, and never to
    /// nothing.
    fn best_of(&self, mut best: NodeSet, choice: &Choice, request: &Amounts) -> NodeSet {
        let nodes = self.placer.state.nodes();
        let demand = &choice.shape.demand;
        best = best.avoiding(&nodes.potential);
        best = self.sparing_placeholders(best, request);
        best = best.avoiding(&self.reserved);

        best = best.avoiding(&nodes.tainted_for(&demand.constraint, |taint| !taint.bars_pods()));
        for preference in &demand.preferences {
            let matching = nodes.matching_any(std::slice::from_ref(&preference.term), &best);
            best = best.preferring(&matching);
        }
        best = choice.neighbours.prefer(best, |rule| {
            rule.strength == Strength::Preferred && rule.relation == Relation::Near
        });
        best = self.sparing_accelerators(best, request);
        best = choice.neighbours.prefer(best, |rule| {
            rule.strength == Strength::Preferred && rule.relation != Relation::Near
        });

        best = choice.neighbours.prefer(best, |rule| {
            let packs = rule.relation == Relation::Near;
            let agrees = match self.node_choice {
                None => true,
                Some(NodeChoice::Pack) => packs,
                Some(NodeChoice::Spread) => !packs,
            };
            rule.strength == Strength::Default && agrees
        });
        if self.spreads() {
            best
        } else {
            best.preferring(&nodes.in_use)
        }
    }

    /// kube-scheduler evicts a placeholder only when no node has room beside its placeholders.
    fn sparing_placeholders(&self, best: NodeSet, request: &Amounts) -> NodeSet {
        let state = self.placer.state;
        let nodes = state.nodes();
        if !best.intersects(&nodes.with_placeholders) {
            return best;
        }
        let needs_eviction = |node: &NodeId| {
            request.iter().any(|(resource, amount)| {
                let held = placeholders_kept(state, *node, resource, None);
                amount > nodes.room.get(*node, resource).saturating_sub(held)
            })
        };
        let with_placeholders = best.clone().and(&nodes.with_placeholders);
        best.avoiding(&with_placeholders.iter().filter(needs_eviction).collect())
    }

    /// Keeps a pod off nodes with an accelerator that it does not use, and above all off those with
    /// the rarest.
    fn sparing_accelerators(&self, mut best: NodeSet, request: &Amounts) -> NodeSet {
        let state = self.placer.state;
        let accelerators = state.nodes().accelerators();
        let unused = accelerators.filter(|(resource, _)| request.get(resource) == 0);
        let mut unused: SmallVec<_, 2> = unused.collect();
        unused.sort_by_key(|(resource, _)| state.cluster_size().get(resource));
        for (_, offering) in unused {
            best = best.avoiding(offering);
        }
        best
    }

    /// The fullest first, or the emptiest. Among equals the node with the oldest pod comes first,
    /// since it is the least likely to empty. Most often only the first is wanted, so they are not
    /// all sorted.
    fn in_order(
        &self,
        nodes: &NodeSet,
        choice: &Choice,
        request: &Amounts,
    ) -> impl Iterator<Item = NodeId> + use<> {
        let state = self.placer.state;
        let resource = request.packing_resource();
        let room = state.nodes().room.of(resource);
        let keyed = nodes.iter().map(|node| {
            let taken = choice.taken_on(node).get(resource);
            let free = room.get(node).saturating_sub(taken);
            let key = if self.spreads() {
                u64::MAX - free
            } else {
                free
            };
            let oldest = state.oldest_on(node).unwrap_or(state.now());
            Reverse((key, oldest, node))
        });
        let mut heap: BinaryHeap<_> = keyed.collect();
        std::iter::from_fn(move || heap.pop()).map(|Reverse((.., node))| node)
    }
}

impl Chooser for Free<'_> {
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        self.choose_for(choice, &choice.shape.request, placement);
    }

    fn start_over(&mut self) {
        self.pod_set = None;
    }
}

impl Chooser for FirstFit<'_> {
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        let FirstFit(placer) = self;
        let nodes = placer.state.nodes();
        let columns = match placer.horizon {
            Horizon::Ever => &nodes.size,
            _ => &nodes.room,
        };
        let request = &choice.shape.request;
        let holding = columns.holding(request, choice.allowed);
        placer.fill(holding, choice, request, usize::MAX, placement);
    }
}

impl Chooser for AsPlanned<'_> {
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        let mut wanted = choice.wanted;
        for planned in &mut self.left {
            if wanted == 0 {
                return;
            }
            if planned.pod_set != choice.pod_set
                || planned.count == 0
                || !choice.allowed.contains(planned.node)
            {
                continue;
            }
            let request = &choice.shape.request;
            let copies = self.placer.copies_on(planned.node, choice, request);
            let count = copies.min(planned.count).min(wanted);
            if count > 0 {
                placement.push(choice.assign(planned.node, count));
                planned.count -= count;
                wanted -= count;
            }
        }
    }

    fn start_over(&mut self) {
        self.left.clone_from(self.plan);
    }
}
