//! Short ways to write manifests. `gpu` stands for `nvidia.com/gpu`.

use std::fmt;

use serde_json::{Value, json};
use yarnq::sandbox::Port;

/// In CEL.
pub const BY_OPERATOR: &str = "request.userInfo.username.endsWith(':yarnq')";

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const CLAIM_SIZE: &str = "accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}";

pub fn expand(text: &str) -> String {
    format!(" {text}")
        .replace(" gpu=", " nvidia.com/gpu=")
        .replace(" gpu:", " nvidia.com/gpu:")
        .replace("{gpu:", "{nvidia.com/gpu:")
        .trim_start()
        .into()
}

/// One of our objects. `spec` is YAML without its outer braces.
pub fn object(kind: &str, name: &str, spec: &str) -> String {
    let spec = format!("{{{}}}", expand(spec));
    any_object("yarnq.io/v1alpha1", kind, name, &spec)
}

/// `size` is such as `cpu=2 gpu=1`.
pub fn ask(name: &str, queue: &str, size: &str, more: &str) -> String {
    object(
        "ContainerAsk",
        name,
        &format!("queue: {queue}, resources: {}, {more}", pairs(size)),
    )
}

/// A PersistentVolumeClaim in `default`. `class` may be empty.
pub fn claim(name: &str, class: &str) -> String {
    let spec = format!("{{storageClassName: '{class}', {CLAIM_SIZE}}}");
    any_object("v1", "PersistentVolumeClaim", name, &spec)
}

/// A PersistentVolume for the claim of the same name, which only nodes with this `zone` label
/// reach.
pub fn volume(name: &str, zone: &str) -> String {
    let term = format!("{{matchExpressions: [{{key: zone, operator: In, values: [{zone}]}}]}}");
    let spec = format!(
        "{{storageClassName: '', accessModes: [ReadWriteMany], capacity: {{storage: 1Gi}}, \
         local: {{path: /data}}, claimRef: {{namespace: default, name: {name}}}, \
         nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}"
    );
    any_object("v1", "PersistentVolume", name, &spec)
}

/// Its claims bind only once a pod of theirs has a node.
pub fn waiting_class(name: &str, provisioner: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
    })
}

pub fn device_object(kind: &str, name: &str, spec: &str) -> String {
    any_object("resource.k8s.io/v1", kind, name, spec)
}

pub fn priority_class(name: &str, value: i32) -> Value {
    json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    })
}

fn any_object(version: &str, kind: &str, name: &str, spec: &str) -> String {
    let metadata = format!("{{name: {name}}}");
    format!("---\n{{apiVersion: {version}, kind: {kind}, metadata: {metadata}, spec: {spec}}}\n")
}

fn pairs(text: &str) -> Value {
    expand(text)
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='))
        .collect()
}

#[derive(Clone)]
pub struct Pod(pub Value);

/// `name` may start with a namespace, and `queue` may be empty.
pub fn pod(name: &str, queue: &str, size: &str) -> Pod {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let container = json!({"name": "main", "image": "none", "resources": {"limits": pairs(size)}});
    let pod = Pod(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": {"containers": [container]}}),
    );
    if queue.is_empty() {
        pod
    } else {
        pod.label("yarnq.io/queue", queue)
    }
}

