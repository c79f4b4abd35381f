//! Hadoop YARN: its configuration files in, and its REST shapes out.
//!
//! Importing reads every file into `properties`, or as a FairScheduler allocation file. `capacity`
//! and `fair` each turn one scheduler's settings into a `draft` of the queue tree. Whatever nothing
//! asked for is then reported, so that no setting is dropped in silence.

mod capacity;
mod cluster_wide;
mod draft;
mod fair;
mod leftovers;
mod mappings;
mod properties;
mod resource_types;
pub mod rest;
mod shares;
mod values;
mod xml;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::api::{Queue, ResourceType, yaml};

pub struct Imported {
    pub resource_types: Vec<ResourceType>,
    /// Parents first.
    pub queues: Vec<Queue>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub kind: NoteKind,
    /// The setting, with its file and line, or the queue.
    pub subject: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoteKind {
    /// The setting does not carry over.
    Dropped,
    /// It carries over, but may not do what its author meant, or not quite what it did.
    Warning,
    ToDo,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] std::io::Error),
    /// A place, and what is wrong there.
    #[error("{0}: {1}")]
    Invalid(String, String),
    #[error(
        "found no queue or resource settings; expected capacity-scheduler.xml, fair-scheduler.xml or resource-types.xml"
    )]
    Nothing,
}

#[derive(Default)]
struct Notes(Vec<Note>);

impl Notes {
    fn add(&mut self, kind: NoteKind, subject: impl fmt::Display, text: impl Into<String>) {
        self.0.push(Note {
            kind,
            subject: subject.to_string(),
            text: text.into(),
        });
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            NoteKind::Dropped => "not carried over",
            NoteKind::Warning => "warning",
            NoteKind::ToDo => "to do",
        };
        write!(f, "{kind}: {}: {}", self.subject, self.text)
    }
}

/// Reads files, and the XML files of folders. What each is, is told from its content.
pub fn import(paths: &[PathBuf]) -> Result<Imported, Error> {
    let mut notes = Notes::default();
    let mut files = Vec::new();
    for path in paths {
        files.extend(xml_files(path, &mut notes)?);
    }
    let documents = xml::read_all(&files)?;
    let mut allocations = Vec::new();
    let mut configurations = Vec::new();
    for document in documents {
        match document.name.as_str() {
            "allocations" => allocations.push(document),
            "configuration" => configurations.push(document),
            other => notes.add(
                NoteKind::Warning,
                &document.place,
                format!("skipped: <{other}> is neither <configuration> nor <allocations>"),
            ),
        }
    }
    let properties = properties::Properties::new(&configurations, &mut notes)?;
    let mut draft = draft::Draft::new();
    let class = properties.get("yarn.resourcemanager.scheduler.class");
    let has_capacity = properties.has_under(capacity::PREFIX);
    let fair = class.is_some_and(|class| class.value.contains("FairScheduler"))
        || (!has_capacity && !allocations.is_empty());
    let mut types = resource_types::Types::read(&properties, fair, &mut notes)?;
    if class.is_some_and(|class| class.value.contains("FifoScheduler")) {
        notes.add(
            NoteKind::Warning,
            "FifoScheduler",
            "it has no queues, so any queue settings here were not in use",
        );
    }
    if fair {
        let file = properties
            .get(&format!("{}allocation.file", fair::PREFIX))
            .map_or("fair-scheduler.xml", |file| file.text());
        let name = |path: &str| Path::new(path).file_name().map(ToOwned::to_owned);
        allocations.sort_by_key(|each| {
            each.place.rsplit_once(':').and_then(|(path, _)| name(path)) != name(file)
        });
        let missing = || {
            Error::Invalid(
                file.into(),
                "the FairScheduler is in use, so pass this allocation file too".into(),
            )
        };
        fair::read(
            allocations.first().ok_or_else(missing)?,
            &properties,
            &mut types,
            &mut draft,
            &mut notes,
        )?;
    } else if has_capacity {
        capacity::read(&properties, &mut types, &mut draft, &mut notes)?;
    }
    for unused in allocations.iter().skip(fair.into()) {
        let why = if fair {
            "another allocation file is the one in use"
        } else {
            "the CapacityScheduler is the one in use"
        };
        notes.add(NoteKind::Dropped, &unused.place, why);
    }
    if !draft.queues.is_empty() {
        cluster_wide::read(&properties, &mut draft, &mut notes)?;
    }
    leftovers::report(&properties, &draft, fair, &mut notes);
    let queues = draft.finish(&mut notes)?;
    let resource_types = types.finish(&mut notes)?;
    if queues.is_empty() && resource_types.is_empty() {
        return Err(Error::Nothing);
    }
    notes.0.sort_by_key(|note| note.kind);
    let mut seen = crate::Set::default();
    notes.0.retain(|note| seen.insert(note.to_string()));
    Ok(Imported {
        resource_types,
        queues,
        notes: notes.0,
    })
}

fn xml_files(path: &Path, notes: &mut Notes) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = std::fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| Error::Read(path.into(), error))?;
    files.retain(|file| {
        file.is_file()
            && file
                .extension()
                .is_some_and(|ending| ending.eq_ignore_ascii_case("xml"))
    });
    // Hadoop lays its files over each other in this order, and reads no others, such as a backup
    // beside them.
    let live = [
        "core-site",
        "yarn-site",
        "resource-types",
        "capacity-scheduler",
    ];
    let stem = |file: &PathBuf| {
        file.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let rank = |file: &PathBuf| live.iter().position(|name| stem(file) == *name);
    let present: Vec<_> = files
        .iter()
        .filter(|file| rank(file).is_some())
        .map(stem)
        .collect();
    for copy in files.extract_if(.., |file| {
        rank(file).is_none() && present.iter().any(|name| stem(file).contains(name))
    }) {
        notes.add(
            NoteKind::Warning,
            copy.display(),
            "skipped, as a copy of a file beside it, unless that includes it",
        );
    }
    files.sort_by_key(|file| (rank(file), file.clone()));
    Ok(files)
}

impl Imported {
    pub fn to_yaml(&self) -> Result<String, yaml::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Manifest<'a, S> {
            api_version: &'a str,
            kind: &'a str,
            metadata: &'a k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta,
            spec: &'a S,
        }
        let api_version = "yarnq.io/v1alpha1";
        let types = self.resource_types.iter().map(|each| {
            yaml::write(&Manifest {
                api_version,
                kind: "ResourceType",
                metadata: &each.metadata,
                spec: &each.spec,
            })
        });
        let queues = self.queues.iter().map(|each| {
            yaml::write(&Manifest {
                api_version,
                kind: "Queue",
                metadata: &each.metadata,
                spec: &each.spec,
            })
        });
        Ok(types
            .chain(queues)
            .collect::<Result<Vec<_>, _>>()?
            .join("---\n"))
    }
}
