//! Queues as people see them, for status, metrics, commands and the web page alike.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::{Scheduler, ledger::AccountId, reason::in_partition, work::Size};
use crate::{
    Name,
    nodes::{DEFAULT_PARTITION, PartitionId},
    queues::{Queue, Share, Standing, path},
    resources::{Amounts, Resource},
};

pub struct QueueView {
    pub queue: Arc<Queue>,
    /// Over all of its partitions.
    pub total: QueueFigures,
    /// By name; the default partition's is empty.
    pub partitions: BTreeMap<Name, QueueFigures>,
    pub running_pods: usize,
    pub waiting_pods: usize,
    pub running_apps: usize,
    pub apps: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueFigures {
    pub guaranteed: Amounts,
    pub ceiling: Amounts,
    pub max_allocation: Amounts,
    pub used: Amounts,
    pub pending: Amounts,
}

#[derive(Default)]
pub struct UserView {
    pub used: Amounts,
    pub apps: usize,
    pub running_apps: usize,
}

/// Something that an administrator should know of a queue. Each becomes a condition.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub message: String,
}

impl QueueView {
    pub fn state(&self) -> &'static str {
        match self.queue.stopped_by() {
            _ if matches!(
                self.queue.standing,
                Standing::Invalid { .. } | Standing::Orphaned { .. }
            ) =>
            {
                "NotReady"
            }
            _ if self.queue.standing == Standing::Missing => "Deleted",
            None => "Running",
            Some(_) if self.apps > 0 => "Draining",
            Some(_) => "Stopped",
        }
    }
}

impl Scheduler {
    /// Root, every declared queue and every other that still has pods, parents first and siblings by name.
    pub fn queue_paths(&self) -> Vec<Name> {
        let accounts = self
            .ledger
            .accounts
            .iter()
            .filter(|(_, account)| account.apps > 0 || account.queue.is_declared());
        let mut paths: Vec<_> = accounts
            .map(|(_, account)| account.queue.path.clone())
            .collect();
        paths.sort_by(|a, b| a.split('.').cmp(b.split('.')));
        paths
    }

    /// The queues whose view may have changed since the last call.
    pub fn take_changed_queues(&mut self) -> Vec<Name> {
        let accounts = self.ledger.accounts.iter_mut();
        accounts
            .filter_map(|(_, account)| {
                std::mem::take(&mut account.changed).then(|| account.queue.path.clone())
            })
            .collect()
    }

    /// Puts a queue among those that [`Self::take_changed_queues`] returns.
    pub fn touch_queue(&mut self, path: &str) {
        if let Some(id) = self.ledger.find(path) {
            self.ledger[id].changed = true;
        }
    }

    /// Every queue that has an object or had pods lately, with how many applications it has.
    pub fn queues_with_apps(&self) -> impl Iterator<Item = (&Queue, usize)> {
        self.ledger
            .accounts
            .iter()
            .map(|(_, account)| (&*account.queue, account.apps))
    }

    pub fn queue_view(&self, path: &str) -> Option<QueueView> {
        let id = self.ledger.find(path)?;
        let account = &self.ledger[id];
        let mut figures: Vec<_> = (0..self.nodes.partitions.len())
            .map(|partition| self.figures(id, partition))
            .collect();
        for below in self
            .ledger
            .subtree(id)
            .into_iter()
            .map(|below| &self.ledger[below])
        {
            for (size, count) in &below.own_pending {
                figures[self.expected_partition(&below.queue, size)].pending +=
                    &size.charge.times(*count);
            }
        }
        let total = figures
            .iter()
            .fold(QueueFigures::default(), |sum, each| QueueFigures {
                guaranteed: sum.guaranteed.plus(&each.guaranteed),
                ceiling: sum.ceiling.plus(&each.ceiling),
                max_allocation: sum.max_allocation.max(&each.max_allocation),
                used: sum.used.plus(&each.used),
                pending: sum.pending.plus(&each.pending),
            });
        let named = self
            .nodes
            .partitions
            .iter()
            .map(|partition| partition.name.clone())
            .zip(figures);
        Some(QueueView {
            queue: account.queue.clone(),
            total,
            partitions: named
                .filter(|(name, figures)| name.is_empty() || *figures != QueueFigures::default())
                .collect(),
            running_pods: account.running_pods,
            waiting_pods: account.waiting_pods,
            running_apps: account.running_apps,
            apps: account.apps,
            findings: self.findings(id),
        })
    }

    /// What each user has in the queue and below it, over all partitions.
    pub fn users_of(&self, path: &str) -> BTreeMap<Name, UserView> {
        let mut users = BTreeMap::<_, UserView>::new();
        let accounts = self
            .ledger
            .find(path)
            .into_iter()
            .flat_map(|id| self.ledger.subtree(id));
        for app in accounts
            .flat_map(|id| &self.ledger[id].own_apps)
            .map(|app| &self.apps[*app])
        {
            let user = users.entry(app.user.clone()).or_default();
            user.used += &app.used;
            user.apps += 1;
            user.running_apps += usize::from(app.running > 0);
        }
        users
    }

    pub fn guarantee_of(&self, path: &str) -> Amounts {
        let books = self
            .ledger
            .find(path)
            .into_iter()
            .flat_map(|id| &self.ledger[id].books);
        books.fold(Amounts::default(), |sum, book| sum.plus(&book.guarantee))
    }

    /// What a queue holds, over all partitions.
    pub fn used_in(&self, path: &str) -> Amounts {
        let books = self
            .ledger
            .find(path)
            .into_iter()
            .flat_map(|id| &self.ledger[id].books);
        books.fold(Amounts::default(), |sum, book| sum.plus(&book.usage.used))
    }

