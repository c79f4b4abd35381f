//! Reservations for large workloads, so that small ones cannot pass them for ever.
//!
//! One begins at the moment that its owner would be overtaken. Each queue has at most one for each
//! resource, which bounds the room that stands idle.

use std::time::Duration;

use super::{
    Reservations,
    index::{LineId, PendingIndex},
    reservations::Entry,
};
use crate::{
    nodes::NodeSet,
    queues::NodeFit,
    resources::{Ratio, Resource},
    scheduler::{
        policy::{
            self, Block, Candidate, Decision, Overlay, backfill, headroom,
            placement::{self, Placement, Placer},
        },
        state::{QueueId, State},
    },
    time::Time,
};

/// How many of the oldest blocked classes to consider for a reservation.
const CONTENDERS: usize = 3;
/// A line that has not moved for this long gets a reservation even if fair order would never reach
/// it.
const STARVED_AFTER: Duration = Duration::from_mins(10);
/// A gang takes other nodes that clear only once one in this many of its own stands idle. Before
/// that it wastes little, and would hold up all who need a whole node.
const TRADES_AT_ONE_IN: usize = 8;
/// A reservation prefers nodes that have partly cleared, until it is this old. By then those may be
/// the ones whose last pods never end.
const COMPARES_ALL_AFTER: Duration = Duration::from_hours(5);

/// A workload that is about to start.
pub(super) struct Passer<'a> {
    pub line: LineId,
    pub candidate: &'a Candidate,
    pub placement: &'a Placement,
}

/// Reserves room for a workload ahead of the passer that lacks what the passer would take. Returns
/// whether anything changed, in which case the passer must be judged again.
pub(super) fn reserve_for_overtaken(
    state: &State,
    index: &mut PendingIndex,
    reservations: &mut Reservations,
    passer: &Passer,
) -> bool {
    let partition = passer.candidate.partition;
    for &queue in &state.usages()[passer.candidate.queue].ancestors {
        for (resource, _) in passer.candidate.class.charge.asked() {
            if !index.has_blocked(queue, partition, resource)
                || reservations.has_one_for(queue, partition, resource)
            {
                continue;
            }
            for class in index.longest_blocked(queue, partition, resource, CONTENDERS) {
                let Some((line, contender)) = index.first_of(state, queue, partition, class) else {
                    continue;
                };
                let wanted = Wanted {
                    line,
                    contender,
                    queue,
                    resource,
                };
                if may_reserve(reservations, &wanted.contender)
                    && is_overtaken(state, index, &wanted, passer)
                    && reserve(state, index, reservations, &wanted, passer)
                {
                    return true;
                }
            }
        }
    }
    false
}

/// Ends the owner's reservation if room alone would not start it.
pub(super) fn follow_blocked_owner(
    state: &State,
    reservations: &mut Reservations,
    owner: &Candidate,
    block: &Block,
) {
    match block {
        Block::Ceiling(_) => {}
        Block::Nodes(misfit) => {
            let own = reservations.of(owner);
            let has_nodes = own.is_some_and(|own| !own.nodes().is_empty());
            let is_in_doubt = !has_nodes || misfit.obstacle.is_some();
            if is_in_doubt && is_ruled_out(state, owner, block) {
                reservations.end(owner);
            } else {
                follow_cleared_nodes(state, reservations, owner);
            }
        }
        _ => reservations.end(owner),
    }
}

/// Whether no node would take the workload however many pods ended, so that room kept for it would
/// be kept in vain.
fn is_ruled_out(state: &State, candidate: &Candidate, block: &Block) -> bool {
    let nothing_reserved = &Overlay::default();
    let lacks_nodes = match block {
        Block::Nodes(_) => true,
        _ if state.node_fit() == NodeFit::Ignore => false,
        _ => placement::in_free_room(state, nothing_reserved, candidate).is_err(),
    };
    let Candidate {
        partition, class, ..
    } = candidate;
    lacks_nodes && !placement::could_clear(state, *partition, &class.pod_sets)
}

