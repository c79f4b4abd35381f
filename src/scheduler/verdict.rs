//! Could it ever run? A refusal rests only on what waiting cannot cure: settings, and registered nodes at full size.

use std::sync::Arc;

use super::{
    App, Cause, Demand, Reason, Scheduler, Tenancy,
    fit::place,
    gangs::GangKey,
    lines::{Homes, LineKey},
    reason::in_partition,
    work::{Bundle, Size, total_charge},
};
use crate::{
    nodes::{DEFAULT_PARTITION, NodeSet, PartitionId},
    queues::{Ceiling, NodeFit, Queue, Standing},
    resources::{Amounts, Resource},
};

const AUTOSCALING_HINT: &str = "If an autoscaler could add such a node, declare its pool in spec.cluster.nodePools of \
                                queue root, or set nodeFit: Ignore there.";

/// A pod, template or ask that has yet to be accepted.
pub struct Applicant<'a> {
    pub namespace: &'a str,
    pub tenancy: &'a Tenancy,
    pub demand: &'a Arc<Demand>,
    /// How many like it must start together, as far as is certain.
    pub copies: usize,
    /// Its application was accepted earlier, though none of its pods may be left.
    pub continues: bool,
}

impl Scheduler {
    /// Accepts, perhaps with a warning, or refuses.
    pub fn admit(&self, applicant: &Applicant) -> Result<Option<String>, Reason> {
        let Applicant { namespace, tenancy, .. } = applicant;
        let queue = self.tree.queue(&tenancy.queue);
        let app = self.app_of(namespace, tenancy);
        if app.is_none() && !applicant.continues {
            check_access(&queue, applicant)?;
            self.takes_applications(&queue, None)?;
        }
        self.allows_priority(&queue, tenancy.priority)?;
        if let Some(ask) = tenancy.ask.as_ref().and_then(|name| self.ask(namespace, name)) {
            return ask.mismatch(tenancy, applicant.demand).map_or(Ok(None), Err);
        }
        let (warning, partition) = self.could_ever_run(applicant)?;
        if let Some(app) = app.filter(|_| !tenancy.driver) {
            self.fits_beside_driver(&queue, partition, app, applicant)?;
        }
        Ok(warning)
    }

    /// Whether a pod that was accepted would be accepted by the settings as they are now.
    pub fn readmit(&self, applicant: &Applicant) -> Result<(), Reason> {
        let queue = self.tree.queue(&applicant.tenancy.queue);
        check_access(&queue, applicant)?;
        self.takes_applications(&queue, Some(&queue.path))?;
        self.allows_priority(&queue, applicant.tenancy.priority)?;
        self.could_ever_run(&Applicant { tenancy: &Tenancy { gang: None, ..applicant.tenancy.clone() }, ..*applicant })
            .map(drop)
    }

    /// The part of [`Self::admit`] that concerns size alone.
    pub fn could_ever_run(&self, applicant: &Applicant) -> Result<(Option<String>, PartitionId), Reason> {
        let (queue, bundle) = (self.tree.queue(&applicant.tenancy.queue), self.bundle_with(applicant));
        let partition = self.homes(&queue, &bundle)?[0];
        let warning = if self.node_fit() == NodeFit::Ignore {
            let unfit = self.check_registered_nodes(partition, &bundle).is_err();
            unfit.then(|| {
                "no registered node can hold this pod; it will stay unschedulable until an autoscaler adds one".into()
            })
        } else {
            let none = self.nodes.partitions[partition].registered.is_empty();
            none.then(|| "no node is registered for this pod yet; it will wait for one".into())
        };
        Ok((warning, partition))
    }

