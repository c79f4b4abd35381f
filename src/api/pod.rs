//! The parts of a pod that bear on queueing. Everything else is skipped as it is parsed.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{
    Scalar,
    affinity::{Affinity, SpreadConstraint},
    keys, markers, parse_uid, to_time,
};
use crate::{
    Name,
    nodes::{Constraint, Labels, Toleration},
    resources::{Amounts, Resource},
    scheduler::{Cause, Demand, HostPort, Label, Stage},
};

/// Plans go by no more of a pod's preferences, of its rules about other pods, or of its host ports.
const MOST_RULES: usize = 100;
const REPLICA_OWNERS: [&str; 3] = ["ReplicaSet", "StatefulSet", "ReplicationController"];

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
    preemption_policy: Option<Name>,
    pub scheduling_gates: Vec<Gate>,
    pub termination_grace_period_seconds: Option<i64>,
    service_account_name: Option<Name>,
    scheduler_name: Option<Name>,
    node_selector: Labels,
    pub(super) affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub(super) topology_spread_constraints: Vec<SpreadConstraint>,
    volumes: Vec<Volume>,
}

pub type ResourceList = BTreeMap<Resource, Scalar>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: Name,
    pub resources: Requirements,
    restart_policy: Option<Name>,
    ports: Vec<ContainerPort>,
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
    pub nominated_node_name: Option<Name>,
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
#[serde(rename_all = "camelCase", default)]
struct Volume {
    name: Name,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClaimSource {
    claim_name: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ContainerPort {
    #[serde(rename = "hostPort")]
    on_host: u32,
    #[serde(rename = "hostIP")]
    host_ip: Name,
    protocol: Option<Name>,
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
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

    /// Its controller, if that keeps up a number of replicas.
    pub fn replica_owner(&self) -> Option<&OwnerReference> {
        let owner = self.controller()?;
        REPLICA_OWNERS
            .contains(&owner.kind.as_str())
            .then_some(owner)
    }

    pub fn service_account(&self) -> &str {
        let named = self.spec.service_account_name.as_deref();
        named.unwrap_or("default")
    }

    pub fn is_gated(&self) -> bool {
        let mut gates = self.spec.scheduling_gates.iter();
        gates.any(|gate| gate.name == keys::GATE)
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
        let spec = &self.spec;
        let containers = spec.containers.iter().chain(&spec.init_containers);
        let probes = containers.flat_map(|each| [&each.liveness_probe, &each.startup_probe]);
        let periods = probes.filter_map(|probe| probe.termination_grace_period_seconds);
        periods.max()
    }

    pub fn has_condition(&self, kind: &str, reason: &str) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.kind == kind && condition.reason == reason)
    }

    /// In the order of their keys.
    pub fn labels(&self) -> Box<[Label]> {
        let labels = self.metadata.labels.iter().flatten();
        labels
            .map(|(key, value)| Label::new((key.into(), value.into())))
            .collect()
    }

    /// `request` is [`Pod::request`] plus any devices.
    pub fn demand(&self, request: Amounts) -> Demand {
        let spec = &self.spec;
        let scheduler = spec.scheduler_name.as_deref();

        let may_evict = spec.preemption_policy.as_deref() != Some("Never");
        let mut preferences = spec.affinity.node_preferences();
        preferences.truncate(MOST_RULES);
        let demand = Demand {
            request,
            constraint: Constraint {
                selector: spec.node_selector.clone(),
                terms: spec.affinity.required_node_terms().to_vec(),
                tolerations: spec.tolerations.clone(),
            },
            partition: self.label(keys::PARTITION).map(Name::from),
            preferences,
            peer_rules: self.peer_rules().take(MOST_RULES).collect(),
            host_ports: self.host_ports().take(MOST_RULES).collect(),
            replica_of: self.replica_owner().map(|owner| parse_uid(&owner.uid)),
            evicts_below: may_evict.then_some(spec.priority.unwrap_or(0)),
            other_scheduler: scheduler.is_some_and(|name| name != "default-scheduler"),
        };
        match spec.node_name {
            Some(_) => demand.once_bound(),
            None => demand,
        }
    }

    /// The PersistentVolumeClaims that it names.
    pub fn named_volume_claims(&self) -> impl Iterator<Item = Name> {
        let volumes = self.spec.volumes.iter();
        let sources = volumes.filter_map(|volume| volume.persistent_volume_claim.as_ref());
        sources.map(|source| source.claim_name.clone())
    }

    /// The claims that Kubernetes makes for its ephemeral volumes, once the pod exists.
    pub fn ephemeral_volume_claims(&self) -> impl Iterator<Item = Name> {
        let volumes = self.spec.volumes.iter();
        let ephemeral = volumes.filter(|volume| volume.ephemeral.is_some());
        ephemeral.map(|volume| format!("{}-{}", self.name(), volume.name).into())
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
                unschedulable: self.has_condition("PodScheduled", "Unschedulable"),
            };
        }
        let mut gates = self.spec.scheduling_gates.iter();
        match gates.find(|gate| gate.name != keys::GATE) {
            None => Stage::Gated,
            Some(Gate { name }) => Stage::Held(Box::new(Cause::OtherGate.because(format!(
                "the scheduling gate {name} holds it, and it takes no room until that gate is gone."
            )))),
        }
    }

    /// An ordinary init container ends before the pod runs, so kube-scheduler does not count its
    /// ports.
    fn host_ports(&self) -> impl Iterator<Item = HostPort> {
        let spec = &self.spec;
        let sidecars = spec.init_containers.iter().filter(|each| each.is_sidecar());
        let containers = spec.containers.iter().chain(sidecars);
        let ports = containers.flat_map(|each| &each.ports);
        ports.filter(|port| port.on_host > 0).map(|port| {
            let is_everywhere = port.host_ip.is_empty() || port.host_ip == "0.0.0.0";
            HostPort {
                protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
                number: port.on_host,
                address: (!is_everywhere).then(|| port.host_ip.clone()),
            }
        })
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
