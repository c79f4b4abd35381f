//! The operator and the commands on 5,000 nodes, 2,000 queues, 1,000 users and 50,000 pods, half of
//! them waiting; and on a hundredth of that.

use std::time::{Duration, Instant};

use kube::{Client, Config};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{process::Command, time::sleep};
use yarnq::sandbox::{ControlPlane, Operator, Port, Process, wait_for};

use crate::tools::{
    PODS, QUEUES, YARNQ, control_plane, cpu_time, get, in_parallel, install, peak_memory,
    percentile, post, queue, quiet_writes, writes,
};

/// The one queue that has room.
const SPARE: &str = "root.spare";

pub async fn run() {
    for hundredths in [1, 100] {
        let nodes = 50 * hundredths;
        let leaves = 20 * hundredths;
        let pods = 500 * hundredths;
        println!("\n| With {nodes} nodes, {leaves} queues and {pods} pods | |\n|---|---|");
        let plane = control_plane(nodes).await;
        in_parallel(0..pods, async |index| {
            drop(post(&plane.client, PODS, &realistic_pod(index, hundredths)).await);
        })
        .await;
        let mut operator = install(&plane).await;
        let parents = (0..leaves)
            .step_by(20)
            .map(|index| queue(&format!("root.p{}", index / 20), &json!({})));
        let all = parents.chain(
            (0..leaves).map(|index| queue(&leaf(index), &json!({"maxCapacity": {"cpu": 12}}))),
        );
        let all = all.chain([queue(SPARE, &json!({}))]);
        in_parallel(all, async |queue| {
            drop(post(&plane.client, QUEUES, &queue).await);
        })
        .await;
        time_operator(&plane, &mut operator, pods).await;
        time_commands(&plane, pods, leaves).await;
        crate::failover::time(&plane, &mut operator, SPARE).await;
    }
}

fn leaf(index: usize) -> String {
    format!("root.p{}.q{index}", index / 20)
}

/// As a Spark executor is, once the webhook has stamped it. The first half run, and fill their
/// queues. Of the rest, nine in ten already say why they wait.
fn realistic_pod(index: usize, hundredths: usize) -> Value {
    let number = index % (20 * hundredths);
    let runs = index < 250 * hundredths;
    let queue = leaf(number);
    let app = format!("spark-{:032x}", index % (40 * hundredths));
    let environment = (0..20).map(|each| json!({"name": format!("SPARK_SETTING_{each}"), "value": format!("a value of some length for pod {index}")}));
    let volumes = ["conf", "local", "secrets"];
    let mut pod = json!({
        "metadata": {
            "name": format!("nightly-aggregation-exec-{index}"),
            "labels": {"yarnq.io/queue": queue, "spark-app-selector": app, "spark-role": "executor", "spark-exec-id": index.to_string(), "spark-version": "4.0.0"},
            "annotations": {"yarnq.io/assigned-queue": queue, "yarnq.io/assigned-app": app, "yarnq.io/user": format!("user-{}@example.com", number / 2)},
        },
        "spec": {
            "containers": [{
                "name": "executor", "image": "example.com/spark:4.0.0", "args": ["executor"], "env": environment.collect::<Vec<_>>(),
                "resources": {"requests": {"cpu": "1", "memory": "4Gi"}, "limits": {"memory": "4Gi"}},
                "volumeMounts": volumes.map(|name| json!({"name": name, "mountPath": format!("/opt/spark/{name}")})),
            }],
            "volumes": volumes.map(|name| json!({"name": name, "configMap": {"name": name}})),
        },
    });
    if runs {
        pod["spec"]["nodeName"] = format!("n{}", index % (50 * hundredths)).into();
    } else {
        pod["spec"]["schedulingGates"] = json!([{"name": "yarnq.io/admission"}]);
    }
    if !runs && !index.is_multiple_of(10) {
        pod["metadata"]["annotations"]["yarnq.io/waiting"] =
            format!("QueueFull: queue {queue} has no room for 1 cpu under its ceiling of 12 (spec.maxCapacity). It starts when pods of that queue end.").into();
    }
    pod
}

/// Pages through the nodes and the pods as the operator does, reading nothing of them.
async fn time_to_list(client: &Client) -> Duration {
    #[derive(Deserialize)]
    struct Page {
        metadata: kube::core::ListMeta,
    }
    let started = Instant::now();
    for path in ["/api/v1/nodes", "/api/v1/pods"] {
        let mut token = Some(String::new());
        while let Some(next) = token {
            token = serde_json::from_str::<Page>(
                &get(client, &format!("{path}?limit=500&continue={next}")).await,
            )
            .unwrap()
            .metadata
            .continue_;
        }
    }
    started.elapsed()
}

