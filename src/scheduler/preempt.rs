//! Preemption rounds: who may claim room back, and what follows from a plan. `victims` makes the plans.

use std::time::Duration;

use super::{
    Action, Cause, Notice, Scheduler, Work, WorkId,
    check::Candidate,
    keeps::Keep,
    ledger::ROOT,
    lines::LineId,
    victims::{Plan, Trial},
};
use crate::queues::{NodeFit, Reclaim};

/// A round stops planning once it has evicted this many pods. One plan is never cut short.
const EVICTIONS_PER_ROUND: usize = 32;
/// A round stops once its plans have looked at this many pods, so that it never holds up a webhook for long.
const EFFORT_PER_ROUND: usize = 20_000;
const LINES_PER_ROUND: usize = 4000;
/// Preemptors that may be waiting for their victims at once, in a partition.
const MOST_CLAIMS: usize = 64;
const RETRY_AFTER: Duration = Duration::from_secs(3);
const OBSERVE_AGAIN_AFTER: Duration = Duration::from_mins(5);
/// How long past its grace period a pod may stay before we stop counting on it to go.
const OVERDUE_AFTER: Duration = Duration::from_secs(10);
/// How long an eviction may take to show in the watch.
const EVICTION_TIME: Duration = Duration::from_secs(30);
const SPARED_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Round {
    evictions: usize,
    effort: usize,
}

impl Scheduler {
    /// Records that a pod could not be evicted or deleted, so that plans do without it for a while.
    pub fn spare(&mut self, id: WorkId, refused: bool) {
        let until = if refused {
            self.now + SPARED_FOR
        } else {
            self.now
        };
        self.amend(id, |work| {
            (work.marks.ousted, work.marks.spared_until) = (false, until)
        });
        if self
            .work(id)
            .and_then(|work| work.spec.tenancy())
            .is_some_and(|tenancy| tenancy.killed)
        {
            self.review.killed.insert(id);
        }
    }

    pub(super) fn preempt(&mut self) {
        self.review.claim_awaits_landing = false;
        let reclaiming = self.ledger.accounts.iter().filter(|(_, account)| {
            !account.own_lines.is_empty() && account.queue.reclaim() != Reclaim::Disabled
        });
        let lines = reclaiming
            .flat_map(|(_, account)| &account.own_lines)
            .map(|id| (&self.lines.all[*id], *id));
        let due = lines.filter(|(line, _)| line.next_claim <= self.now && line.listed.is_some());
        let mut due: Vec<_> = due
            .map(|(line, id)| {
                (
                    line.next_claim,
                    line.ranks.first().map(|rank| (rank.priority, rank.created)),
                    id,
                )
            })
            .collect();
        if due.len() > LINES_PER_ROUND {
            due.select_nth_unstable(LINES_PER_ROUND);
            due.truncate(LINES_PER_ROUND);
        }
        due.sort_unstable();
        let mut round = Round::default();
        for (.., line) in due {
            if round.evictions >= EVICTIONS_PER_ROUND
                || round.effort >= EFFORT_PER_ROUND
                || self.review.claim_awaits_landing
            {
                break;
            }
            self.claim_for_line(line, &mut round);
        }
    }

    fn claim_for_line(&mut self, id: LineId, round: &mut Round) {
        let Some(line) = self.lines.all.get(id) else {
            return;
        };
        let Ok(&[partition, ..]) = line.homes.as_deref() else {
            return;
        };
        let queue = self.ledger[line.key.account].queue.clone();
        let patient =
            |id: &WorkId| self.now.since(self.works[id].spec.created) >= queue.reclaim_after();
        let unclaimed = |id: &WorkId| !self.has_claim(*id);
        let claimants = self
            .standing_in(id)
            .take(MOST_CLAIMS)
            .take_while(patient)
            .filter(unclaimed);
        for claimant in claimants
            .map(|claimant| self.candidate(claimant, &line.key, partition))
            .collect::<Vec<_>>()
        {
            if round.evictions >= EVICTIONS_PER_ROUND
                || round.effort >= EFFORT_PER_ROUND
                || self.ledger.book(ROOT, partition).keeps.len() >= MOST_CLAIMS
            {
                return;
            }
            let mut trial = Trial::new(self, &claimant);
            let plan = trial.plan();
            round.effort += trial.effort();
            let pause = match plan {
                Some(plan) if queue.reclaim() == Reclaim::Enabled => {
                    if !plan.nodes.is_empty() && !self.floating.is_empty() {
                        self.review.claim_awaits_landing = true;
                        return;
                    }
                    round.evictions += self.carry_out(claimant, plan);
                    continue;
                }
                Some(plan) => self.observe(&claimant, &plan),
                None => RETRY_AFTER,
            };
            if let Some(line) = self.lines.all.get_mut(id) {
                line.next_claim = self.now + pause;
            }
            return;
        }
    }

