//! Slots: granted, claimed, reused and returned.

use yarnq::{
    nodes::{HOSTNAME, Health, NodeSpec},
    scheduler::{Cause, Role},
    simulate::Ending,
};

use crate::{fixtures::*, simulation::*};

const RECLAIM: &str = "preemption: {reclaim: Enabled, after: 1s, minRunTime: 1s}";

#[derive(Debug, PartialEq)]
struct Slots {
    empty: usize,
    claimed: usize,
    returned: usize,
}

fn slots(simulation: &Simulation) -> Slots {
    let core = &simulation.core;
    core.audit().unwrap();
    let ask = core.ask_named("", "ask").unwrap();
    Slots {
        empty: ask.empty.len(),
        claimed: ask.claimed.len(),
        returned: core.ask_state(ask).returned,
    }
}

fn claimant() -> Job {
    job("root", "cpu=1").drawing_on("ask")
}

/// A cluster of two nodes, and an ask that has been granted the whole of one. Returns the name of
/// that node too.
fn with_one_slot() -> (Simulation, String) {
    let mut simulation = Simulation::new(0, nodes(2, "cpu=2"), &[]);
    simulation.ask("ask", &job("root", "cpu=2"), 1, 1);
    simulation.run(1);
    let ask = simulation.store().asks.values().next().unwrap();
    let node = ask.recorded.slots[0].node.as_deref().unwrap().into();
    (simulation, node)
}

#[test]
fn the_minimum_is_granted_together_and_the_rest_as_room_comes() {
    let mut simulation = Simulation::new(0, nodes(4, "cpu=2"), &[]);
    let others = simulation.submit_many(3, &job("root", "cpu=2"));
    simulation.run(1);
    simulation.ask("ask", &job("root", "cpu=2"), 3, 2);
    for (other, granted) in others.into_iter().zip([0, 2, 3]) {
        simulation.run(1);
        assert_eq!(slots(&simulation).empty, granted);
        simulation.end(other);
    }
}

#[test]
fn a_slot_is_charged_once_is_reused_and_goes_back_when_left_empty_even_across_a_restart() {
    let assert_stands = |simulation: &Simulation, [empty, claimed, returned]: [_; 3], used| {
        let expected = Slots {
            empty,
            claimed,
            returned,
        };
        assert_eq!(slots(simulation), expected);
        assert_eq!(simulation.used().to_string(), used);
    };
    let mut simulation = Simulation::new(0, nodes(2, "cpu=2"), &[]);
    simulation.ask("ask", &job("root", "cpu=2"), 2, 2);
    simulation.run(1);
    let stranger = simulation.submit(&job("root", "cpu=1"));
    let pods = simulation.submit_many(3, &claimant());
    simulation.run(1);
    assert_stands(&simulation, [0, 2, 0], "4 cpu");
    assert_eq!(simulation.cause(pods[2]), Cause::NoSlot);
    assert_eq!(simulation.cause(stranger), Cause::NoRoom);
    simulation.end(pods[0]);
    simulation.end(pods[1]);
    simulation.run(30);
    assert!(simulation.is_bound(pods[2]));

    simulation.restart();
    simulation.run(20);
    assert_stands(&simulation, [1, 1, 0], "4 cpu");
    simulation.run(15);
    assert_stands(&simulation, [0, 1, 1], "3 cpu");
    assert!(simulation.is_bound(stranger));
    simulation.release_ask("ask");
    simulation.step();
    simulation.core.audit().unwrap();
    assert_eq!(simulation.used().to_string(), "2 cpu");
}

#[test]
fn a_deposed_leader_keeps_a_grant_only_if_its_status_was_written() {
    let (mut simulation, _) = with_one_slot();
    simulation.core.step_down();
    assert_eq!(slots(&simulation).empty, 1);

    let mut unwritten = simulation.store().asks.values().next().unwrap().clone();
    unwritten.recorded.slots.clear();
    simulation.core.update_ask(unwritten);
    simulation.core.lead();
    simulation.core.advance(usize::MAX);
    assert_eq!(slots(&simulation).empty, 1);
    simulation.core.step_down();
    assert_eq!(slots(&simulation).empty, 0);
}

#[test]
fn a_slot_outlasts_a_cordon_of_its_node() {
    let (mut simulation, name) = with_one_slot();
    simulation.submit(&job("root", "cpu=2"));
    simulation.run(1);
    for health in [Health::Cordoned, Health::Ready] {
        let node = node(&name, "cpu=2");
        simulation.set_node(NodeSpec { health, ..node });
        simulation.run(2);
    }
    let pod = simulation.submit(&claimant());
    simulation.run(1);
    assert_eq!(simulation.node_of(pod), name);
}

