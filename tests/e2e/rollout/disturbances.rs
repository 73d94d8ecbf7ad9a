//! A replacement of a StatefulSet is disturbed at each of its requests, in each way.
//!
//! The plugin sends one request at a time. So a disturbance while a request is held back comes
//! after the one before it, and before this one; a lost answer comes after its own request.

use futures::StreamExt;
use kube::api::{DeleteParams, Patch};
use serde_json::Value;

use super::relay::{Fate, Held, Relayed};
use crate::world::{Signal, World, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Kill,
    Interrupt,
    Error,
    LostAnswer,
    Edit,
    Delete,
    Recreate,
}

/// What the other writer has achieved, and so what the set must be like in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Other {
    Nothing,
    Edited,
    Recreated,
    Deleted,
    /// Both deletions were under way at once, so the set may be there or not.
    DeletedToo,
}

struct Case<'a> {
    world: &'a World,
    name: String,
    manifest: Value,
}

impl Case<'_> {
    fn line(&self) -> String {
        format!("resize 2Gi sts/{} --update-template --yes", self.name)
    }

    /// Runs the command, and disturbs it at request `point` of the replacement. Returns the
    /// replacement's requests.
    async fn first_run(&self, way: Way, point: usize) -> (Vec<String>, Other) {
        let mut run = Relayed::start(self.world, &self.line()).await;
        // The backup's name is looked up to resume, then to rehearse, and then to replace.
        let reads_backup = |it: &Held| it.line.starts_with("GET") && it.line.contains("configmaps");
        for _ in 0..2 {
            run.until(reads_backup).await.decide(Fate::Pass);
        }
        let (mut next, mut lines, mut other) =
            (Some(run.until(reads_backup).await), Vec::new(), Other::Nothing);
        while let Some(held) = next {
            let mut fate = Fate::Pass;
            if lines.len() == point {
                match way {
                    Way::Kill => return (lines, other),
                    Way::Interrupt => run.process.signal(Signal::INT),
                    Way::Error => fate = Fate::Fail(500),
                    Way::LostAnswer => fate = Fate::LoseAnswer,
                    Way::Edit => other = self.edit().await,
                    Way::Delete => other = self.delete().await,
                    Way::Recreate => other = self.recreate().await,
                }
            }
            lines.push(held.line.clone());
            held.decide(fate);
            next = run.next().await;
        }
        let is_there = !self.world.set(&self.name).await.is_null();
        assert!(
            is_there || way == Way::Delete,
            "{way:?} at {point} left no set:\n{}",
            run.process.log()
        );
        (lines, other)
    }

    async fn edit(&self) -> Other {
        let spec = json!({"minReadySeconds": 7, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}});
        let edit = Patch::Merge(json!({"metadata": {"labels": {"edited": "yes"}}, "spec": spec}));
        let edited = self.world.sets().patch(&self.name, &Default::default(), &edit).await;
        if edited.is_ok() { Other::Edited } else { Other::Nothing }
    }

    async fn delete(&self) -> Other {
        let was_going =
            !self.world.set(&self.name).await["metadata"]["deletionTimestamp"].is_null();
        match self.world.sets().delete(&self.name, &DeleteParams::background()).await {
            Ok(_) if was_going => Other::DeletedToo,
            Ok(_) => Other::Deleted,
            Err(_) => Other::Nothing,
        }
    }

    async fn recreate(&self) -> Other {
        // Kubernetes itself loses what a set adopts while it is being orphaned.
        let live = self.world.set(&self.name).await;
        let is_new = live["metadata"]["generation"] == 1
            && self.world.template_size(&self.name).await == "2Gi";
        if is_new {
            self.world.until_adopted(&self.name).await;
        }
        self.world.orphan(&self.name).await;
        let mut manifest = self.manifest.clone();
        manifest["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"] =
            json!({"edited": "yes"});
        self.world.apply(manifest).await;
        self.world.until_adopted(&self.name).await;
        Other::Recreated
    }
}

/// Returns how many requests the replacement made.
async fn check(world: &World, way: Way, point: usize) -> usize {
    let name = format!("db{point}");
    // A deletion with `Delete` would take the claim with it, as its author wants.
    let policy = if matches!(way, Way::Delete | Way::Recreate) { "Retain" } else { "Delete" };
    let case =
        Case { world, manifest: world.outgrown_set(&name, policy).await, name: name.clone() };
    let (old, survivors) = (world.set(&name).await, world.survivors(&name).await);

    let (lines, other) = case.first_run(way, point).await;
    let rerun = world.vac(&case.line()).await;
    let (new, story) =
        (world.set(&name).await, format!("{way:?} at {point}: {lines:#?} {rerun:#?}"));
    if matches!(other, Other::Deleted | Other::DeletedToo) {
        assert!(new.is_null() || other == Other::DeletedToo, "it was revived. {story}");
        assert_eq!(world.get(&format!("data-{name}-0")).await.metadata.uid, survivors[1]);
        return lines.len();
    }
    assert_eq!(rerun.code, 0, "{story}");
    let mut spec = old["spec"].clone();
    spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
    if other == Other::Edited {
        spec["minReadySeconds"] = 7.into();
        spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] = "Retain".into();
        assert_eq!(new["metadata"]["labels"]["edited"], "yes", "{story}");
    } else if other == Other::Recreated {
        spec["volumeClaimTemplates"][0]["metadata"]["labels"] = json!({"edited": "yes"});
    }
    assert_eq!(new["spec"], spec, "{story}");
    let managers = new["metadata"]["managedFields"].to_string();
    assert!(
        managers.contains("csi-lab") && !managers.contains("kubectl-vac"),
        "{managers} {story}"
    );
    world.until_adopted(&name).await;
    assert_eq!(world.survivors(&name).await, survivors, "{story}");
    lines.len()
}

#[tokio::test]
async fn after_any_disturbance_and_a_rerun_no_pod_claim_or_edit_is_lost() {
    use Way::*;
    let points = check(&World::setup().without_sidecar().await, Error, 1000).await;
    assert!(points > 10, "{points}");
    let ways = [Kill, Interrupt, Error, LostAnswer, Edit, Delete, Recreate].map(async |way| {
        let world = &World::setup().without_sidecar().await;
        let one = async |point| _ = check(world, way, point).await;
        // Most runs that meet a deletion spend seconds waiting for the set to come back.
        let at_once = if way == Delete { 7 } else { 2 };
        futures::stream::iter(0..points).for_each_concurrent(at_once, one).await;
        assert_eq!(world.backups().await, [""; 0], "{way:?}");
    });
    futures::future::join_all(ways).await;
}
