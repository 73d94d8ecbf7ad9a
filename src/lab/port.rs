//! Loopback ports for servers that are told their port in advance.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

/// Below the range that the kernel gives to outgoing connections, so that a port stays free while
/// its server restarts.
const PORTS: Range<u16> = 12_000..32_000;

/// An address that is free now, and that this process has not handed out before.
pub fn free_address() -> Result<SocketAddr> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    (0..1000)
        .map(|_| SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(PORTS))))
        .find(|address| given.insert(address.port()) && TcpListener::bind(address).is_ok())
        .context("found no free port on 127.0.0.1")
}
