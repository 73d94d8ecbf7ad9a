//! Programs that come from conda-forge or from their makers' releases.

use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::cache::{self, is_program, on_path, variable};
use super::release::{self, Download};
use crate::text::printable;

/// Programs that are installed together.
pub struct Bundle {
    /// Its folder in the cache.
    folder: &'static str,
    pub(crate) programs: &'static [&'static str],
    conda_packages: &'static [&'static str],
}

pub const KUBERNETES: Bundle = Bundle {
    folder: "kubernetes-1.34.3",
    programs: &["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"],
    conda_packages: &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd"],
};

pub const NODE: Bundle = Bundle {
    folder: "node-1.34.3",
    programs: &["kubelet", "kube-scheduler"],
    conda_packages: &["kubernetes-server=1.34.3"],
};

pub const PROMETHEUS: Bundle =
    Bundle { folder: "prometheus", programs: &["prometheus"], conda_packages: &["prometheus"] };

pub const HELM: Bundle =
    Bundle { folder: "helm-4", programs: &["helm"], conda_packages: &["kubernetes-helm=4"] };

pub const LUA: Bundle =
    Bundle { folder: "lua-5.1", programs: &["lua"], conda_packages: &["lua=5.1"] };

impl Bundle {
    /// Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in the cache, and installs as a last resort.
    pub async fn find(&'static self, program: &'static str) -> Result<PathBuf> {
        let assets = variable("KUBEBUILDER_ASSETS").map(|folder| folder.join(program));
        if let Some(found) = assets.filter(|path| is_program(path)).or_else(|| on_path(program)) {
            return Ok(path::absolute(found)?);
        }
        let is_intact = |prefix: &Path| self.missing_from(prefix).is_none();
        let prefix = cache::folder(self.folder, is_intact, |to, lock| self.install(to, lock)).await;
        Ok(prefix.with_context(|| format!("{program} is missing"))?.join("bin").join(program))
    }

    fn install(&self, prefix: &Path, lock: &File) -> Result<()> {
        notice!("Installing {} into {}", self.programs.join(", "), prefix.display());
        // The fastest installer comes first. All three take the same arguments.
        for installer in ["micromamba", "mamba", "conda"].into_iter().filter_map(on_path) {
            notice!("Asking {} for {}", installer.display(), self.conda_packages.join(" "));
            let mut command = Command::new(installer);
            command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
            let outcome =
                cache::run(command.arg("--prefix").arg(prefix).args(self.conda_packages), lock);
            if self.check(prefix, outcome).is_ok() {
                return Ok(());
            }
        }
        if let Some(curl) = on_path("curl") {
            let downloads: Result<Vec<_>> =
                self.programs.iter().copied().map(Download::of).collect();
            let outcome = downloads.and_then(|all| release::install(&curl, &all, prefix, lock));
            if self.check(prefix, outcome).is_ok() {
                return Ok(());
            }
        }
        bail!(
            "could not install it. Either put curl on PATH, or micromamba, mamba or conda with \
             access to conda-forge, and run this again; or install {} yourself (conda-forge \
             packages: {}) and put them on PATH or in the folder that KUBEBUILDER_ASSETS names",
            self.programs.join(", "),
            self.conda_packages.join(" "),
        )
    }

    /// Empties the prefix for the next way of installing, if this one has failed.
    fn check(&self, prefix: &Path, outcome: Result<()>) -> Result<()> {
        let outcome = outcome.and_then(|()| match self.missing_from(prefix) {
            Some(program) => bail!("{program} is not among what was installed"),
            None => Ok(()),
        });
        outcome.inspect_err(|error| {
            notice!("That failed: {}", printable(&format!("{error:#}")));
            cache::clear(prefix);
        })
    }

    fn missing_from(&self, prefix: &Path) -> Option<&str> {
        self.programs.iter().copied().find(|name| !is_program(&prefix.join("bin").join(name)))
    }
}
