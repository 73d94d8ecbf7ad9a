//! The steps that replace a StatefulSet under its running pods.
//!
//! Each follows from what is in the cluster alone, so a run that was killed is taken up by the next.

use serde_json::{Value, json};

use crate::decide::objects::claim::Key;

const WHEN_DELETED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted";
/// The API server takes this from our user agent.
const OUR_MANAGER: &str = "kubectl-vac";

/// What is kept in a ConfigMap for as long as the set may be missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    /// The new set.
    pub manifest: Value,
    /// The UID of the old one.
    pub replaces: String,
    /// Its `managedFields`. Without them, its next server-side apply would conflict with us.
    pub managers: Value,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Save(Saved),
    /// Have the controller stop making the set the owner of its claims.
    RetainClaims,
    AwaitController,
    /// Take the set off the owners of its claims, and delete it with its pods orphaned.
    Delete,
    AwaitDeletion,
    Create(Value),
    RestoreManagers(Value),
    DropSaved,
    /// The set is gone or going, and not by our hand.
    GiveUp,
}

pub fn next(live: Option<&Value>, saved: Option<&Saved>, templates: &Value) -> Step {
    let Some(live) = live else {
        return saved.map_or(Step::GiveUp, |saved| Step::Create(saved.manifest.clone()));
    };
    let meta = &live["metadata"];
    match saved {
        Some(saved) if meta["uid"] != saved.replaces => return finish(live, saved),
        Some(_) if !meta["deletionTimestamp"].is_null() => return Step::AwaitDeletion,
        None if !meta["deletionTimestamp"].is_null() => return Step::GiveUp,
        _ => {}
    }
    let wanted = Saved::of(live, templates, saved);
    if saved.is_none_or(|saved| saved.manifest != wanted.manifest) {
        Step::Save(wanted)
    } else if live.pointer(WHEN_DELETED).is_some_and(|policy| policy == "Delete") {
        Step::RetainClaims
    } else if live["status"]["observedGeneration"] != meta["generation"] {
        Step::AwaitController
    } else {
        Step::Delete
    }
}

fn finish(live: &Value, saved: &Saved) -> Step {
    let mut managers = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let is_ours = managers.any(|entry| entry["manager"] == OUR_MANAGER);
    let had_any = saved.managers.as_array().is_some_and(|all| !all.is_empty());
    if is_ours && had_any { Step::RestoreManagers(saved.managers.clone()) } else { Step::DropSaved }
}

impl Saved {
    /// `earlier` knows the retention policy from before we changed it.
    pub fn of(live: &Value, templates: &Value, earlier: Option<&Self>) -> Self {
        let meta = &live["metadata"];
        let mut manifest =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": live["spec"]});
        for kept in ["name", "namespace", "labels", "annotations"] {
            meta.get(kept).into_iter().for_each(|value| manifest["metadata"][kept] = value.clone());
        }
        manifest["spec"]["volumeClaimTemplates"] = templates.clone();
        let policy = earlier.and_then(|earlier| earlier.manifest.pointer(WHEN_DELETED));
        if let Some((field, policy)) = manifest.pointer_mut(WHEN_DELETED).zip(policy) {
            *field = policy.clone();
        }
        let managers = meta["managedFields"].as_array().into_iter().flatten();
        let others =
            managers.filter(|it| it["manager"] != OUR_MANAGER && it["subresource"] != "status");
        let replaces = meta["uid"].as_str().unwrap_or_default().into();
        Self { manifest, replaces, managers: others.cloned().collect() }
    }

    pub fn key(set: &Key) -> Key {
        Key { name: format!("kubectl-vac-sts-{}", set.name).into(), ..set.clone() }
    }

    pub fn to_config_map(&self, set: &Key) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": &*Self::key(set).name},
            "data": {
                "statefulset.json": format!("{:#}", self.manifest),
                "replaces": self.replaces,
                "managedFields.json": self.managers.to_string(),
            },
        })
    }

    /// `None` unless it holds the set of this very name.
    pub fn from_config_map(map: &Value, set: &Key) -> Option<Self> {
        let text = |key| map["data"][key].as_str();
        let manifest: Value = text("statefulset.json")?.parse().ok()?;
        let managers = text("managedFields.json")?.parse().ok()?;
        let is_it = manifest["metadata"]["name"] == *set.name;
        is_it.then_some(Self { manifest, replaces: text("replaces")?.into(), managers })
    }

    pub fn templates(&self) -> &Value {
        &self.manifest["spec"]["volumeClaimTemplates"]
    }
}
