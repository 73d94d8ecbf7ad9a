//! How far one claim of a fleet has come.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::change::{Change, ClassGoal, Goal};
use crate::admin::objects::growth::{self, Growth};
use crate::admin::objects::pods::Need;
use crate::admin::objects::record::{Record, State, words};
use crate::admin::objects::statefulset::{Replica, StatefulSet, Template};
use crate::admin::words::size;
use crate::cluster::patch::rfc3339;
use crate::decide::Name;
use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::Modification;
use crate::decide::objects::condition::{Condition, Reason};
use crate::decide::objects::quantity::Bytes;
use crate::decide::objects::volume::Classes;
use crate::decide::reconcile::config::Quota;
use crate::decide::reconcile::modify::{goal, last_tried};
use crate::decide::reconcile::operation::Pin;
use crate::decide::time::Stamp;

/// A class can need the new size. The sidecar gets this long to try it again on the grown volume.
const SECOND_CHANCE: Duration = Duration::from_secs(10);

/// The variants are in the order in which a summary lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outcome {
    Arrived,
    /// The volume has grown. Its file system follows when a pod next uses the claim.
    AwaitingPod,
    UnderWay,
    /// A call has failed, and the sidecar will repeat it.
    Retrying,
    Failed,
    Skipped,
    NotStarted,
}

impl Outcome {
    pub fn is_done(self) -> bool {
        self <= Self::AwaitingPod
    }

    pub fn is_in_flight(self) -> bool {
        matches!(self, Self::UnderWay | Self::Retrying)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Arrived => "arrived",
            Self::AwaitingPod => "awaiting a pod",
            Self::UnderWay => "under way",
            Self::Retrying => "retrying",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::NotStarted => "not started",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub outcome: Outcome,
    pub cause: Option<String>,
    /// The claim waits behind an earlier request that keeps failing, which says nothing about this one.
    pub is_stuck: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub record: Record,
    pub replica: Option<Replica>,
    pub goal: Goal,
    pub progress: Progress,
    pub need: Option<Need>,
    /// Whether this run has written the claim's spec.
    pub changed: bool,
    /// Whether the claim's outcome tests the change. That of a claim which needed no change does not.
    pub was_tried: bool,
    /// Whether the claim was failing before this run. If that counted as a failure of this run, a
    /// rerun could never get past it.
    pub was_in_trouble: bool,
    /// Errors that the claim still shows, but that are not about this request.
    outdated: PerKind<Option<Condition>>,
    /// The last time at which the driver was seen to be growing the volume.
    growing_at: Option<Stamp>,
}

impl Progress {
    pub fn new(outcome: Outcome, cause: Option<String>) -> Self {
        Self { outcome, cause, is_stuck: false }
    }

    fn behind(what: impl fmt::Display, error: &Condition) -> Self {
        let cause = format!("stuck behind {what}, which keeps failing: {}", words(error));
        Self { is_stuck: true, ..Self::new(Outcome::UnderWay, Some(cause)) }
    }
}

impl Member {
    /// `classes` is `None` if they may not be read.
    pub fn new(
        record: Record,
        replica: Option<Replica>,
        change: &Change,
        classes: Option<&Classes>,
        now: Stamp,
    ) -> Self {
        let (goal, progress) = match change.goal(&record) {
            Ok(goal) => (goal, Progress::new(Outcome::NotStarted, None)),
            Err(why) => (Goal::default(), Progress::new(Outcome::Skipped, Some(why.to_string()))),
        };
        let exists = goal.new_class().zip(classes).is_some_and(|(it, all)| all.contains_key(it));
        let mended = record.error().filter(|error| exists && error.reason == Reason::ClassNotFound);
        let outdated = PerKind { modify: mended.cloned(), expand: None };
        let mut member = Self {
            record,
            replica,
            goal,
            progress,
            need: None,
            changed: false,
            was_tried: false,
            was_in_trouble: false,
            outdated,
            growing_at: None,
        };
        if member.outcome() == Outcome::NotStarted && member.rest().is_empty() {
            member.judge(now);
            member.was_tried = !member.outcome().is_done() || change.was_made(&member.record);
            member.was_in_trouble = member.is_in_trouble();
        }
        member
    }

    pub fn outcome(&self) -> Outcome {
        self.progress.outcome
    }

