//! The leader's main loop: let the core decide, and carry out what it asks.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, PostParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    time::{MissedTickBehavior, sleep, timeout},
};

use super::leader::Leader;
use crate::{
    api::{from_time, keys, uid_of},
    cluster::{PatchKind, describe, now, patch, status_code},
    scheduler::{Action, Cause, Outlook, PodRef, Reason, Release},
};

/// Requests in flight. Each holds a connection.
const WRITERS: usize = 32;
/// Releases that are decided ahead of being written. More would only make decisions staler.
const DECIDED_AHEAD: usize = 128;
const TICK: Duration = Duration::from_millis(250);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(10);

pub(super) async fn run(leader: &Arc<Leader>) {
    let writers = Semaphore::new(WRITERS);
    // Writes live inside this future, so that the end of a term ends them at once.
    let mut writes = FuturesUnordered::new();
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let room = DECIDED_AHEAD.saturating_sub(leader.releasing.load(Ordering::Relaxed));
        for action in leader.mirror.lock().core.advance(room) {
            leader.releasing.fetch_add(
                usize::from(matches!(action, Action::Release(_))),
                Ordering::Relaxed,
            );
            writes.push(carry_out(leader, action, &writers));
        }
        tokio::select! {
            () = leader.mirror.changed.notified() => {}
            Some(()) = writes.next() => {}
            _ = tick.tick() => {}
        }
    }
}

async fn carry_out(leader: &Leader, action: Action, writers: &Semaphore) {
    if let Action::Release(release) = action {
        return lift_gate(leader, release, writers).await;
    }
    let _turn = writers.acquire().await;
    match action {
        Action::Evict { victims, reason } if !leader.options.observe => {
            evict(leader, &victims, &reason).await
        }
        Action::Delete { pod, job, reason } if !leader.options.observe => {
            delete(leader, &pod, job.as_deref(), &reason).await;
        }
        Action::Report(notice) => {
            leader.metrics.notice(notice.reason.cause);
            leader.report(&notice.pod, &notice.reason).await;
        }
        Action::Release(_) | Action::Evict { .. } | Action::Delete { .. } => {}
    }
}

/// The patch names the pod's version, so it applies to the pod that was judged or not at all. That makes every
/// unclear outcome safe: the pod stays charged, and the watch shows what became of it.
async fn lift_gate(leader: &Leader, release: Release, writers: &Semaphore) {
    let path = pod_path(&release.pod);
    let attempt = async |turns: &Semaphore, tried_before: bool| {
        let _turn = turns.acquire().await;
        let _under_way = leader.attempts.begin();
        let outlook = leader.mirror.lock().core.outlook(&release);
        let body = match outlook {
            Outlook::Stands => release_patch(&release, leader.epoch),
            Outlook::Moot => return Break(None),
            Outlook::Overdrawn if tried_before => voiding_patch(&release),
            Outlook::Overdrawn => {
                leader.mirror.lock().core.take_back(&release);
                return Break(None);
            }
        };
        let Err(error) = patch(&leader.client, &path, PatchKind::Merge, &body).await else {
            if outlook == Outlook::Stands {
                leader.metrics.released(release.waited);
            }
            return Break(None);
        };
        let message = describe(&error);
        match status_code(&error) {
            Some(404 | 409) => Break(None),
            Some(400 | 403 | 422) if !message.contains(keys::EPOCH) => Break(Some(message)),
            _ => {
                tracing::warn!(pod = path, error = message, "cannot release yet");
                leader.metrics.write_failed();
                Continue(())
            }
        }
    };
    let (mut outcome, mut pause) = (attempt(writers, false).await, Duration::from_millis(50));
    // From here on it holds up no other release: only its own namespace's writes may be failing.
    leader.releasing.fetch_sub(1, Ordering::Relaxed);
    let refusal = loop {
        if let Break(refusal) = outcome {
            break refusal;
        }
        sleep(pause).await;
        (outcome, pause) = (
            attempt(&leader.retriers, true).await,
            (pause * 2).min(Duration::from_secs(2)),
        );
    };
    if let Some(message) = refusal {
        leader.metrics.write_failed();
        let reason = Cause::ReleaseFailed.because(format!(
            "the API server refused to lift its gate: {message}"
        ));
        leader.mirror.lock().core.hold_back(&release, reason);
        leader.mirror.changed.notify_one();
        sleep(RETRY_REFUSED_AFTER).await;
        leader.mirror.lock().core.retry(release.pod.id);
    }
}

