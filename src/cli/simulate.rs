//! `yarnq simulate`.

use std::{fs::File, io::BufWriter, path::PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use kube::ResourceExt;

use super::{
    offline::read_manifests,
    output::{Output, read_text},
};
use crate::{
    nodes::NodeSpec,
    report::{check::Manifests, figures_text},
    simulate::{Figures, Policy, Setup, Trace, replay, write_jobs},
};

#[derive(clap::Args)]
pub struct Simulate {
    /// The jobs to replay, as CSV or in the Standard Workload Format, or - for standard input
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    /// Nodes to run them on, such as 16xcpu=64,memory=512Gi,nvidia.com/gpu=8, with label:KEY=VALUE
    /// for a label; or a file from `kubectl get nodes -o yaml`. May be repeated
    #[arg(long, alias = "node", value_name = "NODES")]
    nodes: Vec<String>,
    /// A file or folder of Queues and ResourceTypes; may be repeated. Node objects in it count as
    /// nodes
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Who decides which job starts next
    #[arg(long, default_value = "yarnq")]
    policy: Policy,
    /// Replay as if no job declared a run time
    #[arg(long)]
    ignore_run_times: bool,
    /// Write the jobs to this file as a CSV trace, with each one's start, end and evictions
    #[arg(long, value_name = "FILE")]
    jobs_out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Simulate {
    pub(super) fn run(self) -> Result<()> {
        let setup = setup(read_manifests(&self.files, &self.nodes)?)?;
        let mut trace = Trace::parse(&read_text(&self.trace)?)
            .with_context(|| format!("cannot read {}", self.trace.display()))?;
        if self.ignore_run_times {
            for job in &mut trace.jobs {
                job.run_time = None;
            }
        }
        // A path that cannot be written should fail before a long run, and not after it.
        let jobs_out = self.jobs_out.as_ref().map(|path| {
            File::create(path).with_context(|| format!("cannot write {}", path.display()))
        });
        let jobs_out = jobs_out.transpose()?;

        let style =
            ProgressStyle::with_template("{bar:40} {human_pos} of {human_len} jobs, {eta} left")?;
        let bar = ProgressBar::new(trace.jobs.len() as u64).with_style(style);
        let show_progress = |submitted: usize| bar.set_position(submitted as u64);
        let outcomes = replay(&trace, &setup, self.policy, &show_progress);
        bar.finish_and_clear();

        if let Some(file) = jobs_out {
            write_jobs(BufWriter::new(file), &trace.jobs, &outcomes)
                .context("cannot write --jobs-out")?;
        }
        let figures = Figures::new(&trace, &setup, &outcomes);
        self.output.print(&figures, || figures_text(&figures))
    }
}

fn setup(manifests: Manifests) -> Result<Setup> {
    ensure!(manifests.errors.is_empty(), manifests.errors.join("\n"));
    let mut setup = Setup {
        nodes: manifests.described_nodes,
        ..Setup::default()
    };
    let node_objects = manifests.nodes.into_iter().map(NodeSpec::from);
    setup.nodes.extend(node_objects);
    ensure!(
        !setup.nodes.is_empty(),
        "there are no nodes; pass some, such as --nodes 16xcpu=64,nvidia.com/gpu=8"
    );
    for queue in &manifests.queues {
        let name = queue.name_any();
        setup
            .queues
            .insert(name.as_str().into(), queue.spec.to_core(&name)?);
    }
    for declared in &manifests.resource_types {
        let name = declared.name_any().into();
        setup.types.0.insert(name, declared.spec.to_core()?);
    }
    Ok(setup)
}
