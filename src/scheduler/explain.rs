//! Why a pod waits, in words. A reason's sentence names only what is steady, so that the annotation that carries it
//! is not rewritten whenever some other pod ends; the moving figures go beside it.

use std::sync::Arc;

use serde::Serialize;

use super::{
    Applicant, Cause, Reason, Scheduler, Stage, Work, WorkId,
    check::{Block, Candidate},
    gangs::Formation,
    lines::{Kind, KindKey, LineId},
    reason::in_partition,
    work::total_charge,
};
use crate::{
    Name,
    resources::{Ratio, Resource},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub reason: Reason,
    pub figures: Option<Figures>,
}

/// The limit in the way.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figures {
    /// The queue whose pods hold the room.
    pub queue: Name,
    pub resource: Resource,
    pub asked: u64,
    pub used: u64,
    pub limit: u64,
    /// Only its own user's pods count toward it.
    pub of_user: bool,
}

impl From<Reason> for Explanation {
    fn from(reason: Reason) -> Self {
        Explanation {
            reason,
            figures: None,
        }
    }
}

impl Scheduler {
    /// `None` unless the pod is waiting.
    pub fn explain(&self, id: WorkId) -> Option<Explanation> {
        let work = self.work(id).filter(|work| work.is_waiting())?;
        let tenancy = work.spec.tenancy()?;
        if let Stage::Held(reason) = &work.spec.stage {
            return Some(Reason::clone(reason).into());
        }
        if let Some(name) = tenancy.ask.as_ref().filter(|_| work.is_pod()) {
            let reason = match self.ask(&work.spec.namespace, name) {
                Some(ask) => ask.mismatch(tenancy, &work.spec.demand).unwrap_or_else(|| {
                    Cause::NoSlot.because(format!(
                        "ContainerAsk {name} has no free slot for it. See `kubectl get containerask {name}`."
                    ))
                }),
                None => Cause::NoSlot.because(format!("there is no ContainerAsk {name} in its namespace.")),
            };
            return Some(reason.into());
        }
        let first = match self.gang_of(work).map(|gang| (gang, &gang.formation)) {
            Some((_, Formation::Together { members, .. })) => members[0],
            Some((gang, Formation::Incomplete)) => {
                let (present, size) = (gang.waiting.len(), work.gang_size());
                return Some(
                    Cause::GangIncomplete
                        .because(format!(
                            "its gang has {present} of its {size} pods. It starts when all exist and fit."
                        ))
                        .into(),
                );
            }
            _ => id,
        };
        let Some(line) = self.line_of(first) else {
            let reason = if tenancy.killed {
                Cause::Killed.because("its application was killed.")
            } else {
                Cause::AwaitingDriver.because("its application's driver has to start first.")
            };
            return Some(reason.into());
        };
        let key = &self.lines.all[line].key;
        Some(match &self.lines.all[line].homes {
            Err(reason) => reason.clone().into(),
            Ok(homes) => self.explain_candidate(
                &self.candidate(first, key, homes[0]),
                self.is_behind_other_users(line, homes[0]),
            ),
        })
    }

    /// What would become of an applicant that [`Self::admit`] accepts.
    pub fn foresee(&self, applicant: &Applicant) -> Explanation {
        let (tenancy, bundle) = (applicant.tenancy, self.bundle_with(applicant));
        if let Some(name) = &tenancy.ask {
            let free = self
                .ask_state(applicant.namespace, name)
                .is_some_and(|(state, _)| state.slots.iter().any(|slot| slot.pod.is_none()));
            return if free {
                starting()
            } else {
                Cause::NoSlot
                    .because(format!("ContainerAsk {name} has no free slot for it."))
                    .into()
            };
        }
        let queue = self.tree.queue(&tenancy.queue);
        let app = self.app_of(applicant.namespace, tenancy);
        let unfit = super::verdict::unfit_for_new_apps(&queue).filter(|_| app.is_none());
        let (homes, account) = match (
            unfit.map_or_else(|| self.homes(&queue, &bundle), Err),
            self.ledger.find(&queue.path),
        ) {
            (Ok(homes), Some(account)) => (homes, account),
            (Err(reason), _) => return reason.into(),
            (Ok(_), None) => {
                return Cause::QueueNotReady
                    .because("its queue has yet to be created.")
                    .into();
            }
        };
        let charge = total_charge(&bundle);
        let key = KindKey {
            bundle,
            driver: tenancy.driver,
            starts_app: app.is_none_or(|app| app.running == 0),
            unblocks: false,
        };
        let (kind, user) = (
            Arc::new(Kind {
                key,
                charge,
                first_turn: Default::default(),
            }),
            tenancy.who.user.clone(),
        );
        let mut answers = homes.iter().map(|&partition| {
            self.explain_candidate(
                &Candidate {
                    id: 0,
                    priority: tenancy.priority,
                    account,
                    user: user.clone(),
                    kind: kind.clone(),
                    partition,
                },
                false,
            )
        });
        let own = answers.next().unwrap_or_else(starting);
        answers
            .find(|answer| answer.reason.cause == Cause::Starting)
            .unwrap_or(own)
    }

