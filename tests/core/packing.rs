//! Which node is planned for a pod, and how kube-scheduler is told.

use yarnq::{
    nodes::{HOSTNAME, NodeSpec, Requirement, Term},
    scheduler::{Cause, Preference, Role},
};

use crate::{fixtures::*, simulation::*};

const GPU_NODE: &str = "cpu=64 gpu=8";

fn named(prefix: &str, count: usize, size: &str) -> Vec<NodeSpec> {
    let each = (0..count).map(|index| node(&format!("{prefix}{index}"), size));
    each.collect()
}

#[test]
fn small_pods_share_nodes_so_that_a_large_one_finds_a_whole_node() {
    let mut simulation = Simulation::new(0, nodes(24, GPU_NODE), &[]);
    let mut small = Vec::new();
    for _ in 0..24 {
        small.push(simulation.submit(&job("root", "cpu=1 gpu=1")));
        simulation.step();
    }
    let large = simulation.submit(&job("root", "cpu=1 gpu=8"));
    simulation.step();
    assert_eq!(simulation.nodes_of(&small).len(), 3);
    assert!(simulation.is_bound(large));
}

#[test]
fn of_equally_full_nodes_the_one_with_the_oldest_queued_pod_is_filled() {
    let mut simulation = Simulation::new(0, nodes(3, GPU_NODE), &[]);
    simulation.place_unmanaged(Role::Daemon, "cpu=1", "n0");
    for node in ["n1", "n0", "n2"] {
        simulation.run(5);
        simulation.submit(&job("root", "gpu=1").on(HOSTNAME, node));
    }
    let pod = simulation.submit(&job("root", "gpu=1"));
    simulation.step();
    assert_eq!(simulation.node_of(pod), "n1");
}

#[test]
fn pods_that_need_no_gpu_stay_off_gpu_nodes_while_others_have_room() {
    // Past a hundred nodes, kube-scheduler may never score a node that a pod only prefers.
    for gpu_nodes in [4, 400] {
        let cluster = [named("cpu", 8, "cpu=64"), named("gpu", gpu_nodes, GPU_NODE)];
        let mut simulation = Simulation::new(0, cluster.concat(), &[]);
        let pods = simulation.submit_many(32, &job("root", "cpu=16"));
        simulation.step();
        let nodes = simulation.nodes_of(&pods);
        assert!(
            nodes.iter().all(|node| node.starts_with("cpu")),
            "{nodes:?}"
        );

        let one_more = simulation.submit(&job("root", "cpu=16"));
        let gang = simulation.submit_many(3, &job("root", GPU_NODE).gang("g", 3));
        simulation.step();
        assert!(simulation.is_bound(one_more) && simulation.are_bound(&gang));
    }
}

#[test]
fn no_more_is_released_than_the_free_nodes_hold() {
    for seed in 0..20 {
        let queues = [("root.a", ""), ("root.b", "")];
        let mut simulation = Simulation::new(seed, nodes(24, GPU_NODE), &queues);
        simulation.faults.lag = TICK;
        simulation.faults.binding_time = TICK * 4;
        simulation.faults.contrary_bindings = 0.5;
        simulation.submit_many(8, &job("root.a", "gpu=8"));
        simulation.run(10);
        simulation.submit_many(22, &job("root.b", "gpu=8"));
        simulation.run(20);
        let held = simulation.held(|tenancy| tenancy.queue == "root.b");
        assert_eq!(gpus(&held), 16 * 8, "seed {seed}");
        assert_eq!(gpus(&simulation.used()), 24 * 8, "seed {seed}");
    }
}

#[test]
fn drivers_share_a_node_so_that_their_large_workers_can_run() {
    let mut simulation = Simulation::new(0, nodes(2, "cpu=64"), &[]);
    let drivers = ["one", "two"].map(|app| simulation.submit(&job("root", "cpu=4").driver(app)));
    simulation.step();
    assert_eq!(simulation.nodes_of(&drivers).len(), 1);
    for app in ["one", "two"] {
        let worker = job("root", "cpu=62").app(app).lasting(5);
        assert_eq!(worker.refusal(&simulation.core), None);
        simulation.submit(&worker);
    }
    simulation.run(11);
    assert_eq!(simulation.finished().count(), 2);
}

