//! The flags of `wait`, its rounds of reading, and what it prints.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::expected::{Expected, Part};
use super::judge::{Reading, Verdict};
use crate::admin::access::session::{Session, if_permitted, now};
use crate::admin::access::watch::is_denial;
use crate::admin::access::{reads, selection, sets};
use crate::admin::args::targets::Targets;
use crate::admin::exit::Exit;
use crate::admin::objects::growth::Growth;
use crate::admin::objects::record::Record;
use crate::admin::output::console::Console;
use crate::admin::rollout::plan::member::{Member, Outcome, Progress};
use crate::admin::rollout::{Stop, Stopped, print_shortfall};
use crate::admin::words::{claims, tally};
use crate::cluster::request::Resource;
use crate::decide::objects::claim::Key;

/// A claim goes on showing a refusal until the sidecar has seen the corrected request, or has
/// tried a class again on the grown volume. So a refusal counts only if it lasts this long.
const CONFIRM_AFTER: Duration = Duration::from_secs(3);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// First wait until this is asked for; repeatable
    #[arg(long = "for", value_name = "CLASS|SIZE", value_delimiter = ',')]
    expected: Vec<Part>,
    /// Give up after this long; 0 looks once
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    #[arg(value_parser = crate::duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    pub targets: Targets,
}

struct Waiter<'a> {
    targets: &'a Targets,
    expected: Expected,
    /// The claims that were chosen so far. One stays chosen when it leaves its `--from-class`.
    chosen: HashSet<Key>,
    /// What was last printed about each claim and set.
    printed: HashMap<String, Progress>,
    session: &'a Session,
    console: &'a Console,
}

pub(crate) async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let (targets, expected) = (&args.targets, Expected::new(&args.expected)?);
    let (chosen, printed) = Default::default();
    let mut waiter = Waiter { targets, expected, chosen, printed, session, console };
    let mut stop = Stop::listen()?;
    let mut reading = stop.cancel(waiter.read()).await?;
    if waiter.judge(&reading).is_empty() {
        bail!(selection::why_none(&reading.filter, session).await);
    }
    if !waiter.judge(&reading).has_arrived() {
        stop.start_timeout(args.timeout);
        if let Err(error) = stop.cancel(waiter.follow(&mut reading)).await {
            console.line(&error.downcast::<Stopped>()?.to_string());
            // An event may be the only sign of why the sidecar holds a claim back.
            let reports = reads::add_reports(session, &mut reading.records);
            _ = tokio::time::timeout(LONGEST_PAUSE, reports).await;
        }
    }
    Ok(waiter.conclude(&reading))
}

impl Waiter<'_> {
    fn judge(&self, reading: &Reading) -> Verdict {
        reading.judge(&self.expected, now())
    }

    async fn read(&mut self) -> Result<Reading> {
        let session = self.session;
        let filter = selection::resolve(self.targets, session).await?;
        let earlier = |it: &Record| self.chosen.contains(&it.key).then(|| filter.class.clone());
        let records = selection::claims(&filter, session, earlier).await?;
        self.chosen.extend(records.iter().map(|record| record.key.clone()));
        // Whoever names a single claim of a set does not ask about the other replicas.
        let selected = if filter.named.is_empty() { records.iter().collect() } else { Vec::new() };
        let sets = sets::owning(&selected, &filter, session).await;
        let sets = sets.context("cannot list StatefulSets")?;
        let needs_pod = |it: &&Record| matches!(it.growth(), Some(Growth::OnNode | Growth::InUse));
        let keys = records.iter().filter(needs_pod).map(|record| &record.key);
        let pods = reads::pods(session, &session.around(keys, Resource::PODS)).await;
        let pods = if_permitted(pods, self.console, "it is not known what a size waits for")?;
        Ok(Reading { filter, records, sets, pods })
    }

    /// Renews `reading` until all has arrived or a refusal has lasted. It reads in rounds and does
    /// not watch, because the sets' annotations and pods decide too, and the selection can change.
    async fn follow(&mut self, reading: &mut Reading) -> Result<()> {
        let (start, mut refused_since, mut read_time) = (Instant::now(), None, Duration::ZERO);
        loop {
            let verdict = self.judge(reading);
            self.print_news(&verdict);
            if !verdict.is_refused() {
                refused_since = None;
            } else if refused_since.get_or_insert_with(Instant::now).elapsed() >= CONFIRM_AFTER {
                return Ok(());
            }
            if verdict.has_arrived() {
                return Ok(());
            }
            *reading = loop {
                // A long wait and a large selection are both read less often.
                let pause = (start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                sleep(pause.max(read_time * 4)).await;
                let began = Instant::now();
                match self.read().await {
                    Ok(reading) => {
                        read_time = began.elapsed();
                        break reading;
                    }
                    Err(error) if error.downcast_ref().is_some_and(is_denial) => return Err(error),
                    // The API server may be back soon, and a deploy may be recreating an object.
                    Err(error) => self.console.note(format!("{error:#}; still waiting")),
                }
            };
        }
    }

    fn print_news(&mut self, verdict: &Verdict) {
        for (name, progress) in verdict.entries() {
            let is_news = match self.printed.insert(name.clone(), progress.clone()) {
                Some(earlier) => earlier != *progress,
                None => !progress.outcome.is_done(),
            };
            if is_news {
                self.console.line(&format!("{name}: {progress}"));
            }
        }
    }

    fn conclude(&self, reading: &Reading) -> Exit {
        let (verdict, console) = (self.judge(reading), self.console);
        let (exit, outcome) = if verdict.has_arrived() {
            (Exit::Done, "Arrived")
        } else if verdict.is_refused() {
            (Exit::Failed, "Refused")
        } else {
            (Exit::Unsettled, "TimedOut")
        };
        let outcomes = tally(verdict.claims.iter().map(Member::outcome));
        console.line(&match verdict.claims.len() {
            0 => "No claim was found.".into(),
            count => format!("{}: {outcomes}", claims(count)),
        });
        let mut open: Vec<_> = verdict.entries().filter(|(_, it)| !it.outcome.is_done()).collect();
        open.sort_by_key(|(_, progress)| progress.outcome != Outcome::Failed);
        print_shortfall(open.iter().map(|(name, it)| format!("{name}: {it}")).collect(), console);
        for set in reading.sets.iter().filter(|set| verdict.sets.iter().all(|it| it.0 != set.key)) {
            if exit != Exit::Done
                && let Some(declared) = set.declaration().describe()
            {
                console.note(format!("StatefulSet {} {declared}", set.key));
            }
        }
        let arrived = verdict.claims.iter().filter(|claim| claim.outcome().is_done());
        console.claim_names(arrived.map(|claim| &claim.record.key));
        console.answer(|| to_json(&verdict, outcome));
        exit
    }
}

fn to_json(verdict: &Verdict, outcome: &str) -> Value {
    let claims = verdict.claims.iter().map(|claim| {
        let (outcome, cause) = (claim.outcome(), &claim.progress.cause);
        json!({"claim": claim.record.to_json(), "outcome": outcome, "cause": cause})
    });
    let sets = verdict.sets.iter().map(|(Key { namespace, name }, progress)| {
        let (outcome, cause) = (progress.outcome, &progress.cause);
        json!({"namespace": &**namespace, "name": &**name, "outcome": outcome, "cause": cause})
    });
    let (results, sets): (Value, Value) = (claims.collect(), sets.collect());
    json!({"outcome": outcome, "results": results, "statefulSets": sets})
}
