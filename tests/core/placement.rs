//! What rules a node out: volumes, other pods, host ports and shared claims.

use yarnq::{
    nodes::{HOSTNAME, NodeSpec},
    scheduler::{Cause, Readiness, Relation, SpreadRule},
    simulate::Ending,
};

use crate::{fixtures::*, simulation::*};

const RECLAIMING: [(&str, &str); 3] = [
    (
        "root",
        "preemption: {reclaim: Enabled, after: 1s, minRunTime: 1s}",
    ),
    ("root.borrower", "capacity: {default: 0%}"),
    ("root.owner", ""),
];

/// Each node is named for its zone, and has 8 GPUs.
fn in_zones(names: &[&str]) -> Vec<NodeSpec> {
    let each = names.iter().map(|name| {
        let zone = name.trim_end_matches(char::is_numeric);
        labelled(node(name, "gpu=8"), "zone", zone)
    });
    each.collect()
}

#[test]
fn a_pod_whose_claim_is_unusable_waits_uncharged_and_names_it() {
    let queues = [("root.a", ""), ("root.b", "")];
    let mut simulation = Simulation::new(0, nodes(1, "gpu=8"), &queues);
    let pod = simulation.submit(&job("root.a", "gpu=8").mounting("data"));
    let sibling = simulation.submit(&job("root.b", "gpu=8"));
    simulation.step();
    assert!(simulation.is_bound(sibling));
    simulation.end(sibling);
    for readiness in [Readiness::Unbound, Readiness::Lost, Readiness::Deleting] {
        simulation.run(100);
        let reason = simulation.reason(pod).unwrap();
        assert_eq!(reason.cause, Cause::AwaitingVolume);
        assert!(reason.message.contains("PersistentVolumeClaim data"));
        assert!(simulation.used().is_empty());
        simulation.set_readiness("data", readiness);
    }
    simulation.set_readiness("data", Readiness::Ready);
    simulation.step();
    assert!(simulation.is_bound(pod));
}

#[test]
fn nothing_is_evicted_for_a_pod_that_could_not_run_where_the_victim_does() {
    let mut simulation = Simulation::new(0, in_zones(&["east", "west"]), &RECLAIMING);
    let borrower = job("root.borrower", "gpu=2");
    let in_west = simulation.submit_many(4, &borrower.clone().on("zone", "west"));
    simulation.run(2);
    simulation.submit_many(4, &borrower.on("zone", "east"));
    simulation.run(2);
    simulation.bind_volume("far", "zone", "north");
    for claim in ["absent", "far"] {
        simulation.submit(&job("root.owner", "gpu=8").mounting(claim));
    }
    simulation.run(120);
    assert_eq!(simulation.evicted(), []);

    simulation.bind_volume("near", "zone", "west");
    let pod = simulation.submit(&job("root.owner", "gpu=8").mounting("near"));
    simulation.run(30);
    assert_eq!(simulation.evicted(), in_west);
    assert_eq!(simulation.node_of(pod), "west");
}

#[test]
fn a_gang_of_unlike_pods_with_a_volume_is_placed_where_all_of_it_fits() {
    for zone in ["east", "west"] {
        let mut simulation = Simulation::new(0, in_zones(&["east", "west"]), &[]);
        simulation.bind_volume("data", "zone", zone);
        let member = |request| job("root", request).gang("g", 5);
        let mut gang = simulation.submit_many(4, &member("gpu=1"));
        gang.push(simulation.submit(&member("gpu=8").mounting("data")));
        simulation.step();
        assert!(simulation.are_bound(&gang));
        assert_eq!(simulation.node_of(gang[4]), zone);
    }
}

#[test]
fn a_gang_with_one_member_to_a_node_waits_whole_for_enough_nodes() {
    let member = job("root", "gpu=1").gang("g", 3).labelled("role", "g");
    let by_affinity = member.clone().keeping(Relation::Apart, "g", HOSTNAME);
    for member in [by_affinity, member.on_host_port(29500)] {
        let mut simulation = Simulation::new(0, nodes(3, "gpu=8"), &[]);
        simulation.submit(&job("root", "gpu=8").lasting(300));
        let gang = simulation.submit_many(3, &member);
        simulation.run(299);
        assert!(gang.iter().all(|pod| simulation.is_gated(*pod)));
        assert_eq!(simulation.cause(gang[0]), Cause::RuledOut);
        simulation.run(2);
        assert_eq!(simulation.nodes_of(&gang).len(), 3);
        assert_eq!(simulation.events, []);
    }
}

