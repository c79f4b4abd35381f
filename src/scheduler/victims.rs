//! Choosing victims, on paper: take pods away until the claimant fits, then put back those that were not needed.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    Scheduler, Work, WorkId,
    check::Candidate,
    fit::{Spread, hardest_first},
    keeps::Keep,
    ledger::{AccountId, ROOT, Sign},
};
use crate::{
    Map, Name,
    nodes::{NodeId, NodeSet},
    resources::{Amounts, Fraction, Ratio, Resource},
    time::Time,
};

/// How many workable nodes to compare for each pod before taking the best.
const NODES_COMPARED: usize = 64;
const NODES_RANKED: usize = 256;

pub(super) struct Plan {
    /// Some may be leaving already.
    pub victims: Vec<WorkId>,
    pub nodes: Spread,
}

/// Pods that go together: one pod, a whole gang, or a driver with its application.
#[derive(Clone)]
struct Unit {
    members: Vec<WorkId>,
    cost: Cost,
}

/// Compared field by field; less is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    drivers: usize,
    protected: usize,
    /// Pods from a queue with a guarantee here, unlike those that only borrow the partition.
    natives: usize,
    pods: usize,
    priority: Option<i32>,
    oldest: Option<Reverse<Time>>,
}

pub(super) struct Trial<'a> {
    scheduler: &'a Scheduler,
    claimant: &'a Candidate,
    /// Other preemptors' keeps: room that is spoken for.
    claims: Vec<&'a Keep>,
    strays: Vec<(&'a Work, NodeSet)>,
    taken: Vec<Unit>,
    gone: BTreeSet<WorkId>,
    freed_on: Map<NodeId, Amounts>,
    /// All that is freed under each account, and the part of that which this plan evicts.
    freed_under: Map<AccountId, (Amounts, Amounts)>,
    evicted_of: Map<Name, Amounts>,
    nodes: Spread,
    effort: usize,
}

impl<'a> Trial<'a> {
    pub fn new(scheduler: &'a Scheduler, claimant: &'a Candidate) -> Self {
        let keeps = scheduler
            .ledger
            .book(ROOT, claimant.partition)
            .keeps
            .iter()
            .map(|holder| &scheduler.keeps[holder]);
        Trial {
            scheduler,
            claimant,
            claims: keeps.filter(|keep| keep.victims.is_some()).collect(),
            strays: scheduler.strays_in(claimant.partition).collect(),
            taken: Vec::new(),
            gone: BTreeSet::new(),
            freed_on: Map::default(),
            freed_under: Map::default(),
            evicted_of: Map::default(),
            nodes: Spread::new(),
            effort: 1,
        }
    }

    pub fn effort(&self) -> usize {
        self.effort
    }

    pub fn plan(&mut self) -> Option<Plan> {
        let (scheduler, claimant) = (self.scheduler, self.claimant);
        if !self.has_a_case() || scheduler.check_tenant_limits(claimant).is_err() {
            return None;
        }
        // Ceilings first: whoever goes for them also frees a node, which may be all that is needed.
        for &account in &scheduler.ledger[claimant.account].lineage {
            if !self.lacks_under(account).is_empty() {
                let apps = scheduler
                    .ledger
                    .subtree(account)
                    .into_iter()
                    .flat_map(|below| &scheduler.ledger[below].own_apps);
                let units = self.units(
                    apps.flat_map(|app| scheduler.apps[*app].members()),
                    &self.lacks_under(account),
                );
                self.take_until(units, |trial| trial.lacks_under(account))
                    .then_some(())?;
            }
        }
        if scheduler.claims_nodes() {
            self.make_room_on_nodes()?;
        }
        let lineage = &scheduler.ledger[claimant.account].lineage;
        self.reprieve(0, |trial| {
            lineage
                .iter()
                .all(|account| trial.lacks_under(*account).is_empty())
                && trial
                    .nodes
                    .iter()
                    .all(|(node, part)| trial.lacks_on(*node, part).is_empty())
        });
        let victims: Vec<_> = self.gone.iter().copied().collect();
        (!victims.is_empty()).then(|| Plan {
            victims,
            nodes: std::mem::take(&mut self.nodes),
        })
    }

    /// A quick test that there could be any ground for an eviction.
    fn has_a_case(&self) -> bool {
        let account = &self.scheduler.ledger[self.claimant.account];
        let lowest = account
            .own_priorities
            .first_key_value()
            .map(|(lowest, _)| *lowest);
        account
            .lineage
            .iter()
            .any(|above| *above != ROOT && self.is_entitled(*above))
            || lowest.is_some_and(|lowest| lowest < self.claimant.priority)
            || account.queue.user_minimum() < Fraction::ONE
    }

