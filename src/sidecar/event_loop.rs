//! Feeds the engine its inputs and the time, and starts the effects that come out.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::mpsc;
use tokio::time::timeout_at;
use tracing::field::display;

use super::driver::Driver;
use super::effects::{Inbox, Message, Requests, Watches};
use super::metrics::WorkMetrics;
use crate::cluster::events::Recorder;
use crate::cluster::settings::Settings;
use crate::daemon::clock::Clock;
use crate::daemon::health::Health;
use crate::daemon::lease::LeaseClient;
use crate::decide::call::Kind;
use crate::decide::engine::{DriverStatus, Effect, Engine, Input, LeaseLost, Role};
use crate::decide::objects::claim::{Key, Uid};
use crate::decide::reconcile::event::{Event, EventReason};
use crate::text::printable;

pub struct EventLoop {
    /// The lock is there only so that a scrape of the metrics can read the engine.
    pub engine: Arc<Mutex<Engine>>,
    pub clock: Clock,
    pub inbox: Inbox,
    /// The latest connection, whether or not it is still open.
    pub driver: Driver,
    pub requests: Requests,
    pub watches: Watches,
    pub recorder: Recorder,
    pub leadership: Option<Leadership>,
    pub metrics: WorkMetrics,
    pub health: Arc<Health>,
}

pub struct Leadership {
    pub lease: LeaseClient,
    /// The settings that we publish on the Lease.
    pub settings: Settings,
    pub gauge: Gauge,
}

impl EventLoop {
    pub async fn run(mut self, mut messages: mpsc::Receiver<Message>) -> Result<(), LeaseLost> {
        loop {
            let deadline = self.engine.lock().next_deadline();
            let message = match deadline {
                Some(due) => {
                    timeout_at(self.clock.instant(due), messages.recv()).await.ok().flatten()
                }
                None => messages.recv().await,
            };
            let input = match message {
                Some(Message::Input(input)) => input,
                Some(Message::Connected(driver, start)) => {
                    self.health.set_expands(driver.capabilities.expand.is_some());
                    self.driver = driver;
                    Input::Driver(DriverStatus::Connected(self.driver.capabilities, start))
                }
                None => Input::Tick,
            };
            if let Input::Reply { kind: Kind::Modify, result: Err(_), .. } = input {
                self.metrics.failed_modifications.inc();
            }
            let effects = self.engine.lock().handle(input, self.clock.steady(), self.clock.wall());
            self.follow_role();
            for effect in effects {
                match effect {
                    Effect::Exit(outcome) => return outcome,
                    effect => self.start(effect),
                }
            }
        }
    }

    fn start(&mut self, effect: Effect) {
        match effect {
            Effect::Watch(collection) => self.watches.start(collection),
            Effect::Unwatch(collection) => self.watches.stop(&collection),
            Effect::Request { id, request, subject, .. } => {
                let requests = self.requests.for_claim(&subject.key);
                self.spawn(async move {
                    let result = requests.send(&request, &subject).await;
                    Input::Response { claim: subject.key, id, result }
                });
            }
            Effect::LookUp { id, claim } => {
                let requests = self.requests.for_claim(&claim);
                self.spawn(async move {
                    Input::Response { result: requests.read_claim(&claim).await, claim, id }
                });
            }
            Effect::Call { call, secrets, subject } => {
                let (driver, kind) = (self.driver.clone(), call.goal().kind());
                if kind == Kind::Modify {
                    self.metrics.modifications.inc();
                }
                self.spawn(async move {
                    let result = driver.send(&call, &subject, &secrets).await;
                    Input::Reply { handle: subject.volume.handle, kind, result }
                });
            }
            Effect::Lease(request) => {
                let Some(Leadership { lease, settings, .. }) = &self.leadership else { return };
                let offered = self.driver.capabilities;
                let settings = Settings {
                    modify: offered.modify,
                    expand: offered.expand.is_some(),
                    ..settings.clone()
                };
                let sent = lease.clone().send(request, Some(settings));
                self.spawn(async { Input::Lease(sent.await) });
            }
            Effect::Event { claim, uid, event } => self.record(claim, uid, event),
            Effect::Measure(measurement) => self.metrics.record(measurement),
            Effect::LeftAlone(claim, kind) => {
                tracing::warn!(%claim, operation = kind.as_str(), "Leaving alone a claim whose status is unknown to us");
            }
            Effect::Exit(_) => {}
        }
    }

    fn spawn(&self, effect: impl Future<Output = Input> + Send + 'static) {
        let inbox = self.inbox.clone();
        tokio::spawn(async move { drop(inbox.send(Message::Input(effect.await)).await) });
    }

    /// Puts an event in the log and on the claim.
    fn record(&mut self, claim: Key, uid: Uid, event: Event) {
        let (reason, text) = (display(event.reason.as_str()), printable(&event.message));
        match event.reason {
            warning if warning.is_warning() => tracing::warn!(%claim, reason, "{text}"),
            EventReason::VolumeModify | EventReason::Resizing => {
                tracing::debug!(%claim, reason, "{text}")
            }
            _ => tracing::info!(%claim, reason, "{text}"),
        }
        if let Err(full) = self.recorder.record(claim, uid, event) {
            self.metrics.dropped_events.inc_by(full.dropped);
        }
    }

    fn follow_role(&mut self) {
        let Some(leadership) = &mut self.leadership else { return };
        let engine = self.engine.lock();
        let (role, term_end) =
            (engine.role(), self.clock.instant(engine.term_end().unwrap_or_default()));
        leadership.lease.follow_role(role, term_end);
        leadership.gauge.set(matches!(role, Role::Leader | Role::WithoutDriver).into());
    }
}
