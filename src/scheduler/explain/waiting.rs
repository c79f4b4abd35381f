//! Why a pod or an ask waits. Each answer comes from the very rules that the planner goes by.

use std::sync::Arc;

use super::{Explanation, blocks};
use crate::{
    nodes::{DEFAULT_PARTITION, PartitionId},
    resources::Ratio,
    scheduler::{
        Cause, Reason,
        planner::Reservations,
        policy::{
            self, Block, Candidate, Class, Decision, Overlay, Reservation, Traits,
            admission::{self, Request},
            eligibility,
            order::{self, Position, Rank},
            slots::{self, NoSlots},
        },
        state::{
            App, Ask, Gang, Hold, Pending, Pod, PodState, Readiness, Shape, State, Turn, WorkloadId,
        },
    },
};

/// `None` unless the pod is waiting.
pub fn pod(state: &State, reservations: &Reservations, pod: &Pod) -> Option<Explanation> {
    match &pod.state {
        PodState::Held(hold) => return Some(held(hold).into()),
        PodState::Waiting => {}
        _ => return None,
    }
    let workload = pod.workload?;
    let all = state.pending(workload);
    let has_its_shape =
        |pending: &&Pending| pending.pod_sets.iter().any(|set| set.shape == pod.shape);
    match all.iter().find(has_its_shape).or(all.first()) {
        Some(pending) => in_line(state, reservations, workload, pending),
        None => Some(incomplete(state.gang(workload)?, pod.gang_size()).into()),
    }
}

/// `None` unless the ask is waiting for some slot.
pub fn ask(state: &State, reservations: &Reservations, ask: WorkloadId) -> Option<Explanation> {
    in_line(state, reservations, ask, state.pending(ask).first()?)
}

/// What would become of a request that is accepted. Its rules about other pods are left out.
pub fn dry_run(state: &State, reservations: &Reservations, request: &Request) -> Explanation {
    let Request {
        namespace, tenancy, ..
    } = *request;
    if let Some(claims) = request.claims
        && let Some(hold) = state.volume_hold(namespace, claims)
    {
        return held(&hold).into();
    }
    if let Some(name) = &tenancy.ask {
        let ask = state.ask_named(namespace, name);
        if ask.is_some_and(|ask| ask.empty.len() >= request.copies) {
            return starting();
        }
        if ask.is_none_or(Ask::is_open) {
            let message = format!("ContainerAsk {name} has no free slot for it.");
            return Cause::NoSlot.because(message).into();
        }
    }
    let app = state.app_of(namespace, tenancy);
    let queue = state.tree().queue(&tenancy.queue);
    let pod_sets = admission::pod_sets(state, request);
    let partitions = match eligibility::of_accepted(state, &queue, &pod_sets, app.is_some()) {
        Ok(partitions) => partitions,
        Err(refusal) => return Reason::from(refusal).into(),
    };
    let Some(queue) = state.usages().find(&queue.path) else {
        let message = "its queue has yet to be created.";
        return Cause::QueueNotReady.because(message).into();
    };
    let traits = Traits {
        driver: tenancy.driver,
        starts_app: app.is_none_or(|app| app.running == 0),
        unblocks: false,
    };
    let candidate = Candidate {
        workload: None,
        app: None,
        turn: Turn::new(tenancy.priority, state.now(), 0),
        queue,
        user: tenancy.who.user.clone(),
        class: Arc::new(Class::new(pod_sets, traits)),
        partition: DEFAULT_PARTITION,
    };
    in_partitions(state, reservations, &candidate, &partitions)
}

/// How many of its queue's waiting pods rank before this one.
pub fn pods_ahead(state: &State, pod: &Pod) -> Option<usize> {
    let app = state.app(pod.app?)?;
    let rank = Rank::new(state, app, pod.is_driver(), pod.turn());
    Some(count_ahead(state, app, &pod.shape, rank))
}

