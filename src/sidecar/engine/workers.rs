//! The queue. A worker is only a permit: a claim holds one of a kind from its first effect until
//! it next rests or waits, so a claim in backoff holds none.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::Key;
use crate::sidecar::metrics::QueueMetrics;

/// In the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The claim's other call is held back until this one can go with it.
    Partner,
    FirstTry,
    Retry,
}

/// Dropping a seat gives up the place in line, or the worker.
#[derive(Default)]
pub enum Seat {
    #[default]
    None,
    Queued(Arc<Ticket>),
    /// Shared with the effect under way, which can outlive its claim.
    Held(Arc<Worker>),
}

pub struct Ticket {
    key: Key,
    lane: Lane,
    since: Instant,
    depth: Gauge,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.depth.dec();
    }
}

pub struct Worker {
    _permit: OwnedSemaphorePermit,
    since: Instant,
    working: Histogram,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.working.observe(self.since.elapsed().as_secs_f64());
    }
}

pub struct Workers {
    pools: PerKind<Pool>,
    /// Workers that retries leave free, so that calls which keep timing out cannot take them all.
    reserved: usize,
    metrics: QueueMetrics,
}

struct Pool {
    free: Arc<Semaphore>,
    lanes: [VecDeque<Weak<Ticket>>; 3],
}

impl Workers {
    pub fn new(count: usize, metrics: QueueMetrics) -> Self {
        let pools = PerKind::from_fn(|_| Pool {
            free: Arc::new(Semaphore::new(count)),
            lanes: Default::default(),
        });
        Self { pools, reserved: count / 10, metrics }
    }

    /// Puts the claim in this lane, unless it is there already or has a worker.
    pub fn queue(&mut self, seat: &mut Seat, kind: Kind, key: &Key, lane: Lane) {
        match seat {
            Seat::Held(_) => return,
            Seat::Queued(ticket) if ticket.lane == lane => return,
            Seat::Queued(_) | Seat::None => {}
        }
        let depth = self.metrics.depth.clone();
        depth.inc();
        self.metrics.adds.inc();
        if lane == Lane::Retry {
            self.metrics.retries.inc();
        }
        let ticket = Arc::new(Ticket { key: key.clone(), lane, since: Instant::now(), depth });
        self.pools[kind].lanes[lane as usize].push_back(Arc::downgrade(&ticket));
        *seat = Seat::Queued(ticket);
    }

    /// The next claim in line and its new seat, if a worker is free for it.
    pub fn next(&mut self, kind: Kind) -> Option<(Kind, Key, Seat)> {
        let pool = &mut self.pools[kind];
        let permit = pool.free.clone().try_acquire_owned().ok()?;
        let open_lanes =
            if pool.free.available_permits() < self.reserved { Lane::Retry as usize } else { 3 };
        let ticket = pool.lanes[..open_lanes].iter_mut().find_map(|lane| {
            std::iter::from_fn(|| lane.pop_front()).find_map(|ticket| ticket.upgrade())
        })?;
        self.metrics.waiting.observe(ticket.since.elapsed().as_secs_f64());
        let worker = Worker {
            _permit: permit,
            since: Instant::now(),
            working: self.metrics.working.clone(),
        };
        Some((kind, ticket.key.clone(), Seat::Held(Arc::new(worker))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sidecar::metrics::Metrics;

    fn queue(workers: &mut Workers, name: &str, lane: Lane) -> Seat {
        let mut seat = Seat::None;
        workers.queue(&mut seat, Kind::Modify, &Key { name: name.into(), ..Key::default() }, lane);
        seat
    }

    fn served(workers: &mut Workers) -> (Vec<String>, Vec<Seat>) {
        std::iter::from_fn(|| workers.next(Kind::Modify))
            .map(|(_, key, seat)| (key.name.to_string(), seat))
            .unzip()
    }

    #[test]
    fn lanes_are_served_in_order_and_a_dropped_ticket_is_skipped() {
        let workers = &mut Workers::new(3, Metrics::new().for_work().queue);
        let lanes = [
            ("retry", Lane::Retry),
            ("one", Lane::FirstTry),
            ("two", Lane::FirstTry),
            ("partner", Lane::Partner),
        ];
        drop(queue(workers, "gone", Lane::FirstTry));
        let _queued = lanes.map(|(name, lane)| queue(workers, name, lane));
        let (names, seats) = served(workers);
        assert_eq!(names, ["partner", "one", "two"]);
        drop(seats);
        assert_eq!(served(workers).0, ["retry"]);
    }

    #[test]
    fn retries_leave_a_worker_for_a_first_try() {
        let workers = &mut Workers::new(10, Metrics::new().for_work().queue);
        let _queued: Vec<_> = (0..50).map(|_| queue(workers, "retry", Lane::Retry)).collect();
        let (names, _held) = served(workers);
        assert_eq!(names.len(), 9);
        let _healthy = queue(workers, "healthy", Lane::FirstTry);
        assert_eq!(served(workers).0, ["healthy"]);
    }
}
