//! Control planes, bulk requests and measurements.

use std::{fs, path::Path, time::Duration};

use futures::{StreamExt, stream};
use kube::Client;
use serde_json::{Value, json};
use yarnq::sandbox::{ControlPlane, Operator, Parts, Programs, nodes};

pub const YARNQ: &str = env!("CARGO_BIN_EXE_yarnq");
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const QUEUES: &str = "/apis/yarnq.io/v1alpha1/queues";
pub const CLIENTS: usize = 16;

/// A fresh one, with `count` nodes of 32 CPU.
pub async fn control_plane(count: usize) -> ControlPlane {
    let parts = Parts {
        scheduler: false,
        controllers: false,
        ..Parts::default()
    };
    let plane = ControlPlane::start(Programs::from_environment().await.unwrap(), parts)
        .await
        .unwrap();
    post(
        &plane.client,
        "/api/v1/namespaces/default/serviceaccounts",
        &json!({"metadata": {"name": "default"}}),
    )
    .await;
    in_parallel(0..count, async |index| {
        nodes::add(
            &plane.client,
            &format!("n{index}"),
            "cpu=32 memory=256Gi",
            "",
        )
        .await
        .unwrap();
    })
    .await;
    plane
}

/// Installs the chart. The operator has yet to be started.
pub async fn install(plane: &ControlPlane) -> Operator {
    let operator = Operator::new(Path::new(YARNQ)).unwrap();
    plane.install_chart(&operator.webhook, &[]).await.unwrap();
    plane
        .run(
            "kubectl",
            &["wait", "--for=condition=Established", "crds", "--all"],
            "",
        )
        .await
        .unwrap();
    operator
}

pub fn queue(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "yarnq.io/v1alpha1", "kind": "Queue", "metadata": {"name": name}, "spec": spec})
}

/// A plain pod of one CPU.
pub fn pod(name: &str, label: &str, queue: &str) -> Value {
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}});
    json!({"metadata": {"name": name, "labels": {label: queue}}, "spec": {"containers": [container]}})
}

pub async fn in_parallel<T>(items: impl Iterator<Item = T>, work: impl AsyncFn(T)) {
    stream::iter(items)
        .for_each_concurrent(CLIENTS, |item| work(item))
        .await;
}

pub async fn try_post(client: &Client, path: &str, body: &Value) -> kube::Result<String> {
    client
        .request_text(
            http::Request::post(path)
                .header("content-type", "application/json")
                .body(body.to_string().into())
                .unwrap(),
        )
        .await
}

pub async fn post(client: &Client, path: &str, body: &Value) -> String {
    try_post(client, path, body).await.unwrap()
}

pub async fn get(client: &Client, path: &str) -> String {
    client
        .request_text(http::Request::get(path).body(Vec::new()).unwrap())
        .await
        .unwrap()
}

/// The writes that the API server has served, but for leases and dry runs.
pub async fn writes(client: &Client) -> u64 {
    let is_write = |line: &&str| {
        let verb = |verb| line.contains(&format!("verb=\"{verb}\""));
        ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
            .into_iter()
            .any(verb)
            && line.contains("dry_run=\"\"")
            && !line.contains("\"leases\"")
    };
    let metrics = get(client, "/metrics").await;
    let counts = metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total{"))
        .filter(is_write);
    counts
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

/// Returns the count of writes once it has stood still for `span`.
pub async fn quiet_writes(client: &Client, span: Duration) -> u64 {
    loop {
        let before = writes(client).await;
        tokio::time::sleep(span).await;
        if writes(client).await == before {
            return before;
        }
    }
}

pub fn cpu_time(process: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    Duration::from_millis(
        stat.split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| 10 * ticks.parse::<u64>().unwrap())
            .sum(),
    )
}

/// The most resident memory that it has had, in KiB.
pub fn peak_memory(process: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

pub fn percentile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort();
    times[(times.len() - 1) * percent / 100]
}
