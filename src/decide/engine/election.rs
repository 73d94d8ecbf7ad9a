//! Takes, holds and gives up the Lease.
//!
//! A leader acts only within the renew deadline of its last renewal. Past that it pauses, and goes
//! on if the Lease turns out to be still its own, as nobody else can have led meanwhile.
//!
//! A leader that has lost its driver offers the Lease: it stays the holder, but with a duration of
//! a second, and renews seldom. Any replica with a driver then finds it expired, external-resizer
//! included, while one without a driver leaves it be.

use std::time::Duration;

use super::lease::{Observer, Ownership, Record};
use crate::decide::Name;
use crate::decide::objects::claim::Version;
use crate::decide::reconcile::effect::RequestError;
use crate::decide::time::{MicroStamp, Time};

/// How long a leader is without its driver before it offers the Lease.
const DRIVER_GRACE: Duration = Duration::from_secs(10);
const OFFERED: Duration = Duration::from_secs(1);
/// After this many lease durations with no answer, a restart may mend what waiting does not.
const DURATIONS_UNTIL_EXIT: u32 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct ElectionConfig {
    pub identity: String,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
    pub release_on_exit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub version: Version,
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LeaseRequest {
    Get,
    /// Fails with a conflict unless the Lease is still at version `over`, or still absent.
    Put {
        over: Option<Version>,
        record: Record,
    },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LeaseLost {
    #[error("lost the lease: someone else wrote it, as {0:?}")]
    Taken(String),
    #[error("lost the lease: it was deleted")]
    Deleted,
    #[error("lost the lease: it was not renewed within {0:?}: {1}")]
    NotRenewed(Duration, Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Standby,
    Leader,
    /// Holds the Lease but is past its deadline, and starts nothing.
    Paused,
    /// Holds the Lease on offer, and only says why claims wait.
    WithoutDriver,
}

#[derive(Clone, Debug)]
pub struct Election {
    config: ElectionConfig,
    observer: Observer,
    ownership: Ownership,
    /// The Lease as last seen, or `None` if it was absent.
    live: Option<Lease>,
    /// While it is ours: when we sent its record.
    held_since: Option<Time>,
    /// Until when we may act.
    term_end: Time,
    /// When we last sent a record that others may take at once. It can be stored at any time.
    offered_at: Option<Time>,
    driver_lost_at: Option<Time>,
    under_way: Option<LeaseRequest>,
    /// What `live` says is not known to hold any more.
    must_read: bool,
    /// Since the last write that was stored. A second conflict is waited out like any error.
    has_conflicted: bool,
    /// When a standby next looks, or a failed request is repeated.
    not_before: Time,
    /// The latest version that the watch has seen.
    hint: Option<Version>,
    last_error: Option<Name>,
    is_leaving: bool,
}

impl Election {
    pub fn new(config: ElectionConfig) -> Self {
        Self {
            config,
            observer: Observer::default(),
            ownership: Ownership::default(),
            live: None,
            held_since: None,
            term_end: Time::default(),
            offered_at: None,
            driver_lost_at: None,
            under_way: None,
            must_read: true,
            has_conflicted: false,
            not_before: Time::default(),
            hint: None,
            last_error: None,
            is_leaving: false,
        }
    }

    pub fn role(&self, now: Time) -> Role {
        match self.held_since {
            None => Role::Standby,
            Some(_) if now < self.term_end => Role::Leader,
            Some(_) if self.offered_at.is_some() => Role::WithoutDriver,
            Some(_) => Role::Paused,
        }
    }

    pub fn term_end(&self) -> Time {
        self.term_end
    }

    pub fn driver_connected(&mut self) {
        self.driver_lost_at = None;
        self.not_before = Time::default();
    }

    pub fn driver_lost(&mut self, now: Time) {
        self.driver_lost_at.get_or_insert(now);
    }

    pub fn changed(&mut self, version: Version) {
        self.hint = Some(version);
    }

    /// Ends the term, and frees the Lease if the flags say so.
    pub fn leave(&mut self, now: Time) {
        (self.is_leaving, self.not_before) = (true, now);
        self.term_end = self.term_end.min(now);
        self.held_since = self.held_since.filter(|_| self.config.release_on_exit);
    }

    pub fn has_left(&self) -> bool {
        self.is_leaving && self.held_since.is_none()
    }

    pub fn next_deadline(&self, now: Time) -> Option<Time> {
        let term_end = Some(self.term_end).filter(|&end| end > now);
        self.next_request_due(now).into_iter().chain(term_end).min()
    }

    fn next_request_due(&self, now: Time) -> Option<Time> {
        if self.under_way.is_some() || self.has_left() {
            return None;
        }
        if self.has_news() {
            return Some(now);
        }
        let Some(sent) = self.held_since.filter(|_| !self.must_read && !self.is_leaving) else {
            return Some(self.not_before);
        };
        let renewal = match (self.offered_at, self.driver_lost_at) {
            // Slower than external-resizer polls, so that it sees the record stand still.
            (Some(_), Some(_)) => sent + self.config.lease_duration,
            (Some(_), None) => now,
            (None, Some(lost)) => (sent + self.config.retry_period).min(lost + DRIVER_GRACE),
            (None, None) => sent + self.config.retry_period,
        };
        Some(renewal.max(self.not_before))
    }

    fn has_news(&self) -> bool {
        self.hint > self.live.as_ref().map(|lease| lease.version)
    }

    /// The request that is due, if any.
    pub fn poll(&mut self, now: Time, MicroStamp(micros): MicroStamp) -> Option<LeaseRequest> {
        self.next_request_due(now).filter(|&due| due <= now)?;
        let record =
            if self.must_read || self.has_news() { None } else { self.next_record(now, micros) };
        self.hint = None;
        let request = record.map_or(LeaseRequest::Get, |record| {
            self.ownership.sending(record.clone(), now);
            LeaseRequest::Put { over: self.live.as_ref().map(|lease| lease.version), record }
        });
        self.under_way = Some(request.clone());
        Some(request)
    }

    fn next_record(&mut self, now: Time, micros: i64) -> Option<Record> {
        let ElectionConfig { identity, lease_duration, .. } = &self.config;
        let live = self.live.as_ref().map(|lease| &lease.record);
        let taken = Record::taken(live, identity, *lease_duration, micros);
        let record = match self.held_since {
            Some(_) if self.is_leaving => return Some(live?.released(micros)),
            Some(_) => Record { duration: taken.duration, ..live?.renewed(micros) },
            None => taken,
        };
        if self.driver_lost_at.is_none_or(|lost| now < lost + DRIVER_GRACE) {
            return Some(record);
        }
        (self.offered_at, self.term_end) = (Some(now), self.term_end.min(now));
        Some(Record { duration: OFFERED, ..record })
    }

    pub fn answered(
        &mut self,
        result: Result<Option<Lease>, RequestError>,
        now: Time,
    ) -> Result<(), LeaseLost> {
        let was_write = matches!(self.under_way.take(), Some(LeaseRequest::Put { .. }));
        match result {
            Ok(live) => {
                self.has_conflicted &= !was_write;
                (self.must_read, self.not_before, self.last_error) = (false, now, None);
                return self.saw(live, now);
            }
            // Someone may only have labelled it, or a write of ours may have lost its reply.
            Err(RequestError::Conflict(_)) if !self.has_conflicted => {
                (self.must_read, self.has_conflicted, self.not_before) = (true, true, now);
            }
            Err(error) => {
                let period = self.config.retry_period;
                self.must_read |= self.held_since.is_none() || self.has_conflicted;
                self.not_before = now + if self.held_since.is_some() { period / 5 } else { period };
                self.last_error = Some(error.message().clone());
            }
        }
        let patience = self.config.lease_duration * DURATIONS_UNTIL_EXIT;
        match (self.held_since, self.last_error.clone()) {
            (Some(sent), Some(error)) if now >= sent + patience => {
                self.lose(LeaseLost::NotRenewed(patience, error), now)
            }
            _ => Ok(()),
        }
    }

    fn saw(&mut self, live: Option<Lease>, now: Time) -> Result<(), LeaseLost> {
        let before = std::mem::replace(&mut self.live, live).map(|lease| lease.record);
        let record = self.live.as_ref().map(|lease| lease.record.clone());
        if self.held_since.is_none() {
            self.ownership.forget_before(now - self.config.renew_deadline);
        }
        let sent = record.as_ref().and_then(|record| self.ownership.confirm(record));
        match (sent, self.held_since, record) {
            (Some(_), _, Some(record)) if record.holder.is_empty() => self.held_since = None,
            (Some(sent), ..) => self.hold(sent),
            (None, None, record) => self.stand_by(record.as_ref(), now),
            // etcd was restored. Nobody can have led since, unless our last renewal has run out.
            (None, Some(sent), Some(record))
                if before.is_some_and(|ours| record.precedes(&ours)) =>
            {
                if self.offered_at.is_none() && now < sent + self.config.lease_duration {
                    self.ownership.restored(record, sent);
                } else {
                    self.step_down(now);
                }
            }
            (None, Some(_), Some(record)) => {
                return self.lose(LeaseLost::Taken(record.holder), now);
            }
            (None, Some(_), None) => return self.lose(LeaseLost::Deleted, now),
        }
        Ok(())
    }

    /// The term runs from the moment that we sent the record.
    fn hold(&mut self, sent: Time) {
        self.held_since = Some(sent);
        self.offered_at = self.offered_at.filter(|&offered| offered >= sent);
        if self.offered_at.is_none() && !self.is_leaving {
            self.term_end = sent + self.config.renew_deadline;
        }
    }

    fn stand_by(&mut self, record: Option<&Record>, now: Time) {
        let ElectionConfig { lease_duration, retry_period, .. } = self.config;
        let is_on_offer = record.is_some_and(|it| it.duration == OFFERED && !it.holder.is_empty());
        // Replicas that have a driver go first.
        let courtesy = match self.driver_lost_at {
            None => Duration::ZERO,
            Some(_) if is_on_offer => lease_duration * 2,
            Some(_) => retry_period / 2,
        };
        let free_at = self.observer.observe(record, now) + courtesy;
        if free_at > now {
            (self.must_read, self.not_before) = (true, free_at.min(now + retry_period));
        }
    }

    fn step_down(&mut self, now: Time) {
        (self.held_since, self.offered_at, self.must_read) = (None, None, true);
        (self.term_end, self.ownership) = (self.term_end.min(now), Ownership::default());
    }

    /// A Lease that was on offer, or is being released, is no loss.
    fn lose(&mut self, how: LeaseLost, now: Time) -> Result<(), LeaseLost> {
        let was_given_up = self.offered_at.is_some() || self.is_leaving;
        self.step_down(now);
        if was_given_up { Ok(()) } else { Err(how) }
    }
}
