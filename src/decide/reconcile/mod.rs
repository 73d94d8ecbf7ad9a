//! The decisions for one claim.
//!
//! [`memory::Memory::plan`] looks at a [`situation::Situation`] and names the next step for each
//! of the two state machines, [`modify`] and [`expand`]. The engine starts one step, reports how it
//! ended, and asks again. So the process may die between any two steps.

mod context;
pub mod effect;
pub mod expand;
pub mod memory;
pub mod modify;
pub mod operation;
pub mod situation;
