//! Which partitions could ever hold a workload, going by settings and by registered nodes at full
//! size.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{HardCeiling, NodeMismatch, Refusal, SizeLimit, TooLarge, placement};
use crate::{
    Name,
    nodes::{DEFAULT_PARTITION, PartitionId},
    queues::{Ceiling, NodeFit, Queue, Standing},
    resources::{Amounts, Fraction, Resource},
    scheduler::state::{PodSet, Shape, State, total_charge},
};

/// A workload's own partition, and then those that it may borrow from.
pub type Partitions = SmallVec<PartitionId, 2>;

pub type Refused<T> = Result<T, Box<Refusal>>;

/// For a workload that was accepted. An `established` application has run before, and so keeps its
/// queue whatever has become of that, unless its limits cannot be read.
pub fn of_accepted(
    state: &State,
    queue: &Arc<Queue>,
    pod_sets: &[PodSet],
    established: bool,
) -> Refused<Partitions> {
    let is_unreadable = matches!(queue.standing, Standing::Invalid { .. });
    if !is_fit_for_new_apps(queue) && (!established || is_unreadable) {
        return Err(Refusal::UnfitQueue(queue.clone()).into());
    }
    partitions(state, queue, pod_sets)
}

/// The partition in which a waiting pod counts as pending.
pub fn expected_partition(state: &State, queue: &Queue, shape: &Shape) -> PartitionId {
    if state.nodes().partitions.len() == 1 {
        return DEFAULT_PARTITION;
    }
    partitions(state, queue, &PodSet::one(shape)).map_or(DEFAULT_PARTITION, |eligible| eligible[0])
}

fn is_fit_for_new_apps(queue: &Queue) -> bool {
    queue.standing == Standing::Sound && queue.is_leaf()
}

pub fn partitions(state: &State, queue: &Queue, pod_sets: &[PodSet]) -> Refused<Partitions> {
    for set in pod_sets {
        check_max_allocation(state, queue, &set.shape.request)?;
    }
    let named = pod_sets[0].shape.demand.partition.as_ref();
    let inherited = || Some(queue.inherited(|spec| spec.default_partition.as_ref())?.0);
    let preferred = match named.or_else(inherited) {
        Some(name) => open_partition(state, queue, name)?,
        None => DEFAULT_PARTITION,
    };
    if state.nodes().partitions.len() == 1 || named.is_some() {
        check_partition(state, queue, preferred, pod_sets)?;
        return Ok(SmallVec::from([preferred]));
    }
    choose_partitions(state, queue, preferred, pod_sets)
}

/// The first resource in which `charge` is above the most that the queue could ever hold.
pub(super) fn hard_ceiling_passed(
    state: &State,
    queue: &Queue,
    partition: PartitionId,
    charge: &Amounts,
) -> Option<HardCeiling> {
    let place = &state.nodes().partitions[partition];
    let by_nodes = goes_by_nodes(state, partition);
    charge.iter().find_map(|(resource, amount)| {
        let total = place.totals.registered.get(resource);
        let stated = queue.ancestors().filter_map(|above| {
            let most = match above.capacities(&place.name).ceiling.get(resource) {
                Ceiling::Quantity(quantity) => resource.amount(quantity),
                Ceiling::Percent(Fraction::ONE) => return None,
                Ceiling::Percent(share) if !by_nodes && share.0 > 0 => return None,
                Ceiling::Percent(_) => above.ceiling(&place.name, resource, total),
            };
            Some((most, Some(&above.path)))
        });
        let lowest = stated.min_by_key(|(most, _)| *most);
        let mut limits = lowest.into_iter().chain(by_nodes.then_some((total, None)));
        let (most, set_by) = limits.find(|(most, _)| amount > *most)?;
        Some(HardCeiling {
            queue: queue.path.clone(),
            resource: resource.clone(),
            most,
            set_by: set_by.cloned(),
        })
    })
}

pub(super) fn check_registered_nodes(
    state: &State,
    partition: PartitionId,
    pod_sets: &[PodSet],
) -> Refused<()> {
    let Err(misfit) = placement::on_empty_nodes(state, partition, pod_sets) else {
        return Ok(());
    };
    let nodes = state.nodes();
    let shape = &pod_sets[misfit.pod_set].shape;
    let accepted = nodes.registered_for(&shape.demand.constraint, partition);
    let mismatch = if accepted.is_empty() {
        NodeMismatch::Constraint
    } else if nodes.size.any_holds(&shape.request, &accepted) {
        NodeMismatch::Gang
    } else {
        let largest = |(resource, _): (&Resource, _)| {
            (resource.clone(), nodes.size.largest(resource, &accepted))
        };
        NodeMismatch::Size(shape.request.asked().map(largest).collect())
    };
    Err(Box::new(Refusal::NoNodeFits {
        partition: nodes.partitions[partition].name.clone(),
        request: shape.request.clone(),
        mismatch,
    }))
}

