//! When one change of one claim is tried next.
//!
//! [`Waits`] owns every wait that has to be remembered: failures start them, and a [`Trigger`] or
//! the time ends them. The other kinds of [`Wait`] are found afresh in each plan.

use std::time::Duration;

use super::diagnosis::{Attempt, Diagnosis};
use super::error_rules::{LONGEST_COOLDOWN, Meaning};
use super::goal::Goal;
use super::observed::{Observed, Usage};
use super::wait::{Trigger, Wait};
use crate::decide::backoff::Backoff;
use crate::decide::call::{Code, FailureKind, Kind};
use crate::decide::objects::condition::{Cause, ConditionType};
use crate::decide::time::{Stamp, Time};

/// A shorter cooldown is not worth a write. At worst, a new leader calls once too early.
const STORED_COOLDOWN: Duration = Duration::from_secs(10);
/// The least wait, however soon a driver asks to be called again.
const SHORTEST_COOLDOWN: Backoff =
    Backoff { start: Duration::from_millis(100), max: Duration::from_secs(5) };
/// The waits for a volume that is busy with another change. Even the first is stored on the claim.
const WHILE_BUSY: Backoff = Backoff { start: STORED_COOLDOWN, max: Duration::from_mins(10) };
/// An old cache causes one conflict, and bad luck a second. More mean that another writer is busy.
const QUICK_CONFLICTS: u32 = 2;
/// No change needs this many writes between two calls, unless another writer keeps undoing them.
const QUICK_WRITES: u32 = 8;
/// If a webhook drops our changes, the claim's version never moves. After this many tries we take it
/// that an earlier leader's last write is no longer on its way, and go on.
const FENCE_TRIES: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waits {
    /// The goal whose calls the waits and the counts belong to.
    goal: Option<Goal>,
    /// The spec as last seen, to notice an edit.
    asked: Option<Goal>,
    /// A digest of what the driver's answer may depend on, besides the goal.
    circumstances: Option<u64>,
    /// The wait that the last failed call or unreadable secret started. Its time may have passed.
    after_failure: Option<Wait>,
    /// The end of a cooldown, if it is to be stored on the claim.
    next_try: Option<Stamp>,
    secret_error: Option<Cause>,
    /// When an infeasible goal is tried again. `None` if only the claim's conditions can tell.
    refusal: Option<Time>,
    pods: PodWatch,
    /// How often the backoff has doubled.
    failures: u32,
    is_retry: bool,
    /// How often a cooldown of unknown length has doubled.
    cooldowns: u32,
    /// A retry has been requested. One that comes during a call skips the wait after that call.
    is_retry_pending: bool,
    api: Requests,
}

/// Whether the claim's pods are watched after the last answer, and whether one has been seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum PodWatch {
    #[default]
    Off,
    NoPodSeen,
    PodSeen,
}

/// Counts requests to the API server, so that no webhook or other writer can cause a tight loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Requests {
    not_before: Option<Time>,
    /// Only a stored answer resets this count, as any other write may be part of a loop.
    failures: u32,
    conflicts: u32,
    /// The writes since the last call or edit.
    writes: u32,
}

/// What the claim is waiting for.
impl Waits {
    /// The wait that the last failure started, while it lasts.
    pub fn after_failure(&self, now: Time) -> Option<Wait> {
        self.after_failure.filter(|wait| wait.due().is_none_or(|due| due > now))
    }

    /// What is left of the wait after a refusal. If another process heard the refusal, the wait
    /// runs from the latest of the conditions `since`.
    pub fn after_refusal(&mut self, since: &[ConditionType], at: &Observed) -> Option<Wait> {
        let (now, interval) = (at.now, at.config.backoff.max);
        let due = *self.refusal.get_or_insert_with(|| {
            let conditions = since.iter().filter_map(|&kind| at.claim.conditions.get(kind));
            let refusals = conditions.filter(|condition| !condition.reason.is_block());
            let Some(failed) = refusals.filter_map(|it| it.probed.or(it.changed)).max() else {
                return now.steady;
            };
            // Stamps are whole seconds; rounding down keeps the retry from coming early.
            let passed = now.wall.since(failed).saturating_sub(Duration::from_secs(1));
            now.steady + interval.saturating_sub(passed)
        });
        (due > now.steady).then_some(Wait::Refusal(due))
    }

