//! Writes Kubernetes objects as JSON, and follows their versions.

use std::fmt::Debug;

use anyhow::{Context, Result};
use futures::stream::{self, BoxStream, StreamExt};
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchEvent,
    WatchParams,
};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Creates or updates an object of any kind, as `kubectl apply --server-side` would.
pub async fn apply(client: &Client, object: Value) -> Result<DynamicObject> {
    let object: DynamicObject = serde_json::from_value(object)?;
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("an object has no kind")?)?;
    let resource = ApiResource::from_gvk(&kind);
    let api: Api<DynamicObject> = match object.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let name = object.name_any();
    api.patch(&name, &PatchParams::apply("csi-lab").force(), &Patch::Apply(&object))
        .await
        .with_context(|| format!("cannot apply {} {name}", kind.kind))
}

pub async fn apply_namespace(client: &Client, metadata: Value) -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    apply(client, namespace).await.map(drop)
}

/// The objects that `fields` select, then each new version of one, for as long as one watch lasts.
pub async fn versions<T>(api: Api<T>, fields: &str) -> kube::Result<BoxStream<'static, T>>
where
    T: Clone + Debug + DeserializeOwned + Send + 'static,
{
    let now = api.list(&ListParams::default().fields(fields)).await?;
    let version = now.metadata.resource_version.unwrap_or_default();
    let events = api.watch(&WatchParams::default().fields(fields), &version).await?;
    let later = events.filter_map(|event| async {
        match event {
            Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => Some(object),
            _ => None,
        }
    });
    Ok(stream::iter(now.items).chain(later).boxed())
}

/// Applies a JSON merge patch: maps merge, `null` removes, and anything else replaces.
pub fn merge(object: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else { return object.clone_from(patch) };
    if !object.is_object() {
        *object = Value::Object(Default::default());
    }
    for (key, change) in changes {
        if !change.is_null() {
            merge(&mut object[key], change);
        } else if let Some(fields) = object.as_object_mut() {
            fields.remove(key);
        }
    }
}
