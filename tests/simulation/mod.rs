//! A cluster in virtual time around the scheduler core: a store of pods, a watch that lags, writes that are late or
//! lost, and a stand-in for kube-scheduler that knows nothing of the core's plans. Tests and benchmarks share it.

#![allow(dead_code, reason = "each test and benchmark uses a part")]

mod fixtures;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

pub use fixtures::*;
use yarnq::{
    Name,
    nodes::{Constraint, Health, NodeSpec, Operator, Requirement},
    resources::{Amounts, Ratio},
    scheduler::{Action, Cause, Demand, Outlook, PodInfo, PodUid, Release, Scheduler, Stage},
    time::Time,
};

pub const TICK: Duration = Duration::from_millis(500);
pub const GRACE: Duration = Duration::from_secs(5);

pub struct Simulation {
    pub core: Scheduler,
    pub now: Time,
    pub random: fastrand::Rng,
    pub pods: BTreeMap<PodUid, Pod>,
    pub nodes: BTreeMap<Name, NodeSpec>,
    pub queues: BTreeMap<String, String>,
    /// The most ticks by which a watch event or a write is late.
    pub lag: u32,
    /// Whether kube-scheduler packs nodes, rather than spreading over them as it does by default.
    pub packs: bool,
    pub finished: Vec<Pod>,
    pub evictions: Vec<Pod>,
    pub notices: Vec<(PodUid, Cause)>,
    loads: BTreeMap<Name, Amounts>,
    watch: VecDeque<(Time, PodUid, Option<PodInfo>)>,
    writes: Vec<(Time, Action)>,
    serial: u128,
}

#[derive(Clone)]
pub struct Pod {
    pub spec: PodInfo,
    pub job: Job,
    pub bound_at: Option<Time>,
    pub ends_at: Option<Time>,
    /// When its first incarnation was submitted.
    pub first_submitted: Time,
}

impl Simulation {
    pub fn new(
        seed: u64,
        nodes: impl IntoIterator<Item = NodeSpec>,
        queues: &[(&str, &str)],
    ) -> Self {
        let mut simulation = Simulation {
            core: Scheduler::default(),
            now: Time(1_000_000_000),
            random: fastrand::Rng::with_seed(seed),
            pods: BTreeMap::new(),
            nodes: nodes
                .into_iter()
                .map(|node| (node.name.clone(), node))
                .collect(),
            queues: queues
                .iter()
                .map(|(name, spec)| ((*name).into(), (*spec).into()))
                .collect(),
            lag: 0,
            packs: false,
            finished: Vec::new(),
            evictions: Vec::new(),
            notices: Vec::new(),
            loads: BTreeMap::new(),
            watch: VecDeque::new(),
            writes: Vec::new(),
            serial: 0,
        };
        simulation.restart();
        simulation
    }

    /// A new core, fed the stored objects in a random order. Writes that were under way are lost.
    pub fn restart(&mut self) {
        type Load<'a> = Box<dyn Fn(&mut Scheduler) + 'a>;
        let mut loads: Vec<Load> = Vec::new();
        loads.extend(
            self.nodes.values().map(|node| {
                Box::new(|core: &mut Scheduler| core.update_node(node.clone())) as Load
            }),
        );
        loads.extend(
            self.pods.values().map(|pod| {
                Box::new(|core: &mut Scheduler| core.update_pod(pod.spec.clone())) as Load
            }),
        );
        loads.extend(self.queues.iter().map(|(name, spec)| {
            Box::new(|core: &mut Scheduler| set_queue(core, name, spec)) as Load
        }));
        self.random.shuffle(&mut loads);
        let mut core = Scheduler::default();
        core.set_time(self.now);
        for load in loads {
            load(&mut core);
        }
        core.settle();
        core.lead();
        self.core = core;
        self.watch.clear();
        self.writes.clear();
    }

    pub fn set_queue(&mut self, name: &str, spec: &str) {
        self.queues.insert(name.into(), spec.into());
        set_queue(&mut self.core, name, spec);
    }

    pub fn set_node(&mut self, node: NodeSpec) {
        self.nodes.insert(node.name.clone(), node.clone());
        self.core.update_node(node);
    }

    pub fn submit(&mut self, job: &Job) -> PodUid {
        self.serial += 1;
        let (id, created) = (
            self.serial,
            Time(self.now.0 + u64::try_from(self.serial).unwrap() % 100_000),
        );
        let pod = Pod {
            spec: job.spec(id, created),
            job: job.clone(),
            bound_at: None,
            ends_at: None,
            first_submitted: self.now,
        };
        self.pods.insert(id, pod);
        self.changed(id);
        id
    }