/// `None` unless the ask is waiting for some slot.
pub fn pods_ahead_of_ask(state: &State, ask: WorkloadId) -> Option<usize> {
    let pending = state.pending(ask).pop()?;
    let app = state.app(pending.app)?;
    let rank = Rank::new(state, app, false, pending.turn);
    Some(count_ahead(state, app, &pending.pod_sets[0].shape, rank))
}

fn count_ahead(state: &State, app: &App, shape: &Shape, rank: Rank) -> usize {
    let usage = &state.usages()[app.queue];
    let partition = eligibility::expected_partition(state, &usage.queue, shape);
    let position = |app: &App, shape: &Shape, rank| Position {
        excess: order::excess(state, app.queue, partition, &app.user, &shape.charge),
        rank,
    };
    let own = position(app, shape, rank);
    let mut ahead = 0;
    for app in usage.own_apps.iter().filter_map(|app| state.app(*app)) {
        for pod in state.pods_of(app).filter(|pod| pod.is_waiting()) {
            let rank = Rank::new(state, app, pod.is_driver(), pod.turn());
            ahead += usize::from(position(app, &pod.shape, rank) < own);
        }
    }
    ahead
}

fn held(hold: &Hold) -> Reason {
    match hold {
        Hold::Outside(reason) => reason.clone(),
        Hold::Killed => Cause::Killed.because("its application was killed."),
        Hold::ReleaseFailed(message) => Cause::ReleaseFailed.because(format!(
            "the API server refused to lift its gate: {message}"
        )),
        Hold::Volume { claim, readiness } => {
            let problem = match readiness {
                None => "does not exist",
                Some(Readiness::Lost) => "has lost its volume",
                Some(Readiness::Deleting) => "is being deleted",
                Some(_) => "is not bound to a volume yet",
            };
            Cause::AwaitingVolume.because(format!(
                "its PersistentVolumeClaim {claim} {problem}. It takes no room until that claim \
                 can be used."
            ))
        }
    }
}

fn incomplete(gang: &Gang, size: usize) -> Reason {
    let present = gang.waiting + gang.held;
    Cause::GangIncomplete.because(if present < size {
        format!("its gang has {present} of its {size} pods. It starts when all exist and fit.")
    } else {
        format!(
            "{} of its gang's pods must wait for a reason of their own, such as a volume or \
             another gate. It starts when {size} can.",
            gang.held
        )
    })
}

fn in_line(
    state: &State,
    reservations: &Reservations,
    workload: WorkloadId,
    pending: &Pending,
) -> Option<Explanation> {
    let app = state.app(pending.app)?;
    let candidate = Candidate::new(state, workload, pending, DEFAULT_PARTITION)?;
    if let Some(explanation) = in_slots(state, reservations, &app.namespace, &candidate)
        && (pending.needs_slots || explanation.reason.cause == Cause::Starting)
    {
        return Some(explanation);
    }
    if app.awaits_driver() && !pending.driver {
        let message = "its application's driver has to start first.";
        return Some(Cause::AwaitingDriver.because(message).into());
    }
    let queue = &state.usages()[app.queue].queue;
    let established = app.started.is_some();
    let eligible = eligibility::of_accepted(state, queue, &pending.pod_sets, established);
    Some(match eligible {
        Ok(partitions) => in_partitions(state, reservations, &candidate, &partitions),
        Err(refusal) => Reason::from(refusal).into(),
    })
}

