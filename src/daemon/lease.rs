//! Sends the election's requests, and passes on what the Lease's watch sees.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio::time::Instant;

use super::flags::{Election, LeaseName};
use super::health::{Health, Part, State};
use crate::cluster::client::Client;
use crate::cluster::config::own_namespace;
use crate::cluster::error::{ApiError, write_error};
use crate::cluster::lease::LeaseStore;
use crate::cluster::limiter::Priority;
use crate::cluster::settings::Settings;
use crate::cluster::views;
use crate::cluster::watch::{Change, follow};
use crate::cluster::wire::{AnyObject, Object};
use crate::decide::engine::lease::sanitise;
use crate::decide::engine::{Lease, LeaseRequest, Role};
use crate::decide::objects::claim::{Key, Version};
use crate::decide::reconcile::effect::RequestError;
use crate::text::printable;

#[derive(Clone)]
pub struct LeaseClient {
    pub key: Key,
    store: Arc<Mutex<LeaseStore>>,
    deadline: Duration,
    client: Client,
    health: Arc<Health>,
    role: Role,
}

impl LeaseClient {
    /// Also watches the Lease. Each change goes to `inbox` through `wrap`, with its version if any.
    pub fn start<M: Send + 'static>(
        election: &Election,
        driver: &str,
        client: &Client,
        health: Arc<Health>,
        inbox: mpsc::Sender<M>,
        wrap: fn(Option<Version>) -> M,
    ) -> Self {
        let name = match &election.lease_name {
            LeaseName::Given(name) => name.clone(),
            LeaseName::Prefix(prefix) => sanitise(&format!("{prefix}-{driver}")),
        };
        let namespace = election.namespace.clone().unwrap_or_else(own_namespace);
        let key = Key { namespace: namespace.into(), name: name.into() };
        tracing::info!(lease = %printable(&key.to_string()), identity = election.config.identity, "Standing by for the lease");
        health.set(Part::Lease, State::NotReady("starting".into()));
        let store = LeaseStore::new(client, key.clone(), election.labels.clone());
        tokio::spawn(follow(
            client.with_priority(Priority::Exempt),
            store.collection(),
            inbox,
            move |change| wrap(version(change)),
        ));
        let (store, deadline) = (Arc::new(store.into()), election.config.renew_deadline);
        Self { key, store, deadline, client: client.clone(), health, role: Role::Standby }
    }

    /// Tells the client and the health check when our term ends, and logs a change of role.
    pub fn follow_role(&mut self, role: Role, term_end: Instant) {
        // A write can wait in the client for longer than the term lasts.
        self.client.term().end_at(term_end);
        let must_renew = matches!(role, Role::Leader | Role::Paused);
        self.health.set_renewal_deadline(must_renew.then_some(term_end));
        if std::mem::replace(&mut self.role, role) == role {
            return;
        }
        match role {
            Role::Leader => tracing::info!("Became the leader"),
            Role::Paused => tracing::warn!("Starting nothing until the lease is renewed"),
            Role::WithoutDriver => {
                tracing::warn!("Offering the lease to any replica that has a driver")
            }
            Role::Standby => tracing::info!("No longer the leader"),
        }
    }

    pub async fn send(
        self,
        request: LeaseRequest,
        settings: Option<Settings>,
    ) -> Result<Option<Lease>, RequestError> {
        let sent = async { self.store.lock().await.send(&request, settings.as_ref()).await };
        let result = tokio::time::timeout(self.deadline, sent)
            .await
            .unwrap_or_else(|_| Err(ApiError::timed_out()));
        match &result {
            Ok(Some(lease)) if lease.record.holder.is_empty() && request != LeaseRequest::Get => {
                tracing::info!("Released the lease");
            }
            Ok(_) => self.health.set(Part::Lease, State::Ready),
            Err(error) if error.is(http::StatusCode::CONFLICT) => {}
            Err(error) => self.report_failure(error),
        }
        result.map_err(|error| write_error(&error))
    }

    fn report_failure(&self, error: &ApiError) {
        // A replica that is refused the Lease can never work, and must not pass a rollout.
        let is_lasting = matches!(error.rejection(), RequestError::Refused(_));
        let state = if is_lasting { State::NotReady } else { State::Degraded };
        self.health.set(Part::Lease, state(error.to_string()));
        if !matches!(error, ApiError::Forbidden(_)) {
            tracing::warn!(%error, "Cannot read or write the lease");
        }
    }
}

/// The watch only speeds the election up. If it fails, the election still polls the Lease.
fn version(change: Change<AnyObject>) -> Option<Version> {
    match change {
        Change::Listed(lease) | Change::Applied(lease) | Change::Deleted(lease) => {
            Some(lease.meta().map(views::version).unwrap_or_default())
        }
        Change::ListStarted | Change::ListDone | Change::Failed(_) | Change::Recovered => None,
    }
}
