//! The Standard Workload Format: one job to a line, as numbers, with -1 for what is unknown.

use super::{Job, Trace, TraceError, pod_count, seconds};
use crate::{api::FieldError, resources::Resource};

// The format counts its fields from 1.
const SUBMIT_TIME: usize = 2;
const DURATION: usize = 4;
const ALLOCATED_PROCESSORS: usize = 5;
const REQUESTED_PROCESSORS: usize = 8;
const REQUESTED_TIME: usize = 9;
const USER: usize = 12;

pub(super) fn recognizes(text: &str) -> bool {
    rows(text).next().is_none_or(|(_, row)| {
        row.split_whitespace()
            .all(|field| field.parse::<f64>().is_ok())
    })
}

pub(super) fn parse(text: &str) -> Result<Trace, TraceError> {
    let mut trace = Trace {
        jobs: Vec::new(),
        incomplete_rows: 0,
    };
    for (line, row) in rows(text) {
        let fields: Vec<_> = row.split_whitespace().collect();
        if fields.len() < USER {
            let problem = format!("it has {} fields, and SWF has 18", fields.len());
            return Err(TraceError::at(line, &problem));
        }
        match job(line, &fields).map_err(|error| TraceError::at(line, &error))? {
            Some(job) => trace.jobs.push(job),
            None => trace.incomplete_rows += 1,
        }
    }
    Ok(trace)
}

/// The lines that are neither blank nor comments, each with its number.
fn rows(text: &str) -> impl Iterator<Item = (u64, &str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, row)| !row.is_empty() && !row.starts_with(';'))
}

/// `None` for a job that cannot be replayed, such as one that was cancelled before it ran.
fn job(line: u64, fields: &[&str]) -> Result<Option<Job>, FieldError> {
    let known = |field: usize| Some(fields[field - 1]).filter(|text| text.parse() != Ok(-1.0));
    let positive = |field: usize| known(field).filter(|text| *text != "0");
    let processors = positive(REQUESTED_PROCESSORS).or(positive(ALLOCATED_PROCESSORS));
    let (Some(submit), Some(duration), Some(processors)) =
        (known(SUBMIT_TIME), known(DURATION), processors)
    else {
        return Ok(None);
    };
    let run_time = positive(REQUESTED_TIME).map(|text| seconds("the requested time", text));
    Ok(Some(Job {
        line,
        submit: seconds("the submit time", submit)?,
        duration: seconds("the run time", duration)?,
        run_time: run_time.transpose()?,
        queue: None,
        user: known(USER).map(Into::into),
        app: None,
        priority: 0,
        pods: pod_count("the processors", processors)?,
        request: [(Resource::CPU, 1000)].into_iter().collect(),
    }))
}