/// `None` if the candidate draws on no ask.
fn in_slots(
    state: &State,
    reservations: &Reservations,
    namespace: &str,
    candidate: &Candidate,
) -> Option<Explanation> {
    let name = slots::ask_name(&candidate.class.pod_sets)?;
    let Some(ask) = state.ask_named(namespace, name) else {
        let message = format!("there is no ContainerAsk {name} in its namespace.");
        return Some(Cause::NoSlot.because(message).into());
    };
    if let Err(refusal) = slots::check_match(state, ask, candidate) {
        return Some(Reason::from(refusal).into());
    }
    let lack = match candidate.class.pods() {
        1 => "no free slot for it",
        _ => "too few free slots for its whole gang",
    };
    let message = format!("ContainerAsk {name} has {lack}. See `kubectl get containerask {name}`.");
    let mut explanation = Cause::NoSlot.because(message).into();
    for partition in 0..state.nodes().partitions.len() {
        let candidate = candidate.in_partition(partition);
        let overlay = reservations.overlay(state, &candidate);
        match slots::place(state, &overlay, ask, &candidate) {
            Ok(_) => return Some(starting()),
            Err(NoSlots::Blocked(block)) => {
                explanation = blocks::describe(state, &candidate, &block);
            }
            Err(NoSlots::TooFew) => {}
        }
    }
    Some(explanation)
}

/// The answer for its own partition, which comes first, unless it could start in another.
fn in_partitions(
    state: &State,
    reservations: &Reservations,
    candidate: &Candidate,
    partitions: &[PartitionId],
) -> Explanation {
    let mut own = None;
    for &partition in partitions {
        match why_not(state, reservations, &candidate.in_partition(partition)) {
            Some(explanation) => own = own.or(Some(explanation)),
            None => return starting(),
        }
    }
    own.unwrap_or_else(starting)
}

/// `None` if the candidate could start now.
fn why_not(
    state: &State,
    reservations: &Reservations,
    candidate: &Candidate,
) -> Option<Explanation> {
    let overlay = reservations.overlay(state, candidate);
    let block = match policy::decide(state, &overlay, candidate) {
        Decision::Start(_) => return None,
        Decision::BlockedByReservation(block) => {
            return yields(state, &overlay, &block).map(Into::into);
        }
        Decision::Blocked(block) => block,
    };
    let mut explanation = blocks::describe(state, candidate, &block);
    let lacks_room = matches!(block, Block::Ceiling(_) | Block::Nodes(_));
    if lacks_room && overlay.own.is_some_and(Reservation::is_preemption) {
        let message = "room is kept for it; the pods that hold that room are ending.";
        explanation.reason = Cause::AwaitingPreemption.because(message);
    } else if lacks_room && explanation.figures.is_some() && is_behind_other_users(state, candidate)
    {
        let queue = &state.usages()[candidate.queue].queue;
        explanation.reason = Cause::UserLimit.because(format!(
            "user {:?} is past the {}% of queue {} that each user is sure of \
             (spec.users.minimumPercent), so users who hold less go first.",
            candidate.user,
            queue.user_minimum().as_percent(),
            queue.path
        ));
    }
    Some(explanation)
}

/// Only the owner's queue is named, since the owner may be in a namespace that the reader cannot
/// see.
fn yields(state: &State, overlay: &Overlay, block: &Block) -> Option<Reason> {
    let is_to_blame = |reservation: &&&Reservation| match block {
        Block::Ceiling(exceeded) => reservation.queues.contains(&exceeded.queue),
        _ => !reservation.nodes().is_empty(),
    };
    let to_blame = overlay.binding.iter().find(is_to_blame);
    let owner = &to_blame.or(overlay.binding.first())?.owner;
    Some(Cause::YieldsToOlder.because(format!(
        "it yields to an older pod of queue {}, for which {} is being kept as other pods end.",
        state.usages()[owner.queue].queue.path,
        owner.class.charge
    )))
}

fn is_behind_other_users(state: &State, candidate: &Candidate) -> bool {
    let Candidate {
        queue,
        partition,
        user,
        class,
        ..
    } = candidate;
    let excess = |user: &str| order::excess(state, *queue, *partition, user, &class.charge);
    let own = excess(user);
    let mut waiting = state.usages()[*queue].own_pending_by_user.keys();
    own > Ratio::ZERO && waiting.any(|other| excess(other) < own)
}

fn starting() -> Explanation {
    Cause::Starting.because("there is room for it now.").into()
}
