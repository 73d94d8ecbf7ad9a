//! What happens next to a claim's class, or to its size.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::facts::Facts;
use super::forecast::Planned;
use crate::admin::objects::backing::Backing;
use crate::admin::words::{size, span};
use crate::decide::Name;
use crate::decide::call::Kind;
use crate::decide::objects::condition::Reason;
use crate::decide::reconcile::effect::Goal;
use crate::decide::reconcile::wait::{Trigger, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    Nothing,
    Settle,
    Apply,
    RollBack,
    AwaitAnswer,
    AwaitDriver,
    AwaitPod,
    AwaitNode,
    Blocked,
}

pub struct Next {
    pub action: Action,
    pub class: Option<Name>,
    pub wait: Option<Wait>,
    /// The longest wait before a call.
    pub within: Option<Duration>,
    /// What blocks the claim, if [`Action::Blocked`].
    pub block: Option<Reason>,
    pub summary: String,
}

impl Next {
    pub fn new(action: Action, summary: impl Into<String>) -> Self {
        Self { action, class: None, wait: None, within: None, block: None, summary: summary.into() }
    }

    /// Says that nothing will happen, if no sidecar can make this kind of change to the claim.
    pub fn if_unserved(facts: &Facts, kind: Kind) -> Option<Self> {
        let verb = if kind == Kind::Modify { "modify" } else { "grow" };
        let why = match facts.backing {
            Some(Backing::Unserved(why)) => why.clone(),
            _ if facts.is_unsupported(kind)
                && facts.record.open_kinds().any(|open| open == kind) =>
            {
                format!(
                    "driver {} cannot {verb} volumes, or its sidecar is told not to",
                    facts.driver()
                )
            }
            _ => return None,
        };
        Some(Self::new(Action::Nothing, format!("Nothing, because {why}.")))
    }

    /// The planned call, unless no sidecar is there to send it.
    pub fn call(facts: &Facts, Planned { goal, after }: &Planned) -> Self {
        let (kind, record) = (goal.kind(), facts.record);
        let what = if let Goal::Size(bytes) = goal {
            format!("size {}", size(*bytes))
        } else {
            goal.to_string()
        };
        if facts.has_no_leader(kind) {
            let summary = format!("Nothing until a sidecar runs. That will send {what}.");
            return Self::new(Action::Apply, summary);
        }
        if facts.leaders[kind].as_ref().is_some_and(|leader| !leader.has_driver) {
            let summary = format!("Nothing until it reaches its driver. Then it sends {what}.");
            return Self::new(Action::Apply, summary);
        }
        let summary = match *after {
            None if record.is_unanswered(kind) => {
                format!("A sidecar that takes it up will send {what}.")
            }
            None => format!("It sends {what} now."),
            Some((Wait::Cooldown(_), left)) => format!(
                "The storage system takes no such change for now. The next try with {what} is in {}, at {}.",
                span(left),
                facts.now + left
            ),
            Some((Wait::Refusal(_), left)) => format!(
                "It sends {what} again in about {}, and then every {}.",
                span(left),
                span(facts.retry_interval_max(kind))
            ),
            Some((_, left)) => {
                format!("It sends {what} again when its backoff ends, within {}.", span(left))
            }
        };
        let (wait, within) = (after.map(|(wait, _)| wait), after.map(|(_, left)| left));
        Self { wait, within: Some(within.unwrap_or_default()), ..Self::new(Action::Apply, summary) }
    }

    /// The wait, if it is one for the driver.
    pub fn for_driver(wait: Wait) -> Option<Self> {
        let (action, summary) = match wait {
            Wait::Answer => (Action::AwaitAnswer, "It waits for the driver's answer."),
            Wait::Unimplemented => (
                Action::AwaitDriver,
                "It waits for the driver to restart: CSI forbids repeating an Unimplemented call.",
            ),
            _ => return None,
        };
        Some(Self { wait: Some(wait), ..Self::new(action, summary) })
    }

    pub fn is_hurried_by_retry(&self) -> bool {
        self.wait.is_some_and(|wait| wait.is_ended_by(Trigger::RetryRequested))
    }

    pub fn to_json(&self) -> Value {
        json!({
            "action": self.action,
            "class": self.class.as_deref(),
            "withinSeconds": self.within.map(|wait| wait.as_secs()),
            "summary": self.summary,
        })
    }
}
