//! The node's two container images, written as archives, since the guest reaches no registry.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tar::{Builder, EntryType, Header};

use crate::lab::programs::sha256;

/// Where the node's image `csi-modifier` comes from.
#[derive(Clone, Debug)]
pub enum SidecarImage {
    /// Laid out as by `deploy/Dockerfile`. One that is not static gets its libraries too.
    Program(PathBuf),
    /// An OCI archive, or one from `docker save`.
    Archive(PathBuf),
}

impl SidecarImage {
    pub fn source(&self) -> &Path {
        let (Self::Program(path) | Self::Archive(path)) = self;
        path
    }

    pub(super) fn write(&self, archive: &Path) -> Result<()> {
        let written = match self {
            Self::Archive(given) => fs::copy(given, archive).map(drop).map_err(Into::into),
            Self::Program(program) => write_image(archive, &["/csi-modifier"], |layer| {
                layer.append_path_with_name(program, "csi-modifier")?;
                for library in libraries(program)? {
                    layer.append_path_with_name(&library, library.strip_prefix("/")?)?;
                }
                add_link(layer, "csi-resizer", "csi-modifier")
            }),
        };
        written.with_context(|| format!("cannot make an image of {}", self.source().display()))
    }
}

/// It serves as the pause image too, so by default it sleeps until it is told to stop.
pub fn write_busybox(busybox: &Path, archive: &Path) -> Result<()> {
    let applets = Command::new(busybox).arg("--list").output()?.stdout;
    write_image(archive, &["/bin/sh", "-c", "trap exit TERM; sleep 365d & wait"], |layer| {
        layer.append_path_with_name(busybox, "busybox")?;
        let applets = String::from_utf8(applets)?;
        applets.lines().try_for_each(|name| add_link(layer, &format!("bin/{name}"), "/busybox"))
    })
}

/// The loader and the shared libraries of `program`. A static one has none.
pub fn libraries(program: &Path) -> Result<Vec<PathBuf>> {
    let listed = Command::new("ldd").arg(program).output().context("cannot run ldd")?.stdout;
    let listed = String::from_utf8_lossy(&listed);
    Ok(listed.split_whitespace().filter(|word| word.starts_with('/')).map(Into::into).collect())
}

/// Writes an image of one layer, in the format of `docker save`.
fn write_image(
    archive: &Path,
    entrypoint: &[&str],
    fill: impl FnOnce(&mut Builder<File>) -> Result<()>,
) -> Result<()> {
    let layer_path = archive.with_extension("layer");
    let mut layer = Builder::new(File::create(&layer_path)?);
    layer.mode(tar::HeaderMode::Deterministic);
    // containerd cannot unpack a sparse file.
    layer.sparse(false);
    fill(&mut layer)?;
    layer.finish()?;
    let config = json!({
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": entrypoint},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer_path)?)]},
    });
    let manifest = json!([{"Config": "config.json", "Layers": ["layer.tar"]}]);
    let mut image = Builder::new(File::create(archive)?);
    image.sparse(false);
    image.append_path_with_name(&layer_path, "layer.tar")?;
    for (name, content) in [("config.json", config), ("manifest.json", manifest)] {
        let mut header = header(EntryType::Regular);
        image.append_writer(&mut header, name)?.write_all(content.to_string().as_bytes())?;
    }
    image.finish()?;
    Ok(fs::remove_file(layer_path)?)
}

fn add_link(layer: &mut Builder<File>, name: &str, target: &str) -> Result<()> {
    Ok(layer.append_link(&mut header(EntryType::Symlink), name, target)?)
}

fn header(kind: EntryType) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(0);
    header
}
