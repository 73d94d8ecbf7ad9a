//! The control plane and fixtures that every other test relies on.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use csi_modifier::lab::plane::connect;
use csi_modifier::lab::sandbox::Sandbox;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, Client};

use crate::world::*;

async fn client_as_sidecar(world: &World, proxy: &Proxy) -> Client {
    let Account { token, namespace, .. } = &world.account;
    connect(&world.plane.write_kubeconfig(proxy.address(), token, namespace).unwrap())
        .await
        .unwrap()
}

#[tokio::test]
async fn a_bound_claim_can_be_edited_and_is_charged_to_quota() {
    let world = World::setup().without_sidecar().await;
    world.classes(&["a", "b"]).await;
    world.quota("b", 1).await;
    world.claim_at("one", "a").await;
    world.claim("two").await;
    world.set_class_and_size("one", "b", "2Gi").await;

    world.until_state("one", "Settled current=a").await;
    assert_eq!(world.size_state("one").await, "Settled allocated=- capacity=1Gi");
    assert_eq!(world.volume_class("one").await, "a");
    world.until_quota_used("b", 1).await;
    let refusal = world.fixtures.set_class("two", Some(&world.class_name("b"))).await.unwrap_err();
    assert!(refusal.to_string().contains("exceeded quota"), "{refusal}");
}

#[tokio::test]
async fn an_account_has_its_grants_and_its_requests_are_recorded() {
    let world = World::setup().grants(Grants::default().without("pods")).without_sidecar().await;
    let proxy = world.new_proxy().await;
    let pods = Api::<Pod>::all(client_as_sidecar(&world, &proxy).await);

    pods.list(&Default::default()).await.unwrap_err();
    world.grant(Grants::default()).await;
    pods.list(&Default::default()).await.unwrap();

    let requests = until("two requests", || async { world.requests() }, |all| all.len() == 2).await;
    let seen: Vec<_> = requests.iter().map(|it| (&*it.verb, &*it.resource, it.code)).collect();
    assert_eq!(seen, [("list", "pods", 403), ("list", "pods", 200)]);
}

#[tokio::test]
async fn a_proxy_refuses_when_cut_and_holds_back_when_silent() {
    let world = World::setup().without_sidecar().await;
    let proxy = world.new_proxy().await;
    let client = client_as_sidecar(&world, &proxy).await;
    let answers = || async { client.apiserver_version().await.is_ok() };
    assert!(answers().await);

    proxy.cut();
    assert!(!answers().await);
    proxy.restore();
    until("an answer", answers, |answered| *answered).await;

    proxy.blackhole();
    let mut held = std::pin::pin!(answers());
    tokio::time::timeout(Duration::from_millis(300), &mut held).await.unwrap_err();
    proxy.restore();
    assert!(held.await);
}

/// The TCP ports on which the process listens.
fn ports_of(pid: u32) -> Vec<u16> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let open: Vec<_> = descriptors.flat_map(|it| fs::read_link(it.path())).collect();
    let tables = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/{pid}/net/{it}")));
    let port = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let (address, is_listening, inode) = (columns[1], columns[3] == "0A", columns[9]);
        (is_listening && open.contains(&format!("socket:[{inode}]").into()))
            .then(|| u16::from_str_radix(address.split_once(':').unwrap().1, 16).unwrap())
    };
    tables.iter().flatten().flat_map(|table| table.lines().skip(1)).filter_map(port).collect()
}

#[tokio::test]
async fn other_users_of_the_machine_reach_only_the_api_server_which_refuses_them() {
    let plane = shared_plane().await;
    let ports: Vec<_> = plane.pids().into_iter().flat_map(ports_of).collect();
    assert_eq!(ports, [plane.address().port()]);
    assert_eq!(fs::metadata(plane.sandbox().folder()).unwrap().permissions().mode() & 0o77, 0);

    let stranger = connect(&plane.write_kubeconfig(plane.address(), "", "default").unwrap()).await;
    let refusal = Api::<Secret>::all(stranger.unwrap()).list(&Default::default()).await;
    assert!(matches!(refusal, Err(kube::Error::Api(it)) if [401, 403].contains(&it.code)));
}

#[test]
fn a_sandbox_s_folder_and_processes_are_gone_after_a_panic() {
    let sandbox = Sandbox::new().unwrap();
    let process = sandbox.spawn("sleep", Command::new("sleep").arg("600")).unwrap();
    let (pid, folder) = (process.pid(), sandbox.folder().to_owned());
    let owner = std::thread::spawn(move || {
        let _owned = (process, sandbox);
        std::panic::resume_unwind(Box::new("the owner panics"));
    });
    owner.join().unwrap_err();
    assert!(!folder.exists() && !fs::exists(format!("/proc/{pid}")).unwrap());
}
