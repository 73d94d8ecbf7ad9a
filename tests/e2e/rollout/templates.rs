//! `--update-template`.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::relay::Relay;
use crate::admin::tool::tool;
use crate::world::{World, json, until};

/// Two claims, the saved copy, the policy, a claim's owner, the deletion, the new set, its
/// managers, and the saved copy again.
const WRITES: usize = 9;

fn deleting_claims() -> Value {
    let policy = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}})
}

impl World {
    /// Waits until the set of this name, as it is now, owns the pod and its claim.
    async fn until_owned(&self, set: &str, pod: &str) {
        let uid = self.sets().get(set).await.unwrap().uid().unwrap();
        let owners = || async {
            let (pod, claim) =
                (self.pods().get(pod).await.unwrap(), self.get(&format!("data-{pod}")).await);
            let owners = pod.owner_references().iter().chain(claim.owner_references());
            owners.map(|owner| owner.uid.clone()).collect::<Vec<_>>()
        };
        until("the set to own pod and claim", owners, |owners| *owners == [&*uid, &*uid]).await;
    }

    /// The UIDs of a set's pods and claims.
    async fn uids(&self, set: &str) -> Vec<Option<String>> {
        let its = kube::api::ListParams::default().labels(&format!("app={set}"));
        let pods = self.pods().list(&its).await.unwrap();
        let claims = self.fixtures.claims().list(&its).await.unwrap();
        pods.iter().map(ResourceExt::uid).chain(claims.iter().map(ResourceExt::uid)).collect()
    }

    async fn killed_after(&self, writes: usize) {
        let set = &format!("db{writes}");
        self.stateful_set(set, &["data"], 2, deleting_claims()).await;
        self.until_owned(set, &format!("{set}-1")).await;
        let old = self.sets().get(set).await.unwrap();
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set, "uid": old.uid()});
        self.claim_of(set, &format!("backup-{set}")).await;
        self.patch(&format!("backup-{set}"), json!({"metadata": {"ownerReferences": [owner]}}))
            .await;
        let before = self.uids(set).await;

        let line = format!("set @gold --size +1Gi sts/{set} --update-template --yes");
        let relay = Relay::start(self.client(), writes).await;
        let mut command = tool();
        command.args(["--server", &format!("http://{}", relay.address), "-n", self.namespace()]);
        command.args(line.replace('@', &self.class_name("")).split(' '));
        let first = self.plane.sandbox().spawn("kubectl-vac", &mut command).unwrap();
        tokio::select! {
            () = relay.reached.notified() => first.kill(),
            _ = first.exited() => panic!("it ended before write {writes}:\n{}", first.log()),
        }
        self.vac(&line).await.exits(0);

        let new = self.sets().get(set).await.unwrap();
        let mut expected = json!(old.spec);
        let template = &mut expected["volumeClaimTemplates"][0];
        template["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
        template["spec"]["volumeAttributesClassName"] = self.class_name("gold").into();
        template["metadata"] = json!(new.spec)["volumeClaimTemplates"][0]["metadata"].take();
        assert_eq!(json!(new.spec), expected, "after write {writes}");
        let managers = new.managed_fields().iter().filter(|it| it.subresource.is_none());
        assert_eq!(managers.flat_map(|it| &it.manager).collect::<Vec<_>>(), ["csi-lab"]);
        for pod in [format!("{set}-0"), format!("{set}-1")] {
            self.until_owned(set, &pod).await;
            assert_eq!(self.asks(&format!("data-{pod}")).await, "2Gi gold", "after write {writes}");
        }
        assert_eq!(self.uids(set).await, before, "after write {writes}");
    }
}

#[tokio::test]
async fn killed_after_any_write_the_same_command_finishes_and_nothing_is_lost() {
    let world = World::start().await;
    world.classes(&["silver", "gold"]).await;
    futures::future::join_all((1..=WRITES).map(|writes| world.killed_after(writes))).await;
    let maps = Api::<ConfigMap>::namespaced(world.client(), world.namespace());
    assert_eq!(maps.list(&Default::default()).await.unwrap().items, []);
}

#[tokio::test]
async fn a_new_replica_gets_the_change_once_and_an_undo_too() {
    let world = World::start().await;
    world.classes(&["silver", "gold"]).await;
    world.stateful_set("db", &["data", "wal"], 2, json!({})).await;
    let line = "set @gold --size +20% sts/db --template data --yes";
    world
        .vac(&format!("{line} --limit 1 --update-template"))
        .await
        .exits(0)
        .says("keeps its templates");
    world
        .vac(line)
        .await
        .exits(0)
        .says("a new replica of StatefulSet ns/db will not get this change");
    world.vac("status").await.says("gets 1Gi of class silver, not 2Gi of class gold");

    let updated = world.vac(&format!("{line} --update-template -o json")).await.exits(0).json();
    assert_eq!(updated["statefulSets"][0]["updated"], true);
    assert_eq!(world.vac("status").await.err, "");
    world.scale("db", 3).await;
    assert_eq!(world.all_ask(&["data-db-2", "wal-db-2"]).await, ["2Gi gold", "1Gi silver"]);
    world.vac(&format!("{line} --dry-run")).await.exits(0).says("0 claims would be changed");

    let undo = world.vac("undo sts/db --update-template --exclude data-db-2").await.exits(0);
    undo.says("A size cannot be undone");
    world.scale("db", 4).await;
    assert_eq!(world.all_ask(&["data-db-0", "data-db-3"]).await, ["2Gi silver", "2Gi silver"]);
}

#[tokio::test]
async fn a_set_that_cannot_be_replaced_safely_is_refused_beforehand() {
    let world = World::setup().without_sidecar().await;
    world.classes(&["silver", "gold"]).await;
    world.claim("operator").await;
    let uid = world.get("operator").await.uid();
    let owner = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": "operator", "uid": uid});
    world
        .stateful_set("owned", &["data"], 1, json!({"metadata": {"ownerReferences": [owner]}}))
        .await;
    world.vac("set @gold sts/owned --update-template").await.exits(1).says("operator owns it");

    world.stateful_set("db", &["data"], 1, json!({})).await;
    let hard = json!({"count/statefulsets.apps": "0"});
    let metadata = json!({"name": "no-sets"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}});
    world.apply(quota).await;
    let trial = || world.vac("set @gold sts/db --update-template --dry-run");
    until("admission to refuse the new set", trial, |ran| ran.err.contains("exceeded quota")).await;
    world.vac("set @gold sts/db --update-template").await.exits(1).says("Nothing was changed");
    assert_eq!(world.all_ask(&["data-owned-0", "data-db-0"]).await, ["1Gi silver"; 2]);
}
