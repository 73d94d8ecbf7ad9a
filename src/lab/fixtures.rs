//! Classes, quotas and bound claims for one driver in one namespace.
//!
//! Most planes have no provisioner or binder, so claims are bound here, by writing both sides.

use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use futures::stream::{BoxStream, StreamExt};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, ResourceQuota};
use kube::api::Patch;
use kube::{Api, Client};
use serde_json::{Value, from_value, json};

use super::objects::{apply, apply_namespace, merge, versions};
use super::plane::Plane;
use super::wait::{WAIT_LIMIT, poll, poll_for};

pub type Claim = PersistentVolumeClaim;

/// Refusals by an admission plugin whose cache has not yet seen what we just created.
const LAGGING_ADMISSION: [&str; 2] = ["status unknown for quota", "only dynamically provisioned"];

/// A claim and its PV, before they are created.
#[derive(Clone, Debug)]
pub struct NewClaim {
    name: String,
    size: String,
    class: Option<String>,
    claim_patch: Value,
    volume_patch: Value,
}

impl NewClaim {
    /// 1Gi, ReadWriteOnce and with no class. Its volume's id is `name` too.
    pub fn named(name: &str) -> Self {
        let (claim_patch, volume_patch) = (json!({}), json!({}));
        Self { name: name.into(), size: "1Gi".into(), class: None, claim_patch, volume_patch }
    }

    pub fn size(mut self, size: &str) -> Self {
        self.size = size.into();
        self
    }

    /// As if it had been provisioned with `class`: spec, current and the PV all name it.
    pub fn class(mut self, class: &str) -> Self {
        self.class = Some(class.into());
        self
    }

    /// Sets a merge patch for the claim, `status` included, to apply before it is created.
    pub fn claim(mut self, patch: Value) -> Self {
        self.claim_patch = patch;
        self
    }

    /// Sets a merge patch for the PV, to apply before it is created.
    pub fn volume(mut self, patch: Value) -> Self {
        self.volume_patch = patch;
        self
    }
}

#[derive(Clone)]
pub struct Fixtures {
    pub client: Client,
    pub namespace: String,
    pub driver: String,
    class_version: &'static str,
}

impl Fixtures {
    /// Creates the namespace, and a StorageClass of the same name that allows expansion.
    pub async fn create(plane: &Plane, namespace: &str, driver: &str) -> Result<Self> {
        Self::create_with(plane.client().await?, plane.class_version(), namespace, driver).await
    }

