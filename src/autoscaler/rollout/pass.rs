//! One pass over one StatefulSet: the reads, and the writes that its plan calls for.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::plan::{Edit, Plan, plan};
use super::queue::{Memory, NextPass};
use super::status::{Status, patch};
use crate::admin::objects::declaration::RolloutState;
use crate::admin::objects::managers::{TEMPLATES_FIELD, declarer};
use crate::admin::objects::pods::Pods;
use crate::admin::objects::record::Record;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::words::list;
use crate::autoscaler::objects::{self, with_meta};
use crate::cluster::AUTOSCALER;
use crate::cluster::annotation::ROLLOUT_JOURNAL;
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::daemon::clock::now;
use crate::decide::autoscale::policy::Policy;
use crate::decide::digest::digest;
use crate::decide::objects::claim::{Key, Uid};
use crate::decide::reconcile::event::{Event, EventReason};

const SET_STATUS: Resource = Resource { subresource: Some("status"), ..Resource::STATEFUL_SETS };
/// A reason to stop must last this long, or a pipeline would fail on one that passes by itself. A
/// PVC shows an old refusal until its resizer has seen the new request, and a deploy may create a
/// class just after it has changed the set.
const CONFIRM_AFTER: Duration = Duration::from_secs(3);

pub struct Pass {
    pub client: Client,
    pub key: Key,
    /// The set's PVCs as far as the cache knows them, each with its policy for growth.
    pub claims: BTreeMap<Key, Option<Policy>>,
    pub dry_run: bool,
    pub memory: Memory,
}

struct Objects {
    set: StatefulSet,
    claims: Vec<(Record, ObjectMeta)>,
    pods: Pods,
}

impl Pass {
    /// Returns the event to record, with the set's UID.
    pub async fn run(&mut self) -> Option<(Uid, Event)> {
        let error = match self.try_run().await {
            Ok(event) => return event,
            Err(error) => error,
        };
        if error.is(StatusCode::CONFLICT) {
            self.memory.next_pass = NextPass::AtOnce;
        } else {
            tracing::warn!(set = %self.key, %error, "Cannot go on with a rollout; trying again");
        }
        None
    }

    async fn try_run(&mut self) -> Result<Option<(Uid, Event)>, ApiError> {
        let Some(Objects { set, claims, pods }) = &self.read().await? else { return Ok(None) };
        let annotations = set.declaration();
        let uid = Uid::from(set.meta.uid.as_deref().unwrap_or_default());
        self.memory.follow(digest((&uid, annotations.declared().collect::<Vec<_>>())));
        if !annotations.has_report() && self.memory.are_reports_erased() {
            return Ok(self.memory.news(erased(set)).map(|event| (uid, event)));
        }
        let mut plan = plan(set, claims, pods, now());
        match self.first_objection(&plan).await {
            Ok(None) => {}
            Ok(Some(why)) => plan.hold(RolloutState::Stopped, why),
            Err(error) if error.is(StatusCode::CONFLICT) => return Err(error),
            Err(error) => {
                plan.hold(RolloutState::Progressing, format!("trying again after: {error}"))
            }
        }
        let Plan { status, edits, .. } = plan;
        let state = status.as_ref().map(|status| status.state);
        let is_stopped = state == Some(RolloutState::Stopped);
        let saw_stop = std::mem::replace(&mut self.memory.saw_stop, is_stopped);
        if is_stopped && !saw_stop && !annotations.is(RolloutState::Stopped) {
            tokio::time::sleep(CONFIRM_AFTER).await;
            self.memory.next_pass = NextPass::AtOnce;
            return Ok(None);
        }
        let event = self.event(set, status.as_ref(), &edits);
        if !self.dry_run {
            self.write(set, status, &edits).await?;
        }
        if matches!(state, None | Some(RolloutState::Complete)) {
            self.memory.next_pass = NextPass::OnChange;
        }
        Ok(event.and_then(|event| self.memory.news(event)).map(|event| (uid, event)))
    }

