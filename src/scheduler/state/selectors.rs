//! The selectors in pods' affinity and spread constraints, and which pods each picks.
//!
//! A pod's shape records the selectors that pick it rather than its labels, so that pods which
//! differ only in labels that nobody looks at stay interchangeable.

use std::{collections::hash_map::Entry, sync::Arc};

use slotmap::SlotMap;

use super::{Label, PeerRule, Pod, PodId, PodInfo, PodSelector, Rule, Tag, Topology};
use crate::{
    Map, Name, Set,
    nodes::{Labels, Operator, Requirement},
};

slotmap::new_key_type! { pub struct SelectorId; }

#[derive(Default)]
pub(super) struct Selectors {
    all: SlotMap<SelectorId, Selector>,
    ids: Map<Arc<PodSelector>, SelectorId>,
    /// Each selector is filed under some labels, of which a pod that it picks must have one.
    anchored: Map<Label, Vec<SelectorId>>,
    /// These ask for no particular label, and so are tried on every pod.
    unanchored: Vec<SelectorId>,
    pods_by_label: Map<Label, Set<PodId>>,
    namespaces: Map<Name, Labels>,
}

struct Selector {
    picks: Arc<PodSelector>,
    anchors: Option<Vec<Label>>,
    /// The topologies in which some pod has required anti-affinity to the pods that it picks.
    repelled_in: Vec<Topology>,
}

impl Selectors {
    /// Indexes a pod's labels, and swaps each for the copy that other pods share.
    pub fn add_pod(&mut self, id: PodId, labels: &mut [Label]) {
        for label in labels {
            let entry = self.pods_by_label.entry(label.clone());
            *label = entry.key().clone();
            entry.or_default().insert(id);
        }
    }

    pub fn remove_pod(&mut self, id: PodId, labels: &[Label]) {
        for label in labels {
            if let Entry::Occupied(mut pods) = self.pods_by_label.entry(label.clone()) {
                pods.get_mut().remove(&id);
                if pods.get().is_empty() {
                    pods.remove();
                }
            }
        }
    }

    pub fn id_of(&self, selector: &Arc<PodSelector>) -> Option<SelectorId> {
        self.ids.get(selector).copied()
    }

    /// Makes a rule's selector known. If it is new, returns the pods that it picks.
    pub fn register(&mut self, rule: &PeerRule, pods: &SlotMap<PodId, Pod>) -> Vec<PodId> {
        let known = self.id_of(&rule.peers);
        let id = known.unwrap_or_else(|| self.insert(&rule.peers));
        let topology = Topology::by_label(&rule.topology_key);
        let selector = &mut self.all[id];
        if rule.repels() && !selector.repelled_in.contains(&topology) {
            selector.repelled_in.push(topology);
        }
        if known.is_some() {
            return Vec::new();
        }
        self.picked_by(id, pods)
    }

    /// Forgets all selectors but those `in_use`. Returns the pods that the forgotten ones picked.
    pub fn retain(&mut self, in_use: &Set<SelectorId>, pods: &SlotMap<PodId, Pod>) -> Vec<PodId> {
        let unused: Set<_> = self.all.keys().filter(|id| !in_use.contains(id)).collect();
        if unused.is_empty() {
            return Vec::new();
        }
        let picked = unused.iter().flat_map(|id| self.picked_by(*id, pods));
        let picked = picked.collect();
        self.all.retain(|id, _| !unused.contains(&id));
        self.ids.retain(|_, id| !unused.contains(id));
        self.unanchored.retain(|id| !unused.contains(id));
        self.anchored.retain(|_, ids| {
            ids.retain(|id| !unused.contains(id));
            !ids.is_empty()
        });
        picked
    }

    /// Returns whether some selector may now pick other pods of that namespace.
    pub fn set_namespace(&mut self, name: &Name, labels: Option<Labels>) -> bool {
        if self.namespaces.get(name) == labels.as_ref() {
            return false;
        }
        match labels {
            Some(labels) => self.namespaces.insert(name.clone(), labels),
            None => self.namespaces.remove(name),
        };
        let mut by_namespace = self.ids.keys().flat_map(|picks| &picks.namespace_labels);
        by_namespace.any(|wanted| !wanted.is_empty())
    }

    /// The selectors that pick this pod, in a fixed order.
    pub fn picking(&self, pod: &PodInfo) -> Vec<SelectorId> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let labels = pod.labels.iter();
        let anchored = labels.filter_map(|label| self.anchored.get(label));
        let candidates = anchored.flatten().chain(&self.unanchored).copied();
        let mut picking: Vec<_> = candidates.filter(|id| self.picks(*id, pod)).collect();
        picking.sort_unstable();
        picking.dedup();
        picking
    }

    /// The rules that other pods' anti-affinity puts on a pod with this tag.
    pub fn repelling_rules(&self, tag: &Tag) -> impl Iterator<Item = Rule> {
        let selector = match tag {
            Tag::Selected(id) => self.all.get(*id).map(|selector| (*id, selector)),
            _ => None,
        };
        selector.into_iter().flat_map(|(id, selector)| {
            let topologies = selector.repelled_in.iter().cloned();
            topologies.map(move |topology| Rule::apart(Tag::Repels(id, topology.clone()), topology))
        })
    }

    /// Files a selector under its rarest labels, so that it is tried on as few pods as can be.
    fn insert(&mut self, picks: &Arc<PodSelector>) -> SelectorId {
        let requirements = picks.labels.iter();
        let by_value = requirements.filter(|wanted| wanted.operator == Operator::In);
        let choices = by_value.map(|wanted| {
            let label = |value: &Name| Label::new((wanted.key.clone(), value.clone()));
            Vec::from_iter(wanted.values.iter().map(label))
        });
        let anchors =
            choices.min_by_key(|labels| -> usize { self.holders_of(labels).map(Set::len).sum() });
        let id = self.all.insert(Selector {
            picks: picks.clone(),
            anchors: anchors.clone(),
            repelled_in: Vec::new(),
        });
        self.ids.insert(picks.clone(), id);
        match anchors {
            None => self.unanchored.push(id),
            Some(labels) => {
                for label in labels {
                    self.anchored.entry(label).or_default().push(id);
                }
            }
        }
        id
    }

    fn picked_by(&self, id: SelectorId, pods: &SlotMap<PodId, Pod>) -> Vec<PodId> {
        let mut picked: Vec<PodId> = match &self.all[id].anchors {
            None => pods.keys().collect(),
            Some(labels) => self.holders_of(labels).flatten().copied().collect(),
        };
        picked.retain(|pod| self.picks(id, &pods[*pod].info));
        picked
    }

    /// For each of the labels, the pods that have it.
    fn holders_of(&self, labels: &[Label]) -> impl Iterator<Item = &Set<PodId>> {
        labels
            .iter()
            .filter_map(|each| self.pods_by_label.get(each))
    }

    fn picks(&self, id: SelectorId, pod: &PodInfo) -> bool {
        let picks = &self.all[id].picks;
        let namespace_meets = |wanted: &Requirement| {
            let labels = self.namespaces.get(&pod.namespace);
            wanted.is_met_by(labels.and_then(|labels| labels.get(&wanted.key)))
        };
        let by_labels = picks.namespace_labels.as_ref();
        let in_scope = picks.namespaces.contains(&pod.namespace)
            || by_labels.is_some_and(|wanted| wanted.iter().all(namespace_meets));
        let mut wanted = picks.labels.iter();
        in_scope && wanted.all(|wanted| wanted.is_met_by(pod.label(&wanted.key)))
    }
}
