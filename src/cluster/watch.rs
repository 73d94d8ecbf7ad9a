//! Lists a collection and then follows it, for ever.

use std::time::Duration;

use http::StatusCode;
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::client::Client;
use super::error::ApiError;
use super::frames::{Frames, ListPart};
use super::request::{ApiRequest, Resource, Verb};
use super::wire::{self, Object};
use crate::decide::backoff::Backoff;

const PAGE_SIZE: &str = "500";
const LIST_PATIENCE: Duration = Duration::from_secs(60);
/// A short watch is cheap to renew, and bounds how long a dead one can go unnoticed.
const WATCH_SECONDS: u64 = 60;
const WATCH_PATIENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const RECONNECT: Backoff =
    Backoff { start: Duration::from_millis(200), max: Duration::from_secs(5) };

#[derive(Clone, Debug)]
pub struct Collection {
    pub resource: Resource,
    pub namespace: Option<String>,
    /// `fieldSelector` or `labelSelector`, and its value.
    pub selector: Option<(&'static str, String)>,
}

impl Collection {
    pub fn all(resource: Resource) -> Self {
        Self { resource, namespace: None, selector: None }
    }

    pub fn request(&self, verb: Verb) -> ApiRequest {
        let request = ApiRequest::new(verb, self.resource, self.namespace.as_deref(), None);
        self.selector.iter().fold(request, |request, (key, value)| request.query(key, value))
    }

    /// Starts one watch, which the server ends after a minute.
    pub async fn watch(&self, client: &Client, version: &str) -> Result<Frames, ApiError> {
        let request = (self.request(Verb::Watch))
            .query("watch", "true")
            .query("resourceVersion", version)
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &WATCH_SECONDS.to_string());
        Ok(Frames::new(client.stream(&request).await?, WATCH_PATIENCE))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// From the API server's cache, which is quick and may be behind.
    Any,
    /// No older than anything that was seen before the list began.
    Latest,
}

/// A list that is read page by page, and object by object within a page.
pub struct List<'a> {
    client: &'a Client,
    collection: &'a Collection,
    frames: Frames,
    remaining: usize,
    meta: wire::ListMeta,
}

impl<'a> List<'a> {
    pub async fn start(
        client: &'a Client,
        collection: &'a Collection,
        freshness: Freshness,
    ) -> Result<Self, ApiError> {
        let from = (freshness == Freshness::Any).then_some(("resourceVersion", "0"));
        Self::page(client, collection, from).await
    }

    async fn page(
        client: &'a Client,
        collection: &'a Collection,
        from: Option<(&str, &str)>,
    ) -> Result<Self, ApiError> {
        let request = collection.request(Verb::List).query("limit", PAGE_SIZE);
        let request =
            from.into_iter().fold(request, |request, (key, value)| request.query(key, value));
        let mut frames = Frames::new(client.stream(&request).await?, LIST_PATIENCE);
        let remaining = frames.open_list().await?;
        Ok(Self { client, collection, frames, remaining, meta: wire::ListMeta::default() })
    }

    pub async fn next<T: Object>(&mut self) -> Result<Option<T>, ApiError> {
        loop {
            match self.frames.next_part(&mut self.remaining).await? {
                Some(ListPart::Item(bytes)) => return Ok(Some(T::decode_leniently(&bytes))),
                Some(ListPart::Meta(bytes)) => self.meta = wire::ListMeta::decode(bytes)?,
                None if self.meta.next_page.is_empty() => return Ok(None),
                None => {
                    let from = Some(("continue", self.meta.next_page.as_str()));
                    *self = Self::page(self.client, self.collection, from).await?;
                }
            }
        }
    }
}

#[derive(Debug)]
pub enum Change<T> {
    /// What follows, up to `ListDone`, is everything that exists.
    ListStarted,
    Listed(Box<T>),
    ListDone,
    Applied(Box<T>),
    Deleted(Box<T>),
    /// It is tried again after a wait.
    Failed(ApiError),
    /// The watch runs again after a failure.
    Recovered,
}

