//! Measures against a backend that is throttled, down, or down in one zone. They mostly wait, so the
//! programs run side by side, each with a control plane and a driver of its own.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;

use super::args::Args;
use super::contender::{Contender, Role};
use super::figures::{Figure, Measure};
use super::fill::{Population, volume_id};
use super::rig::Rig;
use crate::lab::mock::{Call, Code, Script};
use crate::lab::sandbox::Process;

/// The claims that are edited while a zone is down.
const ZONE_CLAIMS: u32 = 120;

/// The first quarter of the edits meet the zone that is down, and every third one after them. A
/// sidecar thus sees nothing but failures at first.
fn is_in_zone(position: u32) -> bool {
    position < ZONE_CLAIMS / 4 || position.is_multiple_of(3)
}

#[derive(Clone, Copy)]
pub enum Trouble {
    Throttle,
    Outage,
    Zone,
}

impl Trouble {
    pub fn measure(self) -> Measure {
        match self {
            Self::Throttle => Measure::Throttle,
            Self::Outage => Measure::Outage,
            Self::Zone => Measure::Zone,
        }
    }

    fn changes(self, args: &Args) -> u32 {
        match self {
            Self::Throttle => args.changes,
            Self::Outage => args.outage_claims,
            Self::Zone => ZONE_CLAIMS,
        }
    }

    /// How many of the changes can succeed.
    fn possible(self, args: &Args) -> usize {
        match self {
            Self::Throttle | Self::Outage => self.changes(args) as usize,
            Self::Zone => (0..ZONE_CLAIMS).filter(|&position| !is_in_zone(position)).count(),
        }
    }

    /// As in a cloud, no two messages are the same.
    fn script(self, claims: &[u32], args: &Args) -> Result<Script> {
        let text = |length: Duration| format!("{}us", length.as_micros());
        let code = |default| args.code.unwrap_or(default).to_string();
        let mut rules = match self {
            Self::Throttle => vec![json!({
                "rate-limit": {"per-second": args.rate, "burst": args.rate},
                "code": code(Code::ResourceExhausted),
                "message": "too many requests; request id $REQUEST_ID",
            })],
            Self::Outage => vec![json!({
                "for": text(args.outage),
                "code": code(Code::Unavailable),
                "message": "the backend is down; request id $REQUEST_ID",
            })],
            Self::Zone => {
                let in_zone = (0..).zip(claims).filter(|&(position, _)| is_in_zone(position));
                let refusal = |(_, &number)| {
                    json!({
                        "volume": volume_id(number),
                        "code": code(Code::Unavailable),
                        "message": "the zone is down; request id $REQUEST_ID",
                    })
                };
                in_zone.map(refusal).collect()
            }
        };
        rules.push(json!({"delay": text(args.call_time)}));
        Script::parse(&json!({"rules": rules}).to_string())
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Throttle => "a throttled driver",
            Self::Outage => "an outage",
            Self::Zone => "a zone that is down",
        })
    }
}

/// What one program did. Times are in seconds from the first edit.
struct Course {
    /// When each call arrived, and when it succeeded if it did.
    calls: Vec<(f64, Option<f64>)>,
    settled: Vec<f64>,
}

/// Returns the version of Kubernetes.
pub(crate) async fn side_by_side(
    trouble: Trouble,
    all: &mut [Contender],
    args: &Args,
) -> Result<String> {
    let mut all: Vec<_> = all.iter_mut().filter(|it| it.wants(&[trouble.measure()])).collect();
    let mut started = Vec::new();
    for contender in &all {
        started.push(start(trouble, contender, args).await?);
    }
    let runs = started.iter_mut().map(|(process, rig)| run(trouble, process, rig, args));
    for (course, contender) in try_join_all(runs).await?.iter().zip(&mut all) {
        for (figure, value) in course.figures(trouble, args) {
            if let Some(value) = value {
                contender.note(figure, value);
            }
        }
    }
    Ok(started.first().map(|(_, rig)| rig.plane.version().into()).unwrap_or_default())
}

/// Returns once the program has settled a change.
async fn start(trouble: Trouble, contender: &Contender, args: &Args) -> Result<(Process, Rig)> {
    let mut rig = Rig::build(Population { claims: trouble.changes(args), pods: 0 }).await?;
    let limits = (contender.role != Role::PeerWithDefaults).then(|| args.raised_limits());
    rig.leave_one_waiting().await?;
    let process = rig.spawn(&contender.sidecar.clone().args(limits.into_iter().flatten()))?;
    rig.settled_by(&process).await?;
    Ok((process, rig))
}

