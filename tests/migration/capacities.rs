//! Hadoop's recorded capacities, through XML, `import` and `check`.

use serde_json::Value;
use yarnq::resources::Resource;

use crate::{Run, configuration, import, run};

fn imported(kind: &str) -> Vec<(Value, Run)> {
    let cases = include_str!("../data/scheduler-cases.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let each = cases.filter(|case| case["kind"] == kind).map(|case| {
        let properties = case["input"]["properties"].as_object().unwrap().iter();
        let lines: Vec<_> = properties
            .map(|(key, value)| format!("{key}={}", value.as_str().unwrap()))
            .collect();
        (case, import(configuration(&lines.join("\n"))))
    });
    each.collect()
}

#[test]
fn capacities_agree() {
    let cases = imported("capacity");
    assert_eq!(cases.len(), 10);
    for (case, imported) in cases {
        let totals = case["input"]["partitions"].as_object().unwrap();
        let nodes = totals.iter().map(|(name, total)| {
            format!(
                "--nodes cpu={},memory={}Mi,label:yarnq.io/partition={name}",
                total["vcores"], total["memory-mb"]
            )
        });
        let checked = run(
            &format!(
                "check -f a.yaml -o json {}",
                nodes.collect::<Vec<_>>().join(" ")
            ),
            &[("a.yaml", imported.out.as_bytes())],
        );
        let rows: Value = serde_json::from_str(&checked.out)
            .unwrap_or_else(|_| panic!("{imported:?} {checked:?}"));
        for (partition, queues) in case["expected"].as_object().unwrap() {
            for (queue, expected) in queues.as_object().unwrap() {
                let mut expected = expected.clone();
                if case["id"] == "sched-008" {
                    // YARN takes a queue's cores away when it gets no memory, and gives them to its
                    // siblings.
                    expected["min"].as_object_mut().unwrap().remove("vcores");
                }
                let row = rows["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|row| row["name"] == queue.to_lowercase().replace('_', "-"))
                    .unwrap();
                compare(&case, partition, row, &expected);
            }
        }
    }
}

/// YARN keeps whole cores and megabytes, so its figure is within one of ours.
#[expect(clippy::cast_precision_loss, reason = "the amounts are small")]
fn compare(case: &Value, partition: &str, row: &Value, expected: &Value) {
    let ours = |figure: &str, yarn_name: &str| {
        let (resource, unit) = if yarn_name == "vcores" {
            (Resource::CPU, 1000.0)
        } else {
            (Resource::MEMORY, 1_048_576.0)
        };
        let read = |figures: &Value| {
            figures[figure][resource.as_str()]
                .as_str()
                .map_or(0, |text| resource.amount(text.parse().unwrap()))
        };
        let declared = || {
            row["partitions"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(_, figures)| read(figures))
                .sum::<u64>()
        };
        (if partition.is_empty() {
            read(row) - declared()
        } else {
            read(&row["partitions"][partition])
        }) as f64
            / unit
    };
    let context = format!("{} {partition} {row}", case["id"]);
    for (amounts, fraction, figure) in [
        ("min", "absolute_capacity", "guaranteed"),
        ("max", "absolute_maximum_capacity", "ceiling"),
    ] {
        for (name, amount) in expected[amounts].as_object().into_iter().flatten() {
            let tolerance = 0.999 + case["tolerance"].as_f64().unwrap_or(0.0);
            assert!(
                (ours(figure, name) - amount.as_f64().unwrap()).abs() < tolerance,
                "{amounts} {name} is {amount}: {context}"
            );
        }
        if let Some(fraction) = expected[fraction].as_f64() {
            let total = case["input"]["partitions"][partition]["memory-mb"]
                .as_f64()
                .unwrap();
            assert!(
                (ours(figure, "memory-mb") / total - fraction).abs() < 0.001,
                "{figure} is {fraction}: {context}"
            );
        }
    }
}

#[test]
fn what_yarn_refuses_to_start_with_is_a_warning_on_the_same_queue() {
    let cases = imported("invalid_config");
    assert_eq!(cases.len(), 2);
    for (case, imported) in cases {
        assert!(
            imported
                .says(&[&format!(
                    "warning: {}: ",
                    case["expected"]["queue"].as_str().unwrap()
                )])
                .ok
        );
    }
}
