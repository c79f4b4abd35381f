//! What follows from a pod's object and the objects that it names: its shape, its state and its
//! allocation.

use std::time::Duration;

use super::{
    Allocation, AllocationId, Change, Hold, Pod, PodId, PodInfo, PodState, Role, Shape, Stage,
    State, Workload, asks::ASK_GRACE, shape::Context,
};
use crate::{
    nodes::{Health, Load, NodeId, PartitionId, Presence},
    time::Time,
};

/// How long past its grace period a pod may stay before we stop counting on it to go.
const OVERDUE_AFTER: Duration = Duration::from_secs(10);

impl Pod {
    /// When it will have outstayed its grace period, if it is being deleted.
    pub fn overdue_at(&self) -> Option<Time> {
        Some(self.info.gone_by? + OVERDUE_AFTER)
    }
}

impl State {
    pub(super) fn derive(&mut self, id: PodId) {
        let shape = self.current_shape(id);
        let pod = &mut self.pods[id];
        pod.info.demand = shape.demand.clone();
        pod.shape = shape;
        self.set_timers(id);
        self.note_app_start(id);

        let pod = &self.pods[id];
        let state = match (&pod.info.stage, &pod.state) {
            (Stage::Gated | Stage::Held(_), PodState::Releasing(_)) => {
                PodState::Releasing(self.update_allocation(id))
            }
            (Stage::Gated, held) if held.is_held_back() => return,
            (Stage::Gated | Stage::Held(_), _) => {
                let hold = self.hold_of(&pod.info);
                self.free(id);
                hold.map_or(PodState::Waiting, |hold| PodState::Held(Box::new(hold)))
            }
            // The condition outlasts a later attempt that has found a node and is waiting for a
            // volume.
            (Stage::Released { unschedulable, .. }, _)
                if *unschedulable && !self.is_provisioning(pod) =>
            {
                PodState::Unschedulable(self.update_allocation(id))
            }
            (Stage::Released { .. }, _) => PodState::Binding(self.update_allocation(id)),
            (Stage::Bound { .. }, _) if self.is_lost(pod) => {
                PodState::Lost(self.update_allocation(id))
            }
            (Stage::Bound { .. }, before) => {
                if !matches!(before, PodState::Bound(_))
                    && let Some(Workload::Gang(gang)) =
                        pod.workload.map(|workload| &mut self.workloads[workload])
                {
                    gang.last_bound = Some(self.now);
                }
                PodState::Bound(self.update_allocation(id))
            }
        };
        self.pods[id].state = state;
    }

    fn current_shape(&mut self, id: PodId) -> Shape {
        let info = &self.pods[id].info;
        for rule in &info.demand.peer_rules {
            let newly_picked = self.selectors.register(rule, &self.pods);
            self.stale_pods.extend(newly_picked);
        }
        let tenancy = info.tenancy();
        let mut context = Context {
            selected_by: self.selectors.picking(info),
            driver: tenancy.is_some_and(|tenancy| tenancy.driver),
            ask: tenancy.and_then(|tenancy| tenancy.ask.clone()),
            ..Context::default()
        };
        if let Some(claims) = &info.claims {
            self.claims
                .describe(Some(id), &info.namespace, claims, &mut context);
        }
        if matches!(info.stage, Stage::Bound { .. }) {
            context.volume_reach.clear();
        }
        let demand = info.demand.clone();
        self.intern(&demand, context)
    }

    fn set_timers(&mut self, id: PodId) {
        let pod = &self.pods[id];
        let awaits_ask = pod.shape.ask.is_some() && pod.info.is_gated();
        let ask_due = awaits_ask.then(|| pod.info.created + ASK_GRACE);
        for due in [ask_due, pod.overdue_at()].into_iter().flatten() {
            if due > self.now && pod.app.is_some() {
                self.pod_timers.insert((due, id));
            }
        }
    }

