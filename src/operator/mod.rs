//! The running operator. Every replica mirrors the cluster and serves webhooks; the one that holds
//! the Lease also decides and writes.

mod actions;
mod auto_queues;
mod ending;
mod events;
mod leader;
mod metrics;
mod observing;
mod reasons;
mod releasing;
mod status;
mod takeover;

use std::{
    net::{SocketAddr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use kube::Client;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    cluster::{
        Mirror, Model, Scope, WatchError,
        certificates::{Keeper, Pair},
        describe,
        lease::Elector,
        saved_nodes,
    },
    webhook::Webhooks,
};

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The operator's own namespace, which holds its Lease, certificate and saved nodes
    #[arg(skip)]
    pub namespace: String,
    /// Where to serve the webhooks, over TLS
    #[arg(long, default_value = "127.0.0.1:9443", value_name = "ADDRESS:PORT", value_parser = parse_address)]
    pub webhook_addr: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDRESS:PORT", value_parser = parse_address)]
    pub http_addr: SocketAddr,
    /// Warn of what would be refused or held, but let every pod run and evict none
    #[arg(long)]
    pub observe: bool,
    /// How long each certificate that the operator issues is valid
    #[arg(long, default_value = "365d", value_name = "DURATION", value_parser = crate::api::parse_duration)]
    pub certificate_lifetime: Duration,
    /// Serve the tls.crt and tls.key that something else, such as cert-manager, keeps in the Secret
    /// yarnq-external-tls
    #[arg(long)]
    pub external_certificate: bool,
    /// How long to go on answering webhooks after SIGTERM, while the API server learns that this
    /// replica is going
    #[arg(long, default_value = "0s", value_name = "DURATION", value_parser = crate::api::parse_duration)]
    pub shutdown_delay: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    #[error("cannot serve")]
    Serve(#[from] std::io::Error),
    #[error("cannot load the cluster's state")]
    Load(#[from] WatchError),
    #[error("a task that should run for ever has ended")]
    TaskEnded,
}

/// Runs until `stop` completes.
pub async fn run(
    client: Client,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mirror = Mirror::new(Model::new(&options.namespace));
    let metrics = Arc::new(metrics::Metrics::new());
    let ready = Arc::new(AtomicBool::new(false));
    // A port that is taken should fail now, but the webhook's port must refuse connections until we
    // can answer.
    drop(listen(options.webhook_addr)?);
    let probes = axum_server::from_tcp(listen(options.http_addr)?)?
        .serve(probes(&mirror, &metrics, &ready).into_make_service());
    let mut tasks = JoinSet::new();
    tasks.spawn(async { drop(probes.await) });

    let (served, mut pair) = watch::channel(None);
    let lifetime = (!options.external_certificate).then_some(options.certificate_lifetime);
    tasks.spawn(
        Keeper {
            client: client.clone(),
            namespace: options.namespace.clone(),
            lifetime,
        }
        .run(served),
    );
    let elector = Elector::new(&client, &options.namespace);
    let context = leader::Context {
        client: client.clone(),
        mirror: mirror.clone(),
        metrics: metrics.clone(),
        options: options.clone(),
    };
    let handle = Handle::new();

    let working = async {
        // Taking a free Lease before the first list saves the second one that a takeover needs.
        let term = elector.acquire_if_free().await;
        let mut watches = JoinSet::new();
        let loading = async {
            load(&client, &mirror, &options.namespace, &mut watches).await?;
            let Pair { certificate, key } = pair
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|pair| pair.clone())
                .ok_or(Error::TaskEnded)?;
            Ok::<_, Error>(RustlsConfig::from_pem(certificate.into(), key.into()).await?)
        };
        let (tls, term) = elector.holding(term, loading).await;
        let tls = tls?;
        let observer = metrics.clone();
        let observer = Box::new(move |path, took, refusal| observer.webhook(path, took, refusal));
        let (refused_workers, notices) = tokio::sync::mpsc::channel(256);
        tasks.spawn(context.clone().report_refused_workers(notices));
        let webhooks = Webhooks::new(
            mirror.clone(),
            client.clone(),
            options.observe,
            observer,
            refused_workers,
        )
        .router();
        let server = axum_server::from_tcp(listen(options.webhook_addr)?)?
            .acceptor(RustlsAcceptor::new(tls.clone()).acceptor(NoDelayAcceptor));
        let server = server
            .handle(handle.clone())
            .serve(webhooks.into_make_service());
        let server = tokio::spawn(server);
        tasks.spawn(reload_certificate(tls, pair));
        ready.store(true, Ordering::Relaxed);
        tracing::info!(webhooks = %options.webhook_addr, "ready");
        Ok::<_, Error>((term, watches, server))
    };
    let mut stop = std::pin::pin!(stop);
    let (term, mut watches, mut server) = tokio::select! {
        started = working => started?,
        () = &mut stop => {
            elector.resign().await;
            return Ok(());
        }
    };
    tokio::select! {
        () = context.campaign(&elector, term) => return Err(Error::TaskEnded),
        _ = &mut server => return Err(Error::TaskEnded),
        _ = tasks.join_next() => return Err(Error::TaskEnded),
        _ = watches.join_next() => return Err(Error::TaskEnded),
        () = stop => {}
    }
    tracing::info!("stopping");
    ready.store(false, Ordering::Relaxed);
    context.hand_over(&elector).await;
    tokio::time::sleep(options.shutdown_delay).await;
    handle.graceful_shutdown(Some(Duration::from_secs(2)));
    drop(server.await);
    Ok(())
}

/// The chart puts the pod's own address before the port, and cannot know whether that needs IPv6's
/// brackets.
fn parse_address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    let (address, port) = text.rsplit_once(':').unwrap_or_default();
    text.parse()
        .or_else(|_| format!("[{address}]:{port}").parse())
}

fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = TcpListener::bind(address).map_err(|error| Error::Listen(address, error))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

async fn load(
    client: &Client,
    mirror: &Arc<Mirror>,
    namespace: &str,
    watches: &mut JoinSet<()>,
) -> Result<(), Error> {
    mirror.load(client, Scope::Operator, watches).await?;
    loop {
        match saved_nodes::load(client, namespace).await {
            Ok(memory) => {
                mirror.lock().core.recall_nodes(memory);
                return Ok(());
            }
            Err(error) => tracing::warn!(error = describe(&error), "cannot load the saved nodes"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn reload_certificate(tls: RustlsConfig, mut pair: watch::Receiver<Option<Pair>>) {
    while pair.changed().await.is_ok() {
        let Some(Pair { certificate, key }) = pair.borrow_and_update().clone() else {
            continue;
        };
        if let Err(error) = tls.reload_from_pem(certificate.into(), key.into()).await {
            tracing::error!(%error, "cannot use the new certificate");
        }
    }
}

fn probes(
    mirror: &Arc<Mirror>,
    metrics: &Arc<metrics::Metrics>,
    ready: &Arc<AtomicBool>,
) -> Router {
    let mirror = mirror.clone();
    let metrics = metrics.clone();
    let ready = ready.clone();
    let readiness = move || {
        if ready.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let scrape = async move || {
        (
            [(
                "content-type",
                prometheus_client::encoding::prometheus_text::CONTENT_TYPE,
            )],
            metrics.render(&mirror).await,
        )
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(async move || readiness()))
        .route("/metrics", get(scrape))
}