#[test]
fn a_worker_is_refused_when_drivers_would_wait_for_each_other_for_ever() {
    let mut simulation = Simulation::new(0, nodes(2, "cpu=64"), &[("root", "nodeChoice: Spread")]);
    for app in ["one", "two"] {
        simulation.submit(&job("root", "cpu=4").driver(app));
    }
    simulation.step();
    let worker = |app| job("root", "cpu=62").app(app);
    assert_eq!(worker("one").refusal(&simulation.core), None);
    simulation.submit(&worker("one"));
    simulation.step();
    let refusal = worker("two").refusal(&simulation.core);
    assert_eq!(refusal, Some(Cause::NoRoomBesideDriver));
}

#[test]
fn replicas_of_a_service_stay_spread_unless_they_use_gpus_or_their_queue_packs() {
    for (queue, request, nodes_used) in [
        ("", "cpu=1", 4),
        ("", "gpu=1", 1),
        ("nodeChoice: Pack", "cpu=1", 1),
        ("nodeChoice: Spread", "gpu=1", 4),
    ] {
        let queues = [("root", queue), ("root.a", "")];
        let mut simulation = Simulation::new(0, nodes(4, GPU_NODE), &queues);
        let replica = job("root.a", request).demanding(|demand| demand.replica_of = Some(1));
        let pods = simulation.submit_many(4, &replica);
        simulation.step();
        let nodes = simulation.nodes_of(&pods);
        assert_eq!(nodes.len(), nodes_used, "{request} with {queue:?}");
    }
}

#[test]
fn a_pods_own_preference_counts_for_more_than_packing() {
    let cluster = [node("a", GPU_NODE), labelled(node("b", GPU_NODE), "k", "v")];
    let mut simulation = Simulation::new(0, cluster, &[]);
    let first = simulation.submit(&job("root", "gpu=1"));
    let term = Term::by_labels(vec![Requirement::one_of("k", ["v"])]);
    let preferences = vec![Preference { weight: 1, term }];
    let choosy = job("root", "gpu=1").demanding(|demand| demand.preferences = preferences);
    let choosy = simulation.submit(&choosy);
    simulation.step();
    assert_eq!(simulation.node_of(first), "a");
    assert_eq!(simulation.node_of(choosy), "b");
}

#[test]
fn a_plain_pod_is_nominated_only_once_room_is_short() {
    let mut simulation = Simulation::new(0, nodes(4, "cpu=4"), &[]);
    let pods = simulation.submit_many(16, &job("root", "cpu=1"));
    simulation.step();
    let is_nominated = |uid: &&_| simulation.pod(**uid).info.nominated.is_some();
    assert!(simulation.are_bound(&pods));
    assert_eq!(pods.iter().filter(is_nominated).count(), 4);
    assert_eq!(simulation.nodes_of(&pods[..4]).len(), 1);
}

#[test]
fn the_room_of_placeholders_is_free_to_a_pod_that_may_evict_them() {
    let mut simulation = Simulation::new(0, nodes(2, "cpu=8"), &[]);
    simulation.place_unmanaged(Role::Placeholder(-10), "cpu=8", "n0");
    let pod = job("root", "cpu=8");
    let evicting = pod
        .clone()
        .demanding(|demand| demand.evicts_below = Some(0));
    let first = simulation.submit(&evicting);
    simulation.step();
    assert_eq!(simulation.node_of(first), "n1");

    let meek = simulation.submit(&pod);
    simulation.step();
    assert_eq!(simulation.cause(meek), Cause::NoRoom);
    let second = simulation.submit(&evicting);
    simulation.step();
    assert!(!simulation.is_gated(second));
}
