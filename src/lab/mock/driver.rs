//! Carries each call from its arrival to its end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::backend::{Backend, Refusal, rounded};
use super::disks::Disks;
use super::event::Event;
use super::message::fill_in;
use super::options::Options;
use super::parameters::fits;
use super::playback::Playback;
use super::record::{Answer, Applied, Call};
use super::request::{Method, Request};
use super::rule::{Arrival, Rule};
use super::script::Script;
use crate::decide::call::Code;
use crate::redact::redact;

/// `at-deadline` answers up to this long before the deadline, to beat the caller's own timer.
const HEAD_START: Duration = Duration::from_millis(50);

pub struct Driver {
    pub options: Options,
    pub disks: Option<Disks>,
    pub changes: watch::Sender<()>,
    state: Mutex<State>,
}

pub struct State {
    pub playback: Playback,
    pub backend: Backend,
    pub calls: Vec<Call>,
    pub is_running: bool,
    /// The paths at which each volume is published.
    pub published: HashMap<String, HashSet<String>>,
    /// The calls being worked on, by volume and then by number.
    working: HashMap<String, HashMap<u64, Working>>,
    last_number: u64,
    events: Option<mpsc::UnboundedSender<Event>>,
}

struct Working {
    sequence: Option<usize>,
    release: Option<oneshot::Sender<Code>>,
    /// This is false for a call that is refused at once, which must not make others find it busy.
    occupies_volume: bool,
    /// The caller has had its answer, though the work can go on after an `at-deadline`.
    is_answered: bool,
}

/// A call, and what was decided about it when it arrived.
struct Job {
    number: u64,
    request: Request,
    rule: Arc<Rule>,
    verdict: Result<(), Refusal>,
    window: Option<Instant>,
}

pub struct Success {
    pub capacity: i64,
    pub node_expansion_required: bool,
}

pub type Reply = Result<Success, Refusal>;

/// A guard that the server drops when a call ends. If that is before the answer, the caller has gone.
struct Caller<'a> {
    driver: &'a Driver,
    volume_id: String,
    number: u64,
}

