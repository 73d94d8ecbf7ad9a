//! A number of workers, and the fair queue in front of them. A worker is only a count.
//!
//! The namespace that has the fewest workers is served next, so it waits at most for one to come
//! free. Within a namespace the lanes take turns, so neither first tries nor retries starve.

use std::collections::BTreeMap;
use std::time::Duration;

use super::pacer::{Pacer, Symptom};
use super::pacing::{Lane, Pace, Pacing};
use crate::decide::Name;
use crate::decide::objects::claim::Key;
use crate::decide::reconcile::diagnosis::Blame;
use crate::decide::time::Time;

#[derive(Clone, Debug)]
pub struct Pool {
    size: usize,
    busy: usize,
    busy_with_retries: usize,
    namespaces: BTreeMap<Name, Namespace>,
    /// Counts arrivals and departures, to put them in order.
    serial: u64,
    /// The serial number of the namespace that last took or gave back a worker.
    last_served: u64,
    pacing: Pacing,
    /// Nobody can be served before then, unless something changes. `None` for never.
    next_look: Option<Time>,
}

#[derive(Clone, Debug)]
struct Namespace {
    busy: usize,
    served: u64,
    lanes: BTreeMap<Lane, Queue>,
}

#[derive(Clone, Debug)]
struct Queue {
    served: u64,
    claims: BTreeMap<(Priority, u64), (Name, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The claim's other call is held back so that this one can go with it.
    Awaited,
    Normal,
}

/// A place in the queue.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub lane: Lane,
    pub priority: Priority,
    pub since: Time,
    serial: u64,
}

#[derive(Clone, Debug)]
pub struct Worker {
    namespace: Name,
    lane: Lane,
    pace: Pace,
    pub since: Time,
}

impl Pool {
    pub fn new(size: usize, retry_patience: Duration) -> Self {
        Self {
            size,
            busy: 0,
            busy_with_retries: 0,
            namespaces: BTreeMap::new(),
            serial: 0,
            last_served: 0,
            pacing: Pacing::new(retry_patience),
            next_look: None,
        }
    }

    pub fn join(&mut self, claim: &Key, lane: Lane, now: Time) -> Place {
        self.serial += 1;
        let place = Place { lane, priority: Priority::Normal, since: now, serial: self.serial };
        self.insert(claim, place);
        place
    }

    pub fn set_priority(&mut self, claim: &Key, place: &mut Place, priority: Priority) {
        if place.priority != priority {
            let old = *place;
            place.priority = priority;
            self.insert(claim, *place);
            self.leave(claim, old);
        }
    }

    fn insert(&mut self, claim: &Key, place: Place) {
        let served = self.serial;
        let namespace = (self.namespaces.entry(claim.namespace.clone()))
            .or_insert_with(|| Namespace { busy: 0, served, lanes: BTreeMap::new() });
        let queue = namespace
            .lanes
            .entry(place.lane)
            .or_insert_with(|| Queue { served, claims: BTreeMap::new() });
        queue.claims.insert((place.priority, place.serial), (claim.name.clone(), place.since));
        self.look_again();
    }

    pub fn leave(&mut self, claim: &Key, place: Place) {
        let namespace = self.namespaces.get_mut(&claim.namespace);
        if let Some(queue) = namespace.and_then(|it| it.lanes.get_mut(&place.lane)) {
            queue.claims.remove(&(place.priority, place.serial));
        }
        self.tidy(&claim.namespace);
    }

    pub fn release(&mut self, worker: &Worker) {
        self.busy -= 1;
        self.busy_with_retries -= usize::from(worker.lane != Lane::FirstTry);
        if let Some(namespace) = self.namespaces.get_mut(&worker.namespace) {
            // It has had its turn, and those who came meanwhile go first.
            self.serial += 1;
            (namespace.served, self.last_served) = (self.serial, self.serial);
            namespace.busy -= 1;
        }
        self.tidy(&worker.namespace);
        self.look_again();
    }

