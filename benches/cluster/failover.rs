//! How long releases stop for when the leader goes.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use tokio::process::Command;
use yarnq::sandbox::{Operator, wait_for};

use crate::{
    rates::Releases,
    tools::{PODS, YARNQ, control_plane, install, pod, post},
};

pub async fn run() {
    let plane = control_plane(10).await;
    let (mut follower, mut leader) = (install(&plane).await, Operator::new(Path::new(YARNQ)).unwrap());
    let mut releases = Releases::watch(&plane.client);
    for signal in ["KILL", "TERM"] {
        let mut longest = Duration::ZERO;
        for round in 0..3 {
            if let Some(mut process) = follower.process.take() {
                send("TERM", process.id()).await;
                wait_for("it to stop", async || Ok(process.check().err())).await.unwrap();
            }
            leader.start(&plane).await.unwrap();
            follower.start(&plane).await.unwrap();
            plane.await_webhooks().await.unwrap();
            let started = Instant::now();
            send(signal, leader.process.as_ref().unwrap().id()).await;
            post(&plane.client, PODS, &pod(&format!("{}-{round}", signal.to_lowercase()), "yarnq.io/queue", "root"))
                .await;
            releases.take(1).await;
            longest = longest.max(started.elapsed());
        }
        println!("From SIG{signal} of the leader to the next release, the longest of three: {longest:.2?}");
    }
}

async fn send(signal: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {process}")]).status().await.unwrap().success());
}
