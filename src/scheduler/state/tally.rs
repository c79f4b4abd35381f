//! Small tools for running totals, each entry of which is made and undone by the same code.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    hash::Hash,
};

use crate::{Map, resources::Amounts};

/// Whether an entry is being made or undone.
#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Plus,
    Minus,
}

impl Sign {
    pub fn sum(self, sum: &mut Amounts, amounts: &Amounts) {
        match self {
            Sign::Plus => *sum += amounts,
            Sign::Minus => *sum -= amounts,
        }
    }

    pub fn count(self, count: &mut usize) {
        self.count_by(count, 1);
    }

    pub fn count_by(self, count: &mut usize, step: usize) {
        match self {
            Sign::Plus => *count += step,
            Sign::Minus => *count -= step,
        }
    }

    /// Counts by key, and keeps no zeros. Returns the new count.
    pub fn tally<K: Clone + Eq + Hash>(self, counts: &mut Map<K, usize>, key: &K) -> usize {
        self.tally_by(counts, key, 1)
    }

    pub fn tally_by<K: Clone + Eq + Hash>(
        self,
        counts: &mut Map<K, usize>,
        key: &K,
        step: usize,
    ) -> usize {
        let count = counts.entry(key.clone()).or_default();
        self.count_by(count, step);
        let count = *count;
        if count == 0 {
            counts.remove(key);
        }
        count
    }

    pub fn tally_in_order(self, counts: &mut BTreeMap<i32, usize>, key: i32) {
        let count = counts.entry(key).or_default();
        self.count(count);
        if *count == 0 {
            counts.remove(&key);
        }
    }

    pub fn enter<T: Ord>(self, set: &mut BTreeSet<T>, member: T) {
        match self {
            Sign::Plus => set.insert(member),
            Sign::Minus => set.remove(&member),
        };
    }

    /// Keeps sets by key, and no empty ones.
    pub fn enter_under<K: Clone + Eq + Hash, T: Ord>(
        self,
        sets: &mut Map<K, BTreeSet<T>>,
        key: &K,
        member: T,
    ) {
        let set = sets.entry(key.clone()).or_default();
        self.enter(set, member);
        if set.is_empty() {
            sets.remove(key);
        }
    }
}

/// A sorted set for entries that mostly come last and leave first. With one entry it is far smaller
/// than a B-tree.
pub struct SortedDeque<T>(VecDeque<T>);

impl<T> Default for SortedDeque<T> {
    fn default() -> Self {
        SortedDeque(VecDeque::new())
    }
}

impl<T: Ord> SortedDeque<T> {
    pub fn enter(&mut self, entry: T, sign: Sign) {
        match (self.0.binary_search(&entry), sign) {
            (Err(place), Sign::Plus) => {
                if self.0.capacity() == 0 {
                    self.0.reserve_exact(1);
                }
                self.0.insert(place, entry);
            }
            (Ok(place), Sign::Minus) => {
                self.0.remove(place);
            }
            _ => {}
        }
    }

    pub fn first(&self) -> Option<&T> {
        self.0.front()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.iter()
    }
}
