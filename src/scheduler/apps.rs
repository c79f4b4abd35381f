//! Applications: the pods of one user, in one queue and namespace, that share a name.
//!
//! An application sorts its waiting pods into groups of like size, and only the first of each group stands in a
//! line. So a change to the application's rank costs a few steps, however many pods it has.

use std::collections::VecDeque;

use super::{
    Scheduler, Work, WorkId, WorkSpec,
    ledger::{AccountId, Sign},
    lines::{LineId, Rank},
    work::{Bundle, Turn},
};
use crate::{
    Name,
    queues::Ordering,
    resources::{Amounts, Shares},
    time::Time,
};

pub(super) type AppId = usize;

pub struct App {
    pub name: Name,
    pub user: Name,
    pub used: Amounts,
    /// Its pods and slots that hold room.
    pub running: usize,
    pub started: Option<Time>,
    pub(super) account: AccountId,
    /// Oldest first.
    pub(super) members: VecDeque<(Time, WorkId)>,
    pub(super) driver: Option<WorkId>,
    pub(super) running_drivers: usize,
    pub(super) waiting_drivers: usize,
    pub(super) groups: Vec<Group>,
}

pub(super) struct Group {
    pub bundle: Bundle,
    pub driver: bool,
    pub gang_size: usize,
    /// Pods, or the leaders of gangs, in turn.
    pub waiting: VecDeque<Turn>,
    pub filed: Option<(LineId, Rank)>,
}

impl App {
    pub fn members(&self) -> impl DoubleEndedIterator<Item = WorkId> + ExactSizeIterator + '_ {
        self.members.iter().map(|(_, id)| *id)
    }

    pub fn submitted(&self) -> Time {
        self.members
            .front()
            .map_or_else(Time::default, |(created, _)| *created)
    }

    /// The pod that speaks for it: its driver, or else its oldest.
    pub fn first(&self) -> Option<WorkId> {
        self.driver.or(self.members().next())
    }

    pub fn driver(&self) -> Option<WorkId> {
        self.driver
    }

    /// Workers are no use without their driver, and could take the room that it needs.
    pub(super) fn awaits_driver(&self) -> bool {
        self.waiting_drivers > 0 && self.running_drivers == 0
    }
}

impl Scheduler {
    pub fn apps(&self) -> impl Iterator<Item = &App> {
        self.apps.iter().map(|(_, app)| app)
    }

    /// More than one if several users, or several queues, use the name.
    pub fn apps_named(&self, namespace: &str, name: &str) -> impl Iterator<Item = &App> {
        self.apps_by_name
            .get(&(namespace.into(), name.into()))
            .into_iter()
            .flatten()
            .map(|id| &self.apps[*id])
    }

    pub fn queue_of(&self, app: &App) -> &std::sync::Arc<crate::queues::Queue> {
        &self.ledger[app.account].queue
    }

    pub(super) fn join_app(&mut self, spec: &WorkSpec) -> Option<AppId> {
        let tenancy = spec.tenancy()?;
        let account = self.ledger.open(&tenancy.queue, &self.tree);
        let namesakes = self
            .apps_by_name
            .entry((spec.namespace.clone(), tenancy.app.clone()))
            .or_default();
        let known = namesakes.iter().copied().find(|id| {
            self.apps[*id].account == account && self.apps[*id].user == tenancy.who.user
        });
        let id = known.unwrap_or_else(|| {
            let id = self.apps.insert(App {
                name: tenancy.app.clone(),
                user: tenancy.who.user.clone(),
                used: Amounts::default(),
                running: 0,
                started: None,
                account,
                members: VecDeque::with_capacity(1),
                driver: None,
                running_drivers: 0,
                waiting_drivers: 0,
                groups: Vec::new(),
            });
            namesakes.push(id);
            self.ledger[account].own_apps.insert(id);
            self.ledger.upward(account, |account| account.apps += 1);
            id
        });
        let app = &mut self.apps[id];
        enter_sorted(&mut app.members, (spec.created, spec.id), Sign::Plus);
        if tenancy.driver {
            app.driver = Some(spec.id);
        }
        if tenancy.killed {
            self.review.killed.insert(spec.id);
        }
        let running_since = if let super::Stage::Bound { since, .. } = spec.stage {
            since
        } else {
            None
        };
        spec.app_started
            .or(running_since)
            .into_iter()
            .for_each(|started| self.note_start(id, started));
        Some(id)
    }

