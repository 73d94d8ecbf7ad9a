//! Live reads of whole objects, for what the cache leaves out.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::admin::objects::managers::{CLAIM_FIELDS, declarer};
use crate::admin::objects::record::Record;
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::request::Resource;
use crate::cluster::views::Viewer;
use crate::cluster::watch::Collection;
use crate::decide::autoscale::Cause;
use crate::decide::objects::claim::Key;

const KUSTOMIZATIONS: Resource =
    Resource::of("kustomize.toolkit.fluxcd.io", "v1", "kustomizations");
const FLUX_FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
const FLUX_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";

/// A PVC from JSON, with the metadata that its small view leaves out.
pub fn with_meta(claim: &Value) -> Result<Option<(Record, ObjectMeta)>, ApiError> {
    let record = Record::new(&mut Viewer::default(), Deserialize::deserialize(claim)?);
    let metadata = ObjectMeta::deserialize(&claim["metadata"])?;
    Ok(record.map(|record| (record, metadata)))
}

/// An empty selector of `labels` selects all.
pub async fn list<T: Clone + DeserializeOwned>(
    client: &Client,
    resource: Resource,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<T>, ApiError> {
    let selector = Some(("labelSelector", labels.into()));
    let collection = Collection { resource, namespace: namespace.map(String::from), selector };
    let mut all = Vec::new();
    collection.for_each(client, |object| all.push(object)).await?;
    Ok(all)
}

/// The API server refuses a lower request. When Flux or Argo CD is told to force, it answers that
/// refusal by deleting the PVC and making it anew.
pub async fn forced_sync(client: &Client, meta: &ObjectMeta) -> Result<Option<Cause>, ApiError> {
    let marks = |key| {
        [&meta.labels, &meta.annotations].into_iter().flatten().flat_map(move |it| it.get(key))
    };
    if marks(FLUX_FORCE).any(|value| value.eq_ignore_ascii_case("enabled")) {
        return Ok(Some(Cause::Forced("Flux", FLUX_FORCE.into())));
    }
    if marks(ARGO_OPTIONS).any(|options| options.contains("Force=true")) {
        return Ok(Some(Cause::Forced("Argo CD", ARGO_OPTIONS.into())));
    }
    let Some((namespace, name)) = marks(FLUX_NAMESPACE).zip(marks(FLUX_NAME)).next() else {
        return Ok(None);
    };
    // A PVC that a StatefulSet has made may carry Flux's labels, but Flux does not apply it.
    if declarer(meta, CLAIM_FIELDS.expand).is_none() {
        return Ok(None);
    }
    let key = Key { namespace: namespace.as_str().into(), name: name.as_str().into() };
    let found: Option<Value> = client.find(KUSTOMIZATIONS, &key).await?;
    let is_forced = found.is_some_and(|it| it["spec"]["force"] == true);
    Ok(is_forced
        .then(|| Cause::Forced("Flux", format!("spec.force of Kustomization {key}").into())))
}
