//! What each logged change could unblock. No other code has to remember whom to wake.

use super::{
    Planner,
    claimants::Claimants,
    homeless::{misplanned_on, plan_adopted},
    index::{PendingIndex, Wake},
};
use crate::{
    nodes::NodeId,
    scheduler::{
        policy::Reservation,
        state::{Change, PodId, State, WorkloadId},
    },
};

impl Planner {
    /// Returns once the log is empty, and every released pod that could have a node in the plan has
    /// one.
    pub fn apply_changes(&mut self, state: &mut State) {
        loop {
            plan_adopted(state);
            if let Some(change) = state.take_change() {
                self.apply(state, change);
            } else if let Some(ended) = self.reservations.take_ended() {
                self.reservation_ended(state, &ended);
            } else if let Some(node) = self.reservations.take_unreserved() {
                self.room_freed(state, node);
            } else {
                let actions = &mut self.actions;
                if !self.homeless.rehouse(state, &self.reservations, actions) {
                    return;
                }
            }
        }
    }

    /// Builds the index from nothing.
    pub(super) fn reindex(&mut self, state: &mut State) {
        self.index = PendingIndex::default();
        self.claimants = Claimants::default();
        self.reservations.clear();
        self.releases.take_back_unlifted(state);
        for workload in Vec::from_iter(state.workloads()) {
            self.follow_workload(state, workload);
        }
        for node in Vec::from_iter(state.nodes().iter().map(|(id, _)| id)) {
            self.check_plans_on(state, node);
        }
        self.homeless.check_all(state);
    }

    pub(super) fn follow_pod(&mut self, state: &mut State, pod: PodId) {
        self.releases.follow(state, pod);
        self.stuck
            .follow(state, &mut self.homeless, pod, &mut self.actions);
        self.evictions.follow(state, pod);
    }

    fn apply(&mut self, state: &mut State, change: Change) {
        match change {
            Change::Pod(pod) => self.follow_pod(state, pod),
            Change::Workload(workload) => self.follow_workload(state, workload),
            Change::App(app) => self.index.refile(state, app),
            Change::EmptySlot(ask) => self.claimants.slot_came(state, ask),
            Change::Planned(allocation) => self.homeless.check(state, allocation),
            Change::Charged(account) => self.index.usage_changed(state, &account),
            Change::Refunded(account) => {
                self.index.usage_changed(state, &account);
                self.index.refunded(state, &self.reservations, &account);
                self.reservations.refunded(state, &account);
            }
            Change::DriverEnded(queue, partition) => {
                for queue in &state.usages()[queue].ancestors {
                    self.index
                        .wake(state, *queue, partition, &Wake::DriverShare);
                }
            }
            Change::RoomFreed(node) => self.room_freed(state, node),
            Change::Overfull(node) => self.check_plans_on(state, node),
            Change::Node(update) => {
                self.index.node_changed(state, update);
                self.check_plans_on(state, update.node);
                self.room_freed(state, update.node);
            }
            Change::Tag(tag) => self.index.wake_everywhere(state, &Wake::Tag(tag)),
            Change::Limits(change) => self.index.limits_changed(state, &change),
            Change::Everything => self.reindex(state),
        }
    }

    fn follow_workload(&mut self, state: &State, workload: WorkloadId) {
        let mut pending = state.pending(workload);
        self.reservations.follow(workload, &pending);
        self.claimants.follow(state, workload, &pending);
        pending.retain(|pending| !pending.needs_slots);
        self.index.set_pending(state, workload, &pending);
    }

    fn room_freed(&mut self, state: &State, node: NodeId) {
        if state.nodes().usable.contains(node) {
            self.homeless.room_freed(node);
            self.reservations.room_freed(state, node);
            self.index.room_freed(state, node);
        }
    }

    /// What is planned for a node that can no longer take it is planned again. While no gate of a
    /// workload has been lifted, that costs nothing; a pod that is released has the first call on
    /// other room.
    fn check_plans_on(&mut self, state: &mut State, node: NodeId) {
        for allocation in misplanned_on(state, node) {
            if !self.releases.take_back_if_misplanned(state, allocation) {
                self.homeless.check(state, allocation);
            }
        }
    }

    fn reservation_ended(&mut self, state: &State, ended: &Reservation) {
        let partition = ended.owner.partition;
        for &queue in &ended.queues {
            self.index.wake_class_of(state, queue, &ended.owner);
            self.index
                .wake(state, queue, partition, &Wake::ReservationEnds);
            if ended.is_preemption() {
                self.index.wake(state, queue, partition, &Wake::AppEnds);
            }
        }
        self.index.unpark(state, &ended.owner.user);
    }
}
