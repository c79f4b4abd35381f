//! The FairScheduler's allocation file.

use super::{
    Error, NoteKind, Notes,
    draft::{Draft, ROOT},
    properties::Properties,
    resource_types::{Gigabyte, Types},
    values::{self, scalar},
    xml::Element,
};
use crate::{
    api::{
        Quantities,
        queue::{Access, AutoCreate, Otherwise, PlacementRule, Settings},
    },
    queues::{Ordering, Reclaim},
};

pub(super) const PREFIX: &str = "yarn.scheduler.fair.";

/// A misspelt setting may have been meant as one of these.
const QUEUE_SETTINGS: [&str; 11] = [
    "weight",
    "minResources",
    "maxResources",
    "maxChildResources",
    "maxContainerAllocation",
    "maxRunningApps",
    "maxAMShare",
    "schedulingPolicy",
    "aclSubmitApps",
    "aclAdministerApps",
    "allowPreemptionFrom",
];

struct Reader<'a> {
    file: &'a Element,
    types: &'a mut Types,
    draft: &'a mut Draft,
    notes: &'a mut Notes,
    preempts: bool,
}

pub(super) fn read(
    file: &Element,
    properties: &Properties,
    types: &mut Types,
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<(), Error> {
    let flag = |key: &str| properties.flag(&format!("{PREFIX}{key}"));
    let mut reader = Reader {
        file,
        types,
        draft,
        notes,
        preempts: flag("preemption")? == Some(true),
    };
    reader.draft.add_root();
    let mut top: Vec<_> = queues_in(file).collect();
    let root = top
        .iter()
        .position(|queue| {
            queue
                .attribute("name")
                .is_some_and(|name| name.trim().eq_ignore_ascii_case("root"))
        })
        .map(|index| top.remove(index));
    top.extend(root.into_iter().flat_map(queues_in));
    reader.defaults()?;
    root.into_iter()
        .try_for_each(|root| reader.queue(ROOT, root))?;
    reader.children(ROOT, &top)?;
    match file.child("queuePlacementPolicy") {
        Some(policy) => policy
            .children
            .iter()
            .try_for_each(|rule| reader.rule(rule))?,
        None => reader.default_policy(
            flag("allow-undeclared-pools")? != Some(false),
            flag("user-as-default-queue")? != Some(false),
        ),
    }
    let text = "a guarantee is the steady fair share, by weight; an idle queue's part is lent out in the same proportions";
    reader.notes.add(NoteKind::Warning, "fair shares", text);
    Ok(())
}

fn queues_in(parent: &Element) -> impl Iterator<Item = &Element> {
    parent
        .children
        .iter()
        .filter(|child| child.name == "queue" || child.name == "pool")
}

fn subject(element: &Element) -> String {
    format!("<{}> ({})", element.name, element.place)
}

fn number(element: &Element) -> Result<f64, Error> {
    values::number(&element.text).map_err(|problem| Error::Invalid(subject(element), problem))
}

fn whole(element: &Element) -> Result<i64, Error> {
    element.text.trim().parse().map_err(|_| {
        Error::Invalid(
            subject(element),
            format!("{:?} is not a whole number", element.text.trim()),
        )
    })
}

impl Reader<'_> {
    fn settings(&mut self, index: usize) -> &mut Settings {
        &mut self.draft.queues[index].spec.settings
    }

    fn defaults(&mut self) -> Result<(), Error> {
        self.settings(ROOT).ordering = Some(Ordering::Fair);
        if self.preempts {
            // Without a timeout, the FairScheduler never finds a queue starved.
            let timed = |element: &Element| element.name.ends_with("PreemptionTimeout");
            if !self.file.children.iter().any(timed) {
                self.notes.add(
                    NoteKind::Warning,
                    "preemption",
                    "only queues with a preemption timeout take room back, as in YARN",
                );
            }
        }
        for element in &self.file.children {
            match element.name.as_str() {
                "queue"
                | "pool"
                | "queuePlacementPolicy"
                | "queueMaxAppsDefault"
                | "queueMaxResourcesDefault" => {}
                "defaultQueueSchedulingPolicy" | "defaultQueueSchedulingMode" => {
                    self.setting(ROOT, "schedulingPolicy", element)?;
                }
                "queueMaxAMShareDefault" => self.setting(ROOT, "maxAMShare", element)?,
                "defaultFairSharePreemptionTimeout"
                | "defaultMinSharePreemptionTimeout"
                | "fairSharePreemptionTimeout" => {
                    self.setting(ROOT, "fairSharePreemptionTimeout", element)?;
                }
                "userMaxAppsDefault" => {
                    self.settings(ROOT)
                        .users
                        .get_or_insert_default()
                        .max_running_apps = values::limit(whole(element)?);
                }
                "user" => {
                    let text = format!(
                        "the limit of user {:?}: spec.users.maxRunningApps is the same for every user",
                        element.attribute("name").unwrap_or_default()
                    );
                    self.notes.add(NoteKind::Dropped, subject(element), text);
                }
                "defaultFairSharePreemptionThreshold" => {
                    self.setting(ROOT, "fairSharePreemptionThreshold", element)?;
                }
                _ => self.notes.add(
                    NoteKind::Dropped,
                    subject(element),
                    "yarnq has no such setting",
                ),
            }
        }
        Ok(())
    }

    fn children(&mut self, parent: usize, elements: &[&Element]) -> Result<(), Error> {
        let names = elements.iter().map(|queue| {
            queue
                .attribute("name")
                .map(str::trim)
                .ok_or_else(|| queue.invalid("a queue has no name"))
        });
        let mut names: Vec<_> = names.collect::<Result<_, _>>()?;
        // The FairScheduler always has this queue.
        if parent == ROOT && !names.contains(&"default") {
            names.push("default");
        }
        let place = elements.first().copied().unwrap_or(self.file);
        for (position, index) in self
            .draft
            .add_children(parent, &names)
            .map_err(|problem| place.invalid(problem))?
            .into_iter()
            .enumerate()
        {
            for (name, default) in [
                ("maxRunningApps", "queueMaxAppsDefault"),
                ("maxResources", "queueMaxResourcesDefault"),
            ] {
                self.file
                    .child(default)
                    .into_iter()
                    .try_for_each(|default| self.setting(index, name, default))?;
            }
            if let Some(element) = elements.get(position) {
                self.children(index, &queues_in(element).collect::<Vec<_>>())?;
                self.queue(index, element)?;
            }
        }
        Ok(())
    }

    fn queue(&mut self, index: usize, element: &Element) -> Result<(), Error> {
        element
            .children
            .iter()
            .try_for_each(|setting| self.setting(index, &setting.name, setting))?;
        if element.attribute("type") == Some("parent") && queues_in(element).next().is_none() {
            self.auto_create(index);
        }
        Ok(())
    }

    fn setting(&mut self, index: usize, name: &str, element: &Element) -> Result<(), Error> {
        let mut drop = |why: &str| self.notes.add(NoteKind::Dropped, subject(element), why);
        match name {
            "queue" | "pool" => {}
            "weight" if index == ROOT => {}
            "weight" => {
                let weight = scalar(number(element)?.min(999_999.0), "w");
                self.settings(index).capacities.capacity =
                    Quantities::from_iter((weight.0 != "1w").then(|| ("default".into(), weight)));
            }
            "minResources" => drop(
                "a guarantee is a weight or a quantity, not the larger of the two, and the weight was kept; to keep this instead, write it in spec.capacity",
            ),
            "maxResources" => {
                let ceiling = self.resources(
                    element,
                    index != ROOT && self.draft.queues[index].parent != Some(ROOT),
                )?;
                if ceiling.get("cpu").is_some_and(|cores| cores.0 == "0") {
                    self.notes.add(
                        NoteKind::Warning,
                        subject(element),
                        "CPU always counts here, so a ceiling of 0 bans it",
                    );
                }
                self.settings(index).capacities.max_capacity = ceiling;
            }
            "maxChildResources" => {
                let ceiling = self.resources(element, index != ROOT)?;
                self.auto_create(index)
                    .template
                    .get_or_insert_default()
                    .capacities
                    .max_capacity = ceiling;
            }
            "maxContainerAllocation" => {
                self.settings(index).max_allocation = self.resources(element, false)?;
            }
            "maxRunningApps" => {
                self.settings(index)
                    .apps
                    .get_or_insert_default()
                    .max_running = values::limit(whole(element)?);
            }
            "maxAMShare" => {
                let share = Some(number(element)?)
                    .filter(|share| (0.0..=1.0).contains(share))
                    .unwrap_or(1.0);
                self.settings(index)
                    .apps
                    .get_or_insert_default()
                    .max_driver_percent = Some(scalar(share * 100.0, ""));
            }
            "schedulingPolicy" | "schedulingMode" => self.ordering(index, element),
            "aclSubmitApps" => self.settings(index).submit = Some(self.access(element)),
            "aclAdministerApps" => self.settings(index).administer = Some(self.access(element)),
            "allowPreemptionFrom" => {
                self.settings(index)
                    .preemption
                    .get_or_insert_default()
                    .preemptible = Some(element.text.trim().eq_ignore_ascii_case("true"));
            }
            "fairSharePreemptionTimeout" | "minSharePreemptionTimeout" => {
                let after = values::milliseconds(whole(element)?.saturating_mul(1000));
                let reclaim = self.preempts.then_some(Reclaim::Enabled);
                let preemption = self.settings(index).preemption.get_or_insert_default();
                let timeouts = [preemption.after.take(), Some(after)].into_iter().flatten();
                (preemption.reclaim, preemption.after) = (
                    reclaim,
                    timeouts.min_by_key(|after| crate::api::parse_duration(after).ok()),
                );
            }
            "fairSharePreemptionThreshold" => {
                drop("a queue may take room back whenever it is below its guarantee");
            }
            "reservation"
            | "aclSubmitReservations"
            | "aclListReservations"
            | "aclAdministerReservations" => {
                drop("there are no advance reservations; a ContainerAsk holds room from now on");
            }
            _ => {
                let suggestion = super::leftovers::suggestion(name, &QUEUE_SETTINGS);
                drop(&format!("the FairScheduler ignores it too{suggestion}"));
            }
        }
        Ok(())
    }

    fn ordering(&mut self, index: usize, element: &Element) {
        let is_parent = index == ROOT || !self.draft.queues[index].children.is_empty();
        let is_default = element.name.starts_with("default");
        let ordering = match element.text.trim().to_lowercase().as_str() {
            "fifo" if index != ROOT || is_default => Ordering::Fifo,
            "fair" | "drf" if is_parent && !is_default => return,
            "fair" | "drf" => Ordering::Fair,
            _ => {
                let why = "the ordering is Fifo or Fair";
                return self.notes.add(NoteKind::Dropped, subject(element), why);
            }
        };
        let of_root = self.draft.queues[ROOT].spec.settings.ordering;
        let is_inherited = index != ROOT && of_root == Some(ordering);
        self.settings(index).ordering = (!is_inherited).then_some(ordering);
    }

    fn access(&mut self, element: &Element) -> Access {
        let (access, doubt) = values::access(&element.text);
        if let Some(doubt) = doubt {
            self.notes.add(NoteKind::Warning, subject(element), doubt);
        }
        access
    }

    /// Reads `10000 mb, 2 vcores`, `memory-mb=10000, vcores=2`, `50%` or `55% memory, 30% cpu`.
    fn resources(&mut self, element: &Element, nested: bool) -> Result<Quantities, Error> {
        let text = element.text.trim();
        if nested && text.contains('%') {
            self.notes.add(NoteKind::Warning, subject(element), "the percentage was of the cluster, and is now of the parent's ceiling; they differ if an ancestor has one");
        }
        if let Some(Ok(percent)) = text.strip_suffix('%').map(values::number) {
            return Ok(Quantities::from([("default".into(), scalar(percent, "%"))]));
        }
        let older = text
            .to_lowercase()
            .replace("mb", " memory-mb,")
            .replace("vcores", " vcores,")
            .replace("% memory", "% memory-mb,")
            .replace("cpu", " vcores,");
        let entries = older
            .split(',')
            .filter(|entry| !entry.trim().is_empty())
            .map(|entry| match entry.trim().rsplit_once(' ') {
                Some((amount, name)) => format!("{name}={}", amount.trim()),
                None => entry.trim().into(),
            });
        let vector = if text.contains('=') {
            text.into()
        } else {
            entries.collect::<Vec<_>>().join(",")
        };
        self.types
            .vector(&vector, Gigabyte::Decimal, &subject(element), self.notes)
    }

    fn auto_create(&mut self, index: usize) -> &mut AutoCreate {
        let most = self
            .file
            .child("queueMaxAppsDefault")
            .and_then(|default| values::limit(whole(default).ok()?));
        let ceiling = self
            .file
            .child("queueMaxResourcesDefault")
            .and_then(|default| self.resources(default, false).ok());
        self.draft.queues[index]
            .spec
            .auto_create
            .get_or_insert_with(|| {
                let mut template = Settings::default();
                template.capacities.max_capacity = ceiling.unwrap_or_default();
                template.apps = most.map(|most| crate::api::queue::Apps {
                    max_running: Some(most),
                    ..Default::default()
                });
                AutoCreate {
                    template: Some(template).filter(|template| *template != Settings::default()),
                    ..AutoCreate::default()
                }
            })
    }

    fn add_rule(&mut self, queue: Option<String>, creates: bool) {
        // These rules see every application, and `specified` is just one of them.
        let otherwise = queue.is_none().then_some(Otherwise::Reject);
        self.draft.cluster.placement_rules.push(PlacementRule {
            matcher: None,
            queue,
            overrides: Some(true),
            create: (!creates).then_some(false),
            otherwise,
        });
    }

    fn default_policy(&mut self, creates: bool, per_user: bool) {
        if creates {
            self.auto_create(ROOT);
        }
        self.add_rule(Some("{specified}".into()), true);
        if per_user {
            self.add_rule(Some("root.{user}".into()), true);
        }
        self.add_rule(Some("root.default".into()), true);
    }

    fn rule(&mut self, rule: &Element) -> Result<(), Error> {
        let name = rule.attribute("name").unwrap_or_default();
        let creates = name != "secondaryGroupExistingQueue"
            && rule
                .attribute("create")
                .is_none_or(|create| create.trim() != "false");
        let (target, parent) = match name {
            "reject" => (None, None),
            "specified" => (Some("{specified}".into()), Some("root".into())),
            "user" => (Some("root.{user}".into()), Some("root".into())),
            "nestedUserQueue" => {
                let inner = rule
                    .child("rule")
                    .ok_or_else(|| rule.invalid("nestedUserQueue has no rule inside it"))?;
                let parent = self.queue_of(inner)?;
                (Some(format!("{parent}.{{user}}")), Some(parent))
            }
            _ => (
                Some(self.queue_of(rule)?),
                (name == "primaryGroup").then(|| "root".into()),
            ),
        };
        match parent.filter(|_| creates).map(|parent| {
            (
                self.draft
                    .queues
                    .iter()
                    .position(|queue| queue.path == parent),
                parent,
            )
        }) {
            Some((Some(index), _)) => drop(self.auto_create(index)),
            Some((None, parent)) => self.notes.add(
                NoteKind::Dropped,
                subject(rule),
                format!("create under {parent}: give each such parent spec.autoCreate"),
            ),
            None => {}
        }
        self.add_rule(target, creates);
        Ok(())
    }

    /// The queue that a rule gives by itself.
    fn queue_of(&mut self, rule: &Element) -> Result<String, Error> {
        match rule.attribute("name").unwrap_or_default() {
            "primaryGroup" | "secondaryGroupExistingQueue" => {
                self.notes.add(
                    NoteKind::Warning,
                    subject(rule),
                    "Kubernetes has no primary group, so {group} is the first of the user's groups that gives a queue",
                );
                Ok("root.{group}".into())
            }
            "specified" => Ok("{specified}".into()),
            "default" => {
                let name = rule.attribute("queue").unwrap_or("default").trim();
                Ok(self.draft.find(name).map_or_else(
                    || {
                        self.notes.add(
                            NoteKind::Warning,
                            subject(rule),
                            format!("it names {name}, which is not a queue, so it never decides"),
                        );
                        format!("root.{}", name.trim_start_matches("root."))
                    },
                    |index| self.draft.queues[index].path.clone(),
                ))
            }
            other => Err(rule.invalid(format!(
                "{other:?} is not a placement rule that can stand here"
            ))),
        }
    }
}
