//! One state of a world, and what each action makes of it.

use std::hash::{Hash, Hasher};

use super::flaw::Flaw;
use super::ghost::{ClassGhost, Judgement, Outcome, Promise, SizeGhost, keeps_to_its_half};
use super::normal;
use super::world::{Action, Growth, MISSING, Successor, World};
use crate::decide::call::{Code, Kind, Origin};
use crate::decide::objects::claim::{Claim, Modification};
use crate::decide::objects::quantity::Bytes;
use crate::decide::reconcile::effect::{Call, Goal, Object, Reply, Request, Step, Wait};
use crate::decide::reconcile::situation::{Quota, Recovery};
use crate::harness::object::Fate;
use crate::harness::shared::Shared;
use crate::harness::{CLASSES, DRIVER, Harness, Pv, failure, gi};

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct State {
    pub harness: Harness,
    pub next: Shared<Next>,
    pub class: ClassGhost,
    pub size: SizeGhost,
    pub broken: Option<Promise>,
    /// What is left of the budgets.
    pub edits: u8,
    pub faults: u8,
    pub classes_named: u8,
}

/// The sidecar's latest plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Next {
    pub effect: Option<(Kind, Step)>,
    pub has_timer: bool,
    pub is_at_rest: bool,
}

/// It follows from the rest of the state.
impl Hash for Next {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl State {
    pub fn new(world: &World, class: Option<&str>) -> Self {
        let mut state = Self {
            harness: world.beginning(class),
            next: Shared::default(),
            class: ClassGhost::default(),
            size: SizeGhost { disk: gi(1), running: None },
            broken: None,
            edits: world.edits,
            faults: world.faults,
            classes_named: class.is_some().into(),
        };
        state.plan(world);
        state
    }

    pub fn after(&self, world: &World, action: Action) -> Self {
        let mut next = self.clone();
        next.faults -= u8::from(action.is_fault());
        next.broken = next.apply(world, action).and_then(|()| next.judge(self, world)).err();
        normal::stamps(&mut next.harness.claim);
        let is_seen = !matches!(
            action,
            Action::AskClass(_)
                | Action::AskSize(_)
                | Action::CallLandsLate(_)
                | Action::WriteLandsLate(..)
                | Action::Node(_)
                | Action::Recreate
        );
        if is_seen {
            next.plan(world);
        }
        next
    }

    pub fn size_in_flight(&self) -> Option<Bytes> {
        match self.harness.flights.expand.as_ref()?.goal {
            Goal::Size(size) => Some(size),
            Goal::Class(_) | Goal::Rollback(_) => None,
        }
    }

    fn plan(&mut self, world: &World) {
        let plan = self.harness.plan(|memory, at| match world.flaw {
            None => memory.plan(at),
            Some(flaw) => flaw.plan(memory, at),
        });
        normal::memory(&mut self.harness.memory);
        let is_timer = |step: &Step| matches!(step, Step::Wait(Wait::Until(_)));
        self.next = Shared::from(Next {
            has_timer: is_timer(&plan.steps.modify) || is_timer(&plan.steps.expand),
            is_at_rest: plan.is_at_rest(),
            effect: plan.first(|_| true).map(|kind| (kind, plan.steps[kind].clone())),
        });
    }

    fn apply(&mut self, world: &World, action: Action) -> Judgement {
        let Harness { claim, volume, setting, memory, .. } = &mut self.harness;
        match action {
            Action::AskClass(class) => {
                self.edits -= 1;
                let unnamed = CLASSES.get(usize::from(self.classes_named)).copied();
                self.classes_named += u8::from(class.is_some() && class == unnamed);
                claim.edit(|claim| claim.spec = class.map(Into::into));
            }
            Action::AskSize(size) => {
                self.edits -= 1;
                claim.edit(|claim| claim.request = size);
            }
            Action::ClassAppears => setting.add_class(MISSING, DRIVER),
            Action::CatchUp(object) => self.harness.catch_up(object),
            Action::TimePasses => normal::end_waits(memory),
            Action::Act(fate) => return self.act(world, fate),
            Action::Answer(kind, outcome) => self.answer(world, kind, outcome, None),
            Action::AnswerOddly(size) => {
                self.answer(world, Kind::Expand, Outcome::Applied, Some(size));
            }
            Action::CallLandsLate(Kind::Modify) => self.class.landed(),
            Action::CallLandsLate(Kind::Expand) => self.size.grown(self.size.running.unwrap()),
            Action::WriteLandsLate(Object::Claim, index) => {
                let late = claim.late.remove(index);
                claim.store(late);
            }
            Action::WriteLandsLate(Object::Volume, index) => {
                let late = volume.late.remove(index);
                self.class.volume_overwritten |= late.class != volume.stored.class;
                volume.store(late);
            }
            Action::Node(kubelet) => kubelet.act(&mut self.harness),
            Action::Restart(successor) => self.restart(world, successor),
            Action::Depose(successor) => {
                self.act(world, Fate::Delayed)?;
                self.restart(world, successor);
            }
            Action::Recreate => {
                self.harness.recreate_claim();
                // The promises hold per claim UID.
                (self.class, self.size.running) = (ClassGhost::default(), None);
            }
        }
        Ok(())
    }

