//! How a release tells kube-scheduler which node was planned.
//!
//! A nomination is the sure way: kube-scheduler tries that node first, keeps its room from other
//! pods meanwhile, and falls back by itself if it will not do. But it is a write of its own, so a
//! plain pod gets a preference in the patch that lifts its gate wherever that is enough. Required
//! affinity can never be taken back, so it names only a partition.

use super::{Candidate, Overlay, placement::Placer};
use crate::{
    Name,
    nodes::{
        DEFAULT_PARTITION, HOSTNAME, NodeId, NodeSet, Operator, PartitionId, Requirement, Term,
    },
    resources::Amounts,
    scheduler::state::{Demand, Rule, Shape, State, Strength},
};

/// kube-scheduler stops looking once it has found this many nodes that fit, and may never score the
/// preferred one.
const ALWAYS_SCORED: usize = 100;
/// A partition is roomy while one part in this many is free, of each resource that a pod asks for.
const ROOMY_PARTS: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Means {
    /// The pod could go nowhere else, or cannot be steered.
    None,
    Preference,
    Nomination,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    None,
    /// A preferred node affinity of the highest weight.
    Prefer(Term),
    Nominate(Name),
}

/// How to steer the candidate's pods of this shape. Ask before they are charged.
pub fn means(state: &State, overlay: &Overlay, candidate: &Candidate, shape: &Shape) -> Means {
    let accepted = Placer::now(state, overlay, candidate.partition).accepted(shape);
    if accepted.iter().nth(1).is_none() {
        return Means::None;
    }
    if !may_nominate(shape) {
        // A preference of ours would take the place of its own.
        let has_own = !shape.demand.preferences.is_empty();
        return if has_own {
            Means::None
        } else {
            Means::Preference
        };
    }
    let contested = overlay.own.is_some()
        || overlay.reserved_nodes().intersects(&accepted)
        || state.next_expiry().is_some()
        || !is_roomy(state, candidate.partition, &shape.request);
    if contested
        || !is_plain(state, candidate, shape)
        || !preference_is_enough(state, shape, &accepted)
    {
        Means::Nomination
    } else {
        Means::Preference
    }
}

/// kube-scheduler counts the pods that are nominated for the node that it is judging, and for no
/// other. So under a hard spread, two that were nominated for one node would each rule it out for
/// the other.
pub fn may_nominate(shape: &Shape) -> bool {
    !shape.rules.iter().any(Rule::is_hard_spread)
}

/// No autoscaler adds a node for a nominated pod, so a node that does not exist yet is never named.
pub fn hint(state: &State, means: Means, node: Option<NodeId>) -> Hint {
    let Some(node) = node.filter(|node| state.nodes().present.contains(*node)) else {
        return Hint::None;
    };
    let spec = &state.nodes()[node].spec;
    match (means, spec.labels.get(HOSTNAME)) {
        (Means::None, _) => Hint::None,
        (Means::Preference, Some(host)) => {
            Hint::Prefer(Term::by_labels(vec![Requirement::one_of(HOSTNAME, [host])]))
        }
        (Means::Preference | Means::Nomination, _) => Hint::Nominate(spec.name.clone()),
    }
}

/// The pod's whole required node affinity, if it must be narrowed to keep the pod in its partition.
pub fn required_terms(state: &State, demand: &Demand, partition: PartitionId) -> Option<Vec<Term>> {
    let nodes = state.nodes();
    if nodes.partitions.len() == 1 {
        return None;
    }
    let (operator, named) = match partition {
        DEFAULT_PARTITION => (Operator::NotIn, &nodes.partitions[1..]),
        _ => (Operator::In, &nodes.partitions[partition..=partition]),
    };
    let in_partition = Requirement {
        key: nodes.layout().partition_label.clone(),
        operator,
        values: named.iter().map(|each| each.name.clone()).collect(),
    };
    let mut terms = demand.constraint.terms.clone();
    if terms.is_empty() {
        terms.push(Term::default());
    }
    for term in &mut terms {
        term.match_expressions.push(in_partition.clone());
    }
    Some(terms)
}

/// Whether it would do no harm for the pod to land on some other node that has room.
fn is_plain(state: &State, candidate: &Candidate, shape: &Shape) -> bool {
    let class = &candidate.class;
    let demand = &shape.demand;
    let could_evict_queued = demand.evicts_below.zip(state.lowest_class_priority());
    let mut rules = shape.rules.iter();
    class.pods() == 1
        && !class.traits.driver
        && shape.ask.is_none()
        && shape.request.accelerators().next().is_none()
        && demand.preferences.is_empty()
        && rules.all(|rule| rule.strength == Strength::Default)
        && could_evict_queued.is_none_or(|(below, lowest)| lowest >= below)
}

fn is_roomy(state: &State, partition: PartitionId, request: &Amounts) -> bool {
    let usages = state.usages();
    let used = &usages.of(usages.root(), partition).total.used;
    let live = &state.nodes().partitions[partition].totals.live;
    request.iter().all(|(resource, amount)| {
        let total = live.get(resource);
        used.get(resource).saturating_add(amount) <= total - total / ROOMY_PARTS
    })
}

/// In a small cluster a preference decides. In a large one it may not, and then the pod must have
/// many nodes to choose from, none of them with an accelerator that others lack. With few, another
/// such pod could take them.
fn preference_is_enough(state: &State, shape: &Shape, accepted: &NodeSet) -> bool {
    let nodes = state.nodes();
    if nodes.usable.len() <= ALWAYS_SCORED {
        return true;
    }
    let mut accelerators = nodes.accelerators();
    let is_mixed = accelerators.any(|(_, offering)| {
        accepted.intersects(offering) && !accepted.clone().without(offering).is_empty()
    });
    let mut with_room = nodes.room.holding(&shape.request, accepted);
    !is_mixed && with_room.nth(ALWAYS_SCORED).is_some()
}
