//! Sets of nodes as bits, so that one operation covers 64 nodes.

/// A node's slot. Slots are reused once nothing refers to them.
pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct NodeSet(Vec<u64>);

impl NodeSet {
    pub fn set(&mut self, node: NodeId, member: bool) {
        if self.0.len() <= node / 64 {
            self.0.resize(node / 64 + 1, 0);
        }
        let word = &mut self.0[node / 64];
        *word = *word & !(1 << (node % 64)) | u64::from(member) << (node % 64);
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0
            .get(node / 64)
            .is_some_and(|word| word >> (node % 64) & 1 == 1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.blocks().flat_map(|(block, word)| members(block, word))
    }

    pub fn and(mut self, other: &NodeSet) -> NodeSet {
        self.0.truncate(other.0.len());
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(word, other)| *word &= other);
        self
    }

    pub fn without(mut self, other: &NodeSet) -> NodeSet {
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(word, other)| *word &= !other);
        self
    }

    pub fn or(mut self, other: &NodeSet) -> NodeSet {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(word, other)| *word |= other);
        self
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = (usize, u64)> + '_ {
        self.0
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, word)| *word != 0)
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = NodeSet::default();
        nodes.into_iter().for_each(|node| set.set(node, true));
        set
    }
}

pub(super) fn members(block: usize, word: u64) -> impl Iterator<Item = NodeId> {
    std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)))
        .take_while(|word| *word != 0)
        .map(move |word| block * 64 + word.trailing_zeros() as usize)
}
