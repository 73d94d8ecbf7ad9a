//! Cuts a list or a watch into objects while it streams in, so that only one is held at a time.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use http_body_util::BodyExt;
use kube::client::Body;
use prost::Message;
use tokio::time::timeout;

use super::error::ApiError;
use super::wire::{self, MAGIC};

/// Far above etcd's limit on an object. A longer frame means that we have lost our place.
const LONGEST_FRAME: usize = 64 << 20;

pub struct Frames {
    body: Body,
    buffer: BytesMut,
    /// How long the stream may stay silent.
    patience: Duration,
}

/// A field of a list.
pub enum ListPart {
    Meta(BytesMut),
    Item(BytesMut),
}

impl Frames {
    pub fn new(body: Body, patience: Duration) -> Self {
        Self { body, buffer: BytesMut::new(), patience }
    }

    /// A watch is a run of events, each behind its length as four bytes. Gives the event's type
    /// and its object's bytes. Nothing is lost if the wait is cancelled.
    pub async fn next_event(&mut self) -> Result<Option<(String, Vec<u8>)>, ApiError> {
        if self.buffer.is_empty() && !self.read_more().await? {
            return Ok(None);
        }
        self.fill(4).await?;
        let length = (&self.buffer[..4]).get_u32() as usize;
        let event = wire::WatchEvent::decode(&self.take(4 + length).await?[4..])?;
        Ok(Some((event.r#type, wire::unwrap(&event.object.unwrap_or_default().raw)?)))
    }

    /// Steps into a list's envelope, and says how many bytes the list inside it has.
    pub async fn open_list(&mut self) -> Result<usize, ApiError> {
        if self.take(MAGIC.len()).await? != MAGIC {
            return Err(ApiError::not_protobuf());
        }
        loop {
            match self.field_header().await? {
                (2, length, _) => return Ok(length),
                (_, length, _) => drop(self.take(length).await?),
            }
        }
    }

    /// The next field within the `remaining` bytes of an opened list.
    pub async fn next_part(&mut self, remaining: &mut usize) -> Result<Option<ListPart>, ApiError> {
        while *remaining > 0 {
            let (field, length, header) = self.field_header().await?;
            let bytes = self.take(length).await?;
            *remaining = remaining.saturating_sub(header + length);
            match field {
                1 => return Ok(Some(ListPart::Meta(bytes))),
                2 => return Ok(Some(ListPart::Item(bytes))),
                _ => {}
            }
        }
        // Reading to the end lets the connection be used again.
        while self.read_more().await? {
            self.buffer.clear();
        }
        Ok(None)
    }

    /// A field's number, its length, and the length of this header. Lists have only fields that
    /// carry a length.
    async fn field_header(&mut self) -> Result<(usize, usize, usize), ApiError> {
        let (tag, tag_size) = self.varint().await?;
        if tag & 7 != 2 {
            return Err(ApiError::not_protobuf());
        }
        let (length, length_size) = self.varint().await?;
        Ok((tag >> 3, length, tag_size + length_size))
    }

    async fn varint(&mut self) -> Result<(usize, usize), ApiError> {
        let mut size = 1;
        loop {
            self.fill(size).await?;
            if self.buffer[size - 1] < 0x80 || size == 10 {
                return Ok((prost::decode_length_delimiter(self.buffer.split_to(size))?, size));
            }
            size += 1;
        }
    }

    async fn take(&mut self, length: usize) -> Result<BytesMut, ApiError> {
        if length > LONGEST_FRAME {
            return Err(ApiError::not_protobuf());
        }
        self.fill(length).await?;
        Ok(self.buffer.split_to(length))
    }

    async fn fill(&mut self, length: usize) -> Result<(), ApiError> {
        while self.buffer.len() < length {
            if !self.read_more().await? {
                return Err(ApiError::Unreachable("the answer ended too soon".into()));
            }
        }
        Ok(())
    }

    /// `false` at the end of the body.
    async fn read_more(&mut self) -> Result<bool, ApiError> {
        loop {
            let frame = timeout(self.patience, self.body.frame())
                .await
                .map_err(|_| ApiError::timed_out())?;
            let Some(frame) = frame else { return Ok(false) };
            let frame = frame.map_err(|error| ApiError::unreachable(&error))?;
            if let Some(data) = frame.data_ref().filter(|data| !data.is_empty()) {
                self.buffer.extend_from_slice(data);
                return Ok(true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(number: u8, content: &[u8]) -> Vec<u8> {
        let mut bytes = vec![number << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
        [bytes.as_slice(), content].concat()
    }

    async fn items(body: &[u8]) -> Result<Vec<usize>, ApiError> {
        let mut frames = Frames::new(Body::from(body.to_vec()), Duration::from_secs(60));
        let mut remaining = frames.open_list().await?;
        let mut lengths = Vec::new();
        while let Some(part) = frames.next_part(&mut remaining).await? {
            if let ListPart::Item(item) = part {
                lengths.push(item.len());
            }
        }
        Ok(lengths)
    }

    /// A cut list that passed for a whole one would sweep live claims from the cache.
    #[tokio::test]
    async fn a_list_cut_anywhere_is_an_error() {
        let list =
            [field(1, b"meta"), field(2, &[7; 300]), field(9, b"new"), field(2, &[])].concat();
        let body = [MAGIC, &field(1, b"type"), &field(2, &list)].concat();
        assert_eq!(items(&body).await.unwrap(), [300, 0]);
        for length in 0..body.len() {
            assert!(items(&body[..length]).await.is_err(), "cut at {length}");
        }
    }

    #[tokio::test]
    async fn noise_is_an_error_or_a_list_but_never_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut errors = 0;
        for _ in 0..2000 {
            let noise =
                std::iter::repeat_with(|| random.choice([0x12, 0x0a, 0xff, 0, 1, 5]).unwrap());
            let body: Vec<u8> = MAGIC.iter().copied().chain(noise.take(24)).collect();
            errors += usize::from(items(&body).await.is_err());
        }
        assert!(errors > 1000);
    }
}