    /// Whether a pod may grow to `demand`. One that is running cannot be made to wait, so it must fit now.
    pub fn admit_resize(&self, id: super::WorkId, tenancy: &Tenancy, demand: &Arc<Demand>) -> Result<(), Reason> {
        let work = self.work(id);
        let mut demand = Arc::clone(demand);
        if let Some(holding) =
            work.and_then(|work| work.holding).filter(|holding| holding.partition != DEFAULT_PARTITION)
        {
            Arc::make_mut(&mut demand).partition = Some(self.nodes.partitions[holding.partition].name.clone())
                .filter(|name| self.tree.queue(&tenancy.queue).may_use(name));
        }
        let alone = Tenancy { gang: None, ..tenancy.clone() };
        self.could_ever_run(&Applicant {
            namespace: "",
            tenancy: &alone,
            demand: &demand,
            copies: 1,
            continues: true,
        })?;
        let Some(work) = work else { return Ok(()) };
        let (Some(app), Some(holding)) = (work.app.map(|app| &self.apps[app]), work.holding) else { return Ok(()) };
        let ask = tenancy.ask.as_ref().and_then(|name| self.ask(&work.spec.namespace, name));
        ask.and_then(|ask| ask.mismatch(tenancy, &demand)).map_or(Ok(()), Err)?;
        let growth = self.types.charge(&demand.request).minus(work.charge());
        for (resource, more) in growth.iter() {
            let account = &self.ledger[app.account];
            let ceilings = account.lineage.iter().filter_map(|above| {
                let used = self.ledger.book(*above, holding.partition).usage.used.get(resource);
                Some((
                    self.stated_limit(*above, holding.partition, resource)?,
                    used,
                    *above,
                    Cause::ExceedsQueueCeiling,
                ))
            });
            let used = account.books[holding.partition].user(&app.user).used.get(resource);
            let cap = self.user_cap(app.account, holding.partition, &app.user, resource);
            let mut limits = ceilings.chain(cap.map(|cap| (cap, used, app.account, Cause::UserLimit)));
            if let Some((limit, used, above, cause)) =
                limits.find(|(limit, used, ..)| used.saturating_add(more) > *limit)
            {
                let setting = if cause == Cause::UserLimit { "users.limitFactor" } else { "maxCapacity" };
                return Err(cause.because(format!(
                    "this resize needs {} more {resource}, but {} of the {} allowed in queue {} (spec.{setting}) is in use. Try again when there is room.",
                    resource.spell(more), resource.spell(used), resource.spell(limit), self.ledger[above].queue.path
                )));
            }
        }
        Ok(())
    }

    pub fn app_of(&self, namespace: &str, tenancy: &Tenancy) -> Option<&App> {
        self.apps_named(namespace, &tenancy.app)
            .find(|app| app.user == tenancy.who.user && self.queue_of(app).path == tenancy.queue)
    }

    pub fn allows_priority(&self, queue: &Queue, priority: i32) -> Result<(), Reason> {
        match queue.inherited(|spec| spec.apps.max_priority) {
            Some((most, source)) if priority > most => Err(Cause::ExceedsMaxPriority.because(format!(
                "priority {priority} is above the {most} that queue {} allows (spec.apps.maxPriority of {}). Ask for {most} or less.",
                queue.path, source.path
            ))),
            _ => Ok(()),
        }
    }

    /// Whether the queue takes one more application: a new one, or one that moves `from` another queue.
    pub fn takes_applications(&self, queue: &Queue, from: Option<&str>) -> Result<(), Reason> {
        let path = &queue.path;
        if let Some(reason) = unfit_for_new_apps(queue).filter(|reason| reason.cause != Cause::QueueNotReady) {
            return Err(reason);
        }
        if let Some(stopped) = queue.stopped_by() {
            return Err(Cause::QueueStopped.because(format!(
                "queue {path} takes no new applications (spec.state of {} is Stopped). Use another queue.",
                stopped.path
            )));
        }
        for above in
            queue.lineage().filter(|above| from.is_none_or(|from| !crate::queues::path::is_within(from, &above.path)))
        {
            let held = || self.ledger.find(&above.path).map_or(0, |account| self.ledger[account].apps);
            if let Some(most) = above.spec.apps.max_total.filter(|most| held() >= *most) {
                return Err(Cause::TooManyApps.because(format!(
                    "queue {} already has its {most} applications (spec.apps.maxTotal). Submit again when one has ended.",
                    above.path
                )));
            }
        }
        Ok(())
    }

    /// The applicant together with the waiting members of its gang. Members may differ, so absent ones count as nothing.
    pub(super) fn bundle_with(&self, applicant: &Applicant) -> Bundle {
        let Applicant { tenancy, demand, .. } = applicant;
        let size = Size { demand: Arc::clone(demand), charge: Arc::new(self.types.charge(&demand.request)) };
        let mut bundle = Bundle::new();
        if let Some(tag) = &tenancy.gang {
            let key = GangKey {
                namespace: applicant.namespace.into(),
                name: tag.name.clone(),
                user: tenancy.who.user.clone(),
                queue: tenancy.queue.clone(),
            };
            match self.gangs.all.get(&key) {
                Some(gang) if !gang.running.is_empty() => return smallvec::smallvec![(size, 1)],
                Some(gang) if applicant.copies == 1 && gang.waiting.len() < tag.size => {
                    bundle = self.bundle_of(gang.waiting.iter().map(|(.., id)| *id));
                }
                _ => {}
            }
        }
        bundle.push((size, applicant.copies));
        bundle
    }

