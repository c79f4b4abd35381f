//! What the registry remembers of nodes that left or shrank, and how that survives a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{NodeId, NodeSpec, Nodes, Presence, pools::Learned};
use crate::{Name, resources::Amounts, time::Time};

/// Present nodes are in it too, since a node may leave while the operator is down.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    nodes: Vec<Remembered>,
    pools: BTreeMap<Name, Learned>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Remembered {
    node: NodeSpec,
    since: Option<Time>,
}

impl Nodes {
    pub fn memory(&self) -> Memory {
        let kept = self
            .iter()
            .filter(|(_, node)| matches!(node.presence, Presence::Present | Presence::Gone));
        let remembered = kept.map(|(_, node)| Remembered {
            node: NodeSpec {
                allocatable: node.shape(),
                health: super::Health::Ready,
                ..node.spec.clone()
            },
            since: node.remembered.as_ref().map(|(_, since)| *since),
        });
        let mut nodes: Vec<_> = remembered.collect();
        nodes.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        let pools = self
            .pools
            .iter()
            .filter_map(|(name, pool)| Some((name.clone(), pool.learned.clone()?)));
        Memory {
            nodes,
            pools: pools.collect(),
        }
    }

    /// Adds what an earlier run knew. Call it once the layout and the present nodes are in.
    pub fn recall(&mut self, memory: Memory, now: Time) {
        for Remembered { node, since } in memory.nodes {
            let since = since.unwrap_or(now);
            match self
                .find(&node.name)
                .filter(|id| self[*id].presence != Presence::Unregistered)
            {
                Some(id) if node.allocatable.fits_in(&self[id].shape()) => {}
                Some(id) => {
                    self.remember(id, Some((node.allocatable.max(&self[id].shape()), since)));
                    self.recount(id);
                }
                None => {
                    let name = node.name.clone();
                    self.update(node, since);
                    self.remove(&name, since);
                }
            }
        }
        for (name, learned) in memory.pools {
            if let Some(pool) = self.pools.get_mut(&name) {
                pool.learned.get_or_insert(learned);
            }
        }
        self.reshape_pools();
        self.forget(now);
    }

    /// When [`Self::forget`] will next have something to do.
    pub fn next_forgetting(&self) -> Option<Time> {
        let (since, _) = self.forgetting.first()?;
        Some(*since + self.layout.forget_after)
    }

    /// Drops the shapes and nodes that have been away for long enough.
    pub fn forget(&mut self, now: Time) {
        while let Some(&(_, id)) = self
            .forgetting
            .first()
            .filter(|(since, _)| *since + self.layout.forget_after <= now)
        {
            if self[id].presence == Presence::Gone {
                self.unregister(id);
            } else {
                self.remember(id, None);
                self.recount(id);
            }
        }
    }

    pub(super) fn remember(&mut self, id: NodeId, shape: Option<(Amounts, Time)>) {
        let remembered = &mut self.slots[id].remembered;
        if *remembered == shape {
            return;
        }
        if let Some((_, since)) = remembered {
            self.forgetting.remove(&(*since, id));
        }
        self.forgetting
            .extend(shape.as_ref().map(|(_, since)| (*since, id)));
        *remembered = shape;
        self.memory_version += 1;
    }
}
