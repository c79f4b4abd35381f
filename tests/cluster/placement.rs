//! Where pods go, with the real kube-scheduler: packing, volumes, and rules about other pods.

use std::collections::BTreeSet;

use serde_json::json;

use crate::{harness::*, manifests::*};

scenarios![
    p1_p2_small_pods_are_packed_and_cpu_pods_keep_off_gpu_nodes,
    p3_exactly_as_many_are_released_as_the_nodes_hold,
    p4_drivers_share_a_node_so_that_their_executors_can_start,
    p6_a_pod_whose_claim_is_missing_waits_uncharged,
    p7_victims_are_taken_only_where_the_volume_is,
    p9_a_gang_that_needs_a_node_for_each_member_waits_whole,
    p10_a_gang_of_unlike_pods_with_a_volume_runs,
    p17_pods_that_share_a_device_claim_are_charged_once,
    p18_the_room_of_placeholder_pods_is_free,
    host_ports_and_pod_affinity_are_planned_for,
    a_hard_spread_holds_back_what_would_break_it,
    a_gang_with_a_hard_spread_has_several_members_on_each_node,
    a_pod_with_an_ephemeral_volume_is_released,
];

const RECLAIM_AT_ONCE: &str = "preemption: {reclaim: Enabled, after: 0s, minRunTime: 0s}";

/// The nodes of the running pods whose names start with `prefix`, once there are so many pods.
#[track_caller]
fn nodes_of(c: &Cluster, prefix: &str, count: usize) -> BTreeSet<String> {
    let pods = c.counts(prefix, is_running, count);
    pods.iter().map(|pod| c.runs(pod)).collect()
}

/// A pod that had to wait for a node, even for a moment, would have this Event.
#[track_caller]
fn assert_none_was_turned_down(c: &Cluster) {
    let failures = c.list("/api/v1/events?fieldSelector=reason=FailedScheduling");
    assert!(failures.is_empty(), "{failures:?}");
}

fn p1_p2_small_pods_are_packed_and_cpu_pods_keep_off_gpu_nodes(c: &mut Cluster) {
    c.nodes("gpu1 gpu2 gpu3 gpu4", "cpu=128 gpu=8", "");
    c.nodes("cpu1 cpu2", "cpu=64", "");
    c.queues(&[("root.a", "")]);
    c.apply(pod("small", "a", "cpu=1 gpu=1").job_of(8));
    c.apply(pod("plain", "a", "cpu=16").job_of(8));
    assert_eq!(nodes_of(c, "small", 8).len(), 1);
    assert_eq!(Vec::from_iter(nodes_of(c, "plain", 8)), ["cpu1", "cpu2"]);
    c.apply(pod("whole", "a", "cpu=128 gpu=8").gang("g", 3).job_of(3));
    c.counts("whole", is_running, 3);
    assert_none_was_turned_down(c);
}

fn p3_exactly_as_many_are_released_as_the_nodes_hold(c: &mut Cluster) {
    let names = Vec::from_iter((0..24).map(|index| format!("n{index}")));
    c.nodes(&names.join(" "), "cpu=64 gpu=8", "");
    c.queues(&[("root.a", ""), ("root.b", "")]);
    c.apply(pod("first", "a", "gpu=8").job_of(8));
    c.counts("first", is_running, 8);
    c.apply(pod("burst", "b", "gpu=8").job_of(22));
    c.counts("burst", is_running, 16);
    for held in c.counts("burst", is_gated, 6) {
        c.waits(&held, "NoRoom");
    }
    c.status("root.b", "used/gpu", "128");
    assert_none_was_turned_down(c);
}

fn p4_drivers_share_a_node_so_that_their_executors_can_start(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=64", "");
    c.queues(&[("root.a", "")]);
    for app in ["one", "two"] {
        c.apply(pod(&format!("driver-{app}"), "a", "cpu=4").spark(app, "driver"));
    }
    assert_eq!(nodes_of(c, "driver", 2).len(), 1);
    for app in ["one", "two"] {
        let executor = pod(&format!("executor-{app}"), "", "cpu=62");
        c.apply(executor.spark(app, "executor").lasting(0.1));
    }
    c.counts("executor", has_succeeded, 2);
}

