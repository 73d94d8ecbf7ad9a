//! The real programs against a real API server, driver socket and RBAC.

mod plane;
pub mod world;
