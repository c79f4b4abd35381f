//! Whose a pod is, and that a tenant with the stock role `edit` can get round nothing.

use serde_json::json;

use crate::{harness::*, manifests::*};

scenarios![
    a_controllers_pods_belong_to_whoever_created_the_workload,
    a_cron_jobs_pods_belong_to_whoever_created_it,
    executors_inherit_from_their_driver_and_a_proxy_names_the_person,
    nobody_can_claim_anothers_identity,
    a_tenant_cannot_get_round_the_queue,
    a_tenant_cannot_shed_the_charge_of_a_pod_that_still_runs,
    a_pod_from_before_yarnq_cannot_be_passed_off_as_a_daemon_sets,
];

fn set_up(c: &Cluster) {
    c.nodes("n", "cpu=16", "");
    c.queues(&[
        ("root.eng", "submit: {groups: [eng]}"),
        ("root.default", ""),
    ]);
}

fn a_controllers_pods_belong_to_whoever_created_the_workload(c: &mut Cluster) {
    set_up(c);
    for kind in ["Job", "Deployment", "StatefulSet"] {
        let name = kind.to_lowercase();
        let workload = pod(&name, "eng", "cpu=1").within(kind);
        c.apply_as("alice", &workload).unwrap();
        assert_eq!(c.mark(&c.counts(&name, is_running, 1)[0], "user"), "alice");
        assert_eq!(
            c.kubectl_as("alice", "diff -f -", &workload.to_string()),
            Ok(String::new())
        );
    }
    // Someone else's edit neither takes the Deployment over nor rolls it out.
    c.kubectl_as(
        "bob",
        "annotate deployment deployment --overwrite yarnq.io/user=bob",
        "",
    )
    .unwrap();
    c.kubectl_as("bob", "scale deployment deployment --replicas 2", "")
        .unwrap();
    assert!(
        c.counts("deployment", is_running, 2)
            .iter()
            .all(|pod| c.mark(pod, "user") == "alice")
    );
    assert_eq!(
        c.list("/apis/apps/v1/namespaces/default/replicasets").len(),
        1
    );
}

fn a_cron_jobs_pods_belong_to_whoever_created_it(c: &mut Cluster) {
    set_up(c);
    c.apply_as("alice", pod("cron", "eng", "cpu=1").within("CronJob"))
        .unwrap();
    // A run that it has missed starts at once.
    let earlier = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_mins(2);
    c.patch(
        "cronjob cron --subresource status",
        &format!(
            "{{status: {{lastScheduleTime: '{}'}}}}",
            earlier.strftime("%FT%TZ")
        ),
    );
    assert_eq!(
        c.mark(
            &until(|| c.pods("cron", is_running).pop().ok_or(String::new())),
            "user"
        ),
        "alice"
    );
}

fn executors_inherit_from_their_driver_and_a_proxy_names_the_person(c: &mut Cluster) {
    set_up(c);
    let spark = c.service_account("plain:spark", "");
    c.apply_as(
        "alice",
        pod("plain/driver", "eng", "cpu=1")
            .spark("s", "driver")
            .spec("serviceAccountName: spark"),
    )
    .unwrap();
    c.runs("plain/driver");
    let from_driver = c.service_account(
        "plain:spark",
        "--bound-object-kind Pod --bound-object-name driver",
    );
    for (creator, name) in [(&spark, "plain/one"), (&from_driver, "plain/two")] {
        c.apply_as(creator, pod(name, "", "cpu=1").spark("s", "executor"))
            .unwrap();
        c.runs(name);
        assert_eq!(
            [c.mark(name, "user"), c.mark(name, "assigned-queue")],
            ["alice", "root.eng"]
        );
    }
    // With no worker's label it meets no mutating webhook, so its marks are its own work.
    let mut ungated = pod("plain/ungated", "", "cpu=1").label("spark-app-selector", "s");
    ungated.0["metadata"]["annotations"] = c.pod("plain/one")["metadata"]["annotations"].clone();
    c.apply_as(
        &spark,
        ungated
            .clone()
            .spec("schedulingGates: [{name: yarnq.io/admission}]"),
    )
    .unwrap();
    c.kubectl("delete pod ungated -n plain");
    assert_has(
        &c.apply_as(&spark, ungated.annotation("yarnq.io/observed", "true"))
            .unwrap_err(),
        &["AccessDenied: "],
    );
    c.apply_as(
        &spark,
        pod("plain/stray", "", "cpu=1").spark("unmanaged", "executor"),
    )
    .unwrap();
    assert!(c.mark("plain/stray", "user").is_null());

    let hub = c.service_account("plain:hub", "");
    let notebook = |name, queue| {
        pod(name, queue, "cpu=1")
            .annotation("hub/user", "dora@example.com")
            .annotation("hub/groups", "eng")
    };
    c.apply_as(&hub, notebook("untrusted", "")).unwrap();
    assert_eq!(
        c.mark("untrusted", "user"),
        "system:serviceaccount:plain:hub"
    );
    c.queues(&[(
        "root",
        "cluster: {proxyUsers: [{serviceAccount: plain/hub, userFrom: hub/user, groupsFrom: hub/groups}]}",
    )]);
    c.apply_as(&hub, notebook("trusted", "eng")).unwrap();
    assert_eq!(c.mark("trusted", "user"), "dora@example.com");
    assert_has(
        &c.apply_as("bob", notebook("forged", "eng")).unwrap_err(),
        &["AccessDenied: "],
    );
}

