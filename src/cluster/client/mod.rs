//! The client of the API server.

mod api;
mod failure;
mod term;
mod transport;

pub use api::Client;
pub use term::Term;
pub(super) use transport::data_or_file;
pub use transport::{connect, install_tls_provider};
