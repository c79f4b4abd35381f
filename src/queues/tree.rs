//! The tree, built from the declared queues in whatever order they came.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{Capacities, ClusterSettings, NodeChoice, Ordering, QueueSpec, Reclaim, path};
use crate::{
    Map, Name,
    resources::{Fraction, Resource, ResourceTypes},
};

pub const MAX_QUEUES: usize = 20_000;

pub struct Tree {
    pub cluster: ClusterSettings,
    pub root: Arc<Queue>,
    queues: BTreeMap<Name, Arc<Queue>>,
    /// Leaf names and aliases, with every queue that answers to each.
    short_names: Map<Name, Vec<Name>>,
}

pub struct Queue {
    pub path: Name,
    pub parent: Option<Arc<Queue>>,
    pub children: Vec<Name>,
    pub spec: Arc<QueueSpec>,
    pub standing: Standing,
    /// Partitions that it or a descendant lists: a parent needs no settings to pass a partition
    /// down.
    listed_below: BTreeSet<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Sound,
    /// This queue, or the ancestor named, could not be read.
    Invalid {
        queue: Name,
        error: String,
    },
    /// The ancestor named has no object.
    Orphaned {
        missing: Name,
    },
    /// It has no object, but its parent will create one.
    AutoCreatable,
    /// It has no object. Applications that started in it carry on under its ancestors' limits.
    Missing,
}

impl Default for Tree {
    fn default() -> Self {
        Tree::new(&BTreeMap::new(), &ResourceTypes::default())
    }
}

impl Tree {
    pub fn new(
        declared: &BTreeMap<Name, Result<Arc<QueueSpec>, String>>,
        types: &ResourceTypes,
    ) -> Self {
        let mut children: Map<&str, Vec<Name>> = Map::default();
        let mut listed: Map<&str, BTreeSet<Name>> = Map::default();
        for (name, spec) in declared {
            if let Some(parent) = path::parent(name) {
                children.entry(parent).or_default().push(name.clone());
            }
            for partition in spec.iter().flat_map(|spec| spec.partitions.keys()) {
                for ancestor in
                    std::iter::successors(Some(name.as_str()), |name| path::parent(name))
                {
                    listed
                        .entry(ancestor)
                        .or_default()
                        .insert(partition.clone());
                }
            }
        }
        let surplus = surplus(declared);
        let mut build = |name: &Name, parent: Option<Arc<Queue>>| {
            let (spec, standing) = match declared.get(name) {
                _ if surplus.contains(name) => (
                    Arc::default(),
                    Err(format!(
                        "a cluster may have {MAX_QUEUES} queues, and that many are older"
                    )),
                ),
                None => (Arc::default(), Ok(())),
                Some(Ok(spec)) if types.0.is_empty() => (spec.clone(), Ok(())),
                Some(Ok(spec)) => (Arc::new(QueueSpec::clone(spec).canonical(types)), Ok(())),
                Some(Err(error)) => (Arc::default(), Err(error.clone())),
            };
            let standing = match (standing, &parent) {
                (Err(error), _) => Standing::Invalid {
                    queue: name.clone(),
                    error,
                },
                (Ok(()), Some(parent)) if parent.is_declared() => parent.standing.clone(),
                (Ok(()), Some(parent)) => Standing::Orphaned {
                    missing: parent.path.clone(),
                },
                (Ok(()), None) => Standing::Sound,
            };
            let children = children.remove(name.as_str()).unwrap_or_default();
            let listed_below = listed.remove(name.as_str()).unwrap_or_default();
            Arc::new(Queue {
                path: name.clone(),
                parent,
                children,
                spec,
                standing,
                listed_below,
            })
        };
        let root = build(&path::ROOT.into(), None);
        let mut tree = Tree {
            cluster: root.spec.cluster.clone().unwrap_or_default(),
            queues: BTreeMap::from([(root.path.clone(), root.clone())]),
            root,
            short_names: Map::default(),
        };
        // A parent's name is a prefix of its child's, so it sorts first.
        for name in declared.keys() {
            let Some(parent) = path::parent(name) else {
                continue;
            };
            let queue = build(name, Some(tree.queue(parent)));
            let own_name = queue.is_leaf().then(|| Name::from(path::leaf(name)));
            for short in queue
                .spec
                .aliases
                .iter()
                .cloned()
                .chain(own_name)
                .collect::<BTreeSet<_>>()
            {
                tree.short_names
                    .entry(short)
                    .or_default()
                    .push(name.clone());
            }
            tree.queues.insert(name.clone(), queue);
        }
        tree
    }

    pub fn declared(&self, path: &str) -> Option<&Arc<Queue>> {
        self.queues.get(path)
    }

    /// Root and every declared queue, parents first.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.queues.values()
    }

    /// The queue at `path`, whether or not it has an object.
    pub fn queue(&self, path: &str) -> Arc<Queue> {
        if let Some(queue) = self.declared(path) {
            return queue.clone();
        }
        let parent =
            path::parent(path).map_or_else(|| self.root.clone(), |parent| self.queue(parent));
        let creates = parent.spec.auto_create.as_ref().filter(|auto_create| {
            parent.standing == Standing::Sound
                && parent.children.len() < auto_create.max_queues
                && path::is_valid(path)
        });
        let (spec, standing) = match creates {
            Some(auto_create) => (
                Arc::new(QueueSpec::clone(&auto_create.template)),
                Standing::AutoCreatable,
            ),
            None => (Arc::default(), Standing::Missing),
        };
        let (children, listed_below) = Default::default();
        Arc::new(Queue {
            path: path.into(),
            parent: Some(parent),
            children,
            spec,
            standing,
            listed_below,
        })
    }

    pub fn answering_to(&self, short_name: &str) -> &[Name] {
        self.short_names.get(short_name).map_or(&[], Vec::as_slice)
    }
}

