//! Runs the sidecar's own decisions on a claim, up to the next call or the next rest.

use std::sync::Arc;
use std::time::Duration;

use super::Args;
use crate::admin::console::span;
use crate::admin::record::{Record, State};
use crate::admin::session::Backing;
use crate::cluster::request::Resource;
use crate::decide::Name;
use crate::decide::claim::{Claim, Modification};
use crate::decide::condition::ConditionType::ModifyVolumeError;
use crate::decide::condition::{Cause, Reason};
use crate::decide::effect::{Goal, Request, Step, Wait};
use crate::decide::modify::goal;
use crate::decide::outcome::{Code, Kind, PerKind};
use crate::decide::retry::Schedule;
use crate::decide::situation::{Offer, Quota, Readiness, Rules, Situation, Usage};
use crate::decide::step::Memory;
use crate::decide::time::{Now, Stamp, Time};
use crate::decide::track::{Hold, Phase, Pin};
use crate::decide::volume::{Access, Class, Classes, Source, Volume};

/// More effects than ever lie between a stored claim and a call.
const MOST_STEPS: usize = 16;

/// `None` stands for what may not be read.
pub struct Knowledge<'a> {
    pub record: &'a Record,
    pub backing: Option<Backing>,
    pub classes: Option<Classes>,
    pub class_resource: Resource,
}

/// Variants are spelled as JSON output has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    Settle,
    Apply,
    RollBack,
    AwaitAnswer,
    AwaitDriver,
    Blocked,
}

pub struct Forecast {
    pub action: Action,
    pub class: Option<Name>,
    /// The longest wait before a call.
    pub within: Option<Duration>,
    /// What blocks the claim, if [`Action::Blocked`].
    pub block: Option<Reason>,
    pub summary: String,
    pub assumptions: Vec<String>,
}

impl Knowledge<'_> {
    /// The volume's driver or, failing that, the driver of a class that the claim names.
    pub fn driver(&self) -> Name {
        if let Some(Backing::Volume { driver, .. }) = &self.backing {
            return driver.as_str().into();
        }
        let Record { claim, target, .. } = self.record;
        let spec = claim.spec.as_ref().filter(|_| !self.reports(&Reason::ClassDriverMismatch));
        let mut named = claim.current.iter().chain(target).chain(spec);
        let class = named.find_map(|name| self.classes.as_ref()?.get(name));
        class.map_or_else(|| "unknown".into(), |class| class.driver.clone())
    }

    fn reports(&self, reason: &Reason) -> bool {
        self.record.error().is_some_and(|error| error.reason == *reason)
    }

    fn volume(&self) -> Volume {
        if let Some(Backing::Volume { volume, .. }) = &self.backing {
            return volume.clone();
        }
        let source = if self.reports(&Reason::VolumeNotCSI) { Source::InTree } else { Source::Csi };
        Volume { access: Arc::new(Access { source, ..Access::default() }), ..Volume::default() }
    }

    /// Unread classes are taken to be usable, but for one that the claim reports as a block.
    fn classes(&self, aim: Option<&Goal>) -> Classes {
        self.classes.clone().unwrap_or_else(|| {
            let is_blocked =
                self.reports(&Reason::ClassNotFound) || self.reports(&Reason::ClassDriverMismatch);
            let blocked = aim.and_then(Goal::class).filter(|_| is_blocked);
            let class = Arc::new(Class { driver: self.driver(), ..Class::default() });
            let named = self.record.charged_classes().into_iter();
            named.filter(|&it| Some(it) != blocked).map(|it| (it.clone(), class.clone())).collect()
        })
    }
}

impl Forecast {
    pub fn new(known: &Knowledge, args: &Args, wall: Stamp) -> Self {
        if let Some(Backing::Unserved(why)) = &known.backing {
            return Self::of(Action::Nothing, None, format!("Nothing, because {why}."));
        }
        let rules = Rules {
            driver: known.driver(),
            offer: Offer { modify: true, ..Offer::default() },
            schedule: Schedule { max: args.retry_interval_max, ..Schedule::default() },
            quota: if args.strict_quota { Quota::Strict } else { Quota::Flexible },
            ..Rules::default()
        };
        let assumptions = assumptions(known.record, &rules);
        Self { assumptions, ..simulate(known, &rules, wall) }
    }

    fn of(action: Action, goal: Option<&Goal>, summary: String) -> Self {
        let class = goal.and_then(Goal::class).cloned();
        Self { action, class, within: None, block: None, summary, assumptions: Vec::new() }
    }
}

/// The memory of the sidecar that wrote the claim's conditions, with each backoff at its longest.
fn recall(record: &Record, aim: Option<&Goal>, rules: &Rules) -> Memory {
    let mut memory = Memory { fenced: true, ..Memory::default() };
    let track = &mut memory.tracks.modify;
    let (open, due) = (record.open_call(), Time::default() + rules.schedule.max);
    track.asked = record.claim.spec.clone().map(Goal::Class);
    track.stopped = open.clone().filter(|_| record.pin() == Pin::Free);
    track.goal = open.clone().or(aim.cloned());
    match (record.error(), open) {
        (Some(error), _) if error.reason == Reason::SecretUnavailable => {
            track.hold = Some(Hold::Secret(due, Cause::new(error.reason.clone(), &error.message)));
        }
        (Some(error), Some(_)) if error.reason == Reason::Failed(Code::Unimplemented) => {
            track.hold = Some(Hold::NewDriver);
        }
        (Some(error), Some(_)) if !error.reason.is_block() => track.hold = Some(Hold::Backoff(due)),
        (None, Some(open)) => track.phase = Phase::InFlight(open),
        _ => {}
    }
    memory
}

