//! The worlds that are checked, and the flaws that the check must catch.

use super::explore::{Milestone, prove, refute};
use super::flaw::Flaw;
use super::state::State;
use super::world::{Growth, World};
use crate::decide::objects::claim::{Claim, Modification, Resize};
use crate::decide::objects::condition::{ConditionType, Reason};
use crate::decide::reconcile::config::{Quota, Recovery};
use crate::decide::reconcile::effect::Goal;
use crate::harness::ghost::{Promise, is_rolling_back};
use crate::harness::gi;

fn classes(quota: Quota, edits: u8, faults: u8) -> World {
    World { classes: &[None, Some("a")], quota, edits, faults, ..World::default() }
}

fn sizes(growth: Growth, recovery: Recovery, edits: u8, faults: u8) -> World {
    World { growth: Some(growth), recovery, edits, faults, ..World::default() }
}

fn claim(state: &State) -> &Claim {
    &state.harness.claim.stored
}

fn rollback_is_in_flight(state: &State) -> bool {
    state.harness.flights.modify.as_ref().is_some_and(|call| matches!(call.goal, Goal::Rollback(_)))
}

const THIRD_CLASS: Milestone =
    ("the third class is applied", |_, state| claim(state).current.as_deref() == Some("c"));
const HELD_BACK: Milestone = ("a request waits behind a call that nobody waits for", |_, state| {
    let claim = claim(state);
    state.class.running != 0
        && state.harness.flights.modify.is_none()
        && claim.spec.as_ref() != claim.modification.target()
});
const WITHDRAWN: Milestone = ("a withdrawn request stays charged", |_, state| {
    state.harness.is_at_rest() && claim(state).modification.target().is_some()
});
const CONFLICT: Milestone = ("a write conflicts", |_, state| {
    state.harness.memory().is_some_and(|memory| memory.stale.is_some())
});
const LATE_WRITE: Milestone = ("a deposed leader's write is on its way", |_, state| {
    !state.harness.claim.late.is_empty()
        && state
            .harness
            .memory()
            .is_none_or(|memory| !memory.operations.modify.waits.has_failed_requests())
});
const ORPHAN: Milestone = ("a call outlives its claim", |_, state| {
    let calls = [&state.harness.flights.modify, &state.harness.flights.expand];
    calls.into_iter().flatten().any(|call| call.claim != state.harness.claim.seen.uid)
});
const ROLLBACK_REFUSED: Milestone = ("a rollback is infeasible", |_, state| {
    is_rolling_back(claim(state))
        && matches!(claim(state).modification, Modification::Infeasible(_))
});
const GROWN_TWICE: Milestone = ("a claim grows to the largest size", |_, state| {
    claim(state).capacity == gi(4) && state.edits == 0
});
const LOWERED: Milestone = ("a lower request waits behind a running call", |_, state| {
    state.size.running > Some(claim(state).request)
});
const NODE_REFUSED: Milestone =
    ("the node refuses", |_, state| claim(state).resize == Resize::NodeResizeInfeasible);
const EXCEPTION: Milestone =
    ("the exception is used", |_, state| state.class.uncharged(claim(state)) != 0);

const IN_DEFAULT_MODE: &[Milestone] = &[HELD_BACK, WITHDRAWN, CONFLICT, LATE_WRITE, ORPHAN];
const IN_STRICT_MODE: &[Milestone] =
    &[HELD_BACK, WITHDRAWN, CONFLICT, LATE_WRITE, ORPHAN, ROLLBACK_REFUSED, EXCEPTION];

#[test]
fn default_mode_keeps_the_promises() {
    prove("default mode", classes(Quota::Flexible, 2, 1), IN_DEFAULT_MODE);
    prove("default mode", classes(Quota::Flexible, 3, 0), &[THIRD_CLASS]);
}

#[test]
fn a_strict_quota_keeps_the_promises() {
    prove("strict mode", classes(Quota::Strict, 2, 1), IN_STRICT_MODE);
    prove("strict mode", classes(Quota::Strict, 3, 0), &[THIRD_CLASS]);
}

#[test]
#[ignore = "it has twice as many states as all other worlds together"]
fn three_edits_with_a_fault_keep_the_promises() {
    prove("default mode", classes(Quota::Flexible, 3, 1), IN_DEFAULT_MODE);
    prove("strict mode", classes(Quota::Strict, 3, 1), IN_STRICT_MODE);
}

#[test]
fn flipping_the_flag_at_a_restart_keeps_the_promises() {
    let flag_off: Milestone = ("a rollback goes on with the flag off", |_, state| {
        state.harness.setting.config.quota == Quota::Flexible && rollback_is_in_flight(state)
    });
    let flag_on: Milestone = ("a change begun with the flag off is rolled back", |_, state| {
        state.class.lenient && rollback_is_in_flight(state)
    });
    prove("flag turned off", World { flips: true, ..classes(Quota::Strict, 2, 1) }, &[flag_off]);
    prove("flag turned on", World { flips: true, ..classes(Quota::Flexible, 2, 1) }, &[flag_on]);
}

