//! What `demo` and `up` both run: a control plane, and a sidecar with the shipped permissions.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::fixtures::Fixtures;
use super::mock::{Options, Plugin, Script};
use super::plane::{self, Account, Grants, Plane};
use super::sandbox::Process;
use super::sidecar::Sidecar;
use crate::signals::StopSignals;

pub const MOCK_DRIVER: &str = "mock.csi.example.com";

/// Where kubectl looks without being told.
const NAMESPACE: &str = "default";

#[derive(clap::Args)]
pub struct SidecarArgs {
    /// Run this program as the sidecar [default: csi-modifier, built in]
    #[arg(long, value_name = "PATH")]
    sidecar: Option<PathBuf>,
    /// Flags for the sidecar
    #[arg(last = true, value_name = "SIDECAR_FLAGS")]
    flags: Vec<OsString>,
}

impl SidecarArgs {
    /// The user's flags come after `defaults`, and so override them.
    pub fn sidecar(&self, defaults: &[&str]) -> Result<Sidecar> {
        let sidecar =
            self.sidecar.as_ref().map_or_else(Sidecar::built_in, |it| Ok(Sidecar::at(it)));
        Ok(sidecar?.args(defaults).args(&self.flags))
    }
}

pub struct Stack {
    pub fixtures: Fixtures,
    pub plane: Plane,
}

impl Stack {
    pub async fn start(driver: &str) -> Result<Self> {
        say!("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
        let plane = Plane::start(plane::Options { quota: true, audit: false }).await?;
        Ok(Self { fixtures: Fixtures::create(&plane, NAMESPACE, driver).await?, plane })
    }

    /// Returns the plugin and its socket.
    pub async fn start_mock(&self, script: Script) -> Result<(Plugin, PathBuf)> {
        let socket = self.plane.sandbox().folder().join("csi.sock");
        Ok((Plugin::start(&socket, Options::new(MOCK_DRIVER), script).await?, socket))
    }

    pub async fn start_sidecar(&self, sidecar: &Sidecar, socket: &Path) -> Result<Process> {
        let grants = Grants::default().with_secrets();
        let account =
            Account::create(&self.fixtures.client, NAMESPACE, "csi-modifier", &grants).await?;
        sidecar.start(&self.plane, &account, socket)
    }

    /// Returns only when the sidecar or a server has exited.
    pub async fn broken(&self, sidecar: &Process) -> anyhow::Error {
        loop {
            if sidecar.exit_status().is_some() {
                return sidecar.failure("has exited");
            }
            if let Err(error) = self.plane.check_running().await {
                return error;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

/// From now on, Ctrl-C, SIGTERM and a closed terminal complete this future instead of ending us.
pub fn asked_to_stop() -> Result<impl Future<Output = ()>> {
    let mut signals = StopSignals::listen()?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            () = signals.next() => {}
            _ = hangup.recv() => {}
        }
    })
}
