//! The event loop: it folds what arrives into the cache, and acts on each PVC's verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::cache::{Cache, Changed};
use super::inbox::{self, Inbox, Message};
use super::leadership::Leadership;
use super::metrics::Metrics;
use super::readings::Reader;
use super::rollout::{self, Pass};
use super::writes::{Outcome, Write};
use crate::cluster::client::Client;
use crate::cluster::events::Recorder;
use crate::daemon::clock::now;
use crate::daemon::health::Health;
use crate::decide::Name;
use crate::decide::autoscale::policy::Policy;
use crate::decide::autoscale::{Cause, Need, Tracker, Verdict, Volume};
use crate::decide::engine::LeaseLost;
use crate::decide::objects::claim::{Key, Uid, Version};
use crate::decide::reconcile::event::Event;
use crate::text::printable;

/// The intervals for which a PVC rests after a try at a write, as each try costs several
/// requests. Any new version of the PVC ends the rest.
const INTERVALS_OF_REST: u32 = 4;
/// Changes that come meanwhile are dealt with in one pass.
const PAUSE_AFTER_PASS: Duration = Duration::from_millis(200);
/// How long the release of the Lease may hold up the exit.
const LONGEST_EXIT: Duration = Duration::from_secs(5);

pub struct Controller {
    pub interval: Duration,
    pub dry_run: bool,
    pub cache: Cache,
    pub reader: Reader,
    pub leadership: Leadership,
    pub client: Client,
    pub inbox: Inbox,
    pub recorder: Recorder,
    pub metrics: Metrics,
    pub health: Arc<Health>,
    pub work: Work,
}

#[derive(Default)]
pub struct Work {
    /// The PVCs that have opted in.
    tracked: BTreeMap<Key, Box<Tracked>>,
    /// Namespaces with a write under way. One at a time sees what the last has left of a quota,
    /// and a webhook that hangs holds up no other namespace.
    writing: BTreeSet<Name>,
    /// PVCs that wait for their namespace's turn, and are then assessed anew.
    queued: BTreeSet<Key>,
    rollouts: rollout::Queue,
}

#[derive(Default)]
struct Tracked {
    uid: Uid,
    tracker: Tracker,
    rests_until: Option<Instant>,
}

impl Controller {
    pub async fn run(mut self, mut messages: mpsc::Receiver<Message>) -> Result<(), LeaseLost> {
        // `None` while this replica cannot act, so that a round starts as soon as it can.
        let (mut next_round, mut exit_at) = (None, None);
        loop {
            self.leadership.advance();
            if self.leadership.has_left() || exit_at.is_some_and(|at| at <= Instant::now()) {
                return Ok(());
            }
            self.metrics.active.set(self.is_active().into());
            if !self.is_active() {
                next_round = None;
            } else if next_round.is_none_or(|due| due <= Instant::now()) {
                next_round = Some(Instant::now() + self.interval);
                self.round();
            }
            self.start_passes();
            let deadlines = [next_round, exit_at, self.leadership.next_deadline()];
            let message = match deadlines.into_iter().flatten().min() {
                Some(due) => timeout_at(due, messages.recv()).await.ok().flatten(),
                None => messages.recv().await,
            };
            match message {
                Some(Message::Stop) => {
                    self.leadership.leave();
                    exit_at = Some(Instant::now() + LONGEST_EXIT);
                }
                Some(message) => self.take(message)?,
                None => {}
            }
        }
    }

    fn is_active(&self) -> bool {
        self.leadership.is_leader() && self.cache.is_current()
    }

    fn take(&mut self, message: Message) -> Result<(), LeaseLost> {
        match message {
            Message::Update(update) => {
                let changed = self.cache.apply(update, &self.health);
                self.follow(changed);
            }
            Message::Readings(readings) => {
                readings.iter().for_each(|reading| self.cache.keep(reading));
                readings.iter().for_each(|reading| self.assess(&reading.claim));
            }
            Message::Written(key, version, outcome) => self.written(&key, version, outcome),
            Message::Passed(set, memory, event) => {
                self.work.rollouts.ended(&set, memory);
                if let Some((uid, event)) = event {
                    self.record_on(&set, uid, event);
                }
            }
            Message::LeaseChanged(version) => self.leadership.changed(version),
            Message::LeaseAnswer(answer) => self.leadership.answered(answer)?,
            Message::Stop => {}
        }
        Ok(())
    }

    fn follow(&mut self, Changed { claims, used_claims, sets }: Changed) {
        let (cache, rollouts) = (&self.cache, &mut self.work.rollouts);
        for set in sets {
            if cache.has_rollout(&set) { rollouts.changed(set) } else { rollouts.forget(&set) }
        }
        claims.iter().filter_map(|it| cache.rollout_of(it)).for_each(|set| rollouts.changed(set));
        used_claims.iter().filter_map(|it| cache.rollout_of(it)).for_each(|it| rollouts.nudge(it));
        for key in &claims {
            if let Some(tracked) = self.work.tracked.get_mut(key) {
                tracked.rests_until = None;
            }
            self.assess(key);
        }
    }

    fn start_passes(&mut self) {
        while self.is_active()
            && let Some((key, memory)) = self.work.rollouts.start_next()
        {
            let (client, claims) =
                (self.client.for_namespace(&key.namespace), self.cache.claims_of(&key));
            let mut pass = Pass { client, key, claims, dry_run: self.dry_run, memory };
            inbox::spawn(&self.inbox, async move {
                let event = pass.run().await;
                tokio::time::sleep(PAUSE_AFTER_PASS).await;
                Message::Passed(pass.key, pass.memory, event)
            });
        }
    }

