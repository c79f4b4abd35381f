//! The calculator against Hadoop's recorded answers.

use std::cmp::Ordering;

use serde_json::Value;
use yarnq::resources::{Amounts, Ratio, Shares, normalize};

/// Runs `check` on each case of `operation` for the dominant calculator, giving it the exact answer
/// where Hadoop's is off. `count` guards against a filter that passes by matching nothing.
fn each(operation: &str, count: usize, check: impl Fn(&Value, &Value, &str)) {
    let all = crate::cases(include_str!("../data/calculator-cases.jsonl"));
    let cases: Vec<_> = all
        .filter(|case| case["op"] == operation && case["calculator"] == "dominant")
        .collect();
    assert_eq!(cases.len(), count);
    for case in &cases {
        check(
            &case["input"],
            case.get("exact").unwrap_or(&case["expected"]),
            case["id"].as_str().unwrap(),
        );
    }
}

/// A negative amount cannot be written in Kubernetes; Hadoop treats it as nothing.
fn numbers(vector: &Value) -> Vec<u64> {
    vector
        .as_array()
        .unwrap()
        .iter()
        .map(|amount| amount.as_u64().unwrap_or(0))
        .collect()
}

fn amounts(vector: &Value) -> Amounts {
    ["a", "b", "c", "d"]
        .into_iter()
        .zip(numbers(vector))
        .collect()
}

fn assert_close(ours: f64, expected: &Value, id: &str) {
    match expected.as_f64() {
        Some(expected) => assert!(
            (ours - expected).abs() <= expected * 1e-6,
            "{id}: {ours} is not {expected}"
        ),
        None => assert_eq!(
            if ours.is_nan() {
                "NaN"
            } else if ours.is_infinite() {
                "Infinity"
            } else {
                "finite"
            },
            expected,
            "{id}"
        ),
    }
}

#[test]
fn compare() {
    each("compare", 138, |input, expected, id| {
        let [cluster, lhs, rhs] = ["cluster", "lhs", "rhs"].map(|field| amounts(&input[field]));
        let ours = if input["single_type"] == true {
            Ratio::dominant(&lhs, &cluster).cmp(&Ratio::dominant(&rhs, &cluster))
        } else {
            Shares::new(&lhs, &cluster).cmp(&Shares::new(&rhs, &cluster))
        };
        assert_eq!(ours, expected.as_i64().unwrap().cmp(&0) as Ordering, "{id}");
    });
}

#[test]
fn normalize_agrees_except_that_it_never_shrinks() {
    each("normalize", 85, |input, expected, id| {
        let [ask, minimum, step, maximum] =
            ["ask", "minimum", "step", "maximum"].map(|field| numbers(&input[field]));
        for (index, expected) in numbers(expected).into_iter().enumerate() {
            assert_eq!(
                normalize(ask[index], minimum[index], step[index], maximum[index]),
                expected.max(ask[index]),
                "{id}"
            );
        }
    });
}

#[test]
fn round_up() {
    each("round_up", 23, |input, expected, id| {
        let rounded = numbers(&input["resource"])
            .into_iter()
            .zip(numbers(&input["step"]))
            .map(|(amount, step)| normalize(amount, 0, step, u64::MAX));
        assert_eq!(rounded.collect::<Vec<_>>(), numbers(expected), "{id}");
    });
}

#[test]
fn fits_in() {
    each("fits_in", 37, |input, expected, id| {
        assert_eq!(
            amounts(&input["smaller"]).fits_in(&amounts(&input["bigger"])),
            *expected,
            "{id}"
        );
    });
}

#[test]
fn available_containers() {
    each("available_containers", 36, |input, expected, id| {
        let available = amounts(&input["available"]);
        let copies = amounts(&input["required"]).copies_in(|resource| available.get(resource));
        assert_eq!(copies.min(i32::MAX as usize), *expected, "{id}");
    });
}

#[test]
fn divide() {
    each("divide", 40, |input, expected, id| {
        let share = |field| {
            Ratio::dominant(&amounts(&input[field]), &amounts(&input["cluster"])).approximate()
        };
        assert_close(share("numerator") / share("denominator"), expected, id);
    });
}

#[test]
fn ratio() {
    each("ratio", 28, |input, expected, id| {
        let each = numbers(&input["a"])
            .into_iter()
            .zip(numbers(&input["b"]))
            .map(|(a, b)| Ratio::new(a, b));
        assert_close(each.max().unwrap().approximate(), expected, id);
    });
}
