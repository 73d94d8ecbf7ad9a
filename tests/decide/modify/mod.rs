//! Changing a claim's class.

mod conditions;
mod rows;
mod strict;
mod writes;
