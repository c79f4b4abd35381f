//! The classes that are not tried at one queue, indexed by what would make each worth trying again.

use std::collections::BTreeSet;

use super::tree::ClassKey;
use crate::{
    Map,
    nodes::NodeSet,
    resources::Resource,
    scheduler::state::{Sign, Tag, Turn},
};

/// Why a class is not tried, and what would make it worth trying again.
pub(super) struct Inadmissible {
    pub lack: Option<Lack>,
    pub wakes: Vec<Wake>,
    /// The nodes that it could use, if it lacks room on them.
    pub nodes: NodeSet,
    /// That of the workload that was tried, if it may get a reservation.
    pub turn: Option<Turn>,
    /// When it was blocked, on the clock of the vacancies.
    pub since: u64,
}

pub(super) struct Lack {
    pub of: Shortage,
    pub resource: Resource,
    pub amount: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shortage {
    Headroom,
    NodeRoom,
}

/// The wake conditions that are not an amount of room.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Wake {
    AppEnds,
    DriverShare,
    ReservationEnds,
    NodeChanges,
    /// Pods with this tag come, go or move.
    Tag(Tag),
}

#[derive(Default)]
pub(super) struct InadmissibleClasses {
    all: Map<ClassKey, Inadmissible>,
    lacks: Vec<Lacking>,
    by_wake: Map<Wake, BTreeSet<ClassKey>>,
}

/// The classes that lack one resource in one way.
struct Lacking {
    of: Shortage,
    resource: Resource,
    by_amount: BTreeSet<(u64, ClassKey)>,
    by_turn: BTreeSet<(Turn, ClassKey)>,
}

impl InadmissibleClasses {
    pub fn get(&self, class: ClassKey) -> Option<&Inadmissible> {
        self.all.get(&class)
    }

    pub fn all(&self) -> impl Iterator<Item = ClassKey> {
        self.all.keys().copied()
    }

    pub fn awaiting(&self, condition: &Wake) -> impl Iterator<Item = ClassKey> {
        self.by_wake.get(condition).into_iter().flatten().copied()
    }

    /// Those that lack `resource` and may get a reservation, in turn.
    pub fn by_turn(&self, resource: &Resource) -> impl Iterator<Item = ClassKey> {
        let lacks = self.lacks.iter();
        let of_resource = lacks.filter(move |lacking| lacking.resource == *resource);
        let in_turn = of_resource.flat_map(|lacking| &lacking.by_turn);
        in_turn.map(|(_, class)| *class)
    }

    /// Those that lack no more than `room` gives.
    pub fn lacking_within(
        &self,
        of: Shortage,
        room: impl Fn(&Resource) -> u64,
    ) -> impl Iterator<Item = ClassKey> {
        let lacks = self.lacks.iter();
        let lacks = lacks.filter(move |lacking| lacking.of == of && !lacking.by_amount.is_empty());
        lacks.flat_map(move |lacking| {
            let room = room(&lacking.resource);
            let smallest_first = lacking.by_amount.iter();
            let within = smallest_first.take_while(move |(amount, _)| *amount <= room);
            within.map(|(_, class)| *class)
        })
    }

    /// The class must not be among them yet.
    pub fn insert(&mut self, class: ClassKey, inadmissible: Inadmissible) {
        self.enter(class, &inadmissible, Sign::Plus);
        self.all.insert(class, inadmissible);
    }

    /// Returns whether the class was among them.
    pub fn remove(&mut self, class: ClassKey) -> bool {
        self.take(class).is_some()
    }

    pub fn forget_turn(&mut self, class: ClassKey) {
        if let Some(mut inadmissible) = self.take(class) {
            inadmissible.turn = None;
            self.insert(class, inadmissible);
        }
    }

    fn take(&mut self, class: ClassKey) -> Option<Inadmissible> {
        let inadmissible = self.all.remove(&class)?;
        self.enter(class, &inadmissible, Sign::Minus);
        Some(inadmissible)
    }

    fn enter(&mut self, class: ClassKey, inadmissible: &Inadmissible, sign: Sign) {
        for wake in &inadmissible.wakes {
            sign.enter_under(&mut self.by_wake, wake, class);
        }
        let Some(lack) = &inadmissible.lack else {
            return;
        };
        let is_its = |lacking: &Lacking| lacking.of == lack.of && lacking.resource == lack.resource;
        let index = self.lacks.iter().position(is_its).unwrap_or_else(|| {
            self.lacks.push(Lacking {
                of: lack.of,
                resource: lack.resource.clone(),
                by_amount: BTreeSet::new(),
                by_turn: BTreeSet::new(),
            });
            self.lacks.len() - 1
        });
        let lacking = &mut self.lacks[index];
        sign.enter(&mut lacking.by_amount, (lack.amount, class));
        if let Some(turn) = inadmissible.turn {
            sign.enter(&mut lacking.by_turn, (turn, class));
        }
    }
}
