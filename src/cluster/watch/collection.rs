//! The objects that one list or watch is about.

use std::time::Duration;

use kube::core::ObjectList;
use serde::de::DeserializeOwned;

use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::frames::Frames;
use crate::cluster::request::{ApiRequest, Resource, Verb};

/// A healthy watch ends at most this long after the timeout that we asked for.
pub const WATCH_SLACK: Duration = Duration::from_secs(5);

pub(super) const PAGE_SIZE: (&str, &str) = ("limit", "500");

#[derive(Clone, Debug)]
pub struct Collection {
    pub resource: Resource,
    pub namespace: Option<String>,
    /// `fieldSelector` or `labelSelector`, and its value.
    pub selector: Option<(&'static str, String)>,
}

impl Collection {
    pub fn all(resource: Resource) -> Self {
        Self { resource, namespace: None, selector: None }
    }

    pub fn request(&self, verb: Verb) -> ApiRequest {
        let request = ApiRequest::new(verb, self.resource, self.namespace.as_deref(), None);
        self.selector.iter().fold(request, |request, (key, value)| request.query(key, value))
    }

    /// Reads as JSON, a page at a time.
    pub async fn for_each<T: Clone + DeserializeOwned>(
        &self,
        client: &Client,
        mut take: impl FnMut(T),
    ) -> Result<(), ApiError> {
        let first = self.request(Verb::List).query(PAGE_SIZE.0, PAGE_SIZE.1);
        let mut next = Some(first.clone());
        while let Some(request) = next {
            let page: ObjectList<T> = client.json(request).await?;
            page.items.into_iter().for_each(&mut take);
            let token = page.metadata.continue_.filter(|token| !token.is_empty());
            next = token.map(|token| first.clone().query("continue", &token));
        }
        Ok(())
    }

    /// Starts one watch, which the server ends after [`watch_length`].
    pub async fn watch(&self, client: &Client, version: &str) -> Result<Frames, ApiError> {
        let length = watch_length(client);
        let request = (self.request(Verb::Watch))
            .query("watch", "true")
            .query("resourceVersion", version)
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &length.as_secs().to_string());
        Ok(Frames::new(client.stream(&request).await?, length + WATCH_SLACK))
    }
}

/// Without pings, a silent connection shows only when a watch fails to end, so watches are short.
pub fn watch_length(client: &Client) -> Duration {
    Duration::from_secs(if client.has_pings() { 60 } else { 10 })
}
