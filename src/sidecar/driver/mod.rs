//! Keeps a connection to the driver, and knows who is on its other end.

mod describe;
mod link;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use self::describe::{Description, describe};
use self::link::Metered;
pub use self::link::{Link, Order};
use super::engine::Message;
use super::flags::Settings;
use super::health::{Health, Part, State};
use super::metrics::Metrics;
use crate::csi::{Address, Connection};
use crate::decide::Name;
use crate::decide::backoff::Backoff;
use crate::decide::call::PerKind;
use crate::decide::reconcile::situation::Capabilities;
use crate::text::{cut, printable};

const REDIAL: Backoff = Backoff { start: Duration::from_millis(20), max: Duration::from_secs(1) };
/// A new connection makes waiting claims due. If their calls break it, this sets the pace.
const FLAPPING: Backoff = Backoff { start: Duration::from_millis(50), max: Duration::from_secs(5) };
const SHORT_LIVED: Duration = Duration::from_secs(1);

pub struct Supervisor {
    address: Address,
    timeout: Duration,
    enabled: PerKind<bool>,
    name: Option<Name>,
    metrics: Arc<Metrics>,
    health: Arc<Health>,
}

impl Supervisor {
    pub fn new(settings: &Settings, metrics: Arc<Metrics>, health: Arc<Health>) -> Self {
        let Settings { timeout, enabled, .. } = *settings;
        Self {
            address: settings.csi_address.clone(),
            timeout,
            enabled,
            name: None,
            metrics,
            health,
        }
    }

    /// Waits for as long as it takes. Fails only for a driver that we cannot work for.
    pub async fn connect(&mut self) -> anyhow::Result<Link> {
        let (mut tries, mut last_complaint) = (0_u32, String::new());
        loop {
            let complaint = match self.dial().await {
                Ok((driver, description)) => return self.accept(driver, description),
                Err(why) => printable(cut(&why, 1024)).into_owned(),
            };
            if complaint != last_complaint {
                tracing::warn!(address = %self.address, why = %complaint, "Waiting for the driver");
                self.health.set(Part::Driver, State::NotReady(complaint.clone()));
                last_complaint = complaint;
            }
            sleep(REDIAL.delay(tries, 0)).await;
            tries = tries.saturating_add(1);
        }
    }

    /// Tells the engine of each loss and each new connection. Returns only what is fatal.
    pub async fn keep_connected(
        mut self,
        mut link: Link,
        inbox: &mpsc::Sender<Message>,
    ) -> anyhow::Error {
        let mut flaps = 0_u32;
        loop {
            let connected = Instant::now();
            link.closed().await;
            tracing::warn!("Lost the connection to the driver");
            self.health.set(Part::Driver, State::NotReady("the connection was lost".into()));
            self.metrics.driver_disconnected();
            _ = inbox.send(Message::Driver(None)).await;

            flaps = if connected.elapsed() < SHORT_LIVED { flaps.saturating_add(1) } else { 0 };
            sleep(FLAPPING.delay(flaps, 0)).await;
            link = match self.connect().await {
                Ok(link) => link,
                Err(fatal) => return fatal,
            };
            _ = inbox.send(Message::Driver(Some(link.clone()))).await;
        }
    }

    async fn dial(&self) -> Result<(Metered, Description), String> {
        let connection = Connection::open(&self.address)
            .await
            .map_err(|error| format!("cannot connect: {error}"))?;
        let driver = Metered { connection, timeout: self.timeout, metrics: self.metrics.clone() };
        let description = describe(&driver).await.map_err(|error| error.to_string())?;
        Ok((driver, description))
    }

    fn accept(
        &mut self,
        driver: Metered,
        Description { name, capabilities }: Description,
    ) -> anyhow::Result<Link> {
        let is_valid = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
        ensure!(
            (1..=253).contains(&name.len()) && name.chars().all(is_valid),
            "the driver calls itself {:?}, which no volume can name",
            cut(&name, 253)
        );
        let known = self.name.get_or_insert_with(|| name.as_str().into()).clone();
        ensure!(
            *known == name,
            "the driver on {} is now {name}, and no longer {known}",
            self.address
        );

        let expand = capabilities.expand.filter(|_| self.enabled.expand);
        let used = Capabilities {
            modify: capabilities.modify && self.enabled.modify,
            expand,
            ..capabilities
        };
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
        let expand = used.expand.map_or_else(|| "false".into(), |by| format!("{by:?}"));
        tracing::info!(driver = name, modify = used.modify, expand, "Connected to the driver");
        self.health.set(Part::Driver, State::Ready);
        self.metrics.driver_connected(&known);
        Ok(Link::new(driver, known, used))
    }
}
