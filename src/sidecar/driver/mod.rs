//! The connection to the driver, and the calls over it.

mod calls;
mod describe;
mod supervisor;

pub use calls::Driver;
pub use supervisor::Supervisor;
