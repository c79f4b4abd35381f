//! Pods in the store: how they are made, bound, run and ended, with all but the core's part in
//! that.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Cluster, Ending, Pod, PodTemplate,
    faults::{delay, happens},
    store::Event,
};
use crate::{
    Name,
    nodes::{Health, NodeSpec},
    scheduler::{Owner, PodUid, Role, Stage},
    time::Time,
};

/// Kubernetes' default. An evicted pod is taken to use all of it.
pub const GRACE: Duration = Duration::from_secs(30);

/// What falls due for pods.
#[derive(Default)]
pub(super) struct Agenda {
    timers: BTreeSet<(Time, Step, PodUid)>,
    /// Released pods that kube-scheduler has yet to try, and those that it has turned down.
    untried: BTreeSet<PodUid>,
    unschedulable: BTreeSet<PodUid>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    End,
    Bind,
}

impl Agenda {
    pub fn next_due(&self) -> Option<Time> {
        self.timers.first().map(|(due, ..)| *due)
    }

    pub fn has_untried(&self) -> bool {
        !self.untried.is_empty()
    }

    pub fn retry_unschedulable(&mut self) {
        self.untried.append(&mut self.unschedulable);
    }
}

impl Cluster {
    /// Creates a pod, which is gated unless its template is of one that is on a node already.
    pub fn submit(&mut self, template: &Arc<PodTemplate>) -> PodUid {
        self.serial += 1;
        let uid = PodUid::from(self.serial);
        let mut info = template.info.clone();
        info.uid = uid;
        info.name = smol_str::format_smolstr!("pod-{uid}");
        info.created = self.now;
        if let Role::Queued(tenancy) = &mut info.role {
            if tenancy.app.is_empty() {
                tenancy.app = info.name.clone();
            }
            // This is what the webhook does for a Job.
            let gang = &mut tenancy.gang;
            gang.take_if(|gang| self.gangs.is_partly_finished(&gang.name));
        }
        let pod = Pod {
            assumed: info.node().cloned(),
            info,
            template: template.clone(),
            started: None,
            ends: None,
            ending: Ending::Finished,
        };
        self.kube_scheduler.add(&pod);
        self.store.pods.insert(uid, pod);
        self.change_pod(uid, |_| {});
        uid
    }

    /// Begins a pod's grace period. If it is evicted and has an owner, its replacement comes at
    /// once.
    pub fn terminate(&mut self, uid: PodUid, ending: Ending) {
        let pod = self.store.pods.get_mut(&uid);
        let Some(pod) = pod.filter(|pod| pod.info.gone_by.is_none()) else {
            return;
        };
        pod.ending = ending;
        let template = pod.template.clone();
        let has_owner = pod.tenancy().is_some_and(|own| own.owner != Owner::Nobody);
        if pod.info.node().is_some() {
            self.gangs.leave(pod);
            let gone_by = self.now + self.grace;
            self.set_end(uid, gone_by);
            self.change_pod(uid, |pod| pod.info.gone_by = Some(gone_by));
        } else {
            self.end(uid);
        }
        if ending == Ending::Evicted && has_owner {
            self.submit(&template);
        }
    }

    /// Takes a pod out of the store at once.
    pub fn end(&mut self, uid: PodUid) {
        let Some(mut pod) = self.store.pods.remove(&uid) else {
            return;
        };
        if let Some(ends) = pod.ends.replace(self.now) {
            self.agenda.timers.remove(&(ends, Step::End, uid));
        }
        if pod.info.node().is_some() && pod.info.gone_by.is_none() {
            self.gangs.leave(&pod);
        }
        self.kube_scheduler.remove(&pod);
        self.agenda.retry_unschedulable();
        self.show(Event::PodGone(uid));
        self.ended.push(pod);
    }

    /// Gives the pod a new version.
    pub(super) fn change_pod(&mut self, uid: PodUid, change: impl FnOnce(&mut Pod)) {
        self.change_unseen(uid, change);
        let Some(pod) = self.store.pods.get_mut(&uid) else {
            return;
        };
        self.serial += 1;
        pod.info.revision = smol_str::format_smolstr!("{}", self.serial);
        if let Stage::Released { unschedulable, .. } = pod.info.stage
            && !unschedulable
        {
            self.agenda.untried.insert(uid);
        }
        let info = pod.info.clone();
        self.show(Event::Pod(info));
    }

