//! `reset`: clears the record of an unfinished change, on an admin's word.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use http::StatusCode;
use serde_json::{Value, json};

use super::answers::for_each_claim;
use crate::admin::access::reads::class_quotas;
use crate::admin::access::selection;
use crate::admin::access::session::{Session, if_permitted, now};
use crate::admin::args::targets::Targets;
use crate::admin::exit::Exit;
use crate::admin::objects::charges::{Quota, names};
use crate::admin::objects::record::Record;
use crate::admin::objects::reset::{needs_force, without};
use crate::admin::output::console::Console;
use crate::admin::words::{self, size};
use crate::cluster::patch;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::decide::call::Kind;
use crate::decide::objects::claim::{Claim, Version};

const NEEDS_FORCE: &str = "a call may still be running; check the volume, then pass --force";

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Even if a call may still be running
    #[arg(long)]
    force: bool,
    /// Clear only the class or the size
    #[arg(long, value_name = "class|size", hide_possible_values = true)]
    only: Option<Part>,
    /// Only if the claim has this version
    #[arg(long, value_name = "VERSION")]
    resource_version: Option<std::num::NonZeroU64>,
    #[command(flatten)]
    pub targets: Targets,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Class,
    Size,
}

struct Reset<'a> {
    record: &'a Record,
    /// The kinds of change that are cleared. It is empty if there is nothing to reset.
    kinds: Vec<Kind>,
    /// The quotas that stop counting the claim, if they may be read.
    freed: Option<Vec<&'a str>>,
    refusal: Option<&'static str>,
}

pub(crate) async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let is_one = args.targets.is_one_claim();
    ensure!(is_one || args.resource_version.is_none(), "--resource-version is for one named claim");
    let records = selection::some_claims(&args.targets, session).await?;
    let quotas = session.around(records.iter().map(|record| &record.key), Resource::QUOTAS);
    let quotas = class_quotas(session, &quotas).await;
    let quotas = if_permitted(quotas, console, "the quotas that this frees are not named")?;
    let mut resets: Vec<_> =
        records.iter().map(|record| Reset::new(record, &args, quotas.as_deref())).collect();
    resets.iter().filter(|it| !it.kinds.is_empty()).for_each(|reset| reset.describe(console));

    let question = match resets.iter().filter(|reset| reset.goes_ahead()).count() {
        0 => None,
        1 => Some("Have you checked the volume, and is it to be reset?".into()),
        count => Some(format!("Have you checked the {count} volumes, and are they to be reset?")),
    };
    let objection = match question {
        Some(question) if !args.yes => console.objection(&question).await?,
        _ => None,
    };
    for reset in resets.iter_mut().filter(|reset| !reset.kinds.is_empty()) {
        reset.refusal = match reset.refusal.or(objection) {
            None => reset.write(&args, session).await?,
            refusal => refusal,
        };
        match reset.refusal {
            Some(why) => {
                console.aside(&format!("Claim {} was not reset: {why}.", reset.record.key))
            }
            None => console.line(&format!("Claim {} was reset.", reset.record.key)),
        }
    }
    let idle: Vec<_> = resets.iter().filter(|reset| reset.kinds.is_empty()).collect();
    let subject = match idle[..] {
        [] => None,
        [one] => Some(format!("claim {}", one.record.key)),
        _ => Some(words::claims(idle.len())),
    };
    if let Some(subject) = subject {
        console.line(&format!("Nothing to reset for {subject}: no call is open or refused."));
    }
    console.claim_names(resets.iter().filter(|it| it.goes_ahead()).map(|it| &it.record.key));
    console.answer(|| for_each_claim(&args.targets, resets.iter().map(Reset::to_json).collect()));
    Ok(if resets.iter().any(|reset| reset.refusal.is_some()) { Exit::Failed } else { Exit::Done })
}

impl<'a> Reset<'a> {
    fn new(record: &'a Record, args: &Args, quotas: Option<&'a [Quota]>) -> Self {
        let claim = &record.claim;
        let mut kinds = match args.only {
            Some(Part::Class) => vec![Kind::Modify],
            Some(Part::Size) => vec![Kind::Expand],
            None => Kind::BOTH.to_vec(),
        };
        kinds.retain(|&kind| without(kind, claim) != *claim);
        let is_allowed = |kind: &Kind| args.force || !needs_force(*kind, claim);
        // A size that is on its way is no reason to keep a refused class.
        if kinds.first().is_some_and(is_allowed) {
            kinds.retain(is_allowed);
        }
        let refusal = (!kinds.iter().all(is_allowed)).then_some(NEEDS_FORCE);
        let frees =
            |it: &Quota| kinds.contains(&Kind::Modify) && it.counts_only_through_target(record);
        Self { record, freed: quotas.map(|all| names(all, frees)), kinds, refusal }
    }

