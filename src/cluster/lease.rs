//! Reads and writes one Lease with get, create and update: external-resizer's role has no patch.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::client::Client;
use super::error::ApiError;
use super::limiter::Priority;
use super::request::{ApiRequest, Resource, Verb};
use super::watch::{Change, Collection, follow};
use super::wire::{AnyObject, Object};
use super::{annotation, views};
use crate::decide::engine::lease::Record;
use crate::decide::objects::claim::{Key, Version};

pub struct LeaseStore {
    client: Client,
    key: Key,
    labels: BTreeMap<String, String>,
    process: String,
    changes: mpsc::Receiver<Change<AnyObject>>,
}

/// A Lease as it was read. It is kept whole, as an update must carry other people's fields.
#[derive(Clone)]
pub struct Stored(Lease);

impl Stored {
    pub fn record(&self) -> Record {
        let spec = self.0.spec.clone().unwrap_or_default();
        let micros = |time: Option<MicroTime>| time.map(|time| time.0.as_microsecond());
        Record {
            holder: spec.holder_identity.unwrap_or_default(),
            duration: Duration::from_secs(
                spec.lease_duration_seconds.unwrap_or(0).try_into().unwrap_or(0),
            ),
            acquired: micros(spec.acquire_time),
            renewed: micros(spec.renew_time),
            transitions: spec.lease_transitions.unwrap_or(0),
        }
    }
}

impl LeaseStore {
    pub fn new(client: &Client, key: Key, labels: BTreeMap<String, String>) -> Self {
        let client = client.with_priority(Priority::Exempt);
        let collection = Collection {
            resource: Resource::LEASES,
            namespace: Some(key.namespace.to_string()),
            selector: Some(("fieldSelector", format!("metadata.name={}", key.name))),
        };
        let (sender, changes) = mpsc::channel(8);
        tokio::spawn(follow(client.clone(), collection, sender, |change| change));
        Self { client, key, labels, process: format!("{:016x}", fastrand::u64(..)), changes }
    }

    pub async fn get(&self) -> Result<Option<Stored>, ApiError> {
        match self.client.json(ApiRequest::on(Verb::Get, Resource::LEASES, &self.key)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            lease => lease.map(|lease| Some(Stored(lease))),
        }
    }

    /// Fails with a conflict unless the Lease is still `over`, or still absent.
    pub async fn put(&self, over: Option<&Stored>, record: &Record) -> Result<Stored, ApiError> {
        let mut lease = over.map(|stored| stored.0.clone()).unwrap_or_default();
        lease.metadata.name = Some(self.key.name.to_string());
        lease.metadata.labels.get_or_insert_default().extend(self.labels.clone());
        lease
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(annotation::PROCESS.into(), self.process.clone());
        let time = |micros: Option<i64>| Timestamp::from_microsecond(micros?).ok().map(MicroTime);
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(record.holder.clone());
        spec.lease_duration_seconds =
            Some(record.duration.as_secs().try_into().unwrap_or(i32::MAX));
        spec.acquire_time = time(record.acquired);
        spec.renew_time = time(record.renewed);
        spec.lease_transitions = Some(record.transitions);

        let body =
            serde_json::to_value(lease).map_err(|error| ApiError::NotSent(error.to_string()))?;
        let request = match over {
            Some(_) => ApiRequest::on(Verb::Update, Resource::LEASES, &self.key),
            None => {
                ApiRequest::new(Verb::Create, Resource::LEASES, Some(&self.key.namespace), None)
            }
        };
        self.client.json(request.json(&body)).await.map(Stored)
    }

    /// Waits until the Lease has changed since `known`, but no longer than until `limit`. The watch
    /// is only a hint: where it fails, the caller's own polling is left.
    pub async fn wait_for_change(&mut self, known: Option<&Stored>, limit: Instant) {
        let known =
            known.and_then(|lease| lease.0.metadata.resource_version.as_ref()?.parse().ok());
        let is_news = |change| match change {
            Change::Listed(lease) | Change::Applied(lease) | Change::Deleted(lease) => {
                AnyObject::meta(&lease).map(views::version) > known.map(Version)
            }
            Change::ListStarted | Change::ListDone | Change::Failed(_) | Change::Recovered => false,
        };
        let news = async {
            while let Some(change) = self.changes.recv().await {
                if is_news(change) {
                    return;
                }
            }
            std::future::pending().await
        };
        _ = timeout_at(limit, news).await;
    }
}
