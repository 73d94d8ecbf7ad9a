//! The plugin's Identity and Controller services.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tonic::{Response, Status};

use super::backend::Refusal;
use super::driver::{Driver, Success};
use super::options::Capability;
use super::request::{Method, Parameters, Request};
use crate::csi::proto::controller_server::Controller;
use crate::csi::proto::identity_server::Identity;
use crate::csi::proto::*;

pub type Incoming<T> = tonic::Request<T>;
pub type Outgoing<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Service {
    pub driver: Arc<Driver>,
    pub hang_up: Arc<Notify>,
    pub caller: Option<u32>,
}

impl Service {
    pub async fn carry_out(&self, request: Request) -> Result<Success, Status> {
        let needed = match request.method {
            Method::Modify => Capability::Modify,
            Method::Expand => Capability::Expand,
            Method::Create | Method::Delete => Capability::CreateDelete,
            Method::NodeExpand => Capability::NodeExpand,
        };
        self.require(needed)?;
        let id = request.volume_id.clone();
        let request = Request { caller: self.caller, ..request };
        let Some(reply) = self.driver.handle(request).await else {
            self.hang_up.notify_one();
            return std::future::pending().await;
        };
        if let Some(disks) = &self.driver.disks {
            let volume = self.driver.state().backend.volume(&id).cloned();
            disks.follow(&id, volume.as_ref()).await.map_err(internal)?;
        }
        reply.map_err(|Refusal { code, message, retry_info }| {
            let code = i32::from(code.number()).into();
            match retry_info {
                Some(retry_info) => retry_info.status(code, message),
                None => Status::new(code, message),
            }
        })
    }

    pub fn require(&self, capability: Capability) -> Result<(), Status> {
        if self.driver.options.offers(capability) {
            return Ok(());
        }
        Err(Status::unimplemented(format!("this plugin lacks the capability {capability}")))
    }
}

#[tonic::async_trait]
impl Identity for Service {
    async fn get_plugin_info(
        &self,
        _: Incoming<GetPluginInfoRequest>,
    ) -> Outgoing<GetPluginInfoResponse> {
        Ok(Response::new(GetPluginInfoResponse {
            name: self.driver.options.name.clone(),
            vendor_version: env!("CARGO_PKG_VERSION").into(),
            manifest: Parameters::new(),
        }))
    }

