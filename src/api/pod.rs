//! The parts of a pod that bear on queueing. Everything else is skipped as it is parsed.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{Scalar, keys, markers, to_time};
use crate::{
    Name,
    nodes::{Constraint, Labels, Term, Toleration},
    resources::{Amounts, Resource},
    scheduler::{Cause, Demand, Stage},
};

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = k8s_openapi::api::core::v1::Pod)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub overhead: ResourceList,
    pub resources: Requirements,
    pub resource_claims: Vec<PodClaim>,
    pub node_name: Option<Name>,
    pub priority: Option<i32>,
    pub preemption_policy: Option<Name>,
    pub scheduling_gates: Vec<Gate>,
    pub termination_grace_period_seconds: Option<i64>,
    service_account_name: Option<Name>,
    scheduler_name: Option<Name>,
    node_selector: Labels,
    affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    topology_spread_constraints: Vec<Spread>,
    volumes: Vec<Volume>,
}

pub type ResourceList = BTreeMap<Resource, Scalar>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: Name,
    pub resources: Requirements,
    pub restart_policy: Option<Name>,
    ports: Vec<Port>,
    liveness_probe: Probe,
    startup_probe: Probe,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Probe {
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodClaim {
    pub name: Name,
    pub resource_claim_name: Option<Name>,
    pub resource_claim_template_name: Option<Name>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Gate {
    pub name: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodStatus {
    pub phase: Name,
    pub start_time: Option<Time>,
    pub conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub resource_claim_statuses: Vec<PodClaim>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Name,
    pub status: Name,
    pub reason: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerStatus {
    pub name: Name,
    pub resources: Option<Requirements>,
    pub allocated_resources: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Affinity {
    #[serde(rename = "nodeAffinity")]
    to_nodes: Required<Terms>,
    #[serde(rename = "podAffinity")]
    to_pods: Required<Vec<IgnoredAny>>,
    #[serde(rename = "podAntiAffinity")]
    against_pods: Required<Vec<IgnoredAny>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Required<T> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Terms {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spread {
    when_unsatisfiable: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Port {
    host_port: u32,
}

impl Pod {
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        markers::label(&self.metadata, key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        markers::annotation(&self.metadata, key)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        markers::controller(&self.metadata)
    }

    pub fn service_account(&self) -> &str {
        self.spec
            .service_account_name
            .as_deref()
            .unwrap_or("default")
    }

    pub fn is_gated(&self) -> bool {
        self.spec
            .scheduling_gates
            .iter()
            .any(|gate| gate.name == keys::GATE)
    }

    /// Whether it claims to belong to its node. Only the webhook can tell whether that is true.
    pub fn looks_like_daemon(&self) -> bool {
        self.controller()
            .is_some_and(|owner| owner.kind == "DaemonSet")
            || self.annotation("kubernetes.io/config.mirror").is_some()
    }

    /// A pod that is being deleted still holds its node, if it has one.
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
            || (self.metadata.deletion_timestamp.is_some() && self.spec.node_name.is_none())
    }

    /// The longest grace period, in seconds, that a failed probe would give a container.
    pub fn probe_grace(&self) -> Option<i64> {
        let containers = self
            .spec
            .containers
            .iter()
            .chain(&self.spec.init_containers);
        let probes =
            containers.flat_map(|container| [&container.liveness_probe, &container.startup_probe]);
        probes
            .filter_map(|probe| probe.termination_grace_period_seconds)
            .max()
    }

    pub fn has_condition(&self, kind: &str, reason: &str) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.kind == kind && condition.reason == reason)
    }

    /// `request` is [`Pod::request`] plus any devices.
    pub fn demand(&self, request: Amounts) -> Demand {
        let (spec, partition) = (&self.spec, self.label(keys::PARTITION).map(Name::from));
        if spec.node_name.is_some() {
            // Its node is settled. Without its constraints it shares a demand with every pod of its size.
            let constraint = Constraint {
                tolerations: vec![Toleration::ANY],
                ..Constraint::default()
            };
            return Demand {
                request,
                constraint,
                partition,
                opaque: false,
            };
        }
        let opaque = !spec.affinity.to_pods.required.is_empty()
            || !spec.affinity.against_pods.required.is_empty()
            || spec
                .topology_spread_constraints
                .iter()
                .any(|spread| spread.when_unsatisfiable == "DoNotSchedule")
            || spec.volumes.iter().any(|volume| {
                volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some()
            })
            || spec
                .containers
                .iter()
                .flat_map(|container| &container.ports)
                .any(|port| port.host_port > 0)
            || spec
                .scheduler_name
                .as_ref()
                .is_some_and(|name| name != "default-scheduler")
            || !spec.resource_claims.is_empty();
        let terms = spec.affinity.to_nodes.required.node_selector_terms.clone();
        let constraint = Constraint {
            selector: spec.node_selector.clone(),
            terms,
            tolerations: spec.tolerations.clone(),
        };
        Demand {
            request,
            constraint,
            partition,
            opaque,
        }
    }

    pub fn stage(&self) -> Stage {
        if let Some(node) = &self.spec.node_name {
            return Stage::Bound {
                node: node.clone(),
                since: self.status.start_time.as_ref().map(|time| to_time(time.0)),
            };
        }
        if !self.is_gated() {
            return Stage::Released {
                partition: self.annotation(keys::ASSIGNED_PARTITION).map(Name::from),
                steered: self.annotation(keys::STEERED).is_some(),
                unschedulable: self.has_condition("PodScheduled", "Unschedulable"),
            };
        }
        match self
            .spec
            .scheduling_gates
            .iter()
            .find(|gate| gate.name != keys::GATE)
        {
            None => Stage::Waiting,
            Some(Gate { name }) => Stage::Held(Box::new(Cause::OtherGate.because(format!(
                "the scheduling gate {name} holds it, and it takes no room until that gate is gone."
            )))),
        }
    }
}

/// Skips `managedFields`, which is often half of an object.
pub(super) fn slim_metadata<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<ObjectMeta, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase", default)]
    struct Slim {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let Slim {
        name,
        namespace,
        uid,
        resource_version,
        creation_timestamp,
        deletion_timestamp,
        labels,
        annotations,
        owner_references,
    } = Slim::deserialize(deserializer)?;
    Ok(ObjectMeta {
        annotations,
        creation_timestamp,
        deletion_timestamp,
        labels,
        name,
        namespace,
        owner_references,
        resource_version,
        uid,
        ..ObjectMeta::default()
    })
}
