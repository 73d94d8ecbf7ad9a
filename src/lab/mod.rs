//! `csi-lab`: a mock plugin, a local control plane, and the tools built on them.

mod check;
mod cli;
mod input;
pub mod mock;
mod redact;

pub use cli::main;
