//! `kubectl vac`: see, understand and steer changes of class and size.
//!
//! [`objects`] and [`rollout::plan`] are pure. [`access`] talks to the cluster, and [`output`] to
//! the terminal.

mod access;
mod args;
mod cli;
mod commands;
mod completions;
mod exit;
mod objects;
mod output;
mod rollout;
mod run;
mod typos;
mod words;

pub use run::main;
