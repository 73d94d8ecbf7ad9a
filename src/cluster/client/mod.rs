//! The client of the API server.

mod api;
mod transport;

pub use api::{Client, Term};
pub(super) use transport::data_or_file;
