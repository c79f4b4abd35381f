//! The leader's decisions. Only a leader has a [`Planner`], and stepping down drops it whole.
//!
//! The cycle is in this file: apply the logged changes, take the next workload, let `policy`
//! decide, and then allocate or block. Each other part keeps one kind of bookkeeping:
//!
//! | Part | Keeps |
//! |---|---|
//! | `index` | What waits, in order, and what each blocked class waits for |
//! | `wake` | What each change could unblock |
//! | `reservations`, `starvation`, `preemptors` | Room that is set aside, and when and where to set it aside |
//! | `claimants` | Workloads that draw on an ask |
//! | `releases` | Admitted pods, until their gates are seen to be lifted |
//! | `homeless` | Released pods whose planned node is lost to them |
//! | `stuck` | Released pods that their scheduler does not bind |
//! | `evictions` | Pods that have to go |

mod action;
mod claimants;
mod evictions;
mod homeless;
mod index;
mod preemptors;
mod releases;
mod reservations;
mod starvation;
mod stuck;
mod wake;

use std::time::Duration;

pub use action::{Action, Decisions, Grounds, Nomination, PodVersion, Preemptor, Release};
pub use homeless::plan_adopted;
pub use releases::Outlook;
pub use reservations::Reservations;

use super::{
    policy::{
        self, Candidate, Decision,
        placement::{self, Destination},
    },
    state::{PodId, State},
};
use crate::time::Time;

/// What depends on the whole cluster, rather than on one change, is looked at this often while
/// anything changes.
const TICK: Duration = Duration::from_secs(1);
/// One call makes no more decisions than this, so that it never keeps the webhooks from the state
/// for long.
const STEPS_PER_CALL: usize = 2000;

#[derive(Default)]
pub struct Planner {
    index: index::PendingIndex,
    reservations: Reservations,
    claimants: claimants::Claimants,
    releases: releases::Releases,
    homeless: homeless::Homeless,
    stuck: stuck::Stuck,
    evictions: evictions::Evictions,
    actions: Vec<Action>,
    last_tick: Option<Time>,
    /// The version at the last tick, and when the next one is due even if nothing changes.
    ticked_version: u64,
    next_tick: Option<Time>,
}

struct Budget {
    steps: usize,
    pods: usize,
}

impl Planner {
    pub fn new(state: &mut State) -> Planner {
        let mut planner = Planner::default();
        state.set_logging(true);
        planner.reindex(state);
        for id in Vec::from_iter(state.pods().map(|(id, _)| id)) {
            planner.follow_pod(state, id);
        }
        planner
    }

    /// Makes the decisions that are due, and admits no more once it has admitted `most_pods`.
    pub fn advance(&mut self, state: &mut State, most_pods: usize) -> Decisions {
        let mut budget = Budget {
            steps: STEPS_PER_CALL,
            pods: most_pods,
        };
        self.apply_changes(state);
        self.pass_deadlines(state);
        self.cycle(state, &mut budget);
        if self.tick_due(state).is_some_and(|due| due <= state.now()) {
            self.tick(state);
            self.cycle(state, &mut budget);
        }
        self.releases.write(state, &mut self.actions);
        Decisions {
            actions: std::mem::take(&mut self.actions),
            next_deadline: match budget.steps {
                0 => Some(state.now()),
                _ => self.next_deadline(state),
            },
        }
    }

    pub fn reservations(&self) -> &Reservations {
        &self.reservations
    }

    /// Counts the changes to the state and to reservations, which are all that an explanation rests
    /// on.
    pub fn version(&self, state: &State) -> u64 {
        state.version() + self.reservations.version()
    }

    pub fn hold_back(&mut self, state: &mut State, pod: PodId, message: String) {
        self.releases.hold_back(state, pod, message);
    }

    pub fn spare(&mut self, state: &mut State, pod: PodId, refused: bool) {
        self.evictions.spare(state, pod, refused);
    }

    pub fn evict(&mut self, state: &mut State, pod: PodId, grounds: Grounds) {
        let victims = Vec::from_iter(state.allocations_of([pod]));
        self.actions
            .extend(evictions::evict(state, &victims, grounds));
    }

    fn cycle(&mut self, state: &mut State, budget: &mut Budget) {
        loop {
            self.apply_changes(state);
            if budget.steps == 0 || budget.pods == 0 {
                return;
            }
            let admitted = if self.claimants.has_due() {
                self.serve_claimant(state)
            } else if let Some(owner) = self.reservations.take_due() {
                self.try_owner(state, &owner)
            } else if let Some((line, candidate)) = self.index.next(state, &self.reservations) {
                self.try_line(state, line, &candidate)
            } else {
                return;
            };
            budget.steps -= 1;
            budget.pods = budget.pods.saturating_sub(admitted);
        }
    }

