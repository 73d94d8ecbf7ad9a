//! `csi-lab run`.

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use super::session::{Session, StackArgs, Stop, with_session};
use crate::lab::plane::Plane;
use crate::lab::programs::KUBERNETES;
use crate::lab::stack::INTERRUPTED;
use crate::text::printable;

/// How long the command has to clean up after a signal.
const GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A flag for the sidecar; repeatable
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    sidecar_flag: Vec<OsString>,
    /// The program to run, and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    stack: StackArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let work =
        async |session: &Session, stop: Stop<'_>| execute(&args.command, session, stop).await;
    let code = with_session(args.stack, &args.sidecar_flag, work).await?;
    Ok(ExitCode::from(code.unwrap_or(INTERRUPTED)))
}

/// Returns the code that a shell would report.
async fn execute(words: &[OsString], session: &Session, stop: Stop<'_>) -> Result<u8> {
    let (program, args) = words.split_first().context("there is no command")?;
    let plane = &session.stack.plane;
    let mut command = Command::new(program);
    command.args(args).env("KUBECONFIG", plane.kubeconfig()).env("PATH", path(plane).await?);
    let mut child = match command.kill_on_drop(true).spawn() {
        Ok(child) => child,
        Err(error) => {
            notice!("csi-lab: cannot run {}: {error}", printable(&program.to_string_lossy()));
            return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    let status = tokio::select! {
        status = child.wait() => status?,
        () = stop => {
            if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                let _ = kill_process(pid, Signal::TERM);
            }
            let Ok(status) = tokio::time::timeout(GRACE, child.wait()).await else {
                return Ok(INTERRUPTED);
            };
            status?
        }
    };
    if !status.success()
        && let Some(sidecar) = &session.stack.sidecar
    {
        notice!("The command failed. The sidecar's log ends with:\n{}", sidecar.log_tail(20));
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX))
}

/// The user's `PATH`, with a folder in front that has kubectl and, if it is installed beside this
/// program, `kubectl-vac`.
async fn path(plane: &Plane) -> Result<OsString> {
    let tools = plane.sandbox().folder().join("bin");
    std::fs::create_dir(&tools)?;
    symlink(KUBERNETES.find("kubectl").await?, tools.join("kubectl"))?;
    let plugin = env::current_exe()?.with_file_name("kubectl-vac");
    if plugin.exists() {
        symlink(plugin, tools.join("kubectl-vac"))?;
    }
    let users = env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    Ok(env::join_paths(std::iter::once(tools).chain(env::split_paths(&users)))?)
}
