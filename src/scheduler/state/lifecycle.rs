//! A pod from its first sight to its end: how its object, and the leader's decisions, move it from
//! state to state.

use std::sync::Arc;

use super::{
    Allocation, AllocationId, Change, Claims, Demand, FullName, Hold, Pod, PodId, PodInfo,
    PodState, PodUid, Shape, Sign, State, Volume, Workload, WorkloadId, claims::Use, gang::GangKey,
    shape::Context,
};
use crate::{
    Name,
    nodes::{Labels, NodeId, PartitionId},
};

/// Where an admitted pod is to go.
#[derive(Clone, Copy)]
pub struct Start {
    pub pod: PodId,
    pub node: Option<NodeId>,
    /// The empty slot that it takes the place of.
    pub slot: Option<AllocationId>,
}

impl State {
    /// Records a pod as it is now. Pods that have ended go to [`Self::remove_pod`].
    pub fn update_pod(&mut self, info: PodInfo) {
        match self.pod_id(info.uid) {
            Some(id) => self.revise(id, info),
            None => self.insert(info, false),
        }
        self.refresh_stale();
    }

    pub fn remove_pod(&mut self, uid: PodUid) {
        if let Some(id) = self.pod_id(uid) {
            self.remove(id, true);
            self.refresh_stale();
        }
    }

    /// `None` is a claim that does not exist.
    pub fn set_volume(&mut self, claim: &FullName, volume: Option<Volume>) {
        let users = self.claims.set_volume(claim, volume);
        self.stale_pods.extend(users);
    }

    pub fn set_namespace(&mut self, name: &Name, labels: Option<Labels>) {
        if self.selectors.set_namespace(name, labels) {
            let pods = self.pods.iter();
            let inside = pods.filter(|(_, pod)| pod.info.namespace == *name);
            self.stale_pods.extend(inside.map(|(id, _)| id));
        }
    }

    /// Charges waiting pods, whose gates the caller goes on to lift.
    pub fn start_pods(&mut self, partition: PartitionId, starts: &[Start]) {
        for start in starts {
            self.change_pod(start.pod, |state| {
                let allocation = Allocation {
                    node: start.node,
                    partition,
                    ..state.new_allocation(start.pod)
                };
                let own = state.allocate(&allocation);
                state.pods[start.pod].state = PodState::Releasing(own);
                if let Some(slot) = start.slot {
                    state.fill_slot(slot, own);
                }
            });
        }
        self.refresh_stale();
    }

    /// Refunds a pod whose gate is still there, and puts it back in line or under `hold`. It also
    /// ends a hold of that kind. No write of its release may still be able to land.
    pub fn take_back(&mut self, id: PodId, hold: Option<Hold>) {
        let revocable =
            |pod: &Pod| matches!(pod.state, PodState::Releasing(_)) || pod.state.is_held_back();
        if self.pod(id).is_some_and(revocable) {
            self.change_pod(id, |state| {
                state.free(id);
                if let Some(hold) = hold {
                    state.pods[id].state = PodState::Held(Box::new(hold));
                }
            });
            self.stale_pods.insert(id);
            self.refresh_stale();
        }
    }

    /// Records that we have asked for a pod to go, or that it is staying after all.
    pub fn set_evicting(&mut self, id: PodId, evicting: bool) {
        if self.pod(id).is_some_and(|pod| pod.evicting != evicting) {
            self.refresh(id, |pod| pod.evicting = evicting);
            self.refresh_stale();
        }
    }

    /// Forgets every decision that no object shows to have taken effect.
    pub fn forget_decisions(&mut self) {
        for id in Vec::from_iter(self.pods.keys()) {
            self.take_back(id, None);
            self.set_evicting(id, false);
        }
        self.reload_asks(true);
    }

    /// The shape of a pod that does not exist yet. It has no rules about the pods that its
    /// selectors pick.
    pub fn shape_of_request(
        &self,
        namespace: &str,
        demand: &Arc<Demand>,
        claims: Option<&Claims>,
    ) -> Shape {
        let mut context = Context::default();
        if let Some(claims) = claims {
            self.claims
                .describe(None, &namespace.into(), claims, &mut context);
        }
        Shape::new(demand, &context, self.types(), None)
    }

    /// The first volume for which a pod with these claims would be held.
    pub fn volume_hold(&self, namespace: &str, claims: &Claims) -> Option<Hold> {
        self.claims.hold(&namespace.into(), claims)
    }

