//! Which partitions could ever hold a pod or gang, going by settings and by registered nodes at full size.

use super::{
    Cause, Demand, Reason, Scheduler,
    fit::place,
    lines::{Homes, LineKey},
    reason::in_partition,
    verdict::unfit_for_new_apps,
    work::{Size, total_charge},
};
use crate::{
    nodes::{DEFAULT_PARTITION, NodeSet, PartitionId},
    queues::{Ceiling, NodeFit, Queue, Standing},
    resources::{Amounts, Resource},
};

const AUTOSCALING_HINT: &str = "If an autoscaler could add such a node, declare its pool in spec.cluster.nodePools of \
                                queue root, or set nodeFit: Ignore there.";

impl Scheduler {
    pub(super) fn homes_of(&self, line: &LineKey) -> Result<Homes, Reason> {
        let queue = &self.ledger[line.account].queue;
        let unreadable = matches!(queue.standing, Standing::Invalid { .. });
        match unfit_for_new_apps(queue) {
            Some(reason) if !line.established || unreadable => Err(reason),
            _ => self.homes(queue, &self.lines.kind(line.kind).key.bundle),
        }
    }

    /// The partition that `bundle` belongs in, then those where it may borrow.
    pub(super) fn homes(&self, queue: &Queue, bundle: &[(Size, usize)]) -> Result<Homes, Reason> {
        bundle
            .iter()
            .try_for_each(|(size, _)| self.check_max_allocation(queue, &size.demand.request))?;
        let partitions = &self.nodes.partitions;
        let named = bundle[0].0.demand.partition.as_ref();
        let preferred = named.or_else(|| {
            queue
                .inherited(|spec| spec.default_partition.as_ref())
                .map(|(name, _)| name)
        });
        let preferred = preferred.map_or(Ok(DEFAULT_PARTITION), |name| {
            self.usable_partition(queue, name)
        })?;
        let verdict = self.check_partition(queue, preferred, bundle);
        if partitions.len() == 1 || named.is_some() {
            return verdict.map(|()| smallvec::smallvec![preferred]);
        }
        // Where every node is in a declared partition, a pod must not wait for a default one to appear.
        let stand_in = (0..partitions.len()).filter(|id| {
            !partitions[*id].registered.is_empty() && self.node_fit() == NodeFit::Required
        });
        let verdict = match stand_in.min_by_key(|id| !queue.may_use(&partitions[*id].name)) {
            Some(other) if preferred == DEFAULT_PARTITION && other != DEFAULT_PARTITION => {
                verdict.and(self.check_partition(queue, other, bundle))
            }
            _ => verdict,
        };
        let holds = |id: &PartitionId| {
            self.check_registered_nodes(*id, bundle).is_ok()
                && self.check_partition(queue, *id, bundle).is_ok()
        };
        let able: Homes = (0..partitions.len()).filter(holds).collect();
        let lenders = able.iter().copied().filter(|id| partitions[*id].lends);
        if able.contains(&preferred) {
            return Ok([preferred]
                .into_iter()
                .chain(lenders.filter(|_| preferred == DEFAULT_PARTITION))
                .collect());
        }
        let open: Homes = able
            .iter()
            .copied()
            .filter(|id| queue.may_use(&partitions[*id].name))
            .collect();
        let names = |ids: &[PartitionId]| {
            let names = ids.iter().map(|id| {
                if *id == DEFAULT_PARTITION {
                    "(default)"
                } else {
                    &partitions[*id].name
                }
            });
            names.collect::<Vec<_>>().join(", ")
        };
        match (open.len(), lenders.collect::<Homes>(), verdict) {
            (1, ..) => Ok(open),
            (2.., ..) => Err(Cause::AmbiguousPartition.because(format!(
                "partitions {} could each hold this pod. Choose one with the label yarnq.io/partition.",
                names(&open)
            ))),
            (0, lenders, _) if !lenders.is_empty() => Ok(lenders),
            (0, _, Ok(())) if self.node_fit() == NodeFit::Ignore || preferred != DEFAULT_PARTITION => Ok(smallvec::smallvec![preferred]),
            (0, ..) if !able.is_empty() => Err(Cause::AccessDenied.because(format!(
                "only partition {} can hold this pod, and queue {} may not use it (spec.partitions). Use another queue.",
                names(&able),
                queue.path
            ))),
            (0, _, verdict) => verdict.map(|()| smallvec::smallvec![preferred]),
        }
    }

