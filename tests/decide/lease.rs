//! The rules of leader election.

use std::time::Duration;

use crate::decide::engine::lease::{Observer, Ownership, Record, sanitise};
use crate::decide::time::Time;

const TERM: Duration = Duration::from_secs(15);

fn held(micros: i64) -> Record {
    Record::taken(None, "host", TERM, micros)
}

#[test]
fn an_absent_or_released_lease_is_free_at_once() {
    assert!(Observer::default().observe(None, Time(7)) <= Time(7));
    let mut observer = Observer::default();
    observer.observe(Some(&held(0)), Time(0));
    assert_eq!(observer.observe(Some(&held(0).released(1)), Time(7)), Time(7));
}

#[test]
fn a_lease_passes_by_our_clock_whatever_the_holders_says() {
    for micros in [i64::MIN, 0, i64::MAX] {
        let mut observer = Observer::default();
        assert_eq!(observer.observe(Some(&held(micros)), Time(1000)), Time(16_000));
        assert_eq!(observer.observe(Some(&held(micros)), Time(9000)), Time(16_000));
        assert_eq!(observer.observe(Some(&held(micros).renewed(-5)), Time(9000)), Time(24_000));
    }
}

#[test]
fn the_holders_own_duration_counts() {
    let record = Record { duration: Duration::from_secs(137), ..held(0) };
    assert_eq!(Observer::default().observe(Some(&record), Time(0)), Time(137_000));
}

#[test]
fn a_deleted_lease_is_respected_for_one_more_duration() {
    let mut observer = Observer::default();
    observer.observe(Some(&held(0)), Time(0));
    assert_eq!(observer.observe(None, Time(5000)), Time(20_000));
    assert_eq!(observer.observe(None, Time(9000)), Time(20_000));
}

#[test]
fn taking_a_lease_counts_a_transition_and_rounds_the_duration_up() {
    let taken = Record::taken(Some(&held(0)), "next", Duration::from_millis(1500), 9);
    assert_eq!((held(0).transitions, taken.transitions), (0, 1));
    assert_eq!((taken.duration.as_secs(), taken.acquired, taken.renewed), (2, Some(9), Some(9)));
}

#[test]
fn a_renewal_changes_the_record_even_if_the_clock_stands_still() {
    let mut record = held(5);
    for _ in 0..3 {
        let renewed = record.renewed(5);
        assert_ne!(renewed, record);
        assert_eq!((renewed.acquired, renewed.transitions), (Some(5), 0));
        record = renewed;
    }
}

#[test]
fn a_release_writes_no_holder_and_one_second() {
    let released = held(0).released(1);
    assert_eq!((released.holder.as_str(), released.duration.as_secs()), ("", 1));
}

#[test]
fn only_a_record_that_we_sent_is_ours_and_it_dates_from_its_sending() {
    let mut ours = Ownership::default();
    (1..=3).for_each(|second| ours.sending(held(second), Time(second as u64 * 1000)));
    assert_eq!(ours.confirm(&held(9)), None, "another process with our name");
    assert_eq!(ours.confirm(&held(2)), Some(Time(2000)));
    assert_eq!(ours.confirm(&held(1)), None, "it was superseded");
    assert_eq!(ours.confirm(&held(3)), Some(Time(3000)), "its reply was lost");
    ours.forget_before(Time(3001));
    assert_eq!(ours.confirm(&held(3)), None);
}

#[test]
fn names_are_spelled_as_external_resizer_spells_them() {
    for (name, clean) in
        [("ebs.csi.aws.com", "ebs-csi-aws-com"), ("Pod_1.", "Pod-1-X"), ("é1", "-1")]
    {
        assert_eq!(sanitise(name), clean);
    }
}
