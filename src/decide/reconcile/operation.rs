//! What one state machine remembers about one claim: its call, and why it waits.
//!
//! Losing any of it may cost a repeated call, never a wrong one.

use super::effect::{Goal, Reply};
use crate::decide::call::FailureKind;
use crate::decide::objects::claim::Key;
use crate::decide::objects::condition::Cause;
use crate::decide::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operation {
    pub phase: Phase,
    /// The goal of the latest call, if the driver said that it had stopped. Lifts the pin.
    pub stopped: Option<Goal>,
    /// The spec as last seen, to notice a change.
    pub asked: Option<Goal>,
    /// What `delay`, `slow` and `failures` are about.
    pub goal: Option<Goal>,
    pub delay: Option<Delay>,
    /// When an infeasible goal is next tried.
    pub slow: Option<Time>,
    pub failures: u32,
    /// Set while the driver's last word was that the volume is in use.
    pub in_use: Option<InUse>,
    /// The secret whose values are held for the next call.
    pub secret: Option<Key>,
    /// An admin has asked to skip the next wait.
    pub retry_now: bool,
    /// A block that was announced although no condition can record it.
    pub announced: Option<Cause>,
    /// The wait after requests that the API server did not take.
    pub api_backoff: Option<Time>,
    pub api_failures: u32,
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

    /// Notes what is asked for and aimed at now, and ends the waits that no longer apply.
    pub fn aim_at(&mut self, goal: &Goal, asked: Option<Goal>, pin: Pin, now: Time) {
        let new_goal = self.goal.as_ref() != Some(goal);
        if new_goal {
            self.goal = Some(goal.clone());
            self.slow = None;
        }
        if new_goal || (self.asked != asked && pin == Pin::Free) {
            self.delay = None;
            self.failures = 0;
        }
        self.asked = asked;
        if std::mem::take(&mut self.retry_now) {
            self.delay = None;
            self.slow = Some(now);
            self.in_use = None;
        }
    }

    /// Whether the next call repeats one that failed. Those queue behind first tries.
    pub fn is_retry(&self) -> bool {
        self.failures > 0 || self.slow.is_some()
    }
}
