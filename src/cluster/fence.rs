//! The fence that makes a deposed leader's releases fail.
//!
//! Releases carry their leader's epoch. The chart's admission policy lets one through only if a
//! Role, which each new leader rewrites, allows that epoch. The Lease as a parameter of the policy
//! would be plainer, but an API server stops following a built-in parameter for good once its
//! binding has been deleted, as an uninstall does.

use std::time::Duration;

use k8s_openapi::api::{coordination::v1::Lease, rbac::v1::Role};
use kube::{Api, Client};
use serde_json::json;
use tokio::time::sleep;

use super::{NAME, PatchKind, describe, patch, saved_nodes, status_code, within};
use crate::api::keys;

const ROLE: &str = "yarnq-epoch";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const CHECK_EVERY: Duration = Duration::from_secs(5);

/// Drop its futures when the term ends.
pub struct Fence<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub epoch: i32,
}

impl Fence<'_> {
    /// Returns once the API server allows this epoch, and so refuses earlier ones.
    pub async fn raise(&self) {
        let path = format!(
            "/api/v1/namespaces/{}/configmaps/{}?dryRun=All",
            self.namespace,
            saved_nodes::NAME
        );
        let probe = json!({"metadata": {"annotations": {keys::EPOCH: self.epoch.to_string()}}});
        for attempt in 1_u32..=u32::MAX {
            let outcome = async {
                self.write()
                    .await
                    .and(patch(self.client, &path, PatchKind::Merge, &probe).await)
            };
            match outcome.await {
                Err(error) if attempt.is_multiple_of(100) => {
                    tracing::warn!(error = describe(&error), "cannot raise the fence");
                }
                Err(error) if status_code(&error) != Some(404) => {}
                _ => return,
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Puts the Role right whenever something, such as a restored backup, has changed it.
    pub async fn maintain(&self) {
        loop {
            sleep(CHECK_EVERY).await;
            if let Err(error) = self.write().await {
                tracing::warn!(error = describe(&error), "cannot check the fence");
            }
        }
    }

    /// Never returns once the term is over.
    async fn write(&self) -> Result<(), kube::Error> {
        let roles = Api::<Role>::namespaced(self.client.clone(), self.namespace);
        let role = within(REQUEST_TIMEOUT, roles.get(ROLE)).await?;
        let rules = json!([{"apiGroups": ["yarnq.io"], "resources": ["epochs"], "resourceNames": [self.epoch.to_string()], "verbs": ["use"]}]);
        if json!(role.rules) == rules {
            return Ok(());
        }
        // The change may be a successor's, if the Lease was taken from us and we have yet to
        // notice.
        let leases = Api::<Lease>::namespaced(self.client.clone(), self.namespace);
        let lease = within(REQUEST_TIMEOUT, leases.get_opt(NAME)).await?;
        if lease.and_then(|lease| lease.spec?.lease_transitions) != Some(self.epoch) {
            return std::future::pending().await;
        }
        // At the version that was read, so that a write that was held up cannot land after a
        // successor's.
        let body = json!({"metadata": {"resourceVersion": role.metadata.resource_version}, "rules": rules});
        patch(
            self.client,
            &format!("{}/{ROLE}", roles.resource_url()),
            PatchKind::Merge,
            &body,
        )
        .await
    }
}
