//! The pending index: what waits, in order, at a cost that does not depend on how much does.
//!
//! - An application's like workloads form a *group*, of which only the first stands in a line. So a
//!   change to the application's rank costs a few steps, however many workloads it has.
//! - A *line* has one user's workloads of one equivalence class in one queue. Whatever stops the
//!   first stops them all.
//! - In the *tree*, each queue offers its parent the classes that are active under it. A class is
//!   made inadmissible at the queue whose limit it hit, or at root if it lacks nodes, until a
//!   change that could cure that wakes it.

mod groups;
mod inadmissible;
mod lines;
mod tree;
mod vacancies;

pub use inadmissible::Wake;
use inadmissible::{Inadmissible, Lack, Shortage};
pub use lines::{Attempt, LineId};
use smallvec::SmallVec;
use tree::ClassKey;

use super::Reservations;
use crate::{
    Name, Set,
    nodes::{NodeId, NodeSet, NodeUpdate, PartitionId},
    queues::{Ordering, Reclaim},
    resources::{Fraction, Resource},
    scheduler::{
        policy::{
            Block, Candidate, backfill,
            order::{self, Need},
            placement::{self, Misfit},
        },
        state::{
            Account, AppId, LimitsChange, Pending, PodSet, QueueId, Rule, State, Turn, WorkloadId,
        },
    },
    time::Time,
};

/// How many backfill candidates to look at when a pod of their queue ends, and how many of all in a
/// tick.
const PROMPTLY_REVIEWED: usize = 4;
const REVIEWED_PER_TICK: usize = 1000;

#[derive(Default)]
pub(super) struct PendingIndex {
    groups: groups::Groups,
    lines: lines::Lines,
    vacancies: vacancies::Vacancies,
}

impl PendingIndex {
    pub fn set_pending(
        &mut self,
        state: &State,
        workload: WorkloadId,
        pending: &SmallVec<Pending, 1>,
    ) {
        self.groups
            .set_pending(state, &mut self.lines, workload, pending);
    }

    /// Puts each of the application's groups in its right line, at its right rank.
    pub fn refile(&mut self, state: &State, app: AppId) {
        self.groups.refile(state, &mut self.lines, app);
    }

    /// The line to try next, in fair order, and its first workload.
    pub fn next(
        &mut self,
        state: &State,
        reservations: &Reservations,
    ) -> Option<(LineId, Candidate)> {
        self.vacancies
            .fill(state, reservations, &mut self.lines.tree);
        (0..state.nodes().partitions.len()).find_map(|partition| {
            let line = self.lines.tree.next_line(state, partition)?;
            Some((line, self.lines.first(line, partition)?))
        })
    }

    pub fn note_start(&mut self, state: &State, line: LineId) {
        self.lines.note_start(state, line);
    }

    pub fn note_served(&mut self, state: &State, candidate: &Candidate) {
        self.lines
            .tree
            .note_served(state, candidate.queue, candidate.partition);
    }

    /// Takes a line, or its whole class, out of the running until what blocks it changes.
    pub fn block(&mut self, state: &State, line: LineId, candidate: &Candidate, block: &Block) {
        self.set_aside(state, line, candidate, block, false);
    }

    /// Others of the line's class may have a right to the reserved room, so the line is first set
    /// apart from them as a backfill candidate. Only those are then made inadmissible.
    pub fn block_by_reservation(
        &mut self,
        state: &State,
        line: LineId,
        candidate: &Candidate,
        block: &Block,
    ) {
        if self.lines.class_key(line).backfill {
            self.set_aside(state, line, candidate, block, true);
        } else {
            self.lines.set_backfill(state, line, true);
        }
    }

    /// The same workload as a candidate now, if it still stands in a line for that partition.
    pub fn as_it_stands(&self, earlier: &Candidate) -> Option<Candidate> {
        let workload = earlier.workload?;
        let (line, pending) = self.groups.find(workload, &earlier.class.pod_sets)?;
        let first = self.lines.first(line, earlier.partition)?;
        Some(Candidate {
            workload: earlier.workload,
            app: Some(pending.app),
            turn: pending.turn,
            ..first
        })
    }

    pub fn has_blocked(&self, queue: QueueId, partition: PartitionId, resource: &Resource) -> bool {
        let inadmissible = self.lines.tree.inadmissible(queue, partition);
        inadmissible.by_turn(resource).next().is_some()
    }

    /// The `count` classes that have lacked `resource` at this queue for longest.
    pub fn longest_blocked(
        &self,
        queue: QueueId,
        partition: PartitionId,
        resource: &Resource,
        count: usize,
    ) -> SmallVec<ClassKey, 3> {
        let inadmissible = self.lines.tree.inadmissible(queue, partition);
        inadmissible.by_turn(resource).take(count).collect()
    }

    /// Of a class that is blocked at this queue, the workload that fair order reaches first.
    pub fn first_of(
        &self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
    ) -> Option<(LineId, Candidate)> {
        let tree = &self.lines.tree;
        let line = tree.first_line_of(state, queue, partition, class)?;
        Some((line, self.lines.first(line, partition)?))
    }

