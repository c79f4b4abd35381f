//! Recounts everything from the pods, so that tests can check the running totals.

use super::{
    Cause, Scheduler,
    ledger::{Sign, Usage},
};
use crate::{Map, resources::Amounts};

impl Scheduler {
    /// Fails with the first running total that differs from a recount.
    pub fn audit(&self) -> Result<(), String> {
        let mut books: Map<_, Usage> = Map::default();
        let mut users: Map<_, Usage> = Map::default();
        let mut pods: Map<_, (usize, usize)> = Map::default();
        let mut loads: Map<_, Amounts> = Map::default();
        for work in self.works() {
            if let Some(node) = work.node() {
                *loads.entry(node).or_default() += &work.size.demand.request;
            }
            let Some(app) = work.app.map(|app| &self.apps[app]) else {
                continue;
            };
            for account in self.ledger[app.account].lineage.iter().copied() {
                let (running, waiting) = pods.entry(account).or_default();
                *if work.is_waiting() { waiting } else { running } += usize::from(work.is_pod());
                work.holding.inspect(|holding| {
                    books
                        .entry((account, holding.partition))
                        .or_default()
                        .enter(work, Sign::Plus)
                });
            }
            work.holding.inspect(|holding| {
                users
                    .entry((app.account, holding.partition, app.user.clone()))
                    .or_default()
                    .enter(work, Sign::Plus);
            });
        }
        for (id, account) in &self.ledger.accounts {
            let apps = self
                .apps()
                .filter(|app| self.ledger[app.account].lineage.contains(&id));
            let mut sound = pods.remove(&id).unwrap_or_default()
                == (account.running_pods, account.waiting_pods)
                && (apps.fold((0, 0), |(all, running), app| {
                    (all + 1, running + usize::from(app.running > 0))
                })) == (account.apps, account.running_apps);
            for (partition, book) in account.books.iter().enumerate() {
                sound &= books.remove(&(id, partition)).unwrap_or_default() == book.usage;
                sound &= book.own_users.iter().all(|(user, usage)| {
                    users.remove(&(id, partition, user.clone())).as_ref() == Some(usage)
                });
            }
            if !sound {
                return Err(format!(
                    "the account of {} differs from a recount",
                    account.queue.path
                ));
            }
        }
        for (id, line) in &self.lines.all {
            let homes = line
                .homes
                .iter()
                .flatten()
                .map(|partition| self.ledger.book(line.key.account, *partition));
            if homes
                .zip(line.listed.iter().cycle())
                .any(|(book, place)| book.offers.lines.get(place) != Some(&id))
            {
                return Err("a line is missing from its queue".into());
            }
        }
        match self
            .nodes
            .iter()
            .find(|(id, node)| loads.remove(id).unwrap_or_default() != node.taken())
        {
            Some((_, node)) => Err(format!(
                "the load of node {:?} differs from a recount",
                node.spec.name
            )),
            None if users.is_empty() => Ok(()),
            None => Err("a user's account is missing".into()),
        }
    }

    /// A pod that could start now but has not, which a finished pass should never leave.
    pub fn overlooked(&self) -> Option<&super::Work> {
        let could_start = |work: &&super::Work| {
            self.explain(work.spec.id)
                .is_some_and(|why| why.reason.cause == Cause::Starting)
        };
        let first_in_line = self
            .lines
            .all
            .iter()
            .filter_map(|(_, line)| self.work(line.first()?));
        first_in_line
            .filter(|_| self.floating.is_empty())
            .find(could_start)
    }
}
