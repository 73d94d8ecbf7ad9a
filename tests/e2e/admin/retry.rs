use crate::world::{NO_RETRIES, World, json, until};

#[tokio::test]
async fn each_retry_brings_one_call_and_never_lifts_a_pin() {
    let script = "rules: [{call: 1-3, code: Aborted}]";
    let world = World::setup().script(script).args(&NO_RETRIES).start().await;
    world.classes(&["a", "b"]).await;
    world.claim("data").await;
    world.set_class("data", "a").await;
    let pinned =
        "InProgress target=a current=- ModifyingVolume:AwaitingOutcome ModifyVolumeError:Aborted";
    world.until_state("data", pinned).await;
    world.set_class("data", "b").await;

    for calls in 2..=3 {
        let ran = world.vac("retry data -o json").await.exits(0);
        let value = ran.says("class a will be sent again, not class b").json()["retry"].take();
        let honoured = || async {
            json!(world.get("data").await.metadata.annotations)["csi-modifier/retry-honoured"]
                .take()
        };
        until("the acknowledgement", honoured, |honoured| *honoured == value).await;
        world.until_calls(calls).await;
        assert_eq!(world.classes_sent("data"), vec!["a"; calls]);
    }
    world.vac("retry data").await.exits(0);
    world.until_state("data", "Settled current=b").await;
    assert_eq!(world.classes_sent("data"), ["a", "a", "a", "a", "b"]);
}

#[tokio::test]
async fn with_nothing_to_retry_nothing_is_written() {
    let world = World::setup().without_sidecar().await;
    let calm = world.claim_at("calm", "a").await;
    let left = world.staged("left", ["-", "-", "b"], json!({"is": "Infeasible"})).await;
    world.vac("retry calm").await.exits(0).says("Nothing to retry for claim calm: it is settled");
    world.vac("retry left").await.exits(0).says("its request was withdrawn");
    assert_eq!([world.get("calm").await, world.get("left").await], [calm, left]);

    world.set_size("calm", "2Gi").await;
    world.vac("retry calm").await.says("Asked the sidecar");
    world.vac("retry calm").await.says("an earlier retry has not been acknowledged");
}