    pub fn submit_many(&mut self, count: usize, job: &Job) -> Vec<PodUid> {
        (0..count).map(|_| self.submit(job)).collect()
    }

    /// Ends a pod at once.
    pub fn end(&mut self, id: PodUid) -> Pod {
        let pod = self.pods.remove(&id).unwrap();
        if let Stage::Bound { node, .. } = &pod.spec.stage {
            *self.loads.entry(node.clone()).or_default() -= &pod.spec.demand.request;
        }
        self.changed(id);
        pod
    }

    pub fn run(&mut self, seconds: u64) {
        (0..seconds * 2).for_each(|_| self.step());
    }

    pub fn step(&mut self) {
        self.now = self.now + TICK;
        self.core.set_time(self.now);
        // A gang gets nothing done without all of its members.
        let split = self.split_gangs();
        let stalled =
            |pod: &Pod| pod.spec.gone_by.is_none() && split.contains(&pod.job.tenancy.app);
        let over = self
            .pods
            .values()
            .filter(|pod| pod.ends_at.is_some_and(|end| end <= self.now) && !stalled(pod));
        for id in over.map(|pod| pod.spec.id).collect::<Vec<_>>() {
            let pod = self.end(id);
            if pod.spec.gone_by.is_none() {
                self.finished.push(pod);
            }
        }
        // Binding takes milliseconds, so several rounds fit in a tick.
        for _ in 0..20 {
            while let Some((_, id, spec)) = self.watch.pop_front_if(|(due, ..)| *due <= self.now) {
                match spec {
                    Some(spec) => self.core.update_pod(spec),
                    None => self.core.remove_pod(id),
                }
            }
            for action in self.core.advance(usize::MAX) {
                let due = self.later();
                self.writes.push((due, action));
            }
            let due: Vec<_> = self
                .writes
                .extract_if(.., |(due, _)| *due <= self.now)
                .collect();
            for (_, action) in due {
                self.apply(action);
            }
            self.bind_pods();
            if self.watch.front().is_none_or(|(due, ..)| *due > self.now) {
                break;
            }
        }
    }

    pub fn is_bound(&self, id: PodUid) -> bool {
        self.pods.get(&id).is_some_and(|pod| pod.bound_at.is_some())
    }

    pub fn cause(&self, id: PodUid) -> Cause {
        self.core.explain(id).unwrap().reason.cause
    }

    /// What the released pods that `pick` picks ask for, by the store and not by the core.
    pub fn held(&self, pick: impl Fn(&Job) -> bool) -> Amounts {
        let released = self
            .pods
            .values()
            .filter(|pod| !pod.spec.is_waiting() && pick(&pod.job));
        released.fold(Amounts::default(), |sum, pod| {
            sum.plus(&pod.spec.demand.request)
        })
    }

    pub fn is_quiet(&self) -> bool {
        self.watch.is_empty() && self.writes.is_empty()
    }

    fn later(&mut self) -> Time {
        self.now + TICK * self.random.u32(0..=self.lag)
    }

