//! When a failed call is repeated, and when it is not.

use std::time::Duration;

use super::*;
use crate::world::{NewClaim, json, until};

#[tokio::test]
async fn a_repeated_failure_backs_off_writes_nothing_and_raises_a_count() {
    let world =
        with_claim(World::setup().script("rules: [{volume: c, code: Internal}]"), None).await;
    world.set_class("c", "a").await;
    let calls = world.until_calls_for("c", 5).await;
    for (pair, at_least) in calls.windows(2).zip([49, 99, 199, 399]) {
        assert!(pair[1].arrived - pair[0].arrived >= Duration::from_millis(at_least));
    }
    assert_eq!(world.writes_to_claim("c"), [200, 200]);
    let events = until(
        "repeats to be counted",
        || world.events("c"),
        |all| all.iter().filter(|event| event.count >= Some(4)).count() == 2,
    );
    assert_eq!(events.await.len(), 2);
}

#[tokio::test]
async fn an_unrelated_edit_does_not_end_a_wait_but_the_retry_annotation_does_once() {
    for code in [Code::Internal, Code::Unavailable, Code::InvalidArgument, Code::Unimplemented] {
        let script = format!("rules: [{{volume: c, code: {code}}}]");
        let world = with_claim(World::setup().script(&script).args(&NO_RETRIES), None).await;
        world.set_class("c", "a").await;
        world.until_event("c", "VolumeModifyFailed").await;
        world.patch("c", json!({"metadata": {"labels": {"touched": "yes"}}})).await;
        world.barrier().await;
        assert_eq!(world.classes_sent("c"), ["a"], "{code}");

        world.patch("c", json!({"metadata": {"annotations": {"csi-modifier/retry": "1"}}})).await;
        world.until_calls_for("c", 2).await;
        world.patch("c", json!({"metadata": {"labels": {"touched": "again"}}})).await;
        world.barrier().await;
        assert_eq!(world.classes_sent("c"), ["a", "a"], "{code}");
        assert_eq!(
            world.get("c").await.metadata.annotations.unwrap()["csi-modifier/retry-honoured"],
            "1"
        );
    }
}

#[tokio::test]
async fn an_infeasible_claim_is_stored_in_progress_before_its_slow_retry() {
    let world = with_claim(World::setup().script(HANG), None).await;
    world.set_class("c", "a").await;
    answer(&world, 1, "a", Code::InvalidArgument).await;
    let calls = world.until_calls_for("c", 2).await;
    assert!(calls[1].arrived - calls[0].answer.as_ref().unwrap().at >= Duration::from_millis(999));
    assert_eq!(world.state("c").await, stopped("a", "-", Code::InvalidArgument));
}

#[tokio::test]
async fn after_a_restart_an_infeasible_claim_is_due_by_its_stored_failure() {
    let world = World::setup().args(&NO_RETRIES).without_sidecar().await;
    world.class("a").await;
    let now = k8s_openapi::jiff::Timestamp::now();
    for (name, minutes_ago) in [("recent", 50), ("overdue", 70)] {
        let at = now - Duration::from_secs(60 * minutes_ago);
        let error = json!({"type": "ModifyVolumeError", "status": "True", "reason": "InvalidArgument", "lastProbeTime": at.to_string()});
        let status = json!({"status": "Infeasible", "targetVolumeAttributesClassName": world.class_name("a")});
        let spec = json!({"volumeAttributesClassName": world.class_name("a")});
        world.bind(NewClaim::named(name).claim(json!({"spec": spec, "status": {"modifyVolumeStatus": status, "conditions": [error]}}))).await;
    }
    world.start_sidecar(&[]);
    world.until_state("overdue", "Settled current=a").await;

    world.clear_class("recent").await;
    world.until_state("recent", &withdrawn("a")).await;
    world.set_class("recent", "a").await;
    world.until_state("recent", &infeasible("a", "-")).await;
    world.barrier().await;
    assert!(world.classes_sent("recent").is_empty());
}

#[tokio::test]
async fn unimplemented_is_repeated_only_on_a_new_connection() {
    let world = with_claim(
        World::setup().script(
            "rules: [{volume: c, call: 1, code: Unimplemented}, {volume: d, code: Internal}]",
        ),
        None,
    )
    .await;
    world.set_class("c", "a").await;
    world.until_state("c", &stopped("a", "-", Code::Unimplemented)).await;
    // Another claim's retries are the clock.
    world.claim("d").await;
    world.set_class("d", "a").await;
    world.until_calls_for("d", 4).await;
    assert_eq!(world.classes_sent("c"), ["a"]);

    world.plugin.stop().await;
    world.plugin.restart().await.unwrap();
    world.until_state("c", "Settled current=a").await;
}
