//! The node registry, after YARN's NodeManager tracking.
//!
//! A node is *registered* until some time after it left or shrank, and *usable* while it is Ready and not cordoned.
//! Verdicts look at the first, releases at the second. Room that a pool could add is held as potential nodes, so
//! that fit is worked out one way for both.

mod columns;
mod constraint;
mod index;
mod memory;
mod node;
mod pools;
mod set;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use columns::Columns;
pub use constraint::{
    Constraint, HOSTNAME, Labels, Operator, Requirement, Taint, Term, Toleration,
};
pub use memory::Memory;
pub use node::{Health, Node, NodeSpec, Presence, Seat, Totals};
pub use pools::{Pool, PoolSpec};
pub use set::{NodeId, NodeSet};
use slab::Slab;

use crate::{Name, resources::Amounts, time::Time};

/// An index into [`Nodes::partitions`].
pub type PartitionId = usize;
pub const DEFAULT_PARTITION: PartitionId = 0;

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub partition_label: Name,
    /// Each declared partition, and whether it is exclusive.
    pub partitions: BTreeMap<Name, bool>,
    pub pools: Vec<PoolSpec>,
    pub forget_after: Duration,
}

impl Default for Layout {
    fn default() -> Self {
        let partition_label = "yarnq.io/partition".into();
        Layout {
            partition_label,
            partitions: BTreeMap::new(),
            pools: Vec::new(),
            forget_after: Duration::from_hours(1),
        }
    }
}

#[derive(Default)]
pub struct Partition {
    /// Empty for the default partition.
    pub name: Name,
    pub lends: bool,
    pub totals: Totals,
    pub registered: NodeSet,
}

/// What has changed since the scheduler last looked.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Changes {
    pub totals: bool,
    /// Sizes, labels or taints: anything that a verdict rests on.
    pub registry: bool,
}

#[derive(Default)]
pub struct Nodes {
    pub partitions: Vec<Partition>,
    pub pools: BTreeMap<Name, Pool>,
    /// What is free on each usable node.
    pub room: Columns,
    /// [`Node::size`] of each registered node.
    pub size: Columns,
    pub usable: NodeSet,
    pub potential: NodeSet,
    /// Nodes with a [`Seat::Kept`].
    pub kept: NodeSet,
    pub changes: Changes,
    /// Counts changes to what [`Nodes::memory`] returns.
    pub memory_version: u64,
    layout: Layout,
    slots: Slab<Node>,
    index: index::Index,
    forgetting: BTreeSet<(Time, NodeId)>,
}

