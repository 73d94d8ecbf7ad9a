//! Calls that fail, never end, or bring a reply that is too small.

use csi_modifier::lab::summary;

use super::*;
use crate::world::Code;

const REFUSED: &str =
    "ControllerResizeInfeasible allocated=9Gi capacity=1Gi Resizing ControllerResizeError";

async fn without_retries(script: &str) -> World {
    World::setup().script(script).args(&NO_RETRIES).start().await
}

#[tokio::test]
async fn an_infeasible_size_is_mended_by_asking_for_less() {
    let world = without_retries("").await;
    for code in ["InvalidArgument", "OutOfRange", "NotFound"] {
        world.script(&format!("rules: [{{call: 1, code: {code}, message: no such size}}]"));
        let name = &code.to_lowercase();
        ask(&world, name, "9Gi").await;
        let claim = world.until_size_state(name, REFUSED).await;
        assert_eq!(reason(&claim, "ControllerResizeError").unwrap(), code);
        assert_eq!(message(&claim, "ControllerResizeError").unwrap(), "no such size");
        assert_eq!(world.until_event(name, "VolumeResizeFailed").await.type_.unwrap(), "Warning");

        world.set_size(name, "2Gi").await;
        world.until_size_state(name, GROWN).await;
        assert_eq!(sizes_sent(&world, name), [9 * GI, 2 * GI]);
    }
}

#[tokio::test]
async fn a_restart_does_not_hurry_an_infeasible_size() {
    let world = without_retries("rules: [{volume: data, code: OutOfRange}]").await;
    ask(&world, "data", "9Gi").await;
    let refused = world.until_size_state("data", REFUSED).await;
    world.restart_sidecar();
    barrier(&world).await;
    assert_eq!(world.get("data").await, refused);
    assert_eq!(sizes_sent(&world, "data"), [9 * GI]);
}

#[tokio::test]
async fn a_stopped_call_can_be_redirected_and_one_that_may_be_running_cannot() {
    let world = without_retries(
        "rules:
          - {volume: stopped, call: 1, code: Internal}
          - {volume: running, call: 1, code: Unavailable}",
    )
    .await;
    for (name, code) in [("running", "Unavailable"), ("stopped", "Internal")] {
        ask(&world, name, "2Gi").await;
        until_error(&world, name, code).await;
        assert_eq!(world.size_state(name).await, FAILED);
        world.set_size(name, "3Gi").await;
    }
    world.until_size_state("stopped", "Settled allocated=3Gi capacity=3Gi").await;
    assert_eq!(sizes_sent(&world, "stopped"), [2 * GI, 3 * GI]);
    assert_eq!(world.size_state("running").await, FAILED);
    assert_eq!(sizes_sent(&world, "running"), [2 * GI]);
}

#[tokio::test]
async fn a_size_stays_pinned_across_a_kill() {
    let world = hanging("rules: [{call: 1-2, hang: true}]").await;
    ask(&world, "data", "9Gi").await;
    until_sent(&world, "data", 1).await;
    redirect_while_dead(&world).await;
    assert_eq!(until_sent(&world, "data", 2).await, [9 * GI; 2]);

    world.plugin.release("data", Code::Internal);
    world.until_size_state("data", GROWN).await;
    assert_eq!(sizes_sent(&world, "data"), [9 * GI, 9 * GI, 2 * GI]);
}

#[tokio::test]
async fn the_repeat_of_an_infeasible_size_is_pinned_too() {
    let script = "rules: [{call: 1, code: OutOfRange}, {call: 2-3, hang: true}]";
    let world = hanging(script).await;
    ask(&world, "data", "9Gi").await;
    until_sent(&world, "data", 2).await;
    assert_eq!(world.size_state("data").await, REFUSED);
    assert_eq!(reason(&world.get("data").await, "Resizing").unwrap(), "AwaitingOutcome");
    redirect_while_dead(&world).await;
    assert_eq!(until_sent(&world, "data", 3).await, [9 * GI; 3]);

    world.plugin.release("data", Code::OutOfRange);
    world.until_size_state("data", GROWN).await;
    assert_eq!(sizes_sent(&world, "data"), [9 * GI, 9 * GI, 9 * GI, 2 * GI]);
}

async fn redirect_while_dead(world: &World) {
    world.sidecar().kill();
    world.set_size("data", "2Gi").await;
    world.start_sidecar(&[]);
}

#[tokio::test]
async fn a_reply_that_is_too_small_is_reported_and_retried() {
    let world = hanging("").await;
    for (name, reply) in [
        ("zero", "capacity: 0"),
        ("short", "capacity: 1536Mi"),
        ("zero-for-node", "capacity: 0, node-expansion-required: true"),
        ("same-for-node", "capacity: 1Gi, node-expansion-required: true"),
    ] {
        world.script(&format!("rules: [{{call: 1, {reply}}}, {{hang: true}}]"));
        ask(&world, name, "2Gi").await;
        until_error(&world, name, "CapacityTooSmall").await;
        assert_eq!(until_sent(&world, name, 2).await, [2 * GI; 2]);
        assert_eq!(world.size_state(name).await, FAILED);
        assert_eq!(volume_size(&world, name).await, "1Gi");

        world.plugin.release(name, Code::OK);
        world.until_size_state(name, GROWN).await;
    }
}

#[tokio::test]
async fn a_short_reply_that_the_node_can_use_is_handed_over_with_a_warning() {
    let script = "rules: [{capacity: 1536Mi, node-expansion-required: true}]";
    let world = without_retries(script).await;
    ask(&world, "data", "2Gi").await;
    let handed_over = HANDED_OVER.replace("2Gi", "1536Mi") + " ControllerResizeError";
    world.until("data", |claim| summary::size_state(claim).starts_with(&handed_over)).await;
    assert_eq!(volume_size(&world, "data").await, "1536Mi");
    let warning = world.until_event("data", "VolumeResizeFailed").await.message.unwrap();
    assert!(warning.contains("1536Mi"), "{warning}");
}

#[tokio::test]
async fn a_size_that_csi_cannot_carry_is_reported_until_it_is_taken_back() {
    let world = World::start().await;
    ask(&world, "data", "10E").await;
    until_error(&world, "data", "SizeTooLarge").await;
    world.until_event("data", "VolumeResizeFailed").await;

    world.set_size("data", "2Gi").await;
    world.until_size_state("data", GROWN).await;
    assert_eq!(sizes_sent(&world, "data"), [2 * GI]);
}
