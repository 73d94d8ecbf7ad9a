//! Installs from the projects' own releases.

use std::env::{self, consts};
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

pub struct Download {
    program: &'static str,
    /// The URL of the folder that holds `file` and `checksums`.
    release: String,
    file: String,
    checksums: String,
    /// Where the program is inside `file`, if that is an archive.
    member: Option<String>,
}

pub fn control_plane(kubernetes: &str, etcd: &str) -> Result<Vec<Download>> {
    let arch = match (consts::OS, consts::ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        (os, arch) => bail!("no release of kube-apiserver is known for {os} on {arch}"),
    };
    let site = |variable, official: &str| {
        env::var(variable).unwrap_or(official.into()).trim_end_matches('/').to_owned()
    };
    let kubernetes_site = site("CSI_LAB_KUBERNETES_RELEASES", "https://dl.k8s.io/release");
    let etcd_site =
        site("CSI_LAB_ETCD_RELEASES", "https://github.com/etcd-io/etcd/releases/download");
    let archive = format!("etcd-{etcd}-linux-{arch}");
    let mut downloads = vec![Download {
        program: "etcd",
        release: format!("{etcd_site}/{etcd}"),
        file: format!("{archive}.tar.gz"),
        checksums: "SHA256SUMS".into(),
        member: Some(format!("{archive}/etcd")),
    }];
    downloads.extend(["kube-apiserver", "kube-controller-manager", "kubectl"].map(|program| {
        Download {
            program,
            release: format!("{kubernetes_site}/{kubernetes}/bin/linux/{arch}"),
            file: program.into(),
            checksums: format!("{program}.sha256"),
            member: None,
        }
    }));
    Ok(downloads)
}

pub fn install(curl: &Path, downloads: &[Download], prefix: &Path, lock: &File) -> Result<()> {
    let (bin, scratch) = (prefix.join("bin"), prefix.join("downloads"));
    fs::create_dir_all(&bin)?;
    fs::create_dir_all(&scratch)?;
    for download in downloads {
        let Download { program, release, file, checksums, member } = download;
        notice!("Downloading {release}/{file}");
        for name in [checksums, file] {
            let mut command = Command::new(curl);
            command.args(["--fail", "--location", "--proto-redir", "=https", "--progress-bar"]);
            command.args(["--connect-timeout", "20", "--speed-limit", "1", "--speed-time", "60"]);
            command.arg("--output").arg(scratch.join(name));
            super::run(command.arg("--url").arg(format!("{release}/{name}")), lock)?;
        }
        let listed = fs::read_to_string(scratch.join(checksums))?;
        let expected =
            checksum_of(file, &listed).with_context(|| format!("{checksums} omits {file}"))?;
        let actual = sha256(&scratch.join(file))?;
        ensure!(
            actual.eq_ignore_ascii_case(expected),
            "{file} has the SHA-256 checksum {actual}, not the published {expected}"
        );
        if let Some(member) = member {
            let mut tar = Command::new("tar");
            super::run(tar.args(["-xozf", file, member]).current_dir(&scratch), lock)?;
        }
        fs::rename(scratch.join(member.as_ref().unwrap_or(file)), bin.join(program))?;
        fs::set_permissions(bin.join(program), Permissions::from_mode(0o755))?;
    }
    Ok(fs::remove_dir_all(scratch)?)
}

/// Reads what `sha256sum` prints, or a bare checksum.
fn checksum_of<'a>(file: &str, listed: &'a str) -> Option<&'a str> {
    listed.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then_some(checksum)
    })
}

fn sha256(path: &Path) -> Result<String> {
    let (mut file, mut hash, mut block) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = file.read(&mut block)? {
        hash.update(&block[..length]);
    }
    Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
