//! `csi-lab`: a mock plugin, a local control plane, and the tools built on them.

mod check;
mod cli;
pub mod mock;

pub use cli::main;
