//! `csi-lab demo`: the sidecar at work on a real API server, in five scenes.

mod scenes;

use std::process::ExitCode;

use anyhow::Result;

use super::mock::Script;
use super::stack::{MOCK_DRIVER, SidecarArgs, Stack, asked_to_stop};
use crate::text::printable;
use scenes::Stage;

/// Retries soon enough to be seen, and an infeasible change that rests for the whole demo.
const SIDECAR_FLAGS: [&str; 2] = ["--retry-interval-start=1s", "--retry-interval-max=5m"];

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sidecar: SidecarArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    tokio::select! {
        () = asked_to_stop()? => Ok(ExitCode::from(INTERRUPTED)),
        outcome = show(args) => outcome,
    }
}

async fn show(args: Args) -> Result<ExitCode> {
    let stack = Stack::start(MOCK_DRIVER).await?;
    let (plugin, socket) = stack.start_mock(Script::default()).await?;
    let sidecar = stack.start_sidecar(&args.sidecar.sidecar(&SIDECAR_FLAGS)?, &socket).await?;
    say!("Kubernetes {} is up, with the mock plugin and the sidecar.", stack.plane.version());
    say!("Lines marked spec, status and size come from a watch of the API server.");
    let can_unset_class = stack.plane.class_version() == "v1";
    let stage = Stage { fixtures: &stack.fixtures, plugin: &plugin, can_unset_class };
    let played = tokio::select! {
        error = stack.broken(&sidecar) => return Err(error),
        played = stage.play() => played,
    };
    if let Err(error) = played {
        notice!("The sidecar's log ends with:\n{}", sidecar.log_tail(20));
        notice!("csi-lab: the demo failed: {}", printable(&format!("{error:#}")));
        return Ok(ExitCode::FAILURE);
    }
    say!("\nAll five scenes happened. To try your own with kubectl: csi-lab up");
    Ok(ExitCode::SUCCESS)
}
