//! Files that are generated and committed must match their sources. `YARNQ_UPDATE=1 cargo test
//! --test generated` writes them anew.

#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

use std::{fmt::Write, fs, path::Path};

use yarnq::{
    api::{schema, yaml},
    sandbox::Programs,
};

fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("YARNQ_UPDATE").is_some() {
        fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
        fs::write(path, expected).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == expected,
        "{path} is stale: run YARNQ_UPDATE=1 cargo test --test generated"
    );
}

#[tokio::test]
async fn the_crds_and_the_plain_manifests_are_current() {
    for crd in schema::crds().unwrap() {
        let text = format!(
            "# Generated from src/api. Do not edit.\n{}",
            yaml::write(&crd).unwrap()
        );
        for folder in ["crds", "charts/yarnq/files/crds"] {
            assert_current(
                &format!(
                    "{folder}/{}.yaml",
                    crd["spec"]["names"]["plural"].as_str().unwrap()
                ),
                &text,
            );
        }
    }
    let mut helm = Programs::from_environment().await.unwrap().command("helm");
    helm.args([
        "template",
        "yarnq",
        "charts/yarnq",
        "--namespace",
        "yarnq-system",
        "--kube-version",
        "1.34.0",
    ])
    .env("KUBECONFIG", "/dev/null");
    let rendered = helm.output().await.unwrap();
    assert!(
        rendered.status.success(),
        "{}",
        String::from_utf8_lossy(&rendered.stderr)
    );
    let mut text = "# Generated from charts/yarnq. Do not edit.\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: yarnq-system\n".to_owned();
    // Written again by us, since versions of Helm differ in their blank lines.
    for object in yaml::objects(&String::from_utf8(rendered.stdout).unwrap()).unwrap() {
        text.extend(["---\n", &yaml::write(&object).unwrap()]);
    }
    assert_current("deploy/yarnq.yaml", &text);
}

/// A week on a busy cluster of 64 GPUs, with many small jobs and a few gangs.
#[test]
fn the_example_trace_is_current() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = "submit,duration,run_time,queue,user,pods,cpu,nvidia.com/gpu\n".to_owned();
    let mut submit = 0;
    for _ in 0..500 {
        submit += random.u32(..2400);
        let duration = random.u32(300..600) << random.u32(..8);
        let run_time = duration * random.u32(1..4);
        let queue = random
            .choice(["research", "research", "product", "students"])
            .unwrap();
        let user = random.u8(1..5);
        let (pods, gpus) = match random.u8(..20) {
            0..9 => (1, 1),
            9..12 => (1, 2),
            12..15 => (1, 4),
            15..18 => (1, 8),
            18 => (2, 8),
            _ => (4, 8),
        };
        let cpus = 8 * gpus;
        let times = format!("{submit},{duration},{run_time}");
        writeln!(text, "{times},{queue},{queue}-{user},{pods},{cpus},{gpus}").unwrap();
    }
    assert_current("examples/trace.csv", &text);
}
