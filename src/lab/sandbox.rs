//! A folder and a group of processes that cannot outlive their owner.

use std::fs::{self, File, Permissions};
use std::io::{self, PipeWriter};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::Pid;
pub use rustix::process::Signal;

use crate::text::printable;

/// Waits for the pipe to close, then ends process group `$1` and removes folder `$2`.
/// The second `rm` is for a file that a dying process created during the first.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
read -r _
kill -s KILL -- "-$1"
PATH="$PATH:/usr/bin:/bin"
rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }"#;

/// Destructors do not run after `kill -9` or for a `static`, but the kernel always closes a dead
/// process's pipes. So a small shell does the cleaning, when the pipe that we hold closes.
pub struct Sandbox {
    folder: PathBuf,
    lifeline: Option<PipeWriter>,
    /// Leads the process group, so that the group exists while none of our programs runs.
    anchor: Child,
    watchdog: Child,
    names_given: AtomicU32,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("csi-lab-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot create a temporary folder")?;
        let (reader, lifeline) = io::pipe()?;
        let shell = |script: &str| -> io::Result<Command> {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script, "csi-lab-watchdog"]).process_group(0);
            command.stdin(reader.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
            Ok(command)
        };
        let anchor = shell("read -r _")?.spawn().context("cannot run /bin/sh")?;
        let watchdog = shell(WATCHDOG)?.arg(anchor.id().to_string()).arg(folder.path()).spawn()?;
        let (folder, lifeline) = (folder.keep(), Some(lifeline));
        Ok(Self { folder, lifeline, anchor, watchdog, names_given: AtomicU32::new(1) })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A path in the folder that has not been handed out before.
    pub fn new_path(&self, stem: &str, extension: &str) -> PathBuf {
        let number = self.names_given.fetch_add(1, Ordering::Relaxed);
        self.folder.join(format!("{stem}-{number}.{extension}"))
    }

    /// Starts `command` with both of its outputs going to a new log file.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        self.spawn_with_stderr(name, command, None)
    }

    /// The same, but standard error goes to `stderr` if there is one.
    pub fn spawn_with_stderr(
        &self,
        name: &str,
        command: &mut Command,
        stderr: Option<File>,
    ) -> Result<Process> {
        let log = self.new_path(name, "log");
        let file = File::create(&log)?;
        command.process_group(Pid::from_child(&self.anchor).as_raw_nonzero().get());
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(stderr.unwrap_or(file));
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Process { name: name.into(), child: Mutex::new(child), log })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.lifeline = None;
        let _ = self.watchdog.wait();
        let _ = self.anchor.wait();
    }
}

/// A running program. Dropping it kills it.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines of the log, indented and safe for a terminal.
    pub fn log_tail(&self, lines: usize) -> String {
        let log = self.log();
        let tail = log.lines().skip(log.lines().count().saturating_sub(lines));
        tail.map(|line| format!("    {}\n", printable(line))).collect()
    }

    /// Shows the end of the log on stderr, and returns the error to go with it.
    pub fn failure(&self, what: &str) -> anyhow::Error {
        notice!("The log of {} ends with:\n{}", self.name, self.log_tail(20));
        match self.exit_status() {
            Some(status) => anyhow::anyhow!("{} {what} ({status})", self.name),
            None => anyhow::anyhow!("{} {what}", self.name),
        }
    }

    /// Fails, and shows why, if it has exited.
    pub fn check_running(&self) -> Result<()> {
        self.exit_status().map_or(Ok(()), |_| Err(self.failure("has exited")))
    }

    /// Does nothing once it has exited, when its id may be another process's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if let Ok(None) = child.try_wait() {
            let _ = rustix::process::kill_process(Pid::from_child(&child), signal);
        }
    }

    /// `kill -9`, and waits until it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Polls, because tokio's own children belong to the runtime that started them.
    pub async fn exited(&self) -> ExitStatus {
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
