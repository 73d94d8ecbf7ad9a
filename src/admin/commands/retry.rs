//! `retry`: asks the sidecar to skip its present wait.

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::answers::for_each_claim;
use crate::admin::access::selection;
use crate::admin::access::session::Session;
use crate::admin::args::targets::Targets;
use crate::admin::exit::Exit;
use crate::admin::objects::growth::{self, Growth};
use crate::admin::objects::record::Record;
use crate::admin::output::console::Console;
use crate::admin::words::{self, size};
use crate::cluster::annotation;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::decide::objects::condition::{Condition, Reason};
use crate::decide::reconcile::operation::Pin;

pub(crate) async fn run(targets: &Targets, session: &Session, console: &Console) -> Result<Exit> {
    let records = selection::some_claims(targets, session).await?;
    let (mut answers, mut asked) = (Vec::new(), Vec::new());
    for record in &records {
        let (key, mut value) = (&record.key, None);
        let name = session.name_of(key);
        match record.nothing_to_retry() {
            Some(why) if records.len() == 1 => {
                console.line(&format!("Nothing to retry for claim {name}: {why}."));
            }
            Some(_) => {}
            None => {
                let stored = annotate(record, session).await;
                value = Some(stored.with_context(|| format!("cannot annotate claim {name}"))?);
                console.line(&format!("Asked the sidecar to retry claim {name} now."));
                warn(record, console);
                asked.push(key);
            }
        }
        answers.push(json!({"claim": record.to_json(), "retry": value}));
    }
    if records.len() > asked.len().max(1) {
        let idle = words::claims(records.len() - asked.len());
        console.line(&format!("Nothing to retry for {idle}."));
    }
    console.claim_names(asked);
    console.answer(|| for_each_claim(targets, answers));
    Ok(Exit::Done)
}

async fn annotate(record: &Record, session: &Session) -> Result<String> {
    // The time is for people; the rest keeps two admins' values apart.
    let fresh = format!("{:.0}-{:08x}", Timestamp::now(), fastrand::u32(..));
    let uid = record.claim.uid.to_string();
    let patch = json!({"metadata": {"uid": uid, "annotations": {annotation::RETRY: fresh}}});
    let request = ApiRequest::on(Verb::Patch, Resource::CLAIMS, &record.key).json(&patch);
    session.write_claim(request).await?;
    Ok(fresh)
}

fn warn(record: &Record, console: &Console) {
    let claim = &record.claim;
    let repeats = |open: String, queued: Option<String>| {
        let queued = queued.map(|queued| format!(", not {queued}")).unwrap_or_default();
        console.line(&format!(
            "  Its last call may still be running, so {open} will be sent again{queued}."
        ));
    };
    if let (Some(open), Pin::Pinned) = (record.open_call(), record.pin()) {
        let queued = claim.spec.as_ref().filter(|&spec| Some(spec) != open.class());
        repeats(open.to_string(), queued.map(|class| format!("class {class}")));
    }
    if let Some(open) = growth::pinned_size(claim).filter(|&open| open != claim.request) {
        repeats(format!("size {}", size(open)), Some(size(claim.request)));
    }
    let lasts = |it: &&Condition| it.reason.is_block() && it.reason != Reason::SecretUnavailable;
    for block in [record.error(), growth::error(claim)].into_iter().flatten().filter(lasts) {
        console.line(&format!("  No call can be sent while this holds: {}.", block.message));
    }
    if record.growth() == Some(Growth::InUse) {
        console.line("  The driver will refuse the size again while a pod uses the claim.");
    }
    if claim.retry.is_some() {
        console.note("an earlier retry has not been acknowledged; is the sidecar running?".into());
    }
    if record.is_from_another_sidecar() {
        console.note("this status looks like external-resizer's, which ignores a retry".into());
    }
}
