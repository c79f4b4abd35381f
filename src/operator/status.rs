//! The status of our three kinds. Each is written only when it differs from what the watch last
//! showed.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time},
    jiff::Timestamp,
};
use kube::Resource;
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use super::leader::Leader;
use crate::{
    Name,
    api::{
        AskPhase, ContainerAsk, ContainerAskStatus, Queue, QueueStatus, ResourceType,
        ResourceTypeStatus,
    },
    cluster::{Model, PatchKind, describe, patch, status_code},
    queues::{Standing, path},
    report::status_of,
    resources::Resource as ResourceName,
    scheduler::Finding,
};

const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);
/// A grant is not safe from a restart until it is in the ask's status.
const BETWEEN_ASK_ROUNDS: Duration = Duration::from_millis(100);

pub(super) async fn write_queues(leader: &Leader) {
    let mut due: BTreeSet<Name> = leader.mirror.lock().queues.keys().cloned().collect();
    loop {
        due.extend(leader.mirror.lock().core.take_changed_queues());
        for name in std::mem::take(&mut due) {
            tokio::task::yield_now().await;
            if queue_status(&leader.mirror.lock(), &name).is_none() {
                continue;
            }
            leader.give_way().await;
            let Some((metadata, status)) = queue_status(&leader.mirror.lock(), &name) else {
                continue;
            };
            // Once the status shows a generation, no release under an older one may follow.
            if is_edited(&leader.mirror.lock(), &name) {
                leader.attempts.drain().await;
            }
            if !write::<Queue>(leader, &metadata, &status).await {
                due.insert(name);
            }
        }
        sleep(BETWEEN_ROUNDS).await;
    }
}

pub(super) async fn write_asks(leader: &Leader) {
    let mut written_at = None;
    loop {
        let version = Some(leader.mirror.lock().core.version());
        let mut keys = Vec::new();
        if version != written_at {
            keys.extend(leader.mirror.lock().asks.keys().cloned());
        }
        written_at = version;
        let mut slots = 0;
        for key in &keys {
            tokio::task::yield_now().await;
            let status = {
                let model = leader.mirror.lock();
                slots += model
                    .asks
                    .get(key)
                    .map_or(0, |ask| ask.spec.count.unsigned_abs());
                ask_status(&model, key)
            };
            if let Some((metadata, status)) = status {
                write::<ContainerAsk>(leader, &metadata, &status).await;
                written_at = None;
            }
        }
        sleep(BETWEEN_ASK_ROUNDS + Duration::from_micros(200) * slots).await;
    }
}

pub(super) async fn write_resource_types(leader: &Leader) {
    loop {
        let names = Vec::from_iter(leader.mirror.lock().resource_types.keys().cloned());
        for name in names {
            let status = resource_type_status(&leader.mirror.lock(), &name);
            if let Some((metadata, status)) = status {
                leader.give_way().await;
                write::<ResourceType>(leader, &metadata, &status).await;
            }
        }
        sleep(BETWEEN_ROUNDS * 2).await;
    }
}

/// Replaces the whole status. Returns whether that is done with.
async fn write<K: Resource<DynamicType = ()>>(
    leader: &Leader,
    metadata: &ObjectMeta,
    status: &impl Serialize,
) -> bool {
    let path = format!(
        "{}/{}/status",
        K::url_path(&(), metadata.namespace.as_deref()),
        metadata.name.as_deref().unwrap_or_default()
    );
    let body = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": metadata.resource_version},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let Err(error) = patch(&leader.client, &path, PatchKind::Json, &body).await else {
        return true;
    };
    if !matches!(status_code(&error), Some(404 | 409)) {
        leader.metrics.write_failed();
        tracing::warn!(path, error = describe(&error), "cannot write a status");
    }
    false
}

fn is_edited(model: &Model, name: &str) -> bool {
    let Some(queue) = model.queues.get(name) else {
        return false;
    };
    let status = queue.status.as_ref();
    let ready = status.and_then(|status| status.conditions.first());
    ready.is_none_or(|ready| ready.observed_generation != queue.metadata.generation)
}

