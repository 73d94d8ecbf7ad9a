//! `reset`: clears the record of an unfinished change, on an admin's word.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use http::StatusCode;
use serde_json::json;

use super::charges::{QUOTAS, names};
use super::cli::{Exit, OneClaim};
use super::console::Console;
use super::record::Record;
use super::session::{Session, if_permitted};
use crate::cluster::patch;
use crate::cluster::request::Resource;
use crate::decide::objects::claim::{Claim, Modification, Version};
use crate::decide::objects::condition::ConditionType::{ModifyVolumeError, ModifyingVolume};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    claim: OneClaim,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Also reset a claim that is InProgress, for which a call may still be running
    #[arg(long)]
    force: bool,
    /// Reset only if the claim is still at this version [default: the one that is shown]
    #[arg(long, value_name = "VERSION")]
    resource_version: Option<std::num::NonZeroU64>,
}

pub async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let record = session.claim(&args.claim.name).await?;
    let mut after = Claim { modification: Modification::Settled, ..record.claim.clone() };
    after.conditions.remove(&[ModifyingVolume, ModifyVolumeError]);
    let quotas = session.quotas(&session.every(QUOTAS)).await;
    let quotas = if_permitted(quotas, console, "the quotas that this frees are not named")?;
    let freed = quotas.as_ref().map(|all| names(all, |it| it.counts_only_through_target(&record)));

    let is_needed = after != record.claim;
    let mut refusal = None;
    if is_needed {
        describe(&record, freed.as_deref().unwrap_or_default(), console);
        refusal = match objection(&args, &record)? {
            None => clear(&args, &record, &after, session).await?,
            objection => objection,
        };
    }
    match &refusal {
        Some(why) => console.aside(&format!("Not reset: {why}.")),
        None if is_needed => console.line(&format!("Claim {} was reset.", record.key)),
        None => console.line(&format!("Nothing to reset: {} has no modify status.", record.key)),
    }
    if console.is_json() {
        console.json(json!({
            "claim": record.to_json(),
            "reset": is_needed && refusal.is_none(),
            "refusal": refusal,
            "releases": record.lone_target().map(|class| &**class),
            "quotas": freed,
            "startsAgain": after.wants_another_class(),
        }));
    }
    Ok(if refusal.is_some() { Exit::Failed } else { Exit::Done })
}

pub fn needs_force(record: &Record) -> bool {
    matches!(record.claim.modification, Modification::InProgress(_) | Modification::Unknown)
}

fn describe(record: &Record, freed: &[&str], console: &Console) {
    let Record { key, claim, .. } = record;
    let cause = record.cause().map(|cause| format!(": {cause}")).unwrap_or_default();
    let (version, state) = (claim.version.0, record.state());
    console.line(&format!("Claim {key}, at version {version}, is {state}{cause}"));
    let current = claim.current.as_ref().map_or("no class".into(), |it| format!("class {it}"));
    console.line(&format!("A reset declares, without asking the driver, that it has {current}."));
    console.line(&match (record.lone_target(), &record.target) {
        (Some(class), _) if freed.is_empty() => {
            format!("It releases the charge for class {class}.")
        }
        (Some(class), _) => {
            format!("It releases the charge for class {class}, in quota {}.", freed.join(", "))
        }
        (None, Some(class)) => format!("It releases no charge: the claim still names {class}."),
        (None, None) => "It releases no charge: there is no target.".into(),
    });
    console.line(&match claim.spec.as_ref().filter(|_| claim.wants_another_class()) {
        Some(class) => format!("The sidecar will start again: the spec still asks for {class}."),
        None => "The sidecar will not start again: the spec asks for nothing new.".into(),
    });
}

fn objection(args: &Args, record: &Record) -> Result<Option<&'static str>> {
    if needs_force(record) && !args.force {
        return Ok(Some("a call may still be running; check the volume, then pass --force"));
    }
    if args.yes {
        return Ok(None);
    }
    if !io::stdin().is_terminal() {
        return Ok(Some("there is no terminal to ask on; pass --yes"));
    }
    _ = write!(io::stderr(), "Have you checked the volume, and is it to be reset? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    Ok((!agrees).then_some("the answer was not yes"))
}

/// Returns why the API server would not, if so.
async fn clear(
    args: &Args,
    record: &Record,
    after: &Claim,
    session: &Session,
) -> Result<Option<&'static str>> {
    let version = args.resource_version.map_or(record.claim.version, |it| Version(it.get()));
    let patch = patch::claim_status(&Claim { version, ..record.claim.clone() }, after);
    match session.patch(Resource::CLAIM_STATUS, &record.key, &patch).await {
        Ok(_) => Ok(None),
        Err(error) if error.is(StatusCode::CONFLICT) => {
            Ok(Some("the claim has changed meanwhile; look at it again"))
        }
        Err(error) => Err(error).with_context(|| format!("cannot reset claim {}", record.key)),
    }
}
