//! `status`: the claims at a glance, once or as they change.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::cli::{Exit, claim_name};
use super::console::{self, Console, span};
use super::record::{Record, State, now};
use super::session::{Session, bear_with};
use super::table::{Cell, Table};
use crate::cluster::request::Resource;
use crate::cluster::views::Viewer;
use crate::cluster::watch::Change;
use crate::decide::objects::claim::Key;
use crate::text::cut;

/// Without `-o wide`.
const LONGEST_CAUSE: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// Only these claims, each as NAME or pvc/NAME
    #[arg(value_name = "CLAIM", value_parser = claim_name)]
    pub claims: Vec<String>,
    /// Then print a line for each change
    #[arg(short, long)]
    watch: bool,
    /// Exit with 3 if any claim is unsettled
    #[arg(long, conflicts_with = "watch")]
    exit_code: bool,
}

pub async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    if args.watch {
        return watch(&args.claims, session, console).await;
    }
    let records = session.chosen_claims(&args.claims).await?;
    let records = by_urgency(&records);
    if console.is_json() {
        let claims: Vec<_> = records.iter().map(|record| record.to_json()).collect();
        let unsettled = records.iter().filter(|record| record.state().is_unsettled()).count();
        let summary = json!({"total": records.len(), "unsettled": unsettled});
        console.json(json!({"claims": claims, "summary": summary}));
    } else if records.is_empty() {
        console.aside(&format!("No claims found {}.", session.place()));
    } else {
        print_table(&records, session, console);
        console.line(&summary(&records));
    }
    let is_unsettled = records.first().is_some_and(|record| record.state().is_unsettled());
    Ok(if args.exit_code && is_unsettled { Exit::Unsettled } else { Exit::Done })
}

fn by_urgency<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<&'a Record> {
    let mut records: Vec<_> = records.into_iter().collect();
    records.sort_by_key(|record| (record.state(), &record.key));
    records
}

fn print_table<'a>(records: &[&Record], session: &Session, console: &'a Console) -> Table<'a> {
    let mut titles = vec!["NAME", "REQUESTED", "CURRENT", "TARGET", "STATE", "AGE"];
    if console.is_wide() {
        titles.extend(["CAPACITY", "VOLUME"]);
    }
    titles.push("CAUSE");
    let rows = records.iter().map(|record| row(record, Event::Listed, console));
    Table::print(console, session.flags.all_namespaces, &titles, rows)
}

fn row(record: &Record, event: Event, console: &Console) -> Vec<Cell> {
    let (claim, state) = (&record.claim, record.state());
    let mut cells = vec![
        (&record.key.namespace).into(),
        (&record.key.name).into(),
        Cell::or_dash(claim.spec.as_ref()),
        Cell::or_dash(claim.current.as_ref()),
        Cell::or_dash(record.target.as_ref()),
        match event {
            Event::Deleted => "Deleted".into(),
            Event::Listed | Event::Changed => Cell(state.style(), state.to_string()),
        },
        Cell::or_dash(record.since().map(|since| span(now().since(since)))),
    ];
    let growth = record.expansion().map(|expansion| format!("size {expansion}"));
    let mut cause = record.cause().into_iter().chain(growth).collect::<Vec<_>>().join("; ");
    if console.is_wide() {
        cells.push(claim.capacity.into());
        cells.push(Cell::or_dash(Some(&claim.volume).filter(|name| !name.is_empty())));
    } else if cause.len() > LONGEST_CAUSE {
        cause = format!("{}...", cut(&cause, LONGEST_CAUSE - 3));
    }
    cells.push(cause.into());
    cells
}

fn summary(records: &[&Record]) -> String {
    let mut counts = BTreeMap::<State, usize>::new();
    records.iter().for_each(|record| *counts.entry(record.state()).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    format!("{}: {}", console::claims(records.len()), counts.join(", "))
}

/// Variants are spelled as JSON output has them.
#[derive(Clone, Copy, Debug)]
enum Event {
    Listed,
    Changed,
    Deleted,
}

async fn watch(names: &[String], session: &Session, console: &Console) -> Result<Exit> {
    let mut changes = session.watch(session.selected(Resource::CLAIMS)).await?;
    if !names.is_empty() {
        session.chosen_claims(names).await?;
    }
    let mut viewer = Viewer::default();
    let mut view = |claim: Box<_>| {
        Record::new(&mut viewer, *claim)
            .filter(|it| names.is_empty() || names.iter().any(|name| **name == *it.key.name))
    };
    let mut listed = BTreeMap::new();
    let mut screen: Option<Screen> = None;
    while !console.is_closed() {
        let Some(change) = changes.recv().await else { break };
        match (change, &mut screen) {
            (Change::ListStarted, _) => listed.clear(),
            (Change::Listed(claim), _) => listed.extend(view(claim).map(|it| (it.key.clone(), it))),
            (Change::ListDone, None) => {
                screen = Some(Screen::open(std::mem::take(&mut listed), session, console));
            }
            (Change::ListDone, Some(screen)) => screen.catch_up(std::mem::take(&mut listed)),
            (Change::Applied(claim), Some(screen)) => {
                view(claim).into_iter().for_each(|record| screen.update(record));
            }
            (Change::Deleted(claim), Some(screen)) => {
                view(claim).into_iter().for_each(|record| screen.remove(&record.key));
            }
            (Change::Failed(error), None) => return Err(error).context("cannot list claims"),
            (Change::Failed(error), Some(_)) => bear_with(error, console)?,
            (Change::Recovered, _) => console.aside("note: the watch is running again"),
            (Change::Applied(_) | Change::Deleted(_), None) => {}
        }
    }
    Ok(Exit::Done)
}

/// What a watch has shown, so that it prints only what is news.
struct Screen<'a> {
    console: &'a Console,
    shown: BTreeMap<Key, Record>,
    /// `None` for JSON.
    table: Option<Table<'a>>,
}

impl<'a> Screen<'a> {
    fn open(shown: BTreeMap<Key, Record>, session: &Session, console: &'a Console) -> Self {
        let records = by_urgency(shown.values());
        let table = (!console.is_json()).then(|| print_table(&records, session, console));
        if console.is_json() {
            records.iter().for_each(|record| console.json_line(event_json(record, Event::Listed)));
        } else if !records.is_empty() {
            console.line(&summary(&records));
        }
        Self { console, shown, table }
    }

    fn catch_up(&mut self, listed: BTreeMap<Key, Record>) {
        let gone: Vec<_> =
            self.shown.keys().filter(|it| !listed.contains_key(it)).cloned().collect();
        gone.iter().for_each(|key| self.remove(key));
        listed.into_values().for_each(|record| self.update(record));
    }

    fn update(&mut self, record: Record) {
        let gist = |record: &Record| {
            let mut gist = record.to_json();
            gist["resourceVersion"].take();
            gist
        };
        if self.shown.get(&record.key).is_none_or(|old| gist(old) != gist(&record)) {
            self.print(&record, Event::Changed);
        }
        self.shown.insert(record.key.clone(), record);
    }

    fn remove(&mut self, key: &Key) {
        if let Some(record) = self.shown.remove(key) {
            self.print(&record, Event::Deleted);
        }
    }

    fn print(&mut self, record: &Record, event: Event) {
        match &mut self.table {
            Some(table) => table.append(&row(record, event, self.console)),
            None => self.console.json_line(event_json(record, event)),
        }
    }
}

fn event_json(record: &Record, event: Event) -> Value {
    json!({"event": format!("{event:?}"), "claim": record.to_json()})
}