    fn is_entitled(&self, account: AccountId) -> bool {
        let promised = self.claims.iter().filter(|keep| keep.counts_in(account));
        let wanted = promised.fold(self.claimant.kind.charge.clone(), |sum, keep| {
            sum.plus(&keep.holder.kind.charge)
        });
        self.scheduler
            .ledger
            .book(account, self.claimant.partition)
            .guarantees(&wanted)
    }

    fn make_room_on_nodes(&mut self) -> Option<()> {
        let (scheduler, claimant) = (self.scheduler, self.claimant);
        let bundle = &claimant.kind.key.bundle;
        let accepted: Vec<_> = bundle
            .iter()
            .map(|(size, _)| scheduler.candidates(&size.demand, claimant.partition))
            .collect();
        for index in hardest_first(bundle, |index| accepted[index][0].len()) {
            let request = &bundle[index].0.demand.request;
            let mut nodes: Vec<_> = scheduler
                .nodes
                .size
                .holding(request, &accepted[index][0])
                .collect();
            // In a large cluster, each claimant looks first at the most promising of a different few.
            let (start, ranked) = (
                usize::try_from(claimant.id % nodes.len().max(1) as u128).unwrap_or(0),
                nodes.len().min(NODES_RANKED),
            );
            nodes.rotate_left(if ranked < NODES_RANKED { 0 } else { start });
            nodes[..ranked].sort_by_cached_key(|node| scheduler.shortfall(request, *node));
            nodes.sort_by_key(|node| !self.freed_on.contains_key(node));
            self.effort += nodes.len() / 16;
            for _ in 0..bundle[index].1 {
                let mut options: Vec<(Cost, NodeId, Vec<Unit>)> = Vec::new();
                nodes.retain(|node| {
                    let done = options.len() >= NODES_COMPARED
                        || options
                            .last()
                            .is_some_and(|(cost, ..)| *cost == Cost::default());
                    done || self
                        .cheapest_on(*node, request)
                        .map(|(cost, units)| options.push((cost, *node, units)))
                        .is_some()
                });
                let (_, node, units) = options.into_iter().min_by_key(|(cost, ..)| *cost)?;
                for unit in units {
                    self.take(unit);
                }
                *self.nodes.entry(node).or_default() += request;
            }
        }
        Some(())
    }

    /// The least that must go for one more `request` to fit on `node`. Leaves the trial as it was.
    fn cheapest_on(&mut self, node: NodeId, request: &Amounts) -> Option<(Cost, Vec<Unit>)> {
        let wanted = self
            .nodes
            .get(&node)
            .map_or_else(|| request.clone(), |planned| planned.plus(request));
        let lacking = self.lacks_on(node, &wanted);
        let Some(scarce) = lacking.first() else {
            return Some((Cost::default(), Vec::new()));
        };
        let scheduler = self.scheduler;
        let youngest_first = self.units(scheduler.nodes[node].occupants.iter().copied(), &lacking);
        let mut largest_first = youngest_first.clone();
        largest_first.sort_by_cached_key(|unit| {
            let size = scheduler.works[&unit.members[0]]
                .size
                .demand
                .request
                .get(scarce);
            (
                unit.cost.drivers,
                unit.cost.protected,
                unit.cost.pods,
                Reverse(size),
            )
        });
        let before = self.taken.len();
        let options = [youngest_first, largest_first].map(|units| {
            let enough = self.take_until(units, |trial| trial.lacks_on(node, &wanted));
            if enough {
                self.reprieve(before, |trial| trial.lacks_on(node, &wanted).is_empty());
            }
            let units = self.taken.split_off(before);
            for unit in &units {
                self.enter(unit, Sign::Minus);
            }
            enough.then(|| {
                (
                    units
                        .iter()
                        .map(|unit| unit.cost)
                        .fold(Cost::default(), Cost::and),
                    units,
                )
            })
        });
        options.into_iter().flatten().min_by_key(|(cost, _)| *cost)
    }

    /// The units among `pods` that hold something lacking and may be taken, cheapest first.
    fn units(&mut self, pods: impl Iterator<Item = WorkId>, lacking: &[Resource]) -> Vec<Unit> {
        let (mut units, mut seen) = (Vec::new(), BTreeSet::new());
        for id in pods {
            self.effort += 1;
            let work = &self.scheduler.works[&id];
            let useful = work
                .holding
                .is_some_and(|holding| holding.partition == self.claimant.partition)
                && lacking
                    .iter()
                    .any(|resource| work.charge().get(resource) > 0);
            if useful
                && !seen.contains(&id)
                && let Some(unit) = self.unit_of(work)
            {
                self.effort += unit.members.len();
                seen.extend(unit.members.iter().copied().filter(|_| !work.is_driver()));
                units.extend(self.may_take(&unit, lacking).then_some(unit));
            }
        }
        units.sort_by_key(|unit| unit.cost);
        units
    }

