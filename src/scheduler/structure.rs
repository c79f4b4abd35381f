//! Follows changes to queues, resource types and nodes. They are noted as they come and worked through together in
//! [`Scheduler::settle`], so that their order does not matter and a burst of them costs little more than one.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Scheduler,
    ledger::{AccountId, Book, Ledger, ROOT},
};
use crate::{
    Name,
    nodes::{Changes, Memory, NodeSpec, PartitionId},
    queues::{Ordering, QueueSpec, Share, Standing, Tree, divide, path},
    resources::{Amounts, Fraction, Resource, ResourceType},
    time::Time,
};

/// Guarantees follow the nodes at once in a small cluster, and within this much per queue or line in a large one,
/// which keeps that work to a few percent of a core however often nodes change. Ceilings are never stale.
const LAG_PER_ENTRY: Duration = Duration::from_micros(100);
const LONGEST_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Stale {
    edited: BTreeSet<Name>,
    charges: bool,
    next_follow: Time,
    /// All registered nodes together: what applications' shares are shares of.
    pub cluster: Amounts,
}

impl Scheduler {
    /// `None` deletes the queue. An error is a queue that exists but could not be read.
    pub fn set_queue(&mut self, name: &str, spec: Option<Result<QueueSpec, String>>) {
        let spec = spec.map(|spec| spec.map(Arc::new));
        if self.declared.get(name) != spec.as_ref() {
            match spec {
                Some(spec) => self.declared.insert(name.into(), spec),
                None => self.declared.remove(name),
            };
            self.stale.edited.insert(name.into());
        }
    }

    pub fn set_resource_type(&mut self, name: &str, declared: Option<ResourceType>) {
        if self.types.0.get(name) != declared.as_ref() {
            match declared {
                Some(declared) => self.types.0.insert(name.into(), declared),
                None => self.types.0.remove(name),
            };
            self.stale.edited.insert(path::ROOT.into());
            self.stale.charges = true;
        }
    }

    pub fn set_autoscaled(&mut self, autoscaled: bool) {
        if std::mem::replace(&mut self.autoscaled, autoscaled) != autoscaled {
            self.stale.edited.insert(path::ROOT.into());
        }
    }

    pub fn update_node(&mut self, spec: NodeSpec) {
        let before = self.nodes.find(&spec.name).map(|id| &self.nodes[id]);
        if before.is_some_and(|node| {
            node.spec == spec && node.presence == crate::nodes::Presence::Present
        }) {
            return;
        }
        self.version += 1;
        let id = self.nodes.update(spec, self.now);
        // Its pods are charged to whichever partition it is in now.
        for occupant in self.nodes[id].occupants.clone() {
            if self.works[&occupant]
                .holding
                .is_some_and(|holding| holding.partition != self.nodes[id].partition)
            {
                self.follow_stage(occupant);
            }
        }
        self.room_freed(id);
    }

    pub fn remove_node(&mut self, name: &str) {
        self.version += 1;
        self.nodes.remove(name, self.now);
    }

    pub fn recall_nodes(&mut self, memory: Memory) {
        self.settle();
        self.nodes.recall(memory, self.now);
        self.stale.next_follow = self.now;
    }

    /// Brings everything derived up to date. Call it before reading.
    pub fn settle(&mut self) {
        let edited = std::mem::take(&mut self.stale.edited);
        if !edited.is_empty() {
            self.rebuild_tree();
        }
        if !edited.is_empty()
            || (self.nodes.changes != Changes::default() && self.stale.next_follow <= self.now)
        {
            self.follow(&edited);
        }
        self.seat_unseated();
        while !self.leading && self.match_asks() {}
        self.regroup_gangs();
    }

    fn rebuild_tree(&mut self) {
        let mut tree = Tree::new(&self.declared, &self.types);
        // A mistake in root must not take the partitions away from under running pods.
        if tree.root.standing != Standing::Sound {
            tree.cluster = self.tree.cluster.clone();
        }
        self.tree = tree;
        let (old, new) = (self.nodes.layout(), self.tree.cluster.layout.clone());
        let repartitioned =
            (&old.partition_label, &old.partitions) != (&new.partition_label, &new.partitions);
        if std::mem::take(&mut self.stale.charges) || repartitioned {
            self.recharge_all(new);
        } else if *old != new {
            self.nodes.set_layout(new);
            self.unseat_from_lost_pools();
        }
        for (_, account) in &mut self.ledger.accounts {
            account.queue = self.tree.queue(&account.queue.path);
        }
        for queue in self.tree.iter() {
            self.ledger.open(&queue.path, &self.tree);
        }
    }

    /// Enters every pod again, since what pods cost, or which partitions exist, has changed.
    fn recharge_all(&mut self, layout: crate::nodes::Layout) {
        let asks = self.take_asks();
        let mut ids: Vec<_> = self.works.keys().copied().collect();
        ids.sort_unstable();
        let works: Vec<_> = ids.into_iter().filter_map(|id| self.extract(id)).collect();
        self.regroup_gangs();
        self.demands.clear();
        self.nodes.set_layout(layout);
        self.ledger = Ledger::new(&self.tree, self.nodes.partitions.len());
        for work in works {
            let Some(release) = work.assumed else {
                self.insert(work.spec, work.marks);
                continue;
            };
            // Its patch may land yet, so it stays charged.
            let (id, partition) = (work.spec.id, Some(release.partition.clone()));
            let stage = super::Stage::Released {
                partition,
                steered: release.steered,
                unschedulable: false,
            };
            self.insert(super::WorkSpec { stage, ..work.spec }, work.marks);
            self.works.entry(id).and_modify(|work| {
                (work.spec.stage, work.assumed) = (super::Stage::Waiting, Some(release))
            });
        }
        for ask in asks {
            self.update_ask(ask);
        }
    }

