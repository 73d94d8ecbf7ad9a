//! Moves one claim forward: plans, finds it a worker, and starts its next step.

use std::time::Duration;

use super::calls::InFlight;
use super::delays::{Reminder, unreported};
use super::election::Role;
use super::io::{Effect, Measurement, Subject};
use super::orphans::Next;
use super::pacer::{Failures, Lane};
use super::pool::Priority;
use super::state::{Engine, Work};
use super::task::{PendingRequest, Slot, Task};
use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::Key;
use crate::decide::objects::secret::Secrets;
use crate::decide::reconcile::effect::{Step, Wait};
use crate::decide::reconcile::event::Event;
use crate::decide::reconcile::memory::Plan;
use crate::decide::reconcile::operation::Phase;
use crate::decide::time::Time;

/// How long a call waits until the claim's other call has a worker too, so that a driver can merge them.
const MERGE_WAIT: Duration = Duration::from_secs(2);
/// How long an expansion waits for the list of classes, which can arrive after that of the claims.
const CLASSES_WAIT: Duration = Duration::from_secs(5);

enum Progress {
    /// A step was started, so the claim is planned again at once.
    Made,
    /// There is nothing to do until this time, or until some input concerns the claim.
    Idle(Option<Time>),
    AtRest,
}

impl Engine {
    pub(super) fn advance(&mut self, key: &Key) {
        self.advance_task(key);
        self.write_orphans(key);
    }

    /// Has the volume record each success whose task has ended without doing so.
    fn write_orphans(&mut self, key: &Key) {
        let (now, mut kept) = (self.now.steady, Vec::new());
        for mut success in self.cluster.successes.take(key) {
            if let Some(task) = self.tasks.get(key).filter(|task| task.id == success.task) {
                if matches!(task.memory.operations[success.goal.kind()].phase, Phase::Succeeded(..))
                {
                    kept.push(success);
                }
                continue;
            }
            let id = self.next_request_id();
            let volume = match self.role {
                Role::Standby => continue,
                Role::Leader => self.cluster.volumes.get(&success.subject.claim.volume),
                _ => None,
            };
            match success.next(volume, id, &self.cluster.config, now) {
                Next::Drop => continue,
                Next::Keep if success.request.is_some() => {}
                Next::Keep => self.timers.extend(success.due.map(|due| (due, key.clone()))),
                Next::Write(effect) => self.effects.push(effect),
            }
            kept.push(success);
        }
        self.cluster.successes.put_back(key, kept);
    }

    fn advance_task(&mut self, key: &Key) {
        let Some(mut task) = self.take_task(key) else {
            return self.cluster.evict_if_at_rest(key);
        };
        task.timer = loop {
            match self.step(key, &mut task) {
                Progress::Made => {}
                Progress::Idle(due) => break due,
                Progress::AtRest => {
                    self.end_task(key, task);
                    return self.cluster.evict_if_at_rest(key);
                }
            }
        };
        self.timers.extend(task.timer.map(|due| (due, key.clone())));
        self.tasks.insert(key.clone(), task);
    }

    /// The claim's task or a new one, if the claim is for this replica to work on.
    fn take_task(&mut self, key: &Key) -> Option<Box<Task>> {
        let mut task = self.tasks.remove(key);
        if let Some(due) = task.as_ref().and_then(|task| task.timer) {
            self.timers.remove(&(due, key.clone()));
        }
        let at = self.cluster.observe(key, self.now);
        let is_outdated = |task: &Task| at.as_ref().is_none_or(|at| !task.belongs_to(at));
        if at.is_none() || task.as_deref().is_some_and(is_outdated) {
            self.backlog.forget(key);
        }
        let ended = task.take_if(|task| is_outdated(task) || self.role == Role::Standby);
        if let Some(at) = &at {
            self.backlog.observe(at, self.role, &mut self.effects);
        }
        let owner = at.map(|at| (at.claim.uid.clone(), at.volume.uid.clone()));
        if let Some(ended) = ended {
            self.end_task(key, ended);
        }
        if self.role == Role::Standby {
            return None;
        }
        let owner = owner?;
        self.serial += 1;
        Some(task.unwrap_or_else(|| {
            Box::new(Task { id: self.serial, owner, since: self.now.steady, ..Task::default() })
        }))
    }

    fn end_task(&mut self, key: &Key, mut task: Box<Task>) {
        self.vacate_all(key, &mut task);
        self.effects.extend(self.cluster.pods.forget(key));
    }

