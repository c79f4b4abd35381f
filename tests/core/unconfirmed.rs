//! Decisions that are overtaken before they are written.

use yarnq::scheduler::{Action, Cause, Outlook, PodVersion};

use crate::{fixtures::*, simulation::*};

/// Submits pods, and returns their releases without carrying them out.
fn decide(simulation: &mut Simulation, count: u128, job: &Job) -> Vec<PodVersion> {
    let core = &mut simulation.core;
    for uid in 1..=count {
        core.update_pod(job.pod(uid, core.now()));
    }
    let actions = core.advance(usize::MAX).actions;
    let releases = actions.into_iter().map(|action| match action {
        Action::Release(release) => release.target,
        other => panic!("{other:?} is no release"),
    });
    releases.collect()
}

#[test]
fn only_as_many_releases_are_taken_back_as_a_fallen_ceiling_needs() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=8"), &[("root.p", ""), ("root.p.a", "")]);
    let releases = decide(&mut simulation, 4, &job("root.p.a", "cpu=1"));
    simulation.set_queue("root.p", "maxCapacity: {cpu: 3}");
    let core = &mut simulation.core;
    core.settle();
    assert_eq!(core.outlook(&releases[3]), Outlook::Overdrawn);
    core.take_back(&releases[3]);
    let outlooks: Vec<_> = releases
        .iter()
        .map(|release| core.outlook(release))
        .collect();
    assert_eq!(
        outlooks,
        [
            Outlook::Stands,
            Outlook::Stands,
            Outlook::Stands,
            Outlook::Moot
        ]
    );
    assert_eq!(core.advance(usize::MAX).actions, []);
    core.audit().unwrap();
    assert_eq!(simulation.cause(releases[3].pod.uid), Cause::QueueFull);
}

#[test]
fn a_gang_that_was_decided_starts_whole() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=8"), &[("root.a", "")]);
    let releases = decide(&mut simulation, 4, &job("root.a", "cpu=1").gang("g", 4));
    simulation.set_queue("root.a", "maxCapacity: {cpu: 2}");
    simulation.core.settle();
    assert_eq!(
        releases
            .iter()
            .filter(|release| simulation.core.outlook(release) == Outlook::Stands)
            .count(),
        4
    );
}

#[test]
fn the_first_pod_that_an_autoscaler_must_hear_of_is_not_taken_back() {
    let queues = [
        ("root", "cluster: {nodeFit: Ignore}"),
        ("root.a", "maxCapacity: {default: 50%}"),
    ];
    let mut simulation = Simulation::new(0, [], &queues);
    let releases = decide(&mut simulation, 2, &job("root.a", "cpu=1"));
    assert_eq!(
        releases
            .iter()
            .map(|release| simulation.core.outlook(release))
            .collect::<Vec<_>>(),
        [Outlook::Stands]
    );
}
