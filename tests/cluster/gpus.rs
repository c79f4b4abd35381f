//! Gangs, reservations, autoscaling and devices, with the real kube-scheduler.

use serde_json::{Value, json};

use crate::{harness::*, manifests::*};

scenarios![
    k9_pods_that_need_no_gpu_run_past_those_that_wait_for_one,
    k15_a_pool_at_zero_takes_only_what_the_queue_has_room_for,
    two_gangs_run_whole_under_a_stream_of_small_pods,
    a_gang_of_unlike_members_is_not_stranded_by_kube_scheduler,
    an_autoscaler_is_not_stopped_by_installing_yarnq,
    a_dra_pod_is_counted_held_and_run,
];

fn k9_pods_that_need_no_gpu_run_past_those_that_wait_for_one(c: &mut Cluster) {
    c.nodes("n", "cpu=32 gpu=4", "");
    c.queues(&[("root.a", "")]);
    c.start_pod(&pod("first", "a", "cpu=1 gpu=3"));
    c.apply(pod("large", "a", "cpu=1 gpu=4").times(3));
    c.apply(pod("cpu", "a", "cpu=1").times(2));
    c.apply(pod("small", "a", "cpu=1 gpu=1"));
    c.counts("cpu", is_running, 2);
    (0..3).for_each(|index| drop(c.waits(&format!("large-{index}"), "NoRoom")));
    c.waits("small", "YieldsToOlder");
    c.kubectl("delete pod first");
    c.runs("large-0");
}

fn k15_a_pool_at_zero_takes_only_what_the_queue_has_room_for(c: &mut Cluster) {
    let pools = |timeout| {
        format!(
            "cluster: {{growthTimeout: {timeout}, nodePools: [{{name: spot, labels: {{pool: spot}}, allocatable: {{cpu: 8}}, maxNodes: 4}}]}}"
        )
    };
    c.queues(&[
        ("root", &pools("1h")),
        ("root.a", "maxCapacity: {cpu: 4}"),
        ("root.b", ""),
    ]);
    c.apply(
        pod("executor", "a", "cpu=4")
            .app("s")
            .spec("nodeSelector: {pool: spot}")
            .times(5),
    );
    c.counts("executor", is_unschedulable, 1);
    c.waits("executor-4", "QueueFull");
    c.counts("executor", is_gated, 4);
    c.refuses(
        pod("p", "b", "cpu=9"),
        &["ExceedsMaxAllocation: ", "nodePools"],
    );

    c.apply(pod("gang", "b", "cpu=8").gang("g", 2).times(2));
    assert!(
        c.counts("gang", is_unschedulable, 2)
            .iter()
            .all(|member| c.pod(member)["spec"]["affinity"].is_null())
    );
    c.nodes("n1 n2 n3", "cpu=8", "pool=spot");
    c.counts("", is_running, 3);

    c.queues(&[("root", &pools("3s"))]);
    c.apply(pod("unlucky", "b", "cpu=8"));
    until(|| {
        expect(
            c.kubectl("describe queue root").contains("PoolStalled"),
            "the pool has not stalled",
        )
    });
}

fn two_gangs_run_whole_under_a_stream_of_small_pods(c: &mut Cluster) {
    c.nodes("n1 n2 n3 n4", "cpu=64 gpu=8", "");
    c.queues(&[
        ("root.stream", "capacity: {gpu: 8}"),
        ("root.gangs", "capacity: {gpu: 8}"),
    ]);
    let mut batches = 0..;
    let mut gangs = ["one", "two"].into_iter();
    until(|| {
        let all = c.list("/api/v1/namespaces/default/pods");
        let is_bound = |pod: &&Value| pod["spec"]["nodeName"].is_string();
        let named = |prefix| {
            all.iter().filter(move |pod| {
                pod["metadata"]["name"]
                    .as_str()
                    .unwrap()
                    .starts_with(prefix)
            })
        };
        if named("small").filter(|pod| is_gated(pod)).count() < 8 {
            c.apply(
                pod(
                    &format!("small-{}", batches.next().unwrap()),
                    "stream",
                    "gpu=1",
                )
                .lasting(4.0)
                .times(16),
            );
        } else if let Some(name) = gangs.next() {
            c.apply(
                pod(name, "gangs", "gpu=8")
                    .gang(name, 3)
                    .lasting(2.0)
                    .times(3),
            );
        }
        let running = ["one", "two"].map(|gang| {
            named(gang)
                .filter(is_bound)
                .filter(|pod| !has_succeeded(pod))
                .count()
        });
        assert!(running[0] + running[1] <= 4, "{running:?}");
        expect(
            named("one")
                .chain(named("two"))
                .filter(|pod| has_succeeded(pod))
                .count()
                == 6,
            "the gangs have not both run",
        )
    });
    // A member that had to wait for a node, even for a moment, would have this Event.
    let failures = c.list("/api/v1/events?fieldSelector=reason=FailedScheduling");
    assert!(
        failures.iter().all(|event| event["involvedObject"]["name"]
            .as_str()
            .unwrap()
            .starts_with("small")),
        "{failures:?}"
    );
}

