//! What is refused, and with which words.

use serde_json::json;

use crate::{harness::*, manifests::*};

scenarios![
    y1_gpus_need_no_setting_and_an_alias_needs_a_resource_type,
    y2_a_resource_left_out_of_a_maximum_is_inherited,
    y3_the_order_of_objects_and_of_the_start_changes_nothing,
    y4_an_oversize_ask_is_refused_and_never_shrunk,
    y5_unusable_nodes_hold_an_ask_and_never_refuse_it,
    y6_one_node_must_hold_the_whole_pod,
    k1_what_no_node_holds_is_refused_and_charges_nothing,
    k5_a_huge_ceiling_overflows_nothing,
    nonsense_is_refused_by_its_field_and_stalls_no_watch,
    templates_are_judged_when_they_are_applied,
    a_resize_is_judged_and_charged,
];

/// As a pod and as an ask. Leaves nothing behind.
#[track_caller]
fn grants(c: &Cluster, size: &str) {
    c.start_pod(&pod("p", "a", size));
    c.kubectl("delete pod p");
    c.apply(ask("k", "a", size, ""));
    c.ask_status("k", "phase", "Granted");
    c.kubectl("delete ask k");
}

#[track_caller]
fn refuses(c: &Cluster, size: &str, parts: &[&str]) {
    c.refuses(pod("p", "a", size), parts);
    c.refuses(ask("k", "a", size, ""), parts);
}

fn y1_gpus_need_no_setting_and_an_alias_needs_a_resource_type(c: &mut Cluster) {
    c.nodes("n", "cpu=9 memory=9216Mi gpu=2", "");
    c.queues(&[("root.a", "")]);
    grants(c, "memory=3072Mi cpu=1 gpu=1");
    let aliased = "memory=3072Mi cpu=1 yarn.io/gpu=1";
    refuses(
        c,
        aliased,
        &["UnknownResource: ", "Nodes offer nvidia.com/gpu"],
    );
    c.resource_type(
        "gpu",
        "resource: nvidia.com/gpu, aliases: [yarn.io/gpu], increment: 2",
    );
    grants(c, aliased);

    assert_has(
        &c.apply(pod("p", "a", aliased)),
        &["Warning: yarn.io/gpu is an alias"],
    );
    c.status("root.a", "used/gpu", "2");
    assert_eq!(
        c.pod("p")["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"],
        "1"
    );
    c.shows(
        "/apis/yarnq.io/v1alpha1/resourcetypes/gpu",
        "/status",
        json!({"total": "2", "used": "2", "largestNode": "2", "nodes": 1}),
    );
}

fn y2_a_resource_left_out_of_a_maximum_is_inherited(c: &mut Cluster) {
    c.nodes("n", "cpu=16 memory=32Gi cmp.com/hdw=10", "");
    c.queues(&[("root.a", "maxAllocation: {memory: 8192Mi, cpu: 4}")]);
    grants(c, "memory=2048Mi cpu=2 cmp.com/hdw=2");
    c.status(
        "root.a",
        "maxAllocation",
        json!({"cpu": "4", "memory": "8Gi", "cmp.com/hdw": "10"}),
    );
    refuses(
        c,
        "cpu=1 cmp.com/hdw=11",
        &["ExceedsMaxAllocation: ", "11 cmp.com/hdw", "allows 10"],
    );
    refuses(
        c,
        "cpu=5",
        &["ExceedsMaxAllocation: ", "spec.maxAllocation of root.a"],
    );
}

fn y3_the_order_of_objects_and_of_the_start_changes_nothing(c: &mut Cluster) {
    // Nodes, Queues, Types and the operator's Start: each order of the three, and the start at each
    // place.
    for order in ["NQTS", "NTSQ", "QSNT", "SQTN", "TNSQ", "STQN"] {
        c.reset();
        c.stop();
        for step in order.chars() {
            match step {
                'N' => c.nodes("n", "cpu=8 gpu=4", ""),
                'Q' => c.queues(&[("root.p.a", ""), ("root.p", "maxAllocation: {cpu: 4}")]),
                'T' => c.resource_type("gpu", "resource: nvidia.com/gpu, maximumAllocation: 2"),
                _ => c.restart(),
            }
        }
        c.start_pod(&pod("first", "a", "gpu=2"));
        refuses(c, "gpu=3", &["ExceedsMaxAllocation: ", "ResourceType gpu"]);
        c.status(
            "root.p.a",
            "maxAllocation",
            json!({"cpu": "4", "nvidia.com/gpu": "2"}),
        );
        c.status("root.p.a", "summary", "cpu 0/8/8, nvidia.com/gpu 2/4/4");
    }
}

