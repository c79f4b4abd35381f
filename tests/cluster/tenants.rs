//! Users, applications and the rules that a queue sets for them.

use serde_json::json;

use crate::{harness::*, manifests::*};

scenarios![
    k7_a_user_at_their_limit_goes_on_when_their_pods_end,
    k8_drivers_never_starve_their_executors,
    users_past_their_minimum_go_last,
    applications_are_limited_in_number_priority_and_lifetime,
    fair_order_serves_the_smallest_application,
    access_lists_and_exemptions_hold,
    an_administrator_moves_reprioritises_and_kills,
    rules_place_pods_and_queues_are_created_and_removed,
    a_stopped_queue_drains,
    the_example_set_up_works,
];

fn k7_a_user_at_their_limit_goes_on_when_their_pods_end(c: &mut Cluster) {
    c.nodes("n", "cpu=16", "");
    c.queues(&[(
        "root.a",
        "capacity: {cpu: 4}, users: {limitFactor: 0.5, weights: {bob: 2}}",
    )]);
    c.apply_as("alice", pod("alice", "a", "cpu=1").times(3))
        .unwrap();
    c.apply_as("bob", pod("bob", "a", "cpu=1").times(5))
        .unwrap();
    assert_has(
        &c.waits("alice-2", "UserLimit"),
        &["\"alice\" may hold 2 cpu", "limitFactor"],
    );
    assert_has(&c.waits("bob-4", "UserLimit"), &["\"bob\" may hold 4 cpu"]);
    c.kubectl("delete pod alice-0 alice-1");
    c.runs("alice-2");
    c.kubectl("delete pods --all");
    c.status("root.a", "used", json!({}));
    c.apply_as("alice", pod("again", "a", "cpu=1").times(2))
        .unwrap();
    c.counts("again", is_running, 2);
}

fn k8_drivers_never_starve_their_executors(c: &mut Cluster) {
    c.nodes("n", "cpu=3", "");
    c.queues(&[("root.a", ""), ("root.b", "")]);
    for second in ["a", "b"] {
        c.start_pod(&pod("one", "a", "cpu=1").spark("one", "driver"));
        c.apply(pod("two", second, "cpu=1").spark("two", "driver"));
        c.apply(pod("early", "", "cpu=1").spark("two", "executor"));
        c.waits("two", "DriverShare");
        c.waits("early", "AwaitingDriver");
        c.kubectl("delete pod early");
        c.refuses(
            pod("huge", "", "cpu=3").spark("one", "executor"),
            &["NoRoomBesideDriver: "],
        );
        until(|| {
            expect(
                c.yarnq("why one")
                    .contains("one of its workers was refused"),
                "the driver is not told",
            )
        });
        for app in ["one", "two"] {
            c.runs(app);
            c.start_pod(&pod("executor", "", "cpu=2").spark(app, "executor"));
            c.kubectl(&format!("delete pod executor {app}"));
        }
    }
}

fn users_past_their_minimum_go_last(c: &mut Cluster) {
    c.nodes("n", "cpu=4", "");
    c.queues(&[("root.a", "users: {minimumPercent: 50}")]);
    c.apply_as("alice", pod("alice", "a", "cpu=1").times(5))
        .unwrap();
    c.counts("alice", is_running, 4);
    c.apply_as("bob", pod("bob", "a", "cpu=1").times(2))
        .unwrap();
    assert_has(&c.waits("alice-4", "UserLimit"), &["minimumPercent"]);
    c.kubectl("delete pod alice-0 alice-1");
    c.counts("bob", is_running, 2);
}

fn applications_are_limited_in_number_priority_and_lifetime(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    let limits = "apps: {maxRunning: 2, maxTotal: 4, maxPriority: 10}, users: {maxRunningApps: 1}";
    c.queues(&[
        ("root.a", limits),
        (
            "root.brief",
            "apps: {maxLifetime: 6s}, maxCapacity: {cpu: 1}",
        ),
    ]);
    for (user, name) in [("alice", "first"), ("alice", "second")] {
        c.apply_as(user, pod(name, "a", "cpu=1")).unwrap();
    }
    assert_has(&c.waits("second", "AppLimit"), &["maxRunningApps"]);
    c.refuses(
        pod("p", "a", "cpu=1").label("yarnq.io/priority", "11"),
        &["ExceedsMaxPriority: "],
    );
    for (user, name) in [("bob", "third"), ("carol", "fourth")] {
        c.apply_as(user, pod(name, "a", "cpu=1")).unwrap();
    }
    assert_has(&c.waits("fourth", "AppLimit"), &["spec.apps.maxRunning"]);
    c.refuses(pod("p", "a", "cpu=1"), &["TooManyApps: "]);

    // The Job waits out the first pod's whole lifetime, and still gets to run.
    c.start_pod(&pod("endless", "brief", "cpu=1"));
    c.apply(pod("job", "brief", "cpu=1").within("Job"));
    c.is_gone("endless");
    c.counts("job", is_running, 1);
    c.shows(
        "/apis/batch/v1/namespaces/default/jobs/job",
        "/status/conditions/0/reason",
        "DeadlineExceeded",
    );
    assert_has(
        &c.await_events("LifetimeExceeded", 2)[0],
        &["spec.apps.maxLifetime"],
    );
}

