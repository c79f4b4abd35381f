//! Matching shapes to room on nodes when there are thousands of shapes. Trying each in turn would cost a walk down
//! the tree for every one, only for the first to take the room.

use std::collections::BTreeMap;

use super::{
    Scheduler,
    ledger::ROOT,
    offers::{Closure, Lack, Shape},
};
use crate::{
    nodes::{NodeId, NodeSet, PartitionId},
    queues::NodeFit,
    resources::Resource,
};

/// The most shapes that are tried one by one.
const FEW_SHAPES: usize = 8;

#[derive(Default)]
pub(super) struct Vacancies {
    /// Nodes with room for many closed shapes, each with when that came free.
    nodes: BTreeMap<NodeId, u64>,
    pub clock: u64,
    /// How many shapes in a row have found no room.
    pub misses: usize,
}

/// A node's room, for the shapes that were closed before it came free.
#[derive(Clone, Copy)]
struct Vacancy {
    node: NodeId,
    freed: u64,
    with_kept: bool,
}

impl Scheduler {
    /// Reopens what fits on `node` now or, if that is much, leaves it to [`Self::fill_vacancy`].
    pub(super) fn room_freed(&mut self, node: NodeId) {
        self.vacancies.clock += 1;
        let Some(partition) = self.partition_of_usable(node) else {
            return;
        };
        self.due_keeps
            .extend(&self.ledger.book(ROOT, partition).keeps);
        let freed = self.vacancies.clock;
        if !self.reopen_for(
            Vacancy {
                node,
                freed,
                with_kept: true,
            },
            FEW_SHAPES,
        ) {
            self.vacancies.nodes.insert(node, freed);
        }
    }

    /// Reopens all that fits in kept room, which vacancies leave out, since some of it may have a right to that.
    pub(super) fn offer_kept_room(&mut self) {
        let kept = self
            .keeps
            .values()
            .filter(|keep| keep.victims.is_none())
            .flat_map(|keep| keep.nodes.keys().copied());
        for node in kept.take(FEW_SHAPES).collect::<Vec<_>>() {
            self.reopen_for(
                Vacancy {
                    node,
                    freed: u64::MAX,
                    with_kept: true,
                },
                usize::MAX,
            );
        }
    }

    /// Reopens the shape of the first line, in fair order, that could fill a vacancy. Since many could, it is near.
    pub(super) fn fill_vacancy(&mut self) {
        let vacancy = |(&node, &freed): (&NodeId, &u64)| Vacancy {
            node,
            freed,
            with_kept: false,
        };
        while let Some(first) = self.vacancies.nodes.first_key_value().map(vacancy) {
            if self.reopen_for(first, FEW_SHAPES) {
                self.vacancies.nodes.remove(&first.node);
                continue;
            }
            let partition = self.nodes[first.node].partition;
            let closed = &self.ledger.book(ROOT, partition).offers.closed;
            let fills = |shape: Shape| {
                let mut all = self.vacancies.nodes.iter().map(vacancy);
                closed.get(&shape).is_some_and(|closure| {
                    all.any(|vacancy| self.could_fill(shape, closure, vacancy))
                })
            };
            let next = self
                .search(ROOT, partition, &fills, &mut Vec::new())
                .map(|line| self.lines.all[line].shape());
            return self.reopen(ROOT, partition, next.into_iter().collect());
        }
    }

    /// Notes that a shape found no room. After several in a row, closes every lone pod's shape that has none either.
    pub(super) fn note_miss(&mut self, partition: PartitionId) {
        self.vacancies.misses += 1;
        let open = &self.ledger.book(ROOT, partition).offers.open;
        if self.vacancies.misses != 2 * FEW_SHAPES
            || open.len() < 8 * FEW_SHAPES
            || self.node_fit() == NodeFit::Ignore
        {
            return;
        }
        for shape in open.clone() {
            let kind = self.lines.kind(shape.kind);
            let [(size, 1)] = &kind.key.bundle[..] else {
                continue;
            };
            let (request, nodes) = (
                &size.demand.request,
                self.candidates(&size.demand, partition)
                    .iter()
                    .fold(NodeSet::default(), NodeSet::or),
            );
            if self.nodes.room.holding(request, &nodes).next().is_none() {
                let resource = self.scarcest(request, 1, &nodes, partition);
                let lack = Some((Lack::NodeRoom, resource.clone(), request.get(&resource)));
                let nodes = self.ever_accepted(&kind.key.bundle, partition);
                self.close(
                    ROOT,
                    partition,
                    shape,
                    Closure {
                        lack,
                        cure: None,
                        nodes,
                        turn: kind.first_turn,
                        since: self.vacancies.clock,
                    },
                );
            }
        }
    }

    /// Reopens the shapes that could fill `vacancy`, unless there are more than `most`. Returns whether it did.
    fn reopen_for(&mut self, vacancy: Vacancy, most: usize) -> bool {
        let Some(partition) = self.partition_of_usable(vacancy.node) else {
            return true;
        };
        let offers = &self.ledger.book(ROOT, partition).offers;
        let small_enough =
            offers.within(Lack::NodeRoom, |resource| self.room_in(vacancy, resource));
        let fitting =
            small_enough.filter(|shape| self.could_fill(*shape, &offers.closed[shape], vacancy));
        let fitting: Vec<_> = fitting.take(most.saturating_add(1)).collect();
        let few = fitting.len() <= most;
        if few {
            self.reopen(ROOT, partition, fitting);
        }
        few
    }

    fn could_fill(&self, shape: Shape, closure: &Closure, vacancy: Vacancy) -> bool {
        let mut sizes = self.lines.kind(shape.kind).key.bundle.iter();
        closure.since < vacancy.freed
            && closure.nodes.contains(vacancy.node)
            && sizes.any(|(size, _)| {
                size.demand
                    .request
                    .copies_in(|resource| self.room_in(vacancy, resource))
                    > 0
            })
    }

    fn room_in(
        &self,
        Vacancy {
            node, with_kept, ..
        }: Vacancy,
        resource: &Resource,
    ) -> u64 {
        let parts = self
            .keeps
            .values()
            .take_while(|_| !with_kept)
            .filter_map(|keep| keep.nodes.get(&node));
        parts.fold(self.nodes.room.get(node, resource), |room, part| {
            room.saturating_sub(part.get(resource))
        })
    }

    /// `None` also while the partitions are being changed.
    fn partition_of_usable(&self, node: NodeId) -> Option<PartitionId> {
        let node = self.nodes.get(node).filter(|node| node.is_usable())?;
        Some(node.partition).filter(|partition| *partition < self.ledger[ROOT].books.len())
    }
}
