//! Each application's like workloads. Only the first of a group stands in a line.

use std::collections::hash_map::Entry;

use smallvec::SmallVec;

use super::lines::{Head, LineId, Lines};
use crate::{
    Map,
    scheduler::{
        policy::{Traits, order::Rank},
        state::{App, AppId, Pending, PodSets, Sign, SortedDeque, State, Turn, WorkloadId},
    },
};

#[derive(Default)]
pub(super) struct Groups {
    by_app: Map<AppId, Vec<Group>>,
    /// What each workload is entered with, so that it can be taken out when the state no longer has
    /// it.
    entered: Map<WorkloadId, SmallVec<Pending, 1>>,
}

struct Group {
    pod_sets: PodSets,
    driver: bool,
    completes_gang: bool,
    waiting: SortedDeque<(Turn, WorkloadId)>,
    filed: Option<Filed>,
}

#[derive(PartialEq)]
struct Filed {
    line: LineId,
    rank: Rank,
    workload: WorkloadId,
}

impl Group {
    fn is_for(&self, pending: &Pending) -> bool {
        self.pod_sets == pending.pod_sets
            && self.driver == pending.driver
            && self.completes_gang == pending.completes_gang
    }

    /// Where its first workload should stand, if in any line.
    fn place_in_line(&self, state: &State, lines: &mut Lines, app: &App) -> Option<Filed> {
        if app.awaits_driver() && !self.driver {
            return None;
        }
        let &(turn, workload) = self.waiting.first()?;
        let traits = Traits::new(app, self.driver, self.completes_gang);
        Some(Filed {
            line: lines.line_for(state, app, &self.pod_sets, traits, self.line()),
            rank: Rank::new(state, app, self.driver, turn),
            workload,
        })
    }

    fn line(&self) -> Option<LineId> {
        self.filed.as_ref().map(|filed| filed.line)
    }
}

impl Groups {
    pub fn set_pending(
        &mut self,
        state: &State,
        lines: &mut Lines,
        workload: WorkloadId,
        pending: &SmallVec<Pending, 1>,
    ) {
        let before = match self.entered.entry(workload) {
            Entry::Occupied(entered) if entered.get() == pending => return,
            Entry::Occupied(entered) if pending.is_empty() => entered.remove(),
            Entry::Occupied(mut entered) => entered.insert(pending.clone()),
            Entry::Vacant(_) if pending.is_empty() => return,
            Entry::Vacant(vacant) => {
                vacant.insert(pending.clone());
                SmallVec::new()
            }
        };
        // The old leaves its line before the new comes, since both may have the very same rank.
        for (entries, sign) in [(&before, Sign::Minus), (pending, Sign::Plus)] {
            for each in entries {
                self.enter(workload, each, sign);
                self.refile(state, lines, each.app);
            }
        }
    }

    pub fn refile(&mut self, state: &State, lines: &mut Lines, id: AppId) {
        let Entry::Occupied(mut groups) = self.by_app.entry(id) else {
            return;
        };
        let app = state.app(id);
        groups.get_mut().retain_mut(|group| {
            let wanted = app.and_then(|app| group.place_in_line(state, lines, app));
            if wanted != group.filed {
                let from = group.filed.as_ref().map(|filed| (filed.line, &filed.rank));
                let to = wanted.as_ref().map(|filed| {
                    let head = Head {
                        app: id,
                        workload: filed.workload,
                    };
                    (filed.line, filed.rank.clone(), head)
                });
                lines.move_head(state, from, to);
                group.filed = wanted;
            }
            !group.waiting.is_empty()
        });
        if groups.get().is_empty() {
            groups.remove();
        }
    }

    /// The line in which the workload waits for these pod sets.
    pub fn find(&self, workload: WorkloadId, pod_sets: &PodSets) -> Option<(LineId, &Pending)> {
        let entered = self.entered.get(&workload)?;
        let pending = entered.iter().find(|each| each.pod_sets == *pod_sets)?;
        let groups = self.by_app.get(&pending.app)?;
        let group = groups.iter().find(|group| group.is_for(pending))?;
        Some((group.line()?, pending))
    }

    /// The application's workloads that wait in this line.
    pub fn filed_in(&self, app: AppId, line: LineId) -> impl Iterator<Item = (Turn, WorkloadId)> {
        let groups = self.by_app.get(&app).into_iter().flatten();
        let in_line = groups.filter(move |group| group.line() == Some(line));
        in_line.flat_map(|group| group.waiting.iter().copied())
    }

    fn enter(&mut self, workload: WorkloadId, pending: &Pending, sign: Sign) {
        let groups = self.by_app.entry(pending.app);
        let groups = groups.or_insert_with(|| Vec::with_capacity(1));
        let known = groups.iter().position(|group| group.is_for(pending));
        let index = known.unwrap_or_else(|| {
            groups.push(Group {
                pod_sets: pending.pod_sets.clone(),
                driver: pending.driver,
                completes_gang: pending.completes_gang,
                waiting: SortedDeque::default(),
                filed: None,
            });
            groups.len() - 1
        });
        groups[index].waiting.enter((pending.turn, workload), sign);
    }
}
