//! What happened in a run, and the verdict, as text or as JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::fleet::{Fault, Life, Sample};
use super::history::History;
use super::judge::unfinished;
use super::users::Edit;
use super::violation::Violation;
use crate::lab::mock::{Applied, Call, Code};
use crate::text::printable;

/// The text shows this many violations in full, and this many processes. JSON has them all.
const HISTORIES_SHOWN: usize = 3;
const PROCESSES_SHOWN: usize = 8;
const SAMPLES_SHOWN: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub seed: u64,
    pub seconds: f64,
    pub strict_quota: bool,
    pub edits: BTreeMap<Edit, usize>,
    pub faults: BTreeMap<Fault, usize>,
    pub calls: Calls,
    pub claims: BTreeMap<&'static str, usize>,
    pub processes: Vec<Life>,
    pub violations: Vec<Violation>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Calls {
    answers: BTreeMap<String, usize>,
    applied_although_failed: usize,
    applied_in_part: usize,
    applied_after_caller_left: usize,
    late_from_frozen_leader: usize,
}

impl Calls {
    pub fn count(calls: &[Call], late_from_frozen_leader: usize) -> Self {
        let mut answers = BTreeMap::new();
        for call in calls {
            let answer = call.code().map_or("none".into(), |code| code.to_string());
            *answers.entry(answer).or_default() += 1;
        }
        let applied = |wanted: fn(&Call) -> bool| {
            calls.iter().filter(|call| call.applied.is_some() && wanted(call)).count()
        };
        Self {
            answers,
            applied_although_failed: applied(|call| call.code() != Some(Code::OK)),
            applied_in_part: applied(
                |call| matches!(&call.applied, Some(Applied::Parameters(it)) if *it != call.parameters),
            ),
            applied_after_caller_left: applied(|call| call.caller_gone && call.answer.is_some()),
            late_from_frozen_leader,
        }
    }
}

/// How the claims that were not deleted have ended.
pub fn endings(history: &History) -> BTreeMap<&'static str, usize> {
    let mut endings = BTreeMap::from([("converged", 0), ("resting", 0), ("unfinished", 0)]);
    for story in history.stories.iter().filter(|story| story.deleted.is_none()) {
        let status = story.versions.last().map(|it| &it.claim.modification);
        let ending = match unfinished(history, story) {
            Some(_) => "unfinished",
            None if status == Some(&Default::default()) => "converged",
            None => "resting",
        };
        *endings.entry(ending).or_default() += 1;
    }
    endings
}

impl Life {
    fn first_peak_last(&self, decimals: usize, read: fn(&Sample) -> f64) -> String {
        let values = || self.samples.iter().map(read);
        let three = [values().next(), values().reduce(f64::max), values().next_back()];
        three.map(|it| it.map_or("-".into(), |it| format!("{it:.decimals$}"))).join("/")
    }
}

impl Summary {
    fn write_processes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut busiest: Vec<_> = self.processes.iter().collect();
        busiest.sort_by_key(|process| std::cmp::Reverse(process.calls));
        writeln!(f, "\nThe busiest of {} processes, with first/peak/last:", busiest.len())?;
        writeln!(f, "  Process   Start    Life   Calls     Memory (MiB)  Descriptors  End")?;
        for process in busiest.iter().take(PROCESSES_SHOWN) {
            let Life { id, started, seconds, calls, end, .. } = process;
            let memory = process.first_peak_last(1, |it| it.resident_mib);
            let open = process.first_peak_last(0, |it| it.descriptors as f64);
            writeln!(
                f,
                "{id:>9}{started:>7.0}s{seconds:>7.0}s{calls:>8}{memory:>17}{open:>13}  {end}"
            )?;
        }
        let Some(Life { id, samples, .. }) = busiest.first() else { return Ok(()) };
        let shown = || samples.iter().step_by(samples.len().div_ceil(SAMPLES_SHOWN).max(1));
        let row = |cell: fn(&Sample) -> String| shown().map(cell).collect::<String>();
        writeln!(f, "\nProcess {id} over time:")?;
        writeln!(f, "  Second     {}", row(|it| format!("{:>7.0}", it.at)))?;
        writeln!(f, "  MiB        {}", row(|it| format!("{:>7.1}", it.resident_mib)))?;
        writeln!(f, "  Descriptors{}", row(|it| format!("{:>7}", it.descriptors)))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, seconds, calls, violations, .. } = self;
        let mode = if self.strict_quota { "strict" } else { "default" };
        writeln!(f, "Seed {seed}, {seconds} s of faults, {mode} quota")?;
        writeln!(f, "Edits:  {}", tally(&by_name(&self.edits)))?;
        writeln!(f, "Faults: {}", tally(&by_name(&self.faults)))?;
        writeln!(f, "Calls:  {}", tally(&calls.answers))?;
        writeln!(
            f,
            "        applied although failed {}, in part {}, after the caller left {}; \
             late from a frozen leader {}",
            calls.applied_although_failed,
            calls.applied_in_part,
            calls.applied_after_caller_left,
            calls.late_from_frozen_leader
        )?;
        writeln!(f, "Claims: {}", tally(&self.claims))?;
        self.write_processes(f)?;
        let mut broken = BTreeMap::new();
        for (index, Violation { promise, subject, what, history }) in violations.iter().enumerate()
        {
            *broken.entry(format!("{promise:?}")).or_default() += 1;
            if index < HISTORIES_SHOWN {
                writeln!(f, "\n{promise:?} is broken for {subject}: {}", printable(what))?;
                history.iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))?;
            }
        }
        if violations.is_empty() {
            return write!(f, "\nNo violation.");
        }
        write!(f, "\nViolations: {}, with --seed {seed}", tally(&broken))
    }
}

fn by_name(counts: &BTreeMap<impl fmt::Debug, usize>) -> BTreeMap<String, usize> {
    counts.iter().map(|(variant, count)| (format!("{variant:?}"), *count)).collect()
}

/// Writes counts like `5 (Kill 2, Freeze 3)`.
fn tally<K: fmt::Display>(counts: &BTreeMap<K, usize>) -> String {
    let parts: Vec<_> = counts.iter().map(|(key, count)| format!("{key} {count}")).collect();
    format!("{} ({})", counts.values().sum::<usize>(), parts.join(", "))
}
