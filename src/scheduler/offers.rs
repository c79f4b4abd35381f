//! Who is next. Each queue offers its parent the shapes that wait under it and that it has not *closed*. A shape is
//! closed where it was found not to fit, and reopened only by a change that could cure that. So the walk from root
//! meets only work that is worth trying, and a backlog that cannot start costs nothing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use smallvec::SmallVec;

use super::{
    Scheduler,
    ledger::{AccountId, ROOT, Sign},
    lines::{KindId, LineId, Place},
    work::Turn,
};
use crate::{
    Map, Name,
    nodes::{NodeSet, PartitionId},
    resources::{Amounts, Ratio, Resource},
};

/// Lines that yield are apart from those that do not, so that closing the first does not hide the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Shape {
    pub kind: KindId,
    pub yielding: bool,
}

#[derive(Default)]
pub(super) struct Offers {
    pub lines: BTreeMap<Place, LineId>,
    /// How many of its own lines, and of its children, offer each shape.
    counts: Map<Shape, usize>,
    pub open: BTreeSet<Shape>,
    pub closed: Map<Shape, Closure>,
    /// Closed shapes by what they lack, smallest first.
    by_amount: BTreeMap<(Lack, Resource), BTreeSet<(u64, Shape)>>,
    /// Shapes closed for want of each resource, with no keep to blame, in turn.
    pub by_turn: BTreeMap<Resource, BTreeSet<(Turn, Shape)>>,
    /// Closed shapes that more than a refund of one resource can cure.
    by_cure: BTreeSet<(Cure, Shape)>,
    /// Children with something on offer: for demand that they have a guarantee for, and for other demand.
    by_need: BTreeMap<Need, AccountId>,
    by_share: BTreeMap<Need, AccountId>,
    /// This queue's keys in its parent's two orders.
    position: Option<(Need, Need)>,
    /// When it was last served, counted in releases.
    pub served: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    Headroom,
    NodeRoom,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cure {
    AppEnds,
    DriverShare,
    KeepEnds,
}

pub(super) struct Closure {
    pub lack: Option<(Lack, Resource, u64)>,
    pub cure: Option<Cure>,
    /// The nodes that it would accept, if it lacks room on them.
    pub nodes: NodeSet,
    pub turn: Turn,
    /// When it was closed, on the clock of the vacancies.
    pub since: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    satisfied: bool,
    priority: Reverse<i32>,
    share: Ratio,
    /// Equals take turns.
    served: u64,
    path: Name,
}

/// One level of a walk: what is open there, and the guarantee that a shape must have a part in, if any.
type Level<'a> = (&'a BTreeSet<Shape>, Option<&'a Amounts>);

impl Offers {
    /// In the order in which they are served, each with whether that is only for demand that it has a guarantee for.
    fn children(&self) -> impl Iterator<Item = (AccountId, bool)> {
        self.by_need
            .values()
            .map(|child| (*child, true))
            .chain(self.by_share.values().map(|child| (*child, false)))
    }

    fn unclose(&mut self, shape: Shape) -> bool {
        let Some(closure) = self.closed.remove(&shape) else {
            return false;
        };
        if let Some((lack, resource, amount)) = closure.lack {
            self.by_turn
                .get_mut(&resource)
                .map(|all| all.remove(&(closure.turn, shape)));
            self.by_amount
                .get_mut(&(lack, resource))
                .map(|all| all.remove(&(amount, shape)));
        }
        closure.cure.map(|cure| self.by_cure.remove(&(cure, shape)));
        true
    }

    /// The closed shapes that lack no more than `room` now gives.
    pub fn within(
        &self,
        lack: Lack,
        room: impl Fn(&Resource) -> u64,
    ) -> impl Iterator<Item = Shape> {
        let lists = self
            .by_amount
            .iter()
            .filter(move |((kind, _), all)| *kind == lack && !all.is_empty());
        lists.flat_map(move |((_, resource), all)| {
            let room = room(resource);
            all.iter()
                .take_while(move |(amount, _)| *amount <= room)
                .map(|(_, shape)| *shape)
        })
    }
}

impl Scheduler {
    /// The line to try next in `partition`.
    pub(super) fn next_line(&self, partition: PartitionId) -> Option<LineId> {
        let open = &self.ledger.book(ROOT, partition).offers.open;
        if open.is_empty() {
            None
        } else {
            self.descend(ROOT, partition, open)
        }
    }

