//! What each of YARN's settings becomes.

use crate::{configuration, import, run};

#[test]
fn a_folder_carries_over_whole() {
    let imported = run(
        &format!("import {}/examples/hadoop", env!("CARGO_MANIFEST_DIR")),
        &[],
    );
    imported
        .has(
            "gpu",
            "",
            "{resource: nvidia.com/gpu, aliases: [yarn.io/gpu]}",
        )
        .has("root", "/preemption/reclaim", "Enabled")
        .has("root", "/cluster/partitions", "{a100: {}}")
        .has(
            "root",
            "/cluster/placementRules/0",
            "{match: {groups: [research]}, queue: root.ml-team}",
        )
        .has("root.etl", "/users", "{minimumPercent: 25, limitFactor: 2}")
        .has("root.etl", "/apps/maxLifetime", "24h")
        .has("root.ml-team", "/aliases", "[ML_Team]")
        .has("root.ml-team", "/users/limitFactor", "1")
        .has("root.ml-team", "/maxAllocation", "{cpu: 8, memory: 64Gi}")
        .has("root.ml-team", "/partitions/a100/capacity/default", "100%")
        .has("root.users", "/autoCreate/template/capacity/default", "10%")
        .says(&["warning", "leaves out nvidia.com/gpu"])
        .says(&["to do", "kubectl label node"]);
    assert!(run("check -f a.yaml", &[("a.yaml", imported.out.as_bytes())]).ok);
}

#[test]
fn nothing_is_dropped_in_silence_and_strict_fails_on_it() {
    let xml = configuration(
        "yarn.resource-types=yarn.io/gpu\nroot.queues=a\nroot.a.capacity=[memory=1024,vcores=1,gpu=1]\nroot.a.maximum-capcity=50\nroot.b.capacity=1",
    );
    import(&xml)
        .says(&["not carried over", "gpu=1", "did you mean yarn.io/gpu"])
        .says(&["not carried over", "maximum-capcity", "did you mean"])
        .says(&["not carried over", "root.b.capacity", "a.xml:6"]);
    run("import --strict a.xml", &[("a.xml", xml.as_bytes())])
        .fails(&["3 settings do not carry over"]);
    assert!(
        run(
            "import --strict a.xml",
            &[(
                "a.xml",
                configuration("root.queues=a\nroot.a.capacity=100").as_bytes()
            )]
        )
        .ok
    );
}

#[test]
fn an_open_root_keeps_a_leafs_list_void_and_says_so() {
    let imported = import(configuration(
        "root.queues=a\nroot.a.capacity=100\nroot.a.acl_submit_applications=alice",
    ));
    imported
        .has("root", "/submit/users", "['*']")
        .says(&["warning", "root", "everyone"]);
}

#[test]
fn names_never_collide() {
    let imported = import(configuration("root.queues=a-b,A_B,a_b,no"));
    let checked = run("check -f a.yaml", &[("a.yaml", imported.out.as_bytes())]);
    assert!(
        checked.ok && checked.out.contains("5 objects are valid"),
        "{checked:?}"
    );
    imported.has("root.a-b", "/aliases", "null");
}

#[test]
fn json_mapping_rules_carry_over() {
    let rules = r#"{"rules": [{"type": "user", "matches": "*", "policy": "user", "parentQueue": "root.users", "fallbackResult": "reject"}]}"#;
    let xml = configuration(&format!(
        "root.queues=users\nroot.users.auto-queue-creation-v2.enabled=true\nmapping-rule-format=json\nmapping-rule-json={rules}"
    ));
    import(xml)
        .has(
            "root",
            "/cluster/placementRules/0/queue",
            "'root.users.{user}'",
        )
        .has("root", "/cluster/placementRules/0/otherwise", "Reject");
}

#[test]
fn a_fair_scheduler_file_carries_over() {
    import(r#"<allocations><queue name="eng"><weight>3</weight><maxResources>8192 mb, 4 vcores</maxResources><maxRunningApps>5</maxRunningApps>
        <queue name="ci"><schedulingPolicy>fifo</schedulingPolicy></queue></queue><surprise/></allocations>"#)
        .has("root", "/ordering", "Fair")
        .has("root.eng", "/capacity/default", "3w")
        .has("root.eng", "/maxCapacity", "{cpu: 4, memory: 8Gi}")
        .has("root.eng", "/apps/maxRunning", "5")
        .has("root.eng.ci", "/ordering", "Fifo")
        .says(&["not carried over", "surprise"]);
}

#[test]
fn the_fair_scheduler_keeps_its_rules_its_step_and_its_driver_shares() {
    let site = configuration(
        "yarn.resourcemanager.scheduler.class=FairScheduler\nyarn.scheduler.minimum-allocation-mb=4096\nyarn.admin.acl=yarn\nroot.queues=unused",
    );
    let allocations = r#"<allocations><queueMaxAMShareDefault>0.1</queueMaxAMShareDefault><queue name="a"><maxAMShare>0.8</maxAMShare></queue>
        <queuePlacementPolicy><rule name="specified" create="false"/><rule name="user"/></queuePlacementPolicy></allocations>"#;
    let files = [
        ("yarn-site.xml", site.as_bytes()),
        ("fair-scheduler.xml", allocations.as_bytes()),
        ("fair-2019.xml", b"<allocations/>"),
    ];
    run("import .", &files)
        .has("root", "/cluster/placementRules/0/create", "false")
        .has("root", "/administer/users", "[yarn]")
        .has("root", "/apps/maxDriverPercent", "80")
        .has("root.default", "/apps/maxDriverPercent", "10")
        .has("memory", "/increment", "1Gi");
    run("import .", &files[..1]).fails(&["fair-scheduler.xml", "pass this allocation file"]);
}

#[test]
fn a_backup_beside_the_live_file_is_skipped_and_administrators_close_nothing() {
    let live = configuration(
        "root.queues=a\nroot.a.capacity=100\nroot.acl_submit_applications= \nyarn.admin.acl=yarn",
    );
    let backup = configuration("root.a.capacity=10");
    run(
        "import .",
        &[
            ("capacity-scheduler.xml", live.as_bytes()),
            ("capacity-scheduler_old.xml", backup.as_bytes()),
        ],
    )
    .has("root.a", "/capacity/default", "100%")
    .has("root", "/submit/users", "['*']")
    .says(&["capacity-scheduler_old.xml", "skipped"]);
}
