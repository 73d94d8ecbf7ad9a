//! One connection to the plugin.

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tonic::service::Routes;
use tower::ServiceExt;

use super::driver::Driver;
use super::node_service::registration::registration_server::RegistrationServer;
use super::service::Service;
use crate::csi::proto::controller_server::ControllerServer;
use crate::csi::proto::identity_server::IdentityServer;
use crate::csi::proto::node_server::NodeServer;

/// Dropping this future cuts the connection with no goodbye, which tonic's own server cannot do.
pub(crate) async fn serve(socket: UnixStream, driver: Arc<Driver>) {
    let caller = socket.peer_cred().ok().and_then(|peer| peer.pid()?.try_into().ok());
    let service = Service { driver, hang_up: Arc::default(), caller };
    let routes = Routes::new(IdentityServer::new(service.clone()))
        .add_service(ControllerServer::new(service.clone()))
        .add_service(NodeServer::new(service.clone()))
        .add_service(RegistrationServer::new(service.clone()))
        .prepare();
    // Each call holds a receiver of this channel until it is answered.
    let (open_calls, called) = (watch::Sender::new(()), Notify::new());
    let route = hyper::service::service_fn(|request| {
        called.notify_one();
        let (open, reply) = (open_calls.subscribe(), routes.clone().oneshot(request));
        async move {
            let _open = open;
            reply.await
        }
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        // grpc-go has no limit on calls that hang or that their callers give up, so we have none.
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .serve_connection(TokioIo::new(socket), route);
    let mut connection = std::pin::pin!(connection);
    let serve = async {
        tokio::select! {
            _ = &mut connection => return,
            () = idle(&open_calls, &called, &service.driver) => {}
        }
        // This sends GOAWAY, as grpc-go does when its MaxConnectionIdle runs out.
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    };
    tokio::select! {
        () = serve => {}
        () = service.hang_up.notified() => {}
    }
}

/// Returns once there has been no call for as long as the script allows.
async fn idle(open_calls: &watch::Sender<()>, called: &Notify, driver: &Driver) {
    loop {
        open_calls.closed().await;
        let limit = driver.state().playback.script.close_idle_after;
        if timeout(limit.unwrap_or(Duration::MAX), called.notified()).await.is_err() {
            return;
        }
    }
}
