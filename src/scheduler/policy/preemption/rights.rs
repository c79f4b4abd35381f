//! Whose room a preemptor has a right to: a borrower's in another queue, or in its own queue that
//! of a lower priority or of a user who holds more than their share.

use super::units::Unit;
use crate::{
    Map, Name,
    resources::{Amounts, Fraction, Resource},
    scheduler::{
        policy::{Candidate, Overlay, order::user_share},
        state::{Allocation, QueueId, Sign, State},
    },
};

/// The preemptor's rights, as they shrink with what a plan evicts.
pub(super) struct Rights<'a> {
    state: &'a State,
    overlay: &'a Overlay<'a>,
    preemptor: &'a Candidate,
    evicted_under: Map<QueueId, Amounts>,
    /// For the users of the preemptor's own queue.
    evicted_of: Map<Name, Amounts>,
}

/// A quick test that there could be any ground for an eviction.
pub(super) fn has_a_case(state: &State, overlay: &Overlay, preemptor: &Candidate) -> bool {
    let usage = &state.usages()[preemptor.queue];
    let root = state.usages().root();
    let mut branches = usage.ancestors.iter().filter(|queue| **queue != root);
    let lowest = usage.own_priorities.keys().next();
    branches.any(|branch| is_entitled(state, overlay, preemptor, *branch))
        || lowest.is_some_and(|lowest| *lowest < preemptor.priority())
        || usage.queue.user_minimum() < Fraction::ONE
}

/// Whether `branch` would be within its guarantee with this preemptor and its others.
fn is_entitled(state: &State, overlay: &Overlay, preemptor: &Candidate, branch: QueueId) -> bool {
    let mut wanted = preemptor.class.charge.clone();
    for other in overlay.preemptors() {
        if other.queues.contains(&branch) {
            wanted += &other.owner.class.charge;
        }
    }
    let usage = state.usages().of(branch, preemptor.partition);
    usage.guarantees(&wanted)
}

impl<'a> Rights<'a> {
    pub fn new(state: &'a State, overlay: &'a Overlay<'a>, preemptor: &'a Candidate) -> Self {
        Rights {
            state,
            overlay,
            preemptor,
            evicted_under: Map::default(),
            evicted_of: Map::default(),
        }
    }

    pub fn enter(&mut self, victim: &Allocation, sign: Sign) {
        let Some(payer) = victim.payer else { return };
        if victim.terminating || victim.partition != self.preemptor.partition {
            return;
        }
        for queue in &self.state.usages()[payer.queue].ancestors {
            let evicted = self.evicted_under.entry(*queue).or_default();
            sign.sum(evicted, victim.charge());
        }
        if payer.queue == self.preemptor.queue
            && let Some(app) = self.state.app(payer.app)
        {
            let evicted = self.evicted_of.entry(app.user.clone()).or_default();
            sign.sum(evicted, victim.charge());
        }
    }

    /// Whether the preemptor may have this unit's room, for want of `lacking`.
    pub fn allow(&self, unit: &Unit, lacking: &[Resource]) -> bool {
        let state = self.state;
        // What is on its way out anyway is free to all.
        if unit.cost.pods == 0 {
            return true;
        }
        let members = unit.members.iter().filter_map(|id| state.allocation(*id));
        let mut members = members.peekable();
        let Some(app) = members.peek().and_then(|first| state.app(first.payer?.app)) else {
            return true;
        };
        let mut charge = Amounts::default();
        for member in members {
            charge += member.charge();
        }
        if app.queue == self.preemptor.queue {
            return self.allow_within_queue(&app.user, &charge, unit.cost.priority);
        }
        let own_branch = state.usages().apart(self.preemptor.queue, app.queue).last();
        let mut their_branch = state.usages().apart(app.queue, self.preemptor.queue).iter();
        own_branch.is_some_and(|branch| is_entitled(state, self.overlay, self.preemptor, *branch))
            && their_branch.all(|queue| self.stays_guaranteed(*queue, &charge, lacking))
    }

    /// Whether the queue would still have its guarantee, of some lacking resource, without
    /// `charge`.
    fn stays_guaranteed(&self, queue: QueueId, charge: &Amounts, lacking: &[Resource]) -> bool {
        let usage = self.state.usages().of(queue, self.preemptor.partition);
        let evicted = self.evicted_under.get(&queue).unwrap_or(Amounts::NONE);
        let mut held = lacking.iter().filter(|resource| charge.get(resource) > 0);
        held.any(|resource| {
            let going = evicted.get(resource).saturating_add(charge.get(resource));
            usage.total.staying(resource).saturating_sub(going) >= usage.guarantee.get(resource)
        })
    }

    /// Neither ground can undo the other: priority counts only for a user within their minimum, or
    /// against themselves, and a user is never pushed below their minimum or below the preemptor.
    fn allow_within_queue(&self, user: &Name, charge: &Amounts, priority: Option<i32>) -> bool {
        let Candidate {
            queue, partition, ..
        } = *self.preemptor;
        let preemptor = self.preemptor;
        let minimum = self.state.usages()[queue].queue.user_minimum();
        let is_outranked = priority.is_some_and(|priority| priority < preemptor.priority());
        if *user == preemptor.user || minimum >= Fraction::ONE {
            return is_outranked;
        }
        let staying = |user: &Name| {
            let usage = self.state.usages().of(queue, partition).user(user);
            usage.used.minus(&usage.terminating)
        };
        let share =
            |user: &Name, used: &Amounts| user_share(self.state, queue, partition, user, used);

        let mut wanted = staying(&preemptor.user).plus(&preemptor.class.charge);
        for other in self.overlay.preemptors().map(|other| &other.owner) {
            if other.queue == queue && other.user == preemptor.user {
                wanted += &other.class.charge;
            }
        }
        let own = share(&preemptor.user, &wanted);
        let evicted = self.evicted_of.get(user).unwrap_or(Amounts::NONE);
        let theirs_before = share(user, &staying(user));
        let theirs_after = share(user, &staying(user).minus(evicted).minus(charge));
        (is_outranked && own <= minimum.ratio())
            || (theirs_after >= own.max(minimum.ratio()) && theirs_before > own)
    }
}
