//! The active and the inadmissible classes at each queue. The walk from root meets only classes
//! that are active at every level, so a backlog that cannot start costs nothing.

mod walks;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use slotmap::{SecondaryMap, SlotMap};
use smallvec::SmallVec;

use super::{
    LineId,
    inadmissible::{Inadmissible, InadmissibleClasses, Shortage, Wake},
};
use crate::{
    Map,
    nodes::PartitionId,
    resources::{Amounts, Resource},
    scheduler::{
        policy::{
            Class, Traits, headroom,
            order::{Need, Position},
        },
        state::{PodSets, QueueId, Sign, State},
    },
};

slotmap::new_key_type! { pub struct ClassId; }

/// A class's backfill candidates are apart from its other lines, so that blocking the first does
/// not hide the second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassKey {
    pub class: ClassId,
    pub backfill: bool,
}

#[derive(Default)]
pub(super) struct Tree {
    /// Each class, with how many lines it has.
    classes: SlotMap<ClassId, (Arc<Class>, usize)>,
    class_ids: Map<(PodSets, Traits), ClassId>,
    levels: SecondaryMap<QueueId, SmallVec<Level, 1>>,
    /// Where some class may be waiting for the drivers' share.
    with_blocked_drivers: BTreeSet<(QueueId, PartitionId)>,
    starts: u64,
    /// This stays empty. It stands in for a queue under which nothing has ever waited.
    none_inadmissible: InadmissibleClasses,
}

/// One queue in one partition.
#[derive(Default)]
struct Level {
    lines: BTreeMap<Position, (LineId, ClassKey)>,
    /// How many of its own lines, and of its children, offer each class.
    offered: Map<ClassKey, usize>,
    active: BTreeSet<ClassKey>,
    inadmissible: InadmissibleClasses,
    /// The children with an active class. One that has a guarantee is here twice, the second time
    /// for other demand.
    children: BTreeMap<Need, QueueId>,
    /// This queue's keys among its parent's children.
    needs: SmallVec<Need, 2>,
    /// When it last started something, counted in starts.
    served: u64,
    /// Its guarantee when its users were last put in order.
    ordered_under: Amounts,
}

impl Tree {
    pub fn class(&self, id: ClassId) -> &Arc<Class> {
        &self.classes[id].0
    }

    /// A new class must get a line at once.
    pub fn class_for(&mut self, pod_sets: &PodSets, traits: Traits) -> ClassId {
        let entry = self.class_ids.entry((pod_sets.clone(), traits));
        *entry.or_insert_with(|| {
            let class = Arc::new(Class::new(pod_sets.clone(), traits));
            self.classes.insert((class, 0))
        })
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
        let level = self.level_mut(state, queue, partition);
        if let Some((_, class)) = level.lines.remove(position) {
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
        let parent = state.usages()[queue].parent();
        let Some((level, parent)) = self.level(queue, partition).zip(parent) else {
            return;
        };
        let mut needs = SmallVec::new();
        if !level.active.is_empty() {
            let guarantee = &state.usages().of(queue, partition).guarantee;
            if guarantee.asked().next().is_some() {
                needs.push(Need::guaranteed(state, queue, partition, level.served));
            }
            needs.push(Need::unguaranteed(state, queue, partition, level.served));
        }
        if needs == level.needs {
            return;
        }
        let level = self.level_mut(state, queue, partition);
        let before = std::mem::replace(&mut level.needs, needs.clone());
        let siblings = &mut self.level_mut(state, parent, partition).children;
        for need in &before {
            siblings.remove(need);
        }
        siblings.extend(needs.into_iter().map(|need| (need, queue)));
    }

    /// Whether a guarantee of the queue has moved by a percent or more since this last said so. One
    /// node more or less in a large cluster is not worth a pass over every user.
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
        let was_active = !level.inadmissible.remove(class);
        level.inadmissible.insert(class, inadmissible);
        if was_active {
            self.set_active(state, queue, partition, class, Sign::Minus);
        }
    }

    pub fn inadmissible(&self, queue: QueueId, partition: PartitionId) -> &InadmissibleClasses {
        let level = self.level(queue, partition);
        level.map_or(&self.none_inadmissible, |level| &level.inadmissible)
    }

    pub fn forget_turn(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
    ) {
        let level = self.level_mut(state, queue, partition);
        level.inadmissible.forget_turn(class);
    }

    pub fn activate(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        classes: Vec<ClassKey>,
    ) {
        for class in classes {
            let level = self.level_mut(state, queue, partition);
            if level.inadmissible.remove(class) {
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
        let inadmissible = self.inadmissible(queue, partition);
        let classes = inadmissible.awaiting(condition).collect();
        self.activate(state, queue, partition, classes);
    }

    pub fn wake_class(
        &mut self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: &Class,
    ) {
        if let Some(&class) = self.class_ids.get(&(class.pod_sets.clone(), class.traits)) {
            let keys = [false, true].map(|backfill| ClassKey { class, backfill });
            self.activate(state, queue, partition, keys.into());
        }
    }

    pub fn wake_all(&mut self, state: &State, queue: QueueId, partition: PartitionId) {
        let classes = self.inadmissible(queue, partition).all().collect();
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
        let inadmissible = self.inadmissible(queue, partition);
        let classes = inadmissible.lacking_within(Shortage::Headroom, headroom);
        self.activate(state, queue, partition, classes.collect());

        let usage = &state.usages()[queue];
        let most_apps = usage.queue.spec.apps.max_running;
        if most_apps.is_some_and(|most| usage.running_apps < most) {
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
            (Sign::Minus, 0) => !level.inadmissible.remove(class),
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
}
