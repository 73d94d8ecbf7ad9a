//! `retry`: asks the sidecar to skip its present wait.

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::cli::Exit;
use super::console::Console;
use super::record::{Record, State};
use super::session::Session;
use crate::cluster::annotation;
use crate::cluster::request::Resource;
use crate::decide::objects::condition::Reason;
use crate::decide::reconcile::modify::goal;
use crate::decide::reconcile::operation::Pin;
use crate::decide::reconcile::situation::Quota;

pub async fn run(name: &str, session: &Session, console: &Console) -> Result<Exit> {
    let record = session.claim(name).await?;
    let mut value = None;
    if let Some(why) = nothing_to_retry(&record) {
        console.line(&format!("Nothing to retry for claim {name}: {why}."));
    } else {
        // The time is for people; the rest keeps two admins' values apart.
        let fresh = format!("{:.0}-{:08x}", Timestamp::now(), fastrand::u32(..));
        let uid = record.claim.uid.to_string();
        let patch = json!({"metadata": {"uid": uid, "annotations": {annotation::RETRY: fresh}}});
        let stored = session.patch(Resource::CLAIMS, &record.key, &patch).await;
        stored.with_context(|| format!("cannot annotate claim {name}"))?;
        console.line(&format!("Asked the sidecar to retry claim {name} now."));
        warn(&record, console);
        value = Some(fresh);
    }
    if console.is_json() {
        console.json(json!({"claim": record.to_json(), "retry": value}));
    }
    Ok(Exit::Done)
}

pub fn nothing_to_retry(record: &Record) -> Option<&'static str> {
    // The two modes of quota may aim at different classes, but agree on whether to call at all.
    let wants_call = goal(&record.claim, record.pin(), Quota::Flexible).is_some()
        || (record.is_expanding() && !record.awaits_node());
    Some(match record.state() {
        State::Unbound => "it is not bound",
        _ if wants_call => return None,
        State::Settled => "it is settled",
        State::Expanding => "its expansion is in the node's hands",
        State::Unknown => "its status is one that this version does not know",
        _ => "its request was withdrawn",
    })
}

fn warn(record: &Record, console: &Console) {
    if let Some(open) = record.open_call().filter(|_| record.pin() == Pin::Pinned) {
        let queued = record.claim.spec.as_ref().filter(|&spec| Some(spec) != open.class());
        let queued = queued.map(|class| format!(", not class {class}")).unwrap_or_default();
        console.line(&format!(
            "The claim is pinned, as its last call may still be running: {open} will be sent again{queued}."
        ));
    }
    let lasts = |reason: &Reason| reason.is_block() && *reason != Reason::SecretUnavailable;
    if let Some(block) = record.error().filter(|error| lasts(&error.reason)) {
        console.line(&format!("No call can be sent while this holds: {}.", block.message));
    }
    if record.claim.retry.is_some() {
        console.note("an earlier retry has not been acknowledged; is the sidecar running?".into());
    }
    if record.is_from_another_sidecar() {
        console.note("this status looks like external-resizer's, which ignores a retry".into());
    }
}
