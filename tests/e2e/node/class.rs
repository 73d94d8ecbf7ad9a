//! Changing the class of a volume that a pod is using.

use std::time::Duration;

use csi_modifier::lab::summary::class_state;

use super::rig::*;

/// Four mebibytes take at least three seconds at one a second, however fast the machine is.
async fn assert_is_slow(rig: &Rig) {
    assert!(rig.time_to_write("data", 4).await.unwrap() > Duration::from_millis(2500));
}

async fn from_none_to_one_to_another_and_past_an_invalid_one(mode: &str) {
    let rig = Rig::start().await;
    let gold = rig.class("gold", json!({"tier": "gold"})).await;
    let invalid = rig.class("invalid", json!({"tier": "diamond"})).await;
    let slow = rig.class("slow", json!({"write-speed": "1Mi"})).await;
    let silver = rig.class("silver", json!({"tier": "silver"})).await;
    rig.mounted("data", json!({"spec": {"volumeMode": mode}})).await;

    rig.change_class("data", &gold).await;
    rig.change_class("data", &slow).await;
    assert_is_slow(&rig).await;

    rig.fixtures.set_class("data", Some(&invalid)).await.unwrap();
    let refused = format!("Infeasible target={invalid} current={slow}");
    rig.until_claim("data", |claim| class_state(claim).starts_with(&refused)).await;
    rig.change_class("data", &silver).await;

    let mut calls = rig.calls("data").await;
    calls.retain(|call| call.starts_with("Modify"));
    calls.dedup();
    let sent = ["tier=gold", "write-speed=1Mi", "tier=diamond", "tier=silver"];
    assert_eq!(calls, sent.map(|parameter| format!("Modify {parameter}")));
    assert_eq!(rig.volume("data").await.spec.unwrap().volume_attributes_class_name, Some(silver));
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_mounted_file_system_goes_through_classes() {
    from_none_to_one_to_another_and_past_an_invalid_one("Filesystem").await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_block_device_goes_through_classes() {
    from_none_to_one_to_another_and_past_an_invalid_one("Block").await;
}

#[tokio::test]
#[ignore = "needs the node: cargo test --test e2e node:: -- --ignored --test-threads=8"]
async fn a_volume_that_is_created_with_a_class_gets_no_call_for_it() {
    let rig = Rig::start().await;
    let slow = rig.class("slow", json!({"write-speed": "1Mi"})).await;
    rig.mounted("data", json!({"spec": {"volumeAttributesClassName": slow}})).await;
    assert_eq!(class_state(&rig.get("data").await), format!("Settled current={slow}"));
    assert_is_slow(&rig).await;
    rig.change_class("data", &rig.class("gold", json!({"tier": "gold"})).await).await;
    let mut calls = rig.calls("data").await;
    calls.dedup();
    assert_eq!(calls, ["Create write-speed=1Mi 1073741824 bytes", "Modify tier=gold"]);
}
