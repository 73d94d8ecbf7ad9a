//! Size and class in one edit.

use crate::decide::call::Code::{Internal, InvalidArgument, Unavailable};
use crate::decide::call::{Code, Kind, Origin};
use crate::decide::reconcile::effect::Reply;
use crate::harness::scenario::Scenario;
use crate::harness::{DRIVER, failure, gi, key};

fn ask_both(s: &mut Scenario) -> &mut Scenario {
    s.edit(|claim| (claim.spec, claim.request) = (Some("a".into()), gi(2)))
}

fn fail(s: &mut Scenario, kind: Kind, code: Code) -> &mut Scenario {
    s.answer(kind, Err(failure(code, Origin::Driver)))
}

#[test]
fn both_calls_leave_together_after_every_request_and_nothing_conflicts() {
    let mut s = Scenario::new(None);
    s.harness.edit_access(|access| {
        (access.modify_secret, access.expand_secret) = (Some(key("one")), Some(key("other")));
    });
    assert_eq!(ask_both(&mut s).effects(), "secret claim secret claim call call");
    s.answer(Kind::Expand, Ok(Reply::Expanded(gi(2)))).succeed();
    assert_eq!(s.effects(), "volume claim volume claim");
    assert_eq!((s.status(), s.claim().capacity), ("Settled, current a".into(), gi(2)));
}

#[test]
fn calls_that_failed_together_are_retried_together() {
    let mut s = Scenario::new(None);
    ask_both(&mut s);
    for first in [Kind::Modify, Kind::Expand, Kind::Expand, Kind::Modify] {
        fail(&mut s, first, Unavailable).harness.now.steady.0 += 700;
        fail(&mut s, first.other(), Internal);
        assert_eq!(s.due_in(Kind::Modify), s.due_in(Kind::Expand));
        assert_eq!(s.mark().later().effects(), "call call");
    }
}

#[test]
fn a_half_that_is_blocked_or_infeasible_does_not_hold_up_the_other() {
    let mut s = Scenario::new(None);
    assert_eq!(s.ask("missing").ask_gi(2).succeed().claim().capacity, gi(2));

    let mut s = Scenario::new(None);
    fail(ask_both(&mut s), Kind::Expand, InvalidArgument).fail(Internal).pass(2);
    assert_eq!(s.succeed().status(), "Settled, current a");
}

#[test]
fn serialized_calls_go_one_at_a_time_and_neither_starves() {
    let mut s = Scenario::new(None).with(|config| config.serialize_calls = true);
    assert_eq!(ask_both(&mut s).sent(), "a");
    assert_eq!(s.fail(Internal).later().sent(), "a 2Gi");
    assert_eq!(s.succeed().sent(), "a 2Gi a");
}

#[test]
fn a_size_waits_a_moment_for_the_classes_to_be_listed_but_no_longer() {
    let mut s = Scenario::new(None);
    ask_both(s.set(|setting| setting.classes = None)).pass(1);
    assert_eq!(s.set(|setting| setting.add_class("a", DRIVER)).effects(), "claim claim call call");

    let mut s = Scenario::new(None);
    assert_eq!(ask_both(s.set(|setting| setting.classes = None)).pass(5).sent(), "2Gi");
}
