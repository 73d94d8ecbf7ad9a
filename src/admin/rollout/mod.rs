//! `set`, `resize` and `undo`: change a fleet of claims, a few at a time.

mod args;
mod evict;
mod follow;
mod gitops;
pub mod plan;
mod progress;
mod repair;
mod replace;
mod report;
mod run;
mod stop;
mod survey;

pub use args::{ResizeArgs, SetArgs, UndoArgs};
pub(crate) use repair::{RepairArgs, repair};
pub use report::print_shortfall;
pub(crate) use run::run;
pub use stop::{Stop, Stopped};
