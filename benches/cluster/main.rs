//! Benchmarks on a real API server, with no kube-scheduler. Name `rates` or `scale` to run only
//! that. It reads `/proc`, so it needs Linux.

#![allow(
    clippy::unwrap_used,
    clippy::cast_precision_loss,
    reason = "a benchmark may stop at anything unexpected, and its figures are small"
)]

mod failover;
mod kueue;
mod rates;
mod scale;
mod systems;
mod tools;

#[tokio::main]
async fn main() {
    let only: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let wanted = |name: &str| only.is_empty() || only.iter().any(|word| word == name);
    if wanted("rates") {
        rates::run().await;
    }
    if wanted("scale") {
        Box::pin(scale::run()).await;
    }
}
