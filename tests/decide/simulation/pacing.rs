//! Backends that throttle, go down or fail at random, on the virtual clock.

use super::agenda::{ms, secs};
use super::backend::{Throttle, refusal};
use super::world::World;
use crate::decide::call::{Code, Kind};
use crate::harness::ghost::Outcome;

#[derive(Clone, Copy, Debug)]
struct Limit {
    per_second: f64,
    burst: f64,
    call_millis: u64,
    refusal_millis: u64,
    workers: usize,
    namespaces: usize,
}

const USUAL: Limit = Limit {
    per_second: 10.0,
    burst: 10.0,
    call_millis: 0,
    refusal_millis: 0,
    workers: 10,
    namespaces: 20,
};

fn throttled(limit: Limit, claims: usize) -> World {
    let Limit { per_second, burst, .. } = limit;
    let mut world = World::new(0, claims, |claim| claim % limit.namespaces);
    let answer = refusal(Outcome::TimedOut, Code::ResourceExhausted, "no rule knows this");
    world.backend.throttle = Some(Throttle { per_second, burst, answer });
    (world.backend.call_time, world.backend.refusal_time) =
        (ms(limit.call_millis), ms(limit.refusal_millis));
    world.config.workers = limit.workers;
    world.checks_every_step = false;
    world.started()
}

#[test]
fn a_throttled_backend_is_kept_just_busy_whatever_its_rate() {
    const CLAIMS: usize = 400;
    let limits = [
        USUAL,
        Limit { namespaces: 1, ..USUAL },
        Limit { namespaces: 2, ..USUAL },
        Limit { namespaces: CLAIMS, ..USUAL },
        Limit { per_second: 0.5, burst: 2.0, ..USUAL },
        Limit { per_second: 2.0, burst: 5.0, ..USUAL },
        Limit { per_second: 30.0, burst: 30.0, ..USUAL },
        Limit { burst: 2.0, ..USUAL },
        Limit { burst: 100.0, ..USUAL },
        Limit { call_millis: 500, ..USUAL },
        Limit { call_millis: 300, refusal_millis: 300, ..USUAL },
        Limit { call_millis: 2_000, workers: 50, ..USUAL },
        Limit { workers: 1, ..USUAL },
        Limit { workers: 100, ..USUAL },
    ];
    let measure = |limit: Limit| {
        let mut world = throttled(limit, CLAIMS);
        world.ask_class(0..CLAIMS, "a");
        let best =
            (CLAIMS as f64 - limit.burst) / limit.per_second + limit.call_millis as f64 / 1e3;
        let time = world.time_to_settle(0..CLAIMS).as_secs_f64() / best;
        let calls = world.calls(Kind::Modify).count() as f64 / CLAIMS as f64;
        println!("{time:.2} of the best time, {calls:.2} calls for each change: {limit:?}");
        // Each worker's first call goes before anything is known.
        time <= 1.15 && calls <= 1.25 + (limit.workers.saturating_sub(10) as f64 / CLAIMS as f64)
    };
    assert_eq!(limits.map(measure), [true; 14]);
}

#[test]
fn an_outage_is_probed_by_a_few_calls_and_its_end_makes_the_rest_due() {
    for (namespaces, seconds) in [(1, 40), (20, 40), (200, 40), (20, 150)] {
        let mut world = World::new(0, 200, |claim| claim % namespaces).started();
        world.checks_every_step = false;
        let end = world.now() + secs(seconds);
        world.backend.down_until = end;
        world.ask_class(0..200, "a");
        world.run_for(secs(15));
        assert!(world.calls(Kind::Modify).count() < 60, "the rest are held");
        assert!(world.records.iter().all(|record| record.last_warning.is_some()), "and say why");
        world.time_to_settle(0..200);
        let during = world.calls(Kind::Modify).filter(|&time| time < end).count();
        let first = world.records.iter().map(|record| record.successes[0]).min().unwrap();
        println!(
            "{namespaces} namespaces, {seconds} s: {during} calls, then {:?} to the first and {:?} to the last",
            first.since(end),
            world.now().since(end)
        );
        assert!(
            during <= 300 && first.since(end) <= secs(10) && world.now().since(end) <= secs(20)
        );
    }
}

#[test]
fn volumes_that_always_fail_slow_no_other() {
    for namespaces in [1, 10] {
        let mut world = World::new(0, 200, |claim| claim % namespaces).started();
        world.backend.script = Some(|claim, _, call| match claim {
            ..100 => Some(refusal(Outcome::Stopped, Code::Internal, "broken")),
            199 if call == 1 => Some(refusal(Outcome::TimedOut, Code::Unavailable, "once")),
            _ => None,
        });
        world.checks_every_step = false;
        world.ask_class(0..100, "a");
        world.run_for(secs(30));
        world.ask_class([100], "a");
        assert!(world.time_to_settle([100]) < ms(100));
        world.ask_class(101..200, "a");
        assert!(world.time_to_settle(101..200) < secs(3), "{namespaces}");
        world.run_for(secs(700));
        let tries = world.records[..100].iter().map(|record| record.calls.modify.len());
        assert!(
            tries.clone().min() >= Some(3) && tries.sum::<usize>() < 600,
            "nobody starves, and nobody spins"
        );
    }
}

#[test]
fn a_backend_that_fails_at_random_is_not_slowed_to_a_crawl() {
    let mut world = World::new(0, 400, |claim| claim % 20).started();
    world.checks_every_step = false;
    world.backend.script = Some(|claim, _, call| {
        let is_unlucky =
            fastrand::Rng::with_seed((claim as u64) << 8 | u64::from(call)).u8(..10) < 4;
        (is_unlucky && call < 4).then(|| refusal(Outcome::TimedOut, Code::Unavailable, "flaky"))
    });
    world.ask_class(0..400, "a");
    let took = world.time_to_settle(0..400);
    assert!(took < secs(60), "{took:?}");
}

#[test]
fn a_healthy_driver_is_never_slowed() {
    let mut world = World::new(0, 400, |claim| claim % 20).started();
    world.checks_every_step = false;
    world.ask_class(0..400, "a");
    assert!(world.time_to_settle(0..400) < secs(1));
}
