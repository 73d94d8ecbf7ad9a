//! The table of claims.

use std::collections::BTreeMap;

use crate::admin::access::session::{Session, now};
use crate::admin::args::common::Format;
use crate::admin::objects::record::{Record, State};
use crate::admin::output::console::{Console, style_of};
use crate::admin::output::table::{Row, Table, or_dash};
use crate::admin::words::{self, size, span};
use crate::text::cut;

/// Without `-o wide`.
const LONGEST_CAUSE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    All,
    Unsettled,
}

impl Shown {
    pub fn has(self, record: &Record) -> bool {
        self == Self::All || record.state().is_unsettled()
    }
}

pub fn by_urgency<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<&'a Record> {
    let mut records: Vec<_> = records.into_iter().collect();
    records.sort_by_cached_key(|record| (record.state(), &record.key));
    records
}

pub fn print<'a>(records: &[&Record], session: &Session, console: &'a Console) -> Table<'a> {
    let mut titles = vec!["NAME", "REQUESTED", "CURRENT", "TARGET", "STATE", "AGE"];
    if console.is(Format::Wide) {
        titles.extend(["CAPACITY", "VOLUME"]);
    }
    let rows = records.iter().map(|record| row(record, record.state().to_string(), console));
    let parts = session.table_parts(records.iter().map(|record| &record.key));
    let table = Table::print(console, parts, Row::titles(&titles, "CAUSE"), rows);
    if parts.headers && !records.is_empty() {
        console.line(&summary(records));
    }
    table
}

pub fn row(record: &Record, state: String, console: &Console) -> Row {
    let (claim, now) = (&record.claim, now());
    let mut cells = vec![
        record.key.namespace.to_string(),
        record.key.name.to_string(),
        or_dash(claim.spec.as_ref()),
        or_dash(claim.current.as_ref()),
        or_dash(record.target.as_ref()),
        state,
        or_dash(record.since().map(|since| span(now.since(since)))),
    ];
    let mut remark = record.cause(now);
    if console.is(Format::Wide) {
        cells.push(size(claim.capacity));
        cells.push(or_dash(Some(&claim.volume).filter(|name| !name.is_empty())));
    } else if remark.len() > LONGEST_CAUSE {
        let start = cut(&remark, LONGEST_CAUSE);
        remark = format!("{} ...", start.rsplit_once(' ').map_or(start, |(words, _)| words));
    }
    Row { style: style_of(record.state()), cells, remark }
}

fn summary(records: &[&Record]) -> String {
    let mut counts = BTreeMap::<State, usize>::new();
    records.iter().for_each(|record| *counts.entry(record.state()).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    format!("{}: {}", words::claims(records.len()), counts.join(", "))
}
