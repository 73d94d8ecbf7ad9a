//! A claim as an admin sees it: the sidecar's own view, and what follows from that.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use super::growth::{self, Growth};
use super::history::{self, History};
use crate::admin::words::{size, span};
use crate::cluster::annotation;
use crate::cluster::patch::rfc3339;
use crate::cluster::views::Viewer;
use crate::cluster::wire::{self, Object, lookup};
use crate::decide::Name;
use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::{Claim, Key, Modification};
use crate::decide::objects::condition::ConditionType::{
    self, ControllerResizeError, FileSystemResizePending, ModifyVolumeError, ModifyingVolume,
    NodeResizeError, Resizing,
};
use crate::decide::objects::condition::{Condition, Reason};
use crate::decide::reconcile::config::Quota;
use crate::decide::reconcile::effect::Goal;
use crate::decide::reconcile::modify::{goal, last_tried};
use crate::decide::reconcile::operation::Pin;
use crate::decide::time::Stamp;

const NOT_TAKEN_UP: &str = "no sidecar has taken it up yet";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub key: Key,
    pub claim: Claim,
    pub is_bound: bool,
    /// The target is kept even under a status that we do not know, because quota still charges it.
    pub target: Option<Name>,
    pub storage_class: String,
    pub labels: BTreeMap<String, String>,
    pub history: History,
    /// When the class and the size were last asked for, once that has been looked up.
    pub requested_at: PerKind<Option<Stamp>>,
    /// The latest Warning event of each kind, once that has been looked up.
    pub warnings: PerKind<Option<Warning>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub at: Stamp,
    pub message: String,
}

/// The states are in the order in which they deserve attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Infeasible,
    Pending,
    InProgress,
    /// The spec asks for another class, and no sidecar has reacted yet.
    Requested,
    Unknown,
    /// The class is settled, and the size is on its way.
    Expanding,
    Unbound,
    Settled,
}

impl State {
    pub fn is_unsettled(self) -> bool {
        self < Self::Unbound
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Infeasible => "Infeasible",
            Self::Pending => "Pending",
            Self::InProgress => "InProgress",
            Self::Requested => "Requested",
            Self::Unknown => "Unknown",
            Self::Expanding => "Expanding",
            Self::Unbound => "Unbound",
            Self::Settled => "Settled",
        })
    }
}

impl Record {
    pub fn new(viewer: &mut Viewer, mut claim: wire::Claim) -> Option<Self> {
        // The sidecar has no view of a claim that is not bound, but quota charges those too.
        let status = claim.status.get_or_insert_default();
        let is_bound = std::mem::replace(&mut status.phase, "Bound".into()) == "Bound";
        let target = status.modify_volume_status.as_ref().map(|status| status.target.as_str());
        let target = target.filter(|target| !target.is_empty()).map(Name::from);
        let meta = claim.meta()?;
        let label = |it: &wire::Entry| (it.key.clone(), String::from_utf8_lossy(&it.value).into());
        Some(Self {
            key: viewer.key(meta),
            claim: viewer.claim(&claim)?,
            is_bound,
            target,
            storage_class: lookup(&meta.annotations, annotation::STORAGE_CLASS)
                .unwrap_or(&claim.spec.as_ref()?.storage_class_name)
                .into(),
            labels: meta.labels.iter().map(label).collect(),
            history: History::parse(lookup(&meta.annotations, history::ANNOTATION)),
            ..Self::default()
        })
    }

    /// The state of the class or of the size, whichever is worse.
    pub fn state(&self) -> State {
        self.class_state().min(match self.growth() {
            None => State::Settled,
            Some(Growth::Refused | Growth::NodeRefused) => State::Infeasible,
            Some(Growth::Blocked) => State::Pending,
            Some(_) => State::Expanding,
        })
    }

    pub fn class_state(&self) -> State {
        match self.claim.modification {
            _ if !self.is_bound => State::Unbound,
            Modification::Infeasible(_) => State::Infeasible,
            Modification::Pending(_) => State::Pending,
            Modification::InProgress(_) => State::InProgress,
            Modification::Unknown => State::Unknown,
            Modification::Settled if self.claim.wants_another_class() => State::Requested,
            Modification::Settled => State::Settled,
        }
    }

    pub fn has_no_class(&self) -> bool {
        self.claim.spec.is_none() && self.claim.current.is_none()
    }

