//! `yarnq check`.

use std::{fmt::Write, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Target, look::Live, offline::read_manifests, output::Output};
use crate::{
    cluster::Model,
    report::{
        self, QueueRow,
        check::{self, Manifests},
        clean,
    },
};

const PODS_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Check {
    /// A file or folder of manifests, or - for standard input; may be repeated. Node objects in it
    /// count as nodes
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Nodes to work shares out for, such as 4xcpu=32,memory=128Gi,nvidia.com/gpu=8, with
    /// label:KEY=VALUE for a label; or a file from `kubectl get nodes -o yaml`. May be repeated
    #[arg(long, alias = "node", value_name = "NODES", conflicts_with = "live")]
    nodes: Vec<String>,
    /// Compare with the cluster: show what would change, and which pods the new settings would not
    /// admit
    #[arg(long)]
    live: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Default)]
struct Outcome {
    rows: Vec<QueueRow>,
    changes: Vec<String>,
    not_admitted: Vec<String>,
    errors: Vec<String>,
}

impl Check {
    pub(super) async fn run(self, target: &Target) -> Result<ExitCode> {
        let manifests = read_manifests(&self.files, &self.nodes)?;
        if !manifests.errors.is_empty() {
            manifests
                .errors
                .iter()
                .for_each(|error| eprintln!("error: {}", clean(error)));
            return Ok(ExitCode::FAILURE);
        }
        let count = manifests.queues.len() + manifests.resource_types.len() + manifests.asks.len();
        ensure!(
            count > 0,
            "there is no Queue, ResourceType or ContainerAsk to check ({} other objects)",
            manifests.others
        );
        let mut outcome = if self.live {
            compare(
                &manifests,
                &mut Live::load(&target.connect().await?.0).await?.mirror.lock(),
            )
        } else {
            let mut model = Model::default();
            manifests.apply(&mut model);
            Outcome {
                rows: report::rows(&model.core),
                errors: manifests.refused_asks(&model),
                ..Outcome::default()
            }
        };
        let has_nodes = outcome
            .rows
            .first()
            .is_some_and(|root| !root.total.ceiling.is_empty());
        for row in &mut outcome.rows {
            row.findings
                .retain(|(kind, _)| has_nodes || kind != "UnknownResource");
            let held = row
                .findings
                .iter()
                .filter(|_| row.state == "NotReady")
                .take(1);
            outcome.errors.extend(
                held.map(|(kind, message)| format!("Queue {}: {kind}: {message}", row.path)),
            );
        }
        let warned = outcome.rows.iter().any(|row| !row.findings.is_empty())
            || !outcome.not_admitted.is_empty();
        let items = report::queues_listing(&outcome.rows, false).items;
        let data = json!({"items": items, "changes": outcome.changes, "notAdmitted": outcome.not_admitted, "errors": outcome.errors});
        self.output
            .print(&data, || self.text(&outcome, count, has_nodes))?;
        outcome
            .errors
            .iter()
            .for_each(|error| eprintln!("error: {}", clean(error)));
        Ok(ExitCode::from(u8::from(
            !outcome.errors.is_empty() || (self.strict && warned),
        )))
    }

    fn text(&self, outcome: &Outcome, count: usize, has_nodes: bool) -> String {
        let mut text = if has_nodes {
            check::shares_table(&outcome.rows) + "\n"
        } else {
            String::new()
        };
        let mut section = |title: &str, lines: &[String], most: usize| {
            writeln!(
                text,
                "{title}{}",
                if lines.is_empty() { " none" } else { "" }
            )
            .ok();
            lines
                .iter()
                .take(most)
                .for_each(|line| text.extend(["  ", &clean(line), "\n"]));
            lines
                .len()
                .checked_sub(most)
                .filter(|more| *more > 0)
                .map(|more| writeln!(text, "  and {more} more; -o json lists all"));
        };
        let findings = outcome.rows.iter().flat_map(|row| {
            row.findings
                .iter()
                .map(|(kind, message)| format!("{}: {kind}: {message}", row.path))
        });
        section("Warnings:", &findings.collect::<Vec<_>>(), usize::MAX);
        if self.live {
            section("Changes:", &outcome.changes, usize::MAX);
            section(
                "Pods that the new settings would not admit (those that run go on running):",
                &outcome.not_admitted,
                PODS_SHOWN,
            );
        }
        if outcome.errors.is_empty() {
            writeln!(
                text,
                "{count} objects are valid.{}",
                if has_nodes {
                    ""
                } else {
                    " Pass --nodes or --live to see what each queue would get."
                }
            )
            .ok();
        }
        text
    }
}

fn compare(manifests: &Manifests, model: &mut Model) -> Outcome {
    let before = report::rows(&model.core);
    let refused_before = check::inadmissible(&model.core);
    let edited = manifests.queues.iter().filter_map(|queue| {
        let name = queue.metadata.name.as_deref()?;
        let [old, new] = [&model.queues.get(name)?.spec, &queue.spec].map(|spec| json!(spec));
        let fields = [&old, &new]
            .into_iter()
            .filter_map(|spec| spec.as_object())
            .flat_map(serde_json::Map::keys);
        let fields: std::collections::BTreeSet<_> = fields
            .filter(|field| old[field] != new[field])
            .map(String::as_str)
            .collect();
        (!fields.is_empty()).then(|| {
            format!(
                "{name}: edits spec.{}",
                Vec::from_iter(fields).join(", spec.")
            )
        })
    });
    let mut changes: Vec<_> = edited.collect();
    manifests.apply(model);
    let rows = report::rows(&model.core);
    changes.extend(check::changes(&before, &rows));
    let refused = check::inadmissible(&model.core)
        .into_iter()
        .filter(|(id, _)| !refused_before.contains_key(id))
        .filter_map(|(id, reason)| {
            let pod = model.core.find_pod(id)?;
            let state = if pod.is_waiting() {
                "waiting"
            } else {
                "running"
            };
            Some(format!(
                "{}/{} ({state}): {reason}",
                pod.info.namespace, pod.info.name
            ))
        });
    let mut not_admitted: Vec<_> = refused.collect();
    not_admitted.sort();
    Outcome {
        rows,
        changes,
        not_admitted,
        errors: manifests.refused_asks(model),
    }
}