    /// Returns how many pods were admitted, as do the two below.
    fn try_line(&mut self, state: &mut State, line: index::LineId, candidate: &Candidate) -> usize {
        let overlay = self.reservations.overlay(state, candidate);
        let decision = policy::decide(state, &overlay, candidate);
        drop(overlay);
        match decision {
            Decision::Start(placement) => {
                let passer = starvation::Passer {
                    line,
                    candidate,
                    placement: &placement,
                };
                let reservations = &mut self.reservations;
                if starvation::reserve_for_overtaken(state, &mut self.index, reservations, &passer)
                {
                    return 0;
                }
                self.index.note_start(state, line);
                let destinations = placement::destinations(&candidate.class.pod_sets, &placement);
                return self.allocate(state, candidate, &destinations);
            }
            Decision::Blocked(block) => self.index.block(state, line, candidate, &block),
            Decision::BlockedByReservation(block) => {
                self.index
                    .block_by_reservation(state, line, candidate, &block);
            }
        }
        0
    }

    /// Starts the owner of a reservation if it fits now, or ends the reservation if room alone
    /// would not start it.
    fn try_owner(&mut self, state: &mut State, reserved_for: &Candidate) -> usize {
        let Some(owner) = self.index.as_it_stands(reserved_for) else {
            self.reservations.end(reserved_for);
            return 0;
        };
        let overlay = self.reservations.overlay(state, &owner);
        let decision = policy::decide(state, &overlay, &owner);
        drop(overlay);
        match decision {
            Decision::Start(placement) => {
                let destinations = placement::destinations(&owner.class.pod_sets, &placement);
                return self.allocate(state, &owner, &destinations);
            }
            Decision::Blocked(block) | Decision::BlockedByReservation(block) => {
                starvation::follow_blocked_owner(state, &mut self.reservations, &owner, &block);
            }
        }
        0
    }

    fn serve_claimant(&mut self, state: &mut State) -> usize {
        match self.claimants.next(state, &self.reservations) {
            Some((candidate, destinations)) => self.allocate(state, &candidate, &destinations),
            None => 0,
        }
    }

    /// Charges the workload, and sets about lifting its pods' gates. An ask gets empty slots
    /// instead.
    fn allocate(
        &mut self,
        state: &mut State,
        candidate: &Candidate,
        destinations: &[Destination],
    ) -> usize {
        let Some(workload) = candidate.workload else {
            return 0;
        };
        self.index.note_served(state, candidate);
        let admitted = if state.ask(workload).is_some() {
            let nodes: Vec<_> = destinations.iter().map(|each| each.node).collect();
            state.grant(workload, candidate.partition, &nodes);
            0
        } else {
            let overlay = self.reservations.overlay(state, candidate);
            self.releases
                .admit(state, &overlay, candidate, destinations);
            destinations.len()
        };
        self.reservations.end(candidate);
        admitted
    }

    fn pass_deadlines(&mut self, state: &mut State) {
        while let Some((expires, slot)) = state.next_expiry()
            && expires <= state.now()
        {
            state.return_slot(slot);
        }
        self.releases.retry_held_back(state);
        self.stuck
            .pass_deadlines(state, &mut self.homeless, &mut self.actions);
        self.evictions.delete_killed(state, &mut self.actions);
    }

    fn tick(&mut self, state: &mut State) {
        self.last_tick = Some(state.now());
        self.ticked_version = self.version(state);
        self.claimants.retry_blocked();
        self.homeless.forget_settled(state);
        let more_to_review = self.index.review(state, &self.reservations);
        starvation::review(state, &mut self.reservations);
        let deadlines = [
            more_to_review.then_some(state.now()),
            self.evictions.end_expired_apps(state, &mut self.actions),
            self.preempt(state),
            self.reservations.next_review(state),
        ];
        self.next_tick = deadlines.into_iter().flatten().min();
    }

    fn tick_due(&self, state: &State) -> Option<Time> {
        let has_changed = self.version(state) != self.ticked_version;
        let wanted = if has_changed {
            state.now()
        } else {
            self.next_tick?
        };
        let earliest = self.last_tick.map_or(Time::default(), |last| last + TICK);
        Some(wanted.max(earliest))
    }

    fn next_deadline(&self, state: &State) -> Option<Time> {
        let deadlines = [
            self.tick_due(state),
            state.next_deadline(),
            state.next_expiry().map(|(expires, _)| expires),
            self.releases.next_deadline(),
            self.stuck.next_deadline(),
            self.evictions.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
