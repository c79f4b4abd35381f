//! Simulated nodes, and a stand-in for their kubelets. Pods run nothing: they start at once,
//! succeed after the seconds of a `sleep` in their command, if it has one, and stop when they are
//! deleted.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::Error;
use crate::{
    Set,
    cluster::{PatchKind, patch, status_code},
};

/// A pod with this annotation stays Terminating until someone else finishes it off.
pub const LINGERS: &str = "sandbox.yarnq.io/lingers";

/// `allocatable` and `labels` are lists such as `cpu=8 memory=32Gi`.
pub async fn add(
    client: &Client,
    name: &str,
    allocatable: &str,
    labels: &str,
) -> Result<(), Error> {
    let pairs = |text: &str| {
        text.split_whitespace()
            .filter_map(|pair| pair.split_once('='))
            .collect::<Value>()
    };
    let size = pairs(&format!("pods=110 {allocatable}"));
    let node = json!({
        "metadata": {"name": name, "labels": pairs(&format!("kubernetes.io/hostname={name} kubernetes.io/os=linux {labels}"))},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}]},
    });
    let node: Node = serde_json::from_value(node).map_err(kube::Error::SerdeError)?;
    Ok(Api::all(client.clone())
        .create(&PostParams::default(), &node)
        .await
        .map(drop)?)
}

/// Plays the kubelet of every node, for ever.
pub async fn run_kubelets(client: Client) {
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let mut events =
        std::pin::pin!(watcher(Api::<Pod>::all(client.clone()), bound).default_backoff());
    let mut handled = Set::default();
    let mut tasks = JoinSet::new();
    while let Some(event) = events.next().await {
        while tasks.try_join_next().is_some() {}
        match event {
            Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                let deleted = pod.metadata.deletion_timestamp.is_some();
                if handled.insert((pod.uid(), deleted)) {
                    let client = client.clone();
                    let pod = Arc::new(pod);
                    tasks.spawn(async move {
                        if deleted {
                            stop(&client, &pod).await;
                        } else {
                            run(&client, &pod).await;
                        }
                    });
                }
            }
            Ok(watcher::Event::Delete(pod)) => handled.retain(|(uid, _)| *uid != pod.uid()),
            _ => {}
        }
    }
}

async fn run(client: &Client, pod: &Pod) {
    set_phase(client, pod, "Running").await;
    if let Some(span) = sleeps_for(pod) {
        sleep(span).await;
        set_phase(client, pod, "Succeeded").await;
    }
}

fn sleeps_for(pod: &Pod) -> Option<Duration> {
    let container = pod.spec.as_ref()?.containers.first()?;
    let words = container
        .command
        .iter()
        .chain(&container.args)
        .flatten()
        .flat_map(|word| word.split_whitespace());
    Duration::try_from_secs_f64(
        words
            .skip_while(|word| *word != "sleep")
            .nth(1)?
            .parse()
            .ok()?,
    )
    .ok()
}

async fn stop(client: &Client, pod: &Pod) {
    if pod.annotations().contains_key(LINGERS) {
        return;
    }
    if pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        != Some("Succeeded")
    {
        set_phase(client, pod, "Failed").await;
    }
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let now = DeleteParams::default()
        .grace_period(0)
        .preconditions(Preconditions {
            uid: pod.uid(),
            resource_version: None,
        });
    persist(|| async { pods.delete(&pod.name_any(), &now).await.map(drop) }).await;
}

async fn set_phase(client: &Client, pod: &Pod, phase: &str) {
    let running = phase == "Running";
    let now = Timestamp::now().strftime("%FT%TZ").to_string();
    let state = if running {
        json!({"running": {"startedAt": now}})
    } else {
        json!({"terminated": {"exitCode": i32::from(phase == "Failed"), "reason": if phase == "Failed" { "Error" } else { "Completed" }}})
    };
    // The API server takes `resources` as the sign of a kubelet that can resize.
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({"name": container.name, "image": container.image, "imageID": "", "ready": running, "restartCount": 0, "state": state, "resources": {}})
    });
    let mut status = json!({"phase": phase, "containerStatuses": containers.collect::<Vec<_>>()});
    if running {
        status["startTime"] = now.into();
        status["conditions"] = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
            .map(|kind| json!({"type": kind, "status": "True"}))
            .into();
    }
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}/status",
        pod.namespace().unwrap_or_default(),
        pod.name_any()
    );
    let body = json!({"metadata": {"uid": pod.uid()}, "status": status});
    persist(|| patch(client, &path, PatchKind::Merge, &body)).await;
}

/// Repeats a write until it succeeds or its pod is gone.
async fn persist<F: Future<Output = Result<(), kube::Error>>>(write: impl Fn() -> F) {
    while write()
        .await
        .is_err_and(|error| !matches!(status_code(&error), Some(404 | 409 | 422)))
    {
        sleep(Duration::from_millis(200)).await;
    }
}