fn fair_order_serves_the_smallest_application(c: &mut Cluster) {
    c.nodes("n", "cpu=3", "");
    c.queues(&[("root.a", "ordering: Fair")]);
    c.apply(pod("old", "a", "cpu=1").app("old").times(5));
    c.counts("old", is_running, 3);
    c.apply(pod("new", "a", "cpu=1").app("new").times(3));
    c.status("root.a", "waitingPods", 5);
    c.kubectl("delete pod old-0");
    c.runs("new-0");
    c.queues(&[("root.a", "ordering: Fifo")]);
    c.kubectl("delete pod new-0");
    c.runs("old-3");
}

fn access_lists_and_exemptions_hold(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[
        (
            "root",
            "cluster: {exempt: {serviceAccounts: [default/scheduler]}}",
        ),
        ("root.p", "submit: {groups: [eng]}"),
        (
            "root.p.a",
            "submit: {namespaces: [plain]}, administer: {users: [carol]}",
        ),
        ("root.shut", "submit: {}"),
    ]);
    c.apply_as("alice", pod("by-group", "a", "cpu=1")).unwrap();
    c.apply_as("carol", pod("by-administrator", "a", "cpu=1"))
        .unwrap();
    c.apply_as("bob", pod("plain/by-namespace", "a", "cpu=1"))
        .unwrap();
    let pod_of = |queue| pod("p", queue, "cpu=1");
    for (user, manifest) in [
        ("bob", pod_of("a").to_string()),
        ("bob", pod_of("a").within("Job").to_string()),
        ("bob", ask("k", "a", "cpu=1", "")),
        ("alice", pod_of("shut").to_string()),
    ] {
        assert_has(
            &c.apply_as(user, manifest).unwrap_err(),
            &["AccessDenied: ", user],
        );
    }
    c.service_account("default:scheduler", "");
    c.start_pod(&pod("exempt", "", "cpu=1").spec("serviceAccountName: scheduler"));
    assert!(c.mark("exempt", "assigned-queue").is_null());
    c.status("root", "runningPods", 3);
}

fn an_administrator_moves_reprioritises_and_kills(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    let run = "administer: {groups: [leads]}, maxCapacity: {cpu: 2}, apps: {maxPriority: 9}";
    c.queues(&[
        ("root.a", run),
        ("root.b", run),
        ("root.shut", "submit: {}"),
    ]);
    c.apply_as("alice", pod("etl", "a", "cpu=1").app("etl").times(2))
        .unwrap();
    c.apply_as("alice", pod("old", "a", "cpu=2")).unwrap();
    c.apply_as("bob", pod("job", "a", "cpu=2").within("Job"))
        .unwrap();
    c.counts("job", is_gated, 1);
    for (user, line, cause) in [
        ("bob", "move etl b", "AccessDenied"),
        ("alice", "priority etl 5", "AccessDenied"),
        ("bob", "kill etl", "AccessDenied"),
        ("carol", "move etl shut", "AccessDenied"),
        ("carol", "priority job 10", "ExceedsMaxPriority"),
        ("carol", "kill typo", "no application"),
    ] {
        assert_has(&c.yarnq_as(user, line, "").unwrap_err(), &[cause]);
    }
    c.yarnq_as("carol", "priority job 9", "").unwrap();
    c.yarnq_as("carol", "move etl b", "").unwrap();
    c.counts("job", is_running, 1);
    c.status("root.b", "used/cpu", "2");
    c.apply_as("alice", pod("later", "a", "cpu=1").app("etl"))
        .unwrap();
    assert_eq!(c.mark("later", "assigned-queue"), "root.b");

    c.yarnq_as("carol", "kill job", "").unwrap();
    c.runs("old");
    c.shows(
        "/apis/batch/v1/namespaces/default/jobs/job",
        "/status/conditions/0/status",
        "True",
    );
    c.yarnq_as("alice", "kill etl", "").unwrap();
    c.status("root.b", "summary", "cpu 0/2/2");
    c.is_gone("later");
}

