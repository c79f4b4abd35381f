//! The shape of `src/scheduler`, which the compiler alone would let decay.

use std::{fs, path::Path};

use regex::Regex;

/// Each may use only those before it.
const FOLDERS: [&str; 4] = ["state", "policy", "planner", "explain"];

/// Each file under `folder`, by its path, without its comments.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim().starts_with("//"));
            found.push((path.display().to_string(), code.collect()));
        }
    }
    found
}

#[test]
fn only_the_front_implements_the_scheduler() {
    let mut sources = sources(Path::new("src"));
    sources.retain(|(_, code)| code.contains("impl Scheduler"));
    let paths: Vec<_> = sources.iter().map(|(path, _)| path).collect();
    assert_eq!(paths, ["src/scheduler/mod.rs"]);
}

#[test]
fn the_folders_of_the_core_depend_one_way() {
    for (index, folder) in FOLDERS.iter().enumerate() {
        let later = FOLDERS[index + 1..].iter().map(|name| format!("{name}::"));
        let forbidden: Vec<_> = later.chain([r"Scheduler\b".into()]).collect();
        let forbidden = Regex::new(&format!(r"\b({})", forbidden.join("|"))).unwrap();
        for (path, code) in sources(&Path::new("src/scheduler").join(folder)) {
            assert_eq!(forbidden.find(&code), None, "{path}");
        }
    }
}