    fn goes_ahead(&self) -> bool {
        !self.kinds.is_empty() && self.refusal.is_none()
    }

    fn after(&self) -> Claim {
        self.kinds.iter().fold(self.record.claim.clone(), |claim, &kind| without(kind, &claim))
    }

    fn describe(&self, console: &Console) {
        let Record { key, claim, .. } = self.record;
        let cause = Some(self.record.cause(now())).filter(|cause| !cause.is_empty());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let (version, state) = (claim.version.0, self.record.state());
        console.line(&format!("Claim {key}, at version {version}, is {state}{cause}"));
        for kind in &self.kinds {
            let lines = match kind {
                Kind::Modify => self.class_effects(),
                Kind::Expand => self.size_effects(),
            };
            lines.iter().for_each(|line| console.line(&format!("  {line}")));
        }
    }

    fn class_effects(&self) -> Vec<String> {
        let Record { claim, target, .. } = self.record;
        let current = claim.current.as_ref().map_or("no class".into(), |it| format!("class {it}"));
        let freed = self.freed.as_ref().filter(|quotas| !quotas.is_empty());
        let freed = freed.map(|it| format!(", in quota {}", it.join(", "))).unwrap_or_default();
        let charge = match (self.record.lone_target(), target) {
            (Some(class), _) => format!("It releases the charge for class {class}{freed}."),
            (None, Some(class)) => format!("It releases no charge: the claim still names {class}."),
            (None, None) => "It releases no charge: there is no target.".into(),
        };
        let next = match &claim.spec {
            Some(class) if claim.wants_another_class() => {
                format!("The sidecar will start again: the spec still asks for {class}.")
            }
            _ => "The sidecar will not start again: the spec asks for nothing new.".into(),
        };
        vec![
            format!("A reset declares, without asking the driver, that it has {current}."),
            charge,
            next,
        ]
    }

    fn size_effects(&self) -> Vec<String> {
        let claim = &self.record.claim;
        let [sent, request] = [claim.allocated.unwrap_or(claim.request), claim.request].map(size);
        let mut lines = vec![format!(
            "A reset declares, without asking the driver, that the call for {sent} has stopped."
        )];
        if self.after().allocated.is_none() && claim.allocated > Some(claim.request) {
            lines.push(format!("Quota is then charged {request} in place of {sent}."));
        }
        if claim.wants_more_space() {
            lines.push(format!("The sidecar will start again: the spec asks for {request}."));
        }
        lines
    }

    /// Writes the status. Returns why the API server did not take it, if so.
    async fn write(&self, args: &Args, session: &Session) -> Result<Option<&'static str>> {
        let Record { key, claim, .. } = self.record;
        let version = args.resource_version.map_or(claim.version, |it| Version(it.get()));
        let patch = patch::claim_status(&Claim { version, ..claim.clone() }, &self.after());
        let request = ApiRequest::on(Verb::Patch, Resource::CLAIM_STATUS, key).json(&patch);
        match session.write_claim(request).await {
            Ok(_) => Ok(None),
            Err(error) if error.is(StatusCode::CONFLICT) => {
                Ok(Some("it has changed meanwhile; look at it again"))
            }
            Err(error) => Err(error).with_context(|| format!("cannot reset claim {key}")),
        }
    }

    fn to_json(&self) -> Value {
        let (claim, after) = (&self.record.claim, self.after());
        let clears = |kind| self.kinds.contains(&kind);
        let releases = if clears(Kind::Modify) { self.record.lone_target() } else { None };
        let forgets = if clears(Kind::Expand) { claim.allocated } else { None };
        json!({
            "claim": self.record.to_json(),
            "reset": self.goes_ahead(),
            "refusal": self.refusal,
            "releases": releases.map(|it| &**it),
            "forgetsBytes": forgets.map(|size| size.0),
            "quotas": self.freed,
            "startsAgain": after.wants_another_class()
                || (clears(Kind::Expand) && after.wants_more_space()),
        })
    }
}