/// Trades a gang's reserved nodes for others that have cleared first, so that its room stands idle
/// for less long.
fn follow_cleared_nodes(state: &State, reservations: &mut Reservations, owner: &Candidate) {
    let Some(own) = reservations.of(owner).filter(|own| !own.is_preemption()) else {
        return;
    };
    let reserved = own.nodes().len();
    let shortfalls = own
        .parts()
        .map(|(node, part)| placement::shortfall(state, part, node));
    let idle = shortfalls.filter(|short| *short == Ratio::ZERO).count();
    if reserved < 2 || idle * TRADES_AT_ONE_IN < reserved {
        return;
    }
    let overlay = others_of(state, reservations, owner);
    let placer = Placer::now(state, &overlay, owner.partition);
    let mut cleared = NodeSet::default();
    for set in &owner.class.pod_sets {
        let others = placer.reachable(&set.shape).without(own.nodes());
        let with_room = state.nodes().room.holding(&set.shape.request, &others);
        cleared = cleared.or(&with_room.take(set.count).collect());
    }
    drop(overlay);
    if cleared.is_empty() {
        return;
    }
    let among = cleared.or(own.nodes());
    if let Some(placement) = to_clear(state, reservations, owner, &among, own.nodes()) {
        reservations.set_placement(owner, placement);
    }
}

/// Ends the reservations that can no longer be met, and moves those whose nodes do not clear.
pub(super) fn review(state: &State, reservations: &mut Reservations) {
    let mut hopeless = Vec::new();
    let mut overdue = Vec::new();
    for entry in reservations.entries() {
        let reservation = &entry.reservation;
        if is_out_of_reach(state, entry)
            || (reservation.is_preemption() && has_failed(state, entry))
        {
            hopeless.push(reservation.owner.clone());
        } else if !reservation.is_preemption() && entry.review_at <= state.now() {
            let age = state.now().since(entry.began);
            overdue.push((reservation.owner.clone(), age));
        }
    }
    for owner in hopeless {
        reservations.end(&owner);
    }
    for (owner, age) in overdue {
        reservations.extend_patience(state, &owner);
        if let Some(placement) = choose_afresh(state, reservations, &owner, age) {
            reservations.set_placement(&owner, placement);
        }
    }
    reservations.make_all_due();
}

/// The nodes that should now be the first to clear, for a reservation of this `age`.
fn choose_afresh(
    state: &State,
    reservations: &Reservations,
    owner: &Candidate,
    age: Duration,
) -> Option<Placement> {
    let reserved = reservations.of(owner)?.nodes();
    if reserved.is_empty() {
        return None;
    }
    if age < COMPARES_ALL_AFTER {
        return to_clear(state, reservations, owner, &state.nodes().usable, reserved);
    }
    let overlay = others_of(state, reservations, owner);
    placement::soonest_to_clear(state, &overlay, owner.partition, &owner.class.pod_sets).ok()
}

/// A blocked workload, and the queue and resource in which it might get a reservation.
struct Wanted<'a> {
    line: LineId,
    contender: Candidate,
    queue: QueueId,
    resource: &'a Resource,
}

/// A preemptor already has its room, and one reservation is enough for a workload that may borrow
/// another partition.
fn may_reserve(reservations: &Reservations, contender: &Candidate) -> bool {
    match reservations.of(contender) {
        Some(own) => !own.is_preemption(),
        None => reservations.any_of(contender).is_none(),
    }
}

fn is_overtaken(state: &State, index: &PendingIndex, wanted: &Wanted, passer: &Passer) -> bool {
    let contender = &wanted.contender;
    if backfill::outranks(state, passer.candidate, contender) {
        return false;
    }
    let is_older = contender.turn.is_older_than(&passer.candidate.turn);
    if is_older && state.now().since(index.last_moved(wanted.line)) >= STARVED_AFTER {
        return true;
    }
    let usages = state.usages();
    let theirs = usages.apart(contender.queue, passer.candidate.queue).last();
    let passers = usages.apart(passer.candidate.queue, contender.queue).last();
    let (Some(&theirs), Some(&passers)) = (theirs, passers) else {
        return index.is_ahead(wanted.line, passer.line);
    };
    let their_usage = &usages.of(theirs, contender.partition).total;
    let has_none = their_usage.used.get(wanted.resource) == 0;
    index.need(state, theirs, contender) < index.need(state, passers, passer.candidate)
        || (is_older && has_none)
}

