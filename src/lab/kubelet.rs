//! An imitated kubelet. It serves only the summary of statistics, and runs no pod.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use http::header::AUTHORIZATION;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, from_value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::fixtures::Fixtures;
use super::objects::{apply, merge};
use super::plane::Plane;

pub struct Kubelet {
    pub node: String,
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _server: JoinSet<Infallible>,
}

/// A pod and its one PVC, as a kubelet names them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mount {
    pub namespace: String,
    pub pod: String,
    pub pod_uid: String,
    pub claim: String,
}

#[derive(Clone, Default)]
pub enum Answer {
    #[default]
    Summary,
    Never,
    Text(String),
}

#[derive(Default)]
struct State {
    figures: BTreeMap<Mount, Value>,
    answer: Answer,
    reads: usize,
    tokens: BTreeSet<String>,
}

/// A certificate chain and its key, in PEM.
pub struct Identity(pub Vec<u8>, pub Vec<u8>);

impl Identity {
    /// One that the plane's authority has signed.
    pub fn of(plane: &Plane) -> Result<Self> {
        let (certificate, key) = plane.server_identity();
        Ok(Self(std::fs::read(certificate)?, std::fs::read(key)?))
    }
}

/// The figures of a file system with no reserved blocks and plenty of inodes.
pub fn figures(total: u64, used: u64) -> Value {
    json!({
        "capacityBytes": total,
        "usedBytes": used,
        "availableBytes": total.saturating_sub(used),
        "inodes": total >> 14,
        "inodesUsed": 11,
        "inodesFree": (total >> 14).saturating_sub(11),
    })
}

impl Kubelet {
    /// Listens on loopback, and creates its Node.
    pub async fn start(client: &kube::Client, node: &str, identity: &Identity) -> Result<Self> {
        let chain = CertificateDer::pem_slice_iter(&identity.0).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(&identity.1)?;
        let tls = ServerConfig::builder_with_provider(default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls = tls.with_single_cert(chain, key)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, state) = (listener.local_addr()?, Arc::<Mutex<State>>::default());
        let mut server = JoinSet::new();
        server.spawn(serve(listener, Arc::new(tls).into(), state.clone()));
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": address.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}},
        });
        let object = from_value(json!({"metadata": {"name": node}, "status": status}))?;
        Api::<Node>::all(client.clone()).create(&Default::default(), &object).await?;
        Ok(Self { node: node.into(), address, state, _server: server })
    }

    /// Creates a pod on this node that uses `claim`, and has its name.
    pub async fn mount(&self, fixtures: &Fixtures, claim: &str) -> Result<Mount> {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": claim, "namespace": fixtures.namespace},
            "spec": {
                "nodeName": self.node,
                "containers": [{"name": "app", "image": "app"}],
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
            },
        });
        let pod_uid = apply(&fixtures.client, pod).await?.metadata.uid.unwrap_or_default();
        Ok(Mount {
            namespace: fixtures.namespace.clone(),
            pod: claim.into(),
            pod_uid,
            claim: claim.into(),
        })
    }

    /// Unless `figures` has a `time`, each answer says that they have just been measured.
    pub fn report(&self, mount: &Mount, figures: Value) {
        self.state.lock().figures.insert(mount.clone(), figures);
    }

    pub fn answer(&self, answer: Answer) {
        self.state.lock().answer = answer;
    }

    /// What it would answer now, unless told to answer otherwise.
    pub fn summary(&self) -> String {
        summary(&self.state.lock().figures)
    }

    /// The requests so far.
    pub fn reads(&self) -> usize {
        self.state.lock().reads
    }

    /// The bearer tokens that it has been shown.
    pub fn tokens(&self) -> BTreeSet<String> {
        self.state.lock().tokens.clone()
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, state: Arc<Mutex<State>>) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else { continue };
        let (accepted, state) = (tls.accept(socket), state.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let Ok(stream) = accepted.await else { return };
            let service = service_fn(|request| answer(request, &state));
            _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    state: &Mutex<State>,
) -> http::Result<Response<String>> {
    if request.uri().path() != "/stats/summary" {
        return Response::builder().status(404).body(String::new());
    }
    let text = {
        let mut state = state.lock();
        let header = request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        state.tokens.extend(header.and_then(|it| it.strip_prefix("Bearer ")).map(String::from));
        state.reads += 1;
        match &state.answer {
            Answer::Summary => Some(summary(&state.figures)),
            Answer::Text(text) => Some(text.clone()),
            Answer::Never => None,
        }
    };
    match text {
        Some(text) => Ok(Response::new(text)),
        None => std::future::pending().await,
    }
}

/// Each pod has two containers and a token's volume, so that it is as long as a real one's entry.
fn summary(mounts: &BTreeMap<Mount, Value>) -> String {
    let time = Timestamp::now().strftime("%FT%TZ").to_string();
    let cpu =
        json!({"time": time, "usageNanoCores": 1_234_567, "usageCoreNanoSeconds": 1_u64 << 40});
    let memory = json!({
        "time": time, "availableBytes": 1 << 30, "usageBytes": 1 << 28, "workingSetBytes": 1 << 27,
        "rssBytes": 1 << 26, "pageFaults": 123_456, "majorPageFaults": 12,
    });
    let mut disk = figures(100 << 30, 1 << 20);
    disk["time"] = json!(time);
    let container = json!({
        "name": "app", "startTime": time, "cpu": cpu, "memory": memory, "rootfs": disk, "logs": disk,
    });
    let interface = json!({"name": "eth0", "rxBytes": 1 << 30, "rxErrors": 0, "txBytes": 1 << 30});
    let pod = |(Mount { namespace, pod, pod_uid, claim }, figures): (&Mount, &Value)| {
        let reference = json!({"name": claim, "namespace": namespace});
        let mut volume = json!({"name": "data", "time": time, "pvcRef": reference});
        merge(&mut volume, figures);
        json!({
            "podRef": {"name": pod, "namespace": namespace, "uid": pod_uid},
            "startTime": time,
            "containers": [container, container],
            "cpu": cpu,
            "memory": memory,
            "network": {"time": time, "interfaces": [interface]},
            "volume": [disk, volume],
            "ephemeral-storage": disk,
        })
    };
    format!("{:#}", json!({"node": {}, "pods": mounts.iter().map(pod).collect::<Value>()}))
}
