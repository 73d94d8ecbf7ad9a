//! `csi-lab chaos`: random edits and faults against real replicas, judged from outside.
//!
//! `trial` sets `users` and `faults` on a `fleet`, `record` gathers a `history`, and `judge` holds
//! that against the promises.

mod args;
mod faults;
mod fleet;
mod history;
mod judge;
mod log_pipe;
mod record;
mod run;
mod summary;
mod trial;
mod users;
mod violation;

pub(crate) use args::Args;
pub(crate) use run::run;
