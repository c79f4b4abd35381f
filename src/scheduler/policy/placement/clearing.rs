//! Choosing nodes to reserve: those that should be the first to have room as their pods end.

use std::{borrow::Cow, cmp::Reverse, collections::BinaryHeap, time::Duration};

use super::{
    Choice, Chooser, Horizon, Misfit, Placement, Placer, clashes_on, ever_reachable,
    largest_request,
};
use crate::{
    nodes::{NodeId, NodeSet, PartitionId},
    resources::{Amounts, Ratio},
    scheduler::{
        policy::{Overlay, overlay::placeholders_kept},
        state::{Allocation, PodSet, State},
    },
};

/// How many nodes to look at, beyond two for each pod, and for how many of the closest to work out
/// a time.
const NODES_COMPARED: usize = 128;
const NODES_TIMED: usize = 8;

struct Clearing<'a> {
    placer: &'a Placer<'a>,
    among: &'a NodeSet,
    near: &'a NodeSet,
}

/// Takes the nodes in a given order, and one that it has taken again only when it must.
struct InOrder<'a> {
    placer: &'a Placer<'a>,
    order: Vec<NodeId>,
}

/// Takes the nodes in the order of their slots.
struct AnyThatClears<'a>(&'a Placer<'a>);

/// A place for the pod sets on some of `among`, once the queued pods there have ended. To be quick,
/// it compares only the nodes that lack least, and in a large cluster only `near` and some after.
pub fn to_clear(
    state: &State,
    overlay: &Overlay,
    partition: PartitionId,
    pod_sets: &[PodSet],
    among: &NodeSet,
    near: &NodeSet,
) -> Result<Placement, Misfit> {
    let placer = &Placer::after_clearing(state, overlay, partition);
    let mut chooser = Clearing {
        placer,
        among,
        near,
    };
    placer.place(pod_sets, &mut chooser)
}

/// Like [`to_clear`], but it works out a time for every node. The nodes that lack least may be
/// those whose pods never end.
pub fn soonest_to_clear(
    state: &State,
    overlay: &Overlay,
    partition: PartitionId,
    pod_sets: &[PodSet],
) -> Result<Placement, Misfit> {
    let placer = &Placer::after_clearing(state, overlay, partition);
    let largest = largest_request(pod_sets);
    let mut order = Vec::from_iter(ever_reachable(state, partition, pod_sets).iter());
    order.sort_by_cached_key(|node| time_to_clear(state, &largest, *node));
    placer.place(pod_sets, &mut InOrder { placer, order })
}

/// Whether the pod sets would have a place if all queued pods ended.
pub fn could_clear(state: &State, partition: PartitionId, pod_sets: &[PodSet]) -> bool {
    let nothing_reserved = &Overlay::default();
    let placer = &Placer::after_clearing(state, nothing_reserved, partition);
    placer.place(pod_sets, &mut AnyThatClears(placer)).is_ok()
}

/// The largest part of `request`, in any resource, that the node has no room for.
pub fn shortfall(state: &State, request: &Amounts, node: NodeId) -> Ratio {
    let missing = request.iter().map(|(resource, amount)| {
        let room = state.nodes().room.get(node, resource);
        Ratio::new(amount.saturating_sub(room), amount)
    });
    missing.max().unwrap_or(Ratio::ZERO)
}

impl<'a> Placer<'a> {
    fn after_clearing(state: &'a State, overlay: &'a Overlay<'a>, partition: PartitionId) -> Self {
        Placer {
            state,
            overlay,
            partition,
            horizon: Horizon::AfterClearing,
        }
    }
}

impl Clearing<'_> {
    /// Of those that could hold one more pod, the few that lack least for it.
    fn nearest(&self, nodes: impl Iterator<Item = NodeId>, choice: &Choice) -> Vec<NodeId> {
        let state = self.placer.state;
        let lacking = nodes.enumerate().map(|(place, node)| {
            let shortfall = shortfall(state, &wanted_on(node, choice), node);
            Reverse((shortfall, place, node))
        });
        let mut heap: BinaryHeap<_> = lacking.collect();
        let least_first = std::iter::from_fn(|| heap.pop()).map(|Reverse((.., node))| node);
        let able = least_first.filter(|node| could_hold(self.placer, *node, choice));
        able.take(2 * choice.wanted + NODES_TIMED).collect()
    }
}

