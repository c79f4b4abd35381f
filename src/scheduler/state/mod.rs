//! The facts: nodes, queues, pods and asks, and what each queue is charged.
//!
//! Every replica and every command builds the same [`State`] from the same objects. Nothing here
//! decides anything. A mutator changes facts and logs a [`Change`], from which the leader's planner
//! learns what to look at again.
//!
//! A [`Workload`] is what waits and is admitted. Each admitted pod, and each empty slot of an ask,
//! has an [`Allocation`], and every total is a sum over those.

mod allocation;
mod apps;
mod asks;
mod audit;
mod change;
mod claims;
mod demand;
mod derived;
mod gang;
mod guarantees;
mod lifecycle;
mod pod;
mod selectors;
mod settings;
mod shape;
mod tally;
mod usage;
mod workload;

use std::collections::BTreeSet;

pub use allocation::{Allocation, AllocationId};
pub use apps::{App, AppId};
pub use asks::{Ask, AskInfo, AskState, SlotRecord};
pub use change::{Account, Change, LimitsChange};
pub use claims::{Claims, Readiness, Volume};
pub use demand::{
    Demand, HostPort, PeerRule, PodSelector, Preference, Relation, SpreadRule, Strength,
};
pub use gang::Gang;
pub use lifecycle::Start;
pub use pod::{
    GangTag, Hold, Label, Owner, Pod, PodId, PodInfo, PodRef, PodState, PodUid, Role, Stage,
    Tenancy, Turn,
};
pub use shape::{Rule, Shape, Tag, Topology};
use slotmap::SlotMap;
pub use tally::{Sign, SortedDeque};
pub use usage::{QueueId, QueueUsage, Usage, Usages};
pub use workload::{Pending, PodSet, PodSets, Workload, WorkloadId, total_charge};

use crate::{
    Map, Name,
    nodes::{NodeId, Nodes},
    queues::{NodeFit, Tree},
    resources::{Amounts, ResourceTypes},
    time::Time,
};

/// The namespace and the name of an object.
pub type FullName = (Name, Name);

#[derive(Default)]
pub struct State {
    now: Time,
    log: change::Log,
    settings: settings::Settings,
    nodes: Nodes,

    pods: SlotMap<PodId, Pod>,
    pods_by_uid: Map<PodUid, PodId>,
    /// Pods whose shape or state depends on something that has changed.
    stale_pods: BTreeSet<PodId>,
    /// Pods whose state changes by itself at a certain time.
    pod_timers: BTreeSet<(Time, PodId)>,

    shapes: shape::Shapes,
    selectors: selectors::Selectors,
    claims: claims::ClaimIndex,

    workloads: SlotMap<WorkloadId, Workload>,
    gangs: Map<gang::GangKey, WorkloadId>,
    asks: asks::AskIndex,
    apps: apps::Apps,

    allocations: allocation::Allocations,
    usages: Usages,
}

impl State {
    /// Time never runs backwards here, whatever the clock does.
    pub fn set_time(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    /// Works through the changes that were only noted, and those that are due with time.
    pub fn settle(&mut self) {
        self.settle_settings();
        while let Some(&(due, pod)) = self.pod_timers.first()
            && due <= self.now
        {
            self.pod_timers.pop_first();
            self.stale_pods.insert(pod);
        }
        self.refresh_stale();
    }

    /// When [`Self::settle`] will have something to do although nothing has happened.
    pub fn next_deadline(&self) -> Option<Time> {
        let pods = self.pod_timers.first().map(|(due, _)| *due);
        pods.into_iter().chain(self.settings_deadline()).min()
    }

    /// Drops the shapes, selectors and queues that nothing uses any longer. Logged changes must be
    /// taken first.
    pub fn tidy(&mut self) {
        self.shapes.drop_unused();
        let in_use = self.shapes.selectors_in_use();
        let unmatched = self.selectors.retain(&in_use, &self.pods);
        self.stale_pods.extend(unmatched);
        self.refresh_stale();
        self.usages.close_unused();
    }

    /// Changes are logged only while somebody is there to take them.
    pub fn set_logging(&mut self, logging: bool) {
        self.log.set_enabled(logging);
    }

    pub fn take_change(&mut self) -> Option<Change> {
        self.log.take()
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Counts changes, whether or not they are logged.
    pub fn version(&self) -> u64 {
        self.log.version()
    }

    pub fn tree(&self) -> &Tree {
        &self.settings.tree
    }

    pub fn types(&self) -> &ResourceTypes {
        &self.settings.types
    }

    /// Left unset, it gives way to an autoscaler whose pools nobody has declared.
    pub fn node_fit(&self) -> NodeFit {
        match self.tree().cluster.node_fit {
            Some(declared) => declared,
            None if self.settings.autoscaled && self.nodes.pools.is_empty() => NodeFit::Ignore,
            None => NodeFit::Required,
        }
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// All registered nodes together, which is what applications' shares are shares of.
    pub fn cluster_size(&self) -> &Amounts {
        &self.settings.cluster_size
    }

    pub fn usages(&self) -> &Usages {
        &self.usages
    }

    /// The queues whose status may have changed since the last call.
    pub fn take_changed_queues(&mut self) -> Vec<Name> {
        self.usages.take_changed()
    }

    /// Puts a queue among those that [`Self::take_changed_queues`] returns.
    pub fn touch_queue(&mut self, path: &str) {
        self.usages.touch(path);
    }

    pub fn pod(&self, id: PodId) -> Option<&Pod> {
        self.pods.get(id)
    }

    pub fn find_pod(&self, uid: PodUid) -> Option<&Pod> {
        self.pod(self.pod_id(uid)?)
    }

    pub fn pod_id(&self, uid: PodUid) -> Option<PodId> {
        self.pods_by_uid.get(&uid).copied()
    }

    pub fn pods(&self) -> impl ExactSizeIterator<Item = (PodId, &Pod)> {
        self.pods.iter()
    }

    pub fn workload(&self, id: WorkloadId) -> Option<&Workload> {
        self.workloads.get(id)
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadId> {
        self.workloads.keys()
    }

    pub fn app(&self, id: AppId) -> Option<&App> {
        self.apps.get(id)
    }

    pub fn apps(&self) -> impl Iterator<Item = &App> {
        self.apps.iter()
    }

    /// More than one if several users, or several queues, use the name.
    pub fn apps_named(&self, namespace: &str, name: &str) -> impl Iterator<Item = &App> {
        self.apps.named(namespace, name)
    }

    pub fn allocation(&self, id: AllocationId) -> Option<&Allocation> {
        self.allocations.get(id)
    }

    /// The pod that has this allocation. An empty slot has none.
    pub fn holder_of(&self, id: AllocationId) -> Option<&Pod> {
        self.pod(self.allocation(id)?.pod?)
    }

    /// Whether the allocation exists, and is not on its way out.
    pub fn is_staying(&self, id: AllocationId) -> bool {
        self.allocation(id).is_some_and(|each| !each.terminating)
    }

    /// `None` while the pod waits.
    pub fn allocation_of(&self, pod: &Pod) -> Option<&Allocation> {
        self.allocation(pod.state.allocation()?)
    }

    pub fn allocations_on(
        &self,
        node: NodeId,
    ) -> impl Iterator<Item = (AllocationId, &Allocation)> {
        self.allocations.on(node)
    }

    /// The keys by which pods with required anti-affinity keep away from the pods that `tag` picks.
    pub fn repelling_rules(&self, tag: &Tag) -> impl Iterator<Item = Rule> {
        self.selectors.repelling_rules(tag)
    }
}
