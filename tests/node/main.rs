//! The image and the chart, with default values, on a real node. `cargo test --test node` installs,
//! upgrades and uninstalls; with `-- spark` it runs real Spark instead. Both need root.

#![allow(clippy::unwrap_used, reason = "this is a test")]

mod node;
mod spark;

use std::{env, path::Path, process::Command};

use node::Node;
use yarnq::sandbox::{Error, Programs};

/// As the README has it, for an image under the default name.
const INSTALL: &str = "helm install yarnq charts/yarnq -n yarnq-system --create-namespace --wait";
const IMAGES: &str = "YARNQ_TEST_IMAGES";

#[tokio::main]
async fn main() {
    let with_spark = env::args().any(|word| word == "spark");
    let Some(images) = env::var_os(IMAGES) else {
        let programs = Programs::from_environment().await.unwrap();
        let images = tempfile::tempdir().unwrap();
        assert!(
            Command::new("tests/node/images")
                .arg(images.path())
                .args(with_spark.then_some("spark"))
                .status()
                .unwrap()
                .success()
        );
        let mut again = Command::new("tests/node/isolate");
        assert!(
            again
                .args(env::args())
                .env(IMAGES, images.path())
                .env("YARNQ_BIN_DIR", programs.folder())
                .status()
                .unwrap()
                .success()
        );
        return;
    };
    let node = Node::start(Path::new(&images)).await.unwrap();
    let outcome = async {
        assert!(include_str!("../../README.md").contains(INSTALL));
        node.sh(INSTALL).await?;
        node.plane.await_webhooks().await?;
        if with_spark {
            spark::run(&node).await
        } else {
            upgrade_and_uninstall(&node).await
        }
    };
    let outcome = outcome.await;
    if outcome.is_err() {
        let state = "kubectl get pods -A; kubectl get events -A | tail -n 20; kubectl logs -n yarnq-system deploy/yarnq --tail 9 || true";
        eprintln!("{}", node.sh(state).await.unwrap());
    }
    outcome.unwrap();
    println!("ok");
}

async fn upgrade_and_uninstall(node: &Node) -> Result<(), Error> {
    let script = r#"
        kubectl apply -f - <<<'{"apiVersion": "yarnq.io/v1alpha1", "kind": "Queue", "metadata": {"name": "root.a"}, "spec": {"maxCapacity": {"pods": 1}}}'
        for name in first second third; do
            kubectl run $name --image busybox:1.37 --labels yarnq.io/queue=a --overrides '{"spec": {"terminationGracePeriodSeconds": 1}}'
        done"#;
    node.sh(script).await?;
    let status = "kubectl get pods --no-headers | awk '{ printf \"%s %s, \", $1, $3 }'";
    node.shows(
        status,
        "first Running, second SchedulingGated, third SchedulingGated",
    )
    .await?;

    node.sh(&upgrade(
        "--set podAnnotations.round=two --set ui.enabled=true",
    ))
    .await?;
    node.shows("kubectl logs -n yarnq-system deploy/yarnq-ui", "Serving")
        .await?;
    node.sh("kubectl delete pod first").await?;
    node.shows(status, "second Running, third SchedulingGated")
        .await?;

    node.sh(&upgrade("--set observeOnly=true")).await?;
    node.shows(status, "second Running, third Running").await?;
    node.sh(&upgrade("--set observeOnly=false")).await?;
    node.sh("kubectl run waits --image busybox:1.37 --labels yarnq.io/queue=a")
        .await?;
    node.shows("kubectl get pod waits -o yaml", "QueueFull: ")
        .await?;

    node.sh("helm uninstall yarnq -n yarnq-system --wait")
        .await?;
    node.shows(status, "second Running, third Running, waits Running")
        .await?;
    node.shows("kubectl get queues", "root.a").await.map(drop)
}

/// A pod is submitted again and again while both replicas are replaced, and must never fail.
fn upgrade(values: &str) -> String {
    format!(
        "helm upgrade yarnq charts/yarnq -n yarnq-system --wait {values} &
        while kill -0 $! 2>/dev/null || kubectl get pods -n yarnq-system | grep Terminating; do
            kubectl run probe --image busybox:1.37 --labels yarnq.io/queue=a --dry-run=server
        done
        wait $!"
    )
}