impl Chooser for Clearing<'_> {
    /// Takes one pod to a node, where little has to clear. The placer comes back for those that are
    /// left.
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        let state = self.placer.state;
        let request = &choice.shape.request;
        let allowed = choice.allowed.clone().and(self.among);
        let large_enough = state.nodes().size.all_holding(request, &allowed);
        let near = large_enough.clone().and(self.near);
        let others = large_enough.without(self.near);
        let last_near = self.near.iter().last().unwrap_or(0);
        let after = others.iter().skip_while(|node| *node < last_near);
        let before = others.iter().take_while(|node| *node < last_near);
        let mut in_rotation = near.iter().chain(after).chain(before).peekable();

        let mut nodes = Vec::new();
        while nodes.is_empty() && in_rotation.peek().is_some() {
            let compared = in_rotation
                .by_ref()
                .take(2 * choice.wanted + NODES_COMPARED);
            nodes = self.nearest(compared, choice);
        }
        nodes.sort_by_cached_key(|node| time_to_clear(state, &wanted_on(*node, choice), *node));
        let chosen = nodes.into_iter().take(choice.wanted);
        placement.extend(chosen.map(|node| choice.assign(node, 1)));
    }
}

impl Chooser for InOrder<'_> {
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        let in_order = self.order.iter().copied();
        let allowed = in_order.filter(|node| choice.allowed.contains(*node));
        let is_new = |node: &NodeId| choice.taken_on(*node).is_empty();
        let taken = allowed.clone().filter(|node| !is_new(node));
        let new_first = allowed.filter(is_new).chain(taken);
        let able = new_first.filter(|node| could_hold(self.placer, *node, choice));
        placement.extend(able.take(choice.wanted).map(|node| choice.assign(node, 1)));
    }
}

impl Chooser for AnyThatClears<'_> {
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        let AnyThatClears(placer) = self;
        let sizes = &placer.state.nodes().size;
        let large_enough = sizes.holding(&choice.shape.request, choice.allowed);
        let able = large_enough.filter(|node| could_hold(placer, *node, choice));
        placement.extend(able.take(choice.wanted).map(|node| choice.assign(node, 1)));
    }
}

/// One more pod, together with those of its workload that the node has been chosen for.
fn wanted_on<'a>(node: NodeId, choice: &'a Choice) -> Cow<'a, Amounts> {
    let taken = choice.taken_on(node);
    if taken.is_empty() {
        Cow::Borrowed(&choice.shape.request)
    } else {
        Cow::Owned(choice.shape.request.plus(taken))
    }
}

/// Whether one more pod would fit with no queued pod on the node.
fn could_hold(placer: &Placer, node: NodeId, choice: &Choice) -> bool {
    let Placer { state, overlay, .. } = placer;
    let evicts_below = choice.shape.demand.evicts_below;
    let fits = choice.shape.request.iter().all(|(resource, amount)| {
        let spoken_for = overlay.reserved_on(node, resource)
            + placeholders_kept(state, node, resource, evicts_below)
            + choice.taken_on(node).get(resource);
        amount.saturating_add(spoken_for) <= state.nodes()[node].offer_of(resource)
    });
    fits && clashes_on(state, choice.shape, node).all(|(_, other)| other.payer.is_some())
}

/// How long until the node should have room for `wanted`. A pod is expected to run on for as long
/// as it has run.
fn time_to_clear(state: &State, wanted: &Amounts, node: NodeId) -> Duration {
    let time_left = |allocation: &Allocation| {
        if allocation.terminating {
            Duration::ZERO
        } else {
            state.now().since(allocation.since)
        }
    };
    let on_node = state.allocations_on(node).map(|(_, each)| each);
    let queued = on_node.filter(|each| each.payer.is_some());
    let mut by_end = Vec::from_iter(queued.map(|each| (time_left(each), each.request())));
    by_end.sort_by_key(|(left, _)| *left);

    let mut taken = state.nodes()[node].taken().plus(wanted);
    let allocatable = &state.nodes()[node].spec.allocatable;
    let mut time = Duration::ZERO;
    for (left, request) in by_end {
        let mut resources = wanted.iter();
        if resources.all(|(resource, _)| taken.get(resource) <= allocatable.get(resource)) {
            break;
        }
        taken -= request;
        time = left;
    }
    time
}
