//! Sends requests within the rate limit and a deadline, repeats them when the server asks for
//! that, and stops writes when our term as leader ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, Version};
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::failure::{self, Server};
use super::metrics::ClientMetrics;
use super::term::Term;
use crate::cluster::error::{ApiError, if_found};
use crate::cluster::limiter::{Limiter, Priority, Rate};
use crate::cluster::permissions::Permissions;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::wire;
use crate::decide::Name;
use crate::decide::objects::claim::Key;

/// The time for a response's headers, and again for a body that is read whole.
const DEADLINE: Duration = Duration::from_secs(30);
/// The time for the headers of a watch, which the server sends before it does any work.
const WATCH_DEADLINE: Duration = Duration::from_secs(15);
const MOST_RETRIES: u32 = 10;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// The namespace in whose queue the requests wait. It is empty for cluster-wide requests.
    namespace: Name,
    priority: Priority,
    timeout: Duration,
}

struct Shared {
    http: kube::Client,
    limiter: Limiter,
    metrics: ClientMetrics,
    permissions: Permissions,
    term: Term,
    /// Each request of [`Priority::Work`] holds a receiver while it is under way.
    work_under_way: watch::Sender<()>,
    has_pings: AtomicBool,
    refuses_protobuf: AtomicBool,
}

impl Client {
    pub fn new(http: kube::Client, rate: Option<Rate>) -> Self {
        let shared = Shared {
            http,
            limiter: Limiter::new(rate),
            metrics: ClientMetrics::new(),
            permissions: Permissions::default(),
            term: Term::default(),
            work_under_way: watch::Sender::new(()),
            has_pings: AtomicBool::new(false),
            refuses_protobuf: AtomicBool::new(false),
        };
        Self {
            shared: Arc::new(shared),
            namespace: Name::default(),
            priority: Priority::Work,
            timeout: DEADLINE,
        }
    }

    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..self.clone() }
    }

    /// Returns a client whose requests count against this namespace's share of the limits.
    pub fn for_namespace(&self, namespace: &Name) -> Self {
        Self { namespace: namespace.clone(), ..self.clone() }
    }

    /// Zero means no limit.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: if timeout.is_zero() { Duration::MAX } else { timeout }, ..self }
    }

    /// How long an answer may take to begin, or may pause. Watches have other limits.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn permissions(&self) -> &Permissions {
        &self.shared.permissions
    }

    pub fn term(&self) -> &Term {
        &self.shared.term
    }

    pub fn metrics(&self) -> &ClientMetrics {
        &self.shared.metrics
    }

    /// Returns once no request of [`Priority::Work`] is under way, other than lists and watches.
    pub async fn until_idle(&self) {
        self.shared.work_under_way.closed().await;
    }

    /// Whether the connections speak HTTP/2, whose pings find a silent one.
    pub fn has_pings(&self) -> bool {
        self.shared.has_pings.load(Ordering::Relaxed)
    }

    /// Sends a request whose answer is one object.
    pub async fn object<T: prost::Message + Default + DeserializeOwned>(
        &self,
        request: &ApiRequest,
    ) -> Result<T, ApiError> {
        wire::decode(&self.bytes(request).await?)
    }

    pub async fn json<T: DeserializeOwned>(&self, request: ApiRequest) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.bytes(&request.accept_json()).await?)?)
    }

    pub async fn find<T: DeserializeOwned>(
        &self,
        resource: Resource,
        key: &Key,
    ) -> Result<Option<T>, ApiError> {
        if_found(self.json(ApiRequest::on(Verb::Get, resource, key)).await)
    }

    pub async fn bytes(&self, request: &ApiRequest) -> Result<Bytes, ApiError> {
        let _under_way =
            (self.priority == Priority::Work).then(|| self.shared.work_under_way.subscribe());
        self.whole(self.stream(request).await?.into_body()).await
    }

    /// Returns a successful response, whose body is still arriving. It waits out the refusals of
    /// an API server that is starting.
    pub async fn stream(&self, request: &ApiRequest) -> Result<Response<Body>, ApiError> {
        let (rule, mut refused_at, mut is_last_try) = (request.rule, None, false);
        let outcome = loop {
            let outcome = self.send_until_admitted(request).await;
            let access = self.permissions().access(rule);
            if is_last_try
                || !outcome.as_ref().is_err_and(|it| failure::may_be_starting(it, access))
            {
                break outcome;
            }
            let since = *refused_at.get_or_insert_with(Instant::now);
            is_last_try = since.elapsed() >= failure::refusal_grace(self.server().await, access);
            if !is_last_try {
                sleep(PAUSE_AFTER_REFUSAL).await;
            }
        };
        match &outcome {
            Err(ApiError::Forbidden(_)) => self.permissions().denied(rule),
            // Only these two errors prove that the request passed authorization.
            Err(error) if !error.is_conflict() => {}
            _ => self.permissions().granted(rule),
        }
        outcome
    }

    /// Repeats the request for as long as the server asks for that.
    async fn send_until_admitted(&self, request: &ApiRequest) -> Result<Response<Body>, ApiError> {
        let mut retries = 0;
        let response = loop {
            let mut response = self.send(request).await?;
            if response.status() == StatusCode::NOT_ACCEPTABLE && request.prefers_protobuf() {
                self.shared.refuses_protobuf.store(true, Ordering::Relaxed);
                response = self.send(request).await?;
            }
            let wait = failure::retry_after(&response, request.rule.verb);
            let may_repeat = request.is_repeated && retries < MOST_RETRIES;
            let (Some(wait), true) = (wait, may_repeat) else { break response };
            self.metrics().retried(request.rule.verb, response.status());
            drop(response);
            sleep(wait).await;
            retries += 1;
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(failure::from_response(status, &self.whole(response.into_body()).await?, request.rule))
    }

    async fn send(&self, request: &ApiRequest) -> Result<Response<Body>, ApiError> {
        let verb = request.rule.verb;
        let (arrived, mut _permit) = (Instant::now(), None);
        if verb != Verb::Watch {
            _permit = self.shared.limiter.admit(&self.namespace, self.priority).await;
            self.metrics().admitted(verb, arrived.elapsed());
        }
        let needs_json =
            request.prefers_protobuf() && self.shared.refuses_protobuf.load(Ordering::Relaxed);
        let http =
            if needs_json { request.clone().accept_json().to_http() } else { request.to_http() };
        let http = http.map_err(|error| ApiError::not_sent(&error.to_string()))?;
        let answer =
            self.exchange(http, if verb == Verb::Watch { WATCH_DEADLINE } else { self.timeout });
        let answer = if verb == Verb::Patch && self.priority == Priority::Work {
            self.term().confine(answer).await
        } else {
            answer.await
        };
        self.metrics().ended(verb, answer.as_ref().ok().map(Response::status), arrived.elapsed());
        answer
    }

    async fn exchange(
        &self,
        request: http::Request<Body>,
        deadline: Duration,
    ) -> Result<Response<Body>, ApiError> {
        let response = timeout(deadline, self.shared.http.send(request)).await;
        let response = response.map_err(|_| ApiError::timed_out())?;
        let response = response.map_err(|error| ApiError::unreachable(&error))?;
        self.shared.has_pings.store(response.version() == Version::HTTP_2, Ordering::Relaxed);
        Ok(response)
    }

    /// Finds out whether the server is still starting. A 403 for `/readyz` alone proves nothing, as
    /// a cluster may close that path, but `/api` is open to all once the RBAC rules are loaded.
    async fn server(&self) -> Server {
        let status = async |path| {
            let request = http::Request::get(path).body(Body::empty()).ok()?;
            Some(self.exchange(request, self.timeout).await.ok()?.status())
        };
        let is_starting = match status("/readyz").await {
            Some(StatusCode::FORBIDDEN) => status("/api").await == Some(StatusCode::FORBIDDEN),
            status => status.is_some_and(|status| status.is_server_error()),
        };
        if is_starting { Server::Starting } else { Server::Ready }
    }

    async fn whole(&self, body: Body) -> Result<Bytes, ApiError> {
        let read = timeout(self.timeout, body.collect_bytes()).await;
        read.map_err(|_| ApiError::timed_out())?.map_err(|error| ApiError::unreachable(&error))
    }

    /// The version of VolumeAttributesClass that this cluster serves, if any.
    pub async fn class_resource(&self) -> Result<Option<Resource>, ApiError> {
        for resource in [Resource::CLASSES, Resource::BETA_CLASSES] {
            let served = if_found(self.json(ApiRequest::discovery(resource)).await)?;
            let served: serde_json::Value = served.unwrap_or_default();
            let mut resources = served["resources"].as_array().into_iter().flatten();
            if resources.any(|served| served["name"] == resource.plural) {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }
}
