//! Turns objects from the wire into the views that decisions read.

use k8s_openapi::jiff::Timestamp;

use super::intern::Interner;
use super::wire::volume::source::Kind;
use super::wire::{self, Object, ObjectMeta, lookup, storage};
use super::{annotation, in_tree};
use crate::decide::Name;
use crate::decide::call::PerKind;
use crate::decide::objects::claim::{Claim, Key, Modification, Resize, Version};
use crate::decide::objects::condition::{Condition, ConditionType, Reason};
use crate::decide::objects::quantity::{Bytes, Notation};
use crate::decide::objects::volume::{Access, AccessMode, Class, Layout, Source, Volume};
use crate::decide::time::Stamp;

/// Shares the strings that repeat between objects.
#[derive(Debug, Default)]
pub struct Viewer {
    names: Interner<str>,
    access: Interner<Access>,
}

/// Every API server so far hands out whole numbers. Anything else counts as the oldest version.
pub fn version(meta: &ObjectMeta) -> Version {
    Version(meta.resource_version.parse().unwrap_or_default())
}

/// The CSI driver that serves this volume, if any does.
pub fn driver_of(volume: &wire::Volume) -> Option<&str> {
    Some(in_tree::driver(volume.spec.as_ref()?.source.as_ref()?.kind.as_ref()?))
}

impl Viewer {
    pub fn key(&mut self, meta: &ObjectMeta) -> Key {
        Key {
            namespace: self.names.share(meta.namespace.as_str()),
            name: meta.name.as_str().into(),
        }
    }

    /// `None` unless the claim is bound.
    pub fn claim(&mut self, claim: &wire::Claim) -> Option<Claim> {
        let (meta, spec) = (claim.meta()?, claim.spec.as_ref()?);
        let status = claim.status.as_ref().filter(|status| status.phase == "Bound")?;
        let annotation = |key| lookup(&meta.annotations, key);
        let request = spec.resources.as_ref().and_then(|resources| storage(&resources.requests));
        let retry = annotation(annotation::RETRY)
            .filter(|&value| Some(value) != annotation(annotation::RETRY_HONOURED));
        Some(Claim {
            uid: meta.uid.as_str().into(),
            version: version(meta),
            volume: spec.volume_name.as_str().into(),
            conditions: status.conditions.iter().filter_map(|c| self.condition(c)).collect(),
            retry: retry.map(Name::from),
            next_try: PerKind::from_fn(|kind| {
                let time: Timestamp = annotation(annotation::NEXT_TRY[kind])?.parse().ok()?;
                Some(Stamp(time.as_second()))
            }),
            spec: self.name(&spec.volume_attributes_class_name),
            current: self.name(&status.current_volume_attributes_class_name),
            modification: status
                .modify_volume_status
                .as_ref()
                .map_or(Modification::Settled, |s| self.modification(s)),
            request: size(request).unwrap_or_default(),
            request_notation: request.map(Notation::of).unwrap_or_default(),
            capacity: size(storage(&status.capacity)).unwrap_or_default(),
            allocated: size(storage(&status.allocated_resources)),
            resize: resize(lookup(&status.allocated_resource_statuses, "storage")),
            node_expansion_not_required: annotation(annotation::NODE_EXPANSION_NOT_REQUIRED)
                .is_some(),
            resizer: annotation(annotation::STORAGE_RESIZER).and_then(|driver| self.name(driver)),
        })
    }

    /// `None` unless the volume is claimed, and some CSI driver serves it.
    pub fn volume(&mut self, volume: &wire::Volume) -> Option<Volume> {
        let (meta, spec) = (volume.meta()?, volume.spec.as_ref()?);
        let (kind, claim) = (spec.source.as_ref()?.kind.as_ref()?, spec.claim_ref.as_ref()?);
        let (handle, source) = match (in_tree::handle(kind, meta, claim), kind) {
            (Ok(handle), Kind::Csi(_)) => (handle, Source::Csi),
            (Ok(handle), _) => (handle, Source::InTree),
            (Err(why), _) => (String::new(), Source::Untranslatable(why.into())),
        };
        let layout = match spec.volume_mode.as_str() {
            "Block" => Layout::Block,
            _ => Layout::Mount {
                fs_type: in_tree::fs_type(kind).into(),
                options: spec.mount_options.clone(),
            },
        };
        let modes = in_tree::access_modes(
            kind,
            spec.access_modes.iter().map(|mode| access_mode(mode)).collect(),
        );
        let expand_secret = in_tree::expand_secret(kind, meta);
        let modify_secret = modify_secret(meta).or_else(|| expand_secret.clone());
        Some(Volume {
            uid: meta.uid.as_str().into(),
            version: version(meta),
            claim: Key {
                namespace: self.names.share(claim.namespace.as_str()),
                name: claim.name.as_str().into(),
            },
            claim_uid: (!claim.uid.is_empty()).then(|| claim.uid.as_str().into()),
            handle: handle.into(),
            capacity: size(storage(&spec.capacity)).unwrap_or_default(),
            has_pre_resize_capacity: lookup(&meta.annotations, annotation::PRE_RESIZE_CAPACITY)
                .is_some(),
            access: self.access.share(Access {
                source,
                layout,
                modes,
                modify_secret,
                expand_secret,
            }),
        })
    }

