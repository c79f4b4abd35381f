//! Room kept for a large pod or gang, so that small ones cannot starve it, or for a preemptor until its victims go.
//!
//! A keep begins at the moment that its holder would be overtaken. Each queue has at most one such keep per
//! resource, which bounds the room that stands idle.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use super::{
    Scheduler, WorkId,
    check::{Block, Candidate},
    fit::{Placement, Spread, hardest_first},
    ledger::{AccountId, ROOT},
    lines::LineId,
    offers::{Cure, Shape},
    release::Pause,
};
use crate::{
    nodes::{NodeId, NodeSet},
    resources::Resource,
    time::Time,
};

/// How many of the oldest blocked shapes to consider for a keep.
const CONTENDERS: usize = 3;
/// How many nodes, beyond two for each member, to compare when choosing where to keep room.
const NODES_COMPARED: usize = 128;
/// A line that has not moved for this long gets a keep even if fair order would never reach it.
const STARVED_AFTER: Duration = Duration::from_mins(10);
/// How long to wait for the chosen nodes to clear before trying others. It doubles each time.
const FIRST_PATIENCE: Duration = Duration::from_mins(10);

pub(super) struct Keep {
    pub holder: Candidate,
    /// The accounts that it counts in, each with the resource for which it is that account's one keep.
    scope: Vec<(AccountId, Option<Resource>)>,
    pub nodes: Spread,
    /// Set for a preemptor: the pods that must go first.
    pub victims: Option<Vec<WorkId>>,
    /// Keeps yield only to earlier ones, so no two wait for each other.
    pub seniority: (bool, u64),
    pub review_at: Time,
    patience: Duration,
}

impl Keep {
    pub fn counts_in(&self, account: AccountId) -> bool {
        self.scope.iter().any(|(within, _)| *within == account)
    }

    fn holds_place(&self, account: AccountId, resource: &Resource) -> bool {
        self.scope
            .iter()
            .any(|(within, lacking)| *within == account && lacking.as_ref() == Some(resource))
    }
}

impl Scheduler {
    /// Whether pods have been evicted for it.
    pub(super) fn has_claim(&self, id: WorkId) -> bool {
        self.keeps
            .get(&id)
            .is_some_and(|keep| keep.victims.is_some())
    }

    /// The keeps that `candidate` must leave alone.
    pub(super) fn keeps_binding(&self, candidate: &Candidate) -> Vec<&Keep> {
        let own = self
            .keeps
            .get(&candidate.id)
            .filter(|keep| keep.holder.partition == candidate.partition)
            .map(|keep| keep.seniority);
        let lineage = self.ledger[candidate.account].lineage.iter();
        let mut holders: Vec<_> = lineage
            .flat_map(|account| &self.ledger.book(*account, candidate.partition).keeps)
            .collect();
        holders.sort_unstable();
        holders.dedup();
        let mut keeps: Vec<_> = holders
            .into_iter()
            .map(|holder| &self.keeps[holder])
            .collect();
        keeps.retain(|keep| {
            own.is_none_or(|own| keep.seniority < own)
                && (keep.victims.is_some() || !self.outranks(candidate, &keep.holder))
        });
        keeps
    }

    pub(super) fn has_right_to_kept_room(&self, candidate: &Candidate) -> bool {
        let books = self.ledger[candidate.account]
            .lineage
            .iter()
            .map(|account| self.ledger.book(*account, candidate.partition));
        let mut keeps = books
            .flat_map(|book| &book.keeps)
            .map(|holder| &self.keeps[holder]);
        keeps.any(|keep| keep.victims.is_none() && self.outranks(candidate, &keep.holder))
    }

    /// Whether `candidate` may use room kept for `holder`: by priority in one queue, by guarantee between two.
    fn outranks(&self, candidate: &Candidate, holder: &Candidate) -> bool {
        if candidate.kind.key.unblocks {
            return true;
        }
        if candidate.account == holder.account {
            return candidate.priority > holder.priority;
        }
        let entitled = |one: &Candidate, other: &Candidate| {
            let branch = self.ledger.apart(one.account, other.account).last();
            branch.is_some_and(|branch| {
                self.ledger
                    .book(*branch, one.partition)
                    .guarantees(&one.kind.charge)
            })
        };
        entitled(candidate, holder) && !entitled(holder, candidate)
    }

