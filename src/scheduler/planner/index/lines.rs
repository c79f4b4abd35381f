//! Lines: one user's waiting workloads of one class in one queue. A line that can be tried is
//! listed in the tree.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, Index},
};

use slotmap::SlotMap;

use super::tree::{ClassId, ClassKey, Tree};
use crate::{
    Map, Name,
    nodes::PartitionId,
    scheduler::{
        policy::{
            Candidate, Traits,
            eligibility::{self, Partitions},
            order::{self, Position, Rank},
        },
        state::{App, AppId, PodSets, QueueId, Sign, State, WorkloadId},
    },
    time::Time,
};

slotmap::new_key_type! { pub struct LineId; }

#[derive(Default)]
pub(super) struct Lines {
    pub tree: Tree,
    all: SlotMap<LineId, Line>,
    by_key: Map<LineKey, LineId>,
    by_queue: Map<QueueId, Map<Name, BTreeSet<LineId>>>,
    /// Lines that a limit on their user stops, until that user gives something back.
    parked: Map<Name, BTreeSet<LineId>>,
    backfill: BTreeMap<QueueId, BTreeSet<LineId>>,
    /// The last queue whose backfill candidates were reviewed.
    reviewed: Option<QueueId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct LineKey {
    queue: QueueId,
    user: Name,
    class: ClassId,
    /// Its applications have run before, and so keep their queue whatever becomes of it.
    established: bool,
}

pub(super) struct Line {
    key: LineKey,
    heads: BTreeMap<Rank, Head>,
    /// This is empty if it could never run as things stand.
    partitions: Partitions,
    /// It has been found to have no right to reserved room.
    backfill: bool,
    /// Those of its partitions in which a limit on its user stops it.
    parked_in: Partitions,
    /// Its place among its queue's lines, while it is listed.
    pub position: Option<Position>,
    pub moved: Time,
    pub attempt: Attempt,
}

/// The first workload of a group.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub app: AppId,
    pub workload: WorkloadId,
}

/// A line's last search for victims.
#[derive(Clone, Copy, Default)]
pub struct Attempt {
    pub not_before: Time,
    /// The planner's version then. While it is the same, only time can make a difference.
    pub version: Option<u64>,
    pub ripens: Option<Time>,
}

impl Line {
    fn is_parked(&self) -> bool {
        !self.parked_in.is_empty()
    }

    /// The partitions in which it can be tried.
    fn open_partitions(&self) -> impl Iterator<Item = PartitionId> {
        let all = self.partitions.iter().copied();
        all.filter(|partition| !self.parked_in.contains(partition))
    }
}

impl Attempt {
    pub fn next_due(&self, version: u64) -> Option<Time> {
        if self.version == Some(version) {
            self.ripens.map(|ripens| ripens.max(self.not_before))
        } else {
            Some(self.not_before)
        }
    }
}

impl Lines {
    /// The line for an application's group, which is most often the `known` one. A new line must
    /// get a head at once.
    pub fn line_for(
        &mut self,
        state: &State,
        app: &App,
        pod_sets: &PodSets,
        traits: Traits,
        known: Option<LineId>,
    ) -> LineId {
        let established = app.started.is_some();
        if let Some(id) = known {
            let key = &self.all[id].key;
            if key.established == established && self.tree.class(key.class).traits == traits {
                return id;
            }
        }
        let key = LineKey {
            queue: app.queue,
            user: app.user.clone(),
            class: self.tree.class_for(pod_sets, traits),
            established,
        };
        if let Some(id) = self.by_key.get(&key) {
            return *id;
        }
        self.tree.count_line(key.class, Sign::Plus);
        let id = self.all.insert(Line {
            partitions: self.eligible_partitions(state, &key),
            key: key.clone(),
            heads: BTreeMap::new(),
            backfill: false,
            parked_in: Partitions::new(),
            position: None,
            moved: state.now(),
            attempt: Attempt::default(),
        });
        Sign::Plus.enter_under(self.by_queue.entry(key.queue).or_default(), &key.user, id);
        self.by_key.insert(key, id);
        id
    }