    pub fn is_from(&self, set: &StatefulSet, template: &Template) -> bool {
        self.replica.as_ref().is_some_and(|it| it.set == set.key && it.template == template.name)
    }

    /// What is still to be written.
    pub fn rest(&self) -> Goal {
        self.goal.rest(&self.record)
    }

    /// Once a volume has a class, Kubernetes never lets its claim go back to none.
    pub fn gets_first_class(&self) -> bool {
        self.record.claim.current.is_none() && self.rest().new_class().is_some()
    }

    pub fn is_in_trouble(&self) -> bool {
        matches!(self.outcome(), Outcome::Failed | Outcome::Retrying)
    }

    /// Whether its outcome can still change with no write of ours.
    pub fn is_followed(&self) -> bool {
        self.outcome().is_in_flight() || self.outcome() == Outcome::AwaitingPod
    }

    /// `stored` is the claim just after our write, which the sidecar has not yet seen.
    pub fn started(&mut self, stored: Record) {
        let rest = self.rest();
        self.outdated = PerKind {
            modify: if rest.class == ClassGoal::Keep { None } else { stored.error().cloned() },
            expand: rest.size.and(growth::error(&stored.claim)).cloned(),
        };
        (self.record, self.changed, self.was_tried) = (stored, true, true);
        self.progress = Progress::new(Outcome::UnderWay, None);
    }

    /// Takes in a version of the claim, or `None` if there is no longer one.
    pub fn observe(&mut self, seen: Option<Record>) {
        let is_waiting = self.outcome() == Outcome::NotStarted;
        if !is_waiting && !self.is_followed() {
            return;
        }
        let old = &self.record.claim;
        let seen = match seen {
            Some(seen) if seen.claim.version <= old.version => return,
            Some(seen) if seen.claim.uid == old.uid => seen,
            _ => return self.fail("the claim was deleted".into()),
        };
        let rest = self.goal.rest(&seen);
        let is_resized = rest.size.is_some() && seen.claim.request != old.request;
        self.record = seen;
        if is_resized || (!is_waiting && !rest.is_empty()) {
            self.fail("someone else has changed the request".into());
        } else if is_waiting && rest.is_empty() {
            self.was_tried = true;
            self.progress.outcome = Outcome::UnderWay;
        }
    }

    pub fn fail(&mut self, cause: String) {
        self.progress = Progress::new(Outcome::Failed, Some(cause));
    }

    /// Works out the progress of a claim whose spec has the goal: that of its class or of its size,
    /// whichever is further behind.
    pub fn judge(&mut self, now: Stamp) {
        let size = self.goal.size.map(|size| self.size_progress(size));
        let is_at_driver = self.record.growth().is_some_and(|growth| !growth.is_on_node());
        if is_at_driver && size.as_ref().is_some_and(|it| it.outcome.is_in_flight()) {
            self.growing_at = Some(now);
        }
        let class = match &self.goal.class {
            ClassGoal::Keep => None,
            ClassGoal::Set(class) => Some(self.class_progress(class, now)),
            ClassGoal::Withdraw => Some(self.withdrawal_progress()),
        };
        let parts = [(Kind::Modify, class), (Kind::Expand, size)].into_iter();
        let worst = parts.filter_map(|(kind, progress)| Some((kind, progress?)));
        let worst = worst.max_by_key(|(_, it)| (it.outcome, it.is_stuck, it.cause.is_some()));
        let (kind, mut progress) =
            worst.unwrap_or((Kind::Modify, Progress::new(Outcome::Arrived, None)));
        // A countdown would change the cause on each tick, and print a new line each time.
        let due = self.record.next_try(kind, now).and_then(rfc3339);
        if let Some((cause, due)) = progress.cause.as_mut().zip(due) {
            *cause += &format!("; next try at {due}");
        }
        self.progress = progress;
    }

