//! `csi-lab up`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::guide;
use super::kubeconfig::Kubeconfig;
use super::session::{CLAIM, Session, StackArgs, with_session};
use crate::lab::timeline::Timeline;

#[derive(clap::Args)]
pub struct Args {
    /// Write the kubeconfig here once the stack is ready, and remove it on exit
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// Flags for the sidecar
    #[arg(last = true, value_name = "SIDECAR_FLAGS")]
    flags: Vec<OsString>,
    #[command(flatten)]
    stack: StackArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let copy = args.kubeconfig.as_deref().map(Kubeconfig::reserve).transpose()?;
    let (claims, classes) = (args.stack.claims, args.stack.classes());
    with_session(args.stack, &args.flags, async |session, stop| {
        let plane = &session.stack.plane;
        // The timeline starts before the guide is printed, so that it misses no edit.
        let timeline = if claims > 0 { Some(follow(session).await?) } else { None };
        let kubeconfig = copy.as_ref().map_or(Ok(plane.kubeconfig()), |copy| copy.write(plane))?;
        guide::print(session, kubeconfig, claims, &classes).await?;
        let narrate = async {
            let Some(mut timeline) = timeline else { return std::future::pending().await };
            timeline.introduce();
            loop {
                timeline.advance().await?;
            }
        };
        tokio::select! {
            biased;
            () = stop => Ok(()),
            failure = narrate => failure,
        }
    })
    .await?;
    say!("Stopped. The control plane and its folder are gone.");
    Ok(ExitCode::SUCCESS)
}

async fn follow(session: &Session) -> Result<Timeline<'_>> {
    Timeline::start(&session.stack.fixtures, session.plugin.as_ref(), CLAIM).await
}
