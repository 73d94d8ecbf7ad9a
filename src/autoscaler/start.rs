//! Starts the autoscaler's parts, and stops them in order.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use tokio::sync::mpsc;

use super::cache::{Cache, PARTS};
use super::controller::Controller;
use super::flags::{Cli, Command};
use super::inbox::{self, Message};
use super::kubelets::Kubelets;
use super::leadership::Leadership;
use super::metrics::Metrics;
use super::readings::{Reader, Source};
use super::replay;
use crate::cluster::AUTOSCALER;
use crate::cluster::client::Client;
use crate::cluster::config;
use crate::cluster::events::Recorder;
use crate::cluster::usage::Prometheus;
use crate::daemon::flags::{Election, Endpoint, LeaseName, given};
use crate::daemon::health::Health;
use crate::daemon::{go_syntax, http, logging, runtime};

/// Short, so that a list is read no faster than it is folded into the cache.
const INBOX_LENGTH: usize = 64;
const LAST_EVENTS: Duration = Duration::from_secs(2);

/// Runs the autoscaler with these arguments, the program's name left out.
///
/// Exits with 0 when asked to stop, 1 when it cannot go on, and 2 for a bad command line.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let (cli, election, endpoint) = parse(args).unwrap_or_else(|usage| usage.exit());
    if let Some(Command::Replay(args)) = &cli.command {
        return replay::run(args);
    }
    logging::start(cli.observing.logging_format, cli.observing.v);
    runtime::run(run(cli, election, endpoint))
}

fn parse(args: Vec<OsString>) -> Result<(Cli, Option<Election>, Option<Endpoint>), clap::Error> {
    // `replay` has a short flag, which Go's syntax would take for a long one.
    let is_replay = args.first().is_some_and(|first| first == "replay");
    let args = if is_replay { args } else { go_syntax::for_clap(&Cli::command(), args) };
    let cli = Cli::try_parse_from(args)?;
    let invalid = |why: String| clap::Error::raw(ErrorKind::ValueValidation, format!("{why}\n"));
    if cli.kubelets.kubelet_insecure_tls && cli.kubelets.kubelet_certificate_authority.is_some() {
        let why = "give only one of --kubelet-insecure-tls and --kubelet-certificate-authority";
        return Err(invalid(why.into()));
    }
    let election =
        cli.election.check(LeaseName::Given(AUTOSCALER.into()), true).map_err(invalid)?;
    let endpoint = cli.observing.endpoint().map_err(invalid)?;
    Ok((cli, election, endpoint))
}

async fn run(
    cli: Cli,
    election: Option<Election>,
    endpoint: Option<Endpoint>,
) -> anyhow::Result<()> {
    let stop = runtime::stop_requested()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "Starting {AUTOSCALER}");
    let config = config::load(cli.kubeconfig.as_deref(), None)?;
    let http = config::connect(config.clone(), AUTOSCALER).context("cannot make an API client")?;
    let client = Client::new(http, None);
    let (metrics, mut registry) = Metrics::new();
    client.metrics().register(&mut registry, &config.cluster_url);
    let source = match given(&cli.prometheus_url) {
        Some(url) => Source::Prometheus(Prometheus::new(&url)?),
        None => Source::Kubelets(Kubelets::new(config, &cli.kubelets, &client)?.into()),
    };
    let health = Arc::new(Health::new(client.clone(), &PARTS));
    if let Some(endpoint) = &endpoint {
        let page = Box::new(move || Metrics::page(&registry));
        tokio::spawn(http::listen(endpoint, page, health.clone()).await?);
    }

    let (inbox, messages) = mpsc::channel(INBOX_LENGTH);
    inbox::watch(&client, &inbox, given(&cli.namespace));
    let (recorder, writer) = Recorder::new(&client, AUTOSCALER);
    let events_written = tokio::spawn(writer);
    let controller = Controller {
        interval: cli.interval,
        dry_run: cli.dry_run,
        cache: Cache::default(),
        reader: Reader::new(source, inbox.clone(), metrics.clone()),
        leadership: Leadership::start(election.as_ref(), &client, health.clone(), &inbox),
        work: Default::default(),
        client: client.clone(),
        inbox: inbox.clone(),
        recorder,
        metrics,
        health,
    };
    tokio::spawn(async move {
        stop.await;
        drop(inbox.send(Message::Stop).await);
    });
    controller.run(messages).await?;
    client.term().end_at(tokio::time::Instant::now());
    _ = tokio::time::timeout(LAST_EVENTS, events_written).await;
    tracing::info!("Stopped");
    Ok(())
}
