use std::time::Duration;

use super::change::{Change, ClassChoice, ClassGoal, Skip};
use super::checks::{self, Facts};
use super::member::{Member, Outcome};
use super::schedule::{Hold, Next, Pace, Schedule};
use super::size::Size;
use crate::admin::objects::history::{self, History};
use crate::admin::objects::pods::{Pod, Pods};
use crate::admin::objects::record::Record;
use crate::admin::objects::statefulset::Replica;
use crate::admin::words::size;
use crate::decide::call::Code;
use crate::decide::objects::claim::{Claim, Key, Modification, Resize};
use crate::decide::objects::condition::{ConditionType, Reason};
use crate::decide::objects::quantity::Bytes;
use crate::decide::time::{Now, Stamp, Time};

const PACE: Pace = Pace {
    waits: true,
    max_in_flight: 10,
    max_failures: 1,
    starts_slowly: false,
    limit: usize::MAX,
    pause: Duration::ZERO,
    skips_failed: false,
    restarts_pods: false,
    restart_after: Duration::ZERO,
};

fn key(name: &str) -> Key {
    Key { namespace: "shop".into(), name: name.into() }
}

/// Settled at 10Gi of class silver.
fn claim(name: &str) -> Record {
    let (class, size) = (Some("silver".into()), Bytes(10 << 30));
    let claim = Claim {
        spec: class.clone(),
        current: class,
        request: size,
        capacity: size,
        ..Claim::default()
    };
    Record {
        key: key(name),
        claim,
        is_bound: true,
        storage_class: "ssd".into(),
        ..Record::default()
    }
}

fn set(class: &str) -> Change {
    Change::new(ClassChoice::Set(class.into()), None)
}

fn resize(size: &str) -> Change {
    Change::new(ClassChoice::Keep, Some(size.parse().unwrap()))
}

/// The claim as the API server stores it after the change's patch.
fn patched(record: &Record, change: &Change) -> Record {
    let goal = change.goal(record).unwrap();
    let patch = change.patch(record, &goal, false);
    let history = History::parse(patch["metadata"]["annotations"][history::ANNOTATION].as_str());
    Record { history, ..goal.applied_to(record) }
}

fn settled(mut record: Record) -> Record {
    let Claim { spec, request, version, .. } = record.claim;
    let (current, capacity) = (spec.clone(), request);
    record.claim = Claim { spec, current, request, capacity, version, ..Claim::default() };
    record
}

fn refused(mut record: Record) -> Record {
    record.claim.modification = Modification::Infeasible(record.claim.spec.clone().unwrap());
    let reason = Reason::Failed(Code::InvalidArgument);
    record.claim.conditions.set(ConditionType::ModifyVolumeError, reason, "no", Stamp(0));
    record
}

fn on_node(mut record: Record, resize: Resize) -> Record {
    record.claim.resize = resize;
    record.claim.conditions.set(
        ConditionType::FileSystemResizePending,
        Reason::Absent,
        "",
        Stamp(0),
    );
    record
}

/// A schedule, with the test as its cluster.
struct Run {
    schedule: Schedule,
    change: Change,
    pods: Pods,
    now: Now,
}

impl Run {
    /// A claim named TEMPLATE-db-ORDINAL belongs to the set `db`.
    fn new(records: impl IntoIterator<Item = Record>, change: Change, pace: Pace) -> Self {
        let member = |record: Record| {
            let replica = record.key.name.split_once("-db-").map(|(template, ordinal)| {
                let (template, ordinal) = (template.into(), ordinal.parse().unwrap());
                Replica { set: key("db"), template, ordinal, is_left_over: false }
            });
            Member::new(record, replica, &change, None, Stamp(0))
        };
        let schedule = Schedule::new(records.into_iter().map(member).collect(), pace);
        Self { schedule, change, pods: Pods::default(), now: Now::default() }
    }

