//! What each page shows. A page has a bounded number of rows however large the cluster is; a filter
//! finds the rest.

use std::{fmt::Write, time::Duration};

use askama::Template;
use serde::Deserialize;

use super::history::{History, WINDOW};
use crate::{
    Name,
    queues::path,
    report::{self, QueueRow, age, notable},
    resources::{Amounts, Ratio, Resource},
    scheduler::{QueueFigures, Scheduler},
};

const QUEUES_PER_PAGE: usize = 100;
const NODES_PER_PAGE: usize = 100;
const MOST_LISTED: usize = 50;
/// Devices up to this many are drawn one by one.
const MOST_CELLS: u64 = 16;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    page: usize,
}

struct Pager {
    filter: Filter,
    shown: usize,
    total: usize,
    has_next: bool,
}

/// Widths are percentages of the bar.
struct Bar {
    label: String,
    text: String,
    within: f64,
    used: f64,
    guaranteed: f64,
    pending: Option<String>,
}

struct TreeRow {
    row: QueueRow,
    name: String,
    depth: usize,
    bars: Vec<Bar>,
    partitions: Vec<(Name, Vec<Bar>)>,
}

struct Plot {
    resource: Resource,
    used: String,
    ceiling: String,
    guaranteed: String,
    guarantee_y: f64,
    line: String,
    area: String,
    span: String,
}

#[derive(Template)]
#[template(path = "queue.html")]
pub(super) struct QueuePage {
    own: QueueRow,
    /// Each ancestor's path and last level.
    crumbs: Vec<(String, String)>,
    resources: Vec<Resource>,
    plots: Vec<Plot>,
    tree: Vec<TreeRow>,
    pager: Pager,
    sections: Vec<Section>,
}

/// A table of text, whose last column may be long.
struct Section {
    title: &'static str,
    total: usize,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

#[derive(Template)]
#[template(path = "missing.html")]
pub(super) struct MissingPage {
    pub path: String,
}

#[derive(Template)]
#[template(path = "nodes.html")]
pub(super) struct NodesPage {
    resources: Vec<Resource>,
    nodes: Vec<NodeLine>,
    pager: Pager,
    sections: Vec<Section>,
}

struct NodeLine {
    name: Name,
    state: &'static str,
    detail: String,
    /// For each resource that it has: a bar and, for a few devices, whether each is taken.
    loads: Vec<Option<(Bar, Vec<bool>)>>,
}

fn percent(part: u64, whole: u64) -> f64 {
    (Ratio::new(part.min(whole), whole).approximate() * 1000.0).round() / 10.0
}

impl Filter {
    /// Keeps the matches that are on this page.
    fn apply<T>(self, items: &mut Vec<T>, per_page: usize, name: impl Fn(&T) -> &str) -> Pager {
        items.retain(|item| name(item).contains(&self.q.trim().to_lowercase()));
        let total = items.len();
        let skipped = self.page.saturating_mul(per_page).min(items.len());
        items.drain(..skipped);
        items.truncate(per_page);
        Pager {
            filter: self,
            shown: items.len(),
            total,
            has_next: skipped + items.len() < total,
        }
    }
}

impl Bar {
    /// The whole bar is the ceiling.
    fn of_queue(figures: &QueueFigures, resource: &Resource) -> Bar {
        let [used, guaranteed, ceiling, pending] = [
            &figures.used,
            &figures.guaranteed,
            &figures.ceiling,
            &figures.pending,
        ]
        .map(|all| all.get(resource));
        let [used_text, guaranteed_text, ceiling_text] =
            [used, guaranteed, ceiling].map(|amount| resource.abbreviate(amount));
        let whole = ceiling.max(used);
        Bar {
            label: format!(
                "{resource}: {used_text} used, {guaranteed_text} guaranteed, ceiling {ceiling_text}"
            ),
            text: format!("{used_text} / {guaranteed_text} / {ceiling_text}"),
            within: percent(used.min(guaranteed), whole),
            used: percent(used, whole),
            guaranteed: percent(guaranteed, whole),
            pending: (pending > 0).then(|| resource.abbreviate(pending)),
        }
    }

