//! Nodes by name, label, taint and accelerator, so that a constraint becomes a set without a pass
//! over the nodes.

use std::collections::BTreeMap;

use super::{Constraint, NodeId, NodeSet, NodeSpec, Operator, Requirement, Taint, Term};
use crate::{Map, Name, resources::Resource};

#[derive(Default)]
pub(super) struct Index {
    pub names: Map<Name, NodeId>,
    labels: Map<Name, Map<Name, Holders>>,
    taints: BTreeMap<Taint, NodeSet>,
    pub accelerators: BTreeMap<Resource, NodeSet>,
}

/// Every node has labels of its own, such as its host name; a set for each would take quadratic
/// memory.
enum Holders {
    One(NodeId),
    Many(NodeSet),
}

impl Index {
    pub fn add(&mut self, node: NodeId, spec: &NodeSpec) {
        for (key, value) in &spec.labels {
            let holders = self
                .labels
                .entry(key.clone())
                .or_default()
                .entry(value.clone());
            holders
                .and_modify(|holders| holders.add(node))
                .or_insert(Holders::One(node));
        }
        for taint in &spec.taints {
            self.taints.entry(taint.clone()).or_default().insert(node);
        }
        for resource in spec.allocatable.accelerators() {
            let offering = self.accelerators.entry(resource.clone());
            offering.or_default().insert(node);
        }
    }

    pub fn remove(&mut self, node: NodeId, spec: &NodeSpec) {
        for (key, value) in &spec.labels {
            let Some(values) = self.labels.get_mut(key) else {
                continue;
            };
            if let Some(Holders::Many(set)) = values.get_mut(value) {
                set.set(node, false);
                if !set.is_empty() {
                    continue;
                }
            }
            values.remove(value);
            if values.is_empty() {
                self.labels.remove(key);
            }
        }
        for taint in &spec.taints {
            leave(&mut self.taints, taint, node);
        }
        for resource in spec.allocatable.accelerators() {
            leave(&mut self.accelerators, resource, node);
        }
    }

    /// Those of `nodes` that `constraint` accepts, counting only the taints that `counts` picks.
    pub fn matching(
        &self,
        constraint: &Constraint,
        mut nodes: NodeSet,
        counts: impl Fn(&Taint) -> bool,
    ) -> NodeSet {
        for (key, value) in &constraint.selector {
            nodes = nodes.and(&self.labelled(key, std::slice::from_ref(value)));
        }
        nodes = nodes.without(&self.tainted_for(constraint, counts));
        if constraint.terms.is_empty() {
            return nodes;
        }
        self.matching_any(&constraint.terms, &nodes)
    }

    pub fn matching_any(&self, terms: &[Term], nodes: &NodeSet) -> NodeSet {
        let each = terms.iter().map(|term| self.matching_term(term, nodes));
        each.fold(NodeSet::default(), |any, more| any.or(&more))
    }

    pub fn tainted_for(&self, constraint: &Constraint, counts: impl Fn(&Taint) -> bool) -> NodeSet {
        let mut nodes = NodeSet::default();
        for (taint, tainted) in &self.taints {
            if counts(taint) && !constraint.tolerates(taint) {
                nodes = nodes.or(tainted);
            }
        }
        nodes
    }

    pub fn with_label(&self, key: &Name) -> NodeSet {
        union(self.labels.get(key).into_iter().flat_map(Map::values))
    }

    pub fn labelled(&self, key: &Name, values: &[Name]) -> NodeSet {
        let holders = values
            .iter()
            .filter_map(|value| self.labels.get(key)?.get(value));
        union(holders)
    }

    fn matching_term(&self, term: &Term, nodes: &NodeSet) -> NodeSet {
        if *term == Term::default() {
            return NodeSet::default();
        }
        let by_label = term
            .match_expressions
            .iter()
            .map(|wanted| (wanted.operator, self.mentioned(wanted)));
        let by_name = term.match_fields.iter().map(|wanted| {
            (
                wanted.operator,
                wanted
                    .values
                    .iter()
                    .filter_map(|name| self.names.get(name).copied())
                    .collect(),
            )
        });
        by_label.chain(by_name).fold(
            nodes.clone(),
            |nodes, (operator, mentioned)| match operator {
                Operator::NotIn | Operator::DoesNotExist => nodes.without(&mentioned),
                _ => nodes.and(&mentioned),
            },
        )
    }

    /// The nodes that a requirement speaks of, whether it wants or shuns them.
    fn mentioned(&self, wanted: &Requirement) -> NodeSet {
        if matches!(wanted.operator, Operator::In | Operator::NotIn) {
            return self.labelled(&wanted.key, &wanted.values);
        }
        if wanted.operator == Operator::DoesNotExist {
            return self.with_label(&wanted.key);
        }
        let values = self.labels.get(&wanted.key).into_iter().flatten();
        let picked = values.filter(|(value, _)| wanted.is_met_by(Some(value)));
        union(picked.map(|(_, holders)| holders))
    }
}

impl Holders {
    fn add(&mut self, node: NodeId) {
        if let Holders::One(_) = self {
            *self = Holders::Many(union([&*self].into_iter()));
        }
        if let Holders::Many(set) = self {
            set.set(node, true);
        }
    }
}

fn union<'a>(all: impl Iterator<Item = &'a Holders>) -> NodeSet {
    all.fold(NodeSet::default(), |mut set, holders| match holders {
        Holders::One(node) => {
            set.set(*node, true);
            set
        }
        Holders::Many(nodes) => set.or(nodes),
    })
}

fn leave<K: Ord>(sets: &mut BTreeMap<K, NodeSet>, key: &K, node: NodeId) {
    let Some(set) = sets.get_mut(key) else { return };
    set.set(node, false);
    if set.is_empty() {
        sets.remove(key);
    }
}
