//! Scenarios on a real control plane: etcd, kube-apiserver, kube-scheduler and
//! kube-controller-manager, with the chart installed by Helm and the operator under the chart's
//! service account. Only the kubelets are simulated.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::needless_pass_by_value,
    clippy::wildcard_imports,
    reason = "these are all tests"
)]

mod cable;
mod harness;
mod manifests;

use std::sync::{Arc, Mutex};

use harness::Cluster;
use libtest_mimic::{Arguments, Trial};

/// A scenario's name, and the scenario.
type Scenario = (&'static str, fn(&mut Cluster));

/// Lists a module's scenarios. One that is left out is dead code, which CI refuses.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {
        pub const ALL: &[crate::Scenario] = &[$((concat!(module_path!(), "::", stringify!($name)), $name)),*];
    };
}

mod admission;
mod commands;
mod faults;
mod gpus;
mod identity;
mod operations;
mod peers;
mod placement;
mod preemption;
mod queues;
mod replicas;
mod steering;
mod tenants;
mod unbound;

fn main() -> std::process::ExitCode {
    let mut arguments = Arguments::from_args();
    // Each control plane takes half a gigabyte.
    arguments.test_threads.get_or_insert(
        std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4)),
    );
    let idle = Arc::new(Mutex::new(Vec::<Cluster>::new()));
    let all = [
        faults::ALL,
        admission::ALL,
        queues::ALL,
        tenants::ALL,
        identity::ALL,
        gpus::ALL,
        placement::ALL,
        unbound::ALL,
        steering::ALL,
        preemption::ALL,
        commands::ALL,
        peers::ALL,
        replicas::ALL,
        operations::ALL,
    ]
    .concat();
    let trials = all.into_iter().map(|(name, scenario)| {
        let idle = idle.clone();
        Trial::test(name.trim_start_matches("cluster::"), move || {
            let mut used = idle.lock().unwrap().pop();
            used.iter_mut().for_each(Cluster::reset);
            let mut cluster = used.unwrap_or_else(Cluster::start);
            scenario(&mut cluster);
            if !cluster.spent {
                idle.lock().unwrap().push(cluster);
            }
            Ok(())
        })
        .with_ignored_flag(name.contains("::peers::"))
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
