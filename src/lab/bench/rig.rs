//! The filled control plane, the plugin, and one sidecar at a time.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::editor::Editor;
use super::fill::{FAILING, Population, TOPOLOGY_KEY};
use super::traffic::Traffic;
use crate::cluster::client::Client;
use crate::lab::load::footprint::Footprint;
use crate::lab::load::observer::lean_client;
use crate::lab::mock::{Options, Plugin, Script};
use crate::lab::plane::{Account, Grants, Plane};
use crate::lab::port::http_get;
use crate::lab::sandbox::Process;
use crate::lab::sidecar::Sidecar;
use crate::lab::stack::MOCK_DRIVER;
use crate::lab::wait::{WAIT_LIMIT, poll};

/// One as a change starts, and one as it succeeds.
pub const EVENTS_PER_CHANGE: f64 = 2.0;

/// A process is quiet once it has used less than a hundredth of a core for this long.
const QUIET: Duration = Duration::from_millis(250);
/// Events that are still missing count as dropped once none has come for this long.
const LAST_EVENT: Duration = Duration::from_secs(3);

pub struct Rig {
    pub editor: Editor,
    pub plugin: Plugin,
    pub population: Population,
    pub client: Client,
    admin: kube::Client,
    account: Account,
    socket: PathBuf,
    pub plane: Plane,
}

impl Rig {
    pub async fn build(population: Population) -> Result<Self> {
        let plane = population.fill(Default::default()).await?;
        let (admin, client) = (plane.client().await?, lean_client(&plane)?);
        let account = Account::create(&admin, "default", "bench", &Grants::default()).await?;
        let socket = plane.sandbox().new_path("csi", "sock");
        let script = format!("rules: [{{parameters: {{tier: {FAILING}}}, code: Internal}}]");
        let topology = [(TOPOLOGY_KEY.to_owned(), population.node())].into();
        let options =
            Options { node_id: Some(population.node()), topology, ..Options::new(MOCK_DRIVER) };
        let plugin = Plugin::start(&socket, options, Script::parse(&script)?).await?;
        let editor = Editor::start(&client, population.claims).await?;
        Ok(Self { editor, plugin, population, client, admin, account, socket, plane })
    }

    pub fn spawn(&self, sidecar: &Sidecar) -> Result<Process> {
        sidecar.start(&self.plane, &self.account, &self.socket)
    }

    /// Leaves the claim in the middle of the list waiting for a sidecar.
    pub async fn leave_one_waiting(&mut self) -> Result<()> {
        self.editor.change(&[self.population.middle()]).await
    }

    /// When the last change was seen to settle.
    pub async fn settled_by(&mut self, sidecar: &Process) -> Result<Instant> {
        tokio::select! {
            settled = self.editor.all_settled() => {
                settled.map_err(|error| sidecar.failure(&format!("is stuck: {error:#}")))
            }
            _ = sidecar.exited() => Err(sidecar.failure("has exited")),
        }
    }

    pub async fn traffic(&self) -> Result<Traffic> {
        Traffic::read(&self.admin).await
    }

    /// Waits for the events of `changes` that came after `before`.
    pub async fn drain(&self, sidecar: &Process, before: Traffic, changes: u32) -> Result<Traffic> {
        let expected = before.events_stored + EVENTS_PER_CHANGE * f64::from(changes);
        let mut progress = (before.events_stored, Instant::now());
        loop {
            until_quiet(sidecar).await?;
            let now = self.traffic().await?;
            if now.events_stored != progress.0 {
                progress = (now.events_stored, Instant::now());
            }
            if now.events_stored >= expected || progress.1.elapsed() > LAST_EVENT {
                return Ok(now);
            }
        }
    }

    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.editor.stop_watching();
        self.plane.restart_api_server().await?;
        self.population.until_served(&self.client).await?;
        self.editor.watch_anew().await
    }
}

pub async fn until_quiet(sidecar: &Process) -> Result<()> {
    let deadline = Instant::now() + WAIT_LIMIT * 2;
    while Instant::now() < deadline {
        if cpu_within(sidecar, QUIET).await? < QUIET / 100 {
            return Ok(());
        }
    }
    Err(sidecar.failure("never came to rest"))
}

pub async fn cpu_within(sidecar: &Process, length: Duration) -> Result<Duration> {
    let before = Footprint::of(sidecar)?.cpu;
    sleep(length).await;
    Ok(Footprint::of(sidecar)?.cpu.saturating_sub(before))
}

/// When `/readyz` first answered 200. `None` if the program has no such page.
pub async fn ready_at(endpoint: SocketAddr) -> Result<Option<Instant>> {
    let ask = || async {
        match http_get(endpoint, "/readyz").await?.0 {
            200 => Some(Some(Instant::now())),
            404 => Some(None),
            _ => None,
        }
    };
    poll(ask).await.context("the sidecar did not become ready")
}
