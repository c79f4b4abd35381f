//! Applications: the pods and the ask of one user, in one queue and namespace, that share a name.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::{
    Allocation, Ask, FullName, Pod, PodId, QueueId, Sign, SortedDeque, State, Tenancy, Usages,
    WorkloadId,
};
use crate::{
    Map, Name,
    queues::{Queue, Tree},
    resources::Amounts,
    time::Time,
};

slotmap::new_key_type! { pub struct AppId; }

pub struct App {
    pub namespace: Name,
    pub name: Name,
    pub user: Name,
    pub queue: QueueId,
    pub used: Amounts,
    /// How many allocations it has, for pods and for empty slots.
    pub running: usize,
    pub running_drivers: usize,
    pub started: Option<Time>,
    pub driver: Option<PodId>,
    /// Its ask, with when that was created, for as long as it has an empty slot or waits for one.
    pub ask: Option<(Time, WorkloadId)>,
    pub(super) pods: SortedDeque<(Time, PodId)>,
    pub(super) waiting_drivers: usize,
}

#[derive(Default)]
pub(super) struct Apps {
    all: SlotMap<AppId, App>,
    by_name: Map<FullName, SmallVec<AppId, 1>>,
}

impl App {
    /// Oldest first.
    pub fn pods(&self) -> impl ExactSizeIterator<Item = PodId> {
        self.pods.iter().map(|(_, id)| *id)
    }

    pub fn submitted(&self) -> Time {
        let oldest_pod = self.pods.first().map(|(created, _)| *created);
        let ask = self.ask.map(|(created, _)| created);
        oldest_pod.into_iter().chain(ask).min().unwrap_or_default()
    }

    /// Workers are no use without their driver, and could take the room that it needs.
    pub fn awaits_driver(&self) -> bool {
        self.waiting_drivers > 0 && self.running_drivers == 0
    }
}

impl Apps {
    pub fn get(&self, id: AppId) -> Option<&App> {
        self.all.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &App> {
        self.all.values()
    }

    pub fn named(&self, namespace: &str, name: &str) -> impl Iterator<Item = &App> {
        let ids = self.by_name.get(&(namespace.into(), name.into()));
        ids.into_iter().flatten().map(|id| &self[*id])
    }

    /// The application that `tenancy` belongs to, which is begun if there is none.
    pub fn open(
        &mut self,
        namespace: &Name,
        tenancy: &Tenancy,
        usages: &mut Usages,
        tree: &Tree,
    ) -> AppId {
        let queue = usages.open(&tenancy.queue, tree);
        let user = &tenancy.who.user;
        let name = (namespace.clone(), tenancy.app.clone());
        let namesakes = self.by_name.entry(name).or_default();
        let is_it = |id: &&AppId| self.all[**id].queue == queue && self.all[**id].user == *user;
        if let Some(id) = namesakes.iter().find(is_it) {
            return *id;
        }
        let id = self.all.insert(App {
            namespace: namespace.clone(),
            name: tenancy.app.clone(),
            user: user.clone(),
            queue,
            used: Amounts::default(),
            running: 0,
            running_drivers: 0,
            started: None,
            driver: None,
            ask: None,
            pods: SortedDeque::default(),
            waiting_drivers: 0,
        });
        namesakes.push(id);
        usages.get_mut(queue).own_apps.insert(id);
        usages.upward(queue, |usage| usage.apps += 1);
        id
    }

    pub fn close_if_empty(&mut self, id: AppId, usages: &mut Usages) {
        if !self[id].pods.is_empty() || self[id].ask.is_some() {
            return;
        }
        let Some(app) = self.all.remove(id) else {
            return;
        };
        let name = (app.namespace, app.name);
        if let Some(namesakes) = self.by_name.get_mut(&name) {
            namesakes.retain(|other| *other != id);
            if namesakes.is_empty() {
                self.by_name.remove(&name);
            }
        }
        let usage = usages.get_mut(app.queue);
        usage.own_apps.remove(&id);
        if let Some(started) = app.started {
            usage.own_started.remove(&(started, id));
        }
        usages.upward(app.queue, |usage| usage.apps -= 1);
    }

    /// An application started at the earliest time that anything says it ran. Returns whether this
    /// is that time.
    pub fn note_start(&mut self, id: AppId, started: Time, usages: &mut Usages) -> bool {
        let app = &mut self.all[id];
        if app.started.is_some_and(|known| known <= started) {
            return false;
        }
        let by_start = &mut usages.get_mut(app.queue).own_started;
        if let Some(known) = app.started.replace(started) {
            by_start.remove(&(known, id));
        }
        by_start.insert((started, id));
        true
    }

    pub fn enter(&mut self, id: AppId, allocation: &Allocation, sign: Sign, usages: &mut Usages) {
        let app = &mut self.all[id];
        let was_running = app.running > 0;
        sign.sum(&mut app.used, allocation.charge());
        sign.count(&mut app.running);
        if allocation.is_driver() {
            sign.count(&mut app.running_drivers);
        }
        if was_running != (app.running > 0) {
            usages.upward(app.queue, |usage| {
                sign.count(&mut usage.running_apps);
                sign.tally(&mut usage.running_apps_by_user, &app.user);
            });
        }
    }
}

impl Index<AppId> for Apps {
    type Output = App;

    fn index(&self, id: AppId) -> &App {
        &self.all[id]
    }
}

impl IndexMut<AppId> for Apps {
    fn index_mut(&mut self, id: AppId) -> &mut App {
        &mut self.all[id]
    }
}

impl State {
    /// The application that a pod or an ask with this tenancy belongs to, if it exists.
    pub fn app_of(&self, namespace: &str, tenancy: &Tenancy) -> Option<&App> {
        self.apps_named(namespace, &tenancy.app).find(|app| {
            app.user == tenancy.who.user && self.usages[app.queue].queue.path == tenancy.queue
        })
    }

    /// The same, which is begun if there is none.
    pub(super) fn open_app(&mut self, namespace: &Name, tenancy: &Tenancy) -> AppId {
        let tree = &self.settings.tree;
        self.apps.open(namespace, tenancy, &mut self.usages, tree)
    }

    pub fn queue_of(&self, app: &App) -> &Arc<Queue> {
        &self.usages[app.queue].queue
    }

    pub fn driver_of(&self, app: &App) -> Option<&Pod> {
        self.pod(app.driver?)
    }

    /// Oldest first.
    pub fn pods_of(&self, app: &App) -> impl Iterator<Item = &Pod> {
        app.pods().map(|id| &self.pods[id])
    }

    pub fn ask_of(&self, app: &App) -> Option<&Ask> {
        let (_, ask) = app.ask?;
        self.ask(ask)
    }

    /// The tenancy that speaks for an application: its driver's, or else that of its oldest pod or
    /// its ask.
    pub fn tenancy_of(&self, app: &App) -> Option<&Tenancy> {
        match app.driver.or(app.pods().next()) {
            Some(pod) => self.pods[pod].info.tenancy(),
            None => Some(&self.ask_of(app)?.info.tenancy),
        }
    }
}
