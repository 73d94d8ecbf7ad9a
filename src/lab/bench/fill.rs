//! Fills the control plane. The API server makes one claim, volume and pod, and numbered copies of
//! those go straight into etcd, which takes seconds where the API would take many minutes.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use http::header::CONTENT_TYPE;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::UnixStream;

use crate::cluster::client::Client;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::watch::{Collection, Freshness, List};
use crate::cluster::wire;
use crate::decide::objects::claim::Key;
use crate::lab::fixtures::Fixtures;
use crate::lab::load::observer::lean_client;
use crate::lab::objects::apply_namespace;
use crate::lab::plane::{self, Plane};
use crate::lab::stack::MOCK_DRIVER;
use crate::lab::wait::WAIT_LIMIT;

/// What stands in `originals.yaml` for the digits of a claim's number, its namespace's and its node's.
const NUMBER: &str = "xxxxxxx";
const TEAM: &str = "yyyyy";
const NODE: &str = "zzzzz";
const ORIGINAL_NAMESPACE: &str = "team-yyyyy";

/// Every claim starts in the first class. The plugin fails every call for the last.
pub const SILVER: &str = "silver";
pub const GOLD: &str = "gold";
pub const FAILING: &str = "failing";

/// Each volume requires one node by this key. The volumes of a namespace share their node.
pub const TOPOLOGY_KEY: &str = "topology.mock.csi.example.com/node";

const CLAIMS_PER_NAMESPACE: u32 = 500;
const PODS_PER_NODE: u32 = 20;
/// More writes than this leave the API server's caches unlike those of one that has long held them.
const MOST_WITHOUT_RESTART: u32 = 500;
/// etcd takes at most 128.
const PUTS_PER_TRANSACTION: usize = 100;

/// Claims and volumes are listed in the order of their numbers.
pub fn claim_key(number: u32) -> Key {
    Key { namespace: namespace(number).into(), name: format!("data-{number:07}").into() }
}

pub fn volume_id(number: u32) -> String {
    format!("vol-0a1b2c3d4e{number:07}")
}

pub fn volume_name(number: u32) -> String {
    format!("pvc-{number:07}0-7c1e-4b0a-9d3f-5a6b7c8d9e0f")
}

fn namespace(number: u32) -> String {
    format!("team-{:05}", number / CLAIMS_PER_NAMESPACE)
}

#[derive(Clone, Copy)]
pub struct Population {
    pub claims: u32,
    pub pods: u32,
}

impl Population {
    /// The claim in the middle of the list.
    pub fn middle(self) -> u32 {
        self.claims / 2
    }

    /// The node that the plugin is on, which is that of the middle claim.
    pub fn node(self) -> String {
        format!("node-{:05}", self.middle() / CLAIMS_PER_NAMESPACE)
    }

    fn counts(self) -> [(Resource, u32); 3] {
        let Self { claims, pods } = self;
        [(Resource::CLAIMS, claims), (Resource::VOLUMES, claims), (Resource::PODS, pods)]
    }

    /// Starts a control plane that holds these objects, and the classes that claims are given.
    pub async fn fill(self, options: plane::Options) -> Result<Plane> {
        let plane = Plane::start(options).await?;
        let fixtures = Fixtures::create(&plane, ORIGINAL_NAMESPACE, MOCK_DRIVER).await?;
        for class in [SILVER, GOLD, FAILING] {
            fixtures.class(class, json!({"tier": class})).await?;
        }
        for first in (0..self.claims.max(self.pods)).step_by(CLAIMS_PER_NAMESPACE as usize) {
            apply_namespace(&fixtures.client, json!({"name": namespace(first)})).await?;
        }
        let (client, made) = (&lean_client(&plane)?, make_originals(&fixtures.client).await?);
        let uids: Vec<_> = made.iter().filter_map(|it| it["metadata"]["uid"].as_str()).collect();
        let etcd = connect_to_etcd(&plane);
        for ((resource, count), object) in self.counts().into_iter().zip(&made) {
            let original = Original::read(client, resource, &object["metadata"], &uids).await?;
            original.replace_with_copies(&etcd, count).await?;
        }
        if self.claims.max(self.pods) > MOST_WITHOUT_RESTART {
            plane.restart_api_server().await?;
        }
        self.until_served(client).await?;
        Ok(plane)
    }

    /// Waits until the API server's caches hold every object.
    pub async fn until_served(self, client: &Client) -> Result<()> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_secs(1))
            .with_total_delay(Some(WAIT_LIMIT))
            .without_max_times();
        for (resource, count) in self.counts() {
            let all = Collection::all(resource);
            let is_whole = || async {
                // A watch is refused for as long as its cache is being filled.
                all.watch(client, "0").await?;
                let mut list = List::start(client, &all, Freshness::Any).await?;
                let mut listed = 0;
                // Of all views, a class's steps over the most.
                while list.next::<wire::Class>().await?.is_some() {
                    listed += 1;
                }
                ensure!(listed == count, "it lists {listed}");
                Ok(())
            };
            let lacks = || format!("the API server's cache does not hold {count} {resource}");
            is_whole.retry(pauses).await.with_context(lacks)?;
        }
        Ok(())
    }
}