impl Pod {
    pub fn name(&self) -> String {
        ["namespace", "name"]
            .map(|field| self.0["metadata"][field].as_str().unwrap())
            .join("/")
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Sets fields of the spec, given as YAML without its outer braces.
    pub fn spec(mut self, fields: &str) -> Self {
        let fields: serde_json::Map<_, _> =
            serde_yaml::from_str(&format!("{{{}}}", expand(fields))).unwrap();
        self.0["spec"].as_object_mut().unwrap().extend(fields);
        self
    }

    pub fn owned_by(mut self, owner: &Value) -> Self {
        let name = &owner["metadata"]["name"];
        let uid = &owner["metadata"]["uid"];
        self.0["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}]);
        self
    }

    pub fn app(self, app: &str) -> Self {
        self.label("yarnq.io/app", app)
    }

    pub fn spark(self, app: &str, role: &str) -> Self {
        self.label("spark-app-selector", app)
            .label("spark-role", role)
    }

    pub fn gang(self, name: &str, size: usize) -> Self {
        self.app(name)
            .label("yarnq.io/gang-size", &size.to_string())
    }

    pub fn lasting(mut self, seconds: f32) -> Self {
        self.0["spec"]["containers"][0]["command"] = json!(["sleep", seconds.to_string()]);
        self
    }

    pub fn mounting(self, claim: &str) -> Self {
        self.spec(&format!(
            "volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]"
        ))
    }

    /// `kind` is `podAffinity` or `podAntiAffinity`, and `label` is such as `role: leader`.
    pub fn keeping(self, kind: &str, label: &str, topology: &str) -> Self {
        let term =
            format!("{{topologyKey: {topology}, labelSelector: {{matchLabels: {{{label}}}}}}}");
        self.spec(&format!(
            "affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
        ))
    }

    /// Gives it a hard spread by each key, among the pods of the workload that it is put within.
    pub fn spread_over(mut self, keys: &[&str]) -> Self {
        let selector = json!({"matchLabels": {"of": self.0["metadata"]["name"]}});
        let constraint = |key| {
            json!({
                "maxSkew": 1,
                "topologyKey": key,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": selector,
            })
        };
        self.0["spec"]["topologySpreadConstraints"] = keys.iter().map(constraint).collect();
        self
    }

    /// A Job of the same name that runs so many of this at once.
    pub fn job_of(&self, pods: usize) -> Pod {
        let mut job = self.within("Job");
        job.0["spec"]["parallelism"] = pods.into();
        job.0["spec"]["completions"] = pods.into();
        job
    }

    /// It stays Terminating until it is deleted by force.
    pub fn lingering(self) -> Self {
        self.annotation(yarnq::sandbox::nodes::LINGERS, "true")
    }

    /// Copies named `NAME-0`, `NAME-1` and so on.
    pub fn times(&self, count: usize) -> String {
        let copies = (0..count).map(|index| {
            let mut copy = self.clone();
            copy.0["metadata"]["name"] =
                format!("{}-{index}", self.0["metadata"]["name"].as_str().unwrap()).into();
            copy.to_string()
        });
        copies.collect()
    }

    /// A workload of the same name with this as its template.
    pub fn within(&self, kind: &str) -> Pod {
        let metadata = &self.0["metadata"];
        let batch = kind.ends_with("Job");
        let pod = if batch {
            self.clone().spec("restartPolicy: Never")
        } else {
            self.clone()
        }
        .label("of", metadata["name"].as_str().unwrap());
        let template = json!({"metadata": {"labels": pod.0["metadata"]["labels"], "annotations": metadata["annotations"]}, "spec": pod.0["spec"]});
        let spec = match kind {
            "Job" => json!({"template": template}),
            "CronJob" => {
                json!({"schedule": "* * * * *", "jobTemplate": {"spec": {"template": template}}})
            }
            _ => {
                json!({"selector": {"matchLabels": {"of": metadata["name"]}}, "template": template})
            }
        };
        let metadata = json!({"name": metadata["name"], "namespace": metadata["namespace"]});
        Pod(
            json!({"apiVersion": if batch { "batch/v1" } else { "apps/v1" }, "kind": kind, "metadata": metadata, "spec": spec}),
        )
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "---\n{}", self.0)
    }
}

/// A policy that refuses any update of a pod for which `rule` is false.
pub fn refusing_policy(rule: &str) -> String {
    let start = "---\n{apiVersion: admissionregistration.k8s.io/v1, metadata: {name: test}, kind: ValidatingAdmissionPolicy";
    let pods = "{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [pods]}";
    format!(
        "{start}, spec: {{matchConstraints: {{resourceRules: [{pods}]}}, validations: [{{expression: {rule:?}, message: the policy of a test}}]}}}}\n\
         {start}Binding, spec: {{policyName: test, validationActions: [Deny]}}}}\n"
    )
}

/// A webhook with nobody at `port`. The operator's updates of pods fail on it as they would on an
/// API server in trouble: with an error that does not say whether they took effect.
pub fn dead_webhook(port: &Port) -> String {
    let webhook = json!({
        "name": "dead.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{port}")},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}],
        "matchConditions": [{"name": "operator", "expression": BY_OPERATOR}],
    });
    let kind = "ValidatingWebhookConfiguration";
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "test"}, "webhooks": [webhook]})
        .to_string()
}
