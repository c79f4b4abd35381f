//! A cluster in virtual time around the scheduler core.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{Setup, kube_scheduler::KubeScheduler};
use crate::{
    Map, Name,
    nodes::Constraint,
    queues::QueueSpec,
    scheduler::{Action, Demand, PodUid, Role, Scheduler, Stage, Tenancy, WorkSpec},
    time::Time,
};

const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct PodTemplate {
    pub namespace: Name,
    pub tenancy: Tenancy,
    pub demand: Arc<Demand>,
    pub runs_for: Option<Duration>,
    pub job: usize,
}

pub struct Pod {
    pub info: WorkSpec,
    pub template: Arc<PodTemplate>,
    pub started: Option<Time>,
    pub ends: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Finished,
    Evicted,
    Deleted,
}

pub struct Faults;

pub struct Cluster {
    pub core: Scheduler,
    pub ended: Vec<(Pod, Ending)>,
    setup: Setup,
    now: Time,
    random: fastrand::Rng,
    pods: BTreeMap<PodUid, Pod>,
    kube_scheduler: KubeScheduler,
    unbound: BTreeSet<PodUid>,
    assembling: Map<usize, Vec<PodUid>>,
    ends: BTreeSet<(Time, PodUid)>,
    endings: Map<PodUid, Ending>,
    watch: VecDeque<PodUid>,
    next_tick: Time,
    serial: u128,
}

impl Pod {
    pub fn node(&self) -> Option<&Name> {
        match &self.info.stage {
            Stage::Bound { node, .. } => Some(node),
            _ => None,
        }
    }

    pub fn nominated(&self) -> Option<&Name> {
        None
    }
}

impl Cluster {
    pub fn new(setup: Setup, seed: u64) -> Self {
        let mut core = Scheduler::default();
        for node in &setup.nodes {
            core.update_node(node.clone());
        }
        for (name, spec) in &setup.queues {
            core.set_queue(name, Some(Ok(spec.clone())));
        }
        for (name, declared) in &setup.types.0 {
            core.set_resource_type(name, Some(declared.clone()));
        }
        core.settle();
        core.lead();
        Cluster {
            core,
            ended: Vec::new(),
            setup,
            now: Time::default(),
            random: fastrand::Rng::with_seed(seed),
            pods: BTreeMap::new(),
            kube_scheduler: KubeScheduler::default(),
            unbound: BTreeSet::new(),
            assembling: Map::default(),
            ends: BTreeSet::new(),
            endings: Map::default(),
            watch: VecDeque::new(),
            next_tick: Time::default(),
            serial: 0,
        }
    }

    pub fn set_queue(&mut self, name: &str, spec: Option<QueueSpec>) {
        self.core.set_queue(name, spec.map(Ok));
        self.core.settle();
    }

    pub fn submit(&mut self, template: &Arc<PodTemplate>) {
        self.serial += 1;
        let info = WorkSpec {
            id: self.serial,
            namespace: template.namespace.clone(),
            created: self.now,
            demand: template.demand.clone(),
            role: Role::Queued(Box::new(template.tenancy.clone())),
            ..WorkSpec::default()
        };
        let pod = Pod {
            info,
            template: template.clone(),
            started: None,
            ends: None,
        };
        self.pods.insert(self.serial, pod);
        self.watch.push_back(self.serial);
        self.next_tick = self.now;
    }

    pub fn run_until(&mut self, limit: Time) {
        loop {
            let next_end = self.ends.first().map(|(end, _)| *end);
            let next = next_end.map_or(self.next_tick, |end| end.min(self.next_tick));
            if next >= limit {
                self.now = limit;
                return;
            }
            self.now = next;
            self.play_instant();
        }
    }

    pub fn run_to_end(&mut self) {
        while !self.ends.is_empty() || !self.watch.is_empty() {
            self.run_until(self.now + Duration::from_hours(1));
        }
    }

