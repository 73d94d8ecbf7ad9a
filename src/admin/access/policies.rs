//! The policies by which `pvc-autoscaler` grows claims, gathered as it gathers them.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::reads::{self, CONCURRENT_READS};
use super::session::{Session, if_permitted};
use crate::admin::objects::record::Record;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::output::console::Console;
use crate::cluster::error::{ApiError, if_found};
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::views;
use crate::cluster::wire::{AnyObject, Object};
use crate::decide::autoscale::Journal;
use crate::decide::autoscale::policy::{InvalidValue, Layers, Policy, Settings};
use crate::decide::objects::claim::Key;

/// A claim that has opted in.
pub struct OptedIn {
    pub policy: Result<Policy, InvalidValue>,
    pub journal: Option<Journal>,
}

/// What may not be read is left out. That gets a note if `remark` is given.
pub async fn read(
    session: &Session,
    records: &[&Record],
    remark: Option<&Console>,
) -> Result<HashMap<Key, OptedIn>> {
    let keys: Vec<_> = records.iter().map(|record| &record.key).collect();
    let mut own = HashMap::new();
    reads::metadata(session, &keys, |key, meta| {
        let journal = meta.annotations.as_ref().and_then(|all| all.get(Journal::ANNOTATION));
        own.insert(key, (settings(meta), journal.cloned()));
    })
    .await?;
    let collections = session.around(keys.iter().copied(), Resource::STATEFUL_SETS);
    let sets = or_none(session.list(&collections).await, remark)?;
    let sets = sets.into_iter().filter_map(StatefulSet::new);
    let sets: Vec<_> = sets.map(|set| (settings(&set.meta), set)).collect();
    let namespaces = records.iter().map(|record| &*record.key.namespace);
    let namespaces = or_none(by_name(session, Resource::NAMESPACES, namespaces).await, remark)?;
    let classes = records.iter().map(|record| &*record.storage_class);
    let classes = or_none(by_name(session, Resource::STORAGE_CLASSES, classes).await, remark)?;

    let opted_in = |record: &&Record| {
        let (claim, journal) = own.get(&record.key)?;
        let set = sets.iter().find_map(|(settings, set)| Some((settings, set.replica_of(record)?)));
        let layers = Layers {
            claim,
            set: set.as_ref().map(|(settings, replica)| (*settings, &*replica.template)),
            namespace: namespaces.get(&*record.key.namespace),
            storage_class: classes.get(&*record.storage_class),
        };
        let journal = journal.as_ref().and_then(|text| Journal::parse(text, &record.claim));
        Some((record.key.clone(), OptedIn { policy: layers.policy()?, journal }))
    };
    Ok(records.iter().filter_map(opted_in).collect())
}

fn or_none<T: Default>(read: Result<T, ApiError>, remark: Option<&Console>) -> Result<T> {
    let read = match (read, remark) {
        (Err(ApiError::Forbidden(_)), None) => None,
        (read, None) => Some(read?),
        (read, Some(console)) => if_permitted(read, console, "a limit set there is not shown")?,
    };
    Ok(read.unwrap_or_default())
}

fn settings(meta: &ObjectMeta) -> Settings {
    Settings::read(meta.annotations.iter().flatten().map(|(key, value)| (&**key, &**value)))
}

async fn by_name<'a>(
    session: &Session,
    resource: Resource,
    names: impl Iterator<Item = &'a str>,
) -> Result<HashMap<&'a str, Settings>, ApiError> {
    let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
    let reads = stream::iter(names).map(async |name| {
        let request = ApiRequest::new(Verb::Get, resource, None, Some(name));
        let found = if_found(session.client.object::<AnyObject>(&request).await)?;
        let settings = found.as_ref().and_then(Object::meta).map(views::settings);
        Ok((name, settings.unwrap_or_default()))
    });
    reads.buffered(CONCURRENT_READS).try_collect().await
}
