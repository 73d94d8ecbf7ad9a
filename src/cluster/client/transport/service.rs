//! Puts credentials on a request, and the request on a connection.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use http::header::{AUTHORIZATION, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use kube::Config;
use kube::client::{Body, ConfigExt};
use tower::ServiceBuilder;

use super::connection::{Payload, SendError};
use super::credentials::Credentials;
use super::dial::{Dialer, Protocol};
use super::pool::{Pool, Slot};
use crate::cluster::client::term::Term;
use crate::cluster::error::ApiError;

/// Each try that a closing connection turns away retires it, so few are ever needed.
const MOST_TRIES: usize = 3;

/// A client that sends no write twice by itself. A request with a [`Term`] among its extensions
/// is sent only within that term, and one with a [`Route`](super::Route) takes that.
pub fn connect(mut config: Config, program: &str) -> Result<kube::Client> {
    let agent = format!("{program}/{}", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::try_from(agent)?));
    let headers = config.extra_headers_layer().context("cannot impersonate that user")?;
    let pool = Pool::new(Dialer::new(&config)?);
    let credentials = Credentials::new(config.auth_info.clone())?;
    let transport = Arc::new(Transport { pool, credentials });
    let service = (ServiceBuilder::new().layer(config.base_uri_layer()).layer(headers))
        .service_fn(move |request| transport.clone().answer(request).boxed());
    Ok(kube::Client::new(service, config.default_namespace))
}

type Answer = UnsyncBoxBody<Bytes, hyper::Error>;

struct Transport {
    pool: Pool,
    credentials: Credentials,
}

impl Transport {
    async fn answer(self: Arc<Self>, request: Request<Body>) -> Result<Response<Answer>, ApiError> {
        let (response, slot) = self.send(request).await?;
        // The request has its room on the connection until its body is dropped.
        let hold = move |frame| {
            let _held = &slot;
            frame
        };
        Ok(response.map(|body| body.map_frame(hold).boxed_unsync()))
    }

    async fn send(&self, request: Request<Body>) -> Result<(Response<Incoming>, Slot), ApiError> {
        let credential = self.credentials.current().await;
        let credential = credential.map_err(|error| ApiError::not_sent(&format!("{error:#}")))?;
        let (mut head, body) = request.into_parts();
        head.headers.extend(credential.authorization.map(|value| (AUTHORIZATION, value)));
        let body = body.collect_bytes().await.map_err(|error| ApiError::unreachable(&error))?;
        let route = head.extensions.remove().unwrap_or_default();
        let mut tries = 0;
        let (response, slot) = loop {
            let slot = self.pool.reserve(credential.identity.as_ref(), route).await;
            let slot = slot.map_err(|error| ApiError::no_answer(&format!("{error:#}")))?;
            if head.extensions.get().is_some_and(Term::is_over) {
                return Err(ApiError::not_leading());
            }
            let request = self.address(head.clone(), &body, slot.connection().protocol());
            let failure = match slot.connection().send(request).await {
                Ok(response) => break (response, slot),
                Err(failure) => failure,
            };
            self.pool.retire(&slot);
            tries += 1;
            match failure {
                SendError::Unsent(_) if tries < MOST_TRIES => {}
                // A connection may have died while it was idle.
                SendError::Broken(_) if tries == 1 && head.method == Method::GET => {}
                SendError::Unsent(error) | SendError::Broken(error) => {
                    return Err(ApiError::unreachable(&error));
                }
            }
        };
        if response.status() == StatusCode::UNAUTHORIZED {
            self.credentials.reject().await;
            if let Some(advice) = self.credentials.advice() {
                return Err(ApiError::status(StatusCode::UNAUTHORIZED, advice));
            }
        }
        Ok((response, slot))
    }

    /// HTTP/1.1 names the server in a header, and in the URL too only for a proxy.
    fn address(
        &self,
        mut head: http::request::Parts,
        body: &Bytes,
        protocol: Protocol,
    ) -> Request<Payload> {
        if protocol == Protocol::Http1 {
            let host = head.uri.authority().and_then(|host| host.as_str().parse().ok());
            head.headers.extend(host.map(|host: HeaderValue| (HOST, host)));
            if let Some(proxy) = self.pool.dialer.forwarding_proxy() {
                let login = proxy.basic_auth().cloned();
                head.headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login)));
            } else {
                head.uri = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
            }
        }
        Request::from_parts(head, Full::new(body.clone()))
    }
}
