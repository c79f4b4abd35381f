//! What a pod's spec says of where it can run.

use std::sync::Arc;

use crate::{
    Name,
    nodes::{Constraint, Requirement, Term},
    resources::Amounts,
};

/// Pods with equal demands share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    pub request: Amounts,
    pub constraint: Constraint,
    pub partition: Option<Name>,
    /// Its preferred node affinity, heaviest first.
    pub preferences: Vec<Preference>,
    /// Its pod affinity, anti-affinity and spread constraints. Preferred ones come heaviest first.
    pub peer_rules: Vec<PeerRule>,
    pub host_ports: Vec<HostPort>,
    /// The UID of the ReplicaSet or StatefulSet that it is a replica of.
    pub replica_of: Option<u128>,
    /// kube-scheduler may evict pods below this priority to make room for it.
    pub evicts_below: Option<i32>,
    /// It names a scheduler other than the default one, which may not even exist.
    pub other_scheduler: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Preference {
    pub weight: u32,
    pub term: Term,
}

/// Where a pod must, or would like to, stand in relation to some other pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PeerRule {
    pub peers: Arc<PodSelector>,
    /// Nodes with the same value for this label form one domain.
    pub topology_key: Name,
    pub relation: Relation,
    pub strength: Strength,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// In a domain that has a peer.
    Near,
    /// In a domain that has none.
    Apart,
    Spread(SpreadRule),
}

/// In a domain that has hardly more peers than the emptiest does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpreadRule {
    pub max_skew: usize,
    /// With fewer domains than this, the emptiest counts as having no peer.
    pub min_domains: usize,
    /// Only the nodes that the pod's selector and affinity allow form domains.
    pub honors_affinity: bool,
    /// Only the nodes whose taints the pod tolerates form domains.
    pub honors_taints: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strength {
    Required,
    Preferred,
    /// yarnq's own preference, which a queue's `nodeChoice` overrides.
    Default,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSelector {
    /// A pod must be in one of these, or in a namespace that meets `namespace_labels`.
    pub namespaces: Vec<Name>,
    pub namespace_labels: Option<Vec<Requirement>>,
    pub labels: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub protocol: Name,
    pub number: u32,
    /// `None` is every address of the node.
    pub address: Option<Name>,
}

impl Default for SpreadRule {
    fn default() -> Self {
        SpreadRule {
            max_skew: 1,
            min_domains: 1,
            honors_affinity: true,
            honors_taints: false,
        }
    }
}

impl PeerRule {
    /// Whether it also binds the peers, which may not come to where its pod is.
    pub fn repels(&self) -> bool {
        self.relation == Relation::Apart && self.strength == Strength::Required
    }
}

impl Demand {
    /// What still matters once the pod has a node. Without the rest, it shares a demand with every
    /// pod of its size.
    pub fn once_bound(mut self) -> Demand {
        self.peer_rules.retain(PeerRule::repels);
        let constraint = Constraint {
            tolerations: vec![crate::nodes::Toleration::ANY],
            ..Constraint::default()
        };
        Demand {
            constraint,
            preferences: Vec::new(),
            evicts_below: None,
            other_scheduler: false,
            ..self
        }
    }
}
