//! `yarnq check` with no cluster.

use crate::{Run, run};

fn check(flags: &str, manifests: &str) -> Run {
    run(
        format!("check -f a.yaml {flags}").trim(),
        &[("a.yaml", manifests.as_bytes())],
    )
}

fn queue(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: yarnq.io/v1alpha1\nkind: Queue\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
    )
}

#[test]
fn it_prints_each_queues_figures_however_the_file_was_saved() {
    let manifests = queue(
        "root.a",
        "capacity: {default: 25%}, maxCapacity: {default: 50%}, maxAllocation: {cpu: 2}",
    );
    let flags = "--nodes 2xcpu=8,nvidia.com/gpu=4";
    let out = check(flags, &manifests).out;
    let rows: Vec<_> = out
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert!(
        rows.contains(&"root.a cpu 4 8 2".into())
            && rows.contains(&"root.a nvidia.com/gpu 2 4 4".into()),
        "{out}"
    );
    assert_eq!(
        check(
            flags,
            &format!("\u{feff}# Ours.\n{manifests}---\n").replace('\n', "\r\n")
        )
        .out,
        out
    );
}

#[test]
fn it_names_the_object_and_the_field_of_a_mistake() {
    check("", &queue("root.a", "capacity: {default: lots}")).fails(&[
        "root.a",
        "spec.capacity.default",
        "lots",
    ]);
    check("", &queue("root.a", "maxAllocation: {cpu: 1e30}")).fails(&["spec.maxAllocation.cpu"]);
    check("", &queue("root.a", "user: {}")).fails(&["spec", "user", "not a field"]);
    check("", &queue("root.a", "apps: {maxLifetime: 1w}"))
        .fails(&["spec.apps.maxLifetime", "not well formed"]);
    assert!(check("", &queue("root.a", "users: {limitFactor: 0.000005}")).ok);
    check("", &queue("eng", "")).fails(&["metadata.name"]);
    check("", &queue("root.a", "").repeat(2)).fails(&["declared twice"]);
    check("", "a: [").fails(&["a.yaml", "line"]);
    assert!(
        !check("", &queue("root.p.a", ""))
            .says(&["ParentMissing"])
            .ok
    );
}

#[test]
fn warnings_fail_only_a_strict_check() {
    let manifests = [
        queue("root.a", "capacity: {default: 70%}"),
        queue("root.b", "capacity: {default: 70%}"),
    ]
    .concat();
    let lenient = check("--nodes cpu=10", &manifests);
    assert!(lenient.ok && lenient.out.contains("Overcommitted"));
    assert!(!check("--nodes cpu=10 --strict", &manifests).ok);
}
