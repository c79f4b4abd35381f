//! What a replay comes to. `docs/simulate.md` defines each figure.

#![expect(
    clippy::cast_precision_loss,
    reason = "these are statistics, which are shown to a few digits"
)]

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{Cluster, Fate, Job, Outcome, Setup, Trace};
use crate::{
    Map, Name,
    queues::path,
    resources::{Amounts, Resource},
    scheduler::{Cause, Scheduler},
};

/// A job counts as at least this long in its slowdown, so that the shortest do not swamp the mean.
const SHORTEST_COUNTED: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// What weights, sizes and use are counted in.
    pub resource: Name,
    pub submitted: usize,
    pub incomplete_rows: usize,
    pub refused: Vec<Refusals>,
    pub cut_short: usize,
    pub never_started: usize,
    pub evictions: usize,
    /// `None` if demand never would have filled the cluster.
    pub use_percent: Option<f64>,
    /// The part of all running time that went into runs that were evicted.
    pub lost_percent: f64,
    pub overall: Waits,
    pub by_queue: Vec<Group>,
    pub by_size: Vec<Group>,
}

/// The jobs that were refused for one cause.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusals {
    pub cause: Cause,
    pub jobs: usize,
    pub first_line: u64,
    pub first_message: String,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub waits: Waits,
}

/// How long some finished jobs waited. A figure is `None` if no job counts toward it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waits {
    pub jobs: usize,
    pub mean_wait_minutes: Option<f64>,
    pub weighted_wait_minutes: Option<f64>,
    pub within_guarantee_wait_minutes: Option<f64>,
    pub longest_wait_minutes: Option<f64>,
    pub slowdown: Option<f64>,
}

/// One finished job.
struct Sample<'a> {
    queue: &'a str,
    size: u64,
    wait_minutes: f64,
    slowdown: f64,
    within_guarantee: bool,
}

impl Figures {
    pub fn new(trace: &Trace, setup: &Setup, outcomes: &[Outcome]) -> Figures {
        let resource = trace.main_resource();
        let idle = idle_cluster(setup, outcomes).core;
        let samples = samples(&trace.jobs, outcomes, &idle, &resource);
        let cluster_size = idle.usages().guarantee_of(path::ROOT);
        let capacity = cluster_size.get(idle.types().canonical(&resource));
        let count =
            |wanted: fn(&Fate) -> bool| outcomes.iter().filter(|each| wanted(&each.fate)).count();
        let by_queue = groups(&samples, |sample| sample.queue, |queue| (*queue).into());
        let by_size = groups(
            &samples,
            |sample| size_band(sample.size, &resource),
            |most| format!("up to {}", resource.abbreviate(*most)),
        );
        Figures {
            resource: resource.as_str().into(),
            submitted: outcomes.len(),
            incomplete_rows: trace.incomplete_rows,
            refused: refusals(&trace.jobs, outcomes),
            cut_short: count(|fate| matches!(fate, Fate::CutShort(_))),
            never_started: count(|fate| *fate == Fate::NeverStarted),
            evictions: outcomes.iter().map(|outcome| outcome.evictions).sum(),
            use_percent: use_percent(&trace.jobs, outcomes, &resource, capacity),
            lost_percent: lost_percent(&trace.jobs, outcomes, &resource),
            overall: Waits::of(&Vec::from_iter(&samples)),
            by_queue,
            by_size,
        }
    }
}

impl Waits {
    fn of(samples: &[&Sample]) -> Waits {
        let mean = |value: fn(&Sample) -> f64, weight: fn(&Sample) -> f64| {
            let sum: f64 = samples.iter().map(|each| value(each) * weight(each)).sum();
            let total_weight: f64 = samples.iter().map(|each| weight(each)).sum();
            (total_weight > 0.0).then(|| sum / total_weight)
        };
        let wait = |sample: &Sample| sample.wait_minutes;
        Waits {
            jobs: samples.len(),
            mean_wait_minutes: mean(wait, |_| 1.0),
            weighted_wait_minutes: mean(wait, |sample| sample.size as f64),
            within_guarantee_wait_minutes: mean(wait, |sample| sample.within_guarantee.into()),
            longest_wait_minutes: samples.iter().map(|each| wait(each)).reduce(f64::max),
            slowdown: mean(|sample| sample.slowdown, |_| 1.0),
        }
    }
}

/// A cluster with every queue that a job was accepted in, to read guarantees from.
fn idle_cluster(setup: &Setup, outcomes: &[Outcome]) -> Cluster {
    let declared = Cluster::new(setup.clone(), 0);
    let mut setup = setup.clone();
    for path in outcomes.iter().filter_map(|outcome| outcome.queue.as_ref()) {
        let from_template = || declared.core.tree().queue(path).spec.as_ref().clone();
        let queue = setup.queues.entry(path.clone());
        queue.or_insert_with(from_template);
    }
    Cluster::new(setup, 0)
}

/// When the job stopped asking for room. A refused job never began to.
fn departure(outcome: &Outcome) -> Option<Duration> {
    match outcome.fate {
        Fate::Finished => outcome.finished_run().map(|run| run.end),
        Fate::CutShort(end) => Some(end),
        Fate::NeverStarted => Some(Duration::MAX),
        Fate::Refused(_) => None,
    }
}