    pub fn move_head(
        &mut self,
        state: &State,
        from: Option<(LineId, &Rank)>,
        to: Option<(LineId, Rank, Head)>,
    ) {
        if let Some((id, rank)) = from {
            self.all[id].heads.remove(rank);
            // This comes first, since the line that the head moves to may be listed at the very
            // same position.
            if to.as_ref().is_none_or(|(other, ..)| *other != id) {
                self.relist(state, id);
            }
        }
        if let Some((id, rank, head)) = to {
            let line = &mut self.all[id];
            // A newcomer of a higher priority may have a right to reserved room that the others
            // lack.
            let first = line.heads.keys().next();
            let outranks = first.is_some_and(|first| rank.priority < first.priority);
            line.heads.insert(rank, head);
            if outranks && line.backfill {
                self.set_backfill(state, id, false);
            }
            self.relist(state, id);
        }
        if let Some((id, _)) = from.filter(|(id, _)| self.all[*id].heads.is_empty()) {
            self.close(id);
        }
    }

    /// `None` if the line may not run in that partition.
    pub fn first(&self, id: LineId, partition: PartitionId) -> Option<Candidate> {
        let line = self.all.get(id)?;
        if !line.partitions.contains(&partition) {
            return None;
        }
        let (rank, head) = line.heads.first_key_value()?;
        Some(Candidate {
            workload: Some(head.workload),
            app: Some(head.app),
            turn: rank.turn,
            queue: line.key.queue,
            user: line.key.user.clone(),
            class: self.tree.class(line.key.class).clone(),
            partition,
        })
    }

    pub fn own_partition(&self, id: LineId) -> Option<PartitionId> {
        self.all.get(id)?.partitions.first().copied()
    }

    pub fn class_key(&self, id: LineId) -> ClassKey {
        let line = &self.all[id];
        ClassKey {
            class: line.key.class,
            backfill: line.backfill,
        }
    }

    /// In the order of their ranks.
    pub fn apps_in(&self, id: LineId) -> impl Iterator<Item = AppId> {
        self.all[id].heads.values().map(|head| head.app)
    }

