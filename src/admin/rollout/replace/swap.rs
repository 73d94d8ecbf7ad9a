//! The writes of a replacement: save, delete, create, and tidy up. Once begun, they run to the end.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::prepare::{Decision, Prepared, exceeds_set_count};
use super::requests::{CONFIG_MAPS, POLL, Replacer, is_refusal, version_of};
use crate::admin::access::session::within;
use crate::admin::access::sets::repair_command;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::rollout::plan::replacement::Backup;
use crate::admin::rollout::plan::templates::Update;
use crate::admin::rollout::stop::Stop;
use crate::cluster::error::{ApiError, if_found};
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::decide::objects::claim::Key;

/// A replacement starts again when someone else writes the set first.
const MOST_TRIES: usize = 10;
/// How long a step that fails is repeated.
const LONGEST_FAILURE: Duration = Duration::from_secs(300);
/// How long a step is repeated that the API server refuses outright.
const LONGEST_REFUSAL: Duration = Duration::from_secs(3);
const WATCH_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) const LEFT_ON_DELETE: &str = "admission has changed its pod template. So that no pod \
    restarts, its updateStrategy is now OnDelete; set that back when the pods may restart";

enum Swapped {
    Done,
    /// Someone else was first, and we have not deleted the set.
    Conflict,
    Failed(String),
}