    /// Starts all that may start, and returns their names and what comes next.
    fn advance(&mut self) -> (Vec<String>, Next) {
        let mut names = Vec::new();
        loop {
            self.schedule.update(Some(&self.pods), self.now);
            let next = self.schedule.next(self.now.steady);
            let Next::Start(step) = next else { return (names, next) };
            self.schedule.started(step);
            let members = &mut self.schedule.fleet[self.schedule.steps[step].members.clone()];
            for member in members.iter_mut().filter(|it| it.outcome() == Outcome::NotStarted) {
                member.started(patched(&member.record, &self.change));
                names.push(member.record.key.name.to_string());
            }
        }
    }

    fn answer(&mut self, name: &str, alter: impl Fn(Record) -> Record) {
        let member = self.schedule.fleet.iter().find(|it| it.record.key == key(name)).unwrap();
        let mut record = alter(member.record.clone());
        record.claim.version.0 += 1;
        self.schedule.observe(&key(name), Some(record));
    }

    fn pod(&mut self, claim: &str, uid: &str, is_ready: bool) -> Pod {
        let controller = Some(("StatefulSet".into(), "db".into()));
        let pod = Pod { uid: uid.into(), is_running: true, is_ready, controller, ..Pod::default() };
        self.pods.0.insert(key(claim), vec![pod.clone()]);
        pod
    }
}

#[test]
fn sums_are_rounded_up_to_a_round_size() {
    for (base, asked, sum) in [
        ("10Gi", "+20%", "12Gi"),
        ("11Gi", "+20%", "14Gi"),
        ("100G", "+10%", "103Gi"),
        ("100Mi", "+1%", "101Mi"),
        ("10Gi", "+10Gi", "20Gi"),
        ("1500Mi", "+1Gi", "3Gi"),
        ("1Gi", "+100Mi", "1124Mi"),
        ("100G", "+50G", "150G"),
        ("10Gi", "100G", "100G"),
    ] {
        assert_eq!(size(asked.parse::<Size>().unwrap().from(base.parse().unwrap())), sum);
    }
    assert_eq!(Size::PlusPercent(u32::MAX).from(Bytes(1 << 62)), Bytes::TOO_LARGE);
    for wrong in ["", "100", "+10", "100m", "20%", "+0%", "+1.5%", "-1Gi", "10GB", "10gi", "9Ei"] {
        assert!(wrong.parse::<Size>().is_err(), "{wrong}");
    }
}

#[test]
fn any_script_of_relative_changes_can_be_run_again() {
    let mut dice = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut script = ["+20%", "+5Gi", "+50%", "+100Mi"].map(resize);
        dice.shuffle(&mut script);
        let mut record = claim("a");
        for change in &script {
            let after = patched(&record, change);
            assert!(after.claim.request > record.claim.request);
            record = if dice.bool() { settled(after) } else { after };
        }
        for change in &script {
            assert!(change.goal(&record).unwrap().rest(&record).is_empty());
            let again = Change { repeats: true, ..change.clone() };
            assert!(patched(&record, &again).claim.request > record.claim.request);
        }
    }
    let grown = patched(&claim("a"), &resize("+1Gi"));
    assert_eq!(resize("+1024Mi").had(&grown), Some(Bytes(11 << 30)));
}

#[test]
fn undo_goes_to_the_class_that_the_volume_had() {
    let undo = Change::new(ClassChoice::Undo, None);
    let class = |record: &Record| undo.goal(record).map(|goal| goal.class);
    let tried = refused(patched(&claim("a"), &set("diamond")));
    let moved = settled(patched(&tried, &set("gold")));
    assert_eq!(class(&moved), Ok(ClassGoal::Set("silver".into())));
    assert_eq!(class(&settled(patched(&moved, &undo))), Ok(ClassGoal::Set("silver".into())));

    let mut bare = claim("a");
    (bare.claim.spec, bare.claim.current) = (None, None);
    assert_eq!(class(&bare), Err(Skip::NoRecord));
    assert_eq!(class(&refused(patched(&bare, &set("gold")))), Ok(ClassGoal::Withdraw));
    assert_eq!(class(&settled(patched(&bare, &set("gold")))), Err(Skip::FirstClass));
}

