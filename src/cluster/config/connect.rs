//! Finds the API server, and builds the HTTP stack that talks to it.

use std::net::IpAddr;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

/// kube's own stack but for the socket: no Nagle delay, keep-alives that find a dead peer, small
/// read buffers, and no hidden retries of writes.
pub fn connect(mut config: Config, program: &str) -> anyhow::Result<kube::Client> {
    install_tls_provider();
    let agent = format!("{program}/{}", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::try_from(agent)?));
    config.default_retry = false;
    if config.cluster_url.scheme() == Some(&http::uri::Scheme::HTTP) {
        // Or kube would insist on the system's roots, and the image has none.
        config.root_cert.get_or_insert_default();
    }
    if config.proxy_url.is_some() && !is_loopback(&config.cluster_url) {
        return Ok(kube::Client::try_from(config)?);
    }

    let mut socket = HttpConnector::new();
    socket.enforce_http(false);
    socket.set_nodelay(true);
    socket.set_connect_timeout(Some(Duration::from_secs(10)));
    socket.set_keepalive(Some(Duration::from_secs(30)));
    socket.set_keepalive_interval(Some(Duration::from_secs(5)));
    socket.set_keepalive_retries(Some(3));
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(64 * 1024)
        .build::<_, Body>(config.rustls_https_connector_with_connector(socket)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// rustls panics at first use unless its features happen to name exactly one provider.
pub fn install_tls_provider() {
    // An error only means that one is in place already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

/// Go never sends these through a proxy.
fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
