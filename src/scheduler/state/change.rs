//! The log of what has changed. An entry names a thing to look at again, and that thing may be gone
//! by then.

use std::collections::VecDeque;

use super::{AllocationId, AppId, PodId, QueueId, Tag, WorkloadId};
use crate::{
    Name,
    nodes::{NodeId, NodeUpdate, PartitionId},
};

#[derive(PartialEq)]
pub enum Change {
    /// A pod has come, gone, or has another version or state.
    Pod(PodId),
    /// What a workload waits for may be different.
    Workload(WorkloadId),
    /// An application's use, age or driver is different, and so perhaps its rank.
    App(AppId),
    /// An ask has a new empty slot.
    EmptySlot(WorkloadId),
    /// A user in a queue is charged more.
    Charged(Account),
    /// A user in a queue is charged less.
    Refunded(Account),
    /// A driver in this queue has ended.
    DriverEnded(QueueId, PartitionId),
    RoomFreed(NodeId),
    /// A node is planned for more than it has.
    Overfull(NodeId),
    Node(NodeUpdate),
    /// There is a new allocation that is not on a node yet, and that may have no real node in the
    /// plan either.
    Planned(AllocationId),
    /// The pods that have this tag are on other nodes than before.
    Tag(Tag),
    Limits(Box<LimitsChange>),
    /// Partitions or charges are different, so nothing that was derived from them holds.
    Everything,
}

#[derive(PartialEq)]
pub struct Account {
    pub queue: QueueId,
    pub partition: PartitionId,
    pub user: Name,
}

/// Guarantees and ceilings have been worked out anew.
#[derive(PartialEq)]
pub struct LimitsChange {
    /// The queues whose own or inherited settings may be different.
    pub edited: crate::Set<QueueId>,
    /// The nodes' sizes, labels or taints are different.
    pub registry: bool,
    /// The size of the whole cluster is different.
    pub resized: bool,
}

#[derive(Default)]
pub(super) struct Log {
    enabled: bool,
    changes: VecDeque<Change>,
    version: u64,
}

impl Log {
    /// The pods of a gang log the same few changes one after another, so repeats of the last few
    /// are left out.
    const REPEAT_WINDOW: usize = 6;

    pub fn push(&mut self, change: Change) {
        self.version += 1;
        let mut recent = self.changes.iter().rev().take(Self::REPEAT_WINDOW);
        if self.enabled && !recent.any(|earlier| *earlier == change) {
            self.changes.push_back(change);
        }
    }

    /// Drops what is logged, which names partitions that may be gone, and says that everything has
    /// changed.
    pub fn restart(&mut self) {
        let about_pods = |change: &Change| matches!(change, Change::Pod(_));
        self.changes.retain(about_pods);
        if self.enabled {
            self.changes.push_front(Change::Everything);
        }
        self.version += 1;
    }

    pub fn take(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    pub fn set_enabled(&mut self, enabled: bool) {
        self.enabled = enabled;
        self.changes = VecDeque::new();
        self.version += 1;
    }

    pub fn version(&self) -> u64 {
        self.version
    }
}
