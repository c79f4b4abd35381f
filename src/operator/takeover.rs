//! A new leader must have seen all that the last one did before it decides anything.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::{actions::pod_path, leader::Context};
use crate::{
    api::keys,
    cluster::{PatchKind, describe, patch},
};

/// A watch that lags by more than this may be dead.
const ECHO_TIMEOUT: Duration = Duration::from_secs(3);

impl Context {
    /// Call it once the fence is up. Listing every pod takes seconds in a large cluster, so that is
    /// the last resort.
    pub(super) async fn catch_up(&self, epoch: i32) {
        let pods = async {
            if timeout(ECHO_TIMEOUT, self.echo(epoch)).await != Ok(true) {
                self.mirror.relist(&["pods"]).await;
            }
        };
        tokio::join!(
            pods,
            self.mirror
                .relist(&["queues", "resourcetypes", "containerasks"])
        );
    }

    /// Marks one managed pod, and returns true when the watch shows that. Watches keep order, so by
    /// then it has shown every earlier change to any pod.
    async fn echo(&self, epoch: i32) -> bool {
        let chosen = {
            let model = self.mirror.lock();
            let managed = model.core.pods().find(|(_, pod)| pod.app.is_some());
            managed.map(|(_, pod)| pod.reference())
        };
        let Some(pod) = chosen else { return false };
        let shown = self.mirror.lock().expect_echo(pod.uid, epoch);
        let body = json!({"metadata": {"annotations": {keys::TAKEOVER: epoch.to_string()}}});
        if let Err(error) = patch(&self.client, &pod_path(&pod), PatchKind::Merge, &body).await {
            tracing::info!(
                error = describe(&error),
                "cannot mark a pod, so listing them all"
            );
            return false;
        }
        shown.await.is_ok()
    }
}
