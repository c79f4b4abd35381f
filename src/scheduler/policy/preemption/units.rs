//! What is evicted together, and what that costs.

use std::cmp::Reverse;

use crate::{
    Map,
    nodes::PartitionId,
    scheduler::state::{Allocation, AllocationId, Pod, PodId, State},
    time::Time,
};

/// One pod or slot, a whole gang, a driver with its application, or the slots without which an ask
/// is too small.
#[derive(Clone)]
pub(super) struct Unit {
    /// The one for whose room it is taken comes first.
    pub members: Vec<AllocationId>,
    pub cost: Cost,
}

/// Compared field by field; less is better. What is terminating anyway costs nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost {
    pub drivers: usize,
    pub protected: usize,
    /// Pods from a queue with a guarantee here, unlike those that only borrow the partition.
    natives: usize,
    pub pods: usize,
    pub priority: Option<i32>,
    oldest: Option<Reverse<Time>>,
}

/// Why an allocation cannot be taken.
pub(super) enum Safe {
    Always,
    Until(Time),
}

impl Unit {
    pub fn around(
        state: &State,
        id: AllocationId,
        partition: PartitionId,
        spared: &Map<PodId, Time>,
    ) -> Result<Unit, Safe> {
        let allocation = state.allocation(id).ok_or(Safe::Always)?;
        let pod = allocation.pod.and_then(|pod| state.pod(pod));
        if allocation.terminating {
            let overdue_at = pod.and_then(Pod::overdue_at);
            if overdue_at.is_some_and(|overdue| overdue <= state.now()) {
                return Err(Safe::Always);
            }
            return Ok(Unit {
                members: vec![id],
                cost: Cost::default(),
            });
        }
        let queue = &state.usages()[allocation.payer.ok_or(Safe::Always)?.queue].queue;
        if !queue.is_preemptible() {
            return Err(Safe::Always);
        }
        let is_native = queue.may_use(&state.nodes().partitions[partition].name);
        let min_run_time = queue.min_run_time();

        let mut members = companions(state, allocation);
        members.retain(|other| *other != id);
        members.insert(0, id);
        let mut cost = Cost::default();
        let mut ripe_at = Time::default();
        for member in members.iter().filter_map(|id| state.allocation(*id)) {
            ripe_at = ripe_at.max(member.since + min_run_time);
            if let Some(spared_until) = member.pod.and_then(|pod| spared.get(&pod)) {
                ripe_at = ripe_at.max(*spared_until);
            }
            cost = cost.and(Cost::of(state, member, is_native));
        }
        if ripe_at > state.now() {
            return Err(Safe::Until(ripe_at));
        }
        Ok(Unit { members, cost })
    }
}

/// What would be of no use without this allocation, and is not on its way out already.
fn companions(state: &State, allocation: &Allocation) -> Vec<AllocationId> {
    let Some(pod) = allocation.pod.and_then(|pod| state.pod(pod)) else {
        // An ask is never shrunk below its minimum.
        let slot = allocation.slot.as_ref();
        return match slot.and_then(|slot| state.ask(slot.ask)) {
            Some(ask) if ask.granted() <= ask.info.min_count => ask.empty.iter().copied().collect(),
            _ => Vec::new(),
        };
    };
    let mut companions = Vec::new();
    if pod.is_driver()
        && let Some(app) = pod.app.and_then(|app| state.app(app))
    {
        companions.extend(state.allocations_of(app.pods()));
        companions.extend(state.empty_slots_of(app));
    } else if let Some(gang) = state.gang_of(pod) {
        companions.extend(state.allocations_of(gang.running.iter().copied()));
    }
    companions.retain(|id| state.is_staying(*id));
    companions
}

impl Cost {
    pub fn and(self, other: Cost) -> Cost {
        Cost {
            drivers: self.drivers + other.drivers,
            protected: self.protected + other.protected,
            natives: self.natives + other.natives,
            pods: self.pods + other.pods,
            priority: self.priority.max(other.priority),
            oldest: self.oldest.max(other.oldest),
        }
    }

    fn of(state: &State, allocation: &Allocation, is_native: bool) -> Cost {
        let pod = allocation.pod.and_then(|pod| state.pod(pod));
        let tenancy = pod.and_then(|pod| pod.info.tenancy());
        Cost {
            drivers: allocation.is_driver().into(),
            protected: tenancy.is_some_and(|tenancy| tenancy.protected).into(),
            natives: is_native.into(),
            pods: 1,
            priority: allocation.payer.map(|payer| payer.priority),
            oldest: Some(Reverse(allocation.since)),
        }
    }
}
