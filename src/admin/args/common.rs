//! The flags that kubectl has for every command.

use clap::ValueEnum;

use crate::cluster::config::ConnectionFlags;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// Every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// A label selector, such as app=db,tier!=test
    #[arg(short = 'l', long, global = true, value_parser = selector)]
    pub selector: Option<String>,
    /// wide, json, yaml or name
    #[arg(short, long, global = true, value_name = "FORMAT", hide_possible_values = true)]
    pub output: Option<Format>,
    /// Leave out titles and totals
    #[arg(long, global = true)]
    pub no_headers: bool,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Wide,
    Json,
    Yaml,
    Name,
}

/// An empty selector, as from a shell variable that is not set, would select every claim.
fn selector(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("a selector cannot be empty") } else { Ok(text.into()) }
}
