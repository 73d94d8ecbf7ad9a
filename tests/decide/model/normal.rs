//! Keeps the state space finite. The clock stands still, and a deadline is either ahead or past.

use crate::decide::claim::Claim;
use crate::decide::condition::Condition;
use crate::decide::step::Memory;
use crate::decide::time::Time;
use crate::decide::track::{Hold, Track};
use crate::harness::START;
use crate::harness::object::Object;
use crate::harness::shared::Shared;

const PAST: Time = START.steady;
const AHEAD: Time = Time(PAST.0 + 1);

fn for_each_deadline(track: &mut Track, change: fn(&mut Time)) {
    if let Some(Hold::Backoff(due) | Hold::Secret(due, _)) = &mut track.hold {
        change(due);
    }
    if let Some(due) = &mut track.slow {
        change(due);
    }
    if let Some(due) = &mut track.stall {
        change(due);
    }
}

/// Counters only set the length of a wait.
pub fn memory(memory: &mut Memory) {
    for track in [&mut memory.tracks.modify, &mut memory.tracks.expand] {
        (track.failures, track.stalls) = (0, 0);
        for_each_deadline(track, |due| *due = AHEAD.min(*due));
        track.stall.take_if(|due| *due == PAST);
    }
}

pub fn end_waits(memory: &mut Memory) {
    for track in [&mut memory.tracks.modify, &mut memory.tracks.expand] {
        for_each_deadline(track, |due| *due = PAST);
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
