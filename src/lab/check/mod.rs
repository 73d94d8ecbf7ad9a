//! `csi-lab check`: does a driver keep the contract that claims and quota depend on?
//!
//! `catalog` names the checks, `judge` makes each one, `session` runs them around the life of a
//! volume, `subject` talks to the driver, and `report` prints.

mod args;
mod catalog;
mod judge;
mod report;
mod session;
mod subject;

pub(crate) use args::Args;
pub(crate) use session::run;
