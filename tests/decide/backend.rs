//! What an answer says beyond its code: its timing, RetryInfo, error rules, and causes that pass.

use std::time::Duration;

use crate::decide::call::Code::{
    self, Internal, InvalidArgument, OutOfRange, ResourceExhausted, Unauthenticated,
};
use crate::decide::call::{CallError, Failure, Kind, Origin};
use crate::decide::engine::{Start, Status};
use crate::decide::objects::condition::ConditionType::{ModifyingVolume, Resizing};
use crate::decide::reconcile::effect::Reply;
use crate::decide::reconcile::error_rules::built_in;
use crate::harness::object::Fate;
use crate::harness::scenario::Scenario;
use crate::harness::{TIMEOUT, failure, gi, key};

const EBS: &str = "ebs.csi.aws.com";
const GCE: &str = "pd.csi.storage.gke.io";

/// With the first call in flight: for class a, or for 100Gi.
fn calling(driver: &str, kind: Kind) -> Scenario {
    let mut s = Scenario::new(None);
    s.set(|setting| setting.error_rules = built_in(driver).collect());
    s.edit(|claim| match kind {
        Kind::Modify => claim.spec = Some("a".into()),
        Kind::Expand => claim.request = gi(100),
    });
    s
}

fn ask_for_another(s: &mut Scenario, kind: Kind) -> &mut Scenario {
    if kind == Kind::Modify { s.ask("b") } else { s.ask_gi(3) }
}

fn says(code: Code, message: &str) -> CallError {
    Failure { code, origin: Origin::Driver, message: message.into() }.into()
}

fn retry_in(code: Code, delay: Duration) -> CallError {
    CallError { retry_delay: Some(delay), ..says(code, "later") }
}

#[test]
fn any_failure_at_the_end_of_the_deadline_may_still_be_running() {
    for (millis_left, is_pinned) in [(101, false), (100, true), (0, true), (-500, true)] {
        for (kind, code) in
            Kind::BOTH.into_iter().flat_map(|kind| [(kind, Internal), (kind, InvalidArgument)])
        {
            let mut s = calling("", kind);
            s.harness.now.steady.0 += (TIMEOUT.as_millis() as i64 - millis_left) as u64;
            let calls = ask_for_another(s.fail(code), kind).later().calls.clone();
            assert_eq!(calls[0] == calls[1], is_pinned, "{kind:?} {code} {millis_left}");
        }
    }
}

#[test]
fn retry_info_is_obeyed_up_to_an_hour_and_never_makes_a_tight_loop() {
    for kind in Kind::BOTH {
        for (asked, millis) in [
            (7_000, 7_000..=7_000),
            (u64::MAX, 3_600_000..=3_600_000),
            (1, 100..=110),
            (0, 1000..=1100),
        ] {
            let wait = calling("", kind)
                .fail_with(retry_in(ResourceExhausted, Duration::from_millis(asked)))
                .due_in(kind);
            assert!(millis.contains(&wait), "{asked}: {wait}");
        }
        let mut s = calling("", kind);
        assert_eq!(
            s.fail_with(retry_in(InvalidArgument, Duration::from_secs(1))).due_in(kind),
            300_000
        );
    }
}

#[test]
fn a_cooldown_holds_through_restarts_says_when_it_ends_and_is_skipped_by_a_retry() {
    for (kind, progress) in [(Kind::Modify, ModifyingVolume), (Kind::Expand, Resizing)] {
        let mut s = calling(EBS, kind);
        s.fail_with(says(Internal, "VolumeModificationRateExceeded"));
        assert!(s.conditions().ends_with("Error/Internal"));
        assert!(s.condition(progress).message.ends_with("next try is at 2023-11-14T23:13:21Z"));
        s.mark().reconnect(Start::Fresh).pass(1800).restart().pass(1790);
        assert_eq!(s.effects(), "");
        let stats = s.harness.engine.stats(kind, s.harness.now.steady);
        assert_eq!((stats.claims[&Status::CoolingDown], stats.oldest), (1, Duration::ZERO));

        assert_eq!(s.pass(12).calls.len(), 2);
        assert_eq!(s.fail_with(says(Internal, "in OPTIMIZING state")).retry("1").calls.len(), 3);
        assert_eq!(s.succeed().claim().next_try, Default::default());
    }
}

