//! Nodes and applications as rows.

use serde_json::{Value, json};

use super::{age, clean, notable, table};
use crate::{
    Name,
    api::{from_time, spell},
    nodes::{Health, Node, Presence},
    resources::{Amounts, Resource},
    scheduler::{App, Pod, QueueFigures, Reason, Scheduler},
    time::Time,
};

/// One answer in both of its forms: a table with notes, and items for JSON or YAML.
pub struct Listing {
    /// The header first.
    pub rows: Vec<Vec<String>>,
    pub notes: Vec<String>,
    pub items: Vec<Value>,
    when_empty: &'static str,
}

impl Listing {
    pub(super) fn new(header: &[&str], when_empty: &'static str) -> Self {
        Listing {
            rows: vec![header.iter().map(|title| (*title).into()).collect()],
            notes: Vec::new(),
            items: Vec::new(),
            when_empty,
        }
    }

    pub fn text(self) -> String {
        if self.rows.len() == 1 {
            return format!("{}\n", self.when_empty);
        }
        let notes: String = self
            .notes
            .iter()
            .flat_map(|note| [clean(note), "\n".into()])
            .collect();
        table(self.rows) + if notes.is_empty() { "" } else { "\n" } + &notes
    }
}

pub struct NodeRow<'a> {
    pub node: &'a Node,
    pub state: &'static str,
    pub partition: &'a str,
    pub free: Amounts,
    /// What it is still registered with, and until when, if it left or shrank.
    pub remembered: Option<(&'a Amounts, Time)>,
}

pub fn nodes(core: &Scheduler) -> Vec<NodeRow<'_>> {
    let registry = core.nodes();
    let real = registry
        .iter()
        .map(|(_, node)| node)
        .filter(|node| matches!(node.presence, Presence::Present | Presence::Gone));
    let rows = real.map(|node| NodeRow {
        node,
        state: match (node.presence, node.spec.health) {
            (Presence::Gone, _) => "Gone",
            (_, Health::Ready) => "Ready",
            (_, Health::Cordoned) => "Cordoned",
            (_, Health::NotReady) => "NotReady",
        },
        partition: &registry.partitions[node.partition].name,
        free: node.spec.allocatable.minus(&node.taken()),
        remembered: node
            .remembered
            .as_ref()
            .map(|(shape, since)| (shape, *since + registry.layout().forget_after)),
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| &row.node.spec.name);
    rows
}

pub fn nodes_listing(core: &Scheduler, wide: bool) -> Listing {
    let rows = nodes(core);
    let all = rows
        .iter()
        .fold(Amounts::default(), |all, row| all.max(&row.node.shape()));
    let resources = if wide {
        all.iter().map(|(resource, _)| resource.clone()).collect()
    } else {
        notable([&QueueFigures {
            ceiling: all,
            ..QueueFigures::default()
        }])
    };
    let or_dash = |text: &str| {
        if text.is_empty() {
            "-".into()
        } else {
            text.to_owned()
        }
    };
    let mut listing = Listing::new(
        &["NODE", "STATE", "PARTITION", "POOL"],
        "No node is registered.",
    );
    listing.rows[0].extend(
        resources
            .iter()
            .map(|resource| resource.as_str().to_uppercase())
            .chain(["REMEMBERED".into()]),
    );
    listing.notes.push(format!(
        "Resources are free/allocatable. nodeFit is {:?}.",
        core.node_fit()
    ));
    for NodeRow {
        node,
        state,
        partition,
        free,
        remembered,
    } in rows
    {
        let start = [
            node.spec.name.to_string(),
            state.into(),
            or_dash(partition),
            or_dash(node.pool.as_deref().unwrap_or_default()),
        ];
        let amounts = resources
            .iter()
            .map(|resource| match node.spec.allocatable.get(resource) {
                0 => "-".into(),
                total => format!(
                    "{}/{}",
                    resource.abbreviate(free.get(resource)),
                    resource.abbreviate(total)
                ),
            });
        let memory = remembered
            .map(|(shape, until)| format!("{shape} for {} more", age(until.since(core.now()))));
        listing.rows.push(
            start
                .into_iter()
                .chain(amounts)
                .chain([or_dash(&memory.unwrap_or_default())])
                .collect(),
        );
        listing.items.push(json!({
            "name": node.spec.name, "state": state, "partition": partition, "pool": node.pool,
            "allocatable": spell(&node.spec.allocatable), "free": spell(&free),
            "remembered": remembered.map(|(shape, until)| json!({"allocatable": spell(shape), "until": from_time(until)})),
        }));
    }
    list_pools(core, &resources, &mut listing);
    listing
}

