//! Taking borrowed room back, through the real Eviction API.

use crate::{harness::*, manifests::*};

scenarios![
    k10_nothing_is_evicted_unless_that_lets_the_pod_fit,
    k11_a_queue_over_its_guarantee_evicts_nothing,
    k12_freed_room_is_kept_for_the_claimant,
    k13_only_as_many_executors_go_as_are_needed,
    k14_a_victim_that_never_ends_gives_way_to_another_plan,
    observing_and_disruption_budgets_evict_nothing,
    a_priority_class_is_no_way_round_a_guarantee,
];

const AT_ONCE: (&str, &str) = (
    "root",
    "preemption: {reclaim: Enabled, after: 0s, minRunTime: 0s}",
);

fn victims(c: &Cluster, count: usize) -> Vec<String> {
    let mut victims: Vec<String> = c
        .await_events("Preempted", count)
        .iter()
        .map(|event| event.split(':').next().unwrap().into())
        .collect();
    victims.sort();
    victims
}

fn k10_nothing_is_evicted_unless_that_lets_the_pod_fit(c: &mut Cluster) {
    c.nodes("n1 n2 n3 n4", "cpu=64 gpu=8", "");
    c.queues(&[
        AT_ONCE,
        (
            "root.safe",
            "capacity: {default: 0%}, preemption: {preemptible: false}",
        ),
        ("root.spot", "capacity: {default: 0%}"),
        ("root.owner", ""),
    ]);
    for node in ["n1", "n2", "n3", "n4"] {
        let on_node = |queue: &str| {
            pod(&format!("{queue}-{node}"), queue, "gpu=1")
                .spec(&format!("nodeSelector: {{kubernetes.io/hostname: {node}}}"))
        };
        c.apply(on_node("safe").times(6) + &on_node("spot").times(2));
    }
    c.counts("", is_running, 32);
    c.apply(pod("eight", "owner", "gpu=8"));
    c.waits("eight", "NoRoom");
    assert_eq!(c.metric("yarnq_evictions_total"), 0);
    c.start_pod(&pod("one", "owner", "gpu=1"));
    assert_has(
        &c.await_events("Preempted", 1)[0],
        &[
            "spot-",
            "for default/one of queue root.owner",
            "below its guarantee",
        ],
    );
    c.status("root.owner", "used/gpu", "1");
}

fn k11_a_queue_over_its_guarantee_evicts_nothing(c: &mut Cluster) {
    c.nodes("n", "cpu=300m", "");
    c.queues(&[
        AT_ONCE,
        ("root.a", "capacity: {cpu: 150m}"),
        ("root.b", "capacity: {cpu: 150m}"),
        ("root.c", "capacity: {cpu: 0}"),
    ]);
    c.start_pod(&pod("a", "a", "cpu=250m"));
    c.apply(pod("c", "c", "cpu=50m").within("Deployment"));
    c.counts("c", is_running, 1);
    c.apply(pod("more", "a", "cpu=50m"));
    c.waits("more", "NoRoom");
    assert_eq!(c.metric("yarnq_evictions_total"), 0);
}

fn k12_freed_room_is_kept_for_the_claimant(c: &mut Cluster) {
    c.nodes("n", "cpu=8 gpu=8", "");
    c.queues(&[
        AT_ONCE,
        ("root.owner", "capacity: {gpu: 8}"),
        ("root.spot", ""),
    ]);
    c.start_pod(&pod("slow", "spot", "gpu=4").lingering());
    c.apply(pod("quick", "spot", "gpu=4").within("Deployment"));
    let quick = c.counts("quick", is_running, 1).remove(0);
    c.apply(pod("claimant", "owner", "gpu=8"));
    c.waits("claimant", "AwaitingPreemption");
    c.waits(&c.counts("quick", is_gated, 1)[0], "YieldsToOlder");
    c.kubectl("delete pod slow --force");
    c.runs("claimant");
    assert_eq!(victims(c, 2), [quick, "slow".into()]);
}

fn k13_only_as_many_executors_go_as_are_needed(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[
        AT_ONCE,
        ("root.a", "capacity: {default: 0%}"),
        ("root.b", ""),
    ]);
    c.start_pod(&pod("driver", "a", "cpu=2").spark("s", "driver"));
    c.apply(pod("executor", "", "cpu=2").spark("s", "executor").times(3));
    c.counts("executor", is_running, 3);
    for (name, size, gone) in [("some", "cpu=3", 2), ("more", "cpu=3", 3)] {
        c.start_pod(&pod(name, "b", size));
        assert!(
            victims(c, gone)
                .iter()
                .all(|victim| victim.starts_with("executor"))
        );
    }
    c.start_pod(&pod("rest", "b", "cpu=2"));
    c.is_gone("driver");
}

fn k14_a_victim_that_never_ends_gives_way_to_another_plan(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=4", "");
    let none = "capacity: {default: 0%}";
    c.queues(&[
        AT_ONCE,
        ("root.owner", ""),
        ("root.x", none),
        ("root.y", none),
    ]);
    c.start_pod(&pod("willing", "y", "cpu=4").label("yarnq.io/preemptible", "false"));
    c.start_pod(
        &pod("stuck", "x", "cpu=4")
            .lingering()
            .spec("terminationGracePeriodSeconds: 1"),
    );
    for queue in ["x", "y"] {
        c.apply(pod(&format!("rival-{queue}"), queue, "cpu=4"));
    }
    c.waits("rival-y", "NoRoom");
    assert_eq!(c.metric("yarnq_evictions_total"), 0);
    c.start_pod(&pod("claimant", "owner", "cpu=4"));
    assert_eq!(victims(c, 2), ["stuck", "willing"]);
}

fn observing_and_disruption_budgets_evict_nothing(c: &mut Cluster) {
    c.nodes("n", "cpu=4", "");
    c.queues(&[
        ("root", &AT_ONCE.1.replace("Enabled", "Observe")),
        ("root.owner", "capacity: {cpu: 4}"),
        ("root.late", ""),
        ("root.spot", ""),
    ]);
    c.start_pod(&pod("free", "spot", "cpu=2").label("yarnq.io/preemptible", "false"));
    c.start_pod(&pod("guarded", "spot", "cpu=2").label("guarded", "yes"));
    c.kubectl("create pdb guarded --selector guarded=yes --min-available 1");
    c.apply(pod("observed", "owner", "cpu=2"));
    assert_has(&c.await_events("WouldPreempt", 1)[0], &["guarded: "]);
    c.counts("", is_running, 2);

    c.queues(&[AT_ONCE]);
    c.runs("observed");
    assert_eq!(victims(c, 1), ["free"]);
    c.runs("guarded");
}

fn a_priority_class_is_no_way_round_a_guarantee(c: &mut Cluster) {
    c.apply(priority_class("high", 1000));
    c.nodes("n1 n2", "cpu=4", "");
    c.queues(&[("root.a", ""), ("root.b", "")]);
    c.start_pod(&pod("guaranteed", "a", "cpu=4"));
    c.apply(
        pod("pushy", "b", "cpu=3")
            .spec("priorityClassName: high")
            .times(3),
    );
    c.waits("pushy-2", "NoRoom");
    c.counts("pushy", is_running, 1);
    c.runs("guaranteed");
}
