//! Broken rules, wrapped around the real functions, which the check must catch.

use crate::decide::objects::claim::{Claim, Modification};
use crate::decide::reconcile::effect::{
    Call, Goal, Purpose, Reply, Request, Step, VolumeChange, Wait,
};
use crate::decide::reconcile::memory::{Memory, Plan};
use crate::decide::reconcile::operation::Phase;
use crate::decide::reconcile::situation::{Config, Quota, Situation};
use crate::decide::reconcile::{expand, modify};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    TargetClearedOnInfeasible,
    PinForgottenAtRestart,
    CallBeforeWrite,
    /// The reply to a write does not enter the cache. Injected where requests are served.
    StaleRead,
    FailureTakenForSuccess,
    PendingNeverWakes,
    WriteWhenSettled,
    StrictFlagIgnored,
    ReplyWrittenAsItIs,
}

impl Flaw {
    pub fn plan(self, memory: &mut Memory, at: &Situation) -> Plan {
        self.corrupt_memory(memory, at);
        let config = Config { quota: Quota::Flexible, ..at.config.clone() };
        let config = if self == Self::StrictFlagIgnored { &config } else { at.config };
        let mut plan = memory.plan(&Situation { config, ..*at });
        if let Some(step) = self.instead_of(&plan.steps.modify, at) {
            plan.steps.modify = step;
        }
        if self == Self::ReplyWrittenAsItIs
            && let Step::Ask(Request::WriteVolume(VolumeChange::Capacity { grow_to, .. })) =
                &mut plan.steps.expand
            && let Phase::Succeeded(_, Reply::Expanded(size)) = memory.operations.expand.phase
        {
            *grow_to = Some(size);
        }
        plan
    }

    fn corrupt_memory(self, memory: &mut Memory, at: &Situation) {
        let is_new = *memory == Memory::default();
        match (self, &memory.operations.modify.phase) {
            (Self::PinForgottenAtRestart, _) if is_new => {
                memory.operations.modify.stopped = modify::last_tried(at.claim);
                memory.operations.expand.stopped = expand::maybe_under_way(at).map(Goal::Size);
            }
            (Self::FailureTakenForSuccess, Phase::Failed(goal, ..)) => {
                memory.operations.modify.phase = Phase::Succeeded(goal.clone(), Reply::Modified);
            }
            _ => {}
        }
    }

    fn instead_of(self, step: &Step, at: &Situation) -> Option<Step> {
        let write = |after, purpose| {
            Step::Ask(Request::WriteClaim { after: Box::new(after), purpose, event: None })
        };
        let Step::Ask(Request::WriteClaim { after, purpose, .. }) = step else {
            let is_idle = self == Self::WriteWhenSettled && *step == Step::Rest;
            return is_idle.then(|| write(at.claim.clone(), Purpose::Report));
        };
        match (self, &at.claim.modification, &after.modification) {
            (Self::TargetClearedOnInfeasible, _, Modification::Infeasible(_)) => {
                let modification = Modification::Pending(None);
                Some(write(Claim { modification, ..(**after).clone() }, *purpose))
            }
            (Self::CallBeforeWrite, Modification::Settled, Modification::InProgress(target)) => {
                let class = at.classes?[target].clone();
                Some(Step::Call(Call::Modify { goal: Goal::Class(target.clone()), class }))
            }
            (Self::PendingNeverWakes, Modification::Pending(_), Modification::InProgress(_)) => {
                Some(Step::Wait(Wait::Unblocked))
            }
            _ => None,
        }
    }
}
