//! `kubectl vac`, run as an admin would run it.

mod access;
mod explain;
mod quota;
mod reset;
mod retry;
mod scale;
mod set;
mod status;
mod tool;
