//! Limits on applications, drivers and users. No eviction and no reservation can get round these.

use super::{Block, Candidate, Overlay, Reservation, headroom::headroom};
use crate::{
    nodes::PartitionId,
    queues::NodeFit,
    resources::Resource,
    scheduler::state::{QueueId, State},
};

/// Preemptors count as started, since pods were evicted for them and nobody may use up their turn
/// meanwhile.
pub fn check(state: &State, overlay: &Overlay, candidate: &Candidate) -> Result<(), Block> {
    // A preemptor passed these before anything was evicted for it, and has counted toward them
    // since.
    if overlay.own.is_some_and(Reservation::is_preemption) {
        return Ok(());
    }
    let preemptors_in = |queue: QueueId| {
        let preemptors = overlay.preemptors();
        let within = preemptors.filter(move |other| other.queues.contains(&queue));
        within.map(|other| &other.owner)
    };
    for &queue in &state.usages()[candidate.queue].ancestors {
        if candidate.class.traits.starts_app {
            check_running_apps(state, candidate, queue, preemptors_in(queue))?;
        }
        if candidate.class.traits.driver {
            check_driver_share(state, candidate, queue, preemptors_in(queue))?;
        }
    }
    check_user_cap(state, candidate, preemptors_in(candidate.queue))
}

/// The most that one user may hold. With pools it is a multiple of the guarantee that full pools
/// would give.
pub fn user_cap(
    state: &State,
    queue: QueueId,
    partition: PartitionId,
    user: &str,
    resource: &Resource,
) -> Option<u64> {
    let settings = &state.usages()[queue].queue;
    let (factor, _) = settings.inherited(|spec| spec.users.limit_factor)?;
    let base = state.usages().of(queue, partition).user_base.get(resource);
    let weight = settings.user_weight(user);
    (base > 0).then(|| weight.of_rounded_up(factor.of_rounded_up(base)))
}

fn check_running_apps<'a>(
    state: &State,
    candidate: &Candidate,
    queue: QueueId,
    preemptors: impl Iterator<Item = &'a Candidate> + Clone,
) -> Result<(), Block> {
    let usage = &state.usages()[queue];
    let starting = preemptors.filter(|other| {
        let app = other.app.and_then(|app| state.app(app));
        app.is_some_and(|app| app.running == 0)
    });
    if let Some(limit) = usage.queue.spec.apps.max_running
        && usage.running_apps + starting.clone().count() >= limit
    {
        return Err(Block::Apps { queue, limit });
    }
    if let Some(limit) = usage.queue.spec.users.max_running_apps {
        let running = usage.running_apps_by_user.get(&candidate.user);
        let starting = starting.filter(|other| other.user == candidate.user);
        if running.unwrap_or(&0) + starting.count() >= limit {
            return Err(Block::UserApps { queue, limit });
        }
    }
    Ok(())
}

/// If no driver is running in a queue, one may start even above the drivers' share.
fn check_driver_share<'a>(
    state: &State,
    candidate: &Candidate,
    queue: QueueId,
    preemptors: impl Iterator<Item = &'a Candidate>,
) -> Result<(), Block> {
    let usage = &state.usages().of(queue, candidate.partition).total;
    let mut drivers = usage.drivers;
    let mut wanted = usage.by_drivers.plus(&candidate.class.charge);
    for other in preemptors.filter(|other| other.class.traits.driver) {
        drivers += 1;
        wanted += &other.class.charge;
    }
    if drivers == 0 {
        return Ok(());
    }
    for (resource, _) in candidate.class.charge.asked() {
        let limit = driver_limit(state, queue, candidate.partition, resource);
        if wanted.get(resource) > limit {
            let resource = resource.clone();
            return Err(Block::Drivers {
                queue,
                resource,
                limit,
            });
        }
    }
    Ok(())
}

/// The drivers' share of what the queue can really reach: its guarantee, or what it holds plus what
/// is free to it.
fn driver_limit(state: &State, queue: QueueId, partition: PartitionId, resource: &Resource) -> u64 {
    let usages = state.usages();
    let all = &usages.of(usages.root(), partition).total;
    let without_node = all.without_node.get(resource);
    let on_nodes = all.used.get(resource).saturating_sub(without_node);
    let totals = &state.nodes().partitions[partition].totals;
    let reachable = totals.reachable.get(resource);
    let unused = match state.node_fit() {
        NodeFit::Required => reachable.saturating_sub(on_nodes),
        NodeFit::Ignore => u64::MAX,
    };
    let ancestors = usages[queue].ancestors.iter();
    let headrooms = ancestors.filter_map(|above| headroom(state, *above, partition, resource));
    let free = headrooms.fold(unused, |least, headroom| least.min(headroom.amount));

    let own = usages.of(queue, partition);
    let reach = own.total.used.get(resource).saturating_add(free);
    let share = usages[queue].queue.driver_share();
    share.of_rounded_down(reach.max(own.guarantee.get(resource)))
}

fn check_user_cap<'a>(
    state: &State,
    candidate: &Candidate,
    preemptors: impl Iterator<Item = &'a Candidate> + Clone,
) -> Result<(), Block> {
    let Candidate {
        queue,
        partition,
        user,
        class,
        ..
    } = candidate;
    let theirs = preemptors.filter(|other| other.user == *user);
    for (resource, amount) in class.charge.asked() {
        let Some(limit) = user_cap(state, *queue, *partition, user, resource) else {
            continue;
        };
        let usage = state.usages().of(*queue, *partition).user(user);
        let used = usage.used.get(resource);
        let promised = theirs.clone().map(|other| other.class.charge.get(resource));
        let wanted = promised.chain([used, amount]).fold(0, u64::saturating_add);
        if wanted > limit && !is_users_first(state, candidate, theirs.clone().count()) {
            let resource = resource.clone();
            return Err(Block::UserCap { resource, limit });
        }
    }
    Ok(())
}

/// A user's first workload always passes their cap. So do their first worker and the rest of a gang
/// that a restart cut in two, without which pods that already run would wait for ever.
fn is_users_first(state: &State, candidate: &Candidate, preemptors: usize) -> bool {
    let usage = state.usages().of(candidate.queue, candidate.partition);
    let usage = usage.user(&candidate.user);
    let traits = candidate.class.traits;
    let excused = if traits.driver { 0 } else { usage.drivers };
    if usage.allocations + preemptors <= excused {
        return true;
    }
    let gang = candidate.workload.and_then(|workload| state.gang(workload));
    traits.unblocks
        && gang.is_some_and(|gang| gang.running.len() + usage.drivers >= usage.allocations)
}
