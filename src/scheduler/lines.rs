//! Lines: waiting work of one user and one kind in one queue. Whatever stops the first in a line stops them all, so
//! only the first is ever tried.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use slab::Slab;
use smallvec::SmallVec;

use super::{
    Reason, Scheduler, WorkId,
    apps::{AppId, Group},
    ledger::{AccountId, Sign},
    offers::Shape,
    work::{Bundle, Turn, total_charge},
};
use crate::{
    Map, Name,
    nodes::PartitionId,
    resources::{Amounts, Fraction, Ratio, Shares},
    time::Time,
};

pub(super) type LineId = usize;
pub(super) type KindId = usize;
/// Where a line may run: its own partition, then those that it may borrow from.
pub(super) type Homes = SmallVec<[PartitionId; 2]>;

/// How many yielding lines to look at when a pod ends. The next review sees to the rest.
const PROMPT_LINES: usize = 4;
const REVIEWED_LINES: usize = 1000;

#[derive(Default)]
pub(super) struct Lines {
    pub all: Slab<Line>,
    by_key: Map<LineKey, LineId>,
    pub kinds: Slab<(Arc<Kind>, usize)>,
    kinds_by_key: Map<KindKey, KindId>,
    by_user: BTreeSet<(AccountId, Name, LineId)>,
    /// Lines stopped by a limit on their user, until that user gives something back.
    parked: BTreeSet<(Name, LineId)>,
    yielding: BTreeSet<(AccountId, LineId)>,
    next_reviewed: (AccountId, LineId),
}

