//! One search for victims: what it has taken away so far, and what the preemptor still lacks.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    Circumstances,
    rights::Rights,
    units::{Cost, Safe, Unit},
};
use crate::{
    Map,
    nodes::{NodeId, NodeSet},
    resources::{Amounts, Resource},
    scheduler::{
        policy::{
            Candidate, Gone, Overlay, headroom,
            placement::{Assignment, Choice, Chooser, Placement, Placer, clashes_on, shortfall},
        },
        state::{Allocation, AllocationId, QueueId, Shape, Sign, State},
    },
    time::Time,
};

/// How many nodes to rank by how nearly they have room, and how many workable ones to compare for
/// each pod.
const NODES_RANKED: usize = 256;
const NODES_COMPARED: usize = 64;

pub(super) struct Trial<'a> {
    state: &'a State,
    circumstances: &'a Circumstances<'a>,
    preemptor: &'a Candidate,
    rights: Rights<'a>,
    /// Each homeless pod, with the nodes that it would take.
    rivals: Vec<(&'a Allocation, NodeSet)>,
    taken: Vec<Unit>,
    /// How many of those were taken for ceilings, before any node was chosen.
    taken_for_ceilings: usize,
    gone: Gone,
    /// The pod set that is being placed, and the nodes that are still worth looking at for it.
    ranked: Option<(usize, Vec<NodeId>)>,
    ripens: Option<Time>,
    effort: usize,
}

/// What stands between the preemptor and one node or one queue.
#[derive(Default)]
struct Lack {
    resources: Vec<Resource>,
    /// Allocations that it may not share a node with.
    clashes: Vec<AllocationId>,
}

impl Lack {
    fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.clashes.is_empty()
    }

    fn is_eased_by(&self, id: AllocationId, allocation: &Allocation) -> bool {
        let mut resources = self.resources.iter();
        self.clashes.contains(&id)
            || resources.any(|resource| allocation.charge().get(resource) > 0)
    }
}

impl<'a> Trial<'a> {
    pub fn new(
        state: &'a State,
        circumstances: &'a Circumstances<'a>,
        preemptor: &'a Candidate,
    ) -> Self {
        Trial {
            state,
            circumstances,
            preemptor,
            rights: Rights::new(state, circumstances.overlay, preemptor),
            rivals: Vec::new(),
            taken: Vec::new(),
            taken_for_ceilings: 0,
            gone: Gone::default(),
            ranked: None,
            ripens: None,
            effort: 1,
        }
    }

    pub fn ripens(&self) -> Option<Time> {
        self.ripens
    }

    pub fn effort(&self) -> usize {
        self.effort
    }

    pub fn victims(&self) -> Vec<AllocationId> {
        self.gone.allocations().iter().copied().collect()
    }

