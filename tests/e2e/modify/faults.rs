//! Processes that die and connections that break.

use super::*;
use crate::world::{json, until};

#[tokio::test]
async fn a_sidecar_killed_mid_call_leaves_a_pin_that_its_successor_keeps() {
    let world = with_claim(World::setup().script(HANG).args(&NO_RETRIES), None).await;
    world.set_class("c", "a").await;
    world.until_calls_for("c", 1).await;
    world.sidecar().kill();
    world.set_class("c", "b").await;
    world.start_sidecar(&[]);
    answer(&world, 2, "a", Code::OK).await;
    answer(&world, 3, "b", Code::OK).await;
    world.until_state("c", "Settled current=b").await;
}

#[tokio::test]
async fn a_first_call_after_a_restart_follows_a_write_that_changes_the_version() {
    let world = with_claim(World::setup().script(HANG).args(&NO_RETRIES), None).await;
    world.set_class("c", "a").await;
    for call in 1..=3 {
        world.until_calls_for("c", call).await;
        assert_eq!(world.writes_to_claim("c").iter().filter(|&&code| code == 200).count(), call);
        let version = world.get("c").await.metadata.resource_version;
        world.restart_sidecar();
        world.until_calls_for("c", call + 1).await;
        assert_ne!(world.get("c").await.metadata.resource_version, version);
    }
}

#[tokio::test]
async fn a_plugin_killed_mid_call_leaves_the_claim_pinned() {
    let world = with_claim(World::setup().script(HANG).args(&NO_RETRIES), None).await;
    world.set_class("c", "a").await;
    world.until_calls_for("c", 1).await;
    world.plugin.stop().await;
    world.until_state("c", &pinned("a", "-", Code::Unavailable)).await;
    world.set_class("c", "b").await;
    world.plugin.restart().await.unwrap();
    answer(&world, 2, "a", Code::Internal).await;
    answer(&world, 3, "b", Code::OK).await;
    world.until_state("c", "Settled current=b").await;
}

#[tokio::test]
async fn an_answer_is_kept_while_the_api_server_is_cut_off() {
    let world = with_claim(World::setup().script(HANG).proxied(), None).await;
    world.claim("d").await;
    world.set_class("c", "a").await;
    world.until_calls_for("c", 1).await;
    world.proxy().cut();
    answer(&world, 1, "a", Code::OK).await;
    world.set_class("d", "b").await;
    world.sidecar().until_logged("and will try again").await;

    world.proxy().restore();
    world.until_state("c", "Settled current=a").await;
    world.until_state("d", "Settled current=b").await;
    assert_eq!(world.classes_sent("c"), ["a"]);
}

#[tokio::test]
async fn an_expired_watch_is_mended_by_a_list_that_also_finds_what_vanished() {
    let world = with_claim(World::setup().private_plane().proxied(), None).await;
    world.claim("vanishes").await;
    world.set_class("vanishes", "missing").await;
    let sidecar = world.sidecar();
    sidecar.until_metric("csi_modifier_unsettled_claims", &[], 1.0).await;

    world.proxy().cut();
    world.delete("vanishes").await;
    world.class("late").await;
    world.set_class("c", "late").await;
    world.patch("c", json!({"metadata": {"labels": {"touched": "yes"}}})).await;
    // A new API server has no history from before its start.
    world.plane.restart_api_server().await.unwrap();
    world.proxy().restore();

    world.until_state("c", "Settled current=late").await;
    sidecar.until_metric("csi_modifier_unsettled_claims", &[], 0.0).await;
    let expired =
        |log: &String| log.contains("expired; listing again resource=persistentvolumeclaims");
    until("the relist to be logged", || async { sidecar.log() }, expired).await;
}
