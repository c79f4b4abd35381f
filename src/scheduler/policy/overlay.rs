//! The cluster as one candidate sees it: less what is reserved for others, and without what is
//! assumed to be gone.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::{Candidate, placement::Placement};
use crate::{
    Map,
    nodes::{Load, NodeId, NodeSet, PartitionId},
    resources::{Amounts, Resource},
    scheduler::state::{AllocationId, QueueId, Shape, Sign, State},
};

/// Room that is set aside for a workload as other pods end.
pub struct Reservation {
    pub owner: Candidate,
    pub purpose: Purpose,
    /// A reservation gives way only to those with a smaller number, so no two wait for each other.
    pub serial: u64,
    /// The queues under whose ceilings its owner's charge is set aside.
    pub queues: SmallVec<QueueId, 4>,
    placement: Placement,
    parts: BTreeMap<NodeId, Amounts>,
    nodes: NodeSet,
}

/// In the order of seniority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// Pods were evicted for its owner.
    Preemption,
    /// Smaller workloads would otherwise pass its owner for ever.
    AgainstStarvation,
}

/// Allocations that are assumed to be gone.
#[derive(Default)]
pub struct Gone {
    allocations: BTreeSet<AllocationId>,
    on_node: Map<NodeId, Amounts>,
    under_queue: Map<(QueueId, PartitionId), Amounts>,
}

#[derive(Clone, Default)]
pub struct Overlay<'a> {
    /// The reservations whose room the candidate must leave alone.
    pub binding: Vec<&'a Reservation>,
    /// Those whose room it may take, which it does only as a last resort.
    pub outranked: Vec<&'a Reservation>,
    pub own: Option<&'a Reservation>,
    pub gone: Option<&'a Gone>,
}

impl Reservation {
    pub fn new(owner: Candidate, purpose: Purpose, serial: u64) -> Self {
        Reservation {
            owner,
            purpose,
            serial,
            queues: SmallVec::new(),
            placement: Placement::new(),
            parts: BTreeMap::new(),
            nodes: NodeSet::default(),
        }
    }

    pub fn set_placement(&mut self, placement: Placement) {
        self.parts.clear();
        for assignment in &placement {
            let request = &self.owner.class.pod_sets[assignment.pod_set].shape.request;
            *self.parts.entry(assignment.node).or_default() += &request.times(assignment.count);
        }
        self.nodes = self.parts.keys().copied().collect();
        self.placement = placement;
    }

    /// Where its owner is meant to go. This is empty if only room under a ceiling is reserved.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    pub fn nodes(&self) -> &NodeSet {
        &self.nodes
    }

    /// What is set aside on each of its nodes.
    pub fn parts(&self) -> impl Iterator<Item = (NodeId, &Amounts)> {
        self.parts.iter().map(|(node, part)| (*node, part))
    }

    pub fn part_on(&self, node: NodeId, resource: &Resource) -> u64 {
        self.parts.get(&node).map_or(0, |part| part.get(resource))
    }

    pub fn is_preemption(&self) -> bool {
        self.purpose == Purpose::Preemption
    }

    pub fn is_senior_to(&self, other: &Reservation) -> bool {
        (self.purpose, self.serial) < (other.purpose, other.serial)
    }
}

impl Gone {
    pub fn only(state: &State, id: AllocationId) -> Gone {
        let mut gone = Gone::default();
        gone.enter(state, id, Sign::Plus);
        gone
    }
    pub fn enter(&mut self, state: &State, id: AllocationId, sign: Sign) {
        let Some(allocation) = state.allocation(id) else {
            return;
        };
        sign.enter(&mut self.allocations, id);
        if let Some(node) = allocation.node {
            sign.sum(self.on_node.entry(node).or_default(), allocation.request());
        }
        let payer = allocation.payer.iter();
        for queue in payer.flat_map(|payer| &state.usages()[payer.queue].ancestors) {
            let freed = self.under_queue.entry((*queue, allocation.partition));
            sign.sum(freed.or_default(), allocation.charge());
        }
    }

    pub fn allocations(&self) -> &BTreeSet<AllocationId> {
        &self.allocations
    }

