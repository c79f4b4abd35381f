//! One seeded GPU workload, replayed in virtual time under yarnq and under two simple rules.

#![allow(
    clippy::unwrap_used,
    clippy::cast_precision_loss,
    reason = "a benchmark may stop at anything unexpected, and its figures are small"
)]

#[path = "../tests/simulation/mod.rs"]
mod simulation;

use std::collections::{BTreeMap, VecDeque};

use simulation::{Simulation, gpus, job, nodes};

const NODES: usize = 32;
const GPUS: u64 = 8 * NODES as u64;
const QUEUES: [&str; 4] = ["root.a", "root.b", "root.c", "root.d"];
/// Jobs arrive for this many seconds.
const ARRIVALS: u64 = 4 * 3600;
/// Pods, GPUs in each, and how many jobs in a hundred are of that size.
const SIZES: [(usize, u64, u8); 5] = [(1, 1, 55), (1, 2, 20), (1, 4, 14), (1, 8, 8), (4, 8, 3)];

#[derive(Clone, Copy)]
struct Arrival {
    at: u64,
    queue: usize,
    pods: usize,
    gpus: u64,
    seconds: u64,
}

#[derive(Default)]
struct Outcome {
    /// GPUs in use at each second, while jobs arrive, at which the demand would have filled the cluster.
    used: Vec<u64>,
    /// Seconds, by a job's GPUs in all.
    waits: BTreeMap<u64, Vec<u64>>,
    lost_gpu_seconds: u64,
}

/// `load` is the work that arrives, in percent of what the cluster can serve.
fn workload(load: u64) -> Vec<Arrival> {
    let (mut random, mut work, mut arrivals) = (fastrand::Rng::with_seed(7), 0, Vec::new());
    while work * 100 / load / GPUS < ARRIVALS {
        let (pods, gpus, _) = *SIZES
            .iter()
            .flat_map(|size| std::iter::repeat_n(size, size.2.into()))
            .nth(random.usize(..100))
            .unwrap();
        // From two minutes to an hour, with more short than long. The first queue asks for half of everything.
        let (seconds, queue) = (
            random.u64(120..240) << random.u8(..5),
            random.usize(..6).saturating_sub(2),
        );
        arrivals.push(Arrival {
            at: work * 100 / load / GPUS,
            queue,
            pods,
            gpus,
            seconds,
        });
        work += pods as u64 * gpus * seconds;
    }
    arrivals
}

fn yarnq(arrivals: &[Arrival], root: &str) -> Outcome {
    let queues: Vec<_> = QUEUES
        .map(|name| (name, ""))
        .into_iter()
        .chain([("root", root)])
        .collect();
    let (mut simulation, mut outcome) = (
        Simulation::new(1, nodes(NODES, "gpu=8"), &queues),
        Outcome::default(),
    );
    // GPU clusters set kube-scheduler to pack.
    simulation.packs = true;
    let mut due = arrivals.iter().enumerate().peekable();
    for second in 0.. {
        while let Some((index, arrival)) = due.next_if(|(_, arrival)| arrival.at <= second) {
            let job = job(QUEUES[arrival.queue], &format!("gpu={}", arrival.gpus))
                .lasting(arrival.seconds)
                .app(&index.to_string());
            simulation.submit_many(
                arrival.pods,
                &if arrival.pods > 1 {
                    job.gang(&index.to_string(), arrival.pods)
                } else {
                    job
                },
            );
        }
        simulation.run(1);
        let live = simulation
            .pods
            .values()
            .filter(|pod| pod.spec.gone_by.is_none());
        let (wanted, used) = live.fold((0, 0), |(wanted, used), pod| {
            let amount = gpus(&pod.spec.demand.request);
            (
                wanted + amount,
                used + if pod.bound_at.is_some() { amount } else { 0 },
            )
        });
        outcome
            .used
            .extend((wanted >= GPUS && second < ARRIVALS).then_some(used));
        if due.peek().is_none() && simulation.pods.is_empty() {
            break;
        }
    }
    for pod in &simulation.finished {
        let arrival = arrivals[pod.job.tenancy.app.parse::<usize>().unwrap()];
        outcome
            .waits
            .entry(arrival.pods as u64 * arrival.gpus)
            .or_default()
            .push(pod.bound_at.unwrap().since(pod.first_submitted).as_secs());
    }
    let lost = simulation.evictions.iter().filter_map(|pod| {
        Some(pod.ends_at?.since(pod.bound_at?).as_secs() * gpus(&pod.spec.demand.request))
    });
    Outcome {
        lost_gpu_seconds: lost.sum(),
        ..outcome
    }
}

