//! What the core asks its host to do.

use std::time::Duration;

use crate::{
    Name,
    nodes::Term,
    resources::Amounts,
    scheduler::state::{Pod, PodId, PodRef, State},
    time::Time,
};

#[derive(Default)]
pub struct Decisions {
    pub actions: Vec<Action>,
    /// When to call again if nothing happens before.
    pub next_deadline: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Write `status.nominatedNodeName`. Report a refusal through `Scheduler::hold_back`.
    Nominate(Nomination),
    /// Lift the gate. The pod is already charged. Ask `Scheduler::outlook` first, and report a
    /// refusal through `Scheduler::hold_back`.
    Release(Release),
    /// Evict all of `victims` or none: none if a disruption budget forbids one, or if one of
    /// `unless_failing` would fail by it. Report those that stay through `Scheduler::spare`.
    Evict {
        victims: Vec<PodRef>,
        /// Jobs in the victims' namespace, each with how many of the victims are its pods.
        unless_failing: Vec<(Name, usize)>,
        grounds: Grounds,
    },
    /// Delete the pod whatever its budget, and fail its Job, if it has one, so that it stays
    /// deleted.
    Delete {
        pod: PodRef,
        job: Option<Name>,
        grounds: Grounds,
    },
    /// Record an Event.
    Report { pod: PodRef, grounds: Grounds },
}

/// A write names the version that it was decided on, so that it applies to that pod or not at all.
#[derive(Clone, Debug, PartialEq)]
pub struct PodVersion {
    pub pod: PodRef,
    pub revision: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Nomination {
    pub target: PodVersion,
    /// `None` takes a nomination back.
    pub node: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub target: PodVersion,
    pub partition: Name,
    /// The pod's whole required node affinity, if it must be narrowed.
    pub required: Option<Vec<Term>>,
    /// The node to prefer, for a pod that has no preferred node affinity of its own.
    pub preferred: Option<Term>,
    pub app_started: Time,
    pub waited: Duration,
}

/// Why a pod is ended or gets an Event. `explain` has the words.
#[derive(Clone, Debug, PartialEq)]
pub enum Grounds {
    Preempted(Box<Preemptor>),
    /// The same, where the preemptor's queue only observes.
    WouldPreempt(Box<Preemptor>),
    /// It has been unbound for so long. If it `had_room`, the plan no longer keeps a node for it.
    Unplaced {
        waited: Duration,
        had_room: bool,
    },
    GangStranded {
        member: Name,
        waited: Duration,
    },
    /// A ResourceClaim of its was deleted before it was bound.
    ClaimDeleted(Name),
    LifetimeExceeded {
        queue: Name,
        limit: Duration,
    },
    Killed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Preemptor {
    pub namespace: Name,
    pub name: Name,
    pub queue: Name,
    pub needs: Amounts,
    /// All of its victims are in its own queue.
    pub within_queue: bool,
}

impl PodVersion {
    /// The pod, if it is still at this version.
    pub fn find(&self, state: &State) -> Option<PodId> {
        let id = state.pod_id(self.pod.uid)?;
        (state.pod(id)?.info.revision == self.revision).then_some(id)
    }

    pub(super) fn of(pod: &Pod) -> Self {
        PodVersion {
            pod: pod.reference(),
            revision: pod.info.revision.clone(),
        }
    }
}

impl Action {
    pub(super) fn nominate(pod: &Pod, node: Option<Name>) -> Action {
        let target = PodVersion::of(pod);
        Action::Nominate(Nomination { target, node })
    }
}
