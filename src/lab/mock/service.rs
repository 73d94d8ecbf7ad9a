//! The plugin's gRPC services, for one connection.

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tokio::sync::{Notify, watch};
use tonic::service::Routes;
use tonic::{Response, Status};
use tower::ServiceExt;

use super::backend::Refusal;
use super::driver::{Driver, Success};
use super::options::Capability;
use super::request::{Method, Parameters, Request};
use crate::csi::proto::controller_server::{Controller, ControllerServer};
use crate::csi::proto::identity_server::{Identity, IdentityServer};
use crate::csi::proto::node_server::{Node, NodeServer};
use crate::csi::proto::*;

type Incoming<T> = tonic::Request<T>;
type Outgoing<T> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Service {
    driver: Arc<Driver>,
    hang_up: Arc<Notify>,
    caller: Option<u32>,
}

/// Dropping this future cuts the connection with no goodbye, which tonic's own server cannot do.
pub async fn serve(socket: UnixStream, driver: Arc<Driver>) {
    let caller = socket.peer_cred().ok().and_then(|peer| peer.pid()?.try_into().ok());
    let service = Service { driver, hang_up: Arc::default(), caller };
    let routes = Routes::new(IdentityServer::new(service.clone()))
        .add_service(ControllerServer::new(service.clone()))
        .add_service(NodeServer::new(service.clone()))
        .prepare();
    let open_calls = watch::Sender::new(0);
    let route = hyper::service::service_fn(|request| {
        let (open, reply) = (OpenCall::count_in(&open_calls), routes.clone().oneshot(request));
        async move {
            let _open = open;
            reply.await
        }
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        // Like grpc-go, bear any number of calls that hang or are given up.
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .serve_connection(TokioIo::new(socket), route);
    let mut connection = std::pin::pin!(connection);
    let serve = async {
        tokio::select! {
            _ = &mut connection => return,
            () = idle(open_calls.subscribe(), &service.driver) => {}
        }
        // GOAWAY, as from grpc-go's MaxConnectionIdle.
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    };
    tokio::select! {
        () = serve => {}
        () = service.hang_up.notified() => {}
    }
}

struct OpenCall(watch::Sender<usize>);

impl OpenCall {
    fn count_in(open_calls: &watch::Sender<usize>) -> Self {
        open_calls.send_modify(|count| *count += 1);
        Self(open_calls.clone())
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// Returns once there has been no call for as long as the script allows.
async fn idle(mut open_calls: watch::Receiver<usize>, driver: &Driver) {
    loop {
        let is_idle = *open_calls.borrow_and_update() == 0;
        let limit = driver.state().playback.script.close_idle_after.filter(|_| is_idle);
        tokio::select! {
            _ = open_calls.changed() => {}
            () = tokio::time::sleep(limit.unwrap_or_default()), if limit.is_some() => return,
        }
    }
}

impl Service {
    async fn carry_out(&self, request: Request) -> Result<Success, Status> {
        let needed = match request.method {
            Method::Modify => Capability::Modify,
            Method::Expand => Capability::Expand,
            Method::Create | Method::Delete => Capability::CreateDelete,
        };
        self.require(needed)?;
        let request = Request { caller: self.caller, ..request };
        let Some(reply) = self.driver.handle(request).await else {
            self.hang_up.notify_one();
            return std::future::pending().await;
        };
        reply.map_err(|Refusal { code, message, retry_info }| {
            let code = i32::from(code.number()).into();
            match retry_info {
                Some(retry_info) => retry_info.status(code, message),
                None => Status::new(code, message),
            }
        })
    }

    fn require(&self, capability: Capability) -> Result<(), Status> {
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
        if options.offers(Capability::Expand) || options.offers(Capability::NodeExpand) {
            let r#type = volume_expansion::Type::Online.into();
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

#[tonic::async_trait]
impl Node for Service {
    async fn node_get_capabilities(
        &self,
        _: Incoming<NodeGetCapabilitiesRequest>,
    ) -> Outgoing<NodeGetCapabilitiesResponse> {
        use node_service_capability::{Rpc, Type, rpc};
        self.require(Capability::NodeExpand)?;
        let expand = Type::Rpc(Rpc { r#type: rpc::Type::ExpandVolume.into() });
        let capabilities = vec![NodeServiceCapability { r#type: Some(expand) }];
        Ok(Response::new(NodeGetCapabilitiesResponse { capabilities }))
    }

    async fn node_get_info(
        &self,
        _: Incoming<NodeGetInfoRequest>,
    ) -> Outgoing<NodeGetInfoResponse> {
        let options = &self.driver.options;
        let node_id = options.node_id.clone();
        let segments = options.topology.clone();
        Ok(Response::new(NodeGetInfoResponse {
            node_id: node_id.ok_or_else(|| Status::unimplemented("this plugin is on no node"))?,
            max_volumes_per_node: 0,
            accessible_topology: (!segments.is_empty()).then_some(Topology { segments }),
        }))
    }
}

/// A request that holds only what the headers say, and the message to fill it from.
fn open<T>(method: Method, call: Incoming<T>) -> (Request, T) {
    let timeout = call.metadata().get("grpc-timeout").and_then(|value| value.to_str().ok());
    let blank = Request {
        method,
        volume_id: String::new(),
        parameters: Parameters::new(),
        secrets: Parameters::new(),
        required_bytes: 0,
        limit_bytes: 0,
        capability: None,
        deadline: timeout.and_then(parse_timeout),
        caller: None,
    };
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