    /// Finds the PVCs that have opted in or out through another object, and asks for new figures.
    fn round(&mut self) {
        self.work.tracked.retain(|key, _| self.cache.claims.get(key).is_some());
        let claims: Vec<_> = self.cache.claims.iter().map(|(key, _)| key.clone()).collect();
        claims.iter().for_each(|key| self.assess(key));
        self.cache.sets_with_rollouts().for_each(|set| self.work.rollouts.nudge(set.clone()));
        let tracked = &self.work.tracked;
        self.metrics.count_volumes(tracked.values().map(|it| it.tracker.status()));
        self.reader.start(tracked.keys(), &self.cache, self.interval);
    }

    fn assess(&mut self, key: &Key) {
        if !self.is_active() {
            return;
        }
        let cache = &self.cache;
        let view = cache.claims.get(key);
        let opted_in = view.and_then(|view| Some((view, view.mode?, cache.policy(key, view)?)));
        let Some((view, mode, policy)) = opted_in else {
            self.work.tracked.remove(key);
            return;
        };
        let tracked = self.work.tracked.entry(key.clone()).or_default();
        if tracked.uid != view.claim.uid {
            **tracked = Tracked { uid: view.claim.uid.clone(), ..Tracked::default() };
        }
        let policy = match policy {
            Ok(policy) => policy,
            Err(value) => return self.report(key, &Verdict::Blocked(Cause::InvalidValue(value))),
        };
        let readings: Vec<_> = cache.users(key).iter().map(|user| &user.reading).collect();
        let volume = Volume {
            claim: &view.claim,
            policy: &policy,
            journal: view.journal.as_deref(),
            mode,
            provisioned: cache.provisioned(view),
            is_expandable: cache.is_expandable(view),
            readings: &readings,
            interval: self.interval,
        };
        match tracked.tracker.assess(&volume, now()) {
            Verdict::Grow(need) => self.grow(key, *need, policy),
            verdict => self.report(key, &verdict),
        }
        self.save_journal(key);
    }

    fn grow(&mut self, key: &Key, need: Need, policy: Policy) {
        let Some(write) = self.take_turn(key) else { return };
        let set = self.cache.claims.get(key).and_then(|view| Some(self.cache.set_of(key, view)?.0));
        let dry_run = self.dry_run;
        inbox::spawn(&self.inbox, async move {
            let outcome = match write.plan(need, &policy, set.as_ref()).await {
                Ok(growth) if dry_run => Outcome::Planned(growth),
                Ok(growth) => write.grow(growth).await,
                Err(outcome) => outcome,
            };
            Message::Written(write.key, write.version, outcome)
        });
    }

    fn save_journal(&mut self, key: &Key) {
        let journal = self.work.tracked.get(key).and_then(|it| it.tracker.unsaved_journal());
        if let Some(journal) = journal.cloned()
            && !self.dry_run
            && let Some(write) = self.take_turn(key)
        {
            inbox::spawn(&self.inbox, async move {
                let outcome = write.save(&journal).await;
                Message::Written(write.key, write.version, outcome)
            });
        }
    }

    /// `None` if the PVC may not be written now.
    fn take_turn(&mut self, key: &Key) -> Option<Write> {
        let version = self.cache.claims.get(key)?.claim.version;
        if self.work.tracked.get(key)?.rests_until.is_some_and(|end| Instant::now() < end) {
            return None;
        }
        if !self.work.writing.insert(key.namespace.clone()) {
            self.work.queued.insert(key.clone());
            return None;
        }
        Some(Write { client: self.client.for_namespace(&key.namespace), key: key.clone(), version })
    }

    fn written(&mut self, key: &Key, version: Version, outcome: Outcome) {
        if let Some(tracked) = self.work.tracked.get_mut(key) {
            if self.cache.claims.get(key).is_some_and(|view| view.claim.version == version) {
                tracked.rests_until = Some(Instant::now() + self.interval * INTERVALS_OF_REST);
            }
            let event = match outcome {
                Outcome::Grown(growth) => {
                    self.metrics.count_growth(&growth);
                    Some(tracked.tracker.report_growth(&growth.description))
                }
                Outcome::Planned(growth) => {
                    tracked.tracker.report_dry_run(&growth.description, now())
                }
                Outcome::Blocked(cause) => tracked.tracker.report(&Verdict::Blocked(cause), now()),
                Outcome::Quiet => None,
            };
            self.record(key, event);
        }
        self.work.writing.remove(&key.namespace);
        let first = Key { namespace: key.namespace.clone(), name: Name::default() };
        while !self.work.writing.contains(&key.namespace)
            && let Some(next) = self.work.queued.range(&first..).next().cloned()
            && next.namespace == key.namespace
        {
            self.work.queued.remove(&next);
            self.assess(&next);
        }
    }

    fn report(&mut self, key: &Key, verdict: &Verdict) {
        let event = self.work.tracked.get_mut(key).and_then(|it| it.tracker.report(verdict, now()));
        self.record(key, event);
    }

    fn record(&mut self, claim: &Key, event: Option<Event>) {
        if let Some((event, tracked)) = event.zip(self.work.tracked.get(claim)) {
            self.record_on(claim, tracked.uid.clone(), event);
        }
    }

    /// Puts an event in the log and on its PVC or StatefulSet.
    fn record_on(&mut self, object: &Key, uid: Uid, event: Event) {
        let (reason, text) = (event.reason.as_str(), printable(&event.message));
        if event.reason.is_warning() {
            tracing::warn!(%object, %reason, "{text}");
        } else {
            tracing::info!(%object, %reason, "{text}");
        }
        let recorded = self.recorder.record(object.clone(), uid, event);
        self.metrics.dropped_events.inc_by(recorded.is_err().into());
    }
}
