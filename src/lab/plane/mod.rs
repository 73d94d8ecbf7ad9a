//! A real Kubernetes control plane on loopback, in a temporary folder.

mod account;
mod audit;
mod backup;
mod credentials;
mod proxy;
mod servers;

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::config::Kubeconfig;
use kube::{Client, Config};
use parking_lot::Mutex;

use super::port::free_address;
use super::sandbox::{Process, Sandbox};
use super::wait::poll;
pub use account::{Account, Grants};
pub use audit::Request;
use credentials::Credentials;
pub(crate) use credentials::{NODE_ADDRESS, SERVICE_ADDRESS};
pub use proxy::Proxy;
use servers::{ETCD_SOCKET, Pods, Servers};

/// The parts that cost time, and that not every user needs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Run kube-controller-manager, without which a ResourceQuota's usage is never known.
    pub quota: bool,
    /// Record the requests of service accounts, for [`Plane::requests_by`].
    pub audit: bool,
}

/// A plane holds no task or socket, so it can be shared between tokio runtimes.
pub struct Plane {
    running: Mutex<BTreeMap<Server, Process>>,
    options: Options,
    servers: Servers,
    credentials: Credentials,
    api_address: SocketAddr,
    kubeconfig: PathBuf,
    sandbox: Sandbox,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Server {
    Etcd,
    Api,
    QuotaController,
}

/// Another process took a port between our choosing it and the server binding it.
#[derive(Debug, thiserror::Error)]
#[error("another process took a port that was chosen for the control plane")]
struct PortTaken;

impl Plane {
    pub async fn start(options: Options) -> Result<Self> {
        Self::start_with(options, Pods::Stored).await
    }

    /// A plane for a [`Node`](super::node::Node), which brings the controllers.
    pub async fn start_for_node() -> Result<Self> {
        Self::start_with(Options::default(), Pods::Run).await
    }

    async fn start_with(options: Options, pods: Pods) -> Result<Self> {
        for _ in 0..4 {
            match Self::start_once(options, pods).await {
                Err(error) if error.is::<PortTaken>() => {}
                outcome => return outcome,
            }
        }
        bail!(PortTaken)
    }

    async fn start_once(options: Options, pods: Pods) -> Result<Self> {
        let servers = Servers::find(pods).await?;
        let sandbox = Sandbox::new()?;
        let credentials = Credentials::create(sandbox.folder())?;
        let api_address = free_address()?;
        let kubeconfig = sandbox.folder().join("kubeconfig");
        let admin = credentials.kubeconfig(api_address, &credentials.admin_token, "default");
        fs::write(&kubeconfig, admin)?;
        let running = Mutex::default();
        let plane =
            Self { running, options, servers, credentials, api_address, kubeconfig, sandbox };
        plane.start_etcd().await?;
        plane.restart_api_server().await?;
        if options.quota {
            let controller = plane.start_controllers(&["resourcequota"]).await?;
            plane.running.lock().insert(Server::QuotaController, controller);
        }
        Ok(plane)
    }

    async fn start_etcd(&self) -> Result<()> {
        let mut command = self.servers.etcd(self.sandbox.folder(), &self.etcd_data());
        let etcd = self.sandbox.spawn("etcd", &mut command)?;
        // An API server that finds no etcd waits a second before it looks again.
        let listens = || async {
            let listens = tokio::net::UnixStream::connect(self.etcd_socket()).await.is_ok();
            (listens || etcd.exit_status().is_some()).then_some(())
        };
        poll(listens).await.ok_or_else(|| etcd.failure("did not start listening"))?;
        self.running.lock().insert(Server::Etcd, etcd);
        self.check_running()
    }

    /// Runs more of Kubernetes' controllers, such as `statefulset`, for as long as the result lives.
    pub async fn start_controllers(&self, names: &[&str]) -> Result<Process> {
        let mut command = self.servers.controller_manager(&self.kubeconfig, names).await?;
        command.arg("--root-ca-file").arg(&self.credentials.authority);
        self.sandbox.spawn("kube-controller-manager", &mut command)
    }

    pub(crate) async fn start_scheduler(&self) -> Result<Process> {
        let mut command = self.servers.scheduler(self.kubeconfig()).await?;
        self.sandbox().spawn("kube-scheduler", &mut command)
    }

