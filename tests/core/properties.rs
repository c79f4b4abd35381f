//! What must hold of any cluster and workload. Each case is drawn from a seed; `YARNQ_SEEDS` sets how many.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use yarnq::{
    nodes::{Health, NodeSpec},
    queues::path,
    scheduler::{Cause, Scheduler},
};

use crate::simulation::*;

const LEAVES: [&str; 4] = ["root.a", "root.p.b", "root.p.c", "root.p.q.d"];
const QUEUES: [&str; 6] = [
    "root.a",
    "root.p",
    "root.p.b",
    "root.p.c",
    "root.p.q",
    "root.p.q.d",
];

fn for_each_seed(default: u64, check: impl Fn(u64)) {
    let count = std::env::var("YARNQ_SEEDS").map_or(default, |count| count.parse().unwrap());
    let failed: Vec<_> = (0..count)
        .filter(|seed| catch_unwind(AssertUnwindSafe(|| check(*seed))).is_err())
        .collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn pick<'a>(random: &mut fastrand::Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn random_cluster(seed: u64, preemption: bool) -> Simulation {
    let random = &mut fastrand::Rng::with_seed(seed);
    let nodes: Vec<_> = (0..random.usize(1..6))
        .map(|index| {
            let node = node(
                &format!("n{index}"),
                pick(random, &["cpu=8", "cpu=16 gpu=4", "cpu=16 gpu=8"]),
            );
            let node = labelled(node, "zone", pick(random, &["east", "east", "west"]));
            labelled(
                node,
                "yarnq.io/partition",
                if seed % 5 == 4 {
                    pick(random, &["", "x"])
                } else {
                    ""
                },
            )
        })
        .collect();
    let specs = QUEUES.map(|_| {
        let capacity = pick(
            random,
            &[
                "default: 1w",
                "default: 3w",
                "default: 0%",
                "default: 30%",
                "gpu: 4",
                "gpu: 0, cpu: 6",
            ],
        );
        let ceiling = pick(random, &["", "", "default: 60%", "gpu: 6", "cpu: 12"]);
        let more = pick(
            random,
            &[
                "",
                "",
                "ordering: Fair",
                "users: {minimumPercent: 30}",
                "users: {limitFactor: 1}",
                "apps: {maxRunning: 3}",
                "priority: 1",
            ],
        );
        format!("capacity: {{{capacity}}}, maxCapacity: {{{ceiling}}}, {more}")
    });
    let preemption = if preemption {
        "preemption: {reclaim: Enabled, after: 2s, minRunTime: 2s},"
    } else {
        ""
    };
    let root = &format!(
        "{preemption} cluster: {{partitions: {{{}}}}}",
        if seed % 5 == 4 {
            "x: {exclusive: false}"
        } else {
            ""
        }
    );
    let queues: Vec<_> = QUEUES
        .into_iter()
        .zip(specs.iter().map(String::as_str))
        .chain([("root", root.as_str())])
        .collect();
    let mut simulation = Simulation::new(seed, nodes, &queues);
    simulation.packs = random.bool();
    simulation
}

fn random_job(random: &mut fastrand::Rng, name: &str) -> Job {
    let request = pick(
        random,
        &[
            "cpu=1",
            "cpu=3",
            "cpu=7",
            "cpu=1 gpu=1",
            "cpu=1 gpu=1",
            "cpu=2 gpu=2",
            "cpu=4 gpu=4",
            "cpu=4 gpu=8",
        ],
    );
    let job = job(pick(random, &LEAVES), request)
        .user(pick(random, &["u1", "u2", "u3"]))
        .priority(random.i32(0..5) / 4)
        .app(name);
    match random.u8(0..10) {
        0 | 1 => job.gang(name, random.usize(2..5)),
        2 => job.on("zone", "west"),
        _ => job,
    }
}

/// Submits a random application, unless it is refused.
fn submit_random(simulation: &mut Simulation, name: &str, ends: bool) {
    let mut job = random_job(&mut simulation.random, name);
    job.runs_for = ends.then(|| std::time::Duration::from_secs(simulation.random.u64(4..25)));
    let count = job
        .tenancy
        .gang
        .as_ref()
        .map_or(simulation.random.usize(1..4), |gang| gang.size);
    if job.refusal(&simulation.core).is_none() {
        simulation.submit_many(count, &job);
    }
    // Some applications have a pod of another size too, which may be their driver.
    let mut other = Job {
        demand: self::job("", "cpu=2").demand,
        ..job
    };
    other.tenancy.driver = ends && simulation.random.bool();
    if other.tenancy.gang.is_none()
        && simulation.random.u8(..4) == 0
        && other.refusal(&simulation.core).is_none()
    {
        simulation.submit(&other);
    }
}

/// Worked out from the nodes and the stored pods, not from the ledger.
fn assert_within_ceilings(simulation: &Simulation, seed: u64) {
    let total = |partition: &str| {
        let nodes = simulation
            .nodes
            .values()
            .filter(|node| node.labels["yarnq.io/partition"] == partition);
        nodes.fold(amounts(""), |sum, node| sum.plus(&node.allocatable))
    };
    for name in QUEUES {
        for (resource, held) in simulation
            .held(|job| path::is_within(&job.tenancy.queue, name))
            .iter()
        {
            let queue = simulation.core.tree().queue(name);
            let ceiling: u64 = ["", "x"]
                .map(|partition| queue.ceiling(partition, resource, total(partition).get(resource)))
                .iter()
                .sum();
            assert!(
                held <= ceiling,
                "seed {seed}: {name} holds {held} {resource} of {ceiling}"
            );
        }
    }
}

