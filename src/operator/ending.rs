//! Evicting and deleting pods.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::{
    Api,
    api::{DeleteParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    actions::{WRITERS, pod_path},
    leader::Leader,
};
use crate::{
    Name,
    api::{job::survives_evictions, uid_of},
    cluster::{PatchKind, describe, patch, status_code, within},
    scheduler::{PodRef, Reason},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// A dry run for all comes first, since evicting some victims and not the rest would help nobody.
pub(super) async fn evict(
    leader: &Leader,
    victims: &[PodRef],
    unless_failing: &[(Name, usize)],
    reason: &Reason,
) {
    let spare = |victim: &PodRef, refused| leader.mirror.lock().core.spare(victim.uid, refused);
    for (job, pods) in unless_failing {
        if !job_survives(leader, &victims[0].namespace, job, *pods).await {
            return victims.iter().for_each(|victim| spare(victim, true));
        }
    }
    let mut allowed = Vec::new();
    for some in victims.chunks(WRITERS) {
        let dry_runs = some.iter().map(|victim| evict_one(leader, victim, true));
        allowed.extend(join_all(dry_runs).await);
    }
    let mut stopped = allowed.contains(&false);
    for (victim, allowed) in victims.iter().zip(allowed) {
        if stopped {
            spare(victim, !allowed);
        } else if evict_one(leader, victim, false).await {
            leader.metrics.evicted(reason.cause);
            leader.report(victim, reason).await;
        } else {
            spare(victim, true);
            stopped = true;
        }
    }
}

pub(super) async fn delete(leader: &Leader, pod: &PodRef, job: Option<&str>, reason: &Reason) {
    if let Some(job) = job {
        // A deadline that has passed fails the Job, which would otherwise replace the pod.
        let path = format!("/apis/batch/v1/namespaces/{}/jobs/{job}", pod.namespace);
        let body = json!({"spec": {"activeDeadlineSeconds": 1}});
        let outcome = patch(&leader.client, &path, PatchKind::Merge, &body).await;
        is_done(outcome, pod);
    }
    let params = DeleteParams::default().preconditions(Preconditions {
        uid: Some(uid_of(pod.uid)),
        resource_version: None,
    });
    let pods = Api::<Pod>::namespaced(leader.client.clone(), &pod.namespace);
    let outcome = within(REQUEST_TIMEOUT, pods.delete(&pod.name, &params)).await;
    if is_done(outcome, pod) {
        leader.metrics.evicted(reason.cause);
        leader.report(pod, reason).await;
    } else {
        leader.mirror.lock().core.spare(pod.uid, true);
    }
}

/// A Job that cannot be read may not replace its pods either.
async fn job_survives(leader: &Leader, namespace: &str, name: &str, pods: usize) -> bool {
    let jobs = Api::<Job>::namespaced(leader.client.clone(), namespace);
    let job = within(REQUEST_TIMEOUT, jobs.get(name)).await;
    job.is_ok_and(|job| survives_evictions(&job, pods))
}

/// Returns whether the pod is going or gone.
async fn evict_one(leader: &Leader, victim: &PodRef, dry_run: bool) -> bool {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": victim.name, "namespace": victim.namespace},
        "deleteOptions": {"preconditions": {"uid": uid_of(victim.uid)}},
    });
    let pods = Api::<Pod>::namespaced(leader.client.clone(), &victim.namespace);
    let params = PostParams {
        dry_run,
        field_manager: None,
    };
    let request = pods.create_subresource::<_, Value>("eviction", &victim.name, &params, &eviction);
    is_done(within(REQUEST_TIMEOUT, request).await, victim)
}

fn is_done<T>(outcome: Result<T, kube::Error>, pod: &PodRef) -> bool {
    match outcome {
        Err(error) if !matches!(status_code(&error), Some(404 | 409)) => {
            tracing::info!(
                pod = pod_path(pod),
                error = describe(&error),
                "cannot end a pod"
            );
            false
        }
        _ => true,
    }
}
