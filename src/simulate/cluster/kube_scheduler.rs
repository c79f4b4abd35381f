//! A stand-in for the stock kube-scheduler. It knows nothing of the core's plans but what is
//! written on a pod.
//!
//! Like the real one, it tries a pod's nominated node first and keeps that room from other pods.
//! Otherwise it scores some of the nodes that fit, and favours the pod's preferences and then the
//! emptiest.

use std::{collections::BTreeMap, ops::Bound};

use super::Pod;
use crate::{
    Map, Name,
    nodes::{Constraint, Health, NodeSpec},
    resources::{Amounts, Resource},
};

/// For scoring, a pod that asks for no CPU or no memory counts as asking for this much.
const LEAST_SCORED: [(Resource, u64); 2] = [(Resource::CPU, 100), (Resource::MEMORY, 200 << 20)];
/// In a larger cluster than this, only some of the nodes that fit are scored.
const ALWAYS_SCORED: usize = 100;
const AFFINITY_WEIGHT: u64 = 2;

#[derive(Default)]
pub(super) struct KubeScheduler {
    loads: Map<Name, Load>,
    /// The next search for nodes begins after this one, so that all have their turn.
    last_searched: Name,
}

#[derive(Default)]
struct Load {
    bound: Amounts,
    /// The CPU and memory of the bound pods, as they are scored.
    scored: Amounts,
    nominated: Amounts,
}

/// Whether a pod's selector, affinity and tolerations allow the node, and the node takes pods.
pub fn accepts(constraint: &Constraint, node: &NodeSpec) -> bool {
    let mut selector = constraint.selector.iter();
    let mut taints = node.taints.iter().filter(|taint| taint.bars_pods());
    node.health == Health::Ready
        && selector.all(|(key, value)| node.labels.get(key) == Some(value))
        && taints.all(|taint| constraint.tolerates(taint))
        && (constraint.terms.is_empty() || constraint.terms.iter().any(|term| term.matches(node)))
}

impl KubeScheduler {
    /// Counts the pod on the node that it is bound or nominated to.
    pub fn add(&mut self, pod: &Pod) {
        self.change_load(pod, |load, request| *load += request);
    }

    pub fn remove(&mut self, pod: &Pod) {
        self.change_load(pod, |load, request| *load -= request);
    }

    /// The node to bind the pod to. If it `is_contrary`, it does not try the nominated one first.
    pub fn choose(
        &mut self,
        pod: &Pod,
        nodes: &BTreeMap<Name, NodeSpec>,
        is_contrary: bool,
        allows: impl Fn(&NodeSpec) -> bool,
        random: &mut fastrand::Rng,
    ) -> Option<Name> {
        let feasible = |node: &&NodeSpec| {
            self.has_room(pod, node) && accepts(&pod.info.demand.constraint, node) && allows(node)
        };
        let nominated = pod.info.nominated.as_ref().and_then(|name| nodes.get(name));
        if !is_contrary && let Some(node) = nominated.filter(feasible) {
            return Some(node.name.clone());
        }
        let mut last = &self.last_searched;
        let later = nodes.range::<Name, _>((Bound::Excluded(last), Bound::Unbounded));
        let in_turn = later
            .chain(nodes.range::<Name, _>(..=last))
            .map(|(_, node)| node);
        let searched = in_turn.inspect(|node| last = &node.name);
        let scored = searched.filter(feasible).take(most_scored(nodes.len()));
        let best = scored.max_by_key(|node| (self.score(pod, node), random.u32(..)));
        self.last_searched = last.clone();
        best.map(|node| node.name.clone())
    }

    fn change_load(&mut self, pod: &Pod, change: impl Fn(&mut Amounts, &Amounts)) {
        let request = &pod.info.demand.request;
        if let Some(node) = &pod.assumed {
            let load = self.loads.entry(node.clone()).or_default();
            change(&mut load.bound, request);
            change(&mut load.scored, &scored_request(request).collect());
        } else if let Some(node) = &pod.info.nominated {
            let load = self.loads.entry(node.clone()).or_default();
            change(&mut load.nominated, request);
        }
    }

    fn has_room(&self, pod: &Pod, node: &NodeSpec) -> bool {
        let load = self.loads.get(&node.name);
        let is_its_own = pod.info.nominated.as_ref() == Some(&node.name);
        pod.info.demand.request.iter().all(|(resource, amount)| {
            let taken = load.map_or(0, |load| {
                load.bound.get(resource) + load.nominated.get(resource)
            });
            // The room that is nominated for it is among what is taken.
            let more = if is_its_own { 0 } else { amount };
            taken.saturating_add(more) <= node.allocatable.get(resource)
        })
    }

    /// In hundredths of a point. GPUs do not count, as they do not in the real one.
    fn score(&self, pod: &Pod, node: &NodeSpec) -> u64 {
        let load = self.loads.get(&node.name);
        let free_share = |resource: &Resource, taken: u64| {
            let total = u128::from(node.allocatable.get(resource));
            let share = (total.saturating_sub(taken.into()) * 10_000).checked_div(total)?;
            u64::try_from(share).ok()
        };
        let mut shares = scored_request(&pod.info.demand.request).filter_map(|(resource, own)| {
            let others = load.map_or(0, |load| load.scored.get(&resource));
            free_share(&resource, others.saturating_add(own))
        });
        let emptiness = match (shares.next(), shares.next()) {
            (Some(cpu), Some(memory)) => cpu.midpoint(memory),
            (Some(share), None) => share,
            // Real nodes have CPU, on which pods that ask for none count alike.
            _ => {
                let pods = load.map_or(0, |load| load.bound.get(&Resource::PODS));
                free_share(&Resource::PODS, pods).unwrap_or(0)
            }
        };
        emptiness + AFFINITY_WEIGHT * preference(pod, node)
    }
}

fn scored_request(request: &Amounts) -> impl Iterator<Item = (Resource, u64)> {
    LEAST_SCORED.into_iter().map(|(resource, least)| {
        let asked = request.get(&resource);
        (resource, if asked == 0 { least } else { asked })
    })
}

/// The share of the pod's preferred node affinity, by weight, that the node meets.
fn preference(pod: &Pod, node: &NodeSpec) -> u64 {
    let all = pod.info.demand.preferences.iter();
    let total: u64 = all.clone().map(|each| u64::from(each.weight)).sum();
    let met = all.filter(|each| each.term.matches(node));
    let met: u64 = met.map(|each| u64::from(each.weight)).sum();
    (met * 10_000).checked_div(total).unwrap_or(0)
}

/// kube-scheduler's default for `percentageOfNodesToScore` falls from 50 to 5 as the cluster grows.
fn most_scored(nodes: usize) -> usize {
    let percent = 50_usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(ALWAYS_SCORED)
}
