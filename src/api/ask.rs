//! The ContainerAsk object.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::Toleration,
    apimachinery::pkg::apis::meta::v1::{Condition, MicroTime},
};
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FieldError, Quantities, from_time, keys, markers, schema, to_time, values};
use crate::{
    Name, nodes,
    queues::Identity,
    resources::{Resource, ResourceTypes},
    scheduler::{AskInfo, AskState, Demand, SlotRecord, Tenancy},
};

/// So many slots of one size. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "yarnq.io",
    version = "v1alpha1",
    kind = "ContainerAsk",
    namespaced,
    status = "ContainerAskStatus",
    shortname = "ask",
    shortname = "asks",
    category = "yarnq",
    doc = "Holds room in a queue and on nodes for pods that are labelled yarnq.io/ask with its name.",
    printcolumn = r#"{"name":"Queue","type":"string","jsonPath":".metadata.annotations.yarnq\\.io/assigned-queue"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Count","type":"integer","jsonPath":".spec.count"}"#,
    printcolumn = r#"{"name":"Granted","type":"integer","jsonPath":".status.granted"}"#,
    printcolumn = r#"{"name":"Claimed","type":"integer","jsonPath":".status.claimed"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[0].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("spec cannot be changed; delete the ask and create another"))]
#[x_kube(validation = Rule::new("!has(self.minCount) || self.minCount <= self.count").message("spec.minCount may not be above spec.count"))]
#[serde(rename_all = "camelCase")]
pub struct ContainerAskSpec {
    /// The queue. Default: chosen as for a pod that names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// The size of each slot.
    #[schemars(schema_with = "schema::quantities")]
    pub resources: Quantities,
    /// How many slots.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = schema::MAX_GANG))]
    pub count: i32,
    /// How many must be granted together. The rest follow one by one. Default: all.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<i32>,
    /// Labels that the nodes must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Taints that the nodes may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// Its rank in its queue. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// How long a slot may stand empty before it goes back. Default: 10m.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_for: Option<String>,
}

fn one() -> i32 {
    1
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerAskStatus {
    /// Pending, Granted, or Released once every slot has gone back.
    #[serde(default)]
    pub phase: AskPhase,
    /// Slots that it holds, claimed or not.
    #[serde(default)]
    pub granted: i32,
    /// Slots that have a pod.
    #[serde(default)]
    pub claimed: i32,
    /// Slots that have gone back.
    #[serde(default)]
    pub released: i32,
    /// Where each slot is, and until when.
    #[serde(default)]
    pub slots: Vec<Slot>,
    /// Granted, with the reason if it is waiting.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AskPhase {
    #[default]
    Pending,
    Granted,
    Released,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Slot {
    /// Its node, unless a pool has yet to add it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Its partition, unless that is the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    /// When it goes back, if it is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<MicroTime>,
    /// The pod that has claimed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
}

impl ContainerAsk {
    pub fn to_core(
        &self,
        queue: Name,
        who: Arc<Identity>,
        types: &ResourceTypes,
    ) -> Result<AskInfo, FieldError> {
        let spec = &self.spec;
        let name = Name::from(self.name_any());
        let mut request =
            types.canonical_amounts(&values::amounts("spec.resources", &spec.resources)?);
        if request.get(&Resource::PODS) > 0 || request.is_empty() {
            return Err(FieldError::new(
                "spec.resources",
                &request,
                "must ask for some resource, and not for pods",
            ));
        }
        request.add(&Resource::PODS, 1);
        let text = |field: &Option<String>| field.as_deref().unwrap_or_default().into();
        let tolerations = spec.tolerations.iter().map(|each| nodes::Toleration {
            key: text(&each.key),
            operator: text(&each.operator),
            value: text(&each.value),
            effect: text(&each.effect),
        });
        let constraint = nodes::Constraint {
            selector: markers::to_labels(&spec.node_selector),
            terms: Vec::new(),
            tolerations: tolerations.collect(),
        };
        let partition = self.labels().get(keys::PARTITION).map(Name::from);
        let count = |count: i32| usize::try_from(count).unwrap_or(0);
        let status = self.status.clone().unwrap_or_default();
        let slots = status.slots.into_iter().map(|slot| SlotRecord {
            node: slot.node.map(Name::from),
            partition: slot.partition.map(Name::from),
            until: slot.until.map(|until| to_time(until.0)),
            pod: slot.pod.map(Name::from),
        });
        Ok(AskInfo {
            uid: values::id_of(&self.metadata),
            namespace: self.namespace().unwrap_or_default().into(),
            created: markers::submitted(&self.metadata),
            demand: Arc::new(Demand {
                request,
                constraint,
                partition,
                // Its pods are taken to have the default priority.
                evicts_below: Some(0),
                ..Demand::default()
            }),
            tenancy: Tenancy {
                queue,
                named: spec.queue.as_ref().map(Name::from),
                who,
                app: name.clone(),
                priority: spec.priority.unwrap_or(0),
                ..Tenancy::default()
            },
            name,
            count: count(spec.count),
            min_count: count(spec.min_count.unwrap_or(spec.count)),
            hold_for: values::duration("spec.holdFor", spec.hold_for.as_ref())?
                .unwrap_or(Duration::from_mins(10)),
            recorded: AskState {
                slots: slots.collect(),
                returned: count(status.released),
            },
        })
    }
}

impl From<AskState> for ContainerAskStatus {
    fn from(state: AskState) -> Self {
        let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
        let slots = state.slots.iter().map(|slot| Slot {
            node: slot.node.as_ref().map(Name::to_string),
            partition: slot.partition.as_ref().map(Name::to_string),
            until: slot.until.map(|until| MicroTime(from_time(until))),
            pod: slot.pod.as_ref().map(Name::to_string),
        });
        ContainerAskStatus {
            phase: match (state.slots.len(), state.returned) {
                (0, 0) => AskPhase::Pending,
                (0, _) => AskPhase::Released,
                _ => AskPhase::Granted,
            },
            granted: count(state.slots.len()),
            claimed: count(state.slots.iter().filter(|slot| slot.pod.is_some()).count()),
            released: count(state.returned),
            slots: slots.collect(),
            conditions: Vec::new(),
        }
    }
}
