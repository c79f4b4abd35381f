//! Shell completion, for `yarnq` and for `kubectl yarnq`.

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use super::output::print;

#[derive(clap::Args)]
pub struct Completion {
    shell: Shell,
}

impl Completion {
    pub fn run(self, mut command: Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "yarnq", &mut script);
        print(&String::from_utf8(script)?)
    }
}

/// kubectl passes the words so far, and reads one candidate a line and then a directive.
pub fn for_kubectl(mut root: Command, words: &[OsString]) -> Result<ExitCode> {
    const OFFER_FILES: &str = ":0\n";
    const OFFER_NO_FILES: &str = ":4\n";
    root.build();
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let (typed, before) = words
        .split_last()
        .map_or(("", &[][..]), |(typed, before)| (typed.as_ref(), before));
    let command = before
        .iter()
        .find_map(|word| root.find_subcommand(word.as_ref()))
        .unwrap_or(&root);
    let spellings = |option: &clap::Arg| {
        option
            .get_long()
            .map(|long| format!("--{long}"))
            .into_iter()
            .chain(option.get_short().map(|short| format!("-{short}")))
    };
    let open = command.get_opts().find(|option| {
        spellings(option).any(|spelling| before.last().is_some_and(|last| *last == spelling))
    });
    let candidates: Vec<String> = match open {
        Some(option) => option
            .get_possible_values()
            .iter()
            .map(|value| value.get_name().into())
            .collect(),
        None if typed.starts_with('-') => command.get_arguments().flat_map(spellings).collect(),
        None => command
            .get_subcommands()
            .map(|each| {
                format!(
                    "{}\t{}",
                    each.get_name(),
                    each.get_about().unwrap_or_default()
                )
            })
            .collect(),
    };
    let lines: String = candidates
        .iter()
        .filter(|candidate| candidate.starts_with(typed))
        .flat_map(|candidate| [candidate, "\n"])
        .collect();
    print(
        &(lines
            + if candidates.is_empty() {
                OFFER_FILES
            } else {
                OFFER_NO_FILES
            }),
    )?;
    Ok(ExitCode::SUCCESS)
}
