//! Growing a claim.

mod access;
mod joint;
mod sizes;
mod steps;
