//! Released pods that are slow to bind or never do, and pods and slots that lose their nodes.

use crate::{harness::*, manifests::*};

scenarios![
    p5_a_pod_that_no_scheduler_binds_holds_up_no_other_queue,
    p8_pods_whose_volume_is_slow_to_bind_are_left_alone,
    a_stranded_gang_is_evicted_only_if_its_job_would_replace_it,
    p12_a_running_gang_outlives_an_extra_member_that_finds_no_node,
    p13_a_pod_on_a_lost_node_is_charged_only_until_it_is_overdue,
    p15_a_pod_of_an_ask_runs_where_there_is_room,
    p16_a_gang_takes_its_slots_all_or_none,
];

const IMPATIENT: (&str, &str) = ("root", "cluster: {unplacedTimeout: 1s}");
const NO_SCHEDULER: &str = "schedulerName: nobody";

/// Returns once `unplacedTimeout` has passed for every pod that was released before.
fn outlast_the_timeout(c: &Cluster, name: &str) {
    c.apply(pod(name, "a", "").spec(NO_SCHEDULER));
    until(|| {
        let events = c.events("Unplaced");
        let is_reported = events.iter().any(|event| event.starts_with(name));
        expect(is_reported, "the timeout has not passed")
    });
}

fn p5_a_pod_that_no_scheduler_binds_holds_up_no_other_queue(c: &mut Cluster) {
    c.nodes("n", "cpu=4", "");
    c.queues(&[IMPATIENT, ("root.a", ""), ("root.b", "")]);
    c.apply(pod("stray", "a", "cpu=2").spec(NO_SCHEDULER));
    c.await_events("Unplaced", 1);
    assert_has(&c.yarnq("why stray"), &["Unplaced: "]);
    c.start_pod(&pod("whole-node", "b", "cpu=4"));
    c.status("root.a", "used/cpu", "2");
}

/// The test is the provisioner.
fn p8_pods_whose_volume_is_slow_to_bind_are_left_alone(c: &mut Cluster) {
    c.nodes("n1 n2", "cpu=8", "zone=east");
    c.queues(&[IMPATIENT, ("root.a", "")]);
    c.apply(waiting_class("slow", "example.com/slow"));
    c.apply(claim("data", "slow"));
    c.apply(ask("beside", "a", "cpu=1", ""));
    let reader = |name| pod(name, "a", "cpu=1").mounting("data");
    c.apply(reader("job-gang").gang("one", 2).job_of(2));
    c.apply(reader("bare-gang").gang("two", 2).times(2));
    c.apply(reader("plain").job_of(1));
    let released = c.counts("", |pod| !is_gated(pod), 5);

    outlast_the_timeout(c, "first-clock");
    outlast_the_timeout(c, "second-clock");
    c.apply(volume("data", "east").replace("storageClassName: ''", "storageClassName: slow"));
    for pod in released {
        c.runs(&pod);
    }
    assert_eq!(c.metric("yarnq_evictions_total"), 0);
}

fn a_stranded_gang_is_evicted_only_if_its_job_would_replace_it(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[IMPATIENT, ("root.a", "")]);
    // Only kube-scheduler can tell that no volume suits this claim.
    c.apply(waiting_class("local", "kubernetes.io/no-provisioner"));
    c.apply(claim("data", "local"));
    let member = |name| pod(name, "a", "cpu=1").gang(name, 2).mounting("data");
    let job = |name, retries: u8| {
        let mut job = member(name).job_of(2);
        job.0["spec"]["backoffLimit"] = retries.into();
        job
    };
    c.apply(member("bare").times(2));
    c.apply(job("fragile", 0));
    let unknown_controller = c.get("/api/v1/namespaces/default/serviceaccounts/default");
    c.apply(member("custom").owned_by(&unknown_controller).times(2));
    c.await_events("Unplaced", 6);
    let untouched = c.pods("", |_| true);

    c.apply(job("sturdy", 2));
    let stranded = c.await_events("GangStranded", 2);
    assert!(stranded.iter().all(|event| event.starts_with("sturdy")));
    // Its replacements stay, since another eviction would fail the Job.
    c.shows(
        "/apis/batch/v1/namespaces/default/jobs/sturdy",
        "/status/failed",
        2,
    );
    c.counts("sturdy", |pod| !is_gated(pod), 2);
    outlast_the_timeout(c, "clock");
    assert_eq!(c.metric("yarnq_evictions_total"), 2);
    assert!(untouched.iter().all(|name| c.pod(name).is_object()));
    let reports = c.events("Unplaced");
    let of_fragile = reports.iter().filter(|event| event.starts_with("fragile"));
    assert_eq!(of_fragile.count(), 2);
}

