//! A cheap watch of every claim, for the commands that put a sidecar under load.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::cluster::client::Client;
use crate::cluster::request::Resource;
use crate::cluster::views::Viewer;
use crate::cluster::watch::{Change, Collection, follow};
use crate::cluster::{config, wire};
use crate::decide::objects::claim::{Claim, Key};
use crate::lab::plane::Plane;

/// The inbox never fills, so a slow reader cannot delay the time at which a version is seen.
const INBOX_LENGTH: usize = 1 << 24;

/// An admin's client that asks for protobuf and keeps its connections.
pub fn lean_client(plane: &Plane) -> Result<Client> {
    let config = config::load(Some(plane.kubeconfig()), None)?;
    Ok(Client::new(config::connect(config, "csi-lab")?, None))
}

/// One stored version of a bound claim.
pub struct Sighting {
    /// When it reached us, which is some time after it was stored.
    pub at: Instant,
    pub key: Key,
    pub claim: Claim,
    pub is_deleted: bool,
}

pub struct Observer {
    inbox: mpsc::Receiver<(Instant, Change<wire::Claim>)>,
    viewer: Viewer,
    task: JoinSet<()>,
}

impl Observer {
    /// Returns once it will see every later version of every claim.
    pub async fn start(client: &Client) -> Result<Self> {
        let (sender, mut inbox) = mpsc::channel(INBOX_LENGTH);
        let mut task = JoinSet::new();
        let claims = Collection::all(Resource::CLAIMS);
        task.spawn(follow(client.clone(), claims, sender, |change| (Instant::now(), change)));
        loop {
            match inbox.recv().await.context("the watch of claims has ended")?.1 {
                Change::ListDone => break,
                Change::Failed(error) => bail!("cannot list claims: {error}"),
                _ => {}
            }
        }
        Ok(Self { inbox, viewer: Viewer::default(), task })
    }

    pub fn stop(&mut self) {
        self.task.abort_all();
    }

    /// Fails rather than leave out a version. Nothing is lost if it is cancelled.
    pub async fn next(&mut self) -> Result<Sighting> {
        loop {
            let (at, change) = self.inbox.recv().await.context("the watch of claims has ended")?;
            let (object, is_deleted) = match change {
                Change::Applied(object) => (object, false),
                Change::Deleted(object) => (object, true),
                Change::ListStarted => bail!("our own watch of claims expired, and has a gap"),
                _ => continue,
            };
            if let (Some(meta), Some(claim)) = (&object.metadata, self.viewer.claim(&object)) {
                return Ok(Sighting { at, key: self.viewer.key(meta), claim, is_deleted });
            }
        }
    }
}
