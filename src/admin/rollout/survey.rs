//! Reads what the checks of a rollout go by.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::storage::v1::StorageClass;

use super::plan::change::{Change, ClassChoice};
use super::plan::checks::Facts;
use super::plan::member::{Member, Outcome};
use crate::admin::access::reads::{self, CONCURRENT_READS};
use crate::admin::access::session::{Session, if_permitted};
use crate::admin::output::console::Console;
use crate::cluster::error::ApiError;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::watch::Collection;

/// The facts about classes alone. A change that needs none also works where the cluster has none.
pub async fn classes(change: &Change, session: &Session, console: &Console) -> Result<Facts> {
    if change.class == ClassChoice::Keep {
        return Ok(Facts::default());
    }
    let read = reads::classes(session, session.class_resource().await?).await;
    let read = if_permitted(read, console, "the class and its driver are not checked")?;
    let (classes, deleted) = read.unzip();
    Ok(Facts { classes, deleted_classes: deleted.unwrap_or_default(), ..Facts::default() })
}

/// Adds the facts that depend on the claims.
pub async fn complete(
    facts: &mut Facts,
    fleet: &[Member],
    session: &Session,
    console: &Console,
) -> Result<()> {
    let waiting = || fleet.iter().filter(|member| member.outcome() == Outcome::NotStarted);
    let records: Vec<_> = waiting().map(|member| &member.record).collect();
    let keys = || records.iter().map(|record| &record.key);
    let backings = reads::backings(session, &records).await;
    let backings = if_permitted(backings, console, "the volumes' drivers are not checked")?;
    facts.backings = backings.map(|all| keys().cloned().zip(all).collect());
    let quotas = reads::quotas(session, &session.around(keys(), Resource::QUOTAS)).await;
    facts.quotas = if_permitted(quotas, console, "quota is not checked beforehand")?;
    if waiting().any(|member| member.rest().size.is_some()) {
        let all = session.list::<StorageClass>(&[Collection::all(Resource::STORAGE_CLASSES)]).await;
        let all = if_permitted(all, console, "allowVolumeExpansion is not checked")?;
        let allows =
            |it: StorageClass| Some((it.metadata.name?, it.allow_volume_expansion == Some(true)));
        facts.storage_classes = all.map(|all| all.into_iter().filter_map(allows).collect());
        let ranges = session.list(&session.around(keys(), Resource::LIMIT_RANGES)).await;
        facts.limit_ranges = if_permitted(ranges, console, "LimitRanges are not checked")?;
    }
    Ok(())
}

/// Has the API server try each patch, and returns its refusals.
pub async fn rehearse(
    members: &[&Member],
    change: &Change,
    session: &Session,
) -> Result<Vec<String>> {
    let trials = stream::iter(members).map(async |member| {
        let (key, patch) = (&member.record.key, change.patch(&member.record, &member.goal, false));
        let request = ApiRequest::on(Verb::Patch, Resource::CLAIMS, key).query("dryRun", "All");
        match session.write_claim(request.json(&patch)).await {
            Err(ApiError::Status { code, message }) if code.is_client_error() => {
                Ok(Some(format!("the API server would not change claim {key}: {message}")))
            }
            stored => stored.map(|_| None),
        }
    });
    let refusals: Vec<_> = trials.buffered(CONCURRENT_READS).try_collect().await?;
    Ok(refusals.into_iter().flatten().collect())
}
