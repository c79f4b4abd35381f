//! One node: what it offers and what is on it.

use serde::{Deserialize, Serialize};

use super::{Labels, PartitionId, Taint};
use crate::{
    Name,
    resources::{Amounts, Resource},
    time::Time,
};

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

#[derive(Default)]
pub struct Node {
    pub spec: NodeSpec,
    pub presence: Presence,
    pub partition: PartitionId,
    pub pool: Option<Name>,
    /// What it offered before it left or shrank, and when that was.
    pub remembered: Option<(Amounts, Time)>,
    /// How many loads it has. Its slot is kept until it has none.
    pub(super) occupants: usize,
    /// This is a part of `unmanaged`.
    pub(super) daemons: Amounts,
    pub(super) unmanaged: Amounts,
    pub(super) placeholders: Amounts,
    /// This is a part of `queued`, whose rest is planned.
    pub(super) bound: Amounts,
    pub(super) queued: Amounts,
    pub(super) counted: Totals,
}

/// What some nodes add up to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// What there is to share now. Guarantees are parts of this.
    pub live: Amounts,
    /// `live`, and what pools can add. Ceilings are parts of this.
    pub reachable: Amounts,
    /// What there could be if every registered node were usable. Refusals go by this.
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

    pub fn offer_of(&self, resource: &Resource) -> u64 {
        let allocatable = self.spec.allocatable.get(resource);
        allocatable.saturating_sub(self.unmanaged.get(resource))
    }

    pub fn taken(&self) -> Amounts {
        self.unmanaged.plus(&self.queued)
    }

    pub fn taken_of(&self, resource: &Resource) -> u64 {
        let unmanaged = self.unmanaged.get(resource);
        unmanaged.saturating_add(self.queued.get(resource))
    }

    /// Whether more is on it, or planned for it, than it has, in a resource that queued pods use
    /// there.
    pub fn is_overfull(&self) -> bool {
        self.is_overfull_in(&self.queued)
    }

    /// The same, in a resource of `request`.
    pub fn is_overfull_in(&self, request: &Amounts) -> bool {
        let mut resources = request.iter();
        resources.any(|(resource, _)| self.taken_of(resource) > self.spec.allocatable.get(resource))
    }

    /// Whether its part in its partition's totals is up to date.
    pub fn is_counted_right(&self) -> bool {
        self.counted == self.totals()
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
