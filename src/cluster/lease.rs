//! Leader election on a Lease. Each term has an epoch, the Lease's `leaseTransitions`, for the
//! [`Fence`].

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{NAME, PatchKind, describe, fence::Fence, patch};

/// How long others wait after the last renewal that they saw.
const DURATION: Duration = Duration::from_secs(12);
/// How long a leader acts on one renewal. The difference from `DURATION` covers a write in flight.
const VALIDITY: Duration = Duration::from_secs(9);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(400);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Elector {
    client: Client,
    namespace: String,
    api: Api<Lease>,
    identity: String,
}

pub struct Term {
    pub epoch: i32,
    lease: Lease,
    renewed: Instant,
}

impl Elector {
    pub fn new(client: &Client, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        let identity = format!("{host}_{}_{}", std::process::id(), super::now().0);
        Elector {
            client: client.clone(),
            namespace: namespace.into(),
            api: Api::namespaced(client.clone(), namespace),
            identity,
        }
    }

    /// Returns when this replica leads.
    pub async fn acquire(&self) -> Term {
        // Expiry is judged by our own clock, from when we last saw the Lease change.
        let mut seen = (None, Instant::now());
        loop {
            match timeout(REQUEST_TIMEOUT, self.try_acquire(&mut seen)).await {
                Ok(Ok(Some(term))) => return term,
                Ok(Err(error)) => {
                    tracing::debug!(error = describe(&error), "cannot take the lease");
                }
                Ok(Ok(None)) | Err(_) => {}
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Takes the Lease if nobody holds it, and then waits for the fence.
    pub async fn acquire_if_free(&self) -> Option<Term> {
        let mut term = timeout(
            REQUEST_TIMEOUT,
            self.try_acquire(&mut (None, Instant::now())),
        )
        .await
        .ok()?
        .ok()??;
        let fence = self.fence(term.epoch);
        tokio::select! {
            biased;
            () = self.hold(&mut term) => None,
            () = fence.raise() => Some(term),
        }
    }

    /// Does `work`, and returns the term too if it has lasted.
    pub async fn holding<T>(
        &self,
        mut term: Option<Term>,
        work: impl Future<Output = T>,
    ) -> (T, Option<Term>) {
        let mut work = std::pin::pin!(work);
        if let Some(held) = &mut term {
            tokio::select! {
                output = &mut work => return (output, term),
                () = self.hold(held) => {}
            }
        }
        (work.await, None)
    }

    /// Returns when the term is over.
    pub async fn hold(&self, term: &mut Term) {
        let mut pause = RENEW_EVERY;
        loop {
            let deadline = term.renewed + VALIDITY;
            let attempt = async {
                sleep(pause).await;
                timeout(REQUEST_TIMEOUT, self.renew(term)).await
            };
            pause = match timeout_at(deadline, attempt).await {
                Ok(Ok(Ok(true))) => RENEW_EVERY,
                Ok(Ok(Ok(false))) | Err(_) => return,
                Ok(_) => POLL_EVERY,
            };
        }
    }

    /// Lets another replica take over at once.
    pub async fn resign(&self) {
        let give_up = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "remove", "path": "/spec/holderIdentity"},
        ]);
        let path = format!("{}/{NAME}", self.api.resource_url());
        drop(
            timeout(
                REQUEST_TIMEOUT,
                patch(&self.client, &path, PatchKind::Json, &give_up),
            )
            .await,
        );
    }

    pub fn fence(&self, epoch: i32) -> Fence<'_> {
        Fence {
            client: &self.client,
            namespace: &self.namespace,
            epoch,
        }
    }

    async fn try_acquire(
        &self,
        seen: &mut (Option<String>, Instant),
    ) -> Result<Option<Term>, kube::Error> {
        let found = self.api.get_opt(NAME).await?;
        let mut lease = found.unwrap_or_else(|| Lease {
            metadata: ObjectMeta {
                name: Some(NAME.into()),
                ..ObjectMeta::default()
            },
            spec: None,
        });
        if lease.metadata.resource_version != seen.0 {
            *seen = (lease.metadata.resource_version.clone(), Instant::now());
        }
        let spec = lease.spec.take().unwrap_or_default();
        if spec
            .holder_identity
            .is_some_and(|holder| !holder.is_empty() && holder != self.identity)
            && seen.1.elapsed() < DURATION
        {
            return Ok(None);
        }
        // A Lease made anew starts from the time, so that it does not repeat the epochs of one that
        // was deleted.
        let first = || i32::try_from(Timestamp::now().as_second() % 1_000_000_000).unwrap_or(0);
        let epoch = spec
            .lease_transitions
            .map_or_else(first, |last| last.wrapping_add(1).max(0));
        let renewed = Instant::now();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: DURATION.as_secs().try_into().ok(),
            acquire_time: Some(MicroTime(Timestamp::now())),
            renew_time: Some(MicroTime(Timestamp::now())),
            lease_transitions: Some(epoch),
            ..LeaseSpec::default()
        });
        let lease = match lease.metadata.resource_version {
            Some(_) => {
                self.api
                    .replace(NAME, &PostParams::default(), &lease)
                    .await?
            }
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        Ok(Some(Term {
            epoch,
            lease,
            renewed,
        }))
    }

    /// Returns whether the Lease is still ours.
    async fn renew(&self, term: &mut Term) -> Result<bool, kube::Error> {
        let started = Instant::now();
        let mut lease = term.lease.clone();
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        let error = match self.api.replace(NAME, &PostParams::default(), &lease).await {
            Ok(lease) => {
                (term.lease, term.renewed) = (lease, started);
                return Ok(true);
            }
            Err(error) => error,
        };
        // The Lease may only have been annotated, or our last renewal may have landed unseen.
        let ours = |lease: &Lease| {
            lease.spec.as_ref().is_some_and(|spec| {
                spec.holder_identity.as_ref() == Some(&self.identity)
                    && spec.lease_transitions == Some(term.epoch)
            })
        };
        let Some(current) = self.api.get_opt(NAME).await?.filter(ours) else {
            return Ok(false);
        };
        term.lease = current;
        Err(error)
    }
}
