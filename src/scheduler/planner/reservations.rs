//! The reservations that are in force, and whose owners are worth trying again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    Map,
    nodes::{NodeId, PartitionId},
    resources::Resource,
    scheduler::{
        policy::{Candidate, Overlay, Purpose, Reservation, backfill, placement::Placement},
        state::{Account, AllocationId, Pending, QueueId, State, WorkloadId},
    },
    time::Time,
};

/// How long to wait for the chosen nodes to clear before choosing afresh. It doubles each time.
const FIRST_PATIENCE: Duration = Duration::from_mins(10);
/// How long an eviction may take to show in the watch.
const EVICTION_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Reservations {
    all: BTreeMap<WorkloadId, Entry>,
    by_queue: Map<(QueueId, PartitionId), Vec<WorkloadId>>,
    /// Owners for whom some room has come free.
    due: BTreeSet<WorkloadId>,
    /// What the planner has yet to wake others for.
    ended: Vec<Reservation>,
    unreserved: Vec<NodeId>,
    version: u64,
}

pub(super) struct Entry {
    pub reservation: Reservation,
    /// Each queue has one reservation against starvation for each resource. These are the ones that
    /// this is.
    stands_for: Vec<(QueueId, Resource)>,
    pub victims: Vec<AllocationId>,
    /// When a preemptor's victims should be terminating, or when other nodes are tried against
    /// starvation.
    pub review_at: Time,
    pub began: Time,
}

