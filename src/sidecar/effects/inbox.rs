//! The way back to the event loop.

use tokio::sync::mpsc;

use crate::decide::engine::{Input, Start};
use crate::sidecar::driver::Driver;

/// All go through one channel, so the start of a list is ordered against the answers to writes.
pub type Inbox = mpsc::Sender<Message>;

pub enum Message {
    Input(Input),
    Connected(Driver, Start),
}