impl Queue {
    /// This queue, then each ancestor up to root.
    pub fn ancestors(&self) -> impl Iterator<Item = &Queue> {
        std::iter::successors(Some(self), |queue| queue.parent.as_deref())
    }

    pub fn is_declared(&self) -> bool {
        !matches!(self.standing, Standing::Missing | Standing::AutoCreatable)
    }

    pub fn is_leaf(&self) -> bool {
        self.children.is_empty() && self.spec.auto_create.is_none()
    }

    /// The nearest value of a setting, and the queue that states it.
    pub fn inherited<'a, T>(
        &'a self,
        setting: impl Fn(&'a QueueSpec) -> Option<T>,
    ) -> Option<(T, &'a Queue)> {
        self.ancestors()
            .find_map(|queue| Some((setting(&queue.spec)?, queue)))
    }

    fn inherited_or<T>(&self, default: T, setting: impl Fn(&QueueSpec) -> Option<T>) -> T {
        self.inherited(setting).map_or(default, |(value, _)| value)
    }

    pub fn max_allocation(&self, resource: &Resource) -> Option<(u64, &Queue)> {
        self.inherited(|spec| spec.max_allocation.get(resource).copied())
    }

    pub fn stopped_by(&self) -> Option<&Queue> {
        self.ancestors().find(|queue| queue.spec.stopped)
    }

    pub fn may_use(&self, partition: &str) -> bool {
        partition.is_empty()
            || self
                .ancestors()
                .any(|queue| queue.spec.partitions.contains_key(partition))
    }

    pub fn shares_in(&self, partition: &str) -> bool {
        self.may_use(partition) || self.listed_below.contains(partition) || self.parent.is_none()
    }

    /// Its settings in `partition`. Where it only borrows, its ordinary ceiling goes with it.
    pub fn capacities(&self, partition: &str) -> &Capacities {
        if partition.is_empty() || !self.shares_in(partition) {
            return &self.spec.capacities;
        }
        self.spec
            .partitions
            .get(partition)
            .unwrap_or(Capacities::UNSTATED)
    }

    /// Its ceiling of `resource` in a partition that has `total` of it.
    pub fn ceiling(&self, partition: &str, resource: &Resource, total: u64) -> u64 {
        let above = self
            .parent
            .as_ref()
            .map_or(total, |parent| parent.ceiling(partition, resource, total));
        self.capacities(partition)
            .ceiling
            .get(resource)
            .under(above, resource)
    }

    /// Whether it states a ceiling of its own in `partition`, for any resource.
    pub fn has_ceiling_in(&self, partition: &str) -> bool {
        self.capacities(partition).ceiling != Capacities::UNSTATED.ceiling
    }

    pub fn ordering(&self) -> Ordering {
        self.inherited_or(Ordering::Fifo, |spec| spec.ordering)
    }

    /// `None` leaves it to the kind of pod.
    pub fn node_choice(&self) -> Option<NodeChoice> {
        self.inherited(|spec| spec.node_choice)
            .map(|(choice, _)| choice)
    }

    pub fn user_minimum(&self) -> Fraction {
        self.inherited_or(Fraction::ONE, |spec| spec.users.minimum)
    }

    pub fn user_weight(&self, user: &str) -> Fraction {
        self.inherited_or(Fraction::ONE, |spec| spec.users.weights.get(user).copied())
    }

    pub fn driver_share(&self) -> Fraction {
        self.inherited_or(Fraction(500_000), |spec| spec.apps.driver_share)
    }

    pub fn max_lifetime(&self) -> Option<Duration> {
        Some(self.inherited_or(Duration::ZERO, |spec| spec.apps.max_lifetime))
            .filter(|limit| !limit.is_zero())
    }

    pub fn reclaim(&self) -> Reclaim {
        self.inherited_or(Reclaim::Disabled, |spec| spec.preemption.reclaim)
    }

    pub fn is_preemptible(&self) -> bool {
        self.inherited_or(true, |spec| spec.preemption.preemptible)
    }

    pub fn reclaim_after(&self) -> Duration {
        self.inherited_or(Duration::from_secs(15), |spec| spec.preemption.after)
    }

    pub fn min_run_time(&self) -> Duration {
        self.inherited_or(Duration::from_mins(1), |spec| spec.preemption.min_run_time)
    }
}

/// The newest queues past the limit, so that adding one harms none that is in use. Root is never
/// among them.
fn surplus(declared: &BTreeMap<Name, Result<Arc<QueueSpec>, String>>) -> BTreeSet<&Name> {
    if declared.len() <= MAX_QUEUES {
        return BTreeSet::new();
    }
    let valid = declared
        .iter()
        .filter_map(|(name, spec)| Some((name != path::ROOT, spec.as_ref().ok()?.created, name)));
    valid
        .collect::<BTreeSet<_>>()
        .into_iter()
        .skip(MAX_QUEUES)
        .map(|(.., name)| name)
        .collect()
}