    fn unit_of(&self, work: &Work) -> Option<Unit> {
        let (scheduler, id) = (self.scheduler, work.spec.id);
        if work.is_leaving() {
            return (!scheduler.is_overdue(work)).then(|| Unit {
                members: vec![id],
                cost: Cost::default(),
            });
        }
        let app = &scheduler.apps[work.app?];
        let queue = scheduler.queue_of(app);
        let mut members = vec![id];
        match scheduler.gang_of(work) {
            _ if work.is_driver() => members.extend(app.members().filter(|other| *other != id)),
            Some(gang) => members.extend(gang.running.iter().filter(|other| **other != id)),
            None => {}
        }
        members.retain(|member| {
            !scheduler.works[member].is_waiting() && !scheduler.works[member].is_leaving()
        });
        let native = queue.may_use(&scheduler.nodes.partitions[self.claimant.partition].name);
        let mut costs = members.iter().map(|member| {
            let work = &scheduler.works[member];
            let (since, tenancy) = (work.holding?.since, work.spec.tenancy()?);
            let ripe = since + queue.min_run_time() <= scheduler.now
                && work.marks.spared_until <= scheduler.now;
            ripe.then(|| Cost {
                drivers: tenancy.driver.into(),
                protected: tenancy.protected.into(),
                natives: native.into(),
                pods: 1,
                priority: Some(tenancy.priority),
                oldest: Some(Reverse(since)),
            })
        });
        let cost = costs.try_fold(Cost::default(), |sum, cost| Some(sum.and(cost?)))?;
        queue.is_preemptible().then_some(Unit { members, cost })
    }

    /// Whether the rules let the claimant have this unit's room, on top of what the trial has taken.
    fn may_take(&self, unit: &Unit, lacking: &[Resource]) -> bool {
        let (scheduler, claimant) = (self.scheduler, self.claimant);
        if unit.members.iter().any(|member| self.gone.contains(member)) {
            return false;
        }
        let Some(app) = scheduler.works[&unit.members[0]]
            .app
            .filter(|_| unit.cost.pods > 0)
        else {
            return true;
        };
        let app = &scheduler.apps[app];
        let charge = unit.members.iter().fold(Amounts::default(), |sum, member| {
            sum.plus(scheduler.works[member].charge())
        });
        if app.account == claimant.account {
            return self.may_take_in_own_queue(&app.user, &charge, unit.cost.priority);
        }
        let stays_guaranteed = |account: &AccountId| {
            let book = scheduler.ledger.book(*account, claimant.partition);
            let evicted = self
                .freed_under
                .get(account)
                .map_or(Amounts::NONE, |(_, evicted)| evicted);
            lacking
                .iter()
                .filter(|resource| charge.get(resource) > 0)
                .any(|resource| {
                    let going = evicted.get(resource).saturating_add(charge.get(resource));
                    book.usage.staying(resource).saturating_sub(going)
                        >= book.guarantee.get(resource)
                })
        };
        scheduler
            .ledger
            .apart(claimant.account, app.account)
            .last()
            .is_some_and(|branch| self.is_entitled(*branch))
            && scheduler
                .ledger
                .apart(app.account, claimant.account)
                .iter()
                .all(stays_guaranteed)
    }

    /// Neither ground can undo the other: priority counts only for a user within their minimum, or against
    /// themselves, and a user is never pushed below their minimum or below the claimant.
    fn may_take_in_own_queue(&self, user: &Name, charge: &Amounts, priority: Option<i32>) -> bool {
        let (scheduler, claimant) = (self.scheduler, self.claimant);
        let book = scheduler.ledger.book(claimant.account, claimant.partition);
        let minimum = scheduler.ledger[claimant.account].queue.user_minimum();
        let staying = |user| book.user(user).used.minus(&book.user(user).leaving);
        let share = |user, used: Amounts| {
            scheduler.user_share(claimant.account, claimant.partition, user, &used)
        };
        let outranked = priority.is_some_and(|priority| priority < claimant.priority);
        if *user == claimant.user || minimum >= Fraction::ONE {
            return outranked;
        }
        let own_claims = self
            .claims
            .iter()
            .map(|keep| &keep.holder)
            .filter(|other| other.account == claimant.account && other.user == claimant.user);
        let wanted = own_claims
            .chain([claimant])
            .fold(staying(&claimant.user), |sum, claim| {
                sum.plus(&claim.kind.charge)
            });
        let mine: Ratio = share(&claimant.user, wanted);
        let theirs = share(
            user,
            staying(user)
                .minus(self.evicted_of.get(user).unwrap_or(Amounts::NONE))
                .minus(charge),
        );
        (outranked && mine <= minimum.ratio())
            || (theirs >= mine.max(minimum.ratio()) && share(user, staying(user)) > mine)
    }

