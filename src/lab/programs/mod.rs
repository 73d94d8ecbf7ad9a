//! Finds the programs that the lab runs, and installs those that are missing.

mod conda;
mod release;

use std::env;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::text::printable;
use release::Download;

/// Programs that are installed together.
pub struct Bundle {
    /// Its folder in the cache.
    folder: &'static str,
    programs: &'static [&'static str],
    conda_packages: &'static [&'static str],
    releases: Option<fn() -> Result<Vec<Download>>>,
}

pub const KUBERNETES: Bundle = Bundle {
    folder: "kubernetes-1.34.3",
    programs: &["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"],
    conda_packages: &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd"],
    releases: Some(|| release::control_plane("v1.34.3", "v3.6.5")),
};

pub const PROMETHEUS: Bundle = Bundle {
    folder: "prometheus",
    programs: &["prometheus"],
    conda_packages: &["prometheus"],
    releases: None,
};

/// Written last, so that a folder without it is known to hold an interrupted install.
const COMPLETE: &str = "complete";

impl Bundle {
    pub fn programs(&self) -> &'static [&'static str] {
        self.programs
    }

    /// Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in the cache, and installs as a last resort.
    pub async fn find(&'static self, program: &'static str) -> Result<PathBuf> {
        let assets = variable("KUBEBUILDER_ASSETS").map(|folder| folder.join(program));
        if let Some(found) = assets.filter(|path| is_program(path)).or_else(|| on_path(program)) {
            return Ok(path::absolute(found)?);
        }
        let prefix = cache()?.join(self.folder);
        tokio::task::spawn_blocking(move || {
            self.install_once(&prefix).with_context(|| format!("{program} is missing"))?;
            Ok(prefix.join("bin").join(program))
        })
        .await?
    }

    fn install_once(&self, prefix: &Path) -> Result<()> {
        let is_installed = || prefix.join(COMPLETE).exists() && self.missing_from(prefix).is_none();
        if is_installed() {
            return Ok(());
        }
        let lock = lock(&prefix.with_added_extension("lock"))
            .with_context(|| format!("cannot install into {}", prefix.display()))?;
        if is_installed() {
            return Ok(());
        }
        notice!("Installing {} into {}", self.programs.join(", "), prefix.display());
        for installer in conda::INSTALLERS.into_iter().filter_map(on_path) {
            if self
                .attempt(prefix, || conda::install(&installer, self.conda_packages, prefix, &lock))
            {
                return Ok(());
            }
        }
        if let Some((releases, curl)) = self.releases.zip(on_path("curl"))
            && self.attempt(prefix, || release::install(&curl, &releases()?, prefix, &lock))
        {
            return Ok(());
        }
        bail!(
            "could not install it. Either put micromamba, mamba or conda on PATH, with access to \
             conda-forge, and run this again; or install {} yourself (conda-forge packages: {}) \
             and put them on PATH or in the folder that KUBEBUILDER_ASSETS names",
            self.programs.join(", "),
            self.conda_packages.join(" "),
        )
    }

    /// Runs one way of installing on an empty prefix, and leaves nothing behind if it fails.
    fn attempt(&self, prefix: &Path, install: impl FnOnce() -> Result<()>) -> bool {
        let _ = fs::remove_file(prefix.join(COMPLETE));
        let _ = fs::remove_dir_all(prefix);
        let outcome = install().and_then(|()| match self.missing_from(prefix) {
            Some(program) => bail!("{program} is not among what was installed"),
            None => Ok(fs::write(prefix.join(COMPLETE), "")?),
        });
        if let Err(error) = &outcome {
            notice!("That failed: {}", printable(&format!("{error:#}")));
            let _ = fs::remove_dir_all(prefix);
        }
        outcome.is_ok()
    }

    fn missing_from(&self, prefix: &Path) -> Option<&str> {
        self.programs.iter().copied().find(|name| !is_program(&prefix.join("bin").join(name)))
    }
}

/// Installers get this file as their stdin. That way one that outlives us still holds the lock.
fn lock(path: &Path) -> Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::options().read(true).append(true).create(true).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            notice!("Waiting for another install to finish ({})", path.display());
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    Ok(file)
}

fn cache() -> Result<PathBuf> {
    let shared = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = variable("CSI_LAB_CACHE").or_else(|| Some(shared()?.join("csi-lab")));
    Ok(path::absolute(folder.context("there is no home folder: set CSI_LAB_CACHE")?)?)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&variable("PATH")?).map(|folder| folder.join(program)).find(|p| is_program(p))
}

fn is_program(path: &Path) -> bool {
    let is_executable = |file: &fs::Metadata| file.permissions().mode() & 0o111 != 0;
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0 && is_executable(&file))
}

/// Runs an installer with its progress on our stderr.
fn run(command: &mut std::process::Command, lock: &File) -> Result<()> {
    let name = Path::new(command.get_program()).display().to_string();
    command.stdin(lock.try_clone()?).stdout(std::io::stderr());
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    anyhow::ensure!(status.success(), "{name} ended with {status}");
    Ok(())
}
