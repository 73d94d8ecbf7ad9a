use super::tool::{REFUSE_BAD, condition};
use crate::world::{NO_RETRIES, World, json};

#[tokio::test]
async fn a_reset_releases_the_charge_and_spares_other_conditions() {
    let world = World::setup().without_sidecar().await;
    world.quota("b", 5).await;
    let conditions = ["ModifyingVolume", "ModifyVolumeError", "Resizing", "example.com/Other"]
        .map(|kind| condition(kind, "Any", ""));
    let status = json!({"is": "InProgress", "conditions": conditions});
    let seen =
        world.staged("data", ["a", "a", "b"], status).await.metadata.resource_version.unwrap();
    world.until_quota_used("b", 1).await;
    let before = world.patch("data", json!({"metadata": {"labels": {"changed": "yes"}}})).await;

    world.vac("reset data --yes").await.exits(1).says("then pass --force");
    world.vac("reset data --force").await.exits(1).says("no terminal to ask on; pass --yes");
    let stale = world.vac(&format!("reset data --force --yes --resource-version {seen}")).await;
    stale.exits(1).says("has changed meanwhile");
    assert_eq!(world.get("data").await, before);

    let done = world.vac("reset data --force --yes").await.exits(0);
    done.says("releases the charge for class b, in quota b").says("will not start again");
    let status = world.get("data").await.status.unwrap();
    let kinds: Vec<_> = status.conditions.unwrap().into_iter().map(|it| it.type_).collect();
    assert_eq!(kinds, ["Resizing", "example.com/Other"]);
    assert_eq!(status.modify_volume_status, None);
    world.until_quota_used("b", 0).await;
    world.vac("reset data").await.exits(0).says("Nothing to reset");
}

#[tokio::test]
async fn the_sidecar_starts_again_when_the_spec_still_asks() {
    let world = World::setup().script(REFUSE_BAD).args(&NO_RETRIES).start().await;
    world.class("bad").await;
    world.claim("data").await;
    world.refuse("data").await;
    world.script("rules: []");

    let answer =
        world.vac("reset data -y -o json").await.exits(0).says("releases no charge").json();
    let told = ["reset", "releases", "startsAgain"].map(|field| answer[field].clone());
    assert_eq!(told, [json!(true), json!(null), json!(true)]);
    world.until_state("data", "Settled current=bad").await;
}