    fn changed(&mut self, id: PodUid) {
        self.serial += 1;
        let spec = self.pods.get_mut(&id).map(|pod| {
            pod.spec.revision = self.serial.to_string().into();
            pod.spec.clone()
        });
        let due = self
            .later()
            .max(self.watch.back().map_or(self.now, |(due, ..)| *due));
        self.watch.push_back((due, id, spec));
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Release(release) => self.release(release),
            Action::Evict { victims, .. } => victims
                .iter()
                .for_each(|victim| self.evict(victim.id, true)),
            Action::Delete { pod, reason, .. } => {
                self.notices.push((pod.id, reason.cause));
                self.evict(
                    pod.id,
                    !matches!(reason.cause, Cause::Killed | Cause::LifetimeExceeded),
                );
            }
            Action::Report(notice) => self.notices.push((notice.pod.id, notice.reason.cause)),
        }
    }

    fn release(&mut self, release: Release) {
        let id = release.pod.id;
        if self.core.outlook(&release) == Outlook::Overdrawn {
            return self.core.take_back(&release);
        }
        if self.lag > 0 && self.random.u8(0..10) == 0 && self.pods.contains_key(&id) {
            // Someone else writes to the pod first, so the patch's precondition fails.
            self.changed(id);
        }
        let Some(pod) = self
            .pods
            .get_mut(&id)
            .filter(|pod| pod.spec.revision == release.revision)
        else {
            return;
        };
        if let Some(terms) = release.terms {
            let constraint = Constraint {
                terms,
                ..pod.spec.demand.constraint.clone()
            };
            pod.spec.demand = Arc::new(Demand {
                constraint,
                ..Demand::clone(&pod.spec.demand)
            });
        }
        pod.spec.stage = Stage::Released {
            partition: Some(release.partition),
            steered: release.steered,
            unschedulable: false,
        };
        pod.spec.app_started = Some(release.app_started);
        self.changed(id);
    }

    fn evict(&mut self, id: PodUid, replace: bool) {
        let Some(pod) = self
            .pods
            .get_mut(&id)
            .filter(|pod| pod.spec.gone_by.is_none())
        else {
            return;
        };
        (pod.spec.gone_by, pod.ends_at) = (Some(self.now + GRACE), Some(self.now + GRACE));
        let pod = pod.clone();
        if pod.bound_at.is_some() {
            self.changed(id);
        } else {
            drop(self.end(id));
        }
        if replace {
            // As the webhook does for a Job: once some have succeeded, a whole gang may never exist again.
            let mut job = pod.job.clone();
            job.tenancy.gang.take_if(|_| {
                self.finished
                    .iter()
                    .any(|other| other.job.tenancy.app == job.tenancy.app)
            });
            let successor = self.submit(&job);
            self.pods
                .entry(successor)
                .and_modify(|successor| successor.first_submitted = pod.first_submitted);
        }
        self.evictions.push(pod);
    }

    fn bind_pods(&mut self) {
        let mut released: Vec<_> = self
            .pods
            .values()
            .filter(|pod| matches!(pod.spec.stage, Stage::Released { .. }))
            .map(|pod| pod.spec.id)
            .collect();
        self.random.shuffle(&mut released);
        for id in released {
            let (pod, nothing) = (&self.pods[&id], Amounts::default());
            let load = |node: &NodeSpec| {
                self.loads
                    .get(&node.name)
                    .unwrap_or(&nothing)
                    .plus(&pod.spec.demand.request)
            };
            let fitting = self.nodes.values().filter(|node| {
                !pod.job.unplaceable
                    && node.health == Health::Ready
                    && accepts(&pod.spec.demand.constraint, node)
                    && load(node).fits_in(&node.allocatable)
            });
            let fullness = |node: &&NodeSpec| Ratio::dominant(&load(node), &node.allocatable);
            let chosen = if self.packs {
                fitting.max_by_key(fullness)
            } else {
                fitting.min_by_key(fullness)
            }
            .map(|node| node.name.clone());
            let pod = self.pods.get_mut(&id).unwrap();
            match (chosen, &mut pod.spec.stage) {
                (Some(node), stage) => {
                    *self.loads.entry(node.clone()).or_default() += &pod.spec.demand.request;
                    *stage = Stage::Bound {
                        node,
                        since: Some(self.now),
                    };
                    (pod.bound_at, pod.ends_at) =
                        (Some(self.now), pod.job.runs_for.map(|span| self.now + span));
                }
                (None, Stage::Released { unschedulable, .. }) if !*unschedulable => {
                    *unschedulable = true
                }
                _ => continue,
            }
            self.changed(id);
        }
    }

    /// Gangs of which some members are bound and others, though they exist, are not.
    pub fn split_gangs(&self) -> BTreeSet<Name> {
        let members = |bound: bool| {
            let live = self
                .pods
                .values()
                .filter(move |pod| pod.spec.gone_by.is_none() && pod.bound_at.is_some() == bound);
            live.filter_map(|pod| Some(pod.job.tenancy.gang.as_ref()?.name.clone()))
                .collect::<BTreeSet<_>>()
        };
        &members(true) & &members(false)
    }
}

/// Written apart from the core's index, so that the one checks the other.
fn accepts(constraint: &Constraint, node: &NodeSpec) -> bool {
    let holds = |wanted: &Requirement, value: Option<&Name>| {
        value.is_some_and(|value| wanted.values.contains(value))
            == (wanted.operator == Operator::In)
    };
    let mut terms = constraint.terms.iter().map(|term| {
        term.match_expressions
            .iter()
            .all(|wanted| holds(wanted, node.labels.get(&wanted.key)))
            && term
                .match_fields
                .iter()
                .all(|wanted| holds(wanted, Some(&node.name)))
    });
    constraint
        .selector
        .iter()
        .all(|(key, value)| node.labels.get(key) == Some(value))
        && (constraint.terms.is_empty() || terms.any(|met| met))
}