    fn unseat_from_lost_pools(&mut self) {
        let lost = self
            .nodes
            .iter()
            .filter(|(_, node)| node.spec.name.is_empty() && !node.is_usable());
        for id in lost
            .flat_map(|(_, node)| node.occupants.clone())
            .collect::<Vec<_>>()
        {
            self.set_holding(
                id,
                self.works[&id].holding.map(|holding| super::work::Holding {
                    seat: None,
                    ..holding
                }),
            );
            self.unseated.insert(id);
        }
    }

    fn follow(&mut self, edited: &BTreeSet<Name>) {
        if self.nodes.changes.registry {
            self.nodes.learn_pools();
        }
        let changes = std::mem::take(&mut self.nodes.changes);
        self.version += 1;
        let cluster = self
            .nodes
            .partitions
            .iter()
            .fold(Amounts::default(), |sum, each| {
                sum.plus(&each.totals.registered)
            });
        let resized = std::mem::replace(&mut self.stale.cluster, cluster) != self.stale.cluster;
        let accounts = self.ledger.subtree(ROOT);
        for partition in 0..self.nodes.partitions.len() {
            self.share_out(&accounts, partition);
        }
        // A new child, or the last one gone, changes whether the parent is a leaf.
        let parents: BTreeSet<_> = edited
            .iter()
            .filter_map(|name| path::parent(name))
            .collect();
        for &account in &accounts {
            let queue = self.ledger[account].queue.clone();
            let touched = parents.contains(queue.path.as_str())
                || queue.lineage().any(|above| edited.contains(&above.path));
            self.ledger[account].changed = true;
            if touched || (resized && queue.ordering() == Ordering::Fair) {
                self.ledger[account]
                    .own_apps
                    .clone()
                    .into_iter()
                    .for_each(|app| self.refile(Some(app)));
            }
            for line in self.ledger[account].own_lines.iter().filter(|_| touched) {
                self.lines.all[*line].next_claim = Time::default();
            }
            if touched || changes.registry {
                self.rehome(account);
            }
            if touched
                || queue.user_minimum() < Fraction::ONE
                || queue.inherited(|spec| spec.users.limit_factor).is_some()
            {
                let drifted = self.ledger[account]
                    .books
                    .iter_mut()
                    .map(Book::take_drift)
                    .filter(|far| *far)
                    .count()
                    > 0;
                self.remeasure_users(account, touched || drifted);
            }
            for partition in 0..self.nodes.partitions.len() {
                self.reposition(account, partition);
                if touched || changes.registry {
                    self.reopen_all(account, partition);
                } else {
                    self.headroom_freed(account, partition);
                }
            }
        }
        let entries = u32::try_from(accounts.len() + self.lines.all.len()).unwrap_or(u32::MAX);
        self.stale.next_follow = self.now + (LAG_PER_ENTRY * entries).min(LONGEST_LAG);
    }

    /// Works out every guarantee in a partition. `accounts` has parents first.
    fn share_out(&mut self, accounts: &[AccountId], partition: PartitionId) {
        let totals = self.nodes.partitions[partition].totals.clone();
        let guarantees = self.divide_down(accounts, partition, &totals.live);
        let bases = (totals.live != totals.reachable)
            .then(|| self.divide_down(accounts, partition, &totals.reachable));
        for &account in accounts {
            let book = self.ledger.book_mut(account, partition);
            (book.guarantee, book.overcommitted) = guarantees[account].clone();
            book.user_base = bases.as_ref().unwrap_or(&guarantees)[account].0.clone();
        }
    }

    /// Each account's part of `total`, and the resources in which it and its siblings asked for too much.
    fn divide_down(
        &self,
        accounts: &[AccountId],
        partition: PartitionId,
        total: &Amounts,
    ) -> Vec<(Amounts, Vec<Resource>)> {
        let name = &self.nodes.partitions[partition].name;
        let mut parts = vec![(Amounts::default(), Vec::new()); self.ledger.accounts.capacity()];
        for (resource, amount) in total.iter() {
            parts[ROOT].0.add(
                resource,
                amount.min(self.ceiling(&self.tree.root, partition, resource)),
            );
        }
        for &parent in accounts {
            let shares = |child: &&AccountId| {
                self.ledger[**child].queue.standing == Standing::Sound
                    && self.ledger[**child].queue.shares_in(name)
            };
            let children: Vec<_> = self.ledger[parent]
                .children
                .iter()
                .filter(shares)
                .copied()
                .collect();
            for (resource, _) in total.iter().filter(|_| !children.is_empty()) {
                let above = self.ceiling(&self.ledger[parent].queue, partition, resource);
                let stated = children
                    .iter()
                    .map(|child| self.ledger[*child].queue.capacities(name));
                let siblings: Vec<_> = stated
                    .map(|own| {
                        (
                            own.guarantee.get(resource),
                            own.ceiling.get(resource).under(above, resource),
                        )
                    })
                    .collect();
                let division = divide(parts[parent].0.get(resource), resource, &siblings);
                for ((child, (share, _)), part) in children.iter().zip(siblings).zip(division.parts)
                {
                    parts[*child].0.add(resource, part);
                    let scaled = match share {
                        Share::Quantity(quantity) => division.quantities_scaled && quantity.0 > 0,
                        Share::Percent(percent) => division.percentages_scaled && percent.0 > 0,
                        Share::Weight(_) => false,
                    };
                    parts[*child].1.extend(scaled.then(|| resource.clone()));
                }
            }
        }
        parts
    }
}
