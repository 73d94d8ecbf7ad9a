//! An exhaustive check of the promises, on the shipped engine with one claim.

mod actions;
mod calm;
mod checks;
mod explore;
mod fingerprint;
mod flaw;

mod state;
mod world;
