//! Core v1 events on claims, written in the background. They never delay or fail the work.
//!
//! kube's own recorder writes `events.k8s.io`, which external-resizer's role does not grant.

mod ledger;

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use self::ledger::{Ledger, Series};
use super::client::Client;
use super::error::ApiError;
use super::limiter::Priority;
use super::patch::rfc3339;
use super::request::{ApiRequest, Resource, Verb};
use crate::decide::Name;
use crate::decide::objects::claim::{Key, Uid};
use crate::decide::reconcile::effect::{Event, RequestError};
use crate::decide::time::Stamp;
use crate::text::cut;

const QUEUE_LENGTH: usize = 20_000;
/// How long an event lets status writes go first.
const PATIENCE: Duration = Duration::from_secs(10);
const TRIES: u32 = 6;

pub struct Recorder {
    ledger: Ledger,
    queue: mpsc::Sender<Queued>,
}

struct Queued {
    claim: Key,
    uid: Uid,
    notice: Event,
    series: Series,
    at: Stamp,
    queued: Instant,
}

/// The queue is full, so the API server must have been slow or away for a long time.
pub struct Dropped;

impl Recorder {
    /// The future writes the events. It ends once the recorder is gone and the queue is empty.
    pub fn new(client: &Client, driver: &str) -> (Self, impl Future<Output = ()> + use<>) {
        let (queue, events) = mpsc::channel(QUEUE_LENGTH);
        let writer = Writer {
            client: client.with_priority(Priority::Background),
            component: format!("csi-modifier {driver}").into(),
        };
        (Self { ledger: Ledger::default(), queue }, writer.run(events))
    }

    pub fn record(&mut self, claim: &Key, uid: &Uid, notice: Event) -> Result<(), Dropped> {
        let (now, queued) = (Timestamp::now(), Instant::now());
        let Some(series) = self.ledger.count(uid, &notice, now, queued) else { return Ok(()) };
        let (claim, uid, at) = (claim.clone(), uid.clone(), Stamp(now.as_second()));
        self.queue.try_send(Queued { claim, uid, notice, series, at, queued }).map_err(|_| Dropped)
    }
}

struct Writer {
    client: Client,
    component: Name,
}

impl Writer {
    async fn run(self, mut events: mpsc::Receiver<Queued>) {
        while let Some(event) = events.recv().await {
            while self.client.is_busy()
                && event.queued.elapsed() < PATIENCE
                && events.len() < QUEUE_LENGTH / 2
            {
                sleep(Duration::from_millis(20)).await;
            }
            for attempt in 0..TRIES {
                let Err(error) = self.write(&event).await else { break };
                tracing::debug!(claim = %event.claim, %error, "Could not write an event");
                if !matches!(error.rejection(), RequestError::Unknown(_)) {
                    break;
                }
                sleep(Duration::from_millis(500 << attempt)).await;
            }
        }
    }

    async fn write(&self, event: &Queued) -> Result<(), ApiError> {
        let Queued { claim, uid, notice, series, at, .. } = event;
        let name =
            format!("{}.{:x}", cut(&claim.name, 230).trim_end_matches(['.', '-']), series.started);
        let request =
            |verb, name| ApiRequest::new(verb, Resource::EVENTS, Some(&claim.namespace), name);
        let mut body = json!({"count": series.count, "lastTimestamp": rfc3339(*at)});
        if series.count > 1 {
            match self.client.bytes(&request(Verb::Patch, Some(&name)).json(&body)).await {
                // It has expired, and is made anew.
                Err(error) if error.is(StatusCode::NOT_FOUND) => {}
                result => return result.map(drop),
            }
        }
        body["metadata"] = json!({"name": name});
        body["involvedObject"] = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "namespace": &*claim.namespace,
            "name": &*claim.name,
            "uid": uid.to_string(),
        });
        body["type"] = if notice.reason.is_warning() { "Warning" } else { "Normal" }.into();
        body["reason"] = format!("{:?}", notice.reason).into();
        body["message"] = cut(&notice.message, 1024).into();
        body["source"] = json!({"component": &*self.component});
        body["firstTimestamp"] = rfc3339(Stamp(series.started / 1_000_000_000)).into();
        self.client.bytes(&request(Verb::Create, None).json(&body)).await.map(drop)
    }
}
