//! hyper's connection pool. It is replaced after a failed request, with a new client certificate,
//! and when its HTTP/1.1 connections have been idle, as hyper cannot close single connections.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::{Method, Response, Version};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_util::client::legacy::{self, Error};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::connector::{Connector, Route};
use super::tls::Identity;

/// Together, these find a silent connection before a leader's default Lease runs out.
const PING_AFTER: Duration = Duration::from_secs(3);
const PONG_WITHIN: Duration = Duration::from_secs(5);
/// HTTP/1.1 has no pings, so a connection that has been idle for this long is not used again.
const HTTP1_IDLE: Duration = Duration::from_secs(4);
const WATCH_STARTS_WITHIN: Duration = Duration::from_secs(2);
/// How much of one answer may wait in our memory to be read.
const STREAM_WINDOW: u32 = 256 << 10;
/// The API server closes a connection after a 401, so of requests that share it only one may get
/// an answer in each round. A daemon starts with fewer lists than this.
const MOST_TRIES: usize = 16;

pub type Request = http::Request<Full<Bytes>>;
type Http = Arc<legacy::Client<Connector, Full<Bytes>>>;
type Answer = Result<Response<Incoming>, Error>;

pub struct Pool {
    route: Arc<Route>,
    current: Mutex<Option<Current>>,
}

struct Current {
    http: Http,
    identity: Option<Identity>,
    stale_at: Option<Instant>,
}

impl Pool {
    pub fn new(route: Arc<Route>) -> Self {
        Self { route, current: Mutex::default() }
    }

    pub async fn send(&self, request: &Request, identity: Option<&Identity>) -> Answer {
        // A read is safe to repeat once, and its connection may have died while it was idle.
        let (mut tries, mut has_spare_try) = (1, request.method() == Method::GET);
        loop {
            let http = self.http(identity);
            let error = match http.request(request.clone()).await {
                Ok(response) => {
                    if let (Version::HTTP_11, Some(current)) =
                        (response.version(), &mut *self.current.lock())
                    {
                        current.stale_at = Some(Instant::now() + HTTP1_IDLE);
                    }
                    return Ok(response);
                }
                Err(error) => error,
            };
            self.retire(&http);
            let may_repeat = was_turned_away(&error)
                || (!error.is_connect() && std::mem::take(&mut has_spare_try));
            if !may_repeat || tries == MOST_TRIES {
                return Err(error);
            }
            tries += 1;
        }
    }

    /// hyper keeps one HTTP/2 connection, and silently queues what exceeds the server's limit of
    /// streams, usually 100. So a watch that does not start is also tried on a new connection.
    pub async fn start_watch(&self, request: &Request, identity: Option<&Identity>) -> Answer {
        let (mut tries, mut wait) = (FuturesUnordered::new(), WATCH_STARTS_WITHIN);
        loop {
            let http = self.http(identity);
            tries.push(self.send(request, identity));
            if let Ok(Some(answer)) = timeout(wait, tries.next()).await {
                return answer;
            }
            self.retire(&http);
            wait *= 2;
        }
    }

    fn http(&self, identity: Option<&Identity>) -> Http {
        let mut current = self.current.lock();
        current.take_if(|current| {
            current.identity.as_ref().map(|it| &it.cert) != identity.map(|it| &it.cert)
                || current.stale_at.is_some_and(|at| at <= Instant::now())
        });
        let current = current.get_or_insert_with(|| Current {
            http: build(self.route.connector(identity)),
            identity: identity.cloned(),
            stale_at: None,
        });
        current.http.clone()
    }

    /// Starts no further request on these connections. Those under way may finish.
    fn retire(&self, http: &Http) {
        self.current.lock().take_if(|current| Arc::ptr_eq(&current.http, http));
    }
}

fn build(connector: Connector) -> Http {
    legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http1_max_buf_size(64 << 10)
        .http2_keep_alive_interval(PING_AFTER)
        .http2_keep_alive_timeout(PONG_WITHIN)
        .http2_keep_alive_while_idle(true)
        .http2_initial_max_send_streams(1)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        // This window is large enough that unread answers do not block the other streams.
        .http2_initial_connection_window_size(STREAM_WINDOW * 250)
        .build(connector)
        .into()
}

/// Whether the connection closed before the request was sent, or the server says that it ignored
/// the request. It does that to shut down, to shed load, and after a 401.
fn was_turned_away(error: &Error) -> bool {
    let Some(error) = error.source().and_then(|it| it.downcast_ref::<hyper::Error>()) else {
        return false;
    };
    let is_ignored = |cause: &h2::Error| {
        cause.is_remote()
            && (cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
    };
    error.is_canceled() || error.source().and_then(|it| it.downcast_ref()).is_some_and(is_ignored)
}
