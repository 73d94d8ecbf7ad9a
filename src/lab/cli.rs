//! The command line of `csi-lab`.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use super::{check, mock};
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
    /// Serve a scriptable CSI plugin on a unix socket
    Mock(mock::Args),
    /// Test a driver against the contract that the sidecar relies on
    Check(check::Args),
}

pub fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    run(Cli::parse().command).unwrap_or_else(|error| {
        notice!("csi-lab: {}", printable(&format!("{error:#}")));
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Mock(args) => mock::run(args).await,
            Command::Check(args) => check::run(args).await,
        }
    });
    // A blocking task, such as a wait for another process's install, must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
