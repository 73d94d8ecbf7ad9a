//! Moves one claim forward: plans, finds it a worker, and starts its next effect.

use super::Engine;
use super::effects::Sponsor;
use super::workers::{Lane, Seat};
use crate::cluster::secrets::Secrets;
use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::{Key, Uid, Version};
use crate::decide::reconcile::effect::{Event, EventReason, Step, Wait};
use crate::decide::reconcile::memory::{Memory, Plan};
use crate::decide::reconcile::operation::Phase;
use crate::decide::reconcile::situation::Situation;
use crate::decide::time::Time;
use crate::text::printable;

/// All that is kept for a claim while it has something to do or to wait for.
#[derive(Default)]
pub struct Work {
    pub id: u64,
    /// The UIDs of the claim and its volume. A result belongs to this pair alone.
    pub owner: (Uid, Uid),
    pub memory: Memory,
    pub seats: PerKind<Seat>,
    pub secrets: PerKind<Secrets>,
    pub has_request_under_way: bool,
    /// The version at which a write last met a conflict.
    pub conflict: Option<Version>,
    timer: Option<Time>,
}

impl Work {
    pub fn belongs_to(&self, at: &Situation) -> bool {
        self.owner.0 == at.claim.uid && self.owner.1 == at.volume.uid
    }

    pub fn is_storing(&self) -> bool {
        Kind::BOTH.iter().any(|&kind| self.memory.operations[kind].phase.has_unstored_answer())
    }
}

enum Progress {
    /// It is worth planning again at once.
    Made,
    WaitsUntil(Option<Time>),
    AtRest,
}

impl Engine {
    pub(super) fn advance(&mut self, key: &Key) {
        let mut work = self.work.remove(key);
        if let Some(due) = work.as_mut().and_then(|work| work.timer.take()) {
            self.timers.remove(&(due, key.clone()));
        }
        let Some(at) = self.world.situation(key) else {
            self.metrics.backlog.forget(key);
            return self.world.pods.forget(key);
        };
        if work.take_if(|work| !work.belongs_to(&at)).is_some() {
            self.metrics.backlog.forget(key);
        }
        self.metrics.backlog.observe(&at, self.is_leader());
        if !self.is_leader() {
            return;
        }
        let mut work = work.unwrap_or_else(|| {
            self.works_begun += 1;
            let owner = (at.claim.uid.clone(), at.volume.uid.clone());
            Box::new(Work { id: self.works_begun, owner, ..Work::default() })
        });
        work.timer = loop {
            match self.step(key, &mut work) {
                Progress::Made => {}
                Progress::WaitsUntil(due) => break due,
                Progress::AtRest => return self.world.pods.forget(key),
            }
        };
        self.timers.extend(work.timer.map(|due| (due, key.clone())));
        self.work.insert(key.clone(), work);
    }

    fn step(&mut self, key: &Key, work: &mut Work) -> Progress {
        if work.has_request_under_way {
            return Progress::WaitsUntil(None);
        }
        if work.memory.needs_pods() {
            self.world.pods.watch_for(key, &self.effects.client, &self.effects.inbox);
        }
        let Some(at) = self.world.situation(key) else { return Progress::AtRest };
        let handle = at.volume.handle.clone();
        let mut plan = work.memory.plan(&at);
        for notice in plan.events.drain(..) {
            self.announce(key, &work.owner.0, notice);
        }
        if plan.is_at_rest() {
            return Progress::AtRest;
        }
        if !work.memory.needs_pods() {
            self.world.pods.forget(key);
        }
        if Kind::BOTH.iter().any(|&kind| plan.steps[kind] == Step::Wait(Wait::Answer)) {
            self.world.wait_for_call(&handle, key);
        }
        self.arrange_seats(key, work, &plan);

        // An expansion waits for the modification that goes with it, so that a driver can merge them.
        let awaits_partner = matches!(plan.steps.expand, Step::Call(_))
            && matches!(work.seats.modify, Seat::Queued(_));
        let can_act = |kind| {
            matches!(work.seats[kind], Seat::Held(_)) && !(kind == Kind::Expand && awaits_partner)
        };
        if let Some(kind) = plan.first(can_act) {
            self.start(key, work, kind, std::mem::replace(&mut plan.steps[kind], Step::Rest));
            return Progress::Made;
        }
        let due = |kind| {
            if let Step::Wait(Wait::Until(due)) = plan.steps[kind] { Some(due) } else { None }
        };
        Progress::WaitsUntil(Kind::BOTH.into_iter().filter_map(due).min())
    }

    /// A claim that needs both workers takes the one for expansion first. Nothing that holds a
    /// worker for modification ever waits for the other, so two claims cannot block each other.
    fn arrange_seats(&mut self, key: &Key, work: &mut Work, plan: &Plan) {
        for kind in [Kind::Expand, Kind::Modify] {
            let operation = &work.memory.operations[kind];
            let is_in_flight = matches!(operation.phase, Phase::InFlight(_));
            if operation.secret.is_none() {
                work.secrets[kind] = Secrets::default();
            }
            if matches!(plan.steps[kind], Step::Rest | Step::Wait(_)) {
                if !is_in_flight {
                    work.seats[kind] = Seat::None;
                }
                continue;
            }
            let lane = match (kind, &work.seats.expand) {
                (Kind::Modify, Seat::Queued(_)) if matches!(work.seats.modify, Seat::None) => {
                    continue;
                }
                (Kind::Modify, Seat::Held(_)) => Lane::Partner,
                _ if operation.is_retry() && !operation.phase.has_unstored_answer() => Lane::Retry,
                _ => Lane::FirstTry,
            };
            self.workers.queue(&mut work.seats[kind], kind, key, lane);
        }
    }

    fn start(&mut self, key: &Key, work: &mut Work, kind: Kind, step: Step) {
        let (Some(at), Seat::Held(worker)) = (self.world.situation(key), &work.seats[kind]) else {
            return;
        };
        let sponsor = Sponsor { key: key.clone(), work: work.id, kind, _worker: worker.clone() };
        match step {
            Step::Ask(request) => {
                work.has_request_under_way = true;
                self.effects.request(sponsor, request, &at);
            }
            Step::Call(call) => {
                let notice = work.memory.call_started(&call, &at);
                self.effects.call(sponsor, &call, &at, std::mem::take(&mut work.secrets[kind]));
                self.world.call_started(at.volume.handle.clone(), kind);
                if kind == Kind::Modify {
                    self.metrics.modifications.inc();
                }
                self.announce(key, &work.owner.0, notice);
            }
            Step::Rest | Step::Wait(_) => {}
        }
    }

    /// Puts a notice in the log and on the claim.
    pub(super) fn announce(&mut self, claim: &Key, uid: &Uid, notice: Event) {
        let (reason, text) = (notice.reason, printable(&notice.message));
        match reason {
            _ if reason.is_warning() => tracing::warn!(%claim, ?reason, "{text}"),
            EventReason::VolumeModify | EventReason::Resizing => {
                tracing::debug!(%claim, ?reason, "{text}")
            }
            _ => tracing::info!(%claim, ?reason, "{text}"),
        }
        if self.recorder.record(claim, uid, notice).is_err() {
            self.metrics.dropped_events.inc();
        }
    }
}
