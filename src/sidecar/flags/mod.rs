//! The command line, checked and turned into settings.

mod cli;
mod error_rules;
mod go_syntax;
mod settings;
#[cfg(test)]
mod tests;
mod values;

pub use settings::{Election, Endpoint, LeaseName, Settings};
pub use values::ListenAddress;
