//! Hadoop's `Configuration`: names are trimmed, the last duplicate wins unless an earlier one is
//! final, an empty value is unset, and `${name}` is expanded. Each property remembers whether it
//! was ever asked for.

use std::{cell::Cell, collections::BTreeMap, fmt, ops::Bound};

use super::{Error, NoteKind, Notes, xml::Element};

/// Hadoop's own limit on substitutions in one value.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_EXPANDED: usize = 1 << 20;

pub(super) struct Properties(BTreeMap<String, Property>);

pub(super) struct Property {
    pub name: String,
    /// Not trimmed: in an access list a space means something.
    pub value: String,
    pub place: String,
    pub used: Cell<bool>,
    is_final: bool,
}

impl Properties {
    pub fn new(files: &[Element], notes: &mut Notes) -> Result<Self, Error> {
        let mut all = BTreeMap::new();
        for file in files {
            collect(file, &mut all, notes);
        }
        let mut properties = Properties(all);
        // Other settings may refer to anything, and to secrets; they are none of our business.
        let ours = properties.0.values().filter(|property| {
            super::leftovers::concerns_scheduling(&property.name) && property.value.contains("${")
        });
        let expanded: Vec<_> = ours
            .map(|property| Ok((property.name.clone(), properties.expand(property, notes)?)))
            .collect::<Result<_, Error>>()?;
        for (name, value) in expanded {
            properties
                .0
                .entry(name)
                .and_modify(|property| property.value = value);
        }
        Ok(properties)
    }

    pub fn get(&self, name: &str) -> Option<&Property> {
        self.0
            .get(name)
            .inspect(|property| property.used.set(true))
            .filter(|property| !property.value.is_empty())
    }

    /// Each property whose name starts with `prefix`, with the rest of its name. None is marked as
    /// used.
    pub fn under<'a>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Property)> + use<'a> {
        let (from, prefix) = (
            self.0
                .range::<str, _>((Bound::Included(prefix), Bound::Unbounded)),
            prefix.to_owned(),
        );
        from.map_while(move |(name, property)| Some((name.strip_prefix(&prefix)?, property)))
    }

    pub fn has_under(&self, prefix: &str) -> bool {
        self.under(prefix).next().is_some()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Error> {
        self.get(name).map(Property::flag).transpose()
    }

    fn expand(&self, property: &Property, notes: &mut Notes) -> Result<String, Error> {
        let mut value = property.value.clone();
        for _ in 0..MAX_SUBSTITUTIONS {
            let innermost = value.match_indices("${").find_map(|(at, _)| {
                let length = value[at + 2..].find(['}', '$', ' '])?;
                value[at + 2 + length..]
                    .starts_with('}')
                    .then_some(at..at + length + 3)
            });
            let Some(range) = innermost else {
                return Ok(value);
            };
            let name = &value[range.start + 2..range.end - 1];
            let Some(replacement) = self.variable(name) else {
                notes.add(
                    NoteKind::Warning,
                    property,
                    format!("${{{name}}} is not set here, so it stays as written"),
                );
                return Ok(value);
            };
            value.replace_range(range, &replacement);
            if value.len() > MAX_EXPANDED {
                return Err(property.invalid("grows past 1 MiB as its variables are expanded"));
            }
        }
        Err(property.invalid(format!(
            "needs more than {MAX_SUBSTITUTIONS} substitutions; its variables may refer to each other"
        )))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let Some(name) = name.strip_prefix("env.") else {
            return self.get(name).map(|property| property.value.clone());
        };
        match (name.split_once(":-"), name.split_once('-')) {
            (Some((name, fallback)), _) => Some(
                std::env::var(name)
                    .ok()
                    .filter(|value| !value.is_empty())
                    .unwrap_or(fallback.into()),
            ),
            (_, Some((name, fallback))) => Some(std::env::var(name).unwrap_or(fallback.into())),
            _ => std::env::var(name).ok(),
        }
    }
}

fn collect(configuration: &Element, all: &mut BTreeMap<String, Property>, notes: &mut Notes) {
    for element in &configuration.children {
        let field = |name| {
            element
                .child(name)
                .map(|child| child.text.as_str())
                .or(element.attribute(name))
        };
        let name = match (element.name.as_str(), field("name")) {
            ("configuration", _) => {
                collect(element, all, notes);
                continue;
            }
            ("property", Some(name)) => name.trim(),
            (other, _) => {
                notes.add(
                    NoteKind::Dropped,
                    &element.place,
                    format!("<{other}> is not a <property> with a <name>, so Hadoop ignores it"),
                );
                continue;
            }
        };
        let value = field("value").unwrap_or_default().to_owned();
        let place = element.place.clone();
        let new = Property {
            name: name.into(),
            value,
            place,
            used: Cell::new(false),
            is_final: field("final").is_some_and(|text| text.trim() == "true"),
        };
        let (kept, lost) = match all.remove(name) {
            Some(old) if old.is_final || new.value.is_empty() => (old, Some(new)),
            old => (new, old),
        };
        if let Some(lost) = lost.filter(|lost| {
            lost.text() != kept.text() && super::leftovers::concerns_scheduling(name)
        }) {
            notes.add(
                NoteKind::Warning,
                &lost,
                format!(
                    "it is set twice; as in Hadoop, {:?} wins over {:?}",
                    kept.text(),
                    lost.text()
                ),
            );
        }
        all.insert(name.into(), kept);
    }
}

impl Property {
    pub fn text(&self) -> &str {
        self.value.trim()
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.value
            .split([',', '\n'])
            .map(str::trim)
            .filter(|item| !item.is_empty())
    }

    pub fn number(&self) -> Result<f64, Error> {
        super::values::number(self.text()).map_err(|problem| self.invalid(problem))
    }

    pub fn whole(&self) -> Result<i64, Error> {
        self.text()
            .parse()
            .map_err(|_| self.invalid(format!("{:?} is not a whole number", self.text())))
    }

    pub fn flag(&self) -> Result<bool, Error> {
        self.text()
            .to_lowercase()
            .parse()
            .map_err(|_| self.invalid(format!("{:?} is neither true nor false", self.text())))
    }

    pub fn invalid(&self, problem: impl Into<String>) -> Error {
        Error::Invalid(self.to_string(), problem.into())
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.place)
    }
}
