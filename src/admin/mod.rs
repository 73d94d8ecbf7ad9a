//! `kubectl vac`: see, understand and steer changes of class, from what claims record.

mod charges;
mod cli;
mod completions;
mod console;
mod explain;
mod quota;
mod record;
mod reset;
mod retry;
mod session;
mod set;
mod status;
mod table;

pub use cli::main;