    /// The first line under `account`, in fair order, that has one of `shapes`.
    pub(super) fn descend(
        &self,
        mut account: AccountId,
        partition: PartitionId,
        shapes: &BTreeSet<Shape>,
    ) -> Option<LineId> {
        let mut path: SmallVec<[Level; 8]> = smallvec::smallvec![(shapes, None)];
        loop {
            let offers = &self.ledger.book(account, partition).offers;
            if let Some(line) = offers
                .lines
                .values()
                .find(|id| self.passes(self.lines.all[**id].shape(), &path))
            {
                return Some(*line);
            }
            (account, _) = offers.children().find(|(child, guaranteed)| {
                let book = self.ledger.book(*child, partition);
                path.push((&book.offers.open, guaranteed.then_some(&book.guarantee)));
                let fewest = path
                    .iter()
                    .map(|(open, _)| *open)
                    .min_by_key(|open| open.len())
                    .unwrap_or(shapes);
                let viable = fewest.iter().any(|shape| self.passes(*shape, &path));
                path.truncate(path.len() - usize::from(!viable));
                viable
            })?;
        }
    }

    fn passes(&self, shape: Shape, path: &[Level]) -> bool {
        let charge = &self.lines.kind(shape.kind).charge;
        path.iter().all(|(open, guarantee)| {
            open.contains(&shape) && guarantee.is_none_or(|part| covers(part, charge))
        })
    }

    /// Where `account` stands among its siblings for a demand of `charge`. Smaller is served sooner.
    pub(super) fn standing(
        &self,
        account: AccountId,
        partition: PartitionId,
        charge: &Amounts,
    ) -> impl Ord + use<> {
        let (need, share) = self.needs(account, partition);
        if covers(&self.ledger.book(account, partition).guarantee, charge) {
            (false, need)
        } else {
            (true, share)
        }
    }

    fn needs(&self, account: AccountId, partition: PartitionId) -> (Need, Need) {
        let (queue, book) = (
            &self.ledger[account].queue,
            self.ledger.book(account, partition),
        );
        let share = Ratio::dominant(&book.usage.used, &book.guarantee);
        let (priority, served, path) = (
            Reverse(queue.spec.priority),
            book.offers.served,
            queue.path.clone(),
        );
        let need = Need {
            satisfied: share >= Ratio::ONE,
            priority,
            share,
            served,
            path,
        };
        let share = Ratio::dominant(
            &book.usage.used,
            &self.nodes.partitions[partition].totals.reachable,
        );
        (
            need.clone(),
            Need {
                satisfied: true,
                share,
                ..need
            },
        )
    }

    /// Moves `account` to its right place in its parent's orders.
    pub(super) fn reposition(&mut self, account: AccountId, partition: PartitionId) {
        let Some(&parent) = self.ledger[account].lineage.get(1) else {
            return;
        };
        let book = self.ledger.book(account, partition);
        let guaranteed = book.guarantee.asked().next().is_some();
        let after = (!book.offers.open.is_empty()).then(|| self.needs(account, partition));
        let before = std::mem::replace(
            &mut self.ledger.book_mut(account, partition).offers.position,
            after.clone(),
        );
        let siblings = &mut self.ledger.book_mut(parent, partition).offers;
        if let Some((need, share)) = before {
            siblings.by_need.remove(&need);
            siblings.by_share.remove(&share);
        }
        if let Some((need, share)) = after {
            siblings
                .by_need
                .extend(guaranteed.then_some((need, account)));
            siblings.by_share.insert(share, account);
        }
    }

    pub(super) fn offer(
        &mut self,
        account: AccountId,
        partition: PartitionId,
        shape: Shape,
        sign: Sign,
    ) {
        let offers = &mut self.ledger.book_mut(account, partition).offers;
        sign.tally(&mut offers.counts, &shape);
        match (sign, offers.counts.get(&shape).copied()) {
            (Sign::Plus, Some(1)) => self.set_open(account, partition, shape, sign),
            (Sign::Minus, None) if !offers.unclose(shape) => {
                self.set_open(account, partition, shape, sign)
            }
            _ => {}
        }
    }

    fn set_open(&mut self, account: AccountId, partition: PartitionId, shape: Shape, sign: Sign) {
        let open = &mut self.ledger.book_mut(account, partition).offers.open;
        let was_empty = open.is_empty();
        match sign {
            Sign::Plus => open.insert(shape),
            Sign::Minus => open.remove(&shape),
        };
        if was_empty != open.is_empty() {
            self.reposition(account, partition);
        }
        if let Some(&parent) = self.ledger[account].lineage.get(1) {
            self.offer(parent, partition, shape, sign);
        }
    }

