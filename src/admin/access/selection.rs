//! Looks up the targets on a command line.

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::reads::CONCURRENT_READS;
use super::session::{Session, place};
use super::sets::repair_command;
use crate::admin::args::targets::{Target, TargetKind, Targets};
use crate::admin::objects::filter::{ByClass, Filter, Named};
use crate::admin::objects::pods::claim_name;
use crate::admin::objects::record::Record;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::words::list;
use crate::cluster::request::Resource;
use crate::cluster::watch::Collection;
use crate::decide::objects::claim::Key;

const DEPLOYMENTS: Resource = Resource::of("apps", "v1", "deployments");

pub fn key_of(target: &Target, session: &Session) -> Key {
    let namespace = target.namespace.as_ref().unwrap_or(&session.namespace).clone();
    Key { namespace, name: target.name.clone() }
}

/// The claims, of which there is at least one, in the order in which they were named.
pub async fn some_claims(targets: &Targets, session: &Session) -> Result<Vec<Record>> {
    at_least_one(&resolve(targets, session).await?, session).await
}

pub async fn at_least_one(filter: &Filter, session: &Session) -> Result<Vec<Record>> {
    let records = claims(filter, session, |_| None).await?;
    if records.is_empty() {
        bail!(why_none(filter, session).await);
    }
    Ok(records)
}

pub async fn resolve(targets: &Targets, session: &Session) -> Result<Filter> {
    let class = match &targets.from_class {
        Some(class) => ByClass::Named(class.clone()),
        None if targets.no_class => ByClass::Unset,
        None => ByClass::Any,
    };
    let (template, storage_class) = (targets.template.clone(), targets.storage_class.clone());
    let mut filter = Filter { template, class, storage_class, ..Filter::default() };
    for target in &targets.named {
        let found = look_up(target, session).await?;
        // A filter that names nothing would take every claim.
        ensure!(!found.is_empty(), "{} uses no claims", key_of(target, session));
        filter.named.extend(found);
    }
    for target in &targets.exclude {
        let is_anywhere = session.flags.all_namespaces && target.namespace.is_none();
        if is_anywhere && target.kind() == TargetKind::Claim {
            filter.excluded.push(Named::Anywhere(target.name.clone()));
        } else {
            filter.excluded.extend(look_up(target, session).await?);
        }
    }
    for set in filter.sets() {
        let names = || set.templates.iter().map(|template| &template.name);
        ensure!(names().count() > 0, "StatefulSet {} has no volumeClaimTemplates", set.key);
        if let Some(wanted) = filter.template.as_ref().filter(|&it| !names().any(|name| name == it))
        {
            bail!("StatefulSet {} has no template {wanted}, only {}", set.key, list(names()));
        }
    }
    Ok(filter)
}

async fn look_up(target: &Target, session: &Session) -> Result<Vec<Named>> {
    let key = key_of(target, session);
    let (kind, resource, volumes) = match target.kind() {
        TargetKind::Claim => return Ok(vec![Named::Claim(key)]),
        TargetKind::Set => return Ok(vec![Named::Set(set(&key, session).await?.into())]),
        TargetKind::Deployment => ("Deployment", DEPLOYMENTS, "/spec/template/spec/volumes"),
        TargetKind::Pod => ("pod", Resource::PODS, "/spec/volumes"),
    };
    let what = format!("{kind} {} {}", key.name, place(Some(&key.namespace)));
    let found = session.client.find::<Value>(resource, &key).await;
    let Some(object) = found.with_context(|| format!("cannot read {what}"))? else {
        bail!(session.why_empty(Some(&key.namespace), format!("there is no {what}")).await)
    };
    let volumes: Option<Vec<_>> =
        serde_json::from_value(object.pointer(volumes).cloned().unwrap_or_default())?;
    let pod = (target.kind() == TargetKind::Pod).then_some(&*key.name);
    let names = volumes.iter().flatten().filter_map(|volume| claim_name(volume, pod));
    Ok(names.map(|name| Named::Claim(Key { name: name.into(), ..key.clone() })).collect())
}

