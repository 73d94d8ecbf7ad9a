//! What surrounds a claim: its volume, classes, quotas, pods, events and sidecar.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::session::{Session, within};
use crate::admin::objects::backing::Backing;
use crate::admin::objects::charges::Quota;
use crate::admin::objects::managers::{CLAIM_FIELDS, written_at};
use crate::admin::objects::pods::Pods;
use crate::admin::objects::record::{Record, Warning};
use crate::cluster::error::{ApiError, if_found};
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::views::{self, Viewer};
use crate::cluster::watch::Collection;
use crate::cluster::wire::{self, Object};
use crate::decide::Name;
use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::Key;
use crate::decide::objects::volume::Classes;
use crate::decide::time::Stamp;

pub const CONCURRENT_READS: usize = 16;
/// For more objects than this, one list is cheaper than a request for each.
const MOST_SINGLE_READS: usize = 50;
/// Where to look for the Lease, for someone who may not list Leases everywhere.
const USUAL_LEASE_NAMESPACES: [&str; 2] = ["kube-system", "csi-modifier"];

#[derive(Clone, Deserialize)]
struct AnyObject {
    metadata: ObjectMeta,
}

/// Reads `count` objects in the cheaper of two ways, or in the other if that is forbidden.
async fn either_way<T>(
    count: usize,
    singly: impl Future<Output = Result<T, ApiError>>,
    listed: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    use futures::future::Either::{Left, Right};
    let (first, second) = if count <= MOST_SINGLE_READS {
        (Left(singly), Right(listed))
    } else {
        (Right(listed), Left(singly))
    };
    match first.await {
        Err(error @ ApiError::Forbidden(_)) => second.await.or(Err(error)),
        outcome => outcome,
    }
}

/// The volume behind each claim, in the claims' order.
pub async fn backings(session: &Session, records: &[&Record]) -> Result<Vec<Backing>, ApiError> {
    let names: HashSet<&str> = records.iter().map(|record| &*record.claim.volume).collect();
    let singly = async {
        let reads = stream::iter(names.iter().filter(|name| !name.is_empty())).map(async |name| {
            let request = ApiRequest::new(Verb::Get, Resource::VOLUMES, None, Some(name));
            if_found(session.client.object(&request).await)
        });
        let found: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    };
    let all = Collection::all(Resource::VOLUMES);
    let listed = session.view_all(&all, |volume: wire::Volume| {
        names.contains(&*volume.meta()?.name).then_some(volume)
    });
    let volumes: Vec<wire::Volume> = either_way(names.len(), singly, listed).await?;
    let by_name: HashMap<_, _> =
        volumes.iter().filter_map(|volume| Some((&*volume.meta()?.name, volume))).collect();
    let mut viewer = Viewer::default();
    let backing = |record: &&Record| {
        Backing::of(record, by_name.get(&*record.claim.volume).copied(), &mut viewer)
    };
    Ok(records.iter().map(backing).collect())
}

/// The claims' metadata, which the sidecar's small view of a claim leaves out.
pub async fn metadata(
    session: &Session,
    keys: &[&Key],
    mut take: impl FnMut(Key, &ObjectMeta),
) -> Result<(), ApiError> {
    let singly = async {
        let reads = stream::iter(keys).map(|key| session.client.find(Resource::CLAIMS, key));
        let found: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    };
    let collections = session.around(keys.iter().copied(), Resource::CLAIMS);
    let wanted: HashSet<_> = keys.iter().copied().collect();
    let found: Vec<AnyObject> = either_way(keys.len(), singly, session.list(&collections)).await?;
    for AnyObject { metadata } in found {
        let [namespace, name] =
            [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or("").into());
        let key = Key { namespace, name };
        if wanted.contains(&key) {
            take(key, &metadata);
        }
    }
    Ok(())
}

