//! With `RecoverVolumeExpansionFailure=false`.

use super::*;
use crate::world::Code;

const RESIZING: &str = "Settled allocated=- capacity=1Gi Resizing";
const WITH_THE_NODE: &str = "Settled allocated=- capacity=1Gi FileSystemResizePending";

async fn start(script: &str) -> World {
    let gate = "--feature-gates=RecoverVolumeExpansionFailure=false";
    World::setup().script(script).args(&[gate, NO_TIMEOUT]).start().await
}

#[tokio::test]
async fn a_failure_leaves_only_an_event_and_the_request_is_always_sent() {
    let world = start("rules: [{call: 1, code: Unavailable}, {call: 2, hang: true}]").await;
    ask(&world, "data", "2Gi").await;
    until_sent(&world, "data", 2).await;
    assert_eq!(world.size_state("data").await, RESIZING);
    world.until_event("data", "VolumeResizeFailed").await;

    world.set_size("data", "3Gi").await;
    world.plugin.release("data", Code::Unavailable);
    let claim = world.until_size_state("data", "Settled allocated=- capacity=3Gi").await;
    assert_eq!(annotation(&claim, NODE_NOT_REQUIRED), None);
    assert_eq!(volume_size(&world, "data").await, "3Gi");
}

#[tokio::test]
async fn a_claim_with_the_node_waits_unless_it_asks_for_more() {
    let world = start("node-expansion-required: true").await;
    ask(&world, "data", "2Gi").await;
    let handed_over = world.until_size_state("data", WITH_THE_NODE).await;
    world.restart_sidecar();
    barrier(&world).await;
    assert_eq!(world.get("data").await, handed_over);

    world.set_size("data", "3Gi").await;
    assert_eq!(until_sent(&world, "data", 2).await, [2 * GI, 3 * GI]);
    world.until_size_state("data", WITH_THE_NODE).await;
    assert_eq!(volume_size(&world, "data").await, "3Gi");
    assert_eq!(pre_resize_capacity(&world, "data").await.unwrap(), "1Gi");

    kubelet_finishes(&world, "data", "3Gi").await;
    until("the annotation to go", || pre_resize_capacity(&world, "data"), Option::is_none).await;
}
