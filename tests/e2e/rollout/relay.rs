//! Passes requests on to the real API server, and falls silent after a chosen write.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Notify;

pub struct Relay {
    pub address: SocketAddr,
    /// Told when the chosen write has been carried out. Its sender never hears of that.
    pub reached: Arc<Notify>,
}

impl Relay {
    /// Dry runs do not count as writes.
    pub async fn start(client: kube::Client, last_write: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), reached: Arc::default() };
        let shared = (client, relay.reached.clone(), Arc::new(AtomicUsize::new(0)));
        let service = service_fn(move |request: http::Request<Incoming>| {
            let (client, reached, writes) = shared.clone();
            async move {
                let (mut head, body) = request.into_parts();
                let is_write = head.method != "GET" && !head.uri.to_string().contains("dryRun");
                head.headers.remove("host");
                let body = body.collect().await.unwrap().to_bytes().into();
                let response = client.send(http::Request::from_parts(head, body)).await?;
                let is_stored = is_write && response.status().is_success();
                let earlier = writes.fetch_add(is_stored.into(), Ordering::Relaxed);
                if is_stored && earlier + 1 == last_write {
                    reached.notify_one();
                    std::future::pending::<()>().await;
                }
                Ok::<_, kube::Error>(response)
            }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket = TokioIo::new(socket);
                tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
            }
        });
        relay
    }
}
