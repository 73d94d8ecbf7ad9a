//! Drives the election, and keeps the client from writing outside our term.

use std::sync::Arc;

use tokio::time::Instant;

use super::inbox::{self, Inbox, Message};
use crate::cluster::AUTOSCALER;
use crate::cluster::client::Client;
use crate::daemon::clock::Clock;
use crate::daemon::flags;
use crate::daemon::health::Health;
use crate::daemon::lease::LeaseClient;
use crate::decide::engine::{Election, Lease, LeaseLost, Role};
use crate::decide::objects::claim::Version;
use crate::decide::reconcile::effect::RequestError;

pub struct Leadership {
    /// `None` if there is no election, and this process always leads.
    candidacy: Option<Candidacy>,
    is_leaving: bool,
    clock: Clock,
}

struct Candidacy {
    election: Election,
    lease: LeaseClient,
    inbox: Inbox,
}

impl Leadership {
    pub fn start(
        flags: Option<&flags::Election>,
        client: &Client,
        health: Arc<Health>,
        inbox: &Inbox,
    ) -> Self {
        let candidacy = flags.map(|flags| Candidacy {
            election: Election::new(flags.config.clone()),
            lease: LeaseClient::start(
                flags,
                AUTOSCALER,
                client,
                health,
                inbox.clone(),
                Message::LeaseChanged,
            ),
            inbox: inbox.clone(),
        });
        Self { candidacy, is_leaving: false, clock: Clock::start() }
    }

    pub fn is_leader(&self) -> bool {
        let leads = |it: &Candidacy| it.election.role(self.clock.steady()) == Role::Leader;
        !self.is_leaving && self.candidacy.as_ref().is_none_or(leads)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let due = self.candidacy.as_ref()?.election.next_deadline(self.clock.steady())?;
        Some(self.clock.instant(due))
    }

    pub fn changed(&mut self, version: Option<Version>) {
        if let Some((candidacy, version)) = self.candidacy.as_mut().zip(version) {
            candidacy.election.changed(version);
        }
    }

    pub fn answered(
        &mut self,
        answer: Result<Option<Lease>, RequestError>,
    ) -> Result<(), LeaseLost> {
        let Some(candidacy) = &mut self.candidacy else { return Ok(()) };
        candidacy.election.answered(answer, self.clock.steady())
    }

    pub fn leave(&mut self) {
        self.is_leaving = true;
        if let Some(candidacy) = &mut self.candidacy {
            candidacy.election.leave(self.clock.steady());
        }
    }

    pub fn has_left(&self) -> bool {
        self.is_leaving && self.candidacy.as_ref().is_none_or(|it| it.election.has_left())
    }

    /// Sends the request that is due, if any. Call it after every input.
    pub fn advance(&mut self) {
        let Some(candidacy) = &mut self.candidacy else { return };
        let Candidacy { election, lease, inbox } = candidacy;
        if let Some(request) = election.poll(self.clock.steady(), self.clock.wall()) {
            let sent = lease.clone().send(request, None);
            inbox::spawn(inbox, async { Message::LeaseAnswer(sent.await) });
        }
        lease.follow_role(
            election.role(self.clock.steady()),
            self.clock.instant(election.term_end()),
        );
    }
}
