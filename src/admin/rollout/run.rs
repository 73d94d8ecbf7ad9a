//! A rollout from end to end: select, check, ask, follow, and replace templates.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::args::{DryRun, Job};
use super::follow::Follower;
use super::plan::change::ClassChoice;
use super::plan::checks::{self, Verdict};
use super::plan::member::{Member, Outcome};
use super::plan::schedule::Schedule;
use super::plan::templates::{self, Update};
use super::replace::Replacer;
use super::{gitops, report, survey};
use crate::admin::access::reads::{self, SETS};
use crate::admin::access::selection;
use crate::admin::access::session::{Session, now};
use crate::admin::args::common::Format;
use crate::admin::args::targets::TargetKind;
use crate::admin::exit::Exit;
use crate::admin::objects::filter::Filter;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::output::console::Console;
use crate::admin::words::span;
use crate::decide::objects::claim::Key;
use crate::signals::StopSignals;

struct Rollout<'a> {
    job: &'a Job,
    filter: &'a Filter,
    schedule: Schedule,
    updates: Vec<Update<'a>>,
    /// The sets whose templates this run has replaced.
    updated: Vec<&'a Key>,
    session: &'a Session,
    console: &'a Console,
}

pub async fn run(job: Job, session: &Session, console: &Console) -> Result<Exit> {
    ensure!(
        !job.updates_templates || job.targets.names_a_set(),
        "--update-template needs a StatefulSet, as sts/NAME"
    );
    if job.updates_templates {
        resume_replacements(&job, session, console).await?;
    }
    let filter = &selection::resolve(&job.targets, session).await?;
    let records = selection::claims(filter, session, |record| job.change.origin(record)).await?;
    if records.is_empty() {
        bail!(selection::why_none(filter, session).await);
    }
    let (classes, now) = (survey::classes(&job.change, session, console).await?, now());
    let member = |record| {
        let replica = filter.replica_of(&record);
        Member::new(record, replica, &job.change, classes.as_ref(), now)
    };
    let fleet: Vec<_> = records.into_iter().map(member).collect();
    let mut verdict = checks::run(&fleet, &survey::facts(&fleet, classes, session, console).await?);
    let updates = filter.sets().filter_map(|set| templates::update(set, &fleet, &job.change));
    let (updates, schedule) = (updates.collect(), Schedule::new(fleet, job.pace.clone()));
    let mut rollout =
        Rollout { job: &job, filter, schedule, updates, updated: Vec::new(), session, console };
    rollout.check_further(&mut verdict).await?;
    let exit = rollout.decide(&verdict).await;
    rollout.answer(&verdict);
    exit
}

/// Comes before all else, as the set may be missing.
async fn resume_replacements(job: &Job, session: &Session, console: &Console) -> Result<()> {
    for target in job.targets.named.iter().filter(|target| target.kind == TargetKind::Set) {
        let set = &selection::key_of(target, session);
        let replacer = Replacer { set, session, console };
        let Some(saved) = replacer.saved().await? else { continue };
        ensure!(
            !job.is_dry(),
            "the replacement of StatefulSet {set} was cut short; without --dry-run this finishes it"
        );
        console
            .line(&format!("Finishing the replacement of StatefulSet {set} that was cut short."));
        let finished = tokio::time::timeout(job.timeout, replacer.run(saved.templates())).await;
        finished
            .unwrap_or_else(|_| bail!("--timeout has passed"))
            .with_context(|| unfinished(set))?;
    }
    Ok(())
}

fn unfinished(set: &Key) -> String {
    format!("StatefulSet {set} is not replaced yet, so run the same command again")
}

