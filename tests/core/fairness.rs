//! Under endless demand, shares settle where they should and no room idles.

use yarnq::resources::{Amounts, Ratio};

use crate::simulation::*;

/// One node, since on several the scraps that only small pods can use are nobody's entitlement.
const CLUSTER: &str = "cpu=96 memory=384Gi gpu=16";
const SIZES: [&str; 4] = ["cpu=2 memory=2Gi", "cpu=1 memory=12Gi", "cpu=1 memory=2Gi gpu=1", "cpu=3 memory=6Gi"];

/// Keeps a backlog of each job while pods come and go. Calls `check` on every tick once the start is forgotten.
fn saturate(simulation: &mut Simulation, jobs: &[Job], check: impl Fn(&Simulation)) {
    for tick in 0..400 {
        // The first tenant has the cluster to itself at first, so the others must win their share back.
        for job in &jobs[..if tick < 40 { 1 } else { jobs.len() }] {
            let is_theirs = |pod: &&Pod| pod.spec.is_waiting() && pod.job.tenancy == job.tenancy;
            for _ in simulation.pods.values().filter(is_theirs).count()..20 {
                let seconds = simulation.random.u64(10..30);
                simulation.submit(&job.clone().lasting(seconds));
            }
        }
        simulation.step();
        assert!(simulation.core.overlooked().is_none(), "room idles at tick {tick}");
        if tick > 300 {
            check(simulation);
        }
    }
}

/// The pods that each tenant is entitled to: the cluster is handed out pod by pod, always to whoever has the smallest
/// dominant share of their guarantee.
fn entitlements(tenants: &[(Job, Amounts)]) -> Vec<usize> {
    let (mut counts, mut left) = (vec![0; tenants.len()], amounts(&format!("{CLUSTER} pods=110")));
    let request = |index: usize| &tenants[index].0.demand.request;
    loop {
        let fitting = (0..tenants.len()).filter(|index| request(*index).fits_in(&left));
        let Some(next) =
            fitting.min_by_key(|index| Ratio::dominant(&request(*index).times(counts[*index]), &tenants[*index].1))
        else {
            return counts;
        };
        counts[next] += 1;
        left -= request(next);
    }
}

/// Pods differ in size, so "one pod" is the largest: room for one of those is room for several small ones.
fn assert_within_one_pod(simulation: &Simulation, tenants: &[(Job, Amounts)], seed: u64) {
    let cluster = amounts(CLUSTER);
    let share = |job: &Job, count| Ratio::dominant(&job.demand.request.times(count), &cluster);
    let one_pod = tenants.iter().map(|(job, _)| share(job, 1)).max().unwrap();
    for ((job, _), due) in tenants.iter().zip(entitlements(tenants)) {
        let held = simulation.pods.values().filter(|pod| !pod.spec.is_waiting() && pod.job.tenancy == job.tenancy).count();
        assert!(share(job, held.abs_diff(due)) <= one_pod, "seed {seed}: {held} of {} and not {due}", job.demand.request);
    }
}

#[test]
fn each_queue_settles_within_one_pod_of_its_entitlement() {
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let specs: Vec<_> = (0..4)
            .map(|index| (format!("root.q{index}"), format!("capacity: {{default: {}w}}", random.u8(1..5))))
            .collect();
        let queues: Vec<_> = specs.iter().map(|(name, spec)| (name.as_str(), spec.as_str())).collect();
        let mut simulation = Simulation::new(seed, nodes(1, CLUSTER), &queues);
        // The last queue is idle, so there is room to borrow.
        let jobs: Vec<_> = queues[..3].iter().map(|(name, _)| job(name, SIZES[random.usize(0..4)])).collect();
        let guarantee = |job: &Job| simulation.core.queue_view(&job.tenancy.queue).unwrap().total.guaranteed;
        let tenants: Vec<_> = jobs.iter().map(|job| (job.clone(), guarantee(job))).collect();
        saturate(&mut simulation, &jobs, |simulation| assert_within_one_pod(simulation, &tenants, seed));
    }
}

#[test]
fn each_user_settles_within_one_pod_of_their_entitlement() {
    for seed in 0..25 {
        let queues = [("root.a", "users: {minimumPercent: 10, weights: {u2: 2}}")];
        let mut simulation = Simulation::new(seed, nodes(1, CLUSTER), &queues);
        let cluster = amounts(CLUSTER);
        let tenants = [("u0", 1), ("u1", 1), ("u2", 2)].map(|(user, weight)| {
            (job("root.a", SIZES[simulation.random.usize(0..4)]).user(user), cluster.times(weight))
        });
        saturate(&mut simulation, &tenants.clone().map(|(job, _)| job), |simulation| {
            assert_within_one_pod(simulation, &tenants, seed)
        });
    }
}
