//! Requests to servers other than the API server.

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use kube::Config;
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use crate::cluster::error::root_cause;
use crate::text::{cut, printable};

const LONGEST_QUOTE: usize = 200;

/// Follows no redirect and uses no proxy.
#[derive(Clone)]
pub struct Http(kube::Client);

impl Http {
    /// Takes the trust and the credentials of `config`, for any server. No connection is kept, as
    /// those to a thousand kubelets would take more memory than all else.
    pub fn new(config: &Config) -> Result<Self> {
        let connections = legacy::Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(0)
            .build::<_, Body>(config.rustls_https_connector()?);
        let service = (ServiceBuilder::new().option_layer(config.auth_layer()?))
            .map_err(BoxError::from)
            .service(connections);
        Ok(Self(kube::Client::new(service, "")))
    }

    pub async fn send(&self, request: http::request::Builder) -> Result<Response<Body>> {
        let request: Request<Body> = request.body(Body::empty())?;
        self.0.send(request).await.map_err(|error| anyhow!("{}", root_cause(&error)))
    }
}

/// The body of a successful answer.
pub(super) async fn read(response: Response<Body>, most_mebibytes: usize) -> Result<Bytes> {
    let status = response.status();
    let body = Limited::new(response.into_body(), most_mebibytes << 20).collect().await;
    let body = match body {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => {
            return Err(anyhow!("its answer is longer than {most_mebibytes} MiB"));
        }
        Err(error) => return Err(anyhow!(error)),
    };
    let start = String::from_utf8_lossy(&body[..body.len().min(LONGEST_QUOTE)]);
    ensure!(status.is_success(), "it answers {status}: {}", printable(start.trim()));
    Ok(body)
}

/// serde's errors quote the text that they stumbled over, which may be of any length.
pub(super) fn not_json(error: serde_json::Error) -> anyhow::Error {
    anyhow!("its answer cannot be read: {}", printable(cut(&error.to_string(), LONGEST_QUOTE)))
}
