//! The ResourceManager's read-only REST API, in its JSON shapes. A pod is a container, and an
//! application is one for as long as it has pods that wait or run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    nodes::{Health, Node, Presence},
    queues::{Ordering, path},
    resources::{Amounts, Ratio, Resource},
    scheduler::{App, Scheduler},
    time::Time,
};

pub type Query = BTreeMap<String, String>;

#[derive(Debug)]
pub enum Error {
    NotFound(String),
    BadRequest(String),
}

const APP_STATES: [&str; 8] = [
    "NEW",
    "NEW_SAVING",
    "SUBMITTED",
    "ACCEPTED",
    "RUNNING",
    "FINISHED",
    "FAILED",
    "KILLED",
];
const NODE_STATES: [&str; 8] = [
    "NEW",
    "RUNNING",
    "UNHEALTHY",
    "DECOMMISSIONING",
    "DECOMMISSIONED",
    "LOST",
    "REBOOTED",
    "SHUTDOWN",
];
/// Node identifiers are `host:port`. This is the kubelet's.
const NODE_PORT: u16 = 10250;

impl Error {
    /// The HTTP status and Hadoop's body.
    pub fn reply(&self) -> (u16, Value) {
        let (status, exception, message) = match self {
            Error::NotFound(message) => (404, "NotFoundException", message),
            Error::BadRequest(message) => (400, "BadRequestException", message),
        };
        let class = format!("org.apache.hadoop.yarn.webapp.{exception}");
        (
            status,
            json!({"RemoteException": {"exception": exception, "message": message, "javaClassName": class}}),
        )
    }
}

/// `resource` is what follows `/ws/v1/cluster`. `started` is when this server started.
pub fn answer(
    core: &Scheduler,
    started: Time,
    resource: &str,
    query: &Query,
) -> Result<Value, Error> {
    let app = |id: &str| {
        core.apps()
            .find(|app| app_id(core, app) == id)
            .ok_or_else(|| Error::NotFound(format!("app with id: {id} not found")))
    };
    Ok(
        match resource
            .split('/')
            .filter(|step| !step.is_empty())
            .collect::<Vec<_>>()[..]
        {
            [] | ["info"] => json!({"clusterInfo": {
                "id": millis(started), "startedOn": millis(started), "state": "STARTED", "haState": "ACTIVE",
                "rmStateStoreName": "kubernetes", "haZooKeeperConnectionState": "not in use",
                "resourceManagerVersion": VERSION, "resourceManagerBuildVersion": VERSION, "resourceManagerVersionBuiltOn": "",
                "hadoopVersion": VERSION, "hadoopBuildVersion": VERSION, "hadoopVersionBuiltOn": "",
            }}),
            ["metrics"] => json!({"clusterMetrics": metrics(core)}),
            ["scheduler"] => {
                let mut root = queue(core, path::ROOT, None, &whole_cluster(core));
                root["type"] = "capacityScheduler".into();
                within("scheduler", within("schedulerInfo", root))
            }
            ["nodes"] => {
                let states = states(query, &NODE_STATES)?;
                let wanted = real_nodes(core)
                    .filter(|node| states.is_empty() || states.contains(&node_state(node)));
                within(
                    "nodes",
                    within("node", wanted.map(|each| node(core, each)).collect()),
                )
            }
            ["nodes", id] => {
                let found =
                    real_nodes(core).find(|node| id.split(':').next() == Some(&node.spec.name));
                json!({"node": node(core, found.ok_or_else(|| Error::NotFound(format!("nodeId, {id}, is not found")))?)})
            }
            ["apps"] => within("apps", within("app", apps(core, query)?.into())),
            ["apps", id] => json!({"app": application(core, app(id)?)}),
            ["apps", id, "state"] => json!({"state": app_state(app(id)?)}),
            ["apps", id, "queue"] => json!({"queue": core.queue_of(app(id)?).path}),
            _ => return Err(Error::NotFound(format!("{resource} is not served"))),
        },
    )
}

const VERSION: &str = concat!("yarnq ", env!("CARGO_PKG_VERSION"));

/// Unlike `json!`, this does not copy what it wraps.
fn within(key: &str, value: Value) -> Value {
    Value::from_iter([(key, value)])
}

fn millis(time: Time) -> u64 {
    time.0 / 1000
}

fn megabytes(amounts: &Amounts) -> u64 {
    amounts.get(&Resource::MEMORY) >> 20
}

