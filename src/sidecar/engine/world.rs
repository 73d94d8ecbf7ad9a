//! What the engine knows of the cluster and the driver.

use std::collections::HashMap;

use super::classes::ClassCache;
use super::pods::Pods;
use crate::cluster::index::Index;
use crate::decide::Name;
use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::Key;
use crate::decide::reconcile::situation::{Config, Readiness, Situation};
use crate::sidecar::clock::Clock;

pub struct World {
    pub index: Index,
    pub classes: ClassCache,
    pub pods: Pods,
    pub config: Config,
    pub readiness: Readiness,
    pub clock: Clock,
    /// By volume handle, not by claim: a call outlives a claim that is deleted and made again.
    calls: HashMap<Name, CallsInFlight>,
}

#[derive(Default)]
struct CallsInFlight {
    kinds: PerKind<bool>,
    waiting: Vec<Key>,
}

impl World {
    pub fn new(config: &Config, driver: &Name) -> Self {
        Self {
            index: Index::new(driver.clone()),
            classes: ClassCache::default(),
            pods: Pods::default(),
            config: Config { driver: driver.clone(), ..config.clone() },
            readiness: Readiness::DriverAway,
            clock: Clock::start(),
            calls: HashMap::new(),
        }
    }

    /// `None` unless the claim is bound to a volume of our driver.
    pub fn situation<'a>(&'a self, key: &'a Key) -> Option<Situation<'a>> {
        let (claim, volume) = self.index.bound(key)?;
        Some(Situation {
            key,
            claim,
            volume,
            classes: self.classes.listed(),
            usage: self.pods.usage(key),
            calls: self.calls.get(&volume.handle).map(|calls| calls.kinds).unwrap_or_default(),
            readiness: self.readiness,
            config: &self.config,
            now: self.clock.now(),
        })
    }

    pub fn has_calls_in_flight(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn call_started(&mut self, handle: Name, kind: Kind) {
        self.calls.entry(handle).or_default().kinds[kind] = true;
    }

    /// Has the claim woken when a call on this volume ends.
    pub fn wait_for_call(&mut self, handle: &Name, key: &Key) {
        if let Some(calls) = self.calls.get_mut(handle).filter(|calls| !calls.waiting.contains(key))
        {
            calls.waiting.push(key.clone());
        }
    }

    /// Returns the claims that were waiting.
    pub fn call_ended(&mut self, handle: &Name, kind: Kind) -> Vec<Key> {
        let Some(calls) = self.calls.get_mut(handle) else { return Vec::new() };
        calls.kinds[kind] = false;
        let waiting = std::mem::take(&mut calls.waiting);
        if !calls.kinds[kind.other()] {
            self.calls.remove(handle);
        }
        waiting
    }
}
