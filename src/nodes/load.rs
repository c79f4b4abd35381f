//! What is on each node, and so what each has free and what all add up to.

use super::{NodeId, Nodes, Totals};
use crate::resources::Amounts;

/// How a pod weighs on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// A DaemonSet or static pod, which is there for as long as the node is.
    Daemon,
    Unmanaged,
    /// An unmanaged pod of this negative priority. kube-scheduler evicts it for any ordinary pod,
    /// so its room is free.
    Placeholder(i32),
    /// A queued pod that is on the node.
    Bound,
    /// A released pod that is expected on the node, or an empty slot of an ask.
    Planned,
}

impl Nodes {
    pub fn add_load(&mut self, id: NodeId, load: Load, request: &Amounts) {
        self.slots[id].occupants += 1;
        self.change_load(id, load, |sum| *sum += request);
    }

    pub fn remove_load(&mut self, id: NodeId, load: Load, request: &Amounts) {
        self.slots[id].occupants -= 1;
        self.change_load(id, load, |sum| *sum -= request);
        self.free_if_unused(id);
    }

    fn change_load(&mut self, id: NodeId, load: Load, change: impl Fn(&mut Amounts)) {
        let node = &mut self.slots[id];
        let was_overfull = node.is_overfull();
        match load {
            Load::Daemon => {
                change(&mut node.daemons);
                change(&mut node.unmanaged);
            }
            Load::Unmanaged => change(&mut node.unmanaged),
            Load::Placeholder(_) => change(&mut node.placeholders),
            Load::Bound => {
                change(&mut node.bound);
                change(&mut node.queued);
            }
            Load::Planned => change(&mut node.queued),
        }
        self.in_use.set(id, !node.queued.is_empty());
        self.with_placeholders
            .set(id, !node.placeholders.is_empty());
        // Queued pods count toward the totals only on a node that does not offer as much as they
        // hold.
        let changes_totals = match load {
            Load::Daemon | Load::Unmanaged => true,
            Load::Bound => !node.is_usable() || was_overfull || node.is_overfull(),
            Load::Placeholder(_) | Load::Planned => false,
        };
        if changes_totals {
            self.recount(id);
        } else {
            self.update_room(id);
        }
    }

    /// Brings the node's part in its partition's totals up to date, and its room.
    pub(super) fn recount(&mut self, id: NodeId) {
        let node = &mut self.slots[id];
        let totals = node.totals();
        if totals != node.counted {
            if totals.registered != node.counted.registered {
                self.size.declare(&totals.registered);
                self.size
                    .set(id, |resource| totals.registered.get(resource));
                self.changes.registry = true;
            }
            let partition = &mut self.partitions[node.partition];
            partition.totals.shift(&node.counted, &totals);
            self.changes.totals = true;
            node.counted = totals;
        }
        self.update_room(id);
    }

    fn update_room(&mut self, id: NodeId) {
        let node = &self.slots[id];
        self.room.set(id, |resource| {
            let allocatable = node.spec.allocatable.get(resource);
            allocatable.saturating_sub(node.taken_of(resource))
        });
    }
}

impl Totals {
    pub(super) fn shift(&mut self, from: &Totals, to: &Totals) {
        for (sum, from, to) in [
            (&mut self.live, &from.live, &to.live),
            (&mut self.reachable, &from.reachable, &to.reachable),
            (&mut self.registered, &from.registered, &to.registered),
        ] {
            *sum += to;
            *sum -= from;
        }
    }
}
