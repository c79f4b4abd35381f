//! The active and the inadmissible classes at each queue. The walk from root meets only classes that are active at
//! every level, so a backlog that cannot start costs nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use slotmap::{SecondaryMap, SlotMap};
use smallvec::SmallVec;

use super::LineId;
use crate::{
    Map,
    nodes::{NodeSet, PartitionId},
    resources::{Amounts, Resource},
    scheduler::{
        policy::{
            Class, Traits, headroom,
            order::{Need, Position, covers},
        },
        state::{PodSets, QueueId, Sign, State, Tag, Turn},
    },
};

slotmap::new_key_type! { pub struct ClassId; }

/// A class's backfill candidates are apart from its other lines, so that blocking the first does not hide the second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ClassKey {
    pub class: ClassId,
    pub backfill: bool,
}

/// Why a class is not tried, and what would make it worth trying again.
pub(super) struct Inadmissible {
    pub lack: Option<Lack>,
    pub wakes: Vec<Wake>,
    /// The nodes that it could use, if it lacks room on them.
    pub nodes: NodeSet,
    /// That of the workload that was tried, unless a reservation is to blame, in which case it gets none itself.
    pub turn: Option<Turn>,
    /// When it was blocked, on the clock of the vacancies.
    pub since: u64,
}

pub(super) struct Lack {
    pub of: Shortage,
    pub resource: Resource,
    pub amount: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shortage {
    Headroom,
    NodeRoom,
}

/// The wake conditions that are not an amount of room.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Wake {
    AppEnds,
    DriverShare,
    ReservationEnds,
    NodeChanges,
    /// Pods with this tag come, go or move.
    Tag(Tag),
}

#[derive(Default)]
pub(super) struct Tree {
    /// Each class, with how many lines it has.
    classes: SlotMap<ClassId, (Arc<Class>, usize)>,
    class_ids: Map<(PodSets, Traits), ClassId>,
    levels: SecondaryMap<QueueId, SmallVec<[Level; 1]>>,
    /// Where some class may be waiting for the drivers' share.
    with_blocked_drivers: BTreeSet<(QueueId, PartitionId)>,
    starts: u64,
}

/// One queue in one partition.
#[derive(Default)]
struct Level {
    lines: BTreeMap<Position, (LineId, ClassKey)>,
    /// How many of its own lines, and of its children, offer each class.
    offered: Map<ClassKey, usize>,
    active: BTreeSet<ClassKey>,
    inadmissible: Map<ClassKey, Inadmissible>,
    lacks: Vec<Lacking>,
    by_wake: Map<Wake, BTreeSet<ClassKey>>,
    /// The children with an active class. One that has a guarantee is here twice, the second time for other demand.
    children: BTreeMap<Need, QueueId>,
    /// This queue's keys among its parent's children.
    needs: SmallVec<[Need; 2]>,
    /// When it last started something, counted in starts.
    served: u64,
    /// Its guarantee when its users were last put in order.
    ordered_under: Amounts,
}

/// The inadmissible classes that lack one resource in one way.
struct Lacking {
    of: Shortage,
    resource: Resource,
    by_amount: BTreeSet<(u64, ClassKey)>,
    by_turn: BTreeSet<(Turn, ClassKey)>,
}

/// One step of a walk: what is active there, and the guarantee that a class must have a part in, if any.
#[derive(Clone, Copy)]
struct Step<'a> {
    active: &'a BTreeSet<ClassKey>,
    guarantee: Option<&'a Amounts>,
}

type Path<'a> = SmallVec<[Step<'a>; 8]>;

impl Tree {
    pub fn class(&self, id: ClassId) -> &Arc<Class> {
        &self.classes[id].0
    }

    /// A new class must get a line at once.
    pub fn class_for(&mut self, pod_sets: &PodSets, traits: Traits) -> ClassId {
        let new_class = || {
            self.classes
                .insert((Arc::new(Class::new(pod_sets.clone(), traits)), 0))
        };
        *self
            .class_ids
            .entry((pod_sets.clone(), traits))
            .or_insert_with(new_class)
    }

    pub fn count_line(&mut self, id: ClassId, sign: Sign) {
        let (class, lines) = &mut self.classes[id];
        sign.count(lines);
        if *lines == 0 {
            self.class_ids
                .remove(&(class.pod_sets.clone(), class.traits));
            self.classes.remove(id);
        }
    }

