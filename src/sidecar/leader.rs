//! Takes, holds and releases the Lease. The rules are in `decide::lease`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use http::StatusCode;
use k8s_openapi::jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::clock::Clock;
use super::flags::{Election, LeaseName};
use super::health::{Health, Part, State};
use super::metrics::Metrics;
use crate::cluster::client::{Client, Term};
use crate::cluster::config::own_namespace;
use crate::cluster::error::ApiError;
use crate::cluster::lease::{LeaseStore, Stored};
use crate::decide::engine::lease::{Observer, Ownership, Record, sanitise};
use crate::decide::objects::claim::Key;
use crate::decide::reconcile::effect::RequestError;
use crate::decide::time::Time;
use crate::text::printable;

const RELEASE_PATIENCE: Duration = Duration::from_secs(3);

pub struct Elector {
    settings: Election,
    identity: String,
    store: LeaseStore,
    observer: Observer,
    ownership: Ownership,
    /// The Lease as we last saw it while it was ours, and when we had sent that record.
    held: Option<(Stored, Time)>,
    term: Term,
    clock: Clock,
    is_leader: Gauge,
    health: Arc<Health>,
}

enum RenewalError {
    Taken(String),
    Api(ApiError),
}

impl From<ApiError> for RenewalError {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl Elector {
    /// From here on, `client` makes no write until the Lease is ours.
    pub fn new(
        settings: &Election,
        driver: &str,
        client: &Client,
        metrics: &Metrics,
        health: Arc<Health>,
    ) -> Self {
        let name = match &settings.lease_name {
            LeaseName::Given(name) => name.clone(),
            LeaseName::Prefix(prefix) => sanitise(&format!("{prefix}-{driver}")),
        };
        let namespace = settings.namespace.clone().unwrap_or_else(own_namespace);
        let (key, identity) =
            (Key { namespace: namespace.into(), name: name.into() }, sanitise(&hostname()));
        tracing::info!(lease = %printable(&key.to_string()), identity, "Standing by for the lease");
        client.term().end_at(Instant::now());
        health.set(Part::Lease, State::NotReady("starting".into()));
        Self {
            settings: settings.clone(),
            identity,
            is_leader: metrics.leader_gauge(&key.name),
            store: LeaseStore::new(client, key, settings.labels.clone()),
            observer: Observer::default(),
            ownership: Ownership::default(),
            held: None,
            term: client.term().clone(),
            clock: Clock::start(),
            health,
        }
    }

    pub async fn acquire(&mut self) {
        loop {
            let attempt = timeout(self.settings.renew_deadline, self.try_to_acquire()).await;
            let next_poll = self.now() + self.settings.retry_period;
            let wake = match attempt.unwrap_or_else(|_| Err(ApiError::timed_out())) {
                Ok(free_at) => {
                    self.health.set(Part::Lease, State::Ready);
                    free_at.min(next_poll)
                }
                Err(error) => {
                    self.complain(&error);
                    next_poll
                }
            };
            if self.held.is_some() {
                break;
            }
            self.store.wait_for_change(None, self.clock.instant(wake)).await;
        }
        self.is_leader.set(1);
        self.health.now_leading();
        tracing::info!("Became the leader");
    }

    /// Says when the lease is next worth a try.
    async fn try_to_acquire(&mut self) -> Result<Time, ApiError> {
        let live = self.store.get().await?;
        let now = self.now();
        let still_in_time = self.settings.renew_deadline.as_millis().try_into().unwrap_or(u64::MAX);
        self.ownership.forget_before(Time(now.0.saturating_sub(still_in_time)));
        // An earlier try may have been stored although its reply was lost.
        if live.as_ref().is_some_and(|live| self.adopt(live)) {
            return Ok(now);
        }
        let record = live.as_ref().map(Stored::record);
        let free_at = self.observer.observe(record.as_ref(), now);
        if free_at > now {
            return Ok(free_at);
        }
        let ours =
            Record::taken(record.as_ref(), &self.identity, self.settings.lease_duration, micros());
        match self.write(live.as_ref(), ours).await {
            Err(error) if !error.is(StatusCode::CONFLICT) => Err(error),
            // Won, or lost to a replica whose record the watch is about to show.
            _ => Ok(now + self.settings.retry_period),
        }
    }

    /// Renews the lease until it is lost, and then says why.
    pub async fn hold(&mut self) -> anyhow::Error {
        let why = self.keep_renewing().await;
        self.term.end_at(Instant::now());
        why
    }

