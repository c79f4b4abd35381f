//! `yarnq why`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Event, Pod as WholePod},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    core::Status,
};
use serde_json::{Value, json};

use super::{
    Target,
    look::{Live, has_many_pods, model_of},
    output::{Output, read_objects},
};
use crate::{
    api::{ContainerAsk, Pod, Queue, id_of, keys},
    queues::path,
    report::{
        from_statuses,
        why::{self, Answer},
    },
    scheduler::Figures,
    webhook::{FORECAST, FORECAST_MANAGER, WOULD_REFUSE},
};

const SUBMITTED_KINDS: [&str; 7] = [
    "Pod",
    "Job",
    "CronJob",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "ContainerAsk",
];

#[derive(clap::Args)]
#[group(id = "subject", required = true, multiple = false, args = ["name", "file"])]
pub struct Why {
    /// NAME, pod/NAME, job/NAME or ask/NAME
    name: Option<String>,
    /// A manifest to ask about before submitting it, or - for standard input. Exits with 1 if it
    /// would be refused
    #[arg(short, long = "filename", value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Why {
    pub(super) async fn run(self, target: &Target) -> Result<ExitCode> {
        let (client, namespace) = target.connect().await?;
        let Some(file) = &self.file else {
            let answer = Box::pin(find(
                &client,
                &namespace,
                self.name.as_deref().unwrap_or_default(),
                self.output.is_wide(),
            ))
            .await?;
            self.output.print(&answer, || answer.to_string())?;
            return Ok(ExitCode::SUCCESS);
        };
        let mut answers = Vec::new();
        for object in read_objects(file)?
            .into_iter()
            .filter(|object| SUBMITTED_KINDS.iter().any(|kind| object["kind"] == *kind))
        {
            answers.push(forecast(&client, &namespace, object).await?);
        }
        anyhow::ensure!(
            !answers.is_empty(),
            "{} has no {}",
            file.display(),
            SUBMITTED_KINDS.join(", ")
        );
        self.output.print(&json!({"items": answers}), || {
            answers.iter().map(Answer::to_string).collect()
        })?;
        Ok(ExitCode::from(u8::from(
            answers.iter().any(|answer| answer.state == "Refused"),
        )))
    }
}

async fn find(client: &Client, namespace: &str, wanted: &str, thorough: bool) -> Result<Answer> {
    let (kind, name) = wanted.split_once('/').unwrap_or(("", wanted));
    let is = |names: &[&str]| {
        kind.is_empty() || names.contains(&kind.to_lowercase().trim_end_matches('s'))
    };
    anyhow::ensure!(
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)),
        "{name:?} is not an object's name"
    );
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    if is(&["pod", "po"])
        && let Some(pod) = pods.get_opt(name).await?
    {
        return about_pod(client, format!("pod {namespace}/{name}"), &pod, thorough).await;
    }
    if is(&["job", "job.batch"])
        && let Some(job) = Api::<Job>::namespaced(client.clone(), namespace)
            .get_opt(name)
            .await?
    {
        let uid = job.uid().unwrap_or_default();
        let mut own = pods
            .list(
                &ListParams::default().labels(&format!("batch.kubernetes.io/controller-uid={uid}")),
            )
            .await?
            .items;
        own.sort_by_key(|pod| {
            (
                pod.has_ended(),
                !pod.is_gated(),
                pod.spec.node_name.is_some(),
                crate::api::markers::submitted(&pod.metadata),
            )
        });
        let Some(pod) = own.first() else {
            let events = Api::<Event>::namespaced(client.clone(), namespace);
            let failures = events
                .list(
                    &ListParams::default()
                        .fields(&format!("involvedObject.uid={uid},reason=FailedCreate")),
                )
                .await?
                .items;
            let subject = format!("job {namespace}/{name}");
            return Ok(
                match failures.last().and_then(|event| event.message.as_deref()) {
                    Some(message) => {
                        Answer::new(subject, "Refused", "has no pods, because they are refused.")
                            .because(ours_in(message))
                    }
                    None => Answer::new(subject, "Ended", "has no pods."),
                },
            );
        };
        let gated = own
            .iter()
            .filter(|pod| pod.is_gated() && !pod.has_ended())
            .count();
        return about_pod(
            client,
            format!(
                "job {namespace}/{name} has {gated} of its {} pods waiting. Pod {}",
                own.len(),
                pod.name()
            ),
            pod,
            thorough,
        )
        .await;
    }
    if is(&["ask", "containerask"])
        && let Some(ask) = Api::<ContainerAsk>::namespaced(client.clone(), namespace)
            .get_opt(name)
            .await?
    {
        return about_ask(client, namespace, &ask).await;
    }
    bail!(
        "there is no {} {name:?} in namespace {namespace}",
        if kind.is_empty() {
            "pod, job or ask"
        } else {
            kind
        }
    )
}

