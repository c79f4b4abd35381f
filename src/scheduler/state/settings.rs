//! Queues, resource types and nodes. Changes to them are noted as they come and worked through
//! together in [`State::settle`], so that their order does not matter and a burst of them costs
//! little more than one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{Change, LimitsChange, State, guarantees};
use crate::{
    Name,
    nodes::{Changes, Layout, Load, Memory, NodeSpec},
    queues::{QueueSpec, Standing, Tree, path},
    resources::{Amounts, ResourceType, ResourceTypes},
    time::Time,
};

/// Guarantees follow the nodes at once in a small cluster, and within this much per queue or pod in
/// a large one. That keeps the work to a few percent of a core however often nodes change. Ceilings
/// are never stale.
const LAG_PER_ENTRY: Duration = Duration::from_micros(100);
const LONGEST_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Settings {
    pub tree: Tree,
    pub types: ResourceTypes,
    pub autoscaled: bool,
    pub cluster_size: Amounts,
    /// An error is a queue that exists but could not be read.
    declared: BTreeMap<Name, Result<Arc<QueueSpec>, String>>,
    /// The queues that have changed since the tree was built.
    edited: BTreeSet<Name>,
    types_changed: bool,
    /// The earliest time at which guarantees follow the nodes again.
    next_sharing: Time,
}

impl State {
    /// `None` deletes the queue. An error is a queue that exists but could not be read.
    pub fn set_queue(&mut self, name: &str, spec: Option<Result<QueueSpec, String>>) {
        let settings = &mut self.settings;
        let spec = spec.map(|spec| spec.map(Arc::new));
        if settings.declared.get(name) == spec.as_ref() {
            return;
        }
        match spec {
            Some(spec) => settings.declared.insert(name.into(), spec),
            None => settings.declared.remove(name),
        };
        settings.edited.insert(name.into());
    }

    pub fn set_resource_type(&mut self, name: &str, declared: Option<ResourceType>) {
        let settings = &mut self.settings;
        if settings.types.0.get(name) == declared.as_ref() {
            return;
        }
        match declared {
            Some(declared) => settings.types.0.insert(name.into(), declared),
            None => settings.types.0.remove(name),
        };
        settings.edited.insert(path::ROOT.into());
        settings.types_changed = true;
    }

    pub fn set_autoscaled(&mut self, autoscaled: bool) {
        if self.settings.autoscaled != autoscaled {
            self.settings.autoscaled = autoscaled;
            self.settings.edited.insert(path::ROOT.into());
        }
    }

    pub fn update_node(&mut self, spec: NodeSpec) {
        self.nodes.update(spec, self.now);
        self.follow_nodes();
    }

    pub fn remove_node(&mut self, name: &str) {
        self.nodes.remove(name, self.now);
        self.follow_nodes();
    }

    /// Adds what an earlier run knew of nodes. Call it once the queues and the present nodes are
    /// in.
    pub fn recall_nodes(&mut self, memory: Memory) {
        self.settle();
        self.nodes.recall(memory, self.now);
        self.settings.next_sharing = self.now;
    }

    /// Counts a pool at its real size until then.
    pub fn stall_pool(&mut self, name: &str, until: Time) {
        self.nodes.set_pool_stalled(name, Some(until));
        self.follow_nodes();
    }

    pub(super) fn settle_settings(&mut self) {
        self.nodes.forget(self.now);
        self.nodes.revive_pools(self.now);
        let edited = std::mem::take(&mut self.settings.edited);
        if !edited.is_empty() {
            self.rebuild_tree();
        }
        if !edited.is_empty() || self.sharing_due().is_some_and(|due| due <= self.now) {
            self.share_out(&edited);
        }
        self.follow_nodes();
    }

    pub(super) fn settings_deadline(&self) -> Option<Time> {
        let pools = self.nodes.pools.values();
        let stalls = pools.filter_map(|pool| pool.stalled_until);
        let others = [self.nodes.next_forgetting(), self.sharing_due()];
        stalls.chain(others.into_iter().flatten()).min()
    }

    fn sharing_due(&self) -> Option<Time> {
        let changed = self.nodes.changes != Changes::default();
        changed.then_some(self.settings.next_sharing)
    }

    /// A bound pod is charged to whichever partition its node is in, and may be lost with its node.
    fn follow_nodes(&mut self) {
        for update in self.nodes.take_updates() {
            let partition = self.nodes.partition_of(update.node);
            for (_, allocation) in self.allocations.on(update.node) {
                let moved = partition.is_some_and(|partition| partition != allocation.partition);
                if allocation.load != Load::Planned && (moved || allocation.terminating) {
                    self.stale_pods.extend(allocation.pod);
                }
            }
            self.log.push(Change::Node(update));
        }
        self.refresh_stale();
    }

    fn rebuild_tree(&mut self) {
        let settings = &mut self.settings;
        let mut tree = Tree::new(&settings.declared, &settings.types);
        // A mistake in root must not take the partitions away from under running pods.
        if tree.root.standing != Standing::Sound {
            tree.cluster = settings.tree.cluster.clone();
        }
        settings.tree = tree;
        self.usages.follow(&settings.tree);

        let layout = settings.tree.cluster.layout.clone();
        let types_changed = std::mem::take(&mut settings.types_changed);
        self.set_layout(layout);
        if types_changed {
            self.shapes.clear();
            self.stale_pods.extend(self.pods.keys());
            self.reload_asks(false);
            self.log.push(Change::Everything);
        }
    }

    fn set_layout(&mut self, layout: Layout) {
        let old = self.nodes.layout();
        if old.partition_label != layout.partition_label || old.partitions != layout.partitions {
            self.repartition(|state| state.nodes.set_layout(layout));
            self.log.restart();
        } else if *old != layout {
            self.nodes.set_layout(layout);
        }
    }

    fn share_out(&mut self, edited: &BTreeSet<Name>) {
        if self.nodes.changes.registry {
            self.nodes.learn_pools();
        }
        let changes = std::mem::take(&mut self.nodes.changes);
        let mut cluster_size = Amounts::default();
        for partition in &self.nodes.partitions {
            cluster_size += &partition.totals.registered;
        }
        let resized = cluster_size != self.settings.cluster_size;
        self.settings.cluster_size = cluster_size;
        guarantees::share_out(&mut self.usages, &self.nodes);

        // A new child, or the last one gone, changes whether the parent is a leaf.
        let parents = edited.iter().filter_map(|name| path::parent(name));
        let parents: BTreeSet<_> = parents.collect();
        let affected = self.usages.iter().filter(|(_, usage)| {
            let mut ancestors = usage.queue.ancestors();
            parents.contains(usage.queue.path.as_str())
                || ancestors.any(|above| edited.contains(&above.path))
        });
        self.log.push(Change::Limits(Box::new(LimitsChange {
            edited: affected.map(|(id, _)| id).collect(),
            registry: changes.registry,
            resized,
        })));

        let entries = self.usages.iter().len() + self.usages[self.usages.root()].waiting_pods;
        let lag = LAG_PER_ENTRY.saturating_mul(entries.try_into().unwrap_or(u32::MAX));
        self.settings.next_sharing = self.now + lag.min(LONGEST_LAG);
    }
}
