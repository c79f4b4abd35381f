//! Creates the Queue object for a pod that was placed under an `autoCreate` parent, keeps it in
//! step with the template, and removes it when it has been empty for a while. The webhook creates
//! nothing, so a dry run does not.

use std::time::Duration;

use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};
use tokio::time::{sleep, timeout};

use super::leader::Leader;
use crate::{
    Map, Name,
    api::{Queue, QueueSpec, keys},
    cluster::{Model, describe, status_code},
    queues::{Standing, path},
    time::Time,
};

const BETWEEN_ROUNDS: Duration = Duration::from_millis(200);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

enum Change {
    Create(Queue),
    Update(Queue),
    Remove(Queue),
}

pub(super) async fn run(leader: &Leader) {
    let api = Api::<Queue>::all(leader.client.clone());
    let post = PostParams::default();
    let mut idle_since = Map::default();
    loop {
        let (changes, queues) = {
            let model = leader.mirror.lock();
            (changes(&model, &mut idle_since), model.queues.len())
        };
        for change in changes {
            let request = async {
                match &change {
                    Change::Create(queue) => api.create(&post, queue).await.map(drop),
                    Change::Update(queue) => {
                        api.replace(&queue.name_any(), &post, queue).await.map(drop)
                    }
                    Change::Remove(queue) => {
                        let unchanged = Preconditions {
                            resource_version: queue.resource_version(),
                            uid: queue.uid(),
                        };
                        api.delete(
                            &queue.name_any(),
                            &DeleteParams::default().preconditions(unchanged),
                        )
                        .await
                        .map(drop)
                    }
                }
            };
            if let Ok(Err(error)) = timeout(REQUEST_TIMEOUT, request).await
                && !matches!(status_code(&error), Some(404 | 409))
            {
                tracing::warn!(
                    error = describe(&error),
                    "cannot keep an auto-created queue"
                );
            }
        }
        sleep(BETWEEN_ROUNDS + Duration::from_micros(200 * queues as u64)).await;
    }
}

fn changes(model: &Model, idle_since: &mut Map<Name, Time>) -> Vec<Change> {
    let spec_under = |parent: &str| {
        let template = model
            .queues
            .get(parent)?
            .spec
            .auto_create
            .as_ref()?
            .template
            .clone();
        Some(QueueSpec {
            settings: template.unwrap_or_default(),
            ..QueueSpec::default()
        })
    };
    let now = model.core.now();
    let mut changes = Vec::new();
    let mut created = Map::<Name, usize>::default();
    let mut still_idle = Map::default();
    for (_, usage) in model.core.usages().iter() {
        let queue = &usage.queue;
        let apps = usage.apps;
        let Some(parent) = &queue.parent else {
            continue;
        };
        let ours = model
            .queues
            .get(&queue.path)
            .map(Box::as_ref)
            .filter(|object| object.labels().contains_key(keys::AUTO_CREATED));
        match (&parent.spec.auto_create, ours) {
            (Some(settings), None) if queue.standing == Standing::AutoCreatable && apps > 0 => {
                let count = created
                    .entry(parent.path.clone())
                    .or_insert(parent.children.len());
                *count += 1;
                let mut object =
                    Queue::new(&queue.path, spec_under(&parent.path).unwrap_or_default());
                object
                    .labels_mut()
                    .insert(keys::AUTO_CREATED.into(), "true".into());
                if *count <= settings.max_queues {
                    changes.push(Change::Create(object));
                }
            }
            (settings, Some(object)) => {
                let since = (apps == 0 && queue.is_leaf())
                    .then(|| idle_since.get(&queue.path).copied().unwrap_or(now));
                still_idle.extend(since.map(|since| (queue.path.clone(), since)));
                let spec = path::parent(&queue.path)
                    .and_then(spec_under)
                    .filter(|spec| *spec != object.spec);
                if since.is_some_and(|since| {
                    settings
                        .as_ref()
                        .is_none_or(|settings| since + settings.remove_after <= now)
                }) {
                    changes.push(Change::Remove(object.clone()));
                } else if let Some(spec) = spec {
                    changes.push(Change::Update(Queue {
                        spec,
                        ..object.clone()
                    }));
                }
            }
            _ => {}
        }
    }
    *idle_since = still_idle;
    changes
}