#[test]
fn out_of_quota_lets_the_user_ask_for_less_but_only_by_a_rule() {
    for (driver, sent) in [(EBS, "100Gi 3Gi"), ("other.example.com", "100Gi 100Gi")] {
        let mut s = calling(driver, Kind::Expand);
        s.fail_with(says(ResourceExhausted, "no room (resource exhausted)")).ask_gi(3).later();
        assert_eq!(s.sent(), sent);
    }
}

#[test]
fn no_rule_changes_what_invalid_argument_means_for_a_class() {
    let error = says(InvalidArgument, "disk cannot be resized due to being rate limited");
    assert_eq!(calling(GCE, Kind::Modify).fail_with(error.clone()).status(), "Infeasible a");
    let mut s = calling(GCE, Kind::Expand);
    assert_eq!(s.fail_with(error).due_in(Kind::Expand), 600_000);
    assert_eq!(s.claim().resize.name(), Some("ControllerResizeInProgress"));
}

#[test]
fn either_half_of_an_edit_is_tried_again_once_when_the_other_is_done() {
    let done = |kind| if kind == Kind::Modify { Reply::Modified } else { Reply::Expanded(gi(2)) };
    for (refused, code) in
        [(Kind::Modify, InvalidArgument), (Kind::Modify, Internal), (Kind::Expand, OutOfRange)]
    {
        for is_refused_first in [true, false] {
            let mut s = Scenario::new(None);
            s.edit(|claim| (claim.spec, claim.request) = (Some("a".into()), gi(2)));
            let mut answers = [
                (refused, Err(failure(code, Origin::Driver))),
                (refused.other(), Ok(done(refused.other()))),
            ];
            answers.rotate_left(usize::from(!is_refused_first));
            answers.into_iter().for_each(|(kind, result)| _ = s.answer(kind, result));
            assert_eq!(s.calls.len(), 3, "{refused:?} {code}");
            assert_eq!(s.fail(code).calls.len(), 3, "it does not loop");
        }
    }
}

#[test]
fn a_new_secret_or_a_replaced_class_ends_the_wait() {
    for (kind, code) in
        Kind::BOTH.into_iter().flat_map(|kind| [(kind, InvalidArgument), (kind, Unauthenticated)])
    {
        let mut s = calling("", kind);
        s.fail(code).next("secret", Fate::Refused);
        for (name, calls) in [("missing", 1), ("keys", 2)] {
            let secret = Some(key(name));
            s.harness
                .edit_access(|it| (it.modify_secret, it.expand_secret) = (secret.clone(), secret));
            assert_eq!(s.run().calls.len(), calls, "{kind:?} {code}");
        }
    }
    let mut s = calling("", Kind::Modify);
    s.fail(InvalidArgument).delete_class("a").set(|setting| {
        let classes = setting.classes.as_mut().unwrap();
        classes.insert("a".into(), classes["b"].clone());
    });
    assert_eq!(s.sent(), "a b");
}

#[test]
fn a_new_request_id_costs_no_write_but_new_words_do() {
    for kind in Kind::BOTH {
        let mut s = calling("", kind);
        s.fail_with(says(Internal, "busy, RequestID: 0b2e5c1a-7f3d, at 12:00:01")).mark().later();
        assert_eq!(
            s.fail_with(says(Internal, "busy, RequestID: 9a552d6f-abcd, at 12:00:03")).effects(),
            "call"
        );
        assert_eq!(s.later().fail_with(says(Internal, "disk is gone")).effects(), "call claim");
    }
}