    /// How many of its queue's waiting pods rank before this one.
    pub fn pods_ahead(&self, id: WorkId) -> Option<usize> {
        let place = |work: &Work| {
            let app = &self.apps[work.app?];
            let listed = self
                .line_of(work.spec.id)
                .and_then(|line| self.lines.all[line].listed.as_ref());
            Some((
                listed.map_or(Ratio::ZERO, |(excess, _)| *excess),
                self.rank(app, work.is_driver(), work.turn()),
            ))
        };
        let work = self.work(id)?;
        let (own, apps) = (
            place(work),
            &self.ledger[self.apps[work.app?].account].own_apps,
        );
        let others = apps
            .iter()
            .flat_map(|app| self.apps[*app].members())
            .map(|other| &self.works[&other]);
        Some(
            others
                .filter(|other| other.is_waiting() && place(other) < own)
                .count(),
        )
    }

    /// The line that a pod, or the leader of a gang, stands in.
    pub(super) fn line_of(&self, id: WorkId) -> Option<LineId> {
        let work = self.work(id)?;
        let group = self.apps[work.app?]
            .groups
            .iter()
            .find(|group| group.waiting.binary_search(&work.turn()).is_ok())?;
        group.filed.as_ref().map(|(line, _)| *line)
    }

    /// Everyone in a line, in order.
    pub(super) fn standing_in(&self, line: LineId) -> impl Iterator<Item = WorkId> {
        let apps = self.lines.all[line]
            .ranks
            .iter()
            .filter_map(|rank| self.works[&rank.id].app);
        let groups = apps
            .flat_map(|app| &self.apps[app].groups)
            .filter(move |group| group.filed.as_ref().is_some_and(|(id, _)| *id == line));
        groups.flat_map(|group| group.waiting.iter().map(|(.., id)| *id))
    }

    fn is_behind_other_users(&self, id: LineId, partition: usize) -> bool {
        let line = &self.lines.all[id];
        let first = self
            .ledger
            .book(line.key.account, partition)
            .offers
            .lines
            .values()
            .next();
        line.listed
            .as_ref()
            .is_some_and(|(excess, _)| *excess > Ratio::ZERO)
            && first.is_some_and(|first| self.lines.all[*first].key.user != line.key.user)
    }

    fn explain_candidate(&self, candidate: &Candidate, behind_other_users: bool) -> Explanation {
        let Err(block) = self.check(candidate, &[]) else {
            let keeps = self.keeps_binding(candidate);
            let (Err(_), Some(keep)) = (self.check(candidate, &keeps), keeps.first()) else {
                return starting();
            };
            // Only the queue is named: the holder may be in a namespace that this pod's owner cannot see.
            let (queue, charge) = (
                &self.ledger[keep.holder.account].queue.path,
                &keep.holder.kind.charge,
            );
            let message = format!(
                "it yields to an older pod of queue {queue}, for which {charge} is being kept as other pods end."
            );
            return Cause::YieldsToOlder.because(message).into();
        };
        let mut explanation = self.describe(candidate, &block);
        if matches!(block, Block::Ceiling { .. } | Block::Room { .. }) {
            let queue = &self.ledger[candidate.account].queue;
            if self.has_claim(candidate.id) {
                explanation.reason = Cause::AwaitingPreemption
                    .because("room is kept for it; the pods that hold that room are ending.");
            } else if behind_other_users {
                explanation.reason = Cause::UserLimit.because(format!(
                    "user {:?} is past the {}% of queue {} that each user is sure of (spec.users.minimumPercent), so users who hold less go first.",
                    candidate.user, queue.user_minimum().as_percent(), queue.path
                ));
            }
        }
        explanation
    }