/// `None` if the object already has the right one.
fn queue_status(model: &Model, name: &str) -> Option<(ObjectMeta, QueueStatus)> {
    let object = model.queues.get(name)?;
    let view = model.core.queue_view(name)?;
    let before = object
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let condition = |kind, holds, reason, message: &str| {
        condition(before, &object.metadata, kind, holds, reason, message)
    };
    let sound = view.queue.standing == Standing::Sound;
    let (blocking, others) = view
        .findings
        .split_at(usize::from(!sound).min(view.findings.len()));
    let ready = blocking.first().map_or_else(
        || condition("Ready", true, "Ready", ""),
        |finding| condition("Ready", false, finding.kind, &finding.message),
    );
    let mut conditions = vec![ready];
    for Finding { kind, message } in others {
        conditions.push(condition(kind, true, kind, message));
    }
    let status = QueueStatus {
        conditions,
        ..status_of(&view)
    };
    (object.status.as_ref() != Some(&status)).then(|| (object.metadata.clone(), status))
}

fn ask_status(model: &Model, key: &(Name, Name)) -> Option<(ObjectMeta, ContainerAskStatus)> {
    let object = model.asks.get(key)?;
    let ask = model.core.ask_named(&key.0, &key.1)?;
    let mut status = ContainerAskStatus::from(model.core.ask_state(ask));
    let (reason, message) = match (model.core.explain_ask(ask), status.phase) {
        (Some(why), _) => (why.reason.cause.to_string(), why.reason.message),
        (None, AskPhase::Released) => ("Released".into(), "Every slot has gone back.".into()),
        (None, _) => ("Granted".into(), String::new()),
    };
    let before = object
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    status.conditions = vec![condition(
        before,
        &object.metadata,
        "Granted",
        status.phase == AskPhase::Granted,
        &reason,
        &message,
    )];
    (object.status.as_ref() != Some(&status)).then(|| (object.metadata.clone(), status))
}

fn resource_type_status(model: &Model, name: &str) -> Option<(ObjectMeta, ResourceTypeStatus)> {
    let object = model.resource_types.get(name)?;
    let nodes = model.core.nodes();
    let resource = ResourceName::from(object.spec.resource.as_str());
    let spelled = |amount| Some(resource.spell(amount));
    let one = [(resource.clone(), 1)].into_iter().collect();
    let partitions = nodes.partitions.iter();
    let mut total = 0_u64;
    let mut largest = 0;
    let mut having = 0;
    for partition in partitions {
        let real = partition.registered.clone().without(&nodes.potential);
        total = total.saturating_add(partition.totals.live.get(&resource));
        largest = largest.max(nodes.size.largest(&resource, &partition.registered));
        having += nodes.size.holding(&one, &real).count();
    }
    let problem = match (object.spec.to_core(), model.core.types().of(&resource)) {
        (Err(error), _) => Some(error.to_string()),
        (_, Some((first, _))) if first != name => {
            Some(format!("ResourceType {first} has the same resource"))
        }
        _ => None,
    };
    let status = ResourceTypeStatus {
        total: spelled(total),
        used: spelled(model.core.usages().used_in(path::ROOT).get(&resource)),
        largest_node: spelled(largest),
        nodes: having.try_into().ok(),
        problem,
    };
    (object.status.as_ref() != Some(&status)).then(|| (object.metadata.clone(), status))
}

fn condition(
    before: &[Condition],
    metadata: &ObjectMeta,
    kind: &str,
    holds: bool,
    reason: &str,
    message: &str,
) -> Condition {
    let status = if holds { "True" } else { "False" };
    let since = before
        .iter()
        .find(|old| old.type_ == kind && old.status == status)
        .map(|old| old.last_transition_time.clone());
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: metadata.generation,
        last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
    }
}
