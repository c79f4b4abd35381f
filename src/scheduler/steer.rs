//! kube-scheduler does not know our plans, so a release narrows the pod's node affinity where a plan needs it.

use super::{Scheduler, Work, ledger::ROOT};
use crate::{
    Name,
    nodes::{DEFAULT_PARTITION, NodeId, NodeSet, Operator, PartitionId, Requirement, Term},
    resources::Resource,
};

/// Past this many nodes to avoid, naming the one node to use is shorter.
const MOST_AVOIDED: usize = 32;

impl Scheduler {
    /// Whether kube-scheduler would evict a queued pod to make room for this one.
    pub(super) fn could_preempt(&self, work: &Work) -> bool {
        let lowest = self
            .class_priorities
            .first_key_value()
            .map(|(lowest, _)| *lowest);
        work.spec.tenancy().is_some_and(|pod| {
            pod.preempts && lowest.is_some_and(|lowest| lowest < pod.class_priority)
        })
    }

    /// The pod's new required affinity, if it needs one, and whether that goes beyond its partition. The pod is
    /// already seated; `own` are the nodes planned for it and its gang.
    pub(super) fn narrow(
        &self,
        work: &Work,
        partition: PartitionId,
        pin: bool,
        own: &NodeSet,
    ) -> (Option<Vec<Term>>, bool) {
        let demand = &work.spec.demand;
        let pinnable = work
            .node()
            .filter(|node| !self.nodes[*node].spec.name.is_empty() && !demand.opaque);
        let named = |operator, node: NodeId| Requirement {
            key: "metadata.name".into(),
            operator,
            values: vec![self.nodes[node].spec.name.clone()],
        };
        let avoided = if pin && pinnable.is_some() {
            Vec::new()
        } else {
            self.avoided(work, partition, own)
        };
        let fields: Vec<_> = match pinnable {
            Some(node) if pin || avoided.len() > MOST_AVOIDED => vec![named(Operator::In, node)],
            _ => avoided
                .into_iter()
                .map(|node| named(Operator::NotIn, node))
                .collect(),
        };
        let expression = self.partition_requirement(partition);
        if fields.is_empty() && expression.is_none() {
            return (None, false);
        }
        let mut terms = demand.constraint.terms.clone();
        if terms.is_empty() {
            terms.push(Term::default());
        }
        for term in &mut terms {
            term.match_expressions.extend(expression.clone());
            term.match_fields.extend(fields.iter().cloned());
        }
        (Some(terms), !fields.is_empty())
    }

    fn partition_requirement(&self, partition: PartitionId) -> Option<Requirement> {
        let declared = self
            .nodes
            .partitions
            .iter()
            .skip(1)
            .map(|partition| partition.name.clone());
        let (operator, values): (_, Vec<Name>) = match partition {
            DEFAULT_PARTITION => (Operator::NotIn, declared.collect()),
            _ => (
                Operator::In,
                vec![self.nodes.partitions[partition].name.clone()],
            ),
        };
        (!values.is_empty()).then(|| Requirement {
            key: self.nodes.layout().partition_label.clone(),
            operator,
            values,
        })
    }

    /// Nodes where the pod could take room that is kept for another, or where it would have to evict.
    fn avoided(&self, work: &Work, partition: PartitionId, own: &NodeSet) -> Vec<NodeId> {
        let (demand, preempts) = (&work.spec.demand, self.could_preempt(work));
        let keeps = self
            .ledger
            .book(ROOT, partition)
            .keeps
            .iter()
            .map(|holder| &self.keeps[holder].nodes);
        if !preempts
            && self.nodes.kept.is_empty()
            && keeps.clone().all(std::collections::BTreeMap::is_empty)
        {
            return Vec::new();
        }
        let kept = keeps
            .clone()
            .flat_map(|nodes| nodes.keys().copied())
            .collect::<NodeSet>()
            .or(&self.nodes.kept);
        let [accepted, _] = self.candidates(demand, partition);
        let watched = if preempts {
            accepted.without(own)
        } else {
            accepted.without(own).and(&kept)
        };
        let fits_beside = |node: NodeId| {
            let withheld = |resource: &Resource| {
                keeps
                    .clone()
                    .filter_map(|nodes| Some(nodes.get(&node)?.get(resource)))
                    .sum()
            };
            demand.request.copies_in(|resource| {
                self.nodes
                    .room
                    .get(node, resource)
                    .saturating_sub(withheld(resource))
            }) > 0
        };
        // An opaque pod may have only one node that it can use, so it is kept off no more than it must be.
        let harmless =
            |node: &NodeId| (demand.opaque || !kept.contains(*node)) && fits_beside(*node);
        self.nodes
            .size
            .holding(&demand.request, &watched)
            .filter(|node| !harmless(node))
            .collect()
    }
}
