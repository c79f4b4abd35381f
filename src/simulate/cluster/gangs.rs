//! A gang gets nothing done until enough of its members are on nodes.

use super::{Ending, Pod};
use crate::{Map, Name, Set, scheduler::PodUid};

#[derive(Default)]
pub(super) struct Gangs {
    on_nodes: Map<Name, Members>,
    /// Those of which some member has finished, and which may therefore never be whole again.
    partly_finished: Set<Name>,
}

#[derive(Default)]
struct Members {
    idle: Vec<PodUid>,
    working: usize,
}

impl Gangs {
    /// Returns the pods that begin their work now that this one is bound.
    pub fn bind(&mut self, pod: &Pod) -> Vec<PodUid> {
        let Some(gang) = pod.tenancy().and_then(|tenancy| tenancy.gang.as_ref()) else {
            return vec![pod.info.uid];
        };
        let members = self.on_nodes.entry(gang.name.clone()).or_default();
        members.idle.push(pod.info.uid);
        if members.idle.len() + members.working < gang.size
            && !self.partly_finished.contains(&gang.name)
        {
            return Vec::new();
        }
        members.working += members.idle.len();
        std::mem::take(&mut members.idle)
    }

    /// Takes out a bound pod that has finished or is being ended.
    pub fn leave(&mut self, pod: &Pod) {
        let Some(gang) = pod.tenancy().and_then(|tenancy| tenancy.gang.as_ref()) else {
            return;
        };
        if pod.ending == Ending::Finished {
            self.partly_finished.insert(gang.name.clone());
        }
        let members = self.on_nodes.entry(gang.name.clone()).or_default();
        match pod.started {
            Some(_) => members.working -= 1,
            None => members.idle.retain(|other| *other != pod.info.uid),
        }
        if members.working == 0 && members.idle.is_empty() {
            self.on_nodes.remove(&gang.name);
        }
    }

    pub fn is_partly_finished(&self, name: &Name) -> bool {
        self.partly_finished.contains(name)
    }
}