fn nobody_can_claim_anothers_identity(c: &mut Cluster) {
    set_up(c);
    c.apply_as("alice", pod("job", "eng", "cpu=1").within("Job"))
        .unwrap();
    c.apply_as("alice", pod("driver", "eng", "cpu=1").spark("s", "driver"))
        .unwrap();
    c.runs("driver");
    let as_alice = |pod: Pod| {
        pod.annotation("yarnq.io/user", "alice")
            .annotation("yarnq.io/groups", r#"["eng"]"#)
            .annotation("yarnq.io/assigned-queue", "root.eng")
    };
    let forged = || pod("forged", "eng", "cpu=1");
    for forgery in [
        as_alice(forged()),
        as_alice(forged()).within("Job"),
        as_alice(forged().within("Deployment")),
        as_alice(forged().within("ReplicaSet")),
        forged().owned_by(&c.get("/apis/batch/v1/namespaces/default/jobs/job")),
        forged().spark("s", "executor").owned_by(&c.pod("driver")),
        as_alice(pod("plain/forged", "", "cpu=1"))
            .spec("schedulingGates: [{name: yarnq.io/admission}]"),
    ] {
        assert_has(
            &c.apply_as("bob", forgery).unwrap_err(),
            &["AccessDenied: "],
        );
    }
    c.apply_as("bob", as_alice(pod("own", "", "cpu=1")))
        .unwrap();
    assert_eq!(
        [c.mark("own", "user"), c.mark("own", "assigned-queue")],
        ["bob", "root.default"]
    );
}

fn a_tenant_cannot_get_round_the_queue(c: &mut Cluster) {
    c.nodes("n", "cpu=16", "");
    c.queues(&[
        ("root.default", "maxCapacity: {cpu: 2}"),
        ("root.other", ""),
    ]);
    c.apply_as("alice", ask("k", "default", "cpu=2", ""))
        .unwrap();
    c.ask_status("k", "phase", "Granted");
    c.apply_as(
        "bob",
        pod("p", "default", "cpu=1").annotation("yarnq.io/observed", "true"),
    )
    .unwrap();
    assert!(c.mark("p", "observed").is_null());
    for change in [
        "{spec: {schedulingGates: null}}",
        "{metadata: {labels: {yarnq.io/queue: other}}}",
        "{metadata: {labels: {yarnq.io/queue: null}}}",
        "{metadata: {labels: {yarnq.io/role: driver}}}",
        "{metadata: {labels: {yarnq.io/partition: x}}}",
        "{metadata: {annotations: {yarnq.io/user: alice}}}",
        "{metadata: {annotations: {yarnq.io/assigned-queue: root.other}}}",
        "{metadata: {labels: {yarnq.io/administered: 'true'}, annotations: {yarnq.io/assigned-queue: root.other}}}",
        "{metadata: {labels: {yarnq.io/administered: 'true'}, annotations: {yarnq.io/assigned-priority: '9'}}}",
    ] {
        assert_has(
            &c.patch_as("bob", "pod p", change).unwrap_err(),
            &["denied"],
        );
    }
    c.patch_as(
        "bob",
        "pod p",
        "{metadata: {labels: {mine: ok}, annotations: {mine: ok}}}",
    )
    .unwrap();
    assert_has(
        &c.patch_as(
            "bob",
            "ask k",
            "{metadata: {annotations: {yarnq.io/user: bob}}}",
        )
        .unwrap_err(),
        &["denied"],
    );
    assert_has(
        &c.patch_as(
            "alice",
            "ask k --subresource status",
            "{status: {granted: 9}}",
        )
        .unwrap_err(),
        &["forbidden"],
    );
    assert_has(
        &c.patch_as("bob", "queue root.default", "{spec: {maxCapacity: null}}")
            .unwrap_err(),
        &["forbidden"],
    );
    assert_has(
        &c.apply_as(
            "bob",
            pod("thief", "default", "cpu=1").label("yarnq.io/ask", "k"),
        )
        .unwrap_err(),
        &["belongs to another user"],
    );
    assert_has(
        &c.apply_as("bob", pod("direct", "", "cpu=1").spec("nodeName: n"))
            .unwrap_err(),
        &["NodeNamePreset: "],
    );

    c.apply(pod("plain/daemon", "", "").within("DaemonSet"));
    let daemon_set = c.get("/apis/apps/v1/namespaces/plain/daemonsets/daemon");
    let poser = pod("poser", "default", "cpu=1")
        .label("pod-template-generation", "1")
        .owned_by(&daemon_set);
    assert_has(
        &c.kubectl_as(
            "bob",
            "create --dry-run=server -o yaml -f -",
            &poser.to_string(),
        )
        .unwrap(),
        &["yarnq.io/admission"],
    );
    // Nor is a real DaemonSet a way round, for someone who may not change the nodes' share.
    assert_has(
        &c.apply_as("bob", pod("daemon", "", "cpu=8").within("DaemonSet"))
            .unwrap_err(),
        &["DaemonSet"],
    );
    c.waits("p", "QueueFull");
}

fn a_tenant_cannot_shed_the_charge_of_a_pod_that_still_runs(c: &mut Cluster) {
    set_up(c);
    c.refuses(
        pod("p", "", "cpu=1").spec("terminationGracePeriodSeconds: 86401"),
        &["InvalidPod: ", "a day"],
    );
    c.apply_as("bob", pod("p", "", "cpu=1").lingering().times(3))
        .unwrap();
    let mut probed = pod("probed", "", "");
    probed.0["spec"]["containers"][0]["livenessProbe"] =
        json!({"tcpSocket": {"port": 1}, "terminationGracePeriodSeconds": 600});
    c.refuses(probed, &["InvalidPod: ", "could outlast the pod"]);
    let slow = |name| pod(name, "", "").spec("terminationGracePeriodSeconds: 600");
    let unbound = slow("unbound").spec("schedulingGates: [{name: a.b/c}]");
    c.apply_as(
        "bob",
        format!("{}{}{unbound}", slow("p-slow"), slow("done").lasting(0.0)),
    )
    .unwrap();
    c.counts("p", is_running, 4);
    c.counts("done", has_succeeded, 1);
    let delete = |line: &str| c.kubectl_as("bob", &format!("delete pod --wait=false {line}"), "");
    let evict = |user, options| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "p-0"}, "deleteOptions": options});
        c.kubectl_as(
            user,
            "create --raw /api/v1/namespaces/default/pods/p-0/eviction -f -",
            &eviction.to_string(),
        )
    };
    assert_has(
        &delete("p-0 --grace-period=86401").unwrap_err(),
        &["a day at most"],
    );
    delete("p-0 --grace-period=3600").unwrap();
    for shorter in ["p-0 --force", "p-0 --grace-period=5"] {
        assert_has(&delete(shorter).unwrap_err(), &["already stopping"]);
    }
    assert_has(
        &delete("p-slow --force").unwrap_err(),
        &["could run on uncounted"],
    );
    let all = "delete --raw /api/v1/namespaces/default/pods?gracePeriodSeconds=0&fieldSelector=metadata.name=p-0";
    assert_has(
        &c.kubectl_as("bob", all, "").unwrap_err(),
        &["already stopping"],
    );
    assert_has(
        &evict("bob", json!({"gracePeriodSeconds": 0})).unwrap_err(),
        &["may not set a grace period"],
    );

    // What people and controllers ordinarily do still works.
    evict("bob", json!(null)).unwrap();
    for line in [
        "p-0",
        "p-1 --force",
        "p-2",
        "p-2 --force",
        "p-slow --now",
        "done --force",
        "unbound",
    ] {
        delete(line).unwrap();
    }
    c.status("root.default", "used/cpu", "1");
    evict("admin", json!({"gracePeriodSeconds": 0})).unwrap();
    c.status("root.default", "used", json!({}));
}

fn a_pod_from_before_yarnq_cannot_be_passed_off_as_a_daemon_sets(c: &mut Cluster) {
    c.spent = true;
    set_up(c);
    c.apply_as(
        "bob",
        pod("plain/old", "", "cpu=8").spec("terminationGracePeriodSeconds: 172800"),
    )
    .unwrap();
    let own = |c: &Cluster, kind| {
        let owner = format!(
            "{{apiVersion: example.com/v1, kind: {kind}, name: x, uid: x, controller: true}}"
        );
        c.patch_as(
            "bob",
            "pod old -n plain --dry-run=server",
            &format!("{{metadata: {{ownerReferences: [{owner}]}}}}"),
        )
    };
    own(c, "DaemonSet").unwrap();
    c.kubectl("label namespace plain yarnq.io/managed=true");
    c.status("root.default", "used/cpu", "8");
    let refusal = until(|| own(c, "DaemonSet").err().ok_or("it is accepted".into()));
    assert_has(&refusal, &["only the DaemonSet controller"]);
    own(c, "Other").unwrap();
    c.kubectl_as("bob", "delete pod old -n plain", "").unwrap();
}
