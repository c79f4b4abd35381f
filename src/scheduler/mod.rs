//! The scheduler core: a state machine with no client, lock or clock. Objects and the time go in through the `set_`,
//! `update` and `remove` methods; [`Scheduler::advance`] decides; [`Action`]s come out.
//!
//! | Module | Job |
//! |---|---|
//! | `work`, `intake` | What a pod is to the core, and keeping the books as pods come, change and go |
//! | `ledger`, `structure` | Use per queue, partition and user; following changes to queues and nodes |
//! | `apps`, `gangs`, `asks` | The groups that pods form |
//! | `lines`, `offers`, `vacancies` | Who is next, at a cost that does not depend on the backlog |
//! | `verdict`, `homes`, `check`, `fit` | Could it ever run; may it run now; on which nodes |
//! | `release`, `unconfirmed`, `steer`, `keeps`, `preempt`, `review` | Acting on that |
//! | `explain`, `view`, `audit` | Reading the state |

mod action;
mod apps;
mod asks;
mod audit;
mod check;
mod explain;
mod fit;
mod gangs;
mod homes;
mod intake;
mod keeps;
mod ledger;
mod lines;
mod offers;
mod preempt;
mod reason;
mod release;
mod review;
mod steer;
mod structure;
mod unconfirmed;
mod vacancies;
mod verdict;
mod victims;
mod view;
mod work;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use action::{Action, Notice, PodRef, Release};
pub use apps::App;
pub use asks::{AskSpec, AskState, SlotRecord};
pub use explain::{Explanation, Figures};
pub use reason::{Cause, Reason};
use slab::Slab;
pub use unconfirmed::Outlook;
pub use verdict::Applicant;
pub use view::{Finding, QueueFigures, QueueView, UserView};
pub use work::WorkId as PodUid;
pub use work::{Demand, GangTag, Owner, Role, Stage, Tenancy, Work, WorkId, WorkSpec};

use crate::{
    Map, Name,
    nodes::Nodes,
    queues::{NodeFit, QueueSpec, Tree},
    resources::{Amounts, ResourceTypes},
    time::Time,
};

pub struct Scheduler {
    now: Time,
    /// Only a leader decides. Other replicas keep the same books, to answer webhooks.
    leading: bool,
    /// Counts changes that could alter an explanation or a status.
    version: u64,
    actions: Vec<Action>,

    declared: BTreeMap<Name, Result<Arc<QueueSpec>, String>>,
    types: ResourceTypes,
    autoscaled: bool,
    tree: Tree,
    nodes: Nodes,
    stale: structure::Stale,

    works: Map<WorkId, Box<Work>>,
    /// Each distinct demand, once, with what a queue pays for it.
    demands: Map<Arc<Demand>, Arc<Amounts>>,
    ledger: ledger::Ledger,
    apps: Slab<App>,
    apps_by_name: Map<(Name, Name), smallvec::SmallVec<[apps::AppId; 1]>>,
    gangs: gangs::Gangs,
    asks: asks::Asks,
    lines: lines::Lines,
    vacancies: vacancies::Vacancies,
    keeps: BTreeMap<WorkId, keeps::Keep>,
    /// Holders of keeps for whom some room has come free.
    due_keeps: BTreeSet<WorkId>,
    /// Released work that has yet to be given a node in our plan.
    unseated: BTreeSet<WorkId>,
    /// Released pods that kube-scheduler is about to put somewhere, by release time.
    floating: BTreeSet<(Time, WorkId)>,
    /// Released pods that kube-scheduler found no room for. Each will take the first room that it accepts.
    strays: BTreeSet<WorkId>,
    /// When to look again at a pod that is not bound, or at an empty slot.
    deadlines: BTreeSet<(Time, WorkId)>,
    /// How many running pods have each Kubernetes priority.
    class_priorities: BTreeMap<i32, usize>,
    review: review::Review,
}

impl Default for Scheduler {
    fn default() -> Self {
        let tree = Tree::new(&BTreeMap::new(), &ResourceTypes::default());
        Scheduler {
            now: Time::default(),
            leading: false,
            version: 0,
            actions: Vec::new(),
            declared: BTreeMap::new(),
            types: ResourceTypes::default(),
            autoscaled: false,
            ledger: ledger::Ledger::new(&tree, 1),
            tree,
            nodes: Nodes::new(),
            stale: structure::Stale::default(),
            works: Map::default(),
            demands: Map::default(),
            apps: Slab::new(),
            apps_by_name: Map::default(),
            gangs: gangs::Gangs::default(),
            asks: asks::Asks::default(),
            lines: lines::Lines::default(),
            vacancies: vacancies::Vacancies::default(),
            keeps: BTreeMap::new(),
            due_keeps: BTreeSet::new(),
            unseated: BTreeSet::new(),
            floating: BTreeSet::new(),
            strays: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            class_priorities: BTreeMap::new(),
            review: review::Review::default(),
        }
    }
}

impl Scheduler {
    /// Time never runs backwards here, whatever the clock does.
    pub fn set_time(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    /// Call this only once every object is loaded, with all of an earlier leader's releases.
    pub fn lead(&mut self) {
        self.leading = true;
        self.version += 1;
        self.asks.touch_all();
    }

    /// Gives up leading, and with it every decision that is not yet known to have taken effect.
    pub fn step_down(&mut self) {
        self.leading = false;
        self.actions.clear();
        self.keeps
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|holder| self.drop_keep(holder));
        let ousted = self
            .works()
            .filter(|work| work.marks.ousted)
            .map(|work| work.spec.id);
        ousted
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.spare(id, false));
        self.take_all_back();
        self.revert_asks();
    }

    /// Makes the decisions that are due, stopping once `most` pods have been released.
    pub fn advance(&mut self, most: usize) -> Vec<Action> {
        self.settle();
        self.review();
        if self.leading {
            self.release_waiting(most);
        }
        std::mem::take(&mut self.actions)
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn types(&self) -> &ResourceTypes {
        &self.types
    }

    pub fn work(&self, id: WorkId) -> Option<&Work> {
        self.works.get(&id).map(Box::as_ref)
    }

    pub fn works(&self) -> impl Iterator<Item = &Work> {
        self.works.values().map(Box::as_ref)
    }

    /// Left unset, it gives way to an autoscaler whose pools nobody has declared.
    pub fn node_fit(&self) -> NodeFit {
        let blind = self.autoscaled && self.nodes.pools.is_empty();
        self.tree.cluster.node_fit.unwrap_or(if blind {
            NodeFit::Ignore
        } else {
            NodeFit::Required
        })
    }
}
