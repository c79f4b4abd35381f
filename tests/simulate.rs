//! `yarnq simulate`, run as a command.

#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

use std::{fs, process::Command};

use serde_json::{Value, json};

const QUEUE: &str =
    "{apiVersion: yarnq.io/v1alpha1, kind: Queue, metadata: {name: root.NAME}, spec: {SPEC}}";

/// On four cores, `wide` must wait for `first`. `short` is done before that, and `long` is not.
const OVERTAKING: &str = "\
app,submit,duration,run_time,pods,cpu
first,0,600,600,2,1
wide,60,600,600,4,1
short,120,60,60,1,1
long,240,1200,1200,1,1
";

#[derive(Debug, PartialEq)]
struct Replay {
    figures: Value,
    jobs_out: String,
}

impl Replay {
    /// The cells of one column of `--jobs-out`.
    fn column(&self, name: &str) -> Vec<&str> {
        let mut rows = self.jobs_out.lines().map(|row| row.split(','));
        let index = rows
            .next()
            .unwrap()
            .position(|title| title == name)
            .unwrap();
        rows.map(|mut row| row.nth(index).unwrap()).collect()
    }
}

/// Returns what the command printed: `Err` if it failed.
fn yarnq(command: &mut Command) -> Result<String, String> {
    let output = command.env("KUBECONFIG", "/dev/null").output().unwrap();
    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

fn simulate(flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_yarnq"));
    command.arg("simulate").args(flags.split_whitespace());
    command
}

/// Each queue is the last part of its name, and its spec without the braces.
fn replay(trace: impl AsRef<[u8]>, queues: &[(&str, &str)], flags: &str) -> Result<Replay, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("trace"), trace).unwrap();
    let mut command = simulate(&format!(
        "--trace trace --jobs-out jobs.csv -o json {flags}"
    ));
    for (name, spec) in queues {
        let manifest = QUEUE.replace("NAME", name).replace("SPEC", spec);
        fs::write(folder.path().join(name), manifest).unwrap();
        command.args(["-f", name]);
    }
    let printed = yarnq(command.current_dir(&folder))?;
    Ok(Replay {
        figures: serde_json::from_str(&printed).unwrap(),
        jobs_out: fs::read_to_string(folder.path().join("jobs.csv")).unwrap(),
    })
}

fn on_four_cores(trace: impl AsRef<[u8]>, flags: &str) -> Result<Replay, String> {
    replay(trace, &[], &format!("--nodes 4xcpu=1 {flags}"))
}

#[test]
fn each_policy_starts_jobs_as_its_rule_says() {
    for (flags, starts) in [
        ("--policy fifo", ["0", "600", "1200", "1200"]),
        ("--policy first-fit", ["0", "1440", "120", "240"]),
        ("--policy easy", ["0", "600", "120", "1200"]),
        (
            "--policy easy --ignore-run-times",
            ["0", "600", "1200", "1200"],
        ),
        ("", ["0", "600", "1200", "1200"]),
    ] {
        let replay = on_four_cores(OVERTAKING, flags).unwrap();
        assert_eq!(replay.column("start"), starts, "{flags}");
    }
}

#[test]
fn the_figures_follow_their_definitions() {
    // The waits are 0, 9, 18 and 16 minutes. Two of four cores are in use until the last arrival.
    let figures = on_four_cores(OVERTAKING, "--policy fifo").unwrap().figures;
    let overall = &figures["overall"];
    assert_eq!(overall["meanWaitMinutes"], 10.75);
    assert_eq!(overall["weightedWaitMinutes"], 8.75);
    assert_eq!(overall["withinGuaranteeWaitMinutes"], 0.0);
    assert_eq!(overall["longestWaitMinutes"], 18.0);
    assert_eq!(overall["slowdown"], (1.0 + 1.9 + 19.0 + 1.8) / 4.0);
    assert_eq!(figures["usePercent"], 50.0);
    assert_eq!(figures["bySize"][0]["meanWaitMinutes"], 17.0);
    assert_eq!(figures["byQueue"][0]["name"], "root");
}

#[test]
fn refused_jobs_are_counted_and_keep_their_rows() {
    let trace = "submit,duration,queue,cpu\n0,10,a,1\n1,10,a,9\n2,10,absent,1\n3,10,a,9\n";
    let replay = replay(trace, &[("a", "")], "--nodes 1xcpu=4").unwrap();
    let refused = replay.figures["refused"].as_array().unwrap();
    let summary = |each: &Value| json!([each["cause"], each["jobs"], each["firstLine"]]);
    assert_eq!(
        Vec::from_iter(refused.iter().map(summary)),
        [
            json!(["ExceedsMaxAllocation", 2, 3]),
            json!(["UnknownQueue", 1, 4])
        ]
    );
    assert_eq!(replay.column("start"), ["0", "", "", ""]);
}

