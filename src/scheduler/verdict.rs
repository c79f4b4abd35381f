//! Could it ever run? A refusal rests only on what waiting cannot cure: settings, and registered nodes at full size.

use std::sync::Arc;

use super::{
    App, Cause, Demand, Reason, Scheduler, Tenancy,
    gangs::GangKey,
    work::{Bundle, Size, total_charge},
};
use crate::{
    nodes::{DEFAULT_PARTITION, PartitionId},
    queues::{NodeFit, Queue, Standing},
};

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
        let Applicant {
            namespace, tenancy, ..
        } = applicant;
        let queue = self.tree.queue(&tenancy.queue);
        let app = self.app_of(namespace, tenancy);
        if app.is_none() && !applicant.continues {
            check_access(&queue, applicant)?;
            self.takes_applications(&queue, None)?;
        }
        self.allows_priority(&queue, tenancy.priority)?;
        if let Some(ask) = tenancy
            .ask
            .as_ref()
            .and_then(|name| self.ask(namespace, name))
        {
            return ask
                .mismatch(tenancy, applicant.demand)
                .map_or(Ok(None), Err);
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
        self.could_ever_run(&Applicant {
            tenancy: &Tenancy {
                gang: None,
                ..applicant.tenancy.clone()
            },
            ..*applicant
        })
        .map(drop)
    }

    /// The part of [`Self::admit`] that concerns size alone.
    pub fn could_ever_run(
        &self,
        applicant: &Applicant,
    ) -> Result<(Option<String>, PartitionId), Reason> {
        let (queue, bundle) = (
            self.tree.queue(&applicant.tenancy.queue),
            self.bundle_with(applicant),
        );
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
    pub fn admit_resize(
        &self,
        id: super::WorkId,
        tenancy: &Tenancy,
        demand: &Arc<Demand>,
    ) -> Result<(), Reason> {
        let work = self.work(id);
        let mut demand = Arc::clone(demand);
        if let Some(holding) = work
            .and_then(|work| work.holding)
            .filter(|holding| holding.partition != DEFAULT_PARTITION)
        {
            Arc::make_mut(&mut demand).partition =
                Some(self.nodes.partitions[holding.partition].name.clone())
                    .filter(|name| self.tree.queue(&tenancy.queue).may_use(name));
        }
        let alone = Tenancy {
            gang: None,
            ..tenancy.clone()
        };
        self.could_ever_run(&Applicant {
            namespace: "",
            tenancy: &alone,
            demand: &demand,
            copies: 1,
            continues: true,
        })?;
        let Some(work) = work else { return Ok(()) };
        let (Some(app), Some(holding)) = (work.app.map(|app| &self.apps[app]), work.holding) else {
            return Ok(());
        };
        let ask = tenancy
            .ask
            .as_ref()
            .and_then(|name| self.ask(&work.spec.namespace, name));
        ask.and_then(|ask| ask.mismatch(tenancy, &demand))
            .map_or(Ok(()), Err)?;
        let growth = self.types.charge(&demand.request).minus(work.charge());
        for (resource, more) in growth.iter() {
            let account = &self.ledger[app.account];
            let ceilings = account.lineage.iter().filter_map(|above| {
                let used = self
                    .ledger
                    .book(*above, holding.partition)
                    .usage
                    .used
                    .get(resource);
                Some((
                    self.stated_limit(*above, holding.partition, resource)?,
                    used,
                    *above,
                    Cause::ExceedsQueueCeiling,
                ))
            });
            let used = account.books[holding.partition]
                .user(&app.user)
                .used
                .get(resource);
            let cap = self.user_cap(app.account, holding.partition, &app.user, resource);
            let mut limits =
                ceilings.chain(cap.map(|cap| (cap, used, app.account, Cause::UserLimit)));
            if let Some((limit, used, above, cause)) =
                limits.find(|(limit, used, ..)| used.saturating_add(more) > *limit)
            {
                let setting = if cause == Cause::UserLimit {
                    "users.limitFactor"
                } else {
                    "maxCapacity"
                };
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
        if let Some(reason) =
            unfit_for_new_apps(queue).filter(|reason| reason.cause != Cause::QueueNotReady)
        {
            return Err(reason);
        }
        if let Some(stopped) = queue.stopped_by() {
            return Err(Cause::QueueStopped.because(format!(
                "queue {path} takes no new applications (spec.state of {} is Stopped). Use another queue.",
                stopped.path
            )));
        }
        for above in queue.lineage().filter(|above| {
            from.is_none_or(|from| !crate::queues::path::is_within(from, &above.path))
        }) {
            let held = || {
                self.ledger
                    .find(&above.path)
                    .map_or(0, |account| self.ledger[account].apps)
            };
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
        let Applicant {
            tenancy, demand, ..
        } = applicant;
        let size = Size {
            demand: Arc::clone(demand),
            charge: Arc::new(self.types.charge(&demand.request)),
        };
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
        let Some(driver) = driver.filter(|driver| {
            driver
                .holding
                .is_some_and(|holding| holding.partition == partition)
        }) else {
            return Ok(());
        };
        let wanted = total_charge(&self.bundle_with(applicant));
        let both = wanted.plus(driver.charge());
        let accepted = self.nodes.registered_for(&demand.constraint, partition);
        let spare = |node: &usize| {
            Some(*node) != driver.node()
                || demand
                    .request
                    .plus(&driver.size.demand.request)
                    .fits_in(&self.nodes[*node].size())
        };
        let problem = match self.ceiling_passed(queue, partition, &both) {
            Some((resource, most, source)) => {
                format!(
                    "queue {} can never hold more than {} {resource} ({source})",
                    queue.path,
                    resource.spell(most)
                )
            }
            None if self.node_fit() == NodeFit::Ignore
                || self
                    .nodes
                    .size
                    .holding(&demand.request, &accepted)
                    .any(|node| spare(&node)) =>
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

fn check_access(
    queue: &Queue,
    Applicant {
        namespace, tenancy, ..
    }: &Applicant,
) -> Result<(), Reason> {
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
        Standing::Missing => Cause::UnknownQueue.because(format!(
            "there is no queue {path}. `kubectl get queues` lists them."
        )),
        Standing::AutoCreatable => {
            Cause::QueueNotReady.because(format!("queue {path} is being created."))
        }
        Standing::Orphaned { missing } => Cause::QueueNotReady.because(format!(
            "queue {path} waits for its ancestor {missing} to be created."
        )),
        Standing::Invalid { queue, error } => {
            Cause::QueueNotReady.because(format!("queue {queue} is invalid: {error}."))
        }
        Standing::Sound if queue.is_leaf() => return None,
        Standing::Sound => {
            let example = queue
                .children
                .first()
                .map_or_else(|| format!("{path}.NAME"), ToString::to_string);
            Cause::NotALeaf.because(format!(
                "queue {path} is a parent, and pods run only in leaves. Use one below it, such as {example}."
            ))
        }
    })
}
