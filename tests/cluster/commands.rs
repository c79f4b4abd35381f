//! The commands that look at a cluster.

use serde_json::{Value, json};
use tokio::process::Command;
use yarnq::sandbox::Port;

use crate::{harness::*, manifests::*};

scenarios![
    listings_show_the_cluster_in_every_format,
    why_answers_before_submitting_and_for_a_tenant,
    errors_are_one_line_and_pipes_are_clean,
    a_live_check_shows_what_would_change,
    the_sandbox_plays_its_tour,
];

fn set_up(c: &Cluster) {
    c.nodes("n", "cpu=8 gpu=4", "");
    c.queues(&[("root.a", "maxCapacity: {gpu: 2}"), ("root.b", "")]);
    c.apply_as(
        "alice",
        pod("train", "a", "cpu=1 gpu=2").app("train").times(2),
    )
    .unwrap();
    c.apply_as("bob", pod("plain/private", "b", "cpu=1"))
        .unwrap();
    c.waits("train-1", "QueueFull");
    c.status("root.a", "waitingPods", 1);
}

fn squeezed(text: &str) -> String {
    text.split(' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn listings_show_the_cluster_in_every_format(c: &mut Cluster) {
    set_up(c);
    assert_has(
        &squeezed(&c.yarnq("queues")),
        &["NVIDIA.COM/GPU", "\n a Running 1 1 1/4/8 2/2/2"],
    );
    assert_has(
        &squeezed(&c.kubectl("get queues")),
        &["root.a Running 1 1 cpu 1/4/8, nvidia.com/gpu 2/2/2"],
    );
    assert_has(&squeezed(&c.yarnq("nodes")), &["n Ready - - 6/8 2/4"]);
    assert_has(
        &squeezed(&c.yarnq("top")),
        &[
            "a Running 1 1",
            "default train root.a alice Running 1 1",
            "QueueFull",
        ],
    );
    assert_has(&c.yarnq("queues a -o wide"), &["MAX ALLOCATION"]);
    let names = |line| {
        let listed: Value = serde_yaml::from_str(&c.yarnq(line)).unwrap();
        listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["name"].clone())
            .collect::<Value>()
    };
    assert_eq!(names("queues -o json"), json!(["root", "root.a", "root.b"]));
    assert_eq!(
        [
            names("apps -o yaml"),
            names("apps -n plain -o json"),
            names("apps -A -o json")
        ],
        [
            json!(["train"]),
            json!(["private"]),
            json!(["train", "private"])
        ]
    );

    let folder = tempfile::tempdir().unwrap();
    for name in ["kubectl-yarnq", "kubectl_complete-yarnq"] {
        std::os::unix::fs::symlink(YARNQ, folder.path().join(name)).unwrap();
    }
    let kubectl = |line: &str| {
        c.run(
            c.plane
                .programs
                .command("kubectl")
                .args(line.split(' '))
                .env("PATH", folder.path()),
            "",
        )
        .unwrap()
    };
    assert_has(&kubectl("yarnq --context sandbox apps"), &["train"]);
    assert_has(&kubectl("__complete yarnq qu"), &["queues"]);
    assert_has(&c.yarnq("completion bash"), &["release-all"]);
}

fn why_answers_before_submitting_and_for_a_tenant(c: &mut Cluster) {
    set_up(c);
    let forecast = |manifest: Pod| c.yarnq_as("alice", "why -f -", &manifest.to_string());
    assert_has(
        &forecast(pod("p", "a", "gpu=3")).unwrap_err(),
        &["would be refused", "ExceedsQueueCeiling: "],
    );
    assert_has(
        &forecast(pod("p", "a", "gpu=1").within("Job")).unwrap(),
        &["would wait", "QueueFull: "],
    );
    assert_has(
        &forecast(pod("p", "b", "gpu=1")).unwrap(),
        &["would start now"],
    );
    assert!(c.pod("p").is_null());

    assert_has(
        &c.yarnq_as("alice", "why train-1", "").unwrap(),
        &["QueueFull: ", "ceiling of 2", "default/train"],
    );
    assert_has(
        &c.yarnq_as("alice", "apps", "").unwrap(),
        &["train", "QueueFull"],
    );
    assert_has(&c.yarnq("why train-0"), &["is on node n"]);
    let metrics = c.operator.get("/metrics").unwrap();
    assert!(
        ["alice", "train", "private"]
            .iter()
            .all(|name| !metrics.contains(name))
    );
}

fn errors_are_one_line_and_pipes_are_clean(c: &mut Cluster) {
    let closed = Port::reserve().unwrap();
    let elsewhere = c.plane.path("elsewhere.kubeconfig");
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(c.plane.admin_kubeconfig()).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["server"] = format!("https://{closed}").into();
    std::fs::write(elsewhere, config.to_string()).unwrap();
    c.plane.kubeconfig_with("stranger", "expired").unwrap();
    for (user, line, cause) in [
        ("elsewhere", "queues", "cannot reach the cluster"),
        ("elsewhere", "nodes", "cannot reach the cluster"),
        ("stranger", "queues", "does not accept your credentials"),
        ("nobody", "queues", "yarnq-observer"),
        ("nobody", "ui", "yarnq-observer"),
        ("nobody", "why p", "forbidden"),
        ("admin", "why absent", "there is no pod, job or ask"),
    ] {
        let error = c.yarnq_as(user, line, "").unwrap_err();
        assert!(
            error.starts_with("error: ") && error.contains(cause) && !error.contains('\n'),
            "{line}: {error}"
        );
    }
    let piped = c
        .run(
            Command::new("sh").args([
                "-c",
                "\"$0\" top --count 99 --interval 100ms | head -n 1",
                YARNQ,
            ]),
            "",
        )
        .unwrap();
    assert_eq!(squeezed(&piped), "QUEUE STATE RUNNING WAITING");
}

fn a_live_check_shows_what_would_change(c: &mut Cluster) {
    set_up(c);
    let report = c
        .yarnq_as(
            "admin",
            "check --live -f -",
            &object("Queue", "root.a", "maxCapacity: {gpu: 1}"),
        )
        .unwrap();
    assert_has(
        &report,
        &[
            "root.a: ceiling nvidia.com/gpu 2 -> 1",
            "default/train-0 (running): Exceeds",
            "default/train-1 (waiting): Exceeds",
        ],
    );
    c.status("root.a", "ceiling/gpu", "2");
}

fn the_sandbox_plays_its_tour(c: &mut Cluster) {
    let folder = tempfile::tempdir().unwrap();
    let mut sandbox = Command::new(YARNQ);
    sandbox
        .args(["sandbox", "--exit", "--bin-dir"])
        .arg(c.plane.programs.folder())
        .current_dir(&folder)
        .env("TMPDIR", folder.path());
    assert_has(
        &c.run(&mut sandbox, "").unwrap(),
        &[
            "Running",
            "QueueFull: ",
            "ExceedsMaxAllocation: ",
            "export KUBECONFIG=",
        ],
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_has(
        &c.run(
            Command::new(YARNQ)
                .arg("sandbox")
                .env_remove("YARNQ_BIN_DIR")
                .env("PATH", "")
                .env("XDG_CACHE_HOME", folder.path()),
            "",
        )
        .unwrap_err(),
        &["install micromamba"],
    );
}