#[test]
fn a_pod_keeps_away_from_a_running_one_that_repels_it() {
    let mut simulation = Simulation::new(0, in_zones(&["east1", "east2", "west"]), &[]);
    let loner = job("root", "gpu=1").keeping(Relation::Apart, "noisy", "zone");
    let loners = ["east", "west"].map(|zone| simulation.submit(&loner.clone().on("zone", zone)));
    simulation.step();
    let noisy = simulation.submit(&job("root", "gpu=1").labelled("role", "noisy"));
    simulation.run(100);
    assert_eq!(simulation.cause(noisy), Cause::RuledOut);
    simulation.end(loners[1]);
    simulation.step();
    assert_eq!(simulation.node_of(noisy), "west");
}

#[test]
fn a_pod_waits_for_the_peer_that_it_must_be_near() {
    let mut simulation = Simulation::new(0, in_zones(&["east", "west1", "west2"]), &[]);
    let client = simulation.submit(&job("root", "gpu=8").keeping(Relation::Near, "cache", "zone"));
    simulation.run(100);
    assert_eq!(simulation.cause(client), Cause::RuledOut);
    let cache = job("root", "gpu=1").labelled("role", "cache");
    simulation.submit(&cache.on("zone", "west"));
    simulation.step();
    assert!(simulation.node_of(client).starts_with("west"));
}

#[test]
fn a_gang_that_must_stay_together_takes_a_zone_that_holds_all_of_it() {
    let mut simulation = Simulation::new(0, in_zones(&["east", "west1", "west2"]), &[]);
    let member = job("root", "gpu=8").gang("g", 2).labelled("role", "g");
    let gang = simulation.submit_many(2, &member.keeping(Relation::Near, "g", "zone"));
    simulation.step();
    assert_eq!(simulation.nodes_of(&gang), ["west1", "west2"].into());
}

#[test]
fn a_hard_spread_holds_pods_back_while_one_zone_is_full() {
    let mut simulation = Simulation::new(0, in_zones(&["east", "west"]), &[]);
    let blocker = simulation.submit(&job("root", "gpu=7").on("zone", "west"));
    simulation.step();
    let spread = Relation::Spread(SpreadRule::default());
    let replica = job("root", "gpu=1").labelled("role", "web");
    let pods = simulation.submit_many(6, &replica.keeping(spread, "web", "zone"));
    simulation.run(100);
    assert!(simulation.are_bound(&pods[..3]));
    assert_eq!(simulation.cause(pods[3]), Cause::RuledOut);
    simulation.end(blocker);
    simulation.step();
    assert!(simulation.are_bound(&pods));
}

#[test]
fn preemption_takes_the_pod_that_holds_a_port_and_not_one_that_only_holds_room() {
    let mut simulation = Simulation::new(0, nodes(1, "gpu=8"), &RECLAIMING);
    let holder = simulation.submit(&job("root.borrower", "gpu=1").on_host_port(80));
    simulation.run(2);
    simulation.submit(&job("root.borrower", "gpu=7"));
    simulation.run(2);
    let pod = simulation.submit(&job("root.owner", "gpu=1").on_host_port(80));
    simulation.run(30);
    assert_eq!(simulation.evicted(), [holder]);
    assert!(simulation.is_bound(pod));
}

#[test]
fn a_claim_that_pods_share_is_charged_once_for_as_long_as_any_of_them_runs() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=8 gpu=1"), &[]);
    let pods = simulation.submit_many(2, &job("root", "cpu=1").sharing("device", "gpu=1"));
    let rival = simulation.submit(&job("root", "gpu=1"));
    simulation.step();
    assert!(simulation.are_bound(&pods));
    for pod in pods {
        assert_eq!(gpus(&simulation.used()), 1);
        assert!(simulation.is_gated(rival));
        simulation.restart();
        simulation.end(pod);
        simulation.step();
    }
    assert!(simulation.is_bound(rival));
}

#[test]
fn no_room_is_reserved_for_a_gang_that_its_own_rule_keeps_off_every_node() {
    let queues = [("root.a", "maxCapacity: {cpu: 6}")];
    let mut simulation = Simulation::new(0, nodes(2, "cpu=8"), &queues);
    simulation.submit(&job("root.a", "cpu=1"));
    let member = job("root.a", "cpu=2").gang("g", 3).on_host_port(80);
    simulation.submit_many(3, &member);
    simulation.run(1);
    let later = simulation.submit(&job("root.a", "cpu=1"));
    simulation.run(1);
    assert!(simulation.is_bound(later));
}

#[test]
fn no_room_is_reserved_for_a_member_that_could_never_fit_beside_its_gang() {
    let mut simulation = Simulation::new(0, nodes(2, "cpu=8"), &[("root.a", "")]);
    let gang = simulation.submit_many(2, &job("root.a", "cpu=7").gang("g", 2));
    simulation.run(1);
    simulation.set_queue("root.a", "maxCapacity: {cpu: 12}");
    simulation.terminate(gang[0], Ending::Evicted);
    simulation.run(10);
    let later = simulation.submit(&job("root.a", "cpu=1"));
    simulation.run(1);
    assert!(simulation.is_bound(later));
}
