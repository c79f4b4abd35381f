//! A vector of amounts over any number of resources.

use std::{
    collections::BTreeMap,
    fmt,
    ops::{AddAssign, SubAssign},
};

use serde::{Deserialize, Serialize};

use super::Resource;

/// So much of each resource. A missing resource is zero: limits, where it means "inherited", have
/// other types.
///
/// Entries are sorted and above zero. They are kept wider than they are read, so that adding an
/// absurd request and taking it away again leaves the sum exact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Resource, u64>", into = "BTreeMap<Resource, u64>")]
pub struct Amounts(Vec<(Resource, u128)>);

impl Amounts {
    pub const NONE: &'static Amounts = &Amounts::new();

    pub const fn new() -> Self {
        Amounts(Vec::new())
    }

    pub fn get(&self, resource: &Resource) -> u64 {
        self.0
            .iter()
            .find(|(name, _)| name == resource)
            .map_or(0, |(_, amount)| narrow(*amount))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Resource, u64)> {
        self.0
            .iter()
            .map(|(resource, amount)| (resource, narrow(*amount)))
    }

    /// Everything but pod slots: nobody asks for those, so they bound a queue but never decide its
    /// share.
    pub fn asked(&self) -> impl Iterator<Item = (&Resource, u64)> {
        self.iter().filter(|(resource, _)| !resource.is_pod_slots())
    }

    pub fn accelerators(&self) -> impl Iterator<Item = &Resource> {
        let resources = self.0.iter().map(|(resource, _)| resource);
        resources.filter(|resource| resource.is_accelerator())
    }

    /// The resource by which a node counts as full or empty for this request: an accelerator, else
    /// CPU, else any other.
    pub fn packing_resource(&self) -> &Resource {
        static PODS: Resource = Resource::PODS;
        let first_asked = || self.asked().next().map(|(resource, _)| resource);
        self.accelerators()
            .next()
            .or_else(first_asked)
            .unwrap_or(&PODS)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn fits_in(&self, room: &Amounts) -> bool {
        self.iter()
            .all(|(resource, amount)| amount <= room.get(resource))
    }

    pub fn times(&self, count: usize) -> Amounts {
        let scaled = self
            .0
            .iter()
            .map(|(resource, amount)| (resource.clone(), amount.saturating_mul(count as u128)));
        Amounts(scaled.filter(|(_, amount)| *amount > 0).collect())
    }

    pub fn plus(&self, other: &Amounts) -> Amounts {
        let mut sum = self.clone();
        sum += other;
        sum
    }

    /// Stops at zero in each resource.
    pub fn minus(&self, other: &Amounts) -> Amounts {
        let mut rest = self.clone();
        rest -= other;
        rest
    }

    /// The larger of the two in each resource.
    pub fn max(&self, other: &Amounts) -> Amounts {
        self.plus(&other.minus(self))
    }

    pub fn add(&mut self, resource: &Resource, amount: u64) {
        self.add_wide(resource, amount.into());
    }

    fn add_wide(&mut self, resource: &Resource, amount: u128) {
        if let Some((_, held)) = self.0.iter_mut().find(|(name, _)| name == resource) {
            *held = held.saturating_add(amount);
        } else if amount > 0 {
            let place = self.0.partition_point(|(name, _)| name < resource);
            self.0.insert(place, (resource.clone(), amount));
        }
    }
}

impl AddAssign<&Amounts> for Amounts {
    fn add_assign(&mut self, other: &Amounts) {
        if self.is_empty() {
            return self.0.clone_from(&other.0);
        }
        for (resource, amount) in &other.0 {
            self.add_wide(resource, *amount);
        }
    }
}

impl SubAssign<&Amounts> for Amounts {
    fn sub_assign(&mut self, other: &Amounts) {
        self.0.retain_mut(|(resource, held)| {
            if let Some((_, amount)) = other.0.iter().find(|(name, _)| name == resource) {
                *held = held.saturating_sub(*amount);
            }
            *held > 0
        });
    }
}

impl<R: Into<Resource>> FromIterator<(R, u64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (R, u64)>>(entries: I) -> Self {
        let mut amounts = Amounts::default();
        for (resource, amount) in entries {
            amounts.add(&resource.into(), amount);
        }
        amounts
    }
}

impl From<BTreeMap<Resource, u64>> for Amounts {
    fn from(map: BTreeMap<Resource, u64>) -> Self {
        map.into_iter().collect()
    }
}

impl From<Amounts> for BTreeMap<Resource, u64> {
    fn from(amounts: Amounts) -> Self {
        amounts
            .0
            .into_iter()
            .map(|(resource, amount)| (resource, narrow(amount)))
            .collect()
    }
}

/// As a person would say it: `2 cpu, 4Gi memory`.
impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self
            .asked()
            .map(|(resource, n)| format!("{} {resource}", resource.spell(n)))
            .collect();
        if parts.is_empty() {
            f.write_str("no resources")
        } else {
            f.write_str(&parts.join(", "))
        }
    }
}

pub(super) fn narrow(amount: u128) -> u64 {
    amount.try_into().unwrap_or(u64::MAX)
}
