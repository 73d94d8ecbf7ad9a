//! The cluster and namespace that kubectl would use, and the requests that commands are made of.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use http::StatusCode;
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::admin::args::common::Common;
use crate::admin::objects::record::Record;
use crate::admin::output::console::Console;
use crate::admin::output::table::Parts;
use crate::cluster::client::Client;
use crate::cluster::config;
use crate::cluster::error::{ApiError, if_found};
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::views::Viewer;
use crate::cluster::watch::{Collection, Freshness, List};
use crate::cluster::wire::Object;
use crate::decide::Name;
use crate::decide::objects::claim::Key;
use crate::decide::time::Stamp;
use crate::text::shell_word;

pub struct Session {
    pub client: Client,
    pub server: String,
    pub flags: Common,
    pub namespace: Name,
}

impl Session {
    pub fn open(flags: Common) -> Result<Self> {
        let config::Connection { client, namespace, server } =
            config::open(&flags.connection, "kubectl-vac")?;
        Ok(Self { client, server, flags, namespace: namespace.into() })
    }

    /// The namespace to look in, or `None` for all namespaces.
    pub fn scope(&self) -> Option<&str> {
        (!self.flags.all_namespaces).then_some(&self.namespace)
    }

    /// Completes a sentence: "in namespace shop".
    pub fn place(&self) -> String {
        place(self.scope())
    }

    /// All of `resource` within `-n` or `-A`.
    pub fn every(&self, resource: Resource) -> Collection {
        within(self.scope(), resource)
    }

    /// Those among [`Self::every`] that `-l` selects.
    pub fn selected(&self, resource: Resource) -> Collection {
        let selector = self.flags.selector.clone().map(|labels| ("labelSelector", labels));
        Collection { selector, ..self.every(resource) }
    }

    /// All of `resource` in the namespaces of these objects.
    pub fn around<'a>(
        &self,
        keys: impl IntoIterator<Item = &'a Key>,
        resource: Resource,
    ) -> Vec<Collection> {
        let namespaces: BTreeSet<_> = keys.into_iter().map(|key| &*key.namespace).collect();
        if self.flags.all_namespaces && namespaces.len() > 1 {
            return vec![Collection::all(resource)];
        }
        namespaces.into_iter().map(|namespace| within(Some(namespace), resource)).collect()
    }

    /// The parts that a table of these objects needs.
    pub fn table_parts<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> Parts {
        let is_elsewhere = keys.into_iter().any(|key| key.namespace != self.namespace);
        let namespaces = self.flags.all_namespaces || is_elsewhere;
        Parts { namespaces, headers: !self.flags.no_headers }
    }

    /// `data`, or `shop/data` if other namespaces are in play.
    pub fn name_of(&self, key: &Key) -> String {
        let is_here = self.scope() == Some(&key.namespace);
        if is_here { key.name.to_string() } else { key.to_string() }
    }

    /// Whether the namespace is known not to exist. Many users may not read namespaces.
    pub async fn lacks_namespace(&self, name: &str) -> bool {
        let request = ApiRequest::new(Verb::Get, Resource::NAMESPACES, None, Some(name));
        self.client.bytes(&request).await.is_err_and(|error| error.is(StatusCode::NOT_FOUND))
    }

    /// `usual`, unless the real reason that nothing was found is that there is no such namespace.
    pub async fn why_empty(&self, scope: Option<&str>, usual: String) -> String {
        match scope {
            Some(name) if self.lacks_namespace(name).await => {
                format!("there is no namespace {name}")
            }
            _ => usual,
        }
    }

    pub async fn find_claim(&self, key: &Key) -> Result<Option<Record>, ApiError> {
        let request = ApiRequest::on(Verb::Get, Resource::CLAIMS, key);
        let claim = if_found(self.client.object(&request).await)?;
        Ok(claim.and_then(|claim| Record::new(&mut Viewer::default(), claim)))
    }

    pub async fn claims(&self, collection: &Collection) -> Result<Vec<Record>, ApiError> {
        let mut viewer = Viewer::default();
        self.view_all(collection, |claim| Record::new(&mut viewer, claim)).await
    }

    /// Keeps only a view of each object, as there may be very many.
    pub async fn view_all<T: Object, V>(
        &self,
        collection: &Collection,
        mut view: impl FnMut(T) -> Option<V>,
    ) -> Result<Vec<V>, ApiError> {
        let mut list = List::start(&self.client, collection, Freshness::Latest).await?;
        let mut views = Vec::new();
        while let Some(object) = list.next().await? {
            views.extend(view(object));
        }
        Ok(views)
    }

    pub async fn for_each<T: Clone + DeserializeOwned>(
        &self,
        collections: &[Collection],
        mut take: impl FnMut(T),
    ) -> Result<(), ApiError> {
        for collection in collections {
            collection.for_each(&self.client, &mut take).await?;
        }
        Ok(())
    }

    pub async fn list<T: Clone + DeserializeOwned>(
        &self,
        collections: &[Collection],
    ) -> Result<Vec<T>, ApiError> {
        let mut all = Vec::new();
        self.for_each(collections, |object| all.push(object)).await?;
        Ok(all)
    }

    pub async fn class_resource(&self) -> Result<Resource> {
        let served = self.client.class_resource().await?;
        served.context("this cluster does not serve VolumeAttributesClass")
    }

    /// Sends a write of a claim, and returns the claim as it was stored.
    pub async fn write_claim(&self, request: ApiRequest) -> Result<Record, ApiError> {
        // Admission says this for a moment after a quota is created.
        let is_early = |error: &ApiError| error.to_string().contains("status unknown for quota");
        let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(250));
        let write = || self.client.object(&request);
        let stored = write.retry(pauses.with_max_times(20)).when(is_early).await?;
        Record::new(&mut Viewer::default(), stored)
            .ok_or_else(|| ApiError::Malformed("it is not a claim".into()))
    }

    /// A command line for this cluster, to paste into a shell.
    pub fn command(&self, words: &[&str], namespace: &str) -> String {
        let flags = self.flags.connection.to_words();
        let line = [&["kubectl"], words, &["-n", namespace]].concat();
        let line = line.into_iter().chain(flags.iter().map(String::as_str));
        line.map(shell_word).collect::<Vec<_>>().join(" ")
    }
}

pub fn within(namespace: Option<&str>, resource: Resource) -> Collection {
    Collection { namespace: namespace.map(String::from), ..Collection::all(resource) }
}

pub fn place(namespace: Option<&str>) -> String {
    namespace.map_or("across namespaces".into(), |it| format!("in namespace {it}"))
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

pub fn now() -> Stamp {
    Stamp(Timestamp::now().as_second())
}
