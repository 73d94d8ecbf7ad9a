//! Kubernetes objects, with only the fields that `proto/kubernetes.proto` names.
//!
//! Protobuf costs the API server and us a fraction of what JSON does, and lets us step over every
//! field that we do not read. JSON is for a proxy that serves nothing else.

mod body;
mod messages;
mod object;
#[cfg(test)]
mod tests;

pub use body::{MAGIC, decode, unwrap};
pub use messages::*;
pub use object::{Object, lookup, storage};
