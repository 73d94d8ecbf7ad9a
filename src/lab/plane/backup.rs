//! Backs etcd up and restores it, which turns the whole cluster's versions back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::servers::{ETCD_PEER_SOCKET, ETCD_SOCKET};
use super::{Plane, Server};
use crate::lab::sandbox::Signal;
use crate::lab::wait::poll;

impl Plane {
    /// Copies etcd's folder while etcd is frozen, which needs no `etcdutl`. Returns the copy.
    pub async fn back_up(&self) -> Result<PathBuf> {
        let signal = |signal| self.running.lock()[&Server::Etcd].signal(signal);
        let etcd = self.running.lock().get(&Server::Etcd).context("etcd is not running")?.pid();
        let backup = self.sandbox.new_path("etcd", "backup");
        signal(Signal::STOP);
        let is_frozen = || async {
            let status = fs::read_to_string(format!("/proc/{etcd}/status")).ok()?;
            status.contains("(stopped)").then_some(())
        };
        let copied = (poll(is_frozen).await.context("etcd did not freeze"))
            .and_then(|()| copy_folder(&self.etcd_data(), &backup));
        signal(Signal::CONT);
        copied.map(|()| backup).context("cannot back etcd up")
    }

    /// Stops the API server and etcd, and starts both again on the backup.
    pub async fn restore(&self, backup: &Path) -> Result<()> {
        self.running.lock().retain(|server, _| *server == Server::QuotaController);
        // etcd does not listen on a socket that a killed one has left.
        for socket in [ETCD_SOCKET, ETCD_PEER_SOCKET] {
            fs::remove_file(self.sandbox().folder().join(socket))?;
        }
        fs::remove_dir_all(self.etcd_data())?;
        copy_folder(backup, &self.etcd_data()).context("cannot restore etcd")?;
        self.start_etcd().await?;
        self.restart_api_server().await
    }
}

/// Leaves out the 64 MiB that etcd sets aside for its next log.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to)?;
        } else if from.extension().is_none_or(|extension| extension != "tmp") {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}
