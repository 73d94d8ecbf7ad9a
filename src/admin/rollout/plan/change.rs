//! What a command asks of the fleet, what that means for one claim, and the patch that says so.

use std::fmt;

use serde_json::{Value, json};

use super::size::Size;
use crate::admin::objects::filter::ByClass;
use crate::admin::objects::history::{self, ClassChange, History};
use crate::admin::objects::record::Record;
use crate::admin::words::size;
use crate::decide::Name;
use crate::decide::objects::quantity::Bytes;

#[derive(Clone, Debug)]
pub struct Change {
    pub class: ClassChoice,
    pub size: Option<Size>,
    /// An exact size as the user wrote it. `2.2Gi` is not a whole number of bytes, so any other
    /// spelling would differ from the user's manifest.
    pub spelling: Option<String>,
    /// Whether a relative size is added even to a claim that has had it.
    pub repeats: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClassChoice {
    Keep,
    Set(Name),
    Undo,
}

/// What one claim's spec is to say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Goal {
    pub class: ClassGoal,
    pub size: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ClassGoal {
    #[default]
    Keep,
    Set(Name),
    /// Back to no class, from a first class that was never applied.
    Withdraw,
}

/// Why a claim cannot be taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skip {
    #[error("no earlier class is recorded")]
    NoRecord,
    #[error("someone has changed the class since")]
    ChangedSince,
    #[error("a first class cannot be undone")]
    FirstClass,
}

impl Change {
    pub fn new(class: ClassChoice, size: Option<Size>) -> Self {
        Self { class, size, spelling: None, repeats: false }
    }

    /// The text to store for a size that this change leads to.
    pub fn quantity(&self, bytes: Bytes) -> String {
        match &self.spelling {
            Some(text) if self.size == Some(Size::Exactly(bytes)) => text.clone(),
            _ => size(bytes),
        }
    }

    /// The fields of a claim's spec that say `goal`.
    pub fn spec(&self, goal: &Goal) -> Value {
        let mut spec = json!({});
        if goal.class != ClassGoal::Keep {
            spec["volumeAttributesClassName"] = goal.new_class().map(|class| &**class).into();
        }
        if let Some(request) = goal.size {
            spec["resources"]["requests"]["storage"] = self.quantity(request).into();
        }
        spec
    }

    pub fn goal(&self, record: &Record) -> Result<Goal, Skip> {
        let claim = &record.claim;
        let class = match &self.class {
            ClassChoice::Keep => ClassGoal::Keep,
            ClassChoice::Set(class) => ClassGoal::Set(class.clone()),
            ClassChoice::Undo => earlier_class(record)?,
        };
        let size = match self.had(record) {
            Some(_) => Some(claim.request),
            None => self.size.map(|size| size.from(claim.request.max(claim.capacity))),
        };
        Ok(Goal { class, size })
    }

    /// The size to which this very relative change has already taken the claim's request.
    pub fn had(&self, record: &Record) -> Option<Bytes> {
        let asked = self.size.filter(|size| size.is_relative() && !self.repeats)?;
        let reached = record.claim.request.max(record.claim.capacity);
        record.history.size_after(&asked.to_string()).filter(|&size| size <= reached)
    }

    /// The class from which an earlier run of this change has taken the claim.
    pub fn origin(&self, record: &Record) -> Option<ByClass> {
        let ClassChange { from, to } = record.history.class.as_ref()?;
        let spec = record.claim.spec.as_deref();
        let class = match &self.class {
            ClassChoice::Set(class) if **class == **to && spec == Some(to) => from.as_deref(),
            ClassChoice::Undo if spec == from.as_deref() => Some(&**to),
            _ => return None,
        };
        Some(class.map_or(ByClass::Unset, |class| ByClass::Named(class.into())))
    }

    /// Whether the claim has its goal from a run of this change, and not from the start.
    pub fn was_made(&self, record: &Record) -> bool {
        let by_class = record.history.class.as_ref().is_some_and(|noted| match &self.class {
            ClassChoice::Keep => false,
            ClassChoice::Set(class) => **class == *noted.to,
            ClassChoice::Undo => true,
        });
        by_class || self.size.is_some_and(|it| record.history.sizes.contains_key(&it.to_string()))
    }

    /// The history of a claim that has class `from`, once it has been moved to `goal`.
    fn note(&self, history: &History, from: Option<&Name>, goal: &Goal) -> History {
        let mut history = history.clone();
        if let (ClassChoice::Set(_), ClassGoal::Set(to)) = (&self.class, &goal.class) {
            let from = from.map(|class| class.to_string());
            history.class = Some(ClassChange { from, to: to.to_string() });
        }
        if let Some((asked, size)) = self.size.zip(goal.size) {
            history.add_size(asked.to_string(), size);
        }
        history
    }

    /// Spec and history go in one patch, so that neither is ever stored without the other.
    pub fn patch(&self, record: &Record, goal: &Goal, pod_was_ready: bool) -> Value {
        let (claim, rest) = (&record.claim, goal.rest(record));
        // The class to go back to is the one that the volume has, not one that it was refused.
        let noted = self.note(&record.history, claim.current.as_ref(), &rest);
        let annotation = History { pod_was_ready, ..noted }.to_annotation();
        let mut metadata =
            json!({"uid": claim.uid.to_string(), "annotations": {history::ANNOTATION: annotation}});
        if rest.size.is_some() {
            // Without the version, a size worked out from an old request could lower a newer one.
            metadata["resourceVersion"] = claim.version.0.to_string().into();
        }
        json!({"metadata": metadata, "spec": self.spec(&rest)})
    }
}

fn earlier_class(record: &Record) -> Result<ClassGoal, Skip> {
    let ClassChange { from, to } = record.history.class.as_ref().ok_or(Skip::NoRecord)?;
    let spec = record.claim.spec.as_deref();
    match from {
        _ if spec != Some(to) && spec != from.as_deref() => Err(Skip::ChangedSince),
        Some(class) => Ok(ClassGoal::Set(class.as_str().into())),
        None if record.claim.current.is_some() => Err(Skip::FirstClass),
        None => Ok(ClassGoal::Withdraw),
    }
}

impl Goal {
    /// The parts that the claim's spec does not say yet.
    pub fn rest(&self, record: &Record) -> Self {
        let claim = &record.claim;
        let class = match &self.class {
            ClassGoal::Set(class) if claim.spec.as_ref() == Some(class) => ClassGoal::Keep,
            ClassGoal::Withdraw if claim.spec.is_none() => ClassGoal::Keep,
            class => class.clone(),
        };
        Self { class, size: self.size.filter(|&size| size != claim.request) }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn new_class(&self) -> Option<&Name> {
        match &self.class {
            ClassGoal::Set(class) => Some(class),
            ClassGoal::Keep | ClassGoal::Withdraw => None,
        }
    }

    /// The claim as it would be stored.
    pub fn applied_to(&self, record: &Record) -> Record {
        let mut after = record.clone();
        if self.class != ClassGoal::Keep {
            after.claim.spec = self.new_class().cloned();
        }
        after.claim.request = self.size.unwrap_or(after.claim.request);
        after
    }
}

/// Completes "3 claims for": "class gold and size +20%".
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let class = match &self.class {
            ClassChoice::Keep => None,
            ClassChoice::Set(class) => Some(format!("class {class}")),
            ClassChoice::Undo => Some("their earlier class".into()),
        };
        let parts: Vec<_> =
            class.into_iter().chain(self.size.map(|it| format!("size {it}"))).collect();
        f.write_str(&parts.join(" and "))
    }
}
