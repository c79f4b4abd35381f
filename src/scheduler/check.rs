//! May this start now? Nothing here changes anything, so releases and explanations share it.

use std::sync::Arc;

use super::{
    Scheduler, WorkId,
    apps::AppId,
    fit::{Placement, place, place_within},
    keeps::Keep,
    ledger::{AccountId, ROOT},
    lines::{Kind, LineKey},
};
use crate::{
    Name,
    nodes::{NodeSet, PartitionId},
    queues::{Ceiling, NodeFit, Queue},
    resources::{Fraction, Resource},
};

/// A pod or gang that wants to start in a partition.
#[derive(Clone)]
pub(super) struct Candidate {
    pub id: WorkId,
    pub priority: i32,
    pub account: AccountId,
    pub user: Name,
    pub kind: Arc<Kind>,
    pub partition: PartitionId,
}

/// The first limit in the way.
pub(super) enum Block {
    Apps {
        account: AccountId,
        limit: usize,
    },
    UserApps {
        account: AccountId,
        limit: usize,
    },
    Drivers {
        account: AccountId,
        resource: Resource,
        limit: u64,
    },
    UserCap {
        resource: Resource,
        limit: u64,
    },
    Ceiling {
        account: AccountId,
        resource: Resource,
        limit: u64,
    },
    Room {
        resource: Resource,
        nodes: NodeSet,
    },
}

impl Scheduler {
    pub(super) fn candidate(&self, id: WorkId, key: &LineKey, partition: PartitionId) -> Candidate {
        let (priority, kind) = (
            self.works[&id].priority(),
            self.lines.kind(key.kind).clone(),
        );
        Candidate {
            id,
            priority,
            account: key.account,
            user: key.user.clone(),
            kind,
            partition,
        }
    }

    /// The plan is empty if the candidate goes without one, as `nodeFit: Ignore` allows.
    pub(super) fn check(&self, candidate: &Candidate, keeps: &[&Keep]) -> Result<Placement, Block> {
        // A preemptor passed these before anything was evicted for it, and has counted toward them since.
        if !self.has_claim(candidate.id) {
            self.check_tenant_limits(candidate)?;
        }
        self.check_ceilings(candidate, keeps)?;
        let placement = self.check_nodes(candidate, keeps);
        if self.node_fit() == NodeFit::Ignore {
            return Ok(placement.unwrap_or_default());
        }
        let placement = placement?;
        // Pods that hold no node are still charged, so nodes alone do not keep a queue within 100%.
        let lineage = &self.ledger[candidate.account].lineage;
        let account = lineage[lineage.len().saturating_sub(2)];
        let total = &self.nodes.partitions[candidate.partition].totals.reachable;
        let used = &self.ledger.book(account, candidate.partition).usage.used;
        match candidate.kind.charge.iter().find(|(resource, amount)| {
            used.get(resource).saturating_add(*amount) > total.get(resource)
        }) {
            Some((resource, _)) => Err(Block::Ceiling {
                account,
                resource: resource.clone(),
                limit: total.get(resource),
            }),
            None => Ok(placement),
        }
    }

