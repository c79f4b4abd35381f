//! The CapacityScheduler's queue mappings, in both syntaxes, as placement rules.

use serde::Deserialize;

use super::{
    Error, NoteKind, Notes,
    capacity::PREFIX,
    draft::Draft,
    properties::{Properties, Property},
};
use crate::api::queue::{Matcher, Otherwise, PlacementRule};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct JsonRule {
    #[serde(rename = "type")]
    kind: String,
    matches: String,
    policy: String,
    parent_queue: Option<String>,
    custom_placement: Option<String>,
    value: Option<String>,
    create: Option<bool>,
    fallback_result: Option<String>,
}

#[derive(Deserialize)]
struct JsonRules {
    rules: Vec<JsonRule>,
}

struct Reader<'a> {
    draft: &'a mut Draft,
    notes: &'a mut Notes,
    overrides: bool,
    /// Whether the rule being read may create a queue.
    creates: bool,
    /// What `%default` stands for.
    default: String,
}

pub(super) fn read(
    properties: &Properties,
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<(), Error> {
    let get = |key: &str| properties.get(&format!("{PREFIX}{key}"));
    let overrides = get("queue-mappings-override.enable")
        .map(Property::flag)
        .transpose()?
        == Some(true);
    let mut reader = Reader {
        draft,
        notes,
        overrides,
        creates: true,
        default: "{default}".into(),
    };
    if get("mapping-rule-format").is_some_and(|format| format.text().eq_ignore_ascii_case("json")) {
        let inline = get("mapping-rule-json");
        let file = get("mapping-rule-json-file");
        let Some(source) = inline.or(file) else {
            return Ok(());
        };
        let text = match inline {
            Some(inline) => inline.value.clone(),
            None => std::fs::read_to_string(source.text()).map_err(|error| {
                source.invalid(format!("cannot read {}: {error}", source.text()))
            })?,
        };
        let JsonRules { rules } = serde_json::from_str(&text)
            .map_err(|error| source.invalid(format!("broken JSON: {error}")))?;
        return rules.iter().try_for_each(|rule| reader.json(rule, source));
    }
    for source in get("queue-mappings")
        .into_iter()
        .chain(properties.get("yarn.scheduler.queue-placement-rules.app-name"))
    {
        for mapping in source.list() {
            let (kind, matches, target) =
                match mapping.split(':').map(str::trim).collect::<Vec<_>>()[..] {
                    ["u", user, target] => ("user", user, target),
                    ["g", group, target] => ("group", group, target),
                    [app, target] if source.name.ends_with("app-name") => {
                        ("application", app, target)
                    }
                    _ => {
                        return Err(source.invalid(format!(
                            "{mapping:?} is neither u:USER:QUEUE nor g:GROUP:QUEUE"
                        )));
                    }
                };
            reader.add(kind, matches, Some(target), "placeDefault", source)?;
        }
    }
    Ok(())
}

impl Reader<'_> {
    fn json(&mut self, rule: &JsonRule, source: &Property) -> Result<(), Error> {
        let under_parent = |ending: &str| {
            rule.parent_queue
                .as_ref()
                .map_or_else(|| ending.into(), |parent| format!("{parent}.{ending}"))
        };
        let needed = |field: &Option<String>, name| {
            field
                .clone()
                .ok_or_else(|| source.invalid(format!("policy {} needs {name}", rule.policy)))
        };
        let target = match rule.policy.as_str() {
            "reject" => return self.add(&rule.kind, &rule.matches, None, "reject", source),
            "setDefaultQueue" => {
                if rule.matches != "*" {
                    self.notes.add(
                        NoteKind::Dropped,
                        source,
                        format!("setDefaultQueue for only {:?} has no equivalent; write a rule for them", rule.matches),
                    );
                    return Ok(());
                }
                self.default = self.target(&needed(&rule.value, "value")?, source);
                return Ok(());
            }
            "specified" => "%specified".into(),
            "defaultQueue" => rule.value.clone().unwrap_or("%default".into()),
            "user" => under_parent("%user"),
            "applicationName" => under_parent("%application"),
            "primaryGroup" | "secondaryGroup" => under_parent("%primary_group"),
            "primaryGroupUser" | "secondaryGroupUser" => under_parent("%primary_group.%user"),
            "custom" => needed(&rule.custom_placement, "customPlacement")?,
            other => return Err(source.invalid(format!("{other:?} is not a mapping policy"))),
        };
        let fallback = rule.fallback_result.as_deref().unwrap_or("skip");
        if !["skip", "placeDefault", "reject"].contains(&fallback) {
            return Err(source.invalid(format!(
                "fallbackResult {fallback:?} is not skip, placeDefault or reject"
            )));
        }
        self.creates = rule.create != Some(false);
        self.add(&rule.kind, &rule.matches, Some(&target), fallback, source)
    }

    fn add(
        &mut self,
        kind: &str,
        matches: &str,
        target: Option<&str>,
        fallback: &str,
        source: &Property,
    ) -> Result<(), Error> {
        let mut matcher = Matcher::default();
        match kind {
            _ if ["*", "%user", "%application"].contains(&matches) => {}
            "user" => matcher.who.users.push(matches.into()),
            "group" => matcher.who.groups.push(matches.into()),
            "application" => matcher.apps.push(matches.into()),
            other => return Err(source.invalid(format!("{other:?} is not a type of rule"))),
        }
        let queue = target.map(|target| self.target(target, source));
        let certain = target.and_then(|target| self.draft.find(target)).is_some();
        let matcher = Some(matcher).filter(|matcher| *matcher != Matcher::default());
        let rule = |queue: Option<String>, rejects: bool| PlacementRule {
            matcher: matcher.clone(),
            overrides: self.overrides.then_some(true),
            create: (!self.creates).then_some(false),
            queue,
            otherwise: rejects.then_some(Otherwise::Reject),
        };
        let fallback_rule = (fallback == "placeDefault" && !certain)
            .then(|| rule(Some(self.default.clone()), false));
        let rules = &mut self.draft.cluster.placement_rules;
        for new in [rule(queue, fallback == "reject")]
            .into_iter()
            .chain(fallback_rule)
        {
            // A run of users who all go to one queue reads better as one rule.
            match rules.last_mut() {
                Some(last)
                    if PlacementRule {
                        matcher: new.matcher.clone(),
                        ..last.clone()
                    } == new
                        && only_users(last)
                        && only_users(&new) =>
                {
                    last.matcher
                        .get_or_insert_default()
                        .who
                        .users
                        .push(matches.into());
                }
                _ => rules.push(new),
            }
        }
        Ok(())
    }

    fn target(&mut self, target: &str, source: &Property) -> String {
        if target.contains("_group") {
            self.notes.add(
                NoteKind::Warning,
                source,
                "Kubernetes has no primary group, so {group} is the first of the user's groups that gives a queue",
            );
        }
        let (fixed, variable) = target.split_at(
            target
                .find('%')
                .map_or(target.len(), |at| target[..at].rfind('.').unwrap_or(0)),
        );
        let start = match self.draft.find(fixed) {
            Some(found) => self.draft.queues[found].path.clone(),
            None if fixed.is_empty() => String::new(),
            None => {
                let parent = crate::queues::path::parent(fixed)
                    .and_then(|parent| self.draft.find(parent))
                    .map(|parent| &self.draft.queues[parent]);
                let created = parent
                    .filter(|parent| parent.spec.auto_create.is_some())
                    .map(|parent| format!("{}.{}", parent.path, crate::queues::path::leaf(fixed)));
                created.unwrap_or_else(|| {
                    self.notes.add(
                        NoteKind::Warning,
                        source,
                        format!("it maps to {fixed}, which is not a queue"),
                    );
                    fixed.into()
                })
            }
        };
        if variable.trim_start_matches('.').contains('.') {
            self.notes.add(
                NoteKind::Warning,
                source,
                format!("{target} needs its parent to exist: only the last level of a path is auto-created"),
            );
        }
        let variables = [
            ("%user", "{user}"),
            ("%primary_group", "{group}"),
            ("%secondary_group", "{group}"),
            ("%application", "{app}"),
            ("%specified", "{specified}"),
            ("%default", &self.default),
        ];
        variables
            .iter()
            .fold(start + variable, |target, (theirs, ours)| {
                target.replace(theirs, ours)
            })
    }
}

fn only_users(rule: &PlacementRule) -> bool {
    rule.matcher
        .as_ref()
        .is_some_and(|matcher| !matcher.who.users.is_empty())
}
