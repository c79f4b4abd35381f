//! Released pods, until they are bound, and empty slots whose nodes are lost to them.
//!
//! A pod that is merely slow to bind keeps its node and is left alone. One whose node can no longer take it is
//! *homeless*: kube-scheduler will put it in the first room that it finds, so the plan gives it that room before anyone
//! else. One that kube-scheduler turns down although it has room loses that room after a while.

use std::{collections::BTreeSet, time::Duration};

use super::{Action, Grounds, Reservations, evictions};
use crate::{
    Map, Name,
    nodes::{Load, NodeId, NodeSet, PartitionId},
    queues::NodeFit,
    scheduler::{
        policy::{
            Gone, Overlay,
            placement::{self, Free, Placer},
        },
        state::{
            Allocation, AllocationId, Gang, Owner, Pod, PodId, PodSet, PodState, Shape, Sign, State,
        },
    },
    time::Time,
};

const UNPLACED_TIMEOUT: Duration = Duration::from_mins(1);
const GROWTH_TIMEOUT: Duration = Duration::from_mins(15);
/// A member that was created this much later than the others were admitted is a replacement or an extra.
const LATE_MEMBER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Unbound {
    /// By shape and partition, so that one search answers for many.
    homeless: Vec<Homeless>,
    /// Nodes with room that the homeless have not been offered.
    freed: NodeSet,
    /// Pods that their scheduler has turned down, or that name a scheduler which may not exist.
    stuck: Map<PodId, Stuck>,
    deadlines: BTreeSet<(Time, PodId)>,
}

struct Homeless {
    shape: Shape,
    partition: PartitionId,
    allocations: BTreeSet<AllocationId>,
    /// It has a new member, for whom any node may have room.
    is_new: bool,
}

struct Stuck {
    deadline: Option<Time>,
    reported: bool,
    /// It had room and was turned down all the same, for a reason that we cannot see.
    given_up: bool,
}

/// Gives a node in the plan to each pod that was released before we saw it. Every replica does this, so that all count
/// the same room as taken.
pub fn plan_adopted(state: &mut State) {
    while let Some(id) = state.take_adopted() {
        let Some(allocation) = state.allocation(id).filter(|each| each.node.is_none()) else {
            continue;
        };
        let nothing_reserved = Overlay::default();
        let node = node_with_room(state, &nothing_reserved, id)
            .or_else(|| nearest_node(state, allocation));
        state.replan(id, node);
    }
}

/// The allocations that are planned for a node which cannot take them, the latest first.
pub(super) fn misplanned_on(state: &State, node: NodeId) -> Vec<AllocationId> {
    let planned = state
        .allocations_on(node)
        .filter(|(_, each)| each.load == Load::Planned);
    let mut misplanned: Vec<_> = planned
        .filter(|(_, each)| !placement::plan_holds(state, each))
        .collect();
    misplanned.sort_by_key(|(id, each)| std::cmp::Reverse((each.since, *id)));
    misplanned.into_iter().map(|(id, _)| id).collect()
}

impl Unbound {
    pub fn homeless(&self) -> impl Iterator<Item = AllocationId> {
        self.homeless
            .iter()
            .flat_map(|group| &group.allocations)
            .copied()
    }

    pub fn follow(&mut self, state: &State, id: PodId, actions: &mut Vec<Action>) {
        let pod = state.pod(id).filter(|pod| is_stuck(pod));
        let Some((pod, own)) = pod.and_then(|pod| Some((pod, pod.state.allocation()?))) else {
            self.forget(state, id);
            return;
        };
        if !self.stuck.contains_key(&id) {
            let stuck = Stuck {
                deadline: None,
                reported: false,
                given_up: false,
            };
            self.stuck.insert(id, stuck);
            self.set_deadline(state, id, own);
        }
        self.watch_if_without_room(state, own);
        let has_room = state
            .allocation(own)
            .is_some_and(|own| placement::plan_holds(state, own));
        if !has_room {
            actions.extend(withdraw_nomination(state, pod));
        }
    }

