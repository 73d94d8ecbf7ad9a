//! The lists and watches that the engine has asked for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;

use super::inbox::{Inbox, Message};
use crate::cluster::client::Client;
use crate::cluster::entries::Entries;
use crate::cluster::error::ApiError;
use crate::cluster::request::Resource;
use crate::cluster::usage::PODS_ON_NODES;
use crate::cluster::watch::{self, Change, FailureLog, follow};
use crate::daemon::health::{Health, Part, State};
use crate::decide::backoff::Backoff;
use crate::decide::engine::{Collection, Entry, Input, Update, WatchError};

const REDISCOVER: Backoff =
    Backoff { start: Duration::from_millis(200), max: Duration::from_secs(10) };
const NOT_SERVED: &str =
    "the API server serves no VolumeAttributesClass, in v1 or v1beta1, so no volume is modified";

pub struct Watches {
    sources: Sources,
    running: BTreeMap<Collection, AbortHandle>,
}

#[derive(Clone)]
struct Sources {
    client: Client,
    entries: Arc<Entries>,
    health: Arc<Health>,
    inbox: Inbox,
}

impl Watches {
    pub fn new(client: Client, entries: Arc<Entries>, health: Arc<Health>, inbox: Inbox) -> Self {
        Self { sources: Sources { client, entries, health, inbox }, running: BTreeMap::new() }
    }

    pub fn start(&mut self, collection: Collection) {
        if collection == Collection::Classes {
            self.sources.health.set(Part::Classes, State::NotReady("starting".into()));
        }
        let task = tokio::spawn(self.sources.clone().follow(collection.clone()));
        self.running.insert(collection, task.abort_handle());
    }

    pub fn stop(&mut self, collection: &Collection) {
        self.running.remove(collection).into_iter().for_each(|task| task.abort());
        if *collection == Collection::Classes {
            self.sources.health.forget(Part::Classes);
        }
    }
}

impl Sources {
    async fn follow(self, collection: Collection) {
        let Self { client, entries, health, inbox } = self.clone();
        match collection {
            Collection::Claims => {
                let wrap = move |change| {
                    health.follow_cache(Part::Claims, &change);
                    Message::Input(Input::Claims(update(change, |it| entries.claim(it))))
                };
                follow(client, watch::Collection::all(Resource::CLAIMS), inbox, wrap).await;
            }
            Collection::Volumes => {
                let wrap = move |change| {
                    health.follow_cache(Part::Volumes, &change);
                    Message::Input(Input::Volumes(update(change, |it| entries.volume(it))))
                };
                follow(client, watch::Collection::all(Resource::VOLUMES), inbox, wrap).await;
            }
            Collection::Pods(namespace) => {
                let client = client.for_namespace(&namespace);
                // A pod that ends no longer matches the selector, and is reported as deleted.
                let pods = watch::Collection {
                    resource: Resource::PODS,
                    namespace: Some(namespace.to_string()),
                    selector: Some(("fieldSelector", PODS_ON_NODES.into())),
                };
                let wrap = move |change| {
                    Message::Input(Input::Pods(namespace.clone(), update(change, Entries::pod)))
                };
                follow(client, pods, inbox, wrap).await;
            }
            Collection::Classes => self.follow_classes().await,
        }
    }

    /// Keeps asking which version is served, since an upgrade of the cluster can add or remove one.
    async fn follow_classes(&self) {
        let Self { client, health, inbox, .. } = self;
        let wrap = |change| {
            health.follow_cache(Part::Classes, &change);
            Message::Input(Input::Classes(update(change, Entries::class)))
        };
        let (mut tries, mut log) = (0_u32, FailureLog::new(Resource::CLASSES));
        loop {
            match client.class_resource().await {
                Ok(Some(resource)) => {
                    log.recovered();
                    tracing::info!(version = resource.version, "Watching VolumeAttributesClasses");
                    follow(client.clone(), watch::Collection::all(resource), inbox.clone(), wrap)
                        .await;
                }
                Ok(None) => {
                    log.failed(&ApiError::not_sent(NOT_SERVED));
                    health.set(Part::Classes, State::NotServed(NOT_SERVED.into()));
                    let not_served = Input::Classes(Update::Failed(WatchError::NotServed));
                    _ = inbox.send(Message::Input(not_served)).await;
                }
                Err(error) => {
                    log.failed(&error);
                    _ = inbox.send(wrap(Change::Failed(error))).await;
                }
            }
            tokio::time::sleep(REDISCOVER.delay(tries, 0)).await;
            tries = tries.saturating_add(1);
        }
    }
}

fn update<T, K, V>(change: Change<T>, entry: impl Fn(&T) -> Entry<K, V>) -> Update<K, V> {
    match change {
        Change::ListStarted => Update::ListStarted,
        Change::Listed(object) => Update::Listed(entry(&object)),
        Change::ListDone => Update::ListDone,
        Change::Applied(object) => Update::Changed(entry(&object)),
        Change::Deleted(object) => Update::Changed(Entry { view: None, ..entry(&object) }),
        Change::Failed(ApiError::Forbidden(_)) => Update::Failed(WatchError::Forbidden),
        Change::Failed(_) => Update::Failed(WatchError::Unreachable),
        Change::Recovered => Update::Recovered,
    }
}
