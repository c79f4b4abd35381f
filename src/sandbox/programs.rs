//! Where the control plane's programs come from: a folder that the user names, or a cache filled
//! from conda-forge.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use tokio::process::Command;

use super::{Error, process::output_of};

pub(super) const NAMES: [&str; 6] = [
    "etcd",
    "kube-apiserver",
    "kube-scheduler",
    "kube-controller-manager",
    "kubectl",
    "helm",
];
const VERSION: &str = "1.34";

#[derive(Clone, Debug)]
pub struct Programs(PathBuf);

impl Programs {
    /// From `YARNQ_BIN_DIR`, if that is set.
    pub async fn from_environment() -> Result<Self, Error> {
        Self::find(std::env::var_os("YARNQ_BIN_DIR").map(PathBuf::from)).await
    }

    pub async fn find(folder: Option<PathBuf>) -> Result<Self, Error> {
        let folder = match folder {
            Some(folder) => std::path::absolute(folder)?,
            None => install().await?,
        };
        match NAMES.into_iter().find(|name| !folder.join(name).is_file()) {
            Some(missing) => Err(Error::MissingProgram(folder, missing)),
            None => Ok(Programs(folder)),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.0.join(name));
        command.kill_on_drop(true);
        command
    }
}

async fn install() -> Result<PathBuf, Error> {
    let cache = dirs::cache_dir().ok_or(Error::NoInstaller)?.join("yarnq");
    let prefix = cache.join(format!("kubernetes-{VERSION}"));
    let complete = prefix.join("complete");
    fs::create_dir_all(&cache)?;
    // Tests start several sandboxes at once.
    let lock = File::create(cache.join("lock"))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock))
        .await
        .map_err(std::io::Error::from)??;
    if !complete.exists() {
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(|name| which::which(name).ok())
            .ok_or(Error::NoInstaller)?;
        let message = format!(
            "Installing Kubernetes {VERSION}, etcd and Helm from conda-forge into {} (only this once)",
            prefix.display()
        );
        eprintln!("{message}");
        let progress = ProgressBar::new_spinner().with_style(
            ProgressStyle::with_template("{spinner} {elapsed}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner()),
        );
        progress.enable_steady_tick(Duration::from_millis(100));
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let packages = [
            format!("kubernetes-server={VERSION}"),
            format!("kubernetes-client={VERSION}"),
            "kubernetes-helm".into(),
            "etcd".into(),
        ];
        let mut command = Command::new(installer);
        command
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(&prefix)
            .args(packages);
        let outcome = output_of(command.kill_on_drop(true), "").await;
        progress.finish_and_clear();
        outcome?;
        File::create(complete)?;
    }
    Ok(prefix.join("bin"))
}
