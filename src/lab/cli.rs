//! The command line of `csi-lab`.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use super::programs::KUBERNETES;
use super::{bench, chaos, check, demo, mock, sidecar, up};
use crate::text::printable;

/// The exit code of a command that could not do its job.
const COULD_NOT_RUN: u8 = 2;

/// Try csi-modifier, or your own CSI driver, with no cluster
#[derive(Parser)]
#[command(name = "csi-lab", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the sidecar at work on a real API server
    Demo(demo::Args),
    /// Run a control plane, a driver and the sidecar until Ctrl-C, for use with kubectl
    Up(up::Args),
    /// Find or install the control plane's programs, and print their paths
    Install,
    /// Serve a scriptable CSI plugin on a unix socket
    Mock(mock::Args),
    /// Test a driver against the contract that the sidecar relies on
    Check(check::Args),
    /// Measure the sidecar, and a peer beside it, on a full control plane
    Bench(bench::Args),
    /// Hold a sidecar to its promises through random edits and faults
    Chaos(chaos::Args),
}

pub fn main() -> ExitCode {
    // The sidecar has its own flag syntax and its own runtime, so clap and ours stay out of it.
    let mut args = std::env::args_os().skip(1);
    if args.next().is_some_and(|first| first == sidecar::SUBCOMMAND) {
        return crate::sidecar::main(args.collect());
    }
    crate::cluster::config::install_tls_provider();
    run(Cli::parse().command).unwrap_or_else(|error| {
        notice!("csi-lab: {}", printable(&format!("{error:#}")));
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Up(args) => up::run(args).await,
            Command::Install => install().await,
            Command::Mock(args) => mock::run(args).await,
            Command::Check(args) => check::run(args).await,
            Command::Bench(args) => bench::run(args).await,
            Command::Chaos(args) => chaos::run(args).await,
        }
    });
    // A blocking task, such as a wait for another process's install, must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn install() -> anyhow::Result<ExitCode> {
    for program in KUBERNETES.programs() {
        say!("{}", KUBERNETES.find(program).await?.display());
    }
    Ok(ExitCode::SUCCESS)
}
