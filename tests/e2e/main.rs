//! The real programs against a real API server, driver socket and RBAC.

mod admin;
mod bench;
mod chaos;
mod deploy;
mod expand;
mod install;
mod lab;
mod modify;
mod operate;
mod plane;
pub mod world;
