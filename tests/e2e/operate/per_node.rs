//! `--node-deployment`: one sidecar beside each node's driver.

use crate::world::{NewClaim, Options, Plugin, Replica, Script, World, json};

const NODE_KEY: &str = "disks.example.com/node";

async fn start_node(world: &World, node: &str) -> (Plugin, Replica) {
    let topology = [(NODE_KEY.to_owned(), node.to_owned())].into();
    let options = Options { node_id: Some(node.into()), topology, ..Options::new(world.driver()) };
    let socket = world.plane.sandbox().new_path("csi", "sock");
    let plugin = Plugin::start(&socket, options, Script::default()).await.unwrap();
    let flags = ["--node-deployment", "--csi-address", socket.to_str().unwrap()];
    (plugin, world.start_sidecar_with(|sidecar| sidecar.args(flags).env("NODE_NAME", node)))
}

fn on_node(claim: &str, node: &str) -> NewClaim {
    let term = json!({"matchExpressions": [{"key": NODE_KEY, "operator": "In", "values": [node]}]});
    NewClaim::named(claim)
        .volume(json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}))
}

#[tokio::test]
async fn each_sidecar_changes_only_its_own_nodes_volumes() {
    let world = World::setup().without_sidecar().await;
    world.class("a").await;
    for claim in [
        on_node("old-1", "n1"),
        on_node("old-2", "n2"),
        on_node("other", "n3"),
        NewClaim::named("nowhere"),
    ] {
        let name = world.bind(claim).await.metadata.name.unwrap();
        world.set_class_and_size(&name, "a", "2Gi").await;
    }
    let nodes = [start_node(&world, "n1").await, start_node(&world, "n2").await];
    for (number, (plugin, sidecar)) in (1..).zip(&nodes) {
        sidecar.until_ready().await;
        let [new, old] = ["new", "old"].map(|age| format!("{age}-{number}"));
        // The claim asks for its change before its volume exists, and so before it is known to be ours.
        let late = on_node(&new, &format!("n{number}"));
        let claim = world.fixtures.create_claim(&late).await.unwrap();
        world.set_class_and_size(&new, "a", "2Gi").await;
        world.fixtures.create_volume(&late, &claim).await.unwrap();
        for claim in [&new, &old] {
            world.until_state(claim, "Settled current=a").await;
            world.until_size_state(claim, "Settled allocated=2Gi capacity=2Gi").await;
        }
        let mut called: Vec<_> = plugin.calls().into_iter().map(|call| call.volume_id).collect();
        called.sort();
        assert_eq!(called, [&*new, &new, &old, &old]);
    }
    world.until_event("nowhere", "VolumeHasNoNode").await;
    assert_eq!(world.events("nowhere").await.len(), 1, "the sidecars share one event");
    assert!(["nowhere", "other"].iter().all(|claim| world.writes_to_claim(claim).is_empty()));
}

#[tokio::test]
async fn it_needs_a_node_name_and_a_topology_and_no_election() {
    let world = World::setup().args(&["--node-deployment"]).without_sidecar().await;
    for (node, flag, code, cause) in [
        ("", "--v=0", 2, "NODE_NAME"),
        ("n1", "--leader-election", 2, "cannot have --leader-election"),
        ("n1", "--v=0", 1, "needs a topology from NodeGetInfo"),
    ] {
        let sidecar = world.start_sidecar_with(|it| it.args([flag]).env("NODE_NAME", node));
        assert_eq!(sidecar.exit_code().await, Some(code));
        assert!(sidecar.log().contains(cause), "{}", sidecar.log());
    }
}
