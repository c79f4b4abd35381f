//! `yarnq import`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use super::output::print;
use crate::{report::clean, yarn};

#[derive(clap::Args)]
pub struct Import {
    /// Hadoop's XML files, or folders of them, such as /etc/hadoop/conf
    #[arg(required = true, value_name = "FILE_OR_DIR")]
    paths: Vec<PathBuf>,
    /// Fail, and print no manifests, if any setting does not carry over
    #[arg(long)]
    strict: bool,
}

impl Import {
    pub fn run(self) -> Result<ExitCode> {
        let imported = yarn::import(&self.paths)?;
        let notes: String = imported
            .notes
            .iter()
            .flat_map(|note| [clean(&note.to_string()), "\n".into()])
            .collect();
        eprint!("{notes}");
        let dropped = imported
            .notes
            .iter()
            .filter(|note| note.kind == yarn::NoteKind::Dropped)
            .count();
        anyhow::ensure!(
            !self.strict || dropped == 0,
            "{dropped} settings do not carry over, and --strict is set"
        );
        print(&imported.to_yaml()?)?;
        Ok(ExitCode::SUCCESS)
    }
}
