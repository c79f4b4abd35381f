//! While only observing, pods that were gated before must not be left to wait behind those that no
//! longer are.

use std::time::Duration;

use tokio::time::sleep;

use super::leader::Leader;
use crate::cluster::{describe, ungate};

const BETWEEN_SWEEPS: Duration = Duration::from_secs(1);

pub(super) async fn lift_gates(leader: &Leader) {
    loop {
        let waiting: Vec<_> = {
            let model = leader.mirror.lock();
            model
                .notes
                .keys()
                .filter_map(|id| Some(model.core.find_pod(*id)?.reference()))
                .collect()
        };
        for pod in waiting {
            if let Err(error) = ungate(&leader.client, &pod.namespace, &pod.name).await {
                tracing::warn!(%pod.namespace, %pod.name, error = describe(&error), "cannot lift a gate");
            }
        }
        sleep(BETWEEN_SWEEPS).await;
    }
}
