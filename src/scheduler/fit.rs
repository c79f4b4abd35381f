//! Finding nodes for a pod or a gang. The answer is a plan: kube-scheduler has the last word unless we pin.

use std::{cmp::Reverse, collections::BTreeMap};

use smallvec::SmallVec;

use super::{Demand, Scheduler, Work, work::Size};
use crate::{
    nodes::{Columns, NodeId, NodeSet, PartitionId},
    resources::{Amounts, Ratio, Resource},
};

/// More than a few are waiting for an autoscaler, not for room that pods give back.
const STRAYS_WATCHED: usize = 32;

/// So much on each of some nodes.
pub(super) type Spread = BTreeMap<NodeId, Amounts>;
/// So many of the bundle's `usize`th size on a node, for each such pair.
pub(super) type Placement = SmallVec<[(usize, NodeId, usize); 1]>;

/// Places all of `bundle` in the room that `columns` show, less what is `withheld`. For each size, `nodes` gives
/// the nodes to try first and those to try next. On failure, returns the size that found no place.
pub(super) fn place(
    columns: &Columns,
    bundle: &[(Size, usize)],
    nodes: &[[NodeSet; 2]],
    withheld: &[&Spread],
) -> Result<Placement, usize> {
    place_within(columns, bundle, nodes, withheld, None)
}

/// Like [`place`], but takes no more of each node than its part in `most`.
pub(super) fn place_within(
    columns: &Columns,
    bundle: &[(Size, usize)],
    nodes: &[[NodeSet; 2]],
    withheld: &[&Spread],
    most: Option<&Spread>,
) -> Result<Placement, usize> {
    let (mut placement, mut taken) = (Placement::new(), Spread::new());
    for index in hardest_first(bundle, |index| {
        nodes[index][0].len() + nodes[index][1].len()
    }) {
        let (request, mut left) = (&bundle[index].0.demand.request, bundle[index].1);
        for node in nodes[index]
            .iter()
            .flat_map(|nodes| columns.holding(request, nodes))
        {
            let room = |resource: &Resource| {
                let part = |spread: &Spread| spread.get(&node).map_or(0, |part| part.get(resource));
                let free = withheld
                    .iter()
                    .fold(columns.get(node, resource), |room, spread| {
                        room.saturating_sub(part(spread))
                    });
                free.min(most.map_or(u64::MAX, part))
                    .saturating_sub(part(&taken))
            };
            let count = request.copies_in(room).min(left);
            if count > 0 {
                placement.push((index, node, count));
                left -= count;
                if bundle.len() > 1 {
                    *taken.entry(node).or_default() += &request.times(count);
                }
            }
            if left == 0 {
                break;
            }
        }
        if left > 0 {
            return Err(index);
        }
    }
    Ok(placement)
}

/// The sizes with the fewest nodes to choose from, then the largest, so that easy ones do not take their places.
pub(super) fn hardest_first(
    bundle: &[(Size, usize)],
    choices: impl Fn(usize) -> usize,
) -> SmallVec<[usize; 2]> {
    let mut order: SmallVec<[usize; 2]> = (0..bundle.len()).collect();
    if bundle.len() > 1 {
        let largest = bundle.iter().fold(Amounts::default(), |most, (size, _)| {
            most.max(&size.demand.request)
        });
        let shares =
            |index: usize| crate::resources::Shares::new(&bundle[index].0.demand.request, &largest);
        order.sort_by_cached_key(|index| (choices(*index), Reverse(shares(*index))));
    }
    order
}

impl Scheduler {
    /// The usable nodes that `demand` accepts: real ones, then those that a pool could add.
    pub(super) fn candidates(&self, demand: &Demand, partition: PartitionId) -> [NodeSet; 2] {
        let nodes = self.nodes.usable_for(&demand.constraint, partition);
        if self.nodes.pools.is_empty() {
            return [nodes, NodeSet::default()];
        }
        [
            nodes.clone().without(&self.nodes.potential),
            nodes.and(&self.nodes.potential),
        ]
    }

    /// The nodes that some member accepts, usable now or not.
    pub(super) fn ever_accepted(
        &self,
        bundle: &[(Size, usize)],
        partition: PartitionId,
    ) -> NodeSet {
        let each = bundle.iter().map(|(size, _)| {
            self.nodes
                .registered_for(&size.demand.constraint, partition)
        });
        each.reduce(|all, more| all.or(&more)).unwrap_or_default()
    }

    /// Released pods that have found no room, each with the nodes besides its seat that it could land on.
    pub(super) fn strays_in(
        &self,
        partition: PartitionId,
    ) -> impl Iterator<Item = (&Work, NodeSet)> {
        self.strays.iter().take(STRAYS_WATCHED).map(move |id| {
            let work = &*self.works[id];
            let [real, _] = self.candidates(&work.spec.demand, partition);
            (work, real.without(&work.node().into_iter().collect()))
        })
    }

    pub(super) fn node_with_room(&self, demand: &Demand, partition: PartitionId) -> Option<NodeId> {
        self.candidates(demand, partition)
            .iter()
            .find_map(|nodes| self.nodes.room.holding(&demand.request, nodes).next())
    }

    /// The node, among those large enough, that comes closest to having room.
    pub(super) fn nearest_node(&self, demand: &Demand, partition: PartitionId) -> Option<NodeId> {
        let [real, _] = self.candidates(demand, partition);
        self.nodes
            .size
            .holding(&demand.request, &real)
            .min_by_key(|node| self.shortfall(&demand.request, *node))
    }

    /// The largest part of `request`, in any resource, that the node has no room for.
    pub(super) fn shortfall(&self, request: &Amounts, node: NodeId) -> Ratio {
        let missing = |(resource, amount): (_, u64)| {
            Ratio::new(
                amount.saturating_sub(self.nodes.room.get(node, resource)),
                amount,
            )
        };
        request.iter().map(missing).max().unwrap_or(Ratio::ZERO)
    }

    /// About how many of the node's pods must end for `request` to fit.
    pub(super) fn pods_in_the_way(&self, request: &Amounts, node: NodeId) -> u64 {
        let each = request.iter().filter_map(|(resource, amount)| {
            let missing = amount
                .checked_sub(self.nodes.room.get(node, resource))
                .filter(|missing| *missing > 0)?;
            let held = self.nodes[node]
                .occupants
                .iter()
                .map(|id| self.works[id].size.demand.request.get(resource));
            let (count, sum) = held
                .filter(|held| *held > 0)
                .fold((0, 0_u64), |(count, sum), held| {
                    (count + 1, sum.saturating_add(held))
                });
            Some(missing.div_ceil((sum / count.max(1)).max(1)))
        });
        each.max().unwrap_or(0)
    }

    /// The resource that most keeps `count` of `request` off `nodes`.
    pub(super) fn scarcest(
        &self,
        request: &Amounts,
        count: usize,
        nodes: &NodeSet,
        partition: PartitionId,
    ) -> Resource {
        let (totals, used) = (
            &self.nodes.partitions[partition].totals,
            &self.ledger.book(super::ledger::ROOT, partition).usage.used,
        );
        let pressure = |(resource, amount): &(&Resource, u64)| {
            let free = totals
                .reachable
                .get(resource)
                .saturating_sub(used.get(resource));
            // The sum settles it for a full cluster; otherwise look at the nodes.
            let nowhere = free < *amount || self.nodes.room.largest(resource, nodes) < *amount;
            (
                nowhere,
                Ratio::new(amount.saturating_mul(count as u64), free),
            )
        };
        request
            .iter()
            .max_by_key(pressure)
            .map_or(Resource::PODS, |(resource, _)| resource.clone())
    }
}
