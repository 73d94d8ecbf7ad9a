//! `wait`: follows changes that someone else has made, until they have arrived or are refused.

mod expected;
mod judge;
mod run;

pub(crate) use run::{Args, run};
