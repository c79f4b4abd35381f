//! Slots: granted, claimed, reused and returned.

use std::time::Duration;

use yarnq::scheduler::{AskInfo, AskState, Cause};

use crate::simulation::*;

fn ask(simulation: &Simulation, count: usize, min_count: usize) -> AskInfo {
    let Job {
        tenancy, demand, ..
    } = job("root", "cpu=2").app("ask");
    let (namespace, name, hold_for) = ("".into(), "ask".into(), Duration::from_mins(1));
    AskInfo {
        id: 1 << 120,
        namespace,
        name,
        created: simulation.now,
        demand,
        tenancy,
        count,
        min_count,
        hold_for,
        state: AskState::default(),
    }
}

fn claimant() -> Job {
    let mut job = job("root", "cpu=1");
    job.tenancy.ask = Some("ask".into());
    job
}

/// Slots held, slots claimed, slots returned, and what root is charged.
fn standing(simulation: &Simulation) -> (usize, usize, usize, String) {
    simulation.core.audit().unwrap();
    let (state, _) = simulation.core.ask_state("", "ask").unwrap();
    let claimed = state.slots.iter().filter(|slot| slot.pod.is_some()).count();
    (
        state.slots.len(),
        claimed,
        state.returned,
        simulation.core.used().to_string(),
    )
}

#[test]
fn the_minimum_is_granted_together_and_the_rest_as_room_comes() {
    let mut simulation = Simulation::new(0, nodes(4, "cpu=2"), &[]);
    let others = simulation.submit_many(3, &job("root", "cpu=2"));
    simulation.run(1);
    simulation.core.update_ask(ask(&simulation, 3, 2));
    for (other, granted) in others.into_iter().zip([0, 2, 3]) {
        simulation.run(1);
        assert_eq!(standing(&simulation).0, granted);
        simulation.end(other);
    }
}

#[test]
fn a_slot_is_charged_once_is_reused_and_goes_back_when_left_empty_even_across_a_restart() {
    let mut simulation = Simulation::new(0, nodes(2, "cpu=2"), &[]);
    let spec = ask(&simulation, 2, 2);
    simulation.core.update_ask(spec.clone());
    simulation.run(1);
    let stranger = simulation.submit(&job("root", "cpu=1"));
    let pods = simulation.submit_many(3, &claimant());
    simulation.run(1);
    assert_eq!(standing(&simulation), (2, 2, 0, "4 cpu".into()));
    assert_eq!(
        [simulation.cause(pods[2]), simulation.cause(stranger)],
        [Cause::NoSlot, Cause::NoRoom]
    );
    simulation.end(pods[0]);
    simulation.end(pods[1]);
    simulation.run(30);
    assert!(simulation.is_bound(pods[2]));

    let (state, _) = simulation.core.ask_state("", "ask").unwrap();
    simulation.restart();
    simulation.core.update_ask(AskInfo { state, ..spec });
    simulation.run(20);
    assert_eq!(standing(&simulation), (2, 1, 0, "4 cpu".into()));
    simulation.run(15);
    assert_eq!(standing(&simulation), (1, 1, 1, "3 cpu".into()));
    assert!(simulation.is_bound(stranger));
    simulation.core.remove_ask("", "ask");
    simulation.core.audit().unwrap();
    assert_eq!(simulation.core.used().to_string(), "2 cpu");
}

#[test]
fn a_deposed_leader_keeps_a_grant_only_if_its_status_was_written() {
    for written in [false, true] {
        let mut simulation = Simulation::new(0, nodes(2, "cpu=2"), &[]);
        let spec = ask(&simulation, 2, 2);
        simulation.core.update_ask(spec.clone());
        simulation.run(1);
        let (state, _) = simulation.core.ask_state("", "ask").unwrap();
        assert_eq!(state.slots.len(), 2);
        if written {
            simulation.core.update_ask(AskInfo { state, ..spec });
        }
        simulation.core.step_down();
        assert_eq!(standing(&simulation).0, if written { 2 } else { 0 });
    }
}
