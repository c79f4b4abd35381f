//! What the API server holds, and the watch that shows it to the core.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use crate::{
    Name,
    nodes::NodeSpec,
    queues::QueueSpec,
    resources::ResourceTypes,
    scheduler::{AskInfo, FullName, PodInfo, PodUid, Scheduler, Tenancy, Volume},
    time::Time,
};

#[derive(Default)]
pub struct Store {
    pub nodes: BTreeMap<Name, NodeSpec>,
    pub queues: BTreeMap<Name, QueueSpec>,
    pub types: ResourceTypes,
    pub volumes: BTreeMap<FullName, Volume>,
    pub asks: BTreeMap<FullName, AskInfo>,
    pub pods: BTreeMap<PodUid, Pod>,
}

/// What a controller makes a pod from, and its replacement if it is evicted.
#[derive(Clone, Default)]
pub struct PodTemplate {
    pub info: PodInfo,
    /// `None` runs until it is ended.
    pub runs_for: Option<Duration>,
    /// Which job of a trace it belongs to.
    pub job: usize,
}

#[derive(Clone)]
pub struct Pod {
    pub info: PodInfo,
    pub template: Arc<PodTemplate>,
    /// The node that kube-scheduler has chosen, from before the binding shows on the pod.
    pub assumed: Option<Name>,
    /// When it began its work, which in a gang is once enough members are bound.
    pub started: Option<Time>,
    pub ends: Option<Time>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Finished,
    Evicted,
    /// It is not replaced.
    Deleted,
}

/// Gives a core one object.
type Load<'a> = Box<dyn Fn(&mut Scheduler) + 'a>;

/// Changes to pods and asks, each with when the core will see it. They keep their order.
#[derive(Default)]
pub(super) struct Watch(VecDeque<(Time, Event)>);

pub(super) enum Event {
    Pod(PodInfo),
    PodGone(PodUid),
    Ask(Box<AskInfo>),
    AskGone(FullName),
}

impl Pod {
    pub fn tenancy(&self) -> Option<&Tenancy> {
        self.info.tenancy()
    }
}

impl Store {
    /// A new core that has been given every object. Their order must not matter, so it is random.
    pub fn load(&self, now: Time, random: &mut fastrand::Rng) -> Scheduler {
        let mut loads: Vec<Load> = Vec::new();
        for node in self.nodes.values() {
            loads.push(Box::new(|core| core.update_node(node.clone())));
        }
        for (name, spec) in &self.queues {
            loads.push(Box::new(|core| {
                core.set_queue(name, Some(Ok(spec.clone())));
            }));
        }
        for (name, declared) in &self.types.0 {
            loads.push(Box::new(|core| {
                core.set_resource_type(name, Some(declared.clone()));
            }));
        }
        for (claim, volume) in &self.volumes {
            loads.push(Box::new(|core| {
                core.set_volume(claim, Some(volume.clone()));
            }));
        }
        let mut core = Scheduler::default();
        core.set_time(now);
        random.shuffle(&mut loads);
        loads.drain(..).for_each(|load| load(&mut core));
        // The operator lists these two last as well, since they name partitions.
        core.settle();
        for ask in self.asks.values() {
            loads.push(Box::new(|core| core.update_ask(ask.clone())));
        }
        for pod in self.pods.values() {
            loads.push(Box::new(|core| core.update_pod(pod.info.clone())));
        }
        random.shuffle(&mut loads);
        loads.drain(..).for_each(|load| load(&mut core));
        core.settle();
        core
    }
}

impl Watch {
    pub fn push(&mut self, due: Time, event: Event) {
        let after = self.0.back().map_or(due, |(last, _)| *last);
        self.0.push_back((due.max(after), event));
    }

    pub fn next_due(&self) -> Option<Time> {
        self.0.front().map(|(due, _)| *due)
    }

    pub fn deliver_until(&mut self, limit: Time, core: &mut Scheduler) {
        while let Some((_, event)) = self.0.pop_front_if(|(due, _)| *due <= limit) {
            match event {
                Event::Pod(info) => core.update_pod(info),
                Event::PodGone(uid) => core.remove_pod(uid),
                Event::Ask(info) => core.update_ask(*info),
                Event::AskGone((namespace, name)) => core.remove_ask(&namespace, &name),
            }
        }
    }
}
