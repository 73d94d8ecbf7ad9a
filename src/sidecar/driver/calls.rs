//! The calls that go over a connection, each timed for the metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::describe::Introspect;
use crate::csi::proto::volume_capability::access_mode::Mode;
use crate::csi::proto::volume_capability::{AccessMode, AccessType, BlockVolume, MountVolume};
use crate::csi::proto::*;
use crate::csi::{Connection, Rpc};
use crate::decide::Name;
use crate::decide::call::{CallError, Code, Failure, Unredacted};
use crate::decide::engine::Subject;
use crate::decide::objects::access_mode::CsiMode;
use crate::decide::objects::quantity::Bytes;
use crate::decide::objects::secret::Secrets;
use crate::decide::objects::topology::Node;
use crate::decide::objects::volume::{Layout, Source};
use crate::decide::reconcile::config::Capabilities;
use crate::decide::reconcile::effect::{Call, Reply};
use crate::redact::redact;
use crate::sidecar::flags::Settings;
use crate::sidecar::metrics::Metrics;
use crate::text::plain_typography;

#[derive(Clone)]
pub struct Metered {
    pub connection: Connection,
    pub timeout: Duration,
    pub metrics: Arc<Metrics>,
}

impl Metered {
    async fn call<R: Rpc>(
        &self,
        request: R,
        source: &Source,
        timeout: Duration,
    ) -> Result<R::Reply, CallError> {
        let started = Instant::now();
        let result = self.connection.call_with_details(request, timeout).await;
        let code = result.as_ref().map_or_else(|error| error.failure.code, |_| Code::OK);
        self.metrics.call_ended(R::PATH, code, source, started.elapsed());
        result
    }

    async fn ask<R: Rpc + Default>(&self) -> Result<R::Reply, Failure> {
        self.call(R::default(), &Source::Csi, self.timeout).await.map_err(|error| error.failure)
    }

    pub async fn topology(&self) -> Result<BTreeMap<String, String>, Failure> {
        Ok(self.ask::<NodeGetInfoRequest>().await?.accessible_topology.unwrap_or_default().segments)
    }
}

impl Introspect for Metered {
    async fn is_ready(&self) -> Result<bool, Failure> {
        Ok(self.ask::<ProbeRequest>().await?.ready.is_none_or(|ready| ready.value))
    }

    async fn name(&self) -> Result<String, Failure> {
        Ok(self.ask::<GetPluginInfoRequest>().await?.name)
    }

    async fn plugin(
        &self,
    ) -> Result<
        (Vec<plugin_capability::service::Type>, Vec<plugin_capability::volume_expansion::Type>),
        Failure,
    > {
        let all = self.ask::<GetPluginCapabilitiesRequest>().await?.capabilities.into_iter();
        let (mut services, mut expansion) = (Vec::new(), Vec::new());
        for capability in all.filter_map(|capability: PluginCapability| capability.r#type) {
            match capability {
                plugin_capability::Type::Service(it) => services.push(it.r#type()),
                plugin_capability::Type::VolumeExpansion(it) => expansion.push(it.r#type()),
            }
        }
        Ok((services, expansion))
    }

    async fn controller_rpcs(
        &self,
    ) -> Result<Vec<controller_service_capability::rpc::Type>, Failure> {
        let all = self.ask::<ControllerGetCapabilitiesRequest>().await?.capabilities.into_iter();
        let known = all.filter_map(|capability| capability.r#type);
        Ok(known.map(|controller_service_capability::Type::Rpc(rpc)| rpc.r#type()).collect())
    }

    async fn node_rpcs(&self) -> Result<Vec<node_service_capability::rpc::Type>, Failure> {
        let all = self.ask::<NodeGetCapabilitiesRequest>().await?.capabilities.into_iter();
        let known = all.filter_map(|capability| capability.r#type);
        Ok(known.map(|node_service_capability::Type::Rpc(rpc)| rpc.r#type()).collect())
    }
}

/// A connection to a driver whose name and capabilities are known.
#[derive(Clone)]
pub struct Driver {
    pub(super) metered: Metered,
    pub(super) settings: Arc<Settings>,
    pub name: Name,
    /// What the driver offers and the flags allow.
    pub capabilities: Capabilities,
    /// Set if only this node's volumes are ours.
    pub node: Option<Node>,
}

impl Driver {
    pub async fn send(
        &self,
        call: &Call,
        subject: &Subject,
        secrets: &Secrets,
    ) -> Result<Reply, CallError> {
        let (volume_id, access) = (subject.volume.handle.to_string(), &subject.volume.access);
        let timeouts = self.settings.call_timeouts;
        let result = match call {
            Call::Modify { class, .. } => {
                let mut request = ControllerModifyVolumeRequest {
                    volume_id,
                    secrets: secrets.expose().clone(),
                    mutable_parameters: class.parameters.clone(),
                };
                if self.settings.extra_modify_metadata {
                    request.mutable_parameters.extend(metadata(subject));
                }
                let result = self.metered.call(request, &access.source, timeouts.modify).await;
                result.map(|_| Reply::Modified)
            }
            Call::Expand { size, mode } => {
                let request = ControllerExpandVolumeRequest {
                    volume_id,
                    secrets: secrets.expose().clone(),
                    capacity_range: size
                        .to_wire()
                        .map(|required_bytes| CapacityRange { required_bytes, limit_bytes: 0 }),
                    volume_capability: Some(capability(&access.layout, *mode)),
                };
                self.metered.call(request, &access.source, timeouts.expand).await.map(expanded)
            }
        };
        result.map_err(|mut error| {
            // Some drivers quote their whole request in an error. Mount options can hold passwords.
            let mount_options: &[String] = match &access.layout {
                Layout::Block => &[],
                Layout::Mount { options, .. } => options,
            };
            let message = &error.failure.message;
            error.unredacted = Some(Unredacted::new(plain_typography(message)));
            error.failure.message = redact(message, secrets.expose(), mount_options).into();
            error
        })
    }
}

/// The names of the claim and the volume, as parameters of a modification.
fn metadata(subject: &Subject) -> [(String, String); 3] {
    let names = [
        ("pvc/name", &subject.key.name),
        ("pvc/namespace", &subject.key.namespace),
        ("pv/name", &subject.claim.volume),
    ];
    names.map(|(key, name)| (format!("csi.storage.k8s.io/{key}"), name.to_string()))
}

fn expanded(reply: ControllerExpandVolumeResponse) -> Reply {
    let capacity = Bytes::from_wire(reply.capacity_bytes);
    if reply.node_expansion_required {
        Reply::AwaitsNode(capacity)
    } else {
        Reply::Expanded(capacity)
    }
}

fn capability(layout: &Layout, mode: CsiMode) -> VolumeCapability {
    let access_type = match layout {
        Layout::Block => AccessType::Block(BlockVolume {}),
        Layout::Mount { fs_type, options } => AccessType::Mount(MountVolume {
            fs_type: fs_type.clone(),
            mount_flags: options.clone(),
        }),
    };
    let mode = match mode {
        CsiMode::SingleNodeWriter => Mode::SingleNodeWriter,
        CsiMode::SingleNodeSingleWriter => Mode::SingleNodeSingleWriter,
        CsiMode::SingleNodeMultiWriter => Mode::SingleNodeMultiWriter,
        CsiMode::MultiNodeReaderOnly => Mode::MultiNodeReaderOnly,
        CsiMode::MultiNodeMultiWriter => Mode::MultiNodeMultiWriter,
    };
    VolumeCapability {
        access_type: Some(access_type),
        access_mode: Some(AccessMode { mode: mode.into() }),
    }
}