    async fn get_plugin_capabilities(
        &self,
        _: Incoming<GetPluginCapabilitiesRequest>,
    ) -> Outgoing<GetPluginCapabilitiesResponse> {
        use plugin_capability::{Type, VolumeExpansion, service, volume_expansion};
        let mut offered = Vec::new();
        if self.driver.state().playback.script.controller_service != Some(false) {
            let r#type = service::Type::ControllerService.into();
            offered.push(Type::Service(plugin_capability::Service { r#type }));
        }
        let options = &self.driver.options;
        if !options.topology.is_empty() {
            let r#type = service::Type::VolumeAccessibilityConstraints.into();
            offered.push(Type::Service(plugin_capability::Service { r#type }));
        }
        let expands = options.offers(Capability::Expand) || options.offers(Capability::NodeExpand);
        let expansion = self.driver.state().playback.script.expansion;
        if expands && expansion != Some(volume_expansion::Type::Unknown) {
            let r#type = expansion.unwrap_or(volume_expansion::Type::Online).into();
            offered.push(Type::VolumeExpansion(VolumeExpansion { r#type }));
        }
        let capabilities =
            offered.into_iter().map(|offer| PluginCapability { r#type: Some(offer) }).collect();
        Ok(Response::new(GetPluginCapabilitiesResponse { capabilities }))
    }

    async fn probe(&self, _: Incoming<ProbeRequest>) -> Outgoing<ProbeResponse> {
        let value = self.driver.state().playback.probe();
        Ok(Response::new(ProbeResponse { ready: Some(probe_response::Ready { value }) }))
    }
}

#[tonic::async_trait]
impl Controller for Service {
    async fn controller_get_capabilities(
        &self,
        _: Incoming<ControllerGetCapabilitiesRequest>,
    ) -> Outgoing<ControllerGetCapabilitiesResponse> {
        use controller_service_capability::{Rpc, Type, rpc};
        let on_the_wire = |capability: &Capability| {
            let rpc = match capability {
                Capability::Modify => rpc::Type::ModifyVolume,
                Capability::Expand => rpc::Type::ExpandVolume,
                Capability::SingleNodeMultiWriter => rpc::Type::SingleNodeMultiWriter,
                Capability::CreateDelete => rpc::Type::CreateDeleteVolume,
                Capability::NodeExpand => return None,
            };
            Some(ControllerServiceCapability {
                r#type: Some(Type::Rpc(Rpc { r#type: rpc.into() })),
            })
        };
        let capabilities =
            self.driver.options.capabilities.iter().filter_map(on_the_wire).collect();
        Ok(Response::new(ControllerGetCapabilitiesResponse { capabilities }))
    }

    async fn controller_modify_volume(
        &self,
        call: Incoming<ControllerModifyVolumeRequest>,
    ) -> Outgoing<ControllerModifyVolumeResponse> {
        let (blank, message) = open(Method::Modify, call);
        let ControllerModifyVolumeRequest { volume_id, secrets, mutable_parameters } = message;
        self.carry_out(Request { volume_id, secrets, parameters: mutable_parameters, ..blank })
            .await?;
        Ok(Response::new(ControllerModifyVolumeResponse {}))
    }

    async fn controller_expand_volume(
        &self,
        call: Incoming<ControllerExpandVolumeRequest>,
    ) -> Outgoing<ControllerExpandVolumeResponse> {
        let (blank, message) = open(Method::Expand, call);
        let range = message.capacity_range.unwrap_or_default();
        let request = Request {
            volume_id: message.volume_id,
            secrets: message.secrets,
            required_bytes: range.required_bytes,
            limit_bytes: range.limit_bytes,
            capability: message.volume_capability.as_ref().map(describe),
            ..blank
        };
        let Success { capacity, node_expansion_required } = self.carry_out(request).await?;
        Ok(Response::new(ControllerExpandVolumeResponse {
            capacity_bytes: capacity,
            node_expansion_required,
        }))
    }

    async fn create_volume(
        &self,
        call: Incoming<CreateVolumeRequest>,
    ) -> Outgoing<CreateVolumeResponse> {
        let (blank, message) = open(Method::Create, call);
        let range = message.capacity_range.unwrap_or_default();
        let request = Request {
            volume_id: message.name.clone(),
            secrets: message.secrets,
            parameters: message.mutable_parameters,
            required_bytes: range.required_bytes,
            limit_bytes: range.limit_bytes,
            ..blank
        };
        let capacity_bytes = self.carry_out(request).await?.capacity;
        let volume = Volume { capacity_bytes, volume_id: message.name, ..Volume::default() };
        Ok(Response::new(CreateVolumeResponse { volume: Some(volume) }))
    }

    async fn delete_volume(
        &self,
        call: Incoming<DeleteVolumeRequest>,
    ) -> Outgoing<DeleteVolumeResponse> {
        let (blank, DeleteVolumeRequest { volume_id, secrets }) = open(Method::Delete, call);
        self.carry_out(Request { volume_id, secrets, ..blank }).await?;
        Ok(Response::new(DeleteVolumeResponse {}))
    }
}

pub fn internal(error: anyhow::Error) -> Status {
    Status::internal(format!("{error:#}"))
}

/// Splits a call into a `Request` that has only its method and deadline, and its message.
pub fn open<T>(method: Method, call: Incoming<T>) -> (Request, T) {
    let timeout = call.metadata().get("grpc-timeout").and_then(|value| value.to_str().ok());
    let blank = Request { method, deadline: timeout.and_then(parse_timeout), ..Request::default() };
    (blank, call.into_inner())
}

fn parse_timeout(header: &str) -> Option<Duration> {
    let (count, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

fn describe(capability: &VolumeCapability) -> String {
    use volume_capability::AccessType;
    let mut words = match &capability.access_type {
        None => vec![],
        Some(AccessType::Block(_)) => vec!["block".into()],
        Some(AccessType::Mount(mount)) => {
            let flags = format!("[{}]", mount.mount_flags.join(","));
            vec!["mount".to_owned(), mount.fs_type.clone(), flags]
        }
    };
    words.retain(|word| !word.is_empty() && word != "[]");
    words.extend(capability.access_mode.map(|access| access.mode().as_str_name().into()));
    words.join(" ")
}