fn connect_to_etcd(plane: &Plane) -> kube::Client {
    let socket = plane.etcd_socket();
    let dial = tower::service_fn(move |_| {
        Box::pin(UnixStream::connect(socket.clone()).map_ok(TokioIo::new))
    });
    kube::Client::new(HttpClient::builder(TokioExecutor::new()).build(dial), "")
}

#[derive(Deserialize)]
struct Write {
    manager: String,
    create: Option<String>,
    patch: Option<String>,
    body: Value,
}

/// The claim, the volume and the pod, as they were created.
async fn make_originals(client: &kube::Client) -> Result<Vec<Value>> {
    let mut made: Vec<Value> = Vec::new();
    for write in serde_saphyr::from_str::<Vec<Write>>(include_str!("originals.yaml"))? {
        let (method, content, path) = match &write.create {
            Some(path) => ("POST", "application/json", path.clone()),
            None => ("PATCH", "application/merge-patch+json", write.patch.unwrap_or_default()),
        };
        let claim_uid = made.first().and_then(|claim| claim["metadata"]["uid"].as_str());
        let body = write.body.to_string().replace("CLAIM_UID", claim_uid.unwrap_or_default());
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{path}?fieldManager={}", write.manager))
            .header(CONTENT_TYPE, content);
        let stored = client.request(request.body(body.into_bytes())?).await;
        let stored = stored.with_context(|| format!("cannot write {path}"))?;
        made.extend(write.create.map(|_| stored));
    }
    Ok(made)
}

/// An object as etcd holds it.
struct Original {
    key: Stencil,
    value: Stencil,
}

impl Original {
    async fn read(client: &Client, kind: Resource, meta: &Value, uids: &[&str]) -> Result<Self> {
        let (namespace, name) = (meta["namespace"].as_str(), meta["name"].as_str());
        let request = ApiRequest::new(Verb::Get, kind, namespace, name);
        let mut value = client.bytes(&request).await?.to_vec();
        for uid in uids {
            let places = places(&value, uid);
            overwrite(&mut value, &places, NUMBER);
        }
        let path = [Some("/registry"), Some(kind.plural), namespace, name];
        let key = path.into_iter().flatten().collect::<Vec<_>>().join("/");
        Ok(Self { key: Stencil::new(key.into_bytes()), value: Stencil::new(value) })
    }

    async fn replace_with_copies(&self, etcd: &kube::Client, count: u32) -> Result<()> {
        let puts = |numbers: Range<u32>| {
            let put =
                |n| json!({"requestPut": {"key": self.key.copy(n), "value": self.value.copy(n)}});
            numbers.map(put).collect()
        };
        let batches = (0..count)
            .step_by(PUTS_PER_TRANSACTION)
            .map(|first| puts(first..count.min(first + PUTS_PER_TRANSACTION as u32)));
        let removal = json!({"requestDeleteRange": {"key": ByteString(self.key.bytes.clone())}});
        let transact = async |operations: Vec<Value>| {
            let body = serde_json::to_vec(&json!({"success": operations}))?;
            let request = http::Request::post("http://etcd/v3/kv/txn").body(body)?;
            etcd.request_text(request).await.map(drop).context("cannot write to etcd")
        };
        stream::iter(batches.chain([vec![removal]])).map(transact).buffered(2).try_collect().await
    }
}

/// Bytes with places for digits. A copy has the same length, so protobuf stays valid.
struct Stencil {
    bytes: Vec<u8>,
    numbers: Vec<usize>,
    teams: Vec<usize>,
    nodes: Vec<usize>,
}

impl Stencil {
    fn new(bytes: Vec<u8>) -> Self {
        Self {
            numbers: places(&bytes, NUMBER),
            teams: places(&bytes, TEAM),
            nodes: places(&bytes, NODE),
            bytes,
        }
    }

    fn copy(&self, number: u32) -> ByteString {
        let mut bytes = self.bytes.clone();
        overwrite(&mut bytes, &self.numbers, &format!("{number:07}"));
        overwrite(&mut bytes, &self.teams, &format!("{:05}", number / CLAIMS_PER_NAMESPACE));
        overwrite(&mut bytes, &self.nodes, &format!("{:05}", number / PODS_PER_NODE));
        ByteString(bytes)
    }
}

/// Of matches that overlap, the first: a protobuf tag right after one can look like its letter.
fn places(bytes: &[u8], text: &str) -> Vec<usize> {
    let matches = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(text.as_bytes()));
    let mut places: Vec<_> = matches.collect();
    places.dedup_by(|later, earlier| *later < *earlier + text.len());
    places
}

fn overwrite(bytes: &mut [u8], places: &[usize], text: &str) {
    for &at in places {
        bytes[at..at + text.len()].copy_from_slice(text.as_bytes());
    }
}
