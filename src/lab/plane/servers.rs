//! The command lines of the servers.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::credentials::Credentials;
use crate::lab::programs::{KUBERNETES, NODE};

/// The first minor version in which VolumeAttributesClass is beta, and the first in which it is GA.
const CLASSES_BETA: u32 = 31;
const CLASSES_STABLE: u32 = 34;

/// etcd asks nobody who they are, so it listens only on unix sockets in the lab's private folder.
/// It makes them in its working folder, and insists that their names look like a host and a port.
pub const ETCD_SOCKET: &str = "etcd:1";
pub const ETCD_PEER_SOCKET: &str = "etcd:2";

/// What becomes of pods.
#[derive(Clone, Copy)]
pub enum Pods {
    Stored,
    /// A node and the controllers that pods need will join the plane.
    Run,
}

pub struct Servers {
    pods: Pods,
    etcd: PathBuf,
    api_server: PathBuf,
    /// Such as `v1.34.3`.
    pub version: String,
    pub classes_are_beta: bool,
}

impl Servers {
    pub async fn find(pods: Pods) -> Result<Self> {
        let api_server = KUBERNETES.find("kube-apiserver").await?;
        let shown = api_server.display();
        let output = Command::new(&api_server).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {shown}"))?.stdout;
        let version = String::from_utf8_lossy(&output).replace("Kubernetes", "").trim().to_owned();
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        let minor = minor.with_context(|| format!("{shown} --version printed `{version}`"))?;
        ensure!(
            minor >= CLASSES_BETA,
            "{shown} is {version}, but VolumeAttributesClass needs 1.{CLASSES_BETA} or later: take \
             it off PATH, or name a folder with a newer one in KUBEBUILDER_ASSETS"
        );
        let etcd = KUBERNETES.find("etcd").await?;
        Ok(Self { pods, etcd, api_server, version, classes_are_beta: minor < CLASSES_STABLE })
    }

    pub fn etcd(&self, folder: &Path, data: &Path) -> Command {
        let mut command = isolated(&self.etcd);
        command.current_dir(folder).arg("--data-dir").arg(data).args([
            format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
            format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
            format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
            format!("--initial-advertise-peer-urls=unix://{ETCD_PEER_SOCKET}"),
            format!("--initial-cluster=default=unix://{ETCD_PEER_SOCKET}"),
            format!("--quota-backend-bytes={}", 8_u64 << 30),
        ]);
        // The data is thrown away, and a lone member has nobody to wait for in an election.
        command.args(["--unsafe-no-fsync", "--heartbeat-interval=50", "--election-timeout=250"]);
        command
    }

    pub fn api_server(&self, address: SocketAddr, etcd: &Path, keys: &Credentials) -> Command {
        let mut command = isolated(&self.api_server);
        for (flag, path) in [
            ("--tls-cert-file", &keys.server_certificate),
            ("--tls-private-key-file", &keys.server_key),
            ("--kubelet-client-certificate", &keys.server_certificate),
            ("--kubelet-client-key", &keys.server_key),
            ("--kubelet-certificate-authority", &keys.authority),
            ("--service-account-signing-key-file", &keys.signing_key),
            ("--service-account-key-file", &keys.verifying_key),
            ("--token-auth-file", &keys.token_file),
        ] {
            command.arg(flag).arg(path);
        }
        command.args([
            &format!("--etcd-servers=unix://{}", etcd.display()),
            &format!("--secure-port={}", address.port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--allow-privileged",
        ]);
        // Each of these plugins waits for a controller that does not run here.
        command.arg(match self.pods {
            Pods::Stored => {
                "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection"
            }
            Pods::Run => "--disable-admission-plugins=TaintNodesByCondition",
        });
        if self.classes_are_beta {
            command.arg("--runtime-config=storage.k8s.io/v1beta1=true");
        }
        self.with_gates(command)
    }

    pub async fn controller_manager(&self, kubeconfig: &Path, names: &[&str]) -> Result<Command> {
        let mut command = isolated(&KUBERNETES.find("kube-controller-manager").await?);
        command.arg("--kubeconfig").arg(kubeconfig).args([
            &format!("--controllers={}", names.join(",")),
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            // The binder can miss a new PV, and then finds it only in its next round.
            "--pvclaimbinder-sync-period=2s",
        ]);
        Ok(self.with_gates(command))
    }

    pub async fn scheduler(&self, kubeconfig: &Path) -> Result<Command> {
        let mut command = isolated(&NODE.find("kube-scheduler").await?);
        command
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(["--leader-elect=false", "--secure-port=0"]);
        Ok(command)
    }

    fn with_gates(&self, mut command: Command) -> Command {
        if self.classes_are_beta {
            command.arg("--feature-gates=VolumeAttributesClass=true");
        }
        command
    }
}

/// The servers read `ETCD_*`, `KUBE_*` and proxy variables, which are meant for something else.
fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    let kept = [("PATH", "PATH"), ("GOGC", "CSI_LAB_GOGC")];
    let kept = kept.map(|(theirs, ours)| Some((theirs, std::env::var_os(ours)?)));
    command.env_clear().envs(kept.into_iter().flatten());
    // etcd before 3.5 starts on Arm only if asked to.
    command.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")));
    command
}
