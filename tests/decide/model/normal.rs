//! Keeps the state space finite. The clock stands still, and a deadline is either ahead or past.

use crate::decide::objects::claim::Claim;
use crate::decide::objects::condition::Condition;
use crate::decide::reconcile::memory::Memory;
use crate::decide::reconcile::operation::{Delay, Operation};
use crate::decide::time::Time;
use crate::harness::START;
use crate::harness::object::Object;
use crate::harness::shared::Shared;

const PAST: Time = START.steady;
const AHEAD: Time = Time(PAST.0 + 1);

fn for_each_deadline(operation: &mut Operation, change: fn(&mut Time)) {
    if let Some(Delay::Backoff(due) | Delay::Secret(due, _)) = &mut operation.delay {
        change(due);
    }
    if let Some(due) = &mut operation.slow {
        change(due);
    }
    if let Some(due) = &mut operation.api_backoff {
        change(due);
    }
}

/// Counters only set the length of a wait.
pub fn memory(memory: &mut Memory) {
    for operation in [&mut memory.operations.modify, &mut memory.operations.expand] {
        (operation.failures, operation.api_failures) = (0, 0);
        for_each_deadline(operation, |due| *due = AHEAD.min(*due));
        operation.api_backoff.take_if(|due| *due == PAST);
    }
}

pub fn end_waits(memory: &mut Memory) {
    for operation in [&mut memory.operations.modify, &mut memory.operations.expand] {
        for_each_deadline(operation, |due| *due = PAST);
    }
}

/// A fencing write moves a stamp. Its new version stays, and the stamp is put back.
pub fn stamps(claim: &mut Object<Claim>) {
    fn put_back(claim: &mut Shared<Claim>) {
        let probed = Some(START.wall);
        if claim.conditions.iter().any(|condition| condition.probed != probed) {
            let all = claim.conditions.iter().map(|old| Condition { probed, ..old.clone() });
            claim.conditions = all.collect();
        }
    }
    put_back(&mut claim.stored);
    put_back(&mut claim.cached);
}