fn p6_a_pod_whose_claim_is_missing_waits_uncharged(c: &mut Cluster) {
    c.nodes("east", "cpu=4", "zone=east");
    c.nodes("west", "cpu=4", "zone=west");
    c.queues(&[("root.a", ""), ("root.b", "")]);
    c.apply(pod("reader", "a", "cpu=4").mounting("data"));
    let why = c.waits("reader", "AwaitingVolume");
    assert_has(&why, &["PersistentVolumeClaim data does not exist"]);
    c.status("root.a", "used", json!({}));
    c.apply(pod("sibling", "b", "cpu=4").times(2));
    c.counts("sibling", is_running, 2);

    c.kubectl("delete pod sibling-0 sibling-1");
    c.apply(volume("data", "west") + &claim("data", ""));
    assert_eq!(c.runs("reader"), "west");
    assert_none_was_turned_down(c);
}

fn p7_victims_are_taken_only_where_the_volume_is(c: &mut Cluster) {
    c.nodes("east", "cpu=4", "zone=east");
    c.nodes("west", "cpu=4", "zone=west");
    let spot = ("root.spot", "capacity: {default: 0%}");
    c.queues(&[("root", RECLAIM_AT_ONCE), ("root.owner", ""), spot]);
    // The pod in the east is younger, and so would be the cheaper victim.
    for zone in ["west", "east"] {
        let selector = format!("nodeSelector: {{zone: {zone}}}");
        c.start_pod(&pod(zone, "spot", "cpu=4").spec(&selector));
    }
    c.apply(volume("far", "north") + &claim("far", ""));
    c.apply(pod("unreachable", "owner", "cpu=4").mounting("far"));
    c.apply(pod("claimless", "owner", "cpu=4").mounting("missing"));
    c.waits("unreachable", "RuledOut");
    c.waits("claimless", "AwaitingVolume");
    assert_eq!(c.metric("yarnq_evictions_total"), 0);

    c.apply(volume("data", "west") + &claim("data", ""));
    let reader = pod("reader", "owner", "cpu=4").mounting("data");
    assert_eq!(c.start_pod(&reader), "west");
    assert_has(&c.await_events("Preempted", 1)[0], &["west: "]);
    c.runs("east");
}

fn p9_a_gang_that_needs_a_node_for_each_member_waits_whole(c: &mut Cluster) {
    c.nodes("n1 n2 n3", "cpu=8", "");
    c.queues(&[("root.a", "")]);
    c.start_pod(&pod("busy", "a", "cpu=8"));
    let member = pod("member", "a", "cpu=2").gang("g", 3);
    let apart = member.keeping("podAntiAffinity", "yarnq.io/app: g", HOSTNAME);
    c.apply(apart.job_of(3));
    for member in c.counts("member", is_gated, 3) {
        assert_has(&c.waits(&member, "RuledOut"), &["pod anti-affinity"]);
    }
    c.kubectl("delete pod busy");
    assert_eq!(nodes_of(c, "member", 3).len(), 3);
    assert_none_was_turned_down(c);
}

fn p10_a_gang_of_unlike_pods_with_a_volume_runs(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=64 gpu=8", "zone=east");
    c.queues(&[("root.a", "")]);
    c.apply(volume("data", "east") + &claim("data", ""));
    let member = |name, size| pod(name, "a", size).gang("g", 5).mounting("data");
    c.apply(member("small", "gpu=1").times(4));
    c.apply(member("large", "gpu=8"));
    assert_eq!(nodes_of(c, "small", 4).len(), 1);
    c.runs("large");
    assert_none_was_turned_down(c);
}

fn p17_pods_that_share_a_device_claim_are_charged_once(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=8", "");
    c.queues(&[("root.a", "")]);
    let slice = "{driver: gpu.example.com, nodeName: n2, devices: [{name: only}], \
                 pool: {name: n2, generation: 1, resourceSliceCount: 1}}";
    let request = "{name: gpu, exactly: {deviceClassName: gpu.example.com}}";
    c.apply(device_object("DeviceClass", "gpu.example.com", "{}"));
    c.apply(device_object("ResourceSlice", "n2", slice));
    let spec = format!("{{devices: {{requests: [{request}]}}}}");
    c.apply(device_object("ResourceClaim", "shared", &spec));
    let devices = "devices: {className: gpu.example.com, driver: gpu.example.com}";
    c.resource_type("gpu", &format!("resource: nvidia.com/gpu, {devices}"));
    c.status("root.a", "maxAllocation/gpu", "1");

    let claims = "resourceClaims: [{name: gpu, resourceClaimName: shared}]";
    c.apply(pod("sharer", "a", "cpu=1").spec(claims).times(2));
    c.counts("sharer", is_running, 2);
    let used = json!({"cpu": "2", "nvidia.com/gpu": "1", "pods": "2"});
    c.status("root.a", "used", used);
    c.kubectl("delete pod sharer-0");
    let used = json!({"cpu": "1", "nvidia.com/gpu": "1", "pods": "1"});
    c.status("root.a", "used", used);
}

