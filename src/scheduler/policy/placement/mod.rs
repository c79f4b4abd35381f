//! The one placer. It serves admission, releases, reservations and preemption alike.
//!
//! The placer takes a workload's pod sets in order, and works out which nodes each pod is allowed
//! on: by its selector, affinity and tolerations, its volumes, and its rules about other pods. A
//! [`Chooser`] then picks among those. So what rules a node out is written once, and no node is
//! reserved or cleared for a pod that could not run there.

mod clearing;
mod free;
mod neighbours;
mod scarcity;

use std::cmp::Reverse;

pub use clearing::{could_clear, shortfall, soonest_to_clear, to_clear};
pub use free::{Free, as_planned, in_free_room, on_empty_nodes};
pub use neighbours::{Neighbours, clashes_on, rules_of};
pub use scarcity::scarcest;
use smallvec::SmallVec;

use super::Overlay;
use crate::{
    Map,
    nodes::{HOSTNAME, NodeId, NodeSet, Nodes, PartitionId, Term},
    resources::{Amounts, Shares},
    scheduler::state::{Allocation, AllocationId, PodSet, Relation, Rule, Shape, State, Topology},
};

/// So many pods of one pod set on one node.
#[derive(Clone, Copy, PartialEq)]
pub struct Assignment {
    pub pod_set: usize,
    pub node: NodeId,
    pub count: usize,
}

pub type Placement = SmallVec<Assignment, 1>;

/// Where one pod, or one slot, is to go.
#[derive(Clone, Copy)]
pub struct Destination {
    pub pod_set: usize,
    pub node: Option<NodeId>,
    /// The empty slot that it takes the place of.
    pub slot: Option<AllocationId>,
}

/// The pod set for which there was no place.
pub struct Misfit {
    pub pod_set: usize,
    /// What rules out the nodes that have room for it, if any have.
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone)]
pub enum Obstacle {
    Volumes,
    Rule(Rule),
}

/// When the workload is meant to start, which decides what counts against a node.
#[derive(Clone, Copy, PartialEq)]
pub enum Horizon {
    /// Some day: any registered node will do, whatever is on it or attached to it.
    Ever,
    Now,
    /// Once some pods have left a real node. The chooser must see to those on the node itself that
    /// it clashes with.
    AfterClearing,
}

pub struct Placer<'a> {
    pub state: &'a State,
    pub overlay: &'a Overlay<'a>,
    pub partition: PartitionId,
    pub horizon: Horizon,
}

/// Some pods of one pod set that need nodes.
pub struct Choice<'a> {
    pub pod_set: usize,
    pub shape: &'a Shape,
    pub allowed: &'a NodeSet,
    pub wanted: usize,
    pub neighbours: &'a Neighbours<'a>,
    /// What this workload's earlier pods take.
    taken: &'a Map<NodeId, Amounts>,
}

pub trait Chooser {
    /// Adds assignments for some of the wanted pods, on allowed nodes. Adding none means that there
    /// is no place.
    fn choose(&mut self, choice: &Choice, placement: &mut Placement);

    /// Forgets every choice, since the placer is about to try another domain.
    fn start_over(&mut self) {}

    /// What a pod of this shape takes of the node that is chosen for it.
    fn request<'a>(&'a self, shape: &'a Shape) -> &'a Amounts {
        &shape.request
    }
}

impl Choice<'_> {
    pub fn taken_on(&self, node: NodeId) -> &Amounts {
        self.taken.get(&node).unwrap_or(Amounts::NONE)
    }

    pub fn assign(&self, node: NodeId, count: usize) -> Assignment {
        Assignment {
            pod_set: self.pod_set,
            node,
            count,
        }
    }
}

