//! YARN's resource types and their Kubernetes names, units and bounds.

use std::collections::BTreeMap;

use super::{
    Error, NoteKind, Notes,
    properties::{Properties, Property},
    values,
};
use crate::{
    api::{Quantities, ResourceType, ResourceTypeSpec, Scalar},
    queues::path,
    resources::{Quantity, Resource},
};

const MEMORY: &str = "memory-mb";
const VCORES: &str = "vcores";
const UNITS: [&str; 15] = [
    "", "p", "n", "u", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi",
];

/// By YARN's name.
pub(super) struct Types {
    all: BTreeMap<String, Type>,
    /// Whether the list of types is among the files. If not, a name that looks like a type is taken
    /// for one.
    listed: bool,
}

struct Type {
    /// What a bare number counts.
    unit: String,
    spec: ResourceTypeSpec,
}

/// How `4G` of memory is read: Hadoop's two syntaxes disagree.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gigabyte {
    Decimal,
    Binary,
}

impl Types {
    pub fn read(properties: &Properties, fair: bool, notes: &mut Notes) -> Result<Self, Error> {
        let list = properties.get("yarn.resource-types");
        let mut types = Types {
            all: BTreeMap::new(),
            listed: list.is_some(),
        };
        for name in [MEMORY, VCORES].into_iter().chain(
            list.iter()
                .flat_map(|list| list.list())
                .filter(|name| *name != "memory"),
        ) {
            let setting = |key| properties.get(&format!("yarn.resource-types.{name}.{key}"));
            let unit = setting("units").map(|unit| {
                UNITS
                    .contains(&unit.text())
                    .then(|| unit.text())
                    .ok_or_else(|| unit.invalid("is not one of Hadoop's units"))
            });
            types.declare(
                name,
                unit.transpose()?
                    .filter(|_| name != MEMORY && name != VCORES),
            );
            let older = |key| {
                let ending = [(MEMORY, "mb"), (VCORES, "vcores")]
                    .into_iter()
                    .find(|(known, _)| *known == name)?
                    .1;
                properties.get(&format!("yarn.scheduler.{key}-{ending}"))
            };
            let bound = |key| {
                let newer = setting(key);
                let older = older(key);
                let found = newer
                    .or(older)
                    .filter(|found| found.text() != i64::MAX.to_string());
                found
                    .map(|found: &Property| {
                        types
                            .amount(name, found.text(), Gigabyte::Decimal)
                            .map_err(|problem| found.invalid(problem))
                    })
                    .transpose()
            };
            let nonzero = |amount: &Scalar| amount.0 != "0";
            let minimum = bound("minimum-allocation")?.filter(nonzero);
            let maximum = bound("maximum-allocation")?;
            let increment = if fair {
                bound("increment-allocation")?.filter(nonzero)
            } else {
                None
            };
            if let Some(Type { spec, .. }) = types.all.get_mut(name) {
                // The CapacityScheduler rounds to multiples of the minimum; the FairScheduler has a
                // step of its own.
                let default_step = [(MEMORY, "1Gi"), (VCORES, "1")]
                    .into_iter()
                    .find(|(known, _)| fair && *known == name);
                let step = minimum.as_ref().map(|minimum| {
                    default_step.map_or_else(|| minimum.clone(), |(_, step)| (&step).into())
                });
                spec.increment = increment.or(step);
                (spec.minimum_allocation, spec.maximum_allocation) = (minimum, maximum);
            }
        }
        for (name, offer) in properties.under("yarn.nodemanager.resource-type.") {
            offer.used.set(true);
            match types.all.get(name).map(|known| known.spec.resource.clone()) {
                Some(resource) => {
                    let amount = types
                        .amount(name, offer.text(), Gigabyte::Decimal)
                        .map_err(|problem| offer.invalid(problem))?
                        .0;
                    notes.add(NoteKind::ToDo, offer, format!("have each such node advertise {resource}: {amount}, through a device plugin or in its status.capacity"));
                }
                None => notes.add(
                    NoteKind::Dropped,
                    offer,
                    format!(
                        "{name} is not in yarn.resource-types; yarnq counts whatever nodes advertise, declared or not"
                    ),
                ),
            }
        }
        Ok(types)
    }

    /// Reads `memory=4096,vcores=2,yarn.io/gpu=50%`, with or without brackets. Shares pass through
    /// as they are.
    pub fn vector(
        &mut self,
        text: &str,
        gigabyte: Gigabyte,
        subject: &dyn std::fmt::Display,
        notes: &mut Notes,
    ) -> Result<Quantities, Error> {
        let invalid = |problem| Error::Invalid(subject.to_string(), problem);
        let mut vector = Quantities::new();
        for entry in text
            .trim()
            .trim_matches(['[', ']'])
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
        {
            let (name, value) = entry
                .split_once('=')
                .ok_or_else(|| invalid(format!("{entry:?} is not NAME=AMOUNT")))?;
            let name = match name.trim() {
                "memory" => MEMORY,
                name => name,
            };
            if !self.listed && name.contains('/') {
                self.declare(name, None);
            }
            let Some(known) = self.all.get(name) else {
                let near = self
                    .all
                    .keys()
                    .map(String::as_str)
                    .chain(["yarn.io/gpu"])
                    .find(|known| {
                        known.ends_with(&format!("/{name}"))
                            || strsim::osa_distance(known, name) <= 2
                    });
                let hint = near.map_or_default(|near| format!("; did you mean {near}?"));
                notes.add(
                    NoteKind::Dropped,
                    subject,
                    format!("{entry} names no declared resource type, so YARN skips it too{hint}"),
                );
                continue;
            };
            let share = ["%", "w"]
                .into_iter()
                .find_map(|suffix| Some((value.trim().strip_suffix(suffix)?, suffix)));
            let amount = match share {
                Some((share, suffix)) => {
                    values::number(share).map(|share| values::scalar(share, suffix))
                }
                None => self.amount(name, value, gigabyte),
            };
            vector.insert(known.spec.resource.clone(), amount.map_err(invalid)?);
        }
        Ok(vector)
    }

