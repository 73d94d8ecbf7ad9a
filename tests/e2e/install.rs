//! How `csi-lab` finds and installs programs. Installers and release sites are local stand-ins.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Command;

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];
const PREFIX: &str = "cache/kubernetes-1.34.3";
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// Notes its arguments, takes a moment, and fills the prefix.
const INSTALLER: &str = r#"
echo "$@" >> runs
sleep 0.3
mkdir -p "$7/bin"
for name in etcd kube-apiserver kube-controller-manager kubectl; do cp "$0" "$7/bin/$name"; done"#;

/// A machine with an empty cache, and with nothing on its PATH until a test puts it there.
struct Machine {
    root: tempfile::TempDir,
    releases: TcpListener,
}

impl Machine {
    async fn new() -> Self {
        let releases = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { root: tempfile::tempdir().unwrap(), releases }
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn add_program(&self, name: &str, script: &str) {
        fs::write(self.path(name), format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Fills the release site, and puts on PATH the real curl.
    fn publish_releases(&self) {
        let path = std::env::var_os("PATH").unwrap();
        let curl = std::env::split_paths(&path).map(|it| it.join("curl")).find(|it| it.exists());
        symlink(curl.expect("curl"), self.path("bin/curl")).unwrap();
        let checksum = |path: &Path| -> String {
            Sha256::digest(fs::read(path).unwrap()).iter().map(|it| format!("{it:02x}")).collect()
        };
        for program in &PROGRAMS[1..] {
            let file = self.path(&format!("site/v1.34.3/bin/linux/{ARCH}/{program}"));
            fs::write(&file, program).unwrap();
            fs::write(file.with_extension("sha256"), checksum(&file)).unwrap();
        }
        for (program, release, folder, sums) in [
            ("etcd", "v3.6.5", "etcd-v3.6.5-linux", "SHA256SUMS"),
            ("prometheus", "v3.5.0", "prometheus-3.5.0.linux", "sha256sums.txt"),
        ] {
            let name = format!("{folder}-{ARCH}.tar.gz");
            let archive = self.path(&format!("site/{release}/{name}"));
            let file = fs::File::create(&archive).unwrap();
            let mut tar = tar::Builder::new(GzEncoder::new(file, Default::default()));
            fs::write(self.path(program), program).unwrap();
            let member = format!("{folder}-{ARCH}/{program}");
            tar.append_path_with_name(self.path(program), member).unwrap();
            tar.into_inner().unwrap().finish().unwrap();
            let listed = format!("0000  another.zip\n{}  {name}\n", checksum(&archive));
            fs::write(archive.with_file_name(sums), listed).unwrap();
        }
    }

    /// The paths that `csi-lab install` prints, or its stderr if it fails.
    async fn install(&self) -> Result<Vec<PathBuf>, String> {
        self.install_part(&[]).await
    }

    async fn install_part(&self, part: &[&str]) -> Result<Vec<PathBuf>, String> {
        let site: SocketAddr = self.releases.local_addr().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_csi-lab"));
        command.arg("install").args(part).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("PATH", self.path("bin")).env("KUBEBUILDER_ASSETS", self.path("assets"));
        command.env("CSI_LAB_CACHE", self.path("cache"));
        for variable in ["KUBERNETES", "ETCD", "PROMETHEUS"] {
            command.env(format!("CSI_LAB_{variable}_RELEASES"), format!("http://{site}"));
        }
        let output = tokio::select! {
            output = command.output() => output.unwrap(),
            () = self.serve_releases() => unreachable!(),
        };
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        match output.status.code() {
            Some(0) => Ok(stdout.lines().map(PathBuf::from).collect()),
            Some(2) => Err(stderr),
            code => panic!("{code:?}: {stderr}"),
        }
    }

    async fn serve_releases(&self) {
        loop {
            let mut stream = BufReader::new(self.releases.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let body = fs::read(self.path(&format!("site{}", head.split(' ').nth(1).unwrap())));
            let reply = [&b"HTTP/1.0 200 OK\r\n\r\n"[..], &body.unwrap()].concat();
            stream.write_all(&reply).await.unwrap();
        }
    }

    fn cached(&self) -> Vec<PathBuf> {
        PROGRAMS.map(|name| self.root.path().join(PREFIX).join("bin").join(name)).into()
    }

    fn installer_runs(&self) -> Vec<String> {
        fs::read_to_string(self.path("runs")).unwrap_or_default().lines().map(Into::into).collect()
    }
}

#[tokio::test]
async fn assets_come_before_path_and_path_before_the_cache() {
    let machine = Machine::new().await;
    machine.add_program("bin/micromamba", INSTALLER);
    for name in ["assets/etcd", "bin/etcd", "bin/kube-apiserver"] {
        machine.add_program(name, "");
    }
    let mut expected = machine.cached();
    expected[0] = machine.path("assets/etcd");
    expected[1] = machine.path("bin/kube-apiserver");
    assert_eq!(machine.install().await, Ok(expected));
}

#[tokio::test]
async fn parallel_callers_install_once_and_from_conda_forge_only() {
    let machine = Machine::new().await;
    machine.add_program("bin/micromamba", INSTALLER);
    for outcome in futures::future::join_all((0..6).map(|_| machine.install())).await {
        assert_eq!(outcome, Ok(machine.cached()));
    }
    let runs = machine.installer_runs();
    assert_eq!(runs.len(), 1);
    assert!(runs[0].contains("--override-channels --channel conda-forge "), "{runs:?}");
}

#[tokio::test]
async fn an_interrupted_or_damaged_install_is_made_again() {
    let machine = Machine::new().await;
    machine.add_program("bin/micromamba", "exit 1");
    machine.add_program("bin/conda", INSTALLER);
    machine.install().await.unwrap();
    for (runs, lost) in (2..).zip(["complete", "bin/kubectl"]) {
        fs::remove_file(machine.path(&format!("{PREFIX}/{lost}"))).unwrap();
        assert_eq!(machine.install().await, Ok(machine.cached()));
        assert_eq!(machine.installer_runs().len(), runs);
    }
}

#[tokio::test]
async fn official_releases_are_the_fallback() {
    let machine = Machine::new().await;
    machine.add_program("bin/mamba", "exit 1");
    machine.publish_releases();
    let programs = machine.install().await.unwrap();
    let contents: Vec<_> = programs.iter().map(|it| fs::read_to_string(it).unwrap()).collect();
    assert_eq!(contents, PROGRAMS);
    let prometheus = machine.install_part(&["prometheus"]).await.unwrap();
    assert_eq!(fs::read_to_string(&prometheus[0]).unwrap(), "prometheus");
}

#[tokio::test]
async fn a_download_with_the_wrong_checksum_is_not_kept() {
    let archive = format!("v3.6.5/etcd-v3.6.5-linux-{ARCH}.tar.gz");
    for file in [archive, format!("v1.34.3/bin/linux/{ARCH}/kubectl")] {
        let machine = Machine::new().await;
        machine.publish_releases();
        fs::write(machine.path(&format!("site/{file}")), "altered").unwrap();
        let error = machine.install().await.unwrap_err();
        assert!(error.contains("not the published"), "{error}");
        assert!(!machine.path(PREFIX).exists());
    }
}

#[tokio::test]
async fn when_nothing_works_it_says_what_to_install() {
    let error = Machine::new().await.install().await.unwrap_err();
    let advice = error.lines().last().unwrap();
    for needed in
        ["etcd is missing", "micromamba", "kubernetes-server=1.34.3", "KUBEBUILDER_ASSETS"]
    {
        assert!(advice.contains(needed), "{error}");
    }
}

#[tokio::test]
async fn a_machine_that_cannot_fetch_the_node_is_told_what_it_lacks() {
    let machine = Machine::new().await;
    let error = machine.install_part(&["node"]).await.unwrap_err();
    let lack = if cfg!(target_arch = "x86_64") { "apt-get and dpkg-deb" } else { "x86-64" };
    assert!(error.contains(lack), "{error}");
    assert!(!machine.path("cache/debian-12").exists());
}
