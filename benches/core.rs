//! The core's cost per event at Kubernetes' largest size, and at a tenth of that.

#![allow(
    clippy::unwrap_used,
    reason = "a benchmark may stop at anything unexpected"
)]

#[path = "../tests/simulation/mod.rs"]
mod simulation;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use simulation::{Job, job, labelled, node, set_queue};
use yarnq::{
    nodes::{Health, NodeSpec},
    scheduler::{Action, PodUid, Scheduler, Stage},
};

const ROUNDS: usize = 10_000;
const GANG: usize = 8;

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
    /// How often each thing happened, how long all took, and the longest.
    times: BTreeMap<&'static str, (u32, Duration, Duration)>,
}

impl Cluster {
    fn new(workload: Workload, tenths: usize) -> Self {
        let (core, random) = (Scheduler::default(), fastrand::Rng::with_seed(1));
        let mut cluster = Cluster {
            core,
            workload,
            tenths,
            random,
            running: Vec::new(),
            serial: 0,
            times: BTreeMap::new(),
        };
        (0..500 * tenths).for_each(|index| cluster.core.update_node(numbered_node(index)));
        for index in 0..200 * tenths {
            set_queue(&mut cluster.core, &format!("root.p{}", index / 50), "");
            set_queue(
                &mut cluster.core,
                &leaf(index),
                if index % 2 == 0 {
                    "users: {minimumPercent: 25}"
                } else {
                    "ordering: Fair"
                },
            );
        }
        cluster.core.settle();
        cluster.core.lead();
        let borrowers = if workload == Workload::Preemption {
            100 * tenths
        } else {
            200 * tenths
        };
        while cluster.core.works().size_hint().0 < 15_000 * tenths {
            cluster.submit(borrowers);
        }
        cluster.release();
        if workload == Workload::Preemption {
            set_queue(
                &mut cluster.core,
                "root",
                "preemption: {reclaim: Enabled, after: 0s, minRunTime: 0s}",
            );
        }
        for index in 0..if workload == Workload::Stuck {
            15_000 * tenths
        } else {
            0
        } {
            cluster.add(
                &job(
                    &leaf(index % (200 * tenths)),
                    &format!("cpu=1 memory={}Mi", index % 500 + 1),
                )
                .on("zone", "gone"),
            );
        }
        cluster.release();
        cluster.times.clear();
        cluster
    }

    fn timed<T>(&mut self, what: &'static str, work: impl FnOnce(&mut Scheduler) -> T) -> T {
        let started = Instant::now();
        let output = work(&mut self.core);
        let (took, (count, total, longest)) =
            (started.elapsed(), self.times.entry(what).or_default());
        (*count, *total, *longest) = (*count + 1, *total + took, took.max(*longest));
        output
    }

    fn add(&mut self, job: &Job) {
        self.serial += 1;
        let spec = job.spec(self.serial, self.core.now());
        self.timed("a new pod", |core| core.update_pod(spec));
    }

    /// One pod or gang, to one of the first `leaves` queues.
    fn submit(&mut self, leaves: usize) {
        let (random, queue) = (&mut self.random, leaf(fastrand::usize(..leaves)));
        let job = match self.workload {
            Workload::Varied => {
                let size = random.usize(..1000);
                job(
                    &queue,
                    &format!("cpu={}m memory={}Gi", 1500 + size, 1 + size % 8),
                )
                .on("zone", &format!("z{}", random.u8(..50)))
            }
            Workload::Gangs => job(&queue, "cpu=2 memory=4Gi").gang(&self.serial.to_string(), GANG),
            _ => job(
                &queue,
                ["cpu=1 memory=2Gi", "cpu=2 memory=8Gi", "cpu=3 memory=4Gi"][random.usize(..3)],
            ),
        };
        // Each user works in two queues.
        let job = job.user(&format!(
            "u{}",
            queue.rsplit('q').next().unwrap().parse::<usize>().unwrap() / 10 * 5
                + random.usize(..5)
        ));
        self.timed("a verdict", |core| core.admit(&job.applicant()))
            .unwrap();
        (0..job.tenancy.gang.as_ref().map_or(1, |gang| gang.size)).for_each(|_| self.add(&job));
    }

    /// Lets the core decide, and reports each released pod as bound and each victim as gone.
    fn release(&mut self) {
        loop {
            let actions = self.timed("a release", |core| core.advance(usize::MAX));
            let releases = actions
                .iter()
                .filter(|action| matches!(action, Action::Release(_)))
                .count();
            // Passes that release nothing are part of what a release costs.
            self.times
                .entry("a release")
                .and_modify(|(count, ..)| *count = *count + u32::try_from(releases).unwrap() - 1);
            if actions.is_empty() {
                return;
            }
            for action in actions {
                match action {
                    Action::Release(release) => self.bind(release.pod.id),
                    Action::Evict { victims, .. } => victims.iter().for_each(|victim| {
                        self.timed("an evicted pod's end", |core| core.remove_pod(victim.id))
                    }),
                    _ => {}
                }
            }
        }
    }

    fn bind(&mut self, id: PodUid) {
        let work = self.core.find_pod(id).unwrap();
        let mut spec = work.spec.clone();
        (spec.revision, spec.stage) = (
            "bound".into(),
            Stage::Bound {
                node: self.core.nodes()[work.node().unwrap()].spec.name.clone(),
                since: None,
            },
        );
        self.timed("a binding", |core| core.update_pod(spec));
        self.running.push(id);
    }

    fn tick(&mut self, span: Duration) {
        self.core.set_time(self.core.now() + span);
    }

    fn run(&mut self) {
        for round in 0..ROUNDS {
            self.tick(Duration::from_millis(1));
            let ended = self
                .running
                .swap_remove(self.random.usize(..self.running.len()));
            self.timed("a pod's end", |core| core.remove_pod(ended));
            if self.workload != Workload::Gangs || round % GANG == 0 {
                self.submit(200 * self.tenths);
            }
            self.release();
        }
        if self.workload != Workload::Plain {
            return;
        }
        for round in 0..ROUNDS {
            self.tick(Duration::from_millis(1));
            let health = if round % 2 == 0 {
                Health::Cordoned
            } else {
                Health::Ready
            };
            let changed = NodeSpec {
                health,
                ..numbered_node(round / 2 % (500 * self.tenths))
            };
            self.timed("a node's change", |core| {
                (core.update_node(changed), core.settle())
            });
        }
        for round in 0..50 {
            self.timed("a queue's edit", |core| {
                (
                    set_queue(core, &leaf(round), "capacity: {default: 2w}"),
                    core.settle(),
                )
            });
        }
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
            cluster.run();
            cluster.times
        });
        for (what, (count, total, longest)) in large {
            let (mean, tenth) = (total / count, small[what].1 / small[what].0);
            println!(
                "| {workload:?} | {what} | {tenth:.1?} | {mean:.1?} | {:.1} | {longest:.1?} |",
                mean.div_duration_f64(tenth)
            );
        }
    }
}
