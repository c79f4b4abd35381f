//! Traces as CSV with a header. Any column that has no meaning of its own names a resource.

use std::{collections::BTreeSet, io, time::Duration};

use csv::{ReaderBuilder, StringRecord, Trim};
use k8s_openapi::jiff::Timestamp;

use super::{Job, LONGEST_TIME, Trace, TraceError, pod_count, seconds, whole_number};
use crate::{
    Name,
    api::{FieldError, schema::MAX_RESOURCES},
    resources::{Amounts, Quantity, Resource},
    simulate::Outcome,
};

const JOB_COLUMNS: [&str; 8] = [
    "submit", "duration", "queue", "user", "app", "priority", "pods", "run_time",
];
/// These are written with a replay's results, and passed over when such a file is replayed in its
/// turn.
const RESULT_COLUMNS: [&str; 3] = ["start", "end", "evictions"];

/// Where each column is.
struct Header {
    names: Vec<String>,
    resources: Vec<(usize, Resource)>,
}

pub(super) fn parse(text: &str) -> Result<Trace, TraceError> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter(text))
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let mut header = None;
    let mut jobs = Vec::new();
    let mut lines = LineCounter::new(text);
    for row in reader.into_records() {
        let row = row.map_err(|error| TraceError::at(lines.line, &error))?;
        let line = lines.line_of(&row);
        if row.iter().all(str::is_empty) {
            continue;
        }
        let at_line = |problem: String| TraceError::at(line, &problem);
        match &header {
            None => header = Some(Header::read(&row).map_err(at_line)?),
            Some(header) => {
                header.check_width(&row).map_err(at_line)?;
                let job = header.job(line, &row);
                jobs.push(job.map_err(|error| TraceError::at(line, &error))?);
            }
        }
    }
    Ok(Trace {
        jobs,
        incomplete_rows: 0,
    })
}

/// Writes the jobs as a trace, with what became of each. A job that did not finish has no start and
/// no end.
pub fn write_jobs(out: impl io::Write, jobs: &[Job], outcomes: &[Outcome]) -> io::Result<()> {
    let requests = jobs.iter().flat_map(|job| job.request.iter());
    let resources: BTreeSet<_> = requests.map(|(resource, _)| resource).collect();
    let resource_columns = resources.iter().map(|resource| resource.as_str());
    let mut writer = csv::Writer::from_writer(out);
    let columns = JOB_COLUMNS.into_iter().chain(resource_columns);
    writer.write_record(columns.chain(RESULT_COLUMNS))?;

    let in_seconds = |time: Option<Duration>| {
        time.map_or_else(String::new, |time| time.as_secs_f64().to_string())
    };
    let text = |name: &Option<Name>| name.as_deref().unwrap_or_default().to_owned();
    for (job, outcome) in jobs.iter().zip(outcomes) {
        let own = [
            in_seconds(Some(job.submit)),
            in_seconds(Some(job.duration)),
            text(&job.queue),
            text(&job.user),
            text(&job.app),
            job.priority.to_string(),
            job.pods.to_string(),
            in_seconds(job.run_time),
        ];
        let request = resources
            .iter()
            .map(|resource| resource.spell(job.request.get(resource)));
        let results = [
            in_seconds(outcome.finished_run().map(|run| run.start)),
            in_seconds(outcome.finished_run().map(|run| run.end)),
            outcome.evictions.to_string(),
        ];
        writer.write_record(own.into_iter().chain(request).chain(results))?;
    }
    writer.flush()
}

/// Spreadsheets separate by semicolons in much of the world, and by tabs when they are pasted from.
fn delimiter(text: &str) -> u8 {
    text.bytes()
        .find(|byte| b",;\t".contains(byte))
        .unwrap_or(b',')
}

/// The library's own line numbers leave out blank lines before a row, and are one short after a
/// CRLF.
struct LineCounter<'a> {
    text: &'a [u8],
    counted: usize,
    line: u64,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        LineCounter {
            text: text.as_bytes(),
            counted: 0,
            line: 1,
        }
    }

    fn line_of(&mut self, row: &StringRecord) -> u64 {
        let start = row.position().map_or(0, csv::Position::byte);
        while let Some(byte) = self.text.get(self.counted) {
            if self.counted as u64 >= start && !b"\r\n".contains(byte) {
                break;
            }
            self.line += u64::from(*byte == b'\n');
            self.counted += 1;
        }
        self.line
    }
}

