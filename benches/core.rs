//! The core's cost per event at Kubernetes' largest size, and at a tenth of that.

#![allow(
    clippy::unwrap_used,
    reason = "a benchmark may stop at anything unexpected"
)]

#[path = "../tests/core/fixtures.rs"]
mod fixtures;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fixtures::{Job, job, labelled, node, set_queue};
use yarnq::{
    nodes::{Health, NodeSpec},
    scheduler::{Action, Nomination, PodUid, Scheduler, Stage},
};

const ROUNDS: usize = 10_000;
const GANG: usize = 8;
const SIZES: [&str; 3] = ["cpu=1 memory=2Gi", "cpu=2 memory=8Gi", "cpu=3 memory=4Gi"];
const RELEASE: &str = "a release";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Workload {
    /// Pods of a few sizes.
    Plain,
    /// A thousand sizes, and selectors for fifty zones.
    Varied,
    Gangs,
    /// Queues claim their guarantees from others that have borrowed all.
    Preemption,
    /// Plain, behind as many pods again that cannot start.
    Stuck,
}

/// `tenths` of 5,000 nodes, 2,000 queues, 1,000 users and 150,000 pods, half of them waiting.
struct Cluster {
    core: Scheduler,
    workload: Workload,
    tenths: usize,
    random: fastrand::Rng,
    running: Vec<PodUid>,
    serial: PodUid,
    times: BTreeMap<&'static str, Timing>,
}

#[derive(Default)]
struct Timing {
    count: u32,
    total: Duration,
    longest: Duration,
}

impl Cluster {
    fn new(workload: Workload, tenths: usize) -> Self {
        let mut cluster = Cluster {
            core: Scheduler::default(),
            workload,
            tenths,
            random: fastrand::Rng::with_seed(1),
            running: Vec::new(),
            serial: 0,
            times: BTreeMap::new(),
        };
        let leaves = 200 * tenths;
        let pods = 15_000 * tenths;
        for index in 0..500 * tenths {
            cluster.core.update_node(numbered_node(index));
        }
        for index in 0..leaves {
            let spec = ["users: {minimumPercent: 25}", "ordering: Fair"][index % 2];
            set_queue(&mut cluster.core, &format!("root.p{}", index / 50), "");
            set_queue(&mut cluster.core, &leaf(index), spec);
        }
        cluster.core.lead();
        let borrowers = match workload {
            Workload::Preemption => leaves / 2,
            _ => leaves,
        };
        while cluster.core.pods().len() < pods {
            cluster.submit(borrowers);
        }
        cluster.release();
        if workload == Workload::Preemption {
            let reclaim = "preemption: {reclaim: Enabled, after: 0s, minRunTime: 0s}";
            set_queue(&mut cluster.core, "root", reclaim);
        }
        if workload == Workload::Stuck {
            for index in 0..pods {
                let request = format!("cpu=1 memory={}Mi", index % 500 + 1);
                cluster.add(&job(&leaf(index % leaves), &request).on("zone", "gone"));
            }
        }
        cluster.release();
        cluster.times.clear();
        cluster
    }

    /// Adds to the time that is spent on `what`, without counting one more of it.
    fn spend<T>(&mut self, what: &'static str, work: impl FnOnce(&mut Scheduler) -> T) -> T {
        let started = Instant::now();
        let output = work(&mut self.core);
        let took = started.elapsed();
        let timing = self.times.entry(what).or_default();
        timing.total += took;
        timing.longest = timing.longest.max(took);
        output
    }

    fn timed<T>(&mut self, what: &'static str, work: impl FnOnce(&mut Scheduler) -> T) -> T {
        self.times.entry(what).or_default().count += 1;
        self.spend(what, work)
    }

    fn add(&mut self, job: &Job) {
        self.serial += 1;
        let pod = job.pod(self.serial, self.core.now());
        self.timed("a new pod", |core| core.update_pod(pod));
    }

    /// One pod or gang, to one of the first `leaves` queues.
    fn submit(&mut self, leaves: usize) {
        let index = fastrand::usize(..leaves);
        let queue = leaf(index);
        let job = match self.workload {
            Workload::Varied => {
                let size = self.random.usize(..1000);
                let request = format!("cpu={}m memory={}Gi", 1500 + size, 1 + size % 8);
                job(&queue, &request).on("zone", &format!("z{}", self.random.u8(..50)))
            }
            Workload::Gangs => job(&queue, "cpu=2 memory=4Gi").gang(&self.serial.to_string(), GANG),
            _ => job(&queue, SIZES[self.random.usize(..3)]),
        };
        // Each user works in two queues.
        let job = job.user(&format!("u{}", index / 10 * 5 + self.random.usize(..5)));
        let verdict = self.timed("a verdict", |core| core.admit(&job.request()));
        verdict.unwrap();
        for _ in 0..job.gang_size() {
            self.add(&job);
        }
    }

