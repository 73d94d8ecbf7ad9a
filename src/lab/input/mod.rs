//! What users hand to `csi-lab`.

mod secrets;
mod text;

pub use secrets::read_secrets;
pub use text::{explain, parse_pair, parse_size, parse_yaml, read};
