//! The queue tree: what each queue inherits, what it is guaranteed and limited to, who may use it,
//! and where a submission goes. Nothing here knows what is running.

mod access;
mod capacity;
pub mod path;
mod placement;
mod spec;
mod tree;

pub use access::{AccessList, Identity};
pub use capacity::{Capacities, Ceiling, Division, PerResource, Share, divide};
pub use placement::{Matcher, PlacementError, Rule, Submission, check_target};
pub use spec::{
    AppLimits, AutoCreate, ClusterSettings, NodeChoice, NodeFit, Ordering, Preemption, ProxyUser,
    QueueSpec, Reclaim, UserLimits,
};
pub use tree::{MAX_QUEUES, Queue, Standing, Tree};
