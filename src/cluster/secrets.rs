//! Reads a secret for one call.

use super::client::Client;
use super::error::ApiError;
use super::request::{ApiRequest, Resource, Verb};
use super::wire;
use crate::decide::objects::claim::Key;
use crate::decide::objects::secret::Secrets;

pub async fn read(client: &Client, key: &Key) -> Result<Secrets, ApiError> {
    // The names can come from annotations, which nothing else has checked.
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
    };
    if !is_name(&key.namespace) || !is_name(&key.name) {
        return Err(ApiError::NotSent("that is not a valid name for a secret".into()));
    }
    let secret: wire::Secret =
        client.object(&ApiRequest::on(Verb::Get, Resource::SECRETS, key)).await?;
    let as_text = |(name, value): (String, Vec<u8>)| match String::from_utf8(value) {
        Ok(text) => Ok((name, text)),
        Err(_) => Err(ApiError::NotSent(format!(
            "the value of key {name:?} is not UTF-8, which CSI requires"
        ))),
    };
    secret.data.into_iter().map(as_text).collect::<Result<_, _>>().map(Secrets::new)
}
