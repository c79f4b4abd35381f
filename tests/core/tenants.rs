//! Users, applications, drivers and partitions.

use yarnq::scheduler::Cause;

use crate::{fixtures::*, simulation::*};

fn cpus_of(simulation: &Simulation, user: &str) -> u64 {
    simulation
        .held(|tenancy| tenancy.who.user == user)
        .get(&"cpu".into())
        / 1000
}

#[test]
fn the_minimum_percent_decides_how_many_users_share_a_queue() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "cpu=12"),
        &[("root.a", "users: {minimumPercent: 50}")],
    );
    let pods = ["u1", "u2", "u3"]
        .map(|user| simulation.submit_many(12, &job("root.a", "cpu=1").user(user).app(user)));
    simulation.run(1);
    assert_eq!(
        ["u1", "u2", "u3"].map(|user| cpus_of(&simulation, user)),
        [6, 6, 0]
    );
    assert_eq!(simulation.cause(pods[0][11]), Cause::UserLimit);
}

#[test]
fn the_limit_factor_counts_the_new_pod_but_a_first_pod_always_passes() {
    let queues = [(
        "root.a",
        "capacity: {cpu: 4}, users: {limitFactor: 1.5, weights: {heavy: 2}}",
    )];
    let mut simulation = Simulation::new(0, nodes(1, "cpu=64"), &queues);
    for (user, request) in [("small", "cpu=4"), ("heavy", "cpu=4"), ("large", "cpu=20")] {
        simulation.submit_many(5, &job("root.a", request).user(user));
    }
    simulation.run(1);
    assert_eq!(
        ["small", "heavy", "large"].map(|user| cpus_of(&simulation, user)),
        [4, 12, 20]
    );
}

#[test]
fn fifo_goes_by_priority_then_age_and_fair_by_dominant_share() {
    for (ordering, expected) in [("Fifo", [4, 0, 2]), ("Fair", [2, 2, 2])] {
        let mut simulation = Simulation::new(
            0,
            nodes(1, "cpu=6"),
            &[("root.a", &format!("ordering: {ordering}"))],
        );
        for (name, count, priority) in [("old", 6, 0), ("new", 6, 0), ("urgent", 2, 5)] {
            simulation.submit_many(
                count,
                &job("root.a", "cpu=1")
                    .app(name)
                    .user(name)
                    .priority(priority),
            );
        }
        simulation.run(1);
        assert_eq!(
            ["old", "new", "urgent"].map(|user| cpus_of(&simulation, user)),
            expected,
            "{ordering}"
        );
    }
}

#[test]
fn running_limits_hold_at_every_ancestor_and_never_stop_a_started_application() {
    let queues = [
        (
            "root.p",
            "apps: {maxRunning: 2}, users: {maxRunningApps: 1}",
        ),
        ("root.p.a", ""),
        ("root.p.b", ""),
    ];
    let mut simulation = Simulation::new(0, nodes(1, "cpu=64"), &queues);
    let first = simulation.submit_many(
        3,
        &job("root.p.a", "cpu=1").user("u1").app("first").lasting(10),
    );
    simulation.run(1);
    let [same_user, second, third] =
        ["u1", "u2", "u3"].map(|user| simulation.submit(&job("root.p.b", "cpu=1").user(user)));
    simulation.run(1);
    assert!(
        first
            .iter()
            .chain([&second])
            .all(|pod| simulation.is_bound(*pod))
    );
    assert_eq!(
        [simulation.cause(same_user), simulation.cause(third)],
        [Cause::AppLimit; 2]
    );
    simulation.run(10);
    assert!(simulation.is_bound(same_user) && !simulation.is_bound(third));
}

#[test]
fn a_lifetime_runs_from_the_start_of_running_and_survives_a_restart() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "cpu=1"),
        &[("root.a", "apps: {maxLifetime: 30s}")],
    );
    simulation.submit(&job("root.a", "cpu=1").lasting(20));
    let pods = simulation.submit_many(3, &job("root.a", "cpu=1").app("long").lasting(20));
    simulation.run(45);
    simulation.restart();
    simulation.run(3);
    assert_eq!(simulation.events, []);
    simulation.run(4);
    simulation.events.sort_unstable();
    assert_eq!(
        simulation.events,
        [
            (pods[1], Cause::LifetimeExceeded),
            (pods[2], Cause::LifetimeExceeded)
        ]
    );
}

#[test]
fn the_driver_share_is_of_what_the_queue_can_really_reach() {
    let queues = [("root.a", "capacity: {cpu: 4}"), ("root.b", "")];
    let mut simulation = Simulation::new(0, nodes(1, "cpu=20"), &queues);
    simulation.submit(&job("root.b", "cpu=16").lasting(10));
    simulation.run(1);
    let drivers: Vec<_> = (0..20)
        .map(|app| simulation.submit(&job("root.a", "cpu=1").user("u").driver(&app.to_string())))
        .collect();
    simulation.run(2);
    assert_eq!(
        (cpus_of(&simulation, "u"), simulation.cause(drivers[2])),
        (2, Cause::DriverShare)
    );
    simulation.run(10);
    assert_eq!(cpus_of(&simulation, "u"), 10);
}

