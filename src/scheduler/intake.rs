//! Keeps the books as pods come, change and go.

use std::sync::Arc;

use super::{
    Action, Demand, Role, Scheduler, Stage, Work, WorkId, WorkSpec,
    ledger::Sign,
    work::{Holding, Marks, Size},
};
use crate::nodes::{DEFAULT_PARTITION, NodeId, Presence, Seat};

impl Scheduler {
    /// Records a pod as it is now. Pods that have ended go to [`Self::remove`].
    pub fn update(&mut self, mut spec: WorkSpec) {
        let id = spec.id;
        spec.demand = self.size_of(&spec.demand).demand;
        let Some(work) = self.works.get_mut(&id) else {
            self.insert(spec, Marks::default());
            return;
        };
        if work.spec.revision == spec.revision && work.assumed.is_some() {
            return;
        }
        work.spec.revision = spec.revision.clone();
        if work.spec == spec {
            // The pod changed under our patch, which therefore failed, but in no way that bears on the decision.
            if let Some(release) = &mut work.assumed {
                release.revision = spec.revision;
                self.actions.push(Action::Release((**release).clone()));
            }
            return;
        }
        self.version += 1;
        let same_charge = (&work.spec.role, &work.spec.namespace, work.spec.created)
            == (&spec.role, &spec.namespace, spec.created)
            && work.spec.demand.request == spec.demand.request
            && work.spec.gone_by == spec.gone_by;
        if same_charge && work.holding.is_some() && !spec.is_waiting() {
            work.assumed = None;
            work.spec = spec;
            self.follow_stage(id);
        } else if let Some(before) = self.extract(id) {
            self.insert(spec, before.marks);
        }
    }

    pub fn remove(&mut self, id: WorkId) {
        self.extract(id);
    }

    pub(super) fn size_of(&mut self, demand: &Arc<Demand>) -> Size {
        if let Some((demand, charge)) = self.demands.get_key_value(demand) {
            return Size {
                demand: demand.clone(),
                charge: charge.clone(),
            };
        }
        let charge = Arc::new(self.types.charge(&demand.request));
        self.demands.insert(demand.clone(), charge.clone());
        Size {
            demand: demand.clone(),
            charge,
        }
    }

    pub(super) fn insert(&mut self, spec: WorkSpec, marks: Marks) {
        let (id, size) = (spec.id, self.size_of(&spec.demand));
        let waiting = spec.is_waiting();
        self.version += 1;
        let app = self.join_app(&spec);
        self.works.insert(
            id,
            Box::new(Work {
                spec,
                size,
                app,
                holding: None,
                assumed: None,
                marks,
            }),
        );
        self.join_ask(id);
        if waiting {
            self.enter_waiting(id, Sign::Plus);
        } else {
            self.follow_stage(id);
        }
        self.refile(app);
    }

    pub(super) fn extract(&mut self, id: WorkId) -> Option<Work> {
        let app = self.works.get(&id)?.app;
        self.version += 1;
        self.leave_ask(id);
        if self.works[&id].is_waiting() {
            self.enter_waiting(id, Sign::Minus);
        } else {
            self.set_holding(id, None);
        }
        let work = *self.works.remove(&id)?;
        self.refile(app);
        self.leave_app(&work);
        Some(work)
    }

