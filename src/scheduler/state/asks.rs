//! ContainerAsks. An ask holds room as *slots*: allocations that have no pod yet. A pod that takes
//! a slot takes over its charge, and leaves the slot empty again when it ends.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Allocation, AllocationId, AppId, Change, Demand, FullName, Pending, Pod, PodId, PodSet,
    PodState, Shape, Sign, State, Tenancy, Turn, Workload, WorkloadId, allocation::Slot,
    shape::Context,
};
use crate::{
    Map, Name,
    nodes::{Load, NodeId, PartitionId},
    time::Time,
};

/// A pod may be seen a little before the ask that was applied with it. After this long it queues
/// like any other.
pub(super) const ASK_GRACE: Duration = Duration::from_secs(30);

/// What the core needs of an ask's object.
#[derive(Clone, Debug, PartialEq)]
pub struct AskInfo {
    pub uid: u128,
    pub namespace: Name,
    pub name: Name,
    pub created: Time,
    pub demand: Arc<Demand>,
    pub tenancy: Tenancy,
    pub count: usize,
    pub min_count: usize,
    pub hold_for: Duration,
    /// What its status records.
    pub recorded: AskState,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AskState {
    pub slots: Vec<SlotRecord>,
    /// Slots that went back. Once any has, no more are granted.
    pub returned: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotRecord {
    pub node: Option<Name>,
    pub partition: Option<Name>,
    /// When it goes back, if it is empty.
    pub until: Option<Time>,
    pub pod: Option<Name>,
}

pub struct Ask {
    pub info: AskInfo,
    pub shape: Shape,
    pub empty: BTreeSet<AllocationId>,
    pub claimed: BTreeSet<AllocationId>,
    returned: usize,
    /// An ask that has no empty slot and waits for none is no part of any application.
    app: Option<AppId>,
}

#[derive(Default)]
pub(super) struct AskIndex {
    by_name: Map<FullName, WorkloadId>,
    /// The waiting pods that name each ask, whether or not it exists.
    waiting: Map<FullName, BTreeSet<PodId>>,
    /// The same for pods that are charged and have no slot. One that is terminating still fills its
    /// slot.
    slotless: Map<FullName, BTreeSet<PodId>>,
    /// Asks of which such a pod may be able to take a slot.
    pub unmatched: BTreeSet<FullName>,
}

impl AskInfo {
    /// Whether a pod may draw on this ask.
    pub fn suits(&self, tenancy: &Tenancy, demand: &Demand) -> bool {
        tenancy.who.user == self.tenancy.who.user
            && tenancy.queue == self.tenancy.queue
            && demand.request.fits_in(&self.demand.request)
    }

    pub fn full_name(&self) -> FullName {
        (self.namespace.clone(), self.name.clone())
    }
}

impl Ask {
    pub fn granted(&self) -> usize {
        self.empty.len() + self.claimed.len()
    }

    /// Whether it has yet to give a slot back, and so may have one for each of its pods.
    pub fn is_open(&self) -> bool {
        self.returned == 0
    }

    /// How many slots it waits for: first its minimum, and then the rest.
    pub fn wanted(&self) -> usize {
        match self.granted() {
            _ if self.returned > 0 => 0,
            0 => self.info.min_count,
            granted => self.info.count.saturating_sub(granted),
        }
    }

    pub(super) fn pending(&self) -> Option<Pending> {
        let count = match self.granted() {
            0 => self.wanted(),
            _ => self.wanted().min(1),
        };
        let shape = self.shape.clone();
        let info = &self.info;
        (count > 0).then_some(Pending {
            app: self.app?,
            turn: Turn::new(info.tenancy.priority, info.created, info.uid),
            pod_sets: [PodSet { shape, count }].into(),
            driver: false,
            completes_gang: false,
            needs_slots: false,
        })
    }
}

impl AskIndex {
    pub fn enter(&mut self, id: PodId, pod: &Pod, has_slot: bool, sign: Sign) {
        let Some(name) = pod.info.tenancy().and_then(|tenancy| tenancy.ask.clone()) else {
            return;
        };
        let name = (pod.info.namespace.clone(), name);
        if pod.is_waiting() {
            sign.enter_under(&mut self.waiting, &name, id);
        } else if !has_slot && !matches!(pod.state, PodState::Lost(_)) {
            sign.enter_under(&mut self.slotless, &name, id);
            self.unmatched.insert(name);
        }
    }
}

impl State {
    /// Records an ask. The leader is the author of every later status, so with `keep_slots` it goes
    /// by its own books.
    pub fn update_ask(&mut self, info: AskInfo, keep_slots: bool) {
        let id = self.ask_id(&info.namespace, &info.name);
        if let Some(Workload::Ask(ask)) = id.and_then(|id| self.workloads.get_mut(id))
            && (ask.info == info || (keep_slots && ask.info.uid == info.uid))
        {
            ask.info.recorded = info.recorded;
            return;
        }
        self.remove_ask(&info.namespace, &info.name);
        let recorded = info.recorded.clone();
        self.insert_ask(info, &recorded);
    }

    pub fn remove_ask(&mut self, namespace: &str, name: &str) {
        let Some(id) = self.ask_id(namespace, name) else {
            return;
        };
        self.change_ask(id, |state, ask| {
            ask.returned += 1;
            for slot in std::mem::take(&mut ask.empty) {
                state.deallocate(slot);
            }
            for slot in std::mem::take(&mut ask.claimed) {
                state.take_out_of_slot(slot);
            }
        });
        self.workloads.remove(id);
        let name = (namespace.into(), name.into());
        self.asks.by_name.remove(&name);
        self.log_waiting_for(&name);
    }

    pub fn ask_id(&self, namespace: &str, name: &str) -> Option<WorkloadId> {
        let name = (namespace.into(), name.into());
        self.asks.by_name.get(&name).copied()
    }

    pub fn ask(&self, id: WorkloadId) -> Option<&Ask> {
        match self.workloads.get(id)? {
            Workload::Ask(ask) => Some(ask),
            Workload::Pod(_) | Workload::Gang(_) => None,
        }
    }

    pub fn ask_named(&self, namespace: &str, name: &str) -> Option<&Ask> {
        self.ask(self.ask_id(namespace, name)?)
    }

    /// An ask as it stands, for its status.
    pub fn ask_state(&self, ask: &Ask) -> AskState {
        let named = |name: &Name| Some(name.clone()).filter(|name| !name.is_empty());
        let slots = ask.claimed.iter().chain(&ask.empty).map(|id| {
            let slot = &self.allocations[*id];
            let node = slot.node.map(|node| &self.nodes[node].spec.name);
            SlotRecord {
                node: node.and_then(named),
                partition: named(&self.nodes.partitions[slot.partition].name),
                until: slot.expires,
                pod: slot.pod.map(|pod| self.pods[pod].info.name.clone()),
            }
        });
        AskState {
            slots: slots.collect(),
            returned: ask.returned,
        }
    }

    /// Gives an ask one more empty slot on each of `nodes`.
    pub fn grant(&mut self, id: WorkloadId, partition: PartitionId, nodes: &[Option<NodeId>]) {
        self.change_ask(id, |state, ask| {
            for node in nodes {
                state.add_empty_slot(id, ask, partition, *node, None);
            }
        });
        self.refresh_stale();
    }

    /// Gives an empty slot's room back for good.
    pub fn return_slot(&mut self, slot: AllocationId) {
        let empty = self.allocation(slot).filter(|slot| slot.pod.is_none());
        let Some(id) = empty.and_then(|slot| Some(slot.slot.as_ref()?.ask)) else {
            return;
        };
        self.change_ask(id, |state, ask| {
            ask.empty.remove(&slot);
            ask.returned += 1;
            state.deallocate(slot);
        });
    }

    /// Whether a pod of this shape, in the same workload as `pod`, may start only in a slot. Once a
    /// slot has gone back the ask may never have one for it, so it queues like any other pod.
    pub(super) fn needs_slots(&self, pod: &Pod, shape: &Shape) -> bool {
        let Some(name) = &shape.ask else { return false };
        match self.ask_named(&pod.info.namespace, name) {
            Some(ask) => ask.is_open(),
            None => self.now < pod.info.created + ASK_GRACE,
        }
    }

    /// Enters every ask again: as its status records it, or else as it stands.
    pub(super) fn reload_asks(&mut self, from_status: bool) {
        let mut ids: Vec<_> = self.asks.by_name.values().copied().collect();
        ids.sort_unstable();
        for id in ids {
            let Some(ask) = self.ask(id) else { continue };
            let info = ask.info.clone();
            let slots = if from_status {
                info.recorded.clone()
            } else {
                self.ask_state(ask)
            };
            self.remove_ask(&info.namespace, &info.name);
            self.insert_ask(info, &slots);
        }
    }

    /// Puts the pod's own allocation in place of an empty slot.
    pub(super) fn fill_slot(&mut self, slot: AllocationId, own: AllocationId) {
        let Some(taken) = self.allocations[slot].slot.clone() else {
            return;
        };
        self.change_ask(taken.ask, |state, ask| {
            ask.empty.remove(&slot);
            ask.claimed.insert(own);
            state.deallocate(slot);
            let allocation = Allocation {
                slot: Some(taken.clone()),
                ..state.allocations[own].clone()
            };
            state.amend(own, &allocation);
        });
    }

    /// Leaves the slot that a pod is in empty, or gives it back if we evicted the pod to have its
    /// room.
    pub(super) fn vacate_slot(&mut self, own: AllocationId, evicted: bool) {
        let allocation = self.allocations[own].clone();
        let Some(Slot { ask: id, .. }) = allocation.slot else {
            return;
        };
        self.change_ask(id, |state, ask| {
            ask.claimed.remove(&own);
            if evicted {
                ask.returned += 1;
            } else {
                state.add_empty_slot(id, ask, allocation.partition, allocation.node, None);
            }
        });
    }

    /// Puts pods that are admitted already into the ask's empty slots, so that nothing is charged
    /// twice. That is how a replica that did not admit them learns which slots are taken.
    pub(super) fn match_slotless(&mut self, name: &FullName) {
        let Some(id) = self.asks.by_name.get(name).copied() else {
            return;
        };
        if self.ask(id).is_none_or(|ask| ask.empty.is_empty()) {
            return;
        }
        let pods = self.asks.slotless.get(name).cloned().unwrap_or_default();
        for pod in pods {
            if let Some((slot, own)) = self.slot_for(id, &self.pods[pod]) {
                self.change_pod(pod, |state| state.fill_slot(slot, own));
            }
        }
    }

    /// An empty slot for an admitted pod, on its own node if there is one, and the pod's
    /// allocation.
    fn slot_for(&self, id: WorkloadId, pod: &Pod) -> Option<(AllocationId, AllocationId)> {
        let ask = self.ask(id)?;
        let own = pod.state.allocation()?;

        if !ask.info.suits(pod.info.tenancy()?, &pod.info.demand) {
            return None;
        }
        let Allocation {
            node, partition, ..
        } = self.allocations[own];
        let mut nearby = node.into_iter().flat_map(|node| self.allocations_on(node));
        if let Some((slot, _)) = nearby.find(|(slot, _)| ask.empty.contains(slot)) {
            return Some((slot, own));
        }
        // Once a slot has gone back, a pod on another node may have queued for its room like any
        // other.
        if node.is_some() && !ask.is_open() {
            return None;
        }
        let mut slots = ask.empty.iter().copied();
        let slot = slots.find(|slot| self.allocations[*slot].partition == partition)?;
        Some((slot, own))
    }

    fn insert_ask(&mut self, info: AskInfo, slots: &AskState) {
        let name = info.full_name();
        let shape = self.intern(&info.demand, Context::default());
        // It is entered as if all had gone back, since such an ask counts for nothing yet.
        let id = self.workloads.insert(Workload::Ask(Box::new(Ask {
            info,
            shape,
            empty: BTreeSet::new(),
            claimed: BTreeSet::new(),
            returned: 1,
            app: None,
        })));
        self.asks.by_name.insert(name.clone(), id);
        self.change_ask(id, |state, ask| {
            ask.returned = slots.returned;
            for slot in &slots.slots {
                let node = slot.node.as_ref().map(|name| state.nodes.slot(name));
                let partition = slot.partition.as_ref();
                let partition = partition.and_then(|name| state.nodes.partition_named(name));
                state.add_empty_slot(id, ask, partition.unwrap_or_default(), node, slot.until);
            }
        });
        self.log_waiting_for(&name);
        self.refresh_stale();
    }

    /// Runs `change` on an ask, and then brings up to date what it waits for and whether it is in
    /// an application.
    fn change_ask(&mut self, id: WorkloadId, change: impl FnOnce(&mut State, &mut Ask)) {
        // The ask is lent out, so that `change` can have both it and the rest of the state.
        let stand_in = Workload::Pod(PodId::default());
        let Workload::Ask(mut ask) = std::mem::replace(&mut self.workloads[id], stand_in) else {
            return;
        };
        let was_open = ask.is_open();
        let app = self.app_for(id, &mut ask);
        self.count_wanted(app, &ask, Sign::Minus);
        change(self, &mut ask);
        self.count_wanted(app, &ask, Sign::Plus);
        if ask.wanted() == 0 && ask.empty.is_empty() {
            ask.app = None;
            self.apps[app].ask = None;
            self.apps.close_if_empty(app, &mut self.usages);
        }
        if was_open && !ask.is_open() {
            self.log_waiting_for(&ask.info.full_name());
        }
        self.workloads[id] = Workload::Ask(ask);
        self.log.push(Change::Workload(id));
        self.log.push(Change::App(app));
    }

    fn app_for(&mut self, id: WorkloadId, ask: &mut Ask) -> AppId {
        let info = &ask.info;
        let app = self.open_app(&info.namespace, &info.tenancy);
        self.apps[app].ask = Some((info.created, id));
        *ask.app.insert(app)
    }

    fn count_wanted(&mut self, app: AppId, ask: &Ask, sign: Sign) {
        let app = &self.apps[app];
        self.usages
            .enter_pending(app.queue, &app.user, &ask.shape, ask.wanted(), sign);
    }

    fn add_empty_slot(
        &mut self,
        id: WorkloadId,
        ask: &mut Ask,
        partition: PartitionId,
        node: Option<NodeId>,
        until: Option<Time>,
    ) {
        let slot = self.allocate(&Allocation {
            shape: ask.shape.clone(),
            pod: None,
            slot: Some(Slot {
                ask: id,
                size: ask.shape.clone(),
            }),
            node,
            load: Load::Planned,
            partition,
            payer: ask.app.map(|app| self.payer(app, &ask.info.tenancy)),
            terminating: false,
            since: self.now,
            expires: Some(until.unwrap_or(self.now + ask.info.hold_for)),
        });
        ask.empty.insert(slot);
        self.asks.unmatched.insert(ask.info.full_name());
        self.log.push(Change::EmptySlot(id));
    }

    /// The pod goes on running, charged for its own size.
    fn take_out_of_slot(&mut self, own: AllocationId) {
        let allocation = Allocation {
            slot: None,
            ..self.allocations[own].clone()
        };
        if let Some(pod) = allocation.pod {
            self.change_pod(pod, |state| state.amend(own, &allocation));
        }
    }

    /// Whether the pods that wait for an ask still have to may be different now.
    fn log_waiting_for(&mut self, name: &FullName) {
        for pod in self.asks.waiting.get(name).into_iter().flatten() {
            let pod = &self.pods[*pod];
            if pod.state == PodState::Waiting
                && let Some(workload) = pod.workload
            {
                self.log.push(Change::Workload(workload));
            }
        }
    }
}
