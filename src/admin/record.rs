//! A claim as an admin sees it: the sidecar's own view, and what follows from that.

use std::fmt;

use clap::builder::styling::Style;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::console::{BAD, BUSY, GOOD};
use crate::cluster::patch::rfc3339;
use crate::cluster::views::Viewer;
use crate::cluster::wire::{self, Object, lookup};
use crate::decide::Name;
use crate::decide::call::{Failure, FailureKind, Kind, Origin};
use crate::decide::objects::claim::{Claim, Key, Modification, Resize};
use crate::decide::objects::condition::ConditionType::{
    self, ControllerResizeError, FileSystemResizePending, ModifyVolumeError, ModifyingVolume,
    NodeResizeError, Resizing,
};
use crate::decide::objects::condition::{Condition, Reason};
use crate::decide::reconcile::effect::Goal;
use crate::decide::reconcile::modify::last_tried;
use crate::decide::reconcile::operation::Pin;
use crate::decide::time::Stamp;

/// Where it is set, this overrides `spec.storageClassName`.
const STORAGE_CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: Key,
    pub claim: Claim,
    pub is_bound: bool,
    /// Also under a status that we do not know, as quota charges it all the same.
    pub target: Option<Name>,
    pub storage_class: String,
}

/// In the order in which they deserve attention. Variants are spelled as they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Infeasible,
    Pending,
    InProgress,
    /// The spec asks for another class, and no sidecar has reacted yet.
    Requested,
    Unknown,
    /// The class is settled, but the size is not.
    Expanding,
    Unbound,
    Settled,
}

impl State {
    pub fn is_unsettled(self) -> bool {
        self < Self::Unbound
    }

    pub fn style(self) -> Style {
        match self {
            Self::Infeasible | Self::Pending | Self::Unknown => BAD,
            Self::InProgress | Self::Requested | Self::Expanding => BUSY,
            Self::Unbound => Style::new(),
            Self::Settled => GOOD,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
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
        let storage_class = lookup(&meta.annotations, STORAGE_CLASS_ANNOTATION)
            .unwrap_or(&claim.spec.as_ref()?.storage_class_name)
            .into();
        let (key, claim) = (viewer.key(meta), viewer.claim(&claim)?);
        Some(Self { key, claim, is_bound, target, storage_class })
    }

    pub fn state(&self) -> State {
        match self.claim.modification {
            _ if !self.is_bound => State::Unbound,
            Modification::Infeasible(_) => State::Infeasible,
            Modification::Pending(_) => State::Pending,
            Modification::InProgress(_) => State::InProgress,
            Modification::Unknown => State::Unknown,
            Modification::Settled if self.claim.wants_another_class() => State::Requested,
            Modification::Settled if self.claim.wants_more_space() => State::Expanding,
            Modification::Settled => State::Settled,
        }
    }

    /// The last failure of the change of class, or what blocks it.
    pub fn error(&self) -> Option<&Condition> {
        let is_open = self.claim.modification != Modification::Settled;
        self.claim.conditions.get(ModifyVolumeError).filter(|_| is_open)
    }

    /// The call that the claim records as possibly under way.
    pub fn open_call(&self) -> Option<Goal> {
        last_tried(&self.claim).filter(|_| self.state() == State::InProgress)
    }

    /// As far as the conditions tell. A sidecar that has restarted pins every open call.
    pub fn pin(&self) -> Pin {
        let has_stopped = match self.claim.conditions.reason(ModifyingVolume) {
            Some(Reason::AwaitingRetry) => true,
            Some(Reason::Applying | Reason::AwaitingOutcome) => false,
            // A rollback, or external-resizer: only the code is left to go by.
            _ => self.error().is_some_and(|error| {
                let Reason::Failed(code) = error.reason else { return false };
                let failure = Failure { code, origin: Origin::Driver, message: "".into() };
                failure.kind(Kind::Modify) == FailureKind::Stopped
            }),
        };
        if has_stopped || self.open_call().is_none() { Pin::Free } else { Pin::Pinned }
    }

    /// We give `ModifyingVolume` a reason, and every Pending claim an error.
    pub fn is_from_another_sidecar(&self) -> bool {
        self.claim.conditions.reason(ModifyingVolume) == Some(&Reason::Absent)
            || (self.state() == State::Pending && self.error().is_none())
    }

    /// When the oldest condition of the unfinished change took its present reason.
    pub fn since(&self) -> Option<Stamp> {
        let kinds: &[ConditionType] = match self.state() {
            State::Settled | State::Unbound | State::Requested => &[],
            State::Expanding => &[Resizing, FileSystemResizePending, ControllerResizeError],
            _ => &[ModifyingVolume, ModifyVolumeError],
        };
        kinds.iter().filter_map(|&kind| self.claim.conditions.get(kind)?.changed).min()
    }

    /// Why the class is not settled, in a few words.
    pub fn cause(&self) -> Option<String> {
        let progress = self.claim.conditions.get(ModifyingVolume);
        let progress = progress.filter(|_| self.state() == State::InProgress);
        let said = self.error().or(progress).map(words).filter(|words| !words.is_empty());
        said.or_else(|| match self.state() {
            State::Requested => Some("no sidecar has taken it up yet".into()),
            State::Unknown => Some("a status that this version does not know".into()),
            _ => None,
        })
    }

    pub fn is_expanding(&self) -> bool {
        self.is_bound && self.claim.wants_more_space()
    }

    /// `1Gi to 2Gi, NodeResizePending`, and any error.
    pub fn expansion(&self) -> Option<String> {
        let Claim { capacity, request, .. } = &self.claim;
        let error = self.expansion_error().map(|it| format!(": {}", words(it))).unwrap_or_default();
        self.is_expanding()
            .then(|| format!("{capacity} to {request}, {}{error}", self.expansion_state()))
    }

    pub fn awaits_node(&self) -> bool {
        self.expansion_state().starts_with("Node")
    }

    fn expansion_state(&self) -> String {
        let has = |kind| self.claim.conditions.has(kind);
        match self.claim.resize {
            // With recovery off, only the conditions tell.
            Resize::None if has(FileSystemResizePending) => "NodeResizePending".into(),
            Resize::None if has(Resizing) => "ControllerResizeInProgress".into(),
            Resize::None => "Requested".into(),
            state => format!("{state:?}"),
        }
    }

    fn expansion_error(&self) -> Option<&Condition> {
        let conditions = &self.claim.conditions;
        conditions.get(ControllerResizeError).or(conditions.get(NodeResizeError))
    }

    pub fn to_json(&self) -> Value {
        let claim = &self.claim;
        let expansion = self.is_expanding().then(|| {
            json!({
                "state": self.expansion_state(),
                "requestedBytes": claim.request.0,
                "error": self.expansion_error().map(condition_json),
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
            "progress": claim.conditions.get(ModifyingVolume).map(condition_json),
            "error": self.error().map(condition_json),
            "expansion": expansion,
        })
    }
}

/// `Reason: message`, or as much of it as there is.
pub fn words(condition: &Condition) -> String {
    let parts = [condition.reason.to_string(), condition.message.to_string()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn condition_json(condition: &Condition) -> Value {
    let reason = (condition.reason != Reason::Absent).then(|| condition.reason.to_string());
    json!({"reason": reason, "message": &*condition.message})
}

pub fn now() -> Stamp {
    Stamp(Timestamp::now().as_second())
}
