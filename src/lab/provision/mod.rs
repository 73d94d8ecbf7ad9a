//! A small stand-in for external-provisioner, so that a new claim gets a volume.

mod command;
mod provisioner;
mod volumes;

pub(crate) use command::{Args, run};
pub use provisioner::Provisioner;
pub use volumes::{Volumes, create_request};
