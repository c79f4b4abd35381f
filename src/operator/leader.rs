//! Leading and following, and the loops that run for as long as a term lasts.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use kube::Client;
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, sleep},
};

use super::{Options, actions, auto_queues, events, metrics::Metrics, observing, reasons, status};
use crate::cluster::{
    Mirror, describe,
    lease::{Elector, Term},
    saved_nodes,
};

/// The least time between two writes that are not releases, and the most that one gives way to
/// releases.
const SLOW_WRITE_GAP: Duration = Duration::from_millis(10);
const SLOW_WRITE_PATIENCE: Duration = Duration::from_millis(500);

const RETRIERS: usize = 8;

#[derive(Clone)]
pub(super) struct Context {
    pub client: Client,
    pub mirror: Arc<Mirror>,
    pub metrics: Arc<Metrics>,
    pub options: Options,
}

/// One term's shared state.
pub(super) struct Leader {
    pub context: Context,
    pub epoch: i32,
    /// Writes for releases that are decided and have yet to be tried.
    pub releasing: AtomicUsize,
    /// Turns for releases that have failed before.
    pub retriers: Semaphore,
    pub attempts: Attempts,
    pub events: events::Allowance,
}

/// Attempts to write a release that are under way.
#[derive(Default)]
pub(super) struct Attempts(Mutex<watch::Sender<()>>);

impl Attempts {
    /// The attempt lasts until this is dropped.
    pub fn begin(&self) -> watch::Receiver<()> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .subscribe()
    }

    /// Waits for those that began before the call, and holds up no later one.
    pub async fn drain(&self) {
        let earlier = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        earlier.closed().await;
    }
}

impl std::ops::Deref for Leader {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Leader {
    /// Waits for the turn of a write that must never delay a release.
    pub async fn give_way(&self) {
        let started = Instant::now();
        sleep(SLOW_WRITE_GAP).await;
        while self.releasing.load(Ordering::Relaxed) > 0 && started.elapsed() < SLOW_WRITE_PATIENCE
        {
            sleep(SLOW_WRITE_GAP * 5).await;
        }
    }
}

impl Context {
    /// Leads whenever it can, for ever. `held` is a term that began before the model was loaded.
    pub async fn campaign(&self, elector: &Elector, mut held: Option<Term>) {
        loop {
            let current = held.is_some();
            let mut term = if let Some(term) = held.take() {
                term
            } else {
                tokio::select! {
                    term = elector.acquire() => term,
                    () = self.follow() => return,
                }
            };
            let epoch = term.epoch;
            let fence = elector.fence(term.epoch);
            let leading = async {
                if !current {
                    fence.raise().await;
                    self.catch_up(epoch).await;
                }
                tracing::info!(epoch, "leading");
                tokio::join!(self.lead(epoch), fence.maintain());
            };
            tokio::select! {
                // First, so that a process waking from a pause sees that its term is over before it
                // does anything.
                biased;
                () = elector.hold(&mut term) => tracing::warn!(epoch, "lost the lease"),
                () = leading => return,
            }
            self.metrics.set_leader(false);
            self.mirror.lock().core.step_down();
        }
    }

    pub async fn hand_over(&self, elector: &Elector) {
        if self.metrics.is_leader() {
            self.metrics.set_leader(false);
            let memory = self.mirror.lock().core.nodes().memory();
            drop(
                tokio::time::timeout(
                    Duration::from_secs(1),
                    saved_nodes::save(&self.client, &self.options.namespace, &memory),
                )
                .await,
            );
        }
        elector.resign().await;
    }

    /// A follower decides nothing, but its nodes must be forgotten on time too.
    async fn follow(&self) {
        loop {
            self.mirror.lock().core.advance(0);
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn lead(&self, epoch: i32) {
        self.mirror.lock().core.lead();
        self.metrics.set_leader(true);
        let leader = Leader {
            context: self.clone(),
            epoch,
            releasing: AtomicUsize::new(0),
            retriers: Semaphore::new(RETRIERS),
            attempts: Attempts::default(),
            events: events::Allowance::default(),
        };
        tokio::join!(
            actions::run(&leader),
            status::write_queues(&leader),
            status::write_asks(&leader),
            status::write_resource_types(&leader),
            async {
                if self.options.observe {
                    observing::lift_gates(&leader).await;
                } else {
                    reasons::run(&leader).await;
                }
            },
            auto_queues::run(&leader),
            self.save_nodes(),
        );
    }

    async fn save_nodes(&self) {
        let mut saved = saved_nodes::load(&self.client, &self.options.namespace)
            .await
            .unwrap_or_default();
        let mut version = None;
        loop {
            let (changed, count) = {
                let model = self.mirror.lock();
                let nodes = model.core.nodes();
                (
                    (version != Some(nodes.memory_version))
                        .then(|| (nodes.memory_version, nodes.memory())),
                    nodes.usable.len(),
                )
            };
            if let Some((latest, memory)) = changed {
                let written = if memory == saved {
                    Ok(())
                } else {
                    saved_nodes::save(&self.client, &self.options.namespace, &memory).await
                };
                match written {
                    Ok(()) => (version, saved) = (Some(latest), memory),
                    Err(error) => tracing::warn!(error = describe(&error), "cannot save the nodes"),
                }
            }
            // The object grows with the cluster, so a large one writes it less often.
            sleep(Duration::from_millis(250 + 5 * count as u64)).await;
        }
    }
}
