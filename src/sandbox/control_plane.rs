//! etcd, kube-apiserver, kube-scheduler and kube-controller-manager, with their data in a temporary
//! folder.

use std::{
    fmt::Write,
    fs,
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
};

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use rcgen::KeyPair;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use super::{Error, Port, Process, Programs, process::output_of, wait_for};
use crate::{
    Map,
    cluster::{Connection, connect},
};

const ADMIN: &str = "admin";
const SCHEDULER: &str = "system:kube-scheduler";
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// What to run besides etcd and the API server.
#[derive(Clone)]
pub struct Parts {
    pub scheduler: bool,
    pub controllers: bool,
    /// People to issue tokens for, each with their groups separated by commas.
    pub users: Vec<(String, String)>,
    /// Anything but loopback is for a network namespace of one's own.
    pub address: IpAddr,
    pub api_server_flags: Vec<String>,
}

impl Default for Parts {
    fn default() -> Self {
        Parts {
            scheduler: true,
            controllers: true,
            users: Vec::new(),
            address: Ipv4Addr::LOCALHOST.into(),
            api_server_flags: Vec::new(),
        }
    }
}

pub struct ControlPlane {
    pub programs: Programs,
    /// An administrator's.
    pub client: Client,
    // Fields drop in order: the processes must go before their folder.
    /// etcd comes first.
    processes: Vec<Process>,
    parts: Parts,
    tokens: Map<String, String>,
    /// The API server's, and etcd's two.
    ports: [Port; 3],
    folder: TempDir,
}

impl ControlPlane {
    pub async fn start(programs: Programs, parts: Parts) -> Result<Self, Error> {
        let folder = tempfile::Builder::new()
            .prefix("yarnq-sandbox-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let tokens = write_credentials(&folder, &parts)?;
        let kubeconfig = write_kubeconfig(
            &folder,
            ADMIN,
            &format!("{}:{}", parts.address, ports[0].number),
            &tokens[ADMIN],
        )?;
        let client = connect(&Connection {
            kubeconfig: Some(kubeconfig),
            ..Connection::default()
        })
        .await?;
        let mut plane = ControlPlane {
            programs,
            client,
            processes: Vec::new(),
            parts,
            tokens,
            ports,
            folder,
        };

        let clients = format!("http://{}", plane.ports[1]);
        let peers = format!("http://{}", plane.ports[2]);
        let etcd = [
            format!(
                "--listen-client-urls={clients} --advertise-client-urls={clients} --data-dir=etcd --unsafe-no-fsync"
            ),
            format!(
                "--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
            ),
            "--heartbeat-interval=10 --election-timeout=100 --quota-backend-bytes=8000000000"
                .into(),
        ];
        plane
            .processes
            .push(plane.spawn("etcd", &etcd.join(" "), &[])?);
        plane.restart().await?;
        Ok(plane)
    }

    /// Kills all but etcd, starts them, and returns when the API server is ready. Left running, the
    /// scheduler and the controllers would back off from an API server that restarts often, and see
    /// nothing for up to two minutes.
    pub async fn restart(&mut self) -> Result<(), Error> {
        self.processes.truncate(1);
        self.start_api_server().await?;
        let common =
            "--secure-port=0 --leader-elect=false --kube-api-qps=500 --kube-api-burst=1000";
        if self.parts.scheduler {
            let kubeconfig = format!("--kubeconfig={}", self.kubeconfig(SCHEDULER)?.display());
            self.processes
                .push(self.spawn("kube-scheduler", common, &[kubeconfig])?);
        }
        if self.parts.controllers {
            // Nodes here send no heartbeats, for which the node lifecycle controller would evict
            // their pods.
            let flags = "--use-service-account-credentials --service-account-private-key-file=accounts.key --root-ca-file=server.crt \
                         --flex-volume-plugin-dir=volumes --controllers=*,-node-lifecycle-controller";
            let kubeconfig = format!(
                "--kubeconfig={}",
                self.kubeconfig(CONTROLLER_MANAGER)?.display()
            );
            self.processes.push(self.spawn(
                "kube-controller-manager",
                &format!("{common} {flags}"),
                &[kubeconfig],
            )?);
        }
        Ok(())
    }

    async fn start_api_server(&mut self) -> Result<(), Error> {
        let address = self.parts.address;
        let [port, etcd, _] = &self.ports;
        let reconciler = if address.is_loopback() {
            "none"
        } else {
            "lease"
        };
        let flags = format!(
            "--etcd-servers=http://{etcd} --bind-address={address} --advertise-address={address} --secure-port={} \
             --endpoint-reconciler-type={reconciler} --tls-cert-file=server.crt --tls-private-key-file=server.key \
             --token-auth-file=tokens.csv --authorization-mode=Node,RBAC --service-cluster-ip-range=10.96.0.0/24 \
             --service-account-issuer=https://sandbox.invalid --service-account-key-file=accounts.pub \
             --service-account-signing-key-file=accounts.key --disable-admission-plugins=TaintNodesByCondition",
            port.number
        );
        self.processes
            .push(self.spawn("kube-apiserver", &flags, &self.parts.api_server_flags)?);
        let client = &self.client;
        let processes = &mut self.processes;
        wait_for("the API server", async || {
            processes.iter_mut().try_for_each(Process::check)?;
            let request = http::Request::get("/readyz")
                .body(Vec::new())
                .map_err(kube::Error::HttpError)?;
            Ok(client.request_text(request).await.ok())
        })
        .await
        .map(drop)
    }

    /// Returns when pods can be created in `namespace`.
    pub async fn await_namespace(&self, namespace: &str) -> Result<(), Error> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace);
        wait_for("a default service account", async || {
            Ok(accounts.get_opt("default").await?)
        })
        .await
        .map(drop)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.path("admin.kubeconfig")
    }

    /// For one of [`Parts::users`].
    pub fn kubeconfig(&self, user: &str) -> Result<PathBuf, Error> {
        self.kubeconfig_with(user, self.tokens.get(user).map_or("", String::as_str))
    }

    pub fn kubeconfig_with(&self, name: &str, token: &str) -> Result<PathBuf, Error> {
        write_kubeconfig(
            &self.folder,
            name,
            &format!("{}:{}", self.parts.address, self.ports[0].number),
            token,
        )
    }

    /// Runs one of the programs, such as kubectl or helm, as an administrator, and returns all that
    /// it printed.
    pub async fn run(
        &self,
        program: &str,
        arguments: &[&str],
        input: &str,
    ) -> Result<String, Error> {
        self.run_command(self.programs.command(program).args(arguments), input)
            .await
    }

    /// Like [`Self::run`], for any command. It sees none of the user's own Kubernetes or Helm
    /// settings.
    pub async fn run_command(&self, command: &mut Command, input: &str) -> Result<String, Error> {
        let theirs = std::env::vars_os()
            .map(|(name, _)| name)
            .filter(|name| name.to_string_lossy().starts_with("HELM_"));
        for name in theirs {
            command.env_remove(name);
        }
        for name in [
            "HOME",
            "KUBECACHEDIR",
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
        ] {
            command.env(name, self.path("home"));
        }
        output_of(
            command
                .env("KUBECONFIG", self.admin_kubeconfig())
                .kill_on_drop(true),
            input,
        )
        .await
    }

    fn spawn(&self, program: &str, flags: &str, more: &[String]) -> Result<Process, Error> {
        let mut command = self.programs.command(program);
        command
            .args(flags.split_whitespace())
            .args(more)
            .current_dir(&self.folder)
            .env("ETCD_UNSUPPORTED_ARCH", "arm64");
        Process::start(&mut command, &self.path(&format!("{program}.log")))
    }
}