    pub fn remembers_refusal(&self) -> bool {
        self.refusal.is_some()
    }

    /// Follows the claim's pods after an answer that may mean that the volume is in use.
    pub fn for_pods(&mut self, at: &Observed) -> Option<Wait> {
        match (self.pods, at.usage) {
            (PodWatch::Off, _) => return None,
            (_, Usage::InUse) => self.pods = PodWatch::PodSeen,
            (PodWatch::PodSeen, Usage::Free) => {
                self.end(Trigger::PodsGone, at.now.steady);
                // The volume may take a moment to detach, so the backoff starts short again.
                self.reset_counts();
                self.pods = PodWatch::NoPodSeen;
            }
            (_, Usage::Free | Usage::Unknown | Usage::Unreadable) => {}
        }
        // Other drivers use the same code for causes that pass while the pod runs.
        let may_be_in_use = matches!(at.usage, Usage::InUse | Usage::Unknown);
        (may_be_in_use && at.config.capabilities.offline_only).then_some(Wait::Pods)
    }

    pub fn needs_pods(&self) -> bool {
        self.pods != PodWatch::Off
    }

    pub fn for_api_server(&self, now: Time) -> Option<Wait> {
        self.api.not_before.filter(|&due| due > now).map(Wait::ApiServer)
    }

    pub fn next_try(&self) -> Option<Stamp> {
        self.next_try
    }

    pub fn secret_error(&self) -> Option<&Cause> {
        self.secret_error.as_ref()
    }

    /// Whether the next call counts as a retry.
    pub fn is_retry(&self) -> bool {
        self.is_retry
    }

    pub fn has_failed_requests(&self) -> bool {
        self.api.failures > 0
    }

    pub fn has_outlasted_late_writes(&self) -> bool {
        self.api.failures >= FENCE_TRIES
    }
}

/// What ends a wait.
impl Waits {
    pub fn end(&mut self, trigger: Trigger, now: Time) {
        self.end_before_call(trigger, now);
        self.api.not_before.take_if(|due| Wait::ApiServer(*due).is_ended_by(trigger));
    }

    fn end_before_call(&mut self, trigger: Trigger, now: Time) {
        if self.after_failure.is_some_and(|wait| wait.is_ended_by(trigger)) {
            self.start(None);
        }
        if Wait::Refusal(now).is_ended_by(trigger) {
            self.refusal = Some(now);
        }
        if Wait::Pods.is_ended_by(trigger) {
            self.pods = PodWatch::Off;
        }
    }

    /// Ends the wait for the API server now, and the other waits once there is a call to make.
    pub fn request_retry(&mut self) {
        (self.is_retry_pending, self.api) = (true, Requests::default());
    }

    /// Notes what is asked for and aimed at now, and ends the waits that no longer apply.
    pub fn aim_at(&mut self, aim: &Aim, at: &Observed) {
        let now = at.now.steady;
        if self.goal.as_ref() != Some(&aim.goal) {
            let is_first_look = self.goal.replace(aim.goal.clone()).is_none();
            self.end(Trigger::NewGoal, now);
            self.reset_counts();
            (self.refusal, self.circumstances) = (None, None);
            if is_first_look && aim.is_recorded {
                self.resume_cooldown(aim.goal.kind(), at);
            }
        } else if self.asked != aim.asked && !aim.is_pinned {
            self.end(Trigger::SpecEdited, now);
            self.reset_counts();
        }
        if self.asked != aim.asked {
            (self.asked, self.api.writes) = (aim.asked.clone(), 0);
        }
        if std::mem::take(&mut self.is_retry_pending) {
            self.end_before_call(Trigger::RetryRequested, now);
            self.is_retry = false;
        }
    }

    /// Notes a digest of what the driver's answer may depend on. A failure must not change it, or
    /// the claim would be retried in a loop.
    pub fn note_circumstances(&mut self, digest: u64, has_stopped: bool, now: Time) {
        if self.circumstances.replace(digest).is_some_and(|before| before != digest) {
            self.end(Trigger::VolumeChanged { has_stopped }, now);
        }
    }

