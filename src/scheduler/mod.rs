//! The scheduler core: a state machine with no client, lock or clock. Objects and the time go in,
//! and [`Scheduler::advance`] returns what to do about them.
//!
//! Each folder uses only those above it:
//!
//! | Folder | Job |
//! |---|---|
//! | `state` | The facts, which every replica and command has |
//! | `policy` | The rules, as pure functions of the state |
//! | `planner` | The leader's decisions |
//! | `explain` | Words for all of that |

mod explain;
mod planner;
mod policy;
mod reason;
mod state;

use std::{collections::BTreeMap, ops::Deref, sync::Arc, time::Duration};

pub use explain::{
    Explanation, Figures, Finding,
    queues::{QueueFigures, QueueView, UserView},
};
pub use planner::{Action, Decisions, Grounds, Nomination, Outlook, PodVersion, Release};
use planner::{Planner, Reservations};
use policy::admission;
pub use policy::admission::{Caveat, Request};
pub use reason::{Cause, Reason};
pub use state::{
    App, Ask, AskInfo, AskState, Claims, Demand, FullName, GangTag, HostPort, Label, Owner,
    PeerRule, Pod, PodInfo, PodRef, PodSelector, PodState, PodUid, Preference, Readiness, Relation,
    Role, SlotRecord, SpreadRule, Stage, State, Strength, Tenancy, Volume,
};

use crate::{
    Map, Name,
    nodes::{Labels, Memory, NodeSpec},
    queues::{Queue, QueueSpec},
    resources::ResourceType,
    time::Time,
};

const TIDY_EVERY: Duration = Duration::from_secs(30);

/// Reading the facts needs no method here, since this dereferences to its [`State`].
#[derive(Default)]
pub struct Scheduler {
    state: State,
    /// Only a leader has one.
    planner: Option<Planner>,
    next_tidy: Time,
}

impl Deref for Scheduler {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

/// What happens in the cluster.
impl Scheduler {
    pub fn set_time(&mut self, now: Time) {
        self.state.set_time(now);
    }

    pub fn update_pod(&mut self, info: PodInfo) {
        self.state.update_pod(info);
    }

    pub fn remove_pod(&mut self, uid: PodUid) {
        self.state.remove_pod(uid);
    }

    pub fn update_ask(&mut self, info: AskInfo) {
        self.state.update_ask(info, self.planner.is_some());
    }

    pub fn remove_ask(&mut self, namespace: &str, name: &str) {
        self.state.remove_ask(namespace, name);
    }

    pub fn update_node(&mut self, spec: NodeSpec) {
        self.state.update_node(spec);
    }

    pub fn remove_node(&mut self, name: &str) {
        self.state.remove_node(name);
    }

    pub fn recall_nodes(&mut self, memory: Memory) {
        self.state.recall_nodes(memory);
    }

    pub fn set_queue(&mut self, name: &str, spec: Option<Result<QueueSpec, String>>) {
        self.state.set_queue(name, spec);
    }

    pub fn set_resource_type(&mut self, name: &str, declared: Option<ResourceType>) {
        self.state.set_resource_type(name, declared);
    }

    pub fn set_volume(&mut self, claim: &FullName, volume: Option<Volume>) {
        self.state.set_volume(claim, volume);
    }

    pub fn set_namespace(&mut self, name: &Name, labels: Option<Labels>) {
        self.state.set_namespace(name, labels);
    }

    pub fn set_autoscaled(&mut self, autoscaled: bool) {
        self.state.set_autoscaled(autoscaled);
    }

    /// Works through what was only noted. Call it before reading.
    pub fn settle(&mut self) {
        self.state.settle();
        planner::plan_adopted(&mut self.state);
    }
}

/// Deciding, and hearing how the writes went.
impl Scheduler {
    /// Call this only once every object is loaded, with all of an earlier leader's releases.
    pub fn lead(&mut self) {
        self.settle();
        self.planner = Some(Planner::new(&mut self.state));
    }

    /// Gives up leading, and with it every decision that is not yet known to have taken effect.
    pub fn step_down(&mut self) {
        self.planner = None;
        self.state.set_logging(false);
        self.state.forget_decisions();
    }

    /// Makes the decisions that are due, and admits no more once it has admitted `most_pods`.
    pub fn advance(&mut self, most_pods: usize) -> Decisions {
        self.settle();
        if self.next_tidy <= self.state.now() {
            self.next_tidy = self.state.now() + TIDY_EVERY;
            self.with_planner(Planner::apply_changes);
            self.state.tidy();
        }
        match &mut self.planner {
            Some(planner) => planner.advance(&mut self.state, most_pods),
            None => Decisions::default(),
        }
    }

    pub fn outlook(&self, target: &PodVersion) -> Outlook {
        Outlook::of(&self.state, target)
    }

    /// Puts a pod back in line. No write of its release may still be able to land.
    pub fn take_back(&mut self, target: &PodVersion) {
        if let Some(pod) = target.find(&self.state) {
            self.state.take_back(pod, None);
        }
    }

