//! The admission webhooks. They read the model and reserve nothing, so every replica serves them.
//!
//! The chart decides which requests come to which path. [`Hook`] lists the paths.

mod administer;
mod asks;
mod lookup;
mod pods;
mod review;
mod workloads;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use kube::Client;
use review::{Admitted, Refusal, Request};
use tokio::sync::mpsc::Sender;

use crate::{
    cluster::{Mirror, Model},
    scheduler::{self, Cause, PodRef, Reason},
};

/// An update carries two objects, each of which the API server holds to 3 MiB.
pub const MAX_BODY: usize = 8 << 20;
/// A create under this field manager is told, in a warning that starts with [`FORECAST`], whether
/// it would wait. That is how `yarnq why -f` answers with no right but the one to submit.
pub const FORECAST_MANAGER: &str = "yarnq-why";
pub const FORECAST: &str = "yarnq forecast: ";
/// Starts a warning on something that is accepted although it, or its pods, would be refused.
pub const WOULD_REFUSE: &str = "yarnq would refuse its pods now: ";
/// A queue that was applied just before its pod may not have reached our watch yet.
const QUEUE_GRACE: [Duration; 4] = [
    Duration::from_millis(10),
    Duration::from_millis(30),
    Duration::from_millis(60),
    Duration::from_millis(150),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hook {
    MutatePod,
    ValidatePod,
    /// Outside managed namespaces, for pods that are managed only if their driver is.
    MutateWorker,
    ValidateWorker,
    Resize,
    Administer,
    MutateWorkload,
    ValidateWorkload,
    MutateAsk,
    ValidateAsk,
}

impl Hook {
    pub const ALL: [(Hook, &str); 10] = [
        (Hook::MutatePod, "/mutate-pod"),
        (Hook::ValidatePod, "/validate-pod"),
        (Hook::MutateWorker, "/mutate-worker"),
        (Hook::ValidateWorker, "/validate-worker"),
        (Hook::Resize, "/validate-resize"),
        (Hook::Administer, "/validate-administration"),
        (Hook::MutateWorkload, "/mutate-workload"),
        (Hook::ValidateWorkload, "/validate-workload"),
        (Hook::MutateAsk, "/mutate-ask"),
        (Hook::ValidateAsk, "/validate-ask"),
    ];
}

/// Told of each request: its path, how long it took, and why it was refused, if it was.
pub type Observer = Box<dyn Fn(&'static str, Duration, Option<Cause>) + Send + Sync>;

/// Something to record in an Event.
pub struct Notice {
    pub pod: PodRef,
    pub reason: Reason,
}

pub struct Webhooks {
    mirror: Arc<Mirror>,
    lookup: lookup::Lookup,
    /// Warn of what would be refused or held, and let everything run.
    observe_only: bool,
    observer: Observer,
    /// For the driver of each refused worker: its submitter never sees the refusal itself.
    refused_workers: Sender<Notice>,
}

impl Webhooks {
    pub fn new(
        mirror: Arc<Mirror>,
        client: Client,
        observe_only: bool,
        observer: Observer,
        refused_workers: Sender<Notice>,
    ) -> Self {
        Webhooks {
            mirror,
            lookup: lookup::Lookup::new(client),
            observe_only,
            observer,
            refused_workers,
        }
    }

    pub fn router(self) -> Router {
        let routes = Hook::ALL
            .into_iter()
            .fold(Router::new(), |router, (hook, path)| {
                router.route(
                    path,
                    post(
                        async move |State(webhooks): State<Arc<Webhooks>>, body: Bytes| {
                            webhooks.respond(hook, path, &body).await
                        },
                    ),
                )
            });
        routes
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .with_state(Arc::new(self))
    }

    /// Answers one `AdmissionReview`, or says why `body` is not one.
    pub async fn answer(
        &self,
        hook: Hook,
        body: &[u8],
    ) -> Result<(Vec<u8>, Option<Cause>), serde_json::Error> {
        let request = Request::parse(body)?;
        let mut outcome = self.decide(hook, &request).await;
        for pause in QUEUE_GRACE {
            if matches!(&outcome, Err(Refusal::Never(reason)) if reason.cause == Cause::UnknownQueue)
            {
                tokio::time::sleep(pause).await;
                outcome = self.decide(hook, &request).await;
            }
        }
        let cause = if let Err(Refusal::Never(reason)) = &outcome {
            Some(reason.cause)
        } else {
            None
        };
        if self.observe_only && hook != Hook::Administer {
            outcome = outcome
                .or_else(|refusal| Ok(Admitted::warning(format!("{WOULD_REFUSE}{refusal}"))));
        }
        Ok((request.reply(outcome)?, cause))
    }

    fn admit(
        &self,
        model: &Model,
        request: &Request<'_>,
        workload: &scheduler::Request,
    ) -> Result<Admitted, Reason> {
        let caveat = model.core.admit(workload)?;
        let mut admitted = Admitted::warning(caveat.map(|caveat| caveat.to_string()));
        if self.observe_only || request.wants_forecast() {
            let reason = model.core.dry_run(workload).reason;
            if request.wants_forecast() || reason.cause != Cause::Starting {
                admitted.warnings.push(format!("{FORECAST}{reason}"));
            }
        }
        Ok(admitted)
    }

    async fn respond(&self, hook: Hook, path: &'static str, body: &[u8]) -> Response {
        let started = Instant::now();
        match self.answer(hook, body).await {
            Ok((reply, cause)) => {
                (self.observer)(path, started.elapsed(), cause);
                ([(CONTENT_TYPE, "application/json")], reply).into_response()
            }
            Err(error) => (
                StatusCode::BAD_REQUEST,
                format!("not an AdmissionReview: {error}"),
            )
                .into_response(),
        }
    }

    async fn decide(&self, hook: Hook, request: &Request<'_>) -> Result<Admitted, Refusal> {
        match hook {
            Hook::MutatePod | Hook::MutateWorker => {
                self.mutate_pod(request, hook == Hook::MutateWorker).await
            }
            Hook::ValidatePod | Hook::ValidateWorker => {
                self.validate_pod(request, hook == Hook::ValidateWorker)
                    .await
            }
            Hook::Resize => self.validate_resize(request),
            Hook::Administer => self.validate_administration(request).await,
            Hook::MutateWorkload => self.mutate_workload(request).await,
            Hook::ValidateWorkload => self.validate_workload(request).await,
            Hook::MutateAsk => self.mutate_ask(request).await,
            Hook::ValidateAsk => self.validate_ask(request),
        }
    }
}
