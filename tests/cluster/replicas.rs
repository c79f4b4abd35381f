//! Leaders that come and go, and releases that are late.

use std::path::Path;

use serde_json::json;
use yarnq::sandbox::{NAMESPACE, Operator, Port};

use crate::{cable::Cable, harness::*, manifests::*};

scenarios![
    k16_a_follower_takes_over_from_a_leader_that_is_killed,
    a_new_leader_marks_one_pod_and_misses_no_release,
    a_new_leader_whose_watches_are_dead_catches_up_before_it_decides,
    k17_a_restart_counts_every_running_pod_first,
    a_deposed_leaders_release_is_refused,
    a_release_that_is_held_up_does_not_pass_a_ceiling_that_fell_meanwhile,
];

/// Starts a second replica as the leader. The first follows, and goes on serving the webhooks.
pub fn second_replica(c: &mut Cluster) -> Operator {
    let mut leader = Operator::new(Path::new(YARNQ)).unwrap();
    leader.flags.clone_from(&c.operator.flags);
    c.stop();
    block_on(leader.start(&c.plane)).unwrap();
    until(|| expect(metric(&leader, "yarnq_leader")? == 1, "it does not lead"));
    c.restart();
    leader
}

fn k16_a_follower_takes_over_from_a_leader_that_is_killed(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 4}")]);
    let leader = second_replica(c);
    c.apply(pod("old", "a", "cpu=1").times(5));
    c.counts("old", is_running, 4);
    assert_eq!(c.metric("yarnq_leader"), 0);
    c.kubectl("delete pods --all");
    drop(leader);
    c.start_pod(&pod("new", "a", "cpu=3"));
    c.status("root.a", "used", json!({"cpu": "3", "pods": "1"}));
}

fn a_new_leader_marks_one_pod_and_misses_no_release(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 2}")]);
    let leader = second_replica(c);
    c.apply(pod("low", "a", "cpu=1").times(3));
    c.apply(pod("high", "a", "cpu=2").label("yarnq.io/priority", "1"));
    c.waits("high", "QueueFull");
    // The follower sleeps through a release, and wakes to a free Lease.
    let follower = c.operator.process.as_ref().unwrap().id();
    c.signal(follower, "STOP");
    for name in ["low-0", "low-1"] {
        c.patch(
            &format!("pod {name} --subresource status"),
            "{status: {phase: Succeeded}}",
        );
    }
    c.runs("high");
    c.signal(leader.process.as_ref().unwrap().id(), "TERM");
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/yarnq");
    c.shows(&lease, "/spec/holderIdentity", json!(null));
    c.signal(follower, "CONT");
    until(|| expect(c.metric("yarnq_leader") == 1, "it does not lead"));
    c.counts(
        "",
        |pod| pod["metadata"]["annotations"]["yarnq.io/takeover"].is_string(),
        1,
    );
    c.waits("low-2", "QueueFull");
    c.kubectl("delete pod high");
    c.runs("low-2");
}

fn a_new_leader_whose_watches_are_dead_catches_up_before_it_decides(c: &mut Cluster) {
    c.spent = true;
    c.nodes("n", "cpu=8", "");
    c.queues(&[
        ("root.a", "maxCapacity: {cpu: 1}, apps: {maxTotal: 1}"),
        ("root.b", ""),
    ]);
    let cable = Cable::lay(c);
    c.restart();
    // Without its right to the Lease, it follows.
    c.kubectl(&format!("delete rolebinding yarnq -n {NAMESPACE}"));
    until(|| expect(c.metric("yarnq_leader") == 0, "it still leads"));
    c.apply(
        pod("in-b", "b", "cpu=1").to_string() + &pod("in-a", "a", "cpu=1").app("x").to_string(),
    );
    let second_app = || {
        c.kubectl_as(
            "admin",
            "create --dry-run=server -f -",
            &pod("p", "a", "").to_string(),
        )
    };
    until(|| {
        expect(
            second_app().is_err_and(|refusal| refusal.contains("TooManyApps")),
            "it has not seen both",
        )
    });
    cable.cut();
    // As another leader might have, the test gives the room of both queues away.
    c.apply(pod("rival", "a", "cpu=1").app("x"));
    c.patch("queue root.b", "{spec: {maxCapacity: {cpu: 0}}}");
    c.patch_as("yarnq", "pod rival", "{spec: {schedulingGates: null}}")
        .unwrap();
    c.install(&[]);
    c.waits("in-a", "QueueFull");
    c.waits("in-b", "ExceedsQueueCeiling");
}

fn k17_a_restart_counts_every_running_pod_first(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 4}")]);
    c.apply(pod("p", "a", "cpu=1").times(6));
    c.counts("p", is_running, 4);
    c.queues(&[("root.a", "maxCapacity: {cpu: 2}")]);
    c.stop();
    c.kubectl("delete pod p-0");
    c.restart();
    c.status("root.a", "summary", "cpu 3/2/2");
    c.waits("p-4", "QueueFull");
    assert_eq!(c.metric("yarnq_wait_seconds_count"), 0);
    c.kubectl("delete pod p-1 p-2");
    c.runs("p-4");
}

fn a_deposed_leaders_release_is_refused(c: &mut Cluster) {
    c.nodes("n", "cpu=1", "");
    c.queues(&[("root.a", "")]);
    c.apply(pod("p", "a", "cpu=1").times(2));
    c.runs("p-0");
    let release = format!(
        "{{metadata: {{annotations: {{yarnq.io/epoch: {}}}}}, spec: {{schedulingGates: null}}}}",
        c.mark("p-0", "epoch")
    );
    let attempt = |c: &Cluster| c.patch_as("yarnq", "pod p-1 --dry-run=server", &release);
    attempt(c).unwrap();
    c.restart();
    assert_has(
        &attempt(c).unwrap_err(),
        &["not that of the current leader"],
    );
}

fn a_release_that_is_held_up_does_not_pass_a_ceiling_that_fell_meanwhile(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 4}")]);
    c.start_pod(&pod("p-first", "a", "cpu=1"));
    let port = Port::reserve().unwrap();
    c.apply(dead_webhook(&port));
    let probe = || {
        c.patch_as(
            "yarnq",
            "pod p-first --dry-run=server",
            "{spec: {activeDeadlineSeconds: 9}}",
        )
    };
    until(|| expect(probe().is_err(), "the webhook is not live"));
    c.apply(pod("p", "a", "cpu=1").times(3));
    c.status("root.a", "used/cpu", "4");
    until(|| {
        expect(
            c.metric("yarnq_write_failures_total") >= 3,
            "no write has failed",
        )
    });
    c.queues(&[("root.a", "maxCapacity: {cpu: 2}")]);
    c.kubectl_as("admin", "delete -f -", &dead_webhook(&port))
        .unwrap();
    c.status("root.a", "used/cpu", "2");
    c.counts("p", is_running, 2);
    for held in c.counts("p", is_gated, 2) {
        c.waits(&held, "QueueFull");
    }
}
