//! `set`: moves a fleet of claims to one class, a few at a time.

mod checks;
mod member;
mod rollout;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use self::member::{Member, Outcome};
use super::cli::{Exit, claim_name, class_name};
use super::console::{self, BAD, Console};
use super::session::Session;
use crate::decide::Name;

#[derive(clap::Args)]
pub struct Args {
    /// The VolumeAttributesClass
    #[arg(value_parser = class_name)]
    class: String,
    /// Each as NAME or pvc/NAME; or select them with -l
    #[arg(value_name = "CLAIM", value_parser = claim_name)]
    pub claims: Vec<String>,
    /// Make the checks and show the plan, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Wait for the claims to arrive, and start only a few at a time
    #[arg(long)]
    wait: bool,
    /// How many claims may be under way at once; implies --wait [default: 10]
    #[arg(long, value_name = "N")]
    max_in_flight: Option<NonZeroUsize>,
    /// Start no more claims once this many have failed
    #[arg(long, value_name = "N", default_value = "1")]
    max_failures: NonZeroUsize,
    /// Stop waiting after this long; implies --wait [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = crate::duration::parse_positive)]
    timeout: Option<Duration>,
}

impl Args {
    fn waits(&self) -> bool {
        self.wait || self.max_in_flight.is_some() || self.timeout.is_some()
    }
}

pub async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let class = Name::from(args.class.as_str());
    let records = session.chosen_claims(&args.claims).await?;
    ensure!(!records.is_empty(), "the selector matches no claim {}", session.place());
    let verdict = checks::run(&class, &records, session, console).await?;
    let mut fleet: Vec<_> =
        records.into_iter().map(|it| Member::new(it, &class, verdict.class_is_usable)).collect();

    let mut ended = Ok(());
    let exit = if !verdict.problems.is_empty() {
        verdict.problems.iter().for_each(|problem| console.aside(&format!("refused: {problem}")));
        console.aside("Nothing was changed.");
        Exit::Failed
    } else if args.dry_run {
        print_plan(&fleet, &class, console);
        Exit::Done
    } else {
        ended = rollout::run(&mut fleet, &class, &args, session, console).await;
        conclude(&fleet, &args, console)
    };
    if console.is_json() {
        let claims: Value = fleet.iter().map(Member::to_json).collect();
        let (dry_run, problems) = (args.dry_run, verdict.problems);
        console.json(
            json!({"class": &*class, "dryRun": dry_run, "problems": problems, "results": claims}),
        );
    }
    ended.map(|()| exit)
}

fn print_plan(fleet: &[Member], class: &str, console: &Console) {
    for member in fleet {
        console.line(&match member.outcome {
            Outcome::NotStarted => format!("{}: would be set to {class}", member.record.key),
            _ => member.to_string(),
        });
    }
    let count = fleet.iter().filter(|member| member.outcome == Outcome::NotStarted).count();
    console
        .line(&format!("Dry run: the checks pass, and {} would be set.", console::claims(count)));
}

fn conclude(fleet: &[Member], args: &Args, console: &Console) -> Exit {
    let mut counts = BTreeMap::<Outcome, usize>::new();
    fleet.iter().for_each(|member| *counts.entry(member.outcome).or_default() += 1);
    let parts: Vec<_> =
        counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
    let total = console::claims(fleet.len());
    console.line(&format!("{total} for class {}: {}", args.class, parts.join(", ")));

    let is_as_asked = |outcome| match outcome {
        Outcome::Arrived => true,
        Outcome::UnderWay | Outcome::Retrying => !args.waits(),
        Outcome::Failed | Outcome::NotStarted => false,
    };
    let mut rest = fleet.iter().filter(|member| !is_as_asked(member.outcome)).peekable();
    if rest.peek().is_none() {
        return Exit::Done;
    }
    console.styled(BAD, "Did not arrive:");
    rest.for_each(|member| console.line(&format!("  {member}")));
    if counts.keys().any(|outcome| !outcome.is_final()) {
        console.line("Run the same command again to continue.");
    }
    if counts.contains_key(&Outcome::Failed) { Exit::Failed } else { Exit::Unsettled }
}
