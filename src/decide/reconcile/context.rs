//! The moves that both state machines make on the way to a call.

use std::time::Duration;

use super::effect::{Event, Goal, Purpose, Request, Step, Wait};
use super::operation::{Delay, Operation, Phase};
use super::situation::{Readiness, Situation};
use crate::decide::call::Kind;
use crate::decide::objects::claim::{Claim, Key};
use crate::decide::objects::condition::{Cause, ConditionType};

/// One state machine's look at one claim.
pub struct Context<'a> {
    pub kind: Kind,
    pub at: Situation<'a>,
    pub operation: &'a mut Operation,
    pub fenced: bool,
    pub events: &'a mut Vec<Event>,
}

/// What stands between a goal and the write of its intent.
pub enum Obstacle {
    Blocked(Cause, Wait),
    Wait(Wait),
    Unread(Key),
}

impl Context<'_> {
    /// A write of `after`, unless the claim already says all that.
    pub fn write(&self, mut after: Claim, purpose: Purpose, event: Option<Event>) -> Option<Step> {
        let event = event.filter(|_| after != *self.at.claim);
        // Whatever we write acknowledges an admin's retry, which has been acted on by now.
        after.retry = None;
        (after != *self.at.claim)
            .then(|| Step::Ask(Request::WriteClaim { after: Box::new(after), purpose, event }))
    }

    /// The write that stores an answer. If none is needed, the answer is done with.
    pub fn store(&mut self, after: Claim, event: Option<Event>) -> Option<Step> {
        if after == *self.at.claim {
            return self.forget_answer(event);
        }
        self.write(after, Purpose::Answer, event)
    }

    pub fn forget_answer(&mut self, event: Option<Event>) -> Option<Step> {
        self.operation.phase = Phase::Idle;
        self.events.extend(event);
        None
    }

    /// The write that must precede a call, if one must. Without a fence, a write is made even if
    /// it only moves the time of `progress`: it fails any late write of an earlier leader or ours.
    pub fn intend(&self, mut after: Claim, progress: ConditionType) -> Option<Step> {
        if !self.fenced && after == *self.at.claim {
            after.conditions.touch(progress, self.at.now.wall);
        }
        self.write(after, Purpose::Intent, None)
    }

    /// Puts a block on the claim as the condition `error`, with an event when that is news.
    pub fn report(
        &self,
        mut after: Claim,
        error: ConditionType,
        goal: &Goal,
        cause: &Cause,
    ) -> Option<Step> {
        after.conditions.set(error, cause.reason.clone(), &cause.message, self.at.now.wall);
        let is_news = after.conditions.get(error) != self.at.claim.conditions.get(error);
        self.write(after, Purpose::Report, is_news.then(|| self.blocked_event(goal, cause)))
    }

    pub fn blocked_event(&self, goal: &Goal, cause: &Cause) -> Event {
        Event::failed(self.kind, format!("Cannot apply {goal}: {}", cause.message))
    }

    /// What is left of the slow interval. After a restart it runs from the stored failure.
    pub fn slow_wait(&mut self, error: ConditionType) -> Option<Wait> {
        let (now, interval) = (self.at.now, self.at.config.backoff.max);
        let due = *self.operation.slow.get_or_insert_with(|| {
            let failure = self.at.claim.conditions.get(error).filter(|c| !c.reason.is_block());
            let Some(failed) = failure.and_then(|c| c.probed.or(c.changed)) else {
                return now.steady;
            };
            // Stamps are whole seconds; rounding down keeps the retry from coming early.
            let passed = now.wall.since(failed).saturating_sub(Duration::from_secs(1));
            now.steady + interval.saturating_sub(passed)
        });
        (due > now.steady).then_some(Wait::Until(due))
    }

    pub fn obstacle(&self, secret: Option<&Key>) -> Option<Obstacle> {
        let now = self.at.now.steady;
        match &self.operation.delay {
            Some(Delay::Secret(due, cause)) if *due > now => {
                return Some(Obstacle::Blocked(cause.clone(), Wait::Until(*due)));
            }
            Some(Delay::Backoff(due)) if *due > now => {
                return Some(Obstacle::Wait(Wait::Until(*due)));
            }
            Some(Delay::NewDriver) => return Some(Obstacle::Wait(Wait::Driver)),
            Some(Delay::Secret(..) | Delay::Backoff(_)) | None => {}
        }
        if self.at.readiness != Readiness::Ready {
            return Some(Obstacle::Wait(Wait::Driver));
        }
        let calls = self.at.calls;
        if calls[self.kind] || (self.at.config.serialize_calls && calls[self.kind.other()]) {
            return Some(Obstacle::Wait(Wait::Answer));
        }
        secret
            .filter(|key| self.operation.secret.as_ref() != Some(key))
            .cloned()
            .map(Obstacle::Unread)
    }
}
