//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;

use crate::duration::parse_positive;
use crate::lab::load::Output;

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if every promise held, 1 if not, and 2 if it could not run.")]
pub(crate) struct Args {
    /// Fixes the choice of edits and faults, though not their timing [default: a random one]
    #[arg(long)]
    pub(super) seed: Option<u64>,
    /// How long edits and faults go on
    #[arg(long, default_value = "10m", value_parser = parse_positive)]
    pub(super) duration: Duration,
    /// How many claims exist at a time
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u32).range(1..=10_000))]
    pub(super) claims: u32,
    /// How many sidecars run, with leader election
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=10))]
    pub(super) replicas: u32,
    /// How fast claims are edited
    #[arg(long, default_value_t = 12, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) edits_per_second: u32,
    /// The mean time between faults of a process, the network, the API server or the driver
    #[arg(long, default_value = "4s", value_parser = parse_positive)]
    pub(super) fault_interval: Duration,
    /// Pass --strict-quota to the sidecar, and judge the strict promise too
    #[arg(long)]
    pub(super) strict_quota: bool,
    /// The form of the summary
    #[arg(long, default_value = "text")]
    pub(super) output: Output,
    /// The program to judge [default: the csi-modifier beside csi-lab]
    #[arg(long, value_name = "PATH")]
    pub(super) sidecar: Option<PathBuf>,
    /// Flags for the sidecar
    #[arg(last = true, value_name = "SIDECAR_FLAGS")]
    pub(super) flags: Vec<OsString>,
}