    fn note_app_start(&mut self, id: PodId) {
        let pod = &self.pods[id];
        let running_since = match pod.info.stage {
            Stage::Bound { since, .. } => since,
            _ => None,
        };
        if let Some((app, started)) = pod.app.zip(pod.info.app_started.or(running_since))
            && self.apps.note_start(app, started, &mut self.usages)
        {
            self.log.push(Change::App(app));
        }
    }

    pub(super) fn nominated_node(&self, info: &PodInfo) -> Option<NodeId> {
        self.nodes.find(info.nominated.as_ref()?)
    }

    fn hold_of(&self, info: &PodInfo) -> Option<Hold> {
        if let Stage::Held(reason) = &info.stage {
            return Some(Hold::Outside(reason.as_ref().clone()));
        }
        if info.tenancy().is_some_and(|tenancy| tenancy.killed) {
            return Some(Hold::Killed);
        }
        self.claims.hold(&info.namespace, info.claims.as_ref()?)
    }

    /// No kubelet will confirm the end of such a pod, so it would be charged until someone deleted
    /// it by force.
    fn is_lost(&self, pod: &Pod) -> bool {
        let Stage::Bound { node, .. } = &pod.info.stage else {
            return false;
        };
        let is_ready = |id: NodeId| {
            let node = &self.nodes[id];
            node.presence == Presence::Present && node.spec.health != Health::NotReady
        };
        pod.overdue_at().is_some_and(|overdue| overdue <= self.now)
            && pod.app.is_some()
            && !self.nodes.find(node).is_some_and(is_ready)
    }

    /// An allocation for the pod that has no node yet.
    pub(super) fn new_allocation(&self, id: PodId) -> Allocation {
        let pod = &self.pods[id];
        let payer = pod.app.zip(pod.info.tenancy());
        Allocation {
            shape: pod.shape.clone(),
            pod: Some(id),
            slot: None,
            node: None,
            load: Load::Planned,
            partition: PartitionId::default(),
            payer: payer.map(|(app, tenancy)| self.payer(app, tenancy)),
            terminating: pod.is_terminating(),
            since: self.now,
            expires: None,
        }
    }

    /// Makes the pod's allocation agree with its object, and gives it one if it has none.
    fn update_allocation(&mut self, id: PodId) -> AllocationId {
        let own = self.pods[id].state.allocation();
        let mut allocation = self.new_allocation(id);
        if let Some(old) = own.map(|own| &self.allocations[own]) {
            allocation.slot.clone_from(&old.slot);
            allocation.node = old.node;
            allocation.partition = old.partition;
            allocation.since = old.since;
        }
        let pod = &self.pods[id];
        match &pod.info.stage {
            Stage::Bound { node, since } => {
                allocation.load = match pod.info.role {
                    Role::Queued(_) => Load::Bound,
                    Role::Unmanaged => Load::Unmanaged,
                    Role::Placeholder(priority) => Load::Placeholder(priority),
                    Role::Daemon => Load::Daemon,
                };
                allocation.since = since.unwrap_or(allocation.since);
                allocation.node = Some(self.nodes.slot(node));
            }
            Stage::Released { partition, .. } if own.is_none() => {
                let named = partition.as_ref();
                let partition = named.and_then(|name| self.nodes.partition_named(name));
                allocation.partition = partition.unwrap_or_default();
                allocation.node = self.nominated_node(&pod.info);
            }
            _ => {}
        }
        if allocation.load != Load::Planned
            && let Some(node) = allocation.node
        {
            let by_node = self.nodes.partition_of(node);
            allocation.partition = by_node.unwrap_or(allocation.partition);
        }
        if self.is_lost(pod) {
            allocation.load = Load::Unmanaged;
            allocation.payer = None;
            allocation.slot = None;
            if let Some(own) = own {
                self.vacate_slot(own, self.pods[id].evicting);
            }
        }
        if let Some(own) = own {
            self.amend(own, &allocation);
            return own;
        }
        let is_adopted = allocation.load == Load::Planned;
        let own = self.allocate(&allocation);
        if is_adopted {
            self.allocations.adopted.insert(own);
        }
        own
    }
}
