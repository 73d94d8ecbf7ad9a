//! Carries out what was decided. Each effect is a task that ends by sending one message.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::mpsc;

use super::Message;
use super::workers::Worker;
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::patch;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::secrets::Secrets;
use crate::cluster::wire;
use crate::decide::Name;
use crate::decide::call::{Failure, Kind};
use crate::decide::objects::claim::{Key, Version};
use crate::decide::reconcile::effect::{Call, Object, Reply, Request};
use crate::decide::reconcile::situation::Situation;
use crate::sidecar::driver::{Link, Order};

pub struct Effects {
    pub client: Client,
    pub inbox: mpsc::Sender<Message>,
    /// The latest connection, whether or not it is still open.
    pub link: Link,
    pub extra_metadata: bool,
}

/// Whom an effect is for.
pub struct Sponsor {
    pub key: Key,
    /// Tells this claim's work from that of an earlier claim with the same name.
    pub work: u64,
    pub kind: Kind,
    pub _worker: Arc<Worker>,
}

pub struct Ended {
    pub sponsor: Sponsor,
    pub outcome: Outcome,
}

pub enum Outcome {
    Call {
        handle: Name,
        result: Result<Reply, Failure>,
    },
    Request {
        request: Request,
        /// The cached version of the object that it was about, when it was sent.
        asked_at: Version,
        result: Result<Answer, ApiError>,
    },
}

pub enum Answer {
    Claim(Box<wire::Claim>),
    Volume(Box<wire::Volume>),
    ClaimIsGone,
    VolumeIsGone(Name),
    Secret(Secrets),
}

impl Effects {
    pub fn call(&self, sponsor: Sponsor, call: &Call, at: &Situation, secrets: Secrets) {
        let mut order = Order::new(call, at, secrets);
        if self.extra_metadata {
            order.add_metadata(at);
        }
        let (link, handle) = (self.link.clone(), at.volume.handle.clone());
        self.spawn(
            sponsor,
            async move { Outcome::Call { handle, result: link.send(order).await } },
        );
    }

    pub fn request(&self, sponsor: Sponsor, request: Request, at: &Situation) {
        let on_volume =
            |verb| ApiRequest::new(verb, Resource::VOLUMES, None, Some(&at.claim.volume));
        let (object, api_request) = match &request {
            Request::WriteClaim { after, .. } => {
                let write = ApiRequest::on(Verb::Patch, Resource::CLAIM_STATUS, at.key);
                (Object::Claim, write.json(&patch::claim_status(at.claim, after)))
            }
            Request::WriteVolume(change) => {
                (Object::Volume, on_volume(Verb::Patch).json(&patch::volume(at, change)))
            }
            Request::Read(Object::Claim) => {
                (Object::Claim, ApiRequest::on(Verb::Get, Resource::CLAIMS, at.key))
            }
            Request::Read(Object::Volume) => (Object::Volume, on_volume(Verb::Get)),
            Request::ReadSecret(key) => {
                let (client, key) = (self.client.clone(), key.clone());
                return self.spawn(sponsor, async move {
                    let result = Secrets::read(&client, &key).await.map(Answer::Secret);
                    Outcome::Request { request, asked_at: Version::default(), result }
                });
            }
        };
        let (asked_at, gone) = match object {
            Object::Claim => (at.claim.version, Answer::ClaimIsGone),
            Object::Volume => (at.volume.version, Answer::VolumeIsGone(at.claim.volume.clone())),
        };
        let client = self.client.clone();
        self.spawn(sponsor, async move {
            let result = client.bytes(&api_request).await.and_then(|body| match object {
                Object::Claim => wire::decode(&body).map(Answer::Claim),
                Object::Volume => wire::decode(&body).map(Answer::Volume),
            });
            let result = match result {
                Err(error)
                    if error.is(StatusCode::NOT_FOUND) && api_request.rule.verb == Verb::Get =>
                {
                    Ok(gone)
                }
                result => result,
            };
            Outcome::Request { request, asked_at, result }
        });
    }

    fn spawn(&self, sponsor: Sponsor, effect: impl Future<Output = Outcome> + Send + 'static) {
        let inbox = self.inbox.clone();
        tokio::spawn(async move {
            let outcome = effect.await;
            _ = inbox.send(Message::Ended(Box::new(Ended { sponsor, outcome }))).await;
        });
    }
}