/// For a workload that names no partition, where there are several.
fn choose_partitions(
    state: &State,
    queue: &Queue,
    preferred: PartitionId,
    pod_sets: &[PodSet],
) -> Refused<Partitions> {
    let all = &state.nodes().partitions;
    let names = |ids: &[PartitionId]| ids.iter().map(|id| all[*id].name.clone()).collect();
    let holds = |id: &PartitionId| {
        check_registered_nodes(state, *id, pod_sets).is_ok()
            && check_partition(state, queue, *id, pod_sets).is_ok()
    };
    let able: Partitions = (0..all.len()).filter(holds).collect();
    let lenders: Partitions = able.iter().copied().filter(|id| all[*id].lends).collect();
    if able.contains(&preferred) {
        let mut eligible: Partitions = SmallVec::from([preferred]);
        if preferred == DEFAULT_PARTITION {
            eligible.extend(lenders);
        }
        return Ok(eligible);
    }
    let may_use = |id: &PartitionId| queue.may_use(&all[*id].name);
    let open: Partitions = able.iter().copied().filter(may_use).collect();
    match open.len() {
        1 => return Ok(open),
        2.. => return Err(Refusal::AmbiguousPartition(names(&open)).into()),
        0 if !lenders.is_empty() => return Ok(lenders),
        0 => {}
    }
    let in_preferred = check_preferred(state, queue, preferred, pod_sets);
    let may_wait_there = state.node_fit() == NodeFit::Ignore || preferred != DEFAULT_PARTITION;
    if able.is_empty() || (in_preferred.is_ok() && may_wait_there) {
        return in_preferred.map(|()| SmallVec::from([preferred]));
    }
    Err(Box::new(Refusal::OnlyClosedPartitions {
        queue: queue.path.clone(),
        partitions: names(&able),
    }))
}

/// Where every node is in a declared partition, a pod must not wait for a default one to appear. It
/// is judged by another partition instead.
fn check_preferred(
    state: &State,
    queue: &Queue,
    preferred: PartitionId,
    pod_sets: &[PodSet],
) -> Refused<()> {
    check_partition(state, queue, preferred, pod_sets)?;
    let all = &state.nodes().partitions;
    let with_nodes = (0..all.len()).filter(|id| goes_by_nodes(state, *id));
    match with_nodes.min_by_key(|id| !queue.may_use(&all[*id].name)) {
        Some(other) if preferred == DEFAULT_PARTITION && other != DEFAULT_PARTITION => {
            check_partition(state, queue, other, pod_sets)
        }
        _ => Ok(()),
    }
}

fn goes_by_nodes(state: &State, partition: PartitionId) -> bool {
    let registered = &state.nodes().partitions[partition].registered;
    state.node_fit() == NodeFit::Required && !registered.is_empty()
}

fn open_partition(state: &State, queue: &Queue, name: &Name) -> Refused<PartitionId> {
    match state.nodes().partition_named(name) {
        Some(id) if queue.may_use(name) => Ok(id),
        Some(_) => Err(Box::new(Refusal::PartitionClosed {
            queue: queue.path.clone(),
            partition: name.clone(),
        })),
        None => Err(Refusal::UnknownPartition(name.clone()).into()),
    }
}

fn check_max_allocation(state: &State, queue: &Queue, request: &Amounts) -> Refused<()> {
    for (resource, asked) in request.iter() {
        let too_large = |most, limit| Err(too_large(queue, resource, asked, most, limit));
        if let Some((most, set_by)) = queue.max_allocation(resource)
            && asked > most
        {
            return too_large(most, SizeLimit::Queue(set_by.path.clone()));
        }
        if let Some((name, bounds)) = state.types().of(resource)
            && let Some(most) = bounds.maximum
            && asked > most
        {
            return too_large(most, SizeLimit::ResourceType(name.clone()));
        }
    }
    Ok(())
}

fn check_partition(
    state: &State,
    queue: &Queue,
    partition: PartitionId,
    pod_sets: &[PodSet],
) -> Refused<()> {
    let mut on_nodes = Ok(());
    if goes_by_nodes(state, partition) {
        on_nodes = check_registered_nodes(state, partition, pod_sets);
    }
    // One resource that no node has enough of says more than a ceiling does, and that more than any
    // other misfit.
    if on_nodes.is_err() {
        for set in pod_sets {
            check_largest_node(state, queue, partition, &set.shape.request)?;
        }
    }
    let charge = total_charge(pod_sets);
    if let Some(ceiling) = hard_ceiling_passed(state, queue, partition, &charge) {
        return Err(Box::new(Refusal::AboveCeiling {
            pods: pod_sets.iter().map(|set| set.count).sum(),
            asked: charge.get(&ceiling.resource),
            partition: state.nodes().partitions[partition].name.clone(),
            ceiling,
        }));
    }
    on_nodes
}

fn check_largest_node(
    state: &State,
    queue: &Queue,
    partition: PartitionId,
    request: &Amounts,
) -> Refused<()> {
    let nodes = state.nodes();
    let place = &nodes.partitions[partition];
    let offered = || {
        let totals = nodes.partitions.iter().map(|each| &each.totals.registered);
        totals.flat_map(Amounts::iter).map(|(resource, _)| resource)
    };
    for (resource, asked) in request.iter() {
        if offered().all(|other| other != resource) {
            let lookalike = offered().find(|other| last_word(other) == last_word(resource));
            return Err(Box::new(Refusal::UnknownResource {
                resource: resource.clone(),
                asked,
                lookalike: lookalike.cloned(),
            }));
        }
        let most = nodes.size.largest(resource, &place.registered);
        if asked > most {
            let partition = place.name.clone();
            let limit = SizeLimit::LargestNode { partition };
            return Err(too_large(queue, resource, asked, most, limit));
        }
    }
    Ok(())
}

fn last_word(resource: &Resource) -> Option<String> {
    resource.as_str().rsplit('/').next().map(str::to_lowercase)
}

fn too_large(
    queue: &Queue,
    resource: &Resource,
    asked: u64,
    most: u64,
    limit: SizeLimit,
) -> Box<Refusal> {
    Box::new(Refusal::TooLarge(TooLarge {
        queue: queue.path.clone(),
        resource: resource.clone(),
        asked,
        most,
        limit,
    }))
}
