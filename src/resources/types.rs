//! Optional bounds, rounding and aliases per resource.

use std::collections::BTreeMap;

use super::{Amounts, Resource, normalize};
use crate::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceType {
    pub resource: Resource,
    pub aliases: Vec<Resource>,
    pub minimum: u64,
    pub increment: u64,
    pub maximum: Option<u64>,
}

/// The declared types, by object name. Where two claim one resource or alias, the first name wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceTypes(pub BTreeMap<Name, ResourceType>);

impl ResourceTypes {
    pub fn of(&self, resource: &Resource) -> Option<(&Name, &ResourceType)> {
        self.0
            .iter()
            .find(|(_, declared)| declared.resource == *resource)
    }

    /// The resource that `name` stands for.
    pub fn canonical<'a>(&'a self, name: &'a Resource) -> &'a Resource {
        let aliased = self
            .0
            .values()
            .find(|declared| declared.aliases.contains(name));
        aliased
            .filter(|_| self.of(name).is_none())
            .map_or(name, |declared| &declared.resource)
    }

    pub fn canonical_amounts(&self, amounts: &Amounts) -> Amounts {
        amounts
            .iter()
            .map(|(resource, amount)| (self.canonical(resource).clone(), amount))
            .collect()
    }

    /// What a queue pays for `request`. A resource that is not asked for costs nothing, whatever
    /// its minimum.
    pub fn charge(&self, request: &Amounts) -> Amounts {
        let charged = |resource, amount| match self.of(resource) {
            Some((_, bounds)) => normalize(
                amount,
                bounds.minimum,
                bounds.increment,
                bounds.maximum.unwrap_or(u64::MAX),
            ),
            None => amount,
        };
        request
            .iter()
            .map(|(resource, amount)| (resource.clone(), charged(resource, amount)))
            .collect()
    }
}