fn release_patch(release: &Release, epoch: i32) -> Value {
    let annotations = json!({
        keys::WAITING: null,
        keys::EPOCH: epoch.to_string(),
        keys::APP_STARTED: from_time(release.app_started).to_string(),
        keys::ASSIGNED_PARTITION: Some(&release.partition).filter(|name| !name.is_empty()),
        keys::STEERED: release.steered.then_some("true"),
    });
    let mut spec = json!({"schedulingGates": null});
    if let Some(terms) = &release.terms {
        spec["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    }
    json!({"metadata": {"resourceVersion": release.revision, "annotations": annotations}, "spec": spec})
}

/// Gives the pod a new version, so that an earlier attempt cannot land. The core then offers the release afresh.
fn voiding_patch(release: &Release) -> Value {
    // The time makes sure that this is a change.
    let note = Cause::ReleaseFailed.because(format!(
        "by {} its queue's ceiling had fallen.",
        from_time(now())
    ));
    json!({"metadata": {"resourceVersion": release.revision, "annotations": {keys::WAITING: note.to_string()}}})
}

/// A dry run for all comes first, since evicting some victims and not the rest would help nobody.
async fn evict(leader: &Leader, victims: &[PodRef], reason: &Reason) {
    let mut refused = Vec::new();
    for some in victims.chunks(WRITERS) {
        refused.extend(
            join_all(some.iter().map(|victim| evict_one(leader, victim, true)))
                .await
                .into_iter()
                .map(|done| !done),
        );
    }
    let mut stopped = refused.contains(&true);
    for (victim, mut refused) in victims.iter().zip(refused) {
        if !stopped {
            refused = !evict_one(leader, victim, false).await;
            stopped = refused;
        }
        if stopped {
            leader.mirror.lock().core.spare(victim.id, refused);
        } else {
            leader.metrics.evicted(reason.cause);
            leader.report(victim, reason).await;
        }
    }
}

/// Returns whether the pod is going or gone.
async fn evict_one(leader: &Leader, victim: &PodRef, dry_run: bool) -> bool {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": victim.name, "namespace": victim.namespace},
        "deleteOptions": {"preconditions": {"uid": uid_of(victim.id)}},
    });
    let (pods, params) = (
        Api::<Pod>::namespaced(leader.client.clone(), &victim.namespace),
        PostParams {
            dry_run,
            field_manager: None,
        },
    );
    let outcome = timeout(
        REQUEST_TIMEOUT,
        pods.create_subresource::<_, Value>("eviction", &victim.name, &params, &eviction),
    )
    .await;
    outcome.is_ok_and(|outcome| is_done(outcome, victim))
}

async fn delete(leader: &Leader, pod: &PodRef, job: Option<&str>, reason: &Reason) {
    if let Some(job) = job {
        // A deadline that has passed fails the Job, which would otherwise replace the pod.
        let path = format!("/apis/batch/v1/namespaces/{}/jobs/{job}", pod.namespace);
        is_done(
            patch(
                &leader.client,
                &path,
                PatchKind::Merge,
                &json!({"spec": {"activeDeadlineSeconds": 1}}),
            )
            .await,
            pod,
        );
    }
    let params = DeleteParams::default().preconditions(Preconditions {
        uid: Some(uid_of(pod.id)),
        resource_version: None,
    });
    let pods = Api::<Pod>::namespaced(leader.client.clone(), &pod.namespace);
    if timeout(REQUEST_TIMEOUT, pods.delete(&pod.name, &params))
        .await
        .is_ok_and(|outcome| is_done(outcome, pod))
    {
        leader.metrics.evicted(reason.cause);
        leader.report(pod, reason).await;
    } else {
        leader.mirror.lock().core.spare(pod.id, true);
    }
}

fn is_done<T>(outcome: Result<T, kube::Error>, pod: &PodRef) -> bool {
    let error = outcome
        .err()
        .filter(|error| !matches!(status_code(error), Some(404 | 409)));
    error
        .inspect(|error| {
            tracing::info!(
                pod = pod_path(pod),
                error = describe(error),
                "cannot end a pod"
            )
        })
        .is_none()
}

pub(super) fn pod_path(pod: &PodRef) -> String {
    crate::cluster::pod_path(&pod.namespace, &pod.name)
}