#[test]
fn one_fault_upon_another_keeps_the_promises() {
    let blocked: Milestone =
        ("the secret cannot be read while a call may be running", |_, state| {
            let reason = claim(state).conditions.reason(ConditionType::ModifyVolumeError);
            state.class.running != 0 && reason == Some(&Reason::SecretUnavailable)
        });
    let world = World { flips: true, secrets: true, ..classes(Quota::Flexible, 1, 2) };
    prove("two faults, with a secret", world, &[blocked, LATE_WRITE]);
}

#[test]
fn calls_that_are_turned_away_keep_the_promises() {
    let class = World { classes: &[None], throttles: true, ..classes(Quota::Flexible, 2, 1) };
    prove("a class is throttled", class, &[HELD_BACK]);
    let size = World { throttles: true, ..sizes(Growth::Controller, Recovery::On, 2, 1) };
    prove("a size is throttled", size, &[LOWERED]);
}

#[test]
fn expansion_by_the_controller_keeps_the_promises() {
    let repeat: Milestone = ("a repeat of an infeasible size may be running", |_, state| {
        state.size.running.is_some() && claim(state).resize == Resize::ControllerResizeInfeasible
    });
    let world = sizes(Growth::Controller, Recovery::On, 2, 1);
    prove("controller", world, &[GROWN_TWICE, LOWERED, CONFLICT, ORPHAN, repeat]);
}

#[test]
fn expansion_with_a_kubelet_keeps_the_promises() {
    let partial: Milestone = ("the kubelet stores the part that the driver gave", |_, state| {
        let claim = claim(state);
        claim.capacity > gi(1)
            && claim.capacity < claim.request
            && state.size.disk == claim.capacity
            && state.edits == 1
    });
    let world = sizes(Growth::ControllerThenNode, Recovery::On, 2, 1);
    prove("controller and kubelet", world, &[GROWN_TWICE, LOWERED, NODE_REFUSED, partial]);
    prove("node only", sizes(Growth::NodeOnly, Recovery::On, 3, 1), &[GROWN_TWICE, NODE_REFUSED]);
}

#[test]
fn expansion_without_recovery_keeps_the_promises() {
    for growth in [Growth::Controller, Growth::ControllerThenNode, Growth::NodeOnly] {
        let world = sizes(growth, Recovery::Off, 2, 1);
        prove(&format!("no recovery, {growth:?}"), world, &[GROWN_TWICE, CONFLICT]);
    }
}

#[test]
fn the_two_halves_never_conflict() {
    let both_done: Milestone = ("class and size both arrive", |_, state| {
        claim(state).current.is_some() && claim(state).capacity > gi(1)
    });
    let together: Milestone = ("both calls are in flight", |_, state| {
        state.harness.flights.modify.is_some() && state.harness.flights.expand.is_some()
    });
    let world = World { classes: &[None], ..sizes(Growth::ControllerThenNode, Recovery::On, 2, 0) };
    prove("class and size", world.clone(), &[both_done, together]);
    prove("class and size, serialized", World { serialize: true, ..world }, &[both_done]);
}

fn flawed(flaw: Flaw, world: World) -> World {
    World { flaw: Some(flaw), ..world }
}

fn refute_in_default_mode(flaw: Flaw, promise: Promise) {
    refute(flawed(flaw, classes(Quota::Flexible, 2, 0)), promise);
}

#[test]
fn a_target_cleared_on_infeasible_is_caught() {
    refute_in_default_mode(Flaw::TargetClearedOnInfeasible, Promise::ChargeStays);
}

#[test]
fn a_pin_forgotten_at_a_restart_is_caught() {
    let world = World { classes: &[None], ..classes(Quota::Flexible, 2, 1) };
    refute(flawed(Flaw::PinForgottenAtRestart, world), Promise::NoOvertaking);
}

#[test]
fn a_call_before_the_write_is_caught() {
    refute_in_default_mode(Flaw::CallBeforeWrite, Promise::IntentFirst);
}

#[test]
fn a_stale_read_is_caught() {
    refute_in_default_mode(Flaw::StaleRead, Promise::Quiet);
}

#[test]
fn a_failure_taken_for_success_is_caught() {
    refute_in_default_mode(Flaw::FailureTakenForSuccess, Promise::Truth);
}

#[test]
fn a_pending_claim_that_never_wakes_is_caught() {
    refute_in_default_mode(Flaw::PendingNeverWakes, Promise::Convergence);
}

#[test]
fn a_write_to_a_settled_claim_is_caught() {
    let world = World { classes: &[None], ..classes(Quota::Flexible, 0, 0) };
    refute(flawed(Flaw::WriteWhenSettled, world), Promise::Quiet);
}

#[test]
fn ignoring_the_strict_flag_is_caught() {
    refute(flawed(Flaw::StrictFlagIgnored, classes(Quota::Strict, 2, 0)), Promise::Strict);
}

#[test]
fn a_shrink_is_caught() {
    let world = sizes(Growth::Controller, Recovery::On, 1, 2);
    refute(flawed(Flaw::ReplyWrittenAsItIs, world), Promise::NeverShrink);
}

#[test]
fn a_size_that_overtakes_is_caught() {
    let world = sizes(Growth::Controller, Recovery::On, 2, 1);
    refute(flawed(Flaw::PinForgottenAtRestart, world), Promise::NoOvertaking);
}