    /// Keeps the line's class from being considered for a reservation until it has been tried
    /// again.
    pub fn pass_over(
        &mut self,
        state: &State,
        line: LineId,
        queue: QueueId,
        partition: PartitionId,
    ) {
        let class = self.lines.class_key(line);
        self.lines.tree.forget_turn(state, queue, partition, class);
    }

    /// When the line last started something, or else when it began.
    pub fn last_moved(&self, line: LineId) -> Time {
        self.lines[line].moved
    }

    pub fn is_ahead(&self, line: LineId, other: LineId) -> bool {
        self.lines[line].position < self.lines[other].position
    }

    /// Where `queue` stands among its siblings for the candidate's demand.
    pub fn need(&self, state: &State, queue: QueueId, candidate: &Candidate) -> Need {
        let partition = candidate.partition;
        let served = self.lines.tree.served(queue, partition);
        let guarantee = &state.usages().of(queue, partition).guarantee;
        if order::covers(guarantee, &candidate.class.charge) {
            Need::guaranteed(state, queue, partition, served)
        } else {
            Need::unguaranteed(state, queue, partition, served)
        }
    }

    /// The lines that may cause evictions, each with its first turn and its last attempt at that.
    pub fn reclaiming_lines<'a>(
        &'a self,
        state: &'a State,
    ) -> impl Iterator<Item = (LineId, Turn, Attempt)> + 'a {
        let reclaims =
            |queue: &QueueId| state.usages()[*queue].queue.reclaim() != Reclaim::Disabled;
        let queues = self.lines.queues().filter(reclaims);
        let lines = queues.flat_map(|queue| self.lines.in_queue(queue));
        lines.filter_map(|id| {
            let line = &self.lines[id];
            Some((id, line.position.as_ref()?.rank.turn, line.attempt))
        })
    }

    pub fn set_attempt(&mut self, line: LineId, attempt: Attempt) {
        self.lines.set_attempt(line, attempt);
    }

    /// The first `count` workloads in a line, as candidates for its own partition.
    pub fn waiting_in(&self, line: LineId, count: usize) -> Vec<Candidate> {
        let own = self.lines.own_partition(line);
        let Some(first) = own.and_then(|own| self.lines.first(line, own)) else {
            return Vec::new();
        };
        let of_app = |app| {
            let waiting = self.groups.filed_in(app, line);
            let first = &first;
            waiting.map(move |(turn, workload)| Candidate {
                workload: Some(workload),
                app: Some(app),
                turn,
                ..first.clone()
            })
        };
        let candidates = self.lines.apps_in(line).flat_map(of_app);
        candidates.take(count).collect()
    }

    pub fn wake(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        condition: &Wake,
    ) {
        self.lines.tree.wake(state, queue, partition, condition);
    }

    /// An inadmissible class has the turn of the workload that was tried, which is out of date once
    /// that one has left.
    pub fn wake_class_of(&mut self, state: &State, queue: QueueId, left: &Candidate) {
        self.lines
            .tree
            .wake_class(state, queue, left.partition, &left.class);
    }

    /// Wakes the classes that lack nodes, in every partition.
    pub fn wake_everywhere(&mut self, state: &State, condition: &Wake) {
        for partition in 0..state.nodes().partitions.len() {
            self.wake(state, state.usages().root(), partition, condition);
        }
    }

    pub fn unpark(&mut self, state: &State, user: &Name) {
        self.lines.unpark_user(state, user);
    }

    pub fn room_freed(&mut self, state: &State, node: NodeId) {
        self.vacancies.room_freed(state, &mut self.lines.tree, node);
    }

    pub fn node_changed(&mut self, state: &State, update: NodeUpdate) {
        if update.reregistered {
            self.vacancies.note_reregistered(update.node);
        }
        self.wake_everywhere(state, &Wake::NodeChanges);
    }

    /// Follows a charge or a refund, which moves queues among their siblings and may move a user's
    /// lines.
    pub fn usage_changed(&mut self, state: &State, account: &Account) {
        let usage = &state.usages()[account.queue];
        for queue in &usage.ancestors {
            self.lines.tree.reposition(state, *queue, account.partition);
        }
        if usage.queue.user_minimum() < Fraction::ONE {
            self.lines.relist_user(state, account.queue, &account.user);
        }
    }

    pub fn refunded(&mut self, state: &State, reservations: &Reservations, account: &Account) {
        for queue in &state.usages()[account.queue].ancestors {
            self.lines
                .tree
                .wake_within_limits(state, *queue, account.partition);
        }
        self.lines.unpark_user(state, &account.user);
        let in_queue = self.lines.backfill_in(account.queue);
        let nearby = in_queue.take(PROMPTLY_REVIEWED).collect();
        self.promote(state, reservations, nearby);
    }

    pub fn limits_changed(&mut self, state: &State, change: &LimitsChange) {
        for (id, usage) in state.usages().iter() {
            let queue = &usage.queue;
            let edited = change.edited.contains(&id);
            if edited || (change.resized && queue.ordering() == Ordering::Fair) {
                for app in &usage.own_apps {
                    self.refile(state, *app);
                }
            }
            if edited || change.registry {
                self.lines.judge_again(state, id);
            }
            let measures_users = queue.user_minimum() < Fraction::ONE
                || queue.inherited(|spec| spec.users.limit_factor).is_some();
            if edited || measures_users {
                let drifted = self.lines.tree.take_drift(state, id);
                self.lines.measure_users_again(state, id, edited || drifted);
            }
            for partition in 0..state.nodes().partitions.len() {
                self.lines.tree.reposition(state, id, partition);
                if edited {
                    self.lines.tree.wake_all(state, id, partition);
                } else {
                    self.lines.tree.wake_within_limits(state, id, partition);
                }
            }
        }
    }

    /// What a queue can reach, and so its driver share and its right to reserved room, moves with
    /// every other queue. Returns whether some backfill candidates are left for the next tick.
    pub fn review(&mut self, state: &State, reservations: &Reservations) -> bool {
        self.lines.tree.wake_drivers(state);
        self.vacancies
            .offer_reserved_room(state, reservations, &mut self.lines.tree);
        let (lot, has_more) = self.lines.next_backfill_lot(REVIEWED_PER_TICK);
        self.promote(state, reservations, lot);
        has_more
    }

    /// Those of these backfill candidates that have gained a right to some reserved room are
    /// ordinary lines again.
    fn promote(&mut self, state: &State, reservations: &Reservations, lines: Vec<LineId>) {
        for line in lines {
            let partitions = 0..state.nodes().partitions.len();
            let mut candidates =
                partitions.filter_map(|partition| self.lines.first(line, partition));
            let has_a_right = candidates.any(|candidate| {
                let ancestors = state.usages()[candidate.queue].ancestors.iter();
                let mut others =
                    ancestors.flat_map(|queue| reservations.in_queue(*queue, candidate.partition));
                others.any(|other| backfill::may_use(state, &candidate, other))
            });
            if has_a_right {
                self.lines.set_backfill(state, line, false);
            }
        }
    }

    fn set_aside(
        &mut self,
        state: &State,
        line: LineId,
        candidate: &Candidate,
        block: &Block,
        by_reservation: bool,
    ) {
        let mut inadmissible = Inadmissible {
            lack: None,
            wakes: Vec::new(),
            nodes: NodeSet::default(),
            turn: (!by_reservation).then_some(candidate.turn),
            since: self.vacancies.clock(),
        };
        // The owner may take the room when it starts. The class must then be tried again all the
        // same, to get a turn at a reservation of its own.
        if by_reservation {
            inadmissible.wakes.push(Wake::ReservationEnds);
        }
        let queue = match block {
            Block::UserApps { .. } | Block::UserCap { .. } => {
                return self.lines.park(state, line, candidate.partition);
            }
            Block::Apps { queue, .. } => {
                inadmissible.wakes.push(Wake::AppEnds);
                *queue
            }
            Block::Drivers { queue, .. } => {
                inadmissible.wakes.push(Wake::DriverShare);
                *queue
            }
            Block::Ceiling(exceeded) => {
                inadmissible.lack = Some(Lack {
                    of: Shortage::Headroom,
                    amount: candidate.class.charge.get(&exceeded.resource),
                    resource: exceeded.resource.clone(),
                });
                exceeded.queue
            }
            Block::Nodes(misfit) => {
                await_nodes(state, candidate, misfit, &mut inadmissible);
                state.usages().root()
            }
        };
        let class = self.lines.class_key(line);
        self.lines
            .tree
            .set_inadmissible(state, queue, candidate.partition, class, inadmissible);
    }
}

