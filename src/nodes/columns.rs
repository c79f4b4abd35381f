//! An amount per node and resource, laid out to find nodes that hold a request without visiting the others.

use smallvec::SmallVec;

use super::set::{NodeId, NodeSet, members};
use crate::resources::{Amounts, Resource};

#[derive(Default)]
pub struct Columns(Vec<(Resource, Column)>);

#[derive(Default)]
struct Column {
    blocks: Vec<[u64; 64]>,
    /// The largest amount in each block: a search skips blocks that are too small.
    largest: Vec<u64>,
}

impl Columns {
    pub fn get(&self, node: NodeId, resource: &Resource) -> u64 {
        self.column(resource)
            .and_then(|column| column.blocks.get(node / 64))
            .map_or(0, |block| block[node % 64])
    }

    /// The nodes among `nodes` that hold all of `request`, in slot order.
    pub fn holding<'a>(
        &'a self,
        request: &Amounts,
        nodes: &'a NodeSet,
    ) -> impl Iterator<Item = NodeId> + 'a {
        static EMPTY: Column = Column {
            blocks: Vec::new(),
            largest: Vec::new(),
        };
        let needs: SmallVec<[_; 4]> = request
            .iter()
            .map(|(resource, amount)| (self.column(resource).unwrap_or(&EMPTY), amount))
            .collect();
        nodes.blocks().flat_map(move |(block, mut word)| {
            if needs
                .iter()
                .any(|(column, amount)| column.largest.get(block).is_none_or(|most| most < amount))
            {
                word = 0;
            }
            for (column, amount) in &needs {
                if word != 0 {
                    let amounts = column.blocks[block].iter().enumerate();
                    word &= amounts.fold(0, |bits, (slot, held)| {
                        bits | u64::from(held >= amount) << slot
                    });
                }
            }
            members(block, word)
        })
    }

    pub fn largest(&self, resource: &Resource, nodes: &NodeSet) -> u64 {
        let Some(column) = self.column(resource) else {
            return 0;
        };
        nodes
            .blocks()
            .fold(0, |best, (block, word)| match column.largest.get(block) {
                Some(most) if *most > best => members(0, word)
                    .map(|slot| column.blocks[block][slot])
                    .fold(best, u64::max),
                _ => best,
            })
    }

    pub(super) fn declare(&mut self, amounts: &Amounts) {
        for (resource, _) in amounts.iter() {
            if self.column(resource).is_none() {
                self.0.push((resource.clone(), Column::default()));
            }
        }
    }

    /// Sets the node's amount of every declared resource.
    pub(super) fn set(&mut self, node: NodeId, amount_of: impl Fn(&Resource) -> u64) {
        for (resource, column) in &mut self.0 {
            let (block, amount) = (node / 64, amount_of(resource));
            if column.blocks.len() <= block {
                column.blocks.resize(block + 1, [0; 64]);
                column.largest.resize(block + 1, 0);
            }
            let before = std::mem::replace(&mut column.blocks[block][node % 64], amount);
            let most = &mut column.largest[block];
            if amount >= *most {
                *most = amount;
            } else if before == *most {
                *most = column.blocks[block].iter().copied().fold(0, u64::max);
            }
        }
    }

    fn column(&self, resource: &Resource) -> Option<&Column> {
        self.0
            .iter()
            .find(|(name, _)| name == resource)
            .map(|(_, column)| column)
    }
}
