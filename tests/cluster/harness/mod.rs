//! A real control plane with the chart and the operator, driven as people drive it: through kubectl
//! and yarnq.

mod reading;
mod waiting;

use std::{path::Path, sync::LazyLock};

pub use reading::*;
use serde_json::json;
use tokio::{process::Command, runtime::Runtime, task::AbortHandle};
pub use waiting::*;
use yarnq::sandbox::{ControlPlane, Error, NAMESPACE, Operator, Parts, Programs, nodes};

use crate::manifests::{Pod, expand};

pub const YARNQ: &str = env!("CARGO_BIN_EXE_yarnq");
/// alice, bob and carol have the stock role `edit` in the namespaces; nobody has no rights at all.
const USERS: [(&str, &str); 4] = [
    ("alice", "eng"),
    ("bob", "ops"),
    ("carol", "leads"),
    ("nobody", ""),
];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
    RUNTIME.spawn(work).abort_handle()
}

/// What a command printed: `Err` if it failed.
pub type Outcome = Result<String, String>;

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Namespace `default` is managed; in `plain`, only labelled pods are.
pub struct Cluster {
    pub operator: Operator,
    pub plane: ControlPlane,
    /// Set by a scenario after which the control plane is no use to another.
    pub spent: bool,
    kubelets: AbortHandle,
}

impl Cluster {
    pub fn start() -> Self {
        let parts = Parts {
            users: USERS
                .map(|(user, groups)| (user.into(), groups.into()))
                .into(),
            ..Parts::default()
        };
        let plane = block_on(async {
            ControlPlane::start(Programs::from_environment().await?, parts).await
        })
        .unwrap();
        let operator = Operator::new(Path::new(YARNQ)).unwrap();
        let kubelets = spawn(nodes::run_kubelets(plane.client.clone()));
        let mut cluster = Cluster {
            operator,
            plane,
            spent: false,
            kubelets,
        };
        cluster.install(&[]);
        cluster.kubectl("create namespace plain");
        cluster.kubectl("label namespace default yarnq.io/managed=true");
        for namespace in ["default", "plain"] {
            cluster.kubectl(&format!(
                "create rolebinding tenants -n {namespace} --clusterrole=edit --group=eng --group=ops --group=leads"
            ));
            block_on(cluster.plane.await_namespace(namespace)).unwrap();
        }
        until(|| cluster.kubectl_as("alice", "auth can-i create containerasks", ""));
        cluster.restart();
        cluster
    }

    /// Makes it as it was at the start.
    pub fn reset(&mut self) {
        self.stop();
        let now = "--force --wait=false --all";
        self.kubectl(&format!("delete {now} -A cronjobs,jobs,statefulsets,daemonsets,replicasets,deployments,pdb,asks,resourceclaimtemplates"));
        self.kubectl(&format!(
            "delete {now} queues,resourcetypes,nodes,resourceslices,deviceclasses"
        ));
        until(|| {
            self.kubectl(&format!(
                "delete {now} -A replicasets,pods,resourceclaims,pvc,pv"
            ));
            expect(self.list("/api/v1/pods").is_empty(), "pods are left")?;
            expect(
                self.list("/api/v1/persistentvolumeclaims").is_empty(),
                "claims are left",
            )?;
            expect(
                self.list("/api/v1/persistentvolumes").is_empty(),
                "volumes are left",
            )
        });
        for namespace in ["default", "plain"] {
            self.kubectl(&format!(
                "delete --raw /api/v1/namespaces/{namespace}/events"
            ));
        }
        self.patch(
            &format!("configmap yarnq-nodes -n {NAMESPACE}"),
            "{binaryData: null}",
        );
        self.operator.flags.clear();
        self.restart();
    }

    pub fn install(&self, values: &[&str]) {
        block_on(self.plane.install_chart(&self.operator.webhook, values)).unwrap();
    }

