//! A pod's affinity and spread constraints, read as kube-scheduler reads them.

use std::{cmp::Reverse, iter::repeat, sync::Arc};

use serde::Deserialize;

use super::Pod;
use crate::{
    Name,
    nodes::{Labels, Requirement, Term},
    scheduler::{PeerRule, PodSelector, Preference, Relation, SpreadRule, Strength},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Affinity {
    #[serde(rename = "nodeAffinity")]
    to_nodes: Terms<NodeSelector, WeightedNodeTerm>,
    #[serde(rename = "podAffinity")]
    to_pods: Terms<Vec<PodTerm>, WeightedPodTerm>,
    #[serde(rename = "podAntiAffinity")]
    against_pods: Terms<Vec<PodTerm>, WeightedPodTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Terms<Required, Preferred> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Required,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preferred>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct NodeSelector {
    pub node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct WeightedNodeTerm {
    weight: i32,
    preference: Term,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WeightedPodTerm {
    weight: i32,
    pod_affinity_term: PodTerm,
}

/// The API server has merged any `matchLabelKeys` into the selector.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodTerm {
    label_selector: Option<LabelSelector>,
    namespaces: Vec<Name>,
    namespace_selector: Option<LabelSelector>,
    topology_key: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct SpreadConstraint {
    max_skew: i32,
    min_domains: Option<i32>,
    topology_key: Name,
    when_unsatisfiable: Name,
    label_selector: Option<LabelSelector>,
    match_label_keys: Vec<Name>,
    node_affinity_policy: Name,
    node_taints_policy: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl Affinity {
    pub fn required_node_terms(&self) -> &[Term] {
        &self.to_nodes.required.node_selector_terms
    }

    pub fn node_preferences(&self) -> Vec<Preference> {
        let all = self.to_nodes.preferred.iter().map(|each| Preference {
            weight: each.weight.unsigned_abs(),
            term: each.preference.clone(),
        });
        let mut preferences: Vec<_> = all.collect();
        preferences.sort_by_key(|preference| Reverse(preference.weight));
        preferences
    }

    /// A peer counts only if it meets every required term, so each rule asks for the labels of all.
    fn required_near(&self, namespace: &str) -> impl Iterator<Item = PeerRule> {
        let terms = &self.to_pods.required;
        terms.iter().map(move |term| {
            let of_each: Option<Vec<_>> = terms.iter().map(PodTerm::labels).collect();
            let labels = of_each.map(|of_each| of_each.concat());
            term.rule(namespace, labels, Relation::Near, Strength::Required)
        })
    }

    fn required_apart(&self, namespace: &str) -> impl Iterator<Item = PeerRule> {
        let terms = self.against_pods.required.iter();
        terms.map(move |term| {
            let labels = term.labels();
            term.rule(namespace, labels, Relation::Apart, Strength::Required)
        })
    }

    /// Heaviest first.
    fn preferred(&self, namespace: &str) -> impl Iterator<Item = PeerRule> {
        let near = self.to_pods.preferred.iter().zip(repeat(Relation::Near));
        let apart = self.against_pods.preferred.iter();
        let mut all: Vec<_> = near.chain(apart.zip(repeat(Relation::Apart))).collect();
        all.sort_by_key(|(each, _)| Reverse(each.weight));
        all.into_iter().map(move |(each, relation)| {
            let term = &each.pod_affinity_term;
            term.rule(namespace, term.labels(), relation, Strength::Preferred)
        })
    }
}

impl Pod {
    /// Its required rules come first.
    pub(super) fn peer_rules(&self) -> impl Iterator<Item = PeerRule> {
        let affinity = &self.spec.affinity;
        let namespace = self.namespace();
        let spreads = |strength| {
            let constraints = self.spec.topology_spread_constraints.iter();
            let of_strength = constraints.filter(move |each| each.strength() == strength);
            of_strength.map(|each| each.rule(self))
        };
        affinity
            .required_apart(namespace)
            .chain(affinity.required_near(namespace))
            .chain(spreads(Strength::Required))
            .chain(affinity.preferred(namespace))
            .chain(spreads(Strength::Preferred))
    }
}

impl PodTerm {
    /// `None` picks no pod, whereas an empty list picks every one.
    fn labels(&self) -> Option<Vec<Requirement>> {
        Some(self.label_selector.as_ref()?.requirements())
    }

    fn rule(
        &self,
        own_namespace: &str,
        labels: Option<Vec<Requirement>>,
        relation: Relation,
        strength: Strength,
    ) -> PeerRule {
        let mut namespaces = self.namespaces.clone();
        if namespaces.is_empty() && self.namespace_selector.is_none() {
            namespaces.push(own_namespace.into());
        }
        let namespace_selector = self.namespace_selector.as_ref();
        let peers = labels.map(|labels| PodSelector {
            namespaces,
            namespace_labels: namespace_selector.map(LabelSelector::requirements),
            labels,
        });
        PeerRule {
            peers: Arc::new(peers.unwrap_or_default()),
            topology_key: self.topology_key.clone(),
            relation,
            strength,
        }
    }
}

impl SpreadConstraint {
    fn strength(&self) -> Strength {
        match self.when_unsatisfiable.as_str() {
            "DoNotSchedule" => Strength::Required,
            _ => Strength::Preferred,
        }
    }

    fn rule(&self, pod: &Pod) -> PeerRule {
        let mut peers = PodSelector::default();
        if let Some(selector) = &self.label_selector {
            peers.labels = selector.requirements();
            for key in &self.match_label_keys {
                if let Some(value) = pod.label(key) {
                    peers.labels.push(Requirement::one_of(key, [value]));
                }
            }
        }
        // For a spread, even an empty selector counts no pod.
        if !peers.labels.is_empty() {
            peers.namespaces.push(pod.namespace().into());
        }
        let spread = SpreadRule {
            max_skew: self.max_skew.unsigned_abs() as usize,
            min_domains: self.min_domains.unwrap_or(1).unsigned_abs() as usize,
            honors_affinity: self.node_affinity_policy != "Ignore",
            honors_taints: self.node_taints_policy == "Honor",
        };
        PeerRule {
            peers: Arc::new(peers),
            topology_key: self.topology_key.clone(),
            relation: Relation::Spread(spread),
            strength: self.strength(),
        }
    }
}

impl LabelSelector {
    fn requirements(&self) -> Vec<Requirement> {
        let mut requirements = Vec::new();
        for (key, value) in &self.match_labels {
            requirements.push(Requirement::one_of(key, [value]));
        }
        requirements.extend_from_slice(&self.match_expressions);
        requirements
    }
}