    /// The cluster once the victims are gone.
    pub fn overlay(&self) -> Overlay<'_> {
        self.circumstances.overlay.without(&self.gone)
    }

    /// Takes units until the preemptor is within every limit, or only within those that are
    /// `stated`.
    pub fn make_headroom(&mut self, stated: bool) -> Option<()> {
        let state = self.state;
        for &queue in &state.usages()[self.preemptor.queue].ancestors {
            let lack = self.lack_under(queue, stated);
            if lack.is_empty() {
                continue;
            }
            let units = self.units(state.allocations_under(queue).into_iter(), &lack);
            if !self.take_until(units, |trial| trial.lack_under(queue, stated)) {
                return None;
            }
        }
        Some(())
    }

    pub fn begin_nodes(&mut self) {
        self.taken_for_ceilings = self.taken.len();
        let nothing_reserved = Overlay::default();
        let placer = Placer::now(self.state, &nothing_reserved, self.preemptor.partition);
        let homeless = self.circumstances.homeless.iter();
        let homeless = homeless.filter_map(|id| self.state.allocation(*id));
        let rivals = homeless.map(|rival| (rival, placer.reachable(&rival.shape)));
        self.rivals = rivals.collect();
    }

    /// Puts back every unit that the preemptor can do without, in this placement.
    pub fn reprieve_for(&mut self, placement: &Placement) {
        let pod_sets = &self.preemptor.class.pod_sets;
        let mut wanted: Map<NodeId, Amounts> = Map::default();
        for each in placement {
            *wanted.entry(each.node).or_default() +=
                &pod_sets[each.pod_set].shape.request.times(each.count);
        }
        let ancestors = &self.state.usages()[self.preemptor.queue].ancestors;
        self.reprieve(0, |trial, unit| {
            let members = unit.members.iter();
            let its_nodes = members.filter_map(|id| trial.state.allocation(*id)?.node);
            let its_nodes: BTreeSet<_> = its_nodes.collect();
            let still_fits = |each: &Assignment| {
                let shape = &pod_sets[each.pod_set].shape;
                !its_nodes.contains(&each.node)
                    || trial
                        .lack_on(each.node, shape, &wanted[&each.node])
                        .is_empty()
            };
            let has_headroom = |queue: &QueueId| trial.lack_under(*queue, false).is_empty();
            ancestors.iter().all(has_headroom) && placement.iter().all(still_fits)
        });
    }

    /// In a large cluster, each preemptor looks first at the most promising of a different few
    /// nodes.
    fn rank_nodes(&mut self, shape: &Shape) -> Vec<NodeId> {
        let state = self.state;
        let placer = Placer::now(state, self.circumstances.overlay, self.preemptor.partition);
        let reachable = placer.reachable(shape).and(&state.nodes().present);
        let large_enough = state.nodes().size.holding(&shape.request, &reachable);
        let mut nodes: Vec<_> = large_enough.collect();
        if nodes.len() > NODES_RANKED {
            let start = self.preemptor.turn.scatter() % nodes.len();
            nodes.rotate_left(start);
        }
        let ranked = nodes.len().min(NODES_RANKED);
        nodes[..ranked].sort_by_cached_key(|node| shortfall(state, &shape.request, *node));
        if !self.taken.is_empty() {
            nodes.sort_by_key(|node| !self.gone.frees_room_on(*node));
        }
        self.effort += nodes.len() / 16;
        nodes
    }

    /// The least that must go for `wanted` to fit on `node`. Leaves the trial as it was.
    fn cheapest_on(
        &mut self,
        node: NodeId,
        shape: &Shape,
        wanted: &Amounts,
    ) -> Option<(Cost, Vec<Unit>)> {
        let state = self.state;
        let lack = self.lack_on(node, shape, wanted);
        if lack.is_empty() {
            return Some((Cost::default(), Vec::new()));
        }
        let youngest_first = self.units(state.allocations_on(node).map(|(id, _)| id), &lack);
        if youngest_first.is_empty() {
            return None;
        }
        let mut largest_first = youngest_first.clone();
        largest_first.sort_by_cached_key(|unit| {
            let first = state.allocation(unit.members[0]);
            let size = match (first, lack.resources.first()) {
                (Some(first), Some(scarce)) => first.request().get(scarce),
                _ => 0,
            };
            let cost = unit.cost;
            (cost.drivers, cost.protected, cost.pods, Reverse(size))
        });
        let before = self.taken.len();
        let lack_of = |trial: &Self| trial.lack_on(node, shape, wanted);
        let options = [youngest_first, largest_first].map(|units| {
            let enough = self.take_until(units, lack_of);
            if enough {
                self.reprieve(before, |trial, _| lack_of(trial).is_empty());
            }
            let units = self.put_back_from(before);
            let costs = units.iter().map(|unit| unit.cost);
            let cost = costs.fold(Cost::default(), Cost::and);
            enough.then_some((cost, units))
        });
        options.into_iter().flatten().min_by_key(|(cost, _)| *cost)
    }

    /// The units around `allocations` that would ease the lack and may be taken, cheapest first.
    fn units(&mut self, allocations: impl Iterator<Item = AllocationId>, lack: &Lack) -> Vec<Unit> {
        let partition = self.preemptor.partition;
        let mut units = Vec::new();
        let mut seen = BTreeSet::new();
        for id in allocations {
            self.effort += 1;
            let Some(allocation) = self.state.allocation(id) else {
                continue;
            };
            if allocation.partition != partition
                || !lack.is_eased_by(id, allocation)
                || seen.contains(&id)
            {
                continue;
            }
            match Unit::around(self.state, id, partition, self.circumstances.spared) {
                Ok(unit) => {
                    self.effort += unit.members.len();
                    // A driver's workers may also go without it.
                    if !allocation.is_driver() {
                        seen.extend(unit.members[1..].iter().copied());
                    }
                    if self.may_take(&unit, lack) {
                        units.push(unit);
                    }
                }
                Err(Safe::Until(ripe)) => {
                    self.ripens = Some(self.ripens.map_or(ripe, |known| known.min(ripe)));
                }
                Err(Safe::Always) => {}
            }
        }
        units.sort_by_key(|unit| unit.cost);
        units
    }

    fn may_take(&self, unit: &Unit, lack: &Lack) -> bool {
        // Where only a clash is in the way, the victim's queue is judged by all that the preemptor
        // asks for.
        let all_asked: Vec<_>;
        let mut lacking = &lack.resources;
        if lacking.is_empty() {
            let asked = self.preemptor.class.charge.asked();
            all_asked = asked.map(|(resource, _)| resource.clone()).collect();
            lacking = &all_asked;
        }
        let gone = self.gone.allocations();
        unit.members.iter().all(|member| !gone.contains(member)) && self.rights.allow(unit, lacking)
    }

    /// Takes units in order until nothing is lacking. Returns whether that came about.
    fn take_until(&mut self, units: Vec<Unit>, lack_of: impl Fn(&Self) -> Lack) -> bool {
        let state = self.state;
        let mut lack = lack_of(self);
        for unit in units {
            let eases = |id: &AllocationId| {
                let member = state.allocation(*id);
                member.is_some_and(|member| lack.is_eased_by(*id, member))
            };
            if unit.members.iter().any(eases) && self.may_take(&unit, &lack) {
                self.take(unit);
                lack = lack_of(self);
            }
        }
        lack.is_empty()
    }

    /// Puts back, dearest first, each unit from `from` on without which the trial is still
    /// `enough`.
    fn reprieve(&mut self, from: usize, enough: impl Fn(&Self, &Unit) -> bool) {
        let mut units = self.taken.split_off(from);
        units.sort_by_key(|unit| Reverse(unit.cost));
        for unit in units {
            self.enter(&unit, Sign::Minus);
            if !enough(self, &unit) {
                self.take(unit);
            }
        }
    }

    fn take(&mut self, unit: Unit) {
        self.enter(&unit, Sign::Plus);
        self.taken.push(unit);
    }

    fn put_back_from(&mut self, from: usize) -> Vec<Unit> {
        let units = self.taken.split_off(from);
        for unit in &units {
            self.enter(unit, Sign::Minus);
        }
        units
    }

    fn enter(&mut self, unit: &Unit, sign: Sign) {
        for id in &unit.members {
            self.gone.enter(self.state, *id, sign);
            if let Some(victim) = self.state.allocation(*id) {
                self.rights.enter(victim, sign);
            }
        }
    }

    fn lack_on(&self, node: NodeId, shape: &Shape, wanted: &Amounts) -> Lack {
        let overlay = self.overlay();
        // A rival would be in the freed room before the preemptor is released.
        let mut rivals_take = Amounts::default();
        for (rival, accepted) in &self.rivals {
            if accepted.contains(node) && rival.node != Some(node) {
                let more = rivals_take.plus(rival.request());
                let room =
                    |resource: &Resource| overlay.room(self.state, &rival.shape, node, resource);
                if more.copies_in(room) > 0 {
                    rivals_take = more;
                }
            }
        }
        let short = wanted.iter().filter(|(resource, amount)| {
            let room = overlay.room(self.state, shape, node, resource);
            *amount > room.saturating_sub(rivals_take.get(resource))
        });
        let clashes = clashes_on(self.state, shape, node).map(|(id, _)| id);
        let staying = clashes.filter(|id| !self.gone.allocations().contains(id));
        Lack {
            resources: short.map(|(resource, _)| resource.clone()).collect(),
            clashes: staying.collect(),
        }
    }

    fn lack_under(&self, queue: QueueId, only_stated: bool) -> Lack {
        let overlay = self.overlay();
        let Candidate {
            partition, class, ..
        } = self.preemptor;
        let exceeded = headroom::exceeded(self.state, &overlay, queue, *partition, &class.charge);
        let here =
            exceeded.filter(|each| each.queue == queue && (each.limit.is_stated || !only_stated));
        Lack {
            resources: here.map(|each| each.resource).collect(),
            ..Lack::default()
        }
    }
}