    /// Whether its scheduler has chosen a node for it, and waits for a volume to be made there.
    pub fn is_provisioning(&self, pod: &Pod) -> bool {
        self.claims.is_provisioning(&pod.info)
    }

    pub(super) fn intern(&mut self, demand: &Arc<Demand>, context: Context) -> Shape {
        let types = &self.settings.types;
        self.shapes.intern(demand, context, types, &self.selectors)
    }

    pub(super) fn refresh_stale(&mut self) {
        loop {
            if let Some(id) = self.stale_pods.pop_first() {
                if self.pods.contains_key(id) {
                    self.refresh(id, |_| {});
                }
            } else if let Some(ask) = self.asks.unmatched.pop_first() {
                self.match_slotless(&ask);
            } else {
                return;
            }
        }
    }

    /// Takes the pod out of every count that depends on its state, runs `change`, and enters it
    /// again.
    pub(super) fn change_pod(&mut self, id: PodId, change: impl FnOnce(&mut State)) {
        self.enroll(id, Sign::Minus);
        change(self);
        self.enroll(id, Sign::Plus);
        self.announce(id, false);
    }

    fn insert(&mut self, mut info: PodInfo, evicting: bool) {
        let tenancy = info.tenancy();
        let app = tenancy.map(|tenancy| self.open_app(&info.namespace, tenancy));
        let gang = tenancy.and_then(|tenancy| GangKey::of(&info.namespace, tenancy));
        let shape = self.shapes.blank.clone();
        let uid = info.uid;
        let id = self.pods.insert_with_key(|id| {
            self.selectors.add_pod(id, &mut info.labels);
            self.claims.enter_volumes(id, &info, Sign::Plus);
            Pod {
                info,
                state: PodState::Waiting,
                shape,
                app,
                workload: None,
                evicting,
            }
        });
        self.pods_by_uid.insert(uid, id);
        if let Some(app) = app {
            self.pods[id].workload = Some(self.join_workload(id, gang));
            let pod = &self.pods[id];
            let entry = (pod.info.created, id);
            self.apps[app].pods.enter(entry, Sign::Plus);
            if pod.is_driver() {
                self.apps[app].driver = Some(id);
            }
            self.log.push(Change::App(app));
        }
        self.derive(id);
        self.enroll(id, Sign::Plus);
        self.announce(id, false);
    }

    fn join_workload(&mut self, id: PodId, gang: Option<GangKey>) -> WorkloadId {
        let Some(key) = gang else {
            return self.workloads.insert(Workload::Pod(id));
        };
        let new_gang = || self.workloads.insert(Workload::Gang(Box::default()));
        let workload = *self.gangs.entry(key).or_insert_with(new_gang);
        if let Workload::Gang(gang) = &mut self.workloads[workload] {
            gang.members += 1;
        }
        workload
    }

    /// `ended` is false if the pod is about to be entered again, as after a move to another queue.
    fn remove(&mut self, id: PodId, ended: bool) {
        self.enroll(id, Sign::Minus);
        self.announce(id, ended);
        self.free(id);
        let Some(pod) = self.pods.remove(id) else {
            return;
        };
        self.pods_by_uid.remove(&pod.info.uid);
        self.selectors.remove_pod(id, &pod.info.labels);
        self.claims.enter_volumes(id, &pod.info, Sign::Minus);
        self.stale_pods.extend(self.claims.note_use(id, &pod, None));
        if let (Some(app), Some(workload)) = (pod.app, pod.workload) {
            self.leave_workload(workload, &pod.info);
            let entry = (pod.info.created, id);
            self.apps[app].pods.enter(entry, Sign::Minus);
            self.apps[app].driver.take_if(|driver| *driver == id);
            self.apps.close_if_empty(app, &mut self.usages);
            self.log.push(Change::Workload(workload));
            self.log.push(Change::App(app));
        }
    }

    fn leave_workload(&mut self, id: WorkloadId, info: &PodInfo) {
        if let Workload::Gang(gang) = &mut self.workloads[id] {
            gang.members -= 1;
            if gang.members > 0 {
                return;
            }
        }
        self.workloads.remove(id);
        let tenancy = info.tenancy();
        if let Some(key) = tenancy.and_then(|each| GangKey::of(&info.namespace, each)) {
            self.gangs.remove(&key);
        }
    }

