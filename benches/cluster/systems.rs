//! What is compared: each has 30 leaf queues under 5 parents, on a control plane of its own.

use std::any::Any;

use axum::{Json, Router};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use yarnq::{
    cluster::{PatchKind, patch},
    sandbox::{ControlPlane, Port, wait_for},
};

use crate::tools::{PODS, QUEUES, control_plane, install, pod, post, queue, try_post};

pub const PARENTS: usize = 5;
pub const LEAVES: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// No operator: the client creates gated pods and lifts each gate itself.
    Floor,
    /// The floor, with a mutating and a validating webhook that do nothing.
    IdleWebhooks,
    Yarnq,
    Kueue,
}

pub struct System {
    pub kind: Kind,
    /// The operator's.
    pub process: Option<u32>,
    _running: Box<dyn Any>,
    pub plane: ControlPlane,
}

impl System {
    /// Each leaf has room for `room` pods.
    pub async fn start(kind: Kind, room: usize) -> System {
        let plane = control_plane(100).await;
        let (process, running): (_, Box<dyn Any>) = match kind {
            Kind::Floor => (None, Box::new(())),
            Kind::IdleWebhooks => (None, Box::new(idle_webhooks(&plane).await)),
            Kind::Yarnq => {
                let mut operator = install(&plane).await;
                for index in 0..PARENTS {
                    post(
                        &plane.client,
                        QUEUES,
                        &queue(&format!("root.p{index}"), &json!({})),
                    )
                    .await;
                }
                for index in 0..LEAVES {
                    post(
                        &plane.client,
                        QUEUES,
                        &queue(
                            &format!("root.p{}.q{index}", index % PARENTS),
                            &json!({"maxCapacity": {"cpu": room}}),
                        ),
                    )
                    .await;
                }
                operator.start(&plane).await.unwrap();
                (
                    operator.process.as_ref().map(yarnq::sandbox::Process::id),
                    Box::new(operator),
                )
            }
            Kind::Kueue => {
                let (process, port) = crate::kueue::start(&plane, room).await;
                (Some(process.id()), Box::new((process, port)))
            }
        };
        let system = System {
            kind,
            process,
            _running: running,
            plane,
        };
        let probe = system.pod("probe", 0);
        let path = format!("{PODS}?dryRun=All");
        let gated = async || {
            Ok(try_post(&system.plane.client, &path, &probe)
                .await
                .ok()
                .filter(|pod| pod.contains("schedulingGates")))
        };
        wait_for("the webhooks", gated).await.unwrap();
        system
    }

    /// Creates pod number `index`, and on a floor lifts its gate too.
    pub async fn submit(&self, name: &str, index: usize) {
        post(&self.plane.client, PODS, &self.pod(name, index)).await;
        if self.process.is_none() {
            patch(
                &self.plane.client,
                &format!("{PODS}/{name}"),
                PatchKind::Merge,
                &json!({"spec": {"schedulingGates": null}}),
            )
            .await
            .unwrap();
        }
    }

    fn pod(&self, name: &str, index: usize) -> Value {
        let label = if self.kind == Kind::Kueue {
            "kueue.x-k8s.io/queue-name"
        } else {
            "yarnq.io/queue"
        };
        let mut pod = pod(name, label, &format!("q{}", index % LEAVES));
        if self.process.is_none() {
            pod["spec"]["schedulingGates"] = json!([{"name": "example.com/floor"}]);
        }
        pod
    }
}

async fn idle_webhooks(plane: &ControlPlane) -> (Port, tokio::task::JoinSet<std::io::Result<()>>) {
    #[derive(Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(Deserialize)]
    struct Request {
        uid: String,
    }
    let allow = async |Json(review): Json<Review>| {
        Json(
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": review.request.uid, "allowed": true}}),
        )
    };
    let port = Port::reserve().unwrap();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let tls = RustlsConfig::from_pem(
        issued.cert.pem().into(),
        issued.signing_key.serialize_pem().into(),
    )
    .await
    .unwrap();
    let server = axum_server::bind(port.to_string().parse::<std::net::SocketAddr>().unwrap())
        .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor));
    let mut serving = tokio::task::JoinSet::new();
    serving.spawn(server.serve(Router::new().fallback(allow).into_make_service()));
    let webhook = json!({
        "name": "idle.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{port}/"), "caBundle": ByteString(issued.cert.pem().into())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    for kind in ["mutating", "validating"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
        post(
            &plane.client,
            &path,
            &json!({"metadata": {"name": "idle"}, "webhooks": [webhook]}),
        )
        .await;
    }
    (port, serving)
}