    fn usable_partition(&self, queue: &Queue, name: &str) -> Result<PartitionId, Reason> {
        match self.nodes.partition_named(name) {
            Some(id) if queue.may_use(name) => Ok(id),
            Some(_) => Err(Cause::AccessDenied.because(format!(
                "queue {} may not use partition {name} (spec.partitions). Use another queue or partition.",
                queue.path
            ))),
            None => Err(Cause::UnknownPartition.because(format!(
                "there is no partition {name:?}. Partitions are declared in spec.cluster.partitions of queue root."
            ))),
        }
    }

    fn check_max_allocation(&self, queue: &Queue, request: &Amounts) -> Result<(), Reason> {
        for (resource, amount) in request.iter() {
            if let Some((most, source)) = queue
                .max_allocation(resource)
                .filter(|(most, _)| amount > *most)
            {
                let source = format!("spec.maxAllocation of {}", source.path);
                return Err(too_large(
                    queue,
                    resource,
                    amount,
                    most,
                    &source,
                    ", or use another queue.",
                ));
            }
            let declared = self
                .types
                .of(resource)
                .and_then(|(name, bounds)| Some((name, bounds.maximum?)));
            if let Some((name, most)) = declared.filter(|(_, most)| amount > *most) {
                return Err(too_large(
                    queue,
                    resource,
                    amount,
                    most,
                    &format!("spec.maximumAllocation of ResourceType {name}"),
                    ".",
                ));
            }
        }
        Ok(())
    }

    fn check_partition(
        &self,
        queue: &Queue,
        partition: PartitionId,
        bundle: &[(Size, usize)],
    ) -> Result<(), Reason> {
        let by_nodes = self.node_fit() == NodeFit::Required
            && !self.nodes.partitions[partition].registered.is_empty();
        let charge = total_charge(bundle);
        let what = match bundle {
            [(_, 1)] => "this pod asks".to_owned(),
            _ => format!(
                "these {} pods, which must start together, ask",
                bundle.iter().map(|(_, count)| count).sum::<usize>()
            ),
        };
        if by_nodes {
            bundle.iter().try_for_each(|(size, _)| {
                self.check_largest_node(queue, partition, &size.demand)
            })?;
        }
        if let Some((resource, most, source)) = self.ceiling_passed(queue, partition, &charge) {
            return Err(Cause::ExceedsQueueCeiling.because(format!(
                "{what} for {} {resource}, but queue {} can never hold more than {}{} ({source}). Ask for less, or use another queue.",
                resource.spell(charge.get(resource)),
                queue.path,
                resource.spell(most),
                in_partition(&self.nodes.partitions[partition].name),
            )));
        }
        if by_nodes {
            self.check_registered_nodes(partition, bundle)
        } else {
            Ok(())
        }
    }