fn vcores(amounts: &Amounts) -> u64 {
    amounts.get(&Resource::CPU).div_ceil(1000)
}

fn percent(part: &Amounts, whole: &Amounts) -> f64 {
    (Ratio::dominant(part, whole).approximate() * 1e6).round() / 1e4
}

fn resources(amounts: &Amounts) -> Value {
    let builtin = [
        ("memory-mb", "Mi", megabytes(amounts)),
        ("vcores", "", vcores(amounts)),
    ];
    let others = amounts
        .asked()
        .filter(|(resource, _)| ![Resource::CPU, Resource::MEMORY].contains(resource));
    let others = others.map(|(resource, amount)| {
        (
            if resource.as_str() == "nvidia.com/gpu" {
                "yarn.io/gpu"
            } else {
                resource.as_str()
            },
            "",
            amount,
        )
    });
    let all = builtin.into_iter().chain(others).map(|(name, units, value)| {
        json!({"name": name, "units": units, "value": value, "resourceType": "COUNTABLE", "minimumAllocation": 0, "maximumAllocation": i64::MAX, "attributes": {}})
    });
    json!({"memory": megabytes(amounts), "vCores": vcores(amounts), "resourceInformations": {"resourceInformation": all.collect::<Vec<_>>()}})
}

fn whole_cluster(core: &Scheduler) -> Amounts {
    core.nodes()
        .partitions
        .iter()
        .fold(Amounts::default(), |sum, partition| {
            sum.plus(&partition.totals.live)
        })
}

fn metrics(core: &Scheduler) -> Value {
    let total = whole_cluster(core);
    let used = core.usages().used_in(path::ROOT);
    let free = total.minus(&used);
    let root = core.queue_view(path::ROOT);
    let (apps, running_apps, running, waiting) = root.as_ref().map_or((0, 0, 0, 0), |root| {
        (
            root.apps,
            root.running_apps,
            root.running_pods,
            root.waiting_pods,
        )
    });
    let pending = root.map_or_default(|root| root.total.pending);
    let nodes = |state| {
        real_nodes(core)
            .filter(|node| node_state(node) == state)
            .count()
    };
    json!({
        "appsSubmitted": apps, "appsPending": apps - running_apps, "appsRunning": running_apps,
        "appsCompleted": 0, "appsFailed": 0, "appsKilled": 0,
        "totalMB": megabytes(&total), "allocatedMB": megabytes(&used), "availableMB": megabytes(&free), "pendingMB": megabytes(&pending), "reservedMB": 0,
        "totalVirtualCores": vcores(&total), "allocatedVirtualCores": vcores(&used), "availableVirtualCores": free.get(&Resource::CPU) / 1000,
        "pendingVirtualCores": vcores(&pending), "reservedVirtualCores": 0,
        "containersAllocated": running, "containersPending": waiting, "containersReserved": 0,
        "totalNodes": real_nodes(core).count(), "activeNodes": nodes("RUNNING"), "lostNodes": nodes("LOST"), "unhealthyNodes": nodes("UNHEALTHY"),
        "decommissioningNodes": nodes("DECOMMISSIONING"), "decommissionedNodes": 0, "rebootedNodes": 0, "shutdownNodes": 0,
        "totalUsedResourcesAcrossPartition": resources(&used), "totalClusterResourcesAcrossPartition": resources(&total),
    })
}

