//! The sandbox's cluster, and a short tour of it. Every line shown is the output of the command
//! above it.

use std::{io::Write, path::Path};

use tokio::process::Command;

use super::{ControlPlane, Error, nodes, wait_for};

const QUEUES: &str = include_str!("../../examples/tour.yaml");

pub async fn add_nodes(plane: &ControlPlane) -> Result<(), Error> {
    for number in 1..=2 {
        nodes::add(
            &plane.client,
            &format!("cpu-{number}"),
            "cpu=32 memory=128Gi",
            "",
        )
        .await?;
        nodes::add(
            &plane.client,
            &format!("gpu-{number}"),
            "cpu=32 memory=256Gi nvidia.com/gpu=8",
            "",
        )
        .await?;
    }
    Ok(())
}

/// `yarnq` is this program.
pub async fn play(plane: &ControlPlane, yarnq: &Path, out: &mut impl Write) -> Result<(), Error> {
    let kubectl = async |line: &str, input: &str| {
        plane
            .run("kubectl", &line.split(' ').collect::<Vec<_>>(), input)
            .await
    };
    let ours = async |line: &str| {
        plane
            .run_command(Command::new(yarnq).args(line.split(' ')), "")
            .await
    };
    let shows = async |pod: &str, field: &str, wanted: &str| {
        let line = format!("get pod {pod} -o jsonpath={{{field}}}");
        wait_for(&format!("{pod} to show {wanted}"), async || {
            Ok(kubectl(&line, "").await?.contains(wanted).then_some(()))
        })
        .await
    };
    let mut step = |story: &str, command: &str, output: String| {
        writeln!(out, "\n# {story}\n$ {command}\n{output}")
    };

    let created = kubectl("apply -f -", QUEUES).await?;
    step(
        "Two teams share four nodes. Queue ml may hold 6 GPUs, and 4 in one pod.",
        "kubectl apply -f examples/tour.yaml",
        created,
    )?;

    kubectl("create -f -", &pod("train-1", 4)).await?;
    shows("train-1", ".status.phase", "Running").await?;
    kubectl("create -f -", &pod("train-2", 4)).await?;
    shows("train-2", ".metadata.annotations", "QueueFull").await?;
    step(
        "Two pods ask for 4 GPUs each. One runs; the other waits.",
        "kubectl get pods",
        kubectl("get pods", "").await?,
    )?;
    step(
        "It says why.",
        "yarnq why train-2",
        ours("why train-2").await?,
    )?;

    let refusal = match kubectl("create -f -", &pod("train-big", 8)).await {
        Err(Error::Failed { output, .. }) if output.contains("ExceedsMaxAllocation") => output,
        other => {
            return Err(Error::Failed {
                program: "the tour".into(),
                output: format!("a pod of 8 GPUs was not refused: {}", other?),
            });
        }
    };
    step(
        "A pod that could never run is refused at once.",
        "kubectl create -f train-big.yaml",
        refusal,
    )?;
    step(
        "Each queue's share, GPUs included.",
        "yarnq queues",
        ours("queues").await?,
    )?;
    Ok(())
}

fn pod(name: &str, gpus: u32) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{yarnq.io/queue: ml}}}}, spec: {{containers: \
         [{{name: main, image: trainer, resources: {{limits: {{cpu: 8, memory: 32Gi, nvidia.com/gpu: {gpus}}}}}}}]}}}}"
    )
}
