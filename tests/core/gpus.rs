//! Gangs, reservations, preemption and pools.

use yarnq::{
    nodes::HOSTNAME,
    scheduler::{Cause, PodUid, Stage},
};

use crate::{fixtures::*, simulation::*};

const RECLAIM: (&str, &str) = (
    "root",
    "preemption: {reclaim: Enabled, after: 1s, minRunTime: 1s}",
);
const BORROWER: (&str, &str) = ("root.borrower", "capacity: {default: 0%}");

#[test]
fn a_large_pod_gets_a_reservation_while_pods_that_do_not_need_it_run_past() {
    for ceiling in ["", "maxCapacity: {gpu: 8}"] {
        let mut simulation = Simulation::new(0, nodes(2, "cpu=64 gpu=8"), &[("root.a", ceiling)]);
        for seconds in 1..=16 {
            simulation.submit(&job("root.a", "gpu=1").lasting(seconds * 2));
        }
        simulation.run(1);
        let large = simulation.submit(&job("root.a", "gpu=8"));
        simulation.submit_many(200, &job("root.a", "gpu=1").lasting(17));
        simulation.run(15);
        let passer = simulation.submit(&job("root.a", "cpu=1"));
        simulation.run(1);
        assert!(simulation.is_bound(passer));
        simulation.run(45);
        assert!(simulation.is_bound(large), "{ceiling}");
    }
}

#[test]
fn a_reservation_moves_off_a_node_that_never_clears() {
    let mut simulation = Simulation::new(
        0,
        [labelled(node("a", "gpu=4"), "is", "a"), node("b", "gpu=4")],
        &[],
    );
    simulation.submit(&job("root", "gpu=1").on("is", "a"));
    simulation.run(1);
    simulation.submit_many(3, &job("root", "gpu=1").on("is", "a").lasting(3));
    for seconds in [20, 30, 40, 50] {
        simulation.submit(&job("root", "gpu=1").lasting(seconds));
    }
    simulation.run(1);
    let large = simulation.submit(&job("root", "gpu=4"));
    simulation.submit_many(200, &job("root", "gpu=1").lasting(40));
    simulation.run(700);
    assert!(simulation.is_bound(large));
}

#[test]
fn a_reservation_finds_nodes_that_clear_among_many_that_lack_less_and_never_do() {
    for pods in [1, 3] {
        let mut simulation = Simulation::new(0, nodes(40, "gpu=8"), &[]);
        simulation.submit_many(35, &job("root", "gpu=5"));
        simulation.run(1);
        // Each of the other nodes always has a pod with long to go.
        for seconds in [700, 1400].repeat(5) {
            simulation.submit(&job("root", "gpu=4").lasting(seconds));
        }
        simulation.run(1);
        let large = simulation.submit_many(pods, &job("root", "gpu=8").gang("g", pods));
        simulation.submit(&job("root", "gpu=1").lasting(1));
        simulation.submit_many(200, &job("root", "gpu=4").lasting(1400));
        simulation.run(6 * 3600);
        assert!(simulation.are_bound(&large), "{pods} pods");
    }
}

/// Fills the node with pods of one GPU that end after these times.
fn fill(simulation: &mut Simulation, node: &str, seconds: impl IntoIterator<Item = u64>) {
    for seconds in seconds {
        simulation.submit(&job("root", "gpu=1").on(HOSTNAME, node).lasting(seconds));
    }
    simulation.run(1);
}

fn submit_in_turn<const N: usize>(simulation: &mut Simulation, sizes: [&str; N]) -> [PodUid; N] {
    sizes.map(|size| {
        let pod = simulation.submit(&job("root", size));
        simulation.step();
        pod
    })
}

#[test]
fn a_pod_that_a_reservation_held_up_gets_the_next_one() {
    let for_gang = |name, size| labelled(node(name, size), "for", "gang");
    let cluster = [
        for_gang("a", "gpu=4"),
        for_gang("b", "gpu=2"),
        node("c", "gpu=4"),
    ];
    let mut simulation = Simulation::new(0, cluster, &[]);
    // The gang's last node is too small for the pod, so its clearing is no news to that.
    fill(&mut simulation, "a", 5..9);
    fill(&mut simulation, "b", [15, 16]);
    fill(&mut simulation, "c", [30, 35, 40, 45]);
    let gang = simulation.submit_many(3, &job("root", "gpu=2").on("for", "gang").gang("g", 3));
    simulation.step();
    let [pod] = submit_in_turn(&mut simulation, ["gpu=4"]);
    simulation.submit_many(200, &job("root", "gpu=1").lasting(37));
    simulation.run(700);
    assert!(simulation.are_bound(&gang) && simulation.is_bound(pod));
}

