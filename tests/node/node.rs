//! A control plane and one real node: containerd, a kubelet and kube-proxy.

use std::{fs, net::Ipv4Addr, path::Path};

use serde_json::{Value, json};
use tokio::process::Command;
use yarnq::sandbox::{ControlPlane, Error, Parts, Process, Programs, wait_for};

/// The bridge that `isolate` sets up.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
const KUBELET: &str = "system:node:node";
const PROXY: &str = "system:kube-proxy";

pub struct Node {
    _processes: Vec<Process>,
    pub plane: ControlPlane,
}

impl Node {
    /// `images` is a folder of image archives.
    pub async fn start(images: &Path) -> Result<Node, Error> {
        let users = [(KUBELET, "system:nodes"), (PROXY, ""), ("alice", "")]
            .map(|(user, groups)| (user.into(), groups.into()))
            .into();
        let admission = tempfile::NamedTempFile::new()?;
        fs::write(&admission, guarded_priority_classes().to_string())?;
        let api_server_flags = vec![
            "--kubelet-preferred-address-types=InternalIP".into(),
            format!(
                "--admission-control-config-file={}",
                admission.path().display()
            ),
        ];
        let plane = ControlPlane::start(
            Programs::from_environment().await?,
            Parts {
                users,
                address: ADDRESS.into(),
                api_server_flags,
                ..Parts::default()
            },
        )
        .await?;
        write_settings(&plane)?;
        let start = |mut command: Command, name: &str, flags: &str| {
            Process::start(
                command
                    .args(flags.split_whitespace())
                    .current_dir(plane.path("")),
                &plane.path(&format!("{name}.log")),
            )
        };
        let mut processes = vec![start(
            Command::new("containerd"),
            "containerd",
            "--config containerd.toml",
        )?];
        for archive in fs::read_dir(images)? {
            let mut import = Command::new("ctr");
            plane
                .run_command(
                    import
                        .args(["--connect-timeout=1m", "-n", "k8s.io", "images", "import"])
                        .arg(archive?.path()),
                    "",
                )
                .await?;
        }
        let kubelet = format!("--config kubelet.json --node-ip {ADDRESS} --cert-dir pki");
        let proxy = "--proxy-mode iptables --conntrack-max-per-core 0 --oom-score-adj 0 --healthz-bind-address 127.0.0.1:10256";
        for (program, user, flags) in [
            ("kubelet", KUBELET, kubelet.as_str()),
            ("kube-proxy", PROXY, proxy),
        ] {
            let flags = format!(
                "{flags} --hostname-override node --kubeconfig {}",
                plane.kubeconfig(user)?.display()
            );
            processes.push(start(plane.programs.command(program), program, &flags)?);
        }
        let ready = async || {
            processes.iter_mut().try_for_each(Process::check)?;
            Ok(plane
                .run(
                    "kubectl",
                    &["wait", "--for=condition=Ready", "node/node"],
                    "",
                )
                .await
                .ok())
        };
        wait_for("the node", ready).await?;
        Ok(Node {
            _processes: processes,
            plane,
        })
    }

    /// Runs a shell script as an administrator, with kubectl and helm on its path.
    pub async fn sh(&self, script: &str) -> Result<String, Error> {
        let path = format!(
            "{}:{}",
            self.plane.programs.folder().display(),
            std::env::var("PATH").unwrap()
        );
        self.plane
            .run_command(
                Command::new("bash")
                    .args(["-euo", "pipefail", "-c", script])
                    .env("PATH", path),
                "",
            )
            .await
    }

    /// Runs a script until what it prints has `wanted`, and returns that.
    pub async fn shows(&self, script: &str, wanted: &str) -> Result<String, Error> {
        let printed = async || {
            Ok(self
                .sh(script)
                .await
                .ok()
                .filter(|output| output.contains(wanted)))
        };
        wait_for(&format!("`{script}` to show {wanted:?}"), printed).await
    }
}

/// As on GKE, a pod may have a system priority class only where a quota allows it.
fn guarded_priority_classes() -> Value {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical", "system-node-critical"]});
    let version = "apiserver.config.k8s.io/v1";
    let limited = json!([{"resource": "pods", "matchScopes": [scope]}]);
    let quota = json!({"apiVersion": version, "kind": "ResourceQuotaConfiguration", "limitedResources": limited});
    json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": [{"name": "ResourceQuota", "configuration": quota}]})
}

fn write_settings(plane: &ControlPlane) -> std::io::Result<()> {
    let networks = plane.path("networks");
    let containerd = format!(
        r#"version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "docker.io/library/busybox:1.37"
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{}" }}
        [plugins."io.containerd.internal.v1.opt"]
        path = "/var/lib/containerd-opt""#,
        networks.display()
    );
    let bridge = json!({"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.200.0.0/24"}});
    // Nothing outside these namespaces can reach the kubelet, so it asks for no credentials.
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "address": ADDRESS, "readOnlyPort": 0, "healthzPort": 0,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs", "failSwapOn": false, "oomScoreAdj": 0, "protectKernelDefaults": true, "resolvConf": "",
        "volumePluginDir": plane.path("volumes"), "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "100Mi"},
    });
    fs::create_dir(&networks)?;
    fs::write(
        networks.join("bridge.conflist"),
        json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}).to_string(),
    )?;
    fs::write(plane.path("containerd.toml"), containerd)?;
    fs::write(plane.path("kubelet.json"), kubelet.to_string())
}