fn y4_an_oversize_ask_is_refused_and_never_shrunk(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=8 memory=8Gi", "");
    c.queues(&[("root.a", "")]);
    refuses(
        c,
        "memory=12Gi",
        &["ExceedsMaxAllocation: ", "12Gi memory", "8Gi"],
    );
    refuses(
        c,
        "gpu=4",
        &["UnknownResource: ", "4 nvidia.com/gpu", "offer 0"],
    );
}

fn y5_unusable_nodes_hold_an_ask_and_never_refuse_it(c: &mut Cluster) {
    c.nodes("n1", "cpu=4 memory=10Gi", "");
    c.queues(&[("root.a", "")]);
    c.start_pod(&pod("driver", "a", "memory=2Gi").spark("s", "driver"));
    c.nodes("n2", "cpu=4 memory=10Gi", "");
    c.kubectl("cordon n1");
    c.patch(
        "node n2 --subresource status",
        "{status: {conditions: [{type: Ready, status: 'False'}]}}",
    );
    c.status("root.a", "guaranteed/memory", "2Gi");
    c.apply(pod("p", "a", "memory=4Gi").spark("s", "executor"));
    c.apply(ask("k", "a", "memory=4Gi", ""));
    c.waits("p", "NoNodes");

    // Not even a node that is deleted while the operator is down turns a valid ask into an error.
    c.stop();
    c.kubectl("delete node n2");
    c.restart();
    c.apply(pod("late", "a", "memory=1Gi").spec("nodeSelector: {kubernetes.io/hostname: n2}"));
    c.waits("late", "NoNodes");
    c.status("root.a", "maxAllocation/memory", "10Gi");
    c.ask_status("k", "phase", "Pending");
    assert_has(
        &c.yarnq("nodes"),
        &["Cordoned", "Gone", "4 cpu, 10Gi memory for"],
    );
    c.kubectl("uncordon n1");
    c.runs("p");
    c.ask_status("k", "phase", "Granted");
}

fn y6_one_node_must_hold_the_whole_pod(c: &mut Cluster) {
    c.nodes("cpu", "cpu=64", "");
    c.nodes("gpu", "cpu=8 gpu=4", "");
    c.queues(&[("root.a", "")]);
    refuses(
        c,
        "cpu=32 gpu=1",
        &["NoNodeFits: ", "no one node", "nodePools"],
    );
}

fn k1_what_no_node_holds_is_refused_and_charges_nothing(c: &mut Cluster) {
    c.nodes("n1 n2 n3", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 20}")]);
    (0..2).for_each(|_| refuses(c, "cpu=9", &["ExceedsMaxAllocation: "]));
    grants(c, "cpu=4");
    c.start_pod(&pod("p", "a", "cpu=4"));
    c.status("root.a", "used/cpu", "4");
}

fn k5_a_huge_ceiling_overflows_nothing(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 1E}")]);
    grants(c, "cpu=3");
    c.status("root.a", "ceiling/cpu", "8");
    c.refuses(
        pod("p", "a", "cpu=1e18 memory=1e30"),
        &["ExceedsMaxAllocation: "],
    );
}

