//! Reading manifests and printing answers.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{api::yaml, report::Listing};

const MAX_INPUT: u64 = 64 << 20;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Wide,
    Json,
    Yaml,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// The output format
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        default_value = "table"
    )]
    pub format: Format,
}

impl Output {
    pub fn is_wide(self) -> bool {
        self.format == Format::Wide
    }

    pub fn listing(self, mut listing: Listing) -> Result<()> {
        self.print(
            &json!({"items": std::mem::take(&mut listing.items)}),
            || listing.text(),
        )
    }

    pub fn print(self, data: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&match self.format {
            Format::Json => serde_json::to_string_pretty(data)? + "\n",
            Format::Yaml => yaml::write(data)?,
            Format::Table | Format::Wide => text(),
        })
    }
}

/// Unlike `print!`, this survives a reader that has gone.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}

/// The objects in a YAML or JSON file, in those of a folder, or on standard input for `-`.
pub fn read_objects(path: &Path) -> Result<Vec<Value>> {
    let context = || format!("cannot read {}", path.display());
    if path.is_dir() {
        let mut files: Vec<_> = std::fs::read_dir(path)
            .with_context(context)?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<_>>()?;
        files.retain(|file| {
            file.is_file()
                && file.extension().is_some_and(|ending| {
                    ["yaml", "yml", "json"].iter().any(|known| ending == *known)
                })
        });
        files.sort();
        return Ok(files
            .iter()
            .map(|file| read_objects(file))
            .collect::<Result<Vec<_>>>()?
            .concat());
    }
    yaml::objects(&read_text(path)?).with_context(context)
}

/// The text of a file, or of standard input for `-`.
pub fn read_text(path: &Path) -> Result<String> {
    let context = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path).with_context(context)?)
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_INPUT + 1)
        .read_to_end(&mut bytes)
        .with_context(context)?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT,
        "{} is over the limit of {} MiB",
        path.display(),
        MAX_INPUT >> 20
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !malformed,
        "{} is not UTF-8; save it as that",
        path.display()
    );
    Ok(text.into_owned())
}
