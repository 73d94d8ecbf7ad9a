//! `quota`: limits, what each class is charged, and the charges that only a target keeps alive.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::admin::access::reads::class_quotas;
use crate::admin::access::session::{Session, if_permitted};
use crate::admin::exit::Exit;
use crate::admin::objects::charges::{Limit, Quota, names};
use crate::admin::objects::record::Record;
use crate::admin::output::console::{BAD, Console, PLAIN, style_of};
use crate::admin::output::table::{Row, Table, or_dash};
use crate::admin::words::short_size;
use crate::cluster::error::ApiError;
use crate::cluster::request::Resource;
use crate::decide::Name;
use crate::decide::objects::quantity::Bytes;

/// What one class is charged in one namespace.
#[derive(Default)]
struct Charge {
    claims: usize,
    bytes: u64,
    only_by_target: usize,
}

pub(crate) async fn run(session: &Session, console: &Console) -> Result<Exit> {
    let quotas = class_quotas(session, &[session.selected(Resource::QUOTAS)]).await;
    let records = session.claims(&session.every(Resource::CLAIMS)).await;
    if let (Err(error @ ApiError::Forbidden(_)), Err(_)) = (&quotas, &records) {
        return Err(error.clone()).context(format!("cannot list quotas {}", session.place()));
    }
    let quotas = if_permitted(quotas, console, "limits are not shown")?;
    let records = if_permitted(records, console, "the claims behind the usage are not shown")?;
    let (quotas, records) = (quotas.as_deref(), records.as_deref());
    if quotas.is_some_and(<[Quota]>::is_empty) {
        console.note(why_none(session).await);
    }
    if console.is_for_a_program() {
        console.names("resourcequota", quotas.into_iter().flatten().map(|quota| &quota.key));
        console.answer(|| to_json(quotas, records));
        return Ok(Exit::Done);
    }
    if let Some(quotas) = quotas.filter(|quotas| !quotas.is_empty()) {
        print_limits(quotas, session, console);
    }
    if let Some(records) = records {
        print_classes(records, session, console);
        print_held(records, quotas.unwrap_or_default(), session, console);
    }
    Ok(Exit::Done)
}

async fn why_none(session: &Session) -> String {
    let place = session.place();
    let usual = match &session.flags.selector {
        Some(labels) => format!("-l {labels} matches no quota that is scoped by class {place}"),
        None => format!("no quota is scoped by class {place}"),
    };
    session.why_empty(session.scope(), usual).await
}

/// The charges, by namespace and class.
fn charges(records: &[Record]) -> BTreeMap<(&Name, &Name), Charge> {
    let mut charges = BTreeMap::<_, Charge>::new();
    for record in records {
        for class in record.charged_classes() {
            let charge = charges.entry((&record.key.namespace, class)).or_default();
            charge.claims += 1;
            charge.bytes = charge.bytes.saturating_add(record.charged_bytes().0);
            charge.only_by_target += usize::from(record.lone_target() == Some(class));
        }
    }
    charges
}

fn held(records: &[Record]) -> impl Iterator<Item = &Record> {
    records.iter().filter(|record| record.lone_target().is_some())
}

fn print_limits(quotas: &[Quota], session: &Session, console: &Console) {
    let row = |quota: &Quota, limit: &Limit| {
        let style = if limit.used.is_some_and(|used| used >= limit.hard) { BAD } else { PLAIN };
        let (namespace, name) = (quota.key.namespace.to_string(), quota.key.name.to_string());
        let (used, hard) = (or_dash(limit.used.map(|it| limit.show(it))), limit.show(limit.hard));
        Row::new(style, [namespace, name, quota.scope_text(), limit.resource.clone(), used, hard])
    };
    let rows = quotas.iter().flat_map(|quota| quota.limits.iter().map(move |it| row(quota, it)));
    let titles = Row::titles(&["QUOTA", "CLASSES", "RESOURCE", "USED", "HARD"], "");
    Table::print(console, session.table_parts([]), titles, rows);
}

fn print_classes(records: &[Record], session: &Session, console: &Console) {
    let charges = charges(records);
    if charges.is_empty() {
        return;
    }
    let rows = charges.into_iter().map(|((namespace, class), charge)| {
        let [claims, held] = [charge.claims, charge.only_by_target].map(|it| it.to_string());
        let storage = short_size(Bytes(charge.bytes));
        Row::new(PLAIN, [namespace.to_string(), class.to_string(), claims, storage, held])
    });
    console.line("");
    let titles = Row::titles(&["CLASS", "CLAIMS", "STORAGE", "ONLY-BY-TARGET"], "");
    Table::print(console, session.table_parts([]), titles, rows);
}

fn print_held(records: &[Record], quotas: &[Quota], session: &Session, console: &Console) {
    if held(records).next().is_none() {
        return;
    }
    let rows = held(records).map(|record| {
        let quotas = names(quotas, |quota| quota.counts_only_through_target(record));
        let cells = [
            record.key.namespace.to_string(),
            record.key.name.to_string(),
            or_dash(record.target.as_ref()),
            record.class_state().to_string(),
            short_size(record.charged_bytes()),
            or_dash((!quotas.is_empty()).then(|| quotas.join(","))),
        ];
        Row::new(style_of(record.class_state()), cells)
    });
    let parts = session.table_parts([]);
    console.line("");
    if parts.headers {
        console.line("Charged only through an unfinished target:");
    }
    let titles = Row::titles(&["CLAIM", "TARGET", "STATE", "STORAGE", "QUOTAS"], "");
    Table::print(console, parts, titles, rows);
}

fn to_json(quotas: Option<&[Quota]>, records: Option<&[Record]>) -> Value {
    let class = |((namespace, class), charge): ((&Name, &Name), Charge)| {
        json!({
            "namespace": &**namespace,
            "class": &**class,
            "claims": charge.claims,
            "bytes": charge.bytes,
            "onlyByTarget": charge.only_by_target,
        })
    };
    let holder = |record: &Record| {
        let quotas = quotas.map(|all| names(all, |it| it.counts_only_through_target(record)));
        json!({"claim": record.to_json(), "quotas": quotas})
    };
    json!({
        "quotas": quotas.map(|quotas| quotas.iter().map(quota_json).collect::<Value>()),
        "classes": records.map(|all| charges(all).into_iter().map(class).collect::<Value>()),
        "onlyByTarget": records.map(|all| held(all).map(holder).collect::<Value>()),
    })
}

fn quota_json(quota: &Quota) -> Value {
    let scope = quota.scope.iter().map(|term| {
        json!({"operator": term.operator, "classes": term.values.as_deref().unwrap_or_default()})
    });
    let limit = |it: &Limit| json!({"resource": it.resource, "used": it.used, "hard": it.hard});
    json!({
        "namespace": &*quota.key.namespace,
        "name": &*quota.key.name,
        "scope": scope.collect::<Value>(),
        "limits": quota.limits.iter().map(limit).collect::<Value>(),
    })
}
