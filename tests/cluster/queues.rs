//! What waits, in which order, and for what.

use serde_json::json;

use crate::{harness::*, manifests::*};

scenarios![
    k2_a_node_that_shrinks_stops_no_queue,
    k3_exactly_one_starts_when_one_ends,
    k4_a_request_is_what_kube_scheduler_counts,
    k6_a_partition_has_shares_and_limits_of_its_own,
    the_neediest_queue_goes_first_then_priority_then_age,
    other_gates_and_other_pods_take_what_they_should,
    an_ask_holds_room_for_its_pods_and_gives_it_back,
    a_release_that_the_api_server_refuses_is_reported_and_retried,
];

fn k2_a_node_that_shrinks_stops_no_queue(c: &mut Cluster) {
    c.nodes("n1 n2 n3 n4", "cpu=8 gpu=8", "");
    c.queues(&[
        ("root.a", "capacity: {gpu: 32}, maxCapacity: {gpu: 32}"),
        ("root.b", ""),
    ]);
    c.patch(
        "node n1 --subresource status",
        "{status: {allocatable: {gpu: '7'}}}",
    );
    c.status("root.a", "ceiling/gpu", "31");
    c.status("root.a", "guaranteed/gpu", "31");
    c.start_pod(&pod("a", "a", "gpu=8"));
    c.start_pod(&pod("b", "b", "gpu=1"));
    c.apply(ask("k", "a", "gpu=8", ""));
    c.ask_status("k", "phase", "Granted");
}

fn k3_exactly_one_starts_when_one_ends(c: &mut Cluster) {
    c.nodes("n", "cpu=8 gpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {gpu: 2}")]);
    c.apply(pod("p", "a", "gpu=1").times(4));
    c.apply(ask("k", "a", "gpu=1", ""));
    assert_has(
        &c.waits("p-3", "QueueFull"),
        &[
            "2 of 2 nvidia.com/gpu",
            "number 2 in its queue",
            "default/p-0",
            "1 nvidia.com/gpu must come free",
        ],
    );
    assert_has(&c.await_events("QueueFull", 2)[0], &["spec.maxCapacity"]);
    assert_has(&c.yarnq("why ask/k"), &["QueueFull: "]);

    // The operator hears of the end late.
    let operator = c.operator.process.as_ref().unwrap().id();
    c.signal(operator, "STOP");
    c.kubectl("delete pod p-0");
    c.signal(operator, "CONT");
    c.runs("p-2");
    c.status("root.a", "waitingPods", 1);
    assert_eq!(
        (c.pods("p", is_gated), c.mark("p-2", "waiting")),
        (vec!["p-3".into()], json!(null))
    );
    c.kubectl("delete pod p-1 p-2");
    c.ask_status("k", "phase", "Granted");
    c.status("root.a", "used/gpu", "2");
}

fn k4_a_request_is_what_kube_scheduler_counts(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "")]);
    c.start_pod(
        &pod("init", "a", "cpu=1")
            .spec("initContainers: [{name: init, image: none, resources: {limits: {cpu: 6}}}]"),
    );
    c.apply(pod("p", "a", "cpu=4"));
    c.apply(ask("k", "a", "cpu=4", ""));
    c.waits("p", "NoRoom");
    c.ask_status("k", "conditions/0/reason", "NoRoom");
    c.kubectl("delete ask/k pod/p pod/init");

    c.apply("---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: heavy, overhead: {podFixed: {cpu: 250m}}}");
    let init = |name, cpu, policy| {
        format!(
            "{{name: {name}, image: none, resources: {{limits: {{cpu: {cpu}}}}}, restartPolicy: {policy}}}"
        )
    };
    let inits = [
        init("a", 1, "Always"),
        init("b", 3, "null"),
        init("c", 1, "Always"),
    ]
    .join(", ");
    c.start_pod(&pod("sidecars", "a", "cpu=1").spec(&format!(
        "runtimeClassName: heavy, initContainers: [{inits}]"
    )));
    c.start_pod(&pod("whole", "a", "").spec("resources: {requests: {cpu: 2}}"));
    c.status("root.a", "used/cpu", "6250m");
}