    fn revise(&mut self, id: PodId, info: PodInfo) {
        let pod = &mut self.pods[id];
        let releasing = matches!(pod.state, PodState::Releasing(_));
        // Our write names this version, so it may land yet.
        if releasing && pod.info.revision == info.revision {
            return;
        }
        pod.info.revision = info.revision.clone();
        let old = &pod.info;
        if *old == info {
            if releasing || info.nominated.is_some() {
                self.log.push(Change::Pod(id));
            }
            return;
        }
        let is_same_tenant = old.role == info.role
            && old.namespace == info.namespace
            && old.created == info.created
            && old.claims == info.claims
            && old.demand.request == info.demand.request;
        let spoils_release =
            releasing && info.is_gated() && (old.stage != info.stage || old.demand != info.demand);
        if !is_same_tenant || spoils_release {
            let evicting = pod.evicting;
            self.remove(id, false);
            return self.insert(info, evicting);
        }
        let mut info = info;
        if old.labels == info.labels {
            info.labels = std::mem::take(&mut pod.info.labels);
        } else {
            self.selectors.remove_pod(id, &old.labels);
            self.selectors.add_pod(id, &mut info.labels);
        }
        self.follow_nomination(id, &info);
        self.refresh(id, |pod| pod.info = info);
    }

    /// When kube-scheduler evicts for a pod, it nominates the node that it is clearing, and the
    /// plan follows.
    fn follow_nomination(&mut self, id: PodId, info: &PodInfo) {
        let pod = &self.pods[id];
        let is_new = info.nominated != pod.info.nominated && !info.is_gated();
        if is_new
            && let Some(own) = pod.state.allocation()
            && let Some(node) = self.nominated_node(info)
        {
            self.replan(own, Some(node));
        }
    }

    fn refresh(&mut self, id: PodId, edit: impl FnOnce(&mut Pod)) {
        self.change_pod(id, |state| {
            edit(&mut state.pods[id]);
            state.derive(id);
        });
    }

    /// Gives the pod's room back, if it has any.
    pub(super) fn free(&mut self, id: PodId) {
        let pod = &mut self.pods[id];
        let evicted = pod.evicting;
        if let Some(own) = std::mem::replace(&mut pod.state, PodState::Waiting).allocation() {
            self.vacate_slot(own, evicted);
            self.deallocate(own);
        }
    }

    /// Enters the pod in, or takes it out of, the counts of its queue, application, gang and ask.
    fn enroll(&mut self, id: PodId, sign: Sign) {
        let pod = &self.pods[id];
        let (Some(app), Some(workload)) = (pod.app, pod.workload) else {
            return;
        };
        if let Workload::Gang(gang) = &mut self.workloads[workload] {
            gang.enter(id, pod, sign);
        } else if pod.is_waiting() && pod.is_driver() {
            sign.count(&mut self.apps[app].waiting_drivers);
            self.log.push(Change::App(app));
        }
        if pod.is_waiting() {
            let app = &self.apps[app];
            self.usages
                .enter_pending(app.queue, &app.user, &pod.shape, 1, sign);
            self.usages
                .upward(app.queue, |usage| sign.count(&mut usage.waiting_pods));
        }
        if pod.shape.ask.is_some() {
            let allocation = pod.state.allocation().map(|own| &self.allocations[own]);
            let has_slot = allocation.is_some_and(|own| own.slot.is_some());
            self.asks.enter(id, pod, has_slot, sign);
        }
        if pod.is_waiting() || matches!(self.workloads[workload], Workload::Gang(_)) {
            self.log.push(Change::Workload(workload));
        }
    }

    /// Tells the pod's gang, its shared claims and the log that it has changed, or has `ended`.
    fn announce(&mut self, id: PodId, ended: bool) {
        let pod = &self.pods[id];
        let mut claim_use = if pod.is_waiting() {
            Use::WaitingAlone
        } else {
            Use::Holding
        };
        if let Some(workload) = pod.workload
            && let Workload::Gang(gang) = &mut self.workloads[workload]
        {
            if gang.review(pod, ended) {
                let waiting = gang.waiting_pods();
                let claiming = waiting.filter(|id| self.pods[*id].info.claims.is_some());
                self.stale_pods.extend(claiming);
            }
            if pod.state == PodState::Waiting && !gang.has_started() {
                claim_use = Use::WaitingInGang(workload, pod.turn());
            }
        }
        let affected = self.claims.note_use(id, pod, Some(claim_use));
        self.stale_pods.extend(affected);
        self.log.push(Change::Pod(id));
    }
}
