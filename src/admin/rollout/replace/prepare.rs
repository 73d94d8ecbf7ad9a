//! All that is read, checked and tried before a set is deleted. Nothing here changes the cluster.

use std::time::Duration;

use anyhow::Result;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::requests::{CONFIG_MAPS, POLL, Replacer, is_refusal};
use crate::admin::access::session::within;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::rollout::plan::replacement::{self, Backup, SET_COUNT};
use crate::admin::rollout::plan::templates::Update;
use crate::cluster::error::ApiError;
use crate::cluster::request::{ApiRequest, Resource, Verb};

/// How long to wait for a set that someone else has deleted. Another run may be replacing it.
const RETURN_WAIT: Duration = Duration::from_secs(3);
const CONTROLLER_WAIT: Duration = Duration::from_secs(30);

/// A replacement that has passed every check.
pub(super) struct Prepared {
    pub live: StatefulSet,
    pub backup: Backup,
    /// The backup of an earlier run, which ours overwrites.
    pub old_map: Option<Value>,
}

pub(super) enum Decision {
    Replace(Box<Prepared>),
    /// The templates already are as they should be.
    Keep,
    Refuse(String),
}

impl Replacer<'_> {
    /// Why the set could not be replaced as it is now, if so.
    pub async fn objection(&self, update: &Update<'_>) -> Result<Option<String>> {
        Ok(match self.decide(update, update.set.clone(), self.read_map().await?).await? {
            Decision::Refuse(why) => Some(self.refusal(&why)),
            Decision::Replace(_) | Decision::Keep => None,
        })
    }

    pub(super) fn refusal(&self, why: &str) -> String {
        format!("the templates of StatefulSet {} cannot be replaced: {why}", self.set)
    }

    /// Decides from a new reading of the set, once its status is up to date.
    pub(super) async fn prepare(&self, update: &Update<'_>) -> Result<Decision> {
        let start = Instant::now();
        loop {
            // The ConfigMap is read first, so that we never overwrite a backup that is newer than
            // our reading of the set.
            let map = self.read_map().await?;
            let (why, wait) = match self.read_set().await? {
                Some(live) if live.meta.deletion_timestamp.is_none() => {
                    let seen = live.manifest["status"]["observedGeneration"].as_i64();
                    if seen == live.meta.generation {
                        return self.decide(update, live, map).await;
                    }
                    ("the StatefulSet controller has not seen its last change", CONTROLLER_WAIT)
                }
                _ => ("someone else has deleted it", RETURN_WAIT),
            };
            if start.elapsed() > wait {
                return Ok(Decision::Refuse(why.into()));
            }
            sleep(POLL).await;
        }
    }

    async fn decide(
        &self,
        update: &Update<'_>,
        live: StatefulSet,
        old_map: Option<Value>,
    ) -> Result<Decision> {
        let mut backup = match update.applied_to(&live) {
            Ok(templates) => Backup::of(&live, templates),
            Err(why) => return Ok(Decision::Refuse(why)),
        };
        if replacement::difference(&backup.manifest, &live.manifest).is_none() {
            return Ok(Decision::Keep);
        }
        if let Some(why) = replacement::objection(&live) {
            return Ok(Decision::Refuse(why));
        }
        if let Some(map) = &old_map {
            let Some(earlier) = Backup::from_config_map(map, self.set) else {
                let name = Backup::key(self.set).name;
                return Ok(Decision::Refuse(format!(
                    "its backup needs the name of ConfigMap {name}, which holds something else"
                )));
            };
            if earlier.is_source_of(&live.manifest) {
                backup.managers = earlier.managers_for(&live.manifest);
                backup.managers.retain(|entry| entry["subresource"] != "status");
            }
        }
        Ok(match self.rehearse(&backup).await {
            Ok(None) => Decision::Replace(Prepared { live, backup, old_map }.into()),
            Ok(Some(why)) => Decision::Refuse(why),
            Err(error) if is_refusal(&error) => Decision::Refuse(error.to_string()),
            Err(error) => return Err(error.into()),
        })
    }

    /// Has the API server try every write. Returns what is wrong with the result, if anything.
    async fn rehearse(&self, backup: &Backup) -> Result<Option<String>, ApiError> {
        let options = json!({"dryRun": ["All"], "propagationPolicy": "Orphan"});
        let delete = |resource, key| ApiRequest::on(Verb::Delete, resource, key).json(&options);
        for request in [
            self.patch(Resource::STATEFUL_SETS, self.set, &json!({})),
            delete(Resource::STATEFUL_SETS, self.set),
            self.create(CONFIG_MAPS, &backup.to_config_map(self.set)),
            delete(CONFIG_MAPS, &Backup::key(self.set)),
        ] {
            match self.dry_run(request).await {
                // These two answers come only after authorization and admission.
                Err(error) if error.is_conflict() => {}
                tried => drop(tried?),
            }
        }
        self.orphans(backup, Resource::PODS).await?;
        match self.dry_run(self.create(Resource::STATEFUL_SETS, &backup.manifest)).await {
            // Quota is the last check of admission, and it still counts the old set.
            Err(error) if exceeds_set_count(&error) => {
                let quotas = self
                    .session
                    .list(&[within(Some(&self.set.namespace), Resource::QUOTAS)])
                    .await?;
                return if quotas.iter().all(replacement::has_room_for_replacement) {
                    Ok(None)
                } else {
                    Err(error)
                };
            }
            Err(error) if error.is(StatusCode::CONFLICT) => {}
            tried => drop(tried?),
        }
        let field = self.changed_by_admission(backup).await?;
        Ok(field
            .map(|field| format!("admission would change {field} when the set is created again")))
    }

    /// The API server shows what it would store only for a name that is free.
    async fn changed_by_admission(&self, backup: &Backup) -> Result<Option<String>, ApiError> {
        let start: String = self.set.name.chars().take(40).collect();
        let name = format!("{start}-{:08x}", fastrand::u32(..));
        let mut trial = backup.manifest.clone();
        trial["metadata"]["name"] = name.clone().into();
        match self.dry_run(self.create(Resource::STATEFUL_SETS, &trial)).await {
            Ok(stored) => {
                // A webhook may have copied the name into the pod template.
                let stored = stored.to_string().replace(&name, &self.set.name).parse()?;
                Ok(replacement::difference(&backup.manifest, &stored))
            }
            // The real name was admitted, so a policy has refused only the made-up one. The real
            // creation looks for changes again.
            Err(error) if is_refusal(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn exceeds_set_count(error: &ApiError) -> bool {
    let message = error.to_string();
    message.contains("exceeded quota") && message.contains(SET_COUNT)
}
