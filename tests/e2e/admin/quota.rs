use crate::world::{World, json, until};

#[tokio::test]
async fn usage_is_shown_with_the_claims_that_only_a_target_charges() {
    let world = World::setup().without_sidecar().await;
    world.vac("quota").await.exits(0).says("no quota is scoped by class");
    world.claim_at("has", "b").await;
    world.staged("asks", ["b", "a", "b"], json!({"is": "Infeasible"})).await;
    world.staged("left", ["a", "a", "b"], json!({"is": "Infeasible"})).await;
    let hard = json!({"persistentvolumeclaims": "3", "requests.storage": "10Gi"});
    world.scoped_quota("fast", "In", &["b"], hard).await;
    world.scoped_quota("any", "Exists", &[], json!({"count/persistentvolumeclaims": "2k"})).await;
    let shown = || async { world.vac("quota").await.lines().join("\n") };
    until("the usage", shown, |text| text.contains("3 2000") && text.contains("3Gi 10Gi")).await;

    assert_eq!(
        world.vac("quota").await.exits(0).lines(),
        [
            "QUOTA CLASSES RESOURCE USED HARD",
            "any Exists count/persistentvolumeclaims 3 2000",
            "fast In(b) persistentvolumeclaims 3 3",
            "fast In(b) requests.storage 3Gi 10Gi",
            "",
            "CLASS CLAIMS STORAGE ONLY-BY-TARGET",
            "a 2 2Gi 0",
            "b 3 3Gi 1",
            "",
            "Charged only through an unfinished target:",
            "CLAIM TARGET STATE STORAGE QUOTAS",
            "left b Infeasible 1Gi fast",
        ]
    );
    world.vac("quota -l app=x").await.exits(0).says("-l app=x matches no quota");
    world.vac("quota -n nowhere").await.exits(0).says("there is no namespace nowhere");
    let answer = world.vac("quota -o json").await.json();
    let storage =
        json!({"resource": "requests.storage", "used": 3_u64 << 30, "hard": 10_u64 << 30});
    assert_eq!(answer["quotas"][1]["limits"][1], storage);
    assert_eq!(answer["quotas"][1]["scope"], json!([{"operator": "In", "classes": ["b"]}]));
    assert_eq!(answer["classes"][1]["onlyByTarget"], 1);
    assert_eq!(answer["onlyByTarget"][0]["quotas"], json!(["fast"]));
}