impl Placer<'_> {
    /// Pods that must be near each other all follow the first, so if its domain is too small, the
    /// next is tried.
    pub fn place(
        &self,
        pod_sets: &[PodSet],
        chooser: &mut impl Chooser,
    ) -> Result<Placement, Misfit> {
        let mut tried = NodeSet::default();
        let mut first_misfit = None;
        loop {
            let mut placement = Placement::new();
            let Err(misfit) = self.place_outside(&tried, pod_sets, chooser, &mut placement) else {
                return Ok(placement);
            };
            let misfit = first_misfit.take().unwrap_or(misfit);
            let Some((first, topology)) = placement.first().zip(self.gathering_in(pod_sets)) else {
                return Err(misfit);
            };
            tried = tried.or(&neighbours::domain_of(self.state, topology, first.node));
            tried.insert(first.node);
            first_misfit = Some(misfit);
            chooser.start_over();
        }
    }

    /// The nodes that the shape's selector, affinity and tolerations accept.
    pub fn accepted(&self, shape: &Shape) -> NodeSet {
        let nodes = self.state.nodes();
        let constraint = &shape.demand.constraint;
        match self.horizon {
            Horizon::Ever => nodes.registered_for(constraint, self.partition),
            Horizon::Now => nodes.usable_for(constraint, self.partition),
            Horizon::AfterClearing => {
                let usable = nodes.usable_for(constraint, self.partition);
                usable.and(&nodes.present)
            }
        }
    }

    /// Those of them that its volumes reach too.
    pub fn reachable(&self, shape: &Shape) -> NodeSet {
        let accepted = self.accepted(shape);
        match self.horizon {
            Horizon::Ever => accepted,
            Horizon::Now | Horizon::AfterClearing => {
                reached_by_volumes(self.state, shape, accepted)
            }
        }
    }

    fn place_outside(
        &self,
        tried: &NodeSet,
        pod_sets: &[PodSet],
        chooser: &mut impl Chooser,
        placement: &mut Placement,
    ) -> Result<(), Misfit> {
        let reachable = |set: &PodSet| self.reachable(&set.shape);
        let reachable: SmallVec<_, 1> = pod_sets.iter().map(reachable).collect();
        let mut neighbours = Neighbours::new(self);
        let mut taken = Map::default();
        let mut unplaced: usize = pod_sets.iter().map(|set| set.count).sum();
        for pod_set in hardest_first(pod_sets, &reachable) {
            let PodSet { shape, count } = &pod_sets[pod_set];
            neighbours.turn_to(shape, &reachable[pod_set]);
            let mut left = *count;
            while left > 0 {
                let mut allowed = neighbours.allowed(reachable[pod_set].clone());
                if placement.is_empty() {
                    allowed = allowed.without(tried);
                }
                let choice = Choice {
                    pod_set,
                    shape,
                    allowed: &allowed,
                    // Each such pod changes where the next may go.
                    wanted: if neighbours.has_rules() { 1 } else { left },
                    neighbours: &neighbours,
                    taken: &taken,
                };
                let before = placement.len();
                chooser.choose(&choice, placement);
                if placement.len() == before {
                    let obstacle = self.obstacle(&choice, &reachable[pod_set]);
                    return Err(Misfit { pod_set, obstacle });
                }
                let added = &placement[before..];
                let pods: usize = added.iter().map(|each| each.count).sum();
                left -= pods;
                unplaced -= pods;
                if unplaced == 0 {
                    break;
                }
                for Assignment { node, count, .. } in added {
                    *taken.entry(*node).or_default() += &chooser.request(shape).times(*count);
                    neighbours.add(shape, *node, *count);
                }
            }
        }
        Ok(())
    }

    /// The topology of a rule that makes some of these pods follow others.
    fn gathering_in<'a>(&self, pod_sets: &'a [PodSet]) -> Option<&'a Topology> {
        let mut rules = pod_sets.iter().flat_map(|set| &set.shape.rules);
        let rule = rules.find(|rule| rule.is_required() && rule.relation == Relation::Near)?;
        (self.horizon != Horizon::Ever).then_some(&rule.topology)
    }

    fn obstacle(&self, choice: &Choice, reachable: &NodeSet) -> Option<Obstacle> {
        let shape = choice.shape;
        if shape.volume_reach.is_empty() && !choice.neighbours.has_rules() {
            return None;
        }
        let room = &self.state.nodes().room;
        let accepted = self.accepted(shape);
        let with_room = room.holding(&shape.request, &accepted).filter(|node| {
            let wanted = shape.request.plus(choice.taken_on(*node));
            wanted.copies_in(|resource| room.get(*node, resource)) > 0
        });
        let with_room: NodeSet = with_room.collect();
        if with_room.is_empty() {
            return None;
        }
        if !with_room.intersects(reachable) {
            return Some(Obstacle::Volumes);
        }
        let rule = choice.neighbours.ruling_out(with_room.and(reachable));
        rule.map(Obstacle::Rule)
    }
}