    /// Lets the core decide, and reports each write as landed, each released pod as bound and each
    /// victim as gone. Nominations, and passes that release nothing, are part of what a release
    /// costs.
    fn release(&mut self) {
        loop {
            let decisions = self.spend(RELEASE, |core| core.advance(usize::MAX));
            let has_more = decisions.next_deadline == Some(self.core.now());
            if decisions.actions.is_empty() && !has_more {
                return;
            }
            for action in decisions.actions {
                match action {
                    Action::Nominate(nomination) => self.nominate(nomination),
                    Action::Release(release) => self.bind(release.target.pod.uid),
                    Action::Evict { victims, .. } => {
                        for victim in victims {
                            self.timed("an evicted pod's end", |core| core.remove_pod(victim.uid));
                        }
                    }
                    Action::Delete { .. } | Action::Report { .. } => {}
                }
            }
        }
    }

    fn nominate(&mut self, nomination: Nomination) {
        let Some(pod) = self.core.find_pod(nomination.target.pod.uid) else {
            return;
        };
        let mut info = pod.info.clone();
        info.revision = "nominated".into();
        info.nominated = nomination.node;
        self.spend(RELEASE, |core| core.update_pod(info));
    }

    fn bind(&mut self, uid: PodUid) {
        let Some(pod) = self.core.find_pod(uid) else {
            return;
        };
        let allocation = self.core.allocation(pod.state.allocation().unwrap());
        let node = &self.core.nodes()[allocation.unwrap().node.unwrap()];
        let mut info = pod.info.clone();
        info.revision = "bound".into();
        info.stage = Stage::Bound {
            node: node.spec.name.clone(),
            since: None,
        };
        self.times.entry(RELEASE).or_default().count += 1;
        self.timed("a binding", |core| core.update_pod(info));
        self.running.push(uid);
    }

    fn tick(&mut self) {
        let now = self.core.now() + Duration::from_millis(1);
        self.core.set_time(now);
    }

    fn churn_pods(&mut self) {
        for round in 0..ROUNDS {
            self.tick();
            let index = self.random.usize(..self.running.len());
            let ended = self.running.swap_remove(index);
            self.timed("a pod's end", |core| core.remove_pod(ended));
            if self.workload != Workload::Gangs || round % GANG == 0 {
                self.submit(200 * self.tenths);
            }
            self.release();
        }
    }

    /// The planner follows a change in the next pass, so that pass is timed with it.
    fn churn_settings(&mut self) {
        for round in 0..ROUNDS {
            self.tick();
            let health = [Health::Cordoned, Health::Ready][round % 2];
            let node = numbered_node(round / 2 % (500 * self.tenths));
            self.timed("a node's change", |core| {
                core.update_node(NodeSpec { health, ..node });
                core.advance(0)
            });
        }
        for round in 0..50 {
            self.timed("a queue's edit", |core| {
                set_queue(core, &leaf(round), "capacity: {default: 2w}");
                core.advance(0)
            });
        }
    }
}

impl Timing {
    fn mean(&self) -> Duration {
        self.total / self.count
    }
}

fn numbered_node(index: usize) -> NodeSpec {
    labelled(
        node(&format!("n{index}"), "cpu=30 memory=256Gi"),
        "zone",
        &format!("z{}", index % 50),
    )
}

fn leaf(index: usize) -> String {
    format!("root.p{}.q{index}", index / 50)
}

fn main() {
    println!(
        "| Workload | Event | A tenth | Full size | Ratio | Longest at full size |\n|---|---|---|---|---|---|"
    );
    let only = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    for workload in [
        Workload::Plain,
        Workload::Varied,
        Workload::Gangs,
        Workload::Preemption,
        Workload::Stuck,
    ] {
        if only
            .as_ref()
            .is_some_and(|only| *only != format!("{workload:?}"))
        {
            continue;
        }
        fastrand::seed(1);
        let [small, large] = [1, 10].map(|tenths| {
            let mut cluster = Cluster::new(workload, tenths);
            cluster.churn_pods();
            if workload == Workload::Plain {
                cluster.churn_settings();
            }
            cluster.times
        });
        for (what, timing) in large {
            let tenth = small[what].mean();
            let mean = timing.mean();
            let ratio = mean.div_duration_f64(tenth);
            let longest = timing.longest;
            println!(
                "| {workload:?} | {what} | {tenth:.1?} | {mean:.1?} | {ratio:.1} | {longest:.1?} |"
            );
        }
    }
}
