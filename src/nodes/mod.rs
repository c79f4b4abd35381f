//! The node registry, after YARN's NodeManager tracking.
//!
//! A node is *registered* until some time after it left or shrank, and *usable* while it is Ready
//! and not cordoned. Refusals look at the first, releases at the second. Room that a pool could add
//! is held as potential nodes, so that fit is worked out one way for both.

mod columns;
mod constraint;
mod index;
mod load;
mod memory;
mod node;
mod pools;
mod set;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use columns::{Column, Columns};
pub use constraint::{
    Constraint, HOSTNAME, Labels, Operator, Requirement, Taint, Term, Toleration,
};
pub use load::Load;
pub use memory::Memory;
pub use node::{Health, Node, NodeSpec, Presence, Totals};
pub use pools::{Pool, PoolSpec};
pub use set::{NodeId, NodeSet};
use slab::Slab;

use crate::{
    Name,
    resources::{Amounts, Resource},
    time::Time,
};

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
    /// Sizes, labels or taints: anything that a refusal rests on.
    pub registry: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct NodeUpdate {
    pub node: NodeId,
    /// More than its health has changed.
    pub reregistered: bool,
}

pub struct Nodes {
    pub partitions: Vec<Partition>,
    pub pools: BTreeMap<Name, Pool>,
    /// What is free on each usable node.
    pub room: Columns,
    /// [`Node::size`] of each registered node.
    pub size: Columns,
    pub usable: NodeSet,
    pub potential: NodeSet,
    pub present: NodeSet,
    /// Nodes that have a queued pod on them, or one planned.
    pub in_use: NodeSet,
    pub with_placeholders: NodeSet,
    pub changes: Changes,
    /// Counts changes to what [`Nodes::memory`] returns.
    pub memory_version: u64,
    layout: Layout,
    slots: Slab<Node>,
    index: index::Index,
    forgetting: BTreeSet<(Time, NodeId)>,
    updates: Vec<NodeUpdate>,
}

impl Default for Nodes {
    fn default() -> Self {
        Nodes {
            partitions: vec![Partition::default()],
            pools: BTreeMap::new(),
            room: Columns::default(),
            size: Columns::default(),
            usable: NodeSet::default(),
            potential: NodeSet::default(),
            present: NodeSet::default(),
            in_use: NodeSet::default(),
            with_placeholders: NodeSet::default(),
            changes: Changes::default(),
            memory_version: 0,
            layout: Layout::default(),
            slots: Slab::new(),
            index: index::Index::default(),
            forgetting: BTreeSet::new(),
            updates: Vec::new(),
        }
    }
}

impl Nodes {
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
            node.counted = Totals::default();
            node.partition = DEFAULT_PARTITION;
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

    /// `None` unless the node is registered.
    pub fn partition_of(&self, id: NodeId) -> Option<PartitionId> {
        let node = self.get(id)?;
        (node.presence != Presence::Unregistered).then_some(node.partition)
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
            |taint| taint.bars_pods() && taint.is_lasting(),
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
            Taint::bars_pods,
        )
    }

    /// Those of `nodes` that match one of `terms`.
    pub fn matching_any(&self, terms: &[Term], nodes: &NodeSet) -> NodeSet {
        self.index.matching_any(terms, nodes)
    }

    /// Those of `nodes` that the constraint's selector and affinity allow, whatever their taints.
    pub fn selected_by(&self, constraint: &Constraint, nodes: NodeSet) -> NodeSet {
        self.index.matching(constraint, nodes, |_| false)
    }

    /// The nodes that have a taint which `counts` picks and the constraint does not tolerate.
    pub fn tainted_for(&self, constraint: &Constraint, counts: impl Fn(&Taint) -> bool) -> NodeSet {
        self.index.tainted_for(constraint, counts)
    }

    pub fn with_label(&self, key: &Name) -> NodeSet {
        self.index.with_label(key)
    }

    /// The nodes that have the same value as `node` for the label `key`. There are none if it lacks
    /// the label.
    pub fn in_domain_of(&self, node: NodeId, key: &Name) -> NodeSet {
        let value = self[node].spec.labels.get(key);
        value.map_or_else(NodeSet::default, |value| {
            self.index.labelled(key, std::slice::from_ref(value))
        })
    }

    /// Each accelerator, with the nodes that offer it.
    pub fn accelerators(&self) -> impl Iterator<Item = (&Resource, &NodeSet)> {
        self.index.accelerators.iter()
    }

    /// The nodes that have come, gone or changed since the last call.
    pub fn take_updates(&mut self) -> Vec<NodeUpdate> {
        std::mem::take(&mut self.updates)
    }

    fn replace(&mut self, id: NodeId, spec: NodeSpec, presence: Presence) {
        let label = spec.labels.get(&self.layout.partition_label);
        let partition = label.and_then(|name| self.partition_named(name));
        self.leave_pool(id);
        let node = &mut self.slots[id];
        let reregistered = node.presence != presence
            || node.spec.labels != spec.labels
            || node.spec.taints != spec.taints
            || node.spec.allocatable != spec.allocatable;
        if reregistered {
            self.index.remove(id, &node.spec);
            self.index.add(id, &spec);
            self.memory_version += 1;
        }
        let registry = self.changes.registry || reregistered || node.counted == Totals::default();

        let old = &mut self.partitions[node.partition];
        old.registered.set(id, false);
        old.totals
            .shift(&std::mem::take(&mut node.counted), &Totals::default());
        node.spec = spec;
        node.presence = presence;
        node.partition = partition.unwrap_or(DEFAULT_PARTITION);
        let new = &mut self.partitions[node.partition];
        new.registered.set(id, presence != Presence::Unregistered);

        self.usable.set(id, node.is_usable());
        self.present.set(id, presence == Presence::Present);
        self.potential.set(id, presence == Presence::Potential);
        self.room.declare(&node.spec.allocatable);
        self.size.set(id, |_| 0);
        self.join_pool(id);
        self.recount(id);
        self.changes = Changes {
            totals: true,
            registry,
        };
        self.updates.push(NodeUpdate {
            node: id,
            reregistered,
        });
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
        if self.slots[id].presence == Presence::Unregistered && self.slots[id].occupants == 0 {
            self.index.names.remove(&self.slots.remove(id).spec.name);
        }
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.slots[id]
    }
}