    pub fn watch_all_without_room(&mut self, state: &State) {
        self.homeless.clear();
        for id in state.planned_allocations() {
            self.watch_if_without_room(state, id);
        }
    }

    pub fn watch_if_without_room(&mut self, state: &State, id: AllocationId) {
        let Some(allocation) = state
            .allocation(id)
            .filter(|each| self.is_homeless(state, each))
        else {
            return;
        };
        let is_its = |group: &Homeless| {
            group.shape == allocation.shape && group.partition == allocation.partition
        };
        let index = self.homeless.iter().position(is_its).unwrap_or_else(|| {
            self.homeless.push(Homeless {
                shape: allocation.shape.clone(),
                partition: allocation.partition,
                allocations: BTreeSet::new(),
                is_new: true,
            });
            self.homeless.len() - 1
        });
        let group = &mut self.homeless[index];
        group.is_new |= group.allocations.insert(id);
    }

    pub fn room_freed(&mut self, node: NodeId) {
        if !self.homeless.is_empty() {
            self.freed.insert(node);
        }
    }

    /// Drops the homeless that have been bound or have ended since.
    pub fn forget_settled(&mut self, state: &State) {
        let mut groups = std::mem::take(&mut self.homeless);
        groups.retain_mut(|group| {
            let is_homeless = |id: &AllocationId| {
                state
                    .allocation(*id)
                    .is_some_and(|each| self.is_homeless(state, each))
            };
            group.allocations.retain(is_homeless);
            !group.allocations.is_empty()
        });
        self.homeless = groups;
    }

    /// Moves the homeless to nodes that have room for them. Returns whether any moved.
    pub fn rehouse(
        &mut self,
        state: &mut State,
        reservations: &Reservations,
        actions: &mut Vec<Action>,
    ) -> bool {
        if self.homeless.is_empty() {
            return false;
        }
        let freed = std::mem::take(&mut self.freed);
        let mut groups = std::mem::take(&mut self.homeless);
        let mut moved = false;
        for group in &mut groups {
            let may_fit = state.nodes().room.any_holds(&group.shape.request, &freed);
            if std::mem::take(&mut group.is_new) || may_fit {
                moved |= self.rehouse_group(state, reservations, group, actions);
            }
        }
        groups.retain(|group| !group.allocations.is_empty());
        self.homeless = groups;
        moved
    }

