//! kube-scheduler's filters for volumes, ports and other pods. They are written apart from the
//! core's placer, one pod at a time, so that the one checks the other.

use std::collections::BTreeMap;

use yarnq::{
    nodes::{Constraint, NodeSpec},
    scheduler::{Demand, PeerRule, Readiness, Relation},
    simulate::{Pod, Store},
};

use crate::fixtures::UNPLACEABLE;

pub fn allow(store: &Store, pod: &Pod, node: &NodeSpec) -> bool {
    let mut rules = demand(pod).peer_rules.iter();
    pod.info.label(UNPLACEABLE).is_none()
        && reaches_volumes(store, pod, node)
        && rules.all(|rule| meets(store, pod, rule, node))
        && placed(store).all(|(other, its_node)| !objects(other, its_node, pod, node))
}

/// A bound pod's own demand leaves out most of its rules.
fn demand(pod: &Pod) -> &Demand {
    &pod.template.info.demand
}

fn placed(store: &Store) -> impl Iterator<Item = (&Pod, &NodeSpec)> {
    let pods = store.pods.values();
    pods.filter_map(|pod| Some((pod, store.nodes.get(pod.assumed.as_ref()?)?)))
}

fn reaches_volumes(store: &Store, pod: &Pod, node: &NodeSpec) -> bool {
    let mut claims = pod.info.claims.iter().flat_map(|claims| &claims.volumes);
    claims.all(|claim| {
        let Some(volume) = store.volumes.get(&("".into(), claim.clone())) else {
            return false;
        };
        let mut reach = volume.reach.iter();
        matches!(volume.readiness, Readiness::Ready | Readiness::Provisioning)
            && reach.all(|terms| terms.iter().any(|term| term.matches(node)))
    })
}

fn picks(rule: &PeerRule, pod: &Pod) -> bool {
    let mut wanted = rule.peers.labels.iter();
    wanted.all(|wanted| wanted.is_met_by(pod.info.label(&wanted.key)))
}

fn is_selected(pod: &Pod, node: &NodeSpec) -> bool {
    let Constraint {
        selector, terms, ..
    } = &pod.info.demand.constraint;
    let mut selector = selector.iter();
    selector.all(|(key, value)| node.labels.get(key) == Some(value))
        && (terms.is_empty() || terms.iter().any(|term| term.matches(node)))
}

fn meets(store: &Store, pod: &Pod, rule: &PeerRule, node: &NodeSpec) -> bool {
    let key = &rule.topology_key;
    let is_spread = matches!(rule.relation, Relation::Spread(_));
    let counts = |node: &NodeSpec| !is_spread || is_selected(pod, node);
    let counted = store.nodes.values().filter(|node| counts(node));
    let domains = counted.filter_map(|node| node.labels.get(key));
    let mut peers: BTreeMap<_, usize> = domains.map(|domain| (domain, 0)).collect();
    for (other, its_node) in placed(store).filter(|(_, node)| counts(node)) {
        let is_peer = picks(rule, other) && !(is_spread && other.info.gone_by.is_some());
        if let Some(domain) = its_node.labels.get(key).filter(|_| is_peer) {
            *peers.entry(domain).or_default() += 1;
        }
    }
    let Some(here) = node.labels.get(key).map(|domain| peers[domain]) else {
        return rule.relation == Relation::Apart;
    };
    match rule.relation {
        Relation::Apart => here == 0,
        Relation::Near => here > 0 || (picks(rule, pod) && peers.values().all(|count| *count == 0)),
        Relation::Spread(spread) => {
            let fewest = peers.values().min().unwrap();
            here + usize::from(picks(rule, pod)) <= fewest + spread.max_skew
        }
    }
}

/// Whether a pod that is placed keeps `pod` off `node`.
fn objects(other: &Pod, its_node: &NodeSpec, pod: &Pod, node: &NodeSpec) -> bool {
    let mut ports = demand(other).host_ports.iter();
    let clashes =
        its_node.name == node.name && ports.any(|port| demand(pod).host_ports.contains(port));
    let repels = demand(other).peer_rules.iter().any(|rule| {
        let domain = node.labels.get(&rule.topology_key);
        let is_beside = domain.is_some() && domain == its_node.labels.get(&rule.topology_key);
        rule.repels() && picks(rule, pod) && is_beside
    });
    clashes || repels
}
