//! `kubectl vac`, run as an admin would run it.

mod access;
mod explain;
mod habits;
mod quota;
mod reset;
mod retry;
mod scale;
pub mod set;
mod sizes;
mod status;
pub mod tool;