/// One line, oldest first, onto the fullest nodes with room. If `strict`, nothing passes a job that does not fit.
fn one_line(arrivals: &[Arrival], strict: bool) -> Outcome {
    let (mut free, mut outcome) = ([8; NODES], Outcome::default());
    let (mut due, mut waiting, mut running) = (
        arrivals.iter().peekable(),
        VecDeque::new(),
        Vec::<(u64, usize, u64)>::new(),
    );
    for second in 0.. {
        running
            .extract_if(.., |(end, ..)| *end <= second)
            .for_each(|(_, node, gpus)| free[node] += gpus);
        waiting.extend(std::iter::from_fn(|| {
            due.next_if(|arrival| arrival.at <= second)
        }));
        let mut blocked = false;
        waiting.retain(|job: &&Arrival| {
            let mut fitting: Vec<_> = (0..NODES).filter(|node| free[*node] >= job.gpus).collect();
            fitting.sort_by_key(|node| free[*node]);
            blocked = (blocked && strict) || fitting.len() < job.pods;
            for node in fitting.into_iter().take(if blocked { 0 } else { job.pods }) {
                free[node] -= job.gpus;
                running.push((second + job.seconds, node, job.gpus));
                outcome
                    .waits
                    .entry(job.pods as u64 * job.gpus)
                    .or_default()
                    .push(second - job.at);
            }
            blocked
        });
        let used = GPUS - free.iter().sum::<u64>();
        outcome.used.extend(
            (used
                + waiting
                    .iter()
                    .map(|job| job.pods as u64 * job.gpus)
                    .sum::<u64>()
                >= GPUS
                && second < ARRIVALS)
                .then_some(used),
        );
        if due.peek().is_none() && running.is_empty() {
            break;
        }
    }
    outcome
}

fn main() {
    [110, 150].into_iter().for_each(compare);
}

fn compare(load: u64) {
    let arrivals = workload(load);
    println!(
        "\n{} jobs, at {load}% of capacity. Waits are the mean and the longest, in minutes.\n",
        arrivals.len()
    );
    println!(
        "| Rule | GPUs in use | 1 GPU | 2 | 4 | 8 | 4 x 8 | Work lost |\n|---|---|---|---|---|---|---|---|"
    );
    let work: u64 = arrivals
        .iter()
        .map(|job| job.pods as u64 * job.gpus * job.seconds)
        .sum();
    let mean = |all: &[u64]| all.iter().sum::<u64>() as f64 / all.len() as f64;
    for (rule, outcome) in [
        ("yarnq", yarnq(&arrivals, "")),
        (
            "yarnq, preempting",
            yarnq(&arrivals, "preemption: {reclaim: Enabled}"),
        ),
        ("Strict FIFO", one_line(&arrivals, true)),
        ("First fit", one_line(&arrivals, false)),
    ] {
        let waits = outcome.waits.values().map(|waits| {
            format!(
                "{:.0}, {}",
                mean(waits) / 60.0,
                waits.iter().max().unwrap() / 60
            )
        });
        let (used, lost) = (
            100.0 * mean(&outcome.used) / GPUS as f64,
            100.0 * outcome.lost_gpu_seconds as f64 / work as f64,
        );
        println!(
            "| {rule} | {used:.1}% | {} | {lost:.1}% |",
            waits.collect::<Vec<_>>().join(" | ")
        );
    }
}
