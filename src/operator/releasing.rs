//! The writes that release a pod: naming its node, and lifting its gate.
//!
//! Each patch names the pod's version, so it applies to the pod that was judged or not at all. That
//! makes every unclear outcome safe: the pod stays charged, and the watch shows what became of it.

use std::{sync::atomic::Ordering, time::Duration};

use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::sleep};

use super::{actions::pod_path, leader::Leader};
use crate::{
    api::{from_time, keys},
    cluster::{PatchKind, describe, now, patch, status_code},
    scheduler::{Cause, Nomination, Outlook, PodVersion, Release},
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) enum Write {
    Nomination(Nomination),
    Release(Release),
}

#[derive(PartialEq)]
enum Progress {
    Over,
    /// It is not known whether the write has landed.
    TryAgain,
}

pub(super) async fn write(leader: &Leader, write: Write, writers: &Semaphore) {
    let mut progress = attempt(leader, &write, writers, false).await;
    // From here on it holds up no other release, since only its own namespace's writes may be
    // failing.
    leader.releasing.fetch_sub(1, Ordering::Relaxed);
    let mut pause = FIRST_PAUSE;
    while progress == Progress::TryAgain {
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
        progress = attempt(leader, &write, &leader.retriers, true).await;
    }
}

async fn attempt(
    leader: &Leader,
    write: &Write,
    turns: &Semaphore,
    tried_before: bool,
) -> Progress {
    let _turn = turns.acquire().await;
    let release = match write {
        Write::Nomination(nomination) => return nominate(leader, nomination).await,
        Write::Release(release) => release,
    };
    let _under_way = leader.attempts.begin();
    let target = &release.target;
    let outlook = leader.mirror.lock().core.outlook(target);
    let body = match outlook {
        Outlook::Stands => release_patch(release, leader.epoch),
        Outlook::Moot => return Progress::Over,
        Outlook::Overdrawn if tried_before => voiding_patch(target),
        Outlook::Overdrawn => {
            leader.mirror.lock().core.take_back(target);
            return Progress::Over;
        }
    };
    let path = pod_path(&target.pod);
    let outcome = patch(&leader.client, &path, PatchKind::Merge, &body).await;
    if outcome.is_ok() && outlook == Outlook::Stands {
        leader.metrics.released(release.waited);
    }
    judge(leader, target, outcome)
}

async fn nominate(leader: &Leader, nomination: &Nomination) -> Progress {
    let target = &nomination.target;
    if target.find(&leader.mirror.lock().core).is_none() {
        return Progress::Over;
    }
    let path = format!("{}/status", pod_path(&target.pod));
    let body = json!({
        "metadata": {"resourceVersion": target.revision},
        "status": {"nominatedNodeName": nomination.node},
    });
    let outcome = patch(&leader.client, &path, PatchKind::Merge, &body).await;
    judge(leader, target, outcome)
}

fn judge(leader: &Leader, target: &PodVersion, outcome: Result<(), kube::Error>) -> Progress {
    let Err(error) = outcome else {
        return Progress::Over;
    };
    let message = describe(&error);
    match status_code(&error) {
        Some(404 | 409) => Progress::Over,
        Some(400 | 403 | 422) if !message.contains(keys::EPOCH) => {
            leader.metrics.write_failed();
            leader.mirror.lock().core.hold_back(target, message);
            Progress::Over
        }
        _ => {
            tracing::warn!(
                pod = pod_path(&target.pod),
                error = message,
                "cannot release yet"
            );
            leader.metrics.write_failed();
            Progress::TryAgain
        }
    }
}

fn release_patch(release: &Release, epoch: i32) -> Value {
    let annotations = json!({
        keys::WAITING: null,
        keys::EPOCH: epoch.to_string(),
        keys::APP_STARTED: from_time(release.app_started).to_string(),
        keys::ASSIGNED_PARTITION: Some(&release.partition).filter(|name| !name.is_empty()),
    });
    let mut spec = json!({"schedulingGates": null});
    if let Some(terms) = &release.required {
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!({"nodeSelectorTerms": terms});
    }
    if let Some(term) = &release.preferred {
        spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
            json!([{"weight": 100, "preference": term}]);
    }
    let metadata = json!({"resourceVersion": release.target.revision, "annotations": annotations});
    json!({"metadata": metadata, "spec": spec})
}

/// Gives the pod a new version, so that an earlier attempt cannot land. The core then offers the
/// release afresh.
fn voiding_patch(target: &PodVersion) -> Value {
    // The time makes sure that this is a change.
    let message = format!("by {} its queue's ceiling had fallen.", from_time(now()));
    let annotations = json!({keys::WAITING: Cause::ReleaseFailed.because(message).to_string()});
    json!({"metadata": {"resourceVersion": target.revision, "annotations": annotations}})
}