fn a_gang_of_unlike_members_is_not_stranded_by_kube_scheduler(c: &mut Cluster) {
    c.nodes("large", "cpu=8", "");
    c.nodes("small", "cpu=2", "");
    c.queues(&[("root.a", ""), ("root.tight", "maxCapacity: {cpu: 4}")]);
    c.refuses(
        pod("job", "tight", "cpu=2")
            .label("yarnq.io/gang-size", "3")
            .within("Job"),
        &["ExceedsQueueCeiling: ", "3 pods"],
    );
    let member = |name, size| {
        pod(name, "a", size)
            .label("kueue.x-k8s.io/pod-group-name", "g")
            .annotation("kueue.x-k8s.io/pod-group-total-count", "2")
    };
    c.apply(member("chief", "cpu=1"));
    assert_has(&c.waits("chief", "GangIncomplete"), &["1 of its 2"]);
    c.status("root.a", "used", json!({}));
    // Left to itself, kube-scheduler would put the chief on the emptier node.
    assert_eq!(
        [c.start_pod(&member("worker", "cpu=8")), c.runs("chief")],
        ["large", "small"]
    );
    c.kubectl("delete pod chief");
    c.start_pod(&member("replacement", "cpu=1"));
}

fn an_autoscaler_is_not_stopped_by_installing_yarnq(c: &mut Cluster) {
    c.nodes("n", "cpu=4", "");
    c.queues(&[("root.a", "maxCapacity: {gpu: 8}")]);
    c.refuses(pod("p", "a", "gpu=8"), &["nodeFit: Ignore"]);
    c.kubectl("create configmap cluster-autoscaler-status -n kube-system");
    assert_has(
        &until(|| c.apply_as("admin", pod("p", "a", "gpu=8").times(2))),
        &["Warning: ", "autoscaler"],
    );
    c.counts("p", is_unschedulable, 1);
    c.counts("p", is_gated, 1);
    c.kubectl("delete configmap cluster-autoscaler-status -n kube-system");
}

fn a_dra_pod_is_counted_held_and_run(c: &mut Cluster) {
    let object = device_object;
    let template = |name, amount| {
        let request =
            format!("{{name: gpus, exactly: {{deviceClassName: gpu.example.com, {amount}}}}}");
        object(
            "ResourceClaimTemplate",
            name,
            &format!("{{spec: {{devices: {{requests: [{request}]}}}}}}"),
        )
    };
    let claiming = |name, claim: &str| {
        pod(name, "a", "cpu=1").spec(&format!("resourceClaims: [{{name: gpus, {claim}}}]"))
    };
    c.nodes("n1", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {gpu: 3}")]);
    let slice = "{driver: gpu.example.com, nodeName: n1, pool: {name: n1, generation: 1, resourceSliceCount: 1}, \
                 devices: [{name: a}, {name: b}, {name: c}, {name: d}]}";
    c.apply(
        [
            object("DeviceClass", "gpu.example.com", "{}"),
            object("ResourceSlice", "n1", slice),
        ]
        .concat(),
    );
    c.apply(
        [
            template("two", "count: 2"),
            template("five", "count: 5"),
            template("all", "allocationMode: All"),
        ]
        .concat(),
    );
    c.refuses(
        claiming("p", "resourceClaimTemplateName: two"),
        &["UncountableClaim: ", "ResourceType"],
    );

    c.resource_type(
        "gpu",
        "resource: nvidia.com/gpu, devices: {className: gpu.example.com, driver: gpu.example.com}",
    );
    c.status("root.a", "maxAllocation/gpu", "4");
    c.refuses(
        claiming("p", "resourceClaimTemplateName: five"),
        &["ExceedsMaxAllocation: "],
    );
    c.refuses(
        claiming("p", "resourceClaimTemplateName: all"),
        &["UncountableClaim: "],
    );
    c.start_pod(&claiming("first", "resourceClaimTemplateName: two"));
    c.apply(claiming("second", "resourceClaimTemplateName: two"));
    c.apply(claiming("early", "resourceClaimName: later"));
    c.waits("second", "QueueFull");
    c.waits("early", "AwaitingClaim");
    c.status("root.a", "used/gpu", "2");
    c.kubectl("delete pod first");
    c.runs("second");

    // A claim could come back larger, once its pod is past the gate.
    c.apply(object(
        "ResourceClaim",
        "swap",
        "{devices: {requests: [{name: gpus, exactly: {deviceClassName: gpu.example.com}}]}}",
    ));
    c.apply(claiming("swapper", "resourceClaimName: swap").spec("schedulerName: nobody"));
    c.status("root.a", "used/gpu", "3");
    c.kubectl("delete resourceclaim swap");
    c.is_gone("swapper");
}
