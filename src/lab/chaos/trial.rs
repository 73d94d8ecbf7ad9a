//! The course of a run: faults, recovery, quiet, and a restore of etcd.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;

use super::args::Args;
use super::faults::{self, Saboteur};
use super::fleet::{Fault, Fleet};
use super::history::History;
use super::judge::unfinished;
use super::record::Record;
use super::users::{CLASSES, Users};
use super::violation::{Promise, Violation};
use crate::decide::reconcile::config::Quota;
use crate::lab::fixtures::{Fixtures, NewClaim};
use crate::lab::mock::{Plugin, Script};
use crate::lab::plane::Plane;
use crate::lab::wait::{WAIT_LIMIT, poll};

/// A claim that is not judged. A change to it shows that a leader works, and the watch is current.
const CANARY: &str = "canary";
/// No retry waits longer than this, so a silence of this length shows that the work has ended.
const STILLNESS: Duration = Duration::from_secs(2);
/// A restarting API server writes fewer, so the replicas are left with versions from the future.
const REVISIONS_LOST: u32 = 300;

pub struct Trial<'a, 'b> {
    pub args: &'a Args,
    pub fixtures: &'a Fixtures,
    pub plugin: &'a Plugin,
    pub record: &'a Record,
    pub fleet: &'a RefCell<Fleet<'b>>,
    pub users: Users<'a>,
    pub driver_started: Duration,
}

pub async fn tend(fleet: &RefCell<Fleet<'_>>) -> Result<Infallible> {
    loop {
        fleet.borrow_mut().tend()?;
        sleep(Duration::from_millis(50)).await;
    }
}

impl Trial<'_, '_> {
    pub async fn run(&mut self, dice: Rng) -> Result<(History, BTreeMap<Fault, usize>)> {
        self.fixtures.bind(&NewClaim::named(CANARY)).await?;
        self.until_a_leader_works(CLASSES[0]).await?;
        let faults = self.storm(dice).await?;

        notice!("The faults have stopped; waiting for every claim to converge");
        self.plugin.set_script(Script::default());
        let mut quiet_from = None;
        // Only claims that were answered UNIMPLEMENTED may wait for the driver's restart.
        if self.converges().await {
            self.driver_started = self.record.now();
            self.plugin.restart().await?;
            if self.converges().await {
                quiet_from = Some(self.record.now());
                self.provoke().await?;
            }
        }
        if quiet_from.is_none() {
            // The replicas are still at work, and the history must not end between a write and its call.
            self.fleet.borrow_mut().disband();
        }
        self.catch_up().await?;
        Ok((History { quiet_from, ..self.history() }, faults))
    }

    /// Turns the cluster back under the running replicas, and then asks them for a change.
    pub async fn restore_etcd(&self, plane: &Plane) -> Result<Option<Violation>> {
        notice!("Restoring etcd from a backup");
        let backup = plane.back_up().await?;
        for revision in 0..REVISIONS_LOST {
            let label = json!({"metadata": {"labels": {"lost": revision.to_string()}}});
            self.fixtures.patch(CANARY, label).await?;
        }
        plane.restore(&backup).await?;
        self.fixtures.set_class(CANARY, Some(CLASSES[0])).await?;
        let is_served = || async {
            let status = self.fixtures.claims().get(CANARY).await.ok()?.status?;
            status.current_volume_attributes_class_name.filter(|class| class == CLASSES[0])
        };
        Ok(poll(is_served).await.is_none().then(|| Violation {
            promise: Promise::Convergence,
            subject: CANARY.into(),
            what: "a change of class was not carried out after etcd was restored".into(),
            history: Vec::new(),
        }))
    }

    async fn storm(&mut self, mut dice: Rng) -> Result<BTreeMap<Fault, usize>> {
        let Args { duration, edits_per_second, fault_interval, .. } = *self.args;
        notice!("Editing claims and injecting faults for {} s", duration.as_secs_f64());
        self.plugin.set_script(faults::script(dice.u64(..))?);
        let end = Instant::now() + duration;
        let admin = &self.fixtures.client;
        let saboteur = Saboteur { fleet: self.fleet, plugin: self.plugin, admin, dice };
        let (faults, ()) = tokio::try_join!(
            saboteur.strike_for(duration, fault_interval),
            self.users.edit_until(end, edits_per_second),
        )?;
        Ok(faults)
    }

    /// Gives up once no further claim has finished for [`WAIT_LIMIT`].
    async fn converges(&self) -> bool {
        let (mut fewest, mut since) = (usize::MAX, Instant::now());
        while since.elapsed() < WAIT_LIMIT {
            let history = self.history();
            let left = history.stories.iter().filter_map(|it| unfinished(&history, it)).count();
            let is_whole = self.fleet.borrow().healthy().len() == self.args.replicas as usize;
            if left == 0 && is_whole && self.record.silence() > STILLNESS {
                return true;
            }
            if left < fewest {
                (fewest, since) = (left, Instant::now());
            }
            sleep(Duration::from_millis(500)).await;
        }
        // Claims that look finished but never fall silent are for the quiet phase to catch.
        fewest == 0
    }

    /// Does what must not cause any work: it labels claims, and replaces every replica.
    async fn provoke(&mut self) -> Result<()> {
        self.users.label_some().await?;
        let old = self.fleet.borrow().running();
        for &process in &old {
            self.fleet.borrow_mut().strike(process, Fault::Terminate, Duration::ZERO);
        }
        let are_gone = || async {
            self.fleet.borrow().running().iter().all(|it| !old.contains(it)).then_some(())
        };
        poll(are_gone).await.ok_or_else(|| self.fleet.borrow().failure("ignores SIGTERM"))?;
        self.until_a_leader_works(CLASSES[1]).await?;
        self.users.label_some().await?;
        sleep(STILLNESS).await;
        Ok(())
    }

    async fn until_a_leader_works(&self, class: &str) -> Result<()> {
        let uid = self.fixtures.set_class(CANARY, Some(class)).await?.metadata.uid;
        let uid = uid.unwrap_or_default().as_str().into();
        let outcome = poll(|| async {
            let has_arrived = self.record.latest(&uid)?.current.as_deref() == Some(class);
            let never_ran =
                self.plugin.with_calls(<[_]>::is_empty) && !self.fleet.borrow().crashes.is_empty();
            (has_arrived || never_ran).then_some(has_arrived)
        });
        match outcome.await {
            Some(true) => Ok(()),
            _ => Err(self.fleet.borrow().failure("did not carry out a simple change")),
        }
    }

    async fn catch_up(&self) -> Result<()> {
        let uid = self.fixtures.set_class(CANARY, Some(CLASSES[2])).await?.metadata.uid;
        let uid = uid.unwrap_or_default().as_str().into();
        let is_seen = || async { self.record.latest(&uid)?.spec.filter(|it| &**it == CLASSES[2]) };
        anyhow::ensure!(poll(is_seen).await.is_some(), "our own watch of claims has stalled");
        Ok(())
    }

    fn history(&self) -> History {
        History {
            stories: self.record.stories(self.plugin),
            quota: if self.args.strict_quota { Quota::Strict } else { Quota::default() },
            freezes: self.fleet.borrow().freezes.clone(),
            missing_class: self.users.missing_class().into(),
            driver_started: self.driver_started,
            quiet_from: None,
        }
    }
}