#[test]
fn a_replica_starts_whole_and_only_when_its_neighbours_are_ready() {
    let names = ["data-db-1", "wal-db-1", "data-db-0", "wal-db-0"];
    let mut run = Run::new(names.map(claim), set("gold"), Pace { max_in_flight: 1, ..PACE });
    run.pod("data-db-1", "one", true);
    assert_eq!(run.advance().0, names[..2]);
    run.answer("data-db-1", settled);
    assert_eq!(run.advance(), (vec![], Next::Wait(Some(Hold::Full))));
    run.answer("wal-db-1", settled);
    run.pod("data-db-1", "one", false);
    assert_eq!(run.advance(), (vec![], Next::Wait(Some(Hold::NotReady(0)))));
    run.pod("data-db-1", "two", true);
    assert_eq!(run.advance().0, names[2..]);
}

#[test]
fn a_replica_that_was_half_written_is_finished_first() {
    let records =
        [patched(&claim("data-db-1"), &set("gold")), claim("wal-db-1"), claim("data-db-0")];
    let mut run = Run::new(records, set("gold"), Pace { limit: 1, ..PACE });
    assert_eq!(run.schedule.to_start().len(), 1);
    assert_eq!(run.advance(), (vec!["wal-db-1".into()], Next::Wait(Some(Hold::Limit))));
}

#[test]
fn a_slow_start_has_no_more_claims_under_way_than_may_fail() {
    let pace = Pace { max_failures: 2, starts_slowly: true, ..PACE };
    let mut run = Run::new(["a", "b", "c", "d", "e"].map(claim), set("gold"), pace);
    assert_eq!(run.advance().0, ["a", "b"]);
    run.answer("a", refused);
    assert_eq!(run.advance(), (vec![], Next::Wait(Some(Hold::Full))));
    run.answer("b", settled);
    assert_eq!(run.advance().0, ["c", "d", "e"]);
}

#[test]
fn a_retry_is_no_pause_if_no_claim_waits_to_start() {
    let mut run = Run::new([claim("a")], set("gold"), PACE);
    run.advance();
    run.schedule.fleet[0].progress.outcome = Outcome::Retrying;
    assert_eq!(run.schedule.why_paused(None), None);
    assert!(run.schedule.why_paused(Some(Hold::Full)).is_some());
}

#[test]
fn a_pause_runs_from_the_end_of_a_step() {
    let pace = Pace { max_in_flight: 1, pause: Duration::from_secs(60), ..PACE };
    let mut run = Run::new(["a", "b"].map(claim), set("gold"), pace);
    run.advance();
    run.now.steady = Time(100_000);
    run.answer("a", settled);
    assert_eq!(run.advance(), (vec![], Next::Wait(Some(Hold::Pause))));
    run.now.steady = Time(160_000);
    assert_eq!(run.advance().0, ["b"]);
    run.answer("b", settled);
    assert_eq!(run.advance().1, Next::End(None));
}

#[test]
fn an_old_refusal_stops_a_rerun_unless_the_change_has_worked_somewhere() {
    let moved = |name| patched(&claim(name), &set("gold"));
    let run =
        |first| Run::new([first, refused(moved("b")), claim("c")], set("gold"), PACE).advance();
    assert_eq!(run(claim("a")), (vec![], Next::End(Some(Hold::AllRefused(1)))));
    assert_eq!(run(moved("a")), (vec![], Next::Wait(Some(Hold::AllRefused(1)))));
    assert_eq!(run(settled(moved("a"))).0, ["c"]);
}

#[test]
fn a_class_that_needs_the_new_size_gets_a_second_chance() {
    let change = Change { class: ClassChoice::Set("gold".into()), ..resize("100Gi") };
    let mut run = Run::new([claim("a")], change, PACE);
    run.advance();
    run.answer("a", refused);
    assert_eq!(run.advance().1, Next::Wait(None));
    assert_eq!(run.schedule.why_paused(None), None);
    run.answer("a", |record| refused(settled(record)));
    assert_eq!(run.advance().1, Next::Wait(None));
    run.now.wall = Stamp(60);
    assert_eq!(run.advance().1, Next::End(None));
    assert_eq!(run.schedule.fleet[0].outcome(), Outcome::Failed);
}

