//! Finds the API server, and builds the HTTP stack that talks to it.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use http::HeaderValue;
use http::header::USER_AGENT;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tower::{BoxError, ServiceBuilder};

/// In-cluster, unless a kubeconfig or a server is given. `KUBECONFIG` is not read.
pub async fn load(kubeconfig: Option<&Path>, master: Option<&str>) -> anyhow::Result<Config> {
    let server = |master: &str, scheme: &str| {
        let url =
            if master.contains("://") { master.to_owned() } else { format!("{scheme}://{master}") };
        url.parse::<http::Uri>().with_context(|| format!("--master {master:?} is not a URL"))
    };
    match (kubeconfig, master) {
        (None, None) => Config::incluster()
            .context("no in-cluster configuration; outside a pod, pass --kubeconfig or --master"),
        (None, Some(master)) => Ok(Config::new(server(master, "http")?)),
        (Some(path), master) => {
            let cannot_use = || format!("cannot use the kubeconfig {}", path.display());
            let file =
                Kubeconfig::read_from(path).map_err(without_excerpt).with_context(cannot_use)?;
            let options = KubeConfigOptions::default();
            let mut config =
                Config::from_custom_kubeconfig(file, &options).await.with_context(cannot_use)?;
            if let Some(master) = master {
                config.cluster_url = server(master, "https")?;
            }
            Ok(config)
        }
    }
}

/// A YAML error quotes the lines around the mistake, and in a kubeconfig those hold credentials.
pub fn without_excerpt(error: kube::config::KubeconfigError) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

/// kube's own stack but for the socket: no Nagle delay, keep-alives that find a dead peer, small
/// read buffers, and no hidden retries of writes.
pub fn connect(mut config: Config, program: &str) -> anyhow::Result<kube::Client> {
    // An error only means that a provider is already in place.
    _ = rustls::crypto::ring::default_provider().install_default();
    let agent = format!("{program}/{}", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::try_from(agent)?));
    config.default_retry = false;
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

/// Go never sends these through a proxy.
fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