fn queue(
    core: &Scheduler,
    name: &str,
    parent: Option<&crate::scheduler::QueueFigures>,
    cluster: &Amounts,
) -> Value {
    let Some(view) = core.queue_view(name) else {
        return Value::Null;
    };
    let own = &view.total;
    let settings = &view.queue;
    // YARN's percentages are of memory, where the resources of a queue differ in their shares.
    let share = |part: &Amounts, whole: &Amounts| match whole.get(&Resource::MEMORY) {
        0 => percent(part, whole),
        memory => percent(part, &[(Resource::MEMORY, memory)].into_iter().collect()),
    };
    let mut info = json!({
        "queueName": path::leaf(name), "queuePath": name, "state": view.state().to_uppercase().replace("NOTREADY", "STOPPED"),
        "capacity": share(&own.guaranteed, parent.map_or(&own.guaranteed, |parent| &parent.guaranteed)),
        "maxCapacity": share(&own.ceiling, parent.map_or(&own.ceiling, |parent| &parent.ceiling)),
        "usedCapacity": percent(&own.used, &own.guaranteed),
        "absoluteCapacity": share(&own.guaranteed, cluster), "absoluteMaxCapacity": share(&own.ceiling, cluster),
        "absoluteUsedCapacity": percent(&own.used, cluster),
        "numApplications": view.apps, "resourcesUsed": resources(&own.used), "hideReservationQueues": false,
        "minEffectiveCapacity": resources(&own.guaranteed), "maxEffectiveCapacity": resources(&own.ceiling), "maximumAllocation": resources(&own.max_allocation),
        "nodeLabels": view.partitions.keys().filter(|name| !name.is_empty()).collect::<Vec<_>>(), "queuePriority": settings.spec.priority,
        "allocatedContainers": view.running_pods, "pendingContainers": view.waiting_pods, "reservedContainers": 0,
    });
    if !settings.is_leaf() || parent.is_none() {
        info["queues"] = within(
            "queue",
            settings
                .children
                .iter()
                .map(|child| queue(core, child, Some(own), cluster))
                .collect(),
        );
        return info;
    }
    let users = core.users_of(name).into_iter().map(|(user, held)| {
        json!({"username": user, "resourcesUsed": resources(&held.used), "numActiveApplications": held.running_apps, "numPendingApplications": held.apps - held.running_apps})
    });
    let most = settings
        .inherited(|spec| spec.apps.max_total)
        .map_or(i32::MAX as usize, |(most, _)| most);
    let leaf = json!({
        "type": "capacitySchedulerLeafQueueInfo", "numActiveApplications": view.running_apps, "numPendingApplications": view.apps - view.running_apps,
        "numContainers": view.running_pods, "maxApplications": most, "maxApplicationsPerUser": most,
        "userLimit": settings.user_minimum().of_rounded(100),
        "userLimitFactor": settings.inherited(|spec| spec.users.limit_factor).map_or(-1.0, |(factor, _)| factor.ratio().approximate()),
        "configuredMaxAMResourceLimit": settings.driver_share().ratio().approximate(), "preemptionDisabled": !settings.is_preemptible(),
        "orderingPolicyInfo": if settings.ordering() == Ordering::Fair { "fair" } else { "fifo" }, "users": {"user": users.collect::<Vec<_>>()},
    });
    info.as_object_mut()
        .zip(leaf.as_object())
        .into_iter()
        .for_each(|(info, leaf)| info.extend(leaf.clone()));
    info
}

fn real_nodes(core: &Scheduler) -> impl Iterator<Item = &Node> {
    core.nodes()
        .iter()
        .map(|(_, node)| node)
        .filter(|node| matches!(node.presence, Presence::Present | Presence::Gone))
}

fn node_state(node: &Node) -> &'static str {
    match node.spec.health {
        _ if node.presence == Presence::Gone => "LOST",
        Health::Ready => "RUNNING",
        Health::Cordoned => "DECOMMISSIONING",
        Health::NotReady => "UNHEALTHY",
    }
}

fn node(core: &Scheduler, node: &Node) -> Value {
    let name = &node.spec.name;
    let used = node.taken();
    let partition = &core.nodes().partitions[node.partition].name;
    let free = node.spec.allocatable.minus(&used);
    json!({
        "id": format!("{name}:{NODE_PORT}"), "nodeHostName": name, "nodeHTTPAddress": format!("{name}:{NODE_PORT}"), "state": node_state(node),
        "rack": format!("/{}", node.spec.labels.get("topology.kubernetes.io/zone").map_or("default-rack", |zone| zone)),
        "healthReport": if node.spec.health == Health::NotReady { "The node is not Ready" } else { "" },
        "lastHealthUpdate": millis(core.now()), "version": VERSION, "numContainers": used.get(&Resource::PODS),
        "usedMemoryMB": megabytes(&used), "availMemoryMB": megabytes(&free),
        "usedVirtualCores": vcores(&used), "availableVirtualCores": free.get(&Resource::CPU) / 1000,
        "usedResource": resources(&used), "availableResource": resources(&free), "totalResource": resources(&node.spec.allocatable),
        "nodeLabels": Vec::from_iter(Some(partition).filter(|name| !name.is_empty())),
    })
}

