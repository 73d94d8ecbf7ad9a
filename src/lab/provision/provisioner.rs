//! Makes a PV for each claim that the binder hands to the driver, and removes it once released.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, from_value, json};
use tokio::time::{Instant, sleep_until};

use super::volumes::{Volumes, create_request};
use crate::csi::proto::volume_capability::{AccessType, BlockVolume, MountVolume};
use crate::decide::objects::quantity::Bytes;
use crate::lab::fixtures::Claim;
use crate::lab::input::parse_size;
use crate::lab::mock::Parameters;
use crate::lab::objects::versions;
use crate::text::printable;

/// The binder's annotation on a claim, and ours on a PV. Each names the driver.
const HANDED_TO: &str = "volume.kubernetes.io/storage-provisioner";
const MADE_BY: &str = "pv.kubernetes.io/provisioned-by";

/// StorageClass parameters that start with this are for Kubernetes, not for the driver.
const RESERVED: &str = "csi.storage.k8s.io/";

const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Provisioner<'a> {
    client: Client,
    driver: &'a str,
    class_version: &'a str,
    volumes: &'a Volumes,
    /// For a StorageClass that has no parameters.
    pub default_parameters: Parameters,
    /// The sidecar's Secret, for a StorageClass that names none.
    pub default_secret: Option<Value>,
}

impl<'a> Provisioner<'a> {
    pub fn new(
        client: Client,
        driver: &'a str,
        class_version: &'a str,
        volumes: &'a Volumes,
    ) -> Self {
        let (default_parameters, default_secret) = Default::default();
        Self { client, driver, class_version, volumes, default_parameters, default_secret }
    }

    pub async fn serve(&self) -> Infallible {
        loop {
            // A server that is away is reported by whoever runs it.
            let _ = self.watch().await;
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Each watch starts with a list of every object, so returning is enough to retry a failure.
    async fn watch(&self) -> kube::Result<()> {
        let mut claims = versions(Api::<Claim>::all(self.client.clone()), "").await?;
        let (mut volumes, mut retry_at) = (versions(self.persistent_volumes(), "").await?, None);
        loop {
            let (name, outcome) = tokio::select! {
                claim = claims.next() => {
                    let Some(claim) = claim else { return Ok(()) };
                    (claim.name_any(), self.provision(&claim).await)
                }
                volume = volumes.next() => {
                    let Some(volume) = volume else { return Ok(()) };
                    (volume.name_any(), self.reclaim(&volume).await)
                }
                () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {
                    return Ok(());
                }
            };
            if let Err(error) = outcome {
                notice!("Provisioner: {name}: {}", printable(&format!("{error:#}")));
                retry_at = retry_at.or(Some(Instant::now() + RETRY_AFTER));
            }
        }
    }

    async fn provision(&self, claim: &Claim) -> Result<()> {
        let spec = claim.spec.clone().unwrap_or_default();
        let uid = claim.uid().unwrap_or_default();
        let name = format!("pvc-{uid}");
        let is_ours = claim.annotations().get(HANDED_TO).is_some_and(|it| it == self.driver);
        let is_waiting = is_ours && spec.volume_name.is_none();
        if !is_waiting || self.persistent_volumes().get_opt(&name).await?.is_some() {
            return Ok(());
        }
        let class = spec.storage_class_name.as_deref().unwrap_or_default();
        let class = Api::<StorageClass>::all(self.client.clone()).get(class).await?;
        let mut parameters = class.parameters.unwrap_or_else(|| self.default_parameters.clone());
        let reserved: Parameters =
            parameters.extract_if(.., |key, _| key.starts_with(RESERVED)).collect();
        let fs_type = reserved.get(&format!("{RESERVED}fstype")).cloned().unwrap_or_default();
        let access = match spec.volume_mode.as_deref() {
            Some("Block") => AccessType::Block(BlockVolume {}),
            _ => {
                AccessType::Mount(MountVolume { fs_type: fs_type.clone(), mount_flags: Vec::new() })
            }
        };
        let size = spec.resources.and_then(|resources| resources.requests?.remove("storage"));
        let size = parse_size(&size.unwrap_or_default().0).map_err(|mistake| anyhow!(mistake))?;

        // The volume's name starts with the claim's, so that a mock script's patterns can match it.
        let mut request =
            create_request(&format!("{:.63}-{uid:.8}", claim.name_any()), size, access);
        request.parameters = parameters;
        if let Some(class) =
            spec.volume_attributes_class_name.as_deref().filter(|it| !it.is_empty())
        {
            request.mutable_parameters = self.class_parameters(class).await?;
        }
        let volume = self.volumes.create(request).await?;
        let manifest = json!({
            "metadata": {"name": name, "annotations": {MADE_BY: self.driver}},
            "spec": {
                "accessModes": spec.access_modes,
                "capacity": {"storage": Bytes::from_wire(volume.capacity_bytes.max(size)).to_string()},
                "claimRef": {"namespace": claim.namespace(), "name": claim.name_any(), "uid": uid},
                "csi": {
                    "driver": self.driver,
                    "fsType": fs_type,
                    "volumeHandle": volume.volume_id,
                    "volumeAttributes": volume.volume_context,
                    "controllerExpandSecretRef":
                        secret(&reserved, "controller-expand").or(self.default_secret.clone()),
                    "nodeExpandSecretRef": secret(&reserved, "node-expand"),
                },
                "persistentVolumeReclaimPolicy": class.reclaim_policy,
                "storageClassName": spec.storage_class_name,
                "volumeAttributesClassName": spec.volume_attributes_class_name.filter(|it| !it.is_empty()),
                "volumeMode": spec.volume_mode,
            },
        });
        self.persistent_volumes().create(&Default::default(), &from_value(manifest)?).await?;
        Ok(())
    }

    async fn reclaim(&self, volume: &PersistentVolume) -> Result<()> {
        let spec = volume.spec.clone().unwrap_or_default();
        let is_due = volume.annotations().get(MADE_BY).is_some_and(|it| it == self.driver)
            && volume.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Released")
            && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
            && volume.metadata.deletion_timestamp.is_none();
        if is_due && let Some(csi) = spec.csi {
            self.volumes.delete(&csi.volume_handle).await?;
            self.persistent_volumes().delete(&volume.name_any(), &Default::default()).await?;
        }
        Ok(())
    }

    async fn class_parameters(&self, name: &str) -> Result<Parameters> {
        let kind =
            GroupVersionKind::gvk("storage.k8s.io", self.class_version, "VolumeAttributesClass");
        let classes =
            Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::from_gvk(&kind));
        let class = classes.get_opt(name).await?;
        let mut class = class.with_context(|| format!("class {name} does not exist"))?;
        Ok(from_value(class.data["parameters"].take())?)
    }

    fn persistent_volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.client.clone())
    }
}

/// The Secret that a StorageClass names for one kind of call.
fn secret(reserved: &Parameters, call: &str) -> Option<Value> {
    let part = |part| reserved.get(&format!("{RESERVED}{call}-secret-{part}"));
    Some(json!({"name": part("name")?, "namespace": part("namespace")?}))
}