fn list_pools(core: &Scheduler, resources: &[Resource], listing: &mut Listing) {
    for (name, pool) in &core.nodes().pools {
        let size = pool.node_size();
        let count = pool.members.len();
        let most = pool.spec.max_nodes;
        let state = if pool.stalled_until.is_some() {
            "Stalled"
        } else {
            "Pool"
        };
        let start = [
            format!("({count} of {most} nodes)"),
            state.into(),
            "-".into(),
            name.to_string(),
        ];
        let amounts = resources
            .iter()
            .map(|resource| format!("{} each", resource.abbreviate(size.get(resource))));
        listing.rows.push(
            start
                .into_iter()
                .chain(amounts)
                .chain(["-".into()])
                .collect(),
        );
        listing
            .items
            .push(json!({"pool": name, "state": state, "nodes": count, "maxNodes": most, "allocatable": spell(&size)}));
    }
}

pub struct AppRow<'a> {
    pub app: &'a App,
    pub namespace: &'a Name,
    pub queue: &'a Name,
    pub priority: i32,
    /// How many of its pods and slots wait, and what they ask for.
    pub waiting: usize,
    pub pending: Amounts,
    pub first_waiting: Option<&'a Pod>,
}

impl<'a> AppRow<'a> {
    pub fn new(core: &'a Scheduler, app: &'a App) -> Option<Self> {
        let mut row = AppRow {
            app,
            namespace: &app.namespace,
            queue: &core.queue_of(app).path,
            priority: core.tenancy_of(app)?.priority,
            waiting: 0,
            pending: Amounts::default(),
            first_waiting: None,
        };
        for pod in core.pods_of(app).filter(|pod| pod.is_waiting()) {
            row.waiting += 1;
            row.pending += &pod.shape.charge;
            row.first_waiting.get_or_insert(pod);
        }
        if let Some(ask) = core.ask_of(app) {
            row.waiting += ask.wanted();
            row.pending += &ask.shape.charge.times(ask.wanted());
        }
        Some(row)
    }

    pub fn state(&self) -> &'static str {
        if self.app.running > 0 {
            "Running"
        } else {
            "Waiting"
        }
    }

    pub fn reason(&self, core: &Scheduler) -> Option<Reason> {
        Some(core.explain_app(self.app)?.reason)
    }
}

/// The applications that `wanted` picks by namespace and queue, oldest first.
pub fn apps(core: &Scheduler, wanted: impl Fn(&str, &str) -> bool) -> Vec<AppRow<'_>> {
    let rows = core
        .apps()
        .filter_map(|app| AppRow::new(core, app))
        .filter(|row| wanted(row.namespace, row.queue));
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| (row.app.submitted(), row.namespace, &row.app.name));
    rows
}

/// `reason` says why an application's first waiting pod waits.
pub fn apps_listing(
    core: &Scheduler,
    rows: &[AppRow],
    wide: bool,
    reason: impl Fn(&AppRow) -> Option<String>,
) -> Listing {
    let header = [
        "NAMESPACE",
        "APP",
        "QUEUE",
        "USER",
        "STATE",
        "RUNNING",
        "WAITING",
        "USED",
        "AGE",
        "REASON",
        "PRIORITY",
        "PENDING",
    ];
    let columns = if wide { header.len() } else { header.len() - 2 };
    let mut listing = Listing::new(&header[..columns], "There are no applications.");
    for row in rows {
        let app = row.app;
        let reason = reason(row);
        let cause = reason
            .as_ref()
            .and_then(|reason| reason.split(':').next())
            .unwrap_or("-");
        let amounts = |amounts: &Amounts| {
            if amounts.is_empty() {
                "-".into()
            } else {
                amounts.to_string()
            }
        };
        let cells: [&dyn ToString; 12] = [
            row.namespace,
            &app.name,
            row.queue,
            &app.user,
            &row.state(),
            &app.running,
            &row.waiting,
            &amounts(&app.used),
            &age(core.now().since(app.submitted())),
            &cause,
            &row.priority,
            &amounts(&row.pending),
        ];
        listing.rows.push(
            cells[..columns]
                .iter()
                .map(|cell| cell.to_string())
                .collect(),
        );
        listing.items.push(json!({
            "namespace": row.namespace, "name": app.name, "queue": row.queue, "user": app.user, "state": row.state(),
            "priority": row.priority, "runningPods": app.running, "waitingPods": row.waiting, "used": spell(&app.used),
            "pending": spell(&row.pending), "submitted": from_time(app.submitted()), "started": app.started.map(from_time), "reason": reason,
        }));
    }
    listing
}
