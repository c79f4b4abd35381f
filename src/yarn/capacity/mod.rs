//! The CapacityScheduler's settings.

mod amounts;

use std::collections::BTreeSet;

use super::{
    Error, NoteKind, Notes,
    draft::{Draft, ROOT},
    mappings,
    properties::{Properties, Property},
    resource_types::Types,
    values::{self, scalar},
};
use crate::{
    api::queue::{Access, Apps, AutoCreate, Partition, Settings, State, Users},
    queues::{Ordering, Reclaim},
};

pub(super) const PREFIX: &str = "yarn.scheduler.capacity.";

struct Reader<'a> {
    properties: &'a Properties,
    types: &'a mut Types,
    notes: &'a mut Notes,
    /// Every node label that any queue names.
    labels: BTreeSet<String>,
}

/// Where a queue's keys are: under its path or, for a template, under the first of several prefixes
/// that has each.
struct Keys<'a> {
    properties: &'a Properties,
    prefixes: Vec<String>,
}

impl<'a> Keys<'a> {
    fn get(&self, key: &str) -> Option<&'a Property> {
        self.prefixes.iter().fold(None, |found, prefix| {
            found.or(self.properties.get(&format!("{PREFIX}{prefix}{key}")))
        })
    }

    fn number(&self, key: &str) -> Result<Option<f64>, Error> {
        self.get(key).map(Property::number).transpose()
    }

    fn whole(&self, key: &str) -> Result<Option<i64>, Error> {
        self.get(key).map(Property::whole).transpose()
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, Error> {
        self.get(key).map(Property::flag).transpose()
    }
}

/// What a queue takes from its parent in YARN, but not here.
#[derive(Clone, Default)]
struct Inherited {
    labels: BTreeSet<String>,
    by_priority: bool,
}

