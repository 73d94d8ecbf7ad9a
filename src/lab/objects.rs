//! Kubernetes objects written as JSON.

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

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
