//! The decisions for all claims at once.

pub mod lease;
