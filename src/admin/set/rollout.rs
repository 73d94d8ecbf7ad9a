//! Starts claims while there is room and no trouble, and follows them to the end.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::Args;
use super::member::{Member, Outcome};
use crate::admin::console::{Console, span};
use crate::admin::record::Record;
use crate::admin::session::{Session, bear_with};
use crate::cluster::error::ApiError;
use crate::cluster::request::Resource;
use crate::cluster::views::Viewer;
use crate::cluster::watch::Change;
use crate::decide::Name;
use crate::decide::objects::claim::Key;

const DEFAULT_IN_FLIGHT: usize = 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

struct Rollout<'a> {
    /// In the order of their keys.
    fleet: &'a mut [Member],
    class: &'a Name,
    max_in_flight: usize,
    max_failures: usize,
    session: &'a Session,
    console: &'a Console,
}

/// Whatever ends it, `fleet` says how far each claim has come.
pub async fn run(
    fleet: &mut [Member],
    class: &Name,
    args: &Args,
    session: &Session,
    console: &Console,
) -> Result<()> {
    let usual = if args.waits() { DEFAULT_IN_FLIGHT } else { usize::MAX };
    let max_in_flight = args.max_in_flight.map_or(usual, usize::from);
    let max_failures = args.max_failures.get();
    let mut rollout = Rollout { fleet, class, max_in_flight, max_failures, session, console };
    let patience = args.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let work = async { if args.waits() { rollout.follow().await } else { rollout.start().await } };
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => console.line("Interrupted."),
        () = tokio::time::sleep(patience), if args.waits() => {
            console.line(&format!("Stopped waiting after {}.", span(patience)));
        }
        ended = work => return ended,
    }
    Ok(())
}

impl Rollout<'_> {
    async fn follow(&mut self) -> Result<()> {
        // Not by selector: a claim whose labels change is still one of the fleet.
        let mut changes = self.session.watch(self.session.every(Resource::CLAIMS)).await?;
        for index in 0..self.fleet.len() {
            if self.fleet[index].outcome.is_in_flight() {
                self.report(index);
            }
        }
        let (mut viewer, mut listed) = (Viewer::default(), HashSet::new());
        self.start().await?;
        while self.count(|member| member.outcome.is_in_flight()) > 0 {
            let mut batch = Vec::new();
            // All that is known of failures is taken in before the next claim starts.
            changes.recv_many(&mut batch, changes.max_capacity()).await;
            anyhow::ensure!(!batch.is_empty(), "the watch has ended");
            for change in batch {
                match change {
                    Change::ListStarted => listed.clear(),
                    Change::Listed(claim) | Change::Applied(claim) => {
                        let Some(record) = Record::new(&mut viewer, *claim) else { continue };
                        listed.extend(self.observe(&record.key.clone(), Some(record)));
                    }
                    Change::Deleted(claim) => {
                        let Some(record) = Record::new(&mut viewer, *claim) else { continue };
                        self.deleted(&record);
                    }
                    Change::ListDone => self.look_up_missing(&listed).await?,
                    Change::Failed(error) => bear_with(error, self.console)?,
                    Change::Recovered => {}
                }
            }
            self.start().await?;
        }
        Ok(())
    }

    /// A claim that is being retried counts as a failure until it arrives.
    async fn start(&mut self) -> Result<()> {
        while self.count(|it| it.outcome.is_in_flight()) < self.max_in_flight
            && self.count(|it| it.is_in_trouble() && !it.was_in_trouble) < self.max_failures
            && let Some(index) = self.fleet.iter().position(|it| it.outcome == Outcome::NotStarted)
        {
            let member = &mut self.fleet[index];
            let key = member.record.key.clone();
            let patch = json!({
                "metadata": {"uid": member.record.claim.uid.to_string()},
                "spec": {"volumeAttributesClassName": &**self.class},
            });
            match self.session.patch(Resource::CLAIMS, &key, &patch).await {
                Ok(stored) => member.started(stored, self.class),
                Err(ApiError::Status { code, message }) if code.is_client_error() => {
                    member.fail(message);
                }
                Err(error) => return Err(error).context(format!("cannot change claim {key}")),
            }
            self.report(index);
        }
        Ok(())
    }

    /// The list may be older than a claim that it lacks, so only a read can tell that one is gone.
    async fn look_up_missing(&mut self, listed: &HashSet<usize>) -> Result<()> {
        for index in (0..self.fleet.len()).filter(|index| !listed.contains(index)) {
            let key = self.fleet[index].record.key.clone();
            let found = self.session.find_claim(&key).await;
            self.observe(&key, found.with_context(|| format!("cannot read claim {key}"))?);
        }
        Ok(())
    }

    fn deleted(&mut self, last: &Record) {
        let index = self.find(&last.key);
        if index.is_some_and(|index| self.fleet[index].record.claim.uid == last.claim.uid) {
            self.observe(&last.key, None);
        }
    }

    /// Returns the claim's place in the fleet, if it has one.
    fn observe(&mut self, key: &Key, seen: Option<Record>) -> Option<usize> {
        let index = self.find(key)?;
        let member = &mut self.fleet[index];
        let before = (member.outcome, member.cause.clone());
        member.observe(seen, self.class);
        if before != (member.outcome, member.cause.clone()) {
            self.report(index);
        }
        Some(index)
    }

    fn find(&self, key: &Key) -> Option<usize> {
        self.fleet.binary_search_by(|member| member.record.key.cmp(key)).ok()
    }

    fn count(&self, wanted: impl Fn(&Member) -> bool) -> usize {
        self.fleet.iter().filter(|member| wanted(member)).count()
    }

    fn report(&self, index: usize) {
        let member = &self.fleet[index];
        let (arrived, total) = (self.count(|it| it.outcome == Outcome::Arrived), self.fleet.len());
        self.console.styled(member.outcome.style(), &format!("[{arrived}/{total}] {member}"));
    }
}
