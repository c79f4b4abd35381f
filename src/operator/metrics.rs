//! Prometheus metrics. Labels come from closed sets or from administrators, never from tenants:
//! auto-created queues, whose names may be people's, count only in their parents.

use std::time::Duration;

use kube::ResourceExt;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    api::keys,
    cluster::Mirror,
    nodes::{Node, Presence},
    resources::{Ratio, Resource},
    scheduler::Cause,
};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, std::sync::atomic::AtomicU64>>;

pub(super) struct Metrics {
    registry: Registry,
    leader: Gauge,
    waits: Histogram,
    refusals: Family<Labels, Counter>,
    evictions: Family<Labels, Counter>,
    notices: Family<Labels, Counter>,
    write_failures: Counter,
    webhooks: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Metrics {
            registry: Registry::with_prefix("yarnq"),
            leader: Gauge::default(),
            waits: Histogram::new(exponential_buckets(0.01, 4.0, 12)),
            refusals: Family::default(),
            evictions: Family::default(),
            notices: Family::default(),
            write_failures: Counter::default(),
            webhooks: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_025, 2.0, 18))
            }),
        };
        let registry = &mut metrics.registry;
        registry.register(
            "leader",
            "Whether this replica leads",
            metrics.leader.clone(),
        );
        registry.register(
            "wait_seconds",
            "Time from a pod's creation to its release",
            metrics.waits.clone(),
        );
        registry.register(
            "refusals",
            "Requests refused, by reason",
            metrics.refusals.clone(),
        );
        registry.register(
            "evictions",
            "Pods evicted or deleted, by reason",
            metrics.evictions.clone(),
        );
        registry.register(
            "notices",
            "Pods reported as unplaced, or as victims that Observe spared",
            metrics.notices.clone(),
        );
        registry.register(
            "write_failures",
            "Releases and status writes that failed",
            metrics.write_failures.clone(),
        );
        registry.register(
            "webhook_duration_seconds",
            "Time to answer an admission request",
            metrics.webhooks.clone(),
        );
        // A counter that first appears at 1 shows no increase.
        let causes = [
            Cause::Preempted,
            Cause::GangStranded,
            Cause::LifetimeExceeded,
            Cause::Killed,
        ];
        for cause in causes {
            drop(metrics.evictions.get_or_create(&by_reason(cause)));
        }
        for cause in [Cause::Unplaced, Cause::WouldPreempt] {
            drop(metrics.notices.get_or_create(&by_reason(cause)));
        }
        metrics
    }

    pub fn set_leader(&self, leading: bool) {
        self.leader.set(leading.into());
    }

    pub fn is_leader(&self) -> bool {
        self.leader.get() == 1
    }

    pub fn released(&self, waited: Duration) {
        self.waits.observe(waited.as_secs_f64());
    }

    pub fn evicted(&self, cause: Cause) {
        self.evictions.get_or_create(&by_reason(cause)).inc();
    }

    pub fn notice(&self, cause: Cause) {
        self.notices.get_or_create(&by_reason(cause)).inc();
    }

    pub fn write_failed(&self) {
        self.write_failures.inc();
    }

    pub fn webhook(&self, path: &'static str, took: Duration, refusal: Option<Cause>) {
        self.webhooks
            .get_or_create(&[("webhook", &path[1..])])
            .observe(took.as_secs_f64());
        refusal.map(|cause| self.refusals.get_or_create(&by_reason(cause)).inc());
    }

    /// Only the leader reports on queues and nodes, so that sums over replicas are right.
    pub async fn render(&self, mirror: &Mirror) -> String {
        let state = if self.is_leader() {
            cluster_state(mirror).await
        } else {
            Registry::default()
        };
        let mut text = String::new();
        [&self.registry, &state]
            .into_iter()
            .try_for_each(|registry| encode(&mut text, registry))
            .map_or_default(|()| text)
    }
}

/// Made anew for each scrape, so a deleted queue's series go with it.
async fn cluster_state(mirror: &Mirror) -> Registry {
    let mut registry = Registry::with_prefix("yarnq");
    let mut family = |name, help| {
        let gauges = Gauges::default();
        registry.register(name, help, gauges.clone());
        gauges
    };
    let amounts = [
        family(
            "queue_used",
            "What a queue is charged, in cores, bytes or units",
        ),
        family(
            "queue_guaranteed",
            "A queue's guarantee, in cores, bytes or units",
        ),
        family(
            "queue_ceiling",
            "A queue's ceiling, in cores, bytes or units",
        ),
        family(
            "queue_pending",
            "What a queue's waiting pods ask for, in cores, bytes or units",
        ),
    ];
    let pods = family("queue_pods", "A queue's pods, by state");
    let ready = family("queue_ready", "Whether a queue can release pods");
    let nodes = family("nodes", "Registered nodes, by state");

    let paths = mirror.lock().core.queue_paths();
    for path in paths {
        tokio::task::yield_now().await;
        let model = mirror.lock();
        let declared = model
            .queues
            .get(&path)
            .map_or(path == crate::queues::path::ROOT, |queue| {
                !queue.labels().contains_key(keys::AUTO_CREATED)
            });
        let Some(view) = model.core.queue_view(&path).filter(|_| declared) else {
            continue;
        };
        let queue = ("queue", path.to_string());
        for (partition, figures) in &view.partitions {
            for (resource, _) in figures
                .ceiling
                .max(&figures.used)
                .max(&figures.max_allocation)
                .iter()
            {
                let labels = vec![
                    queue.clone(),
                    ("partition", partition.escape_default().to_string()),
                    ("resource", resource.as_str().escape_default().to_string()),
                ];
                for (gauges, all) in amounts.iter().zip([
                    &figures.used,
                    &figures.guaranteed,
                    &figures.ceiling,
                    &figures.pending,
                ]) {
                    gauges.get_or_create(&labels).set(number(
                        all.get(resource),
                        if *resource == Resource::CPU { 1000 } else { 1 },
                    ));
                }
            }
        }
        for (state, count) in [
            ("running", view.running_pods),
            ("waiting", view.waiting_pods),
        ] {
            pods.get_or_create(&vec![queue.clone(), ("state", state.into())])
                .set(number(count as u64, 1));
        }
        ready
            .get_or_create(&vec![queue])
            .set(f64::from(view.state() != "NotReady"));
    }
    count_nodes(mirror, &nodes);
    registry
}

fn count_nodes(mirror: &Mirror, gauges: &Gauges) {
    let state_of = |node: &Node| match node.presence {
        Presence::Present if node.is_usable() => Some("usable"),
        Presence::Present => Some("unusable"),
        Presence::Gone => Some("gone"),
        _ => None,
    };
    let model = mirror.lock();
    for state in ["usable", "unusable", "gone"] {
        let nodes = model.core.nodes().iter();
        let count = nodes
            .filter(|(_, node)| state_of(node) == Some(state))
            .count();
        let labels = vec![("state", state.into())];
        gauges.get_or_create(&labels).set(number(count as u64, 1));
    }
}

fn number(amount: u64, per: u64) -> f64 {
    Ratio::new(amount, per).approximate()
}

fn by_reason(cause: Cause) -> Labels {
    vec![("reason", cause.to_string())]
}