/// One destination for each pod, in the order of the pod sets. With an empty placement, none has a
/// node.
pub fn destinations(pod_sets: &[PodSet], placement: &Placement) -> Vec<Destination> {
    let mut destinations = Vec::new();
    let mut add = |pod_set, node, count| {
        let destination = Destination {
            pod_set,
            node,
            slot: None,
        };
        destinations.extend(std::iter::repeat_n(destination, count));
    };
    if placement.is_empty() {
        for (index, set) in pod_sets.iter().enumerate() {
            add(index, None, set.count);
        }
    }
    for assignment in placement {
        add(assignment.pod_set, Some(assignment.node), assignment.count);
    }
    destinations.sort_by_key(|destination| destination.pod_set);
    destinations
}

/// The nodes that some of these pods could use, whether or not they are usable now.
pub fn ever_reachable(state: &State, partition: PartitionId, pod_sets: &[PodSet]) -> NodeSet {
    let each = pod_sets.iter().map(|set| {
        let constraint = &set.shape.demand.constraint;
        let accepted = state.nodes().registered_for(constraint, partition);
        reached_by_volumes(state, &set.shape, accepted)
    });
    each.reduce(|all, more| all.or(&more)).unwrap_or_default()
}

/// Whether the node that was planned for an allocation can still take it.
pub fn plan_holds(state: &State, allocation: &Allocation) -> bool {
    let nodes = state.nodes();
    let accepted = nodes.usable_for(&allocation.shape.demand.constraint, allocation.partition);
    allocation.node.is_some_and(|node| {
        accepted.contains(node) && !nodes[node].is_overfull_in(allocation.request())
    })
}

fn reached_by_volumes(state: &State, shape: &Shape, mut reached: NodeSet) -> NodeSet {
    let nodes = state.nodes();
    for terms in &shape.volume_reach {
        let mut matching = nodes.matching_any(terms, &reached);
        for term in terms {
            matching = matching.or(&may_come_to_match(nodes, term));
        }
        reached = reached.and(&matching);
    }
    reached
}

/// The nodes that a pool has yet to add and that may match the term then. Where the pool does not
/// declare a label such as the zone, the autoscaler will pick a value that suits.
fn may_come_to_match(nodes: &Nodes, term: &Term) -> NodeSet {
    let mut by_label = term.match_expressions.iter();
    let names_hosts =
        !term.match_fields.is_empty() || by_label.any(|wanted| wanted.key == HOSTNAME);
    if names_hosts || nodes.potential.is_empty() {
        return NodeSet::default();
    }
    let mut possible = nodes.potential.clone();
    for wanted in &term.match_expressions {
        let declaring = nodes.with_label(&wanted.key).and(&possible);
        let meeting = nodes.matching_any(&[Term::by_labels(vec![wanted.clone()])], &declaring);
        possible = possible.without(&declaring).or(&meeting);
    }
    possible
}

/// The most that one of the pods asks for, in each resource.
fn largest_request(pod_sets: &[PodSet]) -> Amounts {
    let requests = pod_sets.iter().map(|set| &set.shape.request);
    requests.fold(Amounts::default(), |most, request| most.max(request))
}

/// Pods that follow others come last. Before them come those with the fewest nodes to choose from,
/// and then the largest, so that easy ones do not take their places.
fn hardest_first(pod_sets: &[PodSet], reachable: &[NodeSet]) -> SmallVec<usize, 2> {
    let mut order: SmallVec<usize, 2> = (0..pod_sets.len()).collect();
    if pod_sets.len() == 1 {
        return order;
    }
    let largest = largest_request(pod_sets);
    order.sort_by_cached_key(|index| {
        let shape = &pod_sets[*index].shape;
        let follows_others = shape.rules.iter().any(|rule| {
            rule.is_required() && rule.relation == Relation::Near && !shape.tags.contains(&rule.tag)
        });
        let size = Shares::new(&shape.request, &largest);
        (follows_others, reachable[*index].len(), Reverse(size))
    });
    order
}
