//! What the core asks its host to do.

use std::time::Duration;

use super::{Reason, WorkId};
use crate::{Name, nodes::Term, time::Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Lift the gate. The pod is already charged. Ask [`super::Scheduler::outlook`] first, and report a refusal
    /// through [`super::Scheduler::hold_back`].
    Release(Release),
    /// Evict all of `victims` or, if a disruption budget forbids one, none. Report those that stay through
    /// [`super::Scheduler::spare`].
    Evict {
        victims: Vec<PodRef>,
        reason: Reason,
    },
    /// Delete the pod whatever its budget, and fail its Job, if one is named, so that it stays deleted.
    Delete {
        pod: PodRef,
        job: Option<Name>,
        reason: Reason,
    },
    Report(Notice),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodRef {
    pub id: WorkId,
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub pod: PodRef,
    pub revision: Name,
    pub queue: Name,
    pub partition: Name,
    /// The pod's whole required node affinity, if it must be narrowed.
    pub terms: Option<Vec<Term>>,
    pub steered: bool,
    pub app_started: Time,
    pub waited: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub pod: PodRef,
    pub reason: Reason,
}
