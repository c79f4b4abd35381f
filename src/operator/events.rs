//! Events on pods.

use std::{sync::Mutex, time::Duration};

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use kube::{Api, api::PostParams};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::leader::Context;
use crate::{
    Map,
    api::uid_of,
    cluster::{NAME, describe},
    scheduler::{Cause, PodRef, Reason},
    webhook::Notice,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// A driver asks again for its refused workers every second, without end.
const REPEAT_REFUSAL_AFTER: Duration = Duration::from_mins(10);
/// Events about waiting pods: how many at once, and how often one more is earned.
const EVENT_BURST: u32 = 50;
const EVENT_EVERY: Duration = Duration::from_millis(200);

/// When the allowance of Events will be whole again.
#[derive(Default)]
pub(super) struct Allowance(Mutex<Option<Instant>>);

impl Allowance {
    pub fn allow(&self) -> bool {
        let (Ok(mut whole_at), now) = (self.0.lock(), Instant::now()) else {
            return false;
        };
        let next = whole_at.map_or(now, |whole_at| whole_at.max(now)) + EVENT_EVERY;
        let allowed = next <= now + EVENT_EVERY * EVENT_BURST;
        *whole_at = if allowed { Some(next) } else { *whole_at };
        allowed
    }
}

impl Context {
    /// Tells drivers of their refused workers, for ever. Any replica may have refused one, so each
    /// does this.
    pub async fn report_refused_workers(self, mut notices: mpsc::Receiver<Notice>) {
        let mut reported = Map::<_, Instant>::default();
        while let Some(Notice { pod, reason }) = notices.recv().await {
            reported.retain(|_, at| at.elapsed() < REPEAT_REFUSAL_AFTER);
            if let std::collections::hash_map::Entry::Vacant(entry) =
                reported.entry((pod.uid, reason.cause))
            {
                entry.insert(Instant::now());
                self.report(&pod, &reason).await;
                sleep(EVENT_EVERY).await;
            }
        }
    }

    /// Records an Event on a pod. One that is lost is not missed enough to retry.
    pub async fn report(&self, pod: &PodRef, reason: &Reason) {
        let now = Some(Time(Timestamp::now()));
        let namespace = Some(pod.namespace.to_string());
        let expected = reason.cause.is_passing() || reason.cause == Cause::WouldPreempt;
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{NAME}-")),
                namespace: namespace.clone(),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Pod".into()),
                name: Some(pod.name.to_string()),
                namespace,
                uid: Some(uid_of(pod.uid)),
                ..ObjectReference::default()
            },
            reason: Some(reason.cause.to_string()),
            message: Some(reason.message.chars().take(1024).collect()),
            type_: Some(if expected { "Normal" } else { "Warning" }.into()),
            source: Some(EventSource {
                component: Some(NAME.into()),
                host: None,
            }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        };
        let events = Api::<Event>::namespaced(self.client.clone(), &pod.namespace);
        if let Ok(Err(error)) = timeout(
            REQUEST_TIMEOUT,
            events.create(&PostParams::default(), &event),
        )
        .await
        {
            tracing::debug!(error = describe(&error), "cannot record an event");
        }
    }
}
