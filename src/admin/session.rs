//! The cluster and namespace that kubectl would use, and the reads and writes that commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::sync::mpsc;

use super::charges::Quota;
use super::cli::Common;
use super::console::Console;
use super::record::Record;
use crate::cluster::client::Client;
use crate::cluster::config::{connect, without_excerpt};
use crate::cluster::error::ApiError;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::views::{self, Viewer};
use crate::cluster::watch::{Change, Collection, Freshness, List, follow};
use crate::cluster::wire::{self, Object};
use crate::decide::objects::claim::Key;
use crate::decide::objects::volume::{Classes, Volume};
use crate::text::shell_word;

pub const CONCURRENT_READS: usize = 16;

pub struct Session {
    pub client: Client,
    pub server: String,
    pub flags: Common,
    namespace: String,
}

/// What stands behind a claim.
pub enum Backing {
    Volume {
        driver: String,
        volume: Volume,
    },
    /// Why no sidecar will touch the claim.
    Unserved(String),
}

impl Session {
    pub async fn open(flags: Common) -> Result<Self> {
        let config = configuration(&flags).await?;
        let given = flags.namespace.clone().filter(|namespace| !namespace.is_empty());
        let namespace = given.unwrap_or_else(|| config.default_namespace.clone());
        let url = &config.cluster_url;
        // Without any password that the URL may hold.
        let server = url.authority().and_then(|it| it.as_str().rsplit('@').next());
        let server = server.unwrap_or_default().to_owned();
        let http = connect(config, "kubectl-vac").context("cannot use the kubeconfig")?;
        Ok(Self { client: Client::new(http, None), server, flags, namespace })
    }

    /// `None` for all of them.
    pub fn namespace(&self) -> Option<&str> {
        (!self.flags.all_namespaces).then_some(&self.namespace)
    }

    /// Completes a sentence: "in namespace shop".
    pub fn place(&self) -> String {
        self.namespace().map_or("across namespaces".into(), |it| format!("in namespace {it}"))
    }

    /// All of `resource` within `-n` or `-A`.
    pub fn every(&self, resource: Resource) -> Collection {
        Collection { resource, namespace: self.namespace().map(String::from), selector: None }
    }

    /// Those among [`Self::every`] that `-l` selects.
    pub fn selected(&self, resource: Resource) -> Collection {
        let selector = self.flags.selector.clone().map(|labels| ("labelSelector", labels));
        Collection { selector, ..self.every(resource) }
    }

    pub fn key(&self, name: &str) -> Key {
        Key { namespace: self.namespace.as_str().into(), name: name.into() }
    }

    pub async fn find_claim(&self, key: &Key) -> Result<Option<Record>, ApiError> {
        let claim = self.find(ApiRequest::on(Verb::Get, Resource::CLAIMS, key)).await?;
        Ok(claim.and_then(|claim| Record::new(&mut Viewer::default(), claim)))
    }

    pub async fn claim(&self, name: &str) -> Result<Record> {
        let found = self.find_claim(&self.key(name)).await;
        found
            .with_context(|| format!("cannot read claim {name} {}", self.place()))?
            .with_context(|| format!("there is no claim {name} {}", self.place()))
    }

    /// The claims of these names or, if there are none, those that `-l` selects. In order.
    pub async fn chosen_claims(&self, names: &[String]) -> Result<Vec<Record>> {
        let mut records = if names.is_empty() {
            let listed = self.claims(&self.selected(Resource::CLAIMS)).await;
            listed.with_context(|| format!("cannot list claims {}", self.place()))?
        } else {
            let reads = futures::stream::iter(names).map(|name| self.claim(name));
            reads.buffered(CONCURRENT_READS).try_collect().await?
        };
        records.sort_by(|a, b| a.key.cmp(&b.key));
        records.dedup_by(|a, b| a.key == b.key);
        Ok(records)
    }

    pub async fn claims(&self, collection: &Collection) -> Result<Vec<Record>, ApiError> {
        let (mut records, mut viewer) = (Vec::new(), Viewer::default());
        let mut list = List::start(&self.client, collection, Freshness::Latest).await?;
        while let Some(claim) = list.next().await? {
            records.extend(Record::new(&mut viewer, claim));
        }
        Ok(records)
    }

    /// Fails at once, rather than on the channel, if the claims cannot be watched.
    pub async fn watch(&self, claims: Collection) -> Result<mpsc::Receiver<Change<wire::Claim>>> {
        let trial = claims.watch(&self.client, "0").await;
        trial.with_context(|| format!("cannot watch claims {}", self.place()))?;
        let (sender, changes) = mpsc::channel(256);
        tokio::spawn(follow(self.client.clone(), claims, sender, |change| change));
        Ok(changes)
    }

