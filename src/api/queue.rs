//! The Queue object, as users write it. The comments here are what `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Quantities, Scalar, schema};
use crate::queues::{NodeChoice, NodeFit, Ordering, Reclaim};

/// The queue's settings. All are optional.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "yarnq.io",
    version = "v1alpha1",
    kind = "Queue",
    status = "QueueStatus",
    shortname = "yq",
    category = "yarnq",
    doc = "A share of the cluster. Its name is its path, such as root.eng.ml, and pods run in the leaves.",
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Running","type":"integer","jsonPath":".status.runningPods"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","jsonPath":".status.waitingPods"}"#,
    printcolumn = r#"{"name":"Used/Guaranteed/Ceiling","type":"string","jsonPath":".status.summary"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    #[serde(flatten)]
    pub settings: Settings,
    /// Other names that pods may use for it, such as YARN spellings that an object name cannot
    /// hold.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// Creates a child when a pod is placed in one that does not exist, and removes it when idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_create: Option<AutoCreate>,
    /// Settings for the whole cluster. Only root may have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[serde(flatten)]
    pub capacities: Capacities,
    /// The largest single pod, per resource. A resource that is left out is inherited from the
    /// parent.
    #[schemars(schema_with = "schema::quantities")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_allocation: Quantities,
    /// The node partitions that it and its descendants may use besides the default one, and its
    /// share of each.
    #[schemars(extend("maxProperties" = 64))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partitions: BTreeMap<String, Capacities>,
    /// The partition for pods that name none. Inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_partition: Option<String>,
    /// Stopped refuses new applications, here and below, and lets accepted ones finish. Default:
    /// Running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// Among siblings on the same side of their guarantees, the higher is served first. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// The order of its applications: Fifo (the default), or Fair, which serves the smallest
    /// dominant share first. Inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordering: Option<Ordering>,
    /// Which node a pod gets: Pack, the fullest that fits, or Spread, the emptiest. Inherited.
    /// Default: pack all but the replicas of a service that needs no GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_choice: Option<NodeChoice>,
    /// Limits on each user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<Users>,
    /// Limits on applications.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apps: Option<Apps>,
    /// Closes the queue to all but those listed here or on an ancestor. With no list on its path it
    /// is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submit: Option<Access>,
    /// Who may submit, and move, reprioritise or kill the applications in it and below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub administer: Option<Access>,
    /// Taking borrowed room back. Each field is inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemption: Option<Preemption>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacities {
    /// The guarantee, per resource: a percentage (40%), a weight (3w) or a quantity (64Gi). The key
    /// `default` covers every resource that is not named; left out, it is 1w.
    #[schemars(schema_with = "schema::shares")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: Quantities,
    /// The ceiling, per resource: a percentage of the parent's ceiling, or a quantity. The key
    /// `default` covers every resource that is not named; left out, it is 100%.
    #[schemars(schema_with = "schema::ceilings")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_capacity: Quantities,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum State {
    Running,
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Users {
    /// The part of the guarantee that a user gets before users are served smallest share first.
    /// Default: 100, which is first come, first served. Inherited.
    #[schemars(schema_with = "schema::percentage")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum_percent: Option<Scalar>,
    /// The most that one user may hold, as a multiple of the guarantee. Default: no limit.
    /// Inherited.
    #[schemars(schema_with = "schema::number")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_factor: Option<Scalar>,
    /// Multiplies the limits of the users named. Inherited.
    #[schemars(schema_with = "schema::numbers")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub weights: Quantities,
    /// How many applications one user may run at once, here and below. More wait.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running_apps: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Apps {
    /// How many applications may run at once, here and below. More wait.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<i32>,
    /// How many applications may run or wait, here and below. More are refused.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_total: Option<i32>,
    /// The part of what the queue can reach that drivers may hold. Default: 50. Inherited.
    #[schemars(schema_with = "schema::percentage")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_driver_percent: Option<Scalar>,
    /// How long an application may run, such as 24h, before its pods are deleted. 0s is no limit.
    /// Inherited.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_lifetime: Option<String>,
    /// The highest priority that a pod may have. A higher one is refused. Inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// User names, or "*" for everyone. A service account is system:serviceaccount:NAMESPACE:NAME.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// Anyone in one of these groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Anyone, for pods in one of these namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoCreate {
    /// The settings of each new child.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Settings>,
    /// No child is created once the queue has this many. Default: 1000.
    #[schemars(range(min = 0, max = 20_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_queues: Option<i32>,
    /// How long a created child may be empty before it is removed. Default: 5m.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove_after: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preemption {
    /// Whether this queue's waiting pods may cause evictions: Disabled (the default), Observe
    /// (Events only) or Enabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reclaim: Option<Reclaim>,
    /// Whether this queue's pods may be evicted. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptible: Option<bool>,
    /// How long a pod waits before it may cause an eviction. Default: 15s.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// How long this queue's pods run before they may be evicted. Default: 1m.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_run_time: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    /// Rules that choose a pod's queue. The first that decides wins.
    #[schemars(length(max = 5000))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement_rules: Vec<PlacementRule>,
    /// Service accounts that are trusted to name the person on whose behalf they create pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proxy_users: Vec<ProxyUser>,
    /// Pods that yarnq leaves alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exempt: Option<Exempt>,
    /// The node label whose value names a node's partition. Default: yarnq.io/partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_label: Option<String>,
    /// The partitions. A node with any other value, or none, is in the default partition.
    #[schemars(extend("maxProperties" = 64))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partitions: BTreeMap<String, Partition>,
    /// Pools that an autoscaler can grow. Pods are accepted and released for nodes that a pool
    /// could add.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_pools: Vec<NodePool>,
    /// Ignore never refuses or holds a pod for want of a node. Default: Required, or Ignore where
    /// cluster-autoscaler or Karpenter is at work and no pool is declared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_fit: Option<NodeFit>,
    /// How long a node that left or shrank stays registered at its old size. Default: 1h.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forget_nodes_after: Option<String>,
    /// How long a released pod may stay unbound before it gives up its node, or its gang gives up
    /// its room. Default: 1m.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unplaced_timeout: Option<String>,
    /// How long a pool may take to add a node, and how long it then counts at its real size.
    /// Default: 15m.
    #[schemars(regex(pattern = schema::DURATION))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth_timeout: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementRule {
    /// Which pods it applies to. Every field given must match. Default: all.
    #[serde(rename = "match")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<Matcher>,
    /// The queue. It may hold {user}, {group}, {namespace}, {serviceAccount}, {app}, {label:KEY},
    /// {specified} or {default}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// Whether it applies even to pods that name a queue. Default: false.
    #[serde(rename = "override")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<bool>,
    /// Whether it may give a queue that has yet to be auto-created. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub create: Option<bool>,
    /// What happens when it gives no queue that the user may submit to: Next (the default) or
    /// Reject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<Otherwise>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Otherwise {
    Next,
    Reject,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Matcher {
    #[serde(flatten)]
    pub who: Access,
    /// The service account that the pod runs as, written NAMESPACE/NAME.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Vec<String>,
    /// Application names. One that ends in * matches by prefix.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub apps: Vec<String>,
    /// Labels that the pod must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyUser {
    /// The proxy, written NAMESPACE/NAME.
    #[schemars(regex(pattern = "^[^/:]+/[^/:]+$"))]
    pub service_account: String,
    /// The annotation or label in which it names the person.
    pub user_from: String,
    /// The annotation in which it lists their groups, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups_from: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exempt {
    /// Pods that run as one of these, written NAMESPACE/NAME.
    #[schemars(inner(regex(pattern = "^[^/:]+/[^/:]+$")))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    /// If false, pods of the default partition may borrow its idle room. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePool {
    /// A name for messages.
    pub name: String,
    /// The labels of its nodes. A node that has them all belongs to it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The taints of its nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// What one node offers, until a real one has been seen.
    #[schemars(schema_with = "schema::quantities")]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub allocatable: Quantities,
    /// The most nodes that it can have.
    #[schemars(range(min = 0, max = 5000))]
    pub max_nodes: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
}

/// The queue now, over all of its partitions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatus {
    #[serde(flatten)]
    pub figures: Figures,
    /// The same figures for each declared partition.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partitions: BTreeMap<String, Figures>,
    /// Running, Draining, Stopped, or `NotReady` while its pods are held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Use, guarantee and ceiling in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Pods that hold room in it or below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_pods: Option<i64>,
    /// Pods that wait in it or below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_pods: Option<i64>,
    /// Ready, and anything that an administrator should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// What it is sure of, out of what usable nodes offer.
    #[serde(default)]
    pub guaranteed: BTreeMap<String, String>,
    /// The most that it may hold.
    #[serde(default)]
    pub ceiling: BTreeMap<String, String>,
    /// The most of each resource that one pod may ask for.
    #[serde(default)]
    pub max_allocation: BTreeMap<String, String>,
    /// What its released pods and granted asks are charged.
    #[serde(default)]
    pub used: BTreeMap<String, String>,
    /// What its waiting pods and asks would be charged.
    #[serde(default)]
    pub pending: BTreeMap<String, String>,
}
