//! The order in which the measures are taken.

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

use super::args::Args;
use super::backend::{Trouble, side_by_side};
use super::contender::{Contender, Role};
use super::figures::Measure;
use super::fill::Population;
use super::measures::Turn;
use super::report::Report;
use super::rig::Rig;
use crate::lab::load::given_or_beside_us;
use crate::text::printable;

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let args = &args;
    args.validate()?;
    let ours = given_or_beside_us(&args.sidecar, "csi-modifier")?;
    let mut all = vec![Contender::new(Role::Sidecar, &ours, args).await?];
    if let Some(peer) = &args.peer {
        for role in [Role::Peer, Role::PeerWithoutPodCache, Role::PeerWithDefaults] {
            all.push(Contender::new(role, peer, args).await?);
        }
    }
    all.retain(|contender| !contender.measures.is_empty());
    let warnings = debug_builds([&all[0].path, &std::env::current_exe()?]);
    warnings.iter().for_each(|warning| notice!("Warning: {warning}"));

    let started = Instant::now();
    let progress = |text: String| notice!("{:>4}s  {text}", started.elapsed().as_secs());
    let mut kubernetes = String::new();
    if !args.measures().iter().all(|measure| measure.has_own_plane()) {
        kubernetes = in_turn(&mut all, args, progress).await?;
    }
    for trouble in [Trouble::Throttle, Trouble::Outage, Trouble::Zone] {
        if all[0].wants(&[trouble.measure()]) {
            for run in 1..=args.runs {
                progress(format!("Run {run} of {}: {trouble}", args.runs));
                kubernetes = side_by_side(trouble, &mut all, args).await?;
            }
        }
    }
    progress("Done".into());
    args.output.print(&Report::new(args, &kubernetes, &all, warnings))?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the version of Kubernetes.
async fn in_turn(all: &mut [Contender], args: &Args, progress: impl Fn(String)) -> Result<String> {
    let Args { claims, pods, runs, .. } = *args;
    progress(format!("Filling a control plane with {claims} claims and {pods} pods"));
    let mut rig = Rig::build(Population { claims, pods }).await?;
    let mender = all[0].sidecar.clone();
    for run in 1..=runs {
        for contender in all.iter_mut().filter(|it| it.role != Role::PeerWithDefaults) {
            progress(format!("Run {run} of {runs}: {}", contender.role.heading()));
            let mut turn = Turn { rig: &mut rig, args, contender };
            turn.with_raised_limits().await?;
            turn.with_default_flags(&mender).await?;
            turn.on_one_node().await?;
        }
    }
    if all[0].wants(&[Measure::Relist]) {
        progress("Forcing a relist".into());
        Turn { rig: &mut rig, args, contender: &mut all[0] }.relist().await?;
    }
    Ok(rig.plane.version().into())
}

/// Only Cargo's folder tells a program's profile.
fn debug_builds(programs: [&Path; 2]) -> Vec<String> {
    let is_debug = |it: &&Path| it.parent().is_some_and(|folder| folder.ends_with("debug"));
    let warning = |it: &Path| {
        let name = printable(&it.to_string_lossy()).into_owned();
        format!("{name} is a debug build; measure after cargo build --release")
    };
    programs.into_iter().filter(is_debug).map(warning).collect()
}
