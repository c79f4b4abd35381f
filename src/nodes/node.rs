//! One node: what it offers and what is on it.

use serde::{Deserialize, Serialize};

use super::{Labels, PartitionId, Taint};
use crate::{Name, resources::Amounts, time::Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeSpec {
    pub name: Name,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    #[serde(skip)]
    pub health: Health,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Health {
    #[default]
    Ready,
    Cordoned,
    NotReady,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    /// Known only because pods name it.
    #[default]
    Unregistered,
    Present,
    /// Deleted, but still registered.
    Gone,
    /// A node that a declared pool could still add.
    Potential,
}

/// How a pod occupies a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    /// A DaemonSet or static pod: it is there for as long as the node is.
    Daemon,
    Unmanaged,
    Bound,
    /// Released, and expected here; kube-scheduler may choose otherwise.
    Planned,
    /// Like `Planned`, but other pods are steered away so that the room stays.
    Kept,
}

#[derive(Default)]
pub struct Node {
    pub spec: NodeSpec,
    pub presence: Presence,
    pub partition: PartitionId,
    pub pool: Option<Name>,
    /// What it offered before it left or shrank, and when that was.
    pub remembered: Option<(Amounts, Time)>,
    /// Those with a seat here, by the identifier that the scheduler gave.
    pub occupants: Vec<u128>,
    pub(super) daemons: Amounts,
    pub(super) unmanaged: Amounts,
    pub(super) bound: Amounts,
    pub(super) planned: Amounts,
    pub(super) kept_seats: usize,
    pub(super) counted: Totals,
}

/// What some nodes add up to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// What there is to share now. Guarantees are parts of this.
    pub live: Amounts,
    /// `live`, and what pools can add. Ceilings are parts of this.
    pub reachable: Amounts,
    /// What there could be if every registered node were usable. Verdicts use this.
    pub registered: Amounts,
}

impl Node {
    pub fn is_usable(&self) -> bool {
        matches!(self.presence, Presence::Present | Presence::Potential)
            && self.spec.health == Health::Ready
    }

    /// The most that it has offered lately.
    pub fn shape(&self) -> Amounts {
        match &self.remembered {
            Some((before, _)) => self.spec.allocatable.max(before),
            None => self.spec.allocatable.clone(),
        }
    }

    /// The largest pod that it could ever hold.
    pub fn size(&self) -> Amounts {
        self.shape().minus(&self.daemons)
    }

    /// What queued pods could have of it now.
    pub fn offer(&self) -> Amounts {
        if self.is_usable() {
            self.spec.allocatable.minus(&self.unmanaged)
        } else {
            Amounts::default()
        }
    }

    pub fn taken(&self) -> Amounts {
        self.unmanaged.plus(&self.bound).plus(&self.planned)
    }

    pub(super) fn totals(&self) -> Totals {
        if self.presence == Presence::Unregistered {
            return Totals::default();
        }
        let reachable = self.offer().max(&self.bound);
        let live = if self.presence == Presence::Potential {
            Amounts::default()
        } else {
            reachable.clone()
        };
        Totals {
            live,
            reachable,
            registered: self.size(),
        }
    }
}
