//! QEMU and the guest's system: Debian's packages, unpacked into the cache and never installed.

use std::env::consts::ARCH;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::cache::{self, on_path};
use super::release::site;

const PACKAGES: [&str; 8] = [
    "qemu-system-x86",
    "linux-image-cloud-amd64",
    "busybox-static",
    "containerd",
    "runc",
    "containernetworking-plugins",
    "mount",
    "e2fsprogs",
];

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A folder that holds the unpacked packages as `tree`, the same as the disk `root.img`, and `kernel`.
pub struct Debian {
    pub folder: PathBuf,
}

impl Debian {
    pub async fn find() -> Result<Self> {
        let is_intact =
            |folder: &Path| ["kernel", "root.img"].iter().all(|it| folder.join(it).exists());
        let folder = cache::folder("debian-12", is_intact, install).await;
        Ok(Self { folder: folder.context("cannot fetch QEMU and the node's system")? })
    }

    pub fn path(&self, in_tree: &str) -> PathBuf {
        self.folder.join("tree").join(in_tree)
    }

    /// Runs a program of the tree with the tree's own libraries.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.path("lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"));
        let mut libraries = self.path("lib/x86_64-linux-gnu:").into_os_string();
        libraries.push(self.path("usr/lib/x86_64-linux-gnu"));
        command.env_clear().arg("--library-path").arg(libraries).arg(self.path(program));
        command
    }

    /// Makes a sparse ext4 disk that holds the files of `folder`.
    pub fn make_disk(&self, folder: &Path, disk: &Path, size: &str) -> Result<()> {
        let mut mke2fs = self.command("sbin/mke2fs");
        mke2fs.env("MKE2FS_CONFIG", self.path("etc/mke2fs.conf"));
        mke2fs
            .args(["-q", "-t", "ext4", "-O", "^has_journal", "-d"])
            .args([folder, disk])
            .arg(size);
        let output = mke2fs.output().context("cannot run mke2fs")?;
        ensure!(output.status.success(), "mke2fs: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

fn install(folder: &Path, lock: &File) -> Result<()> {
    ensure!(ARCH == "x86_64", "the node needs an x86-64 machine, and this is {ARCH}");
    let mut missing: Vec<_> =
        ["apt-get", "dpkg-deb"].into_iter().filter(|tool| on_path(tool).is_none()).collect();
    missing.extend((!Path::new(KEYRING).exists()).then_some("the package debian-archive-keyring"));
    ensure!(
        missing.is_empty(),
        "this machine lacks {}; Debian and Ubuntu have them",
        missing.join(" and ")
    );
    notice!("Downloading {} into {}", PACKAGES.join(", "), folder.display());
    let debian = Debian { folder: folder.into() };
    let apt = folder.join("apt");
    let packages = download(&apt, lock)?;
    notice!("Unpacking {} packages", packages.len());
    for package in packages {
        unpack(&package, &debian.path("")).with_context(|| package.display().to_string())?;
    }
    fs::remove_dir_all(apt)?;
    for mount_point in ["dev", "lab", "proc", "run", "sys", "tmp"] {
        fs::create_dir_all(debian.path(mount_point))?;
    }
    let mut boot = fs::read_dir(debian.path("boot"))?.flatten();
    let kernel = boot.find(|file| file.file_name().to_string_lossy().starts_with("vmlinuz"));
    fs::rename(kernel.context("the packages hold no kernel")?.path(), folder.join("kernel"))?;
    debian.make_disk(&debian.path(""), &folder.join("root.img"), "1G")
}

/// Gives apt a root of its own, so that it neither reads nor changes this machine's settings.
fn download(root: &Path, lock: &File) -> Result<Vec<PathBuf>> {
    let archives = root.join("var/cache/apt/archives");
    fs::create_dir_all(archives.join("partial"))?;
    for folder in ["etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial"] {
        fs::create_dir_all(root.join(folder))?;
    }
    let mirror = site("CSI_LAB_DEBIAN_MIRROR", "http://deb.debian.org/debian");
    let source = format!("deb [signed-by={KEYRING}] {mirror} bookworm main\n");
    fs::write(root.join("etc/apt/sources.list"), source)?;
    let settings = format!(
        r#"Dir "{}"; Dir::State::status "/dev/null"; Debug::NoLocking "true";
        APT::Sandbox::User "root"; APT::Install-Recommends "false"; Acquire::Languages "none";"#,
        root.display()
    );
    fs::write(root.join("apt.conf"), settings + "\n")?;
    let apt = || {
        let mut command = Command::new("apt-get");
        command.env("APT_CONFIG", root.join("apt.conf"));
        command
    };
    cache::run(apt().args(["update", "--error-on=any"]), lock)?;
    cache::run(apt().args(["install", "--download-only", "--yes"]).args(PACKAGES), lock)?;
    let files = fs::read_dir(archives)?.flatten().map(|file| file.path());
    Ok(files.filter(|path| path.extension().is_some_and(|it| it == "deb")).collect())
}

/// Unlike `dpkg-deb --extract`, this leaves no set-user-id program in the cache.
fn unpack(package: &Path, tree: &Path) -> Result<()> {
    let mut dpkg = Command::new("dpkg-deb");
    let output = dpkg.arg("--fsys-tarfile").arg(package).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "dpkg-deb ended with {}", output.status);
    Ok(tar::Archive::new(&output.stdout[..]).unpack(tree)?)
}
