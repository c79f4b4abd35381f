//! Rounds of preemption: whose turn it is to look for victims, and what follows from a plan.

use std::time::Duration;

use super::{
    Action, Grounds, Planner, Preemptor, evictions,
    index::{Attempt, LineId},
};
use crate::{
    queues::Reclaim,
    scheduler::{
        policy::{
            Candidate, Reservation,
            preemption::{self, Circumstances, PreemptionPlan, Search},
        },
        state::{FullName, State},
    },
    time::Time,
};

/// A round stops planning once it has evicted this many pods. One plan is never cut short.
const EVICTIONS_PER_ROUND: usize = 32;
/// A round stops once its plans have looked at this many pods, so that it never holds up a webhook
/// for long.
const EFFORT_PER_ROUND: usize = 20_000;
const LINES_PER_ROUND: usize = 4000;
/// Preemptors that may be waiting for their victims at once, in a partition.
const MOST_PREEMPTORS: usize = 64;
/// So many released pods that have no room are expected in the room that a plan frees. More than a
/// few are waiting for an autoscaler instead.
const HOMELESS_CONSIDERED: usize = 32;
const RETRY_AFTER: Duration = Duration::from_secs(3);
const OBSERVE_AGAIN_AFTER: Duration = Duration::from_mins(5);

#[derive(Default)]
struct Round {
    evictions: usize,
    effort: usize,
}

impl Round {
    fn is_over(&self) -> bool {
        self.evictions >= EVICTIONS_PER_ROUND || self.effort >= EFFORT_PER_ROUND
    }
}

impl Planner {
    /// Returns when the next round is due if nothing changes.
    pub(super) fn preempt(&mut self, state: &mut State) -> Option<Time> {
        self.apply_changes(state);
        let now = state.now();
        let mut next_round: Option<Time> = None;
        let mut again_at =
            |time: Time| next_round = Some(next_round.map_or(time, |next| next.min(time)));
        let mut due = Vec::new();
        for (line, turn, attempt) in self.index.reclaiming_lines(state) {
            match attempt.next_due(self.version(state)) {
                Some(time) if time <= now => due.push((attempt.not_before, turn, line)),
                Some(time) => again_at(time),
                None => {}
            }
        }
        if due.len() > LINES_PER_ROUND {
            due.select_nth_unstable(LINES_PER_ROUND);
            due.truncate(LINES_PER_ROUND);
            again_at(now);
        }
        due.sort_unstable();
        let mut round = Round::default();
        for (.., line) in due {
            let attempt = self.preempt_for_line(state, line, &mut round);
            if round.is_over() {
                again_at(now);
                self.index.set_attempt(line, attempt);
                break;
            }
            if let Some(time) = attempt.next_due(self.version(state)) {
                again_at(time);
            }
            self.index.set_attempt(line, attempt);
        }
        next_round
    }

    /// Plans for the line's workloads in order, up to the first for which there is no plan.
    fn preempt_for_line(&mut self, state: &mut State, line: LineId, round: &mut Round) -> Attempt {
        let mut attempt = Attempt::default();
        for preemptor in self.index.waiting_in(line, MOST_PREEMPTORS) {
            let own = self.reservations.any_of(&preemptor);
            if own.is_some_and(Reservation::is_preemption) {
                continue;
            }
            let queue = state.usages()[preemptor.queue].queue.clone();
            let patient_until = preemptor.turn.created + queue.reclaim_after();
            if patient_until > state.now() {
                attempt.ripens = Some(patient_until);
                break;
            }
            if round.is_over() {
                return attempt;
            }
            let Some(search) = self.search(state, &preemptor) else {
                break;
            };
            round.effort += search.effort;
            let pause = match search.plan {
                Some(plan) if queue.reclaim() == Reclaim::Enabled => {
                    round.evictions += self.carry_out(state, &preemptor, plan);
                    continue;
                }
                Some(plan) if self.observe(state, &preemptor, &plan) => OBSERVE_AGAIN_AFTER,
                _ => RETRY_AFTER,
            };
            attempt.not_before = state.now() + pause;
            attempt.ripens = search.ripens;
            break;
        }
        attempt.version = Some(self.version(state));
        attempt
    }

    /// `None` if the partition has all the preemptors that it may.
    fn search(&self, state: &State, preemptor: &Candidate) -> Option<Search> {
        let partition = preemptor.partition;
        let overlay = self.reservations.overlay_of_preemptors(state, partition);
        if overlay.binding.len() >= MOST_PREEMPTORS {
            return None;
        }
        let homeless: Vec<_> = self.homeless.iter().take(HOMELESS_CONSIDERED).collect();
        let circumstances = Circumstances {
            overlay: &overlay,
            spared: self.evictions.spared(),
            homeless: &homeless,
        };
        Some(preemption::search(state, &circumstances, preemptor))
    }

    /// Returns how many it evicts.
    fn carry_out(
        &mut self,
        state: &mut State,
        preemptor: &Candidate,
        plan: PreemptionPlan,
    ) -> usize {
        let grounds = Grounds::Preempted(describe(state, preemptor, &plan).into());
        let mut victims = plan.victims.clone();
        victims.retain(|id| state.is_staying(*id));
        self.reservations
            .reserve_for_preemptor(state, preemptor, plan.placement, plan.victims);
        self.actions
            .extend(evictions::evict(state, &victims, grounds));
        victims.len()
    }

    /// Tells the pods that would be evicted. Returns whether there are any.
    fn observe(&mut self, state: &State, preemptor: &Candidate, plan: &PreemptionPlan) -> bool {
        let grounds = Grounds::WouldPreempt(describe(state, preemptor, plan).into());
        let before = self.actions.len();
        let victims = plan.victims.iter().filter_map(|id| state.holder_of(*id));
        for victim in victims.filter(|victim| !victim.is_terminating()) {
            self.actions.push(Action::Report {
                pod: victim.reference(),
                grounds: grounds.clone(),
            });
        }
        self.actions.len() > before
    }
}

fn describe(state: &State, preemptor: &Candidate, plan: &PreemptionPlan) -> Preemptor {
    let (namespace, name) = name_of(state, preemptor).unwrap_or_default();
    let victims = plan.victims.iter();
    let mut payers = victims.filter_map(|id| state.allocation(*id)?.payer);
    Preemptor {
        namespace,
        name,
        queue: state.usages()[preemptor.queue].queue.path.clone(),
        needs: preemptor.class.charge.clone(),
        within_queue: payers.all(|payer| payer.queue == preemptor.queue),
    }
}

/// That of its ask, or else of its first pod.
fn name_of(state: &State, preemptor: &Candidate) -> Option<FullName> {
    let workload = preemptor.workload?;
    if let Some(ask) = state.ask(workload) {
        return Some(ask.info.full_name());
    }
    let shape = &preemptor.class.pod_sets[0].shape;
    let pod = state.pod(state.waiting_pods(workload, shape).next()?)?;
    Some((pod.info.namespace.clone(), pod.info.name.clone()))
}
