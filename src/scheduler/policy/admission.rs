//! Could it ever run? A refusal rests only on what waiting cannot cure: settings, and registered
//! nodes at full size.

use std::sync::Arc;

use super::{
    AskMismatch, BesideDriver, Obstruction, Overlay, Refusal, Resize,
    eligibility::{self, Refused},
    headroom,
    tenant_limits::user_cap,
};
use crate::{
    nodes::{DEFAULT_PARTITION, NodeId, PartitionId},
    queues::{NodeFit, Queue, Standing, path},
    resources::Amounts,
    scheduler::state::{
        Allocation, App, AskInfo, Claims, Demand, Pod, PodSet, PodSets, PodUid, Shape, State,
        Tenancy, total_charge,
    },
};

/// A pod, template or ask that has yet to be accepted.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub namespace: &'a str,
    pub tenancy: &'a Tenancy,
    pub demand: &'a Arc<Demand>,
    /// These bear only on when it would start, and never on whether it is accepted.
    pub claims: Option<&'a Claims>,
    /// How many like it must start together, as far as is certain.
    pub copies: usize,
    /// Its application was accepted earlier, though none of its pods may be left.
    pub continues: bool,
}

/// Something that whoever submits an accepted workload should know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caveat {
    /// No registered node can hold it, but `nodeFit: Ignore` lets it go.
    NeedsAutoscaler,
    NoNodeYet,
}

impl<'a> Request<'a> {
    /// One pod of a new application.
    pub fn new(namespace: &'a str, tenancy: &'a Tenancy, demand: &'a Arc<Demand>) -> Self {
        Request {
            namespace,
            tenancy,
            demand,
            claims: None,
            copies: 1,
            continues: false,
        }
    }

    /// The slots that a new ask must be granted together.
    pub fn of_ask(ask: &'a AskInfo) -> Self {
        Request {
            copies: ask.min_count,
            ..Request::new(&ask.namespace, &ask.tenancy, &ask.demand)
        }
    }
}

pub fn admit(state: &State, request: &Request) -> Refused<Option<Caveat>> {
    let Request {
        namespace, tenancy, ..
    } = *request;
    let queue = state.tree().queue(&tenancy.queue);
    let app = state.app_of(namespace, tenancy);
    if app.is_none() && !request.continues {
        check_access(&queue, request)?;
        takes_applications(state, &queue, None)?;
    }
    allows_priority(&queue, tenancy.priority)?;
    if let Some(name) = &tenancy.ask
        && let Some(ask) = state.ask_named(namespace, name)
    {
        check_ask(&ask.info, tenancy, request.demand)?;
        return Ok(None);
    }
    let pod_sets = pod_sets(state, request);
    let partition = eligibility::partitions(state, &queue, &pod_sets)?[0];
    if !tenancy.driver
        && let Some(app) = app
    {
        check_beside_driver(state, &queue, partition, app, &pod_sets)?;
    }
    Ok(caveat(state, partition, &pod_sets))
}

/// Whether a pod that was accepted would be accepted by the settings as they are now.
pub fn readmit(state: &State, pod: &Pod) -> Refused<()> {
    let Some(tenancy) = pod.info.tenancy() else {
        return Ok(());
    };
    let queue = state.tree().queue(&tenancy.queue);
    let request = Request::new(&pod.info.namespace, tenancy, &pod.info.demand);
    check_access(&queue, &request)?;
    takes_applications(state, &queue, Some(&queue.path))?;
    allows_priority(&queue, tenancy.priority)?;
    eligibility::partitions(state, &queue, &PodSet::one(&pod.shape)).map(drop)
}

/// The part of [`admit`] that concerns size alone.
pub fn could_ever_run(state: &State, request: &Request) -> Refused<()> {
    let queue = state.tree().queue(&request.tenancy.queue);
    eligibility::partitions(state, &queue, &pod_sets(state, request)).map(drop)
}