    async fn keep_renewing(&mut self) -> anyhow::Error {
        let mut last_error = ApiError::timed_out();
        while let Some((stored, sent_at)) = self.held.clone() {
            // An external-resizer with our hostname takes the lease without waiting for it.
            let due = self.clock.instant(sent_at + self.settings.retry_period);
            self.store.wait_for_change(Some(&stored), due).await;
            let Some(end) = self.term.end().filter(|_| !self.term.is_over()) else { break };
            let renewal = timeout_at(end, self.renew(&stored)).await;
            // After a pause of the whole process, a reply can be read long after the term's end.
            if Instant::now() >= end {
                break;
            }
            match renewal {
                Ok(Ok(())) => self.health.set(Part::Lease, State::Ready),
                Ok(Err(RenewalError::Taken(how))) => {
                    return anyhow!("lost the lease: {how}");
                }
                Ok(Err(RenewalError::Api(error))) => {
                    self.complain(&error);
                    last_error = error;
                    _ = timeout_at(end, sleep(self.settings.retry_period / 5)).await;
                }
                Err(_) => break,
            }
        }
        anyhow!(
            "lost the lease: it was not renewed within {:?}: {last_error}",
            self.settings.renew_deadline
        )
    }

    async fn renew(&mut self, stored: &Stored) -> Result<(), RenewalError> {
        match self.write(Some(stored), stored.record().renewed(micros())).await {
            Ok(true) => return Ok(()),
            Err(error) if !error.is(StatusCode::CONFLICT) && !error.is(StatusCode::NOT_FOUND) => {
                return Err(error.into());
            }
            // Someone may only have labelled it, or a write of ours may have lost its reply.
            Ok(false) | Err(_) => {}
        }
        match self.store.get().await? {
            Some(live) if self.adopt(&live) => Ok(()),
            Some(live) => Err(RenewalError::Taken(format!(
                "someone else wrote it, as {:?}",
                live.record().holder
            ))),
            None => Err(RenewalError::Taken("it was deleted".into())),
        }
    }

    /// Frees the lease for a standby. To be called once the work has stopped.
    pub async fn release(mut self) {
        if !self.settings.release_on_exit || self.held.is_none() {
            return;
        }
        let release = async {
            loop {
                let live = self.store.get().await?;
                let Some(ours) =
                    live.filter(|live| self.ownership.confirm(&live.record()).is_some())
                else {
                    return Ok(());
                };
                match self.store.put(Some(&ours), &ours.record().released(micros())).await {
                    // Our last renewal was still on its way.
                    Err(error) if error.is(StatusCode::CONFLICT) => {}
                    result => return result.map(|_| tracing::info!("Released the lease")),
                }
            }
        };
        if let Err(error) =
            timeout(RELEASE_PATIENCE, release).await.unwrap_or_else(|_| Err(ApiError::timed_out()))
        {
            tracing::warn!(%error, "Could not release the lease; it will run out instead");
        }
    }

    /// Whether what was stored is ours.
    async fn write(&mut self, over: Option<&Stored>, record: Record) -> Result<bool, ApiError> {
        self.ownership.sending(record.clone(), self.now());
        let stored = self.store.put(over, &record).await?;
        Ok(self.adopt(&stored))
    }

    /// If we wrote `live`, our term runs from the moment that we sent it.
    fn adopt(&mut self, live: &Stored) -> bool {
        let Some(sent_at) = self.ownership.confirm(&live.record()) else { return false };
        self.term.end_at(self.clock.instant(sent_at + self.settings.renew_deadline));
        self.held = Some((live.clone(), sent_at));
        true
    }

    fn complain(&self, error: &ApiError) {
        // A replica that is refused the Lease can never work, and must not pass a rollout.
        let is_lasting = matches!(error.rejection(), RequestError::Refused(_));
        let state = if is_lasting { State::NotReady } else { State::Degraded };
        self.health.set(Part::Lease, state(error.to_string()));
        if !matches!(error, ApiError::Forbidden(_)) {
            tracing::warn!(%error, "Cannot read or write the lease");
        }
    }

    fn now(&self) -> Time {
        self.clock.now().steady
    }
}

fn micros() -> i64 {
    Timestamp::now().as_microsecond()
}

/// In a pod, the variable and the kernel agree.
fn hostname() -> String {
    let from_kernel = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(from_kernel)
}
