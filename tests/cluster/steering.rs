//! Whether kube-scheduler does as planned, what that costs, and whether `yarnq simulate` foretells
//! it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde::Deserialize;
use tokio::process::Command;

use crate::{harness::*, manifests::*};

scenarios![
    on_600_nodes_gpu_pods_land_on_their_planned_nodes,
    a_plain_pod_on_a_roomy_cluster_costs_one_write_after_its_creation,
    a_trace_runs_as_yarnq_simulate_says,
];

/// The first node that each pod was nominated for, and the node that it was bound to.
#[derive(Default)]
struct Landings {
    planned: BTreeMap<String, String>,
    bound: BTreeMap<String, String>,
}

/// A row of `--jobs-out`.
#[derive(Deserialize)]
struct Replayed {
    app: String,
    queue: String,
    pods: usize,
    #[serde(rename = "nvidia.com/gpu")]
    gpus: u32,
    submit: u32,
    start: u32,
    end: u32,
}

/// The small jobs must share a node for `large` to start at once. `gang` must not be passed by
/// `late`, but yields to the guarantee of `b`. It needs every node, because which ones a smaller
/// gang reserved would depend on the pods' ages, and those differ when the trace is played fast.
const TRACE: &str = "\
app,queue,submit,duration,pods,nvidia.com/gpu
small-a,a,0,100,1,2
small-b,b,10,200,1,2
small-c,a,20,50,1,3
large,b,30,100,2,8
gang,a,40,100,3,8
late,a,50,30,1,1
other,b,60,300,1,1
last,b,150,20,1,8
";

fn on_600_nodes_gpu_pods_land_on_their_planned_nodes(c: &mut Cluster) {
    const PODS: usize = 600;
    c.spent = true;
    let names = Vec::from_iter((0..600).map(|index| format!("n{index}")));
    c.nodes(&names.join(" "), "cpu=64 gpu=8", "");
    c.queues(&[("root.a", "")]);
    let landings = Arc::new(Mutex::new(Landings::default()));
    let watching = spawn(record(c.plane.client.clone(), landings.clone()));
    c.start_pod(&pod("first", "a", "cpu=1"));
    until(|| expect(landings.lock().unwrap().bound.len() == 1, "the watch lags"));

    for gpus in [1, 2, 4] {
        let size = format!("cpu=4 gpu={gpus}");
        c.apply(pod(&format!("of-{gpus}"), "a", &size).job_of(PODS / 4));
    }
    let member = pod("gang", "a", "cpu=4 gpu=8").gang("g", PODS / 4);
    c.apply(member.job_of(PODS / 4));
    until(|| {
        expect(
            landings.lock().unwrap().bound.len() > PODS,
            "some are unbound",
        )
    });
    watching.abort();

    let Landings { planned, bound } = &*landings.lock().unwrap();
    let hits = planned.iter().filter(|(pod, node)| bound[*pod] == **node);
    let hits = hits.count();
    println!("{hits} of {PODS} pods landed as planned");
    assert!(100 * hits >= 99 * PODS, "{hits} of {PODS}");
}

async fn record(client: Client, landings: Arc<Mutex<Landings>>) {
    let events = watcher(Api::<Pod>::all(client), watcher::Config::default());
    let mut pods = std::pin::pin!(events.applied_objects());
    while let Some(pod) = pods.next().await {
        let pod = pod.unwrap();
        let name = pod.name_any();
        let mut landings = landings.lock().unwrap();
        if let Some(node) = pod.status.and_then(|status| status.nominated_node_name) {
            landings.planned.entry(name.clone()).or_insert(node);
        }
        if let Some(node) = pod.spec.and_then(|spec| spec.node_name) {
            landings.bound.insert(name, node);
        }
    }
}

/// The API server's own count is the judge. The stand-in for the kubelet patches each pod's status
/// once.
fn a_plain_pod_on_a_roomy_cluster_costs_one_write_after_its_creation(c: &mut Cluster) {
    c.nodes("n1 n2 n3", "cpu=64", "");
    c.queues(&[("root.a", "")]);
    let patches = || -> u64 {
        let text = c.kubectl("get --raw /metrics");
        let is_pod_patch =
            |line: &&str| line.contains("resource=\"pods\"") && line.contains("verb=\"PATCH\"");
        let lines = Vec::from_iter(text.lines().filter(is_pod_patch));
        sum_of_series(&lines.join("\n"), "apiserver_request_total{").unwrap()
    };
    c.start_pod(&pod("first", "a", "cpu=1"));
    let before = patches();
    c.apply(pod("plain", "a", "cpu=1").times(20));
    let pods = c.counts("plain", is_running, 20);
    assert_eq!(patches() - before, 2 * 20);
    assert!(pods.iter().all(|pod| c.runs(pod) == c.runs("first")));
}

/// The trace is played event by event rather than by the clock, and after each the same jobs must
/// be running.
fn a_trace_runs_as_yarnq_simulate_says(c: &mut Cluster) {
    c.nodes("n1 n2 n3", "gpu=8", "");
    let queues = object("Queue", "root.a", "") + &object("Queue", "root.b", "");
    c.apply(&queues);
    c.await_queues();
    let jobs = simulate(c, &queues);
    assert!(jobs.iter().filter(|job| job.start > job.submit).count() >= 3);

    let times: BTreeSet<_> = jobs.iter().flat_map(|job| [job.submit, job.end]).collect();
    for now in times {
        for job in &jobs {
            if job.end == now {
                c.kubectl(&format!("delete pods -l yarnq.io/app={}", job.app));
            } else if job.submit == now {
                let member = pod(&job.app, &job.queue, &format!("gpu={}", job.gpus));
                c.apply(member.gang(&job.app, job.pods).times(job.pods));
            }
        }
        for job in jobs
            .iter()
            .filter(|job| (job.start..job.end).contains(&now))
        {
            c.counts(&job.app, is_running, job.pods);
        }
        for job in jobs
            .iter()
            .filter(|job| (job.submit..job.start).contains(&now))
        {
            let name = format!("{}-0", job.app);
            let complaint = format!("{name} does not wait at {now}");
            until(|| expect(c.mark(&name, "waiting").is_string(), &complaint));
        }
    }
}

fn simulate(c: &Cluster, queues: &str) -> Vec<Replayed> {
    let manifests = c.plane.path("queues.yaml");
    let jobs_out = c.plane.path("jobs.csv");
    std::fs::write(&manifests, queues).unwrap();
    let mut command = Command::new(YARNQ);
    command.args(["simulate", "--trace", "-", "--nodes", "3xnvidia.com/gpu=8"]);
    command.arg("-f").arg(manifests);
    command.arg("--jobs-out").arg(&jobs_out);
    c.run(&mut command, TRACE).unwrap();
    let rows = csv::Reader::from_path(jobs_out).unwrap().into_deserialize();
    rows.map(Result::unwrap).collect()
}
