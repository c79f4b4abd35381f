//! The live cluster: watches that keep a [`Model`] current, and the operator's own few objects.

pub mod certificates;
mod client;
mod fence;
pub mod lease;
mod mirror;
pub mod model;
pub mod saved_nodes;

pub use client::{
    ConnectError, Connection, PatchKind, connect, describe, patch, pod_path, status_code, ungate,
    within,
};
pub use mirror::{Mirror, Scope, WatchError};
pub use model::Model;

use crate::{api::to_time, time::Time};

/// The name of the webhook configurations, the admission policy and its binding, the Lease and the
/// service account.
pub const NAME: &str = "yarnq";

pub fn now() -> Time {
    to_time(k8s_openapi::jiff::Timestamp::now())
}
