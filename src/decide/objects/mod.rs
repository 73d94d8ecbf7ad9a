//! Kubernetes objects, reduced to the fields that decisions read.

pub mod access_mode;
pub mod claim;
pub mod condition;
pub mod quantity;
pub mod secret;
pub mod topology;
pub mod volume;