    /// Takes units in order until nothing is lacking. Returns whether that came about.
    fn take_until(&mut self, units: Vec<Unit>, lacks: impl Fn(&Self) -> Vec<Resource>) -> bool {
        let mut lacking = lacks(self);
        for unit in units {
            let holds = |resource| {
                self.scheduler.works[&unit.members[0]]
                    .charge()
                    .get(resource)
                    > 0
            };
            if lacking.iter().any(holds) && self.may_take(&unit, &lacking) {
                self.take(unit);
                lacking = lacks(self);
            }
        }
        lacking.is_empty()
    }

    /// Puts back, dearest first, each unit from `from` on without which the trial is still `enough`.
    fn reprieve(&mut self, from: usize, enough: impl Fn(&Self) -> bool) {
        let mut units = self.taken.split_off(from);
        units.sort_by_key(|unit| Reverse(unit.cost));
        for unit in units {
            self.enter(&unit, Sign::Minus);
            if !enough(self) {
                self.take(unit);
            }
        }
    }

    fn take(&mut self, unit: Unit) {
        self.enter(&unit, Sign::Plus);
        self.taken.push(unit);
    }

    fn enter(&mut self, unit: &Unit, sign: Sign) {
        for member in &unit.members {
            match sign {
                Sign::Plus => self.gone.insert(*member),
                Sign::Minus => self.gone.remove(member),
            };
            let work = &self.scheduler.works[member];
            if let Some(node) = work.node() {
                sign.apply(
                    self.freed_on.entry(node).or_default(),
                    &work.size.demand.request,
                );
            }
            let here = work
                .holding
                .is_some_and(|holding| holding.partition == self.claimant.partition);
            let Some(app) = work
                .app
                .filter(|_| here)
                .map(|app| &self.scheduler.apps[app])
            else {
                continue;
            };
            let evicted = if work.is_leaving() {
                Amounts::NONE
            } else {
                work.charge()
            };
            for account in &self.scheduler.ledger[app.account].lineage {
                let sums = self.freed_under.entry(*account).or_default();
                sign.apply(&mut sums.0, work.charge());
                sign.apply(&mut sums.1, evicted);
            }
            if app.account == self.claimant.account {
                sign.apply(
                    self.evicted_of.entry(app.user.clone()).or_default(),
                    evicted,
                );
            }
        }
    }

    fn lacks_on(&self, node: NodeId, wanted: &Amounts) -> Vec<Resource> {
        let promised = self.claims.iter().filter_map(|keep| keep.nodes.get(&node));
        let offered = &self.scheduler.nodes[node].spec.allocatable;
        let mut load = self.scheduler.nodes[node]
            .taken()
            .minus(self.freed_on.get(&node).unwrap_or(Amounts::NONE));
        // A stray would be in the freed room before the claimant is released.
        for (stray, _) in self
            .strays
            .iter()
            .filter(|(_, accepted)| accepted.contains(node))
        {
            load = Some(load.plus(&stray.spec.demand.request))
                .filter(|more| more.fits_in(offered))
                .unwrap_or(load);
        }
        let load = promised.fold(load, |load, part| load.plus(part));
        let short = wanted.iter().filter(|(resource, amount)| {
            load.get(resource).saturating_add(*amount) > offered.get(resource)
        });
        short.map(|(resource, _)| resource.clone()).collect()
    }

    fn lacks_under(&self, account: AccountId) -> Vec<Resource> {
        let partition = self.claimant.partition;
        let used = &self.scheduler.ledger.book(account, partition).usage.used;
        let freed = self
            .freed_under
            .get(&account)
            .map_or(Amounts::NONE, |(freed, _)| freed);
        let short = self
            .claimant
            .kind
            .charge
            .iter()
            .filter(|(resource, amount)| {
                let promised = self
                    .claims
                    .iter()
                    .filter(|keep| keep.counts_in(account))
                    .map(|keep| keep.holder.kind.charge.get(resource));
                let load = promised
                    .chain([used.get(resource), *amount])
                    .fold(0, u64::saturating_add);
                self.scheduler
                    .stated_limit(account, partition, resource)
                    .is_some_and(|limit| load.saturating_sub(freed.get(resource)) > limit)
            });
        short.map(|(resource, _)| resource.clone()).collect()
    }
}

impl Cost {
    fn and(self, other: Cost) -> Cost {
        Cost {
            drivers: self.drivers + other.drivers,
            protected: self.protected + other.protected,
            natives: self.natives + other.natives,
            pods: self.pods + other.pods,
            priority: self.priority.max(other.priority),
            oldest: self.oldest.max(other.oldest),
        }
    }
}
