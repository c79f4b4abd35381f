//! What each queue holds and waits for. Usage follows paths rather than Queue objects, so editing
//! or deleting a queue moves no charge.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Index,
    sync::Arc,
};

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::{Allocation, AppId, Shape, Sign};
use crate::{
    Map, Name,
    nodes::PartitionId,
    queues::{Queue, Tree, path},
    resources::{Amounts, Resource},
    time::Time,
};

slotmap::new_key_type! { pub struct QueueId; }

/// The usage of root, of every declared queue, and of every other queue that has applications.
pub struct Usages {
    queues: SlotMap<QueueId, QueueUsage>,
    by_path: Map<Name, QueueId>,
    root: QueueId,
}

/// Counts cover descendants too, except where they say "own".
pub struct QueueUsage {
    pub queue: Arc<Queue>,
    /// This queue, and then each ancestor up to root.
    pub ancestors: SmallVec<QueueId, 4>,
    /// In name order, which is the order in which leftover units are handed out.
    pub children: Vec<QueueId>,
    pub partitions: SmallVec<PartitionUsage, 1>,
    pub apps: usize,
    pub running_apps: usize,
    pub running_apps_by_user: Map<Name, usize>,
    pub running_pods: usize,
    pub waiting_pods: usize,
    pub own_apps: BTreeSet<AppId>,
    pub own_started: BTreeSet<(Time, AppId)>,
    /// How many allocations have each priority.
    pub own_priorities: BTreeMap<i32, usize>,
    /// How many pods and slots of each shape wait, and how many of each user.
    pub own_pending: Map<Shape, usize>,
    pub own_pending_by_user: Map<Name, usize>,
    /// Whether its status may differ from the last one taken.
    changed: bool,
}

/// One queue in one partition.
#[derive(Default)]
pub struct PartitionUsage {
    pub guarantee: Amounts,
    /// The guarantee that it would have if every pool were full. User limits are multiples of this.
    pub user_base: Amounts,
    /// The resources in which it and its siblings ask for more than their parent is guaranteed.
    pub overcommitted: Vec<Resource>,
    pub total: Usage,
    pub own_users: Map<Name, Usage>,
}

/// A sum of allocations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub used: Amounts,
    /// Each of these three is a part of `used`.
    pub terminating: Amounts,
    pub without_node: Amounts,
    pub by_drivers: Amounts,
    pub allocations: usize,
    pub drivers: usize,
}

impl Usage {
    const NONE: &'static Usage = &Usage {
        used: Amounts::new(),
        terminating: Amounts::new(),
        without_node: Amounts::new(),
        by_drivers: Amounts::new(),
        allocations: 0,
        drivers: 0,
    };

    /// What is used and not on its way out.
    pub fn staying(&self, resource: &Resource) -> u64 {
        let terminating = self.terminating.get(resource);
        self.used.get(resource).saturating_sub(terminating)
    }

    pub(super) fn enter(&mut self, allocation: &Allocation, sign: Sign) {
        let charge = allocation.charge();
        sign.sum(&mut self.used, charge);
        sign.count(&mut self.allocations);
        if allocation.terminating {
            sign.sum(&mut self.terminating, charge);
        }
        if allocation.node.is_none() {
            sign.sum(&mut self.without_node, charge);
        }
        if allocation.is_driver() {
            sign.sum(&mut self.by_drivers, charge);
            sign.count(&mut self.drivers);
        }
    }
}

impl PartitionUsage {
    pub fn user(&self, user: &str) -> &Usage {
        self.own_users.get(user).unwrap_or(Usage::NONE)
    }

    /// Whether the queue would still be within its guarantee with `more`.
    pub fn guarantees(&self, more: &Amounts) -> bool {
        more.asked().all(|(resource, amount)| {
            self.total.staying(resource).saturating_add(amount) <= self.guarantee.get(resource)
        })
    }
}

impl QueueUsage {
    fn new(queue: Arc<Queue>, ancestors: SmallVec<QueueId, 4>, partitions: usize) -> Self {
        QueueUsage {
            queue,
            ancestors,
            children: Vec::new(),
            partitions: (0..partitions).map(|_| PartitionUsage::default()).collect(),
            apps: 0,
            running_apps: 0,
            running_apps_by_user: Map::default(),
            running_pods: 0,
            waiting_pods: 0,
            own_apps: BTreeSet::new(),
            own_started: BTreeSet::new(),
            own_priorities: BTreeMap::new(),
            own_pending: Map::default(),
            own_pending_by_user: Map::default(),
            changed: true,
        }
    }

    pub fn parent(&self) -> Option<QueueId> {
        self.ancestors.get(1).copied()
    }
}

impl Default for Usages {
    fn default() -> Self {
        let mut queues = SlotMap::with_key();
        let root = Tree::default().root;
        let root = queues.insert_with_key(|id| QueueUsage::new(root, SmallVec::from([id]), 1));
        Usages {
            queues,
            by_path: [(path::ROOT.into(), root)].into_iter().collect(),
            root,
        }
    }
}

impl Usages {
    pub fn root(&self) -> QueueId {
        self.root
    }