    fn play_instant(&mut self) {
        self.core.set_time(self.now);
        while let Some(&(_, uid)) = self.ends.first().filter(|(end, _)| *end <= self.now) {
            self.ends.pop_first();
            self.end(uid);
        }
        let eventful = !self.watch.is_empty();
        loop {
            while let Some(uid) = self.watch.pop_front() {
                match self.pods.get_mut(&uid) {
                    Some(pod) => {
                        self.serial += 1;
                        pod.info.revision = self.serial.to_string().into();
                        self.core.update(pod.info.clone());
                    }
                    None => self.core.remove(uid),
                }
            }
            for action in self.core.advance(usize::MAX) {
                self.apply(action);
            }
            self.bind_pods();
            if self.watch.is_empty() {
                break;
            }
        }
        self.next_tick = self.now + Duration::from_secs(if eventful { 1 } else { 60 });
    }

    fn end(&mut self, uid: PodUid) {
        let Some(pod) = self.pods.remove(&uid) else {
            return;
        };
        self.kube_scheduler.remove(&pod);
        self.unbound.remove(&uid);
        self.watch.push_back(uid);
        let ending = self.endings.remove(&uid).unwrap_or(Ending::Finished);
        self.ended.push((pod, ending));
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Release(release) => {
                let Some(pod) = self.pods.get_mut(&release.pod.id) else {
                    return;
                };
                if let Some(terms) = release.terms {
                    let demand = Arc::make_mut(&mut pod.info.demand);
                    demand.constraint = Constraint {
                        terms,
                        ..demand.constraint.clone()
                    };
                }
                pod.info.stage = Stage::Released {
                    partition: Some(release.partition),
                    steered: release.steered,
                    unschedulable: false,
                };
                self.unbound.insert(release.pod.id);
                self.watch.push_back(release.pod.id);
            }
            Action::Evict { victims, .. } => {
                for victim in victims {
                    self.terminate(victim.id, Ending::Evicted);
                }
            }
            Action::Delete { pod, job, .. } if job.is_some() => {
                self.terminate(pod.id, Ending::Deleted);
            }
            Action::Delete { pod, .. } => self.terminate(pod.id, Ending::Evicted),
            Action::Report(_) => {}
        }
    }

    fn terminate(&mut self, uid: PodUid, ending: Ending) {
        let Some(pod) = self.pods.get_mut(&uid) else {
            return;
        };
        let template = pod.template.clone();
        self.assembling.remove(&template.job);
        self.ends.remove(&(pod.ends.unwrap_or_default(), uid));
        self.endings.insert(uid, ending);
        pod.ends = Some(self.now + GRACE);
        pod.info.gone_by = pod.ends;
        if pod.node().is_some() {
            self.ends.insert((self.now + GRACE, uid));
            self.watch.push_back(uid);
        } else {
            self.end(uid);
        }
        if ending == Ending::Evicted {
            self.submit(&template);
        }
    }

    fn bind_pods(&mut self) {
        for uid in self.unbound.clone() {
            let pod = &self.pods[&uid];
            let nodes = &self.setup.nodes;
            let chosen = self
                .kube_scheduler
                .choose(pod, nodes, None, |_| true, &mut self.random);
            let Some(pod) = self.pods.get_mut(&uid) else {
                continue;
            };
            let Some(node) = chosen else {
                if let Stage::Released { unschedulable, .. } = &mut pod.info.stage
                    && !std::mem::replace(unschedulable, true)
                {
                    self.watch.push_back(uid);
                }
                continue;
            };
            pod.info.stage = Stage::Bound {
                node: node.name.clone(),
                since: Some(self.now),
            };
            self.kube_scheduler.add(pod);
            self.unbound.remove(&uid);
            self.watch.push_back(uid);
            let template = pod.template.clone();
            let members = self.assembling.entry(template.job).or_default();
            members.push(uid);
            if members.len() < template.tenancy.gang.as_ref().map_or(1, |gang| gang.size) {
                continue;
            }
            for member in self.assembling.remove(&template.job).unwrap_or_default() {
                let end = self.now + template.runs_for.unwrap_or_default();
                self.pods.entry(member).and_modify(|pod| {
                    pod.started = Some(self.now);
                    pod.ends = Some(end);
                });
                self.ends.insert((end, member));
            }
        }
    }
}