    fn vacate_all(&mut self, key: &Key, task: &mut Task) {
        Work::ALL.into_iter().for_each(|work| self.vacate(key, work, work.slot(task)));
    }

    fn step(&mut self, key: &Key, task: &mut Task) -> Progress {
        if self.role != Role::Leader {
            self.vacate_all(key, task);
        }
        if self.role == Role::Paused {
            return Progress::Idle(None);
        }
        if task.request.is_some() {
            return Progress::Idle(self.await_response(key, task));
        }
        let pods = &mut self.cluster.pods;
        self.effects.extend(task.memory.needs_pods().then(|| pods.watch_for(key)).flatten());
        let Some(at) = self.cluster.observe(key, self.now) else { return Progress::AtRest };
        let (mut plan, handle) = (task.memory.plan(&at), at.volume.handle.clone());
        plan.events.drain(..).for_each(|event| self.announce(key, task, event));
        if plan.is_at_rest() {
            return Progress::AtRest;
        }
        let classes_due = task.since + CLASSES_WAIT;
        let awaits_classes =
            plan.steps.modify == Step::Wait(Wait::Classes) && self.now.steady < classes_due;
        if awaits_classes && plan.leads_to_call.expand {
            (plan.steps.expand, plan.leads_to_call.expand) =
                (Step::Wait(Wait::OtherCall(classes_due)), false);
        }
        task.waits = PerKind::from_fn(|kind| match plan.steps[kind] {
            Step::Wait(wait) => Some(wait),
            Step::Rest => None,
            Step::Ask(_) | Step::Call(_) => (self.role != Role::Leader).then_some(Wait::Driver),
        });
        if !task.memory.needs_pods() {
            self.effects.extend(self.cluster.pods.forget(key));
        }
        if Kind::BOTH.iter().any(|&kind| task.waits[kind] == Some(Wait::Answer)) {
            self.cluster.calls.wake_at_end(&handle, key);
        }

        let mut merge_wait = PerKind::default();
        if self.role == Role::Leader {
            self.queue_up(key, task, &plan);
            merge_wait = PerKind::from_fn(|kind| self.await_other_call(key, task, kind, &plan));
        }
        let can_act = |kind| match plan.steps[kind] {
            Step::Call(_) if merge_wait[kind].is_some() => false,
            _ if plan.leads_to_call[kind] => task.call_slots[kind].has_worker(),
            _ => task.call_slots[kind].has_worker() || task.report_slot.has_worker(),
        };
        if let Some(kind) = plan.first(can_act) {
            self.start(key, task, kind, std::mem::replace(&mut plan.steps[kind], Step::Rest));
            return Progress::Made;
        }
        let deadlines = Kind::BOTH.into_iter().flat_map(|kind| {
            let retry = task.waits[kind].and_then(Wait::due);
            [retry, merge_wait[kind], self.explain_delay(key, task, kind)]
        });
        Progress::Idle(deadlines.flatten().chain(plan.retry_due).min())
    }

    /// Gives up the claim's workers if its request is overdue and others want them, so that a webhook
    /// that hangs in one namespace does not hold up the rest. Returns when to look again.
    fn await_response(&mut self, key: &Key, task: &mut Task) -> Option<Time> {
        let request = task.request.as_mut()?;
        if request.overdue > self.now.steady {
            return Some(request.overdue);
        }
        request.overdue = self.now.steady + self.config.timeouts[request.kind] / 4;
        let next_look = request.overdue;
        for work in Work::ALL {
            if self.pool(work).is_wanted() {
                self.vacate(key, work, work.slot(task));
            }
        }
        Some(next_look)
    }

    /// Takes the places in line that the plan needs, and gives up what it does not.
    fn queue_up(&mut self, key: &Key, task: &mut Task, plan: &Plan) {
        let mut needs_report_worker = false;
        for kind in Kind::BOTH {
            let (work, operation) = (Work::Call(kind), &task.memory.operations[kind]);
            if operation.secret.is_none() {
                task.secrets[kind] = Secrets::default();
            }
            let retry = operation.waits.is_retry().then_some(task.failures[kind]);
            let slot = &mut task.call_slots[kind];
            match (&plan.steps[kind], &*slot) {
                (Step::Rest | Step::Wait(_), _) => self.vacate(key, work, slot),
                _ if !plan.leads_to_call[kind] => needs_report_worker |= !slot.has_worker(),
                (_, Slot::Held(_)) => {}
                (_, Slot::Queued(place)) if (place.lane == Lane::FirstTry) == retry.is_none() => {}
                (_, Slot::None | Slot::Queued(_) | Slot::Storing(_)) => {
                    self.join(key, work, slot, retry)
                }
            }
        }
        match (needs_report_worker, &task.report_slot) {
            (true, Slot::None) => self.join(key, Work::Report, &mut task.report_slot, None),
            (true, _) => {}
            (false, _) => self.vacate(key, Work::Report, &mut task.report_slot),
        }
    }

