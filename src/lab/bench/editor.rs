//! Changes claims' classes, and sees when each change has settled.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::time::timeout_at;

use super::fill::{FAILING, GOLD, SILVER, claim_key};
use crate::cluster::client::Client;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::decide::objects::claim::{Key, Modification};
use crate::lab::load::observer::Observer;
use crate::lab::wait::WAIT_LIMIT;

const EDITS_IN_FLIGHT: usize = 10;

#[derive(Clone, Copy)]
pub struct Edit {
    pub number: u32,
    pub class: &'static str,
}

pub struct Editor {
    client: Client,
    observer: Observer,
    claims: u32,
    last_taken: u32,
    golden: HashSet<u32>,
    unsettled: HashMap<Key, &'static str>,
}

impl Editor {
    pub async fn start(client: &Client, claims: u32) -> Result<Self> {
        let (client, observer) = (client.clone(), Observer::start(client).await?);
        let (golden, unsettled) = Default::default();
        Ok(Self { client, observer, claims, last_taken: 0, golden, unsettled })
    }

    /// Until [`Self::watch_anew`], so that no list of ours can pass for a sidecar's.
    pub fn stop_watching(&mut self) {
        self.observer.stop();
    }

    pub async fn watch_anew(&mut self) -> Result<()> {
        self.observer = Observer::start(&self.client).await?;
        Ok(())
    }

    /// The claims that have gone longest without an edit.
    pub fn take(&mut self, count: u32) -> Vec<u32> {
        let mut next = || {
            self.last_taken = (self.last_taken + 1) % self.claims;
            self.last_taken
        };
        (0..count).map(|_| next()).collect()
    }

    /// Asks for the working class that each claim does not have.
    pub async fn change(&mut self, numbers: &[u32]) -> Result<()> {
        self.edits(numbers).try_for_each(async |_| Ok(())).await
    }

    /// Like [`Self::change`], and yields each edit once it is stored.
    pub fn edits(&mut self, numbers: &[u32]) -> impl Stream<Item = Result<Edit>> + use<> {
        let mut edits = Vec::new();
        for &number in numbers {
            let was_golden = self.golden.remove(&number);
            self.golden.extend((!was_golden).then_some(number));
            let class = if was_golden { SILVER } else { GOLD };
            self.unsettled.insert(claim_key(number), class);
            edits.push(Edit { number, class });
        }
        send(self.client.clone(), edits)
    }

    pub async fn make_fail(&self, numbers: &[u32]) -> Result<()> {
        let edits = numbers.iter().map(|&number| Edit { number, class: FAILING }).collect();
        send(self.client.clone(), edits).try_for_each(async |_| Ok(())).await
    }

    /// When the next change was seen to settle. `None` if none is left, or none did by `deadline`.
    pub async fn next_settled(&mut self, deadline: Instant) -> Result<Option<Instant>> {
        while !self.unsettled.is_empty() {
            let Ok(seen) = timeout_at(deadline.into(), self.observer.next()).await else { break };
            let seen = seen?;
            let wanted = self.unsettled.get(&seen.key).copied();
            let has_arrived = wanted.is_some() && seen.claim.current.as_deref() == wanted;
            if has_arrived && seen.claim.modification == Modification::Settled {
                self.unsettled.remove(&seen.key);
                return Ok(Some(seen.at));
            }
        }
        Ok(None)
    }

    /// When the last change was seen to settle.
    pub async fn all_settled(&mut self) -> Result<Instant> {
        let mut last = Instant::now();
        while !self.is_done() {
            last = self.next_settled(Instant::now() + WAIT_LIMIT).await?.with_context(|| {
                format!("none of {} changes settled within {WAIT_LIMIT:?}", self.unsettled.len())
            })?;
        }
        Ok(last)
    }

    /// When each of the next `count` changes was seen to settle, of those that did by `deadline`.
    pub async fn settled_until(&mut self, count: usize, deadline: Instant) -> Result<Vec<Instant>> {
        let mut times = Vec::new();
        while times.len() < count
            && let Some(at) = self.next_settled(deadline).await?.filter(|at| *at <= deadline)
        {
            times.push(at);
        }
        Ok(times)
    }

    pub fn is_done(&self) -> bool {
        self.unsettled.is_empty()
    }
}

fn send(client: Client, edits: Vec<Edit>) -> impl Stream<Item = Result<Edit>> {
    let patch = move |edit: Edit| {
        let (client, key) = (client.clone(), claim_key(edit.number));
        let request = ApiRequest::on(Verb::Patch, Resource::CLAIMS, &key)
            .json(&json!({"spec": {"volumeAttributesClassName": edit.class}}));
        async move {
            client.bytes(&request).await.with_context(|| format!("cannot edit claim {key}"))?;
            Ok(edit)
        }
    };
    stream::iter(edits).map(patch).buffer_unordered(EDITS_IN_FLIGHT)
}
