//! New ContainerAsks: placed and judged as a gang of pods would be.

use std::sync::Arc;

use kube::ResourceExt;

use super::{
    Webhooks,
    review::{Admitted, Refusal, Request},
};
use crate::{
    api::{ContainerAsk, from_time, keys, markers},
    cluster::now,
    queues::Submission,
    scheduler::{self, Cause},
};

/// Each slot takes the operator's memory as a pod does, but one small object makes thousands.
const SLOTS_PER_NAMESPACE: usize = 50_000;

impl Webhooks {
    pub(super) async fn mutate_ask(&self, request: &Request<'_>) -> Result<Admitted, Refusal> {
        let ask: ContainerAsk = request
            .object()
            .map_err(|reason| Cause::InvalidAsk.because(reason.message))?;
        self.lookup
            .ensure_namespace(&self.mirror, &request.namespace)
            .await?;
        let model = self.mirror.lock();
        let who = model.person(&request.user(), [&ask.metadata]);
        let labels = markers::to_labels(ask.labels());
        let name = ask.name_any();
        let named = ask
            .spec
            .queue
            .as_deref()
            .or(markers::label(&ask.metadata, keys::QUEUE));
        let queue = model.core.tree().place(&Submission {
            app: &name,
            labels: &labels,
            ..model.submission(&request.namespace, &who, named)
        })?;
        let mut stamp = markers::identity_record(&who);
        stamp.extend([
            (keys::ASSIGNED_QUEUE, queue.path.to_string()),
            (keys::SUBMITTED, from_time(now()).to_string()),
        ]);
        let mut admitted = Admitted::default();
        admitted.annotate(&ask.metadata, |key| key.starts_with(keys::PREFIX), &stamp);
        Ok(admitted)
    }

    pub(super) fn validate_ask(&self, request: &Request<'_>) -> Result<Admitted, Refusal> {
        let ask: ContainerAsk = request.object()?;
        let model = self.mirror.lock();
        let Some(queue) = markers::annotation(&ask.metadata, keys::ASSIGNED_QUEUE) else {
            return Ok(Admitted::default());
        };
        let who = Arc::new(markers::recorded_identity(&ask.metadata).unwrap_or_default());
        let spec = ask
            .to_core(queue.into(), who, model.core.types())
            .map_err(|error| Cause::InvalidAsk.because(format!("{error}.")))?;
        let open = model.open_slots(&request.namespace);
        if open + spec.count > SLOTS_PER_NAMESPACE {
            return Err(Cause::InvalidAsk.because(format!(
                "the open asks of a namespace may have {SLOTS_PER_NAMESPACE} slots in all, and those of {} have {open}. Delete some, or lower spec.count.",
                request.namespace
            )).into());
        }
        let reworded = |text: String| {
            text.replace("this pod", "each slot")
                .replace(" pods, which", " slots, which")
        };
        match self.admit(&model, request, &scheduler::Request::of_ask(&spec)) {
            Ok(admitted) => Ok(Admitted {
                warnings: admitted.warnings.into_iter().map(reworded).collect(),
                ..admitted
            }),
            Err(reason) => Err(reason.cause.because(reworded(reason.message)).into()),
        }
    }
}
