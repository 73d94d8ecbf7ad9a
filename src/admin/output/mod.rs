//! All that is printed.

pub mod console;
pub mod table;