impl Header {
    fn read(row: &StringRecord) -> Result<Header, String> {
        let as_column = |title: &str| title.to_lowercase().replace(' ', "_");
        let names: Vec<_> = row.iter().map(as_column).collect();
        for required in ["submit", "duration"] {
            if !names.iter().any(|name| name == required) {
                return Err(format!("the header has no column {required:?}"));
            }
        }
        let mut seen = BTreeSet::new();
        let mut resources = Vec::new();
        for (index, name) in names.iter().enumerate() {
            if name.is_empty() {
                continue;
            }
            if !seen.insert(name) {
                return Err(format!("the header has the column {name:?} twice"));
            }
            if !JOB_COLUMNS.contains(&name.as_str()) && !RESULT_COLUMNS.contains(&name.as_str()) {
                resources.push((index, resource_titled(&row[index])));
            }
        }
        if resources.len() > MAX_RESOURCES {
            return Err(format!(
                "the header names more than {MAX_RESOURCES} resources"
            ));
        }
        Ok(Header { names, resources })
    }

    /// A row that is cut short, or split by a stray separator, would otherwise be misread in
    /// silence.
    fn check_width(&self, row: &StringRecord) -> Result<(), String> {
        let last_named = self.names.iter().rposition(|name| !name.is_empty());
        let expected = last_named.map_or(0, |last| last + 1);
        if row.len() < expected || row.iter().skip(expected).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "it has {} cells, but the header has {expected}",
                row.len()
            ));
        }
        Ok(())
    }

    fn job(&self, line: u64, row: &StringRecord) -> Result<Job, FieldError> {
        let cell = |column: &str| {
            let index = self.names.iter().position(|name| name == column)?;
            Some(&row[index]).filter(|text| !text.is_empty())
        };
        let run_time = cell("run_time").map(|text| seconds("run_time", text));
        Ok(Job {
            line,
            submit: submit_time(cell("submit").unwrap_or_default())?,
            duration: seconds("duration", cell("duration").unwrap_or_default())?,
            run_time: run_time.transpose()?,
            queue: cell("queue").map(Name::from),
            user: cell("user").map(Name::from),
            app: cell("app").map(Name::from),
            priority: cell("priority").map_or(Ok(0), priority)?,
            pods: cell("pods").map_or(Ok(1), |text| pod_count("pods", text))?,
            request: self.request(row)?,
        })
    }

    fn request(&self, row: &StringRecord) -> Result<Amounts, FieldError> {
        let mut request = Amounts::default();
        for (index, resource) in &self.resources {
            let text = &row[*index];
            if text.is_empty() {
                continue;
            }
            let quantity = Quantity::bounded(text).map_err(|error| {
                let known = JOB_COLUMNS.join(", ");
                let problem = format!("{error}; every column but {known} names a resource");
                FieldError::new(resource, text, problem)
            })?;
            request.add(resource, resource.amount(quantity));
        }
        Ok(request)
    }
}

/// A resource's name never begins with a capital, so one that does was typed as a title. Others,
/// such as `hugepages-2Mi`, are taken as they are.
fn resource_titled(title: &str) -> Resource {
    if title.starts_with(char::is_uppercase) {
        title.to_lowercase().as_str().into()
    } else {
        title.into()
    }
}

fn submit_time(text: &str) -> Result<Duration, FieldError> {
    let dated = || {
        let since_epoch = text.parse::<Timestamp>().ok()?.as_duration();
        Duration::try_from(since_epoch).ok()
    };
    let time = seconds("submit", text).ok().or_else(dated);
    time.filter(|time| *time <= LONGEST_TIME).ok_or_else(|| {
        let problem =
            "is neither a number of seconds nor a time with its zone, such as 2026-09-01T08:00:00Z";
        FieldError::new("submit", text, problem)
    })
}

fn priority(text: &str) -> Result<i32, FieldError> {
    whole_number(text).ok_or_else(|| FieldError::new("priority", text, "is not a whole number"))
}
