//! How far one claim of a fleet has come, judged from the claim alone.

use std::fmt;

use clap::builder::styling::Style;
use serde_json::{Value, json};

use crate::admin::console::{BAD, BUSY, GOOD};
use crate::admin::record::{Record, State, words};
use crate::decide::Name;
use crate::decide::objects::claim::Modification;
use crate::decide::objects::condition::{Condition, Reason};
use crate::decide::reconcile::modify::{goal, last_tried};
use crate::decide::reconcile::operation::Pin;
use crate::decide::reconcile::situation::Quota;

/// Variants are spelled as JSON output has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Arrived,
    Failed,
    /// A call has failed, and the sidecar will repeat it.
    Retrying,
    UnderWay,
    NotStarted,
}

impl Outcome {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Arrived | Self::Failed)
    }

    pub fn is_in_flight(self) -> bool {
        matches!(self, Self::Retrying | Self::UnderWay)
    }

    pub fn style(self) -> Style {
        match self {
            Self::Arrived => GOOD,
            Self::Failed => BAD,
            Self::Retrying => BUSY,
            Self::UnderWay | Self::NotStarted => Style::new(),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Arrived => "arrived",
            Self::Failed => "failed",
            Self::Retrying => "retrying",
            Self::UnderWay => "under way",
            Self::NotStarted => "not started",
        })
    }
}

pub struct Member {
    pub record: Record,
    pub outcome: Outcome,
    pub cause: Option<String>,
    /// Whether this run has written the claim's spec.
    pub changed: bool,
    /// An earlier run has seen this trouble. To stop for it again would keep a rerun from going on.
    pub was_in_trouble: bool,
    /// An error that the claim still shows, but that is not about this request.
    outdated: Option<Condition>,
}

impl Member {
    pub fn new(record: Record, class: &Name, class_is_usable: bool) -> Self {
        let is_mended =
            |error: &&Condition| class_is_usable && error.reason == Reason::ClassNotFound;
        let outdated = record.error().filter(is_mended).cloned();
        let outcome = Outcome::NotStarted;
        let mut member =
            Self { record, outcome, cause: None, changed: false, was_in_trouble: false, outdated };
        member.judge(class);
        member.was_in_trouble = member.is_in_trouble();
        member
    }

    pub fn is_in_trouble(&self) -> bool {
        matches!(self.outcome, Outcome::Failed | Outcome::Retrying)
    }

    /// `stored` is the claim just after our write, which the sidecar has not yet seen.
    pub fn started(&mut self, stored: Record, class: &Name) {
        self.outdated = stored.error().cloned();
        (self.record, self.changed) = (stored, true);
        self.judge(class);
    }

    /// Takes in a version of the claim, or `None` if there is no longer one.
    pub fn observe(&mut self, seen: Option<Record>, class: &Name) {
        match seen {
            _ if self.outcome.is_final() => {}
            Some(seen) if seen.claim.version <= self.record.claim.version => {}
            Some(seen) if seen.claim.uid == self.record.claim.uid => {
                self.record = seen;
                self.judge(class);
            }
            _ => self.fail("the claim was deleted".into()),
        }
    }

    pub fn fail(&mut self, cause: String) {
        (self.outcome, self.cause) = (Outcome::Failed, Some(cause));
    }

    fn judge(&mut self, class: &Name) {
        let claim = &self.record.claim;
        if claim.spec.as_ref() != Some(class) {
            if self.outcome != Outcome::NotStarted {
                self.fail("someone else has changed the request".into());
            }
            return;
        }
        // An Infeasible claim whose refused goal is not the next one is about to move on.
        let is_refused = self.record.state() == State::Infeasible
            && goal(claim, Pin::Free, Quota::Flexible) == last_tried(claim);
        let is_about_us = is_refused
            || matches!(self.record.state(), State::InProgress | State::Pending)
                && self.record.error() != self.outdated.as_ref();
        let error = self.record.error().filter(|_| is_about_us);
        self.cause = error.map(words);
        self.outcome = match error.map(|error| &error.reason) {
            _ if claim.modification == Modification::Settled && claim.current == claim.spec => {
                Outcome::Arrived
            }
            _ if is_refused => Outcome::Failed,
            Some(Reason::ClassNotFound | Reason::ClassDriverMismatch | Reason::VolumeNotCSI) => {
                Outcome::Failed
            }
            Some(_) => Outcome::Retrying,
            None => Outcome::UnderWay,
        };
    }

    pub fn to_json(&self) -> Value {
        json!({
            "claim": self.record.to_json(),
            "outcome": format!("{:?}", self.outcome),
            "cause": self.cause,
            "changed": self.changed,
        })
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.record.key, self.outcome)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}
