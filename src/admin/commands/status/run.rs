//! The flags of `status`, and its answer when it does not watch.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::list::{self, View};
use super::watch;
use crate::admin::access::session::Session;
use crate::admin::access::{reads, selection, sets};
use crate::admin::args::targets::Targets;
use crate::admin::exit::Exit;
use crate::admin::objects::declaration::RolloutState;
use crate::admin::objects::record::Record;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::output::console::Console;
use crate::admin::words;

/// Notes on more StatefulSets than this would bury the table.
const MOST_SETS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    view: View,
    /// Then print a line for each change
    #[arg(short, long)]
    watch: bool,
    /// Fail unless there are claims, and all are settled
    #[arg(long, conflicts_with = "watch")]
    exit_code: bool,
    #[command(flatten)]
    pub targets: Targets,
}

pub(crate) async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let (filter, view) = (selection::resolve(&args.targets, session).await?, args.view);
    if args.watch {
        return watch::run(&filter, view, session, console).await;
    }
    let mut all = selection::claims(&filter, session, |_| None).await?;
    if all.is_empty() && args.exit_code {
        bail!(selection::why_none(&filter, session).await);
    }
    // Events only add to a cause, so a failure to read them needs no note.
    _ = reads::add_reports(session, &mut all).await;
    let all: Vec<_> = all.iter().collect();
    let sets = sets::owning(&all, &filter, session).await.context("cannot list StatefulSets")?;
    let records = view.sorted(all.iter().copied().filter(|record| view.has(record)));
    if all.is_empty() {
        console.note(selection::why_none(&filter, session).await);
    } else if records.is_empty() {
        console.note("no claim is unsettled".into());
    } else if !console.is_for_a_program() {
        list::print(&records, view, session, console);
    }
    note_sets(&sets, &all, session, console);
    let unsettled = records.iter().filter(|record| record.state().is_unsettled()).count();
    console.claim_names(records.iter().map(|record| &record.key));
    console.answer(|| {
        json!({
            "claims": records.iter().map(|record| record.to_json()).collect::<Value>(),
            "statefulSets": sets.iter().filter_map(StatefulSet::rollout_json).collect::<Value>(),
            "summary": {"total": all.len(), "unsettled": unsettled},
        })
    });
    let is_settled = unsettled == 0 && !sets.iter().any(is_rolling_out);
    Ok(if args.exit_code && !is_settled { Exit::Unsettled } else { Exit::Done })
}

/// Between two replicas of a rollout, every claim of the set is settled.
fn is_rolling_out(set: &StatefulSet) -> bool {
    set.declaration().rollout().is_some_and(|(state, _)| state != RolloutState::Complete)
}

fn note_sets(sets: &[StatefulSet], records: &[&Record], session: &Session, console: &Console) {
    let mut noted = Vec::new();
    for set in sets {
        let mut notes = sets::warnings(set, records, session);
        // A finished rollout is worth a note only to someone who looks at this one set.
        if is_rolling_out(set) || sets.len() == 1 {
            let declared = set.declaration().describe();
            notes.extend(declared.map(|declared| format!("StatefulSet {} {declared}", set.key)));
        }
        if !notes.is_empty() {
            noted.push((set, notes));
        }
    }
    noted.sort_by_key(|(set, _)| (!set.has_history_in_templates(), !is_rolling_out(set)));
    let rest = noted.split_off(noted.len().min(MOST_SETS));
    noted.into_iter().flat_map(|(_, notes)| notes).for_each(|note| console.note(note));
    if !rest.is_empty() {
        let sets = words::list(rest.iter().map(|(set, _)| &set.key));
        console.note(format!("StatefulSets {sets} need attention too; `status sts/NAME` says why"));
    }
}
