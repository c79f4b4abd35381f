//! `yarnq release-all`. It needs nothing of the operator, which may be dead.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams},
};

use super::output::print;
use crate::{
    api::Pod,
    cluster::{NAME, describe, status_code, ungate},
};

const WRITERS: usize = 16;
/// The API server takes a moment to notice that the webhooks and the policy are gone.
const BETWEEN_PASSES: Duration = Duration::from_millis(500);
const PASSES: usize = 40;

pub async fn run(client: &Client) -> Result<()> {
    // The validating webhook goes first: alone, it would refuse every pod for lacking the gate.
    let params = DeleteParams::default();
    gone(
        Api::<ValidatingWebhookConfiguration>::all(client.clone())
            .delete(NAME, &params)
            .await,
    )?;
    gone(
        Api::<MutatingWebhookConfiguration>::all(client.clone())
            .delete(NAME, &params)
            .await,
    )?;
    gone(
        Api::<ValidatingAdmissionPolicyBinding>::all(client.clone())
            .delete(NAME, &params)
            .await,
    )?;
    let mut released = 0;
    let mut failure = None;
    for _ in 0..PASSES {
        tokio::time::sleep(BETWEEN_PASSES).await;
        let mut params = ListParams::default().fields("spec.nodeName=").limit(500);
        let mut found = false;
        loop {
            let page = Api::<Pod>::all(client.clone()).list(&params).await?;
            let gated = page
                .items
                .iter()
                .filter(|pod| pod.is_gated() && !pod.has_ended());
            for outcome in stream::iter(gated)
                .map(|pod| ungate(client, pod.namespace(), pod.name()))
                .buffer_unordered(WRITERS)
                .collect::<Vec<_>>()
                .await
            {
                found = true;
                released += usize::from(outcome.is_ok());
                failure = outcome.err().or(failure);
            }
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => break,
            }
        }
        if !found {
            return print(&format!(
                "Released {released} pods. yarnq gates no more until the chart is applied again (`helm upgrade`).\n"
            ));
        }
    }
    bail!(
        "released {released} pods, but some are still gated: {}",
        failure
            .as_ref()
            .map_or_else(|| "new ones keep coming".into(), describe)
    )
}

fn gone<T>(outcome: Result<T, kube::Error>) -> Result<(), kube::Error> {
    outcome
        .err()
        .filter(|error| status_code(error) != Some(404))
        .map_or(Ok(()), Err)
}