    pub(super) fn leave_app(&mut self, work: &Work) {
        let Some(id) = work.app else { return };
        let app = &mut self.apps[id];
        enter_sorted(
            &mut app.members,
            (work.spec.created, work.spec.id),
            Sign::Minus,
        );
        app.driver.take_if(|driver| *driver == work.spec.id);
        if !app.members.is_empty() {
            return self.refile(Some(id));
        }
        let app = self.apps.remove(id);
        let key = (work.spec.namespace.clone(), app.name);
        if let Some(namesakes) = self.apps_by_name.get_mut(&key) {
            namesakes.retain(|other| *other != id);
            if namesakes.is_empty() {
                self.apps_by_name.remove(&key);
            }
        }
        self.ledger[app.account].own_apps.remove(&id);
        self.ledger[app.account]
            .own_started
            .remove(&(app.started.unwrap_or_default(), id));
        self.ledger.upward(app.account, |account| account.apps -= 1);
    }

    fn note_start(&mut self, id: AppId, started: Time) {
        let app = &mut self.apps[id];
        if app.started.is_none_or(|known| started < known) {
            let all = &mut self.ledger[app.account].own_started;
            all.remove(&(app.started.unwrap_or_default(), id));
            all.insert((started, id));
            app.started = Some(started);
        }
    }

    pub(super) fn enter_in_app(&mut self, work: WorkId, id: AppId, sign: Sign) {
        self.note_start(id, self.now);
        let (work, app) = (&self.works[&work], &mut self.apps[id]);
        let was_running = app.running > 0;
        sign.apply(&mut app.used, work.charge());
        sign.count(&mut app.running);
        if work.is_driver() {
            sign.count(&mut app.running_drivers);
        }
        if was_running != (app.running > 0) {
            self.ledger.upward(app.account, |account| {
                sign.count(&mut account.running_apps);
                sign.tally(&mut account.running_apps_by_user, &app.user);
            });
        }
    }

    pub(super) fn enter_alone(&mut self, id: WorkId, sign: Sign) {
        let work = &self.works[&id];
        self.enter_in_group(
            id,
            smallvec::smallvec![(work.size.clone(), 1)],
            work.is_driver(),
            sign,
        );
    }

    /// The application must be refiled afterwards.
    pub(super) fn enter_in_group(&mut self, id: WorkId, bundle: Bundle, driver: bool, sign: Sign) {
        let work = &self.works[&id];
        let Some(app) = work.app else { return };
        let (groups, gang_size) = (&mut self.apps[app].groups, work.gang_size());
        let found = groups.iter().position(|group| {
            group.bundle == bundle && group.driver == driver && group.gang_size == gang_size
        });
        let index = found.unwrap_or_else(|| {
            groups.reserve_exact(usize::from(groups.is_empty()));
            groups.push(Group {
                bundle,
                driver,
                gang_size,
                waiting: VecDeque::with_capacity(1),
                filed: None,
            });
            groups.len() - 1
        });
        enter_sorted(&mut groups[index].waiting, work.turn(), sign);
    }

    /// Puts the first pod of each of the application's groups in its right line, at its right rank.
    pub(super) fn refile(&mut self, app: Option<AppId>) {
        let Some(id) = app.filter(|id| !self.apps[*id].groups.is_empty()) else {
            return;
        };
        let mut groups = std::mem::take(&mut self.apps[id].groups);
        groups.retain_mut(|group| {
            let app = &self.apps[id];
            let first = group
                .waiting
                .front()
                .filter(|_| group.driver || !app.awaits_driver());
            let rank = first.map(|turn| self.rank(app, group.driver, *turn));
            let wanted = rank.map(|rank| (self.line_for(id, group), rank));
            if wanted != group.filed {
                self.move_in_lines(group.filed.as_ref(), wanted.clone());
                group.filed = wanted;
            }
            !group.waiting.is_empty()
        });
        if !groups.is_empty() {
            self.apps[id].groups = groups;
        }
    }

    pub(super) fn rank(&self, app: &App, driver: bool, (priority, created, id): Turn) -> Rank {
        let fair = self.ledger[app.account].queue.ordering() == Ordering::Fair;
        Rank {
            priority,
            // Under Fair a newcomer has the smallest share; putting it last would undo the ordering.
            new_driver: driver && app.running == 0 && !fair,
            shares: if fair {
                Shares::new(&app.used, &self.stale.cluster)
            } else {
                Shares::default()
            },
            submitted: app.submitted(),
            created,
            id,
        }
    }
}

/// Most entries come last and leave first, which a deque does in constant time.
fn enter_sorted<T: Ord>(list: &mut VecDeque<T>, entry: T, sign: Sign) {
    match (list.binary_search(&entry), sign) {
        (Err(place), Sign::Plus) => list.insert(place, entry),
        (Ok(place), Sign::Minus) => drop(list.remove(place)),
        _ => {}
    }
}
