//! Each queue's guarantee: its part of what the nodes offer, divided down the tree one resource at
//! a time.

use slotmap::SecondaryMap;

use super::{QueueId, Usages};
use crate::{
    nodes::{Nodes, Partition},
    queues::{Share, Standing, divide},
    resources::{Amounts, Resource},
};

#[derive(Clone, Default)]
struct Part {
    amounts: Amounts,
    /// The resources in which it and its siblings asked for too much.
    overcommitted: Vec<Resource>,
}

pub(super) fn share_out(usages: &mut Usages, nodes: &Nodes) {
    let queues = usages.subtree(usages.root());
    for (id, partition) in nodes.partitions.iter().enumerate() {
        let totals = &partition.totals;
        let mut guarantees = divide_down(usages, &queues, partition, &totals.live);
        let with_full_pools = (totals.live != totals.reachable)
            .then(|| divide_down(usages, &queues, partition, &totals.reachable));
        for &queue in &queues {
            let usage = &mut usages.get_mut(queue).partitions[id];
            let base = &with_full_pools.as_ref().unwrap_or(&guarantees)[queue];
            usage.user_base.clone_from(&base.amounts);
            let part = std::mem::take(&mut guarantees[queue]);
            usage.guarantee = part.amounts;
            usage.overcommitted = part.overcommitted;
        }
    }
}

/// Each queue's part of `total`. `queues` has parents first.
fn divide_down(
    usages: &Usages,
    queues: &[QueueId],
    partition: &Partition,
    total: &Amounts,
) -> SecondaryMap<QueueId, Part> {
    let mut parts: SecondaryMap<_, _> = queues.iter().map(|id| (*id, Part::default())).collect();
    let ceiling = |id: QueueId, resource: &Resource| {
        let reachable = partition.totals.reachable.get(resource);
        let queue = &usages[id].queue;
        queue.ceiling(&partition.name, resource, reachable)
    };
    let root = usages.root();
    for (resource, amount) in total.iter() {
        let amount = amount.min(ceiling(root, resource));
        parts[root].amounts.add(resource, amount);
    }
    for &parent in queues {
        let mut children = usages[parent].children.clone();
        children.retain(|child| {
            let queue = &usages[*child].queue;
            queue.standing == Standing::Sound && queue.shares_in(&partition.name)
        });
        if children.is_empty() {
            continue;
        }
        for (resource, _) in total.iter() {
            let above = ceiling(parent, resource);
            let siblings = children.iter().map(|child| {
                let own = usages[*child].queue.capacities(&partition.name);
                let ceiling = own.ceiling.get(resource).under(above, resource);
                (own.guarantee.get(resource), ceiling)
            });
            let siblings: Vec<_> = siblings.collect();
            let division = divide(parts[parent].amounts.get(resource), resource, &siblings);
            for (index, child) in children.iter().enumerate() {
                let part = &mut parts[*child];
                part.amounts.add(resource, division.parts[index]);
                let scaled = match siblings[index].0 {
                    Share::Quantity(quantity) => division.quantities_scaled && quantity.0 > 0,
                    Share::Percent(percent) => division.percentages_scaled && percent.0 > 0,
                    Share::Weight(_) => false,
                };
                if scaled {
                    part.overcommitted.push(resource.clone());
                }
            }
        }
    }
    parts
}
