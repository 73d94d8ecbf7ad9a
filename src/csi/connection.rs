//! One connection to a driver.

use std::io;
use std::time::Duration;

use http::uri::{PathAndQuery, Uri};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::Instant;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::address::Address;
use super::proto::*;
use super::status::StatusRecorder;
use crate::decide::call::{CallError, Code, Failure, Origin};

/// A request that names its own method and reply.
pub trait Rpc: prost::Message + Send + Sync + 'static {
    const PATH: &'static str;
    type Reply: prost::Message + Default + Send + Sync + 'static;
}

macro_rules! rpcs {
    ($($path:literal: $request:ty => $reply:ty;)*) => {$(
        impl Rpc for $request {
            const PATH: &'static str = concat!("/csi.v1.", $path);
            type Reply = $reply;
        }
    )*};
}

rpcs! {
    "Identity/GetPluginInfo": GetPluginInfoRequest => GetPluginInfoResponse;
    "Identity/GetPluginCapabilities": GetPluginCapabilitiesRequest => GetPluginCapabilitiesResponse;
    "Identity/Probe": ProbeRequest => ProbeResponse;
    "Controller/ControllerGetCapabilities": ControllerGetCapabilitiesRequest => ControllerGetCapabilitiesResponse;
    "Controller/ControllerModifyVolume": ControllerModifyVolumeRequest => ControllerModifyVolumeResponse;
    "Controller/ControllerExpandVolume": ControllerExpandVolumeRequest => ControllerExpandVolumeResponse;
    "Controller/CreateVolume": CreateVolumeRequest => CreateVolumeResponse;
    "Controller/DeleteVolume": DeleteVolumeRequest => DeleteVolumeResponse;
    "Node/NodeGetCapabilities": NodeGetCapabilitiesRequest => NodeGetCapabilitiesResponse;
    "Node/NodeGetInfo": NodeGetInfoRequest => NodeGetInfoResponse;
}

/// The longest deadline that `grpc-timeout` can carry in seconds.
const LONGEST_DEADLINE: Duration = Duration::from_secs(99_999_999);

/// grpc-go's limit. An error's text travels in a header, and at hyper's 16 KiB a wordy
/// INVALID_ARGUMENT would lose its text, or even look like a broken call and pin its claim.
const LONGEST_HEADERS: u32 = 16 << 20;

/// Unlike a tonic channel it never redials, so a call cannot reach a driver whose name and
/// capabilities have not been read.
#[derive(Clone)]
pub struct Connection {
    sender: SendRequest<Body>,
    open: watch::Receiver<()>,
}

impl Connection {
    pub async fn open(address: &Address) -> io::Result<Self> {
        let socket = TokioIo::new(UnixStream::connect(address.path()).await?);
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .max_header_list_size(LONGEST_HEADERS)
            .handshake(socket)
            .await
            .map_err(io::Error::other)?;
        let (alive, open) = watch::channel(());
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "The driver's connection broke");
            }
            drop(alive);
        });
        Ok(Self { sender, open })
    }

    /// Returns once the connection is gone.
    pub async fn closed(&self) {
        let mut open = self.open.clone();
        while open.changed().await.is_ok() {}
    }

    /// Sends one call and tells the driver its deadline.
    #[cfg(any(feature = "lab", test))]
    pub async fn call<R: Rpc>(&self, message: R, timeout: Duration) -> Result<R::Reply, Failure> {
        self.call_with_details(message, timeout).await.map_err(|error| error.failure)
    }

    pub async fn call_with_details<R: Rpc>(
        &self,
        message: R,
        timeout: Duration,
    ) -> Result<R::Reply, CallError> {
        let recorder = StatusRecorder::default();
        let deadline = Instant::now() + timeout;
        let mut request = tonic::Request::new(message);
        request.set_timeout(timeout.min(LONGEST_DEADLINE));
        let send = |request| recorder.clone().send(self.sender.clone(), request);
        let mut grpc = Grpc::with_origin(service_fn(send), Uri::from_static("http://localhost"));
        let call = grpc.unary(request, PathAndQuery::from_static(R::PATH), ProstCodec::default());
        let error = match tokio::time::timeout_at(deadline, call).await {
            Ok(Ok(reply)) => return Ok(reply.into_inner()),
            Ok(Err(status)) => Some(recorder.explain(&status)),
            Err(_) => None,
        };
        // A server cancels or resets the call at the deadline, and can beat our own timer to it.
        let is_just_the_deadline = |CallError { failure, .. }: &CallError| {
            Instant::now() >= deadline
                && (failure.origin == Origin::Local || failure.code == Code::Canceled)
        };
        let timed_out = || Failure {
            code: Code::DeadlineExceeded,
            origin: Origin::Local,
            message: format!("no answer from the driver within {timeout:?}").into(),
        };
        match error {
            Some(error) if !is_just_the_deadline(&error) => Err(error),
            Some(_) | None => Err(timed_out().into()),
        }
    }
}