fn p12_a_running_gang_outlives_an_extra_member_that_finds_no_node(c: &mut Cluster) {
    c.nodes("n", "cpu=8", "");
    c.queues(&[IMPATIENT, ("root.a", "")]);
    let member = |name| pod(name, "a", "cpu=1").gang("g", 2);
    c.apply(member("member").job_of(2));
    let members = c.counts("member", is_running, 2);
    c.apply(waiting_class("local", "kubernetes.io/no-provisioner"));
    c.apply(claim("data", "local"));
    c.apply(member("extra").mounting("data").job_of(1));
    c.await_events("Unplaced", 1);
    outlast_the_timeout(c, "clock");
    assert_eq!(c.counts("member", is_running, 2), members);
    assert_eq!(c.metric("yarnq_evictions_total"), 0);
}

fn p13_a_pod_on_a_lost_node_is_charged_only_until_it_is_overdue(c: &mut Cluster) {
    c.nodes("lost", "cpu=4", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 4}")]);
    let server = pod("server", "a", "cpu=4").spec("terminationGracePeriodSeconds: 1");
    c.apply(server.lingering().within("Deployment"));
    let first = c.counts("server", is_running, 1).remove(0);
    c.nodes("idle", "cpu=4", "");
    let not_ready = "{status: {conditions: [{type: Ready, status: Unknown}]}}";
    c.patch("node lost --subresource status", not_ready);
    // The node lifecycle controller would do these two.
    c.kubectl("taint node lost node.kubernetes.io/unreachable:NoSchedule");
    c.kubectl(&format!("delete pod {first} --wait=false"));

    let replacement = c.counts("server", is_running, 1).remove(0);
    assert_eq!(c.runs(&replacement), "idle");
    assert!(c.pod(&first).is_object());
    c.status("root.a", "used/cpu", "4");
}

fn p15_a_pod_of_an_ask_runs_where_there_is_room(c: &mut Cluster) {
    c.nodes("n1", "cpu=4", "");
    c.queues(&[("root.a", "")]);
    c.apply(ask("k", "a", "cpu=4", ""));
    c.ask_status("k", "phase", "Granted");
    c.nodes("n2 n3", "cpu=4", "");
    c.start_pod(&pod("plain/squatter", "", "cpu=4").spec("nodeName: n1"));
    c.status("root.a", "guaranteed/cpu", "8");
    let drawing = |name| pod(name, "a", "cpu=4").label("yarnq.io/ask", "k");
    assert_ne!(c.start_pod(&drawing("first")), "n1");

    c.apply(drawing("second"));
    c.waits("second", "NoSlot");
    c.kubectl("delete ask k");
    c.runs("second");
}

fn p16_a_gang_takes_its_slots_all_or_none(c: &mut Cluster) {
    c.nodes("n1", "cpu=2", "");
    c.queues(&[("root.a", "")]);
    c.apply(ask("k", "a", "cpu=1", "count: 4, minCount: 2"));
    c.status("root.a", "used/cpu", "2");
    let member = pod("member", "a", "cpu=1").gang("g", 4);
    c.apply(member.label("yarnq.io/ask", "k").times(4));
    for member in c.counts("member", is_gated, 4) {
        c.waits(&member, "NoSlot");
    }
    c.nodes("n2", "cpu=2", "");
    c.counts("member", is_running, 4);
    c.status("root.a", "used/cpu", "4");
}
