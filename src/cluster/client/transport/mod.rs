//! From a request to bytes on a socket: credentials, connections, proxies and TLS.

mod pem;

pub use pem::data_or_file;
