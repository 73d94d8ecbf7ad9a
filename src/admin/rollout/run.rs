//! A rollout from end to end: select, check, ask, follow, and replace templates.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::args::{DryRun, Job};
use super::follow::Follower;
use super::plan::annotations::{self, Annotations};
use super::plan::change::ClassChoice;
use super::plan::checks::{self, Verdict};
use super::plan::member::{Member, Outcome};
use super::plan::schedule::Schedule;
use super::plan::templates::{self, Update};
use super::replace::{Replacer, Resumed};
use super::stop::{Stop, Stopped};
use super::{gitops, report, survey};
use crate::admin::access::session::{Session, now};
use crate::admin::access::{selection, sets};
use crate::admin::args::common::Format;
use crate::admin::args::targets::TargetKind;
use crate::admin::exit::Exit;
use crate::admin::objects::filter::Filter;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::output::console::Console;
use crate::admin::words::list;
use crate::decide::objects::claim::Key;

struct Rollout<'a> {
    job: &'a Job,
    filter: &'a Filter,
    schedule: Schedule,
    /// There is one update for each named set. It has no edits if the set's templates already say the change.
    updates: Vec<Update<'a>>,
    /// The sets that the claims belong to, whether they were named or not.
    sets: Vec<StatefulSet>,
    verdict: Verdict,
    /// The sets whose templates this run has replaced.
    updated: Vec<&'a Key>,
    session: &'a Session,
    console: &'a Console,
}

pub(crate) async fn run(job: Job, session: &Session, console: &Console) -> Result<Exit> {
    ensure!(
        !job.updates_templates || job.targets.names_a_set(),
        "--update-template needs a StatefulSet, as sts/NAME"
    );
    let stop = &mut Stop::listen()?;
    if job.updates_templates && !job.is_dry() {
        // This comes first, because the set may be missing.
        for target in job.targets.named.iter().filter(|target| target.kind() == TargetKind::Set) {
            let replacer = Replacer { set: &selection::key_of(target, session), session, console };
            if let Resumed::Refused(why) = replacer.resume(job.is_confirmed, stop).await? {
                console.aside(&format!("refused: {why}"));
                return Ok(Exit::Failed);
            }
        }
    }
    let filter = stop.cancel(selection::resolve(&job.targets, session)).await?;
    let mut rollout = stop.cancel(Rollout::plan(&job, &filter, session, console)).await?;
    let exit = match stop.cancel(rollout.present()).await {
        Ok(None) => rollout.carry_out(stop).await,
        Ok(Some(exit)) => Ok(exit),
        Err(error) => Err(error),
    };
    rollout.answer();
    exit
}

impl<'a> Rollout<'a> {
    async fn plan(
        job: &'a Job,
        filter: &'a Filter,
        session: &'a Session,
        console: &'a Console,
    ) -> Result<Self> {
        let records =
            selection::claims(filter, session, |record| job.change.origin(record)).await?;
        if records.is_empty() {
            bail!(selection::why_none(filter, session).await);
        }
        let sets = sets::owning(&records.iter().collect::<Vec<_>>(), filter, session).await;
        let sets = sets.context("cannot list StatefulSets")?;
        let (mut facts, now) = (survey::classes(&job.change, session, console).await?, now());
        let member = |record| {
            let replica = filter.replica_of(&record);
            Member::new(record, replica, &job.change, facts.classes.as_ref(), now)
        };
        let fleet: Vec<_> = records.into_iter().map(member).collect();
        survey::complete(&mut facts, &fleet, session, console).await?;
        let mut verdict = checks::run(&fleet, &facts);
        verdict.problems.extend(checks::resized_since(&fleet, &job.change));
        let updates =
            filter.sets().map(|set| templates::update(set, &fleet, &job.change)).collect();
        let (schedule, updated) = (Schedule::new(fleet, job.pace.clone()), Vec::new());
        let mut rollout =
            Self { job, filter, schedule, updates, sets, verdict, updated, session, console };
        rollout.check_declarations();
        rollout.verdict.problems = rollout.all_problems().await?;
        Ok(rollout)
    }

    fn replacer(&self, update: &Update<'a>) -> Replacer<'a> {
        Replacer { set: &update.set.key, session: self.session, console: self.console }
    }

    /// The sets whose templates would give a new replica less than its neighbours have.
    fn outdated(&self) -> impl Iterator<Item = &Update<'a>> {
        self.updates.iter().filter(|update| !update.edits.is_empty())
    }

