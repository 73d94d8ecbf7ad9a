//! The calls that go over a connection, each timed for the metrics.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::describe::Introspect;
use crate::cluster::secrets::Secrets;
use crate::csi::proto::volume_capability::access_mode::Mode;
use crate::csi::proto::volume_capability::{AccessMode, AccessType, BlockVolume, MountVolume};
use crate::csi::proto::*;
use crate::csi::{Connection, Rpc};
use crate::decide::Name;
use crate::decide::call::{Code, Failure};
use crate::decide::objects::access_mode::CsiMode;
use crate::decide::objects::quantity::Bytes;
use crate::decide::objects::volume::{Layout, Source};
use crate::decide::reconcile::effect::{Call, Reply};
use crate::decide::reconcile::situation::{Capabilities, Situation};
use crate::sidecar::metrics::Metrics;

#[derive(Clone)]
pub struct Metered {
    pub connection: Connection,
    pub timeout: Duration,
    pub metrics: Arc<Metrics>,
}

impl Metered {
    async fn call<R: Rpc>(&self, request: R, source: &Source) -> Result<R::Reply, Failure> {
        let started = Instant::now();
        let result = self.connection.call(request, self.timeout).await;
        let code = result.as_ref().map_or_else(|failure| failure.code, |_| Code::OK);
        self.metrics.call_ended(R::PATH, code, source, started.elapsed());
        result
    }

    async fn ask<R: Rpc + Default>(&self) -> Result<R::Reply, Failure> {
        self.call(R::default(), &Source::Csi).await
    }
}

impl Introspect for Metered {
    async fn is_ready(&self) -> Result<bool, Failure> {
        Ok(self.ask::<ProbeRequest>().await?.ready.is_none_or(|ready| ready.value))
    }

    async fn name(&self) -> Result<String, Failure> {
        Ok(self.ask::<GetPluginInfoRequest>().await?.name)
    }

    async fn services(&self) -> Result<Vec<plugin_capability::service::Type>, Failure> {
        let all = self.ask::<GetPluginCapabilitiesRequest>().await?.capabilities.into_iter();
        let service = |capability: PluginCapability| match capability.r#type? {
            plugin_capability::Type::Service(service) => Some(service.r#type()),
            plugin_capability::Type::VolumeExpansion(_) => None,
        };
        Ok(all.filter_map(service).collect())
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

/// A connection to a driver whose name and offer are known.
#[derive(Clone)]
pub struct Link {
    driver: Metered,
    pub name: Name,
    /// What it offers and the flags allow.
    pub capabilities: Capabilities,
}

/// A call, ready to be sent.
pub struct Order {
    request: OrderRequest,
    source: Source,
    secrets: Secrets,
}

enum OrderRequest {
    Modify(ControllerModifyVolumeRequest),
    Expand(ControllerExpandVolumeRequest),
}

impl Link {
    pub(super) fn new(driver: Metered, name: Name, capabilities: Capabilities) -> Self {
        Self { driver, name, capabilities }
    }

    pub(super) async fn closed(&self) {
        self.driver.connection.closed().await;
    }

    pub async fn send(&self, Order { request, source, secrets }: Order) -> Result<Reply, Failure> {
        let result = match request {
            OrderRequest::Modify(request) => {
                self.driver.call(request, &source).await.map(|_| Reply::Modified)
            }
            OrderRequest::Expand(request) => {
                self.driver.call(request, &source).await.map(|reply| {
                    let capacity = Bytes::from_wire(reply.capacity_bytes);
                    if reply.node_expansion_required {
                        Reply::AwaitsNode(capacity)
                    } else {
                        Reply::Expanded(capacity)
                    }
                })
            }
        };
        result.map_err(|failure| Failure {
            message: secrets.hide_in(&failure.message).into(),
            ..failure
        })
    }
}

impl Order {
    pub fn new(call: &Call, at: &Situation, secrets: Secrets) -> Self {
        let volume_id = at.volume.handle.to_string();
        let request = match call {
            Call::Modify { class, .. } => OrderRequest::Modify(ControllerModifyVolumeRequest {
                volume_id,
                secrets: secrets.expose(),
                mutable_parameters: class.parameters.clone(),
            }),
            Call::Expand { size, mode } => OrderRequest::Expand(ControllerExpandVolumeRequest {
                volume_id,
                secrets: secrets.expose(),
                capacity_range: size
                    .to_wire()
                    .map(|required_bytes| CapacityRange { required_bytes, limit_bytes: 0 }),
                volume_capability: Some(capability(&at.volume.access.layout, *mode)),
            }),
        };
        Self { request, source: at.volume.access.source.clone(), secrets }
    }

    /// Adds the names of the claim and the volume to a modification's parameters.
    pub fn add_metadata(&mut self, at: &Situation) {
        let OrderRequest::Modify(request) = &mut self.request else { return };
        let names = [
            ("pvc/name", &at.key.name),
            ("pvc/namespace", &at.key.namespace),
            ("pv/name", &at.claim.volume),
        ];
        request.mutable_parameters.extend(
            names.map(|(key, name)| (format!("csi.storage.k8s.io/{key}"), name.to_string())),
        );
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
