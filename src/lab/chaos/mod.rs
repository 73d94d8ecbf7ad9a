//! `csi-lab chaos`: random edits and faults against real replicas, judged from outside.
//!
//! `trial` sets `users` and `faults` on a `fleet`, `record` gathers a `history`, and `judge` holds
//! that against the promises.

mod faults;
mod fleet;
mod history;
mod judge;
mod record;
mod summary;
mod trial;
mod users;

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use fastrand::Rng;

use self::fleet::Fleet;
use self::record::Record;
use self::summary::{Calls, Process, Summary, endings};
use self::trial::Trial;
use self::users::Users;
use super::fixtures::Fixtures;
use super::load::observer::{Observer, lean_client};
use super::load::{Output, unless_interrupted};
use super::mock::{Options, Plugin, Script};
use super::plane::{self, Account, Grants, Plane};
use super::sidecar::Sidecar;
use super::stack::MOCK_DRIVER;
use crate::duration::parse_positive;

const NAMESPACE: &str = "chaos";

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if every promise held, 1 if not, and 2 if it could not run.")]
pub(crate) struct Args {
    /// Fixes the choice of edits and faults, though not their timing [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// How long edits and faults go on
    #[arg(long, default_value = "10m", value_parser = parse_positive)]
    duration: Duration,
    /// How many claims exist at a time
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u32).range(1..=10_000))]
    claims: u32,
    /// How many sidecars run, with leader election
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=10))]
    replicas: u32,
    /// How fast claims are edited
    #[arg(long, default_value_t = 12, value_parser = value_parser!(u32).range(1..=1000))]
    edits_per_second: u32,
    /// The mean time between faults of a process, the network or the whole driver
    #[arg(long, default_value = "4s", value_parser = parse_positive)]
    fault_interval: Duration,
    /// Pass --strict-quota to the sidecar, and judge the strict promise too
    #[arg(long)]
    strict_quota: bool,
    /// The form of the summary
    #[arg(long, default_value = "text")]
    output: Output,
    /// The program to judge [default: the csi-modifier beside csi-lab]
    #[arg(long, value_name = "PATH")]
    sidecar: Option<PathBuf>,
    /// Flags for the sidecar
    #[arg(last = true, value_name = "SIDECAR_FLAGS")]
    flags: Vec<OsString>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    unless_interrupted(async {
        let summary = hold_trial(&args).await?;
        args.output.print(&summary)?;
        Ok(if summary.violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
    .await
}

async fn hold_trial(args: &Args) -> Result<Summary> {
    let sidecar = args.sidecar.clone().map_or_else(Sidecar::beside_us, |it| Ok(Sidecar::at(it)))?;
    let sidecar = sidecar.args(args.strict_quota.then_some("--strict-quota"));
    // Short enough to type, and to survive as a JSON number.
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let mut dice = Rng::with_seed(seed);
    notice!("Seed {seed}: starting a control plane with {} claims", args.claims);

    let plane = Plane::start(plane::Options::default()).await?;
    let fixtures = &Fixtures::create(&plane, NAMESPACE, MOCK_DRIVER).await?;
    let account = Account::create(&fixtures.client, NAMESPACE, "chaos", &Grants::default()).await?;
    let socket = plane.sandbox().new_path("csi", "sock");
    let plugin = &Plugin::start(&socket, Options::new(MOCK_DRIVER), Script::default()).await?;
    let (client, record) = (lean_client(&plane).await?, &Record::new());
    let observer = Observer::start(&client).await?;
    let users = Users::arrive(fixtures, record, args.claims as usize, dice.fork()).await?;
    let mut fleet = Fleet::new(&plane, account, &socket, record.started);
    for _ in 0..args.replicas {
        fleet.add(sidecar.clone(), &args.flags).await?;
    }

    let fleet = &RefCell::new(fleet);
    let driver_started = Duration::ZERO;
    let mut trial = Trial { args, fixtures, plugin, record, fleet, users, driver_started };
    let (history, faults) = tokio::select! {
        outcome = trial.run(dice) => outcome?,
        Err(error) = record.follow_claims(observer) => return Err(error),
        Err(error) = record.follow_calls(plugin, &client) => return Err(error),
        Err(error) = trial::tend(fleet) => return Err(error),
    };
    let (judgement, calls, mut fleet) =
        (judge::judge(&history), plugin.calls(), fleet.borrow_mut());
    Ok(Summary {
        seed,
        seconds: args.duration.as_secs_f64(),
        strict_quota: args.strict_quota,
        edits: trial.users.edits,
        faults,
        calls: Calls::count(&calls, judgement.late_calls),
        claims: endings(&history),
        processes: fleet.lives.iter().map(|it| Process::new(it, &calls, record.now())).collect(),
        violations: fleet.crashes.drain(..).chain(judgement.violations).collect(),
    })
}
