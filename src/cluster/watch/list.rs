//! A list that is read page by page, and object by object within a page.

use prost::Message;
use serde::Deserialize;

use super::collection::{Collection, PAGE_SIZE};
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::frames::{Encoding, Frames, ListPart};
use crate::cluster::request::Verb;
use crate::cluster::wire::{self, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// From the API server's cache, which is quick and may be behind.
    Any,
    /// No older than anything that was seen before the list began.
    Latest,
}

pub struct List<'a> {
    client: &'a Client,
    collection: &'a Collection,
    frames: Frames,
    rest: Rest,
    meta: wire::ListMeta,
}

/// What is left of the page.
enum Rest {
    ProtobufBytes(usize),
    UnreadJson,
    /// The items of a JSON page. They are kept as protobuf, as `List` does not know their type.
    Items(std::vec::IntoIter<Vec<u8>>),
}

#[derive(Deserialize)]
struct JsonList<T> {
    metadata: wire::ListMeta,
    items: Option<Vec<T>>,
}

impl<'a> List<'a> {
    pub async fn start(
        client: &'a Client,
        collection: &'a Collection,
        freshness: Freshness,
    ) -> Result<Self, ApiError> {
        match freshness {
            Freshness::Any => {
                Self::page(client, collection, &[PAGE_SIZE, ("resourceVersion", "0")]).await
            }
            Freshness::Latest => Self::page(client, collection, &[PAGE_SIZE]).await,
        }
    }

    pub(super) async fn page(
        client: &'a Client,
        collection: &'a Collection,
        query: &[(&str, &str)],
    ) -> Result<Self, ApiError> {
        let request = collection.request(Verb::List);
        let request = query.iter().fold(request, |request, (key, value)| request.query(key, value));
        let mut frames = Frames::new(client.stream(&request).await?, client.timeout());
        let rest = match frames.encoding {
            Encoding::Protobuf => Rest::ProtobufBytes(frames.open_list().await?),
            Encoding::Json => Rest::UnreadJson,
        };
        Ok(Self { client, collection, frames, rest, meta: wire::ListMeta::default() })
    }

    pub async fn next<T: Object>(&mut self) -> Result<Option<T>, ApiError> {
        loop {
            let object = self.next_on_page().await?;
            if object.is_some() || self.meta.next_page.is_empty() {
                return Ok(object);
            }
            let query = [PAGE_SIZE, ("continue", &self.meta.next_page)];
            *self = Self::page(self.client, self.collection, &query).await?;
        }
    }

    pub(super) async fn next_on_page<T: Object>(&mut self) -> Result<Option<T>, ApiError> {
        loop {
            match &mut self.rest {
                Rest::ProtobufBytes(remaining) => match self.frames.next_part(remaining).await? {
                    Some(ListPart::Item(bytes)) => return Ok(Some(T::decode_leniently(&bytes))),
                    Some(ListPart::Meta(bytes)) => self.meta = wire::ListMeta::decode(bytes)?,
                    None => return Ok(None),
                },
                Rest::UnreadJson => {
                    let page: JsonList<T> = self.frames.whole_json().await?;
                    let items = page.items.into_iter().flatten().map(|item| item.encode_to_vec());
                    self.rest = Rest::Items(items.collect::<Vec<_>>().into_iter());
                    self.meta = page.metadata;
                }
                Rest::Items(items) => return Ok(items.next().map(|it| T::decode_leniently(&it))),
            }
        }
    }

    /// The version is known once the list has been read to its end.
    pub fn version(&self) -> &str {
        &self.meta.resource_version
    }
}
