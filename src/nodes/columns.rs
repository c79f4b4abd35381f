//! An amount per node and resource, laid out to find nodes that hold a request without visiting the
//! others.

use smallvec::SmallVec;

use super::set::{NodeId, NodeSet, members};
use crate::resources::{Amounts, Resource};

static EMPTY: Column = Column {
    blocks: Vec::new(),
    largest: Vec::new(),
    total: 0,
};

#[derive(Default)]
pub struct Columns(Vec<(Resource, Column)>);

/// One resource's amounts.
#[derive(Default)]
pub struct Column {
    blocks: Vec<[u64; 64]>,
    /// The largest amount in each block: a search skips blocks that are too small.
    largest: Vec<u64>,
    total: u128,
}

impl Columns {
    pub fn of(&self, resource: &Resource) -> &Column {
        let found = self.0.iter().find(|(name, _)| name == resource);
        found.map_or(&EMPTY, |(_, column)| column)
    }

    pub fn get(&self, node: NodeId, resource: &Resource) -> u64 {
        self.of(resource).get(node)
    }

    /// The nodes among `nodes` that hold all of `request`, in slot order. It looks no further than
    /// it is asked to.
    pub fn holding<'a>(
        &'a self,
        request: &Amounts,
        nodes: &'a NodeSet,
    ) -> impl Iterator<Item = NodeId> + use<'a> {
        let blocks = self.blocks_holding(request, nodes);
        blocks.flat_map(|(block, word)| members(block, word))
    }

    pub fn any_holds(&self, request: &Amounts, nodes: &NodeSet) -> bool {
        self.blocks_holding(request, nodes).next().is_some()
    }

    pub fn all_holding(&self, request: &Amounts, nodes: &NodeSet) -> NodeSet {
        let mut holding = nodes.emptied();
        for (block, word) in self.blocks_holding(request, nodes) {
            *holding.word_mut(block) = word;
        }
        holding
    }

    pub fn largest(&self, resource: &Resource, nodes: &NodeSet) -> u64 {
        let column = self.of(resource);
        let mut best = 0;
        for (block, word) in nodes.blocks() {
            if column.largest_in(block) > best {
                let amounts = members(block, word).map(|node| column.get(node));
                best = amounts.fold(best, u64::max);
            }
        }
        best
    }

    pub(super) fn declare(&mut self, amounts: &Amounts) {
        for (resource, _) in amounts.iter() {
            if self.0.iter().all(|(name, _)| name != resource) {
                self.0.push((resource.clone(), Column::default()));
            }
        }
    }

    /// Sets the node's amount of every declared resource.
    pub(super) fn set(&mut self, node: NodeId, amount_of: impl Fn(&Resource) -> u64) {
        for (resource, column) in &mut self.0 {
            column.set(node, amount_of(resource));
        }
    }

    fn blocks_holding<'a>(
        &'a self,
        request: &Amounts,
        nodes: &'a NodeSet,
    ) -> impl Iterator<Item = (usize, u64)> + use<'a> {
        let needs = request
            .iter()
            .map(|(resource, amount)| (self.of(resource), amount));
        let needs: SmallVec<_, 4> = needs.collect();
        nodes.blocks().filter_map(move |(block, mut word)| {
            if needs
                .iter()
                .any(|(column, amount)| column.largest_in(block) < *amount)
            {
                return None;
            }
            for (column, amount) in &needs {
                word = column.narrow(block, word, *amount);
            }
            (word != 0).then_some((block, word))
        })
    }
}

impl Column {
    pub fn get(&self, node: NodeId) -> u64 {
        let block = self.blocks.get(node / 64);
        block.map_or(0, |block| block[node % 64])
    }

    /// Whether all nodes together have so much, usable or not.
    pub fn adds_up_to(&self, amount: u64) -> bool {
        self.total >= amount.into()
    }

    /// Whether one node has so much, usable or not.
    pub fn any_has(&self, amount: u64) -> bool {
        self.largest.iter().any(|largest| *largest >= amount)
    }

    fn largest_in(&self, block: usize) -> u64 {
        self.largest.get(block).copied().unwrap_or(0)
    }

    /// Those of a block's nodes in `word` that have at least `amount`.
    fn narrow(&self, block: usize, word: u64, amount: u64) -> u64 {
        let amounts = &self.blocks[block];
        let bit = |slot: usize| u64::from(amounts[slot] >= amount) << slot;
        // Going through the whole block has no branches, which is quicker unless only a few nodes
        // are left.
        if word.count_ones() > 16 {
            word & (0..64).fold(0, |bits, slot| bits | bit(slot))
        } else {
            members(0, word).fold(0, |bits, slot| bits | bit(slot))
        }
    }

    fn set(&mut self, node: NodeId, amount: u64) {
        let block = node / 64;
        if self.blocks.len() <= block {
            self.blocks.resize(block + 1, [0; 64]);
            self.largest.resize(block + 1, 0);
        }
        let before = std::mem::replace(&mut self.blocks[block][node % 64], amount);
        self.total = self.total + u128::from(amount) - u128::from(before);
        let largest = &mut self.largest[block];
        if amount >= *largest {
            *largest = amount;
        } else if before == *largest {
            *largest = self.blocks[block].iter().copied().fold(0, u64::max);
        }
    }
}