    fn replacements(&self) -> Vec<&Update<'a>> {
        if self.job.updates_templates { self.outdated().collect() } else { Vec::new() }
    }

    fn prints_patches(&self) -> bool {
        self.job.is_dry() && self.console.is(Format::Yaml)
    }

    /// The annotations with which each named set could declare the change. They would reach all of
    /// its replicas, so there are none if some were left out.
    fn annotations(&self) -> Vec<(&StatefulSet, Annotations<'_>)> {
        if !self.filter.takes_whole_sets() {
            return Vec::new();
        }
        let declaring =
            |set| (set, annotations::declaring(set, &self.schedule.fleet, &self.job.change));
        self.filter.sets().map(declaring).collect()
    }

    /// Refuses a class that a running pvc-autoscaler would take back at once.
    fn check_declarations(&mut self) {
        // The printed patch is the very way to change the declaration.
        if self.prints_patches() {
            return;
        }
        let members = self.schedule.to_start();
        for set in &self.sets {
            let found = annotations::contradiction(set, &members);
            if set.declaration().has_report() {
                self.verdict.problems.extend(found);
            } else {
                self.verdict.warnings.extend(found);
            }
        }
    }

    /// Adds the checks that go by the schedule, or that the API server makes.
    async fn all_problems(&self) -> Result<Vec<String>> {
        let (schedule, mut problems) = (&self.schedule, self.verdict.problems.clone());
        let is_over = schedule.count(Outcome::is_in_flight) == 0 && !schedule.to_start().is_empty();
        if is_over && let Some(refused) = schedule.all_refused() {
            problems.push(format!(
                "every claim tried so far was refused ({}). To try more regardless, add --skip-failed",
                schedule.fleet[refused]
            ));
        }
        for update in self.replacements() {
            problems.extend(self.replacer(update).objection(update).await?);
        }
        if self.job.dry_run == DryRun::Server && problems.is_empty() {
            return survey::rehearse(&schedule.to_start(), &self.job.change, self.session).await;
        }
        Ok(problems)
    }

    /// Shows the plan, and asks if it has to. Returns the exit code if the command ends here.
    async fn present(&self) -> Result<Option<Exit>> {
        let (job, console) = (self.job, self.console);
        if !self.verdict.problems.is_empty() {
            self.verdict.problems.iter().for_each(|it| console.aside(&format!("refused: {it}")));
            console.aside("Nothing was changed.");
            return Ok(Some(Exit::Failed));
        }
        let is_for_good = |it: &&Member| it.rest().size.is_some() || it.gets_first_class();
        let asks =
            self.schedule.to_start().iter().any(is_for_good) || !self.replacements().is_empty();
        if asks
            || job.is_dry()
            || job.targets.names_a_set()
            || job.change.class == ClassChoice::Undo
        {
            report::print_plan(&self.schedule, job, self.session, console);
        }
        report::print_limits(&self.schedule, job, self.session, console);
        self.warn().await;
        if job.is_dry() {
            report::print_dry_run(&self.schedule, job, &self.verdict, console);
            return Ok(Some(Exit::Done));
        }
        if asks
            && !job.is_confirmed
            && let Some(why) = console.objection("Go ahead?").await?
        {
            console.aside(&format!("Nothing was changed: {why}."));
            return Ok(Some(Exit::Failed));
        }
        Ok(None)
    }

    /// Warns of new replicas that would be out of date, and of tools that would take the change back.
    async fn warn(&self) {
        let (members, console) = (self.schedule.to_start(), self.console);
        self.verdict.warnings.iter().for_each(|warning| console.note(warning.clone()));
        for update in self.replacements() {
            console.line(&format!(
                "Once its claims have arrived, StatefulSet {} is deleted and created again, to \
                 change template {}. Its pods keep running.",
                update.set.key,
                update.describe(),
            ));
            gitops::warn_of_set(update.set, console);
        }
        if !self.prints_patches() {
            self.warn_of_new_replicas();
        }
        gitops::warn_of_claims(&members, self.session, console).await;
    }

    fn warn_of_new_replicas(&self) {
        let (members, console) = (self.schedule.to_start(), self.console);
        for update in self.outdated() {
            if !self.job.updates_templates && !update.is_declared() {
                console.note(format!(
                    "a new replica of StatefulSet {} will not get this change; --update-template \
                     would change template {}",
                    update.set.key,
                    update.describe(),
                ));
            }
        }
        for (set, annotations) in self.annotations() {
            if self.outdated().any(|update| update.set.key == set.key) {
                gitops::recommend_annotations(set, &annotations, console);
            }
        }
        let others = members.iter().filter(|member| member.replica.is_none());
        let after: Vec<_> = others.map(|member| member.goal.applied_to(&member.record)).collect();
        let after: Vec<_> = after.iter().collect();
        for set in self.sets.iter().skip(self.filter.sets().count()) {
            sets::warnings(set, &after, self.session).into_iter().for_each(|it| console.note(it));
        }
    }

    async fn carry_out(&mut self, stop: &mut Stop) -> Result<Exit> {
        let (job, filter, session, console) = (self.job, self.filter, self.session, self.console);
        if job.pace.waits {
            stop.start_timeout(job.timeout);
        }
        let schedule = &mut self.schedule;
        let mut follower = Follower { schedule, change: &job.change, filter, session, console };
        let ended = stop.cancel(follower.run(job.pace.waits)).await;
        let stopped = ended.as_ref().err().and_then(|error| error.downcast_ref::<Stopped>());
        if let Some(stopped) = stopped {
            console.line(&stopped.to_string());
        }
        let exit = report::conclude(&self.schedule, *ended.as_ref().unwrap_or(&None), job, console);
        if stopped.is_some() {
            return Ok(if exit == Exit::Done { Exit::Unsettled } else { exit });
        }
        ended?;
        let has_newcomers = exit == Exit::Done && stop.cancel(self.has_newcomers()).await?;
        if !self.replace_templates(stop).await? {
            return Ok(Exit::Failed);
        }
        Ok(if has_newcomers { Exit::Unsettled } else { exit })
    }

    /// Templates are replaced after the claims, so that a class that the driver refuses never reaches a
    /// template. Returns false if a replacement has failed.
    async fn replace_templates(&mut self, stop: &mut Stop) -> Result<bool> {
        let mut is_fine = true;
        for update in
            self.updates.iter().filter(|it| self.job.updates_templates && !it.edits.is_empty())
        {
            let set = &update.set.key;
            let is_behind = |member: &Member| {
                let has_ended = member.outcome().is_done() || member.outcome() == Outcome::Skipped;
                !has_ended && member.replica.as_ref().is_some_and(|replica| replica.set == *set)
            };
            if self.schedule.fleet.iter().any(is_behind) {
                self.console.line(&format!(
                    "StatefulSet {set} keeps its templates until all its claims have arrived."
                ));
            } else if let Some(why) = self.replacer(update).replace(update, stop).await? {
                self.console.aside(&format!("failed: {why}"));
                self.verdict.problems.push(why);
                is_fine = false;
            } else {
                self.console.line(&format!("StatefulSet {set}: new replicas get the change too."));
                gitops::print_manifest_change(update, self.console);
                self.updated.push(set);
            }
        }
        Ok(is_fine)
    }

    /// Says so if a set was scaled up during the rollout, and the new claims lack the change.
    async fn has_newcomers(&self) -> Result<bool> {
        if self.filter.sets().next().is_none() {
            return Ok(false);
        }
        let fleet = &self.schedule.fleet;
        let mut records = selection::claims(self.filter, self.session, |_| None).await?;
        records.retain(|record| {
            let Some(replica) = self.filter.replica_of(record) else { return false };
            let mut siblings = fleet.iter().filter(|it| {
                it.replica
                    .as_ref()
                    .is_some_and(|it| it.set == replica.set && it.template == replica.template)
            });
            let lacks_goal = |it: &Member| {
                let rest = it.goal.rest(record);
                rest.new_class().is_some() || rest.size > Some(record.claim.request)
            };
            !fleet.iter().any(|it| it.record.key == record.key)
                && siblings.clone().next().is_some()
                && siblings.all(lacks_goal)
        });
        if !records.is_empty() {
            self.console.line(&format!(
                "Created meanwhile, without the change: {}. Run the same command again.",
                list(records.iter().map(|record| &record.key))
            ));
        }
        Ok(!records.is_empty())
    }

    fn answer(&self) {
        let (job, fleet, console) = (self.job, &self.schedule.fleet, self.console);
        let passes = self.verdict.problems.is_empty();
        if self.prints_patches() {
            if passes && job.updates_templates {
                gitops::print_patches(fleet, &[], &job.change, console);
                gitops::print_template_patches(&self.updates, console);
            } else if passes {
                gitops::print_patches(fleet, &self.annotations(), &job.change, console);
            }
            return;
        }
        let named = match job.is_dry() {
            true if passes => self.schedule.to_start(),
            _ => fleet.iter().filter(|it| it.changed).collect(),
        };
        console.claim_names(named.iter().map(|member| &member.record.key));
        console.answer(|| {
            let class = match &job.change.class {
                ClassChoice::Set(class) => Some(&**class),
                ClassChoice::Keep | ClassChoice::Undo => None,
            };
            let sets = self.outdated().map(|update| &update.set.key).map(|set| {
                json!({"namespace": &*set.namespace, "name": &*set.name, "updated": self.updated.contains(&set)})
            });
            json!({
                "class": class,
                "size": job.change.size.map(|size| size.to_string()),
                "dryRun": job.is_dry(),
                "problems": self.verdict.problems,
                "unchecked": self.verdict.unchecked,
                "results": fleet.iter().map(Member::to_json).collect::<Value>(),
                "statefulSets": sets.collect::<Value>(),
            })
        });
    }
}
