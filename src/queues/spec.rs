//! A queue's settings as declared. `None` means "not said here".

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AccessList, Capacities, Rule};
use crate::{
    Name,
    nodes::Layout,
    resources::{Fraction, Resource, ResourceTypes},
    time::Time,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueSpec {
    /// Decides which queues are past the limit on their number.
    pub created: Time,
    pub capacities: Capacities,
    pub max_allocation: BTreeMap<Resource, u64>,
    pub partitions: BTreeMap<Name, Capacities>,
    pub default_partition: Option<Name>,
    pub aliases: Vec<Name>,
    pub stopped: bool,
    pub priority: i32,
    pub ordering: Option<Ordering>,
    pub node_choice: Option<NodeChoice>,
    pub users: UserLimits,
    pub apps: AppLimits,
    pub submit: Option<AccessList>,
    pub administer: Option<AccessList>,
    pub auto_create: Option<AutoCreate>,
    pub preemption: Preemption,
    pub cluster: Option<ClusterSettings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Ordering {
    #[default]
    Fifo,
    Fair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum NodeChoice {
    Pack,
    Spread,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserLimits {
    pub minimum: Option<Fraction>,
    pub limit_factor: Option<Fraction>,
    pub weights: BTreeMap<Name, Fraction>,
    pub max_running_apps: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppLimits {
    pub max_running: Option<usize>,
    pub max_total: Option<usize>,
    pub driver_share: Option<Fraction>,
    /// Zero is no limit, whatever the parent says.
    pub max_lifetime: Option<Duration>,
    pub max_priority: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AutoCreate {
    pub template: Box<QueueSpec>,
    pub max_queues: usize,
    pub remove_after: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preemption {
    pub reclaim: Option<Reclaim>,
    pub preemptible: Option<bool>,
    pub after: Option<Duration>,
    pub min_run_time: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reclaim {
    #[default]
    Disabled,
    Observe,
    Enabled,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSettings {
    pub rules: Vec<Rule>,
    pub proxy_users: Vec<ProxyUser>,
    /// Service accounts, as `namespace/name`.
    pub exempt: Vec<Name>,
    pub layout: Layout,
    pub node_fit: Option<NodeFit>,
    pub unplaced_timeout: Option<Duration>,
    pub growth_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProxyUser {
    /// As `namespace/name`.
    pub service_account: Name,
    pub user_from: Name,
    pub groups_from: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodeFit {
    Required,
    Ignore,
}

impl QueueSpec {
    /// Replaces aliases with the resources that they stand for.
    pub(super) fn canonical(mut self, types: &ResourceTypes) -> Self {
        fn rename<T>(map: &mut BTreeMap<Resource, T>, types: &ResourceTypes) {
            *map = std::mem::take(map)
                .into_iter()
                .map(|(name, value)| (types.canonical(&name).clone(), value))
                .collect();
        }
        rename(&mut self.max_allocation, types);
        for capacities in self.partitions.values_mut().chain([&mut self.capacities]) {
            rename(&mut capacities.guarantee.named, types);
            rename(&mut capacities.ceiling.named, types);
        }
        if let Some(auto_create) = &mut self.auto_create {
            *auto_create.template = std::mem::take(&mut *auto_create.template).canonical(types);
        }
        self
    }

    /// Every resource that the queue names.
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        let capacities = self.partitions.values().chain([&self.capacities]);
        let shared = capacities
            .flat_map(|each| each.guarantee.named.keys().chain(each.ceiling.named.keys()));
        shared.chain(self.max_allocation.keys())
    }
}
