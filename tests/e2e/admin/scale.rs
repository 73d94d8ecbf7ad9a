use csi_modifier::lab::plane::Options;
use futures::StreamExt;

use super::tool::run_with;
use crate::world::{Fixtures, Plane, json, until};

const CLAIMS: usize = 10_000;

/// How many lists of claims across namespaces the API server has answered.
async fn lists(client: &kube::Client) -> usize {
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let page = client.request_text(request).await.unwrap();
    let wanted = ["resource=\"persistentvolumeclaims\"", "scope=\"cluster\"", "verb=\"LIST\""];
    page.lines()
        .filter(|line| line.starts_with("apiserver_request_total{"))
        .filter(|line| wanted.iter().all(|label| line.contains(label)))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
        .sum()
}

#[tokio::test]
async fn ten_thousand_claims_are_read_in_pages() {
    // A plane of its own, so that no other test's sidecar has to list them.
    let plane = Plane::start(Options::default()).await.unwrap();
    let last = Fixtures::create(&plane, "west", "none.example.com").await.unwrap();
    let client = &last.client;
    let create = async |number: usize| {
        let namespace = ["default", "west"][number % 2];
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claim = json!({"metadata": {"name": format!("c{number}")}, "spec": spec});
        let path =
            format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims?fieldValidation=Ignore");
        let request = http::Request::post(path).header("content-type", "application/json");
        client.request_text(request.body(claim.to_string().into_bytes()).unwrap()).await.unwrap();
    };
    futures::stream::iter(0..CLAIMS).for_each_concurrent(32, create).await;
    let refused = json!({"status": "Infeasible", "targetVolumeAttributesClassName": "gold"});
    let size = json!({"storage": "1Gi"});
    let status = json!({"phase": "Bound", "capacity": size, "modifyVolumeStatus": refused});
    last.patch_status("c9999", status).await.unwrap();

    let before = lists(client).await;
    let lines = run_with(plane.kubeconfig(), "status -A").await.exits(0).lines();
    assert_eq!(lines.len(), CLAIMS + 2);
    assert_eq!(lines[1], "west c9999 - - gold Infeasible -", "it is on the last page");
    assert_eq!(lines[CLAIMS + 1], "10000 claims: 1 Infeasible, 9999 Unbound");
    until("a list for each page", || lists(client), |now| now - before >= 20).await;

    let plan = run_with(plane.kubeconfig(), "resize +20% --all -A --dry-run").await.exits(1);
    assert_eq!(plan.err.lines().count(), 2, "claims with one fault share a line: {plan:?}");
    plan.says("10000 claims cannot take it");
}
