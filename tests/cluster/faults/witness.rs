//! A watcher that shares nothing with the operator. Every pod is of one CPU, so it counts pods.
//!
//! It orders pods' changes against queues' by resource version, which here is the revision of the
//! one etcd.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::watcher::{Config, Event, watcher},
};
use yarnq::api::Queue;

/// Pods that have not ended, by name.
#[derive(Clone, Default, PartialEq)]
pub struct Pods(pub BTreeMap<String, Seen>);

#[derive(Clone, PartialEq)]
pub struct Seen {
    pub queue: String,
    pub released: bool,
    pub running: bool,
}

impl Pods {
    pub fn put(&mut self, pod: &Pod) {
        match pod.status.as_ref().unwrap().phase.as_deref().unwrap() {
            "Succeeded" | "Failed" => self.0.remove(&pod.name_any()),
            phase => {
                let queue = pod.labels()["yarnq.io/queue"].clone();
                let gates = &pod.spec.as_ref().unwrap().scheduling_gates;
                self.0.insert(
                    pod.name_any(),
                    Seen {
                        queue,
                        released: gates.is_none(),
                        running: phase == "Running",
                    },
                )
            }
        };
    }

    pub fn held_in(&self, queue: &str) -> usize {
        self.0
            .values()
            .filter(|pod| pod.released && pod.queue.starts_with(queue))
            .count()
    }

    pub fn gated(&self) -> impl Iterator<Item = (&String, &Seen)> {
        self.0.iter().filter(|(_, pod)| !pod.released)
    }

    fn is_released(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|pod| pod.released)
    }
}

pub struct Release {
    pub pod: String,
    /// A revision that it did not come before.
    pub not_before: u64,
    /// The pods just after it.
    pub pods: Pods,
}

#[derive(Default)]
pub struct Record {
    pub pods: Pods,
    /// False from when the watch breaks until it has caught up.
    pub current: bool,
    pub releases: Vec<Release>,
    /// For each queue and generation, the revision at which its status first showed that
    /// generation.
    pub acknowledged: BTreeMap<(String, i64), u64>,
}

#[derive(Clone, Default)]
pub struct Witness(Arc<Mutex<Record>>);

impl Witness {
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }

    pub async fn watch(self, client: Client) {
        tokio::join!(self.watch_pods(client.clone()), self.watch_queues(client));
    }

    async fn watch_pods(&self, client: Client) {
        let mut listed = Pods::default();
        let mut revision = 0;
        let mut events = std::pin::pin!(events_of::<Pod>(client));
        while let Some(event) = events.next().await {
            let record = &mut *self.record();
            let mut released = BTreeSet::new();
            record.current = matches!(
                event,
                Some(Event::Apply(_) | Event::Delete(_) | Event::InitDone)
            );
            match event {
                Some(Event::Init) => listed = Pods::default(),
                Some(Event::InitApply(pod)) => listed.put(&pod),
                // Nothing ends a pod while the watch is broken, so a release that it missed still
                // shows in the count.
                Some(Event::InitDone) => {
                    let before = std::mem::replace(&mut record.pods, listed.clone());
                    released.extend(
                        listed
                            .0
                            .keys()
                            .filter(|name| !before.is_released(name))
                            .cloned(),
                    );
                }
                Some(Event::Apply(pod)) => {
                    revision = revision_of(&pod);
                    released
                        .extend(Some(pod.name_any()).filter(|name| !record.pods.is_released(name)));
                    record.pods.put(&pod);
                }
                Some(Event::Delete(pod)) => drop(record.pods.0.remove(&pod.name_any())),
                None => {}
            }
            for pod in released
                .into_iter()
                .filter(|name| record.pods.is_released(name))
            {
                record.releases.push(Release {
                    pod,
                    not_before: revision,
                    pods: record.pods.clone(),
                });
            }
        }
    }

    async fn watch_queues(&self, client: Client) {
        let mut events = std::pin::pin!(events_of::<Queue>(client));
        while let Some(event) = events.next().await {
            if let Some(Event::Apply(queue) | Event::InitApply(queue)) = event
                && let Some(generation) = queue
                    .status
                    .as_ref()
                    .and_then(|status| status.conditions[0].observed_generation)
            {
                self.record()
                    .acknowledged
                    .entry((queue.name_any(), generation))
                    .or_insert(revision_of(&queue));
            }
        }
    }
}

fn revision_of(object: &impl Resource) -> u64 {
    object
        .meta()
        .resource_version
        .as_ref()
        .unwrap()
        .parse()
        .unwrap()
}

/// `None` where the watch has failed.
fn events_of<K>(client: Client) -> impl Stream<Item = Option<Event<K>>>
where
    K: Resource<DynamicType = ()>
        + Clone
        + serde::de::DeserializeOwned
        + std::fmt::Debug
        + Send
        + 'static,
{
    watcher(Api::<K>::all(client), Config::default()).then(async |event| {
        if event.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        event.ok()
    })
}
