//! Sends requests: rate limit, deadline, 429, and no write outside our term as leader.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use kube::client::Body;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::error::ApiError;
use crate::cluster::limiter::{Limiter, Priority, Rate};
use crate::cluster::permissions::Permissions;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::wire;

/// For the response's headers, and again for a body that is read whole. kube has no such limit.
const DEADLINE: Duration = Duration::from_secs(30);
const MOST_RETRIES: u32 = 10;
const LONGEST_RETRY_AFTER: u64 = 300;

/// Until when this process may act. With no election, it has no end.
#[derive(Clone, Debug, Default)]
pub struct Term(Arc<Mutex<Option<Instant>>>);

impl Term {
    pub fn end_at(&self, end: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(end);
    }

    pub fn end(&self) -> Option<Instant> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_over(&self) -> bool {
        self.end().is_some_and(|end| end <= Instant::now())
    }
}

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    priority: Priority,
    timeout: Duration,
}

struct Shared {
    http: kube::Client,
    limiter: Option<Limiter>,
    permissions: Permissions,
    term: Term,
    work_under_way: AtomicUsize,
}

impl Client {
    pub fn new(http: kube::Client, rate: Option<Rate>) -> Self {
        let shared = Shared {
            http,
            limiter: rate.map(Limiter::new),
            permissions: Permissions::default(),
            term: Term::default(),
            work_under_way: AtomicUsize::new(0),
        };
        Self { shared: Arc::new(shared), priority: Priority::Work, timeout: DEADLINE }
    }

    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..self.clone() }
    }

    /// Zero means no limit.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: if timeout.is_zero() { Duration::MAX } else { timeout }, ..self }
    }

    pub fn permissions(&self) -> &Permissions {
        &self.shared.permissions
    }

    pub fn term(&self) -> &Term {
        &self.shared.term
    }

    /// Whether requests of [`Priority::Work`] are under way, lists and watches apart.
    pub fn is_busy(&self) -> bool {
        self.shared.work_under_way.load(Ordering::Relaxed) > 0
    }

    /// Sends a request whose answer is one object.
    pub async fn object<T: prost::Message + Default>(
        &self,
        request: &ApiRequest,
    ) -> Result<T, ApiError> {
        wire::decode(&self.bytes(request).await?)
    }

    pub async fn json<T: serde::de::DeserializeOwned>(
        &self,
        request: ApiRequest,
    ) -> Result<T, ApiError> {
        let body = self.bytes(&request.accept_json()).await?;
        serde_json::from_slice(&body).map_err(|error| ApiError::Malformed(error.to_string()))
    }

    pub async fn bytes(&self, request: &ApiRequest) -> Result<Bytes, ApiError> {
        let _counted =
            (self.priority == Priority::Work).then(|| Counted::new(&self.shared.work_under_way));
        whole(self.stream(request).await?).await
    }

    /// Returns the body of a successful response as it arrives.
    pub async fn stream(&self, request: &ApiRequest) -> Result<Body, ApiError> {
        let mut retries = 0;
        let (response, body) = loop {
            let response = self.send(request).await?;
            match retry_after(&response, request.rule.verb).filter(|_| retries < MOST_RETRIES) {
                Some(wait) => sleep(wait).await,
                None => break response.into_parts(),
            }
            retries += 1;
        };
        if response.status.is_success() {
            self.permissions().granted(request.rule);
            return Ok(body);
        }
        let error = ApiError::from_response(response.status, &whole(body).await?, request.rule);
        match error {
            ApiError::Forbidden(rule) => self.permissions().denied(rule),
            // These come only after authorization.
            _ if error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::CONFLICT) => {
                self.permissions().granted(request.rule);
            }
            _ => {}
        }
        Err(error)
    }

    async fn send(&self, request: &ApiRequest) -> Result<Response<Body>, ApiError> {
        let verb = request.rule.verb;
        if let Some(limiter) = self.shared.limiter.as_ref().filter(|_| verb != Verb::Watch) {
            limiter.admit(self.priority).await;
        }
        // Checked last, as any wait may have outlasted the term.
        if verb == Verb::Patch && self.priority == Priority::Work && self.term().is_over() {
            return Err(ApiError::NotSent("this process no longer leads".into()));
        }
        let request = request.to_http().map_err(|error| ApiError::NotSent(error.to_string()))?;
        match timeout(self.timeout, self.shared.http.send(request)).await {
            Ok(response) => response.map_err(|error| ApiError::unreachable(&error)),
            Err(_) => Err(ApiError::timed_out()),
        }
    }

    /// The version of VolumeAttributesClass that this cluster serves, if any.
    pub async fn class_resource(&self) -> Result<Option<Resource>, ApiError> {
        for resource in [Resource::CLASSES, Resource::BETA_CLASSES] {
            let served: serde_json::Value = match self.json(ApiRequest::discovery(resource)).await {
                Err(error) if error.is(StatusCode::NOT_FOUND) => continue,
                answer => answer?,
            };
            let mut resources = served["resources"].as_array().into_iter().flatten();
            if resources.any(|served| served["name"] == resource.plural) {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }
}

async fn whole(body: Body) -> Result<Bytes, ApiError> {
    let read = timeout(DEADLINE, body.collect_bytes()).await.map_err(|_| ApiError::timed_out())?;
    read.map_err(|error| ApiError::unreachable(&error))
}

/// How long the server wants us to wait before we ask again. Every write of ours is conditional
/// or named, so a repeat is harmless even where the first one may have been carried out.
fn retry_after(response: &Response<Body>, verb: Verb) -> Option<Duration> {
    let header = response
        .headers()
        .get(RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    let seconds = match response.status() {
        StatusCode::TOO_MANY_REQUESTS => header.unwrap_or(1),
        status if status.is_server_error() && verb != Verb::Watch => header?,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER)))
}

/// Counts one request for as long as it lives, cancelled or not.
struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_decides_when_a_request_is_repeated() {
        let wait = |status: u16, header: Option<&str>| {
            let mut response = Response::builder().status(status);
            if let Some(seconds) = header {
                response = response.header(RETRY_AFTER, seconds);
            }
            retry_after(&response.body(Body::empty()).unwrap(), Verb::Patch)
                .map(|wait| wait.as_secs())
        };
        assert_eq!(wait(429, Some("7")), Some(7));
        assert_eq!(wait(429, None), Some(1));
        assert_eq!(wait(429, Some("99999999999")), Some(LONGEST_RETRY_AFTER));
        assert_eq!(wait(503, Some("2")), Some(2));
        assert_eq!(wait(503, None), None);
        assert_eq!(wait(409, Some("2")), None);
    }
}
