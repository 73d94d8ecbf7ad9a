//! Carries out what the engine has decided. Each effect is a task that answers through the inbox.

mod inbox;
mod lease;
mod requests;
mod watches;

pub use inbox::{Inbox, Message};
pub use lease::{LeaseClient, identity};
pub use requests::Requests;
pub use watches::Watches;
