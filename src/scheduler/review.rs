//! What falls due with time rather than with an event. It runs once a second.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Action, Cause, Notice, Owner, Reason, Scheduler, Stage, WorkId, offers::Cure, work::Holding,
};
use crate::{nodes::NodeId, queues::NodeFit, time::Time};

const INTERVAL: Duration = Duration::from_secs(1);
const UNPLACED_TIMEOUT: Duration = Duration::from_mins(1);
const GROWTH_TIMEOUT: Duration = Duration::from_mins(15);
/// Unused demands and accounts are dropped on every so many reviews.
const TIDY_EVERY: u64 = 30;

#[derive(Default)]
pub(super) struct Review {
    next: Time,
    count: u64,
    /// The scheduler's version at the last review.
    seen: u64,
    /// Pods that an administrator has killed, until we have asked for their deletion.
    pub killed: BTreeSet<WorkId>,
    pub releases: u64,
    /// A preemptor has a plan that pods on their way to a node could spoil. No more are released until they land.
    pub claim_awaits_landing: bool,
}

impl Scheduler {
    pub(super) fn review(&mut self) {
        if self.now < self.review.next {
            return;
        }
        self.review.next = self.now + INTERVAL;
        self.review.count += 1;
        self.nodes.forget(self.now);
        self.revive_pools();
        if self.review.count.is_multiple_of(TIDY_EVERY) {
            self.demands
                .retain(|demand, _| Arc::strong_count(demand) > 1);
            self.ledger.close_unused();
        }
        if !self.leading {
            return;
        }
        while let Some(&(_, id)) = self
            .deadlines
            .first()
            .filter(|(deadline, _)| *deadline <= self.now)
        {
            self.deadlines.pop_first();
            self.pass_deadline(id);
        }
        self.end_applications();
        self.settle();
        if self.review.seen != self.version {
            // What a queue can reach, and so its driver share and its right to kept room, moves with every other queue.
            self.offer_kept_room();
            for account in self
                .ledger
                .accounts
                .iter()
                .map(|(id, _)| id)
                .collect::<Vec<_>>()
            {
                (0..self.nodes.partitions.len())
                    .for_each(|partition| self.reopen_cured(account, partition, Cure::DriverShare));
            }
        }
        self.review_yielding();
        self.review_keeps();
        self.preempt();
        self.review.seen = self.version;
    }

    /// How long a released pod may stay unbound before it gives up its place on `node`.
    pub(super) fn patience(&self, node: Option<NodeId>) -> Duration {
        let cluster = &self.tree.cluster;
        if self.node_fit() == NodeFit::Ignore
            || node.is_some_and(|node| self.nodes.potential.contains(node))
        {
            cluster.growth_timeout.unwrap_or(GROWTH_TIMEOUT)
        } else {
            cluster.unplaced_timeout.unwrap_or(UNPLACED_TIMEOUT)
        }
    }

    fn revive_pools(&mut self) {
        let rested = self
            .nodes
            .pools
            .values()
            .filter(|pool| pool.stalled_until.is_some_and(|until| until <= self.now));
        for name in rested
            .map(|pool| pool.spec.name.clone())
            .collect::<Vec<_>>()
        {
            self.nodes.set_pool_stalled(&name, None);
        }
    }

