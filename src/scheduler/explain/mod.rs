//! Typed reasons into words, and the state as people see it. This reads everything and changes
//! nothing.
//!
//! A reason's sentence names only what is steady, so that the annotation which carries it is not
//! rewritten whenever some other pod ends. The figures that move go beside it.

mod blocks;
mod findings;
mod grounds;
pub mod queues;
mod refusals;
pub mod waiting;

pub use findings::Finding;
use serde::Serialize;

use super::Reason;
use crate::{Name, resources::Resource};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub reason: Reason,
    pub figures: Option<Figures>,
}

/// The limit in the way.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figures {
    /// The queue whose pods hold the room.
    pub queue: Name,
    pub resource: Resource,
    pub asked: u64,
    pub used: u64,
    pub limit: u64,
    /// Only its own user's pods count toward it.
    pub of_user: bool,
}

impl From<Reason> for Explanation {
    fn from(reason: Reason) -> Self {
        Explanation {
            reason,
            figures: None,
        }
    }
}

/// ` in partition NAME`, or nothing for the default one.
fn in_partition(name: &str) -> String {
    if name.is_empty() {
        String::new()
    } else {
        format!(" in partition {name}")
    }
}