#[test]
fn one_pod_is_evicted_at_a_time_and_only_after_the_node_had_its_chance() {
    let pace = Pace { restarts_pods: true, restart_after: Duration::from_secs(120), ..PACE };
    let mut run = Run::new(["a", "b"].map(claim), resize("20Gi"), pace);
    let pods = [run.pod("a", "old-a", true), run.pod("b", "old-b", true)];
    for name in run.advance().0 {
        run.answer(&name, |record| on_node(record, Resize::NodeResizePending));
    }
    assert_eq!(run.advance().1, Next::Wait(None));
    run.now.wall = Stamp(120);
    assert_eq!(run.advance().1, Next::Evict(0, pods[0].clone()));
    run.schedule.evicted(0, pods[0].clone());
    assert_eq!(run.advance().1, Next::Wait(None));
    run.pod("a", "new-a", true);
    assert_eq!(run.advance().1, Next::Evict(1, pods[1].clone()));
}

#[test]
fn a_pod_is_not_evicted_if_it_would_lose_something_or_the_node_is_at_work() {
    type Harm = fn(&mut Pod);
    let cases: [(Harm, Resize, &str); 5] = [
        (
            |pod| pod.ephemeral_volume = Some("scratch".into()),
            Resize::NodeResizePending,
            "scratch would be deleted",
        ),
        (
            |pod| pod.controller = Some(("Job".into(), "load".into())),
            Resize::NodeResizePending,
            "Job load",
        ),
        (
            |pod| pod.controller = Some(("Cluster".into(), "pg".into())),
            Resize::NodeResizePending,
            "not known",
        ),
        (|pod| pod.controller = None, Resize::NodeResizePending, "nothing would create it"),
        (|_| {}, Resize::NodeResizeInProgress, ""),
    ];
    for (harm, resize_state, reason) in cases {
        let mut run = Run::new([claim("a")], resize("20Gi"), Pace { restarts_pods: true, ..PACE });
        let mut pod = run.pod("a", "old", true);
        harm(&mut pod);
        run.pods.0.insert(key("a"), vec![pod]);
        run.advance();
        run.answer("a", |record| on_node(record, resize_state));
        assert_eq!(run.advance().1, Next::Wait(None), "{reason}");
        assert!(run.schedule.why_paused(None).unwrap_or_default().contains(reason), "{reason}");
    }
}

#[test]
fn a_refusal_with_a_time_to_try_again_is_a_wait() {
    let mut run =
        Run::new(["a", "b"].map(claim), set("gold"), Pace { starts_slowly: true, ..PACE });
    run.advance();
    run.answer("a", |mut record| {
        record.claim.next_try.modify = Some(Stamp(3600));
        let waits = Reason::AwaitingRetry;
        record.claim.conditions.set(ConditionType::ModifyingVolume, waits, "", Stamp(0));
        refused(record)
    });
    assert!(matches!(run.advance().1, Next::Wait(_)));
    run.answer("a", settled);
    assert_eq!(run.advance().0, ["b"]);
}

#[test]
fn ten_thousand_claims_are_planned_and_what_was_not_checked_is_said() {
    let records = (0..10_000).map(|number| claim(&format!("c{number}")));
    let run = Run::new(records, resize("+20%"), Pace { limit: 9_000, ..PACE });
    let facts = Facts { storage_classes: Some([("ssd".into(), true)].into()), ..Facts::default() };
    let verdict = checks::run(&run.schedule.fleet, &facts);
    assert_eq!(verdict.problems, [""; 0]);
    assert_eq!(verdict.unchecked, ["the volumes", "LimitRanges", "quota"]);
    assert_eq!(run.schedule.to_start().len(), 9_000);
}
