//! The one rule for what a queue may still take. Releases, resizes, preemption and waking all ask
//! here.

use super::Overlay;
use crate::{
    nodes::PartitionId,
    queues::{Ceiling, NodeFit, Queue},
    resources::{Amounts, Fraction, Resource},
    scheduler::state::{QueueId, State},
};

#[derive(Clone, Copy)]
pub struct Limit {
    pub amount: u64,
    /// It comes from `maxCapacity`. Otherwise it is all that the partition has, which the nodes
    /// usually enforce.
    pub is_stated: bool,
}

/// A limit that a charge would pass.
#[derive(Clone)]
pub struct Exceeded {
    pub queue: QueueId,
    pub resource: Resource,
    pub limit: Limit,
    pub used: u64,
}

/// Each limit of `queue` and its ancestors that `charge` would pass, the nearest first.
pub fn exceeded<'a>(
    state: &'a State,
    overlay: &'a Overlay,
    queue: QueueId,
    partition: PartitionId,
    charge: &'a Amounts,
) -> impl Iterator<Item = Exceeded> + 'a {
    let ancestors = state.usages()[queue].ancestors.iter();
    ancestors.flat_map(move |&queue| {
        charge.iter().filter_map(move |(resource, amount)| {
            let used = overlay.used(state, queue, partition, resource);
            let limit = limit(state, queue, partition, resource, used)?;
            // A reservation of nodes must not close the whole partition to pods that fit elsewhere.
            let reserved = if limit.is_stated {
                overlay.reserved_under(queue, resource)
            } else {
                0
            };
            let wanted = used.saturating_add(reserved).saturating_add(amount);
            (wanted > limit.amount).then(|| Exceeded {
                queue,
                resource: resource.clone(),
                limit,
                used,
            })
        })
    })
}

/// What the queue may take before it reaches its own limit, whatever its ancestors' are. `None` if
/// it has none.
pub fn headroom(
    state: &State,
    queue: QueueId,
    partition: PartitionId,
    resource: &Resource,
) -> Option<Limit> {
    let used = state.usages().of(queue, partition).total.used.get(resource);
    let limit = limit(state, queue, partition, resource, used)?;
    Some(Limit {
        amount: limit.amount.saturating_sub(used),
        ..limit
    })
}

/// The queue's ceiling, as its status shows it.
pub fn ceiling(state: &State, queue: &Queue, partition: PartitionId, resource: &Resource) -> u64 {
    let partition = &state.nodes().partitions[partition];
    let reachable = partition.totals.reachable.get(resource);
    queue.ceiling(&partition.name, resource, reachable)
}

/// The queue's own limit while it has `used`, if that says anything that its parent's does not.
pub fn limit(
    state: &State,
    id: QueueId,
    partition: PartitionId,
    resource: &Resource,
    used: u64,
) -> Option<Limit> {
    let usage = &state.usages()[id];
    let place = &state.nodes().partitions[partition];
    let stated = |amount| Limit {
        amount,
        is_stated: true,
    };
    let ceiling = || ceiling(state, &usage.queue, partition, resource);
    let setting = usage.queue.capacities(&place.name).ceiling.get(resource);
    if state.node_fit() == NodeFit::Ignore {
        return match setting {
            Ceiling::Percent(Fraction::ONE) => None,
            Ceiling::Quantity(quantity) => Some(stated(resource.amount(quantity))),
            // A percentage of no nodes is nothing, so the first pod must pass for an autoscaler to
            // hear of it.
            Ceiling::Percent(share) => (share.0 == 0 || used > 0).then(|| stated(ceiling())),
        };
    }
    let reachable = place.totals.reachable.get(resource);
    if setting != Ceiling::Percent(Fraction::ONE) && ceiling() < reachable {
        return Some(stated(ceiling()));
    }
    // Pods that hold no node are still charged, so the nodes alone do not keep a queue within 100%.
    // Only a leaf is held to it, so that such pods hold up no other queue.
    usage.children.is_empty().then_some(Limit {
        amount: reachable,
        is_stated: false,
    })
}
