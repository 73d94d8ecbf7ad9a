//! Runs a sidecar, ours or any other that takes the same flags, against a control plane.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::plane::{Account, Plane};
use super::sandbox::Process;

/// The hidden subcommand with which `csi-lab` becomes the sidecar.
pub(super) const SUBCOMMAND: &str = "sidecar";

/// What would send a sidecar's loopback requests elsewhere.
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

/// How to start a sidecar. It can be started any number of times.
#[derive(Clone, Default)]
pub struct Sidecar {
    program: PathBuf,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    /// The first argument, if the program needs one before the flags.
    subcommand: Option<&'static str>,
    api_address: Option<SocketAddr>,
    stderr: Option<PathBuf>,
}

impl Sidecar {
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    /// The sidecar's code as linked into the running `csi-lab`, so it is never missing or stale.
    pub fn built_in() -> Result<Self> {
        Ok(Self { subcommand: Some(SUBCOMMAND), ..Self::at(env::current_exe()?) })
    }

    /// Adds flags. As in Go, a later one overrides an earlier one.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Has it reach the API server at `address`, which is a proxy's.
    pub fn through(mut self, address: SocketAddr) -> Self {
        self.api_address = Some(address);
        self
    }

    /// Sends its standard error to a file that exists, such as a FIFO, and not to its log.
    pub fn stderr_to(mut self, path: impl Into<PathBuf>) -> Self {
        self.stderr = Some(path.into());
        self
    }

    /// Starts it as `account`, whose namespace is then also that of its Lease.
    pub fn start(&self, plane: &Plane, account: &Account, socket: &Path) -> Result<Process> {
        let address = self.api_address.unwrap_or(plane.address());
        let kubeconfig = plane.write_kubeconfig(address, &account.token, &account.namespace)?;
        let mut command = Command::new(&self.program);
        command.args(self.subcommand);
        command.arg("--kubeconfig").arg(kubeconfig).arg("--csi-address").arg(socket);
        for name in PROXY_VARIABLES {
            command.env_remove(name);
        }
        command.args(&self.args).env("POD_NAMESPACE", &account.namespace).envs(self.env.clone());
        let stderr = self.stderr.as_ref().map(|path| File::options().write(true).open(path));
        let started =
            plane.sandbox().spawn_with_stderr("sidecar", &mut command, stderr.transpose()?);
        started.context("cannot start the sidecar")
    }
}
