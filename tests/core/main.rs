//! Decisions, tested in the pure core in virtual time.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "helpers of tests are tests too"
)]

mod filters;
mod fixtures;
mod simulation;

mod asks;
mod calculator;
mod conformance;
mod fairness;
mod gpus;
mod packing;
mod placement;
mod properties;
mod retries;
mod structure;
mod tenants;
mod unconfirmed;
mod verdicts;

/// The lines of a file in `tests/data`.
fn cases(text: &str) -> impl Iterator<Item = serde_json::Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}