    pub(crate) async fn create_with(
        client: Client,
        class_version: &'static str,
        namespace: &str,
        driver: &str,
    ) -> Result<Self> {
        let metadata = json!({"name": namespace});
        apply_namespace(&client, metadata.clone()).await?;
        let storage_class = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": metadata,
            "provisioner": driver,
            "allowVolumeExpansion": true,
        });
        apply(&client, storage_class).await?;
        Ok(Self { client, namespace: namespace.into(), driver: driver.into(), class_version })
    }

    pub fn claims(&self) -> Api<Claim> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.client.clone())
    }

    /// The name of the PV of the claim `name`.
    pub fn volume_name(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    /// A VolumeAttributesClass for our driver, to alter or to [`apply`].
    pub fn class_manifest(&self, name: &str, parameters: Value) -> Value {
        json!({
            "apiVersion": format!("storage.k8s.io/{}", self.class_version),
            "kind": "VolumeAttributesClass",
            "metadata": {"name": name},
            "driverName": self.driver,
            "parameters": parameters,
        })
    }

    pub async fn class(&self, name: &str, parameters: Value) -> Result<()> {
        apply(&self.client, self.class_manifest(name, parameters)).await.map(drop)
    }

    /// Allows `claims` claims of `class`, in a quota of that name. Returns once its usage is known.
    pub async fn quota(&self, class: &str, claims: u32) -> Result<()> {
        let scope =
            json!({"scopeName": "VolumeAttributesClass", "operator": "In", "values": [class]});
        let quota = json!({
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": class, "namespace": self.namespace},
            "spec": {
                "hard": {"persistentvolumeclaims": claims.to_string()},
                "scopeSelector": {"matchExpressions": [scope]},
            },
        });
        apply(&self.client, quota).await?;
        let known = poll(|| async { self.quota_used(class).await.ok() }).await;
        known.map(drop).context("kube-controller-manager did not work out a quota's usage")
    }

    /// How many claims are charged to the quota for `class`.
    pub async fn quota_used(&self, class: &str) -> Result<u32> {
        let quotas = Api::<ResourceQuota>::namespaced(self.client.clone(), &self.namespace);
        let used = quotas.get(class).await?.status.and_then(|status| status.used);
        let used = used.and_then(|mut used| used.remove("persistentvolumeclaims"));
        Ok(used.context("the quota's usage is not known yet")?.0.parse()?)
    }

    /// Creates a claim and its PV, bound to each other.
    pub async fn bind(&self, new: &NewClaim) -> Result<Claim> {
        let claim = self.create_claim(new).await?;
        self.create_volume(new, &claim).await?;
        Ok(claim)
    }

    /// The first half of [`Self::bind`]: a Bound claim whose PV does not exist yet.
    pub async fn create_claim(&self, new: &NewClaim) -> Result<Claim> {
        let mut manifest = json!({
            "metadata": {"name": new.name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": new.size}},
                "storageClassName": self.namespace,
                "volumeAttributesClassName": new.class,
                "volumeName": self.volume_name(&new.name),
            },
            "status": {
                "phase": "Bound",
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": new.size},
                "currentVolumeAttributesClassName": new.class,
            },
        });
        merge(&mut manifest, &new.claim_patch);
        let status = manifest["status"].take();
        let (claims, claim, options) = (self.claims(), from_value(manifest)?, Default::default());
        admitted(|| claims.create(&options, &claim)).await?;
        self.patch_status(&new.name, status).await
    }

    /// The second half of [`Self::bind`].
    pub async fn create_volume(&self, new: &NewClaim, claim: &Claim) -> Result<()> {
        let name = self.volume_name(&new.name);
        let mut manifest = json!({
            "metadata": {"name": name},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": new.size},
                "claimRef": {
                    "apiVersion": "v1",
                    "kind": "PersistentVolumeClaim",
                    "namespace": self.namespace,
                    "name": new.name,
                    "uid": claim.metadata.uid,
                },
                "csi": {"driver": self.driver, "volumeHandle": new.name},
                "storageClassName": self.namespace,
                "volumeAttributesClassName": new.class,
            },
        });
        merge(&mut manifest, &new.volume_patch);
        self.volumes().create(&Default::default(), &from_value(manifest)?).await?;
        let bound = Patch::Merge(json!({"status": {"phase": "Bound"}}));
        self.volumes().patch_status(&name, &Default::default(), &bound).await?;
        Ok(())
    }

    /// Creates a claim for a provisioner to serve, after a merge patch.
    pub async fn request(&self, name: &str, size: &str, patch: &Value) -> Result<Claim> {
        let mut manifest = json!({
            "metadata": {"name": name},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": size}},
                "storageClassName": self.namespace,
            },
        });
        merge(&mut manifest, patch);
        let (claims, claim, options) = (self.claims(), from_value(manifest)?, Default::default());
        admitted(|| claims.create(&options, &claim)).await
    }

    /// Applies a merge patch to a claim.
    pub async fn patch(&self, name: &str, patch: Value) -> Result<Claim> {
        let (claims, patch, options) = (self.claims(), Patch::Merge(patch), Default::default());
        admitted(|| claims.patch(name, &options, &patch)).await
    }

    /// Applies a strategic merge patch to a claim's status, so conditions merge by type.
    pub async fn patch_status(&self, name: &str, status: Value) -> Result<Claim> {
        let patch = Patch::Strategic(json!({"status": status}));
        let (claims, options) = (self.claims(), Default::default());
        admitted(|| claims.patch_status(name, &options, &patch)).await
    }

    pub async fn set_class(&self, name: &str, class: Option<&str>) -> Result<Claim> {
        self.patch(name, json!({"spec": {"volumeAttributesClassName": class}})).await
    }

    pub async fn set_size(&self, name: &str, size: &str) -> Result<Claim> {
        self.patch(name, json!({"spec": {"resources": {"requests": {"storage": size}}}})).await
    }

    pub async fn set_class_and_size(&self, name: &str, class: &str, size: &str) -> Result<Claim> {
        let resources = json!({"requests": {"storage": size}});
        let spec = json!({"volumeAttributesClassName": class, "resources": resources});
        self.patch(name, json!({"spec": spec})).await
    }

    /// The claim as it is now, then every later version of it, for as long as one watch lasts.
    pub async fn versions(&self, name: &str) -> Result<BoxStream<'static, Claim>> {
        Ok(versions(self.claims(), &format!("metadata.name={name}")).await?)
    }

    /// The first version of the claim, from now on, that `wanted` accepts.
    pub async fn until(&self, name: &str, wanted: impl Fn(&Claim) -> bool) -> Result<Claim> {
        self.until_within(WAIT_LIMIT, name, wanted).await
    }

    pub async fn until_within(
        &self,
        limit: Duration,
        name: &str,
        wanted: impl Fn(&Claim) -> bool,
    ) -> Result<Claim> {
        let watch_once = || async {
            let versions = self.versions(name).await.ok()?;
            versions.filter(|claim| std::future::ready(wanted(claim))).next().await
        };
        let found = poll_for(limit, watch_once).await;
        found.with_context(|| format!("claim {name} did not get there within {limit:?}"))
    }
}

async fn admitted<F: Future<Output = kube::Result<Claim>>>(write: impl Fn() -> F) -> Result<Claim> {
    let is_lag =
        |error: &kube::Error| LAGGING_ADMISSION.iter().any(|text| error.to_string().contains(text));
    let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(100));
    Ok(write.retry(pauses.with_max_times(100)).when(is_lag).await?)
}
