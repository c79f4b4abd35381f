//! Releases that are decided and charged, but that the watch has yet to show.

use super::{Cause, Reason, Release, Scheduler, Stage, Work, WorkId, WorkSpec};

/// Whether a release that was decided earlier should still be written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlook {
    Stands,
    /// The pod has changed or gone, so the patch could not apply.
    Moot,
    /// It would take its queue past a ceiling that has fallen since.
    Overdrawn,
}

impl Scheduler {
    /// Ask before each attempt to write `release`.
    pub fn outlook(&self, release: &Release) -> Outlook {
        match self.awaiting(release) {
            None => Outlook::Moot,
            Some(work) if self.overdraws(work) => Outlook::Overdrawn,
            Some(_) => Outlook::Stands,
        }
    }

    /// Puts the pod back in line. Only for a release of which no write can still land.
    pub fn take_back(&mut self, release: &Release) {
        if self.awaiting(release).is_some() {
            self.restage(release.pod.id, Stage::Waiting);
        }
    }

    /// Takes back a release that was refused for good. The pod waits until it is next updated.
    pub fn hold_back(&mut self, release: &Release, reason: Reason) {
        if self.awaiting(release).is_some() {
            self.restage(release.pod.id, Stage::Held(Box::new(reason)));
        }
    }

    /// Lets a pod that was held back try again.
    pub fn retry(&mut self, id: WorkId) {
        if self.work(id).is_some_and(is_held_back) {
            self.restage(id, Stage::Waiting);
        }
    }

    pub(super) fn take_all_back(&mut self) {
        let unconfirmed = self
            .works()
            .filter(|work| work.assumed.is_some() || is_held_back(work));
        for id in unconfirmed.map(|work| work.spec.id).collect::<Vec<_>>() {
            self.restage(id, Stage::Waiting);
        }
    }

    fn awaiting(&self, release: &Release) -> Option<&Work> {
        let same = |assumed: &Release| assumed.revision == release.revision;
        self.work(release.pod.id)
            .filter(|work| work.assumed.as_deref().is_some_and(same))
    }

    /// Half of a gang is worse than all of it, and a slot's room was granted before, so those are let through.
    fn overdraws(&self, work: &Work) -> bool {
        let alone = work
            .spec
            .tenancy()
            .is_some_and(|tenancy| tenancy.gang.is_none() && tenancy.ask.is_none());
        let (Some(app), Some(holding), true) = (work.app, work.holding, alone) else {
            return false;
        };
        self.ledger[self.apps[app].account]
            .lineage
            .iter()
            .any(|&account| {
                let used = &self.ledger.book(account, holding.partition).usage.used;
                work.charge().iter().any(|(resource, amount)| {
                    let (used, first) = (used.get(resource), used.get(resource) == amount);
                    self.limit_for(account, holding.partition, resource, || first)
                        .is_some_and(|limit| used > limit)
                })
            })
    }

    fn restage(&mut self, id: WorkId, stage: Stage) {
        if let Some(work) = self.extract(id) {
            self.insert(WorkSpec { stage, ..work.spec }, work.marks);
        }
    }
}

fn is_held_back(work: &Work) -> bool {
    matches!(&work.spec.stage, Stage::Held(why) if why.cause == Cause::ReleaseFailed)
}
