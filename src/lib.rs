//! The code behind four programs: `csi-modifier`, `pvc-autoscaler`, `csi-lab` and `kubectl-vac`.
//!
//! The programs are the product. This library offers their entry points and nothing else.

// Only `kubectl-vac` is built for other systems, and it leaves part of the shared modules unused.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

pub mod admin;
#[cfg(target_os = "linux")]
pub mod autoscaler;
mod cluster;
#[cfg(target_os = "linux")]
mod csi;
#[cfg(target_os = "linux")]
mod daemon;
mod duration;
mod redact;
mod runtime;
#[cfg(target_os = "linux")]
pub mod sidecar;
mod signals;
mod text;
mod yaml;

#[cfg(not(feature = "lab"))]
mod decide;

// Public only so that the tests can run the shipped engine, and the same stack as `csi-lab`.
// Neither is an API.
#[cfg(feature = "lab")]
#[doc(hidden)]
pub mod decide;
#[cfg(all(feature = "lab", target_os = "linux"))]
#[doc(hidden)]
pub mod lab;