/// Sends each change to `inbox`, until that closes or the resource is no longer served.
pub async fn follow<T: Object, M>(
    client: Client,
    collection: Collection,
    inbox: mpsc::Sender<M>,
    wrap: impl Fn(Change<T>) -> M,
) {
    let emit = |change| {
        let sent = inbox.send(wrap(change));
        async { drop(sent.await) }
    };
    let mut follower =
        Follower { client, collection, version: None, freshness: Freshness::Any, failures: 0 };
    while !inbox.is_closed() {
        let Err(error) = follower.list_or_watch(&emit).await else { continue };
        if error.is(StatusCode::GONE) {
            tracing::info!(resource = %follower.collection.resource, "The watch has expired; listing again");
            follower.version = None;
        } else {
            let is_unserved = error.is(StatusCode::NOT_FOUND);
            if follower.failures == 0 && !matches!(error, ApiError::Forbidden(_)) {
                tracing::warn!(resource = %follower.collection.resource, %error, "Cannot watch; trying again");
            }
            emit(Change::Failed(error)).await;
            if is_unserved && !follower.collection.resource.group.is_empty() {
                return;
            }
        }
        sleep(RECONNECT.delay(follower.failures, fastrand::u64(..))).await;
        follower.failures = follower.failures.saturating_add(1);
    }
}

struct Follower {
    client: Client,
    collection: Collection,
    /// Where the watch goes on from. `None` when a list is needed.
    version: Option<String>,
    freshness: Freshness,
    failures: u32,
}

impl Follower {
    async fn list_or_watch<T: Object, F: Future>(
        &mut self,
        emit: impl Fn(Change<T>) -> F,
    ) -> Result<(), ApiError> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list(&emit).await?,
        };
        self.version = Some(version.clone());
        let started = Instant::now();
        let frames = self.collection.watch(&self.client, &version).await?;
        if self.failures > 0 {
            emit(Change::Recovered).await;
        }
        let result = self.watch(frames, &emit).await;
        if started.elapsed() < Duration::from_secs(1) {
            // Something ends each watch at once. That must not become a tight loop.
            return result.and(Err(ApiError::Unreachable("the watch was closed at once".into())));
        }
        self.failures = 0;
        result
    }

    async fn list<T: Object, F: Future>(
        &mut self,
        emit: impl Fn(Change<T>) -> F,
    ) -> Result<String, ApiError> {
        emit(Change::ListStarted).await;
        let mut list = List::start(&self.client, &self.collection, self.freshness).await?;
        // From here on we have seen objects, and must never go back behind them.
        self.freshness = Freshness::Latest;
        while let Some(object) = list.next().await? {
            emit(Change::Listed(Box::new(object))).await;
        }
        emit(Change::ListDone).await;
        Ok(list.meta.resource_version)
    }

    async fn watch<T: Object, F: Future>(
        &mut self,
        mut frames: Frames,
        emit: impl Fn(Change<T>) -> F,
    ) -> Result<(), ApiError> {
        while let Some((kind, bytes)) = frames.next_event().await? {
            if kind == "ERROR" {
                // Whatever it says, the server cannot go on from our version.
                self.version = None;
                let status = wire::Status::decode(bytes.as_slice())?;
                let code = u16::try_from(status.code).ok().and_then(|code| code.try_into().ok());
                return Err(ApiError::status(
                    code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
                    &status.message,
                ));
            }
            let object = Box::new(T::decode_leniently(&bytes));
            if let Some(meta) = object.meta().filter(|meta| !meta.resource_version.is_empty()) {
                self.version = Some(meta.resource_version.clone());
            }
            match kind.as_str() {
                "ADDED" | "MODIFIED" => drop(emit(Change::Applied(object)).await),
                "DELETED" => drop(emit(Change::Deleted(object)).await),
                _bookmark => {}
            }
        }
        Ok(())
    }
}
