//! The body of an answer that holds one object.

use bytes::Bytes;
use prost::Message;
use serde::de::DeserializeOwned;

use super::messages::Envelope;
use crate::cluster::error::ApiError;

/// What every protobuf body from the API server starts with.
pub const MAGIC: &[u8] = b"k8s\0";

/// The object's own bytes, out of a whole protobuf body.
pub fn unwrap(body: &Bytes) -> Result<Bytes, ApiError> {
    let envelope = body.strip_prefix(MAGIC).ok_or_else(ApiError::not_protobuf)?;
    Ok(Envelope::decode(body.slice_ref(envelope))?.object)
}

pub fn decode<T: Message + Default + DeserializeOwned>(body: &Bytes) -> Result<T, ApiError> {
    if body.starts_with(MAGIC) {
        Ok(T::decode(&*unwrap(body)?)?)
    } else {
        Ok(serde_json::from_slice(body)?)
    }
}