    /// Before `passer` starts, keeps room for work ahead of it that lacks what it would take. Returns whether
    /// anything changed, in which case the passer must be judged again.
    pub(super) fn keep_for_overtaken(
        &mut self,
        line: LineId,
        passer: &Candidate,
        placement: &Placement,
    ) -> bool {
        let partition = passer.partition;
        for account in self.ledger[passer.account].lineage.clone() {
            for (resource, _) in passer.kind.charge.asked() {
                let book = self.ledger.book(account, partition);
                let Some(blocked) = book
                    .offers
                    .by_turn
                    .get(resource)
                    .filter(|blocked| !blocked.is_empty())
                else {
                    continue;
                };
                if book
                    .keeps
                    .iter()
                    .any(|holder| self.keeps[holder].holds_place(account, resource))
                {
                    continue;
                }
                let shapes: Vec<Shape> = blocked
                    .iter()
                    .take(CONTENDERS)
                    .map(|(_, shape)| *shape)
                    .collect();
                for shape in shapes {
                    let Some(ahead) = self.descend(account, partition, &BTreeSet::from([shape]))
                    else {
                        continue;
                    };
                    let Some(first) = self.lines.all[ahead].first() else {
                        continue;
                    };
                    let holder = self.candidate(first, &self.lines.all[ahead].key, partition);
                    // A preemptor already has its room, and one keep is enough for a pod that may borrow another partition.
                    let served = self.keeps.get(&first).is_some_and(|keep| {
                        keep.victims.is_some() || keep.holder.partition != partition
                    });
                    if served || !self.is_overtaken(ahead, &holder, line, passer, resource) {
                        continue;
                    }
                    let near = placement.first().map_or(0, |(_, node, _)| *node);
                    match self.check(&holder, &[]) {
                        Err(Block::Ceiling { account: at, .. }) if at == account => {
                            self.add_keep(holder, &[account], Some(resource));
                        }
                        Err(Block::Room { .. }) if account == ROOT => {
                            let Some(nodes) =
                                self.nodes_to_clear(&holder, near, &NodeSet::default())
                            else {
                                continue;
                            };
                            let before = std::mem::replace(
                                &mut self.add_keep(holder, &[account], Some(resource)).nodes,
                                nodes,
                            );
                            for node in before.keys() {
                                self.room_freed(*node);
                            }
                        }
                        // It was closed here before anyone found that it is blocked lower down as well.
                        Err(block @ (Block::UserApps { .. } | Block::UserCap { .. })) => {
                            self.set_aside(ahead, &holder, block, None);
                        }
                        Err(block @ Block::Ceiling { account: at, .. })
                            if self.ledger[at].lineage.contains(&account) =>
                        {
                            self.set_aside(ahead, &holder, block, None);
                        }
                        _ => continue,
                    }
                    return true;
                }
            }
        }
        false
    }

    fn is_overtaken(
        &self,
        ahead: LineId,
        holder: &Candidate,
        line: LineId,
        passer: &Candidate,
        resource: &Resource,
    ) -> bool {
        let (ahead, line) = (&self.lines.all[ahead], &self.lines.all[line]);
        let older = self.works[&holder.id].spec.created <= self.works[&passer.id].spec.created;
        if self.outranks(passer, holder) {
            return false;
        }
        if older && self.now.since(ahead.served) >= STARVED_AFTER {
            return true;
        }
        let branch = |one: &Candidate, other: &Candidate| {
            self.ledger
                .apart(one.account, other.account)
                .last()
                .copied()
        };
        match (branch(holder, passer), branch(passer, holder)) {
            (Some(theirs), Some(mine)) => {
                let standing =
                    |account, of: &Candidate| self.standing(account, of.partition, &of.kind.charge);
                let has_none = self
                    .ledger
                    .book(theirs, holder.partition)
                    .usage
                    .used
                    .get(resource)
                    == 0;
                standing(theirs, holder) < standing(mine, passer) || (older && has_none)
            }
            _ => ahead.listed < line.listed,
        }
    }

