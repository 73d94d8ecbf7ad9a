//! For fleets whose manifests live in Git.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::plan::change::ClassGoal;
use super::plan::member::Member;
use super::plan::templates::Update;
use crate::admin::access::reads;
use crate::admin::access::session::Session;
use crate::admin::objects::managers::{CLAIM_FIELDS, TEMPLATES_FIELD, tool};
use crate::admin::output::console::Console;
use crate::admin::words::list;
use crate::decide::objects::claim::Key;

/// Names the tools that would take the changes back.
pub async fn warn(
    members: &[&Member],
    updates: &[Update<'_>],
    session: &Session,
    console: &Console,
) {
    let mut managed = BTreeMap::<_, Vec<String>>::new();
    let edits: HashMap<_, _> = members.iter().map(|it| (&it.record.key, it.rest())).collect();
    let keys: Vec<_> = members.iter().map(|member| &member.record.key).collect();
    let read = reads::metadata(session, &keys, |key, meta| {
        let Some(edit) = edits.get(&key) else { return };
        let class = (edit.class != ClassGoal::Keep).then_some(("class", CLAIM_FIELDS.modify));
        for (what, field) in
            class.into_iter().chain(edit.size.map(|_| ("size", CLAIM_FIELDS.expand)))
        {
            let by = tool(meta, field).into_iter();
            by.for_each(|tool| managed.entry((tool, what)).or_default().push(key.to_string()));
        }
    });
    if let Err(error) = read.await {
        console
            .note(format!("cannot tell whether Argo CD, Flux or Helm manages the claims: {error}"));
    }
    for set in updates.iter().map(|update| update.set) {
        let by = tool(&set.meta, TEMPLATES_FIELD).into_iter();
        by.for_each(|it| {
            managed.entry((it, "templates")).or_default().push(format!("StatefulSet {}", set.key))
        });
    }
    for ((tool, what), objects) in managed {
        console.note(format!(
            "{tool} manages the {what} of {}, so make the change in its source too; --dry-run -o \
             yaml prints it as patches",
            list(objects)
        ));
    }
}

/// One strategic merge patch for each object, as kustomize and `kubectl patch` take them.
pub fn print_patches(members: &[&Member], updates: &[Update], console: &Console) {
    let patch = |version: &str, kind: &str, key: &Key, spec: Value| {
        let metadata = json!({"name": &*key.name, "namespace": &*key.namespace});
        console.document(
            &json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}),
        );
    };
    for member in members {
        patch("v1", "PersistentVolumeClaim", &member.record.key, member.rest().to_spec());
    }
    for update in updates {
        let spec = json!({"volumeClaimTemplates": update.without_history()});
        patch("apps/v1", "StatefulSet", &update.set.key, spec);
    }
}
