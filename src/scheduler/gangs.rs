//! Gangs. Until enough members exist, none stands in line; then the oldest stands for all. Once some run, later
//! members are replacements or extras and go one by one.

use std::collections::BTreeSet;

use super::{
    Scheduler, Work, WorkId,
    ledger::Sign,
    work::{Bundle, Size, Turn},
};
use crate::{Map, Name};

/// The user and queue are part of it, so that nobody can join or spoil another's gang.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GangKey {
    pub namespace: Name,
    pub name: Name,
    pub user: Name,
    pub queue: Name,
}

#[derive(Default)]
pub(super) struct Gangs {
    pub all: Map<GangKey, Gang>,
    /// Regrouping waits for the next decision, so that a burst of members costs one.
    unsettled: BTreeSet<GangKey>,
}

#[derive(Default)]
pub(super) struct Gang {
    pub waiting: BTreeSet<Turn>,
    /// Members that hold room and are not on their way out.
    pub running: BTreeSet<WorkId>,
    pub formation: Formation,
    /// The last member to stop ended by itself, so any that are left over have no gang to wait for.
    finished: bool,
}

#[derive(Default)]
pub(super) enum Formation {
    #[default]
    Incomplete,
    /// The first member stands in line for `members`.
    Together {
        members: Vec<WorkId>,
        bundle: Bundle,
    },
    Singly,
}

impl Work {
    pub(super) fn gang_key(&self) -> Option<GangKey> {
        let tenancy = self.spec.tenancy()?;
        Some(GangKey {
            name: tenancy.gang.as_ref()?.name.clone(),
            namespace: self.spec.namespace.clone(),
            user: tenancy.who.user.clone(),
            queue: tenancy.queue.clone(),
        })
    }

    pub(super) fn gang_size(&self) -> usize {
        self.spec
            .tenancy()
            .and_then(|tenancy| tenancy.gang.as_ref())
            .map_or(1, |gang| gang.size)
    }
}

impl Scheduler {
    pub(super) fn gang_of(&self, work: &Work) -> Option<&Gang> {
        self.gangs.all.get(&work.gang_key()?)
    }

    /// Whether the pod is missing from a gang that runs. Its own word for the gang's size is not enough.
    pub(super) fn completes_gang(&self, id: WorkId) -> bool {
        let running = self.gang_of(&self.works[&id]).map(|gang| &gang.running);
        running.is_some_and(|running| {
            running.first().is_some_and(|member| {
                running.len()
                    < self.works[member]
                        .gang_size()
                        .min(self.works[&id].gang_size())
            })
        })
    }

    /// The pods that start if `id` does.
    pub(super) fn starting_with(&self, id: WorkId) -> Vec<WorkId> {
        match self.gang_of(&self.works[&id]).map(|gang| &gang.formation) {
            Some(Formation::Together { members, .. }) => members.clone(),
            _ => vec![id],
        }
    }

    pub(super) fn enter_waiting_in_gang(&mut self, id: WorkId, sign: Sign) {
        let work = &self.works[&id];
        let Some(key) = work.gang_key() else { return };
        let gang = self.gangs.all.entry(key.clone()).or_default();
        match sign {
            Sign::Plus => gang.waiting.insert(work.turn()),
            Sign::Minus => gang.waiting.remove(&work.turn()),
        };
        match &gang.formation {
            Formation::Singly => self.enter_alone(id, sign),
            Formation::Together { members, .. } if members.contains(&id) => self.disband(&key),
            Formation::Together { .. } | Formation::Incomplete => {}
        }
        self.gangs.unsettled.insert(key);
    }

    pub(super) fn enter_running_in_gang(&mut self, id: WorkId, sign: Sign) {
        let work = &self.works[&id];
        let Some(key) = work.gang_key() else { return };
        let gang = self.gangs.all.entry(key.clone()).or_default();
        if work.holding.is_some() && !work.is_leaving() {
            gang.running.insert(id);
        } else if sign == Sign::Minus {
            gang.running.remove(&id);
            gang.finished =
                !work.is_leaving() && matches!(work.spec.stage, super::Stage::Bound { .. });
        }
        self.gangs.unsettled.insert(key);
    }

    pub(super) fn regroup_gangs(&mut self) {
        while let Some(key) = self.gangs.unsettled.pop_first() {
            let Some(gang) = self.gangs.all.get(&key) else {
                continue;
            };
            let size = gang
                .waiting
                .first()
                .map(|(.., first)| self.works[first].gang_size());
            let left_over = gang.finished
                && matches!(gang.formation, Formation::Singly)
                && size.is_some_and(|size| gang.waiting.len() < size);
            let started = !gang.running.is_empty() || left_over;
            if matches!(
                (&gang.formation, started),
                (Formation::Singly, true) | (Formation::Together { .. }, false)
            ) {
                continue;
            }
            self.disband(&key);
            let waiting = &self.gangs.all[&key].waiting;
            let ids = waiting.iter().map(|(.., id)| *id);
            let formation = match size {
                _ if started => Formation::Singly,
                Some(size) if waiting.len() >= size => {
                    let members: Vec<_> = ids.take(size).collect();
                    Formation::Together {
                        bundle: self.bundle_of(members.iter().copied()),
                        members,
                    }
                }
                Some(_) => continue,
                None => {
                    self.gangs.all.remove(&key);
                    continue;
                }
            };
            self.enter_formation(&key, &formation, Sign::Plus);
            self.gangs.all.entry(key).or_default().formation = formation;
        }
    }

    pub(super) fn bundle_of(&self, members: impl Iterator<Item = WorkId>) -> Bundle {
        let (mut bundle, mut places) = (Bundle::new(), Map::<&Size, usize>::default());
        for id in members {
            let size = &self.works[&id].size;
            let place = *places.entry(size).or_insert_with(|| {
                bundle.push((size.clone(), 0));
                bundle.len() - 1
            });
            bundle[place].1 += 1;
        }
        bundle
    }

    fn disband(&mut self, key: &GangKey) {
        if let Some(formation) = self
            .gangs
            .all
            .get_mut(key)
            .map(|gang| std::mem::take(&mut gang.formation))
        {
            self.enter_formation(key, &formation, Sign::Minus);
        }
    }

    fn enter_formation(&mut self, key: &GangKey, formation: &Formation, sign: Sign) {
        let standing: Vec<WorkId> = match formation {
            Formation::Incomplete => return,
            Formation::Together { members, .. } => vec![members[0]],
            Formation::Singly => self.gangs.all[key]
                .waiting
                .iter()
                .map(|(.., id)| *id)
                .collect(),
        };
        for id in standing {
            match formation {
                Formation::Together { bundle, .. } => {
                    self.enter_in_group(id, bundle.clone(), false, sign)
                }
                _ => self.enter_alone(id, sign),
            }
            self.drop_keep(id);
            self.refile(self.works[&id].app);
        }
    }
}
