//! Pods that are released and do not bind, or are deleted and do not go.

use std::time::Duration;

use yarnq::{
    nodes::{Health, NodeSpec},
    scheduler::{Action, Cause, Nomination, PodUid, Readiness, Release, Role, Scheduler},
    simulate::Ending,
};

use crate::{fixtures::*, simulation::*};

const TWO_QUEUES: [(&str, &str); 2] = [("root.a", ""), ("root.b", "")];

#[test]
fn pods_that_name_an_absent_scheduler_hold_up_nobody_else() {
    let mut simulation = Simulation::new(0, nodes(4, "cpu=8"), &TWO_QUEUES);
    let tiny = job("root.a", "cpu=1m");
    for round in 0..20 {
        simulation.submit(&tiny.clone().for_absent_scheduler());
        simulation.ask(&format!("ask-{round}"), &tiny, 1, 1);
        let other = simulation.submit(&job("root.b", "cpu=1"));
        simulation.step();
        assert!(simulation.is_bound(other), "round {round}");
    }
}

#[test]
fn a_pod_that_does_not_bind_frees_its_node_for_others_but_stays_charged() {
    let pod = job("root.a", "gpu=8");
    for pod in [pod.clone().unplaceable(), pod.for_absent_scheduler()] {
        let mut simulation = Simulation::new(0, nodes(1, "gpu=8"), &TWO_QUEUES);
        let stuck = simulation.submit(&pod);
        simulation.step();
        let next_of_its_own = simulation.submit(&job("root.a", "gpu=8"));
        let other = simulation.submit(&job("root.b", "gpu=8"));
        simulation.run(65);
        assert!(simulation.is_bound(other));
        assert!(simulation.is_gated(next_of_its_own));
        assert_eq!(simulation.events, [(stuck, Cause::Unplaced)]);
        assert_eq!(gpus(&simulation.core.usages().used_in("root.a")), 8);
    }
}

#[test]
fn pods_that_are_slow_to_bind_keep_their_nodes_and_are_left_alone() {
    let mut simulation = Simulation::new(0, nodes(6, "gpu=8"), &TWO_QUEUES);
    simulation.faults.binding_time = Duration::from_mins(10);
    let pod = job("root.a", "gpu=8");
    let mut pods = simulation.submit_many(2, &pod.clone().gang("owned", 2));
    pods.extend(simulation.submit_many(2, &pod.clone().gang("bare", 2).bare()));
    pods.push(simulation.submit(&pod));
    simulation.ask("ask", &job("root.b", "gpu=8"), 1, 1);
    simulation.step();
    let late = simulation.submit_many(2, &job("root.b", "gpu=8"));
    simulation.run(601);
    assert!(simulation.are_bound(&pods));
    assert!(simulation.is_gated(late[1]));
    assert_eq!(simulation.events, []);
}

#[test]
fn a_gang_of_thousands_runs_however_long_its_binding_takes() {
    let mut simulation = Simulation::new(0, nodes(450, "gpu=8"), &[]);
    simulation.faults.binding_time = Duration::from_mins(3);
    simulation.faults.extra_filter = None;
    let gang = simulation.submit_many(3600, &job("root", "gpu=1").gang("g", 3600));
    simulation.run(181);
    assert!(simulation.are_bound(&gang));
    assert_eq!(simulation.events, []);
}

#[test]
fn a_stranded_gang_is_evicted_only_if_something_would_replace_it() {
    for is_bare in [false, true] {
        let mut simulation = Simulation::new(0, nodes(2, "gpu=1"), &[]);
        let mut member = job("root", "gpu=1").gang("g", 2);
        if is_bare {
            member = member.bare();
        }
        let gang = [member.clone(), member.unplaceable()].map(|pod| simulation.submit(&pod));
        simulation.run(55);
        assert_eq!(simulation.events, []);
        simulation.run(15);
        let mut evicted = simulation.evicted();
        evicted.sort_unstable();
        assert_eq!(evicted, if is_bare { &[] } else { &gang[..] });
        assert!(simulation.events.contains(&(gang[1], Cause::Unplaced)));
    }
}

#[test]
fn a_running_gang_outlives_an_extra_member_that_finds_no_node() {
    for restarts in [false, true] {
        let mut simulation = Simulation::new(0, nodes(3, "gpu=8"), &[]);
        let member = job("root", "gpu=8").gang("g", 2);
        let gang = simulation.submit_many(2, &member);
        let extra = simulation.submit(&member.unplaceable());
        simulation.run(30);
        if restarts {
            simulation.restart();
        }
        simulation.run(600);
        assert!(simulation.are_bound(&gang));
        assert_eq!(simulation.events, [(extra, Cause::Unplaced)]);
    }
}

