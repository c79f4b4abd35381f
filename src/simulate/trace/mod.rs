//! Job traces, in CSV or in the Standard Workload Format (SWF) of the Parallel Workloads Archive.

mod csv;
mod swf;

use std::time::Duration;

pub use self::csv::write_jobs;
use crate::{
    Name,
    api::{FieldError, schema::MAX_GANG},
    resources::{Amounts, Resource},
};

/// No time in a trace may be longer, which keeps every sum of them far from overflowing.
const LONGEST_TIME: Duration = Duration::from_hours(200 * 365 * 24);

pub struct Trace {
    /// In the order of submission.
    pub jobs: Vec<Job>,
    /// Rows of an SWF file that give a job's submit time, duration or size as unknown.
    pub incomplete_rows: usize,
}

/// So many like pods, which start together.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The line of the file that it comes from.
    pub line: u64,
    /// Since the trace's own zero or, if it has dates, since the Unix epoch.
    pub submit: Duration,
    pub duration: Duration,
    /// How long its user said that it would run.
    pub run_time: Option<Duration>,
    pub queue: Option<Name>,
    pub user: Option<Name>,
    pub app: Option<Name>,
    pub priority: i32,
    pub pods: usize,
    /// What each pod asks for.
    pub request: Amounts,
}

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("line {line}: {problem}")]
    Row { line: u64, problem: String },
    #[error("it has no jobs")]
    Empty,
}

impl Trace {
    /// The first line tells the formats apart: a CSV header has names, and SWF has only numbers and
    /// comments.
    pub fn parse(text: &str) -> Result<Trace, TraceError> {
        let mut trace = if swf::recognizes(text) {
            swf::parse(text)?
        } else {
            csv::parse(text)?
        };
        if trace.jobs.is_empty() {
            return Err(TraceError::Empty);
        }
        trace.jobs.sort_by_key(|job| job.submit);
        Ok(trace)
    }

    /// The resource that the figures count: the accelerator that is most asked for, else CPU, else
    /// any other.
    pub fn main_resource(&self) -> Resource {
        let mut total = Amounts::default();
        for job in &self.jobs {
            total += &job.request.times(job.pods);
        }
        let main = total.iter().max_by_key(|(resource, amount)| {
            let is_cpu = **resource == Resource::CPU;
            (resource.is_accelerator(), is_cpu, *amount)
        });
        main.map_or(Resource::PODS, |(resource, _)| resource.clone())
    }
}

impl Job {
    /// What each pod takes of a node: its request, and one pod slot.
    pub fn pod_request(&self) -> Amounts {
        let mut request = self.request.clone();
        request.add(&Resource::PODS, 1);
        request
    }

    /// What all of its pods take together.
    pub fn total(&self, resource: &Resource) -> u64 {
        let each = self.pod_request().get(resource);
        each.saturating_mul(self.pods as u64)
    }
}

impl TraceError {
    fn at(line: u64, problem: &impl ToString) -> Self {
        let problem = problem.to_string();
        TraceError::Row { line, problem }
    }
}

fn seconds(field: &str, text: &str) -> Result<Duration, FieldError> {
    let number = text.parse().ok();
    let span = number.and_then(|number| Duration::try_from_secs_f64(number).ok());
    span.filter(|span| *span <= LONGEST_TIME).ok_or_else(|| {
        let problem = "is not a number of seconds, from 0 to 200 years, such as 90 or 1.5";
        FieldError::new(field, text, problem)
    })
}

fn pod_count(field: &str, text: &str) -> Result<usize, FieldError> {
    let count = whole_number(text).filter(|count| *count > 0);
    count.ok_or_else(|| {
        let problem = format!("is not a whole number of pods, such as 1 or {MAX_GANG}");
        FieldError::new(field, text, problem)
    })
}

/// Spreadsheets and data frames write 8 as `8.0`.
fn whole_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}
