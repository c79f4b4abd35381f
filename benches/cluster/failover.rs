//! How long releases stop for when the leader goes.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use tokio::process::Command;
use yarnq::sandbox::{ControlPlane, Operator, wait_for};

use crate::tools::{PODS, YARNQ, get, pod, post};

/// `queue` has room. `follower` is the replica that the webhooks call.
pub async fn time(plane: &ControlPlane, follower: &mut Operator, queue: &str) {
    let mut leader = Operator::new(Path::new(YARNQ)).unwrap();
    for signal in ["KILL", "TERM"] {
        let mut longest = Duration::ZERO;
        for round in 0..3 {
            if let Some(mut process) = follower.process.take() {
                send("TERM", process.id()).await;
                wait_for("it to stop", async || Ok(process.check().err()))
                    .await
                    .unwrap();
            }
            leader.start(plane).await.unwrap();
            follower.start(plane).await.unwrap();
            plane.await_webhooks().await.unwrap();
            let started = Instant::now();
            send(signal, leader.process.as_ref().unwrap().id()).await;
            let name = format!("{}-{round}", signal.to_lowercase());
            post(&plane.client, PODS, &pod(&name, "yarnq.io/queue", queue)).await;
            let path = format!("{PODS}/{name}");
            let released = async || {
                Ok((!get(&plane.client, &path)
                    .await
                    .contains("yarnq.io/admission"))
                .then_some(()))
            };
            wait_for("a release", released).await.unwrap();
            longest = longest.max(started.elapsed());
        }
        println!(
            "| From SIG{signal} of the leader to the next release, the longest of three | {longest:.2?} |"
        );
    }
}

async fn send(signal: &str, process: u32) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {process}")])
            .status()
            .await
            .unwrap()
            .success()
    );
}
