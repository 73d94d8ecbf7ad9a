//! What is checked before any claim is changed: class, driver and quota.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};

use crate::admin::charges::{QUOTAS, Quota};
use crate::admin::console::{self, Console};
use crate::admin::record::{Record, State};
use crate::admin::session::{Backing, CONCURRENT_READS, Session, if_permitted};
use crate::decide::Name;
use crate::decide::objects::volume::Source;

pub struct Verdict {
    pub problems: Vec<String>,
    /// Whether the class was seen to exist.
    pub class_is_usable: bool,
}

pub async fn run(
    class: &Name,
    records: &[Record],
    session: &Session,
    console: &Console,
) -> Result<Verdict> {
    let classes = session.classes(session.class_resource().await?).await;
    let classes = if_permitted(classes, console, "the class and its driver are not checked")?;
    let driver = classes.as_ref().and_then(|all| all.get(class)).map(|class| &*class.driver);
    let mut problems = Vec::new();
    if classes.is_some() && driver.is_none() {
        problems.push(format!("there is no VolumeAttributesClass {class}"));
    }

    let to_change: Vec<_> =
        records.iter().filter(|record| record.claim.spec.as_ref() != Some(class)).collect();
    let reads = futures::stream::iter(&to_change).map(|record| session.backing(record));
    let backings: Result<Vec<_>, _> = reads.buffered(CONCURRENT_READS).try_collect().await;
    let backings = if_permitted(backings, console, "the volumes' drivers are not checked")?;
    for (index, record) in to_change.iter().enumerate() {
        let backing = backings.as_ref().and_then(|all| all.get(index));
        let why = unfit(record, backing, driver);
        problems.extend(why.map(|why| format!("claim {} cannot take it: {why}", record.key)));
    }

    let quotas = session.quotas(&session.every(QUOTAS)).await;
    let quotas = if_permitted(quotas, console, "quota is not checked beforehand")?;
    problems.extend(quotas.iter().flatten().flat_map(|quota| excess(quota, class, &to_change)));
    Ok(Verdict { problems, class_is_usable: driver.is_some() })
}

fn unfit(record: &Record, backing: Option<&Backing>, wanted: Option<&str>) -> Option<String> {
    match (record.state(), backing) {
        (_, Some(Backing::Unserved(why))) => Some(why.clone()),
        (State::Unbound, _) => Some("it is not bound to a volume".into()),
        (State::Unknown, _) => record.cause().map(|cause| format!("it has {cause}")),
        (_, Some(Backing::Volume { volume, .. })) if volume.access.source != Source::Csi => {
            Some("its volume is not a CSI volume".into())
        }
        (_, Some(Backing::Volume { driver, .. })) => wanted
            .filter(|wanted| wanted != driver)
            .map(|wanted| format!("its driver is {driver}, but the class is for {wanted}")),
        (_, None) => None,
    }
}

/// Admission charges a claim in full as it enters a quota's scope, and not again while it is inside.
fn excess(quota: &Quota, class: &Name, to_change: &[&Record]) -> Vec<String> {
    let gained: Vec<_> = to_change.iter().filter(|it| quota.would_gain(it, class)).collect();
    let mut problems = Vec::new();
    for limit in &quota.limits {
        let needed = gained.iter().map(|record| limit.cost(record)).fold(0, u64::saturating_add);
        let Some(used) = limit.used.filter(|_| needed > 0) else { continue };
        if used.saturating_add(needed) > limit.hard {
            let [needed, used, hard] = [needed, used, limit.hard].map(|amount| limit.show(amount));
            let (key, resource, claims) =
                (&quota.key, &limit.resource, console::claims(gained.len()));
            problems.push(format!(
                "quota {key} has {used} of {hard} {resource} used, and {claims} would add {needed}"
            ));
        }
    }
    problems
}