    pub async fn backing(&self, record: &Record) -> Result<Backing, ApiError> {
        let name = &record.claim.volume;
        let unserved = |why: &str| Ok(Backing::Unserved(format!("its volume {name} {why}")));
        if !record.is_bound || name.is_empty() {
            return Ok(Backing::Unserved("it is not bound to a volume".into()));
        }
        let request = ApiRequest::new(Verb::Get, Resource::VOLUMES, None, Some(name));
        let Some(found) = self.find(request).await? else { return unserved("does not exist") };
        let Some(driver) = views::driver_of(&found) else { return unserved("has no CSI driver") };
        match Viewer::default().volume(&found) {
            Some(volume) if volume.is_bound_to(&record.key, &record.claim.uid) => {
                Ok(Backing::Volume { driver: driver.into(), volume })
            }
            _ => unserved("is not bound to it"),
        }
    }

    pub async fn class_resource(&self) -> Result<Resource> {
        let served = self.client.class_resource().await?;
        served.context("this cluster does not serve VolumeAttributesClass")
    }

    pub async fn classes(&self, resource: Resource) -> Result<Classes, ApiError> {
        let (all, mut classes) = (Collection::all(resource), Classes::new());
        let mut list = List::start(&self.client, &all, Freshness::Latest).await?;
        while let Some(class) = list.next::<wire::Class>().await? {
            let name = class.meta().map_or("", |meta| &meta.name);
            classes.insert(name.into(), views::class(&class).into());
        }
        Ok(classes)
    }

    /// The quotas in `collection` that are scoped by class.
    pub async fn quotas(&self, collection: &Collection) -> Result<Vec<Quota>, ApiError> {
        let list: k8s_openapi::List<ResourceQuota> =
            self.client.json(collection.request(Verb::List)).await?;
        Ok(list.items.into_iter().filter_map(Quota::new).collect())
    }

    /// Returns the claim as it was stored.
    pub async fn patch(
        &self,
        part: Resource,
        key: &Key,
        patch: &Value,
    ) -> Result<Record, ApiError> {
        let request = ApiRequest::on(Verb::Patch, part, key).json(patch);
        let mut patience = 0..20;
        loop {
            match self.client.object(&request).await {
                // Admission says this for a moment after a quota is created.
                Err(ApiError::Status { message, .. })
                    if message.contains("status unknown for quota")
                        && patience.next().is_some() =>
                {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                stored => {
                    return Record::new(&mut Viewer::default(), stored?)
                        .ok_or_else(|| ApiError::Malformed("it is not a claim".into()));
                }
            }
        }
    }

    /// A command line for this cluster and namespace, to paste into a shell.
    pub fn command(&self, words: &[&str]) -> String {
        let mut line = [&["kubectl"], words, &["-n", &self.namespace]].concat();
        line.extend(self.flags.context.iter().flat_map(|context| ["--context", context]));
        let file = self.flags.kubeconfig.as_ref().map(|file| file.to_string_lossy());
        line.extend(file.iter().flat_map(|file| ["--kubeconfig", file]));
        line.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
    }

    async fn find<T: Object>(&self, request: ApiRequest) -> Result<Option<T>, ApiError> {
        match self.client.object(&request).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }
}

/// Turns a forbidden read into a note that ends with `consequence`.
pub fn if_permitted<T>(
    read: Result<T, ApiError>,
    console: &Console,
    consequence: &str,
) -> Result<Option<T>> {
    match read {
        Err(error @ ApiError::Forbidden(_)) => {
            console.note(format!("{error}, so {consequence}"));
            Ok(None)
        }
        read => Ok(Some(read?)),
    }
}

/// Outlives a passing failure of a watch, but not the loss of the right to it.
pub fn bear_with(error: ApiError, console: &Console) -> Result<()> {
    if matches!(error, ApiError::Forbidden(_)) || error.is(StatusCode::UNAUTHORIZED) {
        return Err(error).context("cannot watch claims");
    }
    console.note(format!("the watch broke off and is being tried again: {error}"));
    Ok(())
}

async fn configuration(flags: &Common) -> Result<Config> {
    let files = flags.kubeconfig.clone().map_or_else(default_files, |file| vec![file]);
    if files.is_empty() {
        match Config::incluster() {
            Ok(config) if flags.context.is_none() => return Ok(config),
            _ => bail!("there is no kubeconfig: pass --kubeconfig or set KUBECONFIG"),
        }
    }
    let mut merged = Kubeconfig::default();
    for file in files {
        merged = Kubeconfig::read_from(&file)
            .and_then(|next| merged.merge(next))
            .map_err(without_excerpt)
            .with_context(|| format!("cannot use the kubeconfig {}", file.display()))?;
    }
    let wanted = flags.context.as_ref().or(merged.current_context.as_ref());
    let wanted = wanted.filter(|name| !name.is_empty());
    let wanted = wanted.context("the kubeconfig has no current context: pass --context")?;
    if !merged.contexts.iter().any(|context| context.name == *wanted) {
        bail!("the kubeconfig has no context {wanted}");
    }
    let options = KubeConfigOptions { context: Some(wanted.clone()), ..Default::default() };
    let config = Config::from_custom_kubeconfig(merged, &options).await;
    config.map_err(|error| anyhow!("cannot use the kubeconfig: {}", without_excerpt(error)))
}

/// Like kubectl, and unlike kube, this passes over files that do not exist.
fn default_files() -> Vec<PathBuf> {
    let files: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    files.into_iter().filter(|file| file.exists()).collect()
}