    pub fn call_started(&mut self) {
        self.start(None);
        (self.refusal, self.pods, self.api.writes) = (None, PodWatch::Off, 0);
    }

    /// A driver that grows volumes only on the node gets no call, so the node is asked instead.
    pub fn node_asked(&mut self) {
        self.refusal = None;
    }

    pub fn call_succeeded(&mut self) {
        self.start(None);
        self.reset_counts();
    }

    pub fn answer_stored(&mut self) {
        self.api = Requests::default();
    }

    /// A copy that keeps only the waits for the API server.
    pub fn without_calls(&self) -> Self {
        Self { api: self.api, ..Self::default() }
    }

    fn reset_counts(&mut self) {
        (self.failures, self.cooldowns, self.is_retry) = (0, 0, false);
    }
}

/// What a state machine wants its next call to achieve.
pub struct Aim {
    pub goal: Goal,
    /// What the spec asks for, which may be queued behind the goal.
    pub asked: Option<Goal>,
    pub is_pinned: bool,
    /// Whether the claim names this goal as the one last tried.
    pub is_recorded: bool,
}

/// What starts a wait.
impl Waits {
    /// What a sidecar remembers while it waits to repeat `goal`, for the cause that the claim shows.
    pub fn recalled(
        goal: Option<Goal>,
        asked: Option<Goal>,
        wait: Option<(Wait, Option<Cause>)>,
        backoff_end: Time,
    ) -> Self {
        let mut waits = Self { goal, asked, ..Self::default() };
        match wait {
            Some((Wait::Pods, _)) => {
                (waits.after_failure, waits.pods) =
                    (Some(Wait::Backoff(backoff_end)), PodWatch::NoPodSeen)
            }
            Some((wait @ Wait::Secret(_), cause)) => {
                (waits.after_failure, waits.secret_error) = (Some(wait), cause)
            }
            other => waits.after_failure = other.map(|(wait, _)| wait),
        }
        waits
    }

    fn start(&mut self, wait: Option<Wait>) {
        (self.after_failure, self.next_try, self.secret_error) = (wait, None, None);
    }

    fn back_off(&mut self, at: &Observed) -> Time {
        at.now.steady + at.config.backoff.after_failure(&mut self.failures, &at.claim.uid)
    }

    fn resume_cooldown(&mut self, kind: Kind, at: &Observed) {
        let Some(next_try) = at.claim.cooldown(kind) else { return };
        let left = next_try.since(at.now.wall).min(LONGEST_COOLDOWN);
        self.start(Some(Wait::Cooldown(at.now.steady + left)));
        (self.next_try, self.refusal) = (Some(next_try), Some(at.now.steady));
    }

    pub fn call_failed(
        &mut self,
        kind: Kind,
        diagnosis: &Diagnosis,
        attempt: Attempt,
        at: &Observed,
    ) {
        self.is_retry = true;
        let (now, uid, backoff) = (at.now, &at.claim.uid, at.config.backoff);
        let is_infeasible = diagnosis.kind == FailureKind::Infeasible;
        let cooldown = self.cooldown(diagnosis, at);
        if diagnosis.is(Code::Unimplemented) {
            self.start(Some(Wait::Unimplemented));
        } else if let Some(wait) = cooldown {
            let wait = wait.max(SHORTEST_COOLDOWN.after_failure(&mut self.failures, uid));
            self.start(Some(Wait::Cooldown(now.steady + wait)));
            // Stamps are whole seconds; rounding up keeps the next leader from calling early.
            let end = now.wall + wait + Duration::from_secs(1);
            // On an infeasible claim, the stored time is also what shows that the refusal passes.
            self.next_try = (wait >= STORED_COOLDOWN || is_infeasible).then_some(end);
        } else if is_infeasible {
            self.start(None);
        } else {
            let wait = match attempt {
                Attempt::Ordinary => backoff.after_failure(&mut self.failures, uid),
                // The pacer holds the claim back, and lets it go as soon as the backend allows.
                Attempt::Probe => backoff.after_failure(&mut 0, uid),
                Attempt::InCrowd { failing_for } => {
                    backoff.scattered(&mut self.failures, uid, failing_for)
                }
            };
            self.start(Some(Wait::Backoff(now.steady + wait)));
        }
        if is_infeasible {
            self.refusal =
                Some(if cooldown.is_some() { now.steady } else { now.steady + backoff.max });
        }
        // A volume that is not ready is never held for its pods, but may be ready once they go.
        let is_not_ready =
            diagnosis.meaning == Some(Meaning::NotReady) && !at.config.capabilities.offline_only;
        let may_depend_on_pods = diagnosis.is(Code::FailedPrecondition) || is_not_ready;
        if kind == Kind::Expand && may_depend_on_pods && at.config.handle_in_use_error {
            self.pods = PodWatch::NoPodSeen;
        }
    }

