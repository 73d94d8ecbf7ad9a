//! `status`: the claims at a glance, once or as they change.

mod list;
mod run;
mod watch;

pub(crate) use run::{Args, run};
