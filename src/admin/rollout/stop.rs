//! Ctrl-C and `--timeout`, which stop a command only where that is safe.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use crate::admin::output::console::Console;
use crate::admin::words::span;
use crate::signals::StopSignals;

pub struct Stop {
    signals: StopSignals,
    /// When the timeout ends, and how long it was.
    deadline: Option<(Instant, Duration)>,
    was_interrupted: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("Interrupted.")]
    Interrupted,
    #[error("Stopped waiting after {}.", span(*.0))]
    TimedOut(Duration),
}

impl Stop {
    pub fn listen() -> Result<Self> {
        Ok(Self { signals: StopSignals::listen()?, deadline: None, was_interrupted: false })
    }

    pub fn start_timeout(&mut self, timeout: Duration) {
        self.deadline = Instant::now().checked_add(timeout).map(|end| (end, timeout));
    }

    /// Runs `work`, and cancels it with the error [`Stopped`] at a signal or at the timeout.
    pub async fn cancel<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (end, timeout) = self.deadline.unwrap_or((Instant::now(), Duration::ZERO));
        if !self.was_interrupted {
            tokio::select! {
                biased;
                () = self.signals.next() => self.was_interrupted = true,
                () = sleep_until(end), if self.deadline.is_some() => {
                    return Err(Stopped::TimedOut(timeout).into());
                }
                outcome = work => return outcome,
            }
        }
        Err(Stopped::Interrupted.into())
    }

    /// Runs `work` to its end. A signal that comes meanwhile cancels the next work instead.
    pub async fn hold<T>(&mut self, work: impl Future<Output = T>, console: &Console) -> T {
        // From here on, a closed terminal or a lost SSH session does not end the process.
        #[cfg(unix)]
        let _hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup());
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                () = self.signals.next() => {
                    self.was_interrupted = true;
                    console.aside("This step is finished first, so that the StatefulSet is not left deleted.");
                }
            }
        }
    }
}