    fn of_node(taken: u64, total: u64, resource: &Resource) -> Bar {
        let text = format!(
            "{} / {}",
            resource.abbreviate(taken),
            resource.abbreviate(total)
        );
        let used = percent(taken, total);
        Bar {
            label: format!("{resource}: {text} in use"),
            text,
            within: used,
            used,
            guaranteed: 0.0,
            pending: None,
        }
    }
}

impl Plot {
    fn new(core: &Scheduler, history: &History, row: &QueueRow, resource: &Resource) -> Plot {
        let [used, guaranteed, ceiling] =
            [&row.total.used, &row.total.guaranteed, &row.total.ceiling]
                .map(|all| all.get(resource));
        let samples: Vec<_> = history
            .of(&row.path, resource)
            .chain([(core.now(), used)])
            .collect();
        let span = core
            .now()
            .since(samples[0].0)
            .clamp(Duration::from_mins(1), WINDOW);
        let top = samples
            .iter()
            .map(|(_, amount)| *amount)
            .fold(ceiling, u64::max);
        let x = |time| {
            (1000.0 - core.now().since(time).min(span).div_duration_f64(span) * 1000.0).round()
                / 10.0
        };
        let mut line = format!(
            "M{} {}",
            x(samples[0].0),
            100.0 - percent(samples[0].1, top)
        );
        for (time, amount) in &samples {
            write!(line, "H{}V{:.1}", x(*time), 100.0 - percent(*amount, top)).unwrap_or_default();
        }
        Plot {
            resource: resource.clone(),
            used: resource.abbreviate(used),
            ceiling: resource.abbreviate(ceiling),
            guaranteed: resource.abbreviate(guaranteed),
            guarantee_y: 100.0 - percent(guaranteed, top),
            area: format!("{line}V100H{}Z", x(samples[0].0)),
            line,
            span: age(span),
        }
    }
}

impl QueuePage {
    pub fn new(core: &Scheduler, history: &History, top: &str, filter: Filter) -> Option<Self> {
        let own = QueueRow::from(&core.queue_view(top)?);
        let resources = notable([&own.total]);
        let mut paths = core.queue_paths();
        paths.retain(|each| path::is_within(each, top));
        // A tree too large for a page is shown to the depth that fits; a queue's own page goes on
        // from there.
        let depth = |each: &str| each[top.len()..].matches('.').count();
        let fits = |most: &usize| {
            paths.iter().filter(|each| depth(each) <= *most).count() <= QUEUES_PER_PAGE
        };
        let deepest = (1..path::MAX_DEPTH).take_while(fits).last().unwrap_or(1);
        let searching = !filter.q.trim().is_empty();
        paths.retain(|each| searching || depth(each) <= deepest);
        let pager = filter.apply(&mut paths, QUEUES_PER_PAGE, Name::as_str);
        let bars = |figures: &QueueFigures| {
            resources
                .iter()
                .map(|resource| Bar::of_queue(figures, resource))
                .collect()
        };
        let tree = paths
            .iter()
            .filter_map(|each| core.queue_view(each))
            .map(|view| {
                let row = QueueRow::from(&view);
                let hidden = Some(view.queue.children.len())
                    .filter(|count| *count > 0 && !searching && depth(&row.path) == deepest);
                let name = if searching {
                    &row.path
                } else {
                    path::leaf(&row.path)
                };
                let default = view
                    .partitions
                    .get("")
                    .filter(|_| !row.partitions.is_empty())
                    .map(|figures| ("default".into(), bars(figures)));
                TreeRow {
                    name: hidden.map_or_else(|| name.into(), |count| format!("{name} (+{count})")),
                    depth: if searching {
                        0
                    } else {
                        depth(&row.path).min(6)
                    },
                    bars: bars(&row.total),
                    partitions: default
                        .into_iter()
                        .chain(
                            row.partitions
                                .iter()
                                .map(|(name, figures)| (name.clone(), bars(figures))),
                        )
                        .collect(),
                    row,
                }
            });
        let mut crumbs: Vec<_> =
            std::iter::successors(path::parent(top), |above| path::parent(above))
                .map(|above| (above.into(), path::leaf(above).into()))
                .collect();
        crumbs.reverse();
        let tree = tree.collect();
        let plots = resources
            .iter()
            .map(|resource| Plot::new(core, history, &own, resource))
            .collect();
        Some(QueuePage {
            sections: tenants(core, &own),
            own,
            crumbs,
            resources,
            plots,
            tree,
            pager,
        })
    }
}

/// Who waits, and who holds what, in a queue and below it.
fn tenants(core: &Scheduler, queue: &QueueRow) -> Vec<Section> {
    let short = |amounts: &Amounts| {
        let each: Vec<_> = amounts
            .asked()
            .map(|(resource, amount)| format!("{} {resource}", resource.abbreviate(amount)))
            .collect();
        if each.is_empty() {
            "nothing".into()
        } else {
            each.join(", ")
        }
    };
    let mut apps: Vec<_> = core
        .apps()
        .filter(|app| path::is_within(&core.queue_of(app).path, &queue.path))
        .collect();
    let oldest = |apps: &mut Vec<&crate::scheduler::App>| {
        if apps.len() > MOST_LISTED {
            apps.select_nth_unstable_by_key(MOST_LISTED, |app| app.submitted());
            apps.truncate(MOST_LISTED);
        }
        apps.sort_by_key(|app| app.submitted());
    };
    let waiting_in = |app| core.pods_of(app).filter(|pod| pod.is_waiting());
    let mut waiting_apps = apps.clone();
    waiting_apps.retain(|app| waiting_in(app).next().is_some());
    oldest(&mut waiting_apps);
    let pods = waiting_apps
        .iter()
        .flat_map(|app| waiting_in(app).map(move |pod| (app, pod)));
    let mut explain = core.explainer();
    let waiting = pods.take(MOST_LISTED).map(|(app, pod)| {
        let reason = explain(pod).map(|why| why.reason.to_string());
        vec![
            format!("{}/{}", pod.info.namespace, pod.info.name),
            core.queue_of(app).path.to_string(),
            age(core.now().since(pod.info.created)),
            reason.unwrap_or_default(),
        ]
    });
    let app_count = apps.len();
    oldest(&mut apps);
    let listed = apps
        .iter()
        .filter_map(|app| report::AppRow::new(core, app))
        .map(|row| {
            let counts = [row.app.running, row.waiting].map(|count| count.to_string());
            [
                format!("{}/{}", row.namespace, row.app.name),
                row.app.user.to_string(),
                row.queue.to_string(),
            ]
            .into_iter()
            .chain(counts)
            .chain([short(&row.app.used)])
            .collect()
        });
    let mut users: Vec<_> = core.users_of(&queue.path).into_iter().collect();
    users.sort_by_cached_key(|(_, held)| {
        std::cmp::Reverse(Ratio::dominant(&held.used, &queue.total.ceiling))
    });
    let holders = users.iter().take(MOST_LISTED).map(|(user, held)| {
        vec![
            user.to_string(),
            held.running_apps.to_string(),
            (held.apps - held.running_apps).to_string(),
            short(&held.used),
        ]
    });
    vec![
        Section {
            title: "Waiting pods",
            total: queue.waiting_pods,
            header: &["Pod", "Queue", "Waited", "Why"],
            rows: waiting.collect(),
        },
        Section {
            title: "Applications",
            total: app_count,
            header: &[
                "Application",
                "User",
                "Queue",
                "Running",
                "Waiting",
                "Holds",
            ],
            rows: listed.collect(),
        },
        Section {
            title: "Users",
            total: users.len(),
            header: &[
                "User",
                "Running applications",
                "Waiting applications",
                "Holds",
            ],
            rows: holders.collect(),
        },
    ]
}

impl NodesPage {
    pub fn new(core: &Scheduler, filter: Filter) -> Self {
        let ceiling = core
            .nodes()
            .partitions
            .iter()
            .fold(Amounts::default(), |all, partition| {
                all.plus(&partition.totals.registered)
            });
        let resources = notable([&QueueFigures {
            ceiling,
            ..QueueFigures::default()
        }]);
        let mut rows = report::nodes(core);
        let pager = filter.apply(&mut rows, NODES_PER_PAGE, |row| &row.node.spec.name);
        let nodes = rows.iter().map(|row| {
            let taken = row.node.taken();
            let node = row.node;
            let loads = resources.iter().map(|resource| {
                let taken = taken.get(resource);
                let total = node.spec.allocatable.get(resource);
                let cells = if resource.as_str().contains('/') && total <= MOST_CELLS {
                    total
                } else {
                    0
                };
                (total > 0).then(|| {
                    (
                        Bar::of_node(taken, total, resource),
                        (0..cells).map(|cell| cell < taken).collect(),
                    )
                })
            });
            let details = [
                Some(row.partition)
                    .filter(|name| !name.is_empty())
                    .map(|name| format!("partition {name}")),
                node.pool.as_ref().map(|name| format!("pool {name}")),
                row.remembered.map(|(shape, until)| {
                    format!(
                        "remembered as {shape} for {} more",
                        age(until.since(core.now()))
                    )
                }),
            ];
            NodeLine {
                name: node.spec.name.clone(),
                state: row.state,
                detail: details.into_iter().flatten().collect::<Vec<_>>().join(", "),
                loads: loads.collect(),
            }
        });
        let pools = core.nodes().pools.values().map(|pool| {
            let state = if pool.stalled_until.is_some() {
                "Did not grow when asked"
            } else {
                "Can grow"
            };
            vec![
                pool.spec.name.to_string(),
                format!("{} of {}", pool.members.len(), pool.spec.max_nodes),
                state.into(),
                pool.node_size().to_string(),
            ]
        });
        let pools = Section {
            title: "Pools",
            total: core.nodes().pools.len(),
            header: &["Pool", "Nodes", "State", "Each node"],
            rows: pools.collect(),
        };
        NodesPage {
            nodes: nodes.collect(),
            resources,
            pager,
            sections: Vec::from_iter(Some(pools).filter(|pools| pools.total > 0)),
        }
    }
}