async fn about_pod(client: &Client, subject: String, pod: &Pod, thorough: bool) -> Result<Answer> {
    if pod.has_ended() {
        return Ok(Answer::new(
            subject,
            "Ended",
            "has ended, and holds no room.",
        ));
    }
    let id = id_of(&pod.metadata);
    // A pod that is not held needs no picture of the cluster, unless it is not even known whether
    // it is managed.
    let needs_cluster = pod.is_gated() || pod.annotation(keys::ASSIGNED_QUEUE).is_none();
    let noted = pod
        .label(keys::QUEUE)
        .filter(|_| !thorough && pod.annotation(keys::WAITING).is_some());
    let answer = match noted {
        Some(queue) if has_many_pods(client).await? == Some(true) => {
            let alike = ListParams::default()
                .labels(&format!("{}={queue}", keys::QUEUE))
                .match_any();
            let others = Api::<Pod>::all(client.clone()).list(&alike).await?.items;
            let scope = "pods with the same queue label; -o wide reads the whole cluster";
            from_note(client, subject.clone(), pod, others, scope).await
        }
        _ if needs_cluster && let Some(live) = Live::load_if_allowed(client).await? => {
            why::about_pod(&live.mirror.lock().core, subject.clone(), id)
        }
        _ if pod.is_gated() => {
            let others = Api::<Pod>::namespaced(client.clone(), pod.namespace())
                .list(&ListParams::default())
                .await?
                .items;
            from_note(
                client,
                subject.clone(),
                pod,
                others,
                "pods in its namespace, since you may read no others",
            )
            .await
        }
        _ => why::about_pod(
            &model_of(std::slice::from_ref(pod)).core,
            subject.clone(),
            id,
        ),
    };
    let mut answer = answer.unwrap_or_else(|| {
        Answer::new(
            subject,
            "Unmanaged",
            "is not managed by yarnq: it has no label yarnq.io/queue, or is exempt.",
        )
    });
    // The leader knows of reservations, evictions and failed writes, none of which is in any other
    // object.
    let leaders = ["YieldsToOlder:", "AwaitingPreemption:", "ReleaseFailed:"];
    match pod
        .annotation(keys::WAITING)
        .filter(|note| leaders.iter().any(|cause| note.starts_with(cause)))
    {
        Some(note) if answer.state == "Waiting" => answer = answer.because(note),
        _ if answer.reason.as_deref() == Some("Starting") => {
            answer.notes.push(
                "If it still waits in a few seconds, check that the operator is running.".into(),
            );
        }
        _ => {}
    }
    if answer.state == "Running" && pod.is_driver() {
        let ours = format!(
            "involvedObject.uid={},source=yarnq,type=Warning",
            crate::api::uid_of(id)
        );
        let events = Api::<Event>::namespaced(client.clone(), pod.namespace())
            .list(&ListParams::default().fields(&ours))
            .await;
        let said = events
            .into_iter()
            .flatten()
            .filter_map(|event| Some(format!("{}: {}", event.reason?, event.message?)));
        answer.notes.extend(said);
    }
    if answer.state == "Released" {
        let status = Api::<WholePod>::namespaced(client.clone(), pod.namespace())
            .get(pod.name())
            .await?
            .status;
        let said = status.and_then(|status| {
            status
                .conditions?
                .into_iter()
                .find(|condition| condition.type_ == "PodScheduled")?
                .message
        });
        answer = said.into_iter().fold(answer, |answer, said| {
            answer.because(&format!("Unplaced: kube-scheduler says: {said}"))
        });
    }
    Ok(answer)
}

/// From the note that the operator left on a waiting pod, some `others`, and its queues if they can
/// be read.
async fn from_note(
    client: &Client,
    subject: String,
    pod: &Pod,
    mut others: Vec<Pod>,
    scope: &str,
) -> Option<Answer> {
    others.push(pod.clone());
    let model = model_of(&others);
    let note = pod
        .annotation(keys::WAITING)
        .unwrap_or("Starting: the operator notes a reason once a pod has waited two seconds.");
    let notes = vec![format!("Its place and the holders count only {scope}.")];
    let answer = Answer {
        limit: None,
        holders: Vec::new(),
        notes,
        ..why::about_pod(&model.core, subject, id_of(&pod.metadata))?
    }
    .because(note);
    let request = pod.request();
    let queues = Api::<Queue>::all(client.clone());
    let lineage = std::iter::successors(answer.queue.as_deref(), |queue| path::parent(queue));
    let found = futures::future::join_all(lineage.map(|name| queues.get(name))).await;
    let rows = from_statuses(&found.into_iter().flatten().collect::<Vec<_>>());
    let mut limits = rows.iter().rev().flat_map(|row| {
        request.asked().map(|(resource, asked)| {
            let used = row.total.used.get(resource);
            let limit = row.total.ceiling.get(resource);
            Figures {
                queue: row.path.clone(),
                resource: resource.clone(),
                asked,
                used,
                limit,
                of_user: false,
            }
        })
    });
    let reached = limits
        .find(|figures| figures.used.saturating_add(figures.asked) > figures.limit)
        .filter(|_| note.starts_with("QueueFull:"));
    Some(reached.iter().fold(answer, |answer, figures| {
        answer.limited_by(&model.core, figures, |_| true)
    }))
}

