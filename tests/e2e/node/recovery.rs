//! Asking for less after an expansion has failed.

use csi_modifier::lab::summary::size_state;

use super::rig::*;
use super::size::GROWN;

/// Asks for 9Gi, waits for `state` with `error`, and then gets 2Gi.
async fn recovers(rig: Rig, claim: &str, state: &str, error: &str) {
    rig.mounted(claim, json!({})).await;
    rig.set_size(claim, "9Gi").await;
    let failed = format!("{state} allocated=9Gi capacity=1Gi");
    rig.until_claim(claim, |it| {
        size_state(it).starts_with(&failed) && size_state(it).contains(error)
    })
    .await;
    rig.set_size(claim, "2Gi").await;
    rig.until_size(claim, GROWN).await;
    rig.assert_sees(claim, 2 * GIB).await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn after_the_controller_refuses_a_size() {
    let rig = Rig::start().await;
    recovers(rig, "infeasible", "ControllerResizeInfeasible", "ControllerResizeError").await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn after_a_final_error_of_the_controller() {
    let rig = Rig::start().await;
    recovers(rig, "final", "ControllerResizeInProgress", "ControllerResizeError").await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn after_a_driver_with_only_a_node_step_refuses_a_size() {
    let rig = Rig::with(Setup::NodeOnly).await;
    recovers(rig, "node-refuses", "NodeResizeInfeasible", "NodeResizeError").await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn not_after_the_controller_has_grown_the_volume() {
    let (rig, claim) = (Rig::start().await, "node-refuses");
    rig.mounted(claim, json!({})).await;
    rig.set_size(claim, "9Gi").await;
    rig.until_claim(claim, |it| size_state(it).starts_with("NodeResizeInfeasible")).await;
    rig.set_size(claim, "2Gi").await;
    rig.barrier(claim).await;
    let state = size_state(&rig.get(claim).await);
    assert!(state.contains(" allocated=9Gi capacity=1Gi "), "{state}");
    assert!(!rig.sizes_sent(claim, "Expand").await.contains(&(2 * GIB)));
    rig.assert_sees(claim, GIB).await;
}
