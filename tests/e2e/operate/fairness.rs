//! Who goes first when the workers are scarce. The simulation checks the lengths of the waits.

use crate::modify::stopped;
use crate::world::{Code, Fixtures, NewClaim, World, json};

const QUEUED: usize = 12;

/// One worker, and claims `q0`, `q1` and so on that are to be edited before the sidecar starts.
async fn with_queue(script: &str) -> (World, Vec<String>) {
    let world = World::setup().script(script).args(&["--workers=1"]).without_sidecar().await;
    world.class("a").await;
    let claims: Vec<_> = (0..QUEUED).map(|number| format!("q{number}")).collect();
    for claim in &claims {
        world.claim(claim).await;
    }
    (world, claims)
}

/// How many of the queued claims had been called when this volume got its last call.
fn served_before(world: &World, volume: &str) -> usize {
    let calls = world.plugin.calls();
    let last = calls.iter().rposition(|call| call.volume_id == volume).unwrap();
    calls[..last].iter().filter(|call| call.volume_id.starts_with('q')).count()
}

#[tokio::test]
async fn neither_a_retry_nor_another_namespace_waits_for_the_whole_queue() {
    let (world, claims) =
        with_queue("rules: [{volume: c, call: 1, code: Unavailable}, {delay: 300ms}]").await;
    let tenant = format!("{}-tenant", world.namespace());
    let tenant = Fixtures::create(&world.plane, &tenant, world.driver()).await.unwrap();
    tenant.bind(&NewClaim::named("theirs")).await.unwrap();
    world.claim("c").await;
    for claim in std::iter::once("c").chain(claims.iter().map(String::as_str)) {
        world.set_class(claim, "a").await;
    }
    tenant.set_class("theirs", Some(&world.class_name("a"))).await.unwrap();
    world.start_sidecar(&[]);
    world.until_calls(QUEUED + 3).await;
    assert!(served_before(&world, "c") < QUEUED / 2, "the retry");
    assert!(served_before(&world, "theirs") < QUEUED / 2, "the other namespace");
}

#[tokio::test]
async fn a_class_does_not_wait_for_sizes_that_hang() {
    let (world, claims) = with_queue("rules: [{method: expand, hang: true}]").await;
    world.start_sidecar(&["--timeout=1h"]);
    for claim in &claims {
        world.set_size(claim, "2Gi").await;
    }
    world.until_calls(1).await;
    world.set_class("q9", "a").await;
    world.until_state("q9", "Settled current=a").await;
}

#[tokio::test]
async fn a_claim_that_is_reset_after_unimplemented_starts_again() {
    let world = World::scripted("rules: [{call: 1, code: Unimplemented}]").await;
    world.class("a").await;
    world.claim("c").await;
    world.set_class("c", "a").await;
    world.until_state("c", &stopped("a", "-", Code::Unimplemented)).await;
    world.patch_status("c", json!({"modifyVolumeStatus": null, "conditions": null})).await;
    world.until_state("c", "Settled current=a").await;
}