    fn pass_deadline(&mut self, id: WorkId) {
        let work = &self.works[&id];
        let Some(holding) = work.holding.filter(|_| !work.is_leaving()) else {
            return;
        };
        if !work.is_pod() {
            return self.return_slot(id);
        }
        let (node, gang) = (
            work.node(),
            self.gang_of(work)
                .map(|gang| gang.running.iter().copied().collect::<Vec<_>>()),
        );
        let awaited_pool = node
            .filter(|node| self.nodes.potential.contains(*node))
            .and_then(|node| self.nodes[node].pool.clone());
        // Its node is still being cleared for it, or its patch has yet to land: it is in line, not stuck.
        let clearing = node.is_some_and(|node| {
            self.nodes[node].is_usable() && self.is_overfull(node, &work.size.demand.request)
        });
        if work.assumed.is_some() || (clearing && gang.is_none() && awaited_pool.is_none()) {
            let deadline = Some(self.now + self.patience(node));
            return self.set_holding(
                id,
                Some(Holding {
                    deadline,
                    ..holding
                }),
            );
        }
        let (pod, waited) = (work.pod(), self.now.since(holding.since).as_secs());
        let steered = matches!(work.spec.stage, Stage::Released { steered: true, .. });
        let replaceable = work
            .spec
            .tenancy()
            .is_some_and(|tenancy| tenancy.owner != Owner::Nobody);
        // A late replacement or extra is no reason to end members that have been at work since before it came.
        let stranded = gang.filter(|members| {
            members
                .iter()
                .filter_map(|member| self.works[member].holding)
                .all(|other| other.since + INTERVAL * 5 >= work.spec.created)
        });
        if let Some(pool) = awaited_pool {
            self.nodes
                .set_pool_stalled(&pool, Some(self.now + self.patience(node)));
        }
        self.version += 1;
        self.set_holding(
            id,
            Some(Holding {
                seat: None,
                deadline: None,
                ..holding
            }),
        );
        self.works
            .entry(id)
            .and_modify(|work| work.marks.unplaced = true);
        let unplaced =
            format!("released {waited}s ago, but kube-scheduler has found no node for it");
        if let Some(members) = stranded {
            let reason = Cause::GangStranded.because(format!(
                "its member {} was {unplaced}, so the gang gives its room back.",
                pod.name
            ));
            self.delete(&members, false, &reason);
        } else if steered && replaceable {
            let reason = Cause::Unplaced.because(format!(
                "{unplaced} among those it was steered to. Its controller will replace it."
            ));
            self.delete(&[id], false, &reason);
        } else {
            let advice = if steered {
                "Create it again to lift the node affinity that yarnq added."
            } else {
                "See its FailedScheduling events."
            };
            let reason = Cause::Unplaced.because(format!(
                "{unplaced}. It holds no node now, but is still charged to its queue. {advice}"
            ));
            self.actions.push(Action::Report(Notice { pod, reason }));
        }
    }

    /// Deletes a pod that was released on terms that no longer hold.
    pub fn expel(&mut self, id: WorkId, reason: &Reason) {
        if self.leading {
            self.delete(&[id], false, reason);
        }
    }

    fn end_applications(&mut self) {
        let killed: Vec<_> = std::mem::take(&mut self.review.killed)
            .into_iter()
            .collect();
        self.delete(
            &killed,
            true,
            &Cause::Killed.because("its application was killed with `yarnq kill`."),
        );
        let mut expired = Vec::new();
        for (_, account) in self
            .ledger
            .accounts
            .iter()
            .filter(|(_, account)| !account.own_started.is_empty())
        {
            let Some(limit) = account.queue.max_lifetime() else {
                continue;
            };
            for (_, app) in account
                .own_started
                .iter()
                .take_while(|(started, _)| *started + limit <= self.now)
            {
                let message = format!(
                    "its application has run for the {limit:?} that queue {} allows (spec.apps.maxLifetime).",
                    account.queue.path
                );
                expired.push((
                    self.apps[*app].members().collect::<Vec<_>>(),
                    Cause::LifetimeExceeded.because(message),
                ));
            }
        }
        for (members, reason) in expired {
            self.delete(&members, true, &reason);
        }
    }

    fn delete(&mut self, ids: &[WorkId], for_good: bool, reason: &Reason) {
        for &id in ids {
            let Some(work) = self.work(id).filter(|work| !work.is_leaving()) else {
                continue;
            };
            if work.marks.spared_until > self.now {
                self.review.killed.extend(
                    work.spec
                        .tenancy()
                        .filter(|tenancy| tenancy.killed)
                        .map(|_| id),
                );
                continue;
            }
            let job = match work.spec.tenancy().map(|tenancy| &tenancy.owner) {
                Some(Owner::Job(name)) if for_good => Some(name.clone()),
                _ => None,
            };
            let deletions = self.oust(&[id]).into_iter().map(|pod| Action::Delete {
                pod,
                job: job.clone(),
                reason: reason.clone(),
            });
            self.actions.extend(deletions.collect::<Vec<_>>());
        }
    }
}