/// Lets every request to the API server succeed, and every wait for a time pass.
fn simulate(known: &Knowledge, rules: &Rules, wall: Stamp) -> Forecast {
    let record = known.record;
    let aim = goal(&record.claim, record.pin(), rules.quota);
    let (volume, classes) = (known.volume(), known.classes(aim.as_ref()));
    let mut memory = recall(record, aim.as_ref(), rules);
    let mut claim = record.claim.clone();
    let mut now = Now { steady: Time::default(), wall };
    for _ in 0..MOST_STEPS {
        let at = Situation {
            key: &record.key,
            claim: &claim,
            volume: &volume,
            classes: Some(&classes),
            usage: Usage::Unknown,
            calls: PerKind::default(),
            readiness: Readiness::Ready,
            rules,
            now,
        };
        let step = memory.plan(&at).steps.modify;
        let awaits_secret = matches!(memory.tracks.modify.hold, Some(Hold::Secret(..)));
        match step {
            Step::Ask(request) => {
                memory.request_ended(Kind::Modify, request.clone(), Ok(()), &at);
                if let Request::WriteClaim { after, .. } = request {
                    claim = *after;
                }
            }
            Step::Wait(Wait::Until(due)) if !awaits_secret => now.steady = due,
            Step::Wait(wait) => return waiting(wait, known, &claim, aim.as_ref()),
            Step::Call(call) => {
                return calling(&call.goal(), record, now.steady.since(Time::default()), rules);
            }
            Step::Rest => break,
        }
    }
    resting(record, &claim)
}

fn calling(goal: &Goal, record: &Record, wait: Duration, rules: &Rules) -> Forecast {
    let when = match record.state() {
        _ if wait.is_zero() => "now".into(),
        State::Infeasible => {
            format!("again in about {}, and then every {}", span(wait), span(rules.schedule.max))
        }
        _ => format!("again when its backoff ends, within {}", span(wait)),
    };
    let action = if matches!(goal, Goal::Rollback(_)) { Action::RollBack } else { Action::Apply };
    let summary = format!("It sends {goal} {when}.{}", queued(record, Some(goal)));
    Forecast { within: Some(wait), ..Forecast::of(action, Some(goal), summary) }
}

fn waiting(wait: Wait, known: &Knowledge, after: &Claim, aim: Option<&Goal>) -> Forecast {
    let record = known.record;
    let (action, summary): (_, String) = match wait {
        Wait::Answer => (Action::AwaitAnswer, "It waits for the driver's answer.".into()),
        Wait::Driver => (
            Action::AwaitDriver,
            "It waits for the driver to restart: CSI forbids repeating an Unimplemented call."
                .into(),
        ),
        _ => {
            // A block that was worked out from stand-ins is better told in the claim's own words.
            let is_informed = known.backing.is_some() && known.classes.is_some();
            let stored = record.error().filter(|error| error.reason.is_block() && !is_informed);
            let block = stored.or(after.conditions.get(ModifyVolumeError));
            let why = block.map_or("", |block| &block.message);
            let summary = format!("It sends nothing while this holds: {why}.");
            let block = block.map(|block| block.reason.clone());
            return Forecast { block, ..Forecast::of(Action::Blocked, aim, summary) };
        }
    };
    Forecast::of(action, aim, summary + &queued(record, aim))
}

fn resting(record: &Record, after: &Claim) -> Forecast {
    let (action, summary) = match (&record.claim.modification, &after.modification) {
        (Modification::Settled, _) => (Action::Nothing, "Nothing about its class."),
        (_, Modification::Settled) => {
            (Action::Settle, "It clears the status without a call, as nothing was ever sent.")
        }
        (Modification::Unknown, _) => (Action::Nothing, "Nothing: it leaves such a claim alone."),
        _ => (Action::Nothing, "Nothing, until a class is requested. The target stays."),
    };
    Forecast::of(action, None, summary.into())
}

fn queued(record: &Record, first: Option<&Goal>) -> String {
    let later =
        record.claim.spec.as_ref().filter(|&spec| Some(spec) != first.and_then(Goal::class));
    later.map(|class| format!(" Class {class} is queued behind that.")).unwrap_or_default()
}

fn assumptions(record: &Record, rules: &Rules) -> Vec<String> {
    if record.state() > State::Requested {
        return Vec::new();
    }
    let strict = if rules.quota == Quota::Strict { "with" } else { "without" };
    let mut assumed = vec![
        "A sidecar is running, and its driver can modify volumes.".into(),
        format!(
            "It runs {strict} --strict-quota, and --retry-interval-max is {}. If not, pass its flags.",
            span(rules.schedule.max)
        ),
    ];
    if let Some(open) = record.open_call() {
        assumed.push(format!(
            "It has not restarted since the last call. If it has, it first sends {open} again."
        ));
    }
    if record.is_from_another_sidecar() {
        assumed.push(
            "It is csi-modifier. The status looks like external-resizer's, which may act otherwise."
                .into(),
        );
    }
    assumed
}
