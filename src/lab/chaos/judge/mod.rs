//! Holds a history against the promises. It is pure, and shares no decision with the sidecar.
//!
//! The watch lags the calls, so the order of a call and a version is not always known. A rule
//! fails only if no possible order keeps it.

mod calls;
mod late;
#[cfg(test)]
mod tests;
mod writes;

use serde::Serialize;

use super::history::{History, Story};
use crate::decide::call::{Code, Kind};
use crate::decide::objects::claim::{Claim, Modification, Resize};
use crate::decide::objects::condition::ConditionType::ModifyingVolume;
use crate::decide::reconcile::situation::Quota;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Promise {
    Truth,
    IntentFirst,
    NoOvertaking,
    ChargeStays,
    Convergence,
    Quiet,
    Strict,
    NeverShrink,
    NoCrash,
}

#[derive(Serialize)]
pub struct Violation {
    pub promise: Promise,
    /// A claim's volume, or a process.
    pub subject: String,
    pub what: String,
    pub history: Vec<String>,
}

pub struct Judgement {
    /// The first of each claim and promise.
    pub violations: Vec<Violation>,
    /// Calls that a frozen leader delivered after its successor's, which no promise covers.
    pub late_calls: usize,
}

pub fn judge(history: &History) -> Judgement {
    let mut callers = late::Callers::of(history);
    let mut violations = Vec::new();
    for story in &history.stories {
        let timely = Story { calls: callers.without_late(&story.calls), ..story.clone() };
        let is_strict = history.quota == Quota::Strict;
        let findings = [
            (Promise::Truth, writes::truth(&timely)),
            (Promise::IntentFirst, calls::intent_first(story, &callers)),
            (Promise::NoOvertaking, calls::no_overtaking(&timely)),
            (Promise::ChargeStays, writes::charge_stays(&timely)),
            (Promise::Convergence, unfinished(history, story)),
            (Promise::Quiet, writes::quiet(story, history.quiet_from)),
            (Promise::Strict, writes::strict(&timely).filter(|_| is_strict)),
            (Promise::NeverShrink, calls::never_shrink(story, &callers)),
        ];
        violations.extend(findings.into_iter().filter_map(|(promise, what)| {
            Some(Violation {
                promise,
                what: what?,
                subject: story.volume.clone(),
                history: story.lines(),
            })
        }));
    }
    Judgement { violations, late_calls: callers.late_calls() }
}

/// What the claim still lacks, if it has neither converged nor come to a specified rest.
pub fn unfinished(history: &History, story: &Story) -> Option<String> {
    let claim = &story.versions.last().filter(|_| story.deleted.is_none())?.claim;
    // CSI forbids a retry on the same connection.
    let awaits_new_driver = |kind| {
        story.calls.iter().rfind(|call| call.kind() == kind).is_some_and(|call| {
            call.code() == Some(Code::Unimplemented) && call.arrived > history.driver_started
        })
    };
    let class_rests = match (&claim.modification, &claim.spec) {
        (Modification::Settled, _) => has_its_class(claim),
        (Modification::Pending(_), Some(spec)) => *spec == history.missing_class,
        (Modification::Pending(Some(_)) | Modification::Infeasible(_), None) => {
            !claim.conditions.has(ModifyingVolume)
        }
        _ => false,
    };
    if !class_rests && !awaits_new_driver(Kind::Modify) {
        return Some("its class neither settled nor came to rest after the faults".into());
    }
    let lacks_space = !has_its_size(claim) && !awaits_new_driver(Kind::Expand);
    lacks_space.then(|| "it did not reach its size after the faults".into())
}

fn has_its_class(claim: &Claim) -> bool {
    claim.modification == Modification::Settled
        && (claim.spec.is_none() || claim.spec == claim.current)
}

fn has_its_size(claim: &Claim) -> bool {
    claim.capacity >= claim.request && claim.resize == Resize::None
}
