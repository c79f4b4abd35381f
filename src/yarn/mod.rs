//! Hadoop YARN: its configuration files in, and its REST shapes out.
//!
//! Importing reads every file into `properties`, or as a FairScheduler allocation file. `capacity` and `fair` each
//! turn one scheduler's settings into a `draft` of the queue tree. Whatever nothing asked for is then reported, so
//! that no setting is dropped in silence.

mod capacity;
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
        self.0.push(Note { kind, subject: subject.to_string(), text: text.into() });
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
    let (mut notes, mut files) = (Notes::default(), Vec::new());
    for path in paths {
        files.extend(xml_files(path)?);
    }
    let documents = xml::read_all(&files)?;
    let (mut allocations, mut configurations) = (Vec::new(), Vec::new());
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
    let mut types = resource_types::Types::read(&properties, &mut notes)?;
    let mut draft = draft::Draft::new();
    let class = properties.get("yarn.resourcemanager.scheduler.class");
    let has_capacity = properties.has_under(capacity::PREFIX);
    let fair = match class {
        Some(class) => class.value.contains("FairScheduler"),
        None => !has_capacity,
    };
    if class.is_some_and(|class| class.value.contains("FifoScheduler")) {
        notes.add(NoteKind::Warning, "FifoScheduler", "it has no queues, so any queue settings here were not in use");
    }
    match allocations.split_first() {
        Some((first, others)) if fair || !has_capacity => {
            fair::read(first, &properties, &mut types, &mut draft, &mut notes)?;
            for other in others {
                notes.add(
                    NoteKind::Dropped,
                    &other.place,
                    format!("only one allocation file is read, and that is {}", first.place),
                );
            }
        }
        _ => {
            let why =
                "the CapacityScheduler's settings were imported instead; yarn.resourcemanager.scheduler.class decides";
            for unused in &allocations {
                notes.add(NoteKind::Dropped, &unused.place, why);
            }
            if has_capacity {
                capacity::read(&properties, &mut types, &mut draft, &mut notes)?;
            }
        }
    }
    leftovers::report(&properties, &draft, fair && !allocations.is_empty(), &mut notes);
    let (queues, resource_types) = (draft.finish(&mut notes)?, types.finish(&mut notes));
    if queues.is_empty() && resource_types.is_empty() {
        return Err(Error::Nothing);
    }
    notes.0.sort_by_key(|note| note.kind);
    let mut seen = crate::Set::default();
    notes.0.retain(|note| seen.insert(note.to_string()));
    Ok(Imported { resource_types, queues, notes: notes.0 })
}

fn xml_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| Error::Read(path.into(), error))?;
    files.retain(|file| file.is_file() && file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xml")));
    // Hadoop lays its files over each other in this order.
    let rank = |file: &PathBuf| {
        ["core-site", "yarn-site"]
            .iter()
            .position(|name| file.file_stem().is_some_and(|stem| stem == *name))
            .unwrap_or(2)
    };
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
            yaml::write(&Manifest { api_version, kind: "ResourceType", metadata: &each.metadata, spec: &each.spec })
        });
        let queues = self.queues.iter().map(|each| {
            yaml::write(&Manifest { api_version, kind: "Queue", metadata: &each.metadata, spec: &each.spec })
        });
        Ok(types.chain(queues).collect::<Result<Vec<_>, _>>()?.join("---\n"))
    }
}