#[test]
fn workers_wait_for_their_driver_and_one_that_cannot_fit_beside_it_is_refused() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=4"), &[]);
    let blocker = simulation.submit(&job("root", "cpu=3"));
    simulation.run(1);
    simulation.submit(&job("root", "cpu=2").driver("ray"));
    let worker = simulation.submit(&job("root", "cpu=1").app("ray"));
    simulation.run(1);
    assert_eq!(simulation.cause(worker), Cause::AwaitingDriver);
    simulation.end(blocker);
    simulation.run(1);
    assert!(simulation.is_bound(worker));
    assert_eq!(
        job("root", "cpu=3").app("ray").refusal(&simulation.core),
        Some(Cause::NoRoomBesideDriver)
    );
}

#[test]
fn only_a_lending_partition_takes_pods_of_the_default_one() {
    for (exclusive, running) in [(true, 2), (false, 6)] {
        let root = format!("cluster: {{partitions: {{p: {{exclusive: {exclusive}}}}}}}");
        let cluster = [
            node("plain", "cpu=2"),
            labelled(node("special", "cpu=4"), "yarnq.io/partition", "p"),
        ];
        let mut simulation = Simulation::new(
            0,
            cluster,
            &[
                ("root", &root),
                ("root.a", ""),
                ("root.b", "partitions: {p: {}}"),
            ],
        );
        let pods = simulation.submit_many(8, &job("root.a", "cpu=1"));
        simulation.run(1);
        assert_eq!(cpus_of(&simulation, "someone"), running);
        assert_eq!(simulation.node_of(pods[0]), "plain");
        let borrowed = simulation
            .core
            .queue_view("root.a")
            .unwrap()
            .partitions
            .get("p")
            .map(|figures| figures.used.to_string());
        assert_eq!(borrowed, (!exclusive).then(|| "4 cpu".into()));
        let large = |queue| job(queue, "cpu=4").refusal(&simulation.core);
        assert_eq!(
            (large("root.a"), large("root.b")),
            (exclusive.then_some(Cause::AccessDenied), None)
        );
    }
}

#[test]
fn demand_without_a_guarantee_comes_last_but_does_not_drag_the_rest_of_its_queue_down() {
    let queues = [
        ("root.cpu", "capacity: {default: 3w, gpu: 0}"),
        ("root.gpu", ""),
    ];
    let mut simulation = Simulation::new(0, nodes(1, "cpu=8 gpu=2"), &queues);
    simulation.submit(&job("root.cpu", "gpu=1"));
    simulation.run(1);
    for queue in ["root.cpu", "root.gpu"] {
        simulation.submit(&job(queue, "gpu=1").user(queue));
        simulation.submit_many(8, &job(queue, "cpu=1").user(queue));
    }
    simulation.run(1);
    let held = |user| {
        simulation
            .held(|tenancy| tenancy.who.user == user)
            .to_string()
    };
    assert_eq!(
        [held("root.cpu"), held("root.gpu")],
        ["6 cpu", "2 cpu, 1 gpu"]
    );
}

#[test]
fn a_waiting_worker_starts_when_the_last_running_one_ends() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=2"), &[]);
    simulation.submit(&job("root", "cpu=1").driver("s"));
    simulation.submit_many(3, &job("root", "cpu=1").app("s").lasting(2));
    simulation.run(10);
    assert_eq!(simulation.finished().count(), 3);
}

#[test]
fn a_stated_gang_size_is_no_way_round_a_user_limit() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "cpu=10"),
        &[("root.a", "users: {limitFactor: 0.3}")],
    );
    simulation.submit_many(2, &job("root.a", "cpu=1").gang("g", 2));
    simulation.step();
    simulation.submit_many(5, &job("root.a", "cpu=1").gang("g", 5000));
    simulation.run(2);
    assert_eq!(simulation.held(|_| true), amounts("cpu=3 pods=3"));
}

#[test]
fn a_gang_of_workers_must_fit_beside_its_driver() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "cpu=10"),
        &[("root.a", "maxCapacity: {cpu: 4}")],
    );
    simulation.submit(&job("root.a", "cpu=1").driver("s"));
    simulation.step();
    let refusal = |size| {
        job("root.a", "cpu=1")
            .gang("s", size)
            .refusal(&simulation.core)
    };
    assert_eq!(
        (refusal(3), refusal(4)),
        (None, Some(Cause::NoRoomBesideDriver))
    );
}

#[test]
fn room_that_many_shapes_want_goes_to_them_in_order() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=1"), &[]);
    let all: Vec<_> = (0..40)
        .map(|index| {
            simulation.submit(&job("root", &format!("cpu={}m", 600 + index * 7 % 40)).lasting(1))
        })
        .collect();
    simulation.run(60);
    assert_eq!(
        simulation
            .finished()
            .map(|pod| pod.info.uid)
            .collect::<Vec<_>>(),
        all
    );
}
