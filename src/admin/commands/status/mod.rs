//! `status`: the claims at a glance, once or as they change.

mod list;
mod run;
mod watch;

pub use run::{Args, run};