fn nonsense_is_refused_by_its_field_and_stalls_no_watch(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    for (spec, field) in [
        ("capacity: {default: lots}", "spec.capacity.default"),
        ("capacity: {default: 40}", "spec.capacity.default"),
        ("capacity: {cpu: 140%}", "spec.capacity.cpu"),
        ("maxCapacity: {cpu: -1}", "spec.maxCapacity.cpu"),
        ("maxAllocation: {memory: 1e30}", "spec.maxAllocation.memory"),
        (
            "maxAllocation: {memory: '1e30'}",
            "spec.maxAllocation.memory",
        ),
        ("apps: {maxLifetime: soon}", "spec.apps.maxLifetime"),
        ("users: {minimumPercent: 101}", "spec.users.minimumPercent"),
        ("cluster: {nodeFit: Ignore}", "spec.cluster"),
        ("capacty: {}", "spec.capacty"),
    ] {
        c.refuses(object("Queue", "root.a", spec), &[field]);
    }
    c.refuses(object("Queue", "eng", ""), &["metadata.name"]);
    c.refuses(
        object("Queue", &format!("root{}", ".a".repeat(16)), ""),
        &["at most 16 levels"],
    );
    c.refuses(
        object("ResourceType", "t", "resource: cpu, increment: -1"),
        &["spec.increment"],
    );

    // The schema cannot see this one, so a condition names the field. Other queues carry on.
    c.queues(&[
        ("root.bad", "capacity: {cpu: [1]}"),
        ("root.a", "capacity: {cpu: 0.5}"),
    ]);
    c.status("root.bad", "state", "NotReady");
    assert_has(
        &c.kubectl("describe queue root.bad"),
        &["spec.capacity.cpu"],
    );
    c.apply(pod("held", "bad", "cpu=1"));
    c.waits("held", "QueueNotReady");
    c.status("root.a", "guaranteed/cpu", "500m");
    c.refuses(ask("k", "a", "cpu=-1", ""), &["spec.resources.cpu"]);
    c.refuses(ask("k", "a", "cpu=1", "count: 5001"), &["spec.count"]);
    c.refuses(
        ask("k", "a", "cpu=1", "count: 2, minCount: 3"),
        &["spec.minCount"],
    );
    c.refuses(
        pod("p", "a", "cpu=1").label("yarnq.io/gang-size", "many"),
        &["InvalidPod: ", "yarnq.io/gang-size"],
    );
    let many: Vec<_> = (0..65)
        .map(|index| format!("example.com/r{index}=1"))
        .collect();
    c.refuses(
        pod("p", "a", &many.join(" ")),
        &["more than 64 different resources"],
    );
    grants(c, "cpu=1");
    assert_has(
        &c.kubectl("explain queue.spec.maxAllocation"),
        &["The largest single pod"],
    );
}

fn templates_are_judged_when_they_are_applied(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", ""), ("root.p", ""), ("root.p.leaf", "")]);
    for kind in ["Job", "CronJob", "Deployment", "StatefulSet"] {
        for name in ["big", "plain/big"] {
            c.refuses(
                pod(name, "a", "cpu=9").within(kind),
                &["ExceedsMaxAllocation: "],
            );
        }
    }
    c.refuses(pod("p", "later", "cpu=1"), &["UnknownQueue: "]);
    c.refuses(pod("p", "p", "cpu=1"), &["NotALeaf: ", "root.p.leaf"]);
    assert_has(
        &c.apply(pod("early", "later", "cpu=1").within("Job")),
        &["Warning: ", "UnknownQueue", "created"],
    );
    until(|| {
        expect(
            c.yarnq("why job/early").contains("UnknownQueue: "),
            "the Job does not say why",
        )
    });

    c.apply(pod("web", "a", "cpu=4").within("Deployment"));
    c.counts("web", is_running, 1);
    c.queues(&[("root.a", "maxAllocation: {cpu: 1}")]);
    c.kubectl("scale deployment web --replicas 0");
    assert_has(
        &c.apply(pod("web", "a", "cpu=3").within("Deployment")),
        &["Warning: ", "configured"],
    );
    c.refuses(
        pod("web", "a", "cpu=5").within("Deployment"),
        &["ExceedsMaxAllocation: "],
    );
}

fn a_resize_is_judged_and_charged(c: &mut Cluster) {
    c.nodes("n", "cpu=16", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 6}, maxAllocation: {cpu: 5}")]);
    c.apply(pod("p", "a", "cpu=2").times(2));
    c.counts("p", is_running, 2);
    c.kubectl("taint node n reserved=yes:NoSchedule");
    let verdict = || {
        c.kubectl_as(
            "admin",
            "create --dry-run=server -f -",
            &pod("job", "a", "cpu=1").within("Job").to_string(),
        )
        .unwrap()
    };
    until(|| {
        expect(
            verdict().contains("unless its pods gain tolerations"),
            verdict(),
        )
    });
    let resize = |cpu: u8| {
        let change = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}}]}});
        c.kubectl_as(
            "admin",
            &format!("patch pod p-0 --subresource resize --patch {change}"),
            "",
        )
    };
    assert_has(&resize(6).unwrap_err(), &["ExceedsMaxAllocation: "]);
    assert_has(
        &resize(5).unwrap_err(),
        &["ExceedsQueueCeiling: ", "3 more cpu"],
    );
    resize(4).unwrap();
    c.status("root.a", "used/cpu", "6");
    resize(1).unwrap();
    c.status("root.a", "used/cpu", "3");
}
