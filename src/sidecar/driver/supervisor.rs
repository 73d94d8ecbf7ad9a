//! Keeps a connection to the driver, and knows who is on its other end.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use tokio::time::{Instant, sleep};

use super::calls::{Driver, Metered};
use super::describe::{Description, describe};
use crate::csi::Connection;
use crate::daemon::health::{Health, Part, State};
use crate::decide::Name;
use crate::decide::backoff::Backoff;
use crate::decide::call::Code;
use crate::decide::engine::Start;
use crate::decide::objects::topology::Node;
use crate::decide::reconcile::config::{Capabilities, Expander};
use crate::sidecar::flags::Settings;
use crate::sidecar::metrics::Metrics;
use crate::text::{cut, printable};

const REDIAL: Backoff = Backoff { start: Duration::from_millis(20), max: Duration::from_secs(1) };
/// The wait before the next connection, when each one breaks within `SHORT_LIVED`.
const FLAPPING: Backoff = Backoff { start: Duration::from_millis(50), max: Duration::from_secs(5) };
const SHORT_LIVED: Duration = Duration::from_secs(1);

pub struct Supervisor {
    settings: Arc<Settings>,
    /// The driver's name and node at the first connection. They must not change afterwards.
    known: Option<(Name, Option<Node>)>,
    /// The inode and the time of the socket's file. They tell a restarted driver, which makes a new
    /// file, from one that only closed its connection.
    socket_file: Option<(u64, i64, i64)>,
    connected_at: Instant,
    flaps: u32,
    metrics: Arc<Metrics>,
    health: Arc<Health>,
}

impl Supervisor {
    pub fn new(settings: Arc<Settings>, metrics: Arc<Metrics>, health: Arc<Health>) -> Self {
        Self {
            settings,
            known: None,
            socket_file: None,
            connected_at: Instant::now(),
            flaps: 0,
            metrics,
            health,
        }
    }

    /// Tries until the driver answers. Fails only if the sidecar cannot work with that driver.
    pub async fn connect(&mut self) -> anyhow::Result<Driver> {
        let (mut tries, mut last_complaint) = (0_u32, String::new());
        loop {
            let complaint = match self.dial().await {
                Ok((metered, description, node)) => return self.accept(metered, description, node),
                Err(why) => printable(cut(&why, 1024)).into_owned(),
            };
            if complaint != last_complaint {
                tracing::warn!(address = %self.settings.csi_address, why = %complaint, "Waiting for the driver");
                self.health.set(Part::Driver, State::NotReady(complaint.clone()));
                last_complaint = complaint;
            }
            sleep(REDIAL.delay(tries, 0)).await;
            tries = tries.saturating_add(1);
        }
    }

    /// Returns once the connection is gone.
    pub async fn closed(&self, driver: &Driver) {
        driver.metered.connection.closed().await;
        tracing::warn!("Lost the connection to the driver");
        self.health.set(Part::Driver, State::NotReady("the connection was lost".into()));
        self.metrics.driver_disconnected();
    }

    pub async fn reconnect(&mut self) -> anyhow::Result<(Driver, Start)> {
        let is_flapping = self.connected_at.elapsed() < SHORT_LIVED;
        self.flaps = if is_flapping { self.flaps.saturating_add(1) } else { 0 };
        sleep(FLAPPING.delay(self.flaps, 0)).await;
        let before = self.socket_file;
        let driver = self.connect().await?;
        Ok((driver, if self.socket_file == before { Start::SameProcess } else { Start::Fresh }))
    }

    async fn dial(&mut self) -> Result<(Metered, Description, Option<Node>), String> {
        let Settings { csi_address, timeout, node_name, .. } = &*self.settings;
        let cannot_connect = |error| format!("cannot connect: {error}");
        let connection = Connection::open(csi_address).await.map_err(cannot_connect)?;
        let file = std::fs::metadata(csi_address.path()).map_err(cannot_connect)?;
        self.socket_file = Some((file.ino(), file.mtime(), file.mtime_nsec()));
        let metered = Metered { connection, timeout: *timeout, metrics: self.metrics.clone() };
        let description = describe(&metered).await.map_err(|error| error.to_string())?;
        let Some(name) = node_name.clone() else { return Ok((metered, description, None)) };
        let labels = match metered.topology().await {
            Err(failure) if failure.code == Code::Unimplemented => BTreeMap::new(),
            topology => topology.map_err(|failure| format!("NodeGetInfo failed: {failure}"))?,
        };
        Ok((metered, description, Some(Node { name, labels })))
    }

    fn accept(
        &mut self,
        metered: Metered,
        Description { name, capabilities }: Description,
        node: Option<Node>,
    ) -> anyhow::Result<Driver> {
        let is_valid = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
        ensure!(
            (1..=253).contains(&name.len()) && name.chars().all(is_valid),
            "the driver calls itself {:?}, which no volume can name",
            cut(&name, 253)
        );
        ensure!(
            node.as_ref().is_none_or(|node| !node.labels.is_empty()),
            "--node-deployment needs a topology from NodeGetInfo, and driver {name} gives none"
        );
        let (known, known_node) =
            self.known.get_or_insert_with(|| (name.as_str().into(), node.clone())).clone();
        ensure!(known_node == node, "driver {name} has changed the topology of its node");
        ensure!(
            *known == name,
            "the driver on {} is now {name}, and no longer {known}",
            self.settings.csi_address
        );

        let enabled = self.settings.config.enabled;
        let expand = if enabled.expand { capabilities.expand } else { None };
        let used =
            Capabilities { modify: capabilities.modify && enabled.modify, expand, ..capabilities };
        if !used.modify && used.expand.is_none() {
            return Err(match (capabilities.modify, capabilities.expand) {
                (false, None) => {
                    anyhow!("driver {name} offers neither MODIFY_VOLUME nor EXPAND_VOLUME")
                }
                (true, _) => anyhow!(
                    "driver {name} offers only MODIFY_VOLUME, and the gate VolumeAttributesClass is off"
                ),
                (false, Some(_)) => {
                    anyhow!("driver {name} offers only EXPAND_VOLUME, and --expand is off")
                }
            });
        }
        let expand = match used.expand {
            Some(Expander::Controller) => "Controller",
            Some(Expander::NodeOnly) => "NodeOnly",
            None => "false",
        };
        tracing::info!(driver = name, modify = used.modify, expand, "Connected to the driver");
        self.health.set(Part::Driver, State::Ready);
        self.metrics.driver_connected(&known);
        self.connected_at = Instant::now();
        Ok(Driver {
            metered,
            settings: self.settings.clone(),
            name: known,
            capabilities: used,
            node,
        })
    }
}
