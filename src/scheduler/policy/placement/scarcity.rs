//! Which resource keeps a workload off the nodes.

use super::Misfit;
use crate::{
    nodes::NodeSet,
    resources::{Ratio, Resource},
    scheduler::{policy::Candidate, state::State},
};

/// The resource that most keeps the pod set that did not fit off `nodes`.
pub fn scarcest(
    state: &State,
    candidate: &Candidate,
    misfit: &Misfit,
    nodes: &NodeSet,
) -> Resource {
    let set = &candidate.class.pod_sets[misfit.pod_set];
    let usages = state.usages();
    let used = &usages.of(usages.root(), candidate.partition).total.used;
    let partition = &state.nodes().partitions[candidate.partition];
    let reachable = &partition.totals.reachable;
    let usable = nodes.clone().and(&state.nodes().usable);
    let pressure = |(resource, amount): &(&Resource, u64)| {
        let free = reachable.get(resource).saturating_sub(used.get(resource));
        // The sum settles it for a full cluster; otherwise look at the nodes.
        let fits_nowhere =
            free < *amount || state.nodes().room.largest(resource, &usable) < *amount;
        let wanted = amount.saturating_mul(set.count as u64);
        (fits_nowhere, Ratio::new(wanted, free))
    };
    let scarcest = set.shape.request.iter().max_by_key(pressure);
    scarcest.map_or(Resource::PODS, |(resource, _)| resource.clone())
}
