//! The scheduling pass: try the next line, and either start its first or set the line aside.

use std::time::Duration;

use super::{
    Action, Release, Scheduler, WorkId,
    check::{Block, Candidate},
    fit::Placement,
    ledger::{ROOT, Sign},
    lines::LineId,
    offers::{Closure, Cure, Lack},
    work::Holding,
};
use crate::{
    Map,
    nodes::{NodeId, NodeSet, PartitionId, Seat},
};

/// How long a pod that we released may hold up a pinned start by not being bound.
const LANDING_TIME: Duration = Duration::from_secs(5);

/// The pass must stop until released pods have landed.
pub(super) struct Pause;

impl Scheduler {
    pub(super) fn release_waiting(&mut self, most: usize) {
        while self
            .floating
            .first()
            .is_some_and(|(since, _)| *since + LANDING_TIME <= self.now)
        {
            self.floating.pop_first();
        }
        if self.review.claim_awaits_landing {
            if !self.floating.is_empty() {
                return;
            }
            self.preempt();
        }
        while self.actions.len() < most && matches!(self.step(), Some(Ok(()))) {}
    }

    /// Does one thing, if there is any to do. Holders of keeps come first, then each partition in turn.
    fn step(&mut self) -> Option<Result<(), Pause>> {
        self.regroup_gangs();
        if self.match_asks() {
            return Some(Ok(()));
        }
        if let Some(holder) = self.next_due_keep() {
            let outcome = self.try_holder(holder);
            self.due_keeps.extend(outcome.is_err().then_some(holder));
            return Some(outcome);
        }
        self.fill_vacancy();
        let mut partitions = 0..self.nodes.partitions.len();
        let (line, partition) =
            partitions.find_map(|partition| Some((self.next_line(partition)?, partition)))?;
        Some(self.try_line(line, partition))
    }

    fn try_line(&mut self, id: LineId, partition: PartitionId) -> Result<(), Pause> {
        let line = &self.lines.all[id];
        let Some(first) = line.first() else {
            return Err(Pause);
        };
        let candidate = self.candidate(first, &line.key, partition);
        let mut placement = match self.check(&candidate, &[]) {
            Ok(placement) => placement,
            Err(block) => {
                let lacks_room = matches!(block, Block::Room { .. });
                self.set_aside(id, &candidate, block, None);
                if lacks_room {
                    self.note_miss(partition);
                }
                return Ok(());
            }
        };
        let keeps = self.keeps_binding(&candidate);
        if !keeps.is_empty() {
            match self.check(&candidate, &keeps) {
                Ok(beside) => placement = beside,
                Err(block) => {
                    if line.yielding {
                        self.set_aside(id, &candidate, block, Some(Cure::KeepEnds));
                    } else {
                        self.set_yielding(id, true);
                    }
                    return Ok(());
                }
            }
        }
        if self.keep_for_overtaken(id, &candidate, &placement) {
            return Ok(());
        }
        (self.lines.all[id].served, self.vacancies.misses) = (self.now, 0);
        self.start(&candidate, &placement)
    }

    /// Takes a line, or all of its shape, out of the running until what blocks it changes.
    pub(super) fn set_aside(
        &mut self,
        line: LineId,
        candidate: &Candidate,
        block: Block,
        cure: Option<Cure>,
    ) {
        let mut closure = Closure {
            lack: None,
            cure,
            nodes: NodeSet::default(),
            turn: self.works[&candidate.id].turn(),
            since: self.vacancies.clock,
        };
        let account = match block {
            Block::UserApps { .. } | Block::UserCap { .. } => return self.park(line),
            Block::Apps { account, .. } => {
                closure.cure = Some(Cure::AppEnds);
                account
            }
            Block::Drivers { account, .. } => {
                closure.cure = Some(Cure::DriverShare);
                account
            }
            Block::Ceiling {
                account, resource, ..
            } => {
                let amount = candidate.kind.charge.get(&resource);
                closure.lack = Some((Lack::Headroom, resource, amount));
                account
            }
            Block::Room { resource, .. } => {
                let nodes = self.ever_accepted(&candidate.kind.key.bundle, candidate.partition);
                let least = candidate
                    .kind
                    .key
                    .bundle
                    .iter()
                    .map(|(size, _)| size.demand.request.get(&resource))
                    .min();
                (closure.lack, closure.nodes) =
                    (Some((Lack::NodeRoom, resource, least.unwrap_or(0))), nodes);
                ROOT
            }
        };
        self.close(
            account,
            candidate.partition,
            self.lines.all[line].shape(),
            closure,
        );
    }