    /// Stops the operator politely, if it is running.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.operator.process.take() {
            self.signal(process.id(), "TERM");
            until(|| expect(process.check().is_err(), "the operator is still running"));
        }
    }

    pub fn restart(&mut self) {
        self.stop();
        block_on(self.operator.start(&self.plane)).unwrap();
        if !self.operator.flags.contains(&"--observe".into()) {
            block_on(self.plane.await_webhooks()).unwrap();
        }
    }

    pub fn signal(&self, process: u32, signal: &str) {
        self.run(
            Command::new("sh").args(["-c", &format!("kill -{signal} {process}")]),
            "",
        )
        .unwrap();
    }

    pub fn run(&self, command: &mut Command, input: &str) -> Outcome {
        block_on(self.plane.run_command(command, input)).map_err(|error| match error {
            Error::Failed { output, .. } => output,
            other => panic!("{other:?}"),
        })
    }

    fn run_as(&self, user: &str, mut command: Command, line: &str, input: &str) -> Outcome {
        self.run(
            command
                .args(line.split_whitespace())
                .arg("--kubeconfig")
                .arg(self.plane.kubeconfig(user).unwrap()),
            input,
        )
    }

    pub fn kubectl_as(&self, user: &str, line: &str, input: &str) -> Outcome {
        self.run_as(user, self.plane.programs.command("kubectl"), line, input)
    }

    pub fn yarnq_as(&self, user: &str, line: &str, input: &str) -> Outcome {
        self.run_as(user, Command::new(YARNQ), line, input)
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.kubectl_as("admin", line, "").unwrap()
    }

    #[track_caller]
    pub fn yarnq(&self, line: &str) -> String {
        self.yarnq_as("admin", line, "").unwrap()
    }

    pub fn apply_as(&self, user: &str, manifest: impl ToString) -> Outcome {
        self.kubectl_as(user, "apply -f -", &manifest.to_string())
    }

    #[track_caller]
    pub fn apply(&self, manifest: impl ToString) -> String {
        self.apply_as("admin", manifest).unwrap()
    }

    /// `change` is a merge patch in YAML.
    pub fn patch_as(&self, user: &str, object: &str, change: &str) -> Outcome {
        self.kubectl_as(
            user,
            &format!("patch {object} --type merge --patch-file /dev/stdin"),
            &format!("---\n{}", expand(change)),
        )
    }

    #[track_caller]
    pub fn patch(&self, object: &str, change: &str) {
        self.patch_as("admin", object, change).unwrap();
    }

    /// Lets a service account, written `NAMESPACE:NAME`, edit `default` and `plain`. Returns a user
    /// who has its token.
    pub fn service_account(&self, account: &str, token_flags: &str) -> String {
        let (namespace, name) = account.split_once(':').unwrap();
        self.apply(format!(
            "---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, namespace: {namespace}}}}}"
        ));
        for within in ["default", "plain"] {
            let binding = format!(
                "create rolebinding {namespace}-{name} -n {within} --clusterrole=edit --serviceaccount={account} --dry-run=client -o yaml"
            );
            self.apply(self.kubectl(&binding));
        }
        let token = self.kubectl(&format!("create token {name} -n {namespace} {token_flags}"));
        let user = format!("{name}-{}", fastrand::u64(..));
        self.plane.kubeconfig_with(&user, &token).unwrap();
        until(|| self.kubectl_as(&user, "auth can-i create pods -n plain", ""));
        user
    }

    /// Adds nodes, and returns when the operator knows of them.
    pub fn nodes(&self, names: &str, size: &str, labels: &str) {
        for name in names.split(' ') {
            block_on(nodes::add(&self.plane.client, name, &expand(size), labels)).unwrap();
        }
        let count = self.list("/api/v1/nodes").len() as u64;
        until(|| {
            expect(
                self.operator.process.is_none() || metric(&self.operator, "yarnq_nodes{")? >= count,
                "the operator lacks a node",
            )
        });
    }

    /// Applies queues, each a name and a spec without its braces, and returns when the operator has
    /// them.
    #[track_caller]
    pub fn queues(&self, queues: &[(&str, &str)]) {
        self.apply(
            queues
                .iter()
                .map(|(name, spec)| crate::manifests::object("Queue", name, spec))
                .collect::<String>(),
        );
        self.await_queues();
    }

    #[track_caller]
    pub fn await_queues(&self) {
        until(|| {
            let mut queues = self.list("/apis/yarnq.io/v1alpha1/queues").into_iter();
            let stale = queues.find(|queue| {
                queue["status"]["conditions"][0]["observedGeneration"]
                    != queue["metadata"]["generation"]
            });
            expect(
                stale.is_none() || self.operator.process.is_none(),
                json!(stale),
            )
        });
    }

    pub fn resource_type(&self, name: &str, spec: &str) {
        self.apply(crate::manifests::object("ResourceType", name, spec));
        let path = format!("/apis/yarnq.io/v1alpha1/resourcetypes/{name}");
        until(|| {
            expect(
                self.get(&path)["status"].is_object() || self.operator.process.is_none(),
                "no status",
            )
        });
    }

    /// Creates a pod and returns the node that it runs on.
    #[track_caller]
    pub fn start_pod(&self, pod: &Pod) -> String {
        self.apply(pod);
        self.runs(&pod.name())
    }

    #[track_caller]
    pub fn refuses(&self, manifest: impl ToString, parts: &[&str]) {
        assert_has(&self.apply_as("admin", manifest).unwrap_err(), parts);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.kubelets.abort();
        if std::thread::panicking() {
            let columns = "NAME:.metadata.name,PHASE:.status.phase,GATE:.spec.schedulingGates[0].name,NODE:.spec.nodeName,WHY:.metadata.annotations.yarnq\\.io/waiting";
            let pods = self
                .kubectl_as(
                    "admin",
                    &format!("get pods -A -o custom-columns={columns}"),
                    "",
                )
                .unwrap_or_default();
            let log = self
                .operator
                .process
                .as_ref()
                .map_or_default(yarnq::sandbox::Process::log);
            eprintln!(
                "{pods:.4000}\n{}",
                log.lines().rev().take(5).collect::<Vec<_>>().join("\n")
            );
        }
    }
}
