//! The folders into which the lab installs, once, however many labs start together.

use std::env;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

/// Written last, so that a folder without it is known to hold an interrupted install.
const COMPLETE: &str = "complete";

/// Returns the folder `name`, after `install` has filled it if it was missing or damaged.
pub async fn folder(
    name: &str,
    is_intact: impl Fn(&Path) -> bool + Send + 'static,
    install: impl FnOnce(&Path, &File) -> Result<()> + Send + 'static,
) -> Result<PathBuf> {
    let prefix = cache()?.join(name);
    tokio::task::spawn_blocking(move || {
        let is_installed = || prefix.join(COMPLETE).exists() && is_intact(&prefix);
        if is_installed() {
            return Ok(prefix);
        }
        let lock = lock(&prefix.with_added_extension("lock"))
            .with_context(|| format!("cannot install into {}", prefix.display()))?;
        if !is_installed() {
            clear(&prefix);
            install(&prefix, &lock).inspect_err(|_| clear(&prefix))?;
            fs::write(prefix.join(COMPLETE), "")?;
        }
        Ok(prefix)
    })
    .await?
}

pub fn clear(prefix: &Path) {
    let _ = fs::remove_file(prefix.join(COMPLETE));
    let _ = fs::remove_dir_all(prefix);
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

pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&variable("PATH")?).map(|folder| folder.join(program)).find(|p| is_program(p))
}

pub fn is_program(path: &Path) -> bool {
    let is_executable = |file: &fs::Metadata| file.permissions().mode() & 0o111 != 0;
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0 && is_executable(&file))
}

/// Runs an installer with its progress on our stderr.
pub fn run(command: &mut Command, lock: &File) -> Result<()> {
    let name = Path::new(command.get_program()).display().to_string();
    command.stdin(lock.try_clone()?).stdout(std::io::stderr());
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    anyhow::ensure!(status.success(), "{name} ended with {status}");
    Ok(())
}