    /// A resource in which `charge` is above the most that the queue could ever hold, that most, and its source.
    pub(super) fn ceiling_passed<'a>(
        &self,
        queue: &Queue,
        partition: PartitionId,
        charge: &'a Amounts,
    ) -> Option<(&'a Resource, u64, String)> {
        let place = &self.nodes.partitions[partition];
        let by_nodes = self.node_fit() == NodeFit::Required && !place.registered.is_empty();
        charge.iter().find_map(|(resource, amount)| {
            let total = place.totals.registered.get(resource);
            let stated = queue.lineage().filter_map(|above| {
                match above.capacities(&place.name).ceiling.get(resource) {
                    Ceiling::Quantity(quantity) => Some((resource.amount(quantity), above)),
                    Ceiling::Percent(share) if share == crate::resources::Fraction::ONE => None,
                    Ceiling::Percent(share) => (by_nodes || share.0 == 0)
                        .then(|| (above.ceiling(&place.name, resource, total), above)),
                }
            });
            match stated
                .min_by_key(|(most, _)| *most)
                .filter(|(most, _)| amount > *most)
            {
                Some((most, source)) => Some((
                    resource,
                    most,
                    format!("spec.maxCapacity of {}", source.path),
                )),
                None => (by_nodes && amount > total)
                    .then(|| (resource, total, "all registered nodes together".into())),
            }
        })
    }

    fn check_largest_node(
        &self,
        queue: &Queue,
        partition: PartitionId,
        demand: &Demand,
    ) -> Result<(), Reason> {
        let place = &self.nodes.partitions[partition];
        if self
            .nodes
            .size
            .holding(&demand.request, &place.registered)
            .next()
            .is_some()
        {
            return Ok(());
        }
        for (resource, amount) in demand.request.iter() {
            if self
                .nodes
                .partitions
                .iter()
                .all(|each| each.totals.registered.get(resource) == 0)
            {
                return Err(self.unknown_resource(resource, amount));
            }
            let most = self.nodes.size.largest(resource, &place.registered);
            if amount > most {
                let source = format!(
                    "the most on any registered node{}",
                    in_partition(&place.name)
                );
                return Err(too_large(
                    queue,
                    resource,
                    amount,
                    most,
                    &source,
                    &format!(". {AUTOSCALING_HINT}"),
                ));
            }
        }
        Ok(())
    }

    fn unknown_resource(&self, resource: &Resource, amount: u64) -> Reason {
        let last_word = |name: &Resource| name.as_str().rsplit('/').next().map(str::to_lowercase);
        let mut offered = self
            .nodes
            .partitions
            .iter()
            .flat_map(|each| each.totals.registered.iter().map(|(name, _)| name));
        let advice = match offered.find(|other| last_word(other) == last_word(resource)) {
            Some(other) => {
                format!(
                    "Nodes offer {other}: ask for that, or declare {resource} an alias of it in a ResourceType."
                )
            }
            None => format!("Check its spelling. {AUTOSCALING_HINT}"),
        };
        let asked = resource.spell(amount);
        Cause::UnknownResource.because(format!(
            "this pod asks for {asked} {resource}, but the registered nodes offer 0. {advice}"
        ))
    }

    pub(super) fn check_registered_nodes(
        &self,
        partition: PartitionId,
        bundle: &[(Size, usize)],
    ) -> Result<(), Reason> {
        let accepted = |size: &Size| {
            [
                self.nodes
                    .registered_for(&size.demand.constraint, partition),
                NodeSet::default(),
            ]
        };
        let nodes: smallvec::SmallVec<[_; 1]> =
            bundle.iter().map(|(size, _)| accepted(size)).collect();
        let Err(stuck) = place(&self.nodes.size, bundle, &nodes, &[]) else {
            return Ok(());
        };
        let (request, nodes) = (&bundle[stuck].0.demand.request, &nodes[stuck][0]);
        let within = in_partition(&self.nodes.partitions[partition].name);
        let largest = request
            .asked()
            .map(|(resource, _)| (resource.clone(), self.nodes.size.largest(resource, nodes)));
        let problem = if nodes.is_empty() {
            format!(
                "no registered node{within} matches this pod's node selector, affinity and tolerations"
            )
        } else if self.nodes.size.holding(request, nodes).next().is_some() {
            format!(
                "the registered nodes{within} cannot hold all of this gang at once, even when empty (one member asks for {request})"
            )
        } else {
            let largest: Amounts = largest.collect();
            format!(
                "this pod asks for {request}, but no one node{within} that it accepts has all of that (each on its own, the most is {largest})"
            )
        };
        Err(Cause::NoNodeFits.because(format!(
            "{problem}. Change what it asks for. {AUTOSCALING_HINT}"
        )))
    }
}

fn too_large(
    queue: &Queue,
    resource: &Resource,
    amount: u64,
    most: u64,
    source: &str,
    ending: &str,
) -> Reason {
    let (amount, most) = (resource.spell(amount), resource.spell(most));
    let less = if resource.is_bytes() { "less" } else { "fewer" };
    Cause::ExceedsMaxAllocation.because(format!(
        "this pod asks for {amount} {resource}, but queue {} allows {most} per pod ({source}). Ask for {most} or {less}{ending}",
        queue.path
    ))
}
