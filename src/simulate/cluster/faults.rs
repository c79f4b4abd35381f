//! What can be made to go wrong. A trace is replayed with none of it.

use std::time::Duration;

use super::{Pod, Store};
use crate::nodes::NodeSpec;

/// Each `f64` is a chance, from 0 to 1.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// The most by which a watch event or a write is late.
    pub lag: Duration,
    /// Someone else writes to a pod just before the core's write, which then fails.
    pub conflicts: f64,
    pub refused_evictions: f64,
    /// The most that a binding takes, once kube-scheduler has chosen the node.
    pub binding_time: Duration,
    /// kube-scheduler passes over a pod's nominated node.
    pub contrary_bindings: f64,
    /// kube-scheduler also rules out the nodes for which this is false.
    pub extra_filter: Option<fn(&Store, &Pod, &NodeSpec) -> bool>,
}

pub(super) fn happens(chance: f64, random: &mut fastrand::Rng) -> bool {
    chance > 0.0 && random.f64() < chance
}

pub(super) fn delay(most: Duration, random: &mut fastrand::Rng) -> Duration {
    if most.is_zero() {
        most
    } else {
        most.mul_f64(random.f64())
    }
}