/// Whether a pod may grow to `demand`. One that is running cannot be made to wait, so it must fit
/// now.
pub fn admit_resize(
    state: &State,
    uid: PodUid,
    tenancy: &Tenancy,
    mut demand: Demand,
) -> Refused<()> {
    let queue = state.tree().queue(&tenancy.queue);
    let pod = state.find_pod(uid);
    let allocation = pod.and_then(|pod| state.allocation_of(pod));
    if let Some(allocation) = allocation.filter(|each| each.partition != DEFAULT_PARTITION) {
        let name = &state.nodes().partitions[allocation.partition].name;
        demand.partition = queue.may_use(name).then(|| name.clone());
    }
    let shape = state.shape_of_request("", &Arc::new(demand), None);
    eligibility::partitions(state, &queue, &PodSet::one(&shape))?;
    let Some((pod, allocation)) = pod.zip(allocation) else {
        return Ok(());
    };
    if let Some(name) = &tenancy.ask
        && let Some(ask) = state.ask_named(&pod.info.namespace, name)
    {
        check_ask(&ask.info, tenancy, &shape.demand)?;
    }
    let growth = shape.charge.minus(allocation.charge());
    check_growth(state, allocation, tenancy, &growth)
}

pub fn allows_priority(queue: &Queue, asked: i32) -> Refused<()> {
    match queue.inherited(|spec| spec.apps.max_priority) {
        Some((most, set_by)) if asked > most => Err(Box::new(Refusal::Priority {
            asked,
            most,
            queue: queue.path.clone(),
            set_by: set_by.path.clone(),
        })),
        _ => Ok(()),
    }
}

/// Whether the queue takes one more application: a new one, or one that moves `from` another queue.
pub fn takes_applications(state: &State, queue: &Arc<Queue>, from: Option<&str>) -> Refused<()> {
    // A queue that is only not ready yet holds its pods instead.
    let is_parent = queue.standing == Standing::Sound && !queue.is_leaf();
    if is_parent || queue.standing == Standing::Missing {
        return Err(Refusal::UnfitQueue(queue.clone()).into());
    }
    if let Some(stopped) = queue.stopped_by() {
        return Err(Box::new(Refusal::QueueStopped {
            queue: queue.path.clone(),
            by: stopped.path.clone(),
        }));
    }
    let usages = state.usages();
    for above in queue.ancestors() {
        let counts_it_already = from.is_some_and(|from| path::is_within(from, &above.path));
        if let Some(most) = above.spec.apps.max_total
            && !counts_it_already
            && usages.find(&above.path).map_or(0, |id| usages[id].apps) >= most
        {
            let queue = above.path.clone();
            return Err(Refusal::TooManyApps { queue, most }.into());
        }
    }
    Ok(())
}

pub fn check_ask(ask: &AskInfo, tenancy: &Tenancy, demand: &Demand) -> Refused<()> {
    if ask.suits(tenancy, demand) {
        return Ok(());
    }
    let mismatch = if tenancy.who.user != ask.tenancy.who.user {
        AskMismatch::User
    } else if tenancy.queue != ask.tenancy.queue {
        AskMismatch::Queue {
            ask: ask.tenancy.queue.clone(),
            pod: tenancy.queue.clone(),
        }
    } else {
        AskMismatch::Size {
            slot: ask.demand.request.clone(),
            pod: demand.request.clone(),
        }
    };
    let name = ask.name.clone();
    Err(Refusal::Ask { name, mismatch }.into())
}

/// The request together with the waiting members of its gang. Members may differ, so absent ones
/// count as nothing.
pub fn pod_sets(state: &State, request: &Request) -> PodSets {
    let shape = state.shape_of_request(request.namespace, request.demand, request.claims);
    let size = request.tenancy.gang.as_ref().map_or(1, |tag| tag.size);
    let mut pod_sets = match state.gang_for(request.namespace, request.tenancy) {
        Some(gang) if !gang.running.is_empty() => return PodSet::one(&shape),
        Some(gang) if request.copies == 1 && gang.waiting < size => gang.first_pod_sets(size),
        _ => PodSets::new(),
    };
    let count = request.copies;
    pod_sets.push(PodSet { shape, count });
    pod_sets
}

fn caveat(state: &State, partition: PartitionId, pod_sets: &[PodSet]) -> Option<Caveat> {
    match state.node_fit() {
        NodeFit::Ignore => {
            let on_nodes = eligibility::check_registered_nodes(state, partition, pod_sets);
            on_nodes.is_err().then_some(Caveat::NeedsAutoscaler)
        }
        NodeFit::Required => {
            let registered = &state.nodes().partitions[partition].registered;
            registered.is_empty().then_some(Caveat::NoNodeYet)
        }
    }
}

fn check_access(queue: &Queue, request: &Request) -> Refused<()> {
    if queue.may_submit(&request.tenancy.who, request.namespace) {
        return Ok(());
    }
    Err(Box::new(Refusal::AccessDenied {
        user: request.tenancy.who.user.clone(),
        namespace: request.namespace.into(),
        queue: queue.path.clone(),
    }))
}