    /// Plays kube-scheduler for the pods that it has yet to try.
    pub(super) fn schedule_pods(&mut self) {
        let mut untried = Vec::from_iter(std::mem::take(&mut self.agenda.untried));
        self.random.shuffle(&mut untried);
        for uid in untried {
            let Some(pod) = self.store.pods.get(&uid) else {
                continue;
            };
            if pod.assumed.is_some() || pod.info.demand.other_scheduler {
                continue;
            }
            let is_contrary = happens(self.faults.contrary_bindings, &mut self.random);
            let filter = self.faults.extra_filter;
            let allows =
                |node: &NodeSpec| filter.is_none_or(|allows| allows(&self.store, pod, node));
            let nodes = &self.store.nodes;
            let scheduler = &mut self.kube_scheduler;
            match scheduler.choose(pod, nodes, is_contrary, allows, &mut self.random) {
                Some(node) => self.assume(uid, node),
                None => self.turn_down(uid),
            }
        }
    }

    /// Plays the kubelets, and completes bindings.
    pub(super) fn pass_timers(&mut self) {
        while let Some(&(due, step, uid)) = self.agenda.timers.first()
            && due <= self.now
        {
            self.agenda.timers.pop_first();
            match step {
                Step::Bind => self.bind(uid),
                // Only its kubelet can say that a pod has ended.
                Step::End if self.is_on_lost_node(uid) => self.set_end(uid, self.now + GRACE),
                Step::End => self.end(uid),
            }
        }
    }

    fn change_unseen(&mut self, uid: PodUid, change: impl FnOnce(&mut Pod)) {
        if let Some(pod) = self.store.pods.get_mut(&uid) {
            self.kube_scheduler.remove(pod);
            change(pod);
            self.kube_scheduler.add(pod);
        }
    }

    fn assume(&mut self, uid: PodUid, node: Name) {
        self.change_unseen(uid, |pod| pod.assumed = Some(node));
        let due = self.now + delay(self.faults.binding_time, &mut self.random);
        self.agenda.timers.insert((due, Step::Bind, uid));
        self.agenda.retry_unschedulable();
    }

    fn turn_down(&mut self, uid: PodUid) {
        self.agenda.unschedulable.insert(uid);
        let mut stage = self.store.pods[&uid].info.stage.clone();
        if let Stage::Released { unschedulable, .. } = &mut stage
            && !*unschedulable
        {
            *unschedulable = true;
            self.change_pod(uid, |pod| pod.info.stage = stage);
        }
    }

    fn bind(&mut self, uid: PodUid) {
        let pod = self.store.pods.get(&uid);
        let Some(node) = pod.and_then(|pod| pod.assumed.clone()) else {
            return;
        };
        let since = Some(self.now);
        self.change_pod(uid, |pod| {
            pod.info.stage = Stage::Bound { node, since };
            pod.info.demand = Arc::new(pod.info.demand.as_ref().clone().once_bound());
        });
        for member in self.gangs.bind(&self.store.pods[&uid]) {
            let Some(pod) = self.store.pods.get_mut(&member) else {
                continue;
            };
            pod.started = Some(self.now);
            if let Some(span) = pod.template.runs_for {
                self.set_end(member, self.now + span);
            }
        }
    }

    fn set_end(&mut self, uid: PodUid, ends: Time) {
        let pod = self.store.pods.get_mut(&uid);
        if let Some(before) = pod.and_then(|pod| pod.ends.replace(ends)) {
            self.agenda.timers.remove(&(before, Step::End, uid));
        }
        self.agenda.timers.insert((ends, Step::End, uid));
    }

    fn is_on_lost_node(&self, uid: PodUid) -> bool {
        let pod = self.store.pods.get(&uid);
        let node = pod.and_then(|pod| self.store.nodes.get(pod.info.node()?));
        node.is_some_and(|node| node.health == Health::NotReady)
    }
}
