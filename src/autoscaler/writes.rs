//! Raises a PVC's request, after the checks that need more than the cache holds.

use http::StatusCode;
use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::PartialObjectMeta;
use serde_json::{Value, json};

use super::objects::{forced_sync, list, with_meta};
use crate::admin::objects::charges::Quota;
use crate::admin::objects::managers::{CLAIM_FIELDS, declarer, deploy_tool};
use crate::admin::objects::record::Record;
use crate::cluster::AUTOSCALER;
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::daemon::clock;
use crate::decide::autoscale::policy::{Policy, Source};
use crate::decide::autoscale::{Cause, Ceiling, Growth, Journal, Need};
use crate::decide::objects::claim::{Key, Version};
use crate::decide::objects::quantity::Bytes;

/// A write to one PVC, which holds only if the PVC is still at the version decided from.
pub struct Write {
    pub client: Client,
    pub key: Key,
    pub version: Version,
}

pub enum Outcome {
    Grown(Box<Growth>),
    /// In a dry run.
    Planned(Box<Growth>),
    Blocked(Cause),
    /// There is nothing to tell. If the PVC has changed, its watch will say how.
    Quiet,
}

impl From<Cause> for Outcome {
    fn from(cause: Cause) -> Self {
        Self::Blocked(cause)
    }
}

impl From<ApiError> for Outcome {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() {
            return Self::Quiet;
        }
        Self::Blocked(Cause::Api(error.to_string().into()))
    }
}

impl Write {
    /// `set` is the PVC's StatefulSet.
    pub async fn plan(
        &self,
        mut need: Need,
        policy: &Policy,
        set: Option<&Key>,
    ) -> Result<Box<Growth>, Outcome> {
        let (record, meta) = self.read().await?;
        if let Some(cause) = forced_sync(&self.client, &meta).await? {
            return Err(cause.into());
        }
        if policy.source != Source::Claim
            && let Some(who) = self.declarer(&meta, set).await?
        {
            return Err(Cause::Declared(who.into()).into());
        }
        for ceiling in self.ceilings(&record, need.size()).await? {
            need = need.cut_to(ceiling)?;
        }
        let mut growth = need.growth(policy, clock::now());
        if let Some(tool) = deploy_tool(&meta, CLAIM_FIELDS.expand) {
            growth.description +=
                &format!(". {tool} declares its size, and must be set to ignore it");
        }
        Ok(growth.into())
    }

    pub async fn grow(&self, growth: Box<Growth>) -> Outcome {
        let mut patch = self.patch(&growth.journal);
        patch["spec"]["resources"]["requests"]["storage"] = growth.size.to_string().into();
        self.send(&patch).await.map_or_else(Outcome::from, |()| Outcome::Grown(growth))
    }

    pub async fn save(&self, journal: &Journal) -> Outcome {
        if let Err(error) = self.send(&self.patch(journal)).await
            && !error.is(StatusCode::CONFLICT)
        {
            tracing::warn!(claim = %self.key, %error, "Cannot store the count of changes");
        }
        Outcome::Quiet
    }

    fn patch(&self, journal: &Journal) -> Value {
        json!({"metadata": {
            "resourceVersion": self.version.0.to_string(),
            "annotations": {Journal::ANNOTATION: journal.to_annotation()},
        }})
    }

    async fn send(&self, patch: &Value) -> Result<(), ApiError> {
        let request = ApiRequest::on(Verb::Patch, Resource::CLAIMS, &self.key);
        self.client.bytes(&request.query("fieldManager", AUTOSCALER).json(patch)).await.map(drop)
    }

    async fn read(&self) -> Result<(Record, ObjectMeta), Outcome> {
        let request = ApiRequest::on(Verb::Get, Resource::CLAIMS, &self.key);
        let found = with_meta(&self.client.json(request).await?)?;
        found.filter(|(record, _)| record.claim.version == self.version).ok_or(Outcome::Quiet)
    }

    /// An operator declares the size of its StatefulSet's PVCs, though it has not created them.
    async fn declarer(
        &self,
        meta: &ObjectMeta,
        set: Option<&Key>,
    ) -> Result<Option<String>, ApiError> {
        let own = declarer(meta, CLAIM_FIELDS.expand);
        let (None, Some(set)) = (&own, set) else { return Ok(own) };
        let request = ApiRequest::on(Verb::Get, Resource::STATEFUL_SETS, set);
        let PartialObjectMeta::<()> { metadata, .. } = self.client.json(request).await?;
        let mut owners = metadata.owner_references.into_iter().flatten();
        let owner = owners.find(|owner| owner.controller == Some(true));
        Ok(owner.map(|owner| format!("{} {}", owner.kind, owner.name)))
    }

    /// Those of quotas and LimitRanges that may be below `wanted`.
    async fn ceilings(&self, record: &Record, wanted: Bytes) -> Result<Vec<Ceiling>, ApiError> {
        let (namespace, mut ceilings) = (Some(&*self.key.namespace), Vec::new());
        let mut grown = record.clone();
        grown.claim.request = wanted;
        let quotas = list(&self.client, Resource::QUOTAS, namespace, "").await?;
        for quota in quotas.into_iter().filter_map(Quota::new) {
            for limit in quota.limits.iter().filter(|it| quota.added_by(it, record, &grown) > 0) {
                let room = limit.hard.saturating_sub(limit.used.unwrap_or(0));
                let size = Bytes(record.charged_bytes().0.saturating_add(room));
                ceilings.push(Ceiling { size, cause: Cause::Quota(quota.key.name.clone()) });
            }
        }
        for range in list::<LimitRange>(&self.client, Resource::LIMIT_RANGES, namespace, "").await?
        {
            let cause = Cause::LimitRange(range.metadata.name.unwrap_or_default().into());
            let limits = range.spec.into_iter().flat_map(|spec| spec.limits);
            let limits = limits.filter(|limit| limit.type_ == "PersistentVolumeClaim");
            let sizes = limits.filter_map(|limit| limit.max?.get("storage")?.0.parse().ok());
            ceilings.extend(sizes.map(|size| Ceiling { size, cause: cause.clone() }));
        }
        Ok(ceilings)
    }
}
