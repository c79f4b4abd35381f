//! A pod: what its object says, and what state it is in.

use std::{cmp::Reverse, sync::Arc};

use super::{AllocationId, AppId, Claims, Demand, Readiness, Shape, WorkloadId};
use crate::{Name, queues::Identity, scheduler::Reason, time::Time};

/// Names are reused; this is not.
pub type PodUid = u128;

/// A label's key and value. Pods with the same label share it.
pub type Label = Arc<(Name, Name)>;

slotmap::new_key_type! { pub struct PodId; }

/// What the core needs of a pod's object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodInfo {
    pub uid: PodUid,
    pub namespace: Name,
    pub name: Name,
    /// The version of the object. A write applies only to the version that it was decided on.
    pub revision: Name,
    pub created: Time,
    /// In the order of their keys.
    pub labels: Box<[Label]>,
    pub demand: Arc<Demand>,
    pub claims: Option<Box<Claims>>,
    pub role: Role,
    pub stage: Stage,
    /// The node that kube-scheduler will try first.
    pub nominated: Option<Name>,
    /// When its application first ran.
    pub app_started: Option<Time>,
    /// When its grace period ends, if it is being deleted.
    pub gone_by: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Unmanaged,
    /// An unmanaged pod of this negative priority, which holds room only until another needs it.
    Placeholder(i32),
    Daemon,
    Queued(Box<Tenancy>),
}

/// A pod's or an ask's place in a queue.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are independent facts about a pod"
)]
pub struct Tenancy {
    pub queue: Name,
    /// The queue as its submitter wrote it.
    pub named: Option<Name>,
    pub who: Arc<Identity>,
    pub app: Name,
    pub service_account: Name,
    pub driver: bool,
    pub gang: Option<Box<GangTag>>,
    pub priority: i32,
    /// The priority was given to it, not asked for, and so holds for its application's later pods
    /// too.
    pub priority_assigned: bool,
    /// Its Kubernetes priority.
    pub class_priority: i32,
    /// It asked to be evicted last.
    pub protected: bool,
    pub ask: Option<Name>,
    pub killed: bool,
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GangTag {
    pub name: Name,
    pub size: usize,
}

/// What would put an evicted pod back.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    /// It has no controller, or one that might fail rather than replace it.
    Nobody,
    Job(Name),
    /// A controller that keeps up a number of replicas.
    Replicas,
}

/// How far the pod's object has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Stage {
    #[default]
    Gated,
    /// Gated, and not to be released for a reason outside the core, such as another gate.
    Held(Box<Reason>),
    Released {
        partition: Option<Name>,
        /// kube-scheduler has tried it, and found no node.
        unschedulable: bool,
    },
    Bound {
        node: Name,
        since: Option<Time>,
    },
}

pub struct Pod {
    pub info: PodInfo,
    pub state: PodState,
    pub shape: Shape,
    /// Unmanaged pods have neither of these two.
    pub app: Option<AppId>,
    pub workload: Option<WorkloadId>,
    /// We have asked for it to be evicted or deleted, which its object may not show yet.
    pub evicting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    /// Gated and uncharged, and not even in line.
    Held(Box<Hold>),
    /// Gated and uncharged, in line with its workload.
    Waiting,
    /// Admitted and charged, but its object still has the gate.
    Releasing(AllocationId),
    /// Its gate is lifted, and its scheduler has yet to bind it or to give up.
    Binding(AllocationId),
    /// Its scheduler has found no node for it, and goes on trying.
    Unschedulable(AllocationId),
    Bound(AllocationId),
    /// Its grace period is over and its node is not Ready. It is charged no more, but stays on that
    /// node.
    Lost(AllocationId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// The reason is in [`Stage::Held`].
    Outside(Reason),
    /// `readiness` is `None` if there is no such claim.
    Volume {
        claim: Name,
        readiness: Option<Readiness>,
    },
    Killed,
    /// The API server refused a write of its release, with this message.
    ReleaseFailed(String),
}

/// Enough to find a pod's object.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRef {
    pub uid: PodUid,
    pub namespace: Name,
    pub name: Name,
}

/// The order of pods and asks that are otherwise alike. Smaller goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub priority: Reverse<i32>,
    pub created: Time,
    /// This is a UID in two halves, which need less padding than one whole.
    tie_break: [u64; 2],
}

impl Turn {
    #[expect(clippy::cast_possible_truncation, reason = "each half is meant")]
    pub fn new(priority: i32, created: Time, uid: u128) -> Self {
        Turn {
            priority: Reverse(priority),
            created,
            tie_break: [(uid >> 64) as u64, uid as u64],
        }
    }

    /// A number that differs from one workload to the next, for spreading their searches over a
    /// large cluster.
    #[expect(clippy::cast_possible_truncation, reason = "any part of it will do")]
    pub fn scatter(&self) -> usize {
        self.tie_break[1] as usize
    }

    pub fn is_older_than(&self, other: &Turn) -> bool {
        (self.created, self.tie_break) < (other.created, other.tie_break)
    }
}

impl PodInfo {
    pub fn tenancy(&self) -> Option<&Tenancy> {
        match &self.role {
            Role::Queued(tenancy) => Some(tenancy),
            Role::Unmanaged | Role::Placeholder(_) | Role::Daemon => None,
        }
    }

    pub fn is_gated(&self) -> bool {
        matches!(self.stage, Stage::Gated | Stage::Held(_))
    }

    /// The node that it is bound to.
    pub fn node(&self) -> Option<&Name> {
        match &self.stage {
            Stage::Bound { node, .. } => Some(node),
            _ => None,
        }
    }

    pub fn label(&self, key: &str) -> Option<&Name> {
        let found = self.labels.iter().find(|label| label.0 == key);
        found.map(|label| &label.1)
    }
}

impl PodState {
    pub fn allocation(&self) -> Option<AllocationId> {
        match self {
            PodState::Held(_) | PodState::Waiting => None,
            PodState::Releasing(id)
            | PodState::Binding(id)
            | PodState::Unschedulable(id)
            | PodState::Bound(id)
            | PodState::Lost(id) => Some(*id),
        }
    }

    pub fn is_held_back(&self) -> bool {
        matches!(self, PodState::Held(hold) if matches!(**hold, Hold::ReleaseFailed(_)))
    }
}

impl Pod {
    /// Whether it has yet to be admitted.
    pub fn is_waiting(&self) -> bool {
        self.state.allocation().is_none()
    }

    pub fn is_terminating(&self) -> bool {
        self.evicting || self.info.gone_by.is_some()
    }

    pub fn is_driver(&self) -> bool {
        self.info.tenancy().is_some_and(|tenancy| tenancy.driver)
    }

    pub fn priority(&self) -> i32 {
        self.info.tenancy().map_or(0, |tenancy| tenancy.priority)
    }

    /// How many pods it says that its gang needs.
    pub fn gang_size(&self) -> usize {
        let tenancy = self.info.tenancy();
        let gang = tenancy.and_then(|tenancy| tenancy.gang.as_ref());
        gang.map_or(1, |gang| gang.size)
    }

    pub fn turn(&self) -> Turn {
        Turn::new(self.priority(), self.info.created, self.info.uid)
    }

    pub fn reference(&self) -> PodRef {
        PodRef {
            uid: self.info.uid,
            namespace: self.info.namespace.clone(),
            name: self.info.name.clone(),
        }
    }
}
