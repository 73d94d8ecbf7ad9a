//! `status --watch`.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::list::{self, View};
use crate::admin::access::session::Session;
use crate::admin::access::watch::{ClaimWatch, Listing, News};
use crate::admin::access::{reads, selection};
use crate::admin::args::common::Format;
use crate::admin::exit::Exit;
use crate::admin::objects::filter::Filter;
use crate::admin::objects::record::Record;
use crate::admin::output::console::Console;
use crate::admin::output::table::Table;
use crate::decide::objects::claim::Key;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
enum Event {
    Listed,
    Changed,
    Deleted,
}

/// What a watch has shown, so that it prints only what is news.
struct Screen<'a> {
    console: &'a Console,
    filter: &'a Filter,
    view: View,
    shown: BTreeMap<Key, Record>,
    /// `None` where the output is for a program.
    table: Option<Table<'a>>,
}

pub(crate) async fn run(
    filter: &Filter,
    view: View,
    session: &Session,
    console: &Console,
) -> Result<Exit> {
    let mut watch = ClaimWatch::start(selection::collections(filter, session), session).await?;
    if !filter.named.is_empty() {
        selection::claims(filter, session, |_| None).await?;
    }
    let (mut records, mut later, mut lists) = (Vec::new(), Vec::new(), 0);
    while lists < watch.collections() {
        for news in watch.next(console).await? {
            match news {
                News::Listed(listing) if lists < watch.collections() => {
                    records
                        .extend(listing.records.into_iter().filter(|it| filter.admits(it, None)));
                    lists += 1;
                }
                news => later.push(news),
            }
        }
    }
    if records.is_empty() {
        console.note(selection::why_none(filter, session).await);
    }
    records.retain(|record| view.has(record));
    _ = reads::add_reports(session, &mut records).await;
    let shown = records.into_iter().map(|record| (record.key.clone(), record)).collect();
    let mut screen = Screen { console, filter, view, shown, table: None };
    screen.open(session);
    loop {
        later.into_iter().for_each(|news| screen.take(news));
        if console.is_closed() {
            return Ok(Exit::Done);
        }
        later = watch.next(console).await?;
    }
}

impl Screen<'_> {
    fn open(&mut self, session: &Session) {
        let records = self.view.sorted(self.shown.values());
        if self.console.is_for_a_program() {
            records.iter().for_each(|record| tell_program(record, Event::Listed, self.console));
        } else {
            self.table = Some(list::print(&records, self.view, session, self.console));
        }
    }

    fn take(&mut self, news: News) {
        match news {
            News::Listed(listing) => self.catch_up(listing),
            News::Changed(record) => self.update(record),
            News::Deleted(record) => self.remove(&record.key),
        }
    }

    fn catch_up(&mut self, listing: Listing) {
        let listed: HashSet<_> = listing.records.iter().map(|record| &record.key).collect();
        let is_gone = |key: &&Key| listing.is_about(key) && !listed.contains(key);
        let gone: Vec<_> = self.shown.keys().filter(is_gone).cloned().collect();
        gone.iter().for_each(|key| self.remove(key));
        listing.records.into_iter().for_each(|record| self.update(record));
    }

    /// A claim that has been shown is followed to the end, even as it leaves the selection.
    fn update(&mut self, record: Record) {
        let summary = |record: &Record| {
            let mut summary = record.to_json();
            summary["resourceVersion"].take();
            summary["since"].take();
            summary
        };
        let is_news = match self.shown.get(&record.key) {
            Some(old) => summary(old) != summary(&record),
            None => self.filter.admits(&record, None) && self.view.has(&record),
        };
        if is_news {
            self.print(&record, Event::Changed);
            self.shown.insert(record.key.clone(), record);
        }
    }

    fn remove(&mut self, key: &Key) {
        if let Some(record) = self.shown.remove(key) {
            self.print(&record, Event::Deleted);
        }
    }

    fn print(&mut self, record: &Record, event: Event) {
        let Some(table) = &mut self.table else { return tell_program(record, event, self.console) };
        let state =
            if event == Event::Deleted { "Deleted".into() } else { record.state().to_string() };
        table.append(&[list::row(record, state, self.view, self.console)]);
    }
}

fn tell_program(record: &Record, event: Event, console: &Console) {
    if console.is(Format::Name) {
        console.claim_names([&record.key]);
    } else {
        console.event(json!({"event": event, "claim": record.to_json()}));
    }
}
