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

const BURST: usize = 2000;
const PACED: usize = 150;
const BACKLOG: usize = 1000;
const SETTLED: Duration = Duration::from_secs(2);

/// The name of each pod as it is released.
pub struct Releases(
    pub mpsc::UnboundedReceiver<String>,
    #[expect(dead_code, reason = "dropping it ends the watch")] JoinSet<()>,
);

impl Releases {
    pub fn watch(client: &Client) -> Self {
        let (events, (sender, receiver)) =
            (watcher(Api::<Pod>::all(client.clone()), watcher::Config::default()), mpsc::unbounded_channel());
        let (mut task, mut seen) = (JoinSet::new(), Set::default());
        task.spawn(events.default_backoff().applied_objects().for_each(move |pod| {
            let released =
                pod.ok().filter(|pod| pod.spec.scheduling_gates.is_empty() && seen.insert(pod.name().to_owned()));
            released.map(|pod| sender.send(pod.name().to_owned()));
            std::future::ready(())
        }));
        Releases(receiver, task)
    }

    pub async fn take(&mut self, count: usize) {
        for _ in 0..count {
            self.0.recv().await.unwrap();
        }
    }
}

pub async fn run() {
    println!(
        "| System | Burst, pods/s | Writes per pod | CPU per pod | Peak memory | Paced, median | Backlog, pods/s |\n|---|---|---|---|---|---|---|"
    );
    for kind in [Kind::Floor, Kind::IdleWebhooks, Kind::Yarnq]
        .into_iter()
        .chain(crate::kueue::is_given().then_some(Kind::Kueue))
    {
        let all_fit = burst_then_paced(&System::start(kind, 100).await).await;
        let backlog = match kind {
            Kind::Floor | Kind::IdleWebhooks => String::new(),
            Kind::Yarnq | Kind::Kueue => format!("{:.0}", backlog(&System::start(kind, 2).await).await),
        };
        println!("| {kind:?} | {all_fit} | {backlog} |");
    }
}

async fn burst_then_paced(system: &System) -> String {
    let client = &system.plane.client;
    let mut releases = Releases::watch(client);
    let mut burst = async |prefix: &str, count| {
        let started = Instant::now();
        tokio::join!(
            in_parallel(0..count, async |index| system.submit(&format!("{prefix}-{index}"), index).await),
            releases.take(count)
        );
        count as f64 / started.elapsed().as_secs_f64()
    };
    burst("warm-up", 100).await;
    let (writes, cpu) = (quiet_writes(client, SETTLED).await, system.process.map(cpu_time));
    let rate = burst("burst", BURST).await;
    let writes = (quiet_writes(client, SETTLED).await - writes) as f64 / BURST as f64;
    let cost = system.process.zip(cpu).map_or(" | ".into(), |(process, before)| {
        format!(
            "{:.2?} | {:.0} MiB",
            cpu_time(process).saturating_sub(before).div_f64(BURST as f64),
            peak_memory(process) / 1024.0
        )
    });

    let (mut pace, mut waits) = (tokio::time::interval(Duration::from_millis(100)), Vec::new());
    for index in 0..PACED {
        pace.tick().await;
        let (name, started) = (format!("paced-{index}"), Instant::now());
        tokio::join!(system.submit(&name, index), async {
            releases.take(1).await;
            waits.push(started.elapsed());
        });
    }
    format!("{rate:.0} | {writes:.2} | {cost} | {:.1?}", percentile(waits, 50))
}

async fn backlog(system: &System) -> f64 {
    let client = &system.plane.client;
    let (mut releases, pods) = (Releases::watch(client), Api::<Pod>::namespaced(client.clone(), "default"));
    in_parallel(0..BACKLOG, async |index| system.submit(&format!("waiting-{index}"), index).await).await;
    quiet_writes(client, SETTLED * 2).await;
    let started = Instant::now();
    let released = futures::stream::poll_fn(|context| releases.0.poll_recv(context)).take(BACKLOG);
    released
        .for_each_concurrent(CLIENTS, async |name| drop(pods.delete(&name, &DeleteParams::default()).await.unwrap()))
        .await;
    BACKLOG as f64 / started.elapsed().as_secs_f64()
}