pub async fn set(key: &Key, session: &Session) -> Result<StatefulSet> {
    let what = format!("StatefulSet {} {}", key.name, place(Some(&key.namespace)));
    let found = session
        .client
        .find(Resource::STATEFUL_SETS, key)
        .await
        .with_context(|| format!("cannot read {what}"))?;
    let Some(manifest) = found else {
        let usual = format!(
            "there is no {what}; if --update-template was cut short, `{}` finishes it",
            repair_command(key, session)
        );
        bail!(session.why_empty(Some(&key.namespace), usual).await)
    };
    StatefulSet::new(manifest).with_context(|| format!("cannot understand {what}"))
}

/// For `earlier`, see [`Filter::admits`].
pub async fn claims(
    filter: &Filter,
    session: &Session,
    earlier: impl Fn(&Record) -> Option<ByClass>,
) -> Result<Vec<Record>> {
    let keys = filter.named.iter().filter_map(|named| match named {
        Named::Claim(key) => Some(key),
        Named::Anywhere(_) | Named::Set(_) => None,
    });
    let reads = stream::iter(keys).map(|key| claim(key, session));
    let mut records: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
    let collections = match filter.named[..] {
        [] => vec![session.selected(Resource::CLAIMS)],
        _ => session.around(filter.sets().map(|set| &set.key), Resource::CLAIMS),
    };
    for collection in &collections {
        let failed = || format!("cannot list claims {}", place(collection.namespace.as_deref()));
        records.extend(session.claims(collection).await.with_context(failed)?);
    }
    // A misspelt name would let a command change the very claim that was to be spared.
    for unused in filter.excluded.iter().filter(|it| !records.iter().any(|one| it.covers(one))) {
        match unused {
            Named::Claim(key) => drop(claim(key, session).await.context("--exclude")?),
            Named::Anywhere(name) => bail!("--exclude: no selected claim is named {name}"),
            Named::Set(_) => {}
        }
    }
    filter.sets().for_each(|set| set.share_history(&mut records));
    records.retain(|record| filter.admits(record, earlier(record)));
    filter.sort(&mut records);
    Ok(records)
}

async fn claim(key: &Key, session: &Session) -> Result<Record> {
    let what = format!("claim {} {}", key.name, place(Some(&key.namespace)));
    match session.find_claim(key).await.with_context(|| format!("cannot read {what}"))? {
        Some(record) => Ok(record),
        None => bail!(session.why_empty(Some(&key.namespace), format!("there is no {what}")).await),
    }
}

/// What must be watched to see every claim that the filter could admit.
pub fn collections(filter: &Filter, session: &Session) -> Vec<Collection> {
    match filter.named[..] {
        [] => vec![session.selected(Resource::CLAIMS)],
        _ => session.around(filter.named.iter().filter_map(Named::key), Resource::CLAIMS),
    }
}

pub async fn why_none(filter: &Filter, session: &Session) -> String {
    let terms = [
        filter.sets().next().map(|set| format!("sts/{}", set.key.name)),
        session.flags.selector.as_ref().map(|labels| format!("-l {labels}")),
        match &filter.class {
            ByClass::Any => None,
            ByClass::Named(class) => Some(format!("--from-class {class}")),
            ByClass::Unset => Some("--no-class".into()),
        },
        filter.storage_class.as_ref().map(|class| format!("--storage-class {class}")),
        (!filter.excluded.is_empty()).then(|| "--exclude".into()),
    ];
    let terms: Vec<_> = terms.into_iter().flatten().collect();
    let named = filter.named.iter().find_map(Named::key);
    let scope = named.map(|key| &*key.namespace).or(session.scope());
    let usual = match terms[..] {
        [] => format!("there are no claims {}", place(scope)),
        _ => format!("{} matches no claim {}", terms.join(" with "), place(scope)),
    };
    session.why_empty(scope, usual).await
}
