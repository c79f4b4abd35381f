//! Nodes by name, label and taint, so that a constraint becomes a set without a pass over the nodes.

use std::collections::BTreeMap;

use super::{Constraint, NodeId, NodeSet, NodeSpec, Operator, Requirement, Taint, Term};
use crate::{Map, Name};

#[derive(Default)]
pub(super) struct Index {
    pub names: Map<Name, NodeId>,
    labels: Map<Name, Map<Name, Holders>>,
    taints: BTreeMap<Taint, NodeSet>,
}

/// Every node has labels of its own, such as its host name; a set for each would take quadratic memory.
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
        for taint in spec
            .taints
            .iter()
            .filter(|taint| taint.effect != "PreferNoSchedule")
        {
            self.taints
                .entry(taint.clone())
                .or_default()
                .set(node, true);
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
        if !spec.taints.is_empty() {
            self.taints.retain(|_, set| {
                set.set(node, false);
                !set.is_empty()
            });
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
        for (taint, tainted) in &self.taints {
            if counts(taint)
                && !constraint
                    .tolerations
                    .iter()
                    .any(|toleration| toleration.tolerates(taint))
            {
                nodes = nodes.without(tainted);
            }
        }
        if constraint.terms.is_empty() {
            return nodes;
        }
        constraint
            .terms
            .iter()
            .fold(NodeSet::default(), |any, term| {
                any.or(&self.matching_term(term, &nodes))
            })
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
        let bound = wanted
            .values
            .first()
            .and_then(|bound| bound.parse::<i64>().ok());
        let compared = |value: &Name| Some(value.parse::<i64>().ok()?.cmp(&bound?));
        let values = self.labels.get(&wanted.key).into_iter().flatten();
        let picked = values.filter(|(value, _)| match wanted.operator {
            Operator::Gt => compared(value).is_some_and(std::cmp::Ordering::is_gt),
            Operator::Lt => compared(value).is_some_and(std::cmp::Ordering::is_lt),
            operator => operator != Operator::Unknown,
        });
        union(picked.map(|(_, holders)| holders))
    }

    fn labelled(&self, key: &Name, values: &[Name]) -> NodeSet {
        union(
            values
                .iter()
                .filter_map(|value| self.labels.get(key)?.get(value)),
        )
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
