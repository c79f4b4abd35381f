//! The leader's main loop: let the core decide, and carry out what it asks.

use std::{sync::atomic::Ordering, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{sync::Semaphore, time::sleep};

use super::{
    ending,
    leader::Leader,
    releasing::{self, Write},
};
use crate::{
    cluster::now,
    scheduler::{Action, PodRef, Reason},
};

/// Requests in flight. Each holds a connection.
pub(super) const WRITERS: usize = 32;
/// Writes for releases that are decided ahead of being made. More would only make decisions staler.
const DECIDED_AHEAD: usize = 128;
/// The core's deadlines go by the wall clock, which may jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) async fn run(leader: &Leader) {
    let writers = Semaphore::new(WRITERS);
    // Writes live inside this future, so that the end of a term ends them at once.
    let mut writes = FuturesUnordered::new();
    loop {
        let room = DECIDED_AHEAD.saturating_sub(leader.releasing.load(Ordering::Relaxed));
        let decisions = leader.mirror.lock().core.advance(room);
        for action in decisions.actions {
            if matches!(action, Action::Nominate(_) | Action::Release(_)) {
                leader.releasing.fetch_add(1, Ordering::Relaxed);
            }
            writes.push(carry_out(leader, action, &writers));
        }
        let deadline = decisions.next_deadline;
        let idle_for = deadline.map_or(LONGEST_SLEEP, |deadline| deadline.since(now()));
        tokio::select! {
            () = leader.mirror.changed.notified() => {}
            Some(()) = writes.next() => {}
            () = sleep(idle_for.min(LONGEST_SLEEP)) => {}
        }
    }
}

async fn carry_out(leader: &Leader, action: Action, writers: &Semaphore) {
    match action {
        Action::Nominate(nomination) => {
            releasing::write(leader, Write::Nomination(nomination), writers).await;
        }
        Action::Release(release) => {
            releasing::write(leader, Write::Release(release), writers).await;
        }
        Action::Evict { .. } | Action::Delete { .. } if leader.options.observe => {}
        Action::Evict {
            victims,
            unless_failing,
            grounds,
        } => {
            let _turn = writers.acquire().await;
            ending::evict(leader, &victims, &unless_failing, &Reason::from(&grounds)).await;
        }
        Action::Delete { pod, job, grounds } => {
            let _turn = writers.acquire().await;
            ending::delete(leader, &pod, job.as_deref(), &Reason::from(&grounds)).await;
        }
        Action::Report { pod, grounds } => {
            let _turn = writers.acquire().await;
            let reason = Reason::from(&grounds);
            leader.metrics.notice(reason.cause);
            leader.report(&pod, &reason).await;
        }
    }
}

pub(super) fn pod_path(pod: &PodRef) -> String {
    crate::cluster::pod_path(&pod.namespace, &pod.name)
}
