//! A step that an admin can take on a stuck claim, and the steps that serve class and size alike.

use serde::Serialize;
use serde_json::{Value, json};

use super::facts::Facts;
use crate::admin::access::session::Session;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum WayKind {
    Unblock,
    Retry,
    GoBack,
    Withdraw,
    OtherClass,
    AskForLess,
    StartPod,
    StopPod,
    RestartPod,
    CheckSidecar,
    Reset,
    Events,
}

pub struct Way {
    pub kind: WayKind,
    pub summary: String,
    /// The words after `kubectl`. None where the way is not one command.
    pub words: Vec<String>,
}

impl Way {
    pub fn new(kind: WayKind, summary: impl Into<String>, words: &[&str]) -> Self {
        Self { kind, summary: summary.into(), words: words.iter().map(|&it| it.into()).collect() }
    }

    pub fn command(&self, session: &Session, namespace: &str) -> Option<String> {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        (!words.is_empty()).then(|| session.command(&words, namespace))
    }

    pub fn to_json(&self, session: &Session, namespace: &str) -> Value {
        let command = self.command(session, namespace);
        json!({"kind": self.kind, "summary": self.summary, "command": command})
    }
}

pub const MEND_SECRET: &str = "Mend the secret, or the sidecar's right to read it";

pub fn check_sidecar(facts: &Facts) -> Option<Way> {
    let record = facts.record;
    let is_absent = |kind| {
        let is_ignored = record.is_unanswered(kind) && record.warning(kind).is_none();
        facts.has_no_leader(kind) || (is_ignored && !facts.is_unsupported(kind))
    };
    let summary =
        format!("Check that the sidecar of driver {} is running, and read its log", facts.driver());
    facts.record.open_kinds().any(is_absent).then(|| Way::new(WayKind::CheckSidecar, summary, &[]))
}

pub fn retry(facts: &Facts) -> Option<Way> {
    let record = facts.record;
    let helps = record.nothing_to_retry().is_none() && !record.is_from_another_sidecar();
    let words = ["vac", "retry", &record.key.name];
    helps.then(|| Way::new(WayKind::Retry, "Once the cause is mended, skip the wait", &words))
}

pub fn events(facts: &Facts) -> Way {
    let claim = format!("pvc/{}", facts.record.key.name);
    Way::new(WayKind::Events, "See what the sidecar has reported", &["events", "--for", &claim])
}
