//! A PersistentVolume and a VolumeAttributesClass, reduced to what a decision reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::claim::{Key, Uid, Version};
use super::quantity::Bytes;
use crate::decide::Name;

/// A volume of our driver, or of the in-tree plugin that it succeeds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Volume {
    pub uid: Uid,
    pub version: Version,
    /// From `spec.claimRef`.
    pub claim: Key,
    pub claim_uid: Option<Uid>,
    pub handle: Name,
    pub capacity: Bytes,
    /// Whether the pre-resize-capacity annotation is there.
    pub has_pre_resize_capacity: bool,
    pub access: Arc<Access>,
}

impl Volume {
    pub fn is_bound_to(&self, key: &Key, uid: &Uid) -> bool {
        self.claim == *key && self.claim_uid.as_ref().is_none_or(|bound| bound == uid)
    }
}

/// How a volume is reached. Volumes of one storage class usually share one of these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    pub source: Source,
    pub layout: Layout,
    pub modes: BTreeSet<AccessMode>,
    pub modify_secret: Option<Key>,
    pub expand_secret: Option<Key>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Source {
    #[default]
    Csi,
    InTree,
    /// In-tree, with no CSI volume id to be had, for this reason.
    Untranslatable(Name),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Layout {
    #[default]
    Block,
    Mount {
        fs_type: String,
        options: Vec<String>,
    },
}

/// Mount options can hold passwords.
impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block => f.write_str("Block"),
            Self::Mount { fs_type, .. } => write!(f, "Mount({fs_type:?})"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
    ReadWriteOncePod,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Class {
    pub driver: Name,
    pub parameters: BTreeMap<String, String>,
}

pub type Classes = BTreeMap<Name, Arc<Class>>;