    pub fn find(&self, path: &str) -> Option<QueueId> {
        self.by_path.get(path).copied()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (QueueId, &QueueUsage)> {
        self.queues.iter()
    }

    pub fn of(&self, queue: QueueId, partition: PartitionId) -> &PartitionUsage {
        &self[queue].partitions[partition]
    }

    /// What a queue holds, over all partitions.
    pub fn used_in(&self, path: &str) -> Amounts {
        self.sum(path, |usage| &usage.total.used)
    }

    /// A queue's guarantee, over all partitions.
    pub fn guarantee_of(&self, path: &str) -> Amounts {
        self.sum(path, |usage| &usage.guarantee)
    }

    /// `top` and everything under it, parents first.
    pub fn subtree(&self, top: QueueId) -> Vec<QueueId> {
        let mut all = vec![top];
        let mut next = 0;
        while let Some(id) = all.get(next) {
            all.extend(&self[*id].children);
            next += 1;
        }
        all
    }

    /// `from` and those of its ancestors that `other` does not share. The last is where their paths
    /// part.
    pub fn apart(&self, from: QueueId, other: QueueId) -> &[QueueId] {
        let own = &self[from].ancestors;
        let pairs = own.iter().rev().zip(self[other].ancestors.iter().rev());
        let shared = pairs.take_while(|(own, other)| own == other).count();
        &own[..own.len() - shared]
    }

    /// The usage of `path`, which is begun, with its ancestors', if there is none.
    pub(super) fn open(&mut self, path: &str, tree: &Tree) -> QueueId {
        if let Some(id) = self.find(path) {
            return id;
        }
        let parent = self.open(path::parent(path).unwrap_or(path::ROOT), tree);
        let above = self[parent].ancestors.clone();
        let partitions = self[parent].partitions.len();
        let id = self.queues.insert_with_key(|id| {
            let ancestors = [id].into_iter().chain(above).collect();
            QueueUsage::new(tree.queue(path), ancestors, partitions)
        });
        let siblings = &self[parent].children;
        let place = siblings.partition_point(|child| self[*child].queue.path.as_str() < path);
        self.queues[parent].children.insert(place, id);
        self.by_path.insert(path.into(), id);
        id
    }

    /// Drops the usage of the queues that have neither an object nor an application.
    pub(super) fn close_unused(&mut self) {
        for id in self.subtree(self.root).into_iter().rev() {
            let usage = &self[id];
            let unused = usage.apps == 0 && usage.children.is_empty() && !usage.queue.is_declared();
            if unused && let Some(parent) = usage.parent() {
                self.by_path.remove(&self.queues[id].queue.path);
                self.queues.remove(id);
                self.queues[parent].children.retain(|child| *child != id);
            }
        }
    }

    /// Points every usage at its queue in a new tree, and begins one for each new queue.
    pub(super) fn follow(&mut self, tree: &Tree) {
        for usage in self.queues.values_mut() {
            usage.queue = tree.queue(&usage.queue.path);
        }
        for queue in tree.iter() {
            self.open(&queue.path, tree);
        }
    }

    /// Nothing may be charged when this is called.
    pub(super) fn set_partitions(&mut self, count: usize) {
        for usage in self.queues.values_mut() {
            usage.partitions = (0..count).map(|_| PartitionUsage::default()).collect();
        }
    }

    pub(super) fn get_mut(&mut self, id: QueueId) -> &mut QueueUsage {
        let usage = &mut self.queues[id];
        usage.changed = true;
        usage
    }

    /// Applies `change` to a queue and to each of its ancestors.
    pub(super) fn upward(&mut self, id: QueueId, mut change: impl FnMut(&mut QueueUsage)) {
        let mut next = Some(id);
        while let Some(id) = next {
            let usage = self.get_mut(id);
            change(usage);
            next = usage.parent();
        }
    }

    /// Counts so many pods or slots that wait.
    pub(super) fn enter_pending(
        &mut self,
        queue: QueueId,
        user: &Name,
        shape: &Shape,
        count: usize,
        sign: Sign,
    ) {
        let usage = &mut self.queues[queue];
        sign.tally_by(&mut usage.own_pending, shape, count);
        sign.tally_by(&mut usage.own_pending_by_user, user, count);
        self.upward(queue, |_| {});
    }

    pub(super) fn touch(&mut self, path: &str) {
        if let Some(id) = self.find(path) {
            self.get_mut(id);
        }
    }

    pub(super) fn take_changed(&mut self) -> Vec<Name> {
        let mut paths = Vec::new();
        for usage in self.queues.values_mut().filter(|usage| usage.changed) {
            usage.changed = false;
            paths.push(usage.queue.path.clone());
        }
        paths
    }

    fn sum(&self, path: &str, part: impl Fn(&PartitionUsage) -> &Amounts) -> Amounts {
        let queue = self.find(path).into_iter();
        let partitions = queue.flat_map(|id| &self[id].partitions);
        partitions.fold(Amounts::default(), |sum, usage| sum.plus(part(usage)))
    }
}

impl Index<QueueId> for Usages {
    type Output = QueueUsage;

    fn index(&self, id: QueueId) -> &QueueUsage {
        &self.queues[id]
    }
}
