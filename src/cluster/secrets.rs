//! A secret's values, on their way from the API server to the driver and nowhere else.

use std::collections::BTreeMap;

use super::client::Client;
use super::error::ApiError;
use super::request::{ApiRequest, Resource, Verb};
use super::wire;
use crate::decide::claim::Key;

/// Has no `Debug` and no `Display`, so it cannot be logged.
#[derive(Clone, Default)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    /// Hiding shorter values would garble every message, and give them away by doing so.
    const SHORTEST_HIDDEN: usize = 4;

    pub async fn read(client: &Client, key: &Key) -> Result<Self, ApiError> {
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
        secret.data.into_iter().map(as_text).collect::<Result<_, _>>().map(Self)
    }

    pub fn expose(&self) -> BTreeMap<String, String> {
        self.0.clone()
    }

    /// Some drivers quote their whole request in an error.
    pub fn hide_in(&self, text: &str) -> String {
        let mut values: Vec<_> = self.0.values().map(|value| value.trim()).collect();
        values.retain(|value| value.len() >= Self::SHORTEST_HIDDEN);
        // The longest first, in case one holds another.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        values.into_iter().fold(text.to_owned(), |text, value| {
            let quoted = format!("{value:?}");
            text.replace(value, "[secret]").replace(&quoted[1..quoted.len() - 1], "[secret]")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_whole_trimmed_or_quoted() {
        let values = ["hunter2\n", "hunter2-and-more", "two\nlines", "1"];
        let secrets = Secrets(values.iter().map(|&value| (value.into(), value.into())).collect());
        let hidden = secrets.hide_in(r#"1: hunter2, hunter2-and-more, "two\nlines""#);
        assert_eq!(hidden, r#"1: [secret], [secret], "[secret]""#);
    }
}