    /// The Kubernetes names of the types besides memory and CPU.
    pub fn custom(&self) -> impl Iterator<Item = &str> {
        self.all
            .iter()
            .filter(|(name, _)| *name != MEMORY && *name != VCORES)
            .map(|(_, known)| known.spec.resource.as_str())
    }

    /// An object for each type that has anything to say.
    pub fn finish(self, notes: &mut Notes) -> Result<Vec<ResourceType>, Error> {
        let mut names = crate::Set::default();
        let mut objects = Vec::new();
        for (name, Type { unit, spec }) in self.all {
            spec.to_core().map_err(|error| {
                Error::Invalid(format!("resource type {name}"), error.to_string())
            })?;
            let builtin = name == MEMORY || name == VCORES;
            if !builtin && spec.resource != name {
                let counted = if is_fractional(&unit) {
                    format!(", counted in whole {unit}-units")
                } else {
                    String::new()
                };
                notes.add(
                    NoteKind::Warning,
                    &name,
                    format!("pods and nodes must call it {}{counted}", spec.resource),
                );
            }
            if !builtin
                || spec
                    != (ResourceTypeSpec {
                        resource: spec.resource.clone(),
                        ..ResourceTypeSpec::default()
                    })
            {
                let short = path::plain(spec.resource.rsplit('/').next().unwrap_or_default());
                let name = if names.insert(short.clone()) {
                    short
                } else {
                    path::segment(&name).to_string()
                };
                objects.push(ResourceType::new(&name, spec));
            }
        }
        Ok(objects)
    }

    fn declare(&mut self, name: &str, unit: Option<&str>) {
        let (resource, aliases) = match (name, name.split_once('/')) {
            (MEMORY, _) => ("memory".into(), Vec::new()),
            (VCORES, _) => ("cpu".into(), Vec::new()),
            ("yarn.io/gpu", _) => ("nvidia.com/gpu".into(), vec![name.into()]),
            (_, Some((domain, rest))) => (format!("{}/{rest}", domain.to_lowercase()), Vec::new()),
            // Kubernetes keeps names without a domain for itself.
            (_, None) => (format!("yarn.io/{name}"), Vec::new()),
        };
        let unit = unit
            .unwrap_or(if name == MEMORY { "Mi" } else { "" })
            .into();
        self.all.entry(name.into()).or_insert(Type {
            unit,
            spec: ResourceTypeSpec {
                resource,
                aliases,
                ..ResourceTypeSpec::default()
            },
        });
    }

    fn amount(&self, name: &str, text: &str, gigabyte: Gigabyte) -> Result<Scalar, String> {
        let known = &self.all[name];
        let text = text.trim();
        let (number, unit) =
            text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
        let unit = match unit {
            "" => &known.unit,
            "M" | "G" | "T" | "P" if name == MEMORY && gigabyte == Gigabyte::Binary => {
                &format!("{unit}i")
            }
            unit if UNITS.contains(&unit) => unit,
            _ => return Err(format!("{text:?} has a unit that Hadoop does not know")),
        };
        // An extended resource must be whole, so one that YARN counts in thousandths is counted in
        // those here too.
        let exponent = |unit: &str| {
            ["", "m", "u", "n", "p"]
                .iter()
                .position(|each| *each == unit)
                .map(|steps| 3 * steps.cast_signed())
        };
        let scale = exponent(&known.unit).unwrap_or(0);
        let number = number.trim();
        let resource = Resource::from(known.spec.resource.as_str());
        let quantity = match exponent(unit) {
            Some(own) => Quantity::bounded(&format!("{number}e{}", scale - own)),
            None => Quantity::bounded(&format!("{number}{unit}")).map(|whole| {
                Quantity(
                    whole
                        .0
                        .saturating_mul(10u128.pow(scale.try_into().unwrap_or(0))),
                )
            }),
        };
        let amount = resource.amount(quantity.map_err(|problem| format!("{text:?} {problem}"))?);
        Ok(Scalar(
            match name {
                // YARN holds memory in whole mebibytes.
                MEMORY => resource.spell(amount >> 20 << 20),
                _ if amount > 0 && exponent(unit).is_none() && scale == 0 => {
                    format!("{number}{unit}")
                }
                _ => resource.spell(amount),
            }
            .into(),
        ))
    }
}

fn is_fractional(unit: &str) -> bool {
    ["m", "u", "n", "p"].contains(&unit)
}
