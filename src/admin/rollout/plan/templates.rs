//! The volumeClaimTemplates that would make new replicas like the changed ones.

use serde_json::Value;

use super::change::{Change, ClassGoal, Goal};
use super::member::Member;
use crate::admin::objects::history::{self, History};
use crate::admin::objects::statefulset::{StatefulSet, Template};
use crate::admin::words::{list, size};

pub struct Update<'a> {
    pub set: &'a StatefulSet,
    /// Each template that changes, before and after.
    pub templates: Vec<(&'a Template, Template)>,
}

/// `None` if the set's templates say all that the change does.
pub fn update<'a>(set: &'a StatefulSet, fleet: &[Member], change: &Change) -> Option<Update<'a>> {
    let changed = |template: &'a Template| {
        let is_its = |member: &&Member| {
            member
                .replica
                .as_ref()
                .is_some_and(|it| it.set == set.key && it.template == template.name)
        };
        let members: Vec<_> = fleet.iter().filter(is_its).collect();
        let goal = goal(template, &members, change);
        let after = Template {
            name: template.name.clone(),
            class: if goal.class == ClassGoal::Keep {
                template.class.clone()
            } else {
                goal.new_class().cloned()
            },
            size: goal.size.unwrap_or(template.size),
            // New claims inherit it, so that a rerun does not grow them, and an undo covers them.
            history: change.note(&template.history, template.class.as_ref(), &goal),
        };
        (!goal.is_empty()).then_some((template, after))
    };
    let templates: Vec<_> = set.templates.iter().filter_map(changed).collect();
    (!templates.is_empty()).then_some(Update { set, templates })
}

/// The class on which its claims agree, and the largest of their sizes.
fn goal(template: &Template, members: &[&Member], change: &Change) -> Goal {
    let mut classes = members.iter().map(|it| &it.goal.class).filter(|it| **it != ClassGoal::Keep);
    let first = classes.next();
    let class = match first.filter(|&first| classes.all(|other| other == first)) {
        Some(ClassGoal::Set(class)) if template.class.as_ref() != Some(class) => {
            ClassGoal::Set(class.clone())
        }
        Some(ClassGoal::Withdraw) if template.class.is_some() => ClassGoal::Withdraw,
        _ => ClassGoal::Keep,
    };
    let sizes = members.iter().map(|it| it.goal.size.unwrap_or(it.record.claim.request));
    let size = change.size.and(sizes.max());
    Goal { class, size: size.filter(|&size| size > template.size) }
}

impl Update<'_> {
    /// The whole list, as the API server treats it as one value.
    pub fn to_json(&self) -> Value {
        let mut all = self.edited();
        for (json, after) in self.changed(&mut all) {
            if after.history != History::default() {
                json["metadata"]["annotations"][history::ANNOTATION] =
                    after.history.to_annotation().into();
            }
        }
        all
    }

    /// For a manifest in Git, where what a rollout notes has no place.
    pub fn without_history(&self) -> Value {
        let mut all = self.edited();
        for template in all.as_array_mut().into_iter().flatten() {
            let annotations = template.pointer_mut("/metadata/annotations");
            if let Some(Value::Object(annotations)) = annotations {
                annotations.remove(history::ANNOTATION);
            }
        }
        all
    }

    fn edited(&self) -> Value {
        let mut all = self.set.manifest["spec"]["volumeClaimTemplates"].clone();
        for template in all.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            template.remove("status");
        }
        for (json, after) in self.changed(&mut all) {
            json["spec"]["resources"]["requests"]["storage"] = size(after.size).into();
            match (&after.class, json["spec"].as_object_mut()) {
                (Some(class), _) => json["spec"]["volumeAttributesClassName"] = (**class).into(),
                (None, Some(spec)) => drop(spec.remove("volumeAttributesClassName")),
                (None, None) => {}
            }
        }
        all
    }

    fn changed<'a>(
        &'a self,
        all: &'a mut Value,
    ) -> impl Iterator<Item = (&'a mut Value, &'a Template)> {
        all.as_array_mut().into_iter().flatten().filter_map(|json| {
            let (_, after) =
                self.templates.iter().find(|(it, _)| json["metadata"]["name"] == it.name)?;
            Some((json, after))
        })
    }

    /// "data from 10Gi of class silver to 20Gi of class gold".
    pub fn describe(&self) -> String {
        list(self.templates.iter().map(|(before, after)| {
            format!("{} from {} to {}", before.name, before.describe(), after.describe())
        }))
    }
}

/// Why the set must not be deleted and created again, if so.
pub fn objection(set: &StatefulSet) -> Option<String> {
    let meta = &set.meta;
    let why = if let Some(owner) = meta.owner_references.iter().flatten().next() {
        format!("{} {} owns it; make the change there", owner.kind, owner.name)
    } else if meta.deletion_timestamp.is_some() {
        "it is being deleted".into()
    } else if let Some(finalizer) = meta.finalizers.iter().flatten().next() {
        format!("its finalizer {finalizer} would act on the deletion")
    } else if set.is_updating {
        "its pods are in the middle of a rolling update, which a new set would forget".into()
    } else {
        return None;
    };
    Some(format!("the templates of StatefulSet {} cannot be replaced: {why}", set.key))
}