    fn name(&mut self, text: &str) -> Option<Name> {
        (!text.is_empty()).then(|| self.names.share(text))
    }

    fn modification(&mut self, status: &wire::claim::ModifyVolumeStatus) -> Modification {
        match (status.status.as_str(), self.name(&status.target)) {
            ("Pending", target) => Modification::Pending(target),
            ("InProgress", Some(target)) => Modification::InProgress(target),
            ("Infeasible", Some(target)) => Modification::Infeasible(target),
            _ => Modification::Unknown,
        }
    }

    fn condition(&mut self, condition: &wire::claim::Condition) -> Option<Condition> {
        // An unset time arrives as an empty message.
        let stamp = |time: Option<wire::Time>| {
            time.filter(|time| time.seconds != 0).map(|time| Stamp(time.seconds))
        };
        Some(Condition {
            kind: ConditionType::parse(&condition.r#type).filter(|_| condition.status == "True")?,
            reason: Reason::parse(&String::from_utf8_lossy(&condition.reason)),
            message: self.names.share(&*String::from_utf8_lossy(&condition.message)),
            probed: stamp(condition.last_probe_time),
            changed: stamp(condition.last_transition_time),
        })
    }
}

pub fn class(class: &wire::Class) -> Class {
    let parameter = |entry: &wire::Entry| {
        (entry.key.clone(), String::from_utf8_lossy(&entry.value).into_owned())
    };
    Class {
        driver: class.driver_name.as_str().into(),
        parameters: class.parameters.iter().map(parameter).collect(),
    }
}

/// The names of the claims that a pod uses, its generic ephemeral volumes included.
pub fn claims_of(pod: &wire::Pod) -> Vec<Name> {
    let pod_name = pod.meta().map_or("", |meta| &meta.name);
    let claim = |volume: &wire::pod::Volume| {
        let source = volume.source.as_ref()?;
        match &source.persistent_volume_claim {
            Some(claim) => Some(claim.claim_name.as_str().into()),
            None => source.ephemeral.map(|_| format!("{pod_name}-{}", volume.name).into()),
        }
    };
    pod.spec.iter().flat_map(|spec| &spec.volumes).filter_map(claim).collect()
}

fn size(quantity: Option<&str>) -> Option<Bytes> {
    quantity?.parse().ok()
}

fn resize(state: Option<&str>) -> Resize {
    match state {
        None | Some("") => Resize::None,
        Some("ControllerResizeInProgress") => Resize::ControllerResizeInProgress,
        Some("ControllerResizeInfeasible") => Resize::ControllerResizeInfeasible,
        Some("NodeResizePending") => Resize::NodeResizePending,
        Some("NodeResizeInProgress") => Resize::NodeResizeInProgress,
        Some("NodeResizeInfeasible") => Resize::NodeResizeInfeasible,
        Some(_) => Resize::Unknown,
    }
}

fn access_mode(mode: &str) -> AccessMode {
    match mode {
        "ReadWriteOnce" => AccessMode::ReadWriteOnce,
        "ReadOnlyMany" => AccessMode::ReadOnlyMany,
        "ReadWriteMany" => AccessMode::ReadWriteMany,
        "ReadWriteOncePod" => AccessMode::ReadWriteOncePod,
        _ => AccessMode::Unknown,
    }
}

fn modify_secret(meta: &ObjectMeta) -> Option<Key> {
    let part =
        |key| lookup(&meta.annotations, key).filter(|value| !value.is_empty()).map(Name::from);
    Some(Key {
        namespace: part(annotation::MODIFY_SECRET_NAMESPACE)?,
        name: part(annotation::MODIFY_SECRET_NAME)?,
    })
}