impl Replacer<'_> {
    /// Returns why the set does not have the new templates, if so.
    pub async fn replace(&self, update: &Update<'_>, stop: &mut Stop) -> Result<Option<String>> {
        for _ in 0..MOST_TRIES {
            let prepared = match stop.cancel(self.prepare(update)).await? {
                Decision::Replace(prepared) => prepared,
                Decision::Keep => return Ok(None),
                Decision::Refuse(why) => return Ok(Some(self.refusal(&why))),
            };
            match stop.hold(self.swap(&prepared), self.console).await? {
                Swapped::Done => return Ok(None),
                Swapped::Conflict => sleep(POLL).await,
                Swapped::Failed(why) => return Ok(Some(self.refusal(&why))),
            }
        }
        Ok(Some(self.refusal("something else keeps changing it")))
    }

    async fn swap(&self, prepared: &Prepared) -> Result<Swapped> {
        let Prepared { live, backup, old_map } = prepared;
        let mut map = match self.save(backup, old_map.as_ref()).await {
            Err(error) if error.is_conflict() => return Ok(Swapped::Conflict),
            saved => saved.context("cannot save a backup of the StatefulSet")?,
        };
        let had_claims = self.disown_claims(&backup.replaces).await;
        let had_claims =
            had_claims.context("cannot take the StatefulSet off its claims' owners")?;
        self.say("deleting it, without its pods and claims");
        if let Some(error) = self.delete(&live.manifest).await? {
            // A backup that was there before ours may be that of a run which has deleted the set.
            if old_map.is_none() {
                _ = self.delete_map(&map).await;
            }
            return Ok(if error.is_conflict() {
                Swapped::Conflict
            } else {
                Swapped::Failed(error.to_string())
            });
        }
        if had_claims {
            // The controller may have made the set an owner again just before the deletion.
            _ = self.disown_claims(&backup.replaces).await;
        }
        let mut backup = backup.clone();
        // A set that is being deleted still takes edits.
        if let Ok(Some(last)) = timeout(WATCH_TIMEOUT, self.last_version(live)).await {
            let edited = Backup::of(&last, backup.manifest["spec"]["volumeClaimTemplates"].clone());
            if edited.manifest != backup.manifest {
                map = self.save(&edited, Some(&map)).await.unwrap_or(map);
                backup = edited;
            }
        }
        Ok(self.finish(&backup, &map).await?.map_or(Swapped::Done, Swapped::Failed))
    }

    /// Waits for the set to go, and returns it as it was then. `None` if it cannot be watched.
    async fn last_version(&self, live: &StatefulSet) -> Option<StatefulSet> {
        let request =
            ApiRequest::new(Verb::Watch, Resource::STATEFUL_SETS, Some(&self.set.namespace), None)
                .query("watch", "true")
                .query("fieldSelector", &format!("metadata.name={}", self.set.name))
                .query("resourceVersion", live.meta.resource_version.as_ref()?);
        let body = self.session.client.stream(&request.accept_json()).await.ok()?.into_body();
        let mut lines =
            body.into_data_stream().map_err(std::io::Error::other).into_async_read().lines();
        loop {
            let mut event: Value = lines.next().await?.ok()?.parse().ok()?;
            if event["type"] == "DELETED" {
                return StatefulSet::new(event["object"].take());
            }
        }
    }

    async fn save(&self, backup: &Backup, old_map: Option<&Value>) -> Result<Value, ApiError> {
        let (key, mut map) = (Backup::key(self.set), backup.to_config_map(self.set));
        let Some(old_map) = old_map else { return self.send(self.create(CONFIG_MAPS, &map)).await };
        map["metadata"] = version_of(old_map);
        self.send(self.patch(CONFIG_MAPS, &key, &map)).await
    }

    /// The garbage collector orphans only the claims that it has already heard of, and would delete
    /// the others. Returns whether the set owned any.
    async fn disown_claims(&self, uid: &str) -> Result<bool, ApiError> {
        let (all, mut owned) = (within(Some(&self.set.namespace), Resource::CLAIMS), Vec::new());
        let note = |claim: Value| {
            let mut owners = claim["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            if let Some(name) = claim["metadata"]["name"].as_str()
                && owners.any(|it| it["uid"] == uid)
            {
                owned.push(Key { name: name.into(), ..self.set.clone() });
            }
        };
        self.session.for_each(&[all], note).await?;
        let patch = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": uid}]}});
        for key in &owned {
            if_found(
                self.send(ApiRequest::on(Verb::Patch, Resource::CLAIMS, key).json(&patch)).await,
            )?;
        }
        Ok(!owned.is_empty())
    }

    /// Deletes exactly the version that was saved. Returns the refusal, if the set was not deleted.
    async fn delete(&self, live: &Value) -> Result<Option<ApiError>> {
        let options = json!({"propagationPolicy": "Orphan", "preconditions": version_of(live)});
        let request =
            ApiRequest::on(Verb::Delete, Resource::STATEFUL_SETS, self.set).json(&options).once();
        let mut is_first = true;
        self.retry(async || {
            let was_first = std::mem::take(&mut is_first);
            match self.send(request.clone()).await {
                Ok(_) => Ok(None),
                Err(error) if !is_refusal(&error) => Err(error),
                Err(error) if was_first => Ok(Some(error)),
                // An earlier try got no clear answer, so only the set can tell whether it worked.
                Err(error) => {
                    let now = self.read_set().await?;
                    let stays = now.is_some_and(|now| now.meta.deletion_timestamp.is_none());
                    Ok(stays.then_some(error))
                }
            }
        })
        .await
    }

    /// Creates the set once the old one has gone. Returns why it is not as in the backup, if so.
    pub(super) async fn finish(&self, backup: &Backup, map: &Value) -> Result<Option<String>> {
        let why = match self.retry(async || self.create_if_missing(backup).await).await? {
            None => Some("someone else has deleted it, with its pods".into()),
            Some(live) if !backup.has_templates_of(&live) => {
                Some("something else has created it again, with other templates".into())
            }
            Some(live) if backup.is_source_of(&live) => self.undo_admission(backup, live).await,
            Some(_) => None,
        };
        self.tidy_up(backup, map).await;
        Ok(why)
    }

    /// Returns the set that now has the name, or `None` if there is to be none.
    async fn create_if_missing(&self, backup: &Backup) -> Result<Option<Value>, ApiError> {
        match self.read_set().await? {
            Some(live) if live.meta.deletion_timestamp.is_some() => {
                return Err(ApiError::not_sent(
                    "the garbage collector has not removed the old set",
                ));
            }
            Some(live) => return Ok(Some(live.manifest)),
            None => {}
        }
        match self.has_orphans(backup).await {
            Ok(false) => return Ok(None),
            Ok(true) | Err(ApiError::Forbidden(_)) => {}
            Err(error) => return Err(error),
        }
        let mut manifest = backup.manifest.clone();
        let trial = self.dry_run(self.create(Resource::STATEFUL_SETS, &manifest)).await?;
        if trial["spec"]["template"] != manifest["spec"]["template"] {
            // A full quota hid this from the rehearsal. With this strategy, no pod restarts.
            manifest["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
        }
        self.say("creating it with the new templates");
        self.send(self.create(Resource::STATEFUL_SETS, &manifest)).await.map(Some)
    }

    /// Puts back a pod template that admission changed at creation. Returns why it could not.
    async fn undo_admission(&self, backup: &Backup, live: Value) -> Option<String> {
        let (spec, pods) = (&backup.manifest["spec"], "template");
        if live["spec"][pods] == spec[pods] || live["metadata"]["generation"] != 1 {
            return None;
        }
        let restored = self.retry(async || {
            let Some(now) = self.read_set().await? else { return Ok(false) };
            if now.manifest["metadata"]["uid"] != live["metadata"]["uid"]
                || now.meta.generation != Some(1)
            {
                return Ok(now.manifest["spec"][pods] == spec[pods]);
            }
            let mut fields = json!({pods: spec[pods], "updateStrategy": spec["updateStrategy"]});
            fields[pods]["$patch"] = "replace".into();
            let patch = json!({"metadata": version_of(&now.manifest), "spec": fields});
            let request =
                ApiRequest::on(Verb::Patch, Resource::STATEFUL_SETS, self.set).json(&patch);
            if self.dry_run(request.clone()).await?["spec"][pods] != spec[pods] {
                return Ok(false);
            }
            self.send(request).await.map(|_| true)
        });
        (!restored.await.unwrap_or(false)).then(|| LEFT_ON_DELETE.into())
    }

    /// Gives the new set's fields back to their managers, and deletes the backup.
    pub(super) async fn tidy_up(&self, backup: &Backup, map: &Value) {
        let tidied = self.retry(async || {
            if let Some(live) = self.read_set().await?.map(|it| it.manifest)
                && backup.is_source_of(&live)
            {
                let mut metadata = version_of(&live);
                metadata["managedFields"] = backup.managers_for(&live).into();
                if_found(
                    self.send(self.patch(
                        Resource::STATEFUL_SETS,
                        self.set,
                        &json!({"metadata": metadata}),
                    ))
                    .await,
                )?;
            }
            self.delete_map(map).await
        });
        if let Err(error) = tidied.await {
            self.console.note(format!("{error:#}"));
        }
    }

    /// Repeats `step` until it succeeds. If it never does, the error says how to finish.
    async fn retry<T>(&self, mut step: impl AsyncFnMut() -> Result<T, ApiError>) -> Result<T> {
        let (start, mut refused_since, mut has_reported) = (Instant::now(), None, false);
        loop {
            let error = match step().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            // Quota goes on counting the old set until its controller has seen the deletion.
            let is_final = is_refusal(&error) && !error.is_conflict() && !exceeds_set_count(&error);
            refused_since = if is_final { refused_since.or(Some(Instant::now())) } else { None };
            if start.elapsed() > LONGEST_FAILURE
                || refused_since.is_some_and(|at: Instant| at.elapsed() > LONGEST_REFUSAL)
            {
                let (set, command) = (self.set, repair_command(self.set, self.session));
                bail!(
                    "the replacement of StatefulSet {set} is not finished: {error}. To finish it: {command}"
                );
            }
            if start.elapsed() > LONGEST_REFUSAL && !std::mem::replace(&mut has_reported, true) {
                self.say(&format!("still trying: {error}"));
            }
            sleep(POLL.max(start.elapsed() / 20)).await;
        }
    }
}
