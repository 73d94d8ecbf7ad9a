//! The generated messages, and how to read from JSON those fields that have another shape there.
//! `proto/kubernetes_json.rs` says which field is read in which way.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time as JsonTime;
use serde::{Deserialize, Deserializer};

include!(concat!(env!("OUT_DIR"), "/kubernetes.rs"));

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

impl From<JsonTime> for Time {
    fn from(time: JsonTime) -> Self {
        Self { seconds: time.0.as_second() }
    }
}

fn text<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    String::deserialize(json).map(String::into_bytes)
}

fn entries<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<Entry>, D::Error> {
    let map = BTreeMap::<String, String>::deserialize(json)?;
    Ok(map.into_iter().map(|(key, value)| Entry { key, value: value.into() }).collect())
}

fn quantities<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<QuantityEntry>, D::Error> {
    let entry = |(key, text)| QuantityEntry { key, value: Some(quantity_entry::Quantity { text }) };
    Ok(BTreeMap::<String, String>::deserialize(json)?.into_iter().map(entry).collect())
}

fn secrets<'de, D: Deserializer<'de>>(json: D) -> Result<BTreeMap<String, Vec<u8>>, D::Error> {
    // The parser's own error could quote a value.
    let map = BTreeMap::<String, Option<ByteString>>::deserialize(json)
        .map_err(|_| serde::de::Error::custom("a Secret's data is not base64"))?;
    Ok(map.into_iter().map(|(key, value)| (key, value.unwrap_or_default().0)).collect())
}
