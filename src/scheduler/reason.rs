//! Why something is refused, waits or is ended: a stable cause for programs and a sentence for
//! people.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reason {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Cause {
    // Waiting cannot cure these.
    ExceedsMaxAllocation,
    ExceedsQueueCeiling,
    ExceedsMaxPriority,
    NoNodeFits,
    NoRoomBesideDriver,
    UnknownResource,
    UnknownQueue,
    UnknownPartition,
    AmbiguousPartition,
    NotALeaf,
    QueueStopped,
    AccessDenied,
    TooManyApps,
    AskMismatch,
    UncountableClaim,
    NodeNamePreset,
    InvalidPod,
    InvalidAsk,
    // These pass.
    QueueNotReady,
    QueueFull,
    NoRoom,
    NoNodes,
    RuledOut,
    UserLimit,
    AppLimit,
    DriverShare,
    YieldsToOlder,
    AwaitingPreemption,
    AwaitingDriver,
    AwaitingClaim,
    AwaitingVolume,
    GangIncomplete,
    NoSlot,
    OtherGate,
    ReleaseFailed,
    Starting,
    // These befall released pods.
    Unplaced,
    GangStranded,
    Preempted,
    WouldPreempt,
    LifetimeExceeded,
    Killed,
}

impl Cause {
    /// Whether waiting is all that it calls for.
    pub fn is_passing(self) -> bool {
        (Cause::QueueNotReady..=Cause::Starting).contains(&self) && self != Cause::ReleaseFailed
    }

    pub fn because(self, message: impl Into<String>) -> Reason {
        Reason {
            cause: self,
            message: message.into(),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause, self.message)
    }
}