async fn time_operator(plane: &ControlPlane, operator: &mut Operator, pods: usize) {
    let client = &plane.client;
    let listing = time_to_list(client).await;
    let started = Instant::now();
    operator.start(plane).await.unwrap();
    println!(
        "| Cold start | {:.2?}, against {listing:.2?} to list |",
        started.elapsed()
    );
    let process = operator.process.as_ref().unwrap().id();
    let before = writes(client).await;
    sleep(Duration::from_secs(10)).await;
    println!(
        "| Status, reason and Event writes while catching up | {}/s |",
        (writes(client).await - before) / 10
    );

    let before = quiet_writes(client, Duration::from_secs(8)).await;
    let cpu = cpu_time(process);
    sleep(Duration::from_secs(30)).await;
    println!(
        "| In 30 s with no change | {} writes, {:.0?} of CPU |",
        writes(client).await - before,
        cpu_time(process).saturating_sub(cpu)
    );

    let span = listing.max(Duration::from_secs(3));
    let idle = webhook_p99(operator, span).await;
    // The pods of a namespace that becomes managed may be new to the operator, so it lists them
    // again.
    plane
        .run(
            "kubectl",
            &["label", "namespace", "default", "yarnq.io/managed=true"],
            "",
        )
        .await
        .unwrap();
    println!(
        "| Webhook p99 | {idle:.2?} idle, {:.2?} in a relist |",
        webhook_p99(operator, span).await
    );
    sleep(span).await;
    // The same load on the machine, but none on the operator.
    println!(
        "| Webhook p99 while another client lists | {:.2?} |",
        tokio::join!(webhook_p99(operator, span), time_to_list(client)).0
    );
    let peak = peak_memory(process);
    println!(
        "| Peak memory, relist included | {:.0} MiB, {:.2} KiB per pod |",
        peak / 1024.0,
        peak / pods as f64
    );
}

/// Calls the validating webhook directly, 200 times a second.
async fn webhook_p99(operator: &Operator, span: Duration) -> Duration {
    let mut config = Config::new(format!("https://{}", operator.webhook).parse().unwrap());
    config.accept_invalid_certs = true;
    let review =
        json!({"request": {"uid": "1", "namespace": "default", "object": realistic_pod(499, 1)}});
    let calling = async move {
        let client = Client::try_from(config).unwrap();
        let started = Instant::now();
        let mut times = Vec::new();
        while started.elapsed() < span {
            let sent = Instant::now();
            assert!(
                post(&client, "/validate-pod", &review)
                    .await
                    .contains(r#""allowed":true"#)
            );
            times.push(sent.elapsed());
            sleep(Duration::from_millis(4)).await;
        }
        percentile(times, 99)
    };
    // On a thread of its own, so that nothing else in this process holds it up.
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    tokio::task::spawn_blocking(move || runtime().block_on(calling))
        .await
        .unwrap()
}

async fn time_commands(plane: &ControlPlane, pods: usize, leaves: usize) {
    let xml = plane.path("queues.xml");
    let manifests = plane.path("queues.yaml");
    let property = |key: &str, value: &str| {
        format!(
            "<property><name>yarn.scheduler.capacity.root.{key}</name><value>{value}</value></property>"
        )
    };
    let names: Vec<_> = (0..leaves * 5 / 2)
        .map(|index| format!("Team_{index}"))
        .collect();
    let shares: String = names
        .iter()
        .map(|name| property(&format!("{name}.capacity"), "1w"))
        .collect();
    std::fs::write(
        &xml,
        format!(
            "<configuration>{}{shares}</configuration>",
            property("queues", &names.join(","))
        ),
    )
    .unwrap();
    let time = async |title: &str, line: &str| {
        let started = Instant::now();
        let output = Command::new(YARNQ)
            .args(line.split(' '))
            .env("KUBECONFIG", plane.admin_kubeconfig())
            .output()
            .await
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        println!("| `{title}` | {:.2?} |", started.elapsed());
        output.stdout
    };
    std::fs::write(
        &manifests,
        time("import", &format!("import {}", xml.display())).await,
    )
    .unwrap();
    time(
        "check",
        &format!(
            "check -f {} --nodes 100xcpu=32,memory=128Gi",
            manifests.display()
        ),
    )
    .await;
    time("queues", "queues").await;
    time("why", &format!("why nightly-aggregation-exec-{}", pods - 1)).await;

    let port = Port::reserve().unwrap();
    let started = Instant::now();
    let mut ui = Command::new(YARNQ);
    let ui = Process::start(
        ui.args(["ui", "--addr", &port.to_string()])
            .env("KUBECONFIG", plane.admin_kubeconfig()),
        &plane.path("ui.log"),
    )
    .unwrap();
    wait_for("the page", async || {
        Ok(ui.log().contains("Serving").then_some(()))
    })
    .await
    .unwrap();
    println!("| `ui`, to start | {:.2?} |", started.elapsed());
    let client = Client::try_from(Config::new(
        format!("http://localhost:{}", port.number).parse().unwrap(),
    ))
    .unwrap();
    for path in ["/", "/nodes", "/ws/v1/cluster/scheduler"] {
        let started = Instant::now();
        client
            .send(http::Request::get(path).body(Vec::new().into()).unwrap())
            .await
            .unwrap()
            .into_body()
            .collect_bytes()
            .await
            .unwrap();
        println!("| `ui`, page `{path}` | {:.2?} |", started.elapsed());
    }
}
