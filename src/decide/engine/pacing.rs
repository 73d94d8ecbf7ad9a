//! Which pacers a call must pass, so that failures slow only the calls that are like them.
//!
//! First tries, and the retries after each gRPC code, are paced apart. Each of these lanes has a
//! pacer for every namespace, and a shared one that only several namespaces together can engage.

use std::collections::BTreeMap;
use std::time::Duration;

use super::pacer::{Pacer, Reach, Symptom};
use crate::decide::Name;
use crate::decide::call::Code;
use crate::decide::reconcile::diagnosis::Blame;
use crate::decide::time::Time;

/// An outage holds first tries only for its first moments, as the volumes tried so far may merely be
/// broken. It holds a retry for up to `--retry-interval-max`.
const FIRST_TRY_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    FirstTry,
    /// After a call that ended with this code.
    Retry(Code),
}

/// The intervals at which the two pacers let a call go.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    own: Duration,
    shared: Duration,
}

/// A pacer exists only after a failure, so a healthy driver is never slowed.
#[derive(Clone, Debug)]
pub struct Pacing {
    own: BTreeMap<(Lane, Name), Pacer>,
    shared: BTreeMap<Lane, Pacer>,
    retry_patience: Duration,
}

impl Pacing {
    pub fn new(retry_patience: Duration) -> Self {
        Self { own: BTreeMap::new(), shared: BTreeMap::new(), retry_patience }
    }

    fn pacers(&self, lane: Lane, namespace: &Name) -> impl Iterator<Item = &Pacer> {
        self.own.get(&(lane, namespace.clone())).into_iter().chain(self.shared.get(&lane))
    }

    /// When a call may go that has waited since `queued`.
    pub fn opens_at(&self, lane: Lane, namespace: &Name, queued: Time) -> Time {
        let (queued, patience) = match lane {
            Lane::FirstTry => (Time::default(), FIRST_TRY_PATIENCE.min(self.retry_patience)),
            Lane::Retry(_) => (queued, self.retry_patience),
        };
        let times = self.pacers(lane, namespace).map(|pacer| pacer.opens_at(queued, patience));
        times.max().unwrap_or_default()
    }

    /// The pacer that holds such calls back the most, if any does.
    pub fn holding(&self, lane: Lane, namespace: &Name) -> Option<&Pacer> {
        let engaged = self.pacers(lane, namespace).filter(|pacer| pacer.is_engaged());
        engaged.max_by_key(|pacer| pacer.interval())
    }

    pub fn sent(&mut self, lane: Lane, namespace: &Name, now: Time) -> Pace {
        self.own.retain(|_, pacer| !pacer.is_outdated(now));
        self.shared.retain(|_, pacer| !pacer.is_outdated(now));
        let send = |pacer: Option<&mut Pacer>| pacer.map(|it| it.sent(now)).unwrap_or_default();
        Pace {
            own: send(self.own.get_mut(&(lane, namespace.clone()))),
            shared: send(self.shared.get_mut(&lane)),
        }
    }

    pub fn succeeded(&mut self, lane: Lane, namespace: &Name, pace: Pace, now: Time) {
        if let Some(own) = self.own.get_mut(&(lane, namespace.clone())) {
            own.succeeded(pace.own, now);
        }
        if let Some(shared) = self.shared.get_mut(&lane) {
            shared.succeeded(pace.shared, now);
        }
    }

    pub fn failed(
        &mut self,
        lane: Lane,
        namespace: &Name,
        pace: Pace,
        symptom: Symptom,
        now: Time,
    ) -> Blame {
        let shared =
            self.shared.entry(lane).or_insert_with(|| Pacer::new(Reach::AllNamespaces, now));
        let own = self
            .own
            .entry((lane, namespace.clone()))
            .or_insert_with(|| Pacer::new(Reach::OneNamespace, now));
        // A namespace that is already being slowed must not slow the rest as well.
        if own.is_engaged() {
            shared.observed(symptom, now);
        } else {
            shared.failed(symptom, pace.shared, now);
        }
        if shared.is_probing() {
            // The cause is common to all, and pacers that compete for one backend measure it badly.
            self.own.retain(|(of, _), _| *of != lane);
        } else {
            own.failed(symptom, pace.own, now);
        }
        let is_alike = |pacer: &&Pacer| pacer.last_code() == Some(symptom.code);
        let blame =
            |lane| self.pacers(lane, namespace).filter(is_alike).map(|it| it.blame(now)).max();
        match (blame(Lane::FirstTry), blame(lane)) {
            (Some(Blame::Throttle), _) => Blame::ThrottleOnFirstTries,
            (_, blame) => blame.unwrap_or(Blame::Volume),
        }
    }
}
