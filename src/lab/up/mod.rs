//! `csi-lab up`: the demo's stack, left running for use with kubectl.

mod guide;
mod vendor;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;

use super::fixtures::NewClaim;
use super::input;
use super::mock::{Plugin, Script};
use super::sidecar::Sidecar;
use super::stack::{MOCK_DRIVER, SidecarArgs, Stack, asked_to_stop};
use super::timeline::Timeline;
use crate::csi::Address;
use vendor::{Vendor, VolumeArgs};

/// The one claim that is bound at the start.
const CLAIM: &str = "data";

const DEFAULT_SCRIPT: &str = "valid-parameters: {tier: [silver, gold]}";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A script for the mock plugin [default: it accepts tier=silver and tier=gold]
    #[arg(long, value_name = "FILE", conflicts_with = "csi_address")]
    script: Option<PathBuf>,
    #[command(flatten)]
    sidecar: SidecarArgs,
    /// Use the driver at this unix socket instead of the mock plugin
    #[arg(long, value_name = "SOCKET", help_heading = "Your own driver")]
    csi_address: Option<Address>,
    #[command(flatten)]
    volume: VolumeArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let sidecar = args.sidecar.sidecar(&[])?;
    match args.csi_address {
        Some(address) => with_vendor(Vendor::meet(address, args.volume).await?, &sidecar).await?,
        None => until_stopped(asked_to_stop()?, with_mock(args.script, &sidecar)).await?,
    }
    say!("Stopped. The control plane and its folder are gone.");
    Ok(ExitCode::SUCCESS)
}

async fn until_stopped(
    stop: impl Future<Output = ()>,
    work: impl Future<Output = Result<Infallible>>,
) -> Result<()> {
    tokio::select! {
        biased;
        () = stop => Ok(()),
        Err(error) = work => Err(error),
    }
}

async fn with_mock(script: Option<PathBuf>, sidecar: &Sidecar) -> Result<Infallible> {
    let script = match script {
        Some(path) => input::read(&path)
            .and_then(|text| Script::parse(&text))
            .with_context(|| format!("script {}", path.display()))?,
        None => Script::parse(DEFAULT_SCRIPT)?,
    };
    let stack = Stack::start(MOCK_DRIVER).await?;
    let (plugin, socket) = stack.start_mock(script).await?;
    for class in guide::MOCK_CLASSES {
        stack.fixtures.class(class, json!({"tier": class})).await?;
    }
    stack.fixtures.bind(&NewClaim::named(CLAIM)).await?;
    serve(&stack, sidecar, &socket, Some(&plugin)).await
}

async fn with_vendor(vendor: Vendor, sidecar: &Sidecar) -> Result<()> {
    // From here on a signal must not end us before the volume is deleted.
    let stop = asked_to_stop()?;
    let volume = vendor.volume().await?;
    let outcome = until_stopped(stop, async {
        let stack = Stack::start(&vendor.name).await?;
        vendor.bind(&volume, &stack.fixtures, CLAIM).await?;
        serve(&stack, sidecar, vendor.socket(), None).await
    });
    match (outcome.await, vendor.clean_up(&volume).await) {
        (Err(error), Err(left_behind)) => {
            Err(error.context(format!("{left_behind:#}; before that")))
        }
        (outcome, cleaned) => outcome.and(cleaned),
    }
}

async fn serve(
    stack: &Stack,
    sidecar: &Sidecar,
    socket: &Path,
    plugin: Option<&Plugin>,
) -> Result<Infallible> {
    let sidecar = stack.start_sidecar(sidecar, socket).await?;
    let classes = if plugin.is_some() { guide::mock_classes() } else { guide::own_class(stack) };
    guide::print(stack, &sidecar, &classes).await?;
    let narrate = async {
        let mut timeline = Timeline::follow(&stack.fixtures, plugin, CLAIM).await?;
        loop {
            timeline.advance().await?;
        }
    };
    tokio::select! {
        error = stack.broken(&sidecar) => Err(error),
        outcome = narrate => outcome,
    }
}
