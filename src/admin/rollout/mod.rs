//! `set`, `resize` and `undo`: change a fleet of claims, a few at a time.

mod args;
mod follow;
mod gitops;
pub mod plan;
mod progress;
mod replace;
mod report;
mod run;
mod survey;

pub use args::{ResizeArgs, SetArgs, UndoArgs};
pub use run::run;
