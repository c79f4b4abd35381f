//! A cluster in virtual time around the scheduler core. It moves from one event to the next, so
//! idle time is free.
//!
//! The core sees only what a watch of the `store` shows it, and acts only through `writes`. In
//! between, `pods` plays kube-scheduler, the kubelets and the pods' controllers.

mod faults;
mod gangs;
pub(super) mod kube_scheduler;
mod pods;
mod store;
mod writes;

use std::{collections::BTreeMap, time::Duration};

pub use faults::Faults;
use store::Event;
pub use store::{Ending, Pod, PodTemplate, Store};

use super::Setup;
use crate::{
    nodes::NodeSpec,
    queues::QueueSpec,
    scheduler::{AskInfo, Cause, FullName, PodUid, Scheduler, Volume},
    time::Time,
};

/// With nothing running, no timer of the core's that could still start a job is longer.
const LONGEST_LULL: Duration = Duration::from_hours(24);

pub struct Cluster {
    pub core: Scheduler,
    pub faults: Faults,
    /// How long an evicted pod stays.
    pub grace: Duration,
    pub random: fastrand::Rng,
    /// The pods that have left the store, and the Events that were recorded on any.
    pub ended: Vec<Pod>,
    pub events: Vec<(PodUid, Cause)>,

    now: Time,
    /// Numbers pods, versions and writes.
    serial: u64,
    store: Store,
    watch: store::Watch,
    writes: BTreeMap<(Time, u64), writes::Write>,
    core_deadline: Option<Time>,
    kube_scheduler: kube_scheduler::KubeScheduler,
    agenda: pods::Agenda,
    gangs: gangs::Gangs,
}

impl Cluster {
    pub fn new(setup: Setup, seed: u64) -> Self {
        let by_name = |node: NodeSpec| (node.name.clone(), node);
        let store = Store {
            nodes: setup.nodes.into_iter().map(by_name).collect(),
            queues: setup.queues,
            types: setup.types,
            ..Store::default()
        };
        let mut cluster = Cluster {
            core: Scheduler::default(),
            faults: Faults::default(),
            grace: pods::GRACE,
            random: fastrand::Rng::with_seed(seed),
            ended: Vec::new(),
            events: Vec::new(),
            now: Time::default(),
            serial: 0,
            store,
            watch: store::Watch::default(),
            writes: BTreeMap::new(),
            core_deadline: None,
            kube_scheduler: kube_scheduler::KubeScheduler::default(),
            agenda: pods::Agenda::default(),
            gangs: gangs::Gangs::default(),
        };
        cluster.restart();
        cluster
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether the core has seen all that there is, and all its writes have landed.
    pub fn is_quiet(&self) -> bool {
        self.watch.next_due().is_none() && self.writes.is_empty()
    }

    /// Plays all that happens before `limit`.
    pub fn run_until(&mut self, limit: Time) {
        while let Some(next) = self.next_instant().filter(|next| *next < limit) {
            self.play(next);
        }
        self.now = self.now.max(limit);
        self.core.set_time(self.now);
    }

    /// Plays on until nothing runs and nothing more can start.
    pub fn run_to_end(&mut self) {
        let mut last_busy = self.now;
        while let Some(next) = self.next_instant() {
            if self.agenda.next_due().is_some() || !self.is_quiet() {
                last_busy = next;
            } else if next > last_busy + LONGEST_LULL {
                return;
            }
            self.play(next);
        }
    }

    /// Starts a new core from the store. Writes that were under way are lost.
    pub fn restart(&mut self) {
        self.core = self.store.load(self.now, &mut self.random);
        self.watch = store::Watch::default();
        self.take_over();
    }

    /// Makes the core lose the Lease, catch up, and win it again.
    pub fn step_down(&mut self) {
        self.core.step_down();
        self.watch.deliver_until(Time(u64::MAX), &mut self.core);
        self.take_over();
    }

    /// `None` deletes the queue.
    pub fn set_queue(&mut self, name: &str, spec: Option<QueueSpec>) {
        match &spec {
            Some(spec) => self.store.queues.insert(name.into(), spec.clone()),
            None => self.store.queues.remove(name),
        };
        self.tell_core(|core| core.set_queue(name, spec.map(Ok)));
    }

    pub fn set_node(&mut self, node: NodeSpec) {
        self.store.nodes.insert(node.name.clone(), node.clone());
        self.tell_core(|core| core.update_node(node));
    }

    /// Its pods go with it, and their owners replace them.
    pub fn remove_node(&mut self, name: &str) {
        self.store.nodes.remove(name);
        self.tell_core(|core| core.remove_node(name));
        let pods = self.store.pods.values();
        let on_it = pods.filter(|pod| pod.assumed.as_deref() == Some(name));
        for uid in Vec::from_iter(on_it.map(|pod| pod.info.uid)) {
            self.terminate(uid, Ending::Evicted);
            self.end(uid);
        }
    }

    pub fn set_volume(&mut self, claim: &FullName, volume: Volume) {
        self.store.volumes.insert(claim.clone(), volume.clone());
        self.tell_core(|core| core.set_volume(claim, Some(volume)));
    }

    pub fn create_ask(&mut self, ask: AskInfo) {
        self.store.asks.insert(ask.full_name(), ask.clone());
        self.show(Event::Ask(Box::new(ask)));
    }

    pub fn delete_ask(&mut self, name: &FullName) {
        self.store.asks.remove(name);
        self.show(Event::AskGone(name.clone()));
    }

    fn take_over(&mut self) {
        self.writes.clear();
        self.tell_core(Scheduler::lead);
    }

    /// Changes to anything but pods and asks reach the core at once.
    fn tell_core(&mut self, change: impl FnOnce(&mut Scheduler)) {
        change(&mut self.core);
        self.core.settle();
        self.core_deadline = Some(self.now);
        self.agenda.retry_unschedulable();
    }

    fn show(&mut self, event: Event) {
        let due = self.now + faults::delay(self.faults.lag, &mut self.random);
        self.watch.push(due, event);
    }

    fn next_instant(&self) -> Option<Time> {
        let times = [
            self.watch.next_due(),
            self.writes.keys().next().map(|(due, _)| *due),
            self.agenda.next_due(),
            self.agenda.has_untried().then_some(self.now),
            self.core_deadline,
        ];
        Some(times.into_iter().flatten().min()?.max(self.now))
    }

    /// Gives everyone one turn. What that sets off may fall on the same instant.
    fn play(&mut self, now: Time) {
        self.now = now;
        self.core.set_time(now);
        self.pass_timers();
        self.watch.deliver_until(now, &mut self.core);
        self.decide();
        self.land_writes();
        self.schedule_pods();
    }
}
