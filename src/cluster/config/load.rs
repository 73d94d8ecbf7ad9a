//! From flags, kubeconfigs and the environment to the settings of one connection.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use http::Uri;
use http::uri::Scheme;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::kubeconfig::{self, Choice};
use super::overrides::{ConnectionFlags, given};
use super::{in_cluster, proxy};
use crate::cluster::client::{Client, connect, data_or_file};

pub struct Connection {
    pub client: Client,
    /// `--namespace`, or else the context's, or else the pod's, or else `default`.
    pub namespace: String,
    /// Host and port, for messages.
    pub server: String,
}

/// Connects where kubectl would. Nothing is sent yet.
pub fn open(flags: &ConnectionFlags, program: &str) -> Result<Connection> {
    let config = resolve(&kubeconfig::files(flags.kubeconfig.as_deref()), flags)?;
    let namespace = config.default_namespace.clone();
    let server = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
    let http = connect(config, program).context("cannot use the kubeconfig")?;
    let client = Client::new(http, None);
    let client = flags.request_timeout.into_iter().fold(client, Client::with_timeout);
    Ok(Connection { client, namespace, server })
}

/// The contexts that `--context` could name.
pub fn context_names(kubeconfig: Option<&Path>) -> Result<Vec<String>> {
    let merged = kubeconfig::read(&kubeconfig::files(kubeconfig))?;
    Ok(merged.contexts.into_iter().map(|context| context.name).collect())
}

/// For the sidecar: in-cluster, unless a kubeconfig or a server is given. `KUBECONFIG` is not read.
pub fn load(kubeconfig: Option<&Path>, master: Option<&str>) -> Result<Config> {
    let scheme = if kubeconfig.is_some() { "https" } else { "http" };
    let server = master.map(|master| with_scheme(master, scheme));
    if let Some(server) = &server {
        server.parse::<Uri>().context("--master is not a URL")?;
    } else if kubeconfig.is_none() {
        in_cluster::cluster_and_user()
            .context("no in-cluster configuration; outside a pod, pass --kubeconfig or --master")?;
    }
    let files: Vec<_> = kubeconfig.map(PathBuf::from).into_iter().collect();
    resolve(&files, &ConnectionFlags { server, ..Default::default() })
}

fn resolve(files: &[PathBuf], flags: &ConnectionFlags) -> Result<Config> {
    let merged = kubeconfig::read(files)?;
    let has_context = given(&flags.context).or(given(&merged.current_context)).is_some();
    let Choice { mut cluster, mut user, namespace } = kubeconfig::choose(merged, flags)?;
    let pod = in_cluster::cluster_and_user().ok();
    let namespace = (given(&flags.namespace).map(String::from).or(namespace))
        .or_else(|| pod.is_some().then(in_cluster::own_namespace));
    if cluster.server.is_none() && given(&flags.server).is_none() {
        (cluster, user) = match pod {
            Some(own) => own,
            None if files.is_empty() => {
                bail!("there is no kubeconfig: pass --kubeconfig or set KUBECONFIG")
            }
            None if has_context => bail!("the kubeconfig names no server for this context"),
            None => bail!("the kubeconfig has no current context: pass --context"),
        };
    }
    flags.override_cluster(&mut cluster);
    flags.override_user(&mut user);
    let mut config = combine(&cluster, user)?;
    config.default_namespace = namespace.unwrap_or(config.default_namespace);
    Ok(config)
}

/// kube's own conversion fails on a `NO_PROXY` that kubectl takes, such as one that ends in a comma.
fn combine(cluster: &Cluster, user: AuthInfo) -> Result<Config> {
    let (server, login) = server_url(cluster.server.as_deref().unwrap_or_default())?;
    let mut config = Config::new(server);
    let variable = |name: &str| std::env::var(name).ok();
    config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), variable)?;
    let has_details = user.impersonate_uid.is_some()
        || user.impersonate_groups.is_some()
        || user.impersonate_user_extra.is_some();
    ensure!(
        user.impersonate.is_some() || !has_details,
        "a group, UID or extra to impersonate needs a user too: pass --as"
    );
    if config.cluster_url.scheme() == Some(&Scheme::HTTPS) {
        config.auth_info = user;
        add_trust(&mut config, cluster)?;
    } else {
        // As in kubectl, the user's token is never sent in the clear, though the URL's password is.
        config.auth_info = AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..Default::default()
        };
    }
    if let (Some(login), None) = (login, &config.auth_info.username) {
        let (name, password) = login.split_once(':').unwrap_or((&login, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        config.auth_info.username = Some(decode(name));
        config.auth_info.password = Some(decode(password).into());
    }
    Ok(config)
}

/// Splits off any `user:password` in the URL. Without a scheme, kubectl speaks plain HTTP.
fn server_url(text: &str) -> Result<(Uri, Option<String>)> {
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    let url = with_scheme(text, "http").parse().ok().filter(is_http);
    let mut url = url.context("the server's address is not an http or https URL")?.into_parts();
    let authority = url.authority.as_ref().map(ToString::to_string).unwrap_or_default();
    let (login, host) = authority.rsplit_once('@').unzip();
    url.authority = Some(host.unwrap_or(&authority).parse()?);
    Ok((Uri::from_parts(url)?, login.map(String::from)))
}

fn with_scheme(address: &str, scheme: &str) -> String {
    if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") }
}

fn add_trust(config: &mut Config, cluster: &Cluster) -> Result<()> {
    let (data, file) = (&cluster.certificate_authority_data, &cluster.certificate_authority);
    let pem = data_or_file("certificate-authority", data.as_deref(), file.as_deref())?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    if let Some(pem) = &pem {
        ensure!(
            !config.accept_invalid_certs,
            "certificate-authority and insecure-skip-tls-verify are both set: remove one"
        );
        let roots = CertificateDer::pem_slice_iter(pem).flatten().map(|root| root.to_vec());
        let roots: Vec<_> = roots.collect();
        ensure!(!roots.is_empty(), "certificate-authority holds no PEM certificate");
        config.root_cert = Some(roots);
        if data.is_none() {
            config.root_cert_file = file.as_ref().map(PathBuf::from);
        }
    }
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        let bare = Cluster {
            certificate_authority: None,
            certificate_authority_data: None,
            ..cluster.clone()
        };
        let described = ExecAuthCluster::try_from(&bare)?;
        exec.cluster = Some(ExecAuthCluster { certificate_authority_data: pem, ..described });
    }
    Ok(())
}
