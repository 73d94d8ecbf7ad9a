//! Growing a claim.

mod access;
mod joint;
mod node;
mod sizes;
mod steps;