    pub(super) fn homes_of(&self, line: &LineKey) -> Result<Homes, Reason> {
        let queue = &self.ledger[line.account].queue;
        let unreadable = matches!(queue.standing, Standing::Invalid { .. });
        match unfit_for_new_apps(queue) {
            Some(reason) if !line.established || unreadable => Err(reason),
            _ => self.homes(queue, &self.lines.kind(line.kind).key.bundle),
        }
    }

    /// The partition that `bundle` belongs in, then those where it may borrow.
    pub(super) fn homes(&self, queue: &Queue, bundle: &[(Size, usize)]) -> Result<Homes, Reason> {
        bundle.iter().try_for_each(|(size, _)| self.check_max_allocation(queue, &size.demand.request))?;
        let partitions = &self.nodes.partitions;
        let named = bundle[0].0.demand.partition.as_ref();
        let preferred = named.or_else(|| queue.inherited(|spec| spec.default_partition.as_ref()).map(|(name, _)| name));
        let preferred = preferred.map_or(Ok(DEFAULT_PARTITION), |name| self.usable_partition(queue, name))?;
        let verdict = self.check_partition(queue, preferred, bundle);
        if partitions.len() == 1 || named.is_some() {
            return verdict.map(|()| smallvec::smallvec![preferred]);
        }
        let holds = |id: &PartitionId| {
            self.check_registered_nodes(*id, bundle).is_ok() && self.check_partition(queue, *id, bundle).is_ok()
        };
        let able: Homes = (0..partitions.len()).filter(holds).collect();
        let lenders = able.iter().copied().filter(|id| partitions[*id].lends);
        if able.contains(&preferred) {
            return Ok([preferred].into_iter().chain(lenders.filter(|_| preferred == DEFAULT_PARTITION)).collect());
        }
        let open: Homes = able.iter().copied().filter(|id| queue.may_use(&partitions[*id].name)).collect();
        let names = |ids: &[PartitionId]| {
            let names = ids.iter().map(|id| if *id == DEFAULT_PARTITION { "(default)" } else { &partitions[*id].name });
            names.collect::<Vec<_>>().join(", ")
        };
        match (open.len(), lenders.collect::<Homes>(), verdict) {
            (1, ..) => Ok(open),
            (2.., ..) => Err(Cause::AmbiguousPartition.because(format!(
                "partitions {} could each hold this pod. Choose one with the label yarnq.io/partition.",
                names(&open)
            ))),
            (0, lenders, _) if !lenders.is_empty() => Ok(lenders),
            (0, _, Ok(())) => Ok(smallvec::smallvec![preferred]),
            (0, _, Err(_)) if !able.is_empty() => Err(Cause::AccessDenied.because(format!(
                "only partition {} can hold this pod, and queue {} may not use it (spec.partitions). Use another queue.",
                names(&able),
                queue.path
            ))),
            (0, _, Err(reason)) => Err(reason),
        }
    }

    fn usable_partition(&self, queue: &Queue, name: &str) -> Result<PartitionId, Reason> {
        match self.nodes.partition_named(name) {
            Some(id) if queue.may_use(name) => Ok(id),
            Some(_) => Err(Cause::AccessDenied.because(format!(
                "queue {} may not use partition {name} (spec.partitions). Use another queue or partition.",
                queue.path
            ))),
            None => Err(Cause::UnknownPartition.because(format!(
                "there is no partition {name:?}. Partitions are declared in spec.cluster.partitions of queue root."
            ))),
        }
    }

    fn check_max_allocation(&self, queue: &Queue, request: &Amounts) -> Result<(), Reason> {
        for (resource, amount) in request.iter() {
            if let Some((most, source)) = queue.max_allocation(resource).filter(|(most, _)| amount > *most) {
                let source = format!("spec.maxAllocation of {}", source.path);
                return Err(too_large(queue, resource, amount, most, &source, ", or use another queue."));
            }
            let declared = self.types.of(resource).and_then(|(name, bounds)| Some((name, bounds.maximum?)));
            if let Some((name, most)) = declared.filter(|(_, most)| amount > *most) {
                return Err(too_large(
                    queue,
                    resource,
                    amount,
                    most,
                    &format!("spec.maximumAllocation of ResourceType {name}"),
                    ".",
                ));
            }
        }
        Ok(())
    }

