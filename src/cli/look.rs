//! Commands that only look, with the caller's own credentials.

use std::{io::IsTerminal, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::{Api, Client, ResourceExt, api::ListParams};
use tokio::task::JoinSet;

use super::{
    Target,
    output::{Output, print},
    stopped,
};
use crate::{
    Map,
    api::{Pod, Queue, id_of, keys},
    cluster::{
        Mirror, Model, NAME, Scope, WatchError, model::Tracked, now, saved_nodes, status_code,
    },
    queues::path,
    report::{self, AppRow, QueueRow},
    web,
};

/// Past this many pods, `queues` and `why` go by what the operator wrote, which may be a second
/// old.
const MOST_PODS_COUNTED: i64 = 3000;

/// The operator's picture of the cluster, kept current for as long as this lives.
pub struct Live {
    pub mirror: Arc<Mirror>,
    _watches: JoinSet<()>,
}

impl Live {
    pub async fn load(client: &Client) -> Result<Live, WatchError> {
        let webhooks = Api::<MutatingWebhookConfiguration>::all(client.clone())
            .get_metadata(NAME)
            .await
            .ok();
        let home = webhooks
            .and_then(|found| found.annotations().get("yarnq.io/namespace").cloned())
            .unwrap_or_else(|| "yarnq-system".into());
        let mirror = Mirror::new(Model::new(&home));
        let mut watches = JoinSet::new();
        mirror.load(client, Scope::Observer, &mut watches).await?;
        let memory = saved_nodes::load(client, &home).await.unwrap_or_default();
        mirror.lock().core.recall_nodes(memory);
        Ok(Live {
            mirror,
            _watches: watches,
        })
    }

    /// `None` if the caller may not read the whole cluster.
    pub async fn load_if_allowed(client: &Client) -> Result<Option<Live>, WatchError> {
        match Live::load(client).await {
            Err(error) if error.code == Some(403) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// A model of only these pods, for a caller who cannot, or need not, read the whole cluster.
pub fn model_of(pods: &[Pod]) -> Model {
    let mut model = Model::new("");
    model.core.set_time(now());
    for pod in pods {
        pod.clone().put(&mut model);
    }
    model.settle();
    model
}

/// Whether reading every pod would take more than a moment. `None` if the caller may not.
pub async fn has_many_pods(client: &Client) -> Result<Option<bool>, kube::Error> {
    match Api::<Pod>::all(client.clone())
        .list_metadata(&ListParams::default().limit(1))
        .await
    {
        Ok(sample) => Ok(Some(
            sample.metadata.remaining_item_count.unwrap_or(0) >= MOST_PODS_COUNTED,
        )),
        Err(error) if status_code(&error) == Some(403) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn queue_statuses(client: &Client) -> Result<Vec<QueueRow>, kube::Error> {
    Ok(report::from_statuses(
        &Api::<Queue>::all(client.clone())
            .list(&ListParams::default())
            .await?
            .items,
    ))
}

#[derive(clap::Args)]
pub struct Queues {
    /// Show only this queue and those below it
    queue: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Queues {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let (client, _) = target.connect().await?;
        let countable = has_many_pods(&client).await? == Some(false);
        let live = if countable {
            Live::load_if_allowed(&client).await?
        } else {
            None
        };
        let mut rows = match live {
            Some(live) => report::rows(&live.mirror.lock().core),
            None => queue_statuses(&client)
                .await
                .map_err(|error| WatchError::of_request("queues", &error))?,
        };
        if let Some(name) = &self.queue {
            rows.retain(|row| is_named(&row.path, name));
            anyhow::ensure!(!rows.is_empty(), "there is no queue {name:?}");
        }
        self.output
            .listing(report::queues_listing(&rows, self.output.is_wide()))
    }
}

/// Whether `queue`, or an ancestor, is called `name` in full or by its ending.
fn is_named(queue: &str, name: &str) -> bool {
    let mut lineage = std::iter::successors(Some(queue), |queue| path::parent(queue));
    lineage.any(|queue| {
        queue
            .strip_suffix(name)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}

#[derive(clap::Args)]
pub struct Nodes {
    #[command(flatten)]
    output: Output,
}

impl Nodes {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let live = Live::load(&target.connect().await?.0).await?;
        self.output.listing(report::nodes_listing(
            &live.mirror.lock().core,
            self.output.is_wide(),
        ))
    }
}

#[derive(clap::Args)]
pub struct Apps {
    /// List them in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only those in this queue or below it
    #[arg(short, long)]
    queue: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Apps {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let (client, namespace) = target.connect().await?;
        let wanted = |within: &str, queue: &str| {
            (self.all_namespaces || within == namespace)
                && self.queue.as_ref().is_none_or(|name| is_named(queue, name))
        };
        let live = if self.all_namespaces {
            Some(Live::load(&client).await?)
        } else {
            Live::load_if_allowed(&client).await?
        };
        if let Some(live) = live {
            let core = &live.mirror.lock().core;
            let reason = |row: &AppRow| row.reason(core).map(|reason| reason.to_string());
            return self.output.listing(report::apps_listing(
                core,
                &report::apps(core, wanted),
                self.output.is_wide(),
                reason,
            ));
        }
        let pods = Api::<Pod>::namespaced(client.clone(), &namespace)
            .list(&ListParams::default())
            .await?
            .items;
        let model = model_of(&pods);
        let notes: Map<_, _> = pods
            .iter()
            .filter_map(|pod| Some((id_of(&pod.metadata), pod.annotation(keys::WAITING)?)))
            .collect();
        let reason = |row: &AppRow| {
            notes
                .get(&row.first_waiting?.info.uid)
                .map(|note| (*note).to_owned())
        };
        self.output.listing(report::apps_listing(
            &model.core,
            &report::apps(&model.core, wanted),
            self.output.is_wide(),
            reason,
        ))
    }
}

#[derive(clap::Args)]
pub struct Top {
    /// The time between screens
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = crate::api::parse_duration)]
    interval: Duration,
    /// Stop after this many screens [default: never on a terminal, otherwise 1]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Show every namespace, as is the default without --namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl Top {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let live = Live::load(&target.connect().await?.0).await?;
        let terminal = std::io::stdout().is_terminal();
        let namespace = target.namespace.as_deref().filter(|_| !self.all_namespaces);
        let showing = async {
            for screen in 0..self.count.unwrap_or(if terminal { usize::MAX } else { 1 }) {
                if screen > 0 {
                    tokio::time::sleep(self.interval.max(Duration::from_millis(100))).await;
                }
                let size = terminal_size::terminal_size()
                    .filter(|_| terminal)
                    .map(|(width, height)| (usize::from(width.0), usize::from(height.0)));
                let text = top(
                    &live.mirror.lock(),
                    namespace,
                    size.map_or(usize::MAX, |(_, height)| height),
                );
                print(&match size {
                    // Each line is drawn over the last, since clearing the screen first would
                    // flicker.
                    Some((width, _)) => {
                        text.lines().fold("\x1b[H".to_owned(), |all, line| {
                            all + &line.chars().take(width - 1).collect::<String>() + "\x1b[K\n"
                        }) + "\x1b[J"
                    }
                    None => text,
                })?;
            }
            Ok(())
        };
        tokio::select! {
            outcome = showing => outcome,
            () = stopped()? => Ok(()),
        }
    }
}

/// The busiest queues and applications that fit in `height` lines.
fn top(model: &Model, namespace: Option<&str>, height: usize) -> String {
    let core = &model.core;
    let mut queues = report::rows(core);
    let mut apps = report::apps(core, |within, _| {
        namespace.is_none_or(|namespace| namespace == within)
    });
    if queues.len() > height / 2 {
        queues.retain(|row| row.running_pods + row.waiting_pods > 0);
    }
    let cluster = queues
        .first()
        .map_or_default(|root| root.total.ceiling.clone());
    apps.sort_by_cached_key(|row| {
        std::cmp::Reverse(crate::resources::Ratio::dominant(&row.app.used, &cluster))
    });
    let queues: String = report::queues_listing(&queues, false)
        .text()
        .split_inclusive('\n')
        .take(height / 2)
        .collect();
    apps.truncate(height.saturating_sub(queues.lines().count() + 3));
    format!(
        "{queues}\n{}",
        report::apps_listing(core, &apps, false, |row| row
            .reason(core)
            .map(|reason| reason.to_string()))
        .text()
    )
}

#[derive(clap::Args)]
pub struct Ui {
    /// Where to listen. Whoever reaches it sees all that you may see
    #[arg(long, default_value = "127.0.0.1:8088", value_name = "ADDRESS:PORT")]
    addr: SocketAddr,
    /// A host name to answer to besides localhost; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

impl Ui {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let live = Live::load(&target.connect().await?.0).await?;
        let listener = tokio::net::TcpListener::bind(self.addr)
            .await
            .with_context(|| format!("cannot listen on {}", self.addr))?;
        print(&format!(
            "Serving http://{} until Ctrl-C.\n",
            listener.local_addr()?
        ))?;
        tokio::select! {
            outcome = web::serve(listener, live.mirror.clone(), self.allow_host) => Ok(outcome?),
            () = stopped()? => Ok(()),
        }
    }
}
