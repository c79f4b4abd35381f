//! Watches that feed one [`Model`].

use std::{
    fmt::Debug,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, Namespace},
        resource::v1::{ResourceClaim, ResourceSlice},
        storage::v1::StorageClass,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Resource,
    core::{DeserializeGuard, PartialObjectMeta},
    runtime::watcher::{self, Config, Event},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};

use super::{
    Model,
    client::{watch_all, watch_named},
    describe,
    model::Tracked,
    status_code,
};
use crate::{
    Map,
    api::{
        ContainerAsk, Node, Pod, Queue, ResourceType,
        volumes::{PersistentVolume, PersistentVolumeClaim},
    },
};

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// How often to look again for a kind that the cluster does not serve, or that we may not read.
const ABSENT_RETRY_AFTER: Duration = Duration::from_mins(1);

/// The model, with what is needed to share it between watches, webhooks and the leader's loop.
pub struct Mirror {
    model: Mutex<Model>,
    /// Told of every change.
    pub changed: Notify,
    /// For each kind, how often it has been asked to be listed again.
    relists: watch::Sender<Map<&'static str, u64>>,
    listed: watch::Sender<Listed>,
}

/// For each kind, the relist that its last whole list answered, or why there is none.
type Listed = Map<String, Result<u64, WatchError>>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct WatchError {
    pub code: Option<u16>,
    pub message: String,
}

/// What to do when a first list fails.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Keep trying until it works.
    Operator,
    /// Give up, and say why.
    Observer,
}

impl Mirror {
    pub fn new(model: Model) -> Arc<Self> {
        let (relists, listed) = Default::default();
        Arc::new(Mirror {
            model: Mutex::new(model),
            changed: Notify::new(),
            relists,
            listed,
        })
    }