#[test]
fn a_slot_whose_node_is_taken_moves_to_where_there_is_room() {
    let (mut simulation, name) = with_one_slot();
    simulation.place_unmanaged(Role::Unmanaged, "cpu=2", &name);
    simulation.run(1);
    let stranger = simulation.submit(&job("root", "cpu=2"));
    let pod = simulation.submit(&claimant());
    simulation.run(1);
    assert_ne!(simulation.node_of(pod), name);
    assert!(simulation.is_gated(stranger));
}

#[test]
fn a_pod_whose_slot_was_preempted_queues_like_any_other() {
    let queues = [
        ("root", RECLAIM),
        ("root.borrower", "capacity: {default: 0%}"),
        ("root.owner", ""),
    ];
    let mut simulation = Simulation::new(0, nodes(1, "cpu=2"), &queues);
    let borrower = job("root.borrower", "cpu=2");
    simulation.ask("ask", &borrower, 1, 1);
    let victim = simulation.submit(&borrower.drawing_on("ask"));
    simulation.run(2);
    simulation.submit(&job("root.owner", "cpu=2").lasting(20));
    simulation.run(40);
    assert_eq!(simulation.evicted(), [victim]);
    let replacement = simulation.pods().next().unwrap();
    assert!(simulation.is_bound(replacement.info.uid));
}

#[test]
fn a_pod_whose_ask_is_released_queues_like_any_other() {
    let (mut simulation, _) = with_one_slot();
    let pods = simulation.submit_many(2, &claimant());
    simulation.run(60);
    assert_eq!(simulation.cause(pods[1]), Cause::NoSlot);
    simulation.release_ask("ask");
    simulation.run(1);
    assert!(simulation.are_bound(&pods));
}

#[test]
fn a_gang_takes_an_asks_slots_all_together_or_not_at_all() {
    let mut simulation = Simulation::new(0, nodes(4, "cpu=1"), &[]);
    let others = simulation.submit_many(2, &job("root", "cpu=1"));
    simulation.run(1);
    simulation.ask("ask", &job("root", "cpu=1"), 4, 2);
    let gang = simulation.submit_many(4, &claimant().gang("g", 4));
    simulation.run(5);
    assert_eq!(slots(&simulation).empty, 2);
    assert!(gang.iter().all(|pod| simulation.is_gated(*pod)));
    assert_eq!(simulation.cause(gang[0]), Cause::NoSlot);
    for other in others {
        simulation.end(other);
    }
    simulation.run(1);
    assert!(simulation.are_bound(&gang));
    assert_eq!(slots(&simulation).claimed, 4);
}

#[test]
fn partly_granted_asks_of_different_priorities_preempt_beside_a_protected_pod() {
    let mut simulation = Simulation::new(0, nodes(5, "gpu=8"), &[("root", RECLAIM)]);
    let slot = job("root", "gpu=8");
    let mut protected = slot.clone().priority(9);
    protected.tenancy.protected = true;
    let protected = simulation.submit(&protected);
    let blockers = simulation.submit_many(2, &slot.clone().priority(9));
    simulation.run(1);
    simulation.ask("low", &slot, 4, 1);
    simulation.run(1);
    simulation.ask("ask", &slot.priority(5), 3, 1);
    simulation.end(blockers[0]);
    simulation.run(30);
    assert_eq!(slots(&simulation).empty, 3);
    assert!(simulation.is_bound(protected));
    assert_eq!(simulation.evicted(), []);
}

#[test]
fn a_terminating_pod_keeps_its_slot_across_a_restart() {
    let (mut simulation, _) = with_one_slot();
    let pod = simulation.submit(&claimant());
    simulation.run(1);
    simulation.terminate(pod, Ending::Evicted);
    simulation.restart();
    simulation.run(1);
    let replacement = simulation.pods().last().unwrap();
    assert!(replacement.info.is_gated());
    assert_eq!(simulation.used().get(&"cpu".into()), 2000);
}

#[test]
fn a_pod_that_queues_past_a_slot_with_no_room_leaves_that_slot_alone() {
    let mut simulation = Simulation::new(0, nodes(4, "cpu=2"), &[("root", "nodeChoice: Spread")]);
    simulation.ask("ask", &job("root", "cpu=2"), 2, 2);
    let first = simulation.submit(&claimant().on(HOSTNAME, "n0"));
    simulation.run(61);
    let health = Health::Cordoned;
    simulation.set_node(NodeSpec {
        health,
        ..node("n0", "cpu=2")
    });
    simulation.submit_many(3, &job("root", "cpu=1"));
    simulation.run(1);
    simulation.end(first);
    let second = simulation.submit(&claimant());
    simulation.run(1);
    assert!(simulation.is_bound(second));
    assert_eq!(slots(&simulation).claimed, 0);
}
