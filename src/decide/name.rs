//! Names of objects, and other short texts.

/// A string that many views share.
pub type Name = std::sync::Arc<str>;
