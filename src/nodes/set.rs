//! Sets of nodes as bits, so that one operation covers a block of 64 nodes.

use smallvec::SmallVec;

/// A node's slot. Slots are dense, so that they can number bits, and are reused once nothing refers
/// to them.
pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct NodeSet(SmallVec<u64, 4>);

impl NodeSet {
    pub fn set(&mut self, node: NodeId, member: bool) {
        let word = self.word_mut(node / 64);
        *word = *word & !(1 << (node % 64)) | u64::from(member) << (node % 64);
    }

    pub fn insert(&mut self, node: NodeId) {
        self.set(node, true);
    }

    pub fn contains(&self, node: NodeId) -> bool {
        let word = self.0.get(node / 64);
        word.is_some_and(|word| word >> (node % 64) & 1 == 1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> + Clone + '_ {
        self.blocks().flat_map(|(block, word)| members(block, word))
    }

    pub fn intersects(&self, other: &NodeSet) -> bool {
        let mut pairs = self.0.iter().zip(&other.0);
        pairs.any(|(word, other)| word & other != 0)
    }

    pub fn and(mut self, other: &NodeSet) -> NodeSet {
        self.0.truncate(other.0.len());
        self.combine(other, |word, other| word & other)
    }

    pub fn without(self, other: &NodeSet) -> NodeSet {
        self.combine(other, |word, other| word & !other)
    }

    pub fn or(mut self, other: &NodeSet) -> NodeSet {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.combine(other, |word, other| word | other)
    }

    /// Narrows the set to `favoured`, unless that would leave nothing.
    pub fn preferring(self, favoured: &NodeSet) -> NodeSet {
        if self.intersects(favoured) {
            self.and(favoured)
        } else {
            self
        }
    }

    /// Takes `shunned` out of the set, unless that would leave nothing.
    pub fn avoiding(self, shunned: &NodeSet) -> NodeSet {
        if !self.intersects(shunned) {
            return self;
        }
        let rest = self.clone().without(shunned);
        if rest.is_empty() { self } else { rest }
    }

    /// The number and the bits of each block that has a member.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (usize, u64)> + Clone + '_ {
        let words = self.0.iter().copied().enumerate();
        words.filter(|(_, word)| *word != 0)
    }

    /// An empty set that can take these nodes without growing.
    pub(super) fn emptied(&self) -> NodeSet {
        NodeSet(SmallVec::with_capacity(self.0.len()))
    }

    pub(super) fn word_mut(&mut self, block: usize) -> &mut u64 {
        if self.0.len() <= block {
            self.0.resize(block + 1, 0);
        }
        &mut self.0[block]
    }

    fn combine(mut self, other: &NodeSet, operation: impl Fn(u64, u64) -> u64) -> NodeSet {
        for (word, other) in self.0.iter_mut().zip(&other.0) {
            *word = operation(*word, *other);
        }
        self
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = NodeSet::default();
        for node in nodes {
            set.insert(node);
        }
        set
    }
}

pub(super) fn members(block: usize, word: u64) -> impl Iterator<Item = NodeId> + Clone {
    std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)))
        .take_while(|word| *word != 0)
        .map(move |word| block * 64 + word.trailing_zeros() as usize)
}
