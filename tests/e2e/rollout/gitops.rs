//! Fleets whose manifests live in Git.

use kube::api::{Patch, PatchParams};
use serde_json::Value;

use crate::world::{World, json};

#[tokio::test]
async fn a_dry_run_prints_patches_that_make_the_change() {
    let world = World::setup().without_sidecar().await;
    world.classes(&["silver", "gold"]).await;
    let by_helm = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "db"}}});
    world.stateful_set("db", &["data", "wal"], 1, by_helm).await;
    let line = "set @gold --size +1Gi sts/db --template data --dry-run -o yaml";
    world.vac(line).await.exits(0).says("Helm manages the templates of StatefulSet ns/db");

    let printed = crate::admin::tool::run(world.vac_command(line)).await.out;
    let [claim, set] = &serde_saphyr::from_multiple::<Value>(&printed).unwrap()[..] else {
        panic!("expected two patches: {printed}")
    };
    assert_eq!(world.asks("data-db-0").await, "1Gi silver");
    world.patch(claim["metadata"]["name"].as_str().unwrap(), claim.clone()).await;
    assert_eq!(world.asks("data-db-0").await, "2Gi gold");
    let templates = set["spec"]["volumeClaimTemplates"].as_array().unwrap();
    let sizes = templates.iter().map(|it| &it["spec"]["resources"]["requests"]["storage"]);
    assert_eq!(sizes.collect::<Vec<_>>(), ["2Gi", "1Gi"]);
}

#[tokio::test]
async fn the_tool_that_manages_a_field_is_named() {
    let world = World::setup().without_sidecar().await;
    world.classes(&["silver", "gold"]).await;
    for (manager, tool) in
        [("argocd-controller", "Argo CD"), ("kustomize-controller", "Flux"), ("helm", "Helm")]
    {
        world.claim_at(manager, "silver").await;
        let spec = json!({"volumeAttributesClassName": world.class_name("silver")});
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": spec});
        let (claims, as_tool) = (world.fixtures.claims(), PatchParams::apply(manager));
        claims.patch(manager, &as_tool, &Patch::Apply(claim)).await.unwrap();
        assert_eq!(world.vac(&format!("resize 2Gi {manager} --dry-run")).await.exits(0).err, "");
        let set = world.vac(&format!("set @gold {manager}")).await.exits(0);
        set.says(&format!("{tool} manages the class of ns/{manager}"));
    }
}
