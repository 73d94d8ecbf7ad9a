//! What `demo`, `up` and `run` share: a control plane, and a sidecar with the shipped permissions.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::autoscaler::Autoscaler;
use super::fixtures::Fixtures;
use super::mock::{Options, Plugin, Script};
use super::node::{self, Node, Pods, SidecarImage};
use super::plane::{self, Account, Grants, Plane};
use super::sandbox::Process;
use super::sidecar::Sidecar;
use crate::cluster::AUTOSCALER;
use crate::signals::StopSignals;

pub const MOCK_DRIVER: &str = "mock.csi.example.com";

/// What a shell reports for a command that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

/// Where kubectl looks without being told.
const NAMESPACE: &str = "default";

#[derive(clap::Args)]
pub struct SidecarArgs {
    /// Add a real node in a virtual machine, and run the mock plugin and the sidecar on it as pods
    #[arg(long)]
    pub node: bool,
    /// Run this program as the sidecar [default: csi-modifier, built in]
    #[arg(long, value_name = "PATH")]
    sidecar: Option<PathBuf>,
    /// Run this OCI image archive as the sidecar
    #[arg(long, value_name = "FILE", requires = "node", conflicts_with = "sidecar")]
    sidecar_image: Option<PathBuf>,
}

impl SidecarArgs {
    fn image(&self) -> Result<SidecarImage> {
        let image = match (&self.sidecar_image, &self.sidecar) {
            (Some(archive), _) => SidecarImage::Archive(archive.clone()),
            (None, Some(program)) => SidecarImage::Program(program.clone()),
            (None, None) => SidecarImage::Program(std::env::current_exe()?),
        };
        let source = image.source();
        File::open(source).with_context(|| format!("cannot read {}", source.display()))?;
        Ok(image)
    }
}

pub struct Stack {
    pub fixtures: Fixtures,
    /// With a node the sidecar is a pod, and this is `None`.
    pub sidecar: Option<Process>,
    pub node: Option<Node>,
    /// Kubernetes' controllers and `pvc-autoscaler`, where no node brings them.
    controllers: Vec<Process>,
    pub plane: Plane,
}

impl Stack {
    pub async fn start(driver: &str) -> Result<Self> {
        notice!("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
        Self::on(Plane::start(plane::Options { quota: true, audit: false }).await?, driver).await
    }

    /// The whole stack with a node: the mock plugin plays `script`, and the sidecar gets `flags`.
    pub async fn start_with_node(
        args: &SidecarArgs,
        script: String,
        flags: &[OsString],
    ) -> Result<(Self, Pods)> {
        let image = args.image()?;
        Node::install().await?;
        notice!("Starting etcd, kube-apiserver, the controllers and the scheduler on loopback");
        let mut stack = Self::on(Plane::start_for_node().await?, MOCK_DRIVER).await?;
        notice!("Booting the node; with its pods, that takes a few minutes");
        stack.node = Some(Node::start(&stack.plane, &std::env::current_exe()?, &image).await?);
        notice!("Starting the mock plugin and the sidecar on it");
        let sidecar_flags = flags.iter().map(|flag| flag.to_string_lossy().into()).collect();
        let driver = node::Driver { script, sidecar_flags, ..node::Driver::new(MOCK_DRIVER) };
        stack.unless_broken(driver.install(&stack.fixtures.client)).await??;
        let pods = Pods::create(stack.plane.kubeconfig(), NAMESPACE, MOCK_DRIVER).await?;
        Ok((stack, pods))
    }

    async fn on(plane: Plane, driver: &str) -> Result<Self> {
        let fixtures = Fixtures::create(&plane, NAMESPACE, driver).await?;
        Ok(Self { fixtures, sidecar: None, node: None, controllers: Vec::new(), plane })
    }

    /// Returns the plugin and its socket.
    pub async fn start_mock(&self, script: Script) -> Result<(Plugin, PathBuf)> {
        let socket = self.plane.sandbox().folder().join("csi.sock");
        Ok((Plugin::start(&socket, Options::new(&self.fixtures.driver), script).await?, socket))
    }

    pub async fn start_sidecar(
        &mut self,
        args: &SidecarArgs,
        flags: &[OsString],
        socket: &Path,
    ) -> Result<()> {
        let sidecar =
            args.sidecar.as_ref().map_or_else(Sidecar::built_in, |it| Ok(Sidecar::at(it)));
        let grants = Grants::default().with_secrets();
        let account =
            Account::create(&self.fixtures.client, NAMESPACE, "csi-modifier", &grants).await?;
        self.sidecar = Some(sidecar?.args(flags).start(&self.plane, &account, socket)?);
        Ok(())
    }

    /// From now on claims must not be bound by hand: the binder would find them half bound.
    pub async fn start_controllers(&mut self) -> Result<()> {
        // A replacement of a StatefulSet needs the garbage collector, to orphan the set's pods.
        let names = ["persistentvolume-binder", "statefulset", "garbagecollector"];
        self.controllers.push(self.plane.start_controllers(&names).await?);
        let autoscaler = Autoscaler::prepare(&self.plane, AUTOSCALER, None).await?;
        self.controllers.push(autoscaler.start(&self.plane, &[])?);
        Ok(())
    }

    /// Gives up `work` if the sidecar, the guest or a server exits.
    pub async fn unless_broken<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let watch = async {
            loop {
                self.sidecar
                    .iter()
                    .chain(&self.controllers)
                    .try_for_each(Process::check_running)?;
                self.node.iter().try_for_each(Node::check_running)?;
                self.plane.check_running()?;
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        tokio::select! {
            broken = watch => broken,
            outcome = work => Ok(outcome),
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