fn rules_place_pods_and_queues_are_created_and_removed(c: &mut Cluster) {
    c.nodes("n", "cpu=16", "");
    let rules = "{match: {labels: {tier: batch}}, queue: root.batch, override: true}, \
                 {match: {apps: ['nightly-*']}, queue: '{label:team}', otherwise: Reject}, \
                 {queue: 'root.{group}'}, {match: {users: [alice]}, queue: 'root.users.{user}'}";
    c.queues(&[
        ("root", &format!("cluster: {{placementRules: [{rules}]}}")),
        ("root.batch", "aliases: [Old_Batch]"),
        ("root.ops", ""),
        ("root.default", ""),
        (
            "root.users",
            "autoCreate: {template: {maxAllocation: {cpu: 2}}, removeAfter: 1s}",
        ),
    ]);
    let unnamed = |name| pod(name, "", "cpu=1");
    let created = "/apis/yarnq.io/v1alpha1/queues/root.users.alice";
    c.kubectl_as(
        "alice",
        "create --dry-run=server -f -",
        &unnamed("dry").to_string(),
    )
    .unwrap();
    for (user, pod, queue) in [
        ("bob", pod("named", "Old_Batch", "cpu=1"), "root.batch"),
        (
            "bob",
            pod("overridden", "ops", "cpu=1").label("tier", "batch"),
            "root.batch",
        ),
        (
            "carol",
            unnamed("by-label").app("nightly-7").label("team", "ops"),
            "root.ops",
        ),
        ("bob", unnamed("by-group"), "root.ops"),
        ("carol", unnamed("by-default"), "root.default"),
    ] {
        c.apply_as(user, &pod).unwrap();
        assert_eq!(c.mark(&pod.name(), "assigned-queue"), queue);
    }
    c.refuses(unnamed("p").app("nightly-8"), &["placement rule 2"]);
    c.status("root", "runningPods", 5);
    assert!(c.get(created).is_null());

    assert_has(
        &c.apply_as("alice", pod("big", "", "cpu=3")).unwrap_err(),
        &["ExceedsMaxAllocation: "],
    );
    c.apply_as("alice", unnamed("own")).unwrap();
    c.status("root.users.alice", "runningPods", 1);
    c.kubectl("delete pod own");
    c.shows(created, "", json!(null));

    c.kubectl("annotate namespace default yarnq.io/default-queue=ops");
    let placed = || {
        c.kubectl_as(
            "carol",
            "create --dry-run=server -o yaml -f -",
            &unnamed("dry").to_string(),
        )
        .unwrap()
    };
    until(|| expect(placed().contains("assigned-queue: root.ops"), placed()));
    c.kubectl("annotate namespace default yarnq.io/default-queue-");
}

fn a_stopped_queue_drains(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.p", ""), ("root.p.a", "")]);
    c.start_pod(&pod("driver", "a", "cpu=1").spark("s", "driver"));
    c.queues(&[("root.p", "state: Stopped")]);
    c.status("root.p.a", "state", "Draining");
    c.refuses(pod("new", "a", "cpu=1"), &["QueueStopped: ", "root.p"]);
    c.start_pod(&pod("executor", "", "cpu=1").spark("s", "executor"));
    c.kubectl("delete pods --all");
    c.status("root.p.a", "state", "Stopped");
}

fn the_example_set_up_works(c: &mut Cluster) {
    c.nodes("cpu-1 cpu-2 cpu-3", "cpu=64 memory=256Gi", "");
    c.nodes(
        "a100-1 a100-2",
        "cpu=96 memory=1Ti gpu=8",
        "yarnq.io/partition=a100",
    );
    c.kubectl("apply -f examples/teams.yaml");
    c.await_queues();
    c.status("root.eng.training", "partitions/a100/guaranteed/gpu", "12");
    c.status("root.analytics.etl", "guaranteed/cpu", "72");
    assert!(
        c.list("/apis/yarnq.io/v1alpha1/queues")
            .iter()
            .all(|queue| queue["status"]["state"] == "Running")
    );
    c.kubectl_as("alice", "apply -f examples/training-job.yaml", "")
        .unwrap();
    c.counts("train", is_running, 2);
    c.apply_as("bob", pod("notebook", "", "cpu=2 memory=8Gi"))
        .unwrap();
    c.status("root.users.bob", "runningPods", 1);
    assert_has(
        &c.apply_as("bob", pod("p", "training", "gpu=1"))
            .unwrap_err(),
        &["AccessDenied: "],
    );
}
