//! Every decision, as pure functions over small values: no I/O, no clock, no randomness.
//!
//! [`objects`] are the fields of Kubernetes objects that decisions read, [`reconcile`] decides for
//! one claim, and [`engine`] for all of them.

pub mod backoff;
pub mod call;
pub mod engine;
pub mod objects;
pub mod reconcile;
pub mod time;

/// A string that many views share.
pub type Name = std::sync::Arc<str>;
