//! `csi-modifier`, the sidecar: starts its parts, and stops them in order.

mod clock;
mod driver;
mod engine;
mod flags;
mod health;
mod http;
mod leader;
mod logging;
mod metrics;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::mpsc;

use self::driver::Supervisor;
use self::engine::{Engine, Message};
use self::flags::Settings;
use self::health::Health;
use self::leader::Elector;
use self::metrics::Metrics;
use crate::cluster::client::Client;
use crate::cluster::config;
use crate::cluster::events::Recorder;
use crate::signals::StopSignals;
use crate::text::printable;

/// Short, so that a list is read no faster than it is folded into the cache.
const INBOX_LENGTH: usize = 64;
const LAST_EVENTS: Duration = Duration::from_secs(2);

/// Runs the sidecar with these arguments, the program's name left out.
///
/// Exits with 0 when asked to stop, 1 when it cannot go on, and 2 for a bad command line.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let settings = match Settings::parse(args) {
        Ok(settings) => settings,
        Err(usage) => {
            _ = usage.print();
            return if usage.use_stderr() { ExitCode::from(2) } else { ExitCode::SUCCESS };
        }
    };
    logging::start(settings.log_format, settings.verbosity);
    // One thread is plenty for work that is nearly all waiting, and needs the least memory.
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(settings));
            runtime.shutdown_background();
            outcome
        });
    outcome.map_or_else(
        |error| {
            tracing::error!(error = %printable(&format!("{error:#}")), "Exiting");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run(settings: Settings) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(stop_requested()?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "Starting csi-modifier");
    for gate in &settings.unknown_gates {
        tracing::warn!(gate = %printable(gate), "Ignoring an unknown feature gate");
    }
    let config = config::load(settings.kubeconfig.as_deref(), settings.master.as_deref()).await?;
    let http = config::connect(config, "csi-modifier").context("cannot make an API client")?;
    let client = Client::new(http, settings.api_rate);
    let (metrics, health) = (Arc::new(Metrics::new()), Arc::new(Health::new(client.clone())));
    if let Some(endpoint) = &settings.endpoint {
        tokio::spawn(http::listen(endpoint, metrics.clone(), health.clone()).await?);
    }

    let mut supervisor = Supervisor::new(&settings, metrics.clone(), health.clone());
    let link = tokio::select! {
        link = supervisor.connect() => link?,
        () = &mut stop => return Ok(()),
    };
    let (sender, inbox) = mpsc::channel(INBOX_LENGTH);
    let mut elector = (settings.election.as_ref())
        .map(|election| Elector::new(election, &link.name, &client, &metrics, health.clone()));
    let (recorder, writer) = Recorder::new(&client, &link.name);
    let events_written = tokio::spawn(writer);
    let engine =
        Engine::new(&settings, link.clone(), &client, recorder, metrics, health, sender.clone());

    let lead = async {
        let Some(elector) = &mut elector else { return std::future::pending().await };
        elector.acquire().await;
        _ = sender.send(Message::Leading).await;
        elector.hold().await
    };
    tokio::select! {
        () = engine.run(inbox, stop) => {}
        fatal = supervisor.keep_connected(link, &sender) => return Err(fatal),
        lost = lead => return Err(lost),
    }
    client.term().end_at(tokio::time::Instant::now());
    if let Some(elector) = elector {
        elector.release().await;
    }
    _ = tokio::time::timeout(LAST_EVENTS, events_written).await;
    tracing::info!("Stopped");
    Ok(())
}

/// Resolves at the first SIGTERM or SIGINT. A second one ends the process at once.
fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    let mut signals = StopSignals::listen()?;
    let (first, requested) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        signals.next().await;
        tracing::info!("Stopping: calls in flight may finish, and nothing new starts");
        _ = first.send(());
        signals.next().await;
        tracing::warn!("Exiting at once, on a second signal");
        std::process::exit(1);
    });
    Ok(async { drop(requested.await) })
}
