//! `explain`: one claim's past, its next step, its charges and the ways out.

mod forecast;
mod ways_out;

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use self::forecast::{Forecast, Knowledge};
use self::ways_out::Way;
use super::charges::{QUOTAS, Quota, names};
use super::cli::{Exit, OneClaim};
use super::console::{BOLD, Console, span};
use super::record::{Record, State, now, words};
use super::session::{Session, if_permitted};
use crate::decide::Name;
use crate::decide::objects::condition::Reason;
use crate::decide::reconcile::modify::last_tried;
use crate::decide::reconcile::operation::Pin;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    claim: OneClaim,
    /// The sidecar runs with --strict-quota
    #[arg(long)]
    strict_quota: bool,
    /// The sidecar's --retry-interval-max
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = crate::duration::parse_positive)]
    retry_interval_max: Duration,
}

struct Explanation<'a> {
    record: &'a Record,
    happened: Vec<String>,
    forecast: Forecast,
    /// `None` if they may not be read.
    quotas: Option<Vec<Quota>>,
    ways: Vec<Way>,
}

pub async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let record = &session.claim(&args.claim.name).await?;
    let backing = session.backing(record).await;
    let backing = if_permitted(backing, console, "the volume is taken to be a CSI volume")?;
    let class_resource = session.class_resource().await?;
    let classes = session.classes(class_resource).await;
    let classes = if_permitted(classes, console, "classes are taken to be as the claim reports")?;
    let quotas = session.quotas(&session.every(QUOTAS)).await;
    let quotas = if_permitted(quotas, console, "the quotas that count it are not named")?;

    let known = Knowledge { record, backing, classes, class_resource };
    let forecast = Forecast::new(&known, &args, now());
    let ways = ways_out::find(&known, &forecast, session);
    let explanation = Explanation { record, happened: happened(record), forecast, quotas, ways };
    if console.is_json() {
        console.json(explanation.to_json());
    } else {
        explanation.print(console);
    }
    Ok(Exit::Done)
}

fn happened(record: &Record) -> Vec<String> {
    let claim = &record.claim;
    let tried = last_tried(claim).map(|goal| goal.to_string()).unwrap_or_default();
    let has_failed = record.error().is_some_and(|it| !it.reason.is_block());
    let mut lines = vec![match record.state() {
        State::Settled | State::Expanding => "No change of class is under way.".into(),
        State::Unbound => "The claim is not bound to a volume.".into(),
        State::Requested => "Another class was requested, and no sidecar has taken it up.".into(),
        State::Unknown => "Its modify status is one that this version does not know.".into(),
        State::Pending => "The requested class could not be sent to the driver.".into(),
        State::Infeasible => format!("The driver refused {tried}."),
        State::InProgress if record.pin() == Pin::Free => {
            format!("The call for {tried} failed and has stopped. It may have changed the volume.")
        }
        State::InProgress if has_failed => {
            format!("The call for {tried} got no definite answer, and may still be running.")
        }
        State::InProgress => format!("The sidecar began to apply {tried}, and has no answer yet."),
    }];
    lines.extend(record.error().map(words));
    if record.pin() == Pin::Pinned {
        lines.push("The claim is pinned: nothing else is sent until the driver answers.".into());
    }
    if claim.spec.is_none() && record.target.is_some() {
        lines.push("The request has since been withdrawn.".into());
    }
    if record.error().is_some_and(|error| error.reason == Reason::VolumeNotCSI) {
        lines.push("Only a CSI volume can have a class.".into());
    }
    if claim.retry.is_some() {
        lines.push("A retry was asked for, and the sidecar has not acknowledged it.".into());
    }
    lines.extend(record.expansion().map(|expansion| format!("It is expanding from {expansion}")));
    lines
}

impl Explanation<'_> {
    /// Each charged class, the fields that name it, and the quotas that count it.
    fn charges(&self) -> impl Iterator<Item = (&Name, Vec<&str>, Option<Vec<&str>>)> {
        self.record.charged_classes().into_iter().map(|class| {
            let fields = self.record.class_fields().filter(|(_, named)| *named == class);
            let counts = |quota: &Quota| quota.counts_through(self.record, class);
            let quotas = self.quotas.as_ref().map(|all| names(all, counts));
            (class, fields.map(|(field, _)| field).collect(), quotas)
        })
    }

    fn charge_lines(&self) -> Vec<String> {
        let line = |(class, fields, quotas): (&Name, Vec<&str>, Option<Vec<&str>>)| {
            let quotas = match quotas.as_deref() {
                None => String::new(),
                Some([]) => ", in no quota".into(),
                Some(quotas) => format!(", in quota {}", quotas.join(", ")),
            };
            format!("{class}, as {}{quotas}", fields.join(" and "))
        };
        let mut lines: Vec<_> = self.charges().map(line).collect();
        lines.extend(self.record.lone_target().map(|class| {
            format!("A target stays charged because the volume may have received some of {class}.")
        }));
        lines
    }

    fn print(&self, console: &Console) {
        let Record { key, claim, target, .. } = self.record;
        let age = self.record.since().map(|since| format!(" for {}", span(now().since(since))));
        let state = self.record.state();
        console.styled(state.style(), &format!("{key}: {state}{}", age.unwrap_or_default()));
        let [requested, current, target] =
            [&claim.spec, &claim.current, target].map(|class| class.as_deref().unwrap_or("none"));
        console.line(&format!("  requested {requested}, current {current}, target {target}"));
        let ways = self.ways.iter().flat_map(|way| match &way.command {
            Some(command) => vec![format!("{}:", way.summary), format!("  {command}")],
            None => vec![format!("{}.", way.summary)],
        });
        for (title, lines) in [
            ("What happened", &self.happened),
            ("What the sidecar does next", &vec![self.forecast.summary.clone()]),
            ("Classes charged", &self.charge_lines()),
            ("Ways out", &ways.collect()),
            ("Assumed", &self.forecast.assumptions),
        ] {
            if !lines.is_empty() {
                console.line("");
                console.styled(BOLD, title);
                lines.iter().for_each(|line| console.line(&format!("  {line}")));
            }
        }
    }

    fn to_json(&self) -> Value {
        let charges = self.charges().map(|(class, through, quotas)| {
            json!({"class": &**class, "through": through, "quotas": quotas})
        });
        let ways = self.ways.iter().map(|Way { kind, summary, command }| {
            json!({"kind": format!("{kind:?}"), "summary": summary, "command": command})
        });
        let next = &self.forecast;
        json!({
            "claim": self.record.to_json(),
            "happened": self.happened,
            "next": {
                "action": format!("{:?}", next.action),
                "class": next.class.as_deref(),
                "withinSeconds": next.within.map(|wait| wait.as_secs()),
                "summary": next.summary,
            },
            "charges": charges.collect::<Value>(),
            "waysOut": ways.collect::<Value>(),
            "assumptions": next.assumptions,
        })
    }
}
