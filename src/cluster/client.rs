//! Connecting, watching and patching, each with a time limit: a connection can die without a word.

use std::{path::PathBuf, time::Duration};

use http::header::{ACCEPT, CONTENT_TYPE};
use kube::{
    Client, Config,
    client::ClientBuilder,
    config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError},
    runtime::watcher,
};
use serde_json::json;
use tower::timeout::TimeoutLayer;
use tower_http::timeout::ResponseBodyTimeoutLayer;

use crate::api::keys;

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server ends any request but a watch within a minute, and sends a watch a bookmark about
/// as often.
const LONGEST_SILENCE: Duration = Duration::from_secs(65);
/// Each watch is renewed this often, and so one that has gone dead is noticed five seconds later.
const WATCH_SECONDS: u32 = 20;

/// kubectl's ways of choosing a cluster.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config or the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to act as; may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(
        "no cluster is configured: set KUBECONFIG or pass --kubeconfig, or try `yarnq sandbox`"
    )]
    Unconfigured(Box<InferConfigError>),
    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot set up a connection to the cluster")]
    Client(#[from] kube::Error),
}

pub async fn connect(connection: &Connection) -> Result<Client, ConnectError> {
    let options = KubeConfigOptions {
        context: connection.context.clone(),
        ..KubeConfigOptions::default()
    };
    let mut config = match &connection.kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
        }
        None if connection.context.is_some() || std::env::var_os("KUBECONFIG").is_some() => {
            Config::from_kubeconfig(&options).await?
        }
        None => Config::infer()
            .await
            .map_err(|error| ConnectError::Unconfigured(Box::new(error)))?,
    };
    if connection.as_user.is_some() {
        config.auth_info.impersonate.clone_from(&connection.as_user);
        config.auth_info.impersonate_groups = Some(connection.as_group.clone());
    }
    // The library would retry for minutes, and would take a disruption budget's 429 for overload.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    let builder = ClientBuilder::try_from(config)?.with_layer(&TimeoutLayer::new(LONGEST_SILENCE));
    Ok(builder
        .with_layer(&ResponseBodyTimeoutLayer::new(LONGEST_SILENCE))
        .build())
}

pub(super) fn watch_all() -> watcher::Config {
    watcher::Config::default().timeout(WATCH_SECONDS)
}

pub(super) fn watch_named(name: &str) -> watcher::Config {
    watch_all().fields(&format!("metadata.name={name}"))
}

#[derive(Clone, Copy)]
pub enum PatchKind {
    Merge,
    Json,
    Strategic,
}

/// Patches the object at `path`, with a time limit, and without having the whole of it sent back
/// and parsed.
pub async fn patch(
    client: &Client,
    path: &str,
    kind: PatchKind,
    body: &serde_json::Value,
) -> Result<(), kube::Error> {
    let content_type = match kind {
        PatchKind::Merge => "application/merge-patch+json",
        PatchKind::Json => "application/json-patch+json",
        PatchKind::Strategic => "application/strategic-merge-patch+json",
    };
    let request = http::Request::patch(format!(
        "{path}{}fieldManager=yarnq&fieldValidation=Ignore",
        if path.contains('?') { '&' } else { '?' }
    ))
    .header(CONTENT_TYPE, content_type)
    .header(
        ACCEPT,
        "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
    )
    .body(body.to_string().into_bytes())
    .map_err(kube::Error::HttpError)?;
    within(WRITE_TIMEOUT, client.request_text(request))
        .await
        .map(drop)
}

pub async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, kube::Error>>,
) -> Result<T, kube::Error> {
    tokio::time::timeout(limit, request)
        .await
        .map_err(|elapsed| kube::Error::Service(elapsed.into()))?
}

pub fn pod_path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

/// Lifts our gate outright, with no decision behind it. Other gates stay.
pub async fn ungate(client: &Client, namespace: &str, name: &str) -> Result<(), kube::Error> {
    let body = json!({
        "metadata": {"annotations": {keys::WAITING: null}},
        "spec": {"schedulingGates": [{"name": keys::GATE, "$patch": "delete"}]},
    });
    patch(
        client,
        &pod_path(namespace, name),
        PatchKind::Strategic,
        &body,
    )
    .await
}

/// The API server's answer, if it gave one.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error {
        Some(status.code)
    } else {
        None
    }
}

/// One line, without the library's dump of the whole reply.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 401 => {
            "the cluster does not accept your credentials; log in again".into()
        }
        kube::Error::Api(status) => status.message.trim().to_owned(),
        other => {
            let root = std::iter::successors(Some(other as &dyn std::error::Error), |error| {
                error.source()
            })
            .last();
            format!(
                "cannot reach the cluster: {}; check `kubectl cluster-info`",
                root.map_or_default(ToString::to_string)
            )
        }
    }
}
