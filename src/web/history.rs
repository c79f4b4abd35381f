//! Each queue's recent use, for the plot. Only changes are kept, so an idle queue costs one entry.

use std::{collections::VecDeque, time::Duration};

use crate::{
    Map, Name,
    resources::{Amounts, Resource},
    scheduler::Scheduler,
    time::Time,
};

pub(super) const INTERVAL: Duration = Duration::from_secs(3);
pub(super) const WINDOW: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct History(Map<Name, VecDeque<(Time, Amounts)>>);

impl History {
    pub fn sample(&mut self, core: &Scheduler) {
        let mut before = std::mem::take(&mut self.0);
        for (_, usage) in core.usages().iter() {
            let queue = &usage.queue;
            let mut samples = before.remove(&queue.path).unwrap_or_default();
            let used = core.usages().used_in(&queue.path);
            if samples.back().is_none_or(|(_, last)| *last != used) {
                samples.push_back((core.now(), used));
            }
            while samples
                .get(1)
                .is_some_and(|(next, _)| *next + WINDOW < core.now())
            {
                samples.pop_front();
            }
            self.0.insert(queue.path.clone(), samples);
        }
    }

    /// Oldest first.
    pub fn of<'a>(
        &'a self,
        queue: &str,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (Time, u64)> + use<'a> {
        self.0
            .get(queue)
            .into_iter()
            .flatten()
            .map(|(time, used)| (*time, used.get(resource)))
    }
}
