//! Under endless demand, shares settle where they should and no room idles.

use yarnq::{
    resources::{Amounts, Ratio},
    simulate::Pod,
};

use crate::{fixtures::*, simulation::*};

/// One node, since on several the scraps that only small pods can use are nobody's entitlement.
const CLUSTER: &str = "cpu=96 memory=384Gi gpu=16";
const SIZES: [&str; 4] = [
    "cpu=2 memory=2Gi",
    "cpu=1 memory=12Gi",
    "cpu=1 memory=2Gi gpu=1",
    "cpu=3 memory=6Gi",
];

/// Keeps a backlog of each tenant's pods while they come and go, and checks what each holds once
/// the start is forgotten. That is a mean: for a moment, room that is kept for a large pod is room
/// for several small ones.
fn assert_settles(mut simulation: Simulation, tenants: &[(Job, Amounts)], seed: u64) {
    const SETTLED_TICKS: usize = 300;
    let mut sums = vec![0; tenants.len()];
    for tick in 0..2 * SETTLED_TICKS {
        // The first tenant has the cluster to itself at first, so the others must win their share
        // back.
        let active = if tick < 40 { 1 } else { tenants.len() };
        for ((job, _), sum) in tenants[..active].iter().zip(&mut sums) {
            let is_theirs = |pod: &&Pod| {
                tenancy(pod).queue == job.tenancy.queue && tenancy(pod).who == job.tenancy.who
            };
            let theirs: Vec<_> = simulation.pods().filter(is_theirs).collect();
            let waiting = theirs.iter().filter(|pod| pod.info.is_gated()).count();
            if tick >= SETTLED_TICKS {
                *sum += theirs.len() - waiting;
            }
            for _ in waiting..20 {
                let seconds = simulation.random.u64(10..30);
                simulation.submit(&job.clone().lasting(seconds));
            }
        }
        simulation.step();
        assert!(
            simulation.overlooked().is_none(),
            "seed {seed}: room idles at tick {tick}"
        );
    }
    let due = entitlements(tenants);
    let within_one_pod =
        |(sum, due): (&usize, &usize)| (100 * sum / SETTLED_TICKS).abs_diff(*due) <= 100;
    assert!(
        sums.iter().zip(&due).all(within_one_pod),
        "seed {seed}: {sums:?} in {SETTLED_TICKS} ticks, but due {due:?}"
    );
}

/// The hundredths of pods that each tenant is entitled to: the cluster is handed out in those,
/// always to whoever has the smallest dominant share of their guarantee, until something that they
/// need is used up.
fn entitlements(tenants: &[(Job, Amounts)]) -> Vec<usize> {
    let mut counts = vec![0; tenants.len()];
    let mut left = amounts(&format!("{CLUSTER} pods=110")).times(100);
    let request = |index: usize| &tenants[index].0.demand.request;
    loop {
        let served = (0..tenants.len()).filter(|index| {
            request(*index)
                .iter()
                .all(|(resource, _)| left.get(resource) > 0)
        });
        let Some(next) = served.min_by_key(|index| {
            Ratio::dominant(&request(*index).times(counts[*index]), &tenants[*index].1)
        }) else {
            return counts;
        };
        counts[next] += usize::from(request(next).fits_in(&left));
        left -= request(next);
    }
}

#[test]
fn each_queue_settles_within_one_pod_of_its_entitlement() {
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let specs: Vec<_> = (0..4)
            .map(|index| {
                (
                    format!("root.q{index}"),
                    format!("capacity: {{default: {}w}}", random.u8(1..5)),
                )
            })
            .collect();
        let queues: Vec<_> = specs
            .iter()
            .map(|(name, spec)| (name.as_str(), spec.as_str()))
            .collect();
        let simulation = Simulation::new(seed, nodes(1, CLUSTER), &queues);
        // The last queue is idle, so there is room to borrow.
        let jobs: Vec<_> = queues[..3]
            .iter()
            .map(|(name, _)| job(name, SIZES[random.usize(0..4)]))
            .collect();
        let guarantee = |job: &Job| {
            simulation
                .core
                .queue_view(&job.tenancy.queue)
                .unwrap()
                .total
                .guaranteed
        };
        let tenants: Vec<_> = jobs
            .iter()
            .map(|job| (job.clone(), guarantee(job)))
            .collect();
        assert_settles(simulation, &tenants, seed);
    }
}

#[test]
fn each_user_settles_within_one_pod_of_their_entitlement() {
    for seed in 0..25 {
        let queues = [("root.a", "users: {minimumPercent: 10, weights: {u2: 2}}")];
        let mut simulation = Simulation::new(seed, nodes(1, CLUSTER), &queues);
        let cluster = amounts(CLUSTER);
        let tenants = [("u0", 1), ("u1", 1), ("u2", 2)].map(|(user, weight)| {
            (
                job("root.a", SIZES[simulation.random.usize(0..4)]).user(user),
                cluster.times(weight),
            )
        });
        assert_settles(simulation, &tenants, seed);
    }
}
