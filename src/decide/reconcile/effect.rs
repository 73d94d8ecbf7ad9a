//! What a decision can ask for, and how each of those can end.

use std::fmt;
use std::sync::Arc;

use crate::decide::Name;
use crate::decide::call::Kind;
use crate::decide::objects::access_mode::CsiMode;
use crate::decide::objects::claim::{Claim, Key};
use crate::decide::objects::quantity::Bytes;
use crate::decide::objects::volume::Class;
use crate::decide::time::Time;

/// What one state machine does next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Nothing, until someone else changes the claim.
    Rest,
    Wait(Wait),
    Ask(Request),
    Call(Call),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    Until(Time),
    /// For the answer to a call in flight on this volume.
    Answer,
    /// For the classes to be listed.
    Classes,
    /// For someone to remove a block that the claim reports.
    Unblocked,
    /// For a new connection to the driver.
    Driver,
    /// For the last pod that uses the claim to go.
    Pods,
    /// For the next leader, as this one is stopping.
    Successor,
}

/// A request to the API server. A claim has at most one under way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    /// Store what differs between the claim and `after`, if its version is still `after.version`.
    WriteClaim {
        after: Box<Claim>,
        purpose: Purpose,
        /// To be emitted once it is stored.
        event: Option<Event>,
    },
    /// Conditional on the version of the volume that was decided from.
    WriteVolume(VolumeChange),
    /// Bring the live object into the cache.
    Read(Object),
    /// Hold its values for the next call of this kind.
    ReadSecret(Key),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Records what the next call will carry.
    Intent,
    /// Stores a call's answer.
    Answer,
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Claim,
    Volume,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeChange {
    Class(Name),
    Capacity {
        /// `None` leaves it as it is.
        grow_to: Option<Bytes>,
        pre_resize_capacity: Option<Bytes>,
    },
    DropPreResizeCapacity,
}

/// Why a [`Request`] failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RequestError {
    /// The object is no longer at the version decided from.
    Conflict,
    /// It was not carried out, and never will be.
    Refused(Name),
    /// It may have been carried out, or may still be.
    Unknown(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Modify { goal: Goal, class: Arc<Class> },
    Expand { size: Bytes, mode: CsiMode },
}

impl Call {
    pub fn goal(&self) -> Goal {
        match self {
            Self::Modify { goal, .. } => goal.clone(),
            Self::Expand { size, .. } => Goal::Size(*size),
        }
    }
}

/// What a call is meant to achieve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    /// Forward, to the target.
    Class(Name),
    /// Back, to the current class.
    Rollback(Name),
    Size(Bytes),
}

impl Goal {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Class(_) | Self::Rollback(_) => Kind::Modify,
            Self::Size(_) => Kind::Expand,
        }
    }

    pub fn class(&self) -> Option<&Name> {
        match self {
            Self::Class(class) | Self::Rollback(class) => Some(class),
            Self::Size(_) => None,
        }
    }
}

/// Completes a sentence that starts with a verb: "Applying …", "Could not apply …".
impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(class) => write!(f, "class {class}"),
            Self::Rollback(class) => write!(f, "the rollback to class {class}"),
            Self::Size(size) => write!(f, "size {size}"),
        }
    }
}

/// A driver's OK.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    Modified,
    /// The volume has this capacity, and the node has nothing to do.
    Expanded(Bytes),
    /// The volume has this capacity, and the node must still grow what is on it.
    AwaitsNode(Bytes),
}

/// An event on the claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub reason: EventReason,
    pub message: Name,
}

impl Event {
    pub fn new(reason: EventReason, message: String) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn started(goal: &Goal, volume: &str) -> Self {
        let reason = match goal.kind() {
            Kind::Modify => EventReason::VolumeModify,
            Kind::Expand => EventReason::Resizing,
        };
        Self::new(reason, format!("Applying {goal} to volume {volume}"))
    }

    pub fn succeeded(goal: &Goal, volume: &str) -> Self {
        let reason = match goal.kind() {
            Kind::Modify => EventReason::VolumeModifySuccessful,
            Kind::Expand => EventReason::VolumeResizeSuccessful,
        };
        Self::new(reason, format!("Applied {goal} to volume {volume}"))
    }

    pub fn failed(kind: Kind, message: String) -> Self {
        let reason = match kind {
            Kind::Modify => EventReason::VolumeModifyFailed,
            Kind::Expand => EventReason::VolumeResizeFailed,
        };
        Self::new(reason, message)
    }
}

/// Variants are spelled as they are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventReason {
    VolumeModify,
    VolumeModifySuccessful,
    VolumeModifyFailed,
    VolumeModifyCanceled,
    Resizing,
    FileSystemResizeRequired,
    VolumeResizeSuccessful,
    VolumeResizeFailed,
}

impl EventReason {
    pub fn is_warning(self) -> bool {
        matches!(self, Self::VolumeModifyFailed | Self::VolumeResizeFailed)
    }
}
