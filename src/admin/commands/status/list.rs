//! The table of claims.

use clap::ValueEnum;

use crate::admin::access::session::{Session, now};
use crate::admin::args::common::Format;
use crate::admin::objects::record::Record;
use crate::admin::output::console::{Console, style_of};
use crate::admin::output::table::{Row, Table, or_dash};
use crate::admin::words::{self, short_size, span};
use crate::text::cut;

/// A longer cause is cut short, except with `-o wide`.
const LONGEST_CAUSE: usize = 200;

/// Which claims the table has, and in which order.
#[derive(Clone, Copy, clap::Args)]
pub struct View {
    /// Only claims with a change that has not finished
    #[arg(long)]
    unsettled: bool,
    /// state, name, size, class, age or created
    #[arg(long, value_name = "KEY", hide_possible_values = true)]
    sort_by: Option<Order>,
}

/// The aliases are what kubectl's own `--sort-by` would take.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Order {
    State,
    #[value(alias = ".metadata.name")]
    Name,
    #[value(aliases = ["capacity", ".status.capacity.storage", ".spec.resources.requests.storage"])]
    Size,
    #[value(alias = ".spec.volumeAttributesClassName")]
    Class,
    Age,
    #[value(alias = ".metadata.creationTimestamp")]
    Created,
}

impl View {
    pub fn has(self, record: &Record) -> bool {
        !self.unsettled || record.state().is_unsettled()
    }

    pub fn sorted<'a>(self, records: impl IntoIterator<Item = &'a Record>) -> Vec<&'a Record> {
        let mut records: Vec<_> = records.into_iter().collect();
        records.sort_by_key(|&record| &record.key);
        match self.sort_by.unwrap_or(Order::State) {
            Order::State => records.sort_by_cached_key(|record| record.state()),
            Order::Name => {}
            Order::Size => records.sort_by_key(|it| (it.claim.capacity, it.claim.request)),
            Order::Class => records.sort_by_key(|&it| (&it.claim.spec, &it.claim.current)),
            // The change that has been open longest comes first, and claims with none come last.
            Order::Age => records.sort_by_cached_key(|it| (it.since().is_none(), it.since())),
            Order::Created => records.sort_by_key(|record| record.claim.created),
        }
        records
    }

    fn shows_capacity(self, console: &Console) -> bool {
        console.is(Format::Wide) || self.sort_by == Some(Order::Size)
    }
}

pub fn print<'a>(
    records: &[&Record],
    view: View,
    session: &Session,
    console: &'a Console,
) -> Table<'a> {
    let mut titles = vec!["NAME", "REQUESTED", "CURRENT", "TARGET", "STATE", "AGE"];
    titles.extend(view.shows_capacity(console).then_some("CAPACITY"));
    titles.extend(console.is(Format::Wide).then_some("VOLUME"));
    let rows = records.iter().map(|record| row(record, record.state().to_string(), view, console));
    let parts = session.table_parts(records.iter().map(|record| &record.key));
    let table = Table::print(console, parts, Row::titles(&titles, "CAUSE"), rows);
    if parts.headers && !records.is_empty() {
        let states = words::tally(records.iter().map(|record| record.state()));
        console.line(&format!("{}: {states}", words::claims(records.len())));
    }
    table
}

pub fn row(record: &Record, state: String, view: View, console: &Console) -> Row {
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
    cells.extend(view.shows_capacity(console).then(|| short_size(claim.capacity)));
    if console.is(Format::Wide) {
        cells.push(or_dash(Some(&claim.volume).filter(|name| !name.is_empty())));
    } else if remark.len() > LONGEST_CAUSE {
        let start = cut(&remark, LONGEST_CAUSE);
        remark = format!("{} ...", start.rsplit_once(' ').map_or(start, |(words, _)| words));
    }
    Row { style: style_of(record.state()), cells, remark }
}
