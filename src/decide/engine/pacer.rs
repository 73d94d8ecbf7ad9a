//! Learns from the answers how fast a backend will go, much as TCP does.
//!
//! Calls go freely until many volumes fail alike. Then probes go at doubling intervals until one
//! succeeds, which gives a first measure of the backend's rate. From there each success speeds the
//! calls up a little and each failure slows them, so that few of them fail.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use crate::decide::call::Code;
use crate::decide::reconcile::diagnosis::Blame;
use crate::decide::time::Time;

/// Failures of fewer volumes than this may be the volumes' own.
const MANY_VOLUMES: usize = 5;
/// This many failures in a row say that the backend is overloaded or down.
const RUN: usize = 8;
/// A backend that says that it throttles is believed if half of this many answers say so.
const WINDOW: usize = 10;
/// Probes that fail for this long have met an outage, and not a slow throttle.
const OUTAGE: Duration = Duration::from_secs(10);
const FIRST_PROBE: Duration = Duration::from_millis(20);
/// Calls are this far apart at most, or a twentieth of an outage so far if that is longer.
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// After a probe succeeds, the next call follows within this.
const RESUME: Duration = Duration::from_millis(200);
const CRAWL: Duration = Duration::from_secs(1);
/// A pace faster than this holds nobody back.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
/// What is learnt is forgotten after this long without a failure.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Pacer {
    mode: Mode,
    reach: Reach,
    /// Slowing down has been tried, and calls failed as often as before.
    is_futile: bool,
    /// The latest answers. `None` is one that shows the backend at work.
    recent: VecDeque<Option<Symptom>>,
    /// When the next call may go, since the clock's start.
    next: Duration,
    last_failure: Time,
}

/// Whose calls a pacer holds back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    OneNamespace,
    /// It engages only for failures that no single namespace accounts for.
    AllNamespaces,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Free,
    Probing {
        interval: Duration,
        since: Time,
    },
    /// Speeding up quickly from the `measured` interval, until a call fails.
    Resuming {
        interval: Duration,
        measured: Duration,
        successes: u32,
    },
    Paced {
        interval: Duration,
        /// Since the last failure.
        successes: u32,
        goodput: Goodput,
    },
}

impl Mode {
    fn resuming(measured: Duration) -> Self {
        Self::Resuming { interval: measured.min(RESUME), measured, successes: 0 }
    }
}

/// How fast calls succeeded when pacing began.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Goodput {
    Counting {
        since: Time,
        successes: u32,
    },
    /// The time between two successes.
    Measured(Duration),
}

impl Goodput {
    const SAMPLE: u32 = 8;

    fn with_success(self, now: Time) -> Self {
        match self {
            Self::Counting { since, successes } if successes + 1 == Self::SAMPLE => {
                Self::Measured(now.since(since) / Self::SAMPLE)
            }
            Self::Counting { since, successes } => {
                Self::Counting { since, successes: successes + 1 }
            }
            Self::Measured(_) => self,
        }
    }
}

/// A failure that the backend as a whole may have caused.
#[derive(Clone, Copy, Debug)]
pub struct Symptom {
    pub code: Code,
    /// By a rule, or by the code RESOURCE_EXHAUSTED.
    pub says_throttled: bool,
    /// Digests of the volume and of its claim's namespace.
    pub volume: u64,
    pub namespace: u64,
}

impl Pacer {
    pub fn new(reach: Reach, now: Time) -> Self {
        Self {
            mode: Mode::Free,
            reach,
            is_futile: false,
            recent: VecDeque::new(),
            next: Duration::ZERO,
            last_failure: now,
        }
    }

    /// The time between two calls. Zero while they go freely.
    pub fn interval(&self) -> Duration {
        match self.mode {
            Mode::Free => Duration::ZERO,
            Mode::Probing { interval, .. }
            | Mode::Resuming { interval, .. }
            | Mode::Paced { interval, .. } => interval,
        }
    }

    pub fn is_engaged(&self) -> bool {
        self.mode != Mode::Free
    }

    pub fn is_probing(&self) -> bool {
        matches!(self.mode, Mode::Probing { .. })
    }

    pub fn blame(&self, now: Time) -> Blame {
        match self.mode {
            Mode::Free => Blame::Volume,
            Mode::Probing { since, .. } if now.since(since) >= OUTAGE => Blame::Outage,
            Mode::Probing { .. } | Mode::Resuming { .. } | Mode::Paced { .. } => Blame::Throttle,
        }
    }

    /// The code with which calls have been failing.
    pub fn last_code(&self) -> Option<Code> {
        self.recent.iter().flatten().next_back().map(|symptom| symptom.code)
    }

    pub fn is_outdated(&self, now: Time) -> bool {
        now.since(self.last_failure) > MEMORY + self.interval() * 30
    }

    /// When a call may go that has waited since `queued`. What looks like an outage may be the
    /// fault of the volumes tried so far, so no call is held through one for longer than `patience`.
    pub fn opens_at(&self, queued: Time, patience: Duration) -> Time {
        let next = Time::default() + self.next;
        match self.mode {
            Mode::Free => Time::default(),
            Mode::Probing { since, .. } => next.min(queued.max(since) + patience),
            Mode::Resuming { .. } | Mode::Paced { .. } => next,
        }
    }

