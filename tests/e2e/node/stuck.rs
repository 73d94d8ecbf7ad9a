//! Where the sidecar and the kubelet could each wait for the other, or go round in circles.

use csi_modifier::lab::objects::apply;
use csi_modifier::lab::summary::size_state;
use kube::ResourceExt;

use super::rig::*;
use super::size::{AWAITS_NODE, GROWN, rebind};

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_size_that_the_node_refuses_rests_and_is_counted() {
    let (rig, claim) = (Rig::start().await, "node-refuses");
    rig.mounted(claim, json!({})).await;
    rig.set_size(claim, "9Gi").await;
    let refused = "NodeResizeInfeasible allocated=9Gi capacity=1Gi";
    rig.until_claim(claim, |it| size_state(it).starts_with(refused)).await;
    let calls = rig.sizes_sent(claim, "Expand").await;
    // A new class on the claim itself would be a reason to try its size again.
    rig.claim("other", "1Gi", json!({})).await.unwrap();
    rig.barrier("other").await;

    let addresses = rig.sidecars().await.into_iter().flat_map(|pod| pod.status?.pod_ip);
    let scrape: String = addresses.map(|ip| format!("wget -qO- {ip}:8080/metrics;")).collect();
    let counts_it = |line: &str| {
        ["csi_modifier_unsettled_claims{", "\"expand\"", "Infeasible"]
            .iter()
            .all(|it| line.contains(it))
            && !line.ends_with(" 0")
    };
    let metrics = || async { rig.exec(claim, &scrape).await.unwrap_or_default() };
    until("the gauge", metrics, |metrics| metrics.lines().any(counts_it)).await;
    let state = size_state(&rig.get(claim).await);
    assert!(state.starts_with(refused) && state.ends_with("NodeResizeError"), "{state}");
    assert_eq!(rig.sizes_sent(claim, "Expand").await, calls);
    assert_eq!(rig.sizes_sent(claim, "NodeExpand").await, [9 * GIB]);
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_claim_that_waits_for_its_node_can_be_grown_again() {
    let rig = Rig::start().await;
    rig.unmounted("data").await;
    rig.set_size("data", "2Gi").await;
    rig.until_size("data", AWAITS_NODE).await;
    rig.set_size("data", "3Gi").await;
    rig.until_size("data", &AWAITS_NODE.replace("2Gi", "3Gi")).await;
    rig.run("second", "data").await.unwrap();
    rig.until_size("data", "Settled allocated=3Gi capacity=3Gi").await;
    rig.assert_sees("second", 3 * GIB).await;
    assert!(!rig.sizes_sent("data", "NodeExpand").await.contains(&(2 * GIB)));
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_pod_with_no_node_does_not_hold_up_a_driver_that_refuses_a_volume_in_use() {
    let rig = Rig::start().await;
    rig.mounted("offline", json!({})).await;
    rig.set_size("offline", "2Gi").await;
    rig.until_claim("offline", |it| size_state(it).contains("ControllerResizeError")).await;
    let mut waiting = rig.manifest("waiting", "offline").await.unwrap();
    waiting["spec"]["nodeSelector"] = json!({"no": "such-node"});
    apply(&rig.fixtures.client, waiting).await.unwrap();
    rig.delete("offline").await.unwrap();
    rig.until_size("offline", AWAITS_NODE).await;
    assert_eq!(rig.api().get("waiting").await.unwrap().spec.unwrap().node_name, None);
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_claim_shows_only_what_the_driver_gave_and_the_rest_is_asked_for_again() {
    let rig = Rig::start().await;
    rig.mounted("short", json!({})).await;
    rig.set_size("short", "2Gi").await;
    let first = rig.until_claim("short", |it| !size_state(it).contains("capacity=1Gi")).await;
    assert!(size_state(&first).contains("capacity=1536Mi"), "{}", size_state(&first));
    rig.assert_sees("short", 3 * GIB / 2).await;

    let asked = rig.sizes_sent("short", "Expand").await.len();
    let sent =
        until("another call", || rig.sizes_sent("short", "Expand"), |it| it.len() > asked).await;
    assert_eq!(sent.last(), Some(&(2 * GIB)));
    let last =
        rig.until_claim("short", |it| size_state(it).contains("ControllerResizeError")).await;
    assert!(size_state(&last).contains("capacity=1536Mi"), "{}", size_state(&last));
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_volume_that_was_rounded_up_shows_its_new_size_to_its_next_claim() {
    let rig = Rig::start().await;
    rig.mounted("old", json!({})).await;
    rig.set_size("old", "2G").await;
    rig.until_claim("old", |it| size_state(it).starts_with("Settled allocated=2G")).await;
    rig.assert_sees("old", 2 * GIB).await;
    let annotations = || async { rig.volume("old").await.annotations().clone() };
    let is_cleared = |all: &std::collections::BTreeMap<String, String>| {
        !all.contains_key("volume.alpha.kubernetes.io/pre-resize-capacity")
    };
    until("the old size to go from the PV", annotations, is_cleared).await;
    rig.delete("old").await.unwrap();
    rebind(&rig, "old", "new", "1Gi").await;
    assert_eq!(size_state(&rig.get("new").await), "Settled allocated=- capacity=2Gi");
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn without_recovery_a_claim_grows_with_or_without_a_leftover_allocated_size() {
    let rig = Rig::with(Setup::NoRecovery).await;
    rig.mounted("data", json!({})).await;
    rig.set_size("data", "1536Mi").await;
    rig.until_size("data", "Settled allocated=- capacity=1536Mi").await;

    let leftover = json!({"allocatedResources": {"storage": "1536Mi"}});
    rig.fixtures.patch_status("data", leftover).await.unwrap();
    rig.set_size("data", "2Gi").await;
    rig.until_size("data", GROWN).await;
    rig.assert_sees("data", 2 * GIB).await;
}