    /// The limits that no eviction, and no keep, can get round.
    pub(super) fn check_tenant_limits(&self, candidate: &Candidate) -> Result<(), Block> {
        let Candidate {
            user,
            kind,
            partition,
            ..
        } = candidate;
        let own = &self.ledger[candidate.account];
        // Pods were evicted for these, so they count as started: nobody may use up their turn meanwhile.
        let claims = |account| {
            let keeps = self
                .ledger
                .book(account, *partition)
                .keeps
                .iter()
                .map(|holder| &self.keeps[holder]);
            keeps
                .filter(|keep| keep.victims.is_some() && keep.holder.id != candidate.id)
                .map(|keep| &keep.holder)
        };
        for &account in &own.lineage {
            let (totals, usage) = (
                &self.ledger[account],
                &self.ledger.book(account, *partition).usage,
            );
            let spec = &totals.queue.spec;
            if kind.key.starts_app {
                let idle = |app: AppId| self.apps[app].running == 0;
                let starting =
                    claims(account).filter(|claim| self.works[&claim.id].app.is_some_and(idle));
                if let Some(limit) = spec
                    .apps
                    .max_running
                    .filter(|most| totals.running_apps + starting.clone().count() >= *most)
                {
                    return Err(Block::Apps { account, limit });
                }
                let theirs = || {
                    totals.running_apps_by_user.get(user).unwrap_or(&0)
                        + starting.clone().filter(|claim| claim.user == *user).count()
                };
                if let Some(limit) = spec.users.max_running_apps.filter(|most| theirs() >= *most) {
                    return Err(Block::UserApps { account, limit });
                }
            }
            let drivers = claims(account).filter(|claim| claim.kind.key.driver);
            if kind.key.driver && (usage.drivers > 0 || drivers.clone().next().is_some()) {
                let wanted = drivers.fold(usage.by_drivers.plus(&kind.charge), |sum, claim| {
                    sum.plus(&claim.kind.charge)
                });
                for (resource, _) in kind.charge.asked() {
                    let limit = self.driver_limit(account, *partition, resource);
                    if wanted.get(resource) > limit {
                        return Err(Block::Drivers {
                            account,
                            resource: resource.clone(),
                            limit,
                        });
                    }
                }
            }
        }
        let usage = own.books[*partition].user(user);
        let theirs = claims(candidate.account).filter(|claim| claim.user == *user);
        let gang = || self.gang_of(self.work(candidate.id)?);
        // A user's first pod always passes. So do their first worker and the rest of a gang that a restart cut in
        // two, without which pods that already run would wait for ever.
        let is_first = usage.holders + theirs.clone().count()
            <= if kind.key.driver { 0 } else { usage.drivers }
            || (kind.key.unblocks
                && gang().is_some_and(|gang| gang.running.len() + usage.drivers >= usage.holders));
        for (resource, amount) in kind.charge.asked().filter(|_| !is_first) {
            let Some(limit) = self.user_cap(candidate.account, *partition, user, resource) else {
                continue;
            };
            let claimed = theirs.clone().map(|claim| claim.kind.charge.get(resource));
            if claimed
                .chain([usage.used.get(resource), amount])
                .fold(0, u64::saturating_add)
                > limit
            {
                return Err(Block::UserCap {
                    resource: resource.clone(),
                    limit,
                });
            }
        }
        Ok(())
    }

    fn check_ceilings(&self, candidate: &Candidate, keeps: &[&Keep]) -> Result<(), Block> {
        for &account in &self.ledger[candidate.account].lineage {
            let used = &self.ledger.book(account, candidate.partition).usage.used;
            for (resource, amount) in candidate.kind.charge.iter() {
                let Some(limit) = self.stated_limit(account, candidate.partition, resource) else {
                    continue;
                };
                let kept = keeps
                    .iter()
                    .filter(|keep| keep.counts_in(account))
                    .map(|keep| keep.holder.kind.charge.get(resource));
                if kept
                    .chain([used.get(resource), amount])
                    .fold(0, u64::saturating_add)
                    > limit
                {
                    return Err(Block::Ceiling {
                        account,
                        resource: resource.clone(),
                        limit,
                    });
                }
            }
        }
        Ok(())
    }

    fn check_nodes(&self, candidate: &Candidate, keeps: &[&Keep]) -> Result<Placement, Block> {
        let bundle = &candidate.kind.key.bundle;
        let nodes: smallvec::SmallVec<[_; 1]> = bundle
            .iter()
            .map(|(size, _)| self.candidates(&size.demand, candidate.partition))
            .collect();
        let mut withheld: smallvec::SmallVec<[_; 4]> =
            keeps.iter().map(|keep| &keep.nodes).collect();
        if let Some(own) = self
            .keeps
            .get(&candidate.id)
            .filter(|own| !own.nodes.is_empty())
        {
            let kept: NodeSet = own.nodes.keys().copied().collect();
            let at_home: Vec<_> = nodes
                .iter()
                .map(|[real, _]| [real.clone().and(&kept), NodeSet::default()])
                .collect();
            // Seniority gives it the first call on its own part of each node, but none on what others evicted pods for.
            let placement = place_within(
                &self.nodes.room,
                bundle,
                &at_home,
                &withheld,
                Some(&own.nodes),
            );
            if let Ok(placement) = placement {
                return Ok(placement);
            }
            let others = self
                .ledger
                .book(ROOT, candidate.partition)
                .keeps
                .iter()
                .map(|holder| &self.keeps[holder]);
            withheld.extend(
                others
                    .filter(|other| other.victims.is_some() && other.seniority > own.seniority)
                    .map(|other| &other.nodes),
            );
        }
        // Kept room that the candidate has a right to is still its last resort.
        let kept = self
            .ledger
            .book(ROOT, candidate.partition)
            .keeps
            .iter()
            .filter(|holder| **holder != candidate.id);
        let kept: smallvec::SmallVec<[_; 4]> =
            kept.map(|holder| &self.keeps[holder].nodes).collect();
        if !kept.is_empty()
            && let Ok(placement) = place(&self.nodes.room, bundle, &nodes, &kept)
        {
            return Ok(placement);
        }
        place(&self.nodes.room, bundle, &nodes, &withheld).map_err(|stuck| {
            let nodes = nodes.iter().flatten().fold(NodeSet::default(), NodeSet::or);
            let (size, count) = &bundle[stuck];
            Block::Room {
                resource: self.scarcest(&size.demand.request, *count, &nodes, candidate.partition),
                nodes,
            }
        })
    }

