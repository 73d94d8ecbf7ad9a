//! `--restart-pods`: reads all that an eviction depends on, and then asks for it.

use serde_json::{Value, json};

use super::plan::restart::Workload;
use crate::admin::access::session::{Session, within};
use crate::admin::objects::pods::Pod;
use crate::admin::output::console::Console;
use crate::cluster::error::ApiError;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::watch::Collection;
use crate::decide::objects::claim::Key;

const EVICTIONS: Resource = Resource { subresource: Some("eviction"), ..Resource::PODS };
const REPLICA_SETS: Resource = Resource::of("apps", "v1", "replicasets");

/// Returns why the pod has to stay for now, or `None` once it is on its way out.
pub async fn evict(
    pod: &Pod,
    session: &Session,
    console: &Console,
) -> Result<Option<String>, ApiError> {
    match try_to_evict(pod, session, console).await {
        Err(error @ ApiError::Forbidden(_)) => Err(error),
        Err(error) => Ok(Some(error.to_string().trim_end_matches('.').into())),
        refusal => refusal,
    }
}

async fn try_to_evict(
    pod: &Pod,
    session: &Session,
    console: &Console,
) -> Result<Option<String>, ApiError> {
    let Some(workload) = read(pod, session).await? else { return Ok(None) };
    if let Some(why) = workload.objection() {
        return Ok(Some(why));
    }
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": &*pod.key.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let request = ApiRequest::on(Verb::Create, EVICTIONS, &pod.key).json(&eviction).once();
    match session.client.bytes(&request).await {
        Ok(_) => console.line(&format!("Evicted pod {}, so that its file system grows.", pod.key)),
        // The pod has gone by itself.
        Err(error) if error.is_conflict() => {}
        Err(error) => return Err(error),
    }
    Ok(None)
}

/// `None` if the pod has gone by itself.
async fn read(pod: &Pod, session: &Session) -> Result<Option<Workload>, ApiError> {
    let beside = |name: &str| Key { name: name.into(), ..pod.key.clone() };
    let pods = async |selector| {
        let all = within(Some(&pod.key.namespace), Resource::PODS);
        session.list::<Value>(&[Collection { selector: Some(selector), ..all }]).await
    };
    let named = pods(("fieldSelector", format!("metadata.name={}", pod.key.name))).await?;
    let Some(fresh) = named.into_iter().find(|it| it["metadata"]["uid"] == pod.uid) else {
        return Ok(None);
    };
    let mut claims = Vec::new();
    for volume in fresh["spec"]["volumes"].as_array().into_iter().flatten() {
        if let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            claims.extend(session.client.find::<Value>(Resource::CLAIMS, &beside(name)).await?);
        }
    }
    let mut node = Value::Null;
    if let Some(name) = fresh["spec"]["nodeName"].as_str() {
        // Many users may not read nodes.
        let request = ApiRequest::new(Verb::Get, Resource::NODES, None, Some(name));
        node = session.client.json(request).await.unwrap_or_default();
    }
    let (kind, name) = pod.controller.clone().unwrap_or_default();
    let resource = if kind == "ReplicaSet" { REPLICA_SETS } else { Resource::STATEFUL_SETS };
    let owner: Value = session.client.find(resource, &beside(&name)).await?.unwrap_or_default();
    let labels = owner["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let terms: Vec<_> =
        labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    let pods = pods(("labelSelector", terms.join(","))).await?;
    Ok(Some(Workload { pod: fresh, owner, pods, claims, node }))
}
