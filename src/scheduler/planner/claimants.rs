//! Workloads that draw on an ask. They wait for its slots in turn, apart from the pending index.

use std::collections::BTreeSet;

use super::Reservations;
use crate::{
    Map,
    scheduler::{
        policy::{
            Candidate,
            placement::Destination,
            slots::{self, NoSlots},
        },
        state::{Ask, FullName, Pending, Sign, State, Turn, WorkloadId},
    },
};

#[derive(Default)]
pub(super) struct Claimants {
    by_ask: Map<FullName, BTreeSet<(Turn, WorkloadId)>>,
    filed: Map<WorkloadId, (FullName, Turn)>,
    /// Asks that may have a slot for somebody.
    due: BTreeSet<FullName>,
    /// Asks that have the slots for a workload which something else holds up.
    blocked: BTreeSet<FullName>,
}

impl Claimants {
    pub fn follow(&mut self, state: &State, workload: WorkloadId, pending: &[Pending]) {
        if let Some((ask, turn)) = self.filed.remove(&workload) {
            Sign::Minus.enter_under(&mut self.by_ask, &ask, (turn, workload));
        }
        let drawing = pending.iter().find_map(|pending| {
            let name = slots::ask_name(&pending.pod_sets)?.clone();
            let namespace = state.app(pending.app)?.namespace.clone();
            Some(((namespace, name), pending.turn))
        });
        if let Some((ask, turn)) = drawing {
            Sign::Plus.enter_under(&mut self.by_ask, &ask, (turn, workload));
            self.filed.insert(workload, (ask.clone(), turn));
            self.due.insert(ask);
        }
    }

    pub fn slot_came(&mut self, state: &State, ask: WorkloadId) {
        if let Some(ask) = state.ask(ask) {
            self.due.insert(ask.info.full_name());
        }
    }

    pub fn retry_blocked(&mut self) {
        self.due.append(&mut self.blocked);
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// The first workload that can start in the slots of one due ask. That ask stays due until
    /// there is none.
    pub fn next(
        &mut self,
        state: &State,
        reservations: &Reservations,
    ) -> Option<(Candidate, Vec<Destination>)> {
        let name = self.due.pop_first()?;
        let ask = state.ask_named(&name.0, &name.1)?;
        if ask.empty.is_empty() {
            return None;
        }
        for (_, workload) in self.by_ask.get(&name)? {
            match place(state, reservations, ask, *workload) {
                Ok(start) => {
                    self.due.insert(name);
                    return Some(start);
                }
                Err(NoSlots::Blocked(_)) => {
                    self.blocked.insert(name.clone());
                }
                Err(NoSlots::TooFew) => {}
            }
        }
        None
    }
}

fn place(
    state: &State,
    reservations: &Reservations,
    ask: &Ask,
    workload: WorkloadId,
) -> Result<(Candidate, Vec<Destination>), NoSlots> {
    let mut failure = NoSlots::TooFew;
    for pending in state.pending(workload) {
        let mut pod_sets = pending.pod_sets.iter();
        if !pod_sets.any(|set| slots::draws_on(ask, &set.shape)) {
            continue;
        }
        for partition in 0..state.nodes().partitions.len() {
            let Some(candidate) = Candidate::new(state, workload, &pending, partition) else {
                continue;
            };
            if slots::check_match(state, ask, &candidate).is_err() {
                continue;
            }
            let overlay = reservations.overlay(state, &candidate);
            match slots::place(state, &overlay, ask, &candidate) {
                Ok(destinations) => return Ok((candidate, destinations)),
                Err(blocked @ NoSlots::Blocked(_)) => failure = blocked,
                Err(NoSlots::TooFew) => {}
            }
        }
    }
    Err(failure)
}