impl Nodes {
    pub fn new() -> Self {
        Nodes {
            partitions: vec![Partition::default()],
            ..Nodes::default()
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn set_layout(&mut self, layout: Layout) {
        let declared = layout.partitions.iter().map(|(name, exclusive)| Partition {
            name: name.clone(),
            lends: !exclusive,
            ..Partition::default()
        });
        self.partitions = std::iter::once(Partition::default())
            .chain(declared)
            .collect();
        self.layout = layout;
        for (_, node) in &mut self.slots {
            (node.counted, node.partition) = (Totals::default(), DEFAULT_PARTITION);
        }
        self.reset_pools();
    }

    /// Records a node as it is now.
    pub fn update(&mut self, spec: NodeSpec, now: Time) -> NodeId {
        let id = self
            .find(&spec.name)
            .or_else(|| self.realize_potential(&spec))
            .unwrap_or_else(|| self.slot(&spec.name));
        let node = &self.slots[id];
        if node.presence == Presence::Present && node.spec == spec {
            return id;
        }
        let before = node.shape();
        let shrank =
            node.presence == Presence::Present && !node.spec.allocatable.fits_in(&spec.allocatable);
        let remembered = match &node.remembered {
            _ if before.fits_in(&spec.allocatable) => None,
            Some((_, since)) if !shrank => Some((before, *since)),
            _ => shrank.then_some((before, now)),
        };
        self.remember(id, remembered);
        self.replace(id, spec, Presence::Present);
        self.fill_pools();
        id
    }

    pub fn remove(&mut self, name: &str, now: Time) {
        let Some(id) = self
            .find(name)
            .filter(|id| self.slots[*id].presence == Presence::Present)
        else {
            return;
        };
        let node = &self.slots[id];
        if node.pool.is_some() {
            // Its pool stands for it from here on.
            self.learn_pools();
            self.unregister(id);
        } else {
            let spec = NodeSpec {
                allocatable: Amounts::default(),
                ..node.spec.clone()
            };
            self.remember(id, Some((node.shape(), now)));
            self.replace(id, spec, Presence::Gone);
        }
        self.fill_pools();
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.index.names.get(name).copied()
    }

    /// The slot of the node called `name`, which need not have been seen yet.
    pub fn slot(&mut self, name: &Name) -> NodeId {
        *self.index.names.entry(name.clone()).or_insert_with(|| {
            self.slots.insert(Node {
                spec: NodeSpec {
                    name: name.clone(),
                    ..NodeSpec::default()
                },
                ..Node::default()
            })
        })
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.slots.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.slots.iter()
    }

    pub fn partition_named(&self, name: &str) -> Option<PartitionId> {
        self.partitions
            .iter()
            .position(|partition| partition.name == name)
    }

    /// The registered nodes of `partition` that `constraint` could ever accept.
    pub fn registered_for(&self, constraint: &Constraint, partition: PartitionId) -> NodeSet {
        self.index.matching(
            constraint,
            self.partitions[partition].registered.clone(),
            Taint::is_lasting,
        )
    }

    /// The usable nodes of `partition` that `constraint` accepts now.
    pub fn usable_for(&self, constraint: &Constraint, partition: PartitionId) -> NodeSet {
        self.index.matching(
            constraint,
            self.partitions[partition]
                .registered
                .clone()
                .and(&self.usable),
            |_| true,
        )
    }

    pub fn seat(&mut self, id: NodeId, occupant: u128, seat: Seat, request: &Amounts) {
        self.slots[id].occupants.push(occupant);
        self.slots[id].kept_seats += usize::from(seat == Seat::Kept);
        self.reload(id, seat, |load| *load += request);
    }

    pub fn unseat(&mut self, id: NodeId, occupant: u128, seat: Seat, request: &Amounts) {
        let node = &mut self.slots[id];
        if let Some(place) = node.occupants.iter().position(|other| *other == occupant) {
            node.occupants.swap_remove(place);
        }
        node.kept_seats -= usize::from(seat == Seat::Kept);
        self.reload(id, seat, |load| *load -= request);
        self.free_if_unused(id);
    }

    fn reload(&mut self, id: NodeId, seat: Seat, change: impl Fn(&mut Amounts)) {
        let node = &mut self.slots[id];
        self.kept.set(id, node.kept_seats > 0);
        match seat {
            Seat::Planned | Seat::Kept => change(&mut node.planned),
            Seat::Bound => change(&mut node.bound),
            Seat::Unmanaged => change(&mut node.unmanaged),
            Seat::Daemon => [&mut node.unmanaged, &mut node.daemons]
                .into_iter()
                .for_each(change),
        }
        if matches!(seat, Seat::Planned | Seat::Kept) {
            self.update_room(id)
        } else {
            self.recount(id)
        }
    }

    fn replace(&mut self, id: NodeId, spec: NodeSpec, presence: Presence) {
        let partition = spec
            .labels
            .get(&self.layout.partition_label)
            .and_then(|name| self.partition_named(name));
        self.leave_pool(id);
        let node = &mut self.slots[id];
        let redescribed = (&node.spec.labels, &node.spec.taints) != (&spec.labels, &spec.taints);
        if redescribed {
            self.index.remove(id, &node.spec);
            self.index.add(id, &spec);
        }
        let reregistered =
            redescribed || node.presence != presence || node.spec.allocatable != spec.allocatable;
        self.memory_version += u64::from(reregistered);
        let registry = self.changes.registry || reregistered || node.counted == Totals::default();
        let old = &mut self.partitions[node.partition];
        old.registered.set(id, false);
        old.totals
            .shift(&std::mem::take(&mut node.counted), &Totals::default());
        (node.spec, node.presence, node.partition) =
            (spec, presence, partition.unwrap_or(DEFAULT_PARTITION));
        self.partitions[node.partition]
            .registered
            .set(id, presence != Presence::Unregistered);
        self.usable.set(id, node.is_usable());
        self.potential.set(id, presence == Presence::Potential);
        self.room.declare(&node.spec.allocatable);
        self.size.set(id, |_| 0);
        self.join_pool(id);
        self.recount(id);
        self.changes = Changes {
            totals: true,
            registry,
        };
    }

    fn unregister(&mut self, id: NodeId) {
        self.remember(id, None);
        let spec = NodeSpec {
            name: self.slots[id].spec.name.clone(),
            ..NodeSpec::default()
        };
        self.replace(id, spec, Presence::Unregistered);
        self.free_if_unused(id);
    }

    fn free_if_unused(&mut self, id: NodeId) {
        if self.slots[id].presence == Presence::Unregistered && self.slots[id].occupants.is_empty()
        {
            self.index.names.remove(&self.slots.remove(id).spec.name);
        }
    }

    fn recount(&mut self, id: NodeId) {
        let node = &mut self.slots[id];
        let totals = node.totals();
        if totals != node.counted {
            if totals.registered != node.counted.registered {
                self.size.declare(&totals.registered);
                self.size
                    .set(id, |resource| totals.registered.get(resource));
                self.changes.registry = true;
            }
            self.partitions[node.partition]
                .totals
                .shift(&node.counted, &totals);
            self.changes.totals = true;
            node.counted = totals;
        }
        self.update_room(id);
    }

    fn update_room(&mut self, id: NodeId) {
        let node = &self.slots[id];
        self.room.set(id, |resource| {
            let loads = [&node.unmanaged, &node.bound, &node.planned];
            loads
                .iter()
                .fold(node.spec.allocatable.get(resource), |room, load| {
                    room.saturating_sub(load.get(resource))
                })
        });
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.slots[id]
    }
}

impl Totals {
    fn shift(&mut self, from: &Totals, to: &Totals) {
        for (sum, from, to) in [
            (&mut self.live, &from.live, &to.live),
            (&mut self.reachable, &from.reachable, &to.reachable),
            (&mut self.registered, &from.registered, &to.registered),
        ] {
            *sum += to;
            *sum -= from;
        }
    }
}
