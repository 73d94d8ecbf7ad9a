//! The reads and writes that the steps of a replacement share.

use std::time::Duration;

use anyhow::{Context, Result};
use http::StatusCode;
use serde_json::{Value, json};

use crate::admin::access::session::{Session, within};
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::output::console::Console;
use crate::admin::rollout::plan::replacement::{Backup, is_orphan_of};
use crate::cluster::error::{ApiError, if_found};
use crate::cluster::request::{ApiRequest, PatchType, Resource, Verb};
use crate::cluster::watch::Collection;
use crate::decide::objects::claim::Key;

pub(super) const CONFIG_MAPS: Resource = Resource::of("", "v1", "configmaps");
pub(super) const REVISIONS: Resource = Resource::of("apps", "v1", "controllerrevisions");
pub(super) const POLL: Duration = Duration::from_millis(200);

pub struct Replacer<'a> {
    pub set: &'a Key,
    pub session: &'a Session,
    pub console: &'a Console,
}

impl Replacer<'_> {
    pub(super) async fn read_set(&self) -> Result<Option<StatefulSet>, ApiError> {
        let unreadable = || ApiError::Malformed("it is not a StatefulSet".into());
        let found = self.session.client.find(Resource::STATEFUL_SETS, self.set).await?;
        found.map(|manifest| StatefulSet::new(manifest).ok_or_else(unreadable)).transpose()
    }

    /// The ConfigMap with the backup's name, whatever it holds.
    pub(super) async fn read_map(&self) -> Result<Option<Value>> {
        let key = Backup::key(self.set);
        let found = self.session.client.find(CONFIG_MAPS, &key).await;
        found.with_context(|| format!("cannot read ConfigMap {key}"))
    }

    /// Deletes the ConfigMap, unless another run has written its own backup there since.
    pub(super) async fn delete_map(&self, map: &Value) -> Result<(), ApiError> {
        let request = ApiRequest::on(Verb::Delete, CONFIG_MAPS, &Backup::key(self.set));
        match self.send(request.json(&json!({"preconditions": version_of(map)}))).await {
            Err(error) if error.is(StatusCode::CONFLICT) => Ok(()),
            deleted => if_found(deleted).map(drop),
        }
    }

    /// The pods or ControllerRevisions that a deletion of the set has left without an owner.
    pub(super) async fn orphans(
        &self,
        backup: &Backup,
        resource: Resource,
    ) -> Result<Vec<Value>, ApiError> {
        let labels = StatefulSet::new(backup.manifest.clone()).unwrap_or_default().selector();
        let all = within(Some(&self.set.namespace), resource);
        let selected = Collection { selector: Some(("labelSelector", labels)), ..all };
        let mut found = self.session.list(&[selected]).await?;
        found.retain(|object| is_orphan_of(object, self.set));
        Ok(found)
    }

    /// Whether the set was deleted as a replacement deletes it, and not together with its pods. A
    /// set of no replicas leaves only its revisions.
    pub(super) async fn has_orphans(&self, backup: &Backup) -> Result<bool, ApiError> {
        Ok(!self.orphans(backup, Resource::PODS).await?.is_empty()
            || !self.orphans(backup, REVISIONS).await?.is_empty())
    }

    pub(super) fn create(&self, resource: Resource, object: &Value) -> ApiRequest {
        ApiRequest::new(Verb::Create, resource, Some(&self.set.namespace), None).json(object)
    }

    pub(super) fn patch(&self, resource: Resource, key: &Key, patch: &Value) -> ApiRequest {
        ApiRequest::on(Verb::Patch, resource, key).patch_type(PatchType::Merge).json(patch)
    }

    pub(super) async fn send(&self, request: ApiRequest) -> Result<Value, ApiError> {
        self.session.client.json(request).await
    }

    pub(super) async fn dry_run(&self, request: ApiRequest) -> Result<Value, ApiError> {
        self.send(request.query("dryRun", "All")).await
    }

    pub(super) fn say(&self, what: &str) {
        self.console.line(&format!("StatefulSet {}: {what}", self.set));
    }

    /// The command that creates the set from its backup, with none of our checks.
    pub(super) fn manual_command(&self) -> String {
        let (name, namespace) = (Backup::key(self.set).name, &self.set.namespace);
        let read = ["get", "configmap", &name, "-o", r"jsonpath={.data.statefulset\.json}"];
        let [read, create] =
            [&read[..], &["create", "-f", "-"]].map(|it| self.session.command(it, namespace));
        format!("{read} | {create}")
    }
}

/// As a precondition or in a patch, this makes a write fail unless the object is unchanged.
pub(super) fn version_of(object: &Value) -> Value {
    let meta = &object["metadata"];
    json!({"uid": meta["uid"], "resourceVersion": meta["resourceVersion"]})
}

/// Whether the request was certainly not carried out.
pub(super) fn is_refusal(error: &ApiError) -> bool {
    match error {
        ApiError::Forbidden(_) => true,
        ApiError::Status { code, .. } => {
            code.is_client_error()
                && ![StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(code)
        }
        _ => false,
    }
}
