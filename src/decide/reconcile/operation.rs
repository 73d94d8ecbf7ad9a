//! What one state machine remembers about one claim: its call, and why it waits.
//!
//! Losing any of it may cost a repeated call, never a wrong one.

use super::api_retry::ApiRetry;
use super::effect::{Goal, Reply};
use crate::decide::call::{Code, FailureKind};
use crate::decide::objects::claim::Key;
use crate::decide::objects::condition::Cause;
use crate::decide::time::{Stamp, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operation {
    pub phase: Phase,
    /// The goal of the latest call, if the driver said that it had stopped. Lifts the pin.
    pub stopped: Option<Goal>,
    /// The spec as last seen, to notice a change.
    pub asked: Option<Goal>,
    /// What the waits and the counts below are about.
    pub goal: Option<Goal>,
    /// Whether a call has been sent, so that the claim must record one.
    pub has_called: bool,
    pub delay: Option<Delay>,
    /// When an infeasible goal is next tried.
    pub slow: Option<Time>,
    /// The doublings of the backoff.
    pub failures: u32,
    /// The failures that were put down to a throttle, and so did not double it.
    pub throttles: u32,
    /// Set once the next call is a retry, which queues with those that failed alike.
    pub last_error: Option<Code>,
    /// A digest of what, besides the goal, the driver's answer may depend on.
    pub circumstances: Option<u64>,
    /// Set while the driver's last word was that the volume is in use.
    pub in_use: Option<InUse>,
    /// The secret whose values are held for the next call.
    pub secret: Option<Key>,
    /// An admin has asked to skip the next wait.
    pub retry_now: bool,
    /// A block that was announced although no condition can record it.
    pub announced: Option<Cause>,
    pub api: ApiRetry,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Phase {
    #[default]
    Idle,
    InFlight(Goal),
    /// The driver said OK, and the volume is still to be written.
    Succeeded(Goal, Reply),
    /// The driver said OK, the volume says so, and the claim is still to be written.
    VolumeWritten(Goal, Reply),
    /// The call failed, and the claim is still to be written.
    Failed(Goal, FailureKind, Cause),
}

impl Phase {
    pub fn has_unstored_answer(&self) -> bool {
        match self {
            Self::Idle | Self::InFlight(_) => false,
            Self::Succeeded(..) | Self::VolumeWritten(..) | Self::Failed(..) => true,
        }
    }
}

/// Why the next call is held back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Delay {
    Backoff(Time),
    /// The backend is known to refuse until then. A long wait is stored on the claim, as the stamp.
    Cooldown(Time, Option<Stamp>),
    /// The secret could not be read.
    Secret(Time, Cause),
    /// The driver said UNIMPLEMENTED, which CSI forbids retrying.
    NewDriver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InUse {
    /// No pod has been seen to use the claim, so only the backoff can tell when to try again.
    Reported,
    /// A pod has, so the moment to try again is when the last one goes.
    PodSeen,
}

/// Whether a call may still be running, so that nothing else may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pin {
    Pinned,
    Free,
}

impl Operation {
    /// `open` is the goal that the claim records as possibly under way.
    pub fn pin(&self, open: Option<&Goal>) -> Pin {
        if open.is_none() || open == self.stopped.as_ref() { Pin::Free } else { Pin::Pinned }
    }

    /// The next call counts as a first try, and goes at once.
    pub fn reset_backoff(&mut self) {
        (self.delay, self.last_error) = (None, None);
        (self.failures, self.throttles) = (0, 0);
    }

    /// For a claim that records no call: its change has ended, or an admin has reset it.
    pub fn forget_calls(&mut self) {
        if self.has_called {
            *self = Self { api: self.api, ..Self::default() };
        }
    }
}
