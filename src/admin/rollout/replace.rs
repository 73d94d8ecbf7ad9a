//! `--update-template`: carries out the steps of [`replacement`].

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use serde_json::{Value, json};

use super::plan::replacement::{self, Saved, Step};
use super::plan::templates::Update;
use crate::admin::access::reads::SETS;
use crate::admin::access::session::{Session, if_found, within};
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::output::console::Console;
use crate::cluster::error::ApiError;
use crate::cluster::request::{ApiRequest, PatchType, Resource, Verb};
use crate::decide::objects::claim::Key;

const CONFIG_MAPS: Resource = Resource::of("", "v1", "configmaps");
const POLL: Duration = Duration::from_millis(200);
/// Steps repeat when someone else writes the set. This many mean that they will not stop.
const MOST_WRITES: usize = 50;

pub struct Replacer<'a> {
    pub set: &'a Key,
    pub session: &'a Session,
    pub console: &'a Console,
}

impl Replacer<'_> {
    /// What a run that was cut short has left.
    pub async fn saved(&self) -> Result<Option<Saved>> {
        let key = Saved::key(self.set);
        let found = self.session.find(CONFIG_MAPS, &key).await;
        let found = found.with_context(|| format!("cannot read ConfigMap {key}"))?;
        let parse = |map| {
            Saved::from_config_map(&map, self.set)
                .with_context(|| format!("ConfigMap {key} holds no saved StatefulSet; delete it"))
        };
        found.map(parse).transpose()
    }

    /// Has the API server try every write, and returns why it would refuse one.
    pub async fn rehearse(&self, update: &Update<'_>) -> Result<Option<String>> {
        let saved = Saved::of(&update.set.manifest, &update.to_json(), None);
        let trial = json!({"dryRun": ["All"], "propagationPolicy": "Orphan"});
        let delete = |resource, key| ApiRequest::on(Verb::Delete, resource, key).json(&trial);
        // The old set still has the name, but that is found only after every other check.
        let requests = [
            (self.create(SETS, &saved.manifest), StatusCode::CONFLICT),
            (self.patch(SETS, self.set, &json!({})), StatusCode::OK),
            (delete(SETS, self.set), StatusCode::OK),
            (self.create(CONFIG_MAPS, &saved.to_config_map(self.set)), StatusCode::CONFLICT),
            (delete(CONFIG_MAPS, &Saved::key(self.set)), StatusCode::NOT_FOUND),
        ];
        for (request, harmless) in requests {
            match self.send(request.query("dryRun", "All")).await {
                Err(error) if error.is(harmless) => {}
                Err(error @ (ApiError::Forbidden(_) | ApiError::Status { .. })) => {
                    return Ok(Some(format!(
                        "StatefulSet {} cannot be replaced: {error}",
                        self.set
                    )));
                }
                sent => sent?,
            }
        }
        Ok(None)
    }

    /// Ends when the set exists with these templates. It can be cancelled at any point.
    pub async fn run(&self, templates: &Value) -> Result<()> {
        let (mut writes, mut said) = (0, String::new());
        loop {
            let live: Option<Value> = self.session.find(SETS, self.set).await?;
            let saved = self.saved().await?;
            let step = replacement::next(live.as_ref(), saved.as_ref(), templates);
            let line = format!("StatefulSet {}: {}", self.set, self.describe(&step));
            if line != said {
                self.console.line(&line);
                said = line;
            }
            let is_wait = matches!(step, Step::AwaitController | Step::AwaitDeletion);
            writes += usize::from(!is_wait);
            ensure!(writes < MOST_WRITES, "something else keeps changing it");
            let live = live.unwrap_or_default();
            match self.take(&step, &live, saved.is_some()).await {
                Err(error) if error.is(StatusCode::CONFLICT) => tokio::time::sleep(POLL).await,
                taken => taken?,
            }
            match (step, saved) {
                (Step::GiveUp, _) => bail!("someone else has deleted it"),
                (Step::DropSaved, Some(saved)) => return same_templates(live, saved.manifest),
                _ => {}
            }
        }
    }

    fn describe(&self, step: &Step) -> String {
        match step {
            Step::Save(_) => format!("saving it in ConfigMap {}", Saved::key(self.set).name),
            Step::RetainClaims => "setting its retention policy to Retain for now".into(),
            Step::AwaitController => "waiting for the StatefulSet controller".into(),
            Step::Delete => "deleting it, without its pods and claims".into(),
            Step::AwaitDeletion => "waiting for the garbage collector".into(),
            Step::Create(_) => "creating it with the new templates".into(),
            Step::RestoreManagers(_) => "giving its fields back to their managers".into(),
            Step::DropSaved => "dropping the saved copy".into(),
            Step::GiveUp => "giving up".into(),
        }
    }

    async fn take(&self, step: &Step, live: &Value, is_saved: bool) -> Result<(), ApiError> {
        let (map, meta) = (Saved::key(self.set), &live["metadata"]);
        let request = match step {
            Step::Save(saved) if is_saved => {
                self.patch(CONFIG_MAPS, &map, &saved.to_config_map(self.set))
            }
            Step::Save(saved) => self.create(CONFIG_MAPS, &saved.to_config_map(self.set)),
            Step::RetainClaims => {
                let spec =
                    json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}});
                self.patch(SETS, self.set, &json!({"metadata": {"uid": meta["uid"]}, "spec": spec}))
            }
            Step::Delete => {
                self.disown_claims(&meta["uid"]).await?;
                // So that what was saved is exactly what is deleted.
                let as_saved =
                    json!({"uid": meta["uid"], "resourceVersion": meta["resourceVersion"]});
                let options = json!({"propagationPolicy": "Orphan", "preconditions": as_saved});
                ApiRequest::on(Verb::Delete, SETS, self.set).json(&options)
            }
            Step::Create(manifest) => self.create(SETS, manifest),
            Step::RestoreManagers(all) => {
                self.patch(SETS, self.set, &json!({"metadata": {"managedFields": all}}))
            }
            Step::DropSaved => ApiRequest::on(Verb::Delete, CONFIG_MAPS, &map),
            Step::AwaitController | Step::AwaitDeletion | Step::GiveUp => {
                tokio::time::sleep(POLL).await;
                return Ok(());
            }
        };
        self.send(request).await
    }

    /// The garbage collector orphans only the claims that it has heard of, and deletes the rest.
    async fn disown_claims(&self, uid: &Value) -> Result<(), ApiError> {
        let (all, mut owned) = (within(Some(&self.set.namespace), Resource::CLAIMS), Vec::new());
        let note = |claim: Value| {
            let mut owners = claim["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            let is_owned = owners.any(|owner| owner["uid"] == *uid);
            let name = claim["metadata"]["name"].as_str().filter(|_| is_owned);
            owned.extend(name.map(|name| Key { name: name.into(), ..self.set.clone() }));
        };
        self.session.for_each(&[all], note).await?;
        let patch = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": uid}]}});
        for key in &owned {
            if_found(
                self.send(ApiRequest::on(Verb::Patch, Resource::CLAIMS, key).json(&patch)).await,
            )?;
        }
        Ok(())
    }

    fn create(&self, resource: Resource, object: &Value) -> ApiRequest {
        ApiRequest::new(Verb::Create, resource, Some(&self.set.namespace), None).json(object)
    }

    fn patch(&self, resource: Resource, key: &Key, patch: &Value) -> ApiRequest {
        ApiRequest::on(Verb::Patch, resource, key).patch_type(PatchType::Merge).json(patch)
    }

    async fn send(&self, request: ApiRequest) -> Result<(), ApiError> {
        self.session.client.bytes(&request.accept_json()).await.map(drop)
    }
}

/// A tool that keeps the set in step with its source may have been quicker to create it.
fn same_templates(live: Value, wanted: Value) -> Result<()> {
    let described = |manifest| {
        let templates = StatefulSet::new(manifest).into_iter().flat_map(|set| set.templates);
        templates.map(|template| template.describe()).collect::<Vec<_>>()
    };
    ensure!(
        described(live) == described(wanted),
        "something else has created it with other templates"
    );
    Ok(())
}
