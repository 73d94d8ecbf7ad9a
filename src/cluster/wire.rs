//! Kubernetes objects as protobuf, generated from `proto/kubernetes.proto`.
//!
//! Protobuf costs the API server and us a fraction of what JSON does, and lets us step over every
//! field that we do not read.

use prost::Message;

use super::error::ApiError;
use crate::text::printable;

include!(concat!(env!("OUT_DIR"), "/kubernetes.rs"));

/// What every protobuf body from the API server starts with.
pub const MAGIC: &[u8] = b"k8s\0";

/// An object that can be listed and watched.
pub trait Object: Message + Default + 'static {
    fn meta(&self) -> Option<&ObjectMeta>;

    fn with_only(metadata: Option<ObjectMeta>) -> Self;

    /// An object that cannot be decoded comes out empty but for its metadata. That reads as "not
    /// ours", and holds up nothing else.
    fn decode_leniently(bytes: &[u8]) -> Self {
        Self::decode(bytes).unwrap_or_else(|error| {
            let metadata = AnyObject::decode(bytes).ok().and_then(|object| object.metadata);
            let name = metadata.as_ref().map_or("", |meta| &meta.name);
            tracing::warn!(name = %printable(name), %error, "Leaving alone an object that cannot be decoded");
            Self::with_only(metadata)
        })
    }
}

macro_rules! objects {
    ($($object:ty),*) => {$(
        impl Object for $object {
            fn meta(&self) -> Option<&ObjectMeta> {
                self.metadata.as_ref()
            }

            fn with_only(metadata: Option<ObjectMeta>) -> Self {
                let mut object = Self::default();
                object.metadata = metadata;
                object
            }
        }
    )*};
}

objects!(AnyObject, Claim, Volume, Class, Pod);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

/// The object's own bytes, out of a whole body.
pub fn unwrap(body: &[u8]) -> Result<Vec<u8>, ApiError> {
    let envelope = body.strip_prefix(MAGIC).ok_or_else(ApiError::not_protobuf)?;
    Ok(Envelope::decode(envelope)?.object)
}

pub fn decode<T: Message + Default>(body: &[u8]) -> Result<T, ApiError> {
    Ok(T::decode(unwrap(body)?.as_slice())?)
}

/// The value under `key`, if it is text.
pub fn lookup<'a>(entries: &'a [Entry], key: &str) -> Option<&'a str> {
    str::from_utf8(&entries.iter().find(|entry| entry.key == key)?.value).ok()
}

/// The quantity under the key `storage`.
pub fn storage(entries: &[QuantityEntry]) -> Option<&str> {
    Some(&entries.iter().find(|entry| entry.key == "storage")?.value.as_ref()?.text)
}
