//! Runs the two state machines on one claim, and folds the end of each effect into memory.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::condition::{Cause, Reason};
use super::effect::{
    Call, Goal, Notice, Object, Purpose, Rejection, Reply, Request, Step, VolumeChange, Wait,
};
use super::expand::Shortfall;
use super::outcome::{Code, Failure, Kind, Origin, PerKind, Verdict};
use super::situation::{Readiness, Situation};
use super::time::Time;
use super::track::{Hold, InUse, Phase, Track};
use super::turn::Turn;
use super::{Name, expand, modify};

/// What this process, in this term, knows about one claim UID bound to one volume UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    pub tracks: PerKind<Track>,
    /// A conditional write of ours has changed the claim, and no write is in doubt since.
    pub fenced: bool,
    /// An object whose cached version a conflict has shown to be old.
    pub stale: Option<Object>,
    /// The value of the retry annotation that has been acted on.
    pub retry: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    pub steps: PerKind<Step>,
    pub notices: Vec<Notice>,
}

impl Plan {
    /// With nothing to do and nothing to wait for, the claim's memory can go.
    pub fn is_at_rest(&self) -> bool {
        Kind::BOTH.iter().all(|&kind| self.steps[kind] == Step::Rest)
    }

    /// The kind whose effect goes first, among those that `can_act`. Requests go before calls, so
    /// that the two calls of one edit leave together and a driver can merge them.
    pub fn first(&self, can_act: impl Fn(Kind) -> bool) -> Option<Kind> {
        let kinds = || Kind::BOTH.into_iter().filter(|&kind| can_act(kind));
        kinds()
            .find(|&kind| matches!(self.steps[kind], Step::Ask(_)))
            .or_else(|| kinds().find(|&kind| matches!(self.steps[kind], Step::Call(_))))
    }
}

impl Memory {
    /// Not to be called while a [`Request`] is under way. Planning again changes nothing.
    pub fn plan(&mut self, at: &Situation) -> Plan {
        if at.claim.retry.is_some() && at.claim.retry != self.retry {
            self.retry = at.claim.retry.clone();
            for kind in Kind::BOTH {
                self.tracks[kind].hurried = true;
                self.tracks[kind].stall = None;
            }
        }
        let mut notices = Vec::new();
        let steps = PerKind::from_fn(|kind| self.step(kind, at, &mut notices));
        Plan { steps, notices }
    }

    fn step(&mut self, kind: Kind, at: &Situation, notices: &mut Vec<Notice>) -> Step {
        let track = &mut self.tracks[kind];
        let turn = &mut Turn { kind, at: *at, track, fenced: self.fenced, notices };
        let wanted = match kind {
            Kind::Modify => modify::next(turn),
            Kind::Expand => expand::next(turn),
        };
        let stall = track.stall.filter(|&until| until > at.now.steady);
        let step = match (wanted, stall, self.stale) {
            (idle @ (Step::Rest | Step::Wait(_)), ..) => idle,
            _ if at.readiness == Readiness::Stopping && !track.phase.has_unstored_answer() => {
                Step::Wait(Wait::Successor)
            }
            (_, Some(until), _) => Step::Wait(Wait::Until(until)),
            (_, None, Some(object)) => Step::Ask(Request::Read(object)),
            (effect, None, None) => effect,
        };
        match step {
            Step::Rest => *track = Track::default(),
            // A secret is read for each call, not kept through a wait.
            Step::Wait(_) => track.secret = None,
            Step::Ask(_) | Step::Call(_) => {}
        }
        step
    }

    /// A successful write or read must be in the cache before the next plan.
    pub fn request_ended(
        &mut self,
        kind: Kind,
        request: Request,
        result: Result<(), Rejection>,
        at: &Situation,
    ) -> Option<Notice> {
        let track = &mut self.tracks[kind];
        match (request, result) {
            (Request::ReadSecret(key), Ok(())) => track.secret = Some(key),
            (Request::ReadSecret(key), Err(rejection)) => {
                let why = match &rejection {
                    Rejection::Refused(why) | Rejection::Unknown(why) => why,
                    Rejection::Conflict => "conflict",
                };
                let cause = Cause::new(
                    Reason::SecretUnavailable,
                    format!("cannot use secret {key}: {why}"),
                );
                track.hold = Some(Hold::Secret(back_off(&mut track.failures, at), cause));
            }
            (Request::Read(_), Ok(())) => self.stale = None,
            (Request::WriteClaim { purpose, notice, .. }, Ok(())) => {
                self.fenced = true;
                track.stalls = 0;
                if purpose == Purpose::Answer {
                    track.phase = Phase::Idle;
                }
                return notice;
            }
            (Request::WriteVolume(change), Ok(())) => {
                track.stalls = 0;
                if let Phase::Succeeded(goal, reply) = &track.phase
                    && change != VolumeChange::DropPreResizeCapacity
                {
                    track.phase = Phase::VolumeWritten(goal.clone(), *reply);
                }
            }
            (Request::WriteClaim { .. }, Err(Rejection::Conflict)) => {
                self.stale = Some(Object::Claim)
            }
            (Request::WriteVolume(_), Err(Rejection::Conflict)) => {
                self.stale = Some(Object::Volume)
            }
            (request, Err(rejection)) => {
                track.stall = Some(back_off(&mut track.stalls, at));
                match rejection {
                    Rejection::Refused(why) => {
                        return Some(Notice::failed(
                            kind,
                            format!("The API server refused: {why}"),
                        ));
                    }
                    Rejection::Unknown(_) | Rejection::Conflict => {
                        self.fenced &= !matches!(request, Request::WriteClaim { .. });
                    }
                }
            }
        }
        None
    }