    fn join(&mut self, key: &Key, work: Work, slot: &mut Slot, retry: Option<Failures>) {
        self.vacate(key, work, slot);
        let now = self.now.steady;
        *slot = Slot::Queued(self.pool(work).join(key, retry, now));
        let is_retry = retry.is_some();
        self.measure(work, if is_retry { Measurement::QueuedToRetry } else { Measurement::Queued });
    }

    /// Until when this kind's call waits for the other, which meanwhile moves up in its queue.
    fn await_other_call(
        &mut self,
        key: &Key,
        task: &mut Task,
        kind: Kind,
        plan: &Plan,
    ) -> Option<Time> {
        let can_merge = plan.leads_to_call[kind] && !self.cluster.config.serialize_calls;
        let until = match &task.call_slots[kind] {
            Slot::Held(worker) if can_merge => Some(worker.since + MERGE_WAIT),
            _ => None,
        };
        let until = until.filter(|&until| until > self.now.steady);
        let Slot::Queued(place) = &mut task.call_slots[kind.other()] else { return None };
        let priority = if until.is_some() { Priority::Awaited } else { Priority::Normal };
        self.call_pools[kind.other()].set_priority(key, place, priority);
        until
    }

    /// Says why the claim waits, if that is due. Returns when it next will be.
    fn explain_delay(&mut self, key: &Key, task: &mut Task, kind: Kind) -> Option<Time> {
        let at = self.cluster.observe(key, self.now)?;
        let (cause, hold) = match (&task.call_slots[kind], task.waits[kind]) {
            (Slot::Queued(place), _) => {
                (Some(Wait::Worker), self.call_pools[kind].hold(key, *place))
            }
            (_, wait) => (wait.and_then(|wait| unreported(wait, &at)), None),
        };
        task.reminders[kind] =
            cause.map(|cause| Reminder::of(cause, task.reminders[kind], at.now.steady));
        let reminder = task.reminders[kind].as_mut()?;
        let (event, next) = (reminder.event(kind, &at, hold), reminder.due);
        event.into_iter().for_each(|event| self.announce(key, task, event));
        Some(next)
    }

    fn start(&mut self, key: &Key, task: &mut Task, kind: Kind, step: Step) {
        let id = self.next_request_id();
        let Some(at) = self.cluster.observe(key, self.now) else { return };
        let subject = Box::new(Subject {
            key: key.clone(),
            claim: at.claim.clone(),
            volume: at.volume.clone(),
            expander: at.config.capabilities.expand,
        });
        match step {
            Step::Ask(request) => {
                task.request = Some(Box::new(PendingRequest {
                    id,
                    kind,
                    request: request.clone(),
                    volume: at.claim.volume.clone(),
                    asked_at: (at.claim.version, at.volume.version),
                    overdue: at.now.steady + self.config.timeouts[kind] / 2,
                }));
                self.effects.push(Effect::Request { id, kind, request, subject });
            }
            Step::Call(call) => {
                let (Slot::Held(worker) | Slot::Storing(worker)) =
                    std::mem::take(&mut task.call_slots[kind])
                else {
                    return;
                };
                let event = task.memory.call_started(&call, &at);
                let in_flight = InFlight {
                    goal: call.goal(),
                    subject: subject.clone(),
                    task: task.id,
                    worker,
                    sent: at.now.steady,
                };
                self.cluster.calls.start(subject.volume.handle.clone(), kind, in_flight);
                let secrets = std::mem::take(&mut task.secrets[kind]);
                self.effects.push(Effect::Call { call, secrets, subject });
                self.announce(key, task, event);
            }
            Step::Rest | Step::Wait(_) => {}
        }
    }

    pub(super) fn announce(&mut self, key: &Key, task: &Task, event: Event) {
        self.effects.push(Effect::Event { claim: key.clone(), uid: task.owner.0.clone(), event });
    }
}