impl Driver {
    pub fn new(
        options: Options,
        script: Script,
        events: Option<mpsc::UnboundedSender<Event>>,
    ) -> Self {
        let mut backend = Backend::default();
        backend.declare(&script);
        let state = State {
            playback: Playback::new(script),
            backend,
            calls: Vec::new(),
            is_running: false,
            published: HashMap::new(),
            working: HashMap::new(),
            last_number: 0,
            events,
        };
        let disks = options.disks.clone().map(Disks::new);
        Self { options, disks, changes: watch::Sender::new(()), state: Mutex::new(state) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changes.send_replace(());
        result
    }

    /// Returns nothing if the connection is to be dropped.
    pub async fn handle(self: &Arc<Self>, request: Request) -> Option<Reply> {
        let (job, released) = self.update(|state| state.begin(request))?;
        let _caller =
            Caller { driver: self, volume_id: job.request.volume_id.clone(), number: job.number };
        // As in a real backend, the work goes on when the caller gives up.
        let (number, request, rule) = (job.number, job.request.clone(), job.rule.clone());
        let mut work = tokio::spawn(self.clone().work(job, released));
        if let Some((code, deadline)) = rule.at_deadline.zip(request.deadline) {
            tokio::select! {
                reply = &mut work => return reply.ok()?,
                () = sleep(deadline - HEAD_START.min(deadline / 20)) => {}
            }
            let refusal = self.state().scripted(code, &rule, &request).err()?;
            self.update(|state| state.answer(number, &request, Some(&refusal)));
            return Some(Err(refusal));
        }
        work.await.ok()?
    }

    async fn work(
        self: Arc<Self>,
        mut job: Job,
        released: oneshot::Receiver<Code>,
    ) -> Option<Reply> {
        if let Some(closes) = job.window {
            sleep_until(closes).await;
        }
        if let Some(delay) = job.rule.delay {
            sleep(delay).await;
        }
        let asked = job.rule.apply.or(job.rule.apply_only.as_ref().map(|_| true));
        if job.rule.hang {
            if asked == Some(true) {
                self.update(|state| state.apply(&job));
            }
            let code = released.await.ok()?;
            job.verdict = self.state().scripted(code, &job.rule, &job.request);
        }
        let applies = match asked {
            Some(asked) => asked && !job.rule.hang,
            None => job.verdict.is_ok() && !job.rule.drop,
        };
        self.update(|state| {
            if applies {
                state.apply(&job);
            }
            state.finish(job)
        })
    }

    /// Answers the volume's hanging calls, and returns their number.
    pub fn release(&self, volume_id: &str, code: Code) -> usize {
        let mut state = self.state();
        let calls = state.working.get_mut(volume_id).into_iter().flat_map(HashMap::values_mut);
        calls.filter_map(|call| call.release.take()?.send(code).ok()).count()
    }

    /// Abandons all work, as the death of a driver's process does.
    pub fn halt(&self) {
        self.update(|state| {
            state.is_running = false;
            let abandoned = state.working.drain().flat_map(|(_, calls)| calls.into_values());
            for sequence in abandoned.filter_map(|call| call.sequence) {
                state.calls[sequence].caller_gone = true;
                state.calls[sequence].ended = Some(std::time::Instant::now());
            }
        });
    }
}

impl State {
    fn begin(&mut self, mut request: Request) -> Option<(Job, oneshot::Receiver<Code>)> {
        if !self.is_running {
            return None;
        }
        self.last_number += 1;
        let number = self.last_number;
        self.emit(|| Event::Call {
            call: number,
            method: request.method,
            volume: request.volume_id.clone(),
            parameters: request.parameters.clone(),
            required_bytes: request.required_bytes,
            secret_keys: request.secrets.keys().cloned().collect(),
        });
        let call = Call::arriving(self.calls.len(), &request);
        let sequence = call.as_ref().map(|call| call.sequence);
        self.calls.extend(call);

        let mut others = self.working.get(&request.volume_id).into_iter().flat_map(HashMap::values);
        request.parameters = self.playback.script.respelled(request.parameters);
        let rule = self.playback.choose(Arrival {
            request: &request,
            invalid: self.playback.script.first_invalid(&request.parameters).map(|it| it.part),
            is_busy: others.any(|other| other.occupies_volume),
            is_in_use: self.published.get(&request.volume_id).is_some_and(|at| !at.is_empty()),
            capacity: self.backend.volume(&request.volume_id).map_or(0, |volume| volume.capacity),
            changes: self.backend.changes_before(&request),
        });
        request.required_bytes = request.required_bytes.min(rule.at_most.unwrap_or(i64::MAX));
        let (release, released) = oneshot::channel();
        let release = rule.hang.then_some(release);

        let script = &self.playback.script;
        let admitted = self.backend.admit(&request, script);
        let verdict = rule.code.map_or(admitted, |code| self.scripted(code, &rule, &request));
        let merges = sequence.is_some() && (verdict.is_ok() || rule.apply == Some(true));
        let length = if merges { script.merge_window } else { None };
        let window = length.and_then(|length| self.backend.join_window(&request.volume_id, length));
        let occupies_volume =
            verdict.is_ok() || window.is_some() || rule.hang || rule.delay.is_some();
        let working = Working { sequence, release, occupies_volume, is_answered: false };
        self.working.entry(request.volume_id.clone()).or_default().insert(number, working);
        Some((Job { number, request, rule, verdict, window }, released))
    }