    pub(super) fn close(
        &mut self,
        account: AccountId,
        partition: PartitionId,
        shape: Shape,
        closure: Closure,
    ) {
        let offers = &mut self.ledger.book_mut(account, partition).offers;
        let was_open = !offers.unclose(shape);
        if let Some((lack, resource, amount)) = &closure.lack {
            offers
                .by_amount
                .entry((*lack, resource.clone()))
                .or_default()
                .insert((*amount, shape));
            if closure.cure.is_none() {
                offers
                    .by_turn
                    .entry(resource.clone())
                    .or_default()
                    .insert((closure.turn, shape));
            }
        }
        // When a keep ends, its nodes say what fits on them.
        let by_nodes = matches!(closure.lack, Some((Lack::NodeRoom, ..)));
        offers
            .by_cure
            .extend(closure.cure.filter(|_| !by_nodes).map(|cure| (cure, shape)));
        offers.closed.insert(shape, closure);
        if was_open {
            self.set_open(account, partition, shape, Sign::Minus);
        }
    }

    pub(super) fn reopen(
        &mut self,
        account: AccountId,
        partition: PartitionId,
        shapes: Vec<Shape>,
    ) {
        for shape in shapes {
            if self
                .ledger
                .book_mut(account, partition)
                .offers
                .unclose(shape)
            {
                self.set_open(account, partition, shape, Sign::Plus);
            }
        }
    }

    pub(super) fn reopen_all(&mut self, account: AccountId, partition: PartitionId) {
        let book = self.ledger.book(account, partition);
        self.due_keeps.extend(&book.keeps);
        self.reopen(
            account,
            partition,
            book.offers.closed.keys().copied().collect(),
        );
    }

    pub(super) fn reopen_cured(&mut self, account: AccountId, partition: PartitionId, cure: Cure) {
        let from = (
            cure,
            Shape {
                kind: 0,
                yielding: false,
            },
        );
        let cured = self
            .ledger
            .book(account, partition)
            .offers
            .by_cure
            .range(from..)
            .take_while(|(by, _)| *by == cure);
        self.reopen(account, partition, cured.map(|(_, shape)| *shape).collect());
    }

    /// Reopens what fits under `account`'s limits now.
    pub(super) fn headroom_freed(&mut self, account: AccountId, partition: PartitionId) {
        let (queue, book) = (
            &self.ledger[account].queue,
            self.ledger.book(account, partition),
        );
        self.due_keeps.extend(&book.keeps);
        let headroom = |resource: &Resource| match self.stated_limit(account, partition, resource) {
            Some(limit) => limit.saturating_sub(book.usage.used.get(resource)),
            None => u64::MAX,
        };
        let shapes = book.offers.within(Lack::Headroom, headroom).collect();
        let counts_apps = queue
            .spec
            .apps
            .max_running
            .is_some_and(|most| self.ledger[account].running_apps < most);
        self.reopen(account, partition, shapes);
        if counts_apps {
            (0..self.nodes.partitions.len())
                .for_each(|each| self.reopen_cured(account, each, Cure::AppEnds));
        }
    }

    /// Like [`Self::descend`], for shapes that are known only by a test.
    pub(super) fn search<'a>(
        &'a self,
        account: AccountId,
        partition: PartitionId,
        wanted: &impl Fn(Shape) -> bool,
        path: &mut Vec<Level<'a>>,
    ) -> Option<LineId> {
        let offers = &self.ledger.book(account, partition).offers;
        let mut own = offers
            .lines
            .values()
            .map(|id| (*id, self.lines.all[*id].shape()));
        own.find(|(_, shape)| wanted(*shape) && self.passes(*shape, path))
            .map(|(id, _)| id)
            .or_else(|| {
                offers.children().find_map(|(child, guaranteed)| {
                    let book = self.ledger.book(child, partition);
                    path.push((&book.offers.open, guaranteed.then_some(&book.guarantee)));
                    let found = self.search(child, partition, wanted, path);
                    path.pop();
                    found
                })
            })
    }
}

/// Whether `guarantee` has some of every resource in `charge`.
fn covers(guarantee: &Amounts, charge: &Amounts) -> bool {
    charge
        .asked()
        .all(|(resource, _)| guarantee.get(resource) > 0)
}