#[test]
fn a_released_pod_whose_node_is_taken_has_the_first_call_on_other_room() {
    let (mut simulation, small, pod, _) = with_a_homeless_pod("gpu=8");

    simulation.submit_many(2, &job("root", "gpu=4"));
    for small in small {
        simulation.run(10);
        simulation.end(small);
    }
    simulation.run(10);
    assert_eq!(simulation.node_of(pod), "n0");
}

#[test]
fn a_pod_on_a_lost_node_is_charged_only_until_it_is_overdue() {
    let queues = [("root.a", "maxCapacity: {gpu: 8}")];
    let mut simulation = Simulation::new(0, nodes(2, "gpu=8"), &queues);
    let pod = simulation.submit(&job("root.a", "gpu=8"));
    simulation.step();
    let lost = node(simulation.node_of(pod), "gpu=8");
    let health = Health::NotReady;
    simulation.set_node(NodeSpec { health, ..lost });
    simulation.terminate(pod, Ending::Evicted);
    let replacement = simulation.pods().last().unwrap().info.uid;
    simulation.run(10);
    assert!(simulation.is_gated(replacement));
    simulation.run(10);
    assert!(simulation.are_bound(&[pod, replacement]));
    assert_eq!(gpus(&simulation.used()), 8);
}

/// Two nodes of eight GPUs. The first has two small pods. A pod that needs a whole node is released
/// to the second, just after an unmanaged pod of this size has come there. Returns those pods in
/// that order.
fn with_a_homeless_pod(intruder: &str) -> (Simulation, Vec<PodUid>, PodUid, PodUid) {
    let mut simulation = Simulation::new(0, nodes(2, "gpu=8"), &[]);
    let small = simulation.submit_many(2, &job("root", "gpu=4"));
    simulation.step();
    let intruder = simulation.place_unmanaged(Role::Unmanaged, intruder, "n1");
    simulation.step();
    simulation.core.remove_pod(intruder);
    let pod = simulation.submit(&job("root", "gpu=8"));
    simulation.step();
    assert!(!simulation.is_gated(pod));
    let info = simulation.pod(intruder).info.clone();
    simulation.core.update_pod(info);
    (simulation, small, pod, intruder)
}

#[test]
fn a_released_pod_whose_node_can_never_clear_has_another_cleared_for_it() {
    let (mut simulation, small, pod, _) = with_a_homeless_pod("gpu=1");
    simulation.submit_many(8, &job("root", "gpu=4"));
    for small in small {
        simulation.run(70);
        simulation.end(small);
    }
    simulation.run(10);
    assert_eq!(simulation.node_of(pod), "n0");
}

#[test]
fn room_that_comes_late_is_kept_for_a_whole_timeout() {
    let (mut simulation, _, pod, intruder) = with_a_homeless_pod("gpu=8");
    simulation.faults.binding_time = Duration::from_hours(1000);
    simulation.run(57);
    simulation.end(intruder);
    simulation.run(30);
    let pod = simulation.core.find_pod(pod).unwrap();
    assert!(simulation.core.allocation_of(pod).unwrap().node.is_some());
    assert_eq!(simulation.events, []);
}

#[test]
fn a_gang_that_names_another_scheduler_is_never_evicted_for_being_slow() {
    let mut simulation = Simulation::new(0, nodes(2, "gpu=1"), &[]);
    simulation.set_readiness("data", Readiness::Provisioning);
    let member = job("root", "gpu=1").gang("g", 2).for_absent_scheduler();
    simulation.submit_many(2, &member.mounting("data"));
    simulation.run(300);
    assert_eq!(simulation.events, []);
    simulation.set_readiness("data", Readiness::Ready);
    simulation.run(300);
    assert_eq!(simulation.events.len(), 2);
    assert_eq!(simulation.evicted(), []);
}

#[test]
fn a_refused_withdrawal_is_not_asked_for_again_at_once() {
    let mut core = Scheduler::default();
    for node in nodes(2, "gpu=8") {
        core.update_node(node);
    }
    core.lead();
    let mut pod = job("root", "gpu=1").pod(1, core.now());
    core.update_pod(pod.clone());
    core.advance(1);
    pod.revision = "nominated".into();
    pod.nominated = Some("n0".into());
    core.update_pod(pod);

    let mut refuse_all = || {
        let actions = core.advance(1).actions;
        for action in &actions {
            if let Action::Nominate(Nomination { target, .. })
            | Action::Release(Release { target, .. }) = action
            {
                core.hold_back(target, "no".into());
            }
        }
        actions.len()
    };
    assert_eq!([refuse_all(), refuse_all(), refuse_all()], [1, 1, 0]);
}