#[test]
fn a_pod_does_not_inherit_the_turn_of_an_older_one_of_its_size() {
    let mut simulation = Simulation::new(0, nodes(2, "cpu=200 gpu=8"), &[]);
    fill(&mut simulation, "n0", 5..13);
    fill(&mut simulation, "n1", 30..38);
    let large = submit_in_turn(&mut simulation, ["gpu=8", "gpu=6", "gpu=8"]);
    // With this many sizes, freed room does not wake them all.
    for cpus in 1..=20 {
        simulation.submit_many(20, &job("root", &format!("cpu={cpus} gpu=1")).lasting(37));
    }
    simulation.run(700);
    assert_eq!(
        large.map(|pod| simulation.is_bound(pod)),
        [true, true, false]
    );
}

#[test]
fn a_gang_takes_other_nodes_that_clear_only_once_some_of_its_own_stand_idle() {
    for (seconds_on_own_node, passer_starts) in [(100, true), (10, false)] {
        let mut simulation = Simulation::new(0, nodes(4, "gpu=2"), &[]);
        // The nodes that have one pod left are the ones to be reserved.
        fill(&mut simulation, "n3", [20, 20]);
        fill(&mut simulation, "n2", [100, 100]);
        fill(&mut simulation, "n1", [100]);
        fill(&mut simulation, "n0", [seconds_on_own_node]);
        simulation.submit_many(3, &job("root", "gpu=2").gang("g", 3));
        simulation.submit(&job("root", "gpu=1").on(HOSTNAME, "n1"));
        let passer = simulation.submit(&job("root", "gpu=2"));
        simulation.run(30);
        assert_eq!(simulation.is_bound(passer), passer_starts);
    }
}

#[test]
fn a_reservation_yields_only_to_demand_within_a_guarantee() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "gpu=8"),
        &[("root.a", "capacity: {gpu: 2}"), ("root.b", "")],
    );
    simulation.submit(&job("root.a", "gpu=1"));
    simulation.run(1);
    simulation.submit(&job("root.b", "gpu=8"));
    simulation.run(1);
    let small = simulation.submit_many(2, &job("root.a", "gpu=1"));
    simulation.run(2);
    assert!(simulation.is_bound(small[0]));
    assert_eq!(simulation.cause(small[1]), Cause::YieldsToOlder);
}

#[test]
fn a_gang_holds_nothing_until_complete_and_a_replacement_goes_alone() {
    let mut simulation = Simulation::new(0, [node("small", "gpu=2"), node("large", "gpu=8")], &[]);
    let member = |request| job("root", request).gang("g", 3);
    let mut members = simulation.submit_many(2, &member("gpu=1"));
    simulation.run(1);
    assert_eq!(
        (simulation.cause(members[0]), simulation.used().is_empty()),
        (Cause::GangIncomplete, true)
    );
    members.push(simulation.submit(&member("gpu=8")));
    simulation.run(1);
    assert!(members.iter().all(|member| simulation.is_bound(*member)));
    simulation.end(members[0]);
    let replacement = simulation.submit(&member("gpu=1"));
    simulation.run(1);
    assert!(simulation.is_bound(replacement));
}

#[test]
fn preemption_takes_the_fewest_then_the_youngest_and_a_gang_whole() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "gpu=10"),
        &[RECLAIM, BORROWER, ("root.owner", "")],
    );
    let mut start = |count, job: Job| {
        let pods = simulation.submit_many(count, &job);
        simulation.run(2);
        pods
    };
    let gang = start(2, job("root.borrower", "gpu=2").gang("g", 2));
    let large = start(1, job("root.borrower", "gpu=4"));
    let small = [
        start(1, job("root.borrower", "gpu=1")),
        start(1, job("root.borrower", "gpu=1")),
    ];
    for (request, victims) in [("gpu=4", &large), ("gpu=1", &small[1]), ("gpu=4", &gang)] {
        simulation.ended.clear();
        let owner = simulation.submit(&job("root.owner", request));
        simulation.run(12);
        assert_eq!(&simulation.evicted(), victims);
        assert!(simulation.is_bound(owner));
    }
}

#[test]
fn preemption_reaches_across_the_tree_but_never_below_a_guarantee() {
    let queues = [
        RECLAIM,
        ("root.x", ""),
        ("root.x.a", ""),
        ("root.x.b", ""),
        ("root.y", ""),
        ("root.y.c", ""),
    ];
    let mut simulation = Simulation::new(0, nodes(2, "gpu=4"), &queues);
    simulation.submit_many(8, &job("root.x.a", "gpu=1"));
    simulation.run(2);
    simulation.submit_many(8, &job("root.x.b", "gpu=1"));
    simulation.submit_many(8, &job("root.y.c", "gpu=1"));
    simulation.run(120);
    let held = |queue| gpus(&simulation.held(|tenancy| tenancy.queue == queue));
    assert_eq!(
        (
            ["root.x.a", "root.x.b", "root.y.c"].map(held),
            simulation.evicted().len()
        ),
        ([2, 2, 4], 6)
    );
}

