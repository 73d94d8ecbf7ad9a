//! Reads and merges kubeconfigs, and picks a cluster and a user from them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

use super::overrides::{ConnectionFlags, given};

/// What a context stands for. No field of it is an empty string.
#[derive(Default)]
pub struct Choice {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
}

/// The file that is named or, failing that, those of kubectl's usual ones that exist.
pub fn files(named: Option<&Path>) -> Vec<PathBuf> {
    if let Some(file) = named.filter(|file| !file.as_os_str().is_empty()) {
        return vec![file.into()];
    }
    let files: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    files.into_iter().filter(|file| file.exists()).collect()
}

/// The first file to define a name, or the current context, wins.
pub fn read(files: &[PathBuf]) -> Result<Kubeconfig> {
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        let merge = |mut next: Kubeconfig| {
            (next.kind, next.api_version) = (None, None);
            next.current_context.take_if(|name| name.is_empty());
            merged.merge(next)
        };
        (Kubeconfig::read_from(file).and_then(merge).map_err(without_excerpt))
            .with_context(|| format!("cannot use the kubeconfig {}", file.display()))
    })
}

/// A YAML error quotes the lines around the mistake, and in a kubeconfig those hold credentials.
pub fn without_excerpt(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        error => anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default()),
    }
}

pub fn choose(file: Kubeconfig, flags: &ConnectionFlags) -> Result<Choice> {
    let lacks = |kind: &str, name: &str| format!("the kubeconfig has no {kind} {name}");
    let mut context = kube::config::Context::default();
    if let Some(name) = given(&flags.context).or(given(&file.current_context)) {
        let found = file.contexts.into_iter().find(|context| context.name == name);
        context = found.with_context(|| lacks("context", name))?.context.unwrap_or_default();
    }
    let mut choice = Choice { namespace: context.namespace, ..Default::default() };

    let name = given(&flags.cluster).unwrap_or(&context.cluster);
    let cluster = file.clusters.into_iter().find(|cluster| cluster.name == name);
    let is_needed = given(&flags.cluster).is_some() || given(&flags.server).is_none();
    if cluster.is_some() || (is_needed && !name.is_empty()) {
        choice.cluster =
            cluster.with_context(|| lacks("cluster", name))?.cluster.unwrap_or_default();
    }

    // A context whose user does not exist is anonymous, as in kubectl.
    let name = given(&flags.user).or(given(&context.user)).unwrap_or_default();
    let user = file.auth_infos.into_iter().find(|user| user.name == name);
    if user.is_some() || given(&flags.user).is_some() {
        choice.user = user.with_context(|| lacks("user", name))?.auth_info.unwrap_or_default();
    }
    choice.drop_empty_fields();
    Ok(choice)
}

impl Choice {
    fn drop_empty_fields(&mut self) {
        let Self { cluster, user, namespace } = self;
        for text in [
            namespace,
            &mut cluster.server,
            &mut cluster.certificate_authority_data,
            &mut cluster.proxy_url,
            &mut cluster.tls_server_name,
            &mut user.username,
            &mut user.client_certificate_data,
            &mut user.impersonate,
            &mut user.impersonate_uid,
        ] {
            text.take_if(|text| text.is_empty());
        }
        for secret in [&mut user.password, &mut user.token, &mut user.client_key_data] {
            secret.take_if(|secret| secret.expose_secret().is_empty());
        }
        for path in [
            &mut cluster.certificate_authority,
            &mut user.token_file,
            &mut user.client_certificate,
            &mut user.client_key,
        ] {
            // kube has put the kubeconfig's folder before each relative path, the empty one too.
            path.take_if(|path| path.is_empty() || path.ends_with('/'));
        }
        user.impersonate_groups.take_if(|groups| groups.is_empty());
        user.impersonate_user_extra.take_if(|extra| extra.is_empty());
    }
}