fn k6_a_partition_has_shares_and_limits_of_its_own(c: &mut Cluster) {
    c.nodes("large", "cpu=1000 memory=1Ti", "");
    c.nodes("small", "cpu=10 memory=100Gi", "pool=x");
    let half = "partitions: {x: {capacity: {default: 50%}, maxCapacity: {default: 50%}}}";
    c.queues(&[
        (
            "root",
            "cluster: {partitionLabel: pool, partitions: {x: {}}}",
        ),
        ("root.a", half),
        ("root.b", half),
        ("root.c", ""),
    ]);
    c.status(
        "root.a",
        "partitions/x/guaranteed",
        json!({"cpu": "5", "memory": "50Gi", "pods": "55"}),
    );
    assert_eq!(
        c.start_pod(&pod("full", "a", "cpu=5 memory=1Gi").label("yarnq.io/partition", "x")),
        "small"
    );
    c.apply(pod("held", "a", "cpu=1 memory=1Gi").spec("nodeSelector: {pool: x}"));
    assert_has(
        &c.waits("held", "QueueFull"),
        &["1 cpu under its ceiling of 5 in partition x"],
    );
    assert_eq!(
        c.start_pod(&pod("other", "b", "cpu=1").spec("nodeSelector: {pool: x}")),
        "small"
    );
    c.status("root.b", "partitions/x/used/cpu", "1");
    c.refuses(
        pod("p", "c", "cpu=1").spec("nodeSelector: {pool: x}"),
        &["AccessDenied: ", "partition x"],
    );
    c.refuses(
        pod("p", "a", "cpu=1").label("yarnq.io/partition", "y"),
        &["UnknownPartition: "],
    );

    // kube-scheduler would choose the emptier node.
    c.start_pod(&pod("most", "c", "cpu=998"));
    assert_eq!(c.start_pod(&pod("home", "c", "cpu=2")), "large");
    c.apply(pod("borrower", "c", "cpu=2"));
    c.waits("borrower", "NoRoom");
    c.queues(&[(
        "root",
        "cluster: {partitionLabel: pool, partitions: {x: {exclusive: false}}}",
    )]);
    assert_eq!(c.runs("borrower"), "small");
}

fn the_neediest_queue_goes_first_then_priority_then_age(c: &mut Cluster) {
    c.nodes("n", "cpu=4", "");
    c.queues(&[("root.a", ""), ("root.b", "")]);
    c.apply(pod("first", "a", "cpu=1").times(4));
    c.counts("first", is_running, 4);
    c.apply(pod("old", "a", "cpu=1").times(2));
    c.apply(pod("urgent", "a", "cpu=1").label("yarnq.io/priority", "5"));
    c.apply(pod("needy", "b", "cpu=1"));
    c.status("root.b", "waitingPods", 1);
    for (index, next) in ["needy", "urgent", "old-0", "old-1"]
        .into_iter()
        .enumerate()
    {
        c.kubectl(&format!("delete pod first-{index}"));
        c.runs(next);
    }
}

fn other_gates_and_other_pods_take_what_they_should(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "")]);
    c.start_pod(&pod("plain/unmanaged", "", "cpu=2"));
    c.apply(pod("daemon", "", "cpu=1").within("DaemonSet"));
    c.counts("daemon", is_running, 1);
    c.status("root.a", "guaranteed/cpu", "5");
    c.status("root.a", "maxAllocation/cpu", "7");
    assert_has(&c.yarnq("why -n plain unmanaged"), &["not managed"]);

    c.apply(pod("gated", "a", "cpu=5").spec("schedulingGates: [{name: example.com/wait}]"));
    c.start_pod(&pod("later", "a", "cpu=5"));
    c.waits("gated", "OtherGate");
    c.patch(
        "pod gated",
        "{spec: {schedulingGates: [{name: yarnq.io/admission}]}}",
    );
    c.waits("gated", "NoRoom");
    c.kubectl("delete pod later");
    c.runs("gated");
}

fn an_ask_holds_room_for_its_pods_and_gives_it_back(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=4", "");
    c.queues(&[("root.a", "")]);
    c.apply(ask("k", "a", "cpu=4", "count: 2"));
    c.ask_status("k", "granted", 2);
    c.apply(pod("outsider", "a", "cpu=1"));
    c.restart();
    c.waits("outsider", "NoRoom");

    let claimant = |size| pod("p", "", size).label("yarnq.io/ask", "k");
    c.refuses(claimant("cpu=5"), &["AskMismatch: "]);
    c.apply(claimant("cpu=3").times(3));
    c.ask_status("k", "claimed", 2);
    c.waits("p-2", "NoSlot");
    c.status("root.a", "used/cpu", "8");
    c.kubectl("delete pod p-0");
    c.runs("p-2");
    assert_has(
        &c.patch_as("admin", "ask k", "{spec: {count: 3}}")
            .unwrap_err(),
        &["spec cannot be changed"],
    );
    c.kubectl("delete ask k");
    c.runs("outsider");

    c.apply(ask("brief", "a", "cpu=1", "holdFor: 1s"));
    c.ask_status("brief", "phase", "Released");
    c.status("root.a", "used/cpu", "7");
}

fn a_release_that_the_api_server_refuses_is_reported_and_retried(c: &mut Cluster) {
    c.nodes("n", "cpu=1", "");
    c.queues(&[("root.a", "")]);
    c.start_pod(&pod("first", "a", "cpu=1"));
    c.apply(pod("frozen", "a", "cpu=1"));
    c.apply(pod("next", "a", "cpu=1"));
    let policy = refusing_policy(
        "object.metadata.name != 'frozen' || has(object.spec.schedulingGates) && !has(object.spec.activeDeadlineSeconds)",
    );
    c.apply(&policy);
    until(|| {
        expect(
            c.patch_as(
                "admin",
                "pod frozen --dry-run=server",
                "{spec: {activeDeadlineSeconds: 9}}",
            )
            .is_err(),
            "the policy is not live",
        )
    });
    c.kubectl("delete pod first");
    c.runs("next");
    assert_has(&c.waits("frozen", "ReleaseFailed"), &["policy of a test"]);
    c.kubectl_as("admin", "delete -f -", &policy).unwrap();
    c.kubectl("delete pod next");
    c.runs("frozen");
}
