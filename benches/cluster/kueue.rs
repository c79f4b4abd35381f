//! Kueue with its pod integration and no client rate limit. `KUEUE_MANAGER` is its program and
//! `KUEUE_SOURCE` its source tree.

use std::{env, fs, path::Path};

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::{Value, json};
use tokio::process::Command;
use yarnq::{
    api::yaml,
    sandbox::{ControlPlane, Port, Process, wait_for},
};

use crate::{
    systems::{LEAVES, PARENTS},
    tools::try_post,
};

pub fn is_given() -> bool {
    env::var_os("KUEUE_MANAGER").is_some()
}

pub async fn start(plane: &ControlPlane, room: usize) -> (Process, Port) {
    let port = Port::reserve().unwrap();
    install(plane, &port).await;
    let certificates = plane.path("kueue-certificates");
    let file = plane.path("kueue.json");
    let configuration = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "namespace": "kueue-system",
        "health": {"healthProbeBindAddress": "0"}, "metrics": {"bindAddress": "0"}, "leaderElection": {"leaderElect": false},
        "webhook": {"host": "127.0.0.1", "port": port.number, "certDir": certificates},
        "controller": {"groupKindConcurrency": {"Pod": 5, "Workload.kueue.x-k8s.io": 10, "LocalQueue.kueue.x-k8s.io": 5, "ClusterQueue.kueue.x-k8s.io": 5}},
        "clientConnection": {"qps": -1}, "integrations": {"frameworks": ["pod"]}, "featureGates": {"VisibilityOnDemand": false},
    });
    fs::write(&file, configuration.to_string()).unwrap();
    let mut manager = Command::new(env::var("KUEUE_MANAGER").unwrap());
    manager
        .arg("--config")
        .arg(file)
        .arg("--zap-log-level=error")
        .env("KUBECONFIG", plane.admin_kubeconfig());
    let mut process = Process::start(&mut manager, &plane.path("kueue.log")).unwrap();

    // It issues a certificate into a Secret, and waits for a kubelet to mount that.
    let secrets = Api::<Secret>::namespaced(plane.client.clone(), "kueue-system");
    let issued = async || {
        process.check()?;
        Ok(secrets
            .get("kueue-webhook-server-cert")
            .await?
            .data
            .filter(|data| data.contains_key("tls.crt")))
    };
    fs::create_dir(&certificates).unwrap();
    for (name, bytes) in wait_for("Kueue's certificate", issued).await.unwrap() {
        fs::write(certificates.join(name), bytes.0).unwrap();
    }
    let mut create = async |scope: &str, kind: &str, name: String, spec: Value| {
        let object = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let path = format!(
            "/apis/kueue.x-k8s.io/v1beta2/{scope}{}s",
            kind.to_lowercase()
        );
        wait_for(kind, async || {
            process
                .check()
                .and(Ok(try_post(&plane.client, &path, &object).await.ok()))
        })
        .await
        .unwrap();
    };
    create("", "ResourceFlavor", "any".into(), json!({})).await;
    for index in 0..LEAVES {
        let quota = json!({"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": room, "borrowingLimit": 0}]}]});
        let spec = json!({"cohortName": format!("p{}", index % PARENTS), "namespaceSelector": {}, "resourceGroups": [quota]});
        create("", "ClusterQueue", format!("q{index}"), spec).await;
        create(
            "namespaces/default/",
            "LocalQueue",
            format!("q{index}"),
            json!({"clusterQueue": format!("q{index}")}),
        )
        .await;
    }
    (process, port)
}

/// Its own manifests, without its Deployment and with its Service pointed at loopback.
async fn install(plane: &ControlPlane, port: &Port) {
    let source = Path::new(&env::var("KUEUE_SOURCE").unwrap()).join("config/default");
    let rendered = plane
        .programs
        .command("kubectl")
        .arg("kustomize")
        .arg(source)
        .output()
        .await
        .unwrap();
    let mut objects = yaml::objects(&String::from_utf8(rendered.stdout).unwrap()).unwrap();
    objects.retain(|object| {
        ["Namespace", "Definition", "WebhookConfiguration", "Secret"]
            .iter()
            .any(|kind| object["kind"].as_str().unwrap().ends_with(kind))
    });
    for object in &mut objects {
        let hooks = object
            .get_mut("webhooks")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        hooks.for_each(|hook| hook["clientConfig"]["service"]["port"] = port.number.into());
        if let Some(service) = object.pointer_mut("/spec/conversion/webhook/clientConfig/service") {
            service["port"] = port.number.into();
        }
    }
    let name = json!({"name": "kueue-webhook-service", "namespace": "kueue-system"});
    objects.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": name, "spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}));
    plane
        .run(
            "kubectl",
            &["create", "-f", "-"],
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        )
        .await
        .unwrap();
}
