//! Why a pod is ended, or gets an Event.

use crate::scheduler::{
    Cause, Reason,
    planner::{Grounds, Preemptor},
};

impl From<&Grounds> for Reason {
    fn from(grounds: &Grounds) -> Reason {
        match grounds {
            Grounds::Preempted(preemptor) => {
                Cause::Preempted.because(format!("evicted {}", for_whom(preemptor)))
            }
            Grounds::WouldPreempt(preemptor) => Cause::WouldPreempt.because(format!(
                "with reclaim: Enabled, it would be evicted {}",
                for_whom(preemptor)
            )),
            Grounds::Unplaced { waited, had_room } => {
                let room = if *had_room {
                    "It holds no node now, but is"
                } else {
                    "It has the first call on room that comes free, and is"
                };
                Cause::Unplaced.because(format!(
                    "released {}s ago, but kube-scheduler has found no node for it. {room} still \
                     charged to its queue. See its FailedScheduling events.",
                    waited.as_secs()
                ))
            }
            Grounds::GangStranded { member, waited } => Cause::GangStranded.because(format!(
                "its member {member} was released {}s ago, but kube-scheduler has found no node \
                 for it, so the gang gives its room back.",
                waited.as_secs()
            )),
            Grounds::ClaimDeleted(claim) => Cause::UncountableClaim.because(format!(
                "its claim {claim} was deleted after its release, and the next might be larger."
            )),
            Grounds::LifetimeExceeded { queue, limit } => Cause::LifetimeExceeded.because(format!(
                "its application has run for the {limit:?} that queue {queue} allows \
                 (spec.apps.maxLifetime)."
            )),
            Grounds::Killed => {
                Cause::Killed.because("its application was killed with `yarnq kill`.")
            }
        }
    }
}

fn for_whom(preemptor: &Preemptor) -> String {
    let Preemptor {
        namespace,
        name,
        queue,
        needs,
        ..
    } = preemptor;
    let why = if preemptor.within_queue {
        "it has a higher priority, or its user holds less than their share"
    } else {
        "that queue is below its guarantee, and this pod is on borrowed room"
    };
    format!("for {namespace}/{name} of queue {queue}, which needs {needs}: {why}.")
}