/// All that the limits above a user can tell apart.
pub(super) struct Kind {
    pub key: KindKey,
    pub charge: Amounts,
    /// That of the pod with which it first appeared.
    pub first_turn: Turn,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct KindKey {
    pub bundle: Bundle,
    pub driver: bool,
    pub starts_app: bool,
    /// Running pods can get nothing done without it: it is a driver's only worker, or missing from a gang. A keep
    /// that held it up could wait for those pods for ever.
    pub unblocks: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct LineKey {
    pub account: AccountId,
    pub user: Name,
    pub kind: KindId,
    /// Its applications have run before, and so keep their queue whatever becomes of it.
    pub established: bool,
}

pub(super) struct Line {
    pub key: LineKey,
    pub ranks: BTreeSet<Rank>,
    pub homes: Result<Homes, Reason>,
    /// It would start but for room kept for another.
    pub yielding: bool,
    parked: bool,
    /// Its place among its queue's lines, while it is on offer.
    pub listed: Option<Place>,
    pub served: Time,
    pub next_claim: Time,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub priority: Reverse<i32>,
    pub new_driver: bool,
    pub shares: Shares,
    pub submitted: Time,
    pub created: Time,
    pub id: WorkId,
}

/// Users within their minimum share come first, in rank; the others follow, smallest share first.
pub(super) type Place = (Ratio, Rank);

impl Line {
    pub fn first(&self) -> Option<WorkId> {
        self.ranks.first().map(|rank| rank.id)
    }

    pub fn shape(&self) -> Shape {
        Shape {
            kind: self.key.kind,
            yielding: self.yielding,
        }
    }
}

impl Lines {
    pub fn kind(&self, id: KindId) -> &Arc<Kind> {
        &self.kinds[id].0
    }
}

impl Scheduler {
    /// The line for an application's group. A new line must get an entry at once.
    pub(super) fn line_for(&mut self, app: AppId, group: &Group) -> LineId {
        let first_turn = group.waiting[0];
        let completes_gang = self.completes_gang(first_turn.2);
        let (app, lines) = (&self.apps[app], &mut self.lines);
        let unblocks = completes_gang
            || (app.running > 0 && app.running == app.running_drivers && !group.driver);
        let kind = KindKey {
            bundle: group.bundle.clone(),
            driver: group.driver,
            starts_app: app.running == 0,
            unblocks,
        };
        let kind = *lines.kinds_by_key.entry(kind).or_insert_with_key(|key| {
            lines.kinds.insert((
                Arc::new(Kind {
                    charge: total_charge(&key.bundle),
                    key: key.clone(),
                    first_turn,
                }),
                0,
            ))
        });
        let key = LineKey {
            account: app.account,
            user: app.user.clone(),
            kind,
            established: app.started.is_some(),
        };
        if let Some(id) = lines.by_key.get(&key) {
            return *id;
        }
        let homes = self.homes_of(&key);
        let id = self.lines.all.vacant_key();
        self.lines.kinds[kind].1 += 1;
        self.lines.by_key.insert(key.clone(), id);
        self.lines
            .by_user
            .insert((key.account, key.user.clone(), id));
        self.ledger[key.account].own_lines.insert(id);
        let (ranks, served, next_claim) = (BTreeSet::new(), self.now, Time::default());
        self.lines.all.insert(Line {
            key,
            ranks,
            homes,
            yielding: false,
            parked: false,
            listed: None,
            served,
            next_claim,
        })
    }

    pub(super) fn move_in_lines(
        &mut self,
        from: Option<&(LineId, Rank)>,
        to: Option<(LineId, Rank)>,
    ) {
        if let Some((id, rank)) = from {
            self.lines.all[*id].ranks.remove(rank);
            // First, since the line that the pod moves to may come to be listed at the very same place.
            if to.as_ref().is_none_or(|(other, _)| other != id) {
                self.relist(*id);
            }
        }
        if let Some((id, rank)) = to {
            let line = &mut self.lines.all[id];
            // A newcomer at the front may have a right that the one who yielded lacked.
            let overtakes = line.yielding
                && line
                    .ranks
                    .first()
                    .is_some_and(|first| rank.priority < first.priority);
            line.ranks.insert(rank);
            if overtakes {
                self.set_yielding(id, false);
            }
            self.relist(id);
        }
        if let Some((id, _)) = from.filter(|(id, _)| self.lines.all[*id].ranks.is_empty()) {
            self.close_line(*id);
        }
    }

    fn close_line(&mut self, id: LineId) {
        let lines = &mut self.lines;
        let LineKey {
            account,
            user,
            kind,
            ..
        } = {
            let key = lines.all.remove(id).key;
            lines.by_key.remove(&key);
            key
        };
        lines.by_user.remove(&(account, user.clone(), id));
        lines.parked.remove(&(user, id));
        lines.yielding.remove(&(account, id));
        lines.kinds[kind].1 -= 1;
        if lines.kinds[kind].1 == 0 {
            lines.kinds_by_key.remove(&lines.kinds.remove(kind).0.key);
        }
        self.ledger[account].own_lines.remove(&id);
    }

    pub(super) fn set_yielding(&mut self, id: LineId, yielding: bool) {
        self.unlist(id);
        let line = &mut self.lines.all[id];
        line.yielding = yielding;
        if yielding {
            self.lines.yielding.insert((line.key.account, id));
        } else {
            self.lines.yielding.remove(&(line.key.account, id));
        }
        self.relist(id);
    }

    /// Takes those of `lines` that have gained a right to some kept room out from among those that yield.
    fn stop_yielding(&mut self, lines: Vec<LineId>) {
        for id in lines {
            let line = &self.lines.all[id];
            let (Some(first), Ok(homes)) = (line.first(), &line.homes) else {
                continue;
            };
            if homes.iter().any(|partition| {
                self.has_right_to_kept_room(&self.candidate(first, &line.key, *partition))
            }) {
                self.set_yielding(id, false);
            }
        }
    }

    /// Looks at the next lot of the lines that yield, so that a review costs the same however many do.
    pub(super) fn review_yielding(&mut self) {
        let lot: Vec<_> = self
            .lines
            .yielding
            .range(self.lines.next_reviewed..)
            .take(REVIEWED_LINES)
            .copied()
            .collect();
        self.lines.next_reviewed = lot.get(REVIEWED_LINES - 1).copied().unwrap_or_default();
        self.stop_yielding(lot.into_iter().map(|(_, id)| id).collect());
    }

    pub(super) fn park(&mut self, id: LineId) {
        self.unlist(id);
        self.lines.all[id].parked = true;
        self.lines
            .parked
            .insert((self.lines.all[id].key.user.clone(), id));
    }

    pub(super) fn unpark(&mut self, id: LineId) {
        let line = &mut self.lines.all[id];
        if std::mem::take(&mut line.parked) {
            self.lines.parked.remove(&(line.key.user.clone(), id));
        }
        self.relist(id);
    }

    pub(super) fn unpark_user(&mut self, user: &Name) {
        while let Some(&(_, id)) = self
            .lines
            .parked
            .range((user.clone(), 0)..=(user.clone(), LineId::MAX))
            .next()
        {
            self.unpark(id);
        }
    }

    /// Judges an account's lines again, after a change to queues or nodes.
    pub(super) fn rehome(&mut self, account: AccountId) {
        let mut known = Map::default();
        for id in self.ledger[account].own_lines.clone() {
            let line = &self.lines.all[id];
            let homes = known
                .entry((line.key.kind, line.key.established))
                .or_insert_with(|| self.homes_of(&line.key));
            if *homes != line.homes {
                self.unlist(id);
                self.lines.all[id].homes.clone_from(homes);
                self.unpark(id);
            }
        }
    }

    /// Follows a change to what an account's users are measured against. Lines move only if `far`.
    pub(super) fn remeasure_users(&mut self, account: AccountId, far: bool) {
        let due = self.ledger[account]
            .own_lines
            .iter()
            .filter(|id| far || self.lines.all[**id].parked);
        due.copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.unpark(id));
    }

    /// Follows up a charge or a refund: places shift, and a refund may let others go.
    pub(super) fn use_changed(
        &mut self,
        account: AccountId,
        partition: PartitionId,
        user: &Name,
        sign: Sign,
    ) {
        for ancestor in self.ledger[account].lineage.clone() {
            self.reposition(ancestor, partition);
            if sign == Sign::Minus {
                self.headroom_freed(ancestor, partition);
            }
        }
        if self.ledger[account].queue.user_minimum() < Fraction::ONE {
            let own = self
                .lines
                .by_user
                .range((account, user.clone(), 0)..=(account, user.clone(), LineId::MAX));
            own.map(|(.., id)| *id)
                .collect::<SmallVec<[_; 8]>>()
                .into_iter()
                .for_each(|id| self.relist(id));
        }
        if sign == Sign::Plus {
            return;
        }
        self.unpark_user(user);
        let yielding = self
            .lines
            .yielding
            .range((account, 0)..=(account, LineId::MAX));
        self.stop_yielding(yielding.take(PROMPT_LINES).map(|(_, id)| *id).collect());
    }

    /// A user's weighted dominant share of the queue, were they to hold `used`.
    pub(super) fn user_share(
        &self,
        account: AccountId,
        partition: PartitionId,
        user: &str,
        used: &Amounts,
    ) -> Ratio {
        let (queue, guarantee) = (
            &self.ledger[account].queue,
            &self.ledger.book(account, partition).guarantee,
        );
        let shares = used
            .asked()
            .map(|(resource, amount)| match guarantee.get(resource) {
                0 => Ratio::new(amount, self.ceiling(queue, partition, resource).max(1)),
                guaranteed => Ratio::new(amount, guaranteed),
            });
        shares
            .max()
            .unwrap_or(Ratio::ZERO)
            .per(queue.user_weight(user))
    }

    /// The share that the line's user would have with one more of it, or zero if that is within their minimum.
    pub(super) fn excess(&self, key: &LineKey, partition: PartitionId) -> Ratio {
        let minimum = self.ledger[key.account].queue.user_minimum();
        if minimum >= Fraction::ONE {
            return Ratio::ZERO;
        }
        let usage = self.ledger.book(key.account, partition).user(&key.user);
        let share = self.user_share(
            key.account,
            partition,
            &key.user,
            &usage.used.plus(&self.lines.kind(key.kind).charge),
        );
        if usage.holders == 0 || share <= minimum.ratio() {
            Ratio::ZERO
        } else {
            share
        }
    }

    /// Puts a line at its right place among those on offer, or takes it off if it cannot be tried.
    pub(super) fn relist(&mut self, id: LineId) {
        let line = &self.lines.all[id];
        let (Ok(homes), Some(first), false) = (&line.homes, line.ranks.first(), line.parked) else {
            return self.unlist(id);
        };
        let place = (self.excess(&line.key, homes[0]), first.clone());
        if line.listed.as_ref() == Some(&place) {
            return;
        }
        let (homes, account, shape) = (homes.clone(), line.key.account, line.shape());
        let before = self.lines.all[id].listed.replace(place.clone());
        for partition in homes {
            let listed = &mut self.ledger.book_mut(account, partition).offers.lines;
            before.as_ref().map(|before| listed.remove(before));
            listed.insert(place.clone(), id);
            if before.is_none() {
                self.offer(account, partition, shape, Sign::Plus);
            }
        }
    }

    fn unlist(&mut self, id: LineId) {
        let line = &mut self.lines.all[id];
        let (Some(place), Ok(homes)) = (line.listed.take(), &line.homes) else {
            return;
        };
        let (account, shape) = (line.key.account, line.shape());
        for partition in homes.clone() {
            self.ledger
                .book_mut(account, partition)
                .offers
                .lines
                .remove(&place);
            self.offer(account, partition, shape, Sign::Minus);
        }
    }
}