    /// Chooses the nodes that are closest to having room for `holder`, looking from `near` onwards.
    fn nodes_to_clear(
        &self,
        holder: &Candidate,
        near: NodeId,
        shunned: &NodeSet,
    ) -> Option<Spread> {
        let bundle = &holder.kind.key.bundle;
        let others = self
            .ledger
            .book(ROOT, holder.partition)
            .keeps
            .iter()
            .filter(|other| **other != holder.id);
        let others: Vec<_> = others.map(|other| &self.keeps[other].nodes).collect();
        let accepted: Vec<_> = bundle
            .iter()
            .map(|(size, _)| self.candidates(&size.demand, holder.partition))
            .collect();
        let mut spread = Spread::new();
        for index in hardest_first(bundle, |index| accepted[index][0].len()) {
            let (request, mut left) = (&bundle[index].0.demand.request, bundle[index].1);
            let nodes = accepted[index][0].clone().without(shunned);
            let large = || self.nodes.size.holding(request, &nodes);
            let compared = large()
                .filter(|node| *node >= near)
                .chain(large().take_while(|node| *node < near));
            let mut compared: Vec<_> = compared.take(2 * left + NODES_COMPARED).collect();
            if left == 1 {
                compared.sort_by_cached_key(|node| self.shortfall(request, *node));
            } else {
                // A gang's first nodes stand idle until its last has cleared, so few large pods beat many small ones.
                compared.sort_by_cached_key(|node| {
                    (
                        self.pods_in_the_way(request, *node),
                        Reverse(self.shortfall(request, *node)),
                    )
                });
            }
            // First one member to a node, where little must clear; then as many as each can hold.
            for (node, most) in compared
                .iter()
                .map(|node| (*node, 1))
                .chain(compared.iter().map(|node| (*node, usize::MAX)))
            {
                let spoken_for = others
                    .iter()
                    .copied()
                    .chain([&spread])
                    .filter_map(|kept| kept.get(&node));
                let offer =
                    spoken_for.fold(self.nodes[node].offer(), |offer, part| offer.minus(part));
                let count = request
                    .copies_in(|resource| offer.get(resource))
                    .min(most)
                    .min(left);
                if count > 0 {
                    *spread.entry(node).or_default() += &request.times(count);
                    left -= count;
                }
                if left == 0 {
                    break;
                }
            }
            if left > 0 {
                return None;
            }
        }
        Some(spread)
    }

    /// Begins a keep, or widens the one that `holder` has.
    pub(super) fn add_keep(
        &mut self,
        holder: Candidate,
        accounts: &[AccountId],
        lacking: Option<&Resource>,
    ) -> &mut Keep {
        let (id, partition) = (holder.id, holder.partition);
        if lacking.is_none()
            || self
                .keeps
                .get(&id)
                .is_some_and(|keep| keep.holder.partition != partition)
        {
            self.drop_keep(id);
        }
        self.version += 1;
        let keep = self.keeps.entry(id).or_insert_with(|| Keep {
            holder,
            scope: Vec::new(),
            nodes: Spread::new(),
            victims: None,
            seniority: (lacking.is_some(), self.version),
            review_at: self.now + FIRST_PATIENCE,
            patience: FIRST_PATIENCE,
        });
        for &account in accounts {
            if !keep.counts_in(account) {
                self.ledger.book_mut(account, partition).keeps.push(id);
            }
            keep.scope.push((account, lacking.cloned()));
        }
        keep
    }

    pub(super) fn drop_keep(&mut self, holder: WorkId) {
        let Some(keep) = self.keeps.remove(&holder) else {
            return;
        };
        self.version += 1;
        self.due_keeps.remove(&holder);
        let partition = keep.holder.partition;
        for (account, _) in keep.scope {
            let others = &mut self.ledger.book_mut(account, partition).keeps;
            others.retain(|other| *other != holder);
            self.due_keeps.extend(others.iter());
            self.reopen_cured(account, partition, Cure::KeepEnds);
            if keep.victims.is_some() {
                self.reopen_cured(account, partition, Cure::AppEnds);
            }
        }
        self.unpark_user(&keep.holder.user);
        keep.nodes.keys().for_each(|node| self.room_freed(*node));
    }

