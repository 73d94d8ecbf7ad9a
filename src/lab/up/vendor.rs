//! A vendor's own driver. No provisioner runs, so the volume for the claim is made here.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::json;

use crate::csi::proto::volume_capability::{AccessMode, AccessType, MountVolume, access_mode};
use crate::csi::proto::{
    CapacityRange, CreateVolumeRequest, DeleteVolumeRequest, GetPluginInfoRequest, Volume,
    VolumeCapability,
};
use crate::csi::{Address, Connection};
use crate::decide::call::Failure;
use crate::decide::objects::quantity::Bytes;
use crate::lab::fixtures::{Fixtures, NewClaim};
use crate::lab::{input, objects};
use crate::redact::redact;
use crate::text::printable;

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const VOLUME_TIMEOUT: Duration = Duration::from_secs(120);

/// The Secret through which the sidecar gets the driver's secrets.
const SECRET: &str = "driver";

#[derive(clap::Args)]
#[command(next_help_heading = "Your own driver")]
#[group(requires = "csi_address", multiple = true)]
pub struct VolumeArgs {
    /// Bind the claim to this volume, which is kept [default: create one, and delete it on exit]
    #[arg(long, value_name = "ID")]
    volume_id: Option<String>,
    /// The size of the volume
    #[arg(long, default_value = "1Gi", value_parser = input::parse_size)]
    size: i64,
    /// A parameter for CreateVolume, as in a StorageClass; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::parse_pair, conflicts_with = "volume_id")]
    parameter: Vec<(String, String)>,
    /// A YAML map of secrets to send with each call
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
}

pub struct Vendor {
    pub name: String,
    address: Address,
    args: VolumeArgs,
    secrets: BTreeMap<String, String>,
}

impl Vendor {
    /// Asks the driver for its name.
    pub async fn meet(address: Address, args: VolumeArgs) -> Result<Self> {
        let secrets =
            args.secrets.as_deref().map(input::read_secrets).transpose()?.unwrap_or_default();
        let address = Address::from(path::absolute(address.path())?);
        let info = connect(&address).await?.call(GetPluginInfoRequest {}, GREETING_TIMEOUT).await;
        Ok(Self { name: info.context("GetPluginInfo failed")?.name, address, args, secrets })
    }

    pub fn socket(&self) -> &Path {
        self.address.path()
    }

    /// The volume that the user named, or else a new one.
    pub async fn volume(&self) -> Result<Volume> {
        if let Some(id) = &self.args.volume_id {
            return Ok(Volume { volume_id: id.clone(), ..Volume::default() });
        }
        let name = format!("csi-lab-{:012x}", fastrand::u64(..1 << 48));
        let request = CreateVolumeRequest {
            name: name.clone(),
            capacity_range: Some(CapacityRange { required_bytes: self.args.size, limit_bytes: 0 }),
            volume_capabilities: vec![VolumeCapability {
                access_type: Some(AccessType::Mount(MountVolume::default())),
                access_mode: Some(AccessMode { mode: access_mode::Mode::SingleNodeWriter.into() }),
            }],
            parameters: self.args.parameter.iter().cloned().collect(),
            secrets: self.secrets.clone(),
            ..Default::default()
        };
        let reply = connect(&self.address).await?.call(request, VOLUME_TIMEOUT).await;
        let reply = reply.map_err(|failure| self.redacted(&failure)).with_context(|| {
            format!("CreateVolume of {name} failed (--volume-id uses a volume that exists)")
        })?;
        let volume = reply.volume.filter(|volume| !volume.volume_id.is_empty());
        let volume = volume.with_context(|| format!("CreateVolume of {name} returned no id"))?;
        say!("Created volume {}", printable(&volume.volume_id));
        Ok(volume)
    }

    pub async fn bind(&self, volume: &Volume, fixtures: &Fixtures, claim: &str) -> Result<()> {
        let mut csi =
            json!({"volumeHandle": volume.volume_id, "volumeAttributes": volume.volume_context});
        if !self.secrets.is_empty() {
            let name = json!({"name": SECRET, "namespace": fixtures.namespace});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": name, "stringData": self.secrets});
            objects::apply(&fixtures.client, secret).await?;
            csi["controllerExpandSecretRef"] = name;
        }
        // A driver may round up, or answer 0 for a size that it does not know.
        let size = Bytes::from_wire(volume.capacity_bytes.max(self.args.size)).to_string();
        let claim = NewClaim::named(claim).size(&size).volume(json!({"spec": {"csi": csi}}));
        fixtures.bind(&claim).await.map(drop)
    }

    /// Deletes the volume if we created it.
    pub async fn clean_up(&self, volume: &Volume) -> Result<()> {
        if self.args.volume_id.is_some() {
            return Ok(());
        }
        let id = &volume.volume_id;
        let request = DeleteVolumeRequest { volume_id: id.clone(), secrets: self.secrets.clone() };
        let delete = async {
            let reply = connect(&self.address).await?.call(request, VOLUME_TIMEOUT).await;
            reply.map_err(|failure| self.redacted(&failure))
        };
        delete.await.with_context(|| format!("volume {id} is left for you to delete"))?;
        say!("Deleted volume {}", printable(id));
        Ok(())
    }

    fn redacted(&self, failure: &Failure) -> anyhow::Error {
        anyhow!(redact(&failure.to_string(), &self.secrets))
    }
}

/// Each call gets a new connection, as a vendor may restart the driver between them.
async fn connect(address: &Address) -> Result<Connection> {
    Connection::open(address).await.with_context(|| format!("no driver answers at {address}"))
}
