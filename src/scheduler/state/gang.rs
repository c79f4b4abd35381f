//! Gangs. Until enough members wait, the gang asks for nothing; then it asks for all of them
//! together. Once some run, later members are replacements or extras, and go one by one.

use std::collections::BTreeSet;

use super::{Pod, PodId, PodSet, PodSets, PodState, Shape, Sign, Tenancy, Turn};
use crate::{Map, Name, time::Time};

/// The user and queue are part of it, so that nobody can join or spoil another's gang.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct GangKey {
    namespace: Name,
    name: Name,
    user: Name,
    queue: Name,
}

#[derive(Default)]
pub struct Gang {
    /// Members that are admitted and not on their way out.
    pub running: BTreeSet<PodId>,
    /// How many members wait in line, and how many are held out of it.
    pub waiting: usize,
    pub held: usize,
    /// Enough members have been on nodes at once for it to work.
    pub assembled: bool,
    /// When a member was last bound.
    pub last_bound: Option<Time>,
    pub(super) members: usize,
    bound: usize,
    by_shape: Map<Shape, BTreeSet<Member>>,
    /// A member has ended by itself, so the few that are left over have no whole gang to wait for.
    outlived: bool,
    started: bool,
}

/// A member that waits in line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub turn: Turn,
    pub pod: PodId,
    pub gang_size: usize,
}

impl GangKey {
    pub fn of(namespace: &str, tenancy: &Tenancy) -> Option<GangKey> {
        Some(GangKey {
            name: tenancy.gang.as_ref()?.name.clone(),
            namespace: namespace.into(),
            user: tenancy.who.user.clone(),
            queue: tenancy.queue.clone(),
        })
    }
}

impl Gang {
    /// Whether its waiting members go one by one.
    pub fn has_started(&self) -> bool {
        self.started
    }

    /// The first waiting member, whose word on the gang's size counts.
    pub fn first(&self) -> Option<Member> {
        let firsts = self.by_shape.values().filter_map(BTreeSet::first);
        firsts.min().copied()
    }

    /// The first waiting member of each shape, in turn.
    pub fn firsts(&self) -> Vec<(Member, &Shape)> {
        let sets = self.by_shape.iter();
        let firsts = sets.filter_map(|(shape, members)| Some((*members.first()?, shape)));
        let mut firsts: Vec<_> = firsts.collect();
        firsts.sort_unstable_by_key(|(member, _)| *member);
        firsts
    }

    /// The first `count` waiting members, as pod sets in turn.
    pub fn first_pod_sets(&self, count: usize) -> PodSets {
        let last = self.member_at(count);
        let sets = self.firsts().into_iter().map(|(_, shape)| {
            let members = &self.by_shape[shape];
            let count = match last {
                Some(last) => members.range(..=last).count(),
                None => members.len().min(count),
            };
            let shape = shape.clone();
            PodSet { shape, count }
        });
        sets.filter(|set| set.count > 0).collect()
    }

    pub(super) fn waiting_pods(&self) -> impl Iterator<Item = PodId> {
        self.by_shape.values().flatten().map(|member| member.pod)
    }

    pub(super) fn waiting_with(&self, shape: &Shape) -> impl Iterator<Item = PodId> {
        let members = self.by_shape.get(shape).into_iter().flatten();
        members.map(|member| member.pod)
    }

    pub(super) fn enter(&mut self, id: PodId, pod: &Pod, sign: Sign) {
        match pod.state {
            PodState::Held(_) => sign.count(&mut self.held),
            PodState::Waiting => {
                let member = Member {
                    turn: pod.turn(),
                    pod: id,
                    gang_size: pod.gang_size(),
                };
                sign.count(&mut self.waiting);
                sign.enter_under(&mut self.by_shape, &pod.shape, member);
            }
            _ if pod.is_terminating() => {}
            PodState::Bound(_) => {
                sign.enter(&mut self.running, id);
                sign.count(&mut self.bound);
            }
            _ => sign.enter(&mut self.running, id),
        }
    }

    /// Draws the conclusions from a change to a member, which may have `ended`. Returns whether the
    /// gang has started or stopped by that.
    pub(super) fn review(&mut self, pod: &Pod, ended: bool) -> bool {
        if pod.is_terminating() {
            self.outlived = false;
        } else if ended && matches!(pod.state, PodState::Bound(_)) {
            self.outlived = true;
        }
        self.assembled =
            !self.running.is_empty() && (self.assembled || self.bound >= pod.gang_size());
        let is_whole = |first: Member| self.waiting >= first.gang_size;
        if self.outlived && self.running.is_empty() && self.first().is_none_or(is_whole) {
            self.outlived = false;
        }
        let started = !self.running.is_empty() || self.outlived;
        std::mem::replace(&mut self.started, started) != started
    }

    /// The last of the first `count` waiting members, where that decides how many of each shape are
    /// among them.
    fn member_at(&self, count: usize) -> Option<Member> {
        if self.by_shape.len() == 1 || self.waiting <= count {
            return None;
        }
        let mut all: Vec<_> = self.by_shape.values().flatten().copied().collect();
        Some(*all.select_nth_unstable(count.checked_sub(1)?).1)
    }
}
