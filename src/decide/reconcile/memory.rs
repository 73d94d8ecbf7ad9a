//! Runs the two state machines on one claim, and folds the end of each effect into memory.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::context::Context;
use super::effect::{
    Call, Event, Goal, Object, Purpose, Reply, Request, RequestError, Step, VolumeChange, Wait,
};
use super::expand::Shortfall;
use super::operation::{Delay, InUse, Operation, Phase, Pin};
use super::situation::{Config, Readiness, Situation};
use super::{expand, modify};
use crate::decide::Name;
use crate::decide::call::{Code, Failure, FailureKind, Kind, Origin, PerKind};
use crate::decide::objects::claim::Claim;
use crate::decide::objects::condition::{Cause, ConditionType, Reason};
use crate::decide::time::Time;

/// What this process, in this term, knows about one claim UID bound to one volume UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    pub operations: PerKind<Operation>,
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
    pub events: Vec<Event>,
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
    /// What the sidecar that wrote this claim's conditions remembers of its class, with each
    /// backoff at its longest. `open` is the call that the claim records as unfinished.
    pub fn of_modification(claim: &Claim, open: Option<Goal>, pin: Pin, config: &Config) -> Self {
        let mut memory = Self { fenced: true, ..Self::default() };
        let operation = &mut memory.operations.modify;
        let due = Time::default() + config.backoff.max;
        operation.asked = claim.spec.clone().map(Goal::Class);
        operation.stopped = open.clone().filter(|_| pin == Pin::Free);
        operation.goal = open.clone().or_else(|| modify::goal(claim, pin, config.quota));
        match (claim.conditions.get(ConditionType::ModifyVolumeError), open) {
            (Some(error), _) if error.reason == Reason::SecretUnavailable => {
                let cause = Cause::new(error.reason.clone(), &error.message);
                operation.delay = Some(Delay::Secret(due, cause));
            }
            (Some(error), Some(_)) if error.reason == Reason::Failed(Code::Unimplemented) => {
                operation.delay = Some(Delay::NewDriver);
            }
            (Some(error), Some(_)) if !error.reason.is_block() => {
                operation.delay = Some(Delay::Backoff(due));
            }
            (None, Some(open)) => operation.phase = Phase::InFlight(open),
            _ => {}
        }
        memory
    }

    pub fn waits_for_secret(&self, kind: Kind) -> bool {
        matches!(self.operations[kind].delay, Some(Delay::Secret(..)))
    }

    /// Not to be called while a [`Request`] is under way. Planning again changes nothing.
    pub fn plan(&mut self, at: &Situation) -> Plan {
        if at.claim.retry.is_some() && at.claim.retry != self.retry {
            self.retry = at.claim.retry.clone();
            for kind in Kind::BOTH {
                self.operations[kind].retry_now = true;
                self.operations[kind].api_backoff = None;
            }
        }
        let mut events = Vec::new();
        let steps = PerKind::from_fn(|kind| self.step(kind, at, &mut events));
        Plan { steps, events }
    }

    fn step(&mut self, kind: Kind, at: &Situation, events: &mut Vec<Event>) -> Step {
        let operation = &mut self.operations[kind];
        let cx = &mut Context { kind, at: *at, operation, fenced: self.fenced, events };
        let wanted = match kind {
            Kind::Modify => modify::next(cx),
            Kind::Expand => expand::next(cx),
        };
        let api_backoff = operation.api_backoff.filter(|&until| until > at.now.steady);
        let step = match (wanted, api_backoff, self.stale) {
            (idle @ (Step::Rest | Step::Wait(_)), ..) => idle,
            _ if at.readiness == Readiness::Stopping && !operation.phase.has_unstored_answer() => {
                Step::Wait(Wait::Successor)
            }
            (_, Some(until), _) => Step::Wait(Wait::Until(until)),
            (_, None, Some(object)) => Step::Ask(Request::Read(object)),
            (effect, None, None) => effect,
        };
        match step {
            Step::Rest => *operation = Operation::default(),
            // A secret is read for each call, not kept through a wait.
            Step::Wait(_) => operation.secret = None,
            Step::Ask(_) | Step::Call(_) => {}
        }
        step
    }

    /// A successful write or read must be in the cache before the next plan.
    pub fn request_ended(
        &mut self,
        kind: Kind,
        request: Request,
        result: Result<(), RequestError>,
        at: &Situation,
    ) -> Option<Event> {
        let operation = &mut self.operations[kind];
        match (request, result) {
            (Request::ReadSecret(key), Ok(())) => operation.secret = Some(key),
            (Request::ReadSecret(key), Err(error)) => {
                let why = match &error {
                    RequestError::Refused(why) | RequestError::Unknown(why) => why,
                    RequestError::Conflict => "conflict",
                };
                let cause = Cause::new(
                    Reason::SecretUnavailable,
                    format!("cannot use secret {key}: {why}"),
                );
                operation.delay = Some(Delay::Secret(back_off(&mut operation.failures, at), cause));
            }
            (Request::Read(_), Ok(())) => self.stale = None,
            (Request::WriteClaim { purpose, event, .. }, Ok(())) => {
                self.fenced = true;
                operation.api_failures = 0;
                if purpose == Purpose::Answer {
                    operation.phase = Phase::Idle;
                }
                return event;
            }
            (Request::WriteVolume(change), Ok(())) => {
                operation.api_failures = 0;
                if let Phase::Succeeded(goal, reply) = &operation.phase
                    && change != VolumeChange::DropPreResizeCapacity
                {
                    operation.phase = Phase::VolumeWritten(goal.clone(), *reply);
                }
            }
            (Request::WriteClaim { .. }, Err(RequestError::Conflict)) => {
                self.stale = Some(Object::Claim)
            }
            (Request::WriteVolume(_), Err(RequestError::Conflict)) => {
                self.stale = Some(Object::Volume)
            }
            (request, Err(error)) => {
                operation.api_backoff = Some(back_off(&mut operation.api_failures, at));
                match error {
                    RequestError::Refused(why) => {
                        return Some(Event::failed(kind, format!("The API server refused: {why}")));
                    }
                    RequestError::Unknown(_) | RequestError::Conflict => {
                        self.fenced &= !matches!(request, Request::WriteClaim { .. });
                    }
                }
            }
        }
        None
    }

    pub fn call_started(&mut self, call: &Call, at: &Situation) -> Event {
        let goal = call.goal();
        let event = Event::started(&goal, &at.claim.volume);
        let operation = &mut self.operations[goal.kind()];
        (operation.stopped, operation.delay, operation.slow, operation.secret) =
            (None, None, None, None);
        operation.announced = None;
        operation.phase = Phase::InFlight(goal);
        event
    }

    pub fn call_ended(
        &mut self,
        kind: Kind,
        result: Result<Reply, Failure>,
        at: &Situation,
    ) -> Option<Event> {
        let operation = &mut self.operations[kind];
        let Phase::InFlight(goal) = operation.phase.clone() else { return None };
        operation.in_use = None;
        let cause = match result {
            Ok(reply) => replied(operation, &goal, reply, at)?,
            Err(failure) => failed(operation, &goal, &failure, at),
        };
        self.retry_together();
        let Cause { reason, message } = cause;
        Some(Event::failed(kind, format!("Could not apply {goal}: {reason}: {message}")))
    }

    /// Two calls that left together and keep failing together are retried together, so that a
    /// driver can still merge them.
    fn retry_together(&mut self) {
        let PerKind { modify, expand } = &mut self.operations;
        if let (Some(Delay::Backoff(one)), Some(Delay::Backoff(other))) =
            (&mut modify.delay, &mut expand.delay)
            && modify.failures == expand.failures
        {
            *one = (*one).max(*other);
            *other = *one;
        }
    }

    /// A restarted driver may answer differently, so calls that wait for it are due.
    pub fn driver_reconnected(&mut self) {
        for kind in Kind::BOTH {
            self.operations[kind]
                .delay
                .take_if(|delay| matches!(delay, Delay::Backoff(_) | Delay::NewDriver));
        }
    }

    pub fn api_server_is_back(&mut self) {
        for kind in Kind::BOTH {
            self.operations[kind].api_backoff = None;
        }
    }

    /// Whether decisions now depend on [`Situation::usage`].
    pub fn needs_pods(&self) -> bool {
        self.operations.expand.in_use.is_some()
    }
}

