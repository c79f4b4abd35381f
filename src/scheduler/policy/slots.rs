//! Starting a workload in the empty slots of an ask. Its pods take them all at once or not at all.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Block, Candidate, Class, Overlay, Traits, admission,
    eligibility::Refused,
    headroom,
    placement::{self, Choice, Chooser, Destination, Free, Placement, Placer},
    tenant_limits,
};
use crate::{
    Map, Name,
    nodes::NodeId,
    queues::NodeFit,
    resources::Amounts,
    scheduler::state::{AllocationId, Ask, PodSet, Shape, State},
};

pub enum NoSlots {
    TooFew,
    Blocked(Block),
}

/// Takes the nodes of the slots. A slot on a node that is lost, full or not allowed moves with its
/// pod if there is room.
struct SlotChooser<'a> {
    state: &'a State,
    ask: &'a Ask,
    picked: BTreeSet<AllocationId>,
    /// The same, by the pod set and the node that each was picked for.
    picked_for: Map<(usize, NodeId), Vec<AllocationId>>,
    elsewhere: Free<'a>,
}

/// The ask that some of these pod sets draw on.
pub fn ask_name(pod_sets: &[PodSet]) -> Option<&Name> {
    pod_sets.iter().find_map(|set| set.shape.ask.as_ref())
}

pub fn draws_on(ask: &Ask, shape: &Shape) -> bool {
    shape.ask.as_ref() == Some(&ask.info.name)
}

/// The pods may have been accepted before the ask existed.
pub fn check_match(state: &State, ask: &Ask, candidate: &Candidate) -> Refused<()> {
    let app = candidate.app.and_then(|app| state.app(app));
    let Some(tenancy) = app.and_then(|app| state.tenancy_of(app)) else {
        return Ok(());
    };
    let pod_sets = candidate.class.pod_sets.iter();
    let mut drawing = pod_sets.filter(|set| draws_on(ask, &set.shape));
    drawing.try_for_each(|set| admission::check_ask(&ask.info, tenancy, &set.shape.demand))
}

pub fn place(
    state: &State,
    overlay: &Overlay,
    ask: &Ask,
    candidate: &Candidate,
) -> Result<Vec<Destination>, NoSlots> {
    let pod_sets = &candidate.class.pod_sets;
    let partition = candidate.partition;
    let is_here = |id: &AllocationId| {
        let slot = state.allocation(*id);
        slot.is_some_and(|slot| slot.partition == partition)
    };
    let slots = ask.empty.iter().copied().filter(is_here);
    let drawing = pod_sets.iter().filter(|set| draws_on(ask, &set.shape));
    let needed = drawing.map(|set| set.count).sum();
    if slots.clone().take(needed).count() < needed {
        return Err(NoSlots::TooFew);
    }
    check_others(state, overlay, ask, candidate).map_err(NoSlots::Blocked)?;

    let placer = Placer::now(state, overlay, partition);
    let mut chooser = SlotChooser {
        state,
        ask,
        picked: BTreeSet::new(),
        picked_for: Map::default(),
        elsewhere: Free::new(&placer, state.usages()[candidate.queue].queue.node_choice()),
    };
    let placement = match placer.place(pod_sets, &mut chooser) {
        Ok(placement) => placement,
        Err(_) if state.node_fit() == NodeFit::Ignore => {
            chooser.start_over();
            Placement::new()
        }
        Err(misfit) => return Err(NoSlots::Blocked(Block::Nodes(misfit))),
    };
    let mut spare = slots.filter(|slot| !chooser.picked.contains(slot));
    let mut destinations = placement::destinations(pod_sets, &placement);
    for each in &mut destinations {
        if draws_on(ask, &pod_sets[each.pod_set].shape) {
            let key = each.node.map(|node| (each.pod_set, node));
            let picked = key.and_then(|key| chooser.picked_for.get_mut(&key)?.pop());
            each.slot = picked.or_else(|| spare.next());
        }
    }
    Ok(destinations)
}

/// Members of a gang that do not draw on the ask, such as a launcher, need room of their own in the
/// queue.
fn check_others(
    state: &State,
    overlay: &Overlay,
    ask: &Ask,
    candidate: &Candidate,
) -> Result<(), Block> {
    let mut pod_sets = candidate.class.pod_sets.clone();
    pod_sets.retain(|set| !draws_on(ask, &set.shape));
    if pod_sets.is_empty() {
        return Ok(());
    }
    let others = Candidate {
        class: Arc::new(Class::new(pod_sets, Traits::default())),
        ..candidate.clone()
    };
    tenant_limits::check(state, overlay, &others)?;
    let charge = &others.class.charge;
    match headroom::exceeded(state, overlay, others.queue, others.partition, charge).next() {
        Some(exceeded) => Err(Block::Ceiling(exceeded)),
        None => Ok(()),
    }
}

impl Chooser for SlotChooser<'_> {
    fn choose(&mut self, choice: &Choice, placement: &mut Placement) {
        if !draws_on(self.ask, choice.shape) {
            return self.elsewhere.choose(choice, placement);
        }
        let mut wanted = choice.wanted;
        for id in &self.ask.empty {
            if self.picked.contains(id) {
                continue;
            }
            let Some(slot) = self.state.allocation(*id) else {
                continue;
            };
            let is_good = |node: &NodeId| {
                choice.allowed.contains(*node)
                    && !self.state.nodes()[*node].is_overfull_in(slot.request())
            };
            let Some(node) = slot.node.filter(is_good) else {
                continue;
            };
            placement.push(choice.assign(node, 1));
            self.picked.insert(*id);
            let key = (choice.pod_set, node);
            self.picked_for.entry(key).or_default().push(*id);
            wanted -= 1;
            if wanted == 0 {
                return;
            }
        }
        if wanted == choice.wanted {
            self.elsewhere
                .choose_for(choice, &self.ask.shape.request, placement);
        }
    }

    fn start_over(&mut self) {
        self.picked.clear();
        self.picked_for.clear();
        self.elsewhere.start_over();
    }

    fn request<'a>(&'a self, shape: &'a Shape) -> &'a Amounts {
        if draws_on(self.ask, shape) {
            &self.ask.shape.request
        } else {
            &shape.request
        }
    }
}
