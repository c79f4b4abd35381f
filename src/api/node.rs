//! The parts of a node that bear on queueing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::{
    markers::to_labels,
    pod::{Condition, ResourceList, slim_metadata},
};
use crate::nodes::{Health, NodeSpec, Taint};

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = k8s_openapi::api::core::v1::Node)]
#[serde(default)]
pub struct Node {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
    conditions: Vec<Condition>,
}

impl From<Node> for NodeSpec {
    fn from(
        Node {
            metadata,
            spec,
            status,
        }: Node,
    ) -> NodeSpec {
        let ready = status
            .conditions
            .iter()
            .any(|condition| condition.kind == "Ready" && condition.status == "True");
        let amounts = status.allocatable.iter().filter_map(|(resource, text)| {
            Some((resource.clone(), resource.amount(text.0.parse().ok()?)))
        });
        NodeSpec {
            name: metadata.name.unwrap_or_default().into(),
            labels: metadata.labels.as_ref().map_or_default(to_labels),
            taints: spec.taints,
            allocatable: amounts.collect(),
            health: match (ready, spec.unschedulable) {
                (false, _) => Health::NotReady,
                (true, true) => Health::Cordoned,
                (true, false) => Health::Ready,
            },
        }
    }
}
