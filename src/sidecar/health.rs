//! What the health endpoints say.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::watch::Change;

/// client-go's allowance. A leader exits at its deadline, so only a stuck process gets this far.
const OVERDUE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Driver,
    Claims,
    Volumes,
    Classes,
    Lease,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Worth telling, but no reason to hold up a rollout.
    Degraded(String),
    NotReady(String),
}

pub struct Report {
    pub is_ok: bool,
    pub text: String,
}

pub struct Health {
    parts: Mutex<BTreeMap<Part, State>>,
    has_led: AtomicBool,
    client: Client,
}

impl Health {
    pub fn new(client: Client) -> Self {
        let waiting = [Part::Driver, Part::Claims, Part::Volumes]
            .map(|part| (part, State::NotReady("starting".into())));
        Self { parts: Mutex::new(waiting.into()), has_led: false.into(), client }
    }

    pub fn set(&self, part: Part, state: State) {
        self.parts().insert(part, state);
    }

    pub fn forget(&self, part: Part) {
        self.parts().remove(&part);
    }

    pub fn now_leading(&self) {
        self.has_led.store(true, Ordering::Relaxed);
    }

    /// A cache that has been filled once stays ready through an outage of the API server. One that
    /// may not be watched does not, as that will not pass by itself.
    pub fn follow_cache<T>(&self, part: Part, change: &Change<T>) {
        let is_filled =
            || matches!(self.parts().get(&part), Some(State::Ready | State::Degraded(_)));
        let state = match change {
            Change::ListDone | Change::Recovered => State::Ready,
            Change::Failed(error) if is_filled() && !matches!(error, ApiError::Forbidden(_)) => {
                State::Degraded(error.to_string())
            }
            Change::Failed(error) => State::NotReady(error.to_string()),
            Change::ListStarted | Change::Listed(_) | Change::Applied(_) | Change::Deleted(_) => {
                return;
            }
        };
        self.set(part, state);
    }

    pub fn readiness(&self) -> Report {
        let mut report = Report { is_ok: true, text: String::new() };
        for (part, state) in self.parts().iter() {
            let part = format!("{part:?}").to_lowercase();
            report.is_ok &= !matches!(state, State::NotReady(_));
            _ = match state {
                State::Ready => writeln!(report.text, "[+] {part}: ok"),
                State::Degraded(why) => writeln!(report.text, "[!] {part}: {why}"),
                State::NotReady(why) => writeln!(report.text, "[-] {part}: {why}"),
            };
        }
        for rule in self.client.permissions().missing() {
            _ = writeln!(report.text, "[!] missing permission: {rule}");
        }
        report
    }

    pub fn leadership(&self) -> Report {
        let has_led = self.has_led.load(Ordering::Relaxed);
        let is_stuck =
            has_led && self.client.term().end().is_some_and(|end| end.elapsed() > OVERDUE);
        Report {
            is_ok: !is_stuck,
            text: if is_stuck { "the lease has run out\n" } else { "ok\n" }.into(),
        }
    }

    fn parts(&self) -> MutexGuard<'_, BTreeMap<Part, State>> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
