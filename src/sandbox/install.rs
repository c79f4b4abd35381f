//! The chart, installed with Helm, and the operator, run beside the cluster under the chart's
//! service account.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    time::Duration,
};

use include_dir::{Dir, include_dir};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::PostParams};
use serde_json::json;
use tokio::process::Command;

use super::{ControlPlane, Error, Port, Process, wait_for};
use crate::api::keys;

pub const NAMESPACE: &str = "yarnq-system";
static CHART: Dir = include_dir!("$CARGO_MANIFEST_DIR/charts/yarnq");

/// One replica. Its ports stay the same when it is restarted.
pub struct Operator {
    pub process: Option<Process>,
    pub webhook: Port,
    pub http: Port,
    pub flags: Vec<String>,
    program: PathBuf,
}

impl ControlPlane {
    /// Installs or upgrades the chart for an operator outside the cluster, with more `--set` values
    /// if any.
    pub async fn install_chart(&self, webhook: &Port, values: &[&str]) -> Result<(), Error> {
        let chart = self.path("chart");
        std::fs::create_dir_all(&chart)?;
        CHART.extract(&chart)?;
        let values = [
            &["replicaCount=0", &format!("webhook.url=https://{webhook}")],
            values,
        ]
        .concat()
        .join(",");
        let mut helm = self.programs.command("helm");
        helm.args([
            "upgrade",
            "--install",
            "yarnq",
            "--namespace",
            NAMESPACE,
            "--create-namespace",
            "--set",
            &values,
        ])
        .arg(chart);
        self.run_command(&mut helm, "").await.map(drop)
    }

    /// Returns once the API server is calling the webhooks with success.
    pub async fn await_webhooks(&self) -> Result<(), Error> {
        self.await_namespace("default").await?;
        let probe = json!({
            "metadata": {"name": "probe", "labels": {keys::QUEUE: "probe", keys::PRIORITY: "unreadable"}},
            "spec": {"containers": [{"name": "main", "image": "none"}]},
        });
        let probe: Pod = serde_json::from_value(probe).unwrap_or_default();
        let pods = Api::namespaced(self.client.clone(), "default");
        let dry_run = PostParams {
            dry_run: true,
            field_manager: None,
        };
        wait_for("the webhooks", async || {
            Ok(pods
                .create(&dry_run, &probe)
                .await
                .err()
                .filter(|error| error.to_string().contains("InvalidPod")))
        })
        .await
        .map(drop)
    }
}

impl Operator {
    /// `program` is the yarnq binary.
    pub fn new(program: &Path) -> Result<Self, Error> {
        Ok(Operator {
            process: None,
            webhook: Port::reserve()?,
            http: Port::reserve()?,
            flags: Vec::new(),
            program: program.into(),
        })
    }

    /// Kills it if it is running, starts it, and returns at once.
    pub async fn spawn(&mut self, plane: &ControlPlane) -> Result<(), Error> {
        self.process = None;
        let mut kubeconfig = plane.path("yarnq.kubeconfig");
        if !kubeconfig.exists() {
            let token = plane
                .run(
                    "kubectl",
                    &[
                        "create",
                        "token",
                        "yarnq",
                        "--namespace",
                        NAMESPACE,
                        "--duration=8760h",
                    ],
                    "",
                )
                .await?;
            kubeconfig =
                plane.kubeconfig_with("yarnq", token.lines().next().unwrap_or_default())?;
        }
        let mut command = Command::new(&self.program);
        command.args([
            "run",
            "--namespace",
            NAMESPACE,
            "--webhook-addr",
            &self.webhook.to_string(),
            "--http-addr",
            &self.http.to_string(),
        ]);
        command.args(&self.flags).env("KUBECONFIG", kubeconfig);
        self.process = Some(Process::start(
            &mut command,
            &plane.path(&format!("yarnq-{}.log", self.http.number)),
        )?);
        Ok(())
    }

    /// Like [`Self::spawn`], but returns when it is ready.
    pub async fn start(&mut self, plane: &ControlPlane) -> Result<(), Error> {
        self.spawn(plane).await?;
        wait_for("the operator", async || {
            self.process.iter_mut().try_for_each(Process::check)?;
            Ok(self.get("/readyz"))
        })
        .await
        .map(drop)
    }

    /// The body of a page on its HTTP port, if that answers 200.
    pub fn get(&self, path: &str) -> Option<String> {
        let mut stream = TcpStream::connect(self.http.to_string()).ok()?;
        let mut reply = String::new();
        stream
            .set_read_timeout(Some(Duration::from_secs(10)))
            .ok()?;
        stream
            .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
            .ok()?;
        stream.read_to_string(&mut reply).ok()?;
        reply
            .split_once("\r\n\r\n")
            .filter(|(head, _)| head.split(' ').nth(1) == Some("200"))
            .map(|(_, body)| body.into())
    }
}
