//! The command line. Run as `kubectl-yarnq`, the same program is a kubectl plugin.

mod administer;
mod check;
mod completion;
mod import;
mod look;
mod offline;
mod output;
mod release_all;
#[cfg(feature = "sandbox")]
mod sandbox;
mod simulate;
mod why;

use std::{ffi::OsString, io::ErrorKind, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::{
    cluster::{Connection, connect, describe},
    operator,
    report::clean,
};

/// YARN's queues for Kubernetes
#[derive(Parser)]
#[command(name = "yarnq", version, max_term_width = 120)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Cluster")]
    connection: Connection,
    /// The namespace [default: the context's; for `run`, yarnq-system]
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the queue tree, with use against guarantee and ceiling
    Queues(look::Queues),
    /// Show the registered nodes and pools, and their free room
    Nodes(look::Nodes),
    /// List applications
    Apps(look::Apps),
    /// Watch queues and applications, live
    Top(look::Top),
    /// Say why a pod, Job or ContainerAsk waits, or what would become of a manifest
    Why(why::Why),
    /// Serve a live web page, and YARN's read-only REST API
    Ui(look::Ui),
    /// Move an application to another queue
    Move(administer::Move),
    /// Change an application's priority
    Priority(administer::Priority),
    /// Kill an application
    Kill(administer::Kill),
    /// Turn Hadoop's XML configuration into manifests
    Import(import::Import),
    /// Validate manifests, and show what each queue would get
    Check(check::Check),
    /// Replay a job trace with no cluster, to try queue settings and cluster sizes
    Simulate(simulate::Simulate),
    /// Start a local control plane with simulated nodes and yarnq, and play a short tour
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Sandbox),
    /// Run the operator
    Run(operator::Options),
    /// Stop gating pods and lift every gate, for an emergency or an uninstall
    ReleaseAll,
    /// Print a shell's completion script
    Completion(completion::Completion),
}

/// Where a command is pointed.
struct Target {
    connection: Connection,
    namespace: Option<String>,
}

impl Target {
    /// A client, and the namespace to work in.
    async fn connect(&self) -> Result<(kube::Client, String)> {
        let client = connect(&self.connection).await?;
        let namespace = self
            .namespace
            .clone()
            .unwrap_or_else(|| client.default_namespace().into());
        Ok((client, namespace))
    }
}

pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let outcome = match words
        .first()
        .and_then(|word| Path::new(word).file_stem()?.to_str())
    {
        Some("kubectl_complete-yarnq") => {
            completion::for_kubectl(Arguments::command(), &words[1..])
        }
        name => {
            let command = Arguments::command().bin_name(if name == Some("kubectl-yarnq") {
                "kubectl yarnq"
            } else {
                "yarnq"
            });
            let arguments = Arguments::from_arg_matches(&command.get_matches_from(&words))
                .unwrap_or_else(|error| error.exit());
            start(arguments)
        }
    };
    match outcome {
        Ok(code) => code,
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let message = error
                .downcast_ref::<kube::Error>()
                .map_or_else(|| format!("{error:#}"), describe);
            eprintln!(
                "error: {}",
                message.lines().map(clean).collect::<Vec<_>>().join("\n")
            );
            ExitCode::FAILURE
        }
    }
}

fn start(
    Arguments {
        command,
        connection,
        namespace,
    }: Arguments,
) -> Result<ExitCode> {
    // A few threads are plenty for a model behind one lock, and each costs memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(dispatch(
        command,
        &Target {
            connection,
            namespace,
        },
    ));
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command, target: &Target) -> Result<ExitCode> {
    match command {
        Command::Queues(command) => command.run(target).await?,
        Command::Nodes(command) => command.run(target).await?,
        Command::Apps(command) => command.run(target).await?,
        Command::Top(command) => command.run(target).await?,
        Command::Why(command) => return Box::pin(command.run(target)).await,
        Command::Ui(command) => command.run(target).await?,
        Command::Move(command) => command.run(target).await?,
        Command::Priority(command) => command.run(target).await?,
        Command::Kill(command) => command.run(target).await?,
        Command::Import(command) => return command.run(),
        Command::Check(command) => return command.run(target).await,
        Command::Simulate(command) => command.run()?,
        #[cfg(feature = "sandbox")]
        Command::Sandbox(command) => command.run().await?,
        Command::Run(mut options) => {
            let filter =
                EnvFilter::try_from_env("YARNQ_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
            tracing_subscriber::fmt()
                .json()
                .flatten_event(true)
                .with_env_filter(filter)
                .with_writer(std::io::stderr)
                .init();
            options.namespace = target
                .namespace
                .clone()
                .unwrap_or_else(|| "yarnq-system".into());
            Box::pin(operator::run(
                connect(&target.connection).await?,
                options,
                stopped()?,
            ))
            .await?;
        }
        Command::ReleaseAll => release_all::run(&connect(&target.connection).await?).await?,
        Command::Completion(command) => command.run(Arguments::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Completes on Ctrl-C, on SIGTERM, or when the terminal closes.
fn stopped() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
