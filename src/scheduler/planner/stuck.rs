//! Released pods that their scheduler has turned down, or that name a scheduler which may not
//! exist.
//!
//! After a while such a pod gets an Event and loses its node in the plan, and a gang that cannot
//! start without it is tried again. A pod that is merely slow to bind is not stuck, and is left
//! alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Action, Grounds, evictions,
    homeless::{self, Homeless},
};
use crate::{
    Map, Name,
    nodes::{NodeId, NodeSet},
    queues::NodeFit,
    scheduler::{
        policy::placement,
        state::{Allocation, AllocationId, Gang, Owner, Pod, PodId, PodState, State},
    },
    time::Time,
};

const UNPLACED_TIMEOUT: Duration = Duration::from_mins(1);
const GROWTH_TIMEOUT: Duration = Duration::from_mins(15);
/// How long a pod that has no room waits for its node to clear before it tries another, at least.
const CLEARING_PATIENCE: Duration = Duration::from_mins(10);
/// A member that was created this much later than the others were admitted is a replacement or an
/// extra.
const LATE_MEMBER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Stuck {
    pods: Map<PodId, Wait>,
    deadlines: BTreeSet<(Time, PodId)>,
}

#[derive(Default)]
struct Wait {
    deadline: Time,
    /// The node that was planned when the wait began.
    node: Option<NodeId>,
    /// When it was first seen to be planned for its node.
    on_node_since: Time,
    reported: bool,
    /// A pool may have no node that suits this one pod, which must not keep it closed to all.
    has_stalled_pool: bool,
}

impl Stuck {
    pub fn follow(
        &mut self,
        state: &State,
        homeless: &mut Homeless,
        id: PodId,
        actions: &mut Vec<Action>,
    ) {
        let Some(pod) = state.pod(id).filter(|pod| is_stuck(state, pod)) else {
            if let Some(wait) = self.pods.remove(&id) {
                self.deadlines.remove(&(wait.deadline, id));
                homeless.take_up_again(state, id);
            }
            homeless.take_was_lately(id);
            return;
        };
        if !self.pods.contains_key(&id) {
            self.begin_wait(state, id);
        }
        if let Some(own) = pod.state.allocation() {
            homeless.check(state, own);
        }
        let allocation = state.allocation_of(pod);
        if !allocation.is_some_and(|own| placement::plan_holds(state, own)) {
            actions.extend(withdraw_nomination(state, pod));
        }
    }