    pub fn frees_room_on(&self, node: NodeId) -> bool {
        self.on_node
            .get(&node)
            .is_some_and(|freed| !freed.is_empty())
    }
}

impl<'a> Overlay<'a> {
    pub fn without(&self, gone: &'a Gone) -> Overlay<'a> {
        Overlay {
            gone: Some(gone),
            ..self.clone()
        }
    }
    /// The reservations of other workloads for which pods were evicted.
    pub fn preemptors(&self) -> impl Iterator<Item = &Reservation> + Clone {
        let binding = self.binding.iter().copied();
        binding.filter(|reservation| reservation.is_preemption())
    }

    /// The binding reservations that give way to the candidate's own on no node.
    pub fn seniors(&self) -> impl Iterator<Item = &Reservation> {
        let binding = self.binding.iter().copied();
        binding.filter(|other| !self.precedes(other))
    }

    /// What a queue is charged.
    pub fn used(
        &self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        resource: &Resource,
    ) -> u64 {
        let used = state.usages().of(queue, partition).total.used.get(resource);
        let key = (queue, partition);
        let freed = self.gone.and_then(|gone| gone.under_queue.get(&key));
        used.saturating_sub(freed.map_or(0, |freed| freed.get(resource)))
    }

    /// What is set aside under a queue's ceiling.
    pub fn reserved_under(&self, queue: QueueId, resource: &Resource) -> u64 {
        let counted = self.seniors().filter(|other| other.queues.contains(&queue));
        let charges = counted.map(|other| other.owner.class.charge.get(resource));
        charges.fold(0, u64::saturating_add)
    }

    /// What a pod of this shape could have of a node.
    pub fn room(&self, state: &State, shape: &Shape, node: NodeId, resource: &Resource) -> u64 {
        let nodes = state.nodes();
        let free = match self.gone.and_then(|gone| gone.on_node.get(&node)) {
            None => nodes.room.get(node, resource),
            Some(freed) => {
                let taken = nodes[node].taken_of(resource);
                let staying = taken.saturating_sub(freed.get(resource));
                let allocatable = nodes[node].spec.allocatable.get(resource);
                allocatable.saturating_sub(staying)
            }
        };
        let immovable = placeholders_kept(state, node, resource, shape.demand.evicts_below);
        free.saturating_sub(immovable)
            .saturating_sub(self.reserved_on(node, resource))
    }

    /// What is set aside on a node. Where two preemptors share one, the senior has the first call
    /// on what comes free.
    pub fn reserved_on(&self, node: NodeId, resource: &Resource) -> u64 {
        let is_own = self.own.is_some_and(|own| own.nodes.contains(node));
        let binding = self.binding.iter();
        let here = binding.filter(|other| other.nodes.contains(node));
        let counted = here.filter(|other| !(is_own && self.precedes(other)));
        let parts = counted.map(|other| other.part_on(node, resource));
        parts.fold(0, u64::saturating_add)
    }

    /// The nodes on which anything is reserved for another.
    pub fn reserved_nodes(&self) -> NodeSet {
        let others = self.binding.iter().chain(&self.outranked);
        others.fold(NodeSet::default(), |all, other| all.or(&other.nodes))
    }

    fn precedes(&self, other: &Reservation) -> bool {
        self.own.is_some_and(|own| own.is_senior_to(other))
    }
}

/// What the placeholders on a node hold that kube-scheduler would not evict for a pod which
/// `evicts_below` a priority.
pub(super) fn placeholders_kept(
    state: &State,
    node: NodeId,
    resource: &Resource,
    evicts_below: Option<i32>,
) -> u64 {
    if !state.nodes().with_placeholders.contains(node) {
        return 0;
    }
    let on_node = state.allocations_on(node);
    let kept = on_node.filter(|(_, allocation)| match allocation.load {
        Load::Placeholder(priority) => evicts_below.is_none_or(|below| priority >= below),
        _ => false,
    });
    let requests = kept.map(|(_, allocation)| allocation.request().get(resource));
    requests.fold(0, u64::saturating_add)
}
