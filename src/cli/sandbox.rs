//! `yarnq sandbox`.

use std::path::PathBuf;

use anyhow::Result;
use tokio::task::JoinSet;

use super::{look::Live, output::print, stopped};
use crate::{
    sandbox::{ControlPlane, Operator, Parts, Programs, nodes, tour},
    web,
};

#[derive(clap::Args)]
pub struct Sandbox {
    /// Clean up and exit after the tour
    #[arg(long)]
    exit: bool,
    /// A folder with etcd, kube-apiserver, kube-scheduler, kube-controller-manager, kubectl and
    /// helm [default: install them once from conda-forge]
    #[arg(long, env = "YARNQ_BIN_DIR", value_name = "FOLDER")]
    bin_dir: Option<PathBuf>,
}

impl Sandbox {
    pub async fn run(self) -> Result<()> {
        // Everything is cleaned up by being dropped, however this ends.
        tokio::select! {
            biased;
            () = stopped()? => {}
            outcome = self.play() => outcome?,
        }
        eprintln!("\nThe sandbox is gone.");
        Ok(())
    }

    async fn play(self) -> Result<()> {
        let programs = Programs::find(self.bin_dir).await?;
        let yarnq = std::env::current_exe()?;
        eprintln!(
            "Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback"
        );
        let plane = ControlPlane::start(programs, Parts::default()).await?;
        let mut tasks = JoinSet::new();
        tasks.spawn(nodes::run_kubelets(plane.client.clone()));
        tour::add_nodes(&plane).await?;
        eprintln!("Installing the chart with Helm, and starting the operator");
        let mut operator = Operator::new(&yarnq)?;
        plane.install_chart(&operator.webhook, &[]).await?;
        operator.start(&plane).await?;
        plane.await_webhooks().await?;
        tour::play(&plane, &yarnq, &mut std::io::stdout()).await?;

        let live = Live::load(&plane.client).await?;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        print(&format!(
            "\n# To go on yourself, in another terminal{}:\nexport KUBECONFIG={}\nexport PATH=\"{}:{}:$PATH\"\n\
             # Try `kubectl delete pod train-1` and see train-2 start. The web page is at http://{}\n",
            if self.exit {
                ", run this again without --exit and then"
            } else {
                " (Ctrl-C here cleans up)"
            },
            plane.admin_kubeconfig().display(),
            plane.programs.folder().display(),
            yarnq.parent().unwrap_or(&yarnq).display(),
            listener.local_addr()?,
        ))?;
        if !self.exit {
            web::serve(listener, live.mirror.clone(), Vec::new()).await?;
        }
        Ok(())
    }
}
