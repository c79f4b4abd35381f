//! Allocations: the room that pods and empty slots hold. This is the one place where room is taken,
//! moved or given back, and where every total follows.

use std::collections::{BTreeMap, BTreeSet};

use slotmap::SlotMap;

use super::{
    AppId, Change, PodId, QueueId, Shape, Sign, State, Tag, Tenancy, WorkloadId, change::Account,
};
use crate::{
    Map,
    nodes::{Load, NodeId, PartitionId},
    resources::Amounts,
    time::Time,
};

slotmap::new_key_type! { pub struct AllocationId; }

#[derive(Clone)]
pub struct Allocation {
    pub shape: Shape,
    /// An empty slot has none.
    pub pod: Option<PodId>,
    pub slot: Option<Slot>,
    /// The node that it is on or planned for. Without one it holds room only in its queue.
    pub node: Option<NodeId>,
    pub load: Load,
    pub partition: PartitionId,
    /// Unmanaged and lost pods have none, and hold room only on their node.
    pub payer: Option<Payer>,
    pub terminating: bool,
    pub since: Time,
    /// When an empty slot goes back.
    pub expires: Option<Time>,
}

/// A slot keeps its size whatever pod is in it.
#[derive(Clone, PartialEq)]
pub struct Slot {
    pub ask: WorkloadId,
    pub size: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Payer {
    pub app: AppId,
    pub queue: QueueId,
    pub priority: i32,
    pub class_priority: i32,
    pub driver: bool,
}

/// How many allocations on one node have some tag.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TagCount {
    pub all: usize,
    pub terminating: usize,
}

/// An allocation's place on its node: those of queued pods first, and the oldest of them first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Occupant {
    unmanaged: bool,
    since: Time,
    id: AllocationId,
}

#[derive(Default)]
pub(super) struct Allocations {
    all: SlotMap<AllocationId, Allocation>,
    /// Each node's allocations, in order.
    by_node: Vec<Vec<Occupant>>,
    by_tag: Map<Tag, BTreeMap<NodeId, TagCount>>,
    /// Empty slots, by when they go back.
    expiring: BTreeSet<(Time, AllocationId)>,
    /// How many charged allocations have each Kubernetes priority.
    class_priorities: BTreeMap<i32, usize>,
    /// Those of pods that were released before we saw them, until they are given a node in the
    /// plan.
    pub adopted: BTreeSet<AllocationId>,
}

impl Allocation {
    pub fn request(&self) -> &Amounts {
        &self.size().request
    }

    pub fn charge(&self) -> &Amounts {
        &self.size().charge
    }

    pub fn is_driver(&self) -> bool {
        self.payer.is_some_and(|payer| payer.driver)
    }

    fn size(&self) -> &Shape {
        self.slot.as_ref().map_or(&self.shape, |slot| &slot.size)
    }

    fn loads_node_like(&self, other: &Allocation) -> bool {
        self.node == other.node
            && self.load == other.load
            && self.since == other.since
            && self.request() == other.request()
    }

    fn is_tagged_like(&self, other: &Allocation) -> bool {
        self.shape.tags == other.shape.tags
            && self.node == other.node
            && self.terminating == other.terminating
    }

    fn is_charged_like(&self, other: &Allocation) -> bool {
        self.payer == other.payer
            && self.partition == other.partition
            && self.terminating == other.terminating
            && self.node.is_some() == other.node.is_some()
            && self.pod.is_some() == other.pod.is_some()
            && self.charge() == other.charge()
    }
}

impl Allocations {
    pub fn get(&self, id: AllocationId) -> Option<&Allocation> {
        self.all.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (AllocationId, &Allocation)> {
        self.all.iter()
    }

    pub fn on(&self, node: NodeId) -> impl Iterator<Item = (AllocationId, &Allocation)> {
        let occupants = self.by_node.get(node).into_iter().flatten();
        occupants.map(|each| (each.id, &self.all[each.id]))
    }

    pub fn tags(&self) -> &Map<Tag, BTreeMap<NodeId, TagCount>> {
        &self.by_tag
    }

    fn enter_on_node(&mut self, occupant: Occupant, node: NodeId, sign: Sign) {
        if self.by_node.len() <= node {
            self.by_node.resize_with(node + 1, Vec::new);
        }
        let on_node = &mut self.by_node[node];
        let place = on_node.partition_point(|other| *other < occupant);
        if sign == Sign::Plus {
            on_node.insert(place, occupant);
        } else if on_node.get(place) == Some(&occupant) {
            on_node.remove(place);
        }
    }

    fn count_tag(&mut self, tag: &Tag, node: NodeId, terminating: bool, sign: Sign) {
        let nodes = self.by_tag.entry(tag.clone()).or_default();
        let count = nodes.entry(node).or_default();
        sign.count(&mut count.all);
        if terminating {
            sign.count(&mut count.terminating);
        }
        if count.all == 0 {
            nodes.remove(&node);
        }
        if nodes.is_empty() {
            self.by_tag.remove(tag);
        }
    }
}

impl std::ops::Index<AllocationId> for Allocations {
    type Output = Allocation;

