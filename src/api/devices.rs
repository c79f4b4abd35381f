//! Dynamic resource allocation: what claims ask for, and what slices offer.

use k8s_openapi::api::resource::v1::{ResourceClaimSpec, ResourceSlice};

use super::Devices;
use crate::{
    Name,
    resources::{Amounts, Resource},
    scheduler::{Cause, Reason},
};

/// A claim's requests. Each has one or more alternatives: a device class, and how many, unless that
/// is "all".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceRequests(Vec<Vec<(Name, Option<u64>)>>);

/// The devices that one ResourceSlice puts on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub node: Name,
    pub driver: Name,
    pub pool: Name,
    /// Only a pool's newest generation counts.
    pub generation: i64,
    pub devices: u64,
}

impl From<&ResourceClaimSpec> for DeviceRequests {
    fn from(spec: &ResourceClaimSpec) -> Self {
        let choice = |class: &String, mode: &Option<String>, count: Option<i64>| {
            (
                class.into(),
                (mode.as_deref() != Some("All")).then(|| count.unwrap_or(1).unsigned_abs()),
            )
        };
        let requests =
            spec.devices
                .iter()
                .flat_map(|devices| devices.requests.iter().flatten())
                .map(|request| {
                    let exact = request.exactly.iter().map(|each| {
                        choice(&each.device_class_name, &each.allocation_mode, each.count)
                    });
                    let others = request.first_available.iter().flatten().map(|each| {
                        choice(&each.device_class_name, &each.allocation_mode, each.count)
                    });
                    exact.chain(others).collect()
                });
        DeviceRequests(requests.collect())
    }
}

impl DeviceRequests {
    /// Alternatives count at their largest, since kube-scheduler chooses among them only after the
    /// release.
    pub fn count(&self, claim: &str, classes: &[(Resource, Devices)]) -> Result<Amounts, Reason> {
        let refuse = |problem: String| {
            Cause::UncountableClaim.because(format!("its claim {claim} {problem}"))
        };
        let mut total = Amounts::default();
        for alternatives in &self.0 {
            let mut most = Amounts::default();
            for (class, count) in alternatives {
                let Some((resource, _)) = classes
                    .iter()
                    .find(|(_, devices)| devices.class_name == *class)
                else {
                    return Err(refuse(format!(
                        "is for device class {class}, which no ResourceType counts. Create one with spec.devices: {{className: {class}, driver: DRIVER}}."
                    )));
                };
                let count = count.ok_or_else(|| {
                    refuse(
                        "has allocationMode: All, which cannot be counted beforehand. Use ExactCount with a count."
                            .into(),
                    )
                })?;
                most = most.max(&[(resource.clone(), count)].into_iter().collect());
            }
            total += &most;
        }
        Ok(total)
    }
}

impl Slice {
    /// `None` for devices that belong to no one node.
    pub fn of(slice: &ResourceSlice) -> Option<Slice> {
        let spec = &slice.spec;
        Some(Slice {
            node: spec.node_name.as_ref()?.into(),
            driver: spec.driver.as_str().into(),
            pool: spec.pool.name.as_str().into(),
            generation: spec.pool.generation,
            devices: spec.devices.as_ref().map_or(0, Vec::len) as u64,
        })
    }
}
