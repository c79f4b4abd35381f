//! A pod, or a slot of an ask, as the core sees it.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use super::{PodRef, Reason, Release, apps::AppId};
use crate::{
    Name,
    nodes::{Constraint, NodeId, PartitionId, Seat},
    queues::Identity,
    resources::Amounts,
    time::Time,
};

/// A pod's UID. Names are reused; this is not.
pub type WorkId = u128;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkSpec {
    pub id: WorkId,
    pub namespace: Name,
    pub name: Name,
    /// The version of the object. A release applies only to the version that it was decided on.
    pub revision: Name,
    pub created: Time,
    pub demand: Arc<Demand>,
    pub role: Role,
    pub stage: Stage,
    /// When its application first ran.
    pub app_started: Option<Time>,
    /// When its grace period ends, if it is being deleted.
    pub gone_by: Option<Time>,
}

/// All that decides where a pod fits. Pods with equal demands share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    pub request: Amounts,
    pub constraint: Constraint,
    pub partition: Option<Name>,
    /// It has needs that only kube-scheduler can judge, such as volumes or anti-affinity, so we never pin it.
    pub opaque: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Unmanaged,
    Daemon,
    Queued(Box<Tenancy>),
}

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
    /// The priority was given to it, not asked for, and so holds for its application's later pods too.
    pub priority_assigned: bool,
    /// Its Kubernetes priority, and whether that lets kube-scheduler evict for it.
    pub class_priority: i32,
    pub preempts: bool,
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

/// What would put a deleted pod back.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    Nobody,
    Job(Name),
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Stage {
    #[default]
    Waiting,
    /// Waiting, and not to be released for a reason outside the core, such as another gate.
    Held(Box<Reason>),
    Released {
        partition: Option<Name>,
        /// We narrowed its node affinity beyond its partition.
        steered: bool,
        /// kube-scheduler has given up on it for now.
        unschedulable: bool,
    },
    Bound {
        node: Name,
        since: Option<Time>,
    },
}

pub struct Work {
    pub spec: WorkSpec,
    /// What it is charged for: its own demand, or that of the slot it took.
    pub(super) size: Size,
    pub(super) app: Option<AppId>,
    pub(super) holding: Option<Holding>,
    /// A release that the watch has yet to show.
    pub(super) assumed: Option<Box<Release>>,
    pub(super) marks: Marks,
}

/// What we know of a pod that its object does not say. It outlives changes to the object.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    pub is_slot: bool,
    /// We have asked for it to be evicted or deleted.
    pub ousted: bool,
    /// It has been unbound for so long that it holds no room on any node.
    pub unplaced: bool,
    /// Ousting it failed; do not try again before this.
    pub spared_until: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Holding {
    pub partition: PartitionId,
    pub seat: Option<(NodeId, Seat)>,
    pub since: Time,
    pub deadline: Option<Time>,
}

/// A shared demand and its charge. Equal demands are one allocation, so comparing addresses is enough.
#[derive(Clone)]
pub(super) struct Size {
    pub demand: Arc<Demand>,
    pub charge: Arc<Amounts>,
}

impl PartialEq for Size {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.demand, &other.demand)
    }
}

impl Eq for Size {}

impl Hash for Size {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.demand).hash(state);
    }
}

/// What starts together: one pod, or a gang as so many of each size.
pub(super) type Bundle = smallvec::SmallVec<[(Size, usize); 1]>;

pub(super) fn total_charge(bundle: &[(Size, usize)]) -> Amounts {
    bundle
        .iter()
        .fold(Amounts::default(), |sum, (size, count)| {
            sum.plus(&size.charge.times(*count))
        })
}

impl WorkSpec {
    pub fn tenancy(&self) -> Option<&Tenancy> {
        match &self.role {
            Role::Queued(tenancy) => Some(tenancy),
            Role::Unmanaged | Role::Daemon => None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Held(_))
    }
}

impl Work {
    pub fn is_waiting(&self) -> bool {
        self.holding.is_none()
    }

    pub fn is_pod(&self) -> bool {
        !self.marks.is_slot
    }

    pub fn is_managed_pod(&self) -> bool {
        self.is_pod() && self.app.is_some()
    }

    pub fn charge(&self) -> &Amounts {
        &self.size.charge
    }

    pub fn pod(&self) -> PodRef {
        PodRef {
            id: self.spec.id,
            namespace: self.spec.namespace.clone(),
            name: self.spec.name.clone(),
        }
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.marks.ousted || self.spec.gone_by.is_some()
    }

    pub fn is_driver(&self) -> bool {
        self.spec.tenancy().is_some_and(|tenancy| tenancy.driver)
    }

    pub fn priority(&self) -> i32 {
        self.spec.tenancy().map_or(0, |tenancy| tenancy.priority)
    }

    pub fn node(&self) -> Option<NodeId> {
        self.holding?.seat.map(|(node, _)| node)
    }

    /// Its place among pods that are otherwise alike.
    pub(super) fn turn(&self) -> Turn {
        (
            std::cmp::Reverse(self.priority()),
            self.spec.created,
            self.spec.id,
        )
    }
}

pub(super) type Turn = (std::cmp::Reverse<i32>, Time, WorkId);