/// Returns what was wrong with the reply, if anything.
fn replied(operation: &mut Operation, goal: &Goal, reply: Reply, at: &Situation) -> Option<Cause> {
    operation.phase = Phase::Succeeded(goal.clone(), reply);
    let shortfall = match goal {
        Goal::Size(size) => expand::shortfall(at.claim, *size, reply),
        Goal::Class(_) | Goal::Rollback(_) => None,
    };
    let cause = match shortfall {
        None => {
            operation.failures = 0;
            return None;
        }
        Some(Shortfall::Tolerated(cause)) => cause,
        Some(Shortfall::Fault(cause)) => {
            operation.phase = Phase::Failed(goal.clone(), FailureKind::Stopped, cause.clone());
            cause
        }
    };
    // Either way the rest is still to be asked for, but not in a tight loop.
    operation.stopped = Some(goal.clone());
    operation.delay = Some(Delay::Backoff(back_off(&mut operation.failures, at)));
    Some(cause)
}

fn failed(operation: &mut Operation, goal: &Goal, failure: &Failure, at: &Situation) -> Cause {
    let verdict = failure.kind(goal.kind());
    let said = |code| failure.origin == Origin::Driver && failure.code == code;
    if verdict == FailureKind::Stopped {
        operation.stopped = Some(goal.clone());
    }
    if verdict == FailureKind::Infeasible {
        operation.slow = Some(at.now.steady + at.config.backoff.max);
    } else if said(Code::Unimplemented) {
        operation.delay = Some(Delay::NewDriver);
    } else {
        operation.delay = Some(Delay::Backoff(back_off(&mut operation.failures, at)));
    }
    if said(Code::FailedPrecondition)
        && goal.kind() == Kind::Expand
        && at.config.handle_in_use_error
    {
        operation.in_use = Some(InUse::Reported);
    }
    let cause = Cause::new(Reason::Failed(failure.code), &failure.message);
    operation.phase = Phase::Failed(goal.clone(), verdict, cause.clone());
    cause
}

/// Counts a failure and says when to try again. The jitter comes from the claim's UID, so claims
/// that failed at one moment drift apart.
fn back_off(failures: &mut u32, at: &Situation) -> Time {
    let mut seed = DefaultHasher::new();
    (&at.claim.uid, *failures).hash(&mut seed);
    let delay = at.config.backoff.delay(*failures, seed.finish());
    *failures = failures.saturating_add(1);
    at.now.steady + delay
}
