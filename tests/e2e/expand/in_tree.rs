//! Volumes of in-tree plugins. Each successor's name can serve only one test on a control plane.

use super::*;
use crate::world::Grants;

const WRITER: &str = "mount xfs SINGLE_NODE_WRITER";

async fn successor(driver: &str) -> World {
    World::setup().driver(driver).grants(Grants::default().with_secrets()).start().await
}

/// A claim whose PV has this patch in place of a CSI source.
fn in_tree(name: &str, mut volume: Value) -> NewClaim {
    volume["spec"]["csi"] = Value::Null;
    NewClaim::named(name).volume(volume)
}

/// As kube-controller-manager does once it has seen the new size.
async fn name_resizer(world: &World, claim: &str, driver: &str) {
    let annotations = json!({"volume.kubernetes.io/storage-resizer": driver});
    world.patch(claim, json!({"metadata": {"annotations": annotations}})).await;
}

/// Grows the claim `data` on such a volume, and checks the only call.
async fn grow(world: &World, volume: Value, id: &str, capability: &str) -> Call {
    ask_with(world, in_tree("data", volume)).await;
    name_resizer(world, "data", world.driver()).await;
    world.until_size_state("data", GROWN).await;
    assert_eq!(volume_size(world, "data").await, "2Gi");
    let [call] = expand_calls(world, id).try_into().expect("one call with that volume id");
    assert_eq!(call.capability.as_deref(), Some(capability));
    call
}

#[tokio::test]
async fn aws_whose_id_may_be_untranslatable() {
    let world = successor("ebs.csi.aws.com").await;
    let disk = |id| json!({"spec": {"awsElasticBlockStore": {"volumeID": id, "fsType": "xfs"}}});
    let call = grow(&world, disk("aws://eu-west-1a/vol-1"), "vol-1", WRITER).await;
    assert!(call.secrets.is_empty());

    ask_with(&world, in_tree("odd", disk("aws://eu-west-1a/disk-1"))).await;
    name_resizer(&world, "odd", world.driver()).await;
    until_error(&world, "odd", "InvalidVolumeSource").await;
    assert_eq!(world.plugin.calls().len(), 1);
}

#[tokio::test]
async fn gce() {
    let volume = json!({
        "metadata": {"labels": {"topology.kubernetes.io/zone": "us-east1-b__us-east1-c"}},
        "spec": {
            "gcePersistentDisk": {"pdName": "disk", "fsType": "xfs"},
            "accessModes": ["ReadWriteOnce", "ReadOnlyMany"],
        },
    });
    let id = "projects/UNSPECIFIED/regions/us-east1/disks/disk";
    grow(&successor("pd.csi.storage.gke.io").await, volume, id, WRITER).await;
}

#[tokio::test]
async fn azure_disk() {
    let id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/disk";
    let disk = json!({"diskName": "disk", "diskURI": id, "kind": "Managed", "fsType": "xfs"});
    let world = successor("disk.csi.azure.com").await;
    grow(&world, json!({"spec": {"azureDisk": disk}}), id, WRITER).await;
}

#[tokio::test]
async fn azure_file() {
    let world = successor("file.csi.azure.com").await;
    let secret = "azure-storage-account-shop-secret";
    let share = json!({"shareName": "share", "secretName": secret, "secretNamespace": "keys"});
    let volume = json!({
        "metadata": {"annotations": {"kubernetes.io/azure-file-resource-group": "group"}},
        "spec": {"azureFile": share, "accessModes": ["ReadWriteMany"]},
    });
    let id = format!("group#shop#share#{}#keys", world.fixtures.volume_name("data"));
    let call = grow(&world, volume, &id, "mount MULTI_NODE_MULTI_WRITER").await;
    assert!(call.secrets.is_empty());
}

#[tokio::test]
async fn cinder_which_waits_for_the_annotation_and_counts_as_migrated() {
    let world = successor("cinder.csi.openstack.org").await;
    let disk = |id| json!({"spec": {"cinder": {"volumeID": id, "fsType": "xfs"}}});
    ask_with(&world, in_tree("early", disk("id-2"))).await;
    ask_with(&world, in_tree("foreign", disk("id-3"))).await;
    name_resizer(&world, "foreign", "other.csi.example.com").await;
    barrier(&world).await;
    grow(&world, disk("id-1"), "id-1", WRITER).await;
    for claim in ["early", "foreign"] {
        assert_eq!(world.size_state(claim).await, UNTOUCHED);
    }

    name_resizer(&world, "early", world.driver()).await;
    world.until_size_state("early", GROWN).await;
    for (label, calls) in [("migrated=\"true\"", 2.0), ("migrated=\"false\"", 1.0)] {
        let labels = ["ControllerExpandVolume", label];
        world.sidecar().until_metric("csi_sidecar_operations_seconds_count", &labels, calls).await;
    }
}

#[tokio::test]
async fn vsphere_whose_claim_cannot_have_a_class() {
    let world = successor("csi.vsphere.vmware.com").await;
    let disk = |path| json!({"spec": {"vsphereVolume": {"volumePath": path, "fsType": "xfs"}}});
    let path = "[store] volumes/disk.vmdk";
    grow(&world, disk(path), path, WRITER).await;

    world.class("a").await;
    world.bind(in_tree("classy", disk("[store] other.vmdk"))).await;
    world.set_class("classy", "a").await;
    let pending = "Pending target=- current=- ModifyVolumeError:VolumeNotCSI";
    world.until_state("classy", pending).await;
    assert_eq!(world.plugin.calls().len(), 1);
}

#[tokio::test]
async fn portworx_with_its_secret() {
    let world = successor("pxd.portworx.com").await;
    create_secret(&world).await;
    let annotations = json!({
        "openstorage.io/auth-secret-namespace": world.namespace(),
        "openstorage.io/auth-secret-name": "key",
    });
    let volume = json!({
        "metadata": {"annotations": annotations},
        "spec": {"portworxVolume": {"volumeID": "px-1", "fsType": "xfs"}},
    });
    let call = grow(&world, volume, "px-1", WRITER).await;
    assert_eq!(json!(call.secrets), json!({"token": "hunter2"}));
}