pub(super) fn read(
    properties: &Properties,
    types: &mut Types,
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<(), Error> {
    let mut reader = Reader {
        properties,
        types,
        notes,
        labels: BTreeSet::new(),
    };
    draft.add_root();
    let mut index = 0;
    while let Some(queue) = draft.queues.get(index) {
        let keys = reader.keys(&queue.yarn_path);
        reader.labels.extend(
            keys.get("accessible-node-labels")
                .iter()
                .flat_map(|labels| labels.list())
                .filter(|label| *label != "*")
                .map(String::from),
        );
        // Ambari writes a capacity of -1 for a label that does not exist.
        let shares = properties
            .under(&format!(
                "{PREFIX}{}.accessible-node-labels.",
                queue.yarn_path
            ))
            .filter(|(_, share)| share.text() != "-1");
        reader.labels.extend(
            shares
                .filter_map(|(key, _)| key.strip_suffix(".capacity"))
                .map(String::from),
        );
        if let Some(list) = keys.get("queues") {
            draft
                .add_children(index, &list.list().collect::<Vec<_>>())
                .map_err(|problem| list.invalid(problem))?;
        }
        index += 1;
    }
    let mut inherited = Vec::new();
    for index in 0..draft.queues.len() {
        let above = draft.queues[index].parent.map_or_else(
            || Inherited {
                labels: reader.labels.clone(),
                by_priority: false,
            },
            |parent: usize| Inherited::clone(&inherited[parent]),
        );
        inherited.push(reader.queue(draft, index, &above)?);
    }
    reader.globals(draft)?;
    super::shares::compare(properties, draft, reader.notes)?;
    draft.cluster.partitions = reader
        .labels
        .iter()
        .map(|label| (label.clone(), Partition::default()))
        .collect();
    mappings::read(properties, draft, reader.notes)
}

impl<'a> Reader<'a> {
    fn keys(&self, path: &str) -> Keys<'a> {
        Keys {
            properties: self.properties,
            prefixes: vec![if path.is_empty() {
                String::new()
            } else {
                format!("{path}.")
            }],
        }
    }

    fn queue(
        &mut self,
        draft: &mut Draft,
        index: usize,
        above: &Inherited,
    ) -> Result<Inherited, Error> {
        let queue = &mut draft.queues[index];
        let keys = self.keys(&queue.yarn_path);
        let mut own = Inherited {
            labels: self.accessible(&keys, &above.labels),
            by_priority: above.by_priority,
        };
        queue.spec.auto_create = self.auto_create(&queue.yarn_path, &own.labels)?;
        let is_leaf =
            index != ROOT && queue.children.is_empty() && queue.spec.auto_create.is_none();
        let mut settings = self.settings(&keys, is_leaf, &own.labels, "0%")?;
        if let Some(policy) = keys.get("ordering-policy") {
            match (policy.text(), is_leaf) {
                ("utilization" | "priority-utilization", false) => own.by_priority = policy.text() != "utilization",
                ("fifo" | "fair", true) => {}
                (_, false) => self.notes.add(NoteKind::Dropped, policy, "a parent's policy is utilization or priority-utilization; its children go by use of their guarantees"),
                (_, true) => self.notes.add(NoteKind::Dropped, policy, "a leaf's ordering is Fifo or Fair, and this one is now Fifo"),
            }
        }
        if let Some(priority) = keys
            .get("priority")
            .filter(|priority| priority.text() != "0")
        {
            if above.by_priority {
                settings.priority = priority.whole()?.try_into().ok();
            } else {
                self.notes.add(
                    NoteKind::Dropped,
                    priority,
                    "YARN ignored it too, since the parent's ordering-policy is not priority-utilization",
                );
            }
        }
        if index == ROOT {
            (settings.capacities, settings.partitions) = Default::default();
        }
        queue.spec.settings = settings;
        Ok(own)
    }

    fn accessible(&self, keys: &Keys, inherited: &BTreeSet<String>) -> BTreeSet<String> {
        match keys.get("accessible-node-labels") {
            None => inherited.clone(),
            Some(labels) if labels.list().any(|label| label == "*") => self.labels.clone(),
            Some(labels) => labels.list().map(String::from).collect(),
        }
    }

    /// All that a queue and a template can both say. `unstated` is the capacity of one that gives
    /// none.
    fn settings(
        &mut self,
        keys: &Keys<'a>,
        is_leaf: bool,
        labels: &BTreeSet<String>,
        unstated: &str,
    ) -> Result<Settings, Error> {
        let mut settings = Settings {
            capacities: self.capacities(keys, "", unstated)?,
            max_allocation: self.max_allocation(keys)?,
            ..Settings::default()
        };
        for label in self.labels.clone() {
            let prefix = format!("accessible-node-labels.{label}.");
            let stated = keys.get(&format!("{prefix}capacity"));
            // A parent that lists a partition opens it to all below, so one with nothing there is
            // left to pass it down.
            let limited = keys.get(&format!("{prefix}maximum-capacity")).is_some();
            if labels.contains(&label) && (is_leaf || stated.is_some() || limited) {
                let capacities = self.capacities(keys, &prefix, "0%")?;
                settings.partitions.insert(label, capacities);
            } else if let Some(stated) = stated.filter(|stated| stated.text() != "0") {
                self.notes.add(
                    NoteKind::Dropped,
                    stated,
                    format!("the queue's accessible-node-labels do not include {label}"),
                );
            }
        }
        settings.default_partition = keys
            .get("default-node-label-expression")
            .map(|label| label.text().to_owned());
        if let Some(state) = keys.get("state") {
            settings.state = match state.text().to_uppercase().as_str() {
                "RUNNING" => None,
                "STOPPED" => Some(State::Stopped),
                _ => return Err(state.invalid("is neither RUNNING nor STOPPED")),
            };
        }
        settings.ordering = keys
            .get("ordering-policy")
            .filter(|policy| is_leaf && policy.text() == "fair")
            .map(|_| Ordering::Fair);
        (settings.submit, settings.administer) = (
            self.access(keys.get("acl_submit_applications")),
            self.access(keys.get("acl_administer_queue")),
        );
        if let Some(disabled) = keys.flag("disable_preemption")? {
            settings.preemption.get_or_insert_default().preemptible = Some(!disabled);
        }
        let mut users = Users::default();
        let own = keys.whole("max-parallel-apps")?;
        let max_running = own.or(self.keys("").whole("max-parallel-apps")?);
        let mut apps = Apps {
            max_running: max_running.and_then(values::limit),
            ..Apps::default()
        };
        apps.max_lifetime = keys
            .whole("maximum-application-lifetime")?
            .filter(|seconds| *seconds >= 0)
            .map(|seconds| values::milliseconds(seconds.saturating_mul(1000)));
        for (key, weight) in keys.prefixes.iter().flat_map(|prefix| {
            self.properties
                .under(&format!("{PREFIX}{prefix}user-settings."))
        }) {
            if let Some(user) = key.strip_suffix(".weight") {
                weight.used.set(true);
                users
                    .weights
                    .insert(user.into(), scalar(weight.number()?.max(0.000_001), ""));
            }
        }
        if is_leaf {
            self.leaf_limits(keys, &mut users, &mut apps, unstated)?;
        }
        settings.users = Some(users).filter(|users| *users != Users::default());
        settings.apps = Some(apps).filter(|apps| *apps != Apps::default());
        Ok(settings)
    }

    /// These are the leaf's own or the scheduler's, never a parent's, so each leaf gets them
    /// written out.
    fn leaf_limits(
        &mut self,
        keys: &Keys<'a>,
        users: &mut Users,
        apps: &mut Apps,
        unstated: &str,
    ) -> Result<(), Error> {
        let global = self.keys("");
        let either = |key| Ok::<_, Error>(keys.number(key)?.or(global.number(key)?));
        users.minimum_percent = either("minimum-user-limit-percent")?
            .filter(|percent| *percent < 100.0)
            .map(|percent| scalar(percent, ""));
        // A flexibly created queue has no factor by default; any other has 1, which holds a user to
        // the guarantee.
        let flexible = unstated.ends_with('w');
        let factor = if flexible {
            keys.number("user-limit-factor")?
        } else {
            either("user-limit-factor")?.or(Some(1.0))
        };
        users.limit_factor = factor
            .filter(|factor| *factor > 0.0)
            .map(|factor| scalar(factor.min(1_000_000.0), ""));
        apps.max_total = keys
            .whole("maximum-applications")?
            .and_then(values::limit)
            .or(global
                .whole("global-queue-max-application")?
                .and_then(values::limit)
                .filter(|most| *most > 0));
        let share = if flexible {
            keys.number("maximum-am-resource-percent")?.or(Some(1.0))
        } else {
            either("maximum-am-resource-percent")?
        };
        let setting = keys
            .get("maximum-am-resource-percent")
            .or(global.get("maximum-am-resource-percent"));
        if let Some(setting) = setting.filter(|_| share.is_some_and(|share| share > 1.0)) {
            self.notes.add(
                NoteKind::Warning,
                setting,
                "despite its name it is a fraction, so above 1 it is no limit",
            );
        }
        apps.max_driver_percent = Some(scalar(share.unwrap_or(0.1).clamp(0.0, 1.0) * 100.0, ""));
        Ok(())
    }

    fn access(&mut self, list: Option<&Property>) -> Option<Access> {
        let (access, doubt) = values::access(&list?.value);
        doubt
            .into_iter()
            .zip(list)
            .for_each(|(doubt, list)| self.notes.add(NoteKind::Warning, list, doubt));
        Some(access)
    }

    fn auto_create(
        &mut self,
        path: &str,
        labels: &BTreeSet<String>,
    ) -> Result<Option<AutoCreate>, Error> {
        let keys = self.keys(path);
        let flexible = keys.flag("auto-queue-creation-v2.enabled")? == Some(true);
        let legacy = keys.flag("auto-create-child-queue.enabled")? == Some(true);
        let (feature, templates, unstated) = match (flexible, legacy) {
            (true, _) => (
                "auto-queue-creation-v2",
                &[
                    "auto-queue-creation-v2.leaf-template",
                    "auto-queue-creation-v2.template",
                ][..],
                "1w",
            ),
            (_, true) => (
                "auto-create-child-queue",
                &["leaf-queue-template"][..],
                "0%",
            ),
            _ => return Ok(None),
        };
        let wildcard = crate::queues::path::parent(path)
            .map(|parent| format!("{parent}.*"))
            .filter(|_| flexible);
        let prefixes = [Some(path), wildcard.as_deref()]
            .into_iter()
            .flatten()
            .flat_map(|path| {
                templates
                    .iter()
                    .map(move |template| format!("{path}.{template}."))
            });
        let template = Keys {
            properties: self.properties,
            prefixes: prefixes.collect(),
        };
        let expiry = self
            .keys("")
            .whole("auto-queue-creation-v2.queue-expiration-time")?;
        Ok(Some(AutoCreate {
            template: Some(self.settings(
                &template,
                true,
                &self.accessible(&template, labels),
                unstated,
            )?),
            max_queues: keys
                .whole(&format!("{feature}.max-queues"))?
                .and_then(values::limit)
                .map(|most| most.min(20_000)),
            remove_after: expiry
                .filter(|_| flexible)
                .map(|seconds| values::milliseconds(seconds.saturating_mul(1000))),
        }))
    }

    fn globals(&mut self, draft: &mut Draft) -> Result<(), Error> {
        let keys = self.keys("");
        let root = &mut draft.queues[ROOT].spec.settings;
        if let Some(most) = keys.whole("maximum-applications")?.and_then(values::limit) {
            root.apps.get_or_insert_default().max_total = Some(most);
        }
        if let Some(most) = keys
            .whole("user.max-parallel-apps")?
            .and_then(values::limit)
        {
            root.users.get_or_insert_default().max_running_apps = Some(most);
        }
        if self
            .properties
            .flag("yarn.resourcemanager.scheduler.monitor.enable")?
            == Some(true)
        {
            let observes = self
                .properties
                .flag("yarn.resourcemanager.monitor.capacity.preemption.observe_only")?
                == Some(true);
            let wait = self
                .properties
                .get("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill");
            let preemption = root.preemption.get_or_insert_default();
            preemption.reclaim = Some(if observes {
                Reclaim::Observe
            } else {
                Reclaim::Enabled
            });
            preemption.after = wait
                .map(Property::whole)
                .transpose()?
                .map(values::milliseconds);
            self.notes.add(
                NoteKind::Warning,
                "preemption",
                "it also acts inside a queue here, for higher priorities and for users below their share",
            );
        }
        if keys
            .get("resource-calculator")
            .is_none_or(|calculator| !calculator.text().ends_with("DominantResourceCalculator"))
        {
            let text = "it counted only memory; here CPU and every other resource count too";
            self.notes.add(
                NoteKind::Warning,
                format!("{PREFIX}resource-calculator"),
                text,
            );
        }
        Ok(())
    }
}

/// `None` for -1, which means unset.
fn percent(property: &Property) -> Result<Option<f64>, Error> {
    match values::number(property.text().trim_end_matches('%'))
        .map_err(|problem| property.invalid(problem))?
    {
        -1.0 => Ok(None),
        percent if (0.0..=100.0).contains(&percent) => Ok(Some(percent)),
        percent => Err(property.invalid(format!("{percent} is not a percentage from 0 to 100"))),
    }
}
