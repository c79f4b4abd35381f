//! Who may use room that is reserved for another. Nobody may use what pods were evicted to free.

use super::{Candidate, Reservation};
use crate::scheduler::state::State;

pub fn may_use(state: &State, candidate: &Candidate, reservation: &Reservation) -> bool {
    !reservation.is_preemption() && outranks(state, candidate, &reservation.owner)
}

/// Within one queue that goes by priority, and between two by their guarantees.
pub fn outranks(state: &State, candidate: &Candidate, owner: &Candidate) -> bool {
    if candidate.class.traits.unblocks {
        return true;
    }
    if candidate.queue == owner.queue {
        return candidate.priority() > owner.priority();
    }
    is_entitled(state, candidate, owner) && !is_entitled(state, owner, candidate)
}

/// Whether `one` is within its guarantee at the level where its path parts from that of `other`.
fn is_entitled(state: &State, one: &Candidate, other: &Candidate) -> bool {
    let usages = state.usages();
    let branch = usages.apart(one.queue, other.queue).last();
    let usage = branch.map(|branch| usages.of(*branch, one.partition));
    usage.is_some_and(|usage| usage.guarantees(&one.class.charge))
}