    /// Kills the API server and starts another on the same port. The new one has no history, so a
    /// watch that resumes from before the latest write expires.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.restart_api_server_with(&[]).await
    }

    /// The same, with more flags, as in an upgrade that turns APIs on or off.
    pub async fn restart_api_server_with(&self, flags: &[&str]) -> Result<()> {
        self.running.lock().remove(&Server::Api);
        let mut command =
            self.servers.api_server(self.api_address, &self.etcd_socket(), &self.credentials);
        if self.options.audit {
            audit::enable(&mut command, self.sandbox.folder())?;
        }
        let api_server = self.sandbox.spawn("kube-apiserver", command.args(flags))?;
        let client = self.client().await?;
        let outcome = poll(|| async {
            match api_server.exit_status() {
                Some(_) if api_server.log().contains("address already in use") => {
                    Some(Err(PortTaken.into()))
                }
                Some(_) => Some(Err(api_server.failure("exited at start"))),
                None if is_ready(&client).await => Some(Ok(())),
                None => self.check_running().err().map(Err),
            }
        });
        outcome.await.unwrap_or_else(|| Err(api_server.failure("did not become ready")))?;
        self.running.lock().insert(Server::Api, api_server);
        Ok(())
    }

    /// Fails, and shows why, if a server has exited.
    pub fn check_running(&self) -> Result<()> {
        self.running.lock().values().try_for_each(Process::check_running)
    }

    /// The process ids of etcd, the API server and, if it runs, the controller manager.
    pub fn pids(&self) -> Vec<u32> {
        self.running.lock().values().map(Process::pid).collect()
    }

    /// An admin's client. It belongs to the current tokio runtime.
    pub async fn client(&self) -> Result<Client> {
        connect(&self.kubeconfig).await
    }

    /// An admin's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a kubeconfig that reaches this plane at `address`, which may be a [`Proxy`]'s.
    pub fn write_kubeconfig(
        &self,
        address: SocketAddr,
        token: &str,
        namespace: &str,
    ) -> Result<PathBuf> {
        let path = self.sandbox().new_path("kubeconfig", "json");
        fs::write(&path, self.credentials.kubeconfig(address, token, namespace))?;
        Ok(path)
    }

    /// The text of an admin's kubeconfig that needs no other file, and finds us at `address`.
    pub(crate) fn portable_kubeconfig(&self, address: SocketAddr) -> Result<String> {
        self.credentials.portable_kubeconfig(address)
    }

    pub fn address(&self) -> SocketAddr {
        self.api_address
    }

    /// Where etcd serves plain HTTP.
    pub(crate) fn etcd_socket(&self) -> PathBuf {
        self.sandbox.folder().join(ETCD_SOCKET)
    }

    fn etcd_data(&self) -> PathBuf {
        self.sandbox.folder().join("etcd")
    }

    /// The certificate and the key with which a kubelet can serve.
    pub fn server_identity(&self) -> (&Path, &Path) {
        (&self.credentials.server_certificate, &self.credentials.server_key)
    }

    /// The certificate that the API server's is signed by.
    pub fn authority(&self) -> &Path {
        &self.credentials.authority
    }

    /// Whatever is put or started here goes away with the plane.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn version(&self) -> &str {
        &self.servers.version
    }

    /// The version of `storage.k8s.io` that serves VolumeAttributesClass.
    pub fn class_version(&self) -> &'static str {
        if self.servers.classes_are_beta { "v1beta1" } else { "v1" }
    }

    pub fn requests_by(&self, account: &Account) -> Result<Vec<Request>> {
        audit::requests_by(&account.user(), self.sandbox().folder())
    }
}

/// A client for a lab's kubeconfig. It belongs to the current tokio runtime.
pub async fn connect(kubeconfig: &Path) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    // kube would send even loopback requests through HTTPS_PROXY.
    config.proxy_url = None;
    Client::try_from(config).context("cannot make a Kubernetes client")
}

async fn is_ready(client: &Client) -> bool {
    let answers = async |path| {
        let request = http::Request::get(path).body(Vec::new()).ok()?;
        tokio::time::timeout(Duration::from_secs(5), client.request_text(request)).await.ok()?.ok()
    };
    answers("/readyz").await.is_some() && answers("/api/v1/namespaces/default").await.is_some()
}
