//! Prints what happens to a claim: its versions from a watch, and the mock plugin's calls.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::BoxStream;

use super::fixtures::{Claim, Fixtures};
use super::mock::{Call, Kind, Plugin};
use super::summary::{class_state, message, size_state};
use crate::decide::objects::quantity::Bytes;
use crate::text::printable;

/// The conditions whose messages tell an admin more than their reasons.
const EXPLAINING: [&str; 4] =
    ["ModifyingVolume", "ModifyVolumeError", "ControllerResizeError", "NodeResizeError"];

pub struct Timeline<'a> {
    fixtures: &'a Fixtures,
    plugin: Option<&'a Plugin>,
    name: &'a str,
    started: Instant,
    versions: BoxStream<'static, Claim>,
    latest: Claim,
    calls_shown: BTreeSet<usize>,
}

impl<'a> Timeline<'a> {
    /// Starts with the claim `name` as it is now.
    pub async fn follow(
        fixtures: &'a Fixtures,
        plugin: Option<&'a Plugin>,
        name: &'a str,
    ) -> Result<Self> {
        Self::start(fixtures, plugin, name).await.inspect(Self::introduce)
    }

    /// Like [`Self::follow`], but prints nothing yet.
    pub async fn start(
        fixtures: &'a Fixtures,
        plugin: Option<&'a Plugin>,
        name: &'a str,
    ) -> Result<Self> {
        let mut versions = fixtures.versions(name).await?;
        let latest = versions.next().await.with_context(|| format!("claim {name} is gone"))?;
        let (started, calls_shown) = (Instant::now(), BTreeSet::new());
        Ok(Self { fixtures, plugin, name, started, versions, latest, calls_shown })
    }

    pub fn introduce(&self) {
        self.note("spec", &request(&self.latest));
        self.note("status", &class_state(&self.latest));
    }

    pub fn claim(&self) -> &Claim {
        &self.latest
    }

    /// The mock plugin's calls for this claim.
    pub fn calls(&self) -> Vec<Call> {
        let calls = self.plugin.map(Plugin::calls).unwrap_or_default();
        calls.into_iter().filter(|call| call.volume_id == self.name).collect()
    }

    pub fn note(&self, source: &str, text: &str) {
        say!("  {:5.1}s  {source:<7} {}", self.started.elapsed().as_secs_f32(), printable(text));
    }

    /// Waits for the next thing to happen, and prints it.
    pub async fn advance(&mut self) -> Result<()> {
        let mut changes = self.plugin.map(Plugin::changes);
        if self.show_calls() {
            return Ok(());
        }
        let plugin_changed = async { changes.as_mut()?.changed().await.ok() };
        tokio::select! {
            biased;
            version = self.versions.next() => match version {
                Some(claim) => self.show_claim(claim),
                None => self.versions = self.fixtures.versions(self.name).await?,
            },
            Some(()) = plugin_changed => {}
        }
        Ok(())
    }

    /// Prints all that happens until `happened` holds.
    pub async fn until(
        &mut self,
        limit: Duration,
        what: &str,
        happened: impl Fn(&Timeline) -> bool,
    ) -> Result<()> {
        let follow = async {
            while !happened(self) {
                self.advance().await?;
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(limit, follow).await.ok();
        outcome.with_context(|| format!("waited {limit:?} in vain for {what}"))?
    }

    fn show_claim(&mut self, claim: Claim) {
        // An answer comes before the status that records it.
        self.show_calls();
        let changed = |view: &dyn Fn(&Claim) -> String| {
            Some(view(&claim)).filter(|now| *now != view(&self.latest) && !now.is_empty())
        };
        changed(&request).inspect(|text| self.note("spec", text));
        changed(&class_state).inspect(|text| self.note("status", text));
        changed(&size_state).inspect(|text| self.note("size", text));
        for kind in EXPLAINING {
            let text = changed(&|claim| message(claim, kind).unwrap_or_default());
            text.inspect(|text| say!("{:20}{kind}: {}", "", printable(text)));
        }
        self.latest = claim;
    }

    /// Prints the calls that have newly ended, and tells whether there were any.
    fn show_calls(&mut self) -> bool {
        let shown = self.calls_shown.len();
        for call in self.calls() {
            let outcome = match call.code() {
                _ if call.caller_gone => "no answer in time".into(),
                Some(code) => code.to_string(),
                None if call.ended.is_some() => "connection dropped".into(),
                None => continue,
            };
            if self.calls_shown.insert(call.sequence) {
                self.note("driver", &format!("{} -> {outcome}", question(&call)));
            }
        }
        self.calls_shown.len() > shown
    }
}

fn question(call: &Call) -> String {
    match call.kind {
        Kind::Expand => format!("ControllerExpandVolume {}", Bytes::from_wire(call.required_bytes)),
        Kind::Modify => {
            let pairs = call.parameters.iter().map(|(key, value)| format!(" {key}={value}"));
            format!("ControllerModifyVolume{}", pairs.collect::<String>())
        }
    }
}

fn request(claim: &Claim) -> String {
    let spec = claim.spec.clone().unwrap_or_default();
    let class = spec.volume_attributes_class_name.filter(|name| !name.is_empty());
    let size = spec.resources.and_then(|resources| resources.requests?.remove("storage"));
    format!("class={} size={}", class.as_deref().unwrap_or("-"), size.unwrap_or_default().0)
}