#[test]
fn inside_a_queue_preemption_serves_priority_and_users_under_their_share() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "gpu=4"),
        &[RECLAIM, ("root.a", "users: {minimumPercent: 50}")],
    );
    simulation.submit_many(4, &job("root.a", "gpu=1").user("hog"));
    simulation.run(2);
    simulation.submit_many(4, &job("root.a", "gpu=1").user("late"));
    simulation.run(60);
    assert_eq!(
        (
            gpus(&simulation.held(|tenancy| tenancy.who.user == "late")),
            simulation.evicted().len()
        ),
        (2, 2)
    );
    let urgent = simulation.submit(&job("root.a", "gpu=1").user("hog").priority(9));
    simulation.run(60);
    assert!(simulation.is_bound(urgent));
    assert_eq!(simulation.evicted().len(), 3);
    assert_eq!(tenancy(&simulation.ended[2]).who.user, "hog");
}

#[test]
fn observing_names_the_victim_and_evicts_nothing_and_young_pods_are_safe() {
    let root = (
        "root",
        "preemption: {reclaim: Observe, after: 1s, minRunTime: 20s}",
    );
    let mut simulation =
        Simulation::new(0, nodes(1, "gpu=1"), &[root, BORROWER, ("root.owner", "")]);
    let victim = simulation.submit(&job("root.borrower", "gpu=1"));
    simulation.run(1);
    simulation.submit(&job("root.owner", "gpu=1"));
    simulation.run(15);
    assert_eq!(simulation.events, []);
    simulation.run(30);
    assert_eq!(
        (&simulation.events[..], simulation.evicted().len()),
        (&[(victim, Cause::WouldPreempt)][..], 0)
    );
}

#[test]
fn a_pool_takes_no_more_than_it_can_hold_and_one_that_fails_to_grow_counts_at_its_real_size() {
    let pool = "cluster: {nodePools: [{name: gpu, labels: {pool: gpu}, allocatable: {gpu: 8}, maxNodes: 3}]}";
    let mut simulation = Simulation::new(0, nodes(1, "cpu=1"), &[("root", pool)]);
    let gang = simulation.submit_many(2, &job("root", "gpu=8").gang("g", 2));
    let singles = simulation.submit_many(2, &job("root", "gpu=8"));
    simulation.run(1);
    let is_loose = |pod: &PodUid| {
        let info = &simulation.pod(*pod).info;
        matches!(info.stage, Stage::Released { .. }) && info.nominated.is_none()
    };
    assert!(gang.iter().chain(&singles[..1]).all(is_loose));
    assert_eq!(simulation.cause(singles[1]), Cause::NoRoom);
    let root = simulation.core.queue_view("root").unwrap();
    assert_eq!(gpus(&root.total.guaranteed), 0);

    for name in ["g1", "g2", "g3"] {
        simulation.set_node(labelled(node(name, "gpu=8"), "pool", "gpu"));
    }
    simulation.run(1);
    assert!(
        gang.iter()
            .chain(&singles[..1])
            .all(|pod| simulation.is_bound(*pod))
    );
    simulation.set_queue("root", &pool.replace("maxNodes: 3", "maxNodes: 5"));
    simulation.run(16 * 60);
    let last = simulation.submit(&job("root", "gpu=8"));
    simulation.run(2);
    assert_eq!(simulation.events, [(singles[1], Cause::Unplaced)]);
    assert_eq!(simulation.cause(last), Cause::NoRoom);
    assert_eq!(
        simulation.core.queue_view("root").unwrap().findings[0].kind,
        "PoolStalled"
    );
    simulation.core.audit().unwrap();
}

#[test]
fn an_autoscaler_without_declared_pools_turns_node_fit_off_but_not_queue_limits() {
    let queues = [
        ("root.all", ""),
        ("root.half", "maxCapacity: {default: 50%}"),
        ("root.two", "maxCapacity: {gpu: 2}"),
    ];
    let mut simulation = Simulation::new(0, nodes(1, "cpu=1"), &queues);
    simulation.core.set_autoscaled(true);
    for (queue, _) in queues {
        simulation.submit_many(4, &job(queue, "gpu=1"));
    }
    simulation.run(1);
    assert_eq!(
        queues.map(|(queue, _)| gpus(&simulation.held(|tenancy| tenancy.queue == queue))),
        [4, 1, 2]
    );
    assert!(
        simulation
            .core
            .admit(&job("root.all", "gpu=64").request())
            .unwrap()
            .is_some()
    );
    assert_eq!(
        job("root.two", "gpu=3").refusal(&simulation.core),
        Some(Cause::ExceedsQueueCeiling)
    );
}
