//! `csi-lab demo`: the sidecar at work on a real API server, or on a real node too.

mod growth;
mod node_scenes;
mod scenes;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::mock::Script;
use super::node::Driver;
use super::stack::{MOCK_DRIVER, SidecarArgs, Stack};
use crate::text::printable;
use scenes::Stage;

/// Retries soon enough to be seen, and an infeasible change that rests for the whole demo.
const SIDECAR_FLAGS: [&str; 2] = ["--retry-interval-start=1s", "--retry-interval-max=5m"];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sidecar: SidecarArgs,
    /// Flags for the sidecar
    #[arg(last = true, value_name = "SIDECAR_FLAGS")]
    flags: Vec<OsString>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let flags: Vec<_> = SIDECAR_FLAGS.into_iter().map(OsString::from).chain(args.flags).collect();
    if args.sidecar.node {
        show_node(&args.sidecar, &flags).await
    } else {
        show(&args.sidecar, &flags).await
    }
}

async fn show(args: &SidecarArgs, flags: &[OsString]) -> Result<ExitCode> {
    let mut stack = Stack::start(MOCK_DRIVER).await?;
    let (plugin, socket) = stack.start_mock(Script::default()).await?;
    stack.start_sidecar(args, flags, &socket).await?;
    say!("Kubernetes {} is up, with the mock plugin and the sidecar.", stack.plane.version());
    say!("Lines marked spec, status and size come from a watch of the API server.");
    let can_unset_class = stack.plane.class_version() == "v1";
    let stage = Stage { fixtures: &stack.fixtures, plugin: &plugin, can_unset_class };
    let play = async {
        stage.play().await?;
        growth::imitated(&stack).await.context("scene 6")
    };
    if let Err(error) = stack.unless_broken(play).await? {
        let log = stack.sidecar.as_ref().map(|sidecar| sidecar.log_tail(20));
        return Ok(failed(&error, &log.unwrap_or_default()));
    }
    say!("\nAll six scenes happened. To try your own with kubectl: csi-lab up");
    Ok(ExitCode::SUCCESS)
}

async fn show_node(args: &SidecarArgs, flags: &[OsString]) -> Result<ExitCode> {
    let driver = Driver::new(MOCK_DRIVER);
    let (stack, pods) = Stack::start_with_node(args, driver.script.clone(), flags).await?;
    say!("Kubernetes {} is up, with one node.", stack.plane.version());
    say!("Lines marked spec, status and size come from a watch of the API server.");
    if let Err(error) = stack.unless_broken(node_scenes::play(&pods)).await? {
        let logs =
            ["logs", "-n", driver.namespace(), "deploy/csi-modifier", "--all-pods", "--tail=20"];
        return Ok(failed(&error, &pods.kubectl(&logs).await.unwrap_or_default()));
    }
    say!("\nAll three scenes happened. To try your own with kubectl: csi-lab up --node");
    Ok(ExitCode::SUCCESS)
}

fn failed(error: &anyhow::Error, log: &str) -> ExitCode {
    notice!("The sidecar's log ends with:");
    log.lines().for_each(|line| notice!("{}", printable(line)));
    notice!("csi-lab: the demo failed: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}