fn check_growth(
    state: &State,
    allocation: &Allocation,
    tenancy: &Tenancy,
    growth: &Amounts,
) -> Refused<()> {
    let Some(payer) = allocation.payer else {
        return Ok(());
    };
    let partition = allocation.partition;
    let nothing_reserved = Overlay::default();
    let mut ceilings = headroom::exceeded(state, &nothing_reserved, payer.queue, partition, growth);
    if let Some(exceeded) = ceilings.find(|exceeded| exceeded.limit.is_stated) {
        return Err(Box::new(Refusal::Resize(Resize {
            queue: state.usages()[exceeded.queue].queue.path.clone(),
            more: growth.get(&exceeded.resource),
            resource: exceeded.resource,
            used: exceeded.used,
            limit: exceeded.limit.amount,
            of_user: false,
        })));
    }
    let user = &tenancy.who.user;
    let usage = state.usages().of(payer.queue, partition).user(user);
    for (resource, more) in growth.iter() {
        let used = usage.used.get(resource);
        if let Some(limit) = user_cap(state, payer.queue, partition, user, resource)
            && used.saturating_add(more) > limit
        {
            return Err(Box::new(Refusal::Resize(Resize {
                queue: tenancy.queue.clone(),
                resource: resource.clone(),
                more,
                used,
                limit,
                of_user: true,
            })));
        }
    }
    Ok(())
}

/// A driver stays for as long as its workers wait, so the room that it holds is never coming back
/// to them.
fn check_beside_driver(
    state: &State,
    queue: &Queue,
    partition: PartitionId,
    app: &App,
    pod_sets: &[PodSet],
) -> Refused<()> {
    let driver = app.driver.and_then(|id| state.pod(id));
    let allocation = driver.and_then(|driver| state.allocation_of(driver));
    let (Some(driver), Some(allocation), Some(own)) = (driver, allocation, pod_sets.last()) else {
        return Ok(());
    };
    if allocation.partition != partition {
        return Ok(());
    }
    let asked = total_charge(pod_sets);
    let both = asked.plus(allocation.charge());
    let is_own = |other: &Allocation| other.pod == app.driver;
    let is_own_or_stuck = |other: &Allocation| is_own(other) || is_stuck(state, other);
    let obstruction = match eligibility::hard_ceiling_passed(state, queue, partition, &both) {
        Some(ceiling) => Obstruction::Ceiling(ceiling),
        None if state.node_fit() == NodeFit::Ignore => return Ok(()),
        None if !fits_beside(state, &own.shape, partition, is_own) => Obstruction::OwnNode,
        None if !fits_beside(state, &own.shape, partition, is_own_or_stuck) => {
            Obstruction::OtherDrivers
        }
        None => return Ok(()),
    };
    Err(Box::new(Refusal::NoRoomBesideDriver(BesideDriver {
        is_gang: pod_sets.len() > 1 || own.count > 1,
        asked,
        driver: driver.info.name.clone(),
        driver_holds: allocation.charge().clone(),
        obstruction,
    })))
}

/// Whether some registered node could hold the shape beside the drivers on it that `stay`.
fn fits_beside(
    state: &State,
    shape: &Shape,
    partition: PartitionId,
    stays: impl Fn(&Allocation) -> bool,
) -> bool {
    let nodes = state.nodes();
    let has_room = |node: NodeId| {
        let mut wanted = shape.request.clone();
        for (_, other) in state.allocations_on(node) {
            if other.is_driver() && stays(other) {
                wanted += other.request();
            }
        }
        wanted.copies_in(|resource| nodes.size.get(node, resource)) > 0
    };
    let accepted = nodes.registered_for(&shape.demand.constraint, partition);
    nodes.size.holding(&shape.request, &accepted).any(has_room)
}

/// Whether a driver's only workers wait for some driver to end, its own or another's.
fn is_stuck(state: &State, driver: &Allocation) -> bool {
    let app = driver.payer.and_then(|payer| state.app(payer.app));
    let Some(app) = app.filter(|app| app.running == app.running_drivers) else {
        return false;
    };
    let mut pods = app.pods().filter_map(|id| state.pod(id));
    let worker = pods.find(|pod| pod.is_waiting());
    worker.is_some_and(|worker| !fits_beside(state, &worker.shape, driver.partition, |_| true))
}
