//! ContainerAsks. An ask waits and holds room as *slots*, which the rest of the core treats like pods. A pod that
//! claims a slot takes its place and its charge, and leaves an empty slot behind when it ends.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Cause, Demand, GangTag, Reason, Role, Scheduler, Stage, Tenancy, Work, WorkId, WorkSpec,
    ledger::Sign,
    work::{Holding, Marks, Turn},
};
use crate::{
    Map, Name,
    nodes::{DEFAULT_PARTITION, NodeSet, Seat},
    time::Time,
};

#[derive(Clone, Debug, PartialEq)]
pub struct AskSpec {
    pub id: WorkId,
    pub namespace: Name,
    pub name: Name,
    pub created: Time,
    pub demand: Arc<Demand>,
    pub tenancy: Tenancy,
    pub count: usize,
    pub min_count: usize,
    pub hold_for: Duration,
    /// What its status records.
    pub state: AskState,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AskState {
    pub slots: Vec<SlotRecord>,
    /// Slots that went back. Once any has, no more are granted.
    pub returned: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotRecord {
    pub node: Option<Name>,
    pub partition: Option<Name>,
    /// When it goes back, if it is empty.
    pub until: Option<Time>,
    pub pod: Option<Name>,
}

/// A namespace and a name: pods know their ask by these.
type AskKey = (Name, Name);

#[derive(Default)]
pub(super) struct Asks {
    all: Map<AskKey, Ask>,
    /// Pods that name an ask and have no slot of it.
    unmatched: Map<AskKey, BTreeSet<(bool, Turn)>>,
    to_match: BTreeSet<AskKey>,
}

struct Ask {
    spec: AskSpec,
    wanted: BTreeSet<WorkId>,
    empty: BTreeSet<WorkId>,
    claims: BTreeSet<WorkId>,
    returned: usize,
    slots_made: usize,
}

impl Asks {
    pub fn touch_all(&mut self) {
        self.to_match.extend(self.all.keys().cloned());
    }
}

impl AskSpec {
    /// Why a pod may not draw on this ask, if it may not.
    pub fn mismatch(&self, tenancy: &Tenancy, demand: &Demand) -> Option<Reason> {
        let (name, own) = (&self.name, &self.tenancy);
        if tenancy.who.user != own.who.user {
            return Some(
                Cause::AccessDenied
                    .because(format!("ContainerAsk {name} belongs to another user.")),
            );
        }
        let problem = if tenancy.queue != own.queue {
            format!("is in queue {}, not {}", own.queue, tenancy.queue)
        } else if !demand.request.fits_in(&self.demand.request) {
            format!(
                "has slots of {}, and this pod asks for {}",
                self.demand.request, demand.request
            )
        } else {
            return None;
        };
        Some(Cause::AskMismatch.because(format!(
            "ContainerAsk {name} {problem}. Match the ask, or drop the label yarnq.io/ask."
        )))
    }
}

impl Work {
    fn ask_key(&self) -> Option<AskKey> {
        Some((
            self.spec.namespace.clone(),
            self.spec.tenancy()?.ask.clone()?,
        ))
    }

    /// Pods that already run come first: theirs are the slots that a restart found claimed.
    fn claim_order(&self) -> (bool, Turn) {
        (self.spec.is_waiting(), self.turn())
    }
}

impl Scheduler {
    /// A leader goes by its own books, since it is the author of every later status.
    pub fn update_ask(&mut self, spec: AskSpec) {
        let key = (spec.namespace.clone(), spec.name.clone());
        if let Some(ask) = self.asks.all.get_mut(&key)
            && (ask.spec == spec || (self.leading && ask.spec.id == spec.id))
        {
            ask.spec.state = spec.state;
            return;
        }
        self.remove_ask(&key.0, &key.1);
        let (state, min_count) = (spec.state.clone(), spec.min_count);
        let (wanted, empty, claims) = Default::default();
        self.asks.all.insert(
            key.clone(),
            Ask {
                spec,
                wanted,
                empty,
                claims,
                returned: state.returned,
                slots_made: 0,
            },
        );
        if state == AskState::default() {
            (0..min_count).for_each(|_| self.want_slot(&key, (min_count > 1).then_some(min_count)));
        }
        for slot in &state.slots {
            let node = slot.node.as_ref().map(|name| self.nodes.slot(name));
            let partition = slot
                .partition
                .as_ref()
                .and_then(|name| self.nodes.partition_named(name));
            self.add_empty_slot(
                &key,
                partition.unwrap_or(DEFAULT_PARTITION),
                node,
                slot.until,
            );
        }
        if !state.slots.is_empty() {
            self.want_rest(&key);
        }
        self.asks.to_match.insert(key);
    }

    pub fn remove_ask(&mut self, namespace: &str, name: &str) {
        let key = (namespace.into(), name.into());
        let Some(ask) = self.asks.all.remove(&key) else {
            return;
        };
        self.version += 1;
        ask.wanted
            .iter()
            .chain(&ask.empty)
            .for_each(|slot| self.remove(*slot));
        for pod in ask.claims {
            let own = self.size_of(&self.works[&pod].spec.demand.clone());
            self.amend(pod, |work| work.size = own);
            self.join_ask(pod);
        }
    }

    pub fn ask(&self, namespace: &str, name: &str) -> Option<&AskSpec> {
        self.asks
            .all
            .get(&(namespace.into(), name.into()))
            .map(|ask| &ask.spec)
    }

    /// An ask as it stands, and the first slot that it is still waiting for.
    pub fn ask_state(&self, namespace: &str, name: &str) -> Option<(AskState, Option<WorkId>)> {
        let ask = self.asks.all.get(&(namespace.into(), name.into()))?;
        let slots = ask
            .claims
            .iter()
            .chain(&ask.empty)
            .map(|id| &self.works[id])
            .filter_map(|work| {
                let holding = work.holding?;
                Some(SlotRecord {
                    node: work
                        .node()
                        .map(|node| self.nodes[node].spec.name.clone())
                        .filter(|name| !name.is_empty()),
                    partition: Some(self.nodes.partitions[holding.partition].name.clone())
                        .filter(|name| !name.is_empty()),
                    until: holding.deadline.filter(|_| !work.is_pod()),
                    pod: work.is_pod().then(|| work.spec.name.clone()),
                })
            });
        let first = ask.wanted.iter().min_by_key(|id| self.works[*id].turn());
        Some((
            AskState {
                slots: slots.collect(),
                returned: ask.returned,
            },
            first.copied(),
        ))
    }

    /// Forgets grants that no status records.
    pub(super) fn revert_asks(&mut self) {
        for spec in self
            .asks
            .all
            .values()
            .map(|ask| ask.spec.clone())
            .collect::<Vec<_>>()
        {
            self.remove_ask(&spec.namespace, &spec.name);
            self.update_ask(spec);
        }
    }

    /// Removes every ask, and returns each as it stood.
    pub(super) fn take_asks(&mut self) -> Vec<AskSpec> {
        let specs = self.asks.all.values().map(|ask| &ask.spec);
        let current = specs.filter_map(|spec| {
            Some(AskSpec {
                state: self.ask_state(&spec.namespace, &spec.name)?.0,
                ..spec.clone()
            })
        });
        let current: Vec<_> = current.collect();
        for spec in &current {
            self.remove_ask(&spec.namespace, &spec.name);
        }
        current
    }

    fn slot_spec(
        &mut self,
        key: &AskKey,
        stage: Stage,
        gang_size: Option<usize>,
    ) -> Option<WorkSpec> {
        let ask = self.asks.all.get_mut(key)?;
        ask.slots_made += 1;
        let gang = gang_size.map(|size| {
            Box::new(GangTag {
                name: format!("ask/{}", key.1).into(),
                size,
            })
        });
        let tenancy = Tenancy {
            gang,
            ask: Some(key.1.clone()),
            ..ask.spec.tenancy.clone()
        };
        Some(WorkSpec {
            id: ask.spec.id ^ (ask.slots_made as u128) << 80,
            namespace: key.0.clone(),
            name: key.1.clone(),
            created: ask.spec.created,
            demand: ask.spec.demand.clone(),
            role: Role::Queued(Box::new(tenancy)),
            stage,
            ..WorkSpec::default()
        })
    }

    fn want_slot(&mut self, key: &AskKey, gang_size: Option<usize>) {
        let Some(spec) = self.slot_spec(key, Stage::Waiting, gang_size) else {
            return;
        };
        self.asks
            .all
            .get_mut(key)
            .map(|ask| ask.wanted.insert(spec.id));
        self.insert(
            spec,
            Marks {
                is_slot: true,
                ..Marks::default()
            },
        );
    }

    /// Asks, one by one, for the slots beyond the minimum.
    fn want_rest(&mut self, key: &AskKey) {
        let Some(ask) = self.asks.all.get(key).filter(|ask| ask.returned == 0) else {
            return;
        };
        (ask.wanted.len() + ask.empty.len() + ask.claims.len()..ask.spec.count)
            .for_each(|_| self.want_slot(key, None));
    }

    fn add_empty_slot(
        &mut self,
        key: &AskKey,
        partition: usize,
        node: Option<usize>,
        until: Option<Time>,
    ) {
        let name = Some(self.nodes.partitions[partition].name.clone());
        let stage = Stage::Released {
            partition: name,
            steered: true,
            unschedulable: false,
        };
        let Some(spec) = self.slot_spec(key, stage, None) else {
            return;
        };
        let (id, deadline) = (
            spec.id,
            until.or(Some(self.now + self.asks.all[key].spec.hold_for)),
        );
        self.asks.all.get_mut(key).map(|ask| ask.empty.insert(id));
        self.insert(
            spec,
            Marks {
                is_slot: true,
                ..Marks::default()
            },
        );
        self.unseated.remove(&id);
        self.set_holding(
            id,
            Some(Holding {
                partition,
                seat: node.map(|node| (node, Seat::Kept)),
                since: self.now,
                deadline,
            }),
        );
        self.asks.to_match.insert(key.clone());
    }

    /// A waiting slot has been given room.
    pub(super) fn grant(&mut self, id: WorkId) {
        let Some(key) = self.works[&id].ask_key() else {
            return;
        };
        let Some(ask) = self.asks.all.get_mut(&key) else {
            return;
        };
        ask.wanted.remove(&id);
        ask.empty.insert(id);
        let (deadline, complete) = (Some(self.now + ask.spec.hold_for), ask.wanted.is_empty());
        self.set_holding(
            id,
            self.works[&id].holding.map(|holding| Holding {
                deadline,
                ..holding
            }),
        );
        if complete {
            self.want_rest(&key);
        }
        self.asks.to_match.insert(key);
    }

    pub(super) fn return_slot(&mut self, id: WorkId) {
        let Some(ask) = self.works[&id]
            .ask_key()
            .and_then(|key| self.asks.all.get_mut(&key))
        else {
            return;
        };
        ask.empty.remove(&id);
        ask.returned += 1;
        std::mem::take(&mut ask.wanted)
            .into_iter()
            .chain([id])
            .for_each(|slot| self.remove(slot));
    }

    pub(super) fn join_ask(&mut self, id: WorkId) {
        let work = &self.works[&id];
        if let Some(key) = work.ask_key().filter(|_| work.is_pod()) {
            self.asks
                .unmatched
                .entry(key.clone())
                .or_default()
                .insert(work.claim_order());
            self.asks.to_match.insert(key);
        }
    }

    pub(super) fn leave_ask(&mut self, id: WorkId) {
        let work = &self.works[&id];
        let Some(key) = work.ask_key().filter(|_| work.is_pod()) else {
            return;
        };
        let (turn, holding, node, ousted) =
            (work.turn(), work.holding, work.node(), work.marks.ousted);
        self.forget_unmatched(&key, turn);
        let Some(ask) = self.asks.all.get_mut(&key) else {
            return;
        };
        match (ask.claims.remove(&id), holding) {
            (true, Some(holding)) if !ousted => {
                self.add_empty_slot(&key, holding.partition, node, None)
            }
            (true, _) => ask.returned += 1,
            (false, _) => {}
        }
    }

    fn forget_unmatched(&mut self, key: &AskKey, turn: Turn) {
        if let Some(pods) = self.asks.unmatched.get_mut(key) {
            pods.remove(&(true, turn));
            pods.remove(&(false, turn));
            if pods.is_empty() {
                self.asks.unmatched.remove(key);
            }
        }
    }

    /// Gives one ask's empty slots to the pods that want them. Returns whether there was an ask to look at.
    pub(super) fn match_asks(&mut self) -> bool {
        let Some(key) = self.asks.to_match.pop_first() else {
            return false;
        };
        let free = self
            .asks
            .all
            .get(&key)
            .is_some_and(|ask| !ask.empty.is_empty());
        let pods = self
            .asks
            .unmatched
            .get(&key)
            .filter(|_| free)
            .into_iter()
            .flatten();
        for id in pods.map(|(_, (.., id))| *id).collect::<Vec<_>>() {
            if self.asks.all[&key].empty.is_empty() {
                break;
            }
            self.claim(&key, id);
        }
        true
    }

    fn claim(&mut self, key: &AskKey, id: WorkId) -> Option<()> {
        let (ask, pod) = (&self.asks.all[key], &self.works[&id]);
        let tenancy = pod
            .spec
            .tenancy()
            .filter(|tenancy| !tenancy.killed && !matches!(pod.spec.stage, Stage::Held(_)))?;
        (ask.spec.mismatch(tenancy, &pod.spec.demand).is_none()
            && (self.leading || !pod.is_waiting()))
        .then_some(())?;
        let slots = ask.empty.iter().filter_map(|slot| self.work(*slot));
        let partition = slots.clone().next()?.holding?.partition;
        let accepted = self
            .nodes
            .usable_for(&pod.spec.demand.constraint, partition);
        let suits = |slot: &&Work| match pod.spec.stage {
            Stage::Bound { .. } => slot.node() == pod.node(),
            _ => slot.node().is_none_or(|node| accepted.contains(node)),
        };
        // A slot on a node that is lost, or that the pod does not accept, moves with the pod if there is room.
        let (slot, node) = match slots.clone().find(suits) {
            Some(slot) => (slot, slot.node()),
            None if pod.is_waiting() => {
                let demand = Demand {
                    request: ask.spec.demand.request.clone(),
                    ..Demand::clone(&pod.spec.demand)
                };
                (
                    slots.clone().next()?,
                    Some(self.node_with_room(&demand, partition)?),
                )
            }
            None => (slots.clone().next()?, None),
        };
        let (slot, size, partition, turn) = (
            slot.spec.id,
            slot.size.clone(),
            slot.holding?.partition,
            pod.turn(),
        );
        let waiting = pod.is_waiting();
        self.forget_unmatched(key, turn);
        self.asks
            .all
            .get_mut(key)
            .map(|ask| (ask.empty.remove(&slot), ask.claims.insert(id)));
        if waiting {
            self.enter_waiting(id, Sign::Minus);
            self.works.entry(id).and_modify(|work| work.size = size);
            self.enter_waiting(id, Sign::Plus);
            self.begin(
                id,
                partition,
                node.map(|node| (node, Seat::Kept)),
                true,
                &node.into_iter().collect::<NodeSet>(),
            );
        } else {
            self.amend(id, |work| work.size = size);
        }
        self.remove(slot);
        Some(())
    }
}
