//! The parts of claims, volumes and storage classes that decide whether and where a pod can run.

use k8s_openapi::{api::storage::v1::StorageClass, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;

use super::{affinity::NodeSelector, markers, pod::slim_metadata};
use crate::{
    Name,
    nodes::{Operator, Requirement, Term},
    scheduler::{FullName, Readiness, Volume},
};

/// A volume with one of these labels suits only nodes that have its value, or that have no such
/// label.
const ZONE_LABELS: [&str; 2] = [
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = k8s_openapi::api::core::v1::PersistentVolumeClaim)]
#[serde(default)]
pub struct PersistentVolumeClaim {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    spec: ClaimSpec,
    status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClaimSpec {
    access_modes: Vec<Name>,
    storage_class_name: Name,
    volume_name: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: Name,
}

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = k8s_openapi::api::core::v1::PersistentVolume)]
#[serde(default)]
pub struct PersistentVolume {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    spec: VolumeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct VolumeSpec {
    claim_ref: Option<ClaimRef>,
    node_affinity: VolumeAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: Name,
    name: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

/// A node must match one term of each of these.
pub type Reach = Vec<Vec<Term>>;

/// What is kept of a claim.
pub struct Claim {
    pub binding: Binding,
    exclusive: bool,
}

pub enum Binding {
    /// To the volume of this name.
    Bound(Name),
    /// It has no volume yet, and its class says when it will get one.
    Open {
        class: Name,
    },
    /// A volume is being made for it, for the node of this name.
    Provisioning(Name),
    Unusable(Readiness),
}

impl From<&PersistentVolumeClaim> for Claim {
    fn from(claim: &PersistentVolumeClaim) -> Claim {
        let PersistentVolumeClaim {
            metadata,
            spec,
            status,
        } = claim;
        let annotation = |key| markers::annotation(metadata, key);
        let binding = if metadata.deletion_timestamp.is_some() {
            Binding::Unusable(Readiness::Deleting)
        } else if status.phase == "Lost" {
            Binding::Unusable(Readiness::Lost)
        } else if !spec.volume_name.is_empty() {
            match annotation("pv.kubernetes.io/bind-completed") {
                Some(_) => Binding::Bound(spec.volume_name.clone()),
                None => Binding::Unusable(Readiness::Unbound),
            }
        } else if let Some(node) = annotation("volume.kubernetes.io/selected-node") {
            Binding::Provisioning(node.into())
        } else {
            let class = annotation("volume.beta.kubernetes.io/storage-class");
            let class = class.unwrap_or(&spec.storage_class_name).into();
            Binding::Open { class }
        };
        let mut modes = spec.access_modes.iter();
        let exclusive = modes.any(|mode| mode == "ReadWriteOncePod");
        Claim { binding, exclusive }
    }
}

impl Claim {
    /// `reach` is that of its volume, or of its class if that waits for a first consumer.
    pub fn volume(&self, reach: Option<&Reach>) -> Volume {
        let (readiness, reach) = match (&self.binding, reach) {
            (Binding::Unusable(readiness), _) => (*readiness, Reach::new()),
            (Binding::Provisioning(node), _) => {
                let only_there = Term {
                    match_fields: vec![Requirement::one_of("metadata.name", [node])],
                    ..Term::default()
                };
                (Readiness::Provisioning, vec![vec![only_there]])
            }
            (_, Some(reach)) => (Readiness::Ready, reach.clone()),
            (_, None) => (Readiness::Unbound, Reach::new()),
        };
        Volume {
            readiness,
            reach,
            exclusive: self.exclusive,
        }
    }
}

impl PersistentVolume {
    pub fn claim(&self) -> Option<FullName> {
        let claim = self.spec.claim_ref.as_ref()?;
        Some((claim.namespace.clone(), claim.name.clone()))
    }

    pub fn reach(&self) -> Reach {
        let mut reach = Reach::new();
        if let Some(affinity) = &self.spec.node_affinity.required {
            reach.push(affinity.node_selector_terms.clone());
        }
        for key in ZONE_LABELS {
            let Some(zones) = markers::label(&self.metadata, key) else {
                continue;
            };
            let unlabelled = Requirement {
                key: key.into(),
                operator: Operator::DoesNotExist,
                values: Vec::new(),
            };
            let either = [Requirement::one_of(key, zones.split("__")), unlabelled];
            reach.push(either.map(|wanted| Term::by_labels(vec![wanted])).into());
        }
        reach
    }
}

/// Where the class can make volumes. `None` unless it waits for a first consumer.
pub fn reach_of_class(class: &StorageClass) -> Option<Reach> {
    if class.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer") {
        return None;
    }
    let terms = class.allowed_topologies.iter().flatten().map(|topology| {
        let wanted = topology.match_label_expressions.iter().flatten();
        let requirements = wanted.map(|each| Requirement::one_of(&each.key, &each.values));
        Term::by_labels(requirements.collect())
    });
    let terms: Vec<_> = terms.collect();
    Some(if terms.is_empty() {
        Reach::new()
    } else {
        vec![terms]
    })
}
