//! A pod's rules about other pods, judged as kube-scheduler judges them: by how many peers each
//! domain has.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{Horizon, Placer};
use crate::{
    Set,
    nodes::{NodeId, NodeSet, Taint},
    scheduler::state::{
        Allocation, AllocationId, Relation, Rule, Shape, SpreadRule, State, Strength, Topology,
    },
};

/// The peers of one workload's pods, kept up to date as those are placed.
pub struct Neighbours<'a> {
    placer: &'a Placer<'a>,
    counts: Vec<PeerCount>,
    /// The shape that is being placed, and which of the counts are for its rules.
    shape: Option<Shape>,
    current: SmallVec<usize, 4>,
    placed: Vec<(Shape, NodeId, usize)>,
}

/// For one rule, the nodes by the number of peers in their domain. A node that is in no domain is
/// in none of the sets.
struct PeerCount {
    rule: Rule,
    /// The shape that it was made for, whose constraint decides which nodes a spread counts.
    shape: Shape,
    by_peers: BTreeMap<usize, NodeSet>,
    /// Nodes that a pool has yet to add, and of whose domain nothing is known.
    unknown: NodeSet,
    too_few_domains: bool,
}

/// The shape's own rules, and those that other pods' anti-affinity puts on it.
pub fn rules_of<'a>(state: &'a State, shape: &'a Shape) -> impl Iterator<Item = Rule> + 'a {
    let imposed = shape.tags.iter().flat_map(|tag| state.repelling_rules(tag));
    shape.rules.iter().cloned().chain(imposed)
}

/// The allocations on a node that must leave it before a pod of this shape can come, whatever room
/// there is.
pub fn clashes_on<'a>(
    state: &'a State,
    shape: &'a Shape,
    node: NodeId,
) -> impl Iterator<Item = (AllocationId, &'a Allocation)> {
    let clashes = rules_of(state, shape).filter(is_clash);
    let tags: Vec<_> = clashes.map(|rule| rule.tag).collect();
    let searched = if tags.is_empty() { 0 } else { usize::MAX };
    let others = state.allocations_on(node).take(searched);
    others.filter(move |(_, other)| other.shape.tags.iter().any(|tag| tags.contains(tag)))
}

pub(super) fn domain_of(state: &State, topology: &Topology, node: NodeId) -> NodeSet {
    match topology {
        Topology::Node => NodeSet::from_iter([node]),
        Topology::Label(key) => state.nodes().in_domain_of(node, key),
        Topology::Cluster => all_nodes(state),
    }
}

impl<'a> Neighbours<'a> {
    pub(super) fn new(placer: &'a Placer<'a>) -> Self {
        Neighbours {
            placer,
            counts: Vec::new(),
            shape: None,
            current: SmallVec::new(),
            placed: Vec::new(),
        }
    }

    /// Narrows `nodes` by each of the current shape's preferences that `counts` picks, as far as
    /// they can be met.
    pub fn prefer(&self, mut nodes: NodeSet, counts: impl Fn(&Rule) -> bool) -> NodeSet {
        let preferences = self.current().filter(|count| !count.rule.is_required());
        for count in preferences.filter(|count| counts(&count.rule)) {
            let mut sets = count.by_peers.values();
            let best = match count.rule.relation {
                Relation::Near => sets.rfind(|set| set.intersects(&nodes)),
                Relation::Apart | Relation::Spread(_) => sets.find(|set| set.intersects(&nodes)),
            };
            if let Some(best) = best {
                nodes = nodes.and(best);
            }
        }
        nodes
    }

    /// Makes `shape` the current one. It may go to some of `nodes`.
    pub(super) fn turn_to(&mut self, shape: &Shape, nodes: &NodeSet) {
        self.current.clear();
        let has_no_peers = shape.rules.is_empty() && shape.tags.is_empty();
        if has_no_peers || self.placer.horizon == Horizon::Ever {
            return;
        }
        self.shape = Some(shape.clone());
        // Counting peers takes a pass over their nodes, and preferences choose only among free
        // room.
        let room = &self.placer.state.nodes().room;
        let has_a_choice =
            self.placer.horizon == Horizon::Now && room.any_holds(&shape.request, nodes);
        for rule in rules_of(self.placer.state, shape) {
            if !rule.is_required() && !has_a_choice {
                continue;
            }
            let mut counts = self.counts.iter();
            let known = counts.position(|count| count.serves(&rule, shape));
            let index = known.unwrap_or_else(|| {
                self.counts.push(self.count(&rule, shape));
                self.counts.len() - 1
            });
            self.current.push(index);
        }
    }