/// Notes when each unsettled claim was asked to change, and what the sidecar last warned of.
/// Returns why the events could not be read, if so.
pub async fn add_reports(session: &Session, records: &mut [Record]) -> Result<(), ApiError> {
    let is_unanswered =
        |record: &&Record| Kind::BOTH.iter().any(|&kind| record.is_unanswered(kind));
    let unanswered: Vec<_> =
        records.iter().filter(is_unanswered).map(|record| &record.key).collect();
    let mut times = HashMap::new();
    // If the metadata cannot be read, a claim only lacks its age.
    _ = metadata(session, &unanswered, |key, meta| {
        times.insert(key, PerKind::from_fn(|kind| written_at(meta, CLAIM_FIELDS[kind])));
    })
    .await;
    for record in records.iter_mut() {
        record.requested_at = times.remove(&record.key).unwrap_or_default();
    }

    let unsettled = records.iter().filter(|record| record.state().is_unsettled());
    let mut collections = session.around(unsettled.map(|record| &record.key), Resource::EVENTS);
    let only = "type=Warning,involvedObject.kind=PersistentVolumeClaim";
    collections.iter_mut().for_each(|it| it.selector = Some(("fieldSelector", only.into())));
    let mut by_uid: HashMap<_, _> =
        records.iter_mut().map(|record| (record.claim.uid.to_string(), record)).collect();
    let note = |event: Event| {
        let record = event.involved_object.uid.as_ref().and_then(|uid| by_uid.get_mut(uid));
        let Some((record, (kinds, warning))) = record.zip(warning(event)) else { return };
        for &kind in kinds {
            if record.warnings[kind].as_ref().is_none_or(|older| older.at <= warning.at) {
                record.warnings[kind] = Some(warning.clone());
            }
        }
    };
    session.for_each(&collections, note).await
}

/// The event as a warning, with the kinds of change that it may be about.
fn warning(event: Event) -> Option<(&'static [Kind], Warning)> {
    let kinds: &[Kind] = match event.reason.as_deref()? {
        // Some versions of Kubernetes say this of every expansion.
        "ExternalExpanding" => return None,
        reason if reason.starts_with("Autoscale") => return None,
        reason if reason.contains("Modify") => &[Kind::Modify],
        reason if reason.contains("Resize") => &[Kind::Expand],
        _ => &Kind::BOTH,
    };
    Some((kinds, Warning { at: event_time(&event)?, message: event.message? }))
}

/// When the event last happened.
pub fn event_time(event: &Event) -> Option<Stamp> {
    let times = [
        event.series.as_ref().and_then(|it| it.last_observed_time.as_ref()).map(|time| time.0),
        event.last_timestamp.as_ref().map(|time| time.0),
        event.metadata.creation_timestamp.as_ref().map(|time| time.0),
    ];
    times.into_iter().flatten().next().map(|time| Stamp(time.as_second()))
}

/// Also names the classes that someone has deleted, and that a finalizer keeps while they are in use.
pub async fn classes(
    session: &Session,
    resource: Resource,
) -> Result<(Classes, BTreeSet<Name>), ApiError> {
    let mut deleted = BTreeSet::new();
    let view = |class: wire::Class| {
        let meta = class.meta()?;
        let name = Name::from(&*meta.name);
        deleted.extend(meta.deletion_timestamp.map(|_| name.clone()));
        Some((name, views::class(&class).into()))
    };
    let classes = session.view_all(&Collection::all(resource), view).await?;
    Ok((classes.into_iter().collect(), deleted))
}

/// The quotas that can count claims.
pub async fn quotas(session: &Session, within: &[Collection]) -> Result<Vec<Quota>, ApiError> {
    Ok(session.list(within).await?.into_iter().filter_map(Quota::new).collect())
}

pub async fn class_quotas(
    session: &Session,
    within: &[Collection],
) -> Result<Vec<Quota>, ApiError> {
    Ok(quotas(session, within).await?.into_iter().filter(Quota::is_by_class).collect())
}

pub async fn pods(session: &Session, within: &[Collection]) -> Result<Pods, ApiError> {
    let mut pods = Pods::default();
    session.for_each(within, |pod| pods.add(pod)).await?;
    Ok(pods)
}

pub async fn leases(session: &Session, namespace: &str) -> Result<Vec<Lease>, ApiError> {
    let selector = Some(("fieldSelector", "metadata.namespace!=kube-node-lease".into()));
    let everywhere = Collection { selector, ..Collection::all(Resource::LEASES) };
    match session.list(&[everywhere]).await {
        Err(error @ ApiError::Forbidden(_)) => {
            let mut leases = Vec::new();
            for namespace in USUAL_LEASE_NAMESPACES.into_iter().chain([namespace]) {
                let found = session.list(&[within(Some(namespace), Resource::LEASES)]).await;
                leases.extend(found.unwrap_or_default());
            }
            if leases.is_empty() { Err(error) } else { Ok(leases) }
        }
        leases => leases,
    }
}
