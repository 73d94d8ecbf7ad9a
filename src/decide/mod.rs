//! Every decision, as pure functions over small values: no I/O, no clock, no randomness.
//!
//! [`step::Memory::plan`] looks at a [`situation::Situation`] and names the next effect for each
//! of the two state machines, [`modify`] and [`expand`]. The caller carries out one effect,
//! reports how it ended, and asks again. So every gap between two effects is a place where the
//! process may die, and the model check visits each of them with this very code.

pub mod capability;
pub mod claim;
pub mod condition;
pub mod effect;
pub mod expand;
pub mod lease;
pub mod modify;
pub mod outcome;
pub mod quantity;
pub mod retry;
pub mod situation;
pub mod step;
pub mod time;
pub mod track;
mod turn;
pub mod volume;

/// A string that many views share.
pub type Name = std::sync::Arc<str>;
