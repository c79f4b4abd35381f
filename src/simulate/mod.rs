//! The scheduler core, driven from event to event with no cluster. `yarnq simulate`, the tests of
//! the core and the benchmarks all use this.
//!
//! A [`Cluster`] stores pods, plays kube-scheduler and the kubelets, and carries out what the core
//! decides. [`replay`] submits a [`Trace`] to one, or to a textbook baseline, and [`Figures`] sums
//! up what became of its jobs.

mod baselines;
mod cluster;
mod figures;
mod jobs;
mod trace;

use std::{collections::BTreeMap, ops::Range, time::Duration};

pub use cluster::{Cluster, Ending, Faults, Pod, PodTemplate, Store};
pub use figures::{Figures, Waits};
pub use trace::{Job, Trace, TraceError, write_jobs};

use crate::{
    Name, nodes::NodeSpec, queues::QueueSpec, resources::ResourceTypes, scheduler::Reason,
};

/// What a cluster has before any work comes.
#[derive(Clone, Default)]
pub struct Setup {
    pub nodes: Vec<NodeSpec>,
    pub queues: BTreeMap<Name, QueueSpec>,
    pub types: ResourceTypes,
}

/// Who decides which job starts next.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// yarnq's core, with a stock kube-scheduler
    #[default]
    Yarnq,
    /// One line, which nothing passes
    Fifo,
    /// One line, in which whatever fits starts
    FirstFit,
    /// One line; a job passes the first only if, by the declared run times, that does not delay it
    Easy,
}

/// What became of one job. Times are on the trace's clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The queue that it was accepted in.
    pub queue: Option<Name>,
    pub fate: Fate,
    /// Each span for which all of its pods ran. Only the last can have finished.
    pub runs: Vec<Range<Duration>>,
    pub evictions: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Fate {
    Finished,
    Refused(Reason),
    /// Its queue's `apps.maxLifetime` ended it at this time.
    CutShort(Duration),
    /// It was still waiting when nothing more could happen.
    #[default]
    NeverStarted,
}

impl Outcome {
    pub fn finished_run(&self) -> Option<&Range<Duration>> {
        match self.fate {
            Fate::Finished => self.runs.last(),
            _ => None,
        }
    }
}

/// Returns an outcome for each of the trace's jobs. `progress` hears how many have been submitted.
pub fn replay(
    trace: &Trace,
    setup: &Setup,
    policy: Policy,
    progress: &dyn Fn(usize),
) -> Vec<Outcome> {
    match policy {
        Policy::Yarnq => jobs::replay(&trace.jobs, setup, progress),
        Policy::Fifo | Policy::FirstFit | Policy::Easy => {
            baselines::replay(&trace.jobs, setup, policy, progress)
        }
    }
}