impl Reservations {
    /// How the candidate sees the cluster.
    pub fn overlay<'a>(&'a self, state: &State, candidate: &Candidate) -> Overlay<'a> {
        let mut overlay = Overlay::default();
        if self.all.is_empty() {
            return overlay;
        }
        overlay.own = self.of(candidate);
        let ancestors = &state.usages()[candidate.queue].ancestors;
        for (level, queue) in ancestors.iter().enumerate() {
            for other in self.in_queue(*queue, candidate.partition) {
                let mut lower = ancestors[..level].iter();
                let is_listed = lower.any(|below| other.queues.contains(below));
                if is_listed || overlay.own.is_some_and(|own| own.serial == other.serial) {
                    continue;
                }
                let is_junior = overlay.own.is_some_and(|own| own.is_senior_to(other));
                if (is_junior && !other.is_preemption())
                    || backfill::may_use(state, candidate, other)
                {
                    overlay.outranked.push(other);
                } else {
                    overlay.binding.push(other);
                }
            }
        }
        overlay
    }

    /// How a workload that may disregard all but preemptors sees a partition.
    pub fn overlay_of_preemptors(&self, state: &State, partition: PartitionId) -> Overlay<'_> {
        let all = self.in_queue(state.usages().root(), partition);
        let (binding, outranked): (Vec<_>, Vec<_>) = all.partition(|each| each.is_preemption());
        Overlay {
            binding,
            outranked,
            ..Overlay::default()
        }
    }

    pub fn of(&self, candidate: &Candidate) -> Option<&Reservation> {
        let reservation = self.any_of(candidate)?;
        let owner = &reservation.owner;
        let is_same = owner.partition == candidate.partition
            && owner.class.pod_sets == candidate.class.pod_sets;
        is_same.then_some(reservation)
    }

    /// That of the candidate's workload, even if it is in another partition or for other pods.
    pub(super) fn any_of(&self, candidate: &Candidate) -> Option<&Reservation> {
        Some(&self.all.get(&candidate.workload?)?.reservation)
    }

    /// Those that count under a queue's ceiling. Reservations of nodes count under root's.
    pub(super) fn in_queue(
        &self,
        queue: QueueId,
        partition: PartitionId,
    ) -> impl Iterator<Item = &Reservation> {
        let owners = self.by_queue.get(&(queue, partition)).into_iter().flatten();
        owners.map(|owner| &self.all[owner].reservation)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.all.values()
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn has_one_for(
        &self,
        queue: QueueId,
        partition: PartitionId,
        resource: &Resource,
    ) -> bool {
        let owners = self.by_queue.get(&(queue, partition)).into_iter().flatten();
        let mut places = owners.flat_map(|owner| &self.all[owner].stands_for);
        places.any(|(within, lacking)| *within == queue && lacking == resource)
    }

    /// Begins a reservation against starvation in `queue`, or widens the one that the owner has.
    pub(super) fn reserve(
        &mut self,
        state: &State,
        owner: &Candidate,
        queue: QueueId,
        lacking: &Resource,
    ) {
        if let Some(entry) = self.begin(state, owner, Purpose::AgainstStarvation, &[queue]) {
            entry.stands_for.push((queue, lacking.clone()));
        }
    }

    /// Sets room aside for a preemptor until its victims are gone.
    pub(super) fn reserve_for_preemptor(
        &mut self,
        state: &State,
        owner: &Candidate,
        placement: Placement,
        victims: Vec<AllocationId>,
    ) {
        self.end_any(owner.workload);
        let queues = &state.usages()[owner.queue].ancestors;
        if let Some(entry) = self.begin(state, owner, Purpose::Preemption, queues) {
            entry.reservation.set_placement(placement);
            entry.victims = victims;
        }
        self.due.extend(owner.workload);
    }

    /// Reserves other nodes for the owner.
    pub(super) fn set_placement(&mut self, owner: &Candidate, placement: Placement) {
        let Some(entry) = owner.workload.and_then(|owner| self.all.get_mut(&owner)) else {
            return;
        };
        if *entry.reservation.placement() != placement {
            self.unreserved.extend(entry.reservation.nodes().iter());
            entry.reservation.set_placement(placement);
            self.version += 1;
        }
    }

    /// Gives the owner's nodes twice as long as the last ones had.
    pub(super) fn extend_patience(&mut self, state: &State, owner: &Candidate) {
        if let Some(entry) = owner.workload.and_then(|owner| self.all.get_mut(&owner)) {
            entry.review_at = state.now() + state.now().since(entry.began) + FIRST_PATIENCE;
        }
    }

    pub(super) fn end(&mut self, owner: &Candidate) {
        let reservation = self.any_of(owner);
        if reservation.is_some_and(|own| own.owner.class.pod_sets == owner.class.pod_sets) {
            self.end_any(owner.workload);
        }
    }

    /// Forgets all without waking anyone, for when the index is built anew.
    pub(super) fn clear(&mut self) {
        *self = Reservations {
            version: self.version + 1,
            ..Reservations::default()
        };
    }

    /// Ends the workload's reservation if it no longer waits for what that is for.
    pub(super) fn follow(&mut self, workload: WorkloadId, pending: &[Pending]) {
        let Some(entry) = self.all.get(&workload) else {
            return;
        };
        let reserved = &entry.reservation.owner.class.pod_sets;
        if pending.iter().all(|pending| pending.pod_sets != *reserved) {
            self.end_any(Some(workload));
        }
    }

    /// Makes due the owners that a refund gives room under a ceiling.
    pub(super) fn refunded(&mut self, state: &State, account: &Account) {
        for queue in &state.usages()[account.queue].ancestors {
            let settings = &state.usages()[*queue].queue;
            let partition = &state.nodes().partitions[account.partition].name;
            if settings.has_ceiling_in(partition) || state.usages()[*queue].children.is_empty() {
                let owners = self.by_queue.get(&(*queue, account.partition));
                self.due.extend(owners.into_iter().flatten());
            }
        }
    }

    /// Makes due the owners of which some pod fits on the node.
    pub(super) fn room_freed(&mut self, state: &State, node: NodeId) {
        let root = (state.usages().root(), state.nodes()[node].partition);
        let room = |resource: &Resource| state.nodes().room.get(node, resource);
        for owner in self.by_queue.get(&root).into_iter().flatten() {
            let mut pod_sets = self.all[owner].reservation.owner.class.pod_sets.iter();
            if pod_sets.any(|set| set.shape.request.copies_in(room) > 0) {
                self.due.insert(*owner);
            }
        }
    }

    pub(super) fn make_all_due(&mut self) {
        self.due.extend(self.all.keys());
    }

    /// The most senior of the owners that are worth trying again.
    pub(super) fn take_due(&mut self) -> Option<Candidate> {
        let owners = self.due.iter();
        let due = owners.map(|owner| (&self.all[owner].reservation, *owner));
        let (reservation, owner) = due.min_by_key(|(each, _)| (each.purpose, each.serial))?;
        self.due.remove(&owner);
        Some(reservation.owner.clone())
    }

    pub(super) fn take_ended(&mut self) -> Option<Reservation> {
        self.ended.pop()
    }

    pub(super) fn take_unreserved(&mut self) -> Option<NodeId> {
        self.unreserved.pop()
    }

    /// When some reservation may have to move or end although nothing has changed.
    pub(super) fn next_review(&self, state: &State) -> Option<Time> {
        let times = self.all.values().flat_map(|entry| {
            let victims = entry.victims.iter();
            let overdue = victims.filter_map(|id| state.holder_of(*id)?.overdue_at());
            overdue.chain([entry.review_at])
        });
        times.filter(|time| *time > state.now()).min()
    }

    fn begin(
        &mut self,
        state: &State,
        owner: &Candidate,
        purpose: Purpose,
        queues: &[QueueId],
    ) -> Option<&mut Entry> {
        let workload = owner.workload?;
        let patience = match purpose {
            Purpose::Preemption => EVICTION_TIME,
            Purpose::AgainstStarvation => FIRST_PATIENCE,
        };
        self.version += 1;
        let entry = self.all.entry(workload).or_insert_with(|| Entry {
            reservation: Reservation::new(owner.clone(), purpose, self.version),
            stands_for: Vec::new(),
            victims: Vec::new(),
            review_at: state.now() + patience,
            began: state.now(),
        });
        for queue in queues {
            if !entry.reservation.queues.contains(queue) {
                entry.reservation.queues.push(*queue);
                let key = (*queue, owner.partition);
                self.by_queue.entry(key).or_default().push(workload);
            }
        }
        Some(entry)
    }

    fn end_any(&mut self, workload: Option<WorkloadId>) {
        let removed = workload.and_then(|workload| self.all.remove_entry(&workload));
        let Some((workload, entry)) = removed else {
            return;
        };
        let reservation = entry.reservation;
        for queue in &reservation.queues {
            let key = (*queue, reservation.owner.partition);
            let others = self.by_queue.entry(key).or_default();
            others.retain(|other| *other != workload);
            // Juniors may have been waiting for this one.
            self.due.extend(others.iter());
            if others.is_empty() {
                self.by_queue.remove(&key);
            }
        }
        self.due.remove(&workload);
        self.unreserved.extend(reservation.nodes().iter());
        self.ended.push(reservation);
        self.version += 1;
    }
}
