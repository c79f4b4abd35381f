//! Tells each held pod why it waits, in an annotation and an Event.

use std::{ops::Bound, time::Duration};

use serde_json::json;
use tokio::time::sleep;

use super::{actions::pod_path, leader::Leader};
use crate::{
    Name,
    api::keys,
    cluster::{Model, PatchKind, model::note_hash, patch},
    scheduler::{Cause, PodRef, PodUid, Reason},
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
    Due(PodRef, Name, Reason),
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
    let (mut after, mut settled) = (Bound::Unbounded, true);
    loop {
        let (stale, last) = {
            let model = leader.mirror.lock();
            let lot: Vec<_> = model
                .notes
                .range((after, Bound::Unbounded))
                .take(LOT)
                .map(|(id, _)| *id)
                .collect();
            let last = lot.last().copied().filter(|_| lot.len() == LOT);
            (
                lot.into_iter()
                    .map(|id| (id, note(&model, id)))
                    .filter(|(_, note)| !matches!(note, Note::Current))
                    .collect::<Vec<_>>(),
                last,
            )
        };
        settled &= stale.is_empty();
        for (id, _) in stale
            .into_iter()
            .filter(|(_, note)| matches!(note, Note::Due(..)))
        {
            leader.give_way().await;
            let Note::Due(pod, revision, reason) = note(&leader.mirror.lock(), id) else {
                continue;
            };
            // At this version only, so that the note never lands on a pod that has just been released.
            let body = json!({"metadata": {"resourceVersion": revision, "annotations": {keys::WAITING: reason.to_string()}}});
            if patch(&leader.client, &pod_path(&pod), PatchKind::Merge, &body)
                .await
                .is_ok()
                && leader.events.allow()
            {
                leader.report(&pod, &reason).await;
            }
        }
        let Some(last) = last else { return settled };
        after = Bound::Excluded(last);
        sleep(BETWEEN_LOTS).await;
    }
}

fn note(model: &Model, uid: PodUid) -> Note {
    let Some(pod) = model.core.find_pod(uid).filter(|pod| pod.is_waiting()) else {
        return Note::Current;
    };
    if model.core.now().since(pod.info.created) < QUIET_FOR {
        return Note::Pending;
    }
    match model
        .core
        .explain(pod)
        .map(|explanation| explanation.reason)
    {
        Some(reason) if reason.cause == Cause::Starting => Note::Pending,
        Some(reason) if model.notes.get(&uid) != Some(&note_hash(&reason.to_string())) => {
            Note::Due(pod.reference(), pod.info.revision.clone(), reason)
        }
        _ => Note::Current,
    }
}
