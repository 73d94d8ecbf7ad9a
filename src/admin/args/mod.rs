//! The arguments that several commands share.

pub mod common;
pub mod targets;
