//! Pods that have to go: victims, and those of applications that were killed or have outlived their
//! queue's limit.

use std::{collections::BTreeSet, time::Duration};

use super::{Action, Grounds};
use crate::{
    Map,
    scheduler::state::{AllocationId, Owner, PodId, State},
    time::Time,
};

/// How long a pod is left alone after the API server has refused to end it.
const SPARED_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Evictions {
    spared: Map<PodId, Time>,
    /// Pods of killed applications, until they are seen to be terminating.
    killed: BTreeSet<PodId>,
}

/// Marks the victims' pods as terminating, and asks for their eviction. Empty slots among them go
/// back at once.
pub(super) fn evict(
    state: &mut State,
    victims: &[AllocationId],
    grounds: Grounds,
) -> Option<Action> {
    let mut pods = Vec::new();
    for &victim in victims {
        let pod = state.allocation(victim).and_then(|victim| victim.pod);
        match pod.and_then(|id| Some((id, state.pod(id)?))) {
            Some((_, pod)) if pod.is_terminating() => {}
            Some((id, pod)) => {
                pods.push(pod.reference());
                state.set_evicting(id, true);
            }
            None => state.return_slot(victim),
        }
    }
    (!pods.is_empty()).then_some(Action::Evict {
        victims: pods,
        unless_failing: Vec::new(),
        grounds,
    })
}

impl Evictions {
    pub fn spared(&self) -> &Map<PodId, Time> {
        &self.spared
    }

    /// Records that a pod is staying. If it was `refused` itself, plans do without it for a while.
    pub fn spare(&mut self, state: &mut State, pod: PodId, refused: bool) {
        if refused {
            self.spared.insert(pod, state.now() + SPARED_FOR);
        }
        state.set_evicting(pod, false);
    }

    pub fn follow(&mut self, state: &State, id: PodId) {
        let pod = state.pod(id).filter(|pod| !pod.is_terminating());
        let tenancy = pod.and_then(|pod| pod.info.tenancy());
        if tenancy.is_some_and(|tenancy| tenancy.killed) {
            self.killed.insert(id);
        }
    }

    pub fn delete_killed(&mut self, state: &mut State, actions: &mut Vec<Action>) {
        self.spared.retain(|_, until| *until > state.now());
        for pod in std::mem::take(&mut self.killed) {
            if self.spared.contains_key(&pod) {
                self.killed.insert(pod);
            } else {
                actions.extend(delete(state, pod, &Grounds::Killed));
            }
        }
    }

    /// Ends the applications that have outlived `apps.maxLifetime`. Returns when the next will
    /// have.
    pub fn end_expired_apps(
        &mut self,
        state: &mut State,
        actions: &mut Vec<Action>,
    ) -> Option<Time> {
        let mut expired = Vec::new();
        let mut deadlines = Vec::new();
        for (_, usage) in state.usages().iter() {
            if usage.own_started.is_empty() {
                continue;
            }
            let Some(limit) = usage.queue.max_lifetime() else {
                continue;
            };
            for (started, app) in &usage.own_started {
                if *started + limit > state.now() {
                    deadlines.push(*started + limit);
                    break;
                }
                let queue = usage.queue.path.clone();
                expired.push((*app, Grounds::LifetimeExceeded { queue, limit }));
            }
        }
        for (app, grounds) in expired {
            let Some(app) = state.app(app) else { continue };
            let pods: Vec<_> = app.pods().collect();
            for slot in Vec::from_iter(state.empty_slots_of(app)) {
                state.return_slot(slot);
            }
            for pod in pods {
                match self.spared.get(&pod) {
                    Some(until) => deadlines.push(*until),
                    None => actions.extend(delete(state, pod, &grounds)),
                }
            }
        }
        deadlines.into_iter().min()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let retry_at = |pod| self.spared.get(pod).copied().unwrap_or_default();
        self.killed.iter().map(retry_at).min()
    }
}

fn delete(state: &mut State, id: PodId, grounds: &Grounds) -> Option<Action> {
    let pod = state.pod(id).filter(|pod| !pod.is_terminating())?;
    let job = match &pod.info.tenancy()?.owner {
        Owner::Job(name) => Some(name.clone()),
        Owner::Nobody | Owner::Replicas => None,
    };
    let action = Action::Delete {
        pod: pod.reference(),
        job,
        grounds: grounds.clone(),
    };
    state.set_evicting(id, true);
    Some(action)
}