    /// Returns the interval at which the call goes.
    pub fn sent(&mut self, now: Time) -> Duration {
        let (sent_at, clock) = (self.interval(), now.since(Time::default()));
        if self.next > clock {
            return sent_at;
        }
        if let Mode::Probing { interval, since } = &mut self.mode {
            *interval = (*interval * 2).min(LONGEST_INTERVAL.max(now.since(*since) / 20));
        }
        // Timers fire a little late, and that must not add up.
        self.next = self.next.max(clock.saturating_sub(self.interval() / 8)) + self.interval();
        sent_at
    }

    /// The backend has served a call that went at the interval `sent_at`.
    pub fn succeeded(&mut self, sent_at: Duration, now: Time) {
        self.note(None);
        self.mode = match self.mode {
            // It was sent before the failures began.
            Mode::Probing { .. } if sent_at.is_zero() => return,
            Mode::Free => return,
            // The gaps between the probes add up to more than the last.
            Mode::Probing { .. } => Mode::resuming(sent_at.mul_f64(1.5)),
            // At a crawl, small steps would take minutes to find that the limit has gone.
            Mode::Paced { interval, successes: 11, .. } if interval > CRAWL => {
                Mode::resuming(interval)
            }
            Mode::Resuming { interval, measured, successes } => Mode::Resuming {
                interval: interval.mul_f64(0.8),
                measured: measured.mul_f64(0.8),
                successes: successes + 1,
            },
            // Gently near the last known limit, and ever faster once that seems to have gone.
            Mode::Paced { interval, successes, goodput } => {
                let step = 0.004 + f64::from(successes.saturating_sub(20)) * 0.001;
                let (interval, goodput) = (interval.div_f64(1.0 + step), goodput.with_success(now));
                Mode::Paced { interval, successes: successes + 1, goodput }
            }
        };
        self.next = self.next.min(now.since(Time::default()) + self.interval());
        if self.interval() < SHORTEST_INTERVAL {
            self.set_free();
        }
    }

    /// Counts a failure towards the decision to probe, and leaves the pace as it is.
    pub fn observed(&mut self, symptom: Symptom, now: Time) {
        self.note(Some(symptom));
        self.last_failure = now;
        let is_believed = symptom.says_throttled && !self.is_futile;
        let must_probe = match self.mode {
            Mode::Free if is_believed => self.fail_alike(symptom.code, WINDOW / 2, WINDOW),
            Mode::Free | Mode::Paced { .. } => self.fail_alike(symptom.code, RUN, RUN),
            Mode::Probing { .. } | Mode::Resuming { .. } => false,
        };
        if must_probe {
            self.mode = Mode::Probing { interval: FIRST_PROBE, since: now };
            self.next = now.since(Time::default()) + FIRST_PROBE;
        }
    }

    /// A call that went at the interval `sent_at` has failed. Of the calls that went at one pace,
    /// only the first to fail slows it much.
    pub fn failed(&mut self, symptom: Symptom, sent_at: Duration, now: Time) {
        match self.mode {
            Mode::Free | Mode::Probing { .. } => {}
            Mode::Resuming { .. } if sent_at.is_zero() => {}
            Mode::Resuming { interval, measured, successes } => {
                // The first few may have used up what the backend had saved.
                let least = if successes < 3 { measured } else { Duration::ZERO };
                let interval = interval.max(sent_at).mul_f64(1.5).max(least).min(LONGEST_INTERVAL);
                let goodput = Goodput::Counting { since: now, successes: 0 };
                self.mode = Mode::Paced { interval, successes: 0, goodput };
            }
            Mode::Paced { interval, goodput, .. } => {
                let interval =
                    interval.mul_f64(1.02).max(sent_at.mul_f64(1.08)).min(LONGEST_INTERVAL);
                self.mode = Mode::Paced { interval, successes: 0, goodput };
                // Calls fail although we send far fewer than have succeeded. Slower is no help.
                let far = if symptom.says_throttled { 4 } else { 2 };
                if matches!(goodput, Goodput::Measured(measured) if interval > measured * far) {
                    self.is_futile = true;
                    self.set_free();
                }
            }
        }
        self.observed(symptom, now);
    }

    fn set_free(&mut self) {
        (self.mode, self.next) = (Mode::Free, Duration::ZERO);
        self.recent.clear();
    }

    fn note(&mut self, answer: Option<Symptom>) {
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(answer);
    }

    /// Whether `count` of the last `answers` are failures with this code, spread widely enough.
    fn fail_alike(&self, code: Code, count: usize, answers: usize) -> bool {
        let last = self.recent.iter().rev().take(answers).flatten();
        let alike: Vec<_> = last.filter(|symptom| symptom.code == code).collect();
        let volumes: BTreeSet<_> = alike.iter().map(|symptom| symptom.volume).collect();
        let outside =
            |one: &&Symptom| alike.iter().filter(|it| it.namespace != one.namespace).count();
        let is_widespread = alike.iter().all(|symptom| outside(symptom) >= 2);
        alike.len() >= count
            && volumes.len() >= MANY_VOLUMES
            && (is_widespread || self.reach == Reach::OneNamespace)
    }
}
