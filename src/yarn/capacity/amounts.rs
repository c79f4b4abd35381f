//! A queue's capacity, maximum capacity and maximum allocation, in each of the ways that YARN
//! writes them.

use super::{Keys, Reader, percent};
use crate::{
    api::{Quantities, queue::Capacities},
    yarn::{
        Error, NoteKind,
        properties::Property,
        resource_types::Gigabyte,
        values::{self, scalar},
    },
};

impl<'a> Reader<'a> {
    pub(super) fn capacities(
        &mut self,
        keys: &Keys<'a>,
        prefix: &str,
        unstated: &str,
    ) -> Result<Capacities, Error> {
        let every = |share| Quantities::from([("default".to_owned(), share)]);
        let capacity = match keys.get(&format!("{prefix}capacity")) {
            None => every((&unstated).into()),
            Some(vector) if vector.text().starts_with('[') => {
                let mut shares =
                    self.types
                        .vector(vector.text(), Gigabyte::Decimal, vector, self.notes)?;
                // YARN guarantees none of a type that is left out. Others, which YARN never had,
                // are shared equally.
                let known = self
                    .types
                    .custom()
                    .chain(["cpu", "memory"])
                    .filter(|name| !shares.contains_key(*name))
                    .map(String::from)
                    .collect::<Vec<_>>();
                shares.extend(known.into_iter().map(|name| (name, (&"0").into())));
                shares
            }
            Some(share) => every(match share.text().strip_suffix('w') {
                Some(weight) => scalar(
                    values::number(weight).map_err(|problem| share.invalid(problem))?,
                    "w",
                ),
                None => scalar(percent(share)?.unwrap_or(0.0), "%"),
            }),
        };
        let max_capacity = match keys.get(&format!("{prefix}maximum-capacity")) {
            Some(vector) if vector.text().starts_with('[') => {
                let mut ceilings =
                    self.types
                        .vector(vector.text(), Gigabyte::Decimal, vector, self.notes)?;
                // In a vector, a ceiling of no memory or no cores stands for the parent's.
                let legacy = self.keys("").flag("legacy-queue-mode.enabled")? != Some(false);
                ceilings.retain(|name, ceiling| {
                    ceiling.0.trim_end_matches('%') != "0" || (legacy && name.contains('/'))
                });
                self.note_omissions(vector, &ceilings);
                ceilings
            }
            Some(share) => percent(share)?
                .filter(|percent| *percent < 100.0)
                .map_or_default(|percent| every(scalar(percent, "%"))),
            None => Quantities::new(),
        };
        Ok(Capacities {
            capacity,
            max_capacity,
        })
    }

    pub(super) fn max_allocation(&mut self, keys: &Keys<'a>) -> Result<Quantities, Error> {
        let older = [
            ("maximum-allocation-mb", "memory-mb"),
            ("maximum-allocation-vcores", "vcores"),
        ];
        let older = older.into_iter().filter_map(|(key, name)| {
            Some((keys.get(key).filter(|most| most.text() != "-1")?, name))
        });
        let Some(vector) = keys.get("maximum-allocation") else {
            let each = older.map(|(most, name)| {
                self.types.vector(
                    &format!("{name}={}", most.text()),
                    Gigabyte::Binary,
                    most,
                    self.notes,
                )
            });
            return Ok(each
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .flatten()
                .collect());
        };
        older.for_each(|(ignored, _)| {
            self.notes.add(
                NoteKind::Dropped,
                ignored,
                "YARN ignored it too, since maximum-allocation is set",
            );
        });
        let most = self
            .types
            .vector(vector.text(), Gigabyte::Binary, vector, self.notes)?;
        self.note_omissions(vector, &most);
        Ok(most)
    }

    fn note_omissions(&mut self, setting: &Property, limits: &Quantities) {
        let omitted: Vec<_> = self
            .types
            .custom()
            .filter(|name| !limits.contains_key(*name))
            .collect();
        if !omitted.is_empty() {
            let text = format!(
                "it leaves out {}, which YARN read as a limit of 0; here that limit is inherited. Write 0 to ban it",
                omitted.join(", ")
            );
            self.notes.add(NoteKind::Warning, setting, text);
        }
    }
}
