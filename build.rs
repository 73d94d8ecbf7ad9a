//! Compiles `proto/` to Rust with protox, so that no `protoc` is needed.

#[path = "proto/kubernetes_json.rs"]
mod kubernetes_json;

/// Messages that can hold secrets. They get no derived `Debug`, so no log line can print them.
const SENSITIVE: [&str; 7] = [
    ".kubernetes.Secret",
    ".csi.v1.ControllerModifyVolumeRequest",
    ".csi.v1.ControllerExpandVolumeRequest",
    ".csi.v1.CreateVolumeRequest",
    ".csi.v1.DeleteVolumeRequest",
    ".csi.v1.NodeExpandVolumeRequest",
    ".csi.v1.VolumeCapability.MountVolume",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files =
        protox::compile(["csi.proto", "kubernetes.proto", "registration.proto"], ["proto"])?;
    kubernetes_json::derive(tonic_prost_build::configure())
        .build_client(false)
        .build_transport(false)
        .btree_map(".")
        .bytes(".kubernetes.Envelope")
        .bytes(".kubernetes.WatchEvent")
        .skip_debug(SENSITIVE)
        .compile_fds(files)?;
    Ok(())
}