impl Chooser for Trial<'_> {
    /// Takes the victims of the cheapest node for one more pod.
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        let mut nodes = match self.ranked.take() {
            Some((pod_set, nodes)) if pod_set == choice.pod_set => nodes,
            _ => self.rank_nodes(choice.shape),
        };
        let mut options: Vec<(Cost, NodeId, Vec<Unit>)> = Vec::new();
        // A node that cannot be cleared for this pod cannot be for a later one, so it leaves the
        // list.
        nodes.retain(|&node| {
            let last = options.last();
            let is_free = last.is_some_and(|(cost, ..)| *cost == Cost::default());
            if is_free || options.len() >= NODES_COMPARED || !choice.allowed.contains(node) {
                return true;
            }
            let wanted = choice.shape.request.plus(choice.taken_on(node));
            let Some((cost, units)) = self.cheapest_on(node, choice.shape, &wanted) else {
                return false;
            };
            options.push((cost, node, units));
            true
        });
        self.ranked = Some((choice.pod_set, nodes));
        if let Some((_, node, units)) = options.into_iter().min_by_key(|(cost, ..)| *cost) {
            for unit in units {
                self.take(unit);
            }
            placement.push(choice.assign(node, 1));
        }
    }

    fn start_over(&mut self) {
        self.put_back_from(self.taken_for_ceilings);
        self.ranked = None;
    }
}
