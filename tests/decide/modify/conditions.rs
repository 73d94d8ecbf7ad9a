//! What admins see.

use crate::decide::call::Code::{Aborted, DataLoss, Internal, InvalidArgument};
use crate::decide::call::{Code, Failure, Kind, Origin};
use crate::decide::objects::condition::ConditionType::{ModifyVolumeError, ModifyingVolume};
use crate::decide::objects::condition::Reason;
use crate::decide::reconcile::event::EventReason::{
    VolumeModify, VolumeModifyFailed, VolumeModifySuccessful,
};
use crate::harness::scenario::Scenario;

#[test]
fn the_reasons_follow_the_last_answer_and_go_when_the_claim_settles() {
    let mut s = Scenario::new(None);
    assert_eq!(s.ask("a").conditions(), "ModifyingVolume/Applying");
    for (code, expected) in [
        (Aborted, "ModifyingVolume/AwaitingOutcome ModifyVolumeError/Aborted"),
        (Internal, "ModifyingVolume/AwaitingRetry ModifyVolumeError/Internal"),
        (InvalidArgument, "ModifyingVolume/AwaitingRetry ModifyVolumeError/InvalidArgument"),
    ] {
        assert_eq!(s.fail(code).conditions(), expected);
        assert_eq!(s.later().conditions(), expected, "during the retry");
    }
    assert_eq!(s.succeed().conditions(), "");
}

#[test]
fn the_error_is_dropped_when_the_target_changes() {
    for code in [Internal, InvalidArgument] {
        let mut s = Scenario::new(None);
        assert_eq!(s.ask("a").fail(code).ask("b").conditions(), "ModifyingVolume/Applying");
    }
}

#[test]
fn a_request_that_queues_up_is_named_without_a_transition() {
    let mut s = Scenario::new(None);
    let before = s.ask("a").condition(ModifyingVolume);
    let after = s.pass(5).ask("b").condition(ModifyingVolume);
    assert!(after.message.contains("class a") && after.message.contains("class b"));
    assert_eq!(after.changed, before.changed);
    assert_eq!(s.ask("a").condition(ModifyingVolume).message, before.message);
}

#[test]
fn the_transition_time_moves_only_with_the_reason() {
    let mut s = Scenario::new(None);
    let first = s.ask("a").fail(InvalidArgument).condition(ModifyVolumeError).changed;
    assert_eq!(s.later().fail(InvalidArgument).condition(ModifyVolumeError).changed, first);
    assert!(s.later().fail(DataLoss).condition(ModifyVolumeError).changed > first);
}

#[test]
fn the_drivers_text_is_cut_to_a_kibibyte_on_a_character_boundary() {
    for (text, kept) in
        [("x".repeat(1024), 1024), ("x".repeat(9999), 1024), ("€".repeat(400), 1023)]
    {
        let failure = Failure { code: Internal, origin: Origin::Driver, message: (*text).into() };
        let mut s = Scenario::new(None);
        s.ask("a").answer(Kind::Modify, Err(failure));
        assert_eq!(*s.condition(ModifyVolumeError).message, text[..kept]);
        assert!(s.events.iter().all(|event| event.message.len() < 1100));
    }
}

#[test]
fn each_call_and_each_answer_has_its_event() {
    let mut s = Scenario::new(None);
    let events = s.ask("a").fail(Internal).later().succeed().event_reasons();
    assert_eq!(events, [VolumeModify, VolumeModifyFailed, VolumeModify, VolumeModifySuccessful]);
    let warnings: Vec<_> = events.into_iter().filter(|event| event.is_warning()).collect();
    assert_eq!(warnings, [VolumeModifyFailed]);
}

#[test]
fn reasons_read_back_as_they_were_stored() {
    let named = "Applying AwaitingOutcome AwaitingRetry RollingBack ClassNotFound \
        ClassDriverMismatch SecretUnavailable VolumeNotCSI CapacityTooSmall SizeTooLarge \
        UnsupportedAccessModes InvalidVolumeSource";
    for text in named.split(' ').chain([""]) {
        assert!(!matches!(Reason::parse(text), Reason::Other(_)), "{text}");
        assert_eq!(Reason::parse(text).to_string(), text);
    }
    for code in Code::ALL {
        assert_eq!(Reason::parse(&code.to_string()), Reason::Failed(code));
    }
    assert_eq!(Reason::parse("Foreign").to_string(), "Foreign");
}
