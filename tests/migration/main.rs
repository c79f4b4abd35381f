//! Leaving YARN, with no cluster: `yarnq import` and `yarnq check` as commands, and Hadoop's
//! recorded answers.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "helpers of tests are tests too"
)]

mod capacities;
mod check;
mod files;
mod settings;

use std::{fs, process::Command};

use serde_json::Value;
use yarnq::api::yaml;

#[derive(Debug)]
struct Run {
    ok: bool,
    out: String,
    err: String,
}

/// Runs yarnq in a new folder that has `files`.
fn run(line: &str, files: &[(&str, &[u8])]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_yarnq"));
    let output = command
        .args(line.split(' '))
        .current_dir(&folder)
        .env("KUBECONFIG", "/dev/null")
        .output()
        .unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run {
        ok: output.status.success(),
        out,
        err,
    }
}

/// A Hadoop file from lines of `key=value`. A key that does not start with `yarn.` is the
/// `CapacityScheduler`'s.
fn configuration(lines: &str) -> String {
    let properties = lines
        .lines()
        .filter_map(|line| line.trim_start().split_once('='))
        .map(|(key, value)| {
            let prefix = if key.starts_with("yarn.") {
                ""
            } else {
                "yarn.scheduler.capacity."
            };
            [
                "  <property><name>",
                prefix,
                key,
                "</name><value>",
                value,
                "</value></property>\n",
            ]
            .concat()
        });
    format!(
        "<configuration>\n{}</configuration>\n",
        properties.collect::<String>()
    )
}

fn import(xml: impl AsRef<[u8]>) -> Run {
    run("import .", &[("a.xml", xml.as_ref())])
}

impl Run {
    #[track_caller]
    fn spec(&self, name: &str) -> Value {
        assert!(self.ok, "{}", self.err);
        let found = yaml::objects(&self.out)
            .unwrap()
            .into_iter()
            .find(|object| object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("{name} is not in {}", self.out))["spec"].take()
    }

    /// `expected` is YAML.
    #[track_caller]
    fn has(&self, name: &str, pointer: &str, expected: &str) -> &Self {
        assert_eq!(
            self.spec(name).pointer(pointer).unwrap_or(&Value::Null),
            &serde_yaml::from_str::<Value>(expected).unwrap(),
            "{name} {pointer}"
        );
        self
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) -> &Self {
        assert!(
            self.err
                .lines()
                .any(|line| parts.iter().all(|part| line.contains(part))),
            "{parts:?} are not in {}",
            self.err
        );
        self
    }

    #[track_caller]
    fn fails(&self, parts: &[&str]) {
        assert!(!self.says(parts).ok && self.out.is_empty(), "{self:?}");
    }
}