async fn about_ask(client: &Client, namespace: &str, ask: &ContainerAsk) -> Result<Answer> {
    let name = ask.name_any();
    let status = ask.status.clone().unwrap_or_default();
    let subject = format!("ask {namespace}/{name}");
    let waiting = status.released == 0 && status.granted < ask.spec.count;
    if waiting && let Some(live) = Live::load_if_allowed(client).await? {
        let core = &live.mirror.lock().core;
        let ask = core.ask_named(namespace, &name);
        let answer = ask.and_then(|ask| why::about_ask(core, subject.clone(), ask));
        if let Some(answer) = answer.filter(|answer| answer.reason.as_deref() != Some("Starting")) {
            return Ok(answer);
        }
    }
    let headline = format!(
        "is {:?}: it holds {} of {} slots, and {} have a pod.",
        status.phase, status.granted, ask.spec.count, status.claimed
    );
    let state = if waiting {
        "Waiting"
    } else if status.granted > 0 {
        "Running"
    } else {
        "Ended"
    };
    let said = status
        .conditions
        .iter()
        .filter(|_| waiting)
        .map(|condition| format!("{}: {}", condition.reason, condition.message));
    Ok(
        said.fold(Answer::new(subject, state, headline), |answer, said| {
            answer.because(&said)
        }),
    )
}

/// Submits the object as a dry run, so that the answer is the webhooks' own, for this caller.
async fn forecast(client: &Client, namespace: &str, mut object: Value) -> Result<Answer> {
    let parsed: DynamicObject =
        serde_json::from_value(object.clone()).context("cannot read the manifest")?;
    let kind = GroupVersionKind::try_from(
        parsed
            .types
            .as_ref()
            .context("the manifest has no apiVersion")?,
    )?;
    let subject = format!("{} {}", kind.kind.to_lowercase(), parsed.name_any());
    let path = DynamicObject::url_path(
        &ApiResource::from_gvk(&kind),
        Some(parsed.metadata.namespace.as_deref().unwrap_or(namespace)),
    );
    object["metadata"]
        .as_object_mut()
        .map(|metadata| metadata.remove("resourceVersion"));
    let request = http::Request::post(format!("{path}?dryRun=All&fieldManager={FORECAST_MANAGER}"))
        .header("content-type", "application/json");
    let (reply, body) = client
        .send(request.body(object.to_string().into_bytes().into())?)
        .await?
        .into_parts();
    // Admission comes before the check for a name that is taken, so a conflict has its answer too.
    if !reply.status.is_success() && reply.status != 409 {
        let status: Status =
            serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
        anyhow::ensure!(
            matches!(reply.status.as_u16(), 400 | 403 | 422),
            "{subject}: {} {}",
            reply.status,
            status.message
        );
        return Ok(
            Answer::new(subject, "Refused", "would be refused.").because(ours_in(&status.message))
        );
    }
    let headers = reply
        .headers
        .get_all("warning")
        .into_iter()
        .map(|header| String::from_utf8_lossy(header.as_bytes()).into_owned());
    let warnings: Vec<String> = headers
        .filter_map(|header| serde_json::from_str(header.strip_prefix("299 - ")?).ok())
        .collect();
    let said = |prefix: &str| {
        warnings
            .iter()
            .find_map(|warning| warning.strip_prefix(prefix))
    };
    let answer = match (said(WOULD_REFUSE), said(FORECAST)) {
        (Some(reason), _) => {
            Answer::new(subject, "Refused", "would have its pods refused.").because(reason)
        }
        (_, Some(reason)) if reason.starts_with("Starting:") => {
            Answer::new(subject, "WouldStart", "would start now.")
        }
        (_, Some(reason)) => Answer::new(subject, "WouldWait", "would wait.").because(reason),
        (None, None) => Answer::new(
            subject,
            "Unmanaged",
            "would not go through a queue: it has no label yarnq.io/queue and its namespace is not managed, or the operator is down.",
        ),
    };
    Ok(Answer {
        notes: warnings
            .into_iter()
            .filter(|warning| !warning.starts_with("yarnq "))
            .collect(),
        ..answer
    })
}

/// Our webhook's words, without what the API server puts before them.
pub fn ours_in(message: &str) -> &str {
    message
        .split_once("yarnq.io\" denied the request: ")
        .map_or(message, |(_, ours)| ours)
}