    pub fn growth(&self) -> Option<Growth> {
        if self.is_bound { Growth::of(&self.claim) } else { None }
    }

    /// Whether a change of this kind is asked for, and the status shows no sign of it.
    pub fn is_unanswered(&self, kind: Kind) -> bool {
        match kind {
            Kind::Modify => self.class_state() == State::Requested,
            Kind::Expand => self.growth() == Some(Growth::Requested),
        }
    }

    /// The last failure of the change of class, or what blocks it.
    pub fn error(&self) -> Option<&Condition> {
        let is_open = self.claim.modification != Modification::Settled;
        if is_open { self.claim.conditions.get(ModifyVolumeError) } else { None }
    }

    /// The call that the claim records as possibly under way.
    pub fn open_call(&self) -> Option<Goal> {
        if self.class_state() == State::InProgress { last_tried(&self.claim) } else { None }
    }

    /// Whether the conditions say that the last call may still be running. A sidecar that has
    /// restarted since then pins the call whatever they say.
    pub fn pin(&self) -> Pin {
        let has_stopped = match self.claim.conditions.reason(ModifyingVolume) {
            Some(Reason::AwaitingRetry) => true,
            Some(Reason::Applying | Reason::AwaitingOutcome) => false,
            // In a rollback, and with external-resizer, only the error's code tells.
            _ => self.error().is_some_and(|error| growth::has_stopped(error, Kind::Modify)),
        };
        if has_stopped || self.open_call().is_none() { Pin::Free } else { Pin::Pinned }
    }

    /// Unlike external-resizer, we give `ModifyingVolume` a reason, and a Pending claim an error.
    pub fn is_from_another_sidecar(&self) -> bool {
        self.claim.conditions.reason(ModifyingVolume) == Some(&Reason::Absent)
            || (self.class_state() == State::Pending && self.error().is_none())
    }