    fn check_partition(&self, queue: &Queue, partition: PartitionId, bundle: &[(Size, usize)]) -> Result<(), Reason> {
        let by_nodes = self.node_fit() == NodeFit::Required && !self.nodes.partitions[partition].registered.is_empty();
        let charge = total_charge(bundle);
        let what = match bundle {
            [(_, 1)] => "this pod asks".to_owned(),
            _ => format!(
                "these {} pods, which must start together, ask",
                bundle.iter().map(|(_, count)| count).sum::<usize>()
            ),
        };
        if by_nodes {
            bundle.iter().try_for_each(|(size, _)| self.check_largest_node(queue, partition, &size.demand))?;
        }
        if let Some((resource, most, source)) = self.ceiling_passed(queue, partition, &charge) {
            return Err(Cause::ExceedsQueueCeiling.because(format!(
                "{what} for {} {resource}, but queue {} can never hold more than {}{} ({source}). Ask for less, or use another queue.",
                resource.spell(charge.get(resource)),
                queue.path,
                resource.spell(most),
                in_partition(&self.nodes.partitions[partition].name),
            )));
        }
        if by_nodes { self.check_registered_nodes(partition, bundle) } else { Ok(()) }
    }

    /// A resource in which `charge` is above the most that the queue could ever hold, that most, and its source.
    fn ceiling_passed<'a>(
        &self,
        queue: &Queue,
        partition: PartitionId,
        charge: &'a Amounts,
    ) -> Option<(&'a Resource, u64, String)> {
        let place = &self.nodes.partitions[partition];
        let by_nodes = self.node_fit() == NodeFit::Required && !place.registered.is_empty();
        charge.iter().find_map(|(resource, amount)| {
            let total = place.totals.registered.get(resource);
            let stated =
                queue.lineage().filter_map(|above| match above.capacities(&place.name).ceiling.get(resource) {
                    Ceiling::Quantity(quantity) => Some((resource.amount(quantity), above)),
                    Ceiling::Percent(share) if share == crate::resources::Fraction::ONE => None,
                    Ceiling::Percent(share) => {
                        (by_nodes || share.0 == 0).then(|| (above.ceiling(&place.name, resource, total), above))
                    }
                });
            match stated.min_by_key(|(most, _)| *most).filter(|(most, _)| amount > *most) {
                Some((most, source)) => Some((resource, most, format!("spec.maxCapacity of {}", source.path))),
                None => (by_nodes && amount > total).then(|| (resource, total, "all registered nodes together".into())),
            }
        })
    }

    fn check_largest_node(&self, queue: &Queue, partition: PartitionId, demand: &Demand) -> Result<(), Reason> {
        let place = &self.nodes.partitions[partition];
        if self.nodes.size.holding(&demand.request, &place.registered).next().is_some() {
            return Ok(());
        }
        for (resource, amount) in demand.request.iter() {
            if self.nodes.partitions.iter().all(|each| each.totals.registered.get(resource) == 0) {
                return Err(self.unknown_resource(resource, amount));
            }
            let most = self.nodes.size.largest(resource, &place.registered);
            if amount > most {
                let source = format!("the most on any registered node{}", in_partition(&place.name));
                return Err(too_large(queue, resource, amount, most, &source, &format!(". {AUTOSCALING_HINT}")));
            }
        }
        Ok(())
    }

    fn unknown_resource(&self, resource: &Resource, amount: u64) -> Reason {
        let last_word = |name: &Resource| name.as_str().rsplit('/').next().map(str::to_lowercase);
        let mut offered =
            self.nodes.partitions.iter().flat_map(|each| each.totals.registered.iter().map(|(name, _)| name));
        let advice = match offered.find(|other| last_word(other) == last_word(resource)) {
            Some(other) => {
                format!("Nodes offer {other}: ask for that, or declare {resource} an alias of it in a ResourceType.")
            }
            None => format!("Check its spelling. {AUTOSCALING_HINT}"),
        };
        let asked = resource.spell(amount);
        Cause::UnknownResource
            .because(format!("this pod asks for {asked} {resource}, but the registered nodes offer 0. {advice}"))
    }

    fn check_registered_nodes(&self, partition: PartitionId, bundle: &[(Size, usize)]) -> Result<(), Reason> {
        let accepted =
            |size: &Size| [self.nodes.registered_for(&size.demand.constraint, partition), NodeSet::default()];
        let nodes: smallvec::SmallVec<[_; 1]> = bundle.iter().map(|(size, _)| accepted(size)).collect();
        let Err(stuck) = place(&self.nodes.size, bundle, &nodes, &[]) else { return Ok(()) };
        let (request, nodes) = (&bundle[stuck].0.demand.request, &nodes[stuck][0]);
        let within = in_partition(&self.nodes.partitions[partition].name);
        let largest = request.asked().map(|(resource, _)| (resource.clone(), self.nodes.size.largest(resource, nodes)));
        let problem = if nodes.is_empty() {
            format!("no registered node{within} matches this pod's node selector, affinity and tolerations")
        } else if self.nodes.size.holding(request, nodes).next().is_some() {
            format!(
                "the registered nodes{within} cannot hold all of this gang at once, even when empty (one member asks for {request})"
            )
        } else {
            let largest: Amounts = largest.collect();
            format!(
                "this pod asks for {request}, but no one node{within} that it accepts has all of that (each on its own, the most is {largest})"
            )
        };
        Err(Cause::NoNodeFits.because(format!("{problem}. Change what it asks for. {AUTOSCALING_HINT}")))
    }

    /// A driver stays for as long as its workers wait, so the room that it holds is never coming back to them.
    fn fits_beside_driver(
        &self,
        queue: &Queue,
        partition: PartitionId,
        app: &App,
        applicant: &Applicant,
    ) -> Result<(), Reason> {
        let demand = applicant.demand;
        let driver = app.driver.map(|id| &self.works[&id]);
        let Some(driver) = driver.filter(|driver| driver.holding.is_some_and(|holding| holding.partition == partition))
        else {
            return Ok(());
        };
        let wanted = total_charge(&self.bundle_with(applicant));
        let both = wanted.plus(driver.charge());
        let accepted = self.nodes.registered_for(&demand.constraint, partition);
        let spare = |node: &usize| {
            Some(*node) != driver.node()
                || demand.request.plus(&driver.size.demand.request).fits_in(&self.nodes[*node].size())
        };
        let problem = match self.ceiling_passed(queue, partition, &both) {
            Some((resource, most, source)) => {
                format!("queue {} can never hold more than {} {resource} ({source})", queue.path, resource.spell(most))
            }
            None if self.node_fit() == NodeFit::Ignore
                || self.nodes.size.holding(&demand.request, &accepted).any(|node| spare(&node)) =>
            {
                return Ok(());
            }
            None => "the only node large enough is the driver's".to_owned(),
        };
        Err(Cause::NoRoomBesideDriver.because(format!(
            "this pod{} asks for {wanted} and its driver {} holds {}, but {problem}. Make either smaller, or use another queue.",
            if applicant.tenancy.gang.is_some() { "'s gang" } else { "" },
            driver.spec.name, driver.charge()
        )))
    }
}

