//! Our reading of a size, judged by the API server's.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::PostParams;

use super::*;
use crate::world::Capability;

const CHOSEN: &str = "1.5Gi 1.5G 1e9 1500m 1E3 1e+3 1234e-2 +2Ki 007M 5.k .5Mi 0.1Gi 1.0001Ki \
    1000001u 2000000001n 1E 1Ei 7.5Ei 9007199254740993 9223372036854775807";
const SUFFIXES: [&str; 12] = ["", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e0", "e7", "E11"];

fn spellings() -> Vec<String> {
    let mut dice = fastrand::Rng::with_seed(4);
    let drawn = SUFFIXES.map(|suffix| format!("{}.{}{suffix}", dice.u32(2..9999), dice.u32(..)));
    CHOSEN.split_whitespace().map(String::from).chain(drawn).collect()
}

/// The API server takes a pod only if its request is at most its limit.
async fn server_finds_at_most(world: &World, quantity: &str, bytes: i64) -> bool {
    let resources =
        json!({"requests": {"memory": quantity}, "limits": {"memory": bytes.to_string()}});
    let container = json!({"name": "app", "image": "app", "resources": resources});
    let pod = json!({"metadata": {"name": "scales"}, "spec": {"containers": [container]}});
    let pods = Api::<Pod>::namespaced(world.client(), world.namespace());
    let dry_run = PostParams { dry_run: true, ..Default::default() };
    match pods.create(&dry_run, &serde_json::from_value(pod).unwrap()).await {
        Ok(_) => true,
        Err(kube::Error::Api(status)) if status.message.contains("less than or equal") => false,
        Err(error) => panic!("{quantity} against {bytes}: {error}"),
    }
}

#[tokio::test]
async fn the_size_sent_is_the_fewest_bytes_that_the_server_finds_enough() {
    let world = World::start().await;
    for (number, spelling) in spellings().iter().enumerate() {
        let name = format!("data-{number}");
        world.bind(NewClaim::named(&name).size("1")).await;
        let asked = world.set_size(&name, spelling).await;
        let stored = json!(asked.spec)["resources"]["requests"]["storage"].take();
        let stored = stored.as_str().unwrap();
        let claim = world.until(&name, |it| annotation(it, NODE_NOT_REQUIRED).is_some()).await;

        let [sent] = sizes_sent(&world, &name).try_into().unwrap();
        let status = json!(claim.status);
        let written = ["capacity", "allocatedResources"].map(|it| status[it]["storage"].as_str());
        for quantity in BTreeSet::from_iter(written.into_iter().chain([Some(stored)])) {
            let quantity = quantity.unwrap();
            let case = format!("{spelling} was sent as {sent}, and the claim has {quantity}");
            assert!(server_finds_at_most(&world, quantity, sent).await, "{case}");
            assert!(!server_finds_at_most(&world, quantity, sent - 1).await, "{case}");
        }
    }
}

#[tokio::test]
async fn a_size_that_is_copied_keeps_its_spelling() {
    let setup = World::setup().plugin(|it| it.capabilities = vec![Capability::NodeExpand]);
    let world = setup.start().await;
    let cases = [("1Gi", "3Gi"), ("1G", "2G"), ("1500M", "2e9"), ("10k", "1E"), ("100", "1Ei")];
    for (number, (old, new)) in cases.into_iter().enumerate() {
        let name = &format!("data-{number}");
        world.bind(NewClaim::named(name).size(old)).await;
        world.set_size(name, new).await;
        let handed_over = format!(
            "NodeResizePending allocated={new} capacity={old} Resizing FileSystemResizePending"
        );
        world.until_size_state(name, &handed_over).await;
        assert_eq!(volume_size(&world, name).await, new);
        assert_eq!(pre_resize_capacity(&world, name).await.unwrap(), old);
    }
}
