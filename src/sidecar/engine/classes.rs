//! The VolumeAttributesClasses, in whichever API version the cluster serves.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::{Message, Task};
use crate::cluster::client::Client;
use crate::cluster::views;
use crate::cluster::watch::{Change, Collection, follow};
use crate::cluster::wire::{self, Object};
use crate::decide::Name;
use crate::decide::backoff::Backoff;
use crate::decide::objects::volume::Classes;
use crate::sidecar::health::{Health, Part, State};

const REDISCOVER: Backoff =
    Backoff { start: Duration::from_millis(200), max: Duration::from_secs(10) };
const NOT_SERVED: &str =
    "the API server serves no VolumeAttributesClass, in v1 or v1beta1, so no volume is modified";

pub enum ClassNews {
    Change(Change<wire::Class>),
    NotServed,
}

#[derive(Default)]
pub struct ClassCache {
    listed: Option<Classes>,
    being_listed: Classes,
    watch: Option<Task>,
}

impl ClassCache {
    pub fn listed(&self) -> Option<&Classes> {
        self.listed.as_ref()
    }

    pub fn watch(&mut self, client: &Client, inbox: &mpsc::Sender<Message>, health: &Health) {
        self.watch.get_or_insert_with(|| {
            health.set(Part::Classes, State::NotReady("starting".into()));
            Task::spawn(discover_and_follow(client.clone(), inbox.clone()))
        });
    }

    pub fn stop_watching(&mut self, health: &Health) {
        *self = Self::default();
        health.forget(Part::Classes);
    }

    /// Whether claims may now see something new.
    pub fn apply(&mut self, news: ClassNews, health: &Health, has_other_work: bool) -> bool {
        let change = match news {
            _ if self.watch.is_none() => return false,
            ClassNews::Change(change) => change,
            ClassNews::NotServed => {
                let state = if has_other_work { State::Degraded } else { State::NotReady };
                health.set(Part::Classes, state(NOT_SERVED.into()));
                return self.listed.take().is_some();
            }
        };
        health.follow_cache(Part::Classes, &change);
        let name = |class: &wire::Class| Name::from(class.meta().map_or("", |meta| &meta.name));
        let entry = |class: &wire::Class| (name(class), Arc::new(views::class(class)));
        let is_news = matches!(change, Change::ListDone | Change::Applied(_) | Change::Deleted(_));
        match (change, &mut self.listed) {
            (Change::ListStarted, _) => self.being_listed.clear(),
            (Change::Listed(class), _) => self.being_listed.extend([entry(&class)]),
            (Change::ListDone, listed) => *listed = Some(std::mem::take(&mut self.being_listed)),
            (Change::Applied(class), Some(listed)) => listed.extend([entry(&class)]),
            (Change::Deleted(class), Some(listed)) => drop(listed.remove(&name(&class))),
            (Change::Applied(_) | Change::Deleted(_), None)
            | (Change::Failed(_) | Change::Recovered, _) => {}
        }
        is_news
    }
}

/// Keeps asking, since an upgrade of the cluster can add or remove a version.
async fn discover_and_follow(client: Client, inbox: mpsc::Sender<Message>) {
    let wrap = |change| Message::Classes(ClassNews::Change(change));
    let mut has_warned = false;
    for tries in (0..).map(|tries: u64| tries.try_into().unwrap_or(u32::MAX)) {
        match client.class_resource().await {
            Ok(Some(resource)) => {
                tracing::info!(version = resource.version, "Watching VolumeAttributesClasses");
                follow(client.clone(), Collection::all(resource), inbox.clone(), wrap).await;
            }
            Ok(None) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(why = NOT_SERVED, "Cannot watch VolumeAttributesClasses");
                }
                _ = inbox.send(Message::Classes(ClassNews::NotServed)).await;
            }
            Err(error) => _ = inbox.send(wrap(Change::Failed(error))).await,
        }
        tokio::time::sleep(REDISCOVER.delay(tries, 0)).await;
    }
}
