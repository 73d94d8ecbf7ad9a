//! Reads and writes one Lease with get, create and update: external-resizer's role has no patch.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::client::Body;
use tokio::time::{sleep, timeout};

use super::annotation;
use super::client::Client;
use super::error::ApiError;
use super::limiter::Priority;
use super::request::{ApiRequest, Resource, Verb};
use super::watch::Collection;
use crate::decide::claim::Key;
use crate::decide::lease::Record;

pub struct LeaseStore {
    client: Client,
    key: Key,
    labels: BTreeMap<String, String>,
    process: String,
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
        let process = format!("{:016x}", fastrand::u64(..));
        Self { client: client.with_priority(Priority::Exempt), key, labels, process }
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

    /// Returns once the Lease may have changed. What the watch says is not read: a get follows.
    pub async fn changed(&self, watch: &mut Option<Body>) -> Result<(), ApiError> {
        let body = match watch {
            Some(body) => body,
            None => {
                let collection = Collection {
                    resource: Resource::LEASES,
                    namespace: Some(self.key.namespace.to_string()),
                    selector: Some(("fieldSelector", format!("metadata.name={}", self.key.name))),
                };
                watch.insert(self.client.stream(&collection.watch_request("0")).await?)
            }
        };
        if !matches!(timeout(Duration::from_secs(70), body.frame()).await, Ok(Some(Ok(_)))) {
            *watch = None;
            // In case something ends each watch at once.
            sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    }
}