#[test]
fn no_order_of_events_changes_a_verdict_or_a_status() {
    for_each_seed(300, |seed| {
        let mut simulation = random_cluster(seed, false);
        (0..10).for_each(|app| submit_random(&mut simulation, &app.to_string(), false));
        simulation.run(3);
        let probes: Vec<_> = (0..20)
            .map(|_| random_job(&mut simulation.random, "probe"))
            .collect();
        let answers = |core: &Scheduler| {
            let verdicts: Vec<_> = probes
                .iter()
                .map(|job| core.admit(&job.applicant()))
                .collect();
            (
                verdicts,
                QUEUES.map(|name| {
                    core.queue_view(name)
                        .map(|view| (view.total, view.findings, view.waiting_pods))
                }),
            )
        };
        let before = answers(&simulation.core);
        simulation.restart();
        assert_eq!(answers(&simulation.core), before, "seed {seed}");

        // The same objects again, but settling after each, and by way of states that were later undone.
        let mut core = Scheduler::default();
        let mut steps: Vec<_> = (0..=(simulation.queues.len() + simulation.nodes.len())).collect();
        simulation.random.shuffle(&mut steps);
        set_queue(&mut core, "root.a.passing", "maxAllocation: {cpu: 1}");
        for step in steps {
            match (
                simulation.queues.iter().nth(step),
                step.checked_sub(simulation.queues.len())
                    .and_then(|index| simulation.nodes.values().nth(index)),
            ) {
                (Some((name, spec)), _) => set_queue(&mut core, name, spec),
                (_, Some(node)) => core.update_node(node.clone()),
                _ => simulation
                    .pods
                    .values()
                    .for_each(|pod| core.update_pod(pod.spec.clone())),
            }
            core.set_time(core.now() + TICK);
            core.settle();
        }
        core.set_queue("root.a.passing", None);
        core.settle();
        assert_eq!(answers(&core), before, "seed {seed}");
    });
}

#[test]
fn with_lag_lost_writes_and_restarts_ceilings_hold_the_ledger_is_exact_and_every_pod_runs() {
    for_each_seed(2000, |seed| {
        let mut simulation = random_cluster(seed, seed % 2 == 0);
        simulation.lag = 2;
        for tick in 0.. {
            if tick < 40 && simulation.random.u8(0..3) == 0 {
                submit_random(&mut simulation, &tick.to_string(), true);
            }
            if seed % 3 == 0 && matches!(tick, 10 | 30) {
                let health = if tick == 10 {
                    Health::Cordoned
                } else {
                    Health::Ready
                };
                simulation.set_node(NodeSpec {
                    health,
                    ..simulation.nodes["n0"].clone()
                });
            }
            if simulation.random.u8(0..60) == 0 {
                simulation.restart();
            }
            simulation.step();
            assert_within_ceilings(&simulation, seed);
            if tick % 8 == 0 {
                simulation
                    .core
                    .audit()
                    .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            }
            if tick >= 40 && simulation.pods.is_empty() && simulation.is_quiet() {
                break;
            }
            assert!(
                tick < 4000,
                "seed {seed}: {:?} never ran",
                simulation
                    .pods
                    .keys()
                    .map(|id| simulation.core.explain(*id))
                    .collect::<Vec<_>>()
            );
        }
        assert!(
            simulation.core.used().is_empty() && simulation.core.apps().next().is_none(),
            "seed {seed}"
        );
    });
}

#[test]
fn no_gang_is_split_and_no_room_idles() {
    for_each_seed(2000, |seed| {
        let mut simulation = random_cluster(seed, seed % 2 == 0);
        let mut overlooked = BTreeMap::new();
        for tick in 0..120 {
            if tick < 80 && simulation.random.u8(0..3) == 0 {
                submit_random(&mut simulation, &tick.to_string(), true);
            }
            simulation.step();
            assert_eq!(
                simulation.split_gangs().first(),
                None,
                "seed {seed}, tick {tick}"
            );
            // A right to kept room that comes from another queue's change is noticed at the next review.
            let idle = simulation.core.overlooked().map(|work| work.spec.id);
            overlooked.retain(|id, _| Some(*id) == idle);
            assert!(
                idle.is_none_or(|id| tick - *overlooked.entry(id).or_insert(tick) < 3),
                "seed {seed}, tick {tick}: {idle:?} could start"
            );
        }
        assert!(
            simulation
                .notices
                .iter()
                .all(|(_, cause)| *cause != Cause::GangStranded),
            "seed {seed}"
        );
    });
}

#[test]
fn with_steady_demand_evictions_stop_and_none_is_wasted() {
    let evicted = std::cell::Cell::new(0);
    for_each_seed(2000, |seed| {
        let mut simulation = random_cluster(seed, true);
        let mut claimants = BTreeMap::new();
        let mut settled = 0;
        for tick in 0..360 {
            if tick < 60 && tick % 4 == 0 {
                submit_random(&mut simulation, &tick.to_string(), false);
            }
            simulation.step();
            for (id, pod) in &simulation.pods {
                if pod.spec.is_waiting()
                    && simulation
                        .core
                        .explain(*id)
                        .is_some_and(|why| why.reason.cause == Cause::AwaitingPreemption)
                {
                    claimants.entry(*id).or_insert(tick);
                }
            }
            claimants.retain(|id, _| !simulation.is_bound(*id));
            assert!(
                claimants.values().all(|since| tick - since < 16),
                "seed {seed}: evictions did not start {claimants:?}"
            );
            if tick == 280 {
                settled = simulation.evictions.len();
            }
        }
        assert_eq!(simulation.evictions.len(), settled, "seed {seed}");
        evicted.set(evicted.get() + settled);
    });
    assert!(evicted.get() > 0);
}
