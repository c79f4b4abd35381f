//! Tells each held pod why it waits, in an annotation and an Event.

use std::{ops::Bound, time::Duration};

use serde_json::json;
use tokio::time::sleep;

use super::{actions::pod_path, leader::Leader};
use crate::{
    api::keys,
    cluster::{Model, PatchKind, model::note_hash, patch},
    scheduler::{Cause, Explanation, Pod, PodUid, Reason},
};

/// Most pods start sooner than this, and then cost no write.
const QUIET_FOR: Duration = Duration::from_secs(2);
/// Pods looked at under one hold of the lock, and the pause before the next lot.
const LOT: usize = 128;
const BETWEEN_LOTS: Duration = Duration::from_millis(20);
const BETWEEN_SWEEPS: Duration = Duration::from_millis(500);

enum Note {
    Current,
    /// It is too early to say.
    Pending,
    Due(Reason),
}

/// Some of the waiting pods.
struct Lot {
    due: Vec<PodUid>,
    is_settled: bool,
    /// `None` if no pod comes after these.
    last: Option<PodUid>,
}

pub(super) async fn run(leader: &Leader) {
    let mut settled_at = None;
    loop {
        let version = leader.mirror.lock().core.version();
        if settled_at != Some(version) {
            settled_at = sweep(leader).await.then_some(version);
        }
        sleep(BETWEEN_SWEEPS).await;
    }
}

/// Returns whether every pod's note was already right.
async fn sweep(leader: &Leader) -> bool {
    let mut after = Bound::Unbounded;
    let mut is_settled = true;
    loop {
        let lot = look_at_lot(&leader.mirror.lock(), after);
        is_settled &= lot.is_settled;
        for uid in lot.due {
            leader.give_way().await;
            write_note(leader, uid).await;
        }
        let Some(last) = lot.last else {
            return is_settled;
        };
        after = Bound::Excluded(last);
        sleep(BETWEEN_LOTS).await;
    }
}

fn look_at_lot(model: &Model, after: Bound<PodUid>) -> Lot {
    let mut lot = Lot {
        due: Vec::new(),
        is_settled: true,
        last: None,
    };
    let mut explainer = model.core.explainer();
    let mut uids = model
        .notes
        .range((after, Bound::Unbounded))
        .map(|(uid, _)| *uid);
    for uid in uids.by_ref().take(LOT) {
        lot.last = Some(uid);
        match note(model, uid, &mut explainer) {
            Note::Current => continue,
            Note::Pending => {}
            Note::Due(_) => lot.due.push(uid),
        }
        lot.is_settled = false;
    }
    if uids.next().is_none() {
        lot.last = None;
    }
    lot
}

async fn write_note(leader: &Leader, uid: PodUid) {
    let (pod, revision, reason) = {
        let model = leader.mirror.lock();
        let Some(pod) = model.core.find_pod(uid) else {
            return;
        };
        let Note::Due(reason) = note(&model, uid, model.core.explainer()) else {
            return;
        };
        (pod.reference(), pod.info.revision.clone(), reason)
    };
    // The patch names this version, so that the note never lands on a pod that has just been
    // released.
    let annotations = json!({keys::WAITING: reason.to_string()});
    let body = json!({"metadata": {"resourceVersion": revision, "annotations": annotations}});
    let outcome = patch(&leader.client, &pod_path(&pod), PatchKind::Merge, &body).await;
    if outcome.is_ok() && leader.events.allow() {
        leader.report(&pod, &reason).await;
    }
}

fn note(model: &Model, uid: PodUid, explain: impl FnOnce(&Pod) -> Option<Explanation>) -> Note {
    let Some(pod) = model.core.find_pod(uid).filter(|pod| pod.is_waiting()) else {
        return Note::Current;
    };
    if model.core.now().since(pod.info.created) < QUIET_FOR {
        return Note::Pending;
    }
    let Some(Explanation { reason, .. }) = explain(pod) else {
        return Note::Current;
    };
    if reason.cause == Cause::Starting {
        Note::Pending
    } else if model.notes.get(&uid) == Some(&note_hash(&reason.to_string())) {
        Note::Current
    } else {
        Note::Due(reason)
    }
}