fn samples<'a>(
    jobs: &[Job],
    outcomes: &'a [Outcome],
    idle: &Scheduler,
    resource: &Resource,
) -> Vec<Sample<'a>> {
    let mut asked_for: Map<&str, Amounts> = Map::default();
    let mut unfinished: BTreeMap<(Duration, usize), (&str, Amounts)> = BTreeMap::new();
    let mut samples = Vec::new();
    for (index, (job, outcome)) in jobs.iter().zip(outcomes).enumerate() {
        let (Some(queue), Some(departure)) = (outcome.queue.as_deref(), departure(outcome)) else {
            continue;
        };
        let ended = unfinished.extract_if(..=(job.submit, usize::MAX), |_, _| true);
        for (_, (queue, request)) in ended {
            *asked_for.entry(queue).or_default() -= &request;
        }
        let request = idle.types().canonical_amounts(&job.request).times(job.pods);
        let asked = asked_for.entry(queue).or_default();
        *asked += &request;
        unfinished.insert((departure, index), (queue, request));

        let Some(run) = outcome.finished_run() else {
            continue;
        };
        let wait = run.start.saturating_sub(job.submit);
        let slowdown = (wait + job.duration).div_duration_f64(job.duration.max(SHORTEST_COUNTED));
        samples.push(Sample {
            queue,
            size: job.total(resource),
            wait_minutes: wait.as_secs_f64() / 60.0,
            slowdown: slowdown.max(1.0),
            within_guarantee: asked.fits_in(&idle.usages().guarantee_of(queue)),
        });
    }
    samples
}

fn groups<'a, K: Ord>(
    samples: &[Sample<'a>],
    key: impl Fn(&Sample<'a>) -> K,
    name: impl Fn(&K) -> String,
) -> Vec<Group> {
    let mut grouped: BTreeMap<K, Vec<&Sample>> = BTreeMap::new();
    for sample in samples {
        grouped.entry(key(sample)).or_default().push(sample);
    }
    let groups = grouped.iter().map(|(key, samples)| Group {
        name: name(key),
        waits: Waits::of(samples),
    });
    groups.collect()
}

/// The power of two, in whole cores or other units, that a job's size is rounded up to.
fn size_band(size: u64, resource: &Resource) -> u64 {
    if size == 0 {
        return 0;
    }
    let unit = if *resource == Resource::CPU { 1000 } else { 1 };
    let units = size.div_ceil(unit).checked_next_power_of_two();
    units.map_or(u64::MAX, |units| units.saturating_mul(unit))
}

fn refusals(jobs: &[Job], outcomes: &[Outcome]) -> Vec<Refusals> {
    let mut by_cause = BTreeMap::new();
    for (job, outcome) in jobs.iter().zip(outcomes) {
        if let Fate::Refused(reason) = &outcome.fate {
            let refusals = by_cause.entry(reason.cause).or_insert_with(|| Refusals {
                cause: reason.cause,
                jobs: 0,
                first_line: job.line,
                first_message: reason.message.clone(),
            });
            refusals.jobs += 1;
        }
    }
    by_cause.into_values().collect()
}

/// The share of `capacity` in use, up to the last arrival, while demand would fill the cluster.
fn use_percent(
    jobs: &[Job],
    outcomes: &[Outcome],
    resource: &Resource,
    capacity: u64,
) -> Option<f64> {
    #[derive(Default)]
    struct Step {
        demand: i128,
        used: i128,
    }
    let mut steps: BTreeMap<Duration, Step> = BTreeMap::new();
    for (job, outcome) in jobs.iter().zip(outcomes) {
        let Some(departure) = departure(outcome) else {
            continue;
        };
        let size = i128::from(job.total(resource));
        steps.entry(job.submit).or_default().demand += size;
        steps.entry(departure).or_default().demand -= size;
        for run in &outcome.runs {
            steps.entry(run.start).or_default().used += size;
            steps.entry(run.end).or_default().used -= size;
        }
    }
    let last_arrival = jobs.last()?.submit;
    let mut level = Step::default();
    let mut previous = Duration::ZERO;
    let mut offered = 0.0;
    let mut used = 0.0;
    for (time, step) in steps.range(..=last_arrival) {
        if level.demand >= capacity.into() {
            let seconds = time.saturating_sub(previous).as_secs_f64();
            offered += capacity as f64 * seconds;
            used += level.used as f64 * seconds;
        }
        level.demand += step.demand;
        level.used += step.used;
        previous = *time;
    }
    (offered > 0.0).then(|| 100.0 * used / offered)
}

fn lost_percent(jobs: &[Job], outcomes: &[Outcome], resource: &Resource) -> f64 {
    let mut all = 0.0;
    let mut lost = 0.0;
    for (job, outcome) in jobs.iter().zip(outcomes) {
        for (index, run) in outcome.runs.iter().enumerate() {
            let work = job.total(resource) as f64 * run.end.saturating_sub(run.start).as_secs_f64();
            all += work;
            if index < outcome.evictions {
                lost += work;
            }
        }
    }
    if all > 0.0 { 100.0 * lost / all } else { 0.0 }
}
