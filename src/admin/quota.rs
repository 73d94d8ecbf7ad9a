//! `quota`: limits, what each class is charged, and the charges that only a target keeps alive.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::charges::{Limit, QUOTAS, Quota, names};
use super::cli::Exit;
use super::console::{BAD, Console};
use super::record::Record;
use super::session::{Session, if_permitted};
use super::table::{Cell, Table};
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

pub async fn run(session: &Session, console: &Console) -> Result<Exit> {
    let quotas = session.quotas(&session.selected(QUOTAS)).await;
    let records = session.claims(&session.every(Resource::CLAIMS)).await;
    if let (Err(error @ ApiError::Forbidden(_)), Err(_)) = (&quotas, &records) {
        return Err(error.clone()).context(format!("cannot list quotas {}", session.place()));
    }
    let quotas = if_permitted(quotas, console, "limits are not shown")?;
    let records = if_permitted(records, console, "the claims behind the usage are not shown")?;
    let (quotas, records) = (quotas.as_deref(), records.as_deref());
    if console.is_json() {
        console.json(to_json(quotas, records));
        return Ok(Exit::Done);
    }
    match quotas {
        Some([]) => console.line(&format!("No quota is scoped by class {}.", session.place())),
        Some(quotas) => print_limits(quotas, session, console),
        None => {}
    }
    if let Some(records) = records {
        print_classes(records, session, console);
        print_held(records, quotas.unwrap_or_default(), session, console);
    }
    Ok(Exit::Done)
}

/// By namespace and class.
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
        let used = match limit.used {
            Some(used) if used >= limit.hard => Cell(BAD, limit.show(used)),
            used => Cell::or_dash(used.map(|used| limit.show(used))),
        };
        let (key, hard) = (&quota.key, limit.show(limit.hard));
        let (scope, resource) = (quota.scope_text().into(), (&limit.resource).into());
        vec![(&key.namespace).into(), (&key.name).into(), scope, resource, used, hard.into()]
    };
    let rows = quotas.iter().flat_map(|quota| quota.limits.iter().map(move |it| row(quota, it)));
    let titles = ["QUOTA", "CLASSES", "RESOURCE", "USED", "HARD"];
    Table::print(console, session.flags.all_namespaces, &titles, rows);
}

fn print_classes(records: &[Record], session: &Session, console: &Console) {
    let charges = charges(records);
    if charges.is_empty() {
        return;
    }
    let rows = charges.into_iter().map(|((namespace, class), charge)| {
        let Charge { claims, bytes, only_by_target } = charge;
        vec![
            namespace.into(),
            class.into(),
            claims.into(),
            Bytes(bytes).into(),
            only_by_target.into(),
        ]
    });
    console.line("");
    let titles = ["CLASS", "CLAIMS", "STORAGE", "ONLY-BY-TARGET"];
    Table::print(console, session.flags.all_namespaces, &titles, rows);
}

fn print_held(records: &[Record], quotas: &[Quota], session: &Session, console: &Console) {
    if held(records).next().is_none() {
        return;
    }
    let rows = held(records).map(|record| {
        let quotas = names(quotas, |quota| quota.counts_only_through_target(record));
        vec![
            (&record.key.namespace).into(),
            (&record.key.name).into(),
            Cell::or_dash(record.target.as_ref()),
            Cell(record.state().style(), record.state().to_string()),
            record.charged_bytes().into(),
            Cell::or_dash((!quotas.is_empty()).then(|| quotas.join(","))),
        ]
    });
    console.line("");
    console.line("Charged only through an unfinished target:");
    let titles = ["CLAIM", "TARGET", "STATE", "STORAGE", "QUOTAS"];
    Table::print(console, session.flags.all_namespaces, &titles, rows);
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
