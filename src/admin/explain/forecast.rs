//! Runs the sidecar's own decisions on a claim, up to the next call or the next rest.

use std::sync::Arc;
use std::time::Duration;

use super::Args;
use crate::admin::console::span;
use crate::admin::record::{Record, State};
use crate::admin::session::Backing;
use crate::cluster::request::Resource;
use crate::decide::Name;
use crate::decide::backoff::Backoff;
use crate::decide::call::Kind;
use crate::decide::objects::claim::{Claim, Modification};
use crate::decide::objects::condition::ConditionType::ModifyVolumeError;
use crate::decide::objects::condition::Reason;
use crate::decide::objects::volume::{Access, Class, Classes, Source, Volume};
use crate::decide::reconcile::effect::{Goal, Request, Step, Wait};
use crate::decide::reconcile::memory::Memory;
use crate::decide::reconcile::modify::goal;
use crate::decide::reconcile::situation::{Capabilities, Config, Quota, Situation};
use crate::decide::time::{Now, Stamp, Time};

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
        let config = Config {
            driver: known.driver(),
            capabilities: Capabilities { modify: true, ..Capabilities::default() },
            backoff: Backoff { max: args.retry_interval_max, ..Backoff::default() },
            quota: if args.strict_quota { Quota::Strict } else { Quota::Flexible },
            ..Config::default()
        };
        let assumptions = assumptions(known.record, &config);
        Self { assumptions, ..simulate(known, &config, wall) }
    }

    fn of(action: Action, goal: Option<&Goal>, summary: String) -> Self {
        let class = goal.and_then(Goal::class).cloned();
        Self { action, class, within: None, block: None, summary, assumptions: Vec::new() }
    }
}

/// Lets every request to the API server succeed, and every wait for a time pass.
fn simulate(known: &Knowledge, config: &Config, wall: Stamp) -> Forecast {
    let record = known.record;
    let aim = goal(&record.claim, record.pin(), config.quota);
    let (volume, classes) = (known.volume(), known.classes(aim.as_ref()));
    let mut memory =
        Memory::of_modification(&record.claim, record.open_call(), record.pin(), config);
    let mut claim = record.claim.clone();
    let mut now = Now { steady: Time::default(), wall };
    for _ in 0..MOST_STEPS {
        let at = Situation::of(&record.key, &claim, &volume, &classes, config, now);
        let step = memory.plan(&at).steps.modify;
        let awaits_secret = memory.waits_for_secret(Kind::Modify);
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
                return calling(&call.goal(), record, now.steady.since(Time::default()), config);
            }
            Step::Rest => break,
        }
    }
    resting(record, &claim)
}

fn calling(goal: &Goal, record: &Record, wait: Duration, config: &Config) -> Forecast {
    let when = match record.state() {
        _ if wait.is_zero() => "now".into(),
        State::Infeasible => {
            format!("again in about {}, and then every {}", span(wait), span(config.backoff.max))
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

fn assumptions(record: &Record, config: &Config) -> Vec<String> {
    if record.state() > State::Requested {
        return Vec::new();
    }
    let strict = if config.quota == Quota::Strict { "with" } else { "without" };
    let mut assumed = vec![
        "A sidecar is running, and its driver can modify volumes.".into(),
        format!(
            "It runs {strict} --strict-quota, and --retry-interval-max is {}. If not, pass its flags.",
            span(config.backoff.max)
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
