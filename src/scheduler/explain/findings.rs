//! What an administrator should know of a queue. Each finding becomes a condition.

use std::collections::BTreeSet;

use serde::Serialize;

use super::in_partition;
use crate::{
    Name,
    queues::{Queue, Share, Standing, path},
    resources::Resource,
    scheduler::{
        policy::headroom,
        state::{QueueId, QueueUsage, State},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub message: String,
}

/// If the queue is not sound, the first finding says why.
pub(super) fn of_queue(state: &State, id: QueueId) -> Vec<Finding> {
    let usage = &state.usages()[id];
    let queue = &usage.queue;
    let findings = [
        unsound(queue),
        overcommitted(state, usage),
        no_share(state, usage),
        unknown_resources(state, queue),
        unknown_partitions(state, queue),
        ambiguous_names(state, queue),
        stalled_pools(state, queue),
    ];
    findings.into_iter().flatten().collect()
}

fn unsound(queue: &Queue) -> Option<Finding> {
    match &queue.standing {
        Standing::Invalid { queue, error } => Some(Finding {
            kind: "Invalid",
            message: format!("{queue}: {error}. Its pods are held."),
        }),
        Standing::Orphaned { missing } => Some(Finding {
            kind: "ParentMissing",
            message: format!("There is no queue {missing}. Pods are held until there is."),
        }),
        Standing::Sound | Standing::AutoCreatable | Standing::Missing => None,
    }
}

fn overcommitted(state: &State, usage: &QueueUsage) -> Option<Finding> {
    let mut scaled = Vec::new();
    for (place, usage) in state.nodes().partitions.iter().zip(&usage.partitions) {
        for resource in &usage.overcommitted {
            if !resource.is_pod_slots() {
                scaled.push(format!("{resource}{}", in_partition(&place.name)));
            }
        }
    }
    let resources = list(scaled)?;
    Some(Finding {
        kind: "Overcommitted",
        message: format!(
            "It and its siblings ask for more {resources} than their parent is guaranteed, so \
             they are scaled down."
        ),
    })
}

fn no_share(state: &State, usage: &QueueUsage) -> Option<Finding> {
    let queue = &usage.queue;
    let parent = usage.parent()?;
    let mut left_out = Vec::new();
    for (partition, place) in state.nodes().partitions.iter().enumerate() {
        if queue.standing != Standing::Sound || !queue.shares_in(&place.name) {
            continue;
        }
        let has_weight = |resource: &Resource| {
            let share = queue.capacities(&place.name).guarantee.get(resource);
            matches!(share, Share::Weight(weight) if weight.0 > 0)
        };
        for (resource, _) in state.usages().of(parent, partition).guarantee.asked() {
            if usage.partitions[partition].guarantee.get(resource) == 0
                && has_weight(resource)
                && headroom::ceiling(state, queue, partition, resource) > 0
            {
                left_out.push(format!("{resource}{}", in_partition(&place.name)));
            }
        }
    }
    let resources = list(left_out)?;
    Some(Finding {
        kind: "NoShare",
        message: format!(
            "Its weight gets none of {resources}: its siblings take all of it. It can still borrow."
        ),
    })
}

fn unknown_resources(state: &State, queue: &Queue) -> Option<Finding> {
    let named = queue.spec.resources();
    let resources = list(named.filter(|resource| state.cluster_size().get(resource) == 0))?;
    Some(Finding {
        kind: "UnknownResource",
        message: format!("No registered node offers {resources}."),
    })
}

fn unknown_partitions(state: &State, queue: &Queue) -> Option<Finding> {
    let spec = &queue.spec;
    let named = spec.partitions.keys().chain(&spec.default_partition);
    let partitions = list(named.filter(|name| state.nodes().partition_named(name).is_none()))?;
    Some(Finding {
        kind: "UnknownPartition",
        message: format!("spec.cluster.partitions of root does not declare {partitions}."),
    })
}

fn ambiguous_names(state: &State, queue: &Queue) -> Option<Finding> {
    let tree = state.tree();
    let mut short_names: Vec<_> = queue.spec.aliases.iter().map(Name::as_str).collect();
    if queue.is_leaf() {
        short_names.push(path::leaf(&queue.path));
    }
    short_names.retain(|name| {
        let finds_it = tree.resolve(name).is_ok_and(|one| one.path == queue.path);
        tree.answering_to(name).len() > 1 && !finds_it
    });
    let names = list(short_names)?;
    Some(Finding {
        kind: "AmbiguousName",
        message: format!("Other queues answer to {names} too, so pods must use the full path."),
    })
}

fn stalled_pools(state: &State, queue: &Queue) -> Option<Finding> {
    if queue.parent.is_some() {
        return None;
    }
    let all = state.nodes().pools.values();
    let stalled = all.filter(|pool| pool.stalled_until.is_some());
    let pools = list(stalled.map(|pool| &pool.spec.name))?;
    Some(Finding {
        kind: "PoolStalled",
        message: format!(
            "Pool {pools} did not grow when asked, and counts at its real size for now."
        ),
    })
}

/// The items in order and without repeats, if there are any.
fn list(items: impl IntoIterator<Item: ToString>) -> Option<String> {
    let items: BTreeSet<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| Vec::from_iter(items).join(", "))
}