impl Rollout<'_> {
    fn replacer<'a>(&'a self, update: &'a Update) -> Replacer<'a> {
        Replacer { set: &update.set.key, session: self.session, console: self.console }
    }

    /// The checks that go by the schedule, or that the API server makes.
    async fn check_further(&self, verdict: &mut Verdict) -> Result<()> {
        let (schedule, problems) = (&self.schedule, &mut verdict.problems);
        let is_over = schedule.count(Outcome::is_in_flight) == 0 && !schedule.to_start().is_empty();
        if let Some(refused) = schedule.all_refused().filter(|_| is_over) {
            problems.push(format!(
                "every claim tried so far was refused ({}). To try more regardless, add --skip-failed",
                schedule.fleet[refused]
            ));
        }
        for update in self.updates.iter().filter(|_| self.job.updates_templates) {
            problems.extend(match templates::objection(update.set) {
                None => self.replacer(update).rehearse(update).await?,
                objection => objection,
            });
        }
        if self.job.dry_run == DryRun::Server && problems.is_empty() {
            *problems =
                survey::rehearse(&schedule.to_start(), &self.job.change, self.session).await?;
        }
        Ok(())
    }

    async fn decide(&mut self, verdict: &Verdict) -> Result<Exit> {
        let (job, console) = (self.job, self.console);
        if !verdict.problems.is_empty() {
            verdict
                .problems
                .iter()
                .for_each(|problem| console.aside(&format!("refused: {problem}")));
            console.aside("Nothing was changed.");
            return Ok(Exit::Failed);
        }
        let grows = self.schedule.to_start().iter().any(|member| member.rest().size.is_some());
        if grows
            || job.is_dry()
            || job.targets.names_a_set()
            || job.change.class == ClassChoice::Undo
        {
            report::print_plan(&self.schedule, job, self.session, console);
        }
        report::print_limits(&self.schedule, job, console);
        self.warn().await;
        if job.is_dry() {
            report::print_dry_run(&self.schedule, job, verdict, console);
            return Ok(Exit::Done);
        }
        let asks = grows && !job.is_confirmed;
        let objection = if asks { console.objection("Go ahead?")? } else { None };
        if let Some(why) = objection {
            console.aside(&format!("Nothing was changed: {why}."));
            return Ok(Exit::Failed);
        }
        self.carry_out().await
    }

    /// Of new replicas that would be out of date, and of tools that would take the change back.
    async fn warn(&self) {
        let (members, console) = (self.schedule.to_start(), self.console);
        for update in &self.updates {
            let (set, what) = (&update.set.key, update.describe());
            if self.job.updates_templates {
                console.line(&format!(
                    "Once its claims have arrived, StatefulSet {set} is deleted and created again, \
                     to change template {what}. Its pods keep running."
                ));
            } else {
                console.note(format!(
                    "a new replica of StatefulSet {set} will not get this change; \
                     --update-template would change template {what}"
                ));
            }
        }
        let loose = members.iter().filter(|member| member.replica.is_none());
        let after: Vec<_> = loose.map(|member| member.goal.applied_to(&member.record)).collect();
        let drifts = reads::drifts(self.session, &after.iter().collect::<Vec<_>>()).await;
        drifts.into_iter().for_each(|(_, drift)| console.note(drift));
        gitops::warn(&members, &self.updates, self.session, console).await;
    }

    async fn carry_out(&mut self) -> Result<Exit> {
        let (job, filter, session, console) = (self.job, self.filter, self.session, self.console);
        let mut signals = StopSignals::listen()?;
        let mut stopped = std::pin::pin!(async {
            tokio::select! {
                () = signals.next() => "Interrupted.".into(),
                () = tokio::time::sleep(job.timeout), if job.pace.waits => {
                    format!("Stopped waiting after {}.", span(job.timeout))
                }
            }
        });
        let schedule = &mut self.schedule;
        let mut follower = Follower { schedule, change: &job.change, filter, session, console };
        let ended = tokio::select! {
            biased;
            why = &mut stopped => Err(why),
            ended = follower.run(job.pace.waits) => Ok(ended),
        };
        ended.as_ref().err().into_iter().for_each(|why| console.line(why));
        let hold = ended.as_ref().ok().and_then(|ended| *ended.as_ref().ok()?);
        let exit = report::conclude(&self.schedule, hold, job, console);
        let Ok(ended) = ended else {
            return Ok(if exit == Exit::Done { Exit::Unsettled } else { exit });
        };
        ended?;
        tokio::select! {
            biased;
            why = &mut stopped => {
                console.line(&format!("{why} A StatefulSet may be missing until you run the same command again."));
                Ok(Exit::Unsettled)
            }
            replaced = self.replace_templates() => replaced.map(|()| exit),
        }
    }

    /// Only after the claims, so that a class that the driver refuses never reaches a template.
    async fn replace_templates(&mut self) -> Result<()> {
        for update in self.updates.iter().filter(|_| self.job.updates_templates) {
            let set = &update.set.key;
            let is_behind = |member: &Member| {
                let has_ended = member.outcome().is_done() || member.outcome() == Outcome::Skipped;
                !has_ended && member.replica.as_ref().is_some_and(|replica| replica.set == *set)
            };
            if self.schedule.fleet.iter().any(is_behind) {
                self.console.line(&format!(
                    "StatefulSet {set} keeps its templates until all its claims have arrived."
                ));
                continue;
            }
            // The rollout may have taken long, and the set may have changed meanwhile.
            let live = self.session.find(SETS, set).await?.and_then(StatefulSet::new);
            if let Some(objection) = live.as_ref().and_then(templates::objection) {
                bail!(objection);
            }
            self.replacer(update).run(&update.to_json()).await.with_context(|| unfinished(set))?;
            self.console.line(&format!("StatefulSet {set}: new replicas get the change too."));
            self.updated.push(set);
        }
        Ok(())
    }

    fn answer(&self, verdict: &Verdict) {
        let (job, fleet, console) = (self.job, &self.schedule.fleet, self.console);
        let planned = if verdict.problems.is_empty() { self.schedule.to_start() } else { vec![] };
        if job.is_dry() && console.is(Format::Yaml) {
            let updates = if verdict.problems.is_empty() { &self.updates[..] } else { &[] };
            return gitops::print_patches(&planned, updates, console);
        }
        let named =
            if job.is_dry() { planned } else { fleet.iter().filter(|it| it.changed).collect() };
        console.claim_names(named.iter().map(|member| &member.record.key));
        console.answer(|| {
            let class = match &job.change.class {
                ClassChoice::Set(class) => Some(&**class),
                ClassChoice::Keep | ClassChoice::Undo => None,
            };
            let sets = self.updates.iter().map(|update| &update.set.key).map(|set| {
                json!({"namespace": &*set.namespace, "name": &*set.name, "updated": self.updated.contains(&set)})
            });
            json!({
                "class": class,
                "size": job.change.size.map(|size| size.to_string()),
                "dryRun": job.is_dry(),
                "problems": verdict.problems,
                "unchecked": verdict.unchecked,
                "results": fleet.iter().map(Member::to_json).collect::<Value>(),
                "statefulSets": sets.collect::<Value>(),
            })
        });
    }
}