    pub fn pass_deadlines(
        &mut self,
        state: &mut State,
        homeless: &mut Homeless,
        actions: &mut Vec<Action>,
    ) {
        while let Some(&(deadline, pod)) = self.deadlines.first()
            && deadline <= state.now()
        {
            self.deadlines.pop_first();
            self.end_wait(state, homeless, pod, actions);
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    fn begin_wait(&mut self, state: &State, id: PodId) {
        let node = state.pod(id).and_then(|pod| state.allocation_of(pod)?.node);
        let wait = self.pods.entry(id).or_default();
        if std::mem::replace(&mut wait.node, node) != node {
            wait.on_node_since = state.now();
        }
        wait.deadline = state.now() + patience(state, node);
        self.deadlines.insert((wait.deadline, id));
    }

    fn end_wait(
        &mut self,
        state: &mut State,
        homeless: &mut Homeless,
        id: PodId,
        actions: &mut Vec<Action>,
    ) {
        let Some((pod, wait)) = state.pod(id).zip(self.pods.get_mut(&id)) else {
            return;
        };
        let Some((own, allocation)) = pod.state.allocation().zip(state.allocation_of(pod)) else {
            return;
        };
        let patience = patience(state, allocation.node);
        let had_room = !homeless.includes(state, own);
        // Another node, or room that has just come, gets a whole wait of its own.
        let has_new_room = had_room && homeless.take_was_lately(id);
        let is_plan_new = has_new_room || allocation.node != wait.node;
        let gang = state.gang_of(pod);
        let awaits_peers = gang.is_some_and(|gang| is_still_binding(state, gang, patience));
        if is_plan_new || awaits_peers || pod.evicting {
            return self.begin_wait(state, id);
        }

        let waited = state.now().since(allocation.since);
        if !std::mem::replace(&mut wait.reported, true) {
            let grounds = Grounds::Unplaced { waited, had_room };
            let pod = pod.reference();
            actions.push(Action::Report { pod, grounds });
        }
        let stranded = stranded_members(state, pod);
        let member = pod.info.name.clone();

        if had_room {
            homeless.give_up_on(id);
            actions.extend(withdraw_nomination(state, pod));
            state.replan(own, None);
        } else if let Some(pool) = awaited_pool(state, allocation) {
            if !std::mem::replace(&mut wait.has_stalled_pool, true) {
                state.stall_pool(&pool, state.now() + patience);
                state.replan(own, None);
            }
        } else {
            state.replan(own, node_to_wait_for(state, own, wait.on_node_since));
        }

        if !had_room || stranded.is_some() {
            self.begin_wait(state, id);
        }
        if let Some(members) = stranded {
            let grounds = Grounds::GangStranded { member, waited };
            actions.extend(retry(state, &members, grounds));
        }
    }
}

/// One that we have asked to evict still counts, since the eviction may be refused.
fn is_stuck(state: &State, pod: &Pod) -> bool {
    match pod.state {
        _ if pod.info.gone_by.is_some() => false,
        PodState::Binding(_) => pod.shape.demand.other_scheduler && !state.is_provisioning(pod),
        PodState::Unschedulable(_) => true,
        _ => false,
    }
}

/// The planned node if that can clear at all, and otherwise the one that should be the first to. A
/// node that takes as long as all before it did together is given up, so each has more time than
/// the last.
fn node_to_wait_for(state: &State, own: AllocationId, on_node_since: Time) -> Option<NodeId> {
    let allocation = state.allocation(own)?;
    let planned = NodeSet::from_iter(allocation.node);
    let others = state.nodes().usable.clone().without(&planned);
    let patience = on_node_since.since(allocation.since).max(CLEARING_PATIENCE);
    let mut choices = [planned, others];
    if state.now().since(on_node_since) >= patience {
        choices.reverse();
    }
    let first_to_clear = |among| homeless::first_to_clear(state, own, among);
    choices.iter().find_map(first_to_clear)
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

/// The pool that has yet to add the allocation's node.
fn awaited_pool(state: &State, allocation: &Allocation) -> Option<Name> {
    let nodes = state.nodes();
    let node = allocation
        .node
        .filter(|node| nodes.potential.contains(*node))?;
    nodes[node].pool.clone()
}

/// No autoscaler adds a node for a nominated pod. But a node that kube-scheduler is clearing is its
/// own choice.
fn withdraw_nomination(state: &State, pod: &Pod) -> Option<Action> {
    let node = state.nodes().find(pod.info.nominated.as_ref()?);
    let mut others = node.into_iter().flat_map(|node| state.allocations_on(node));
    let is_being_cleared = others.any(|(_, other)| other.terminating);
    (!is_being_cleared).then(|| Action::nominate(pod, None))
}

/// A member may be turned down only because its peers are not on their nodes yet, or wait its turn
/// behind them.
fn is_still_binding(state: &State, gang: &Gang, patience: Duration) -> bool {
    let is_recent = |bound: Time| bound + patience > state.now();
    let is_on_its_way =
        |member: &Pod| !matches!(member.state, PodState::Bound(_)) && !is_stuck(state, member);
    let mut members = gang.running.iter().filter_map(|member| state.pod(*member));
    gang.last_bound.is_some_and(is_recent) || members.any(is_on_its_way)
}

/// The members of the pod's gang, if it cannot start without this pod and all of them would be
/// replaced.
fn stranded_members(state: &State, pod: &Pod) -> Option<Vec<PodId>> {
    let gang = state.gang_of(pod)?;
    // A scheduler that has not answered may be slow or absent, and a retry helps with neither.
    if gang.assembled || !matches!(pod.state, PodState::Unschedulable(_)) {
        return None;
    }
    let may_go = |member: &Pod| {
        // After a restart it is not known whether the gang was ever whole. A member that is older
        // than the pod shows that it was.
        let allocation = state.allocation_of(member);
        let was_at_work = allocation.is_some_and(|own| own.since + LATE_MEMBER < pod.info.created);
        let tenancy = member.info.tenancy();
        let is_replaced = tenancy.is_some_and(|tenancy| tenancy.owner != Owner::Nobody);
        is_replaced && !was_at_work
    };
    let mut members = gang.running.iter().filter_map(|id| state.pod(*id));
    let all_may_go = members.all(may_go);
    all_may_go.then(|| gang.running.iter().copied().collect())
}

/// Evicts pods so that their replacements are planned afresh, unless that would fail their Job.
fn retry(state: &mut State, pods: &[PodId], grounds: Grounds) -> Option<Action> {
    let mut jobs = BTreeMap::<Name, usize>::new();
    for pod in pods.iter().filter_map(|pod| state.pod(*pod)) {
        if let Some(tenancy) = pod.info.tenancy()
            && let Owner::Job(job) = &tenancy.owner
        {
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
