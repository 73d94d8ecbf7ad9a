//! From a request to bytes on a socket: credentials, connections, proxies and TLS.

mod connection;
mod credentials;
mod dial;
mod exec;
mod pem;
mod pool;
mod service;
mod tls;

pub use connection::LONGEST_SILENCE;
pub use pem::data_or_file;
pub use pool::Route;
pub use service::connect;
#[cfg(feature = "lab")]
pub use tls::install_tls_provider;