    /// The model, up to date. Never hold it across an `await`.
    pub fn lock(&self) -> MutexGuard<'_, Model> {
        let mut model = self.lock_unsettled();
        model.settle();
        if std::mem::take(&mut model.wants_relist) {
            self.request_relist(&["pods", "containerasks"]);
        }
        model
    }

    /// Starts the watches in `tasks`, and returns once the model is whole. Pods come last, since
    /// what a pod is to us depends on everything else.
    pub async fn load(
        self: &Arc<Self>,
        client: &Client,
        scope: Scope,
        tasks: &mut JoinSet<()>,
    ) -> Result<(), WatchError> {
        let mut start = Starter {
            mirror: self,
            client,
            tasks,
            kinds: 0,
        };
        start.watch_all::<DeserializeGuard<Queue>>(Need::Required);
        start.watch_all::<DeserializeGuard<ResourceType>>(Need::Required);
        start.watch_all::<Node>(Need::Required);
        start.watch_all::<PartialObjectMeta<Namespace>>(Need::Required);
        start.watch_all::<PersistentVolumeClaim>(Need::Optional);
        start.watch_all::<PersistentVolume>(Need::Optional);
        start.watch_all::<StorageClass>(Need::Optional);
        start.watch_all::<ResourceSlice>(Need::Optional);
        start.watch_all::<ResourceClaim>(Need::Optional);
        start.watch::<PartialObjectMeta<ConfigMap>>(
            Api::namespaced(client.clone(), "kube-system"),
            watch_named("cluster-autoscaler-status"),
            Need::Optional,
        );
        start.watch::<PartialObjectMeta<CustomResourceDefinition>>(
            Api::all(client.clone()),
            watch_named("nodepools.karpenter.sh"),
            Need::Optional,
        );
        self.listed(start.kinds, scope).await?;
        drop(self.lock());
        start.watch_all::<DeserializeGuard<ContainerAsk>>(Need::Required);
        start.watch_all::<Pod>(Need::Required);
        self.listed(start.kinds, scope).await
    }

    /// Returns once the model has every change that was made to `kinds`, named in the plural,
    /// before the call.
    pub async fn relist(&self, kinds: &[&'static str]) {
        self.request_relist(kinds);
        let wanted = self.relists.borrow().clone();
        let current = |listed: &Listed| {
            kinds.iter().all(|kind| {
                listed[*kind]
                    .as_ref()
                    .is_ok_and(|answered| *answered >= wanted[kind])
            })
        };
        drop(self.listed.subscribe().wait_for(current).await);
    }

    fn request_relist(&self, kinds: &[&'static str]) {
        self.relists.send_modify(|relists| {
            for kind in kinds {
                *relists.entry(kind).or_default() += 1;
            }
        });
    }

    async fn listed(&self, kinds: usize, scope: Scope) -> Result<(), WatchError> {
        let mut listed = self.listed.subscribe();
        let done = |listed: &Listed| {
            listed.len() >= kinds
                && (scope != Scope::Operator || listed.values().all(Result::is_ok))
        };
        let Ok(listed) = listed.wait_for(done).await else {
            return Ok(());
        };
        // A missing CRD says more than the lack of some right.
        let errors = listed
            .iter()
            .filter_map(|(kind, answered)| Some((kind, answered.as_ref().err()?)));
        errors
            .min_by_key(|(kind, error)| (error.code != Some(404), *kind))
            .map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    fn lock_unsettled(&self) -> MutexGuard<'_, Model> {
        // After a panic halfway through a change, the books cannot be trusted; a restart rebuilds
        // them.
        let mut model = self.model.lock().unwrap_or_else(|_| std::process::abort());
        model.core.set_time(super::now());
        model
    }

    /// Applies one kind's events for ever. After each list, whatever was not in it is deleted.
    async fn follow<K: Watched>(self: Arc<Self>, api: Api<K>, config: Config, need: Need) {
        let kind = K::plural(&()).into_owned();
        let (mut known, mut list) = (Map::<K::Key, u32>::default(), 0);
        let mut relists = self.relists.subscribe();
        let requested = |relists: &Map<&str, u64>| relists.get(kind.as_str()).copied().unwrap_or(0);
        let report = |answer| {
            self.listed
                .send_modify(|listed| drop(listed.insert(kind.clone(), answer)));
        };
        loop {
            let answering = requested(&relists.borrow());
            let mut events = std::pin::pin!(watcher::watcher(api.clone(), config.clone()));
            let mut whole = false;
            loop {
                let event = tokio::select! {
                    Some(event) = events.next() => event,
                    () = relists.wait_for(|relists| requested(relists) > answering).map(drop), if whole => break,
                };
                let watched = matches!(event, Ok(Event::Apply(_)));
                match event {
                    Ok(Event::Init) => list += 1,
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        known.insert(object.key(), list);
                        let model = &mut self.lock_unsettled();
                        if watched {
                            object.watched(model);
                        }
                        object.put(model);
                    }
                    Ok(Event::Delete(object)) => {
                        known.remove(&object.key());
                        K::delete(&object.key(), &mut self.lock_unsettled());
                    }
                    Ok(Event::InitDone) => {
                        known
                            .extract_if(|_, seen| *seen != list)
                            .for_each(|(key, _)| K::delete(&key, &mut self.lock_unsettled()));
                        K::listed(&mut self.lock_unsettled());
                        whole = true;
                        report(Ok(answering));
                    }
                    Err(error) => {
                        let error = WatchError::new(&kind, &error);
                        let absent =
                            need == Need::Optional && matches!(error.code, Some(403 | 404));
                        if !absent && error.code != Some(410) {
                            tracing::warn!(kind, %error, "watch failed");
                        }
                        if !whole {
                            report(if absent { Ok(answering) } else { Err(error) });
                        }
                        tokio::time::sleep(if absent {
                            ABSENT_RETRY_AFTER
                        } else {
                            RETRY_AFTER
                        })
                        .await;
                    }
                }
                self.changed.notify_one();
                tokio::task::coop::consume_budget().await;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

trait Watched:
    Tracked + Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static
{
}
impl<K: Tracked + Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static>
    Watched for K
{
}

struct Starter<'a> {
    mirror: &'a Arc<Mirror>,
    client: &'a Client,
    tasks: &'a mut JoinSet<()>,
    kinds: usize,
}

impl Starter<'_> {
    fn watch_all<K: Watched>(&mut self, need: Need) {
        self.watch::<K>(Api::all(self.client.clone()), watch_all(), need);
    }

    fn watch<K: Watched>(&mut self, api: Api<K>, config: Config, need: Need) {
        self.kinds += 1;
        self.tasks
            .spawn(self.mirror.clone().follow(api, config, need));
    }
}

impl WatchError {
    pub fn of_request(kind: &str, error: &kube::Error) -> Self {
        Self::worded(kind, status_code(error), describe(error))
    }

    fn new(kind: &str, error: &watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => Self::of_request(kind, error),
            watcher::Error::WatchError(status) => {
                Self::worded(kind, Some(status.code), status.message.clone())
            }
            other @ watcher::Error::NoResourceVersion => {
                Self::worded(kind, None, other.to_string())
            }
        }
    }

    fn worded(kind: &str, code: Option<u16>, message: String) -> Self {
        let message = match code {
            Some(404) => "yarnq's CRDs are not in this cluster; install its Helm chart".into(),
            Some(403) => {
                format!(
                    "you may not list {kind} in the whole cluster; ask for the ClusterRole yarnq-observer"
                )
            }
            _ => message,
        };
        WatchError { code, message }
    }
}
