//! Which nodes a pod accepts: selectors, required node affinity and tolerations, spelled as
//! Kubernetes spells them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::NodeSpec;
use crate::Name;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

pub type Labels = BTreeMap<Name, Name>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraint {
    pub selector: Labels,
    /// A node must match one of these, unless there are none.
    pub terms: Vec<Term>,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Term {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// A typo in a template, or a newer Kubernetes. It matches no node.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: Name,
}

impl Constraint {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let mut tolerations = self.tolerations.iter();
        tolerations.any(|toleration| toleration.tolerates(taint))
    }
}

impl Term {
    pub fn by_labels(match_expressions: Vec<Requirement>) -> Term {
        Term {
            match_expressions,
            match_fields: Vec::new(),
        }
    }

    /// As in Kubernetes, an empty term matches no node.
    pub fn matches(&self, node: &NodeSpec) -> bool {
        let mut by_label = self.match_expressions.iter();
        let mut by_name = self.match_fields.iter();
        *self != Term::default()
            && by_label.all(|wanted| wanted.is_met_by(node.labels.get(&wanted.key)))
            && by_name.all(|wanted| wanted.is_met_by(Some(&node.name)))
    }
}

impl Requirement {
    pub fn one_of(key: &str, values: impl IntoIterator<Item: AsRef<str>>) -> Requirement {
        Requirement {
            key: key.into(),
            operator: Operator::In,
            values: values.into_iter().map(Name::new).collect(),
        }
    }

    /// `value` is that of the label with this requirement's key, if there is one.
    pub fn is_met_by(&self, value: Option<&Name>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&Name>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            Operator::Unknown => false,
        }
    }
}

impl Taint {
    /// Whether it keeps off the pods that do not tolerate it, rather than only discouraging them.
    pub fn bars_pods(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }

    /// Whether the taint says what the node is for, rather than what it is going through.
    pub fn is_lasting(&self) -> bool {
        const PASSING: [&str; 6] = [
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            "karpenter.sh/",
            "ToBeDeletedByClusterAutoscaler",
            "startup-taint.cluster-autoscaler.kubernetes.io/",
            "status-taint.cluster-autoscaler.kubernetes.io/",
        ];
        !PASSING.iter().any(|prefix| self.key.starts_with(prefix))
            && !self.key.ends_with("/agent-not-ready")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Name,
    pub operator: Name,
    pub value: Name,
    pub effect: Name,
}

impl Toleration {
    pub const ANY: Toleration = Toleration {
        key: Name::new_inline(""),
        operator: Name::new_inline("Exists"),
        value: Name::new_inline(""),
        effect: Name::new_inline(""),
    };

    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}
