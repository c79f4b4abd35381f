//! Walks down the tree in fair order, which change nothing.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{ClassKey, Level, LineId, Tree};
use crate::{
    nodes::PartitionId,
    resources::Amounts,
    scheduler::{
        policy::order::covers,
        state::{QueueId, State},
    },
};

/// One step of a walk: what is active there, and the guarantee that a class must have a part in, if
/// any.
#[derive(Clone, Copy)]
struct Step<'a> {
    active: &'a BTreeSet<ClassKey>,
    guarantee: Option<&'a Amounts>,
}

type Path<'a> = SmallVec<Step<'a>, 8>;

impl Tree {
    /// The first line, in fair order, whose class is active all the way up.
    pub fn next_line(&self, state: &State, partition: PartitionId) -> Option<LineId> {
        let root = state.usages().root();
        let active = &self.level(root, partition)?.active;
        if active.is_empty() {
            return None;
        }
        self.descend(state, root, partition, active)
    }

    /// The first line under `queue` of a class that is inadmissible there.
    pub fn first_line_of(
        &self,
        state: &State,
        queue: QueueId,
        partition: PartitionId,
        class: ClassKey,
    ) -> Option<LineId> {
        self.descend(state, queue, partition, &BTreeSet::from([class]))
    }

    /// The class of the first line, in fair order, that is active below root and that `wanted`
    /// picks.
    pub fn search(
        &self,
        state: &State,
        partition: PartitionId,
        wanted: &impl Fn(ClassKey) -> bool,
    ) -> Option<ClassKey> {
        let root = state.usages().root();
        self.search_under(state, root, partition, wanted, &mut Path::new())
    }

    /// The first line under `queue`, in fair order, that has one of `classes`.
    fn descend(
        &self,
        state: &State,
        mut queue: QueueId,
        partition: PartitionId,
        classes: &BTreeSet<ClassKey>,
    ) -> Option<LineId> {
        let mut path: Path = SmallVec::from([Step {
            active: classes,
            guarantee: None,
        }]);
        loop {
            let level = self.level(queue, partition)?;
            let mut lines = level.lines.values();
            if let Some((line, _)) = lines.find(|(_, class)| self.passes(*class, &path)) {
                return Some(*line);
            }
            (queue, _) = self.children(state, level, partition).find(|(_, step)| {
                path.push(*step);
                let is_viable = self.any_passes(&path);
                if !is_viable {
                    path.pop();
                }
                is_viable
            })?;
        }
    }

    fn search_under<'a>(
        &'a self,
        state: &'a State,
        queue: QueueId,
        partition: PartitionId,
        wanted: &impl Fn(ClassKey) -> bool,
        path: &mut Path<'a>,
    ) -> Option<ClassKey> {
        let level = self.level(queue, partition)?;
        let mut own = level.lines.values().map(|(_, class)| *class);
        if let Some(class) = own.find(|class| wanted(*class) && self.passes(*class, path)) {
            return Some(class);
        }
        for (child, step) in self.children(state, level, partition) {
            path.push(step);
            let found = self.search_under(state, child, partition, wanted, path);
            path.pop();
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// In the order in which they are served.
    fn children<'a>(
        &'a self,
        state: &'a State,
        level: &'a Level,
        partition: PartitionId,
    ) -> impl Iterator<Item = (QueueId, Step<'a>)> {
        level.children.iter().map(move |(need, &child)| {
            let step = Step {
                active: &self.levels[child][partition].active,
                guarantee: (!need.unguaranteed)
                    .then(|| &state.usages().of(child, partition).guarantee),
            };
            (child, step)
        })
    }

    /// Only the classes of the step that has the fewest need to be tried.
    fn any_passes(&self, path: &[Step]) -> bool {
        let steps = path.iter().map(|step| step.active);
        let fewest = steps.min_by_key(|active| active.len());
        let mut classes = fewest.into_iter().flatten();
        classes.any(|class| self.passes(*class, path))
    }

    fn passes(&self, class: ClassKey, path: &[Step]) -> bool {
        if !path.iter().all(|step| step.active.contains(&class)) {
            return false;
        }
        let charge = &self.class(class.class).charge;
        let mut guarantees = path.iter().filter_map(|step| step.guarantee);
        guarantees.all(|guarantee| covers(guarantee, charge))
    }
}
