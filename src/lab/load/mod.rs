//! What `bench` and `chaos` share: ways to watch a sidecar under load, and to end with a report.

pub mod footprint;
pub mod observer;

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn print(self, report: &(impl Display + Serialize)) -> Result<()> {
        match self {
            Self::Text => say!("{report}"),
            Self::Json => say!("{}", serde_json::to_string_pretty(report)?),
        }
        Ok(())
    }
}

/// The program that a flag names, or else the one called `name` beside `csi-lab`.
pub fn given_or_beside_us(given: &Option<PathBuf>, name: &str) -> Result<PathBuf> {
    let beside = std::env::current_exe()?.with_file_name(name);
    ensure!(
        given.is_some() || beside.is_file(),
        "{} is missing: run cargo build first",
        beside.display()
    );
    Ok(given.clone().unwrap_or(beside))
}
