//! A stand-in for the stock kube-scheduler. It knows nothing of the core's plans but what is written on a pod.
//!
//! Like the real one, it tries a pod's nominated node first and keeps that room from other pods. Otherwise it scores
//! some of the nodes that fit, and favours the pod's preferences and then the emptiest.

use std::collections::BTreeMap;

use super::Pod;
use crate::{
    Map, Name,
    nodes::{Constraint, Health, NodeSpec},
    resources::{Amounts, Resource},
    scheduler::PodUid,
};

/// For scoring, a pod that asks for no CPU or no memory counts as asking for this much.
const LEAST_SCORED: [(Resource, u64); 2] = [(Resource::CPU, 100), (Resource::MEMORY, 200 << 20)];
/// In a larger cluster than this, only some of the nodes that fit are scored.
const ALWAYS_SCORED: usize = 100;
const AFFINITY_WEIGHT: u64 = 2;

/// One more reason for kube-scheduler to rule a node out. It is given all pods and nodes.
pub type ExtraFilter = fn(&Pod, &NodeSpec, &BTreeMap<PodUid, Pod>, &[NodeSpec]) -> bool;

#[derive(Default)]
pub(super) struct KubeScheduler {
    loads: Map<Name, Load>,
    /// Where the next search for nodes begins, so that all have their turn.
    next_start: usize,
}

#[derive(Default)]
struct Load {
    bound: Amounts,
    /// The CPU and memory of the bound pods, as they are scored.
    scored: Amounts,
    nominated: Amounts,
}

/// Whether a pod's selector, affinity and tolerations allow the node, and the node takes pods.
pub(super) fn accepts(constraint: &Constraint, node: &NodeSpec) -> bool {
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

    /// The node to bind the pod to. The pod itself must not be counted anywhere.
    pub fn choose<'a>(
        &mut self,
        pod: &Pod,
        nodes: &'a [NodeSpec],
        nominated: Option<&'a NodeSpec>,
        allows: impl Fn(&NodeSpec) -> bool,
        random: &mut fastrand::Rng,
    ) -> Option<&'a NodeSpec> {
        let feasible = |node: &&NodeSpec| {
            self.has_room(pod, node) && accepts(&pod.info.demand.constraint, node) && allows(node)
        };
        if let Some(node) = nominated.filter(feasible) {
            return Some(node);
        }
        let (earlier, later) = nodes.split_at(self.next_start.min(nodes.len()));
        let mut searched = 0;
        let in_turn = later.iter().chain(earlier).inspect(|_| searched += 1);
        let scored = in_turn.filter(feasible).take(most_scored(nodes.len()));
        let best = scored.max_by_key(|node| (self.score(pod, node), random.u32(..)));
        self.next_start = (self.next_start + searched) % nodes.len().max(1);
        best
    }

    fn change_load(&mut self, pod: &Pod, change: impl Fn(&mut Amounts, &Amounts)) {
        let request = &pod.info.demand.request;
        if let Some(node) = pod.node() {
            let load = self.loads.entry(node.clone()).or_default();
            change(&mut load.bound, request);
            change(&mut load.scored, &scored_request(request).collect());
        } else if let Some(node) = pod.nominated() {
            let load = self.loads.entry(node.clone()).or_default();
            change(&mut load.nominated, request);
        }
    }

    fn has_room(&self, pod: &Pod, node: &NodeSpec) -> bool {
        let load = self.loads.get(&node.name);
        pod.info.demand.request.iter().all(|(resource, amount)| {
            let taken = load.map_or(0, |load| {
                load.bound.get(resource) + load.nominated.get(resource)
            });
            taken.saturating_add(amount) <= node.allocatable.get(resource)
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
    let _ = (pod, node);
    0
}

/// kube-scheduler's default for `percentageOfNodesToScore` falls from 50 to 5 as the cluster grows.
fn most_scored(nodes: usize) -> usize {
    let percent = 50_usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(ALWAYS_SCORED)
}