    pub fn used(&self) -> Amounts {
        self.used_in(path::ROOT)
    }

    fn expected_partition(&self, queue: &Queue, size: &Size) -> PartitionId {
        if self.nodes.partitions.len() == 1 {
            return DEFAULT_PARTITION;
        }
        self.homes(queue, &[(size.clone(), 1)])
            .map_or(DEFAULT_PARTITION, |homes| homes[0])
    }

    fn figures(&self, id: AccountId, partition: PartitionId) -> QueueFigures {
        let (queue, book, place) = (
            &self.ledger[id].queue,
            self.ledger.book(id, partition),
            &self.nodes.partitions[partition],
        );
        let mut figures = QueueFigures {
            guaranteed: book.guarantee.clone(),
            used: book.usage.used.clone(),
            ..QueueFigures::default()
        };
        if queue.shares_in(&place.name) || place.lends {
            // Until there is a node, the settings alone say how large a pod may be.
            let no_nodes = self.stale.cluster.is_empty();
            let named = queue
                .lineage()
                .take_while(|_| no_nodes)
                .flat_map(|above| above.spec.max_allocation.keys());
            let offered = place.totals.registered.iter().map(|(resource, _)| resource);
            for resource in offered
                .chain(named)
                .collect::<std::collections::BTreeSet<_>>()
            {
                figures
                    .ceiling
                    .add(resource, self.ceiling(queue, partition, resource));
                let stated = [
                    queue.max_allocation(resource).map(|(most, _)| most),
                    self.types
                        .of(resource)
                        .and_then(|(_, bounds)| bounds.maximum),
                ];
                let largest = if no_nodes {
                    u64::MAX
                } else {
                    self.nodes.size.largest(resource, &place.registered)
                };
                if *resource != Resource::PODS {
                    figures.max_allocation.add(
                        resource,
                        stated.into_iter().flatten().fold(largest, u64::min),
                    );
                }
            }
        }
        figures
    }

    fn findings(&self, id: AccountId) -> Vec<Finding> {
        let (account, mut findings) = (&self.ledger[id], Vec::new());
        let queue = &account.queue;
        let mut note = |kind, items: Vec<String>, sentence: &str| {
            let items: std::collections::BTreeSet<_> = items.into_iter().collect();
            if !items.is_empty() {
                findings.push(Finding {
                    kind,
                    message: sentence.replace("{}", &Vec::from_iter(items).join(", ")),
                });
            }
        };
        match &queue.standing {
            Standing::Invalid { queue, error } => {
                note(
                    "Invalid",
                    vec![format!("{queue}: {error}")],
                    "{}. Its pods are held.",
                );
            }
            Standing::Orphaned { missing } => {
                note(
                    "ParentMissing",
                    vec![missing.to_string()],
                    "There is no queue {}. Pods are held until there is.",
                );
            }
            Standing::Sound | Standing::AutoCreatable | Standing::Missing => {}
        }
        let (mut scaled, mut starved) = (Vec::new(), Vec::new());
        for (partition, (place, book)) in
            self.nodes.partitions.iter().zip(&account.books).enumerate()
        {
            let label = |resource: &Resource| format!("{resource}{}", in_partition(&place.name));
            scaled.extend(
                book.overcommitted
                    .iter()
                    .filter(|resource| **resource != Resource::PODS)
                    .map(label),
            );
            let Some(parent) = account
                .lineage
                .get(1)
                .filter(|_| queue.standing == Standing::Sound && queue.shares_in(&place.name))
            else {
                continue;
            };
            let weighted = |resource| matches!(queue.capacities(&place.name).guarantee.get(resource), Share::Weight(weight) if weight.0 > 0);
            let offered = self
                .ledger
                .book(*parent, partition)
                .guarantee
                .asked()
                .map(|(resource, _)| resource);
            let left_out = offered.filter(|resource| {
                book.guarantee.get(resource) == 0
                    && weighted(resource)
                    && self.ceiling(queue, partition, resource) > 0
            });
            starved.extend(left_out.map(label));
        }
        note(
            "Overcommitted",
            scaled,
            "It and its siblings ask for more {} than their parent is guaranteed, so they are scaled down.",
        );
        note(
            "NoShare",
            starved,
            "Its weight gets none of {}: its siblings take all of it. It can still borrow.",
        );
        let unknown = queue
            .spec
            .resources()
            .filter(|resource| self.stale.cluster.get(resource) == 0);
        note(
            "UnknownResource",
            unknown.map(ToString::to_string).collect(),
            "No registered node offers {}.",
        );
        let partitions = queue
            .spec
            .partitions
            .keys()
            .chain(&queue.spec.default_partition);
        let undeclared = partitions.filter(|name| self.nodes.partition_named(name).is_none());
        note(
            "UnknownPartition",
            undeclared.map(ToString::to_string).collect(),
            "spec.cluster.partitions of root does not declare {}.",
        );
        let short_names = queue
            .spec
            .aliases
            .iter()
            .map(Name::as_str)
            .chain(queue.is_leaf().then(|| path::leaf(&queue.path)));
        let ambiguous = short_names.filter(|name| {
            self.tree.answering_to(name).len() > 1
                && self
                    .tree
                    .resolve(name)
                    .map_or(true, |found| found.path != queue.path)
        });
        note(
            "AmbiguousName",
            ambiguous.map(str::to_owned).collect(),
            "Other queues answer to {} too, so pods must use the full path.",
        );
        let stalled = self
            .nodes
            .pools
            .values()
            .filter(|pool| queue.parent.is_none() && pool.stalled_until.is_some());
        note(
            "PoolStalled",
            stalled.map(|pool| pool.spec.name.to_string()).collect(),
            "Pool {} did not grow when asked, and counts at its real size for now.",
        );
        findings
    }
}