#[test]
fn an_evicted_job_starts_over() {
    let trace = "submit,duration,queue,cpu\n0,1000,spot,4\n100,100,owner,4\n";
    let reclaims = "preemption: {reclaim: Enabled, after: 0s}";
    let spot = "capacity: {default: 0%}, preemption: {minRunTime: 0s}";
    let queues = [("owner", reclaims), ("spot", spot)];
    let replay = replay(trace, &queues, "--nodes 1xcpu=4").unwrap();
    assert_eq!(replay.column("evictions"), ["1", "0"]);
    assert_eq!(replay.column("start"), ["230", "130"]);
    assert_eq!(replay.column("end"), ["1230", "230"]);
}

#[test]
fn a_trace_gives_one_result_however_it_was_saved() {
    let clean = on_four_cores(OVERTAKING, "").unwrap();
    let saved = [
        format!("\u{feff}{OVERTAKING}"),
        OVERTAKING.replace('\n', "\r\n"),
        OVERTAKING.replace('\n', ",\n\n"),
        OVERTAKING.replace(',', ";"),
        OVERTAKING.replace(',', "\t"),
        OVERTAKING.replace(',', " , "),
        OVERTAKING.replace("submit", "\"Submit\""),
        OVERTAKING.replace(",4,", ",4.0,"),
        clean.jobs_out.clone(),
    ];
    for trace in saved {
        assert_eq!(on_four_cores(&trace, "").unwrap(), clean, "{trace:?}");
    }
    let utf16 = format!("\u{feff}{OVERTAKING}");
    let utf16 = Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(on_four_cores(utf16, "").unwrap(), clean);
}

#[test]
fn columns_may_be_typed_as_titles() {
    let trace = "Submit,Duration,Run Time,NVIDIA.COM/GPU,hugepages-2Mi\n0,60,90,1,2Mi\n";
    let replay = replay(trace, &[], "--nodes 1xnvidia.com/gpu=1,hugepages-2Mi=2Mi").unwrap();
    assert_eq!(replay.figures["overall"]["jobs"], 1);
}

#[test]
fn submit_times_may_be_dates_in_any_order() {
    let trace = "submit,duration,cpu\n2026-09-01T10:01:00+02:00,60,1\n2026-09-01T08:00:00Z,180,1\n";
    let replay = replay(trace, &[], "--nodes 1xcpu=1").unwrap();
    assert_eq!(replay.figures["overall"]["longestWaitMinutes"], 2.0);
}

#[test]
fn an_swf_job_is_a_gang_of_one_core_pods() {
    let trace = "; A comment\n\
                 1 0 5 600 2 -1 -1 -1 900 -1 1 7 -1 -1 -1 -1 -1 -1\n\
                 2 60 5 -1 -1 -1 -1 4 900 -1 5 7 -1 -1 -1 -1 -1 -1\n\
                 3 60 5 600 1 -1 -1 4 -1 -1 1 8 -1 -1 -1 -1 -1 -1\n";
    let replay = on_four_cores(trace, "").unwrap();
    assert_eq!(replay.column("pods"), ["2", "4"]);
    assert_eq!(replay.column("run_time"), ["900", ""]);
    assert_eq!(replay.column("user"), ["7", "8"]);
    assert_eq!(replay.column("start"), ["0", "600"]);
    assert_eq!(replay.figures["incompleteRows"], 1);
}

#[test]
fn a_bad_row_gets_an_error_with_its_line() {
    for (trace, parts) in [
        ("submit,cpu\n0,1\n", ["line 1", "duration"]),
        (
            "submit,duration\r\n\r\n0,1\r\n0,soon\r\n",
            ["line 4", "soon"],
        ),
        ("submit,duration\n0,-5\n", ["line 2", "duration"]),
        ("submit,duration\n0,1e30\n", ["line 2", "200 years"]),
        ("submit,duration\n2026-09-01 08:00,1\n", ["line 2", "zone"]),
        ("submit,duration,cpu\n0,1\n", ["line 2", "2 cells"]),
        ("submit,duration,pods\n0,1,0\n", ["line 2", "pods"]),
        (
            "submit,duration,name\n0,1,train\n",
            ["line 2", "names a resource"],
        ),
        ("submit,duration,cpu,CPU\n0,1,1,1\n", ["line 1", "twice"]),
        ("; SWF\n1 0 5 600\n", ["line 2", "4 fields"]),
        ("submit,duration\n", ["trace", "no jobs"]),
    ] {
        let error = on_four_cores(trace, "").unwrap_err();
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
    let error = replay(OVERTAKING, &[], "").unwrap_err();
    assert!(error.contains("--nodes"), "{error}");
}

#[test]
fn the_manual_shows_what_the_example_prints() {
    let manual = fs::read_to_string("docs/simulate.md").unwrap();
    let (_, example) = manual.split_once("$ yarnq simulate ").unwrap();
    let (example, _) = example.split_once("```").unwrap();
    let (flags, shown) = example.split_once('\n').unwrap();
    assert_eq!(yarnq(&mut simulate(flags)).unwrap(), shown);
}
