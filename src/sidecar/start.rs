//! Starts the sidecar's parts, and stops them in order.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::driver::{Driver, Supervisor};
use super::effects::{Inbox, Message, Requests, Watches};
use super::event_loop::{EventLoop, Leadership};
use super::flags::Settings;
use super::metrics::{Gauges, Metrics};
use crate::cluster::client::Client;
use crate::cluster::config;
use crate::cluster::entries::Entries;
use crate::cluster::events::Recorder;
use crate::cluster::settings;
use crate::daemon::clock::Clock;
use crate::daemon::flags::Election;
use crate::daemon::health::{Health, Part};
use crate::daemon::lease::LeaseClient;
use crate::daemon::{http, logging, runtime};
use crate::decide::engine::{DriverStatus, Engine, EngineConfig, Input, Scope, Start};
use crate::decide::reconcile::config::{Config, Quota, Recovery};
use crate::text::printable;

/// The inbox is short, so that a list is read no faster than it is folded into the cache.
const INBOX_LENGTH: usize = 64;
const LAST_EVENTS: Duration = Duration::from_secs(2);

/// Runs the sidecar with these arguments, the program's name left out.
///
/// Exits with 0 when asked to stop, 1 when it cannot go on, and 2 for a bad command line.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let settings = Settings::parse(args).unwrap_or_else(|usage| usage.exit());
    logging::start(settings.log_format, settings.verbosity);
    runtime::run(run(settings.into()))
}

async fn run(settings: Arc<Settings>) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(runtime::stop_requested()?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "Starting csi-modifier");
    for gate in &settings.unknown_gates {
        tracing::warn!(gate = %printable(gate), "Ignoring an unknown feature gate");
    }
    if settings.has_ignored_timeout {
        tracing::warn!("Ignoring --modify-timeout and --resize-timeout, as --timeout is given");
    }
    let config = config::load(settings.kubeconfig.as_deref(), settings.master.as_deref())?;
    let server = config.cluster_url.clone();
    let http = config::connect(config, "csi-modifier").context("cannot make an API client")?;
    let client = Client::new(http, settings.api_rate);
    let metrics = Arc::new(Metrics::new(&client, &server));
    let health =
        Arc::new(Health::new(client.clone(), &[Part::Driver, Part::Claims, Part::Volumes]));
    if let Some(endpoint) = &settings.endpoint {
        let metrics = metrics.clone();
        tokio::spawn(
            http::listen(endpoint, Box::new(move || metrics.page()), health.clone()).await?,
        );
    }

    let mut supervisor = Supervisor::new(settings.clone(), metrics.clone(), health.clone());
    let driver = tokio::select! {
        driver = supervisor.connect() => driver?,
        () = &mut stop => return Ok(()),
    };
    let (inbox, messages) = mpsc::channel(INBOX_LENGTH);
    let (recorder, writer) = Recorder::new(&client, &driver.name);
    let events_written = tokio::spawn(writer);
    let parts = Parts { client: client.clone(), metrics, health, inbox: inbox.clone(), recorder };
    let event_loop = event_loop(&settings, &driver, parts);

    let send = async |message| drop(inbox.send(message).await);
    let follow_driver = async {
        let mut connected = (driver, Start::Fresh);
        loop {
            send(Message::Connected(connected.0.clone(), connected.1)).await;
            supervisor.closed(&connected.0).await;
            send(Message::Input(Input::Driver(DriverStatus::Lost))).await;
            connected = match supervisor.reconnect().await {
                Ok(connected) => connected,
                Err(fatal) => break fatal,
            };
        }
    };
    let pass_on_stop = async {
        stop.await;
        send(Message::Input(Input::Stop)).await;
        std::future::pending().await
    };
    tokio::select! {
        outcome = event_loop.run(messages) => outcome?,
        fatal = follow_driver => return Err(fatal),
        () = pass_on_stop => {}
    }
    client.term().end_at(tokio::time::Instant::now());
    _ = tokio::time::timeout(LAST_EVENTS, events_written).await;
    tracing::info!("Stopped");
    Ok(())
}

struct Parts {
    client: Client,
    metrics: Arc<Metrics>,
    health: Arc<Health>,
    inbox: Inbox,
    recorder: Recorder,
}

fn event_loop(settings: &Settings, driver: &Driver, parts: Parts) -> EventLoop {
    let Parts { client, metrics, health, inbox, recorder } = parts;
    let clock = Clock::start();
    let engine = Arc::new(Mutex::new(Engine::new(engine_config(settings, driver), clock.steady())));
    let gauges = Gauges { driver: driver.name.clone(), engine: engine.clone(), clock };
    let leadership = settings.election.as_ref().map(|election| {
        let hint = |seen: Option<_>| Message::Input(seen.map_or(Input::Tick, Input::LeaseChanged));
        let lease = LeaseClient::start(
            election,
            &driver.name,
            &client,
            health.clone(),
            inbox.clone(),
            hint,
        );
        let (gauge, settings) =
            (metrics.leader_gauge(&lease.key.name), published(&settings.config, election, driver));
        Leadership { lease, settings, gauge }
    });
    let entries = Arc::new(Entries::new(driver.name.clone(), driver.node.clone()));
    EventLoop {
        engine,
        clock,
        driver: driver.clone(),
        watches: Watches::new(client.clone(), entries.clone(), health.clone(), inbox.clone()),
        requests: Requests { client, entries },
        recorder,
        leadership,
        metrics: metrics.for_work(gauges),
        health,
        inbox,
    }
}

fn engine_config(settings: &Settings, driver: &Driver) -> EngineConfig {
    EngineConfig {
        reconcile: Config { driver: driver.name.clone(), ..settings.config.clone() },
        workers: settings.workers,
        timeouts: settings.call_timeouts,
        resync_period: settings.resync_period,
        error_rules: settings.error_rules.for_driver(&driver.name),
        election: settings.election.as_ref().map(|election| election.config.clone()),
        scope: if driver.node.is_some() { Scope::Node } else { Scope::Cluster },
    }
}

/// The settings to publish on the Lease. The driver's capabilities can change, and are added later.
fn published(config: &Config, election: &Election, driver: &Driver) -> settings::Settings {
    settings::Settings {
        holder: election.config.identity.clone(),
        driver: driver.name.to_string(),
        strict_quota: config.quota == Quota::Strict,
        recovery: config.recovery == Recovery::On,
        retry_interval_max_millis: config.backoff.max.as_millis().try_into().unwrap_or(u64::MAX),
        ..settings::Settings::default()
    }
}