    /// The queue's ceiling now.
    pub(super) fn ceiling(
        &self,
        queue: &Queue,
        partition: PartitionId,
        resource: &Resource,
    ) -> u64 {
        let partition = &self.nodes.partitions[partition];
        queue.ceiling(
            &partition.name,
            resource,
            partition.totals.reachable.get(resource),
        )
    }

    /// The account's ceiling, if it says anything that its parent's ceiling and the nodes do not.
    pub(super) fn stated_limit(
        &self,
        account: AccountId,
        partition: PartitionId,
        resource: &Resource,
    ) -> Option<u64> {
        let idle = || {
            self.ledger
                .book(account, partition)
                .usage
                .used
                .get(resource)
                == 0
        };
        self.limit_for(account, partition, resource, idle)
    }

    /// The same, for a pod that may be the first in the account to hold the resource.
    pub(super) fn limit_for(
        &self,
        account: AccountId,
        partition: PartitionId,
        resource: &Resource,
        is_first: impl FnOnce() -> bool,
    ) -> Option<u64> {
        let (queue, place) = (
            &self.ledger[account].queue,
            &self.nodes.partitions[partition],
        );
        match (
            queue.capacities(&place.name).ceiling.get(resource),
            self.node_fit(),
        ) {
            (Ceiling::Percent(Fraction::ONE), _) => None,
            (_, NodeFit::Required) => Some(self.ceiling(queue, partition, resource))
                .filter(|limit| *limit < place.totals.reachable.get(resource)),
            (Ceiling::Quantity(quantity), NodeFit::Ignore) => Some(resource.amount(quantity)),
            // A percentage of no nodes is nothing, so the first pod must pass for an autoscaler to hear of it.
            (Ceiling::Percent(share), NodeFit::Ignore) => {
                (share.0 == 0 || !is_first()).then(|| self.ceiling(queue, partition, resource))
            }
        }
    }

    /// The drivers' share of what the queue can really reach: its guarantee, or what it holds plus what is free to it.
    fn driver_limit(&self, account: AccountId, partition: PartitionId, resource: &Resource) -> u64 {
        let used = |account| {
            self.ledger
                .book(account, partition)
                .usage
                .used
                .get(resource)
        };
        let total = self.nodes.partitions[partition]
            .totals
            .reachable
            .get(resource);
        let unused = if self.node_fit() == NodeFit::Ignore {
            u64::MAX
        } else {
            total.saturating_sub(used(ROOT))
        };
        let limits = self.ledger[account].lineage.iter().filter_map(|above| {
            Some(
                self.stated_limit(*above, partition, resource)?
                    .saturating_sub(used(*above)),
            )
        });
        let reach = used(account).saturating_add(limits.fold(unused, u64::min));
        let guarantee = self.ledger.book(account, partition).guarantee.get(resource);
        self.ledger[account]
            .queue
            .driver_share()
            .of_rounded_down(reach.max(guarantee))
    }

    /// The most that one user may hold. With pools it is a multiple of the guarantee that a full pool would give.
    pub(super) fn user_cap(
        &self,
        account: AccountId,
        partition: PartitionId,
        user: &str,
        resource: &Resource,
    ) -> Option<u64> {
        let queue = &self.ledger[account].queue;
        let (factor, _) = queue.inherited(|spec| spec.users.limit_factor)?;
        let base = self.ledger.book(account, partition).user_base.get(resource);
        (base > 0).then(|| {
            queue
                .user_weight(user)
                .of_rounded_up(factor.of_rounded_up(base))
        })
    }
}
