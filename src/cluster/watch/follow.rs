//! Turns lists and watches into one stream of changes, through any outage.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::collection::{Collection, WATCH_SLACK, watch_length};
use super::failure_log::FailureLog;
use super::list::{Freshness, List};
use super::position::{Position, Presence};
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::frames::{Event, Frames};
use crate::cluster::wire::Object;
use crate::decide::backoff::Backoff;

const RECONNECT: Backoff =
    Backoff { start: Duration::from_millis(200), max: Duration::from_secs(5) };
/// An outage this long is followed by a list, as it may hide a restore that [`Position`] cannot see.
const LONG_OUTAGE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub enum Change<T> {
    /// What follows, up to `ListDone`, is everything that exists.
    ListStarted,
    Listed(Box<T>),
    ListDone,
    Applied(Box<T>),
    Deleted(Box<T>),
    /// A list or a watch failed. It is tried again after a wait.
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
    let resource = collection.resource;
    let mut follower = Follower {
        client,
        collection,
        position: None,
        broke_at: None,
        freshness: Freshness::Any,
        failures: 0,
        log: FailureLog::new(resource),
    };
    while !inbox.is_closed() {
        let Err(error) = follower.list_or_watch(&emit).await else { continue };
        follower.broke_at.get_or_insert_with(Instant::now);
        if error.is(StatusCode::GONE) {
            tracing::info!(%resource, "The watch has expired; listing again");
            follower.position = None;
        } else {
            let is_unserved = error.is(StatusCode::NOT_FOUND);
            follower.log.failed(&error);
            emit(Change::Failed(error)).await;
            if is_unserved && !resource.group.is_empty() {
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
    /// `None` when a list is needed.
    position: Option<Position>,
    /// When the last watch broke off. A watch that ends at its planned time has not broken off.
    broke_at: Option<Instant>,
    freshness: Freshness,
    failures: u32,
    log: FailureLog,
}

impl Follower {
    async fn list_or_watch<T: Object, F: Future>(
        &mut self,
        emit: impl Fn(Change<T>) -> F,
    ) -> Result<(), ApiError> {
        self.check_position().await?;
        let version = match &self.position {
            Some(position) => position.version.clone(),
            None => self.list(&emit).await?,
        };
        let length = watch_length(&self.client);
        // The wall clock also counts the time for which a laptop sleeps.
        let (asked, frames) =
            (SystemTime::now(), self.collection.watch(&self.client, &version).await?);
        let started = Instant::now();
        self.broke_at = None;
        if self.failures > 0 {
            emit(Change::Recovered).await;
        }
        let result = self.watch(frames, &emit).await;
        // A server that shuts down ends its watches early, but without an error.
        let planned = length..length + WATCH_SLACK;
        if !asked.elapsed().is_ok_and(|lasted| planned.contains(&lasted)) {
            self.broke_at = Some(Instant::now());
        }
        if started.elapsed() < Duration::from_secs(1) {
            // Something ends each watch at once. That must not become a tight loop.
            return result.and(Err(ApiError::no_answer("the watch was closed at once")));
        }
        self.failures = 0;
        self.log.recovered();
        result
    }

    /// After a break, gives up the position if it cannot be trusted.
    async fn check_position(&mut self) -> Result<(), ApiError> {
        let (Some(position), Some(broke_at)) = (&mut self.position, self.broke_at) else {
            return Ok(());
        };
        if broke_at.elapsed() > LONG_OUTAGE {
            self.position = None;
        } else if position.is_in_history(&self.client, &self.collection).await? {
            position.forget_bookmarks(&self.collection);
        } else {
            let resource = self.collection.resource;
            tracing::warn!(%resource, "The cluster has gone back in time, as after an etcd restore; listing again");
            self.position = None;
        }
        Ok(())
    }

    async fn list<T: Object, F: Future>(
        &mut self,
        emit: impl Fn(Change<T>) -> F,
    ) -> Result<String, ApiError> {
        emit(Change::ListStarted).await;
        let mut list = List::start(&self.client, &self.collection, self.freshness).await?;
        // A later list must not come from a server's cache, which may be older than this list.
        self.freshness = Freshness::Latest;
        let mut position = Position::default();
        while let Some(object) = list.next::<T>().await? {
            object.meta().into_iter().for_each(|meta| position.listed(meta));
            emit(Change::Listed(Box::new(object))).await;
        }
        emit(Change::ListDone).await;
        position.list_done(list.version());
        (self.position, self.broke_at) = (Some(position), None);
        Ok(list.version().into())
    }

    async fn watch<T: Object, F: Future>(
        &mut self,
        mut frames: Frames,
        emit: impl Fn(Change<T>) -> F,
    ) -> Result<(), ApiError> {
        while let Some(event) = frames.next_event::<T>().await? {
            self.advance(&event);
            match event {
                Event::Applied(object) => drop(emit(Change::Applied(Box::new(object))).await),
                Event::Deleted(object) => drop(emit(Change::Deleted(Box::new(object))).await),
                Event::Bookmark(_) => {}
                Event::Error(status) => {
                    let code = u16::try_from(status.code).ok().and_then(|it| it.try_into().ok());
                    let code = code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
                    return Err(ApiError::status(code, &status.message));
                }
            }
        }
        Ok(())
    }

    fn advance<T: Object>(&mut self, event: &Event<T>) {
        let (object, presence) = match event {
            Event::Applied(object) => (object, Some(Presence::Exists)),
            Event::Deleted(object) => (object, Some(Presence::Deleted)),
            Event::Bookmark(object) => (object, None),
            // After any error in a watch, the server cannot resume from our version.
            Event::Error(_) => return self.position = None,
        };
        let meta = object.meta().filter(|meta| !meta.resource_version.is_empty());
        let (Some(position), Some(meta)) = (&mut self.position, meta) else { return };
        match presence {
            Some(presence) => position.changed(meta, presence),
            None => position.version.clone_from(&meta.resource_version),
        }
    }
}
