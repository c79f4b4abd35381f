//! The queue tree as rows, from the model or from the statuses that the operator wrote.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde_json::json;

use super::Listing;
use crate::{
    Name,
    api::{Queue, QueueStatus, queue::Figures, spell},
    queues::path,
    resources::{Amounts, Resource},
    scheduler::{QueueFigures, QueueView, Scheduler},
};

pub struct QueueRow {
    pub path: Name,
    pub state: String,
    pub running_pods: usize,
    pub waiting_pods: usize,
    pub total: QueueFigures,
    /// The declared partitions in which it has anything.
    pub partitions: BTreeMap<Name, QueueFigures>,
    /// Each condition's type and message, but for Ready when it is true.
    pub findings: Vec<(String, String)>,
}

impl From<&QueueView> for QueueRow {
    fn from(view: &QueueView) -> Self {
        QueueRow {
            path: view.queue.path.clone(),
            state: view.state().into(),
            running_pods: view.running_pods,
            waiting_pods: view.waiting_pods,
            total: view.total.clone(),
            partitions: view
                .partitions
                .clone()
                .into_iter()
                .filter(|(name, _)| !name.is_empty())
                .collect(),
            findings: view
                .findings
                .iter()
                .map(|finding| (finding.kind.into(), finding.message.clone()))
                .collect(),
        }
    }
}

impl QueueRow {
    fn status(&self) -> QueueStatus {
        let spelled = |figures: &QueueFigures| Figures {
            guaranteed: spell(&figures.guaranteed),
            ceiling: spell(&figures.ceiling),
            max_allocation: spell(&figures.max_allocation),
            used: spell(&figures.used),
            pending: spell(&figures.pending),
        };
        let summary: Vec<_> = notable([&self.total])
            .iter()
            .map(|resource| format!("{resource} {}", triple(&self.total, resource)))
            .collect();
        QueueStatus {
            figures: spelled(&self.total),
            partitions: self
                .partitions
                .iter()
                .map(|(name, figures)| (name.to_string(), spelled(figures)))
                .collect(),
            state: Some(self.state.clone()),
            summary: Some(summary.join(", ")),
            running_pods: self.running_pods.try_into().ok(),
            waiting_pods: self.waiting_pods.try_into().ok(),
            conditions: Vec::new(),
        }
    }
}

/// Without conditions, which have a history.
pub fn status_of(view: &QueueView) -> QueueStatus {
    QueueRow::from(view).status()
}

pub fn rows(core: &Scheduler) -> Vec<QueueRow> {
    core.queue_paths()
        .iter()
        .filter_map(|path| core.queue_view(path))
        .map(|view| QueueRow::from(&view))
        .collect()
}

pub fn from_statuses(queues: &[Queue]) -> Vec<QueueRow> {
    let amounts = |map: &BTreeMap<String, String>| -> Amounts {
        map.iter()
            .filter_map(|(name, text)| {
                Some((
                    name.as_str(),
                    Resource::from(name.as_str()).amount(text.parse().ok()?),
                ))
            })
            .collect()
    };
    let parsed = |figures: &Figures| QueueFigures {
        guaranteed: amounts(&figures.guaranteed),
        ceiling: amounts(&figures.ceiling),
        max_allocation: amounts(&figures.max_allocation),
        used: amounts(&figures.used),
        pending: amounts(&figures.pending),
    };
    let count = |count: Option<i64>| count.and_then(|count| count.try_into().ok()).unwrap_or(0);
    let row = |queue: &Queue| {
        let status = queue.status.clone().unwrap_or_default();
        QueueRow {
            path: queue.name_any().into(),
            state: status.state.unwrap_or_else(|| "Unknown".into()),
            running_pods: count(status.running_pods),
            waiting_pods: count(status.waiting_pods),
            total: parsed(&status.figures),
            partitions: status
                .partitions
                .iter()
                .map(|(name, figures)| (name.into(), parsed(figures)))
                .collect(),
            findings: status
                .conditions
                .into_iter()
                .filter(|each| each.reason != "Ready")
                .map(|each| (each.reason, each.message))
                .collect(),
        }
    };
    let mut rows: Vec<_> = queues.iter().map(row).collect();
    rows.sort_by(|a, b| a.path.split('.').cmp(b.path.split('.')));
    rows
}