    fn tidy(&mut self, name: &Name) {
        let Some(namespace) = self.namespaces.get_mut(name) else { return };
        namespace.lanes.retain(|_, queue| !queue.claims.is_empty());
        if namespace.busy == 0 && namespace.lanes.is_empty() {
            self.namespaces.remove(name);
        }
    }

    fn look_again(&mut self) {
        self.next_look = Some(Time::default());
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.next_look
    }

    /// The next claim in line and its worker, if one is free for it and the pace allows.
    pub fn serve(&mut self, now: Time) -> Option<(Key, Worker)> {
        self.next_look.filter(|&due| due <= now)?;
        let (name, lane) = match self.choose(now) {
            Ok(chosen) => chosen,
            Err(next_look) => {
                self.next_look = next_look;
                return None;
            }
        };
        self.serial += 1;
        let namespace = self.namespaces.get_mut(&name)?;
        let queue = namespace.lanes.get_mut(&lane)?;
        let (_, (claim, _)) = queue.claims.pop_first()?;
        (queue.served, namespace.served, self.last_served) =
            (self.serial, self.serial, self.serial);
        namespace.busy += 1;
        self.busy += 1;
        self.busy_with_retries += usize::from(lane != Lane::FirstTry);
        self.tidy(&name);
        let worker = Worker {
            namespace: name.clone(),
            lane,
            pace: self.pacing.sent(lane, &name, now),
            since: now,
        };
        Some((Key { namespace: name, name: claim }, worker))
    }

    /// Who is next, or else when someone will be.
    fn choose(&self, now: Time) -> Result<(Name, Lane), Option<Time>> {
        if self.busy >= self.size {
            return Err(None);
        }
        // Retries that keep timing out must leave room for new work.
        let has_room_for_retry = self.busy_with_retries < self.size - self.size / 10;
        let (mut best, mut opens) = (None, None::<Time>);
        for (name, namespace) in &self.namespaces {
            for (&lane, queue) in &namespace.lanes {
                let first = queue.claims.first_key_value();
                let first = first.filter(|_| lane == Lane::FirstTry || has_room_for_retry);
                let Some((&(priority, _), &(_, since))) = first else { continue };
                let opens_at = self.pacing.opens_at(lane, name, since);
                if opens_at > now {
                    opens = Some(opens.map_or(opens_at, |earliest| earliest.min(opens_at)));
                    continue;
                }
                // Priority never serves one namespace twice in a row while another waits.
                let ahead =
                    if namespace.served == self.last_served { Priority::Normal } else { priority };
                let rank = (namespace.busy, ahead, namespace.served, priority, queue.served);
                if best.is_none_or(|(best, _, _)| rank < best) {
                    best = Some((rank, name, lane));
                }
            }
        }
        best.map(|(_, name, lane)| (name.clone(), lane)).ok_or(opens)
    }

    /// Tells the pacers how the worker's call ended.
    pub fn answered(&mut self, worker: &Worker, symptom: Option<Symptom>, now: Time) -> Blame {
        self.look_again();
        let Worker { namespace, lane, pace, .. } = worker;
        let Some(symptom) = symptom else {
            self.pacing.succeeded(*lane, namespace, *pace, now);
            return Blame::Volume;
        };
        self.pacing.failed(*lane, namespace, *pace, symptom, now)
    }

    /// The pacer that holds back a claim in this place, if any does.
    pub fn pacer(&self, claim: &Key, place: Place) -> Option<&Pacer> {
        self.pacing.holding(place.lane, &claim.namespace)
    }

    /// Whether some namespace waits and has no worker at all.
    pub fn is_wanted(&self) -> bool {
        self.busy >= self.size && self.namespaces.values().any(|namespace| namespace.busy == 0)
    }

    /// How many claims wait in each queue, and the pacer that holds them back.
    pub fn queues(&self) -> impl Iterator<Item = (usize, Option<&Pacer>)> {
        self.namespaces.iter().flat_map(move |(name, namespace)| {
            (namespace.lanes.iter())
                .map(move |(&lane, queue)| (queue.claims.len(), self.pacing.holding(lane, name)))
        })
    }
}
