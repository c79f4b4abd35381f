//! What each queue holds. Accounts follow paths rather than Queue objects, so editing or deleting a queue moves
//! no charge.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use slab::Slab;
use smallvec::SmallVec;

use super::{Work, WorkId, apps::AppId, lines::LineId, offers::Offers, work::Size};
use crate::{
    Map, Name,
    nodes::PartitionId,
    queues::{Queue, Tree, path},
    resources::Amounts,
    time::Time,
};

pub(super) type AccountId = usize;
pub(super) const ROOT: AccountId = 0;
pub(super) type Lineage = SmallVec<[AccountId; 6]>;

pub(super) struct Ledger {
    pub accounts: Slab<Account>,
    by_path: Map<Name, AccountId>,
    partitions: usize,
}

/// Counts cover descendants too, except where they say "own".
pub(super) struct Account {
    pub queue: Arc<Queue>,
    /// This account, then each ancestor.
    pub lineage: Lineage,
    /// In name order, which is the order in which leftover units are handed out.
    pub children: Vec<AccountId>,
    pub books: Vec<Book>,
    pub apps: usize,
    pub running_apps: usize,
    pub running_apps_by_user: Map<Name, usize>,
    pub running_pods: usize,
    pub waiting_pods: usize,
    pub own_apps: BTreeSet<AppId>,
    pub own_started: BTreeSet<(Time, AppId)>,
    /// How many running pods have each priority.
    pub own_priorities: BTreeMap<i32, usize>,
    pub own_lines: BTreeSet<LineId>,
    pub own_pending: Map<Size, usize>,
    /// Whether its status may differ from the last one taken.
    pub changed: bool,
}

/// One account in one partition.
#[derive(Default)]
pub(super) struct Book {
    pub guarantee: Amounts,
    /// The guarantee that it would have if every pool were full. User limits are multiples of this.
    pub user_base: Amounts,
    /// The guarantee when all of its users were last put in order.
    ordered_under: Amounts,
    pub usage: Usage,
    pub own_users: Map<Name, Usage>,
    pub offers: Offers,
    /// Holders of the keeps that count against this book.
    pub keeps: Vec<WorkId>,
    pub overcommitted: Vec<crate::resources::Resource>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Usage {
    pub used: Amounts,
    /// The part of `used` that is on its way out.
    pub leaving: Amounts,
    pub by_drivers: Amounts,
    pub holders: usize,
    pub drivers: usize,
}

impl Usage {
    pub const NONE: &'static Usage = &Usage {
        used: Amounts::new(),
        leaving: Amounts::new(),
        by_drivers: Amounts::new(),
        holders: 0,
        drivers: 0,
    };

    pub fn enter(&mut self, work: &Work, sign: Sign) {
        sign.apply(&mut self.used, work.charge());
        sign.count(&mut self.holders);
        if work.is_leaving() {
            sign.apply(&mut self.leaving, work.charge());
        }
        if work.is_driver() {
            sign.apply(&mut self.by_drivers, work.charge());
            sign.count(&mut self.drivers);
        }
    }

    pub fn staying(&self, resource: &crate::resources::Resource) -> u64 {
        self.used
            .get(resource)
            .saturating_sub(self.leaving.get(resource))
    }
}

/// Every entry is made and undone by the same code, with this turned round.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    pub fn apply(self, sum: &mut Amounts, amounts: &Amounts) {
        match self {
            Sign::Plus => *sum += amounts,
            Sign::Minus => *sum -= amounts,
        }
    }

    pub fn count(self, count: &mut usize) {
        match self {
            Sign::Plus => *count += 1,
            Sign::Minus => *count -= 1,
        }
    }

    pub fn tally_in_order(self, counts: &mut BTreeMap<i32, usize>, key: i32) {
        let count = counts.entry(key).or_default();
        self.count(count);
        if *count == 0 {
            counts.remove(&key);
        }
    }

    /// Counts by key, keeping no zeros.
    pub fn tally<K: Clone + Eq + std::hash::Hash>(self, counts: &mut Map<K, usize>, key: &K) {
        let count = counts.entry(key.clone()).or_default();
        self.count(count);
        if *count == 0 {
            counts.remove(key);
        }
    }
}

impl Ledger {
    pub fn new(tree: &Tree, partitions: usize) -> Self {
        let mut ledger = Ledger {
            accounts: Slab::new(),
            by_path: Map::default(),
            partitions,
        };
        ledger.open(path::ROOT, tree);
        ledger
    }