    pub(super) fn has_rules(&self) -> bool {
        !self.current.is_empty()
    }

    /// Those of `nodes` that the current shape's required rules allow.
    pub(super) fn allowed(&self, nodes: NodeSet) -> NodeSet {
        self.required()
            .fold(nodes, |nodes, count| self.allowed_by(count, nodes))
    }

    /// The first required rule that leaves none of `nodes`.
    pub(super) fn ruling_out(&self, mut nodes: NodeSet) -> Option<Rule> {
        for count in self.required() {
            nodes = self.allowed_by(count, nodes);
            if nodes.is_empty() {
                return Some(count.rule.clone());
            }
        }
        None
    }

    /// Counts some of the workload's own pods.
    pub(super) fn add(&mut self, shape: &Shape, node: NodeId, pods: usize) {
        if shape.tags.is_empty() {
            return;
        }
        for count in &mut self.counts {
            if shape.tags.contains(&count.rule.tag) {
                count.add(self.placer.state, node, pods);
            }
        }
        self.placed.push((shape.clone(), node, pods));
    }

    fn current(&self) -> impl Iterator<Item = &PeerCount> {
        self.current.iter().map(|index| &self.counts[*index])
    }

    fn required(&self) -> impl Iterator<Item = &PeerCount> {
        self.current().filter(|count| count.rule.is_required())
    }

    fn allowed_by(&self, count: &PeerCount, nodes: NodeSet) -> NodeSet {
        let own_tags = self.shape.iter().flat_map(|shape| &shape.tags);
        let is_own_peer = own_tags.into_iter().any(|tag| *tag == count.rule.tag);
        let allowed = match count.rule.relation {
            Relation::Apart => return nodes.without(&count.with_peers(1..)),
            // The first of a group that must stay together may go anywhere.
            Relation::Near if is_own_peer && count.by_peers.range(1..).next().is_none() => {
                count.with_peers(0..)
            }
            Relation::Near => count.with_peers(1..),
            Relation::Spread(spread) => {
                let fewest = match count.by_peers.keys().next() {
                    Some(fewest) if !count.too_few_domains => *fewest,
                    _ => 0,
                };
                let most = fewest.saturating_add(spread.max_skew);
                count.with_peers(..=most.saturating_sub(is_own_peer.into()))
            }
        };
        nodes.and(&allowed.or(&count.unknown))
    }

    /// Counts a rule's peers as the overlay shows them.
    fn count(&self, rule: &Rule, shape: &Shape) -> PeerCount {
        let Placer { state, overlay, .. } = self.placer;
        let mut count = PeerCount::new(self.placer, rule.clone(), shape);
        if !(is_clash(rule) && self.placer.horizon == Horizon::AfterClearing) {
            count.add_all(state, self.existing_peers(rule));
        }
        if rule.is_required() && rule.relation == Relation::Apart {
            for reservation in &overlay.binding {
                for assignment in reservation.placement() {
                    let reserved = &reservation.owner.class.pod_sets[assignment.pod_set].shape;
                    if reserved.tags.contains(&rule.tag) {
                        count.add(state, assignment.node, assignment.count);
                    }
                }
            }
        }
        for (placed, node, pods) in &self.placed {
            if placed.tags.contains(&rule.tag) {
                count.add(state, *node, *pods);
            }
        }
        count
    }

    /// A pod that is being deleted counts for affinity, but no longer for a spread.
    fn existing_peers(&self, rule: &Rule) -> BTreeMap<NodeId, usize> {
        let Placer { state, overlay, .. } = self.placer;
        let counts_terminating = !matches!(rule.relation, Relation::Spread(_));
        let tagged = state.nodes_tagged(&rule.tag).map(|(node, count)| {
            if counts_terminating {
                (node, count.all)
            } else {
                (node, count.all - count.terminating)
            }
        });
        let mut peers: BTreeMap<_, _> = tagged.collect();
        let gone = overlay.gone.iter().flat_map(|gone| gone.allocations());
        for allocation in gone.filter_map(|id| state.allocation(*id)) {
            let was_counted = allocation.shape.tags.contains(&rule.tag)
                && (counts_terminating || !allocation.terminating);
            if was_counted && let Some(node) = allocation.node {
                peers.entry(node).and_modify(|peers| *peers -= 1);
            }
        }
        peers
    }
}

