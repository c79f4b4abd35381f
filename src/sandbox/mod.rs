//! A real Kubernetes control plane on loopback, with simulated nodes, the chart and the operator.
//! `yarnq sandbox`, the tests and the benchmarks all use this.

mod control_plane;
mod install;
pub mod nodes;
mod process;
mod programs;
pub mod tour;

use std::{io, path::PathBuf, time::Duration};

pub use control_plane::{ControlPlane, Parts};
pub use install::{NAMESPACE, Operator};
pub use process::{Port, Process};
pub use programs::Programs;

/// Generous, since a loaded machine is slow. A program that exits is noticed at once.
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("install micromamba or conda, or pass --bin-dir with a folder that has {}", programs::NAMES.join(", "))]
    NoInstaller,
    #[error("{} has no {}", .0.display(), .1)]
    MissingProgram(PathBuf, &'static str),
    #[error("{program} failed: {output}")]
    Failed { program: String, output: String },
    #[error("gave up waiting for {0}")]
    TimedOut(String),
    #[error("cannot run {0}")]
    Spawn(String, #[source] io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}", crate::cluster::describe(.0))]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Connect(#[from] crate::cluster::ConnectError),
    #[error("cannot make the control plane's keys")]
    Keys(#[from] rcgen::Error),
}

/// Asks `probe` until it has an answer.
pub async fn wait_for<T>(
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let asking = async {
        loop {
            if let Some(answer) = probe().await? {
                return Ok(answer);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, asking)
        .await
        .map_err(|_| Error::TimedOut(what.into()))?
}
