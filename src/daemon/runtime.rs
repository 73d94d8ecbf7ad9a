//! Runs a daemon's main future, and tells it when to stop.

use std::process::ExitCode;

use super::logging;
use crate::runtime::block_on;
use crate::signals::StopSignals;
use crate::text::printable;

/// Gives the exit code: 0 if `main` ends well, and else 1, with the error in the log.
pub fn run(main: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let outcome = block_on(main);
    if let Err(error) = &outcome {
        tracing::error!(error = %printable(&format!("{error:#}")), "Exiting");
    }
    logging::flush();
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Resolves at the first SIGTERM or SIGINT. A second one ends the process at once.
pub fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    let mut signals = StopSignals::listen()?;
    let (first, requested) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        signals.next().await;
        tracing::info!("Stopping: calls in flight may finish, and nothing new starts");
        _ = first.send(());
        signals.next().await;
        tracing::warn!("Exiting at once, on a second signal");
        logging::flush();
        std::process::exit(1);
    });
    Ok(async { drop(requested.await) })
}
