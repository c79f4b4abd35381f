//! The queue tree under construction. It knows each queue by YARN's path and gives it one that
//! Kubernetes can hold.

use super::{Error, NoteKind, Notes};
use crate::{
    Map, Set,
    api::{
        Queue, QueueSpec,
        queue::{Access, Cluster},
    },
    queues::{MAX_QUEUES, path},
};

pub(super) const ROOT: usize = 0;

pub(super) struct Draft {
    /// Parents first.
    pub queues: Vec<Drafted>,
    pub cluster: Cluster,
    by_yarn_path: Map<String, usize>,
    by_leaf_name: Map<String, Vec<usize>>,
}

pub(super) struct Drafted {
    pub yarn_path: String,
    pub path: String,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub spec: QueueSpec,
}

impl Draft {
    pub fn new() -> Self {
        Draft {
            queues: Vec::new(),
            cluster: Cluster::default(),
            by_yarn_path: Map::default(),
            by_leaf_name: Map::default(),
        }
    }

    pub fn add_root(&mut self) {
        self.push(
            path::ROOT.into(),
            path::ROOT.into(),
            None,
            QueueSpec::default(),
        );
    }

    /// Adds all of a queue's children at once, since each one's name depends on the others'.
    pub fn add_children(&mut self, parent: usize, names: &[&str]) -> Result<Vec<usize>, String> {
        let mut taken: Set<String> = names
            .iter()
            .filter(|name| path::is_legal(name))
            .map(|name| (*name).into())
            .collect();
        let mut rivals: Map<String, usize> = Map::default();
        for name in names {
            *rivals.entry(path::plain(name)).or_default() += 1;
        }
        let mut added = Vec::new();
        for name in names {
            let mut level = match path::plain(name) {
                _ if path::is_legal(name) => (*name).into(),
                plain if rivals[&plain] == 1 => plain,
                _ => path::segment(name).into(),
            };
            while level != *name && !taken.insert(level.clone()) {
                level = path::segment(&format!("{level}_")).into();
            }
            let above = &self.queues[parent];
            let yarn_path = format!("{}.{name}", above.yarn_path);
            let path = format!("{}.{level}", above.path);
            if name.is_empty() || name.contains('.') || self.by_yarn_path.contains_key(&yarn_path) {
                return Err(format!(
                    "the queue name {name:?} is empty, has a dot or is listed twice"
                ));
            }
            if !path::is_valid(&path) || self.queues.len() >= MAX_QUEUES {
                return Err(format!(
                    "{yarn_path} is past the limit of {} levels, 253 characters or {MAX_QUEUES} queues",
                    path::MAX_DEPTH
                ));
            }
            let spec = QueueSpec {
                aliases: Vec::from_iter((level != *name).then(|| (*name).into())),
                ..QueueSpec::default()
            };
            added.push(self.push(yarn_path, path, Some(parent), spec));
        }
        self.queues[parent].children.extend(&added);
        Ok(added)
    }

    /// By YARN's path, that path without `root.`, or an unambiguous last level followed by any more
    /// levels.
    pub fn find(&self, name: &str) -> Option<usize> {
        let by_path = |path: &str| self.by_yarn_path.get(path).copied();
        by_path(name)
            .or_else(|| by_path(&format!("root.{name}")))
            .or_else(|| {
                let first = name.split('.').next()?;
                let [only] = self.by_leaf_name.get(first)?[..] else {
                    return None;
                };
                by_path(&format!(
                    "{}{}",
                    self.queues[only].yarn_path,
                    &name[first.len()..]
                ))
            })
    }

    /// Carries over what YARN's default of an open root means, and says so where it makes other
    /// lists void.
    pub fn settle_access(&mut self, enforced: Option<bool>, notes: &mut Notes) {
        let everyone = || Access {
            users: vec!["*".into()],
            ..Access::default()
        };
        let restricts =
            |list: &Option<Access>| list.as_ref().is_some_and(|list| *list != everyone());
        let mut open_above = vec![None; self.queues.len()];
        for (index, queue) in self.queues.iter().enumerate() {
            let settings = &queue.spec.settings;
            let opens = |list: &Option<Access>| {
                list.as_ref()
                    .map_or(index == ROOT, |list| *list == everyone())
            };
            let inherited = queue.parent.and_then(|parent| open_above[parent]);
            open_above[index] = inherited.or((opens(&settings.submit)
                || opens(&settings.administer)
                || enforced == Some(false))
            .then_some(index));
            if let Some(open) = open_above[index].filter(|_| restricts(&settings.submit)) {
                let why = match enforced {
                    Some(false) => "yarn.acl.enable is false".into(),
                    _ => format!(
                        "everyone may submit to or administer {}",
                        self.queues[open].yarn_path
                    ),
                };
                let text = format!(
                    "its submit list restricts nothing, since {why}. That is kept; to enforce the list, take \"*\" out of {}",
                    self.queues[open].path
                );
                notes.add(NoteKind::Warning, &queue.yarn_path, text);
            }
        }
        let any_list = self.queues.iter().any(|queue| {
            restricts(&queue.spec.settings.submit) || restricts(&queue.spec.settings.administer)
        });
        let root = &mut self.queues[ROOT].spec.settings;
        if any_list && open_above[ROOT].is_some() {
            root.submit
                .get_or_insert_default()
                .users
                .retain(|user| user != "*");
            root.submit
                .get_or_insert_default()
                .users
                .insert(0, "*".into());
        }
        if any_list {
            notes.add(NoteKind::ToDo, "access lists", "check that the user and group names are the ones that Kubernetes authenticates (`kubectl auth whoami`)");
        }
        if any_list && enforced.is_none() {
            notes.add(
                NoteKind::Warning,
                "yarn.acl.enable",
                "it is not in these files; the lists are imported as if it were true",
            );
        }
    }

    pub fn finish(mut self, notes: &mut Notes) -> Result<Vec<Queue>, Error> {
        let Some(root) = self.queues.first_mut() else {
            return Ok(Vec::new());
        };
        for name in self.cluster.partitions.keys() {
            let text = format!(
                "label its nodes: kubectl label node NODE yarnq.io/partition={name}. If it was not exclusive, set exclusive: false in root"
            );
            notes.add(NoteKind::ToDo, format!("partition {name}"), text);
        }
        root.spec.cluster = Some(self.cluster).filter(|cluster| *cluster != Cluster::default());
        notes.add(
            NoteKind::ToDo,
            "namespaces",
            "label those whose pods must go through queues: kubectl label namespace NAME yarnq.io/managed=true",
        );
        self.queues
            .sort_by(|a, b| a.path.split('.').cmp(b.path.split('.')));
        let checked = self
            .queues
            .into_iter()
            .map(|queue| match queue.spec.to_core(&queue.path) {
                Ok(_) => Ok(Queue::new(&queue.path, queue.spec)),
                Err(error) => Err(Error::Invalid(
                    format!("queue {}", queue.yarn_path),
                    error.to_string(),
                )),
            });
        checked.collect()
    }

    fn push(
        &mut self,
        yarn_path: String,
        path: String,
        parent: Option<usize>,
        spec: QueueSpec,
    ) -> usize {
        let index = self.queues.len();
        self.by_leaf_name
            .entry(path::leaf(&yarn_path).into())
            .or_default()
            .push(index);
        self.by_yarn_path.insert(yarn_path.clone(), index);
        self.queues.push(Drafted {
            yarn_path,
            path,
            parent,
            children: Vec::new(),
            spec,
        });
        index
    }
}