/// Returns each user's token.
fn write_credentials(folder: &TempDir, parts: &Parts) -> Result<Map<String, String>, Error> {
    let server =
        rcgen::generate_simple_self_signed([parts.address.to_string(), "10.96.0.1".into()])?;
    let accounts = KeyPair::generate()?;
    let system = [
        (ADMIN, "system:masters"),
        (SCHEDULER, ""),
        (CONTROLLER_MANAGER, ""),
    ];
    let mut tokens = Map::default();
    let mut table = String::new();
    for (user, groups) in system.into_iter().chain(
        parts
            .users
            .iter()
            .map(|(user, groups)| (user.as_str(), groups.as_str())),
    ) {
        let secret: [u8; 16] = ring::rand::generate(&ring::rand::SystemRandom::new())
            .map_err(|_| rcgen::Error::RingUnspecified)?
            .expose();
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        let groups = if groups.is_empty() {
            String::new()
        } else {
            format!(",\"{groups}\"")
        };
        writeln!(table, "{token},{user},{user}{groups}").ok();
        tokens.insert(user.to_owned(), token);
    }
    let files = [
        ("server.crt", server.cert.pem()),
        ("server.key", server.signing_key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens.csv", table),
    ];
    files
        .into_iter()
        .try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
    Ok(tokens)
}

fn write_kubeconfig(
    folder: &TempDir,
    name: &str,
    server: &str,
    token: &str,
) -> Result<PathBuf, Error> {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
        "clusters": [{"name": "sandbox", "cluster": {"server": format!("https://{server}"), "certificate-authority": folder.path().join("server.crt")}}],
        "users": [{"name": name, "user": {"token": token}}],
    });
    let path = folder.path().join(format!("{name}.kubeconfig"));
    if !path.exists() {
        fs::write(&path, kubeconfig.to_string())?;
    }
    Ok(path)
}
