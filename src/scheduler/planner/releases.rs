//! Admitted pods, from their charge until the watch shows their gates lifted.
//!
//! Each write follows from what the pod's object shows now, so a write that is lost to a conflict
//! is simply asked for again. Pods that start together are all nominated before any gate is lifted.
//! Up to that point kube-scheduler holds their room and the whole decision can still be taken back,
//! at no cost to anyone.

use std::{collections::BTreeSet, time::Duration};

use slotmap::SlotMap;

use super::{Action, PodVersion, Release};
use crate::{
    Map, Name,
    nodes::Term,
    scheduler::{
        policy::{
            Candidate, Gone, Overlay, headroom,
            placement::{self, Destination},
            steering::{self, Hint},
        },
        state::{AllocationId, Hold, Pod, PodId, PodState, Start, State},
    },
    time::Time,
};

const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(10);

/// Whether a write that was asked for earlier should still be made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlook {
    Stands,
    /// The pod has changed or gone, so the write could not apply.
    Moot,
    /// It would take its queue past a ceiling that has fallen since.
    Overdrawn,
}

slotmap::new_key_type! { struct BatchId; }

#[derive(Default)]
pub(super) struct Releases {
    decided: Map<PodId, Decided>,
    batches: SlotMap<BatchId, Batch>,
    /// Pods for which a write may be due, in the order in which they came to that.
    due: Vec<PodId>,
    held_back: BTreeSet<(Time, PodId)>,
}

struct Decided {
    /// `None` once its gate may be lifted.
    batch: Option<BatchId>,
    /// Its nomination has been seen.
    confirmed: bool,
    hint: Hint,
    required: Option<Vec<Term>>,
    partition: Name,
    /// The version that the last write was asked for on.
    written_on: Option<Name>,
}

/// Pods that start together, while some have yet to show their nomination.
struct Batch {
    pods: Vec<PodId>,
    unconfirmed: usize,
}

impl Outlook {
    pub fn of(state: &State, target: &PodVersion) -> Outlook {
        match target.find(state).and_then(|id| state.pod(id)) {
            Some(pod) if overdraws(state, pod) => Outlook::Overdrawn,
            Some(pod) if matches!(pod.state, PodState::Releasing(_)) => Outlook::Stands,
            _ => Outlook::Moot,
        }
    }
}

/// Half of a gang is worse than all of it, and a slot's room was granted before, so those are let
/// through.
fn overdraws(state: &State, pod: &Pod) -> bool {
    let PodState::Releasing(id) = pod.state else {
        return false;
    };
    let Some(own) = state.allocation(id) else {
        return false;
    };
    let Some(payer) = own.payer else {
        return false;
    };
    if own.slot.is_some() || state.gang_of(pod).is_some() {
        return false;
    }
    let gone = Gone::only(state, id);
    let without_it = Overlay::default().without(&gone);
    let mut exceeded =
        headroom::exceeded(state, &without_it, payer.queue, own.partition, own.charge());
    exceeded.any(|exceeded| exceeded.limit.is_stated)
}

impl Releases {
    /// Charges the candidate's pods. `destinations` are in the order of its pod sets.
    pub fn admit(
        &mut self,
        state: &mut State,
        overlay: &Overlay,
        candidate: &Candidate,
        destinations: &[Destination],
    ) {
        let Some(workload) = candidate.workload else {
            return;
        };
        let batch = self.batches.insert(Batch {
            pods: Vec::with_capacity(destinations.len()),
            unconfirmed: destinations.len(),
        });
        let mut starts = Vec::with_capacity(destinations.len());
        for alike in destinations.chunk_by(|one, next| one.pod_set == next.pod_set) {
            let shape = &candidate.class.pod_sets[alike[0].pod_set].shape;
            let means = steering::means(state, overlay, candidate, shape);
            let required = steering::required_terms(state, &shape.demand, candidate.partition);
            let pods = state.waiting_pods(workload, shape);
            for (pod, &Destination { node, slot, .. }) in pods.zip(alike) {
                let decided = Decided {
                    batch: Some(batch),
                    confirmed: false,
                    hint: steering::hint(state, means, node),
                    required: required.clone(),
                    partition: state.nodes().partitions[candidate.partition].name.clone(),
                    written_on: None,
                };
                self.decided.insert(pod, decided);
                self.batches[batch].pods.push(pod);
                starts.push(Start { pod, node, slot });
            }
        }
        state.start_pods(candidate.partition, &starts);
    }