    pub fn find(&self, path: &str) -> Option<AccountId> {
        self.by_path.get(path).copied()
    }

    /// The account for `path`, with its ancestors, opened if need be.
    pub fn open(&mut self, path: &str, tree: &Tree) -> AccountId {
        if let Some(id) = self.find(path) {
            return id;
        }
        let parent =
            (path != path::ROOT).then(|| self.open(path::parent(path).unwrap_or(path::ROOT), tree));
        let id = self.accounts.vacant_key();
        let mut lineage = Lineage::from_slice(&[id]);
        if let Some(parent) = parent {
            lineage.extend_from_slice(&self[parent].lineage);
            let place = self[parent]
                .children
                .partition_point(|child| self[*child].queue.path.as_str() < path);
            self[parent].children.insert(place, id);
        }
        self.by_path.insert(path.into(), id);
        self.accounts.insert(Account {
            queue: tree.queue(path),
            lineage,
            children: Vec::new(),
            books: std::iter::repeat_with(Book::default)
                .take(self.partitions)
                .collect(),
            apps: 0,
            running_apps: 0,
            running_apps_by_user: Map::default(),
            running_pods: 0,
            waiting_pods: 0,
            own_apps: BTreeSet::new(),
            own_started: BTreeSet::new(),
            own_priorities: BTreeMap::new(),
            own_lines: BTreeSet::new(),
            own_pending: Map::default(),
            changed: true,
        })
    }

    /// Closes the accounts that have neither an object nor an application.
    pub fn close_unused(&mut self) {
        for id in self.subtree(ROOT).into_iter().rev() {
            let account = &self[id];
            if account.apps == 0 && account.children.is_empty() && !account.queue.is_declared() {
                let account = self.accounts.remove(id);
                self.by_path.remove(&account.queue.path);
                self[account.lineage[1]]
                    .children
                    .retain(|child| *child != id);
            }
        }
    }

    /// `top` and everything under it, parents first.
    pub fn subtree(&self, top: AccountId) -> Vec<AccountId> {
        let (mut all, mut next) = (vec![top], 0);
        while let Some(id) = all.get(next) {
            let children = &self[*id].children;
            all.extend(children);
            next += 1;
        }
        all
    }

    /// Applies `change` to an account and to each of its ancestors.
    pub fn upward(&mut self, id: AccountId, mut change: impl FnMut(&mut Account)) {
        for id in self[id].lineage.clone() {
            self[id].changed = true;
            change(&mut self[id]);
        }
    }

    pub fn book(&self, id: AccountId, partition: PartitionId) -> &Book {
        &self[id].books[partition]
    }

    pub fn book_mut(&mut self, id: AccountId, partition: PartitionId) -> &mut Book {
        &mut self[id].books[partition]
    }

    /// Where two accounts' paths part: `from`'s ancestors, itself included, that `other` does not share.
    pub fn apart(&self, from: AccountId, other: AccountId) -> &[AccountId] {
        let (mine, theirs) = (&self[from].lineage, &self[other].lineage);
        let shared = mine
            .iter()
            .rev()
            .zip(theirs.iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
        &mine[..mine.len() - shared]
    }
}

impl Book {
    /// Whether the guarantee has moved by a percent or more since this last said so. One node more or less in a large
    /// cluster is not worth a pass over every user.
    pub fn take_drift(&mut self) -> bool {
        let (now, before) = (&self.guarantee, &self.ordered_under);
        let far = now
            .max(before)
            .iter()
            .any(|(resource, most)| now.get(resource).abs_diff(before.get(resource)) > most / 100);
        if far {
            self.ordered_under = now.clone();
        }
        far
    }

    pub fn user(&self, user: &str) -> &Usage {
        self.own_users.get(user).unwrap_or(Usage::NONE)
    }

    /// Whether the queue would still be within its guarantee with `more`.
    pub fn guarantees(&self, more: &Amounts) -> bool {
        more.asked().all(|(resource, amount)| {
            self.usage.staying(resource).saturating_add(amount) <= self.guarantee.get(resource)
        })
    }
}

impl std::ops::Index<AccountId> for Ledger {
    type Output = Account;

    fn index(&self, id: AccountId) -> &Account {
        &self.accounts[id]
    }
}

impl std::ops::IndexMut<AccountId> for Ledger {
    fn index_mut(&mut self, id: AccountId) -> &mut Account {
        &mut self.accounts[id]
    }
}
