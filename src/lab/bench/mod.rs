//! `csi-lab bench`: the sidecar and a peer, measured in turn on one full control plane.

mod editor;
mod figures;
mod fill;
mod measures;
mod report;
mod rig;
mod traffic;

use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};
use serde::Serialize;

use self::figures::{Figure, Figures, Measure};
use self::fill::Population;
use self::measures::Turn;
use self::report::Report;
use self::rig::Rig;
use super::load::{Output, unless_interrupted};
use super::sidecar::Sidecar;
use crate::duration::parse_positive;
use crate::text::printable;

#[derive(clap::Args)]
#[command(after_long_help = include_str!("measures.txt"))]
pub(crate) struct Args {
    /// The program to measure [default: the csi-modifier beside csi-lab]
    #[arg(long, value_name = "PATH")]
    sidecar: Option<PathBuf>,
    /// A program to compare it with, such as external-resizer's csi-resizer
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// How often to measure each program
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    runs: u32,
    /// Bound claims, each with its volume
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(2..=1_000_000))]
    claims: u32,
    /// Running pods of two containers, each with a claim
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(..=1_000_000))]
    pods: u32,
    /// Changes in a burst, and claims that fail; fewer than --claims
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    changes: u32,
    /// Single edits for the latency
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=100_000))]
    edits: u32,
    /// The longest that a burst with default flags may take
    #[arg(long, default_value = "15s", value_parser = parse_positive)]
    window: Duration,
    /// How long to watch the idle sidecar
    #[arg(long, default_value = "5s", value_parser = parse_positive)]
    idle: Duration,
    /// Take these measures only, with commas between them [default: all]
    #[arg(long, value_delimiter = ',', value_name = "MEASURES")]
    only: Vec<Measure>,
    /// The form of the report
    #[arg(long, default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum Role {
    Sidecar,
    Peer,
    PeerWithoutPodCache,
}

impl Role {
    fn heading(self) -> &'static str {
        match self {
            Self::Sidecar => "Sidecar",
            Self::Peer => "Peer",
            Self::PeerWithoutPodCache => "Peer, no pod cache",
        }
    }

    fn takes(self, measure: Measure) -> bool {
        match measure {
            Measure::Backoff | Measure::Idle | Measure::Relist => self == Self::Sidecar,
            Measure::Defaults | Measure::Latency | Measure::Size => {
                self != Self::PeerWithoutPodCache
            }
            _ => true,
        }
    }
}

struct Contender {
    role: Role,
    path: PathBuf,
    version: String,
    sidecar: Sidecar,
    measures: Vec<Measure>,
    figures: Figures,
}

impl Contender {
    async fn new(role: Role, path: &Path, args: &Args) -> Result<Self> {
        let cannot_run = || format!("cannot run {}", path.display());
        let path = path.canonicalize().with_context(cannot_run)?;
        let mut command = tokio::process::Command::new(&path);
        let asked = command.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
        let answer = tokio::time::timeout(Duration::from_secs(20), asked).await;
        let answer = answer.with_context(|| format!("{} --version hangs", path.display()))?;
        let printed = answer.with_context(cannot_run)?.stdout;
        let version = String::from_utf8_lossy(&printed).lines().next().unwrap_or("").to_owned();

        let chosen = if args.only.is_empty() { Measure::value_variants() } else { &args.only };
        let measures: Vec<_> = chosen.iter().copied().filter(|it| role.takes(*it)).collect();
        let mut figures = Figures::new();
        if measures.contains(&Measure::Size) {
            figures.insert(Figure::Size, vec![path.metadata()?.len() as f64 / (1024.0 * 1024.0)]);
        }
        let flag =
            (role == Role::PeerWithoutPodCache).then_some("--handle-volume-inuse-error=false");
        Ok(Self { role, sidecar: Sidecar::at(&path).args(flag), path, version, measures, figures })
    }

    fn turn<'a>(&'a mut self, rig: &'a mut Rig, args: &'a Args) -> Turn<'a> {
        let Self { sidecar, measures, figures, .. } = self;
        Turn { rig, args, sidecar, measures, figures }
    }
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    unless_interrupted(async {
        args.output.print(&measure(&args).await?)?;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

async fn measure(args: &Args) -> Result<Report> {
    let Args { claims, pods, changes, runs, .. } = *args;
    ensure!(changes < claims, "--changes ({changes}) must be less than --claims ({claims})");
    let ours = args.sidecar.clone().map_or_else(Sidecar::beside_us, |it| Ok(Sidecar::at(it)))?;
    let mut all = vec![Contender::new(Role::Sidecar, ours.program(), args).await?];
    if let Some(peer) = &args.peer {
        for role in [Role::Peer, Role::PeerWithoutPodCache] {
            all.push(Contender::new(role, peer, args).await?);
        }
    }
    let warnings = debug_builds(&all[0].path);
    warnings.iter().for_each(|warning| notice!("Warning: {warning}"));

    let started = Instant::now();
    let progress = |text: String| notice!("{:>4}s  {text}", started.elapsed().as_secs());
    progress(format!("Filling a control plane with {claims} claims and {pods} pods"));
    let mut rig = Rig::build(Population { claims, pods }).await?;
    let mender = all[0].sidecar.clone();
    for run in 1..=runs {
        for contender in &mut all {
            progress(format!("Run {run} of {runs}: {}", contender.role.heading()));
            let mut turn = contender.turn(&mut rig, args);
            turn.with_raised_limits().await?;
            turn.with_default_flags(&mender).await?;
        }
    }
    if all[0].measures.contains(&Measure::Relist) {
        progress("Forcing a relist".into());
        all[0].turn(&mut rig, args).relist().await?;
    }
    progress("Done".into());
    Ok(Report::new(args, rig.plane.version(), &all, warnings))
}

/// Only Cargo's folder tells another program's profile.
fn debug_builds(sidecar: &Path) -> Vec<String> {
    let is_debug = sidecar.parent().is_some_and(|folder| folder.ends_with("debug"));
    let sidecar = is_debug.then(|| printable(&sidecar.to_string_lossy()).into_owned());
    let programs = sidecar.into_iter().chain(cfg!(debug_assertions).then(|| "csi-lab".into()));
    programs
        .map(|it| format!("{it} is a debug build; measure after cargo build --release"))
        .collect()
}