    /// Makes a running pod's holding agree with its stage.
    pub(super) fn follow_stage(&mut self, id: WorkId) {
        let Some(work) = self.works.get_mut(&id) else {
            return;
        };
        let start = Holding {
            partition: DEFAULT_PARTITION,
            seat: None,
            since: self.now,
            deadline: None,
        };
        let mut holding = work.holding.unwrap_or(start);
        match &work.spec.stage {
            Stage::Waiting | Stage::Held(_) => return,
            Stage::Bound { node, since } => {
                let node = self.nodes.slot(node);
                let seat = match work.spec.role {
                    Role::Unmanaged => Seat::Unmanaged,
                    Role::Daemon => Seat::Daemon,
                    Role::Queued(_) => Seat::Bound,
                };
                if self.nodes[node].presence != Presence::Unregistered {
                    holding.partition = self.nodes[node].partition;
                }
                work.marks.unplaced = false;
                self.strays.remove(&id);
                holding = Holding {
                    seat: Some((node, seat)),
                    since: since.unwrap_or(holding.since),
                    deadline: None,
                    ..holding
                };
            }
            Stage::Released {
                partition,
                unschedulable,
                ..
            } => {
                let unschedulable = *unschedulable;
                if work.holding.is_none() {
                    let named = partition
                        .as_ref()
                        .and_then(|name| self.nodes.partition_named(name));
                    holding.partition = named.unwrap_or(DEFAULT_PARTITION);
                }
                // kube-scheduler has put other pods where we planned this one, or we have no plan for it yet.
                let upset = unschedulable && matches!(holding.seat, Some((_, Seat::Planned)));
                if upset || (work.holding.is_none() && !work.marks.unplaced) {
                    self.unseated.insert(id);
                }
                if unschedulable {
                    self.floating.remove(&(holding.since, id));
                    self.strays.extend((!work.spec.demand.opaque).then_some(id));
                }
            }
        }
        self.set_holding(id, Some(holding));
    }

    /// The one place where a pod takes, moves or gives back room.
    pub(super) fn set_holding(&mut self, id: WorkId, after: Option<Holding>) {
        let Some(work) = self.works.get_mut(&id) else {
            return;
        };
        let before = std::mem::replace(&mut work.holding, after);
        if before == after {
            return;
        }
        let demand = work.size.demand.clone();
        let partition = |holding: Option<Holding>| holding.map(|holding| holding.partition);
        let seat = |holding: Option<Holding>| holding.and_then(|holding| holding.seat);
        let moved = seat(before) != seat(after);
        if let Some(before) = before {
            self.floating.remove(&(before.since, id));
            self.deadlines
                .remove(&(before.deadline.unwrap_or_default(), id));
        }
        self.deadlines
            .extend(after.and_then(|after| Some((after.deadline?, id))));
        // The new comes before the old goes, so that nothing looks free or stopped in between.
        if let Some((node, seat)) = seat(after).filter(|_| moved) {
            self.nodes.seat(node, id, seat, &demand.request);
        }
        if partition(before) != partition(after) {
            for (partition, sign) in [
                (partition(after), Sign::Plus),
                (partition(before), Sign::Minus),
            ] {
                if let Some(partition) = partition {
                    self.enter_running(id, partition, sign);
                }
            }
        }
        if let Some((node, kind)) = seat(before).filter(|_| moved) {
            self.nodes.unseat(node, id, kind, &demand.request);
            if seat(after).is_none_or(|(new, _)| new != node) {
                self.room_freed(node);
            }
        }
        if after.is_none() {
            self.unseated.remove(&id);
            self.strays.remove(&id);
        }
    }

    /// Changes something that a running pod's entries depend on.
    pub(super) fn amend(&mut self, id: WorkId, change: impl FnOnce(&mut Work)) {
        let Some(holding) = self.works.get(&id).map(|work| work.holding) else {
            return;
        };
        self.version += 1;
        // With this as a second occupant, a node that is no longer registered keeps its slot meanwhile.
        let anchor = holding
            .and_then(|holding| holding.seat)
            .map(|(node, _)| node);
        let nothing = crate::resources::Amounts::NONE;
        if let Some(node) = anchor {
            self.nodes.seat(node, id, Seat::Planned, nothing);
        }
        self.set_holding(id, None);
        self.works.get_mut(&id).map(Box::as_mut).map(change);
        self.set_holding(id, holding);
        if let Some(node) = anchor {
            self.nodes.unseat(node, id, Seat::Planned, nothing);
        }
        self.refile(self.works[&id].app);
    }