    pub fn follow(&mut self, state: &mut State, id: PodId) {
        let pod = state.pod(id);
        if pod.is_some_and(|pod| matches!(pod.state, PodState::Releasing(_))) {
            return self.due.push(id);
        }
        // A nomination on a pod that waits would have kube-scheduler hold room for it.
        if pod.is_some_and(|pod| pod.is_waiting() && pod.info.nominated.is_some()) {
            self.due.push(id);
        }
        if let Some(batch) = self.decided.remove(&id).and_then(|decided| decided.batch) {
            self.take_back(state, batch);
        }
    }

    /// Asks for the next write of each pod that has changed.
    pub fn write(&mut self, state: &State, actions: &mut Vec<Action>) {
        let mut next = 0;
        while let Some(&id) = self.due.get(next) {
            next += 1;
            let Some(pod) = state.pod(id) else { continue };
            actions.extend(self.next_write(state, id, pod));
        }
        self.due.clear();
    }

    /// If the allocation's node can no longer take it and no gate of its batch has been lifted,
    /// takes that batch back.
    pub fn take_back_if_misplanned(&mut self, state: &mut State, id: AllocationId) -> bool {
        let allocation = state.allocation(id);
        let misplanned = allocation.filter(|each| !placement::plan_holds(state, each));
        let batch = misplanned.and_then(|each| self.decided.get(&each.pod?)?.batch);
        if let Some(batch) = batch {
            self.take_back(state, batch);
        }
        batch.is_some()
    }

    pub fn take_back_unlifted(&mut self, state: &mut State) {
        for batch in Vec::from_iter(self.batches.keys()) {
            self.take_back(state, batch);
        }
    }

    pub fn hold_back(&mut self, state: &mut State, pod: PodId, message: String) {
        // It is the withdrawal of its nomination that was refused, which is tried again when the
        // hold ends.
        if state.pod(pod).is_some_and(|pod| pod.state.is_held_back()) {
            return;
        }
        state.take_back(pod, Some(Hold::ReleaseFailed(message)));
        self.held_back
            .insert((state.now() + RETRY_REFUSED_AFTER, pod));
    }

    pub fn retry_held_back(&mut self, state: &mut State) {
        while let Some(&(due, pod)) = self.held_back.first()
            && due <= state.now()
        {
            self.held_back.pop_first();
            if state.pod(pod).is_some_and(|pod| pod.state.is_held_back()) {
                state.take_back(pod, None);
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.held_back.first().map(|(due, _)| *due)
    }

    fn take_back(&mut self, state: &mut State, batch: BatchId) {
        let Some(batch) = self.batches.remove(batch) else {
            return;
        };
        for pod in batch.pods {
            let was_decided = self.decided.remove(&pod).is_some();
            if was_decided && state.pod(pod).is_some_and(|pod| !pod.is_waiting()) {
                state.take_back(pod, None);
            }
        }
    }

    fn next_write(&mut self, state: &State, id: PodId, pod: &Pod) -> Option<Action> {
        let Some(decided) = self.decided.get_mut(&id) else {
            let is_stale = pod.is_waiting() && pod.info.nominated.is_some();
            return is_stale.then(|| Action::nominate(pod, None));
        };
        let wanted = match &decided.hint {
            Hint::Nominate(node) => Some(node),
            Hint::None | Hint::Prefer(_) => None,
        };
        let is_nominated = pod.info.nominated.as_ref() == wanted;
        if is_nominated && let Some(batch) = decided.batch {
            if !std::mem::replace(&mut decided.confirmed, true) {
                self.confirm(batch);
            }
            return None;
        }
        let revision = Some(pod.info.revision.clone());
        if std::mem::replace(&mut decided.written_on, revision.clone()) == revision {
            return None;
        }
        if !is_nominated {
            return Some(Action::nominate(pod, wanted.cloned()));
        }
        let app = pod.app.and_then(|app| state.app(app));
        Some(Action::Release(Release {
            target: PodVersion::of(pod),
            partition: decided.partition.clone(),
            required: decided.required.clone(),
            preferred: match &decided.hint {
                Hint::Prefer(term) => Some(term.clone()),
                Hint::None | Hint::Nominate(_) => None,
            },
            app_started: app.and_then(|app| app.started).unwrap_or(state.now()),
            waited: state.now().since(pod.info.created),
        }))
    }

    /// Counts one more nomination as seen. After the last, every gate of the batch may be lifted.
    fn confirm(&mut self, id: BatchId) {
        let batch = &mut self.batches[id];
        batch.unconfirmed -= 1;
        if batch.unconfirmed > 0 {
            return;
        }
        let pods = std::mem::take(&mut batch.pods);
        self.batches.remove(id);
        for pod in pods {
            if let Some(decided) = self.decided.get_mut(&pod) {
                decided.batch = None;
                self.due.push(pod);
            }
        }
    }
}