    /// How long the backend is expected to turn this call away, if that is known.
    fn cooldown(&mut self, diagnosis: &Diagnosis, at: &Observed) -> Option<Duration> {
        let (uid, backoff) = (&at.claim.uid, at.config.backoff);
        let is_infeasible = diagnosis.kind == FailureKind::Infeasible;
        match (diagnosis.wait, diagnosis.meaning) {
            // RetryInfo alone never shortens the wait after a refusal.
            (Some(wait), _) if is_infeasible && !diagnosis.is_turned_away() => {
                (wait > backoff.max).then_some(wait)
            }
            (Some(wait), _) => Some(wait),
            (None, Some(Meaning::Busy)) => Some(WHILE_BUSY.after_failure(&mut self.cooldowns, uid)),
            (None, Some(Meaning::Throttled | Meaning::NotReady)) if is_infeasible => {
                Some(backoff.after_failure(&mut self.cooldowns, uid))
            }
            (None, _) => None,
        }
    }

    /// The driver gave less than was asked for. The rest is asked for again, but not in a tight loop.
    pub fn call_fell_short(&mut self, at: &Observed) {
        let due = self.back_off(at);
        self.start(Some(Wait::Backoff(due)));
        self.is_retry = true;
    }

    pub fn secret_failed(&mut self, cause: Cause, at: &Observed) {
        let due = self.back_off(at);
        self.start(Some(Wait::Secret(due)));
        self.secret_error = Some(cause);
    }

    /// Two calls that left together and keep failing together are retried together, so that a
    /// driver can still merge them.
    pub fn align(&mut self, other: &mut Self) {
        if let (Some(Wait::Backoff(ours)), Some(Wait::Backoff(theirs))) =
            (&mut self.after_failure, &mut other.after_failure)
            && self.failures == other.failures
        {
            *ours = (*ours).max(*theirs);
            *theirs = *ours;
        }
    }

    pub fn request_failed(&mut self, at: &Observed) {
        let delay = at.config.backoff.after_failure(&mut self.api.failures, &at.claim.uid);
        self.api.not_before = Some(at.now.steady + delay);
    }

    /// Returns whether there have been so many conflicts that a wait begins.
    pub fn request_conflicted(&mut self, at: &Observed) -> bool {
        self.api.conflicts = self.api.conflicts.saturating_add(1);
        let is_looping = self.api.conflicts > QUICK_CONFLICTS;
        if is_looping {
            self.request_failed(at);
        }
        is_looping
    }

    /// Returns whether there have been so many writes that a wait begins.
    pub fn write_succeeded(&mut self, at: &Observed) -> bool {
        (self.api.conflicts, self.api.writes) = (0, self.api.writes.saturating_add(1));
        let is_looping = self.api.writes > QUICK_WRITES;
        if is_looping {
            self.request_failed(at);
        }
        is_looping
    }
}

#[cfg(feature = "lab")]
impl Waits {
    /// For the model check, which needs finitely many states: drops the counts that only decide how
    /// long a wait is, and keeps of each time only whether it is ahead.
    pub fn drop_times(&mut self, now: Time) {
        self.reset_counts();
        self.api = Requests {
            not_before: self.for_api_server(now).map(|_| Time(1)),
            failures: self.api.failures.min(FENCE_TRIES),
            ..Requests::default()
        };
        let after_failure = self.after_failure.as_mut().and_then(Wait::due_mut);
        for due in after_failure.into_iter().chain(&mut self.refusal) {
            *due = Time((*due > now).into());
        }
    }
}
