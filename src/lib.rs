//! The code behind three programs: the `csi-modifier` sidecar, `csi-lab` and `kubectl-vac`.
//!
//! The programs are the product. This library offers their entry points and nothing else.

pub mod admin;
mod cluster;
mod csi;
mod decide;
mod duration;
mod redact;
pub mod sidecar;
mod signals;
mod text;

// Public only so that the end-to-end tests can use the same stack as `csi-lab`. Not an API.
#[doc(hidden)]
pub mod lab;