impl PeerCount {
    /// With no peer counted yet.
    fn new(placer: &Placer, rule: Rule, shape: &Shape) -> PeerCount {
        let state = placer.state;
        let mut in_domains = match &rule.topology {
            Topology::Node | Topology::Cluster => all_nodes(state),
            Topology::Label(key) => state.nodes().with_label(key).and(&state.nodes().present),
        };
        let mut too_few_domains = false;
        if let Relation::Spread(spread) = rule.relation {
            if rule.is_required() {
                in_domains = with_every_spread_key(state, shape, in_domains);
            }
            in_domains = spread_over(placer, spread, shape, in_domains);
            too_few_domains = spread.min_domains > 1
                && domains_among(state, &rule.topology, &in_domains) < spread.min_domains;
        }
        PeerCount {
            rule,
            shape: shape.clone(),
            unknown: state.nodes().potential.clone().without(&in_domains),
            by_peers: BTreeMap::from([(0, in_domains)]),
            too_few_domains,
        }
    }

    fn serves(&self, rule: &Rule, shape: &Shape) -> bool {
        let is_spread = matches!(rule.relation, Relation::Spread(_));
        let counts_same_nodes = || {
            self.shape.demand.constraint == shape.demand.constraint
                && self.shape.rules == shape.rules
        };
        self.rule == *rule && (!is_spread || counts_same_nodes())
    }

    fn with_peers(&self, peers: impl std::ops::RangeBounds<usize>) -> NodeSet {
        let sets = self.by_peers.range(peers).map(|(_, set)| set);
        sets.fold(NodeSet::default(), NodeSet::or)
    }

    /// Sums the peers by domain first, so that each domain moves once. No peer may be counted yet.
    fn add_all(&mut self, state: &State, mut peers: BTreeMap<NodeId, usize>) {
        if let Topology::Label(key) = &self.rule.topology {
            let counted = self.with_peers(..);
            let mut by_value = BTreeMap::new();
            for (node, count) in peers {
                if counted.contains(node) {
                    let value = state.nodes()[node].spec.labels.get(key);
                    by_value.entry(value).or_insert((node, 0)).1 += count;
                }
            }
            peers = by_value.into_values().collect();
        }
        for (node, count) in peers {
            self.add(state, node, count);
        }
    }

    /// Moves the whole domain of `node` to the set for so many more peers.
    fn add(&mut self, state: &State, node: NodeId, peers: usize) {
        let mut sets = self.by_peers.iter_mut();
        let Some((&before, set)) = sets.find(|(_, set)| set.contains(node)) else {
            return;
        };
        // A node that is its own domain moves without a pass over the sets.
        let mut domain = None;
        if self.rule.topology == Topology::Node {
            set.set(node, false);
        } else {
            let nodes = domain.insert(domain_of(state, &self.rule.topology, node).and(set));
            *set = std::mem::take(set).without(nodes);
        }
        if set.is_empty() {
            self.by_peers.remove(&before);
        }
        let after = self.by_peers.entry(before + peers).or_default();
        match domain {
            Some(nodes) => *after = std::mem::take(after).or(&nodes),
            None => after.insert(node),
        }
    }
}

/// Whether the rule keeps a pod off the very nodes that have a peer, and off no others.
fn is_clash(rule: &Rule) -> bool {
    rule.strength == Strength::Required
        && rule.relation == Relation::Apart
        && rule.topology == Topology::Node
}

/// kube-scheduler leaves a node out of all of a pod's hard spreads if it lacks the key of one.
fn with_every_spread_key(state: &State, shape: &Shape, mut nodes: NodeSet) -> NodeSet {
    for rule in &shape.rules {
        if rule.is_hard_spread()
            && let Topology::Label(key) = &rule.topology
        {
            nodes = nodes.and(&state.nodes().with_label(key));
        }
    }
    nodes
}

fn all_nodes(state: &State) -> NodeSet {
    state.nodes().present.clone().or(&state.nodes().potential)
}

/// The nodes that count for a spread. A released pod's affinity names its partition, and nodes that
/// are not Ready count.
fn spread_over(placer: &Placer, spread: SpreadRule, shape: &Shape, with_key: NodeSet) -> NodeSet {
    let nodes = placer.state.nodes();
    let constraint = &shape.demand.constraint;
    let mut counted = with_key.and(&nodes.present);
    if spread.honors_affinity {
        let in_partition = counted.and(&nodes.partitions[placer.partition].registered);
        counted = nodes.selected_by(constraint, in_partition);
    }
    if spread.honors_taints {
        counted = counted.without(&nodes.tainted_for(constraint, Taint::bars_pods));
    }
    counted
}

fn domains_among(state: &State, topology: &Topology, nodes: &NodeSet) -> usize {
    let Topology::Label(key) = topology else {
        return nodes.len();
    };
    let value_on = |node| state.nodes()[node].spec.labels.get(key);
    let values: Set<_> = nodes.iter().map(value_on).collect();
    values.len()
}