    /// The queues that have lines.
    pub fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.by_queue.keys().copied()
    }

    pub fn in_queue(&self, queue: QueueId) -> impl Iterator<Item = LineId> {
        let by_user = self.by_queue.get(&queue).into_iter().flat_map(Map::values);
        by_user.flatten().copied()
    }

    pub fn backfill_in(&self, queue: QueueId) -> impl Iterator<Item = LineId> {
        self.backfill.get(&queue).into_iter().flatten().copied()
    }

    /// The backfill candidates of the next few queues in rotation, and whether any queue is left
    /// after those.
    pub fn next_backfill_lot(&mut self, about: usize) -> (Vec<LineId>, bool) {
        let reviewed = self.reviewed.take();
        let after = reviewed.map_or(Bound::Unbounded, Bound::Excluded);
        let mut lot = Vec::new();
        for (queue, lines) in self.backfill.range((after, Bound::Unbounded)) {
            lot.extend(lines);
            if lot.len() >= about {
                self.reviewed = Some(*queue);
                break;
            }
        }
        (lot, self.reviewed.is_some())
    }

    pub fn note_start(&mut self, state: &State, id: LineId) {
        self.all[id].moved = state.now();
    }

    pub fn set_attempt(&mut self, id: LineId, attempt: Attempt) {
        if let Some(line) = self.all.get_mut(id) {
            line.attempt = attempt;
        }
    }

    pub fn set_backfill(&mut self, state: &State, id: LineId, backfill: bool) {
        self.unlist(state, id);
        self.mark_backfill(id, backfill);
        self.relist(state, id);
    }

    pub fn park(&mut self, state: &State, id: LineId, partition: PartitionId) {
        self.unlist(state, id);
        let line = &mut self.all[id];
        line.parked_in.push(partition);
        Sign::Plus.enter_under(&mut self.parked, &line.key.user, id);
        self.relist(state, id);
    }

    pub fn unpark_user(&mut self, state: &State, user: &Name) {
        for id in self.parked.remove(user).into_iter().flatten() {
            self.unpark(state, id);
        }
    }

    pub fn relist_user(&mut self, state: &State, queue: QueueId, user: &Name) {
        let by_user = self.by_queue.get(&queue);
        let lines = by_user.and_then(|by_user| by_user.get(user));
        for id in Vec::from_iter(lines.into_iter().flatten().copied()) {
            self.relist(state, id);
        }
    }

    /// Works out again where a queue's lines could run, after a change to queues or nodes.
    pub fn judge_again(&mut self, state: &State, queue: QueueId) {
        let mut known = Map::default();
        for id in Vec::from_iter(self.in_queue(queue)) {
            let key = &self.all[id].key;
            let partitions = known.entry((key.class, key.established));
            let partitions = partitions.or_insert_with(|| self.eligible_partitions(state, key));
            if *partitions != self.all[id].partitions {
                self.unlist(state, id);
                self.all[id].partitions.clone_from(partitions);
                self.unpark(state, id);
            }
            self.all[id].attempt = Attempt::default();
        }
    }

    /// Follows a change to what a queue's users are measured against. Lines that are listed move
    /// only if it is `large`.
    pub fn measure_users_again(&mut self, state: &State, queue: QueueId, large: bool) {
        let lines = self.in_queue(queue);
        let due = lines.filter(|id| large || self.all[*id].is_parked());
        for id in Vec::from_iter(due) {
            self.unpark(state, id);
        }
    }

    fn eligible_partitions(&self, state: &State, key: &LineKey) -> Partitions {
        let queue = &state.usages()[key.queue].queue;
        let pod_sets = &self.tree.class(key.class).pod_sets;
        eligibility::of_accepted(state, queue, pod_sets, key.established).unwrap_or_default()
    }

    fn unpark(&mut self, state: &State, id: LineId) {
        if self.all[id].is_parked() {
            self.unlist(state, id);
            let line = &mut self.all[id];
            line.parked_in.clear();
            Sign::Minus.enter_under(&mut self.parked, &line.key.user, id);
        }
        self.relist(state, id);
    }

    fn mark_backfill(&mut self, id: LineId, backfill: bool) {
        let line = &mut self.all[id];
        if std::mem::replace(&mut line.backfill, backfill) == backfill {
            return;
        }
        let in_queue = self.backfill.entry(line.key.queue).or_default();
        let sign = if backfill { Sign::Plus } else { Sign::Minus };
        sign.enter(in_queue, id);
        if in_queue.is_empty() {
            self.backfill.remove(&line.key.queue);
        }
    }

    /// The line must be empty, and so unlisted.
    fn close(&mut self, id: LineId) {
        self.mark_backfill(id, false);
        let Some(Line { key, parked_in, .. }) = self.all.remove(id) else {
            return;
        };
        self.by_key.remove(&key);
        let by_user = self.by_queue.entry(key.queue).or_default();
        Sign::Minus.enter_under(by_user, &key.user, id);
        if by_user.is_empty() {
            self.by_queue.remove(&key.queue);
        }
        if !parked_in.is_empty() {
            Sign::Minus.enter_under(&mut self.parked, &key.user, id);
        }
        self.tree.count_line(key.class, Sign::Minus);
    }

    /// Lists a line at its right position, or takes it off if it cannot be tried.
    fn relist(&mut self, state: &State, id: LineId) {
        let line = &self.all[id];
        let first = line.heads.keys().next();
        let (Some(rank), Some(_)) = (first, line.open_partitions().next()) else {
            return self.unlist(state, id);
        };
        let own = line.partitions[0];
        let charge = &self.tree.class(line.key.class).charge;
        let excess = order::excess(state, line.key.queue, own, &line.key.user, charge);
        let listed = line.position.as_ref();
        if listed.is_some_and(|listed| listed.excess == excess && listed.rank == *rank) {
            return;
        }
        let position = Position {
            excess,
            rank: rank.clone(),
        };
        let class = self.class_key(id);
        let line = &mut self.all[id];
        let queue = line.key.queue;
        let before = line.position.as_ref();
        for partition in line.open_partitions() {
            let position = position.clone();
            self.tree
                .list(state, queue, partition, before, position, (id, class));
        }
        line.position = Some(position);
    }

    fn unlist(&mut self, state: &State, id: LineId) {
        let line = &mut self.all[id];
        let Some(position) = line.position.take() else {
            return;
        };
        let queue = line.key.queue;
        for partition in line.open_partitions() {
            self.tree.unlist(state, queue, partition, &position);
        }
    }
}

impl Index<LineId> for Lines {
    type Output = Line;

    fn index(&self, id: LineId) -> &Line {
        &self.all[id]
    }
}
