//! API servers that serve classes in another version, or not at all.

use super::*;
use crate::modify::with_claim;

#[tokio::test]
async fn it_works_with_what_the_api_server_serves_and_follows_a_change_of_that() {
    let world = with_claim(World::setup().private_plane(), None).await;
    let sidecar = world.sidecar();
    sidecar.until_logged("VolumeAttributesClasses").await;

    let only_beta = "--runtime-config=storage.k8s.io/v1beta1=true,storage.k8s.io/v1/volumeattributesclasses=false";
    world.plane.restart_api_server_with(&[only_beta]).await.unwrap();
    sidecar.until_logged("version=\"v1beta1\"").await;
    let parameters = crate::world::json!({"tier": "beta"});
    let mut class = world.fixtures.class_manifest(&world.class_name("beta"), parameters);
    class["apiVersion"] = "storage.k8s.io/v1beta1".into();
    csi_modifier::lab::objects::apply(&world.client(), class).await.unwrap();
    world.set_class("c", "beta").await;
    world.until_state("c", "Settled current=beta").await;

    let neither = "--runtime-config=storage.k8s.io/v1beta1=false,storage.k8s.io/v1/volumeattributesclasses=false";
    world.plane.restart_api_server_with(&[neither]).await.unwrap();
    let says_so = "serves no VolumeAttributesClass";
    sidecar.until_get("/readyz", |status, text| status == 200 && text.contains(says_so)).await;
    sidecar.until_logged(says_so).await;
    world.set_size("c", "2Gi").await;
    world.until_size_state("c", "Settled allocated=2Gi capacity=2Gi").await;
}
