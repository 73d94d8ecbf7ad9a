//! The command line of `csi-lab`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use super::programs::{Debian, KUBERNETES, NODE, PROMETHEUS};
use super::stack::{INTERRUPTED, asked_to_stop};
use super::{autoscaler, bench, chaos, check, demo, mock, provision, sidecar, up};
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
    Up(up::interactive::Args),
    /// Run a command against the stack of `up`, and exit with its code
    Run(up::command::Args),
    /// Find or install the programs that the lab runs, and print their paths
    Install {
        #[arg(default_value = "control-plane")]
        part: Part,
    },
    #[command(hide = true)]
    Provision(provision::Args),
    /// Serve a scriptable CSI plugin on a unix socket
    Mock(mock::Args),
    /// Test a driver against the contract that the sidecar relies on
    Check(check::Args),
    /// Measure the sidecar, and a peer beside it, on a full control plane
    Bench(bench::Args),
    /// Measure pvc-autoscaler on many PVCs and imitated kubelets
    BenchAutoscaler(bench::autoscaler::Args),
    /// Hold a sidecar to its promises through random edits and faults
    Chaos(chaos::Args),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    ControlPlane,
    /// What --node adds
    Node,
    /// For the tests of the alerts and the dashboard
    Prometheus,
}

pub fn main() -> ExitCode {
    // The sidecar has its own flag syntax and its own runtime, so clap and ours stay out of it.
    let mut args: Vec<_> = std::env::args_os().collect();
    if args.get(1).is_some_and(|first| first == sidecar::SUBCOMMAND) {
        return crate::sidecar::main(args.split_off(2));
    }
    if args.get(1).is_some_and(|first| first == autoscaler::SUBCOMMAND) {
        return crate::autoscaler::main(args.split_off(2));
    }
    // In the node's image of the built-in sidecar, this program has the sidecar's names.
    let has_name = |name| args.first().is_some_and(|program| Path::new(program).ends_with(name));
    if has_name("csi-modifier") || has_name("csi-resizer") {
        return crate::sidecar::main(args.split_off(1));
    }
    run(Cli::parse().command).unwrap_or_else(|error| {
        notice!("csi-lab: {}", printable(&format!("{error:#}")));
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Demo(args) => unless_interrupted(demo::run(args)).await,
            Command::Up(args) => up::interactive::run(args).await,
            Command::Run(args) => up::command::run(args).await,
            Command::Provision(args) => provision::run(args).await,
            Command::Install { part } => install(part).await,
            Command::Mock(args) => mock::run(args).await,
            Command::Check(args) => check::run(args).await,
            Command::Bench(args) => unless_interrupted(bench::run(args)).await,
            Command::BenchAutoscaler(args) => {
                unless_interrupted(bench::autoscaler::run(args)).await
            }
            Command::Chaos(args) => unless_interrupted(chaos::run(args)).await,
        }
    });
    // A blocking task, such as a wait for another process's install, must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn unless_interrupted(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    tokio::select! {
        () = asked_to_stop()? => Ok(ExitCode::from(INTERRUPTED)),
        outcome = work => outcome,
    }
}

async fn install(part: Part) -> Result<ExitCode> {
    let bundle = match part {
        Part::ControlPlane => &KUBERNETES,
        Part::Prometheus => &PROMETHEUS,
        Part::Node => {
            say!("{}", Debian::find().await?.folder.display());
            &NODE
        }
    };
    for program in bundle.programs {
        say!("{}", bundle.find(program).await?.display());
    }
    Ok(ExitCode::SUCCESS)
}