/// Returns whether anything changed.
fn reserve(
    state: &State,
    index: &mut PendingIndex,
    reservations: &mut Reservations,
    wanted: &Wanted,
    passer: &Passer,
) -> bool {
    let Wanted {
        contender, queue, ..
    } = wanted;
    let Decision::Blocked(block) = policy::decide(state, &Overlay::default(), contender) else {
        return false;
    };
    match &block {
        Block::Ceiling(_) | Block::Nodes(_) if is_ruled_out(state, contender, &block) => {
            index.pass_over(state, wanted.line, *queue, contender.partition);
        }
        Block::Ceiling(exceeded) if outgrows(state, contender, exceeded.queue) => {
            index.pass_over(state, wanted.line, *queue, contender.partition);
        }
        Block::Ceiling(exceeded) if exceeded.queue == *queue => {
            reservations.reserve(state, contender, *queue, wanted.resource);
        }
        Block::Nodes(_) if *queue == state.usages().root() => {
            let near = &passer.placement.iter().map(|each| each.node).collect();
            let usable = &state.nodes().usable;
            let Some(placement) = to_clear(state, reservations, contender, usable, near) else {
                return false;
            };
            reservations.reserve(state, contender, *queue, wanted.resource);
            reservations.set_placement(contender, placement);
        }
        // It was blocked here before anyone found that it is blocked lower down as well.
        Block::UserApps { .. } | Block::UserCap { .. } => {
            index.block(state, wanted.line, contender, &block);
        }
        Block::Ceiling(exceeded) if state.usages()[exceeded.queue].ancestors.contains(queue) => {
            index.block(state, wanted.line, contender, &block);
        }
        _ => return false,
    }
    true
}

fn to_clear(
    state: &State,
    reservations: &Reservations,
    owner: &Candidate,
    among: &NodeSet,
    near: &NodeSet,
) -> Option<Placement> {
    let overlay = others_of(state, reservations, owner);
    let pod_sets = &owner.class.pod_sets;
    placement::to_clear(state, &overlay, owner.partition, pod_sets, among, near).ok()
}

/// No room is reserved twice, whoever has the better right.
fn others_of<'a>(state: &State, reservations: &'a Reservations, owner: &Candidate) -> Overlay<'a> {
    let all = reservations.in_queue(state.usages().root(), owner.partition);
    let others = all.filter(|other| other.owner.workload != owner.workload);
    Overlay {
        binding: others.collect(),
        ..Overlay::default()
    }
}

/// Whether a node of it is lost or no longer takes its owner, or a ceiling has fallen below what
/// its owner needs.
fn is_out_of_reach(state: &State, entry: &Entry) -> bool {
    let reservation = &entry.reservation;
    let Candidate {
        class, partition, ..
    } = &reservation.owner;
    let has_lost_node = reservation.parts().any(|(node, part)| {
        let node = state.nodes().get(node);
        node.is_none_or(|node| !part.fits_in(&node.offer()))
    });
    let is_barred = !reservation.nodes().is_empty() && {
        let reachable = placement::ever_reachable(state, *partition, &class.pod_sets);
        !reservation.nodes().clone().without(&reachable).is_empty()
    };
    let mut queues = reservation.queues.iter();
    has_lost_node || is_barred || queues.any(|queue| outgrows(state, &reservation.owner, *queue))
}

/// Whether the workload would be above the queue's ceiling even if all else ended. Pods that wait
/// for it will not end.
fn outgrows(state: &State, candidate: &Candidate, queue: QueueId) -> bool {
    let mut needed = candidate.class.charge.clone();
    if candidate.class.traits.unblocks
        && let Some(app) = candidate.app.and_then(|app| state.app(app))
    {
        needed += &app.used;
    }
    needed.iter().any(|(resource, amount)| {
        let limit = headroom::limit(state, queue, candidate.partition, resource, 0);
        limit.is_some_and(|limit| limit.amount < amount)
    })
}

/// Whether a preemptor has waited long enough for room that is not coming.
fn has_failed(state: &State, entry: &Entry) -> bool {
    let is_late = entry.review_at <= state.now();
    let present = entry.victims.iter().filter_map(|id| state.holder_of(*id));
    let mut present = present.peekable();
    if present.peek().is_none() {
        return is_late;
    }
    let is_due = |time: Time| time <= state.now();
    present.any(|victim| match victim.overdue_at() {
        Some(overdue) => is_due(overdue),
        None => !victim.evicting || is_late,
    })
}
