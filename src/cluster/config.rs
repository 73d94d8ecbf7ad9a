//! Finds the API server, and builds the HTTP stack that talks to it.

use std::env;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use http::HeaderValue;
use http::header::USER_AGENT;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tower::{BoxError, ServiceBuilder};

/// In-cluster, unless a kubeconfig or a server is given. `KUBECONFIG` is not read.
pub async fn load(kubeconfig: Option<&Path>, master: Option<&str>) -> anyhow::Result<Config> {
    let server = |master: &str, scheme: &str| {
        let url =
            if master.contains("://") { master.to_owned() } else { format!("{scheme}://{master}") };
        url.parse::<http::Uri>().with_context(|| format!("--master {master:?} is not a URL"))
    };
    match (kubeconfig, master) {
        (None, None) => in_cluster()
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

/// Where a pod's token, CA and namespace are mounted.
fn service_account_folder() -> PathBuf {
    let usual = "/var/run/secrets/kubernetes.io/serviceaccount";
    env::var_os("CSI_MODIFIER_SERVICE_ACCOUNT_DIR").unwrap_or(usual.into()).into()
}

/// kube reads the token and the CA again from their files as they rotate.
fn in_cluster() -> anyhow::Result<Config> {
    let variable = |name| env::var(name).with_context(|| format!("cannot read {name}"));
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let mut config = Config::new(format!("https://{host}:{port}").parse()?);

    let [token, ca] = ["token", "ca.crt"].map(|file| service_account_folder().join(file));
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    std::fs::File::open(&token).with_context(|| cannot_read(&token))?;
    let roots = CertificateDer::pem_file_iter(&ca)
        .and_then(|roots| roots.map(|root| Ok(root?.to_vec())).collect())
        .with_context(|| cannot_read(&ca))?;
    config.root_cert = Some(roots);
    config.root_cert_file = Some(ca);
    config.auth_info.token_file = Some(token.to_string_lossy().into_owned());
    Ok(config)
}

/// The namespace of the pod that we run in, or `default`.
pub fn own_namespace() -> String {
    let mounted = std::fs::read_to_string(service_account_folder().join("namespace"));
    [env::var("POD_NAMESPACE").ok(), mounted.ok()]
        .into_iter()
        .flatten()
        .map(|namespace| namespace.trim().to_owned())
        .find(|namespace| !namespace.is_empty())
        .unwrap_or_else(|| "default".into())
}

/// A YAML error quotes the lines around the mistake, and in a kubeconfig those hold credentials.
pub fn without_excerpt(error: kube::config::KubeconfigError) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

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
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Go never sends these through a proxy.
fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