fn check_access(queue: &Queue, Applicant { namespace, tenancy, .. }: &Applicant) -> Result<(), Reason> {
    if queue.may_submit(&tenancy.who, namespace) {
        return Ok(());
    }
    Err(Cause::AccessDenied.because(format!(
        "user {:?} in namespace {namespace} may not submit to queue {}: no spec.submit list on it or above it names them. \
         Ask its administrator, or use another queue.",
        tenancy.who.user, queue.path
    )))
}

/// Why applications that have not started cannot start in this queue, if they cannot.
pub(super) fn unfit_for_new_apps(queue: &Queue) -> Option<Reason> {
    let path = &queue.path;
    Some(match &queue.standing {
        Standing::Missing => {
            Cause::UnknownQueue.because(format!("there is no queue {path}. `kubectl get queues` lists them."))
        }
        Standing::AutoCreatable => Cause::QueueNotReady.because(format!("queue {path} is being created.")),
        Standing::Orphaned { missing } => {
            Cause::QueueNotReady.because(format!("queue {path} waits for its ancestor {missing} to be created."))
        }
        Standing::Invalid { queue, error } => {
            Cause::QueueNotReady.because(format!("queue {queue} is invalid: {error}."))
        }
        Standing::Sound if queue.is_leaf() => return None,
        Standing::Sound => {
            let example = queue.children.first().map_or_else(|| format!("{path}.NAME"), ToString::to_string);
            Cause::NotALeaf.because(format!(
                "queue {path} is a parent, and pods run only in leaves. Use one below it, such as {example}."
            ))
        }
    })
}

fn too_large(queue: &Queue, resource: &Resource, amount: u64, most: u64, source: &str, ending: &str) -> Reason {
    let (amount, most) = (resource.spell(amount), resource.spell(most));
    let less = if resource.is_bytes() { "less" } else { "fewer" };
    Cause::ExceedsMaxAllocation.because(format!(
        "this pod asks for {amount} {resource}, but queue {} allows {most} per pod ({source}). Ask for {most} or {less}{ending}",
        queue.path
    ))
}