    fn enter_running(&mut self, id: WorkId, partition: usize, sign: Sign) {
        let work = &self.works[&id];
        let (Some(app), Some(tenancy)) = (work.app, work.spec.tenancy()) else {
            return;
        };
        let (account, user) = (self.apps[app].account, tenancy.who.user.clone());
        self.ledger.upward(account, |account| {
            account.books[partition].usage.enter(work, sign);
            if work.is_pod() {
                sign.count(&mut account.running_pods);
            }
        });
        let users = &mut self.ledger.book_mut(account, partition).own_users;
        let usage = users.entry(user.clone()).or_default();
        usage.enter(work, sign);
        if usage.holders == 0 {
            users.remove(&user);
        }
        sign.tally_in_order(&mut self.class_priorities, tenancy.class_priority);
        sign.tally_in_order(&mut self.ledger[account].own_priorities, tenancy.priority);
        let driver_left = tenancy.driver && sign == Sign::Minus;
        self.enter_in_app(id, app, sign);
        self.enter_running_in_gang(id, sign);
        self.use_changed(account, partition, &user, sign);
        for ancestor in self.ledger[account]
            .lineage
            .clone()
            .into_iter()
            .filter(|_| driver_left)
        {
            self.reopen_cured(ancestor, partition, super::offers::Cure::DriverShare);
        }
    }

    pub(super) fn enter_waiting(&mut self, id: WorkId, sign: Sign) {
        let work = &self.works[&id];
        let (Some(app), Some(tenancy)) = (work.app, work.spec.tenancy()) else {
            return;
        };
        let account = self.apps[app].account;
        self.ledger.upward(account, |account| {
            if work.is_pod() {
                sign.count(&mut account.waiting_pods);
            }
        });
        sign.tally(&mut self.ledger[account].own_pending, &work.size);
        let draws_on_ask = tenancy.ask.is_some() && work.is_pod();
        if tenancy.driver && tenancy.gang.is_none() {
            sign.count(&mut self.apps[app].waiting_drivers);
        }
        if work.spec.stage == Stage::Waiting && !draws_on_ask && !tenancy.killed {
            if tenancy.gang.is_some() {
                self.enter_waiting_in_gang(id, sign);
            } else {
                self.enter_alone(id, sign);
            }
        }
        if sign == Sign::Minus {
            self.drop_keep(id);
        }
    }

    /// Gives released pods a node in our plan: one with room if there is one, else the one that they had.
    pub(super) fn seat_unseated(&mut self) {
        while let Some(id) = self.unseated.pop_first() {
            let Some(holding) = self.works.get(&id).and_then(|work| work.holding) else {
                continue;
            };
            if matches!(holding.seat, Some((_, Seat::Bound))) {
                continue;
            }
            let work = &self.works[&id];
            let insistent = matches!(work.spec.stage, Stage::Released { unschedulable, steered, .. } if unschedulable || steered);
            let demand = work.spec.demand.clone();
            let settled = |node: &NodeId| {
                self.nodes.potential.contains(*node) || !self.is_overfull(*node, &demand.request)
            };
            let planned = work.node();
            let node = planned
                .filter(settled)
                .or_else(|| self.node_with_room(&demand, holding.partition))
                .or(planned);
            let node = node.or_else(|| self.nearest_node(&demand, holding.partition));
            let seat = node.map(|node| (node, if insistent { Seat::Kept } else { Seat::Planned }));
            let deadline = Some(self.now + self.patience(node));
            self.set_holding(
                id,
                Some(Holding {
                    seat,
                    deadline,
                    ..holding
                }),
            );
        }
    }

    /// Whether more is planned for the node than it has, in any resource of `request`.
    pub(super) fn is_overfull(&self, node: NodeId, request: &crate::resources::Amounts) -> bool {
        let (taken, node) = (self.nodes[node].taken(), &self.nodes[node]);
        request
            .iter()
            .any(|(resource, _)| taken.get(resource) > node.spec.allocatable.get(resource))
    }
}