async fn run(trouble: Trouble, process: &Process, rig: &mut Rig, args: &Args) -> Result<Course> {
    let claims = rig.editor.take(trouble.changes(args));
    let known = rig.plugin.with_calls(<[_]>::len);
    let script = trouble.script(&claims, args)?;
    let started = Instant::now();
    rig.plugin.set_script(script);
    let end = match trouble {
        Trouble::Throttle | Trouble::Zone => started + args.cut_off,
        Trouble::Outage => started + args.outage + args.cut_off,
    };
    rig.editor.change(&claims).await?;
    let settled = tokio::select! {
        settled = rig.editor.settled_until(trouble.possible(args), end) => settled?,
        _ = process.exited() => return Err(process.failure("has exited")),
    };
    process.kill();
    let seconds = |at: Instant| at.saturating_duration_since(started).as_secs_f64();
    let times = |call: &Call| {
        let success = call.answer.filter(|answer| answer.code == Code::OK);
        (seconds(call.arrived), success.map(|answer| seconds(answer.at)))
    };
    let calls = rig.plugin.calls_from(known);
    Ok(Course {
        calls: calls.iter().filter(|call| call.arrived <= end).map(times).collect(),
        settled: settled.into_iter().map(seconds).collect(),
    })
}

impl Course {
    /// A figure has no value if the program was cut off before it got that far.
    fn figures(&self, trouble: Trouble, args: &Args) -> Vec<(Figure, Option<f64>)> {
        let possible = trouble.possible(args);
        let settled = self.settled.len() as f64;
        let share = Some(100.0 * settled / possible as f64);
        let time = self.settled.get(possible - 1).copied();
        let calls_each = (settled > 0.0).then(|| self.calls.len() as f64 / settled);
        match trouble {
            Trouble::Throttle => vec![
                (Figure::ThrottledSettled, share),
                (Figure::ThrottledTime, time),
                (Figure::ThrottledAgainstBest, time.map(|time| time / best_time(args))),
                (Figure::ThrottledCalls, calls_each),
            ],
            Trouble::Zone => vec![
                (Figure::ZoneSettled, share),
                (Figure::ZoneTime, time),
                (Figure::ZoneCalls, calls_each),
            ],
            Trouble::Outage => {
                let over = args.outage.as_secs_f64();
                let during = self.calls.iter().filter(|(arrived, _)| *arrived < over).count();
                let first = self.calls.iter().filter_map(|(_, success)| *success).reduce(f64::min);
                vec![
                    (Figure::OutageCalls, Some(during as f64)),
                    (Figure::OutageFirstSuccess, first.map(|first| first - over)),
                    (Figure::OutageSettled, share),
                    (Figure::OutageTime, time.map(|time| time - over)),
                ]
            }
        }
    }
}

/// The driver starts with one second's worth of calls saved up.
fn best_time(args: &Args) -> f64 {
    let call = args.call_time.as_secs_f64();
    let by_rate = f64::from(args.changes - args.rate) / f64::from(args.rate) + call;
    by_rate.max(f64::from(args.changes.div_ceil(args.workers)) * call)
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    fn values(course: &Course, trouble: Trouble, flags: &str) -> Vec<Option<f64>> {
        let command = Args::augment_args(Command::new("bench").no_binary_name(true));
        let args = Args::from_arg_matches(&command.get_matches_from(flags.split(' '))).unwrap();
        course.figures(trouble, &args).into_iter().map(|(_, value)| value).collect()
    }

    #[test]
    fn figures_follow_from_the_calls_and_a_cut_off_run_has_no_time() {
        let calls = vec![(0.5, None), (1.0, None), (3.0, Some(3.5)), (5.0, Some(5.5))];
        let course = Course { calls, settled: vec![4.0, 6.0] };
        let throttled = |flags| values(&course, Trouble::Throttle, flags);
        assert_eq!(throttled("--changes=2 --rate=1"), [100.0, 6.0, 6.0, 2.0].map(Some));
        assert_eq!(throttled("--changes=2 --rate=1 --call-time=2s --workers=1")[2], Some(1.5));
        assert_eq!(throttled("--changes=4 --rate=1"), [Some(50.0), None, None, Some(2.0)]);
        let outage = values(&course, Trouble::Outage, "--outage=2s --outage-claims=2");
        assert_eq!(outage, [2.0, 1.5, 100.0, 4.0].map(Some));
        let zone = values(&course, Trouble::Zone, "--runs=1");
        assert_eq!(zone, [Some(100.0 * 2.0 / 60.0), None, Some(2.0)]);
    }
}