    fn index(&self, id: AllocationId) -> &Allocation {
        &self.all[id]
    }
}

impl State {
    /// The nodes on which some allocation has `tag`.
    pub fn nodes_tagged(&self, tag: &Tag) -> impl Iterator<Item = (NodeId, TagCount)> {
        let nodes = self.allocations.by_tag.get(tag).into_iter().flatten();
        nodes.map(|(node, count)| (*node, *count))
    }

    /// When the node's oldest queued pod started.
    pub fn oldest_on(&self, node: NodeId) -> Option<Time> {
        let first = self.allocations.by_node.get(node)?.first()?;
        (!first.unmanaged).then_some(first.since)
    }

    /// The empty slot that goes back first, and when.
    pub fn next_expiry(&self) -> Option<(Time, AllocationId)> {
        self.allocations.expiring.first().copied()
    }

    /// The allocations of pods that are not bound yet, and of empty slots.
    pub fn planned_allocations(&self) -> impl Iterator<Item = AllocationId> {
        let all = self.allocations.iter();
        let planned = all.filter(|(_, each)| each.load == Load::Planned);
        planned.map(|(id, _)| id)
    }

    /// The lowest Kubernetes priority of any charged pod.
    pub fn lowest_class_priority(&self) -> Option<i32> {
        self.allocations.class_priorities.keys().next().copied()
    }

    /// An allocation of a pod that was released before we saw it, which has no node in the plan
    /// yet.
    pub fn take_adopted(&mut self) -> Option<AllocationId> {
        self.allocations.adopted.pop_first()
    }

    /// Plans another node, or none, for a pod that is not bound or for an empty slot.
    pub fn replan(&mut self, id: AllocationId, node: Option<NodeId>) {
        let Some(allocation) = self.allocation(id).cloned() else {
            return;
        };
        if allocation.load != Load::Planned {
            return;
        }
        if let Some(slot) = &allocation.slot {
            self.log.push(Change::EmptySlot(slot.ask));
        }
        self.amend(id, &Allocation { node, ..allocation });
    }

    pub(super) fn payer(&self, app: AppId, tenancy: &Tenancy) -> Payer {
        Payer {
            app,
            queue: self.apps[app].queue,
            priority: tenancy.priority,
            class_priority: tenancy.class_priority,
            driver: tenancy.driver,
        }
    }

    pub(super) fn allocate(&mut self, allocation: &Allocation) -> AllocationId {
        let id = self.allocations.all.insert(allocation.clone());
        self.book(id, allocation, Sign::Plus);
        let present = &self.nodes.present;
        let has_real_node = allocation.node.is_some_and(|node| present.contains(node));
        if allocation.load == Load::Planned && !has_real_node {
            self.log.push(Change::Planned(id));
        }
        id
    }

    pub(super) fn deallocate(&mut self, id: AllocationId) {
        if let Some(allocation) = self.allocations.all.remove(id) {
            self.book(id, &allocation, Sign::Minus);
            self.allocations.adopted.remove(&id);
        }
    }

    /// Changes an allocation, and only those totals that the change bears on. The new is booked
    /// before the old is taken out, so that no node or application looks unused in between.
    pub(super) fn amend(&mut self, id: AllocationId, new: &Allocation) {
        let old = std::mem::replace(&mut self.allocations.all[id], new.clone());
        if !new.loads_node_like(&old) {
            self.book_node(id, new, Sign::Plus);
            self.book_node(id, &old, Sign::Minus);
            let only_bound = new.node == old.node && new.request() == old.request();
            if !only_bound {
                self.log_node(&old, Sign::Minus);
            }
            self.log_node(new, Sign::Plus);
        }
        if !new.is_tagged_like(&old) {
            self.book_tags(new, Sign::Plus);
            self.book_tags(&old, Sign::Minus);
        }
        if !new.is_charged_like(&old) {
            self.book_charge(new, Sign::Plus);
            self.book_charge(&old, Sign::Minus);
        }
        if new.expires != old.expires {
            self.book_expiry(id, new, Sign::Plus);
            self.book_expiry(id, &old, Sign::Minus);
        }
    }

