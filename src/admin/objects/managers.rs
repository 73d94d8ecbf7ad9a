//! Who wrote the class and the size of an object, and when.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};

use crate::decide::call::PerKind;
use crate::decide::time::Stamp;

/// Paths in `managedFields`.
pub const CLAIM_FIELDS: PerKind<&str> = PerKind {
    modify: "/f:spec/f:volumeAttributesClassName",
    expand: "/f:spec/f:resources/f:requests/f:storage",
};
pub const TEMPLATES_FIELD: &str = "/f:spec/f:volumeClaimTemplates";

/// A program that applies manifests again and again.
struct Tool {
    name: &'static str,
    managers: &'static [&'static str],
    /// Labels and annotations that it puts on its objects.
    marks: &'static [&'static str],
}

/// Flux comes before Helm, as its releases carry Helm's marks too.
const TOOLS: [Tool; 3] = [
    Tool {
        name: "Argo CD",
        managers: &["argocd-controller", "argocd-application-controller"],
        marks: &["argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"],
    },
    Tool {
        name: "Flux",
        managers: &["kustomize-controller", "helm-controller"],
        marks: &["kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"],
    },
    Tool { name: "Helm", managers: &["helm"], marks: &["meta.helm.sh/release-name"] },
];

fn owners<'a>(meta: &'a ObjectMeta, field: &str) -> impl Iterator<Item = &'a ManagedFieldsEntry> {
    let owns = move |entry: &&ManagedFieldsEntry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer(field).is_some())
    };
    meta.managed_fields.iter().flatten().filter(owns)
}

/// The field has had its value at least since then. Its manager may have written others later.
pub fn written_at(meta: &ObjectMeta, field: &str) -> Option<Stamp> {
    owners(meta, field).filter_map(|entry| Some(Stamp(entry.time.as_ref()?.0.as_second()))).min()
}

/// The tool that would put the field back. An edit takes the field from its manager but leaves it
/// in the tool's source, so the tool's marks count too, for any field that is set.
pub fn tool(meta: &ObjectMeta, field: &str) -> Option<&'static str> {
    let managers: Vec<_> = owners(meta, field).filter_map(|it| it.manager.as_deref()).collect();
    let has = |mark: &&str| {
        [&meta.labels, &meta.annotations].into_iter().flatten().any(|all| all.contains_key(*mark))
    };
    let owning = TOOLS.iter().find(|tool| tool.managers.iter().any(|it| managers.contains(it)));
    let marking = TOOLS.iter().find(|tool| !managers.is_empty() && tool.marks.iter().any(has));
    owning.or(marking).map(|tool| tool.name)
}
