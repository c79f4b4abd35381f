//! Which queue a submission goes to: by name, by rule or by default.

use std::sync::Arc;

use super::{Identity, Queue, Standing, Tree, access::listed, path};
use crate::{Name, nodes::Labels};

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub matcher: Matcher,
    /// A queue, possibly with variables. Without one the rule never finds a queue.
    pub target: Option<String>,
    /// Whether the rule applies even when the submission names a queue.
    pub overrides: bool,
    /// Whether to refuse, rather than try the next rule, when there is no queue that the user may
    /// use.
    pub rejects: bool,
    /// Whether a queue that has yet to be auto-created will do.
    pub creates: bool,
}

/// Every list that is not empty must match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matcher {
    pub users: Vec<Name>,
    pub groups: Vec<Name>,
    pub namespaces: Vec<Name>,
    pub service_accounts: Vec<Name>,
    pub apps: Vec<Name>,
    pub labels: Labels,
}

pub struct Submission<'a> {
    pub named: Option<&'a str>,
    pub who: &'a Identity,
    pub namespace: &'a str,
    pub namespace_default: Option<&'a str>,
    pub service_account: &'a str,
    pub app: &'a str,
    pub labels: &'a Labels,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PlacementError {
    #[error("there is no queue {0:?}. `kubectl get queues` lists them.")]
    Unknown(String),
    #[error("{0:?} could mean {all}. Use the full path.", all = .1.join(" or "))]
    Ambiguous(String, Vec<Name>),
    #[error("no queue is named, and there is no root.default. Add the label yarnq.io/queue.")]
    NoDefault,
    #[error(
        "placement rule {0} (spec.cluster.placementRules of root) finds no queue that {1:?} may use."
    )]
    Rejected(usize, Name),
}

impl Tree {
    pub fn place(&self, submission: &Submission) -> Result<Arc<Queue>, PlacementError> {
        for (index, rule) in self.cluster.rules.iter().enumerate() {
            if (submission.named.is_some() && !rule.overrides) || !rule.matcher.matches(submission)
            {
                continue;
            }
            let targets = rule
                .target
                .iter()
                .flat_map(|target| self.expand(target, submission));
            let mut found = targets
                .filter_map(|target| self.resolve(&target).ok())
                .filter(|queue| rule.creates || queue.is_declared());
            match found.find(|queue| {
                queue.is_leaf() && queue.may_submit(submission.who, submission.namespace)
            }) {
                Some(queue) => return Ok(queue),
                None if rule.rejects => {
                    return Err(PlacementError::Rejected(
                        index + 1,
                        submission.who.user.clone(),
                    ));
                }
                None => {}
            }
        }
        match submission.named.or(submission.namespace_default) {
            Some(name) => self.resolve(name),
            None => self.default_queue().ok_or(PlacementError::NoDefault),
        }
    }

    /// Finds a queue by path, by path without `root.`, or by an unambiguous leaf name or alias.
    pub fn resolve(&self, name: &str) -> Result<Arc<Queue>, PlacementError> {
        let full = if path::is_within(name, path::ROOT) {
            name.to_owned()
        } else {
            format!("root.{name}")
        };
        let by_path = self
            .declared(&full)
            .cloned()
            .or_else(|| self.descend(&full));
        match (by_path, self.answering_to(name)) {
            (Some(queue), _) if queue.is_declared() => Ok(queue),
            (_, [only]) => Ok(self.queue(only)),
            (_, several @ [_, _, ..]) => {
                Err(PlacementError::Ambiguous(name.into(), several.to_vec()))
            }
            (queue, []) => queue.ok_or_else(|| PlacementError::Unknown(name.into())),
        }
    }

    /// Follows a path whose levels may be aliases, and whose last level may have yet to be created.
    fn descend(&self, full: &str) -> Option<Arc<Queue>> {
        full.split('.')
            .skip(1)
            .try_fold(self.root.clone(), |parent, level| {
                let by_alias = self
                    .answering_to(level)
                    .iter()
                    .find(|other| path::parent(other) == Some(&parent.path));
                let child = by_alias
                    .cloned()
                    .unwrap_or_else(|| format!("{}.{}", parent.path, path::segment(level)).into());
                Some(self.queue(&child)).filter(|queue| queue.standing != Standing::Missing)
            })
    }

    fn default_queue(&self) -> Option<Arc<Queue>> {
        self.declared(path::DEFAULT)
            .or(self.iter().nth(1).is_none().then_some(&self.root))
            .cloned()
    }

    /// The queue names that `target` stands for: one, or one per group if it mentions `{group}`.
    fn expand(&self, target: &str, submission: &Submission) -> Vec<String> {
        let default = submission
            .namespace_default
            .map(Name::from)
            .or_else(|| Some(self.default_queue()?.path.clone()));
        let expand_with = |group: Option<&str>| {
            let mut parts = target.split('{');
            parts.next().map(str::to_owned).and_then(|start| {
                parts.try_fold(start, |done, part| {
                    let (variable, rest) = part.split_once('}')?;
                    let value = match variable {
                        "specified" => return Some(done + submission.named? + rest),
                        "default" => return Some(done + default.as_ref()? + rest),
                        "user" => &submission.who.user,
                        "group" => group?,
                        "namespace" => submission.namespace,
                        "serviceAccount" => submission.service_account,
                        "app" => submission.app,
                        _ => submission.labels.get(variable.strip_prefix("label:")?)?,
                    };
                    // A value is one level of the path, whatever it holds.
                    let level = if value.contains('.') {
                        path::segment(value)
                    } else {
                        value.into()
                    };
                    Some(done + &level + rest)
                })
            })
        };
        if !target.contains("{group}") {
            return expand_with(None).into_iter().collect();
        }
        let groups = submission
            .who
            .groups
            .iter()
            .filter(|group| !group.starts_with("system:"));
        groups
            .filter_map(|group| expand_with(Some(group)))
            .collect()
    }
}

/// Finds a variable that a rule's target cannot have.
pub fn check_target(target: &str) -> Result<(), String> {
    const VARIABLES: [&str; 7] = [
        "user",
        "group",
        "namespace",
        "serviceAccount",
        "app",
        "specified",
        "default",
    ];
    for part in target.split('{').skip(1) {
        if !part
            .split_once('}')
            .is_some_and(|(name, _)| VARIABLES.contains(&name) || name.starts_with("label:"))
        {
            return Err(format!(
                "has a variable that is none of {}, label:KEY",
                VARIABLES.join(", ")
            ));
        }
    }
    Ok(())
}

impl Matcher {
    fn matches(&self, submission: &Submission) -> bool {
        let passes = |list: &[Name], name: &str| list.is_empty() || listed(list, name);
        passes(&self.users, &submission.who.user)
            && (self.groups.is_empty()
                || submission
                    .who
                    .groups
                    .iter()
                    .any(|group| listed(&self.groups, group)))
            && passes(&self.namespaces, submission.namespace)
            && passes(
                &self.service_accounts,
                &format!("{}/{}", submission.namespace, submission.service_account),
            )
            && (self.apps.is_empty() || self.apps.iter().any(|app| names_app(app, submission.app)))
            && self
                .labels
                .iter()
                .all(|(key, value)| submission.labels.get(key) == Some(value))
    }
}

/// Generated application names differ in their endings, so a pattern may end in `*`.
fn names_app(pattern: &str, app: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == app, |prefix| app.starts_with(prefix))
}