/// Room on a node that it can use may cure a class that lacks nodes. So may any change to its
/// peers, if it has rules.
fn await_nodes(
    state: &State,
    candidate: &Candidate,
    misfit: &Misfit,
    inadmissible: &mut Inadmissible,
) {
    let pod_sets = &candidate.class.pod_sets;
    inadmissible.nodes = placement::ever_reachable(state, candidate.partition, pod_sets);
    let resource = placement::scarcest(state, candidate, misfit, &inadmissible.nodes);
    let amount_of = |set: &PodSet| set.shape.request.get(&resource);
    let least = pod_sets.iter().map(amount_of).min();
    inadmissible.lack = Some(Lack {
        of: Shortage::NodeRoom,
        resource,
        amount: least.unwrap_or(0),
    });
    if misfit.obstacle.is_none() {
        return;
    }
    let shapes = pod_sets.iter().map(|set| &set.shape);
    let rules = shapes.flat_map(|shape| placement::rules_of(state, shape));
    let required = rules.filter(Rule::is_required);
    let tags: Set<_> = required.map(|rule| rule.tag).collect();
    if !tags.is_empty() {
        let wakes = &mut inadmissible.wakes;
        wakes.extend([Wake::NodeChanges, Wake::ReservationEnds]);
        wakes.extend(tags.into_iter().map(Wake::Tag));
    }
}
