//! Keeps as few connections as can carry the requests under way.
//!
//! The API server takes 100 streams on a connection. hyper-util's pool keeps a single HTTP/2
//! connection, on which a hundred watches would leave every further request waiting for ever.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, timeout};

use super::connection::Connection;
use super::dial::{Dialer, Protocol};
use super::tls::Identity;

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Which connection a request takes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Route {
    #[default]
    Shared,
    /// One of its own, over HTTP/1.1, on which the API server sends a long answer a quarter faster.
    Bulk,
}

pub struct Pool {
    pub dialer: Dialer,
    state: Mutex<State>,
    /// Held while dialing, since one new HTTP/2 connection will do for many who wait.
    dialing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    entries: Vec<Arc<Entry>>,
    /// That of the latest connection.
    protocol: Option<Protocol>,
}

struct Entry {
    connection: Connection,
    identity: Option<Identity>,
    last_used: Mutex<Instant>,
}

/// Room for one request on a connection, until it is dropped.
pub struct Slot(Arc<Entry>);

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, state: Mutex::default(), dialing: Default::default() }
    }

    pub async fn reserve(&self, identity: Option<&Identity>, route: Route) -> Result<Slot> {
        if route == Route::Bulk {
            return self.open(identity, Protocol::Http1).await.map(Slot);
        }
        if let Some(slot) = self.free_slot(identity) {
            return Ok(slot);
        }
        let is_shared = lock(&self.state).protocol != Some(Protocol::Http1);
        let _turn = if is_shared { Some(self.dialing.lock().await) } else { None };
        if let Some(slot) = self.free_slot(identity) {
            return Ok(slot);
        }
        let entry = self.open(identity, Protocol::Http2).await?;
        let mut state = lock(&self.state);
        state.protocol = Some(entry.connection.protocol());
        state.entries.push(entry.clone());
        Ok(Slot(entry))
    }

    async fn open(&self, identity: Option<&Identity>, preferred: Protocol) -> Result<Arc<Entry>> {
        let open = async {
            let (socket, protocol) = self.dialer.dial(identity, preferred).await?;
            Connection::open(socket, protocol).await
        };
        let connection =
            timeout(DIAL_TIMEOUT, open).await.ok().context("connecting timed out")??;
        let last_used = Mutex::new(Instant::now());
        Ok(Arc::new(Entry { connection, identity: identity.cloned(), last_used }))
    }

    /// Starts no further request on that connection. Those under way may finish.
    pub fn retire(&self, slot: &Slot) {
        lock(&self.state).entries.retain(|entry| !Arc::ptr_eq(entry, &slot.0));
    }

    /// The oldest connection comes first, so that the others fall idle once a burst is over.
    fn free_slot(&self, identity: Option<&Identity>) -> Option<Slot> {
        let requests = |entry: &Arc<Entry>| Arc::strong_count(entry) - 1;
        let mut state = lock(&self.state);
        state.entries.retain(|entry| {
            entry.identity.as_ref().map(|it| &it.cert) == identity.map(|it| &it.cert)
                && !entry.connection.is_closed()
                && (requests(entry) > 0 || !entry.is_stale())
        });
        let has_room = |entry: &&Arc<Entry>| requests(entry) < entry.connection.capacity();
        state.entries.iter().find(has_room).cloned().map(Slot)
    }
}

impl Entry {
    fn is_stale(&self) -> bool {
        let seconds = match self.connection.protocol() {
            // It has no pings, so nothing would tell that it has gone silent.
            Protocol::Http1 => 4,
            Protocol::Http2 => 90,
        };
        lock(&self.last_used).elapsed() > Duration::from_secs(seconds)
    }
}

impl Slot {
    pub fn connection(&self) -> &Connection {
        &self.0.connection
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *lock(&self.0.last_used) = Instant::now();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