fn p18_the_room_of_placeholder_pods_is_free(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=8", "");
    c.queues(&[("root.a", "")]);
    c.apply(priority_class("placeholder", -10));
    let placeholder = pod("plain/placeholder", "", "cpu=8").spec("priorityClassName: placeholder");
    c.apply(placeholder.times(2));
    c.runs("plain/placeholder-0");
    c.runs("plain/placeholder-1");
    c.apply(pod("work", "a", "cpu=8").job_of(2));
    c.counts("work", is_running, 2);
    c.status("root.a", "guaranteed/cpu", "16");
}

fn host_ports_and_pod_affinity_are_planned_for(c: &mut Cluster) {
    c.nodes("n1 n2 n3", "cpu=8", "");
    c.queues(&[("root.a", "")]);

    let mut server = pod("server", "a", "cpu=1");
    server.0["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    c.apply(server.job_of(4));
    assert_eq!(nodes_of(c, "server", 3).len(), 3);
    let last = c.counts("server", is_gated, 1).remove(0);
    assert_has(&c.waits(&last, "RuledOut"), &["host port 80/TCP"]);

    c.apply(pod("follower", "a", "cpu=1").keeping("podAffinity", "role: leader", HOSTNAME));
    assert_has(&c.waits("follower", "RuledOut"), &["pod affinity"]);
    let node = c.start_pod(&pod("leader", "a", "cpu=1").label("role", "leader"));
    assert_eq!(c.runs("follower"), node);
}

fn a_hard_spread_holds_back_what_would_break_it(c: &mut Cluster) {
    c.nodes("east1 east2", "cpu=8", "zone=east");
    c.nodes("west", "cpu=1", "zone=west");
    c.nodes("no-zone", "cpu=8", "");
    c.queues(&[("root.a", "")]);
    // The west has room for one, so the east may have two.
    c.apply(pod("spread", "a", "cpu=1").spread_over(&["zone"]).job_of(4));
    c.counts("spread", is_running, 3);
    let last = c.counts("spread", is_gated, 1).remove(0);
    assert_has(&c.waits(&last, "RuledOut"), &["spread constraint on zone"]);
}

/// The node with no zone counts for neither constraint.
fn a_gang_with_a_hard_spread_has_several_members_on_each_node(c: &mut Cluster) {
    c.nodes("east1 east2", "gpu=8", "zone=east");
    c.nodes("west1 west2", "gpu=8", "zone=west");
    c.nodes("no-zone", "gpu=8", "");
    c.queues(&[("root.a", "")]);
    let member = |name| pod(name, "a", "gpu=1").gang(name, 8);
    c.apply(member("both").spread_over(&["zone", HOSTNAME]).job_of(8));
    assert_eq!(nodes_of(c, "both", 8).len(), 4);
    c.apply(member("zonal").spread_over(&["zone"]).job_of(8));
    c.counts("zonal", is_running, 8);
    assert_eq!(c.metric("yarnq_evictions_total"), 0);
}

/// Its claim is made by a controller, which must not wait for the gate to be lifted.
fn a_pod_with_an_ephemeral_volume_is_released(c: &mut Cluster) {
    c.nodes("n", "cpu=4", "zone=east");
    c.queues(&[("root.a", "")]);
    c.apply(volume("writer-scratch", "east"));
    let template = format!("{{spec: {{storageClassName: '', {CLAIM_SIZE}}}}}");
    let volumes =
        format!("volumes: [{{name: scratch, ephemeral: {{volumeClaimTemplate: {template}}}}}]");
    c.start_pod(&pod("writer", "a", "cpu=1").spec(&volumes));
}