    /// Takes back a release of which the API server has refused a write, and tries it again later.
    pub fn hold_back(&mut self, target: &PodVersion, message: String) {
        if let Some(pod) = target.find(&self.state) {
            self.with_planner(|planner, state| planner.hold_back(state, pod, message));
        }
    }

    /// Records that a pod which was to go is staying, and whether it was the one that was
    /// `refused`.
    pub fn spare(&mut self, uid: PodUid, refused: bool) {
        if let Some(pod) = self.state.pod_id(uid) {
            self.with_planner(|planner, state| planner.spare(state, pod, refused));
        }
    }

    /// Evicts a pod that was released on terms which no longer hold.
    pub fn evict(&mut self, uid: PodUid, grounds: Grounds) {
        if let Some(pod) = self.state.pod_id(uid) {
            self.with_planner(|planner, state| planner.evict(state, pod, grounds));
        }
    }

    pub fn take_changed_queues(&mut self) -> Vec<Name> {
        self.state.take_changed_queues()
    }

    pub fn touch_queue(&mut self, path: &str) {
        self.state.touch_queue(path);
    }

    fn with_planner(&mut self, act: impl FnOnce(&mut Planner, &mut State)) {
        if let Some(planner) = &mut self.planner {
            act(planner, &mut self.state);
        }
    }
}

/// Answers, each from `policy` and in the words of `explain`.
impl Scheduler {
    pub fn admit(&self, request: &Request) -> Result<Option<Caveat>, Reason> {
        Ok(admission::admit(self, request)?)
    }

    pub fn readmit(&self, pod: &Pod) -> Result<(), Reason> {
        Ok(admission::readmit(self, pod)?)
    }

    pub fn could_ever_run(&self, request: &Request) -> Result<(), Reason> {
        Ok(admission::could_ever_run(self, request)?)
    }

    pub fn admit_resize(
        &self,
        uid: PodUid,
        tenancy: &Tenancy,
        demand: Demand,
    ) -> Result<(), Reason> {
        Ok(admission::admit_resize(self, uid, tenancy, demand)?)
    }

    pub fn allows_priority(&self, queue: &Queue, priority: i32) -> Result<(), Reason> {
        Ok(admission::allows_priority(queue, priority)?)
    }

    pub fn takes_applications(&self, queue: &Arc<Queue>, from: Option<&str>) -> Result<(), Reason> {
        Ok(admission::takes_applications(self, queue, from)?)
    }

    pub fn explain(&self, pod: &Pod) -> Option<Explanation> {
        self.with_reservations(|reservations| explain::waiting::pod(self, reservations, pod))
    }

    /// Like [`Self::explain`], for many pods. A gang's like members share one answer, which takes
    /// placing all of them.
    pub fn explainer(&self) -> impl FnMut(&Pod) -> Option<Explanation> {
        let mut known = Map::default();
        move |pod| {
            if pod.state != PodState::Waiting || self.gang_of(pod).is_none() {
                return self.explain(pod);
            }
            let key = (pod.workload, pod.shape.clone(), pod.gang_size());
            known
                .entry(key)
                .or_insert_with(|| self.explain(pod))
                .clone()
        }
    }

    pub fn explain_ask(&self, ask: &Ask) -> Option<Explanation> {
        let ask = self.ask_id(&ask.info.namespace, &ask.info.name)?;
        self.with_reservations(|reservations| explain::waiting::ask(self, reservations, ask))
    }

    /// Why the application's ask, or else its oldest waiting pod, waits.
    pub fn explain_app(&self, app: &App) -> Option<Explanation> {
        let of_ask = self.ask_of(app).and_then(|ask| self.explain_ask(ask));
        of_ask.or_else(|| self.pods_of(app).find_map(|pod| self.explain(pod)))
    }

    pub fn dry_run(&self, request: &Request) -> Explanation {
        self.with_reservations(|reservations| {
            explain::waiting::dry_run(self, reservations, request)
        })
    }

    pub fn pods_ahead(&self, pod: &Pod) -> Option<usize> {
        explain::waiting::pods_ahead(self, pod)
    }

    pub fn pods_ahead_of_ask(&self, ask: &Ask) -> Option<usize> {
        explain::waiting::pods_ahead_of_ask(self, self.ask_id(&ask.info.namespace, &ask.info.name)?)
    }

    pub fn queue_paths(&self) -> Vec<Name> {
        explain::queues::paths(self)
    }

    pub fn queue_view(&self, path: &str) -> Option<QueueView> {
        explain::queues::view(self, path)
    }

    pub fn users_of(&self, path: &str) -> BTreeMap<Name, UserView> {
        explain::queues::users(self, path)
    }

    /// Counts the changes that could alter an explanation or a status.
    pub fn version(&self) -> u64 {
        match &self.planner {
            Some(planner) => planner.version(self),
            None => self.state.version(),
        }
    }

    fn with_reservations<T>(&self, read: impl FnOnce(&Reservations) -> T) -> T {
        match &self.planner {
            Some(planner) => read(planner.reservations()),
            None => read(&Reservations::default()),
        }
    }
}
