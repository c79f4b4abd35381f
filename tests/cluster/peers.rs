//! Scenarios that need other people's programs or files, which `.ci/run` provides.
//! `--include-ignored` runs them.

use std::{collections::BTreeSet, fs, path::Path};

use tokio::process::Command;
use yarnq::sandbox::{Port, Process};

use crate::{harness::*, manifests::*};

scenarios![
    the_page_works_in_chromium_and_yarns_client_reads_the_api,
    promtool_accepts_the_metrics_and_the_rules,
    real_yarn_configurations_import
];

fn the_page_works_in_chromium_and_yarns_client_reads_the_api(c: &mut Cluster) {
    c.nodes("cpu-1 cpu-2 cpu-3", "cpu=64 memory=256Gi", "");
    c.nodes(
        "a100-1 a100-2",
        "cpu=96 memory=1Ti gpu=8",
        "yarnq.io/partition=a100",
    );
    c.kubectl("apply -f examples/teams.yaml");
    c.await_queues();
    c.apply_as(
        "alice",
        pod("resnet", "training", "cpu=16 memory=128Gi gpu=2")
            .app("resnet")
            .times(7),
    )
    .unwrap();
    c.apply_as(
        "alice",
        pod("ranker", "serving", "cpu=4 memory=16Gi gpu=1")
            .app("ranker")
            .times(1),
    )
    .unwrap();
    c.apply_as(
        "alice",
        pod("llm", "training", "cpu=32 memory=256Gi gpu=8")
            .gang("llm", 2)
            .times(2),
    )
    .unwrap();
    c.apply_as(
        "bob",
        pod("report", "adhoc", "cpu=8 memory=24Gi")
            .app("report")
            .times(8),
    )
    .unwrap();
    c.apply_as("bob", pod("notebook", "", "cpu=4 memory=16Gi"))
        .unwrap();
    let hub = c.service_account("plain:hub", "");
    c.patch(
        "queue root",
        "{spec: {cluster: {proxyUsers: [{serviceAccount: plain/hub, userFrom: user}]}}}",
    );
    c.await_queues();
    c.apply_as(
        &hub,
        pod("hostile", "adhoc", "cpu=1")
            .annotation("user", "<img src=x onerror=alert(1)>\u{1b}[2J"),
    )
    .unwrap();
    c.counts("", is_running, 16);
    assert_has(&c.yarnq("apps"), &["alert(1)>\\u{1b}[2J"]);

    let port = Port::reserve().unwrap();
    let mut ui = Command::new(YARNQ);
    let ui = Process::start(
        ui.args(["ui", "--addr", &port.to_string()])
            .env("KUBECONFIG", c.plane.admin_kubeconfig()),
        &c.plane.path("ui.log"),
    )
    .unwrap();
    until(|| expect(ui.log().contains("Serving"), ui.log()));
    for script in ["yarn_client.py", "page.py"] {
        let mut python = Command::new("python3");
        python
            .arg(Path::new("tests/cluster").join(script))
            .arg(format!("http://{port}"))
            .arg(c.plane.programs.folder().join("kubectl"));
        c.run(python.arg(env!("CARGO_TARGET_TMPDIR")), "")
            .unwrap_or_else(|output| panic!("{output}"));
    }
}

fn promtool_accepts_the_metrics_and_the_rules(c: &mut Cluster) {
    c.nodes("n", "cpu=8 gpu=4", "");
    c.queues(&[("root.a", "")]);
    c.start_pod(&pod("p", "a", "gpu=1"));
    c.refuses(pod("big", "a", "gpu=5"), &["Exceeds"]);
    let metrics = c.operator.get("/metrics").unwrap();
    c.run(
        Command::new("promtool").args(["check", "metrics"]),
        &metrics,
    )
    .unwrap();
    c.run(
        Command::new("promtool").args(["check", "rules", "charts/yarnq/files/alerts.yaml"]),
        "",
    )
    .unwrap();

    let queries = ["alerts.yaml", "dashboard.json"]
        .map(|file| fs::read_to_string(Path::new("charts/yarnq/files").join(file)).unwrap())
        .concat();
    let series = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("yarnq_"))
            .map(String::from)
            .collect()
    };
    let used = series(&queries);
    let served = series(
        &metrics
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    assert!(
        used.len() > 8 && used.is_subset(&served),
        "{:?}",
        used.difference(&served)
    );
    let everything = "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,ui.enabled=true,certificate.certManager.enabled=true";
    c.run(
        c.plane.programs.command("helm").args([
            "lint",
            "--strict",
            "charts/yarnq",
            "--set",
            everything,
        ]),
        "",
    )
    .unwrap();
}

/// `YARNQ_YARN_CONFIGS` is a folder of folders of real configurations. Each share here is worked
/// out from their XML.
fn real_yarn_configurations_import(c: &mut Cluster) {
    c.nodes("n", "cpu=100 memory=1000Gi", "");
    let sets = fs::read_dir(std::env::var("YARNQ_YARN_CONFIGS").unwrap())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let sets: Vec<_> = sets.filter(|path| path.is_dir()).collect();
    assert!(!sets.is_empty(), "the folder has no configurations");
    for set in sets {
        let imported = c
            .run(
                Command::new("sh")
                    .args(["-c", "\"$0\" import \"$1\" 2>/dev/null", YARNQ])
                    .arg(&set),
                "",
            )
            .unwrap();
        c.apply(imported);
        c.await_queues();
        let cores: &[(&str, &str)] = match set.file_name().unwrap().to_str().unwrap() {
            "hadoop3-stock" | "ambari-hdp" => &[("default", "100")],
            "absolute-gpu" => &[("default", "20"), ("dev", "20")],
            "production-mappings-labels" => &[
                ("default", "35"),
                ("essential", "10"),
                ("gpus", "2"),
                ("launchers", "3"),
                ("production", "50"),
            ],
            "nested-acls" => &[
                ("applications", "100"),
                ("applications.development", "50"),
                ("applications.quality", "50"),
            ],
            "weights-auto-create" => &[
                ("production", "70"),
                ("development", "20"),
                ("auto-parent", "10"),
            ],
            "fair-drf-nested" => &[
                ("admins.alice", "4"),
                ("admins.bob", "2"),
                ("default", "33333m"),
            ],
            _ => &[],
        };
        for (queue, cores) in cores {
            c.status(&format!("root.{queue}"), "guaranteed/cpu", *cores);
        }
        assert!(!c.kubectl("get queues").contains("NotReady"));
        c.kubectl("delete queues,resourcetypes --all");
    }
}
