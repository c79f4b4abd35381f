//! Declared node pools. Each keeps as many potential nodes as it could still add.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{HOSTNAME, Health, Labels, Node, NodeId, NodeSpec, Nodes, Presence, Taint};
use crate::{
    Name,
    resources::{Amounts, Resource},
    time::Time,
};

/// Enough for a pool that spans zones.
const LEARNED_LABEL_SETS: usize = 8;
/// A node's pod slots when its pool does not say: the kubelet's default.
const DEFAULT_POD_SLOTS: u64 = 110;

#[derive(Clone, Debug, PartialEq)]
pub struct PoolSpec {
    pub name: Name,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    pub max_nodes: usize,
}

pub struct Pool {
    pub spec: PoolSpec,
    pub members: BTreeSet<NodeId>,
    /// Set while the pool counts at its real size because it failed to grow.
    pub stalled_until: Option<Time>,
    pub(super) learned: Option<Learned>,
    potential: BTreeSet<NodeId>,
}

/// What was last seen on a pool's real nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Learned {
    labels: Vec<Labels>,
    size: Amounts,
}

impl Pool {
    /// What a new node of this pool would offer to queued pods.
    pub fn node_size(&self) -> Amounts {
        let seen = self
            .learned
            .as_ref()
            .map_or(Amounts::NONE, |learned| &learned.size);
        // A new node reports no GPUs until its device plugin is up, so what was not seen stays as
        // declared.
        let declared = self
            .spec
            .allocatable
            .iter()
            .filter(|(resource, _)| seen.get(resource) == 0);
        let mut size: Amounts = declared
            .chain(seen.iter())
            .map(|(resource, n)| (resource.clone(), n))
            .collect();
        if size.get(&Resource::PODS) == 0 {
            size.add(&Resource::PODS, DEFAULT_POD_SLOTS);
        }
        size
    }

    fn includes(&self, node: &NodeSpec) -> bool {
        self.spec
            .labels
            .iter()
            .all(|(key, value)| node.labels.get(key) == Some(value))
    }

    fn potential_node(&self, id: NodeId) -> NodeSpec {
        let seen = self
            .learned
            .as_ref()
            .and_then(|learned| learned.labels.get(id % learned.labels.len().max(1)));
        let mut labels = seen
            .cloned()
            .unwrap_or_else(|| Labels::from([("kubernetes.io/os".into(), "linux".into())]));
        labels.extend(self.spec.labels.clone());
        let health = if self.stalled_until.is_some() {
            Health::NotReady
        } else {
            Health::Ready
        };
        NodeSpec {
            name: Name::default(),
            labels,
            taints: self.spec.taints.clone(),
            allocatable: self.node_size(),
            health,
        }
    }
}

impl Nodes {
    /// Brings each pool's potential nodes in line with its real ones.
    pub fn learn_pools(&mut self) {
        let mut changed = false;
        for pool in self
            .pools
            .values_mut()
            .filter(|pool| !pool.members.is_empty())
        {
            let members = pool.members.iter().map(|id| &self.slots[*id]);
            let size = members
                .clone()
                .fold(Amounts::default(), |size, node| size.max(&node.size()));
            let mut labels = BTreeSet::new();
            for node in members {
                let mut shared = node.spec.labels.clone();
                shared.remove(HOSTNAME);
                labels.insert(shared);
            }
            let learned = Some(Learned {
                labels: labels.into_iter().take(LEARNED_LABEL_SETS).collect(),
                size,
            });
            changed |= pool.learned != learned;
            pool.learned = learned;
        }
        if changed {
            self.reshape_pools();
        }
    }

    pub fn set_pool_stalled(&mut self, name: &str, until: Option<Time>) {
        if let Some(pool) = self.pools.get_mut(name) {
            pool.stalled_until = until;
        }
        self.reshape_pools();
        self.changes.registry = true;
    }

    /// Counts the pools whose stall is over at their full size again.
    pub fn revive_pools(&mut self, now: Time) {
        let is_rested = |pool: &&Pool| pool.stalled_until.is_some_and(|until| until <= now);
        while let Some(pool) = self.pools.values().find(is_rested) {
            self.set_pool_stalled(&pool.spec.name.clone(), None);
        }
    }

    pub(super) fn reshape_pools(&mut self) {
        let all = self.pools.values().flat_map(|pool| {
            pool.potential
                .iter()
                .map(|id| (*id, pool.potential_node(*id)))
        });
        for (id, spec) in all.collect::<Vec<_>>() {
            if self.slots[id].spec != spec {
                self.replace(id, spec, Presence::Potential);
            }
        }
    }

    /// Files every node anew, after a change of layout.
    pub(super) fn reset_pools(&mut self) {
        for id in self.potential.iter().collect::<Vec<_>>() {
            self.unregister(id);
        }
        let mut before = std::mem::take(&mut self.pools);
        for spec in &self.layout.pools {
            let learned = before
                .remove(&spec.name)
                .filter(|pool| pool.spec.labels == spec.labels)
                .and_then(|pool| pool.learned);
            let members = BTreeSet::new();
            let potential = BTreeSet::new();
            self.pools.insert(
                spec.name.clone(),
                Pool {
                    spec: spec.clone(),
                    members,
                    stalled_until: None,
                    learned,
                    potential,
                },
            );
        }
        for id in self.slots.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.replace(id, self.slots[id].spec.clone(), self.slots[id].presence);
        }
        self.fill_pools();
    }

    /// Lets a node that joins a pool take over a potential one, with the pods that were released
    /// for it.
    pub(super) fn realize_potential(&mut self, spec: &NodeSpec) -> Option<NodeId> {
        let pool = self.pools.values().find(|pool| pool.includes(spec))?;
        let awaited = pool
            .potential
            .iter()
            .find(|id| self.slots[**id].occupants > 0);
        let id = *awaited.or(pool.potential.first())?;
        self.index.names.insert(spec.name.clone(), id);
        Some(id)
    }

    pub(super) fn fill_pools(&mut self) {
        while let Some(pool) = self.pools.values().find(|pool| {
            pool.potential.len() != pool.spec.max_nodes.saturating_sub(pool.members.len())
        }) {
            let surplus = pool.members.len() + pool.potential.len() > pool.spec.max_nodes;
            if surplus && let Some(id) = pool.potential.last() {
                self.unregister(*id);
            } else {
                let id = self.slots.insert(Node {
                    pool: Some(pool.spec.name.clone()),
                    ..Node::default()
                });
                self.replace(id, pool.potential_node(id), Presence::Potential);
            }
        }
    }

    pub(super) fn leave_pool(&mut self, id: NodeId) {
        if let Some(pool) = self.slots[id]
            .pool
            .as_ref()
            .and_then(|name| self.pools.get_mut(name))
        {
            pool.members.remove(&id);
            pool.potential.remove(&id);
        }
    }

    pub(super) fn join_pool(&mut self, id: NodeId) {
        let node = &mut self.slots[id];
        let pool = self.pools.values_mut().find(|pool| match node.presence {
            Presence::Present => pool.includes(&node.spec),
            Presence::Potential => node.pool.as_ref() == Some(&pool.spec.name),
            Presence::Gone | Presence::Unregistered => false,
        });
        node.pool = pool.map(|pool| {
            if node.presence == Presence::Present {
                &mut pool.members
            } else {
                &mut pool.potential
            }
            .insert(id);
            pool.spec.name.clone()
        });
    }
}
