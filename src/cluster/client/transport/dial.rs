//! Opens a socket to the server, through a proxy if there is one.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, TryFutureExt};
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use kube::Config;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{ServiceExt, service_fn};

use super::tls::{HTTP1, HTTP2, Identity, Tls};

/// Shared among a name's addresses, so that a dead one leaves time for the next.
const TCP_TIMEOUT: Duration = Duration::from_secs(8);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
pub type Socket = Box<dyn Io>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

pub struct Dialer {
    server: Uri,
    proxy: Option<Intercept>,
    /// Only if the server or the proxy speaks it, since it may need the system's roots.
    tls: Option<Tls>,
}

impl Dialer {
    pub fn new(config: &Config) -> Result<Self> {
        let server = config.cluster_url.clone();
        let parse = |url: &Uri| {
            let proxy = Matcher::builder().all(url.to_string()).build().intercept(&server);
            proxy.context("the proxy's URL is not valid")
        };
        let proxy = config.proxy_url.as_ref().map(parse).transpose()?;
        let needs_tls = is_https(&server) || proxy.as_ref().is_some_and(|it| is_https(it.uri()));
        Ok(Self { server, proxy, tls: needs_tls.then(|| Tls::new(config)).transpose()? })
    }

    /// The HTTP proxy that is handed whole requests, and asked for no tunnel, as they are plain.
    pub fn forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|proxy| !is_https(&self.server) && !is_socks(proxy.uri()))
    }

    pub async fn dial(
        &self,
        identity: Option<&Identity>,
        preferred: Protocol,
    ) -> Result<(Socket, Protocol)> {
        let socket = match &self.proxy {
            None => tcp(&self.server).await?,
            Some(proxy) => (self.through(proxy, identity).await)
                .with_context(|| format!("cannot get through the proxy {}", proxy.uri()))?,
        };
        let Some(tls) = self.tls.as_ref().filter(|_| is_https(&self.server)) else {
            return Ok((socket, Protocol::Http1));
        };
        let offered: &[_] = if preferred == Protocol::Http2 { &[HTTP2, HTTP1] } else { &[HTTP1] };
        let stream = tls.handshake(socket, host(&self.server), identity, offered).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        Ok((Box::new(stream), if is_http2 { Protocol::Http2 } else { Protocol::Http1 }))
    }

    async fn through(&self, proxy: &Intercept, identity: Option<&Identity>) -> Result<Socket> {
        let url = proxy.uri();
        let mut socket = tcp(url).await?;
        if let Some(tls) = self.tls.as_ref().filter(|_| is_https(url)) {
            // Like Go, this holds a proxy to the cluster's CA.
            socket = Box::new(tls.handshake(socket, host(url), identity, &[HTTP1]).await?);
        }
        if self.forwarding_proxy().is_some() {
            return Ok(socket);
        }
        let mut socket = Some(TokioIo::new(socket));
        let opened = service_fn(move |_: Uri| {
            std::future::ready(socket.take().ok_or(std::io::Error::other("the socket is in use")))
        });
        let target = with_port(&self.server)?;
        let tunnel = if is_socks(url) {
            let mut socks = SocksV5::new(url.clone(), opened);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.oneshot(target).map_err(anyhow::Error::from).boxed()
        } else {
            let login: Option<HeaderValue> = proxy.basic_auth().cloned();
            let tunnel =
                login.into_iter().fold(Tunnel::new(url.clone(), opened), Tunnel::with_auth);
            tunnel.oneshot(target).map_err(anyhow::Error::from).boxed()
        };
        Ok(tunnel.await?.into_inner())
    }
}

async fn tcp(url: &Uri) -> Result<Socket> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(TCP_TIMEOUT));
    match connector.oneshot(with_port(url)?).await {
        Ok(socket) => Ok(Box::new(socket.into_inner())),
        // The outer error only names the step.
        Err(error) => Err(anyhow::anyhow!("{}", anyhow::Error::from(error).root_cause())),
    }
}

fn with_port(url: &Uri) -> Result<Uri> {
    let scheme = url.scheme_str().unwrap_or_default();
    let usual = match scheme {
        "http" => 80,
        "https" => 443,
        _ => 1080,
    };
    Ok(format!("{scheme}://{}:{}", host(url), url.port_u16().unwrap_or(usual)).parse()?)
}

fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default()
}

fn is_https(url: &Uri) -> bool {
    url.scheme() == Some(&Scheme::HTTPS)
}

fn is_socks(url: &Uri) -> bool {
    url.scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}
