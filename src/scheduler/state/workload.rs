//! Workloads: what waits, is admitted and is preempted. Whatever its kind, a workload says what it
//! waits for as pod sets, so that no rule has to tell the kinds apart.

use smallvec::SmallVec;

use super::{
    AllocationId, App, AppId, Ask, Gang, Pod, PodId, PodState, QueueId, Shape, State, Tenancy, Turn,
};
use crate::resources::Amounts;

/// A gang that has started asks for its next member of at most so many shapes at a time.
const SHAPES_IN_LINE: usize = 8;

slotmap::new_key_type! { pub struct WorkloadId; }

pub enum Workload {
    Pod(PodId),
    Gang(Box<Gang>),
    Ask(Box<Ask>),
}

/// So many pods, or slots, of one shape.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PodSet {
    pub shape: Shape,
    pub count: usize,
}

/// What must start together.
pub type PodSets = SmallVec<PodSet, 1>;

/// The least of a workload that can be admitted next.
#[derive(Clone, PartialEq)]
pub struct Pending {
    pub app: AppId,
    pub turn: Turn,
    pub pod_sets: PodSets,
    /// It is a driver that starts alone.
    pub driver: bool,
    /// It is missing from a gang that runs.
    pub completes_gang: bool,
    /// It may start only in slots of the ask that it names.
    pub needs_slots: bool,
}

pub fn total_charge(pod_sets: &[PodSet]) -> Amounts {
    let mut total = Amounts::default();
    for set in pod_sets {
        total += &set.shape.charge.times(set.count);
    }
    total
}

impl PodSet {
    pub fn one(shape: &Shape) -> PodSets {
        let shape = shape.clone();
        SmallVec::from([PodSet { shape, count: 1 }])
    }
}

impl State {
    /// What the workload waits for. Only a gang that has started can wait for several things apart.
    pub fn pending(&self, id: WorkloadId) -> SmallVec<Pending, 1> {
        match self.workloads.get(id) {
            Some(Workload::Pod(pod)) => {
                let pod = &self.pods[*pod];
                let waits = pod.state == PodState::Waiting;
                let pending = waits.then(|| self.pending_alone(pod));
                pending.into_iter().flatten().collect()
            }
            Some(Workload::Gang(gang)) if gang.has_started() => {
                let firsts = gang.firsts().into_iter().take(SHAPES_IN_LINE);
                let pending = firsts.filter_map(|(first, _)| self.pending_late(gang, first.pod));
                pending.collect()
            }
            Some(Workload::Gang(gang)) => self.pending_together(gang).into_iter().collect(),
            Some(Workload::Ask(ask)) => ask.pending().into_iter().collect(),
            None => SmallVec::new(),
        }
    }

    /// The workload's waiting pods of one shape, in turn.
    pub fn waiting_pods(&self, id: WorkloadId, shape: &Shape) -> impl Iterator<Item = PodId> {
        let (alone, gang) = match self.workloads.get(id) {
            Some(Workload::Pod(pod)) => (Some(*pod), None),
            Some(Workload::Gang(gang)) => (None, Some(gang)),
            Some(Workload::Ask(_)) | None => (None, None),
        };
        let members = gang.map(|gang| gang.waiting_with(shape));
        alone.into_iter().chain(members.into_iter().flatten())
    }

    pub fn gang_of(&self, pod: &Pod) -> Option<&Gang> {
        self.gang(pod.workload?)
    }

    pub fn gang(&self, id: WorkloadId) -> Option<&Gang> {
        match self.workloads.get(id)? {
            Workload::Gang(gang) => Some(gang),
            Workload::Pod(_) | Workload::Ask(_) => None,
        }
    }

    /// The gang that a pod with this tenancy would join.
    pub fn gang_for(&self, namespace: &str, tenancy: &Tenancy) -> Option<&Gang> {
        let key = super::gang::GangKey::of(namespace, tenancy)?;
        self.gang(*self.gangs.get(&key)?)
    }

    /// The allocations of those of `pods` that have one.
    pub fn allocations_of(
        &self,
        pods: impl IntoIterator<Item = PodId>,
    ) -> impl Iterator<Item = AllocationId> {
        let pods = pods.into_iter().filter_map(|pod| self.pod(pod));
        pods.filter_map(|pod| pod.state.allocation())
    }

    /// The allocations of the queue and of those below it.
    pub fn allocations_under(&self, queue: QueueId) -> Vec<AllocationId> {
        let mut allocations = Vec::new();
        for below in self.usages.subtree(queue) {
            for app in &self.usages[below].own_apps {
                let app = &self.apps[*app];
                allocations.extend(self.allocations_of(app.pods()));
                allocations.extend(self.empty_slots_of(app));
            }
        }
        allocations
    }

    pub fn empty_slots_of(&self, app: &App) -> impl Iterator<Item = AllocationId> {
        let ask = self.ask_of(app).into_iter();
        ask.flat_map(|ask| &ask.empty).copied()
    }

    fn pending_alone(&self, pod: &Pod) -> Option<Pending> {
        Some(Pending {
            app: pod.app?,
            turn: pod.turn(),
            pod_sets: PodSet::one(&pod.shape),
            driver: pod.is_driver(),
            completes_gang: false,
            needs_slots: self.needs_slots(pod, &pod.shape),
        })
    }

    /// A member's own word for the gang's size is not enough, since that would be a way round
    /// limits.
    fn pending_late(&self, gang: &Gang, member: PodId) -> Option<Pending> {
        let pod = &self.pods[member];
        let completes_gang = gang.running.first().is_some_and(|running| {
            gang.running.len() < self.pods[*running].gang_size().min(pod.gang_size())
        });
        Some(Pending {
            completes_gang,
            ..self.pending_alone(pod)?
        })
    }

    fn pending_together(&self, gang: &Gang) -> Option<Pending> {
        let first = gang.first()?;
        if gang.waiting < first.gang_size {
            return None;
        }
        let pod = &self.pods[first.pod];
        let pod_sets = gang.first_pod_sets(first.gang_size);
        Some(Pending {
            app: pod.app?,
            turn: first.turn,
            needs_slots: pod_sets.iter().any(|set| self.needs_slots(pod, &set.shape)),
            pod_sets,
            driver: false,
            completes_gang: false,
        })
    }
}
