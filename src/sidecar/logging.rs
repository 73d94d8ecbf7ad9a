//! Log lines on standard error, as text or JSON.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{fmt, registry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// klog's level for debugging. Charts commonly pass 2, and mean the usual lines by it.
const DEBUG_VERBOSITY: u32 = 4;

pub fn start(format: LogFormat, verbosity: u32) {
    let level = if verbosity >= DEBUG_VERBOSITY { Level::DEBUG } else { Level::INFO };
    // Only our own lines: libraries log headers and bodies, and those hold secrets.
    let logs = registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines =
        fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => logs.with(lines).init(),
        LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
    }
}