    /// Lists a line, or moves it from where it was `before`.
    pub fn list(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        before: Option<&Position>,
        position: Position,
        line: (LineId, ClassKey),
    ) {
        let lines = &mut self.level_mut(state, queue, partition).lines;
        if let Some(before) = before {
            lines.remove(before);
        }
        lines.insert(position, line);
        if before.is_none() {
            self.offer(state, queue, partition, line.1, Sign::Plus);
        }
    }

    pub fn unlist(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        position: &Position,
    ) {
        if let Some((_, class)) = self
            .level_mut(state, queue, partition)
            .lines
            .remove(position)
        {
            self.offer(state, queue, partition, class, Sign::Minus);
        }
    }

    pub fn served(&self, queue: QueueId, partition: PartitionId) -> u64 {
        self.level(queue, partition).map_or(0, |level| level.served)
    }

    pub fn note_served(&mut self, state: &State, queue: QueueId, partition: PartitionId) {
        self.starts += 1;
        for queue in &state.usages()[queue].ancestors {
            self.level_mut(state, *queue, partition).served = self.starts;
        }
    }

    /// Moves a queue to its right place among its parent's children.
    pub fn reposition(&mut self, state: &State, queue: QueueId, partition: PartitionId) {
        let Some((level, parent)) = self
            .level(queue, partition)
            .zip(state.usages()[queue].parent())
        else {
            return;
        };
        let mut needs = SmallVec::new();
        if !level.active.is_empty() {
            if state
                .usages()
                .of(queue, partition)
                .guarantee
                .asked()
                .next()
                .is_some()
            {
                needs.push(Need::guaranteed(state, queue, partition, level.served));
            }
            needs.push(Need::unguaranteed(state, queue, partition, level.served));
        }
        if needs == level.needs {
            return;
        }
        let before = std::mem::replace(
            &mut self.level_mut(state, queue, partition).needs,
            needs.clone(),
        );
        let siblings = &mut self.level_mut(state, parent, partition).children;
        for need in &before {
            siblings.remove(need);
        }
        siblings.extend(needs.into_iter().map(|need| (need, queue)));
    }

    /// Whether a guarantee of the queue has moved by a percent or more since this last said so. One node more or less
    /// in a large cluster is not worth a pass over every user.
    pub fn take_drift(&mut self, state: &State, queue: QueueId) -> bool {
        let mut drifted = false;
        for (partition, usage) in state.usages()[queue].partitions.iter().enumerate() {
            let before = &mut self.level_mut(state, queue, partition).ordered_under;
            let is_far = usage.guarantee.max(before).iter().any(|(resource, most)| {
                usage.guarantee.get(resource).abs_diff(before.get(resource)) > most / 100
            });
            if is_far {
                before.clone_from(&usage.guarantee);
                drifted = true;
            }
        }
        drifted
    }

    /// The first line, in fair order, whose class is active all the way up.
    pub fn next_line(&self, state: &State, partition: PartitionId) -> Option<LineId> {
        let root = state.usages().root();
        let active = &self.level(root, partition)?.active;
        if active.is_empty() {
            return None;
        }
        self.descend(state, root, partition, active)
    }

    /// The first line under `queue` of a class that is inadmissible there.
    pub fn first_line_of(
        &self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
    ) -> Option<LineId> {
        self.descend(state, queue, partition, &BTreeSet::from([class]))
    }

    /// The class of the first line, in fair order, that is active below root and that `wanted` picks.
    pub fn search(
        &self,
        state: &State,
        partition: PartitionId,
        wanted: &impl Fn(ClassKey) -> bool,
    ) -> Option<ClassKey> {
        self.search_under(
            state,
            state.usages().root(),
            partition,
            wanted,
            &mut Path::new(),
        )
    }

    pub fn set_inadmissible(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
        inadmissible: Inadmissible,
    ) {
        if inadmissible.wakes.contains(&Wake::DriverShare) {
            self.with_blocked_drivers.insert((queue, partition));
        }
        let level = self.level_mut(state, queue, partition);
        let was_active = !level.readmit(class);
        level.enter_inadmissible(class, &inadmissible, Sign::Plus);
        level.inadmissible.insert(class, inadmissible);
        if was_active {
            self.set_active(state, queue, partition, class, Sign::Minus);
        }
    }

