//! Which claims live pods use. Only a namespace with a claim that the driver has called in use is
//! watched, only for as long as that lasts, and only claim names are kept.

use std::collections::{HashMap, HashSet};

use tokio::sync::mpsc;

use super::{Message, Task};
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::request::Resource;
use crate::cluster::views::claims_of;
use crate::cluster::watch::{Change, Collection, follow};
use crate::cluster::wire::{self, Object};
use crate::decide::Name;
use crate::decide::objects::claim::{Key, Uid};
use crate::decide::reconcile::situation::Usage;

/// A pod that ends leaves this selection, which a watch reports as a deletion.
const LIVE: &str = "status.phase!=Succeeded,status.phase!=Failed";

type ClaimsByPod = HashMap<Uid, Vec<Name>>;

#[derive(Default)]
pub struct Pods(HashMap<Name, Namespace>);

struct Namespace {
    /// The claims that wait for their pods to go.
    waiting: HashSet<Name>,
    listed: Option<ClaimsByPod>,
    being_listed: ClaimsByPod,
    is_unreadable: bool,
    _watch: Task,
}

impl Pods {
    pub fn usage(&self, claim: &Key) -> Usage {
        let watched = self
            .0
            .get(&claim.namespace)
            .filter(|namespace| namespace.waiting.contains(&claim.name));
        match watched {
            Some(Namespace { is_unreadable: true, .. }) => Usage::Unreadable,
            Some(Namespace { listed: Some(pods), .. }) => {
                let in_use = pods.values().flatten().any(|name| *name == claim.name);
                if in_use { Usage::InUse } else { Usage::Free }
            }
            Some(_) | None => Usage::Unknown,
        }
    }

    pub fn watch_for(&mut self, claim: &Key, client: &Client, inbox: &mpsc::Sender<Message>) {
        let namespace = self.0.entry(claim.namespace.clone()).or_insert_with_key(|name| {
            let collection = Collection {
                resource: Resource::PODS,
                namespace: Some(name.to_string()),
                selector: Some(("fieldSelector", LIVE.into())),
            };
            let name = name.clone();
            let wrap = move |change| Message::Pods(name.clone(), change);
            Namespace {
                waiting: HashSet::new(),
                listed: None,
                being_listed: HashMap::new(),
                is_unreadable: false,
                _watch: Task::spawn(follow(client.clone(), collection, inbox.clone(), wrap)),
            }
        });
        namespace.waiting.insert(claim.name.clone());
    }

    pub fn forget(&mut self, claim: &Key) {
        let Some(namespace) = self.0.get_mut(&claim.namespace) else { return };
        namespace.waiting.remove(&claim.name);
        if namespace.waiting.is_empty() {
            self.0.remove(&claim.namespace);
        }
    }

    /// Returns the claims that the change bears on.
    pub fn apply(&mut self, name: &Name, change: Change<wire::Pod>) -> Vec<Key> {
        let Some(namespace) = self.0.get_mut(name) else { return Vec::new() };
        let affected =
            namespace.apply(change).into_iter().filter(|claim| namespace.waiting.contains(claim));
        affected.map(|claim| Key { namespace: name.clone(), name: claim }).collect()
    }
}

impl Namespace {
    fn apply(&mut self, change: Change<wire::Pod>) -> Vec<Name> {
        match change {
            Change::ListStarted => {
                self.being_listed.clear();
                return Vec::new();
            }
            Change::Listed(pod) => {
                remember(&mut self.being_listed, &pod);
                return Vec::new();
            }
            Change::Applied(pod) => return remember(self.listed.get_or_insert_default(), &pod),
            Change::Deleted(pod) => {
                return self
                    .listed
                    .as_mut()
                    .and_then(|pods| pods.remove(&uid(&pod)))
                    .unwrap_or_default();
            }
            Change::ListDone => {
                self.listed = Some(std::mem::take(&mut self.being_listed));
                self.is_unreadable = false;
            }
            // Through a mere outage, what we last saw is the best guess.
            Change::Failed(error) => {
                self.is_unreadable =
                    self.listed.is_none() || matches!(error, ApiError::Forbidden(_));
            }
            Change::Recovered => self.is_unreadable = false,
        }
        self.waiting.iter().cloned().collect()
    }
}

fn remember(pods: &mut ClaimsByPod, pod: &wire::Pod) -> Vec<Name> {
    let claims = claims_of(pod);
    if !claims.is_empty() {
        pods.insert(uid(pod), claims.clone());
    }
    claims
}

fn uid(pod: &wire::Pod) -> Uid {
    pod.meta().map_or("", |meta| &meta.uid).into()
}
