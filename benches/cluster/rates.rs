//! How fast pods get through, from the client's create to the release that a watch shows.

use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::{
    Api, Client,
    api::DeleteParams,
    runtime::{WatchStreamExt, watcher},
};
use tokio::{sync::mpsc, task::JoinSet};
use yarnq::{Set, api::Pod};

use crate::{
    systems::{Kind, System},
    tools::{CLIENTS, cpu_time, in_parallel, peak_memory, percentile, quiet_writes},
};

const ROUNDS: usize = 3;
const BURST: usize = 2000;
const PACED: usize = 150;
const BACKLOG: usize = 1000;
const SETTLED: Duration = Duration::from_secs(2);

/// The name of each pod as it is released.
struct Releases(
    mpsc::UnboundedReceiver<String>,
    #[expect(dead_code, reason = "dropping it ends the watch")] JoinSet<()>,
);

impl Releases {
    fn watch(client: &Client) -> Self {
        let events = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default());
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut task = JoinSet::new();
        let mut seen = Set::default();
        task.spawn(
            events
                .default_backoff()
                .applied_objects()
                .for_each(move |pod| {
                    let released = pod.ok().filter(|pod| {
                        pod.spec.scheduling_gates.is_empty() && seen.insert(pod.name().to_owned())
                    });
                    released.map(|pod| sender.send(pod.name().to_owned()));
                    std::future::ready(())
                }),
        );
        Releases(receiver, task)
    }

    async fn take(&mut self, count: usize) {
        for _ in 0..count {
            self.0.recv().await.unwrap();
        }
    }
}

struct Burst {
    rate: f64,
    /// Writes, CPU and memory, as cells of the table.
    cost: String,
}

/// A burst lasts seconds, and a machine's speed drifts, so the quick systems take turns and the
/// median is shown.
pub async fn run() {
    let kinds = [Kind::Floor, Kind::IdleWebhooks, Kind::Yarnq]
        .into_iter()
        .chain(crate::kueue::is_given().then_some(Kind::Kueue));
    let mut results: Vec<_> = kinds
        .map(|kind| (kind, Vec::new(), Duration::ZERO))
        .collect();
    for round in 0..ROUNDS {
        for (kind, bursts, wait) in results
            .iter_mut()
            .filter(|(kind, ..)| round == 0 || *kind != Kind::Kueue)
        {
            let system = System::start(*kind, 100).await;
            let mut releases = Releases::watch(&system.plane.client);
            bursts.push(burst(&system, &mut releases).await);
            if round == 0 {
                *wait = paced(&system, &mut releases).await;
            }
        }
    }
    println!(
        "| System | Burst, pods/s | Writes per pod | CPU per pod | Peak memory | Paced, median | Backlog, pods/s |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (kind, mut bursts, wait) in results {
        let backlog = match kind {
            Kind::Floor | Kind::IdleWebhooks => String::new(),
            Kind::Yarnq | Kind::Kueue => {
                format!("{:.0}", backlog(&System::start(kind, 2).await).await)
            }
        };
        bursts.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        let [slowest, Burst { rate, cost }, fastest] =
            [0, bursts.len() / 2, bursts.len() - 1].map(|index| &bursts[index]);
        println!(
            "| {kind:?} | {rate:.0} ({:.0} to {:.0}) | {cost} | {wait:.1?} | {backlog} |",
            slowest.rate, fastest.rate
        );
    }
}

async fn burst(system: &System, releases: &mut Releases) -> Burst {
    let client = &system.plane.client;
    let mut submit = async |prefix: &str, count| {
        let started = Instant::now();
        tokio::join!(
            in_parallel(0..count, async |index| system
                .submit(&format!("{prefix}-{index}"), index)
                .await),
            releases.take(count)
        );
        count as f64 / started.elapsed().as_secs_f64()
    };
    submit("warm-up", 100).await;
    let writes = quiet_writes(client, SETTLED).await;
    let cpu = system.process.map(cpu_time);
    let rate = submit("burst", BURST).await;
    let writes = (quiet_writes(client, SETTLED).await - writes) as f64 / BURST as f64;
    let cost = system
        .process
        .zip(cpu)
        .map_or(" | ".into(), |(process, before)| {
            format!(
                "{:.2?} | {:.0} MiB",
                cpu_time(process)
                    .saturating_sub(before)
                    .div_f64(BURST as f64),
                peak_memory(process) / 1024.0
            )
        });
    Burst {
        rate,
        cost: format!("{writes:.2} | {cost}"),
    }
}

async fn paced(system: &System, releases: &mut Releases) -> Duration {
    let mut pace = tokio::time::interval(Duration::from_millis(100));
    let mut waits = Vec::new();
    for index in 0..PACED {
        pace.tick().await;
        let name = format!("paced-{index}");
        let started = Instant::now();
        tokio::join!(system.submit(&name, index), async {
            releases.take(1).await;
            waits.push(started.elapsed());
        });
    }
    percentile(waits, 50)
}

async fn backlog(system: &System) -> f64 {
    let client = &system.plane.client;
    let mut releases = Releases::watch(client);
    let pods = Api::<Pod>::namespaced(client.clone(), "default");
    in_parallel(0..BACKLOG, async |index| {
        system.submit(&format!("waiting-{index}"), index).await;
    })
    .await;
    quiet_writes(client, SETTLED * 2).await;
    let started = Instant::now();
    let released = futures::stream::poll_fn(|context| releases.0.poll_recv(context)).take(BACKLOG);
    released
        .for_each_concurrent(CLIENTS, async |name| {
            drop(pods.delete(&name, &DeleteParams::default()).await.unwrap());
        })
        .await;
    BACKLOG as f64 / started.elapsed().as_secs_f64()
}