    pub fn inadmissible(
        &self,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
    ) -> Option<&Inadmissible> {
        self.level(queue, partition)?.inadmissible.get(&class)
    }

    /// The classes that lack `resource` at this queue with no reservation to blame, in turn.
    pub fn blocked_by_turn(
        &self,
        queue: QueueId,
        partition: PartitionId,
        resource: &Resource,
    ) -> impl Iterator<Item = ClassKey> {
        let lacks = self
            .level(queue, partition)
            .into_iter()
            .flat_map(|level| &level.lacks);
        let of_resource = lacks.filter(move |lacking| lacking.resource == *resource);
        of_resource
            .flat_map(|lacking| &lacking.by_turn)
            .map(|(_, class)| *class)
    }

    /// The classes that lack no more at this queue than `room` gives.
    pub fn lacking_within(
        &self,
        queue: QueueId,
        partition: PartitionId,
        of: Shortage,
        room: impl Fn(&Resource) -> u64,
    ) -> impl Iterator<Item = ClassKey> {
        let lacks = self
            .level(queue, partition)
            .into_iter()
            .flat_map(|level| &level.lacks);
        let lacks = lacks.filter(move |lacking| lacking.of == of && !lacking.by_amount.is_empty());
        lacks.flat_map(move |lacking| {
            let room = room(&lacking.resource);
            let within = lacking
                .by_amount
                .iter()
                .take_while(move |(amount, _)| *amount <= room);
            within.map(|(_, class)| *class)
        })
    }

    pub fn activate(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        classes: Vec<ClassKey>,
    ) {
        for class in classes {
            if self.level_mut(state, queue, partition).readmit(class) {
                self.set_active(state, queue, partition, class, Sign::Plus);
            }
        }
    }

    pub fn wake(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        condition: &Wake,
    ) {
        let waiting = self
            .level(queue, partition)
            .and_then(|level| level.by_wake.get(condition));
        let classes = waiting.into_iter().flatten().copied().collect();
        self.activate(state, queue, partition, classes);
    }

    pub fn wake_all(&mut self, state: &State, queue: QueueId, partition: PartitionId) {
        let level = self.level(queue, partition).into_iter();
        let classes = level
            .flat_map(|level| level.inadmissible.keys())
            .copied()
            .collect();
        self.activate(state, queue, partition, classes);
    }

    pub fn wake_drivers(&mut self, state: &State) {
        for (queue, partition) in std::mem::take(&mut self.with_blocked_drivers) {
            self.wake(state, queue, partition, &Wake::DriverShare);
        }
    }

    /// Wakes what fits under the queue's own limits now.
    pub fn wake_within_limits(&mut self, state: &State, queue: QueueId, partition: PartitionId) {
        let headroom = |resource: &Resource| {
            // Where a queue's first pod always passes, there is no limit once it is idle.
            headroom::headroom(state, queue, partition, resource)
                .map_or(u64::MAX, |room| room.amount)
        };
        let classes = self
            .lacking_within(queue, partition, Shortage::Headroom, headroom)
            .collect();
        self.activate(state, queue, partition, classes);
        let usage = &state.usages()[queue];
        if usage
            .queue
            .spec
            .apps
            .max_running
            .is_some_and(|most| usage.running_apps < most)
        {
            for partition in 0..usage.partitions.len() {
                self.wake(state, queue, partition, &Wake::AppEnds);
            }
        }
    }

    fn level(&self, queue: QueueId, partition: PartitionId) -> Option<&Level> {
        self.levels.get(queue)?.get(partition)
    }

    fn level_mut(&mut self, state: &State, queue: QueueId, partition: PartitionId) -> &mut Level {
        if !self.levels.contains_key(queue) {
            let levels = state.nodes().partitions.iter().map(|_| Level::default());
            self.levels.insert(queue, levels.collect());
        }
        &mut self.levels[queue][partition]
    }

    /// Counts one more, or one fewer, of the queue's lines and children as offering the class.
    fn offer(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
        sign: Sign,
    ) {
        let level = self.level_mut(state, queue, partition);
        let changes_activity = match (sign, sign.tally(&mut level.offered, &class)) {
            (Sign::Plus, 1) => true,
            (Sign::Minus, 0) => !level.readmit(class),
            _ => false,
        };
        if changes_activity {
            self.set_active(state, queue, partition, class, sign);
        }
    }

