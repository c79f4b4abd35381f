//! Who goes first: among sibling queues, among a queue's users, and among its workloads. Smaller is
//! served sooner.

use std::cmp::Reverse;

use super::headroom::ceiling;
use crate::{
    Name,
    nodes::PartitionId,
    queues::Ordering,
    resources::{Amounts, Fraction, Ratio, Shares},
    scheduler::state::{App, QueueId, State, Turn},
    time::Time,
};

/// A queue's place among its siblings.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    /// It has no guarantee of some resource that is asked for.
    pub unguaranteed: bool,
    satisfied: bool,
    priority: Reverse<i32>,
    share: Ratio,
    /// Equals take turns.
    served: u64,
    path: Name,
}

/// A workload's place among those of its queue.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Users within their minimum share have none, and come first.
    pub excess: Ratio,
    pub rank: Rank,
}

/// A workload's place among those of users who are alike.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Reverse<i32>,
    new_driver: bool,
    shares: Shares,
    submitted: Time,
    pub turn: Turn,
}

impl Need {
    /// For demand that the queue has a guarantee for. `served` says when it last started something.
    pub fn guaranteed(state: &State, id: QueueId, partition: PartitionId, served: u64) -> Need {
        let queue = &state.usages()[id].queue;
        let usage = state.usages().of(id, partition);
        let share = Ratio::dominant(&usage.total.used, &usage.guarantee);
        Need {
            unguaranteed: false,
            satisfied: share >= Ratio::ONE,
            priority: Reverse(queue.spec.priority),
            share,
            served,
            path: queue.path.clone(),
        }
    }

    /// For other demand, which comes after all of that and goes by the share of the whole
    /// partition.
    pub fn unguaranteed(state: &State, id: QueueId, partition: PartitionId, served: u64) -> Need {
        let queue = &state.usages()[id].queue;
        let used = &state.usages().of(id, partition).total.used;
        let reachable = &state.nodes().partitions[partition].totals.reachable;
        Need {
            unguaranteed: true,
            satisfied: true,
            priority: Reverse(queue.spec.priority),
            share: Ratio::dominant(used, reachable),
            served,
            path: queue.path.clone(),
        }
    }
}

impl Rank {
    pub fn new(state: &State, app: &App, driver: bool, turn: Turn) -> Rank {
        let fair = state.usages()[app.queue].queue.ordering() == Ordering::Fair;
        Rank {
            priority: turn.priority,
            // Under Fair a newcomer has the smallest share; putting it last would undo the
            // ordering.
            new_driver: driver && app.running == 0 && !fair,
            shares: if fair {
                Shares::new(&app.used, state.cluster_size())
            } else {
                Shares::default()
            },
            submitted: app.submitted(),
            turn,
        }
    }
}

/// Whether `guarantee` has some of every resource in `charge`.
pub fn covers(guarantee: &Amounts, charge: &Amounts) -> bool {
    let mut asked = charge.asked();
    asked.all(|(resource, _)| guarantee.get(resource) > 0)
}

/// The share that a user would have with `charge` more, or zero if that is within their minimum.
pub fn excess(
    state: &State,
    queue: QueueId,
    partition: PartitionId,
    user: &str,
    charge: &Amounts,
) -> Ratio {
    let minimum = state.usages()[queue].queue.user_minimum();
    if minimum >= Fraction::ONE {
        return Ratio::ZERO;
    }
    let usage = state.usages().of(queue, partition).user(user);
    if usage.allocations == 0 {
        return Ratio::ZERO;
    }
    let share = user_share(state, queue, partition, user, &usage.used.plus(charge));
    if share <= minimum.ratio() {
        Ratio::ZERO
    } else {
        share
    }
}

/// A user's weighted dominant share of the queue, were they to hold `used`.
pub fn user_share(
    state: &State,
    id: QueueId,
    partition: PartitionId,
    user: &str,
    used: &Amounts,
) -> Ratio {
    let queue = &state.usages()[id].queue;
    let guarantee = &state.usages().of(id, partition).guarantee;
    let base = |resource| match guarantee.get(resource) {
        0 => ceiling(state, queue, partition, resource).max(1),
        guaranteed => guaranteed,
    };
    let asked = used.asked();
    let shares = asked.map(|(resource, amount)| Ratio::new(amount, base(resource)));
    let dominant = shares.max().unwrap_or(Ratio::ZERO);
    dominant.per(queue.user_weight(user))
}
