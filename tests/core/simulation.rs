//! The simulated cluster, with short ways to drive it and to ask about it.

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use yarnq::{
    Name,
    nodes::{NodeSpec, Requirement, Term},
    resources::Amounts,
    scheduler::{
        AskInfo, AskState, Cause, PodInfo, PodUid, Readiness, Reason, Role, Stage, Tenancy, Volume,
    },
    simulate::{Cluster, Ending, Pod, PodTemplate, Setup},
};

use crate::{filters, fixtures::*};

pub const TICK: Duration = Duration::from_millis(500);
const GRACE: Duration = Duration::from_secs(5);

pub struct Simulation(Cluster);

pub fn tenancy(pod: &Pod) -> &Tenancy {
    pod.tenancy().unwrap()
}

/// Doing things.
impl Simulation {
    pub fn new(
        seed: u64,
        nodes: impl IntoIterator<Item = NodeSpec>,
        queues: &[(&str, &str)],
    ) -> Self {
        let queues = queues
            .iter()
            .map(|(name, spec)| ((*name).into(), queue(name, spec)));
        let setup = Setup {
            nodes: nodes.into_iter().collect(),
            queues: queues.collect(),
            ..Setup::default()
        };
        let mut cluster = Cluster::new(setup, seed);
        cluster.grace = GRACE;
        cluster.faults.extra_filter = Some(filters::allow);
        Simulation(cluster)
    }

    pub fn set_queue(&mut self, name: &str, spec: &str) {
        self.0.set_queue(name, Some(queue(name, spec)));
    }

    pub fn delete_queue(&mut self, name: &str) {
        self.0.set_queue(name, None);
    }

    /// A volume that only the nodes with this label reach.
    pub fn bind_volume(&mut self, claim: &str, key: &str, value: &str) {
        let term = Term::by_labels(vec![Requirement::one_of(key, [value])]);
        let volume = Volume {
            reach: vec![vec![term]],
            ..Volume::default()
        };
        self.set_volume(&("".into(), claim.into()), volume);
    }

    pub fn set_readiness(&mut self, claim: &str, readiness: Readiness) {
        let volume = Volume {
            readiness,
            ..Volume::default()
        };
        self.set_volume(&("".into(), claim.into()), volume);
    }

    pub fn submit(&mut self, job: &Job) -> PodUid {
        self.0.submit(&Arc::new(PodTemplate {
            info: job.template(),
            runs_for: job.runs_for,
            job: 0,
        }))
    }

    pub fn submit_many(&mut self, count: usize, job: &Job) -> Vec<PodUid> {
        (0..count).map(|_| self.submit(job)).collect()
    }

    /// Puts a pod that is in no queue straight on a node.
    pub fn place_unmanaged(&mut self, role: Role, request: &str, node: &str) -> PodUid {
        let stage = Stage::Bound {
            node: node.into(),
            since: None,
        };
        let info = PodInfo {
            role,
            stage,
            ..job("", request).template()
        };
        self.0.submit(&Arc::new(PodTemplate {
            info,
            ..PodTemplate::default()
        }))
    }

    /// Creates an ask for slots of the job's size. An empty one is held for a minute.
    pub fn ask(&mut self, name: &str, job: &Job, count: usize, min_count: usize) {
        let Job {
            tenancy, demand, ..
        } = job.clone().app(name);
        let ask = AskInfo {
            uid: self.random.u128(..),
            namespace: "".into(),
            name: name.into(),
            created: self.now(),
            demand,
            tenancy,
            count,
            min_count,
            hold_for: Duration::from_mins(1),
            recorded: AskState::default(),
        };
        self.create_ask(ask);
    }

    pub fn release_ask(&mut self, name: &str) {
        self.delete_ask(&("".into(), name.into()));
    }

    pub fn step(&mut self) {
        let until = self.now() + TICK;
        self.run_until(until);
    }

    pub fn run(&mut self, seconds: u64) {
        let until = self.now() + Duration::from_secs(seconds);
        self.run_until(until);
    }
}

/// Asking. All but the first three go by the store, and not by the core.
impl Simulation {
    pub fn reason(&self, uid: PodUid) -> Option<Reason> {
        let explanation = self.core.explain(self.core.find_pod(uid)?)?;
        Some(explanation.reason)
    }

    pub fn cause(&self, uid: PodUid) -> Cause {
        self.reason(uid).unwrap().cause
    }

    /// What root is charged.
    pub fn used(&self) -> Amounts {
        self.core.usages().used_in("root")
    }

    /// A pod that waits although it could start.
    pub fn overlooked(&self) -> Option<PodUid> {
        let mut waiting = self.pods().filter(|pod| pod.info.is_gated());
        let could_start = |pod: &&Pod| {
            let reason = self.reason(pod.info.uid);
            reason.is_some_and(|reason| reason.cause == Cause::Starting)
        };
        waiting.find(could_start).map(|pod| pod.info.uid)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.store().pods.values()
    }

    pub fn pod(&self, uid: PodUid) -> &Pod {
        &self.store().pods[&uid]
    }

    pub fn is_gated(&self, uid: PodUid) -> bool {
        self.pod(uid).info.is_gated()
    }

    pub fn is_bound(&self, uid: PodUid) -> bool {
        let pod = self.store().pods.get(&uid);
        pod.is_some_and(|pod| pod.info.node().is_some())
    }

    pub fn are_bound(&self, uids: &[PodUid]) -> bool {
        uids.iter().all(|uid| self.is_bound(*uid))
    }

    pub fn node_of(&self, uid: PodUid) -> &str {
        self.pod(uid).info.node().unwrap()
    }

    pub fn nodes_of(&self, uids: &[PodUid]) -> BTreeSet<&str> {
        uids.iter().map(|uid| self.node_of(*uid)).collect()
    }

    /// What the released pods that `pick` picks ask for.
    pub fn held(&self, pick: impl Fn(&Tenancy) -> bool) -> Amounts {
        let mut held = Amounts::default();
        for pod in self.pods() {
            if !pod.info.is_gated() && pod.tenancy().is_some_and(&pick) {
                held += &pod.info.demand.request;
            }
        }
        held
    }

    pub fn finished(&self) -> impl Iterator<Item = &Pod> {
        let ended = self.ended.iter();
        ended.filter(|pod| pod.ending == Ending::Finished)
    }

    /// The pods that were evicted, whether or not they are gone yet.
    pub fn evicted(&self) -> Vec<PodUid> {
        let all = self.ended.iter().chain(self.pods());
        let evicted = all.filter(|pod| pod.ending == Ending::Evicted);
        evicted.map(|pod| pod.info.uid).collect()
    }

    /// Gangs of which some members are bound and others, though they exist, are not.
    pub fn split_gangs(&self) -> BTreeSet<Name> {
        let with_a_member = |bound: bool| -> BTreeSet<Name> {
            let live = self.pods().filter(|pod| pod.info.gone_by.is_none());
            let members = live.filter(|pod| pod.info.node().is_some() == bound);
            let gangs = members.filter_map(|pod| pod.tenancy()?.gang.as_ref());
            gangs.map(|gang| gang.name.clone()).collect()
        };
        &with_a_member(true) & &with_a_member(false)
    }
}

impl Deref for Simulation {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl DerefMut for Simulation {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.0
    }
}
