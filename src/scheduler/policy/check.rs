//! May this workload start now? The limits are tried from the narrowest to the widest.

use super::{
    Candidate, Overlay,
    headroom::{self, Exceeded},
    placement::{self, Misfit, Placement},
    tenant_limits,
};
use crate::{
    queues::NodeFit,
    resources::Resource,
    scheduler::state::{QueueId, State},
};

pub enum Decision {
    /// The placement is empty if the workload goes without one, as `nodeFit: Ignore` allows.
    Start(Placement),
    Blocked(Block),
    /// It would start, but for room that is reserved for another.
    BlockedByReservation(Block),
}

/// The first limit in the way.
pub enum Block {
    Apps {
        queue: QueueId,
        limit: usize,
    },
    UserApps {
        queue: QueueId,
        limit: usize,
    },
    Drivers {
        queue: QueueId,
        resource: Resource,
        limit: u64,
    },
    UserCap {
        resource: Resource,
        limit: u64,
    },
    Ceiling(Exceeded),
    Nodes(Misfit),
}

pub fn decide(state: &State, overlay: &Overlay, candidate: &Candidate) -> Decision {
    if let Err(block) = tenant_limits::check(state, overlay, candidate) {
        return Decision::Blocked(block);
    }
    let block = match find_room(state, overlay, candidate) {
        Ok(placement) => return Decision::Start(placement),
        Err(block) if overlay.binding.is_empty() => return Decision::Blocked(block),
        Err(block) => block,
    };
    match find_room(state, &Overlay::default(), candidate) {
        Ok(_) => Decision::BlockedByReservation(block),
        Err(block) => Decision::Blocked(block),
    }
}

/// Room under every ceiling, and on nodes.
fn find_room(state: &State, overlay: &Overlay, candidate: &Candidate) -> Result<Placement, Block> {
    let charge = &candidate.class.charge;
    let mut unstated = None;
    let Candidate {
        queue, partition, ..
    } = *candidate;
    for exceeded in headroom::exceeded(state, overlay, queue, partition, charge) {
        if exceeded.limit.is_stated {
            return Err(Block::Ceiling(exceeded));
        }
        unstated.get_or_insert(exceeded);
    }
    let placement = match placement::in_free_room(state, overlay, candidate) {
        Ok(placement) => placement,
        Err(_) if state.node_fit() == NodeFit::Ignore => Placement::new(),
        Err(misfit) => return Err(Block::Nodes(misfit)),
    };
    // When a queue has the whole cluster, it is the nodes that are full. So this is said only if
    // they are not.
    unstated.map_or(Ok(placement), |exceeded| Err(Block::Ceiling(exceeded)))
}
