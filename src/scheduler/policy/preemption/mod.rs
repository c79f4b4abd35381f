//! Choosing victims, on paper: take allocations away until the preemptor fits, then put back those
//! that were not needed.
//!
//! `units` says what goes together and at what cost, `rights` whose room the preemptor has a right
//! to, and `trial` keeps the paper. The nodes come from the one placer, with the trial as its
//! chooser.

mod rights;
mod trial;
mod units;

use trial::Trial;

use super::{
    Candidate, Overlay,
    placement::{self, Horizon, Placement, Placer},
    tenant_limits,
};
use crate::{
    Map,
    queues::NodeFit,
    scheduler::state::{AllocationId, PodId, Relation, State, Tag},
    time::Time,
};

/// What only the leader knows that bears on a plan.
pub struct Circumstances<'a> {
    /// The reservations of other preemptors.
    pub overlay: &'a Overlay<'a>,
    /// Pods that could not be evicted, and until when they are not tried again.
    pub spared: &'a Map<PodId, Time>,
    /// Released pods that have no room, and that kube-scheduler will put in the first that comes
    /// free.
    pub homeless: &'a [AllocationId],
}

pub struct PreemptionPlan {
    /// Some may be terminating already.
    pub victims: Vec<AllocationId>,
    pub placement: Placement,
}

pub struct Search {
    pub plan: Option<PreemptionPlan>,
    /// When a pod that had to be passed over may be taken, so that it is worth trying again with no
    /// other change.
    pub ripens: Option<Time>,
    /// How many allocations were looked at.
    pub effort: usize,
}

pub fn search(state: &State, circumstances: &Circumstances, preemptor: &Candidate) -> Search {
    let overlay = circumstances.overlay;
    let mut trial = Trial::new(state, circumstances, preemptor);
    let has_a_case = rights::has_a_case(state, overlay, preemptor)
        && tenant_limits::check(state, overlay, preemptor).is_ok()
        && !awaits_peer(overlay, preemptor);
    Search {
        plan: if has_a_case {
            plan(state, overlay, preemptor, &mut trial)
        } else {
            None
        },
        ripens: trial.ripens(),
        effort: trial.effort(),
    }
}

/// A spread or an affinity depends on where the earlier pods are. So peers preempt one after
/// another, or else one that started first could rule out the node that was cleared for the next.
fn awaits_peer(overlay: &Overlay, preemptor: &Candidate) -> bool {
    let is_peer = |tag: &Tag| {
        let mut others = overlay
            .preemptors()
            .flat_map(|other| &other.owner.class.pod_sets);
        others.any(|set| set.shape.tags.contains(tag))
    };
    let pod_sets = preemptor.class.pod_sets.iter();
    let mut rules = pod_sets.flat_map(|set| &set.shape.rules);
    rules.any(|rule| rule.is_required() && rule.relation != Relation::Apart && is_peer(&rule.tag))
}

fn plan(
    state: &State,
    overlay: &Overlay,
    preemptor: &Candidate,
    trial: &mut Trial,
) -> Option<PreemptionPlan> {
    let pod_sets = &preemptor.class.pod_sets;
    // Stated ceilings come first: whoever goes for them also frees a node, which may be all that is
    // needed.
    trial.make_headroom(true)?;
    let mut placement = Placement::new();
    // Under `Ignore` a pod never waits for a node, so only ceilings call for evictions.
    if state.node_fit() == NodeFit::Required {
        let placer = Placer {
            state,
            overlay,
            partition: preemptor.partition,
            horizon: Horizon::AfterClearing,
        };
        trial.begin_nodes();
        placement = placer.place(pod_sets, trial).ok()?;
    }
    trial.make_headroom(false)?;
    trial.reprieve_for(&placement);

    // A victim may have been the very pod that the preemptor has to be near.
    let afterwards = trial.overlay();
    if !placement.is_empty() {
        let placer = Placer::now(state, &afterwards, preemptor.partition);
        placement::as_planned(&placer, pod_sets, &placement).ok()?;
    }
    let victims = trial.victims();
    (!victims.is_empty()).then_some(PreemptionPlan { victims, placement })
}