/// The resources worth a column: those that nodes always have but few pods ask for are left out
/// until one does.
pub fn notable<'a>(all: impl IntoIterator<Item = &'a QueueFigures>) -> Vec<Resource> {
    let routine = |resource: &Resource| {
        (resource.is_bytes() && *resource != Resource::MEMORY)
            || resource.as_str().starts_with("attachable-volumes-")
    };
    let mut resources = BTreeSet::new();
    for figures in all {
        let offered = figures
            .ceiling
            .asked()
            .chain(figures.max_allocation.asked())
            .filter(|(resource, _)| !routine(resource));
        resources.extend(
            offered
                .chain(figures.used.asked())
                .chain(figures.pending.asked())
                .map(|(resource, _)| resource),
        );
    }
    let mut resources: Vec<_> = resources.into_iter().cloned().collect();
    resources.sort_by_key(|resource| resource.as_str().contains('/'));
    resources
}

fn triple(figures: &QueueFigures, resource: &Resource) -> String {
    [&figures.used, &figures.guaranteed, &figures.ceiling]
        .map(|amounts| resource.abbreviate(amounts.get(resource)))
        .join("/")
}

pub fn queues_listing(rows: &[QueueRow], wide: bool) -> Listing {
    let resources = notable(rows.iter().map(|row| &row.total));
    let paths: BTreeSet<_> = rows.iter().map(|row| row.path.as_str()).collect();
    let cells = |start: [String; 4], figures: &QueueFigures| {
        let more = [&figures.pending, &figures.max_allocation]
            .map(ToString::to_string)
            .into_iter()
            .filter(|_| wide);
        start
            .into_iter()
            .chain(resources.iter().map(|resource| triple(figures, resource)))
            .chain(more)
            .collect::<Vec<_>>()
    };
    let mut listing = Listing::new(
        &["QUEUE", "STATE", "RUNNING", "WAITING"],
        "There are no queues.",
    );
    listing.rows[0].extend(
        resources
            .iter()
            .map(|resource| resource.as_str().to_uppercase()),
    );
    listing.rows[0].extend(
        ["PENDING", "MAX ALLOCATION"]
            .map(String::from)
            .into_iter()
            .filter(|_| wide),
    );
    listing
        .notes
        .push("Resources are used/guaranteed/ceiling.".into());
    for row in rows {
        let depth = std::iter::successors(path::parent(&row.path), |above| path::parent(above))
            .take_while(|above| paths.contains(above))
            .count();
        let indent = "  ".repeat(depth);
        let name = if depth == 0 || wide {
            &row.path
        } else {
            path::leaf(&row.path)
        };
        let start = [
            format!("{indent}{name}"),
            row.state.clone(),
            row.running_pods.to_string(),
            row.waiting_pods.to_string(),
        ];
        listing.rows.push(cells(start, &row.total));
        for (partition, figures) in &row.partitions {
            listing.rows.push(cells(
                [
                    format!("{indent}  [{partition}]"),
                    String::new(),
                    String::new(),
                    String::new(),
                ],
                figures,
            ));
        }
        listing.notes.extend(
            row.findings
                .iter()
                .map(|(kind, message)| format!("{}: {kind}: {message}", row.path)),
        );
        let mut item = json!(QueueStatus {
            summary: None,
            ..row.status()
        });
        item["name"] = row.path.as_str().into();
        item["conditions"] = row
            .findings
            .iter()
            .map(|(kind, message)| json!({"type": kind, "message": message}))
            .collect();
        listing.items.push(item);
    }
    listing
}