    fn apply(&mut self, job: &Job) {
        let Job { number, request, rule, .. } = job;
        let id = &request.volume_id;
        let Some(sequence) = self.find(id, *number).map(|call| call.sequence) else { return };
        let script = &self.playback.script;
        let applied = match request.method {
            Method::Create => return self.backend.create(request, script),
            Method::Delete => return self.backend.delete(id),
            Method::NodeExpand => return,
            Method::Expand => Applied::Capacity(rounded(request.required_bytes, script)),
            Method::Modify => {
                let mut parameters = request.parameters.clone();
                if let Some(only) = &rule.apply_only {
                    parameters.retain(|key, _| only.iter().any(|pattern| fits(pattern, key)));
                }
                Applied::Parameters(parameters)
            }
        };
        if let Some(volume) = self.backend.write(id, &applied, job.window).cloned() {
            self.emit(|| Event::Change {
                call: *number,
                volume: id.clone(),
                backend_changes: volume.changes,
                parameters: volume.parameters,
                capacity_bytes: volume.capacity,
            });
        }
        if let Some(sequence) = sequence {
            self.calls[sequence].applied = Some(applied);
        }
    }

    fn finish(&mut self, job: Job) -> Option<Reply> {
        let Job { number, request, rule, verdict, .. } = job;
        if !rule.drop {
            self.answer(number, &request, verdict.as_ref().err());
        }
        let working = self.working.get_mut(&request.volume_id)?;
        let sequence = working.remove(&number)?.sequence;
        if working.is_empty() {
            self.working.remove(&request.volume_id);
        }
        if let Some(call) = sequence.map(|sequence| &mut self.calls[sequence]) {
            call.ended = Some(std::time::Instant::now());
            call.caller_gone |= rule.drop;
        }
        if rule.drop {
            self.emit(|| Event::Dropped { call: number });
            return None;
        }
        Some(verdict.map(|()| self.success(&request, &rule)))
    }

    /// Records the first answer to a call that is being worked on.
    fn answer(&mut self, number: u64, request: &Request, refusal: Option<&Refusal>) {
        let calls = self.working.get_mut(&request.volume_id);
        let call = calls.and_then(|calls| calls.get_mut(&number));
        let Some(call) = call.filter(|call| !call.is_answered) else { return };
        call.is_answered = true;
        let code = refusal.map_or(Code::OK, |refusal| refusal.code);
        if let Some(sequence) = call.sequence {
            self.calls[sequence].answer = Some(Answer { code, at: std::time::Instant::now() });
        }
        self.emit(|| Event::Answer {
            call: number,
            code: code.to_string(),
            message: redact(refusal.map_or("", |refusal| &refusal.message), &request.secrets, &[]),
        });
    }

    /// The answer that a rule gives with this code.
    fn scripted(&self, code: Code, rule: &Rule, request: &Request) -> Result<(), Refusal> {
        if code == Code::OK {
            return Ok(());
        }
        let message = rule.message.as_deref().unwrap_or("the script says so");
        let invalid = self.playback.script.first_invalid(&request.parameters);
        let message = fill_in(message, request, invalid);
        Err(Refusal { code, message, retry_info: rule.retry_info })
    }

    fn success(&self, request: &Request, rule: &Rule) -> Success {
        let script = &self.playback.script;
        let stored = self.backend.volume(&request.volume_id).map_or(0, |volume| volume.capacity);
        Success {
            capacity: rule.capacity.unwrap_or(stored.max(rounded(request.required_bytes, script))),
            node_expansion_required: rule
                .node_expansion_required
                .or(script.node_expansion_required)
                .unwrap_or(false),
        }
    }

    fn find(&self, volume_id: &str, number: u64) -> Option<&Working> {
        self.working.get(volume_id)?.get(&number)
    }

    fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(events) = &self.events {
            let _ = events.send(event());
        }
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        let mut state = self.driver.state();
        let call = state.find(&self.volume_id, self.number);
        let Some(call) = call.filter(|call| !call.is_answered) else { return };
        if let Some(sequence) = call.sequence {
            state.calls[sequence].caller_gone = true;
        }
        state.emit(|| Event::CallerGone { call: self.number });
        drop(state);
        self.driver.changes.send_replace(());
    }
}
