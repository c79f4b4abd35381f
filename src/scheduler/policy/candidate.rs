//! A workload as the rules see it.

use std::sync::Arc;

use crate::{
    Name,
    nodes::PartitionId,
    resources::Amounts,
    scheduler::state::{
        App, AppId, Pending, PodSets, QueueId, State, Turn, WorkloadId, total_charge,
    },
};

/// An equivalence class: all that nodes, and the limits above a user, can tell workloads apart by.
/// Whatever stops one member of a class there stops them all.
pub struct Class {
    pub pod_sets: PodSets,
    pub traits: Traits,
    pub charge: Amounts,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Traits {
    pub driver: bool,
    /// Nothing of its application runs yet.
    pub starts_app: bool,
    /// Running pods can get nothing done without it: it is a driver's only worker, or missing from
    /// a gang. A reservation that held it up could wait for those pods for ever.
    pub unblocks: bool,
}

/// A workload that wants to start in a partition.
#[derive(Clone)]
pub struct Candidate {
    /// In a dry run there is none, and there may be no application.
    pub workload: Option<WorkloadId>,
    pub app: Option<AppId>,
    pub turn: Turn,
    pub queue: QueueId,
    pub user: Name,
    pub class: Arc<Class>,
    pub partition: PartitionId,
}

impl Class {
    pub fn new(pod_sets: PodSets, traits: Traits) -> Class {
        Class {
            charge: total_charge(&pod_sets),
            pod_sets,
            traits,
        }
    }

    pub fn pods(&self) -> usize {
        self.pod_sets.iter().map(|set| set.count).sum()
    }
}

impl Traits {
    pub fn new(app: &App, driver: bool, completes_gang: bool) -> Traits {
        let only_drivers_run = app.running > 0 && app.running == app.running_drivers;
        Traits {
            driver,
            starts_app: app.running == 0,
            unblocks: completes_gang || (only_drivers_run && !driver),
        }
    }
}

impl Candidate {
    pub fn new(
        state: &State,
        workload: WorkloadId,
        pending: &Pending,
        partition: PartitionId,
    ) -> Option<Candidate> {
        let app = state.app(pending.app)?;
        let traits = Traits::new(app, pending.driver, pending.completes_gang);
        Some(Candidate {
            workload: Some(workload),
            app: Some(pending.app),
            turn: pending.turn,
            queue: app.queue,
            user: app.user.clone(),
            class: Arc::new(Class::new(pending.pod_sets.clone(), traits)),
            partition,
        })
    }

    pub fn in_partition(&self, partition: PartitionId) -> Candidate {
        Candidate {
            partition,
            ..self.clone()
        }
    }

    pub fn priority(&self) -> i32 {
        self.turn.priority.0
    }
}
