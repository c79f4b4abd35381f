//! Queues as people see them, for status, metrics, commands and the web page alike.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Finding, findings};
use crate::{
    Name,
    nodes::PartitionId,
    queues::{Queue, Standing},
    resources::{Amounts, Resource},
    scheduler::{
        policy::{eligibility, headroom},
        state::{QueueId, State},
    },
};

pub struct QueueView {
    pub queue: Arc<Queue>,
    /// Over all of its partitions.
    pub total: QueueFigures,
    /// By name. That of the default partition is empty.
    pub partitions: BTreeMap<Name, QueueFigures>,
    pub running_pods: usize,
    pub waiting_pods: usize,
    pub running_apps: usize,
    pub apps: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueFigures {
    pub guaranteed: Amounts,
    pub ceiling: Amounts,
    pub max_allocation: Amounts,
    pub used: Amounts,
    pub pending: Amounts,
}

#[derive(Default)]
pub struct UserView {
    pub used: Amounts,
    pub apps: usize,
    pub running_apps: usize,
}

impl QueueView {
    pub fn state(&self) -> &'static str {
        match (&self.queue.standing, self.queue.stopped_by()) {
            (Standing::Invalid { .. } | Standing::Orphaned { .. }, _) => "NotReady",
            (Standing::Missing, _) => "Deleted",
            (_, None) => "Running",
            (_, Some(_)) if self.apps > 0 => "Draining",
            (_, Some(_)) => "Stopped",
        }
    }
}

/// Root, every declared queue and every other that still has pods. Parents come first, and siblings
/// by name.
pub fn paths(state: &State) -> Vec<Name> {
    let all = state.usages().iter().map(|(_, usage)| usage);
    let shown = all.filter(|usage| usage.apps > 0 || usage.queue.is_declared());
    let mut paths: Vec<_> = shown.map(|usage| usage.queue.path.clone()).collect();
    paths.sort_by(|one, other| one.split('.').cmp(other.split('.')));
    paths
}

pub fn view(state: &State, path: &str) -> Option<QueueView> {
    let usages = state.usages();
    let id = usages.find(path)?;
    let partitions = &state.nodes().partitions;
    let mut by_partition: Vec<_> = (0..partitions.len())
        .map(|partition| figures(state, id, partition))
        .collect();
    for below in usages.subtree(id).into_iter().map(|below| &usages[below]) {
        for (shape, count) in &below.own_pending {
            let partition = eligibility::expected_partition(state, &below.queue, shape);
            by_partition[partition].pending += &shape.charge.times(*count);
        }
    }
    let mut total = QueueFigures::default();
    for each in &by_partition {
        total.guaranteed += &each.guaranteed;
        total.ceiling += &each.ceiling;
        total.max_allocation = total.max_allocation.max(&each.max_allocation);
        total.used += &each.used;
        total.pending += &each.pending;
    }
    let names = partitions.iter().map(|partition| partition.name.clone());
    let named = names.zip(by_partition);
    let shown =
        named.filter(|(name, figures)| name.is_empty() || *figures != QueueFigures::default());
    let usage = &usages[id];
    Some(QueueView {
        queue: usage.queue.clone(),
        total,
        partitions: shown.collect(),
        running_pods: usage.running_pods,
        waiting_pods: usage.waiting_pods,
        running_apps: usage.running_apps,
        apps: usage.apps,
        findings: findings::of_queue(state, id),
    })
}

/// What each user has in the queue and below it, over all partitions.
pub fn users(state: &State, path: &str) -> BTreeMap<Name, UserView> {
    let usages = state.usages();
    let queues = usages
        .find(path)
        .map_or(Vec::new(), |id| usages.subtree(id));
    let apps = queues.into_iter().flat_map(|queue| &usages[queue].own_apps);
    let mut users = BTreeMap::<_, UserView>::new();
    for app in apps.filter_map(|app| state.app(*app)) {
        let user = users.entry(app.user.clone()).or_default();
        user.used += &app.used;
        user.apps += 1;
        user.running_apps += usize::from(app.running > 0);
    }
    users
}

/// All but what is pending.
fn figures(state: &State, id: QueueId, partition: PartitionId) -> QueueFigures {
    let queue = &state.usages()[id].queue;
    let usage = state.usages().of(id, partition);
    let place = &state.nodes().partitions[partition];
    let mut figures = QueueFigures {
        guaranteed: usage.guarantee.clone(),
        used: usage.total.used.clone(),
        ..QueueFigures::default()
    };
    if !queue.shares_in(&place.name) && !place.lends {
        return figures;
    }
    let registered = place.totals.registered.iter();
    let mut resources: BTreeSet<_> = registered.map(|(resource, _)| resource).collect();
    if state.cluster_size().is_empty() {
        for above in queue.ancestors() {
            resources.extend(above.spec.max_allocation.keys());
        }
    }
    for resource in resources {
        let ceiling = headroom::ceiling(state, queue, partition, resource);
        figures.ceiling.add(resource, ceiling);
        if !resource.is_pod_slots() {
            let most = max_allocation(state, queue, partition, resource);
            figures.max_allocation.add(resource, most);
        }
    }
    figures
}

/// Until there is a node, the settings alone say how large a pod may be.
fn max_allocation(
    state: &State,
    queue: &Queue,
    partition: PartitionId,
    resource: &Resource,
) -> u64 {
    let nodes = state.nodes();
    let has_nodes = !state.cluster_size().is_empty();
    let registered = &nodes.partitions[partition].registered;
    let declared = state.types().of(resource);
    let limits = [
        queue.max_allocation(resource).map(|(most, _)| most),
        declared.and_then(|(_, bounds)| bounds.maximum),
        has_nodes.then(|| nodes.size.largest(resource, registered)),
    ];
    limits.into_iter().flatten().fold(u64::MAX, u64::min)
}