    /// Takes every charge out of the totals, runs `change`, and puts each charge back in the
    /// partition that its node is in by then, or else in the one with the name that its own had.
    pub(super) fn repartition(&mut self, change: impl FnOnce(&mut State)) {
        let all: Vec<_> = self.allocations.all.clone().into_iter().collect();
        for (_, allocation) in &all {
            self.book_charge(allocation, Sign::Minus);
        }
        let partitions = self.nodes.partitions.iter();
        let names: Vec<_> = partitions.map(|partition| partition.name.clone()).collect();
        change(self);
        self.usages.set_partitions(self.nodes.partitions.len());
        for (id, mut allocation) in all {
            let namesake = self.nodes.partition_named(&names[allocation.partition]);
            let node = allocation.node;
            let by_node = node.and_then(|node| self.nodes.partition_of(node));
            allocation.partition = by_node.or(namesake).unwrap_or_default();
            self.book_charge(&allocation, Sign::Plus);
            self.allocations.all[id] = allocation;
        }
    }

    fn book(&mut self, id: AllocationId, allocation: &Allocation, sign: Sign) {
        self.book_node(id, allocation, sign);
        self.log_node(allocation, sign);
        self.book_tags(allocation, sign);
        self.book_charge(allocation, sign);
        self.book_expiry(id, allocation, sign);
    }

    fn book_node(&mut self, id: AllocationId, allocation: &Allocation, sign: Sign) {
        let Some(node) = allocation.node else { return };
        let occupant = Occupant {
            unmanaged: !matches!(allocation.load, Load::Bound | Load::Planned),
            since: allocation.since,
            id,
        };
        self.allocations.enter_on_node(occupant, node, sign);
        let request = allocation.request();
        match sign {
            Sign::Plus => self.nodes.add_load(node, allocation.load, request),
            Sign::Minus => self.nodes.remove_load(node, allocation.load, request),
        }
    }

    fn log_node(&mut self, allocation: &Allocation, sign: Sign) {
        let Some(node) = allocation.node else { return };
        if sign == Sign::Minus {
            self.log.push(Change::RoomFreed(node));
        } else if self.nodes[node].is_overfull() {
            self.log.push(Change::Overfull(node));
        }
    }

    fn book_tags(&mut self, allocation: &Allocation, sign: Sign) {
        let Some(node) = allocation.node else { return };
        for tag in &allocation.shape.tags {
            self.allocations
                .count_tag(tag, node, allocation.terminating, sign);
            self.log.push(Change::Tag(tag.clone()));
        }
    }

    fn book_charge(&mut self, allocation: &Allocation, sign: Sign) {
        let Some(payer) = allocation.payer else {
            return;
        };
        let partition = allocation.partition;
        self.usages.upward(payer.queue, |usage| {
            usage.partitions[partition].total.enter(allocation, sign);
            if allocation.pod.is_some() {
                sign.count(&mut usage.running_pods);
            }
        });
        let user = self.apps[payer.app].user.clone();
        let own = self.usages.get_mut(payer.queue);
        let users = &mut own.partitions[partition].own_users;
        let usage = users.entry(user.clone()).or_default();
        usage.enter(allocation, sign);
        if usage.allocations == 0 {
            users.remove(&user);
        }
        sign.tally_in_order(&mut own.own_priorities, payer.priority);
        sign.tally_in_order(&mut self.allocations.class_priorities, payer.class_priority);
        self.apps
            .enter(payer.app, allocation, sign, &mut self.usages);
        self.apps.note_start(payer.app, self.now, &mut self.usages);

        let account = Account {
            queue: payer.queue,
            partition,
            user,
        };
        self.log.push(Change::App(payer.app));
        self.log.push(match sign {
            Sign::Plus => Change::Charged(account),
            Sign::Minus => Change::Refunded(account),
        });
        if payer.driver && sign == Sign::Minus {
            self.log.push(Change::DriverEnded(payer.queue, partition));
        }
    }

    fn book_expiry(&mut self, id: AllocationId, allocation: &Allocation, sign: Sign) {
        if let Some(expires) = allocation.expires {
            sign.enter(&mut self.allocations.expiring, (expires, id));
        }
    }
}
