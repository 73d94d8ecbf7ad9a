//! Lists a collection and then follows it, for ever.

mod collection;
mod failure_log;
mod follow;
mod list;
mod position;

pub use collection::Collection;
pub use failure_log::FailureLog;
pub use follow::{Change, follow};
pub use list::{Freshness, List};
