//! Recounts everything from the pods and allocations, so that tests can check the running totals.

use std::collections::BTreeMap;

use super::{Allocation, QueueId, Sign, State, Tag, Usage, Workload, allocation::TagCount};
use crate::{
    Map,
    nodes::{Load, NodeId},
    resources::Amounts,
};

impl State {
    /// Fails with the first running total that differs from a recount.
    pub fn audit(&self) -> Result<(), String> {
        self.audit_links()?;
        self.audit_nodes()?;
        for (id, _) in self.usages.iter() {
            self.audit_queue(id)?;
        }
        Ok(())
    }

    /// Each allocation belongs to exactly one pod, or is an empty slot of exactly one ask.
    fn audit_links(&self) -> Result<(), String> {
        for (id, allocation) in self.allocations.iter() {
            let ask = allocation.slot.as_ref().map(|slot| self.ask(slot.ask));
            let is_linked = match (allocation.pod.and_then(|pod| self.pod(pod)), ask) {
                (Some(pod), None) => pod.state.allocation() == Some(id),
                (Some(pod), Some(Some(ask))) => {
                    pod.state.allocation() == Some(id) && ask.claimed.contains(&id)
                }
                (None, Some(Some(ask))) => ask.empty.contains(&id),
                _ => false,
            };
            if !is_linked {
                return Err("an allocation has no pod and no ask".into());
            }
        }
        for (id, workload) in &self.workloads {
            let Workload::Gang(gang) = workload else {
                continue;
            };
            let members = self.pods.values().filter(|pod| pod.workload == Some(id));
            let waiting = members.clone().filter(|pod| pod.is_waiting()).count();
            if members.count() != gang.members || waiting != gang.waiting + gang.held {
                return Err("the members of a gang differ from a recount".into());
            }
        }
        Ok(())
    }

    fn audit_nodes(&self) -> Result<(), String> {
        let mut loads: Map<NodeId, Amounts> = Map::default();
        let mut tags: Map<Tag, BTreeMap<NodeId, TagCount>> = Map::default();
        for (_, allocation) in self.allocations.iter() {
            let Some(node) = allocation.node else {
                continue;
            };
            if !matches!(allocation.load, Load::Placeholder(_)) {
                *loads.entry(node).or_default() += allocation.request();
            }
            for tag in &allocation.shape.tags {
                let by_node = tags.entry(tag.clone()).or_default();
                let count = by_node.entry(node).or_default();
                count.all += 1;
                count.terminating += usize::from(allocation.terminating);
            }
        }
        if tags != *self.allocations.tags() {
            return Err("the tags on nodes differ from a recount".into());
        }
        for (id, node) in self.nodes.iter() {
            if loads.remove(&id).unwrap_or_default() != node.taken() || !node.is_counted_right() {
                return Err(format!("node {:?} differs from a recount", node.spec.name));
            }
        }
        Ok(())
    }

    fn audit_queue(&self, id: QueueId) -> Result<(), String> {
        let usage = &self.usages[id];
        let is_within = |queue: QueueId| self.usages[queue].ancestors.contains(&id);
        let mut totals = vec![Usage::default(); usage.partitions.len()];
        let mut users = vec![Map::default(); usage.partitions.len()];
        let mut running_pods = 0;
        for (_, allocation) in self.allocations.iter() {
            let Allocation { partition, .. } = *allocation;
            let Some(payer) = allocation.payer.filter(|payer| is_within(payer.queue)) else {
                continue;
            };
            totals[partition].enter(allocation, Sign::Plus);
            running_pods += usize::from(allocation.pod.is_some());
            if payer.queue == id {
                let user = users[partition].entry(self.apps[payer.app].user.clone());
                Usage::enter(user.or_default(), allocation, Sign::Plus);
            }
        }
        let apps: Vec<_> = self.apps().filter(|app| is_within(app.queue)).collect();
        let pods = apps.iter().flat_map(|app| app.pods());
        let waiting_pods = pods.filter(|pod| self.pods[*pod].is_waiting()).count();
        let running_apps = apps.iter().filter(|app| app.running > 0).count();
        let partitions = usage.partitions.iter();
        let is_right = partitions.clone().map(|each| &each.total).eq(&totals)
            && partitions.map(|each| &each.own_users).eq(&users)
            && (usage.running_pods, usage.waiting_pods) == (running_pods, waiting_pods)
            && (usage.apps, usage.running_apps) == (apps.len(), running_apps);
        if is_right {
            Ok(())
        } else {
            Err(format!("queue {} differs from a recount", usage.queue.path))
        }
    }
}