    fn carry_out(&mut self, claimant: Candidate, plan: Plan) -> usize {
        let reason =
            Cause::Preempted.because(format!("evicted {}", self.justify(&claimant, &plan)));
        let ousted: Vec<_> = plan
            .victims
            .iter()
            .copied()
            .filter(|id| !self.works[id].is_leaving())
            .collect();
        let (lineage, review_at) = (
            self.ledger[claimant.account].lineage.clone(),
            self.now + EVICTION_TIME,
        );
        let holder = claimant.id;
        let keep = self.add_keep(claimant, &lineage, None);
        (keep.nodes, keep.victims, keep.review_at) = (plan.nodes, Some(plan.victims), review_at);
        self.due_keeps.insert(holder);
        let victims = self.oust(&ousted);
        if !victims.is_empty() {
            self.actions.push(Action::Evict { victims, reason });
        }
        ousted.len()
    }

    /// Marks pods as leaving and returns them. Slots among them go back at once.
    pub(super) fn oust(&mut self, ids: &[WorkId]) -> Vec<super::PodRef> {
        let mut pods = Vec::new();
        for &id in ids {
            match self.work(id) {
                Some(work) if work.is_pod() => {
                    pods.push(work.pod());
                    self.amend(id, |work| work.marks.ousted = true);
                }
                Some(_) => self.return_slot(id),
                None => {}
            }
        }
        pods
    }

    fn observe(&mut self, claimant: &Candidate, plan: &Plan) -> Duration {
        let reason = Cause::WouldPreempt.because(format!(
            "with reclaim: Enabled, it would be evicted {}",
            self.justify(claimant, plan)
        ));
        let victims = plan
            .victims
            .iter()
            .map(|id| &self.works[id])
            .filter(|work| work.is_pod() && !work.is_leaving());
        let notices: Vec<_> = victims
            .map(|work| {
                Action::Report(Notice {
                    pod: work.pod(),
                    reason: reason.clone(),
                })
            })
            .collect();
        let pause = if notices.is_empty() {
            RETRY_AFTER
        } else {
            OBSERVE_AGAIN_AFTER
        };
        self.actions.extend(notices);
        pause
    }

    fn justify(&self, claimant: &Candidate, plan: &Plan) -> String {
        let (spec, queue) = (
            &self.works[&claimant.id].spec,
            &self.ledger[claimant.account].queue.path,
        );
        let in_own_queue = plan
            .victims
            .iter()
            .filter_map(|id| self.works[id].app)
            .all(|app| self.apps[app].account == claimant.account);
        let why = if in_own_queue {
            "it has a higher priority, or its user holds less than their share"
        } else {
            "that queue is below its guarantee, and this pod is on borrowed room"
        };
        format!(
            "for {}/{} of queue {queue}, which needs {}: {why}.",
            spec.namespace, spec.name, claimant.kind.charge
        )
    }

    /// Whether a preemptor has waited long enough for room that is not coming.
    pub(super) fn has_claim_failed(&self, keep: &Keep) -> bool {
        let mut present = keep
            .victims
            .iter()
            .flatten()
            .filter_map(|id| self.work(*id))
            .peekable();
        let late = keep.review_at <= self.now;
        if present.peek().is_none() {
            return late;
        }
        present.any(|work| {
            !work.is_leaving() || self.is_overdue(work) || (late && work.spec.gone_by.is_none())
        })
    }

    pub(super) fn is_overdue(&self, work: &Work) -> bool {
        work.spec
            .gone_by
            .is_some_and(|deadline| deadline + OVERDUE_AFTER <= self.now)
    }

    /// Under `Ignore` a pod never waits for a node, so only ceilings call for evictions.
    pub(super) fn claims_nodes(&self) -> bool {
        self.node_fit() == NodeFit::Required
    }
}