    pub fn call_started(&mut self, call: &Call, at: &Situation) -> Notice {
        let goal = call.goal();
        let notice = Notice::started(&goal, &at.claim.volume);
        let track = &mut self.tracks[goal.kind()];
        (track.stopped, track.hold, track.slow, track.secret) = (None, None, None, None);
        track.announced = None;
        track.phase = Phase::InFlight(goal);
        notice
    }

    pub fn call_ended(
        &mut self,
        kind: Kind,
        result: Result<Reply, Failure>,
        at: &Situation,
    ) -> Option<Notice> {
        let track = &mut self.tracks[kind];
        let Phase::InFlight(goal) = track.phase.clone() else { return None };
        track.in_use = None;
        let cause = match result {
            Ok(reply) => replied(track, &goal, reply, at)?,
            Err(failure) => failed(track, &goal, &failure, at),
        };
        self.retry_together();
        let Cause { reason, message } = cause;
        Some(Notice::failed(kind, format!("Could not apply {goal}: {reason}: {message}")))
    }

    /// Two calls that left together and keep failing together are retried together, so that a
    /// driver can still merge them.
    fn retry_together(&mut self) {
        let PerKind { modify, expand } = &mut self.tracks;
        if let (Some(Hold::Backoff(one)), Some(Hold::Backoff(other))) =
            (&mut modify.hold, &mut expand.hold)
            && modify.failures == expand.failures
        {
            *one = (*one).max(*other);
            *other = *one;
        }
    }

    /// A restarted driver may answer differently, so calls that wait for it are due.
    pub fn driver_reconnected(&mut self) {
        for kind in Kind::BOTH {
            self.tracks[kind]
                .hold
                .take_if(|hold| matches!(hold, Hold::Backoff(_) | Hold::NewDriver));
        }
    }

    pub fn api_server_is_back(&mut self) {
        for kind in Kind::BOTH {
            self.tracks[kind].stall = None;
        }
    }

    /// Whether decisions now depend on [`Situation::usage`].
    pub fn needs_pods(&self) -> bool {
        self.tracks.expand.in_use.is_some()
    }
}

/// Returns what was wrong with the reply, if anything.
fn replied(track: &mut Track, goal: &Goal, reply: Reply, at: &Situation) -> Option<Cause> {
    track.phase = Phase::Succeeded(goal.clone(), reply);
    let shortfall = match goal {
        Goal::Size(size) => expand::shortfall(at.claim, *size, reply),
        Goal::Class(_) | Goal::Rollback(_) => None,
    };
    let cause = match shortfall {
        None => {
            track.failures = 0;
            return None;
        }
        Some(Shortfall::Tolerated(cause)) => cause,
        Some(Shortfall::Fault(cause)) => {
            track.phase = Phase::Failed(goal.clone(), Verdict::Stopped, cause.clone());
            cause
        }
    };
    // Either way the rest is still to be asked for, but not in a tight loop.
    track.stopped = Some(goal.clone());
    track.hold = Some(Hold::Backoff(back_off(&mut track.failures, at)));
    Some(cause)
}

fn failed(track: &mut Track, goal: &Goal, failure: &Failure, at: &Situation) -> Cause {
    let verdict = failure.verdict(goal.kind());
    let said = |code| failure.origin == Origin::Driver && failure.code == code;
    if verdict == Verdict::Stopped {
        track.stopped = Some(goal.clone());
    }
    if verdict == Verdict::Infeasible {
        track.slow = Some(at.now.steady + at.rules.schedule.max);
    } else if said(Code::Unimplemented) {
        track.hold = Some(Hold::NewDriver);
    } else {
        track.hold = Some(Hold::Backoff(back_off(&mut track.failures, at)));
    }
    if said(Code::FailedPrecondition) && goal.kind() == Kind::Expand && at.rules.handle_in_use_error
    {
        track.in_use = Some(InUse::Reported);
    }
    let cause = Cause::new(Reason::Failed(failure.code), &failure.message);
    track.phase = Phase::Failed(goal.clone(), verdict, cause.clone());
    cause
}

/// Counts a failure and says when to try again. The jitter comes from the claim's UID, so claims
/// that failed at one moment drift apart.
fn back_off(failures: &mut u32, at: &Situation) -> Time {
    let mut seed = DefaultHasher::new();
    (&at.claim.uid, *failures).hash(&mut seed);
    let delay = at.rules.schedule.delay(*failures, seed.finish());
    *failures = failures.saturating_add(1);
    at.now.steady + delay
}