    pub(super) fn start(
        &mut self,
        candidate: &Candidate,
        placement: &Placement,
    ) -> Result<(), Pause> {
        let members = self.starting_with(candidate.id);
        let work = &self.works[&candidate.id];
        let exact = members.len() > 1
            || !work.is_pod()
            || self
                .keeps
                .get(&candidate.id)
                .is_some_and(|keep| !keep.nodes.is_empty())
            || self.could_preempt(work);
        // Pods that kube-scheduler has yet to place might land in the room that an exact plan counts on.
        if exact && !placement.is_empty() && self.awaits_landing(candidate.partition, placement) {
            return Err(Pause);
        }
        let grows_pool = placement
            .iter()
            .any(|(_, node, _)| self.nodes.potential.contains(*node));
        let mut nodes: Map<_, Vec<NodeId>> = Map::default();
        for (index, node, count) in placement {
            nodes
                .entry(&candidate.kind.key.bundle[*index].0)
                .or_default()
                .extend(std::iter::repeat_n(*node, *count));
        }
        let plans: Vec<_> = members
            .iter()
            .map(|id| (*id, nodes.get_mut(&self.works[id].size).and_then(Vec::pop)))
            .collect();
        self.review.releases += 1;
        let turn = self.review.releases;
        self.ledger.upward(candidate.account, |account| {
            account.books[candidate.partition].offers.served = turn
        });
        let own: NodeSet = placement.iter().map(|(_, node, _)| *node).collect();
        for (id, node) in plans {
            let seat = node.map(|node| (node, if exact { Seat::Kept } else { Seat::Planned }));
            self.begin(id, candidate.partition, seat, exact && !grows_pool, &own);
        }
        Ok(())
    }

    /// Counts the strays that could take the room of `placement` as on their way, and says whether any pod is.
    fn awaits_landing(&mut self, partition: PartitionId, placement: &Placement) -> bool {
        let planned: NodeSet = placement.iter().map(|(_, node, _)| *node).collect();
        let rivals = self.strays_in(partition).filter_map(|(work, accepted)| {
            self.nodes
                .room
                .holding(&work.spec.demand.request, &accepted.and(&planned))
                .next()
                .map(|_| work.spec.id)
        });
        for id in rivals.collect::<Vec<_>>() {
            self.set_holding(
                id,
                self.works[&id].holding.map(|holding| Holding {
                    since: self.now,
                    ..holding
                }),
            );
            self.strays.remove(&id);
            self.floating.insert((self.now, id));
        }
        !self.floating.is_empty()
    }

    /// Charges one waiting pod and asks for its gate to be lifted, or grants one slot.
    pub(super) fn begin(
        &mut self,
        id: WorkId,
        partition: PartitionId,
        seat: Option<(NodeId, Seat)>,
        pin: bool,
        own: &NodeSet,
    ) {
        let node = seat.map(|(node, _)| node);
        self.version += 1;
        self.enter_waiting(id, Sign::Minus);
        let deadline = Some(self.now + self.patience(node));
        self.set_holding(
            id,
            Some(Holding {
                partition,
                seat,
                since: self.now,
                deadline,
            }),
        );
        self.refile(self.works[&id].app);
        let work = &self.works[&id];
        if !work.is_pod() {
            return self.grant(id);
        }
        if seat.is_some_and(|(node, seat)| {
            seat == Seat::Planned && !self.nodes.potential.contains(node)
        }) {
            self.floating.insert((self.now, id));
        }
        let (terms, steered) = self.narrow(work, partition, pin, own);
        let app = work.app.map(|app| &self.apps[app]);
        let release = Release {
            pod: work.pod(),
            revision: work.spec.revision.clone(),
            queue: app
                .map(|app| self.queue_of(app).path.clone())
                .unwrap_or_default(),
            partition: self.nodes.partitions[partition].name.clone(),
            terms,
            steered,
            app_started: app.and_then(|app| app.started).unwrap_or(self.now),
            waited: self.now.since(work.spec.created),
        };
        self.works
            .entry(id)
            .and_modify(|work| work.assumed = Some(Box::new(release.clone())));
        self.actions.push(Action::Release(release));
    }
}