/// From `states`, or the older `state`.
fn states(query: &Query, known: &[&'static str]) -> Result<Vec<&'static str>, Error> {
    let named = ["states", "state"]
        .iter()
        .filter_map(|key| query.get(*key))
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|name| !name.is_empty());
    let find = |name: &str| {
        known
            .iter()
            .copied()
            .find(|state| state.eq_ignore_ascii_case(name))
    };
    named
        .map(|name| {
            find(name).ok_or_else(|| {
                Error::BadRequest(format!(
                    "Invalid state {name}. It should be one of {}",
                    known.join(", ")
                ))
            })
        })
        .collect()
}

fn apps(core: &Scheduler, query: &Query) -> Result<Vec<Value>, Error> {
    let text = |key: &str| {
        query
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    };
    let number = |key: &str| {
        text(key)
            .map(|value| {
                value
                    .parse::<u64>()
                    .map_err(|_| Error::BadRequest(format!("{key} must be a whole number")))
            })
            .transpose()
    };
    let listed = |key, value: &str| {
        text(key).is_none_or(|list| {
            list.split(',')
                .any(|item| item.trim().eq_ignore_ascii_case(value))
        })
    };
    let states = states(query, &APP_STATES)?;
    let limit = number("limit")?;
    let submitted =
        number("startedTimeBegin")?.unwrap_or(0)..=number("startedTimeEnd")?.unwrap_or(u64::MAX);
    if limit == Some(0) {
        return Err(Error::BadRequest(
            "limit value must be greater than 0".into(),
        ));
    }
    let queue = text("queue").map(|name| {
        core.tree()
            .resolve(name)
            .map_or_else(|_| name.into(), |queue| queue.path.clone())
    });
    let unfinished = listed("finalStatus", "UNDEFINED")
        && number("finishedTimeBegin")?.is_none_or(|begin| begin == 0);
    let mut found: Vec<_> = core
        .apps()
        .filter(|app| {
            unfinished
                && (states.is_empty() || states.contains(&app_state(app)))
                && text("user").is_none_or(|user| app.user == user)
                && text("name").is_none_or(|name| app.name == name)
                && queue
                    .as_ref()
                    .is_none_or(|queue| path::is_within(&core.queue_of(app).path, queue))
                && submitted.contains(&millis(app.submitted()))
                && listed("applicationTypes", app_type(app))
                && listed("applicationTags", &app.namespace)
        })
        .collect();
    found.sort_by_key(|app| app.submitted());
    Ok(found
        .into_iter()
        .take(
            limit
                .and_then(|limit| limit.try_into().ok())
                .unwrap_or(usize::MAX),
        )
        .map(|app| application(core, app))
        .collect())
}

/// Made from the UID of its oldest pod, or else of its ask, so that every server gives the same
/// one.
fn app_id(core: &Scheduler, app: &App) -> String {
    let oldest = core.pods_of(app).next().map(|pod| pod.info.uid);
    let uid = oldest
        .or_else(|| Some(core.ask_of(app)?.info.uid))
        .unwrap_or(0);
    format!(
        "application_{}_{:04}",
        millis(app.submitted()),
        uid % 1_000_000_000
    )
}

fn app_state(app: &App) -> &'static str {
    if app.running > 0 {
        "RUNNING"
    } else {
        "ACCEPTED"
    }
}

/// Spark starts the identifiers that it makes this way.
fn app_type(app: &App) -> &'static str {
    if app.name.starts_with("spark-") {
        "SPARK"
    } else {
        "KUBERNETES"
    }
}

fn application(core: &Scheduler, app: &App) -> Value {
    let queue = &core.queue_of(app).path;
    let priority = core.tenancy_of(app).map(|tenancy| tenancy.priority);
    let reason = core.explain_app(app).map(|why| why.reason.to_string());
    json!({
        "id": app_id(core, app), "name": app.name, "user": app.user, "queue": queue, "state": app_state(app), "finalStatus": "UNDEFINED",
        "progress": 0.0, "trackingUI": "UNASSIGNED", "diagnostics": reason.unwrap_or_default(), "clusterId": millis(app.submitted()),
        "applicationType": app_type(app), "applicationTags": app.namespace, "priority": priority,
        "startedTime": millis(app.submitted()), "launchTime": app.started.map_or(0, millis), "finishedTime": 0,
        "elapsedTime": core.now().since(app.submitted()).as_millis(),
        "allocatedMB": megabytes(&app.used), "allocatedVCores": vcores(&app.used), "reservedMB": 0, "reservedVCores": 0, "runningContainers": app.running,
        "queueUsagePercentage": percent(&app.used, &core.usages().guarantee_of(queue)), "clusterUsagePercentage": percent(&app.used, &whole_cluster(core)),
        "unmanagedApplication": false,
    })
}
