//! Expansions that succeed.

use csi_modifier::lab::objects::apply;
use csi_modifier::lab::summary::{class_state, size_state};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::api::Patch;
use kube::{Api, ResourceExt};

use super::rig::*;

pub const GROWN: &str = "Settled allocated=2Gi capacity=2Gi";
pub const AWAITS_NODE: &str =
    "NodeResizePending allocated=2Gi capacity=1Gi Resizing FileSystemResizePending";

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_file_system_grows_under_its_pod_while_its_class_changes() {
    let rig = Rig::start().await;
    let gold = rig.class("gold", json!({"tier": "gold"})).await;
    rig.mounted("data", json!({})).await;
    rig.exec("data", "echo kept > /data/file").await.unwrap();
    rig.fixtures.set_class_and_size("data", &gold, "2Gi").await.unwrap();
    rig.until_size("data", GROWN).await;
    rig.until_claim("data", |claim| class_state(claim) == format!("Settled current={gold}")).await;
    rig.assert_sees("data", 2 * GIB).await;
    assert_eq!(rig.exec("data", "cat /data/file").await.unwrap(), "kept");
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_block_device_grows_under_its_pod() {
    let rig = Rig::start().await;
    rig.mounted("data", json!({"spec": {"volumeMode": "Block"}})).await;
    rig.set_size("data", "2Gi").await;
    rig.until_size("data", GROWN).await;
    assert_eq!(rig.size_seen("data").await.unwrap(), 2 * GIB);
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_driver_that_refuses_a_volume_in_use_grows_it_between_two_pods() {
    let rig = Rig::start().await;
    rig.mounted("offline", json!({})).await;
    rig.set_size("offline", "2Gi").await;
    rig.until_claim("offline", |it| size_state(it).contains("ControllerResizeError")).await;
    rig.delete("offline").await.unwrap();
    rig.until_size("offline", AWAITS_NODE).await;
    rig.run("second", "offline").await.unwrap();
    rig.until_size("offline", GROWN).await;
    rig.assert_sees("second", 2 * GIB).await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_driver_that_needs_no_node_finishes_without_the_kubelet() {
    let rig = Rig::start().await;
    rig.mounted("controller-only", json!({})).await;
    rig.set_size("controller-only", "2Gi").await;
    let grown = rig.until_size("controller-only", GROWN).await;
    let writers: Vec<_> = grown.managed_fields().iter().flat_map(|it| it.manager.clone()).collect();
    assert!(!writers.contains(&"kubelet".into()), "{writers:?}");
    assert_eq!(rig.sizes_sent("controller-only", "NodeExpand").await, [0; 0]);
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn an_error_on_the_node_goes_when_the_kubelet_s_retry_succeeds() {
    let rig = Rig::start().await;
    rig.mounted("node-fails", json!({})).await;
    rig.set_size("node-fails", "2Gi").await;
    rig.until_size("node-fails", GROWN).await;
    assert_eq!(rig.sizes_sent("node-fails", "NodeExpand").await[..3], [2 * GIB; 3]);
    rig.assert_sees("node-fails", 2 * GIB).await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn both_steps_get_their_secrets_and_the_quota_is_charged() {
    let rig = Rig::start().await;
    let (client, namespace) = (&rig.fixtures.client, &rig.fixtures.namespace);
    let metadata = json!({"name": "storage", "namespace": namespace});
    let mut class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": format!("{namespace}-secret")},
        "provisioner": rig.driver.name,
        "allowVolumeExpansion": true,
    });
    for call in ["controller-expand", "node-expand"] {
        for (part, value) in metadata.as_object().unwrap() {
            class["parameters"][format!("csi.storage.k8s.io/{call}-secret-{part}")] = value.clone();
        }
    }
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "hunter2"}});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"requests.storage": "2Gi"}}});
    for object in [class, secret, quota] {
        apply(client, object).await.unwrap();
    }
    rig.mounted("data", json!({"spec": {"storageClassName": format!("{namespace}-secret")}})).await;
    rig.set_size("data", "2Gi").await;
    rig.until_size("data", GROWN).await;

    let calls = rig.calls("data").await;
    for method in ["Expand", "NodeExpand"] {
        assert!(
            calls.contains(&format!("{method} 2147483648 bytes (secrets: password)")),
            "{calls:?}"
        );
    }
    let quotas = Api::<ResourceQuota>::namespaced(client.clone(), namespace);
    let used = || async { json!(quotas.get("storage").await.unwrap().status)["used"].take() };
    until("the quota's usage", used, |used| used["requests.storage"] == "2Gi").await;
    let refusal = rig.fixtures.set_size("data", "3Gi").await.unwrap_err();
    assert!(refusal.to_string().contains("exceeded quota"), "{refusal}");
}

/// Deletes the claim `old`, and binds its PV to a new claim of `size`.
pub async fn rebind(rig: &Rig, old: &str, new: &str, size: &str) {
    let (volumes, name) = (rig.fixtures.volumes(), rig.volume(old).await.name_any());
    let patch = async |spec| {
        volumes
            .patch(&name, &Default::default(), &Patch::Merge(json!({"spec": spec})))
            .await
            .unwrap()
    };
    patch(json!({"persistentVolumeReclaimPolicy": "Retain"})).await;
    rig.fixtures.claims().delete(old, &Default::default()).await.unwrap();
    let phase = || async { json!(volumes.get(&name).await.unwrap().status)["phase"].take() };
    until("the PV's release", phase, |phase| phase == "Released").await;
    patch(json!({"claimRef": null})).await;
    rig.claim(new, size, json!({"spec": {"volumeName": name}})).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_volume_that_gets_a_new_claim_midway_still_grows_on_its_node() {
    let rig = Rig::start().await;
    rig.unmounted("old").await;
    rig.set_size("old", "2Gi").await;
    rig.until_size("old", AWAITS_NODE).await;
    rebind(&rig, "old", "new", "2Gi").await;
    assert!(size_state(&rig.get("new").await).contains("capacity=1Gi"));
    rig.run("second", "new").await.unwrap();
    rig.until_claim("new", |claim| size_state(claim).ends_with("capacity=2Gi")).await;
    rig.assert_sees("second", 2 * GIB).await;
}
