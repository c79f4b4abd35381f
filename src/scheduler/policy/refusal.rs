//! Why something could never run, as data. `explain` has the words.

use std::sync::Arc;

use crate::{
    Name,
    queues::Queue,
    resources::{Amounts, Resource},
};

/// A queue is given by its path, and a partition by its name, which is empty for the default one.
pub enum Refusal {
    AccessDenied {
        user: Name,
        namespace: Name,
        queue: Name,
    },
    /// The queue is missing, unsound or not a leaf.
    UnfitQueue(Arc<Queue>),
    QueueStopped {
        queue: Name,
        by: Name,
    },
    TooManyApps {
        queue: Name,
        most: usize,
    },
    Priority {
        asked: i32,
        most: i32,
        queue: Name,
        set_by: Name,
    },
    Ask {
        name: Name,
        mismatch: AskMismatch,
    },
    UnknownPartition(Name),
    PartitionClosed {
        queue: Name,
        partition: Name,
    },
    AmbiguousPartition(Vec<Name>),
    /// Only these partitions could hold it, and its queue may use none of them.
    OnlyClosedPartitions {
        queue: Name,
        partitions: Vec<Name>,
    },
    UnknownResource {
        resource: Resource,
        asked: u64,
        /// One that nodes do offer, with the same last word.
        lookalike: Option<Resource>,
    },
    TooLarge(TooLarge),
    AboveCeiling {
        pods: usize,
        asked: u64,
        partition: Name,
        ceiling: HardCeiling,
    },
    NoNodeFits {
        partition: Name,
        request: Amounts,
        mismatch: NodeMismatch,
    },
    NoRoomBesideDriver(BesideDriver),
    Resize(Resize),
}

/// One pod asks for more of a resource than any one may have.
pub struct TooLarge {
    pub queue: Name,
    pub resource: Resource,
    pub asked: u64,
    pub most: u64,
    pub limit: SizeLimit,
}

/// A worker could never run while its driver does.
pub struct BesideDriver {
    pub is_gang: bool,
    pub asked: Amounts,
    pub driver: Name,
    pub driver_holds: Amounts,
    pub obstruction: Obstruction,
}

/// A running pod cannot be made to wait, so a resize that needs room which is in use is refused.
pub struct Resize {
    pub queue: Name,
    pub resource: Resource,
    pub more: u64,
    pub used: u64,
    pub limit: u64,
    pub of_user: bool,
}

pub enum AskMismatch {
    User,
    Queue { ask: Name, pod: Name },
    Size { slot: Amounts, pod: Amounts },
}

/// Where the largest size of one pod comes from.
pub enum SizeLimit {
    Queue(Name),
    ResourceType(Name),
    LargestNode { partition: Name },
}

/// The most of a resource that a queue could ever hold.
pub struct HardCeiling {
    pub queue: Name,
    pub resource: Resource,
    pub most: u64,
    /// The queue whose `maxCapacity` says so. `None` if it is all that the registered nodes have.
    pub set_by: Option<Name>,
}

pub enum NodeMismatch {
    /// No node matches its selector, affinity and tolerations.
    Constraint,
    /// No one node has all of its request. This is the most of each resource.
    Size(Amounts),
    /// Each member fits, but not all at once.
    Gang,
}

pub enum Obstruction {
    Ceiling(HardCeiling),
    OwnNode,
    /// Every node that is large enough has a driver which itself waits for such a node.
    OtherDrivers,
}
