//! One test's own namespace, driver, classes, account and sidecars, on a shared control plane.
//!
//! Classes belong to the whole cluster, so each gets the world's prefix. The helpers add it and
//! strip it, and a test says just `a`. A claim's volume id is the claim's name. A test that fails
//! prints the plugin's calls and the sidecars' logs.

mod barrier;
mod claims;
mod replica;
mod setup;
pub mod webhook;

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use csi_modifier::lab::fixtures::{Claim, Fixtures, NewClaim};
pub use csi_modifier::lab::mock::{Call, Capability, Code, Kind, Options, Plugin, Script};
pub use csi_modifier::lab::plane::{Account, Grants, Plane, Proxy, Request};
pub use csi_modifier::lab::port::http_get;
pub use csi_modifier::lab::sandbox::Signal;
pub use csi_modifier::lab::sidecar::Sidecar;
pub use csi_modifier::lab::summary::message;
use csi_modifier::lab::wait::{WAIT_LIMIT, poll};
pub use replica::Replica;
pub use serde_json::json;
pub use setup::{Setup, shared_plane};

/// Short enough that retries do not slow a test down. Flags that a test gives override them.
const QUICK_RETRIES: [&str; 2] = ["--retry-interval-start=50ms", "--retry-interval-max=1s"];

/// So slow that any retry which a test sees was brought about by something other than time.
pub const NO_RETRIES: [&str; 2] = ["--retry-interval-start=1h", "--retry-interval-max=1h"];

pub struct World {
    pub plugin: Plugin,
    pub socket: PathBuf,
    /// Has the admin's client, the namespace and the driver's name. It adds no class prefix.
    pub fixtures: Fixtures,
    /// What this world's sidecars run as.
    pub account: Account,
    pub plane: Arc<Plane>,
    args: Vec<String>,
    proxy: Option<Proxy>,
    replicas: Mutex<Vec<Replica>>,
}

impl World {
    /// A plugin that answers OK, and one sidecar.
    pub async fn start() -> Self {
        Self::setup().start().await
    }

    /// A plugin that answers by `script`, and one sidecar.
    pub async fn scripted(script: &str) -> Self {
        Self::setup().script(script).start().await
    }

    pub fn setup() -> Setup {
        Setup::default()
    }

    pub fn namespace(&self) -> &str {
        &self.fixtures.namespace
    }

    pub fn driver(&self) -> &str {
        &self.fixtures.driver
    }

    pub fn client(&self) -> kube::Client {
        self.fixtures.client.clone()
    }

    /// Replaces the plugin's script.
    pub fn script(&self, script: &str) {
        self.plugin.set_script(Script::parse(script).unwrap());
    }

    /// The sidecar that was started last.
    pub fn sidecar(&self) -> Replica {
        self.replicas.lock().unwrap().last().expect("no sidecar was started").clone()
    }

    /// Starts one more sidecar, with the world's flags and then `args`. It does not wait for it.
    pub fn start_sidecar(&self, args: &[&str]) -> Replica {
        self.start_sidecar_with(|sidecar| sidecar.args(args))
    }

    /// Like [`Self::start_sidecar`], for one that needs its own environment or proxy.
    pub fn start_sidecar_with(&self, alter: impl FnOnce(Sidecar) -> Sidecar) -> Replica {
        let endpoint = csi_modifier::lab::port::free_address().unwrap();
        let mut sidecar = Sidecar::at(env!("CARGO_BIN_EXE_csi-modifier"))
            .args(QUICK_RETRIES)
            .args([format!("--http-endpoint={endpoint}")])
            .args(&self.args);
        if let Some(proxy) = &self.proxy {
            sidecar = sidecar.through(proxy.address());
        }
        let process = alter(sidecar).start(&self.plane, &self.account, &self.socket).unwrap();
        let replica = Replica::new(process, endpoint);
        self.replicas.lock().unwrap().push(replica.clone());
        replica
    }

    /// `kill -9` of the last sidecar, then a new one with the world's flags.
    pub fn restart_sidecar(&self) -> Replica {
        self.sidecar().kill();
        self.start_sidecar(&[])
    }

    /// What all sidecars are behind, after [`Setup::proxied`].
    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("this world was not set up with proxied()")
    }

    /// A proxy for one sidecar: `start_sidecar_with(|it| it.through(proxy.address()))`.
    pub async fn new_proxy(&self) -> Proxy {
        Proxy::start(self.plane.address()).await.unwrap()
    }

    /// Replaces the rules of the sidecars' account.
    pub async fn grant(&self, grants: Grants) {
        self.account.grant(&self.fixtures.client, &grants).await.unwrap();
    }

    /// All that this world's sidecars have asked of the API server, from its audit log.
    pub fn requests(&self) -> Vec<Request> {
        self.plane.requests_by(&self.account).unwrap()
    }

    /// The writes among [`Self::requests`] to `resource`, such as `persistentvolumeclaims/status`.
    pub fn writes_to(&self, resource: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|it| it.is_write() && it.resource == resource).collect()
    }

    /// The class of each modify call for the claim's volume, in order.
    pub fn classes_sent(&self, claim: &str) -> Vec<String> {
        let calls = self.plugin.calls().into_iter().filter(|call| call.volume_id == claim);
        calls.filter_map(|mut call| call.parameters.remove("tier")).collect()
    }

    /// Waits until the plugin has received at least `count` calls to modify or expand.
    pub async fn until_calls(&self, count: usize) -> Vec<Call> {
        until("the plugin's calls", || async { self.plugin.calls() }, |calls| calls.len() >= count)
            .await
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let Ok(replicas) = self.replicas.get_mut() else { return };
        replicas.iter().for_each(|replica| replica.kill());
        if !std::thread::panicking() {
            return;
        }
        let calls = self.plugin.calls();
        eprintln!("The plugin got {} calls, the last being:", calls.len());
        calls[calls.len().saturating_sub(30)..].iter().for_each(|call| eprintln!("    {call:?}"));
        for (number, replica) in (1..).zip(replicas) {
            eprintln!("The log of sidecar {number} ends with:\n{}", replica.log_tail(60));
        }
    }
}

/// Reads until `wanted` accepts the value. If it never does, fails and shows the last one.
pub async fn until<T: Debug, F: Future<Output = T>>(
    what: &str,
    read: impl Fn() -> F,
    wanted: impl Fn(&T) -> bool,
) -> T {
    match poll(|| async { Some(read().await).filter(&wanted) }).await {
        Some(value) => value,
        None => panic!("waited {WAIT_LIMIT:?} for {what}, and now have: {:#?}", read().await),
    }
}