    pub(super) fn next_due_keep(&mut self) -> Option<WorkId> {
        let holder = *self
            .due_keeps
            .iter()
            .min_by_key(|holder| self.keeps[*holder].seniority)?;
        self.due_keeps.take(&holder)
    }

    /// Starts the holder of a keep if it fits now, or ends the keep if room alone would no longer start it.
    pub(super) fn try_holder(&mut self, id: WorkId) -> Result<(), Pause> {
        let partition = self.keeps[&id].holder.partition;
        let line = self.line_of(id).map(|line| &self.lines.all[line]);
        let Some(line) = line.filter(|line| {
            line.homes
                .as_ref()
                .is_ok_and(|homes| homes.contains(&partition))
        }) else {
            self.drop_keep(id);
            return Ok(());
        };
        let holder = self.candidate(id, &line.key, partition);
        match self.check(&holder, &self.keeps_binding(&holder)) {
            Ok(placement) => return self.start(&holder, &placement),
            Err(Block::Room { .. }) => self.keep_freed_nodes(&holder),
            Err(Block::Ceiling { .. }) => {}
            Err(_) => self.drop_keep(id),
        }
        Ok(())
    }

    /// Trades a gang's kept nodes for others that have cleared first, so that its room stands idle for less long.
    fn keep_freed_nodes(&mut self, holder: &Candidate) {
        let keep = &self.keeps[&holder.id];
        let kept: NodeSet = keep.nodes.keys().copied().collect();
        if keep.victims.is_some() || kept.len() < 2 {
            return;
        }
        let cleared = holder.kind.key.bundle.iter().flat_map(|(size, count)| {
            let [real, _] = self.candidates(&size.demand, holder.partition);
            self.nodes
                .room
                .holding(&size.demand.request, &real.without(&kept))
                .take(*count)
                .collect::<Vec<_>>()
        });
        let cleared: NodeSet = cleared.collect();
        if cleared.is_empty() {
            return;
        }
        let others = self.nodes.usable.clone().without(&kept).without(&cleared);
        if let Some(nodes) = self
            .nodes_to_clear(holder, 0, &others)
            .filter(|nodes| *nodes != keep.nodes)
        {
            self.keeps
                .entry(holder.id)
                .and_modify(|keep| keep.nodes = nodes);
            kept.iter().for_each(|node| self.room_freed(node));
        }
    }

    /// Moves keeps whose nodes are lost or will not clear, and ends those that cannot be moved.
    pub(super) fn review_keeps(&mut self) {
        self.due_keeps.extend(self.keeps.keys());
        for id in self.keeps.keys().copied().collect::<Vec<_>>() {
            let keep = &self.keeps[&id];
            let lost = keep.nodes.iter().any(|(node, part)| {
                self.nodes
                    .get(*node)
                    .is_none_or(|node| !part.fits_in(&node.offer()))
            });
            let unreachable = keep.scope.iter().any(|(account, _)| {
                let limit = |resource| self.stated_limit(*account, keep.holder.partition, resource);
                keep.holder
                    .kind
                    .charge
                    .iter()
                    .any(|(resource, amount)| limit(resource).is_some_and(|limit| limit < amount))
            });
            if lost || unreachable || (keep.victims.is_some() && self.has_claim_failed(keep)) {
                self.drop_keep(id);
            } else if keep.victims.is_none() && keep.review_at <= self.now && !keep.nodes.is_empty()
            {
                let full = |(node, part): &(&NodeId, &_)| {
                    self.shortfall(part, **node) > crate::resources::Ratio::ZERO
                };
                let stuck: NodeSet = keep
                    .nodes
                    .iter()
                    .filter(full)
                    .map(|(node, _)| *node)
                    .collect();
                let next = stuck.iter().last().map_or(0, |node| node + 1);
                let (nodes, before) = (
                    self.nodes_to_clear(&keep.holder, next, &stuck),
                    keep.nodes.clone(),
                );
                self.keeps.entry(id).and_modify(|keep| {
                    keep.patience *= 2;
                    keep.review_at = self.now + keep.patience;
                    keep.nodes = nodes.unwrap_or_else(|| std::mem::take(&mut keep.nodes));
                });
                for node in before.keys() {
                    self.room_freed(*node);
                }
            }
        }
    }
}
