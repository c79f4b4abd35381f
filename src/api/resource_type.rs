//! The ResourceType object.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FieldError, Scalar, schema};
use crate::resources::{self, Resource};

/// Bounds, rounding and other names for one resource.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "yarnq.io",
    version = "v1alpha1",
    kind = "ResourceType",
    status = "ResourceTypeStatus",
    category = "yarnq",
    doc = "Optional settings for a resource. Whatever a node advertises counts without one.",
    printcolumn = r#"{"name":"Resource","type":"string","jsonPath":".spec.resource"}"#,
    printcolumn = r#"{"name":"Total","type":"string","jsonPath":".status.total"}"#,
    printcolumn = r#"{"name":"Used","type":"string","jsonPath":".status.used"}"#,
    printcolumn = r#"{"name":"Largest Node","type":"string","jsonPath":".status.largestNode"}"#,
    printcolumn = r#"{"name":"Nodes","type":"integer","jsonPath":".status.nodes"}"#,
    printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.problem"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ResourceTypeSpec {
    /// The resource's Kubernetes name, such as nvidia.com/gpu.
    #[schemars(
        length(max = 317),
        regex(pattern = "^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9._-]*$")
    )]
    pub resource: String,
    /// Other names for it. In a pod they are renamed to the resource, with a warning.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// The least that a queue is charged for a pod that asks for any.
    #[schemars(schema_with = "schema::quantity")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum_allocation: Option<Scalar>,
    /// Charges are rounded up to a multiple of this.
    #[schemars(schema_with = "schema::quantity")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub increment: Option<Scalar>,
    /// The most that one pod may ask for, in any queue.
    #[schemars(schema_with = "schema::quantity")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maximum_allocation: Option<Scalar>,
    /// Counts devices from dynamic resource allocation (DRA) as this resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<Devices>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Devices {
    /// The `DeviceClass` that claims name.
    pub class_name: String,
    /// The driver whose ResourceSlices list the devices.
    pub driver: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceTypeStatus {
    /// What usable nodes offer to queues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<String>,
    /// What queues are charged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<String>,
    /// The most on one registered node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest_node: Option<String>,
    /// How many registered nodes have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<i64>,
    /// Why these settings are not in force, if they are not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl ResourceTypeSpec {
    pub fn to_core(&self) -> Result<resources::ResourceType, FieldError> {
        let resource = Resource::from(self.resource.as_str());
        let amount = |field, value: &Option<Scalar>| {
            value
                .as_ref()
                .map(|value| value.amount(field, &resource))
                .transpose()
        };
        let minimum = amount("spec.minimumAllocation", &self.minimum_allocation)?.unwrap_or(0);
        let increment = amount("spec.increment", &self.increment)?.unwrap_or(0);
        let maximum = amount("spec.maximumAllocation", &self.maximum_allocation)?;
        if maximum.is_some_and(|maximum| maximum < minimum) {
            return Err(FieldError::new(
                "spec.minimumAllocation",
                resource.spell(minimum),
                "is above spec.maximumAllocation",
            ));
        }
        let aliases: Vec<_> = self
            .aliases
            .iter()
            .map(|alias| Resource::from(alias.as_str()))
            .collect();
        if let Some(alias) = aliases
            .iter()
            .find(|alias| alias.is_bytes() || [Resource::CPU, Resource::PODS].contains(alias))
        {
            return Err(FieldError::new(
                "spec.aliases",
                alias,
                "is a resource of Kubernetes' own",
            ));
        }
        Ok(resources::ResourceType {
            resource,
            aliases,
            minimum,
            increment,
            maximum,
        })
    }
}
