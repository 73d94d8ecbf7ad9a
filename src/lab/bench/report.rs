//! The medians and ratios, as a table or as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, fs};

use serde::Serialize;

use super::args::Args;
use super::contender::{Contender, Role};
use super::figures::{Figure, median};
use crate::text::printable;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    hardware: String,
    kubernetes: String,
    claims: u32,
    pods: u32,
    changes: u32,
    runs: u32,
    workers: u32,
    /// Only with the measures that they are for.
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<Backend>,
    warnings: Vec<String>,
    programs: BTreeMap<Role, Program>,
    figures: BTreeMap<Figure, Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Backend {
    rate: u32,
    call_seconds: f64,
    outage_seconds: f64,
    outage_claims: u32,
    cut_off_seconds: f64,
}

#[derive(Serialize)]
struct Program {
    path: String,
    version: String,
}

#[derive(Serialize)]
struct Row {
    unit: &'static str,
    #[serde(flatten)]
    cells: BTreeMap<Role, Cell>,
    /// The sidecar's median over the peer's.
    ratio: Option<f64>,
}

#[derive(Serialize)]
struct Cell {
    median: f64,
    runs: Vec<f64>,
}

impl Report {
    pub fn new(args: &Args, kubernetes: &str, all: &[Contender], warnings: Vec<String>) -> Self {
        let taken: BTreeSet<_> = all.iter().flat_map(|it| it.figures.keys().copied()).collect();
        let program = |it: &Contender| {
            (it.role, Program { path: it.path.display().to_string(), version: it.version.clone() })
        };
        Self {
            hardware: hardware(),
            kubernetes: kubernetes.into(),
            claims: args.claims,
            pods: args.pods,
            changes: args.changes,
            runs: args.runs,
            workers: args.workers,
            backend: args.measures().iter().any(|it| it.has_own_plane()).then_some(Backend {
                rate: args.rate,
                call_seconds: args.call_time.as_secs_f64(),
                outage_seconds: args.outage.as_secs_f64(),
                outage_claims: args.outage_claims,
                cut_off_seconds: args.cut_off.as_secs_f64(),
            }),
            warnings,
            programs: all.iter().map(program).collect(),
            figures: taken.into_iter().map(|figure| (figure, Row::new(figure, all))).collect(),
        }
    }
}

impl Row {
    fn new(figure: Figure, all: &[Contender]) -> Self {
        let cell = |it: &Contender| {
            let runs = it.figures.get(&figure)?.clone();
            Some((it.role, Cell { median: median(&runs), runs }))
        };
        let cells: BTreeMap<_, _> = all.iter().filter_map(cell).collect();
        let pair = cells.get(&Role::Sidecar).zip(cells.get(&Role::Peer));
        let ratio = pair.map(|(ours, peer)| ours.median / peer.median).filter(|it| it.is_finite());
        Self { unit: figure.unit(), cells, ratio }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hardware, kubernetes, claims, pods, changes, runs, workers, .. } = self;
        writeln!(f, "{hardware}; Kubernetes {kubernetes}")?;
        if self.figures.keys().any(|figure| !figure.measure().has_own_plane()) {
            write!(f, "Claims: {claims}, pods: {pods}. ")?;
        }
        writeln!(f, "Changes: {changes}, workers: {workers}, runs: {runs}")?;
        if let Some(it) = &self.backend {
            writeln!(
                f,
                "Throttle: {} calls a second. Outage: {} s, {} claims. Call: {} s. Cut-off: {} s",
                it.rate, it.outage_seconds, it.outage_claims, it.call_seconds, it.cut_off_seconds
            )?;
        }
        for (role, Program { path, version }) in &self.programs {
            writeln!(f, "{}: {} ({})", role.heading(), printable(path), printable(version))?;
        }
        let has_peer = self.programs.contains_key(&Role::Peer);
        let mut line = |label: &str, mut cells: Vec<String>, ratio: String| {
            cells.extend(has_peer.then_some(ratio));
            let cells: String = cells.iter().map(|cell| format!("{cell:>21}")).collect();
            write!(f, "\n{label:<42}{cells}")
        };
        let roles = || self.programs.keys();
        line("Median", roles().map(|role| role.heading().into()).collect(), "Sidecar/peer".into())?;
        for (figure, row) in &self.figures {
            let cells = roles().map(|role| rounded(row.cells.get(role).map(|cell| cell.median)));
            let label = format!("{} ({})", figure.label(), row.unit);
            line(&label, cells.collect(), rounded(row.ratio))?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}"))
    }
}

/// To three figures or so.
fn rounded(value: Option<f64>) -> String {
    let Some(value) = value else { return "-".into() };
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&step| value < step).count();
    if value == 0.0 { "0".into() } else { format!("{value:.decimals$}") }
}

fn hardware() -> String {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find(|it| it.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let model = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let kib = field("/proc/meminfo", "MemTotal").and_then(|it| it.replace(" kB", "").parse().ok());
    let gib = kib.unwrap_or(0.0_f64) / (1024.0 * 1024.0);
    let system = rustix::system::uname();
    format!("{cores} cores of {model}, {gib:.0} GiB, Linux {}", system.release().to_string_lossy())
}
