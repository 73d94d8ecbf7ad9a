//! `csi-lab`: a mock plugin, a local control plane, and the tools built on them.

/// `eprintln!` that a closed stderr cannot make panic, and that a test harness does not hold back.
macro_rules! notice {
    ($($text:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), $($text)*);
    }};
}

mod check;
mod cli;
pub mod fixtures;
mod input;
pub mod mock;
pub mod objects;
pub mod plane;
pub mod port;
pub mod programs;
mod redact;
pub mod sandbox;
pub mod sidecar;
pub mod summary;
pub mod wait;

pub use cli::main;