    fn describe(&self, candidate: &Candidate, block: &Block) -> Explanation {
        let Candidate {
            user,
            kind,
            partition,
            ..
        } = candidate;
        let place = &self.nodes.partitions[*partition];
        let within = in_partition(&place.name);
        let path = |account: &usize| &self.ledger[*account].queue.path;
        let usage = |account: &usize| &self.ledger.book(*account, *partition).usage;
        let figures =
            |account, resource: &Resource, used: &crate::resources::Amounts, limit: u64| {
                let (queue, asked, used) = (
                    path(account).clone(),
                    kind.charge.get(resource),
                    used.get(resource),
                );
                Some(Figures {
                    queue,
                    resource: resource.clone(),
                    asked,
                    used,
                    limit,
                    of_user: matches!(block, Block::UserCap { .. }),
                })
            };
        let asked = |resource: &Resource| {
            format!("{} {resource}", resource.spell(kind.charge.get(resource)))
        };
        let (reason, figures) = match block {
            Block::Apps { account, limit } => {
                let message = format!(
                    "queue {} runs at most {limit} applications at once (spec.apps.maxRunning). It starts when one ends.",
                    path(account)
                );
                (Cause::AppLimit.because(message), None)
            }
            Block::UserApps { account, limit } => {
                let message = format!(
                    "user {user:?} may run {limit} applications at once in queue {} (spec.users.maxRunningApps). It starts when one of theirs ends.",
                    path(account)
                );
                (Cause::AppLimit.because(message), None)
            }
            Block::Drivers { account, resource, limit } => {
                let share = self.ledger[*account].queue.driver_share().as_percent();
                let message = format!(
                    "drivers may hold {share}% of the {resource} that queue {} can reach{within} (spec.apps.maxDriverPercent), and this one needs {}. It starts when another driver ends.",
                    path(account),
                    asked(resource)
                );
                (Cause::DriverShare.because(message), figures(account, resource, &usage(account).by_drivers, *limit))
            }
            Block::UserCap { resource, limit } => {
                let message = format!(
                    "user {user:?} may hold {} {resource} in queue {}{within} (spec.users.limitFactor), and this needs {} more. It starts when their other pods end.",
                    resource.spell(*limit),
                    path(&candidate.account),
                    asked(resource)
                );
                let used = &self.ledger.book(candidate.account, *partition).user(user).used;
                (Cause::UserLimit.because(message), figures(&candidate.account, resource, used, *limit))
            }
            Block::Ceiling { account, resource, limit } => {
                let message = format!(
                    "queue {} has no room for {} under its ceiling of {}{within} (spec.maxCapacity). It starts when pods of that queue end.",
                    path(account),
                    asked(resource),
                    resource.spell(*limit)
                );
                (Cause::QueueFull.because(message), figures(account, resource, &usage(account).used, *limit))
            }
            Block::Room { nodes, .. }
                if kind
                    .key
                    .bundle
                    .iter()
                    .any(|(size, _)| self.nodes.size.holding(&size.demand.request, nodes).next().is_none()) =>
            {
                (
                    Cause::NoNodes.because(format!(
                        "no node{within} that could hold it is Ready and uncordoned. It starts when one is."
                    )),
                    None,
                )
            }
            Block::Room { resource, .. } => {
                let problem = match &kind.key.bundle[..] {
                    [(_, 1)] => format!(
                        "no usable node{within} has room for it; {resource} is the scarcest (it asks for {})",
                        kind.charge
                    ),
                    _ => format!(
                        "the usable nodes{within} have no room for its whole gang; {resource} is the scarcest (the gang asks for {})",
                        kind.charge
                    ),
                };
                let growth = if self.nodes.pools.is_empty() {
                    "To let an autoscaler add nodes, declare spec.cluster.nodePools in queue root, or set nodeFit: Ignore."
                } else {
                    "No pool in spec.cluster.nodePools can add a node for it now."
                };
                let (root, total) = (&super::ledger::ROOT, place.totals.reachable.get(resource));
                (
                    Cause::NoRoom.because(format!("{problem}. It starts when pods end. {growth}")),
                    figures(root, resource, &usage(root).used, total),
                )
            }
        };
        Explanation { reason, figures }
    }
}

fn starting() -> Explanation {
    Cause::Starting.because("there is room for it now.").into()
}