    /// `None` if the set is gone, or going.
    async fn read(&self) -> Result<Option<Objects>, ApiError> {
        let set = self.client.find::<Value>(Resource::STATEFUL_SETS, &self.key).await?;
        let set = set.and_then(StatefulSet::new).filter(|it| it.meta.deletion_timestamp.is_none());
        let Some(set) = set else { return Ok(None) };
        let (client, namespace, labels) =
            (&self.client, Some(&*self.key.namespace), set.selector());
        let mut claims = Vec::new();
        for claim in objects::list(client, Resource::CLAIMS, namespace, &labels).await? {
            claims.extend(with_meta(&claim)?);
        }
        // A PVC that was made by hand, as for a restore, lacks the set's labels.
        for key in self.claims.keys() {
            if !claims.iter().any(|(record, _)| record.key == *key)
                && let Some(claim) = client.find(Resource::CLAIMS, key).await?
            {
                claims.extend(with_meta(&claim)?);
            }
        }
        // Pods are read last, so that one is never taken for Ready from before its PVC arrived.
        let mut pods = Pods::default();
        for pod in objects::list(client, Resource::PODS, namespace, &labels).await? {
            pods.add(pod);
        }
        Ok(Some(Objects { set, claims, pods }))
    }

    /// Tries are counted before they are made, so that no crash can add one.
    async fn write(
        &mut self,
        set: &StatefulSet,
        mut status: Option<Status>,
        edits: &[Edit],
    ) -> Result<(), ApiError> {
        let mut journal = status.as_ref().map(|it| it.journal.clone()).unwrap_or_default();
        if let Some(status) = &mut status {
            edits.iter().for_each(|edit| edit.note_in(&mut status.journal));
        }
        let annotations = patch(&set.declaration(), status.as_ref());
        if !annotations.is_empty() {
            let version = &set.meta.resource_version;
            self.annotate(json!({"resourceVersion": version, "annotations": annotations})).await?;
            if !set.declaration().has_report() {
                self.memory.count_first_report();
            }
        }
        for edit in edits {
            match self.client.bytes(&edit.request()).await {
                Ok(_) => edit.note_in(&mut journal),
                Err(error) if error.is(StatusCode::CONFLICT) || error.is_refusal() => {
                    let annotations = json!({ROLLOUT_JOURNAL: journal.to_annotation()});
                    self.annotate(json!({"uid": set.meta.uid, "annotations": annotations})).await?;
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The status subresource takes annotations too, and gives no way to change the spec.
    async fn annotate(&self, metadata: Value) -> Result<(), ApiError> {
        let request = ApiRequest::on(Verb::Patch, SET_STATUS, &self.key);
        let request =
            request.query("fieldManager", AUTOSCALER).json(&json!({"metadata": metadata}));
        self.client.bytes(&request).await.map(drop)
    }

    fn event(&self, set: &StatefulSet, status: Option<&Status>, edits: &[Edit]) -> Option<Event> {
        let (Status { state, message, .. }, edited) =
            (status?, list(edits.iter().map(Edit::describe)));
        let (reason, message) = match state {
            RolloutState::Stopped => (EventReason::VolumeRolloutStopped, message.clone()),
            RolloutState::Complete if self.dry_run || set.declaration().is(*state) => return None,
            RolloutState::Complete => (EventReason::VolumeRollout, message.clone()),
            RolloutState::Progressing if edits.is_empty() => return None,
            RolloutState::Progressing if self.dry_run => {
                (EventReason::VolumeRollout, format!("Would change {edited}"))
            }
            RolloutState::Progressing => (EventReason::VolumeRollout, format!("Changing {edited}")),
        };
        Some(Event::new(reason, message))
    }
}

fn erased(set: &StatefulSet) -> Event {
    let manager = declarer(&set.meta, TEMPLATES_FIELD).unwrap_or("another writer".into());
    let message = format!(
        "The annotations that record this rollout were removed 3 times, so it rests for an hour. \
         Make {manager} keep the annotations that it has not set"
    );
    Event::new(EventReason::VolumeRolloutStopped, message)
}