    /// Why a retry would bring no call, if so.
    pub fn nothing_to_retry(&self) -> Option<&'static str> {
        // The two modes of quota may aim at different classes, but agree on whether to call at all.
        let wants_call = goal(&self.claim, self.pin(), Quota::Flexible).is_some()
            || self.growth().is_some_and(|it| !matches!(it, Growth::OnNode | Growth::Unknown));
        Some(match self.state() {
            State::Unbound => "it is not bound",
            _ if wants_call => return None,
            State::Settled => "it is settled",
            State::Expanding => "its expansion is in the node's hands",
            State::Unknown => "its status is one that this version does not know",
            _ => "its request was withdrawn",
        })
    }

    /// The kinds of change that have not finished.
    pub fn open_kinds(&self) -> impl Iterator<Item = Kind> + use<> {
        let class = self.class_state().is_unsettled().then_some(Kind::Modify);
        class.into_iter().chain(self.growth().map(|_| Kind::Expand))
    }

    pub fn since(&self) -> Option<Stamp> {
        self.began(self.open_kinds().next()?)
    }

    /// When the oldest condition of the change took its present reason. If no sidecar has reacted
    /// yet, it is the time of the request.
    fn began(&self, kind: Kind) -> Option<Stamp> {
        let conditions: &[ConditionType] = match kind {
            Kind::Modify => &[ModifyingVolume, ModifyVolumeError],
            Kind::Expand => {
                &[Resizing, FileSystemResizePending, ControllerResizeError, NodeResizeError]
            }
        };
        if self.is_unanswered(kind) {
            return self.requested_at[kind];
        }
        conditions.iter().filter_map(|&kind| self.claim.conditions.get(kind)?.changed).min()
    }

    /// The end of a cooldown that no retry has been asked to skip.
    pub fn next_try(&self, kind: Kind, now: Stamp) -> Option<Stamp> {
        let is_open = self.open_kinds().any(|open| open == kind);
        self.claim.cooldown(kind).filter(|&due| is_open && due > now && self.claim.retry.is_none())
    }

    /// The latest Warning event, unless it is older than the change.
    pub fn warning(&self, kind: Kind) -> Option<&Warning> {
        self.warnings[kind].as_ref().filter(|warning| Some(warning.at) >= self.began(kind))
    }

    /// What the sidecar says of a call that it holds back, or of what is queued behind one.
    pub fn progress(&self, kind: Kind) -> Option<&str> {
        let condition = match kind {
            Kind::Modify => self.open_call().and(self.claim.conditions.get(ModifyingVolume)),
            Kind::Expand => self.claim.conditions.get(Resizing),
        };
        let usual = self.open_call().map(|goal| format!("Applying {goal}"));
        let is_news = |message: &&str| !message.is_empty() && Some(*message) != usual.as_deref();
        condition.map(|it| &*it.message).filter(is_news)
    }

    /// Why the class is not settled, in a few words.
    pub fn class_cause(&self) -> Option<String> {
        let progress = self.open_call().and(self.claim.conditions.get(ModifyingVolume));
        let warning = self.open_call().and(self.warning(Kind::Modify)).map(|it| it.message.clone());
        let said = self.error().map(words).or(warning).or(progress.map(words));
        let said = said.filter(|words| !words.is_empty());
        said.or_else(|| match self.class_state() {
            State::Requested => Some(self.why_unanswered(Kind::Modify).into()),
            State::Unknown => Some("a status that this version does not know".into()),
            _ => None,
        })
    }

    /// Why the size is not settled, if more is known than its status.
    pub fn size_cause(&self) -> Option<String> {
        match self.growth()? {
            Growth::Requested => Some(self.why_unanswered(Kind::Expand).into()),
            growth => growth::error(&self.claim).map(words).or_else(|| {
                let warning = self.warning(Kind::Expand).map(|warning| &*warning.message);
                let said = self.progress(Kind::Expand).or(warning);
                if growth == Growth::Sent { said.map(String::from) } else { None }
            }),
        }
    }

    fn why_unanswered(&self, kind: Kind) -> &str {
        self.warning(kind).map_or(NOT_TAKEN_UP, |warning| &warning.message)
    }

    /// `next try in 5h`, if a cooldown holds the change up.
    pub fn cooldown(&self, kind: Kind, now: Stamp) -> Option<String> {
        self.next_try(kind, now).map(|due| format!("next try in {}", span(due.since(now))))
    }

    /// All that keeps the claim from settling, on one line.
    pub fn cause(&self, now: Stamp) -> String {
        let Claim { capacity, request, .. } = self.claim;
        let growth = self.growth().map(|_| {
            let why = self.size_cause().map(|cause| format!(": {cause}")).unwrap_or_default();
            let status = growth::status(&self.claim);
            format!("size {} to {}, {status}{why}", size(capacity), size(request))
        });
        let [class_wait, size_wait] = Kind::BOTH.map(|kind| self.cooldown(kind, now));
        let parts = [class_wait, self.class_cause(), size_wait, growth];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    pub fn to_json(&self) -> Value {
        let claim = &self.claim;
        let expansion = self.growth().map(|_| {
            json!({
                "state": growth::status(claim),
                "requestedBytes": claim.request.0,
                "error": growth::error(claim).map(condition_json),
                "nextTry": claim.next_try.expand.and_then(rfc3339),
            })
        });
        json!({
            "namespace": &*self.key.namespace,
            "name": &*self.key.name,
            "resourceVersion": claim.version.0.to_string(),
            "volume": Some(&*claim.volume).filter(|name| !name.is_empty()),
            "capacityBytes": claim.capacity.0,
            "requested": claim.spec.as_deref(),
            "current": claim.current.as_deref(),
            "target": self.target.as_deref(),
            "state": self.state().to_string(),
            "pinned": self.pin() == Pin::Pinned,
            "since": self.since().and_then(rfc3339),
            "nextTry": claim.next_try.modify.and_then(rfc3339),
            "progress": claim.conditions.get(ModifyingVolume).map(condition_json),
            "error": self.error().map(condition_json),
            "expansion": expansion,
        })
    }
}

/// `Reason: message` on one line, or as much of it as there is. Azure's messages have many lines,
/// and rules of dashes between them.
pub fn words(condition: &Condition) -> String {
    let words = condition.message.split_whitespace().filter(|word| !word.starts_with("-----"));
    let parts = [condition.reason.to_string(), words.collect::<Vec<_>>().join(" ")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn condition_json(condition: &Condition) -> Value {
    let reason = (condition.reason != Reason::Absent).then(|| condition.reason.to_string());
    json!({"reason": reason, "message": &*condition.message})
}