    fn act(&mut self, world: &World, fate: Fate) -> Judgement {
        let (kind, request) = match self.next.effect.clone() {
            Some((kind, Step::Ask(request))) => (kind, request),
            Some((_, Step::Call(call))) => return self.call(world, &call),
            idle => panic!("{idle:?} is no effect"),
        };
        let Harness { claim, volume, .. } = &self.harness;
        let can_land = self.harness.can_land(&request);
        if can_land {
            Promise::Quiet.demands(!needs_nothing(kind, &claim.stored, &volume.stored))?;
        }
        if let Request::WriteClaim { after, .. } = &request {
            Promise::HalvesApart.demands(keeps_to_its_half(kind, &claim.cached, after))?;
        }
        let before = claim.cached.clone();
        self.harness.request(kind, request, fate);
        let claim = &mut self.harness.claim;
        if world.flaw == Some(Flaw::StaleRead) && can_land && claim.cached != before {
            (claim.cached, claim.behind) = (before, true);
        }
        Ok(())
    }

    fn call(&mut self, world: &World, call: &Call) -> Judgement {
        self.harness.call(call);
        let Harness { claim, flights, .. } = &self.harness;
        let both_fly = flights.modify.is_some() && flights.expand.is_some();
        Promise::HalvesApart.demands(!(world.serialize && both_fly))?;
        if claim.cached.uid != claim.stored.uid {
            return Ok(());
        }
        match call {
            Call::Modify { class, .. } => {
                self.class.sent(&class.parameters["tier"].as_str().into(), &claim.stored)?;
            }
            Call::Expand { size, .. } => {
                if world.recovery == Recovery::On {
                    self.size.judge_call(*size, &claim.stored)?;
                }
                self.size.sent(*size);
            }
        }
        Ok(())
    }

    fn answer(&mut self, world: &World, kind: Kind, outcome: Outcome, odd: Option<Bytes>) {
        let size = odd.or(self.size_in_flight()).filter(|_| kind == Kind::Expand);
        self.call_ended(kind, outcome);
        let result = match (outcome, size) {
            (Outcome::Applied, None) => Ok(Reply::Modified),
            (Outcome::Applied, Some(size)) => {
                self.size.grown(size);
                let is_done = world.growth == Some(Growth::Controller);
                Ok(if is_done { Reply::Expanded(size) } else { Reply::AwaitsNode(size) })
            }
            (Outcome::Infeasible, _) => Err(failure(Code::InvalidArgument, Origin::Driver)),
            (Outcome::Stopped, _) => Err(failure(Code::Internal, Origin::Driver)),
            (Outcome::TimedOut, _) => Err(failure(Code::DeadlineExceeded, Origin::Local)),
        };
        self.harness.answer(kind, result);
    }

    fn call_ended(&mut self, kind: Kind, outcome: Outcome) {
        let stored = &self.harness.claim.stored;
        let flight =
            self.harness.flights[kind].as_ref().filter(|flight| flight.claim == stored.uid);
        match flight.map(|flight| &flight.goal) {
            Some(Goal::Class(class) | Goal::Rollback(class)) => {
                self.class.ended(class, outcome, stored);
            }
            Some(Goal::Size(size)) => self.size.ended(*size, outcome),
            None => {}
        }
    }

    fn restart(&mut self, world: &World, successor: Successor) {
        Kind::BOTH.into_iter().for_each(|kind| self.call_ended(kind, Outcome::TimedOut));
        self.harness.restart();
        let Harness { claim, volume, setting, .. } = &mut self.harness;
        match successor {
            Successor::Same => {}
            Successor::FlagFlipped => {
                let is_strict = setting.config.quota == Quota::Strict;
                setting.config.quota = if is_strict { Quota::Flexible } else { Quota::Strict };
            }
            Successor::CacheBehind => {
                let first = world.beginning(None);
                (claim.cached, claim.behind) = (first.claim.stored, true);
                volume.behind = volume.stored != first.volume.stored;
                volume.cached = first.volume.stored;
            }
        }
    }

    fn judge(&mut self, before: &Self, world: &World) -> Judgement {
        let (old, new) = (&before.harness.claim.stored, &self.harness.claim.stored);
        let (was, is) = (&before.harness.volume.stored.view, &self.harness.volume.stored.view);
        if old.uid == new.uid {
            self.class.written(old, new, &self.harness.volume.stored)?;
            Promise::NeverShrink.demands(new.capacity >= old.capacity)?;
        }
        let was_only_asked_for = world.growth == Some(Growth::NodeOnly)
            && world.recovery == Recovery::On
            && is.capacity >= new.capacity;
        Promise::NeverShrink.demands(is.capacity >= was.capacity || was_only_asked_for)?;
        if world.growth != Some(Growth::NodeOnly) {
            Promise::Truth.demands(new.capacity <= is.capacity && is.capacity <= self.size.disk)?;
        }
        self.class.lenient = self.harness.setting.config.quota == Quota::Flexible
            || (self.class.lenient && new.modification != Modification::Settled);
        self.class.judge(new)
    }
}

pub fn needs_nothing(kind: Kind, claim: &Claim, volume: &Pv) -> bool {
    match kind {
        Kind::Modify => claim.modification == Modification::Settled && claim.spec == claim.current,
        Kind::Expand => {
            claim.capacity >= claim.request.max(volume.view.capacity)
                && volume.pre_resize_capacity.is_none()
        }
    }
}
