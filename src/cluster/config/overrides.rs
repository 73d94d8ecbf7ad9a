//! kubectl's connection flags, and how they override a kubeconfig.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::config::{AuthInfo, Cluster};

// An empty value counts as none. This is no doc comment, as clap would show it in `--help`.
#[derive(Clone, Default, clap::Args)]
pub struct ConnectionFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, display_order = 0)]
    pub namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig [default: as for kubectl]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Act as this user
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// Act as a member of this group; repeatable
    #[arg(long, global = true, hide = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// Give up on a request after this long
    #[arg(long, global = true, value_name = "DURATION", value_parser = request_timeout)]
    pub request_timeout: Option<Duration>,
    /// Act as the user with this UID
    #[arg(long, global = true, hide = true, value_name = "UID")]
    pub as_uid: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long, global = true, hide = true)]
    pub cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true, hide = true)]
    pub user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, hide = true, value_name = "URL")]
    pub server: Option<String>,
    /// The name that the server's certificate must have
    #[arg(long, global = true, hide = true, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// The certificate that signs the server's
    #[arg(long, global = true, hide = true, value_name = "FILE")]
    pub certificate_authority: Option<PathBuf>,
    /// Do not check the server's certificate
    #[arg(long, global = true, hide = true, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// A bearer token
    #[arg(long, global = true, hide = true)]
    pub token: Option<String>,
    /// A client certificate
    #[arg(long, global = true, hide = true, value_name = "FILE")]
    pub client_certificate: Option<PathBuf>,
    /// Its key
    #[arg(long, global = true, hide = true, value_name = "FILE")]
    pub client_key: Option<PathBuf>,
}

impl ConnectionFlags {
    /// The words that take another command to the same cluster, as the same user. A token is a
    /// secret, and stays out.
    pub fn to_words(&self) -> Vec<String> {
        let given = [
            ("--context", self.context.clone()),
            ("--kubeconfig", path(&self.kubeconfig)),
            ("--cluster", self.cluster.clone()),
            ("--user", self.user.clone()),
            ("--server", self.server.clone()),
            ("--tls-server-name", self.tls_server_name.clone()),
            ("--certificate-authority", path(&self.certificate_authority)),
            ("--client-certificate", path(&self.client_certificate)),
            ("--client-key", path(&self.client_key)),
            ("--as", self.as_user.clone()),
            ("--as-uid", self.as_uid.clone()),
        ];
        let groups = self.as_group.iter().map(|group| ("--as-group", Some(group.clone())));
        let pairs =
            given.into_iter().chain(groups).filter_map(|(it, value)| Some([it.into(), value?]));
        let unchecked = self.insecure_skip_tls_verify == Some(true);
        pairs.flatten().chain(unchecked.then(|| "--insecure-skip-tls-verify".into())).collect()
    }

    pub(super) fn override_cluster(&self, cluster: &mut Cluster) {
        if let Some(server) = given(&self.server) {
            (cluster.server, cluster.tls_server_name) = (Some(server.into()), None);
        }
        if let Some(name) = given(&self.tls_server_name) {
            cluster.tls_server_name = Some(name.into());
        }
        let authority = path(&self.certificate_authority);
        let is_unchecked = self.insecure_skip_tls_verify == Some(true);
        if authority.is_some() || is_unchecked {
            cluster.insecure_skip_tls_verify = Some(is_unchecked);
            (cluster.certificate_authority, cluster.certificate_authority_data) = (authority, None);
        }
    }

    pub(super) fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = given(&self.token) {
            (user.token, user.token_file) = (Some(token.into()), None);
        }
        if let Some(file) = path(&self.client_certificate) {
            (user.client_certificate, user.client_certificate_data) = (Some(file), None);
        }
        if let Some(file) = path(&self.client_key) {
            (user.client_key, user.client_key_data) = (Some(file), None);
        }
        if let Some(name) = given(&self.as_user) {
            user.impersonate = Some(name.into());
        }
        if let Some(uid) = given(&self.as_uid) {
            user.impersonate_uid = Some(uid.into());
        }
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn path(file: &Option<PathBuf>) -> Option<String> {
    file.as_deref().map(Path::to_string_lossy).filter(|file| !file.is_empty()).map(String::from)
}

/// kubectl takes a bare number as seconds.
fn request_timeout(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into()));
    seconds.or_else(|_| crate::duration::parse(text))
}