    pub fn pass_deadlines(&mut self, state: &mut State, actions: &mut Vec<Action>) {
        while let Some(&(deadline, pod)) = self.deadlines.first()
            && deadline <= state.now()
        {
            self.deadlines.pop_first();
            self.pass_deadline(state, pod, actions);
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    fn forget(&mut self, state: &State, id: PodId) {
        let Some(stuck) = self.stuck.remove(&id) else {
            return;
        };
        if let Some(deadline) = stuck.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        // A pod that had lost its node may be on its way to one after all.
        for own in state.allocations_of([id]) {
            self.watch_if_without_room(state, own);
        }
    }

    /// One that waits for a pool's new node would take room on a real one as well.
    fn is_homeless(&self, state: &State, allocation: &Allocation) -> bool {
        let stuck = allocation.pod.and_then(|pod| self.stuck.get(&pod));
        let is_on_real_node = allocation
            .node
            .is_some_and(|node| state.nodes().present.contains(node));
        allocation.load == Load::Planned
            && !allocation.terminating
            && !stuck.is_some_and(|stuck| stuck.given_up)
            && !(is_on_real_node && placement::plan_holds(state, allocation))
    }

    fn rehouse_group(
        &self,
        state: &mut State,
        reservations: &Reservations,
        group: &mut Homeless,
        actions: &mut Vec<Action>,
    ) -> bool {
        let mut moved = false;
        let mut awaiting_pool = Vec::new();
        while let Some(&id) = group.allocations.first() {
            let Some(allocation) = state
                .allocation(id)
                .filter(|each| self.is_homeless(state, each))
            else {
                group.allocations.pop_first();
                continue;
            };
            let mut overlay = reservations.overlay_of_preemptors(state, group.partition);
            // kube-scheduler knows of no reservation, so a released pod takes even a preemptor's room as a last resort.
            if allocation.pod.is_some() {
                overlay.outranked.extend(overlay.binding.drain(..));
            }
            let Some(node) = node_with_room(state, &overlay, id) else {
                break;
            };
            drop(overlay);
            let is_real = state.nodes().present.contains(node);
            if !is_real && placement::plan_holds(state, allocation) {
                break;
            }
            let pod = allocation.pod.and_then(|pod| state.pod(pod));
            if let Some(pod) = pod.filter(|pod| is_real && !pod.info.is_gated()) {
                actions.push(Action::nominate(
                    pod,
                    Some(state.nodes()[node].spec.name.clone()),
                ));
            }
            state.replan(id, Some(node));
            group.allocations.pop_first();
            if !is_real {
                awaiting_pool.push(id);
            }
            moved = true;
        }
        group.allocations.extend(awaiting_pool);
        moved
    }

    fn set_deadline(&mut self, state: &State, pod: PodId, own: AllocationId) {
        let deadline =
            state.now() + patience(state, state.allocation(own).and_then(|own| own.node));
        if let Some(stuck) = self.stuck.get_mut(&pod) {
            stuck.deadline = Some(deadline);
            self.deadlines.insert((deadline, pod));
        }
    }

    fn pass_deadline(&mut self, state: &mut State, id: PodId, actions: &mut Vec<Action>) {
        let Some(pod) = state.pod(id) else { return };
        let Some((own, allocation)) = pod
            .state
            .allocation()
            .and_then(|own| Some((own, state.allocation(own)?)))
        else {
            return;
        };
        let patience = patience(state, allocation.node);
        if state
            .gang_of(pod)
            .is_some_and(|gang| is_still_binding(state, gang, patience))
        {
            return self.set_deadline(state, id, own);
        }
        let waited = state.now().since(allocation.since);
        let had_room = !self.is_homeless(state, allocation);
        let awaited_node = allocation
            .node
            .filter(|node| state.nodes().potential.contains(*node));
        let awaited_pool = awaited_node.and_then(|node| state.nodes()[node].pool.clone());
        let stranded = stranded_members(state, pod);
        let member = pod.info.name.clone();

        if let Some(stuck) = self.stuck.get_mut(&id) {
            stuck.given_up = had_room;
            if !std::mem::replace(&mut stuck.reported, true) {
                let grounds = Grounds::Unplaced { waited, had_room };
                let pod = pod.reference();
                actions.push(Action::Report { pod, grounds });
            }
        }
        let mut node = None;
        if had_room {
            actions.extend(withdraw_nomination(state, pod));
        } else if awaited_pool.is_none() {
            node = allocation
                .node
                .filter(|node| state.nodes().usable.contains(*node));
            node = node.or_else(|| nearest_node(state, allocation));
        }
        if let Some(pool) =
            awaited_pool.filter(|pool| state.nodes().pools[pool].stalled_until.is_none())
        {
            state.stall_pool(&pool, state.now() + patience);
        }
        state.replan(own, node);
        if !had_room || stranded.is_some() {
            self.set_deadline(state, id, own);
        }
        if let Some(members) = stranded {
            actions.extend(retry(
                state,
                &members,
                Grounds::GangStranded { member, waited },
            ));
        }
    }
}

fn is_stuck(pod: &Pod) -> bool {
    let is_unanswered =
        matches!(pod.state, PodState::Binding(_)) && pod.shape.demand.other_scheduler;
    !pod.is_terminating() && (is_unanswered || matches!(pod.state, PodState::Unschedulable(_)))
}

/// How long a stuck pod is waited for. It is never nothing, since the wait may begin again.
fn patience(state: &State, node: Option<NodeId>) -> Duration {
    let cluster = &state.tree().cluster;
    let awaits_growth = state.node_fit() == NodeFit::Ignore
        || node.is_some_and(|node| state.nodes().potential.contains(node));
    let patience = if awaits_growth {
        cluster.growth_timeout.unwrap_or(GROWTH_TIMEOUT)
    } else {
        cluster.unplaced_timeout.unwrap_or(UNPLACED_TIMEOUT)
    };
    patience.max(super::TICK)
}

/// No autoscaler adds a node for a nominated pod. But a node that kube-scheduler is clearing is its own choice.
fn withdraw_nomination(state: &State, pod: &Pod) -> Option<Action> {
    let node = state.nodes().find(pod.info.nominated.as_ref()?);
    let mut others = node.into_iter().flat_map(|node| state.allocations_on(node));
    let is_being_cleared = others.any(|(_, other)| other.terminating);
    (!is_being_cleared).then(|| Action::nominate(pod, None))
}

fn node_with_room(state: &State, overlay: &Overlay, id: AllocationId) -> Option<NodeId> {
    let allocation = state.allocation(id)?;
    let mut gone = Gone::default();
    gone.enter(state, id, Sign::Plus);
    let without_it = Overlay {
        gone: Some(&gone),
        ..overlay.clone()
    };
    let placer = Placer::now(state, &without_it, allocation.partition);
    let node_choice = state.usages()[allocation.payer?.queue].queue.node_choice();
    let placement = placer.place(
        &PodSet::one(&allocation.shape),
        &mut Free::new(&placer, node_choice),
    );
    Some(placement.ok()?.first()?.node)
}

/// The node that should be the first to have room. Planning the pod there keeps that room from smaller pods.
fn nearest_node(state: &State, allocation: &Allocation) -> Option<NodeId> {
    if state.node_fit() == NodeFit::Ignore {
        return None;
    }
    let pod_sets = PodSet::one(&allocation.shape);
    let usable = &state.nodes().usable;
    let placement = placement::to_clear(
        state,
        &Overlay::default(),
        allocation.partition,
        &pod_sets,
        usable,
        0,
    );
    Some(placement.ok()?.first()?.node)
}

/// A member may be turned down only because its peers are not on their nodes yet, or wait its turn behind them.
fn is_still_binding(state: &State, gang: &Gang, patience: Duration) -> bool {
    let mut members = gang.running.iter().filter_map(|member| state.pod(*member));
    let is_on_its_way =
        |member: &Pod| !matches!(member.state, PodState::Bound(_)) && !is_stuck(member);
    gang.last_bound
        .is_some_and(|bound| bound + patience > state.now())
        || members.any(is_on_its_way)
}

/// The members of the pod's gang, if it cannot start without this pod and all of them would be replaced.
fn stranded_members(state: &State, pod: &Pod) -> Option<Vec<PodId>> {
    let gang = state.gang_of(pod).filter(|gang| !gang.assembled)?;
    let all_may_go = gang
        .running
        .iter()
        .filter_map(|id| state.pod(*id))
        .all(|member| {
            let allocation = member
                .state
                .allocation()
                .and_then(|own| state.allocation(own));
            // After a restart it is not known whether the gang was ever whole, but one that is older than the pod was.
            let was_at_work_before =
                allocation.is_some_and(|own| own.since + LATE_MEMBER < pod.info.created);
            let is_replaced = member
                .info
                .tenancy()
                .is_some_and(|tenancy| tenancy.owner != Owner::Nobody);
            is_replaced && !was_at_work_before
        });
    all_may_go.then(|| gang.running.iter().copied().collect())
}

/// Evicts pods so that their replacements are planned afresh, unless that would fail their Job.
fn retry(state: &mut State, pods: &[PodId], grounds: Grounds) -> Option<Action> {
    let mut jobs = std::collections::BTreeMap::<Name, usize>::new();
    for tenancy in pods
        .iter()
        .filter_map(|pod| state.pod(*pod)?.info.tenancy())
    {
        if let Owner::Job(job) = &tenancy.owner {
            *jobs.entry(job.clone()).or_default() += 1;
        }
    }
    let allocations: Vec<_> = state.allocations_of(pods.iter().copied()).collect();
    let mut action = evictions::evict(state, &allocations, grounds)?;
    if let Action::Evict { unless_failing, .. } = &mut action {
        unless_failing.extend(jobs);
    }
    Some(action)
}