    fn set_active(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
        sign: Sign,
    ) {
        let active = &mut self.level_mut(state, queue, partition).active;
        let was_empty = active.is_empty();
        sign.enter(active, class);
        if was_empty != active.is_empty() {
            self.reposition(state, queue, partition);
        }
        if let Some(parent) = state.usages()[queue].parent() {
            self.offer(state, parent, partition, class, sign);
        }
    }

    /// The first line under `queue`, in fair order, that has one of `classes`.
    fn descend(
        &self,
        state: &State,
        mut queue: QueueId,
        partition: PartitionId,
        classes: &BTreeSet<ClassKey>,
    ) -> Option<LineId> {
        let mut path: Path = smallvec::smallvec![Step {
            active: classes,
            guarantee: None,
        }];
        loop {
            let level = self.level(queue, partition)?;
            let mut lines = level.lines.values();
            if let Some((line, _)) = lines.find(|(_, class)| self.passes(*class, &path)) {
                return Some(*line);
            }
            (queue, _) = self.children(state, level, partition).find(|(_, step)| {
                path.push(*step);
                let fewest = path
                    .iter()
                    .map(|step| step.active)
                    .min_by_key(|active| active.len());
                let is_viable = fewest
                    .into_iter()
                    .flatten()
                    .any(|class| self.passes(*class, &path));
                if !is_viable {
                    path.pop();
                }
                is_viable
            })?;
        }
    }

    fn search_under<'a>(
        &'a self,
        state: &'a State,
        queue: QueueId,
        partition: PartitionId,
        wanted: &impl Fn(ClassKey) -> bool,
        path: &mut Path<'a>,
    ) -> Option<ClassKey> {
        let level = self.level(queue, partition)?;
        let mut own = level.lines.values().map(|(_, class)| *class);
        own.find(|class| wanted(*class) && self.passes(*class, path))
            .or_else(|| {
                self.children(state, level, partition)
                    .find_map(|(child, step)| {
                        path.push(step);
                        let found = self.search_under(state, child, partition, wanted, path);
                        path.pop();
                        found
                    })
            })
    }

    /// In the order in which they are served.
    fn children<'a>(
        &'a self,
        state: &'a State,
        level: &'a Level,
        partition: PartitionId,
    ) -> impl Iterator<Item = (QueueId, Step<'a>)> {
        level.children.iter().map(move |(need, &child)| {
            let step = Step {
                active: &self.levels[child][partition].active,
                guarantee: (!need.unguaranteed)
                    .then(|| &state.usages().of(child, partition).guarantee),
            };
            (child, step)
        })
    }

    fn passes(&self, class: ClassKey, path: &[Step]) -> bool {
        path.iter().all(|step| step.active.contains(&class)) && {
            let charge = &self.class(class.class).charge;
            let mut guarantees = path.iter().filter_map(|step| step.guarantee);
            guarantees.all(|guarantee| covers(guarantee, charge))
        }
    }
}

impl Level {
    /// Forgets that the class is inadmissible. Returns whether it was.
    fn readmit(&mut self, class: ClassKey) -> bool {
        let Some(inadmissible) = self.inadmissible.remove(&class) else {
            return false;
        };
        self.enter_inadmissible(class, &inadmissible, Sign::Minus);
        true
    }

    fn enter_inadmissible(&mut self, class: ClassKey, inadmissible: &Inadmissible, sign: Sign) {
        for wake in &inadmissible.wakes {
            sign.enter_under(&mut self.by_wake, wake, class);
        }
        let Some(lack) = &inadmissible.lack else {
            return;
        };
        let is_its = |lacking: &Lacking| lacking.of == lack.of && lacking.resource == lack.resource;
        let index = self.lacks.iter().position(is_its).unwrap_or_else(|| {
            self.lacks.push(Lacking {
                of: lack.of,
                resource: lack.resource.clone(),
                by_amount: BTreeSet::new(),
                by_turn: BTreeSet::new(),
            });
            self.lacks.len() - 1
        });
        let lacking = &mut self.lacks[index];
        sign.enter(&mut lacking.by_amount, (lack.amount, class));
        if let Some(turn) = inadmissible.turn {
            sign.enter(&mut lacking.by_turn, (turn, class));
        }
    }
}