    fn class_progress(&self, class: &Name, now: Stamp) -> Progress {
        let (record, claim) = (&self.record, &self.record.claim);
        if claim.modification == Modification::Settled && claim.current == claim.spec {
            return Progress::new(Outcome::Arrived, None);
        }
        if let Some(other) = record.open_call().filter(|open| open.class() != Some(class)) {
            return match record.error() {
                Some(error) if record.pin() == Pin::Pinned => Progress::behind(other, error),
                _ => Progress::new(Outcome::UnderWay, None),
            };
        }
        // An Infeasible claim whose refused goal is not the next one is about to move on.
        let is_refused = record.class_state() == State::Infeasible
            && goal(claim, Pin::Free, Quota::Flexible) == last_tried(claim);
        let is_current = is_refused
            || matches!(record.class_state(), State::InProgress | State::Pending)
                && record.error() != self.outdated.modify.as_ref();
        let error = if is_current { record.error() } else { None };
        let may_need_size = self.growing_at.is_some_and(|at| now.since(at) < SECOND_CHANCE);
        // Some drivers report a cooldown as a refusal. The sidecar then sets a time to try again.
        let cools_down = claim.cooldown(Kind::Modify).is_some();
        let outcome = match error.map(|error| &error.reason) {
            _ if is_refused && cools_down => Outcome::Retrying,
            Some(reason) if reason.is_block() => after_error(reason),
            // Such an error says nothing yet about the class, so it does not pause the rollout.
            _ if may_need_size => Outcome::UnderWay,
            _ if is_refused => Outcome::Failed,
            Some(_) => Outcome::Retrying,
            None => Outcome::UnderWay,
        };
        Progress::new(outcome, error.map(words))
    }

    fn withdrawal_progress(&self) -> Progress {
        let record = &self.record;
        match (&record.claim.current, record.open_call().zip(record.error())) {
            (Some(class), _) => {
                Progress::new(Outcome::Failed, Some(format!("class {class} was applied meanwhile")))
            }
            (None, Some((open, error))) => Progress::behind(open, error),
            (None, None) if record.open_call().is_some() => Progress::new(Outcome::UnderWay, None),
            (None, None) => Progress::new(Outcome::Arrived, None),
        }
    }

    fn size_progress(&self, wanted: Bytes) -> Progress {
        let claim = &self.record.claim;
        let Some(growth) = self.record.growth() else {
            let outcome = if self.record.is_bound { Outcome::Arrived } else { Outcome::UnderWay };
            return Progress::new(outcome, None);
        };
        let error = growth::error(claim);
        let other = claim.allocated.filter(|&sent| sent != wanted);
        let holds_up = growth == Growth::NodeRefused || growth::pinned_size(claim).is_some();
        if holds_up && let Some((other, error)) = other.zip(error) {
            return Progress::behind(format!("size {}", size(other)), error);
        }
        let error = error.filter(|&error| Some(error) != self.outdated.expand.as_ref());
        let outcome = match (growth, &self.need, error) {
            (Growth::Refused, ..) if claim.cooldown(Kind::Expand).is_some() => Outcome::Retrying,
            (Growth::Refused, ..) => Outcome::Failed,
            (Growth::NodeRefused, ..) if other.is_none() => Outcome::Failed,
            (_, Some(Need::Start), _) if other.is_none_or(|sent| sent > wanted) => {
                Outcome::AwaitingPod
            }
            (_, Some(Need::Stop(_)), _) => Outcome::Retrying,
            (Growth::Blocked | Growth::Retrying | Growth::InUse, _, Some(error)) => {
                after_error(&error.reason)
            }
            _ => Outcome::UnderWay,
        };
        let on_node = (growth == Growth::OnNode).then(|| "the node grows the file system".into());
        let cause = match (&self.need, error.map(words)) {
            (Some(need @ Need::Stop(_)), Some(said)) => Some(format!("{need}. It said {said}")),
            (Some(need), _) => Some(need.to_string()),
            (None, said) => said.or(on_node),
        };
        Progress::new(outcome, cause)
    }

    pub fn to_json(&self) -> Value {
        json!({
            "claim": self.record.to_json(),
            "outcome": self.outcome(),
            "cause": self.progress.cause,
            "changed": self.changed,
            "toClass": self.goal.new_class().map(|class| &**class),
            "toBytes": self.goal.size.map(|size| size.0),
        })
    }
}

/// A missing secret may appear at any moment, so the rollout waits for it. Whatever else keeps a
/// call from being sent needs another request, so the claim has failed.
fn after_error(reason: &Reason) -> Outcome {
    let lasts = reason.is_block() && *reason != Reason::SecretUnavailable;
    if lasts { Outcome::Failed } else { Outcome::Retrying }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.outcome)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.record.key, self.progress)
    }
}
