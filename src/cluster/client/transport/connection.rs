//! One HTTP connection, and how many requests it can carry at once.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::dial::{Protocol, Socket};
use crate::cork::Corked;

/// Together, these find a silent connection before a leader's default Lease runs out.
const PING_AFTER: Duration = Duration::from_secs(3);
const PONG_WITHIN: Duration = Duration::from_secs(5);
pub const LONGEST_SILENCE: Duration = PING_AFTER.saturating_add(PONG_WITHIN);
/// How much of one answer may wait in our memory to be read.
const STREAM_WINDOW: u32 = 256 << 10;
const MOST_STREAMS: u32 = 250;

pub type Payload = Full<Bytes>;
type Driver = http2::Connection<TokioIo<Corked<Socket>>, Payload, TokioExecutor>;

pub enum Connection {
    Http1(tokio::sync::Mutex<http1::SendRequest<Payload>>),
    Http2(http2::SendRequest<Payload>, SharedDriver),
}

/// hyper tells the server's limit on streams only to whoever drives the connection.
#[derive(Clone)]
pub struct SharedDriver(Arc<Mutex<Option<Driver>>>);

pub enum SendError {
    /// The server has not acted on the request.
    Unsent(hyper::Error),
    Broken(hyper::Error),
}

impl Connection {
    pub async fn open(socket: Socket, protocol: Protocol) -> anyhow::Result<Self> {
        if protocol == Protocol::Http1 {
            let socket = TokioIo::new(socket);
            let (sender, driver) =
                http1::Builder::new().max_buf_size(64 << 10).handshake(socket).await?;
            tokio::spawn(driver);
            return Ok(Self::Http1(sender.into()));
        }
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PONG_WITHIN)
            .keep_alive_while_idle(true)
            .initial_max_send_streams(0)
            .initial_stream_window_size(STREAM_WINDOW)
            // So that answers which nobody reads yet never hold up another.
            .initial_connection_window_size(STREAM_WINDOW * MOST_STREAMS)
            .handshake(TokioIo::new(Corked::new(socket)))
            .await?;
        let driver = SharedDriver(Arc::new(Mutex::new(Some(driver))));
        let task = tokio::spawn(driver.clone().run());
        let connection = Self::Http2(sender, driver);
        // The server's first frame states its limit. hyper offers no way to await it.
        while connection.capacity() == 0 {
            if task.is_finished() {
                // With TLS 1.3, this is when a server objects to the client's certificate.
                task.await??;
                anyhow::bail!("the server closed the connection at once");
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(connection)
    }

    pub fn protocol(&self) -> Protocol {
        match self {
            Self::Http1(_) => Protocol::Http1,
            Self::Http2(..) => Protocol::Http2,
        }
    }

    pub fn capacity(&self) -> usize {
        let Self::Http2(_, driver) = self else { return 1 };
        driver
            .lock()
            .as_ref()
            .map_or(0, Driver::current_max_send_streams)
            .min(MOST_STREAMS as usize)
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.try_lock().is_ok_and(|sender| sender.is_closed()),
            Self::Http2(sender, _) => sender.is_closed(),
        }
    }

    pub async fn send(&self, request: Request<Payload>) -> Result<Response<Incoming>, SendError> {
        let outcome = match self {
            Self::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await.map_err(SendError::Unsent)?;
                sender.try_send_request(request).await
            }
            Self::Http2(sender, _) => sender.clone().try_send_request(request).await,
        };
        outcome.map_err(|failure| {
            if failure.message().is_some() || was_turned_away(failure.error()) {
                SendError::Unsent(failure.into_error())
            } else {
                SendError::Broken(failure.into_error())
            }
        })
    }
}

impl SharedDriver {
    async fn run(self) -> hyper::Result<()> {
        let outcome = poll_fn(|context| match self.lock().as_mut() {
            Some(driver) => driver.poll_unpin(context),
            None => Poll::Ready(Ok(())),
        })
        .await;
        // Dropping it fails the requests that it has not taken yet.
        *self.lock() = None;
        outcome
    }

    fn lock(&self) -> MutexGuard<'_, Option<Driver>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// As by a server that is shutting down, or that sheds connections to spread its load.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref::<h2::Error>());
    cause.filter(|cause| cause.is_remote()).is_some_and(|cause| {
        cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM)
    })
}
