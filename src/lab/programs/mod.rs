//! Finds the programs that the lab runs, and installs those that are missing.

mod bundle;
mod cache;
mod debian;
mod release;

pub use bundle::{Bundle, HELM, KUBERNETES, LUA, NODE, PROMETHEUS};
pub(crate) use debian::Debian;
pub(crate) use release::sha256;
