//! What is said before a rollout, and after it.

use std::collections::BTreeMap;

use super::args::Job;
use super::plan::change::{ClassChoice, ClassGoal};
use super::plan::checks::Verdict;
use super::plan::member::{Member, Outcome};
use super::plan::schedule::{Hold, Schedule};
use crate::admin::access::session::Session;
use crate::admin::exit::Exit;
use crate::admin::output::console::{BAD, Console, PLAIN};
use crate::admin::output::table::{Row, Table};
use crate::admin::words::{claims, list, short_size, size, tally};
use crate::decide::objects::quantity::Bytes;

/// More lines than this would push the question, or the totals, off the screen.
const MOST_LINES: usize = 20;

pub fn print_plan(schedule: &Schedule, job: &Job, session: &Session, console: &Console) {
    let members = schedule.to_start();
    let shown =
        &members[..if job.is_dry() { members.len() } else { members.len().min(MOST_LINES) }];
    if !shown.is_empty() {
        let parts = session.table_parts(shown.iter().map(|member| &member.record.key));
        let titles = Row::titles(&["NAME", "CLASS", "SIZE"], "");
        Table::print(console, parts, titles, shown.iter().map(|member| plan_row(member, job)));
    }
    if members.len() > shown.len() {
        console
            .line(&format!("and {} more; --dry-run lists them all", members.len() - shown.len()));
    }
    let growth = members.iter().filter_map(|member| {
        let claim = &member.record.claim;
        Some(member.rest().size?.0.saturating_sub(claim.request.max(claim.capacity).0))
    });
    let growth = growth.fold(0, u64::saturating_add);
    if growth > 0 {
        console.line(&format!("That adds {}. Growth cannot be undone.", short_size(Bytes(growth))));
    }
    let later = schedule.count(|outcome| outcome == Outcome::NotStarted) - members.len();
    if later > 0 {
        console.line(&format!("--limit leaves {} for later.", claims(later)));
    }
}

fn plan_row(member: &Member, job: &Job) -> Row {
    let (record, rest) = (&member.record, member.rest());
    let class = record.claim.spec.as_deref().unwrap_or("none");
    let class = match &rest.class {
        ClassGoal::Keep => class.into(),
        ClassGoal::Set(new) => format!("{class} -> {new}"),
        ClassGoal::Withdraw => format!("{class} -> none"),
    };
    let (request, capacity) = (record.claim.request, record.claim.capacity);
    let fits_already = rest.size.is_some_and(|new| new <= capacity);
    let old = size(if fits_already { request } else { request.max(capacity) });
    let sizes =
        rest.size.map_or(old.clone(), |new| format!("{old} -> {}", job.change.quantity(new)));
    let cells = [record.key.namespace.to_string(), record.key.name.to_string(), class, sizes];
    let is_left_over = member.replica.as_ref().is_some_and(|replica| replica.is_left_over);
    let remarks = [
        is_left_over.then(|| "left by a scale-down".into()),
        fits_already.then(|| format!("the volume already has {}", size(capacity))),
    ];
    Row {
        remark: remarks.into_iter().flatten().collect::<Vec<String>>().join("; "),
        ..Row::new(PLAIN, cells)
    }
}

/// What the change leaves alone, and what cannot be taken back.
pub fn print_limits(schedule: &Schedule, job: &Job, session: &Session, console: &Console) {
    let (fleet, change) = (&schedule.fleet, &job.change);
    let say = |members: Vec<&Member>, what: &str| {
        if !members.is_empty() {
            let names = list(members.iter().map(|member| session.name_of(&member.record.key)));
            console.line(&format!("{what}: {names}."));
        }
    };
    let had = fleet.iter().filter(|member| change.had(&member.record).is_some());
    let asked = change.size.map(|size| size.to_string()).unwrap_or_default();
    say(had.collect(), &format!("Already given {asked}, and not grown again without --again"));
    let mut skipped = BTreeMap::<_, Vec<_>>::new();
    for member in fleet.iter().filter(|member| member.outcome() == Outcome::Skipped) {
        skipped
            .entry(member.progress.cause.as_deref().unwrap_or_default())
            .or_default()
            .push(member);
    }
    skipped.into_iter().for_each(|(why, members)| say(members, &format!("Skipped, as {why}")));
    if change.class == ClassChoice::Undo {
        let grown = fleet.iter().filter(|member| !member.record.history.sizes.is_empty());
        say(grown.collect(), "A size cannot be undone, so these keep theirs");
    }
    let first = schedule.to_start().into_iter().filter(|it| it.gets_first_class());
    say(first.collect(), "A first class cannot be undone, and these have none yet");
}

pub fn print_dry_run(schedule: &Schedule, job: &Job, verdict: &Verdict, console: &Console) {
    let verb = if job.change.size.is_some() { "changed" } else { "set" };
    let would = format!("{} would be {verb}", claims(schedule.to_start().len()));
    console.line(&match verdict.unchecked[..] {
        [] => format!("Dry run: the checks pass, and {would}."),
        _ => format!("Dry run: {would}. Not checked: {}.", verdict.unchecked.join(", ")),
    });
}

pub fn conclude(schedule: &Schedule, hold: Option<Hold>, job: &Job, console: &Console) -> Exit {
    let fleet = &schedule.fleet;
    let outcomes = tally(fleet.iter().map(Member::outcome));
    console.line(&format!("{} for {}: {outcomes}", claims(fleet.len()), job.change));

    let falls_short = |member: &&Member| match member.outcome() {
        Outcome::UnderWay | Outcome::Retrying => job.pace.waits,
        outcome => outcome == Outcome::Failed,
    };
    let short: Vec<_> = fleet.iter().filter(falls_short).collect();
    print_shortfall(short.iter().map(ToString::to_string).collect(), console);
    let has_waiting = schedule.count(|outcome| outcome == Outcome::NotStarted) > 0;
    let has_failed = schedule.count(|outcome| outcome == Outcome::Failed) > 0;
    let is_unfinished = has_waiting || short.iter().any(|it| it.outcome().is_in_flight());
    if is_unfinished {
        console.line(advice(schedule, hold, job));
    }
    if has_failed {
        Exit::Failed
    } else if !short.is_empty() || (has_waiting && hold != Some(Hold::Limit)) {
        Exit::Unsettled
    } else {
        Exit::Done
    }
}

/// Lists what did not arrive, if anything.
pub fn print_shortfall(lines: Vec<String>, console: &Console) {
    if !lines.is_empty() {
        console.styled(BAD, "Did not arrive:");
        lines.iter().take(MOST_LINES).for_each(|line| console.line(&format!("  {line}")));
    }
    if lines.len() > MOST_LINES {
        console.line(&format!("  and {} more; -o json lists them all", lines.len() - MOST_LINES));
    }
}

fn advice(schedule: &Schedule, hold: Option<Hold>, job: &Job) -> &'static str {
    let fleet = &schedule.fleet;
    let is_fine = |member: &Member| member.was_tried && !member.is_in_trouble();
    if fleet.iter().any(Member::is_in_trouble) && !fleet.iter().any(is_fine) {
        "No claim has shown that the change works. See `kubectl vac explain`, and `kubectl vac \
         undo` for a class. To try more claims regardless, add --skip-failed."
    } else if job.change.repeats {
        "With --again, the same command would grow every claim once more. Name the rest instead."
    } else if hold == Some(Hold::Limit) {
        "Run it without --limit for the rest."
    } else {
        "Run the same command again to continue."
    }
}
