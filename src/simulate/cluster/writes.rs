//! The operator's part: carrying out what the core decides, each write late by as much as the
//! faults say.

use std::sync::Arc;

use super::{
    Cluster, Ending,
    faults::{delay, happens},
    store::Event,
};
use crate::scheduler::{
    Action, AskState, FullName, Grounds, Outlook, PodRef, PodVersion, Preference, Reason, Release,
    Stage,
};

pub(super) enum Write {
    Action(Action),
    AskStatus(FullName),
}

impl Cluster {
    /// Lets the core decide, and starts the writes.
    pub(super) fn decide(&mut self) {
        let decisions = self.core.advance(usize::MAX);
        self.core_deadline = decisions.next_deadline;
        let asks = self.store.asks.keys();
        let stale = asks.filter(|name| self.new_status(name).is_some());
        let statuses: Vec<_> = stale.cloned().map(Write::AskStatus).collect();
        let actions = decisions.actions.into_iter().map(Write::Action);
        for write in actions.chain(statuses) {
            let due = self.now + delay(self.faults.lag, &mut self.random);
            self.serial += 1;
            self.writes.insert((due, self.serial), write);
        }
    }

    pub(super) fn land_writes(&mut self) {
        while let Some(write) = self.writes.first_entry()
            && write.key().0 <= self.now
        {
            match write.remove() {
                Write::Action(action) => self.carry_out(action),
                Write::AskStatus(name) => self.write_status(&name),
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Nominate(nomination) => {
                let target = &nomination.target;
                if self.applies(target) && self.store.pods[&target.pod.uid].info.node().is_none() {
                    self.change_pod(target.pod.uid, |pod| pod.info.nominated = nomination.node);
                    self.agenda.retry_unschedulable();
                }
            }
            Action::Release(release) => match self.core.outlook(&release.target) {
                Outlook::Stands if self.applies(&release.target) => self.release(release),
                Outlook::Overdrawn => self.core.take_back(&release.target),
                Outlook::Stands | Outlook::Moot => {}
            },
            Action::Evict { victims, .. }
                if happens(self.faults.refused_evictions, &mut self.random) =>
            {
                for (index, victim) in victims.iter().enumerate() {
                    self.core.spare(victim.uid, index == 0);
                }
                self.core_deadline = Some(self.now);
            }
            Action::Evict {
                victims, grounds, ..
            } => {
                for victim in &victims {
                    self.note(victim, &grounds);
                    self.terminate(victim.uid, Ending::Evicted);
                }
            }
            Action::Delete { pod, grounds, .. } => {
                self.note(&pod, &grounds);
                self.terminate(pod.uid, Ending::Deleted);
            }
            Action::Report { pod, grounds } => self.note(&pod, &grounds),
        }
    }

    /// Whether the pod is still at the version that a write names.
    fn applies(&mut self, target: &PodVersion) -> bool {
        if happens(self.faults.conflicts, &mut self.random) {
            self.change_pod(target.pod.uid, |_| {});
        }
        let pod = self.store.pods.get(&target.pod.uid);
        pod.is_some_and(|pod| pod.info.revision == target.revision)
    }

    fn release(&mut self, release: Release) {
        self.change_pod(release.target.pod.uid, |pod| {
            if let Some(terms) = release.required {
                Arc::make_mut(&mut pod.info.demand).constraint.terms = terms;
            }
            if let Some(term) = release.preferred {
                Arc::make_mut(&mut pod.info.demand).preferences =
                    vec![Preference { weight: 100, term }];
            }
            pod.info.app_started = Some(release.app_started);
            pod.info.stage = Stage::Released {
                partition: Some(release.partition),
                unschedulable: false,
            };
        });
    }

    fn new_status(&self, name: &FullName) -> Option<AskState> {
        let stored = self.store.asks.get(name)?;
        let known = self.core.ask_named(&name.0, &name.1)?;
        let status = self.core.ask_state(known);
        (known.info.uid == stored.uid && status != stored.recorded).then_some(status)
    }

    fn write_status(&mut self, name: &FullName) {
        if let Some((status, ask)) = self.new_status(name).zip(self.store.asks.get_mut(name)) {
            ask.recorded = status;
            let event = Event::Ask(Box::new(ask.clone()));
            self.show(event);
        }
    }

    fn note(&mut self, pod: &PodRef, grounds: &Grounds) {
        self.events.push((pod.uid, Reason::from(grounds).cause));
    }
}
