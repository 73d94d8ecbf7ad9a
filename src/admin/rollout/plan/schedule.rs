//! Decides which claims start when, and which pod is restarted.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::member::{Member, Outcome};
use crate::admin::objects::growth::Growth;
use crate::admin::objects::pods::{Need, Pod, Pods};
use crate::admin::objects::record::Record;
use crate::admin::words::span;
use crate::decide::objects::claim::Key;
use crate::decide::time::{Now, Time};

const EVICTION_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Pace {
    /// Whether claims are followed once they are written.
    pub waits: bool,
    pub max_in_flight: usize,
    pub max_failures: usize,
    /// Until a first claim has arrived, only `max_failures` claims are under way at once.
    pub starts_slowly: bool,
    /// The most steps that this run starts.
    pub limit: usize,
    pub pause: Duration,
    pub skips_failed: bool,
    pub restarts_pods: bool,
    pub restart_after: Duration,
}

/// Claims that start together: those of one replica, or else a single one.
#[derive(Debug, Default)]
pub struct Step {
    pub members: Range<usize>,
    pub set: Option<Key>,
    /// The name of a pod that was seen Ready with these claims, and so has to be Ready again.
    pub ready_pod: Option<String>,
    is_ready: bool,
    /// The UID of the pod that we have evicted.
    evicted: Option<String>,
    /// When to try again to evict its pod, and why the last try was refused.
    refused_eviction: Option<(Time, String)>,
    /// Whether this run has started the step, or found it under way.
    is_ours: bool,
    /// Whether the step was unfinished at the last update. `--pause` runs from when that ends.
    was_open: bool,
}

pub struct Schedule {
    pub fleet: Vec<Member>,
    pub steps: Vec<Step>,
    pace: Pace,
    places: HashMap<Key, usize>,
    paused_until: Time,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Start(usize),
    Evict(usize, Pod),
    Wait(Option<Hold>),
    End(Option<Hold>),
}

/// Why the next step does not start. A number is that of the step or member at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    AllRefused(usize),
    Failures(usize),
    Limit,
    NotReady(usize),
    Full,
    Pause,
}

impl Step {
    fn awaits_pod(&self) -> bool {
        self.ready_pod.is_some() && !self.is_ready
    }
}

impl Schedule {
    /// `fleet` is in the order in which it is to start.
    pub fn new(fleet: Vec<Member>, pace: Pace) -> Self {
        let place = |it: &Member| it.replica.as_ref().map(|it| (it.set.clone(), it.ordinal));
        let mut steps = Vec::<Step>::new();
        for group in fleet.chunk_by(|a, b| a.replica.is_some() && place(a) == place(b)) {
            let start = steps.last().map_or(0, |step| step.members.end);
            let replica = group[0].replica.as_ref();
            let was_ready = group.iter().any(|it| it.was_tried && it.record.history.pod_was_ready);
            let running = replica.filter(|replica| was_ready && !replica.is_left_over);
            steps.push(Step {
                members: start..start + group.len(),
                set: replica.map(|replica| replica.set.clone()),
                ready_pod: running.map(|it| format!("{}-{}", it.set.name, it.ordinal)),
                is_ours: group.iter().any(|it| it.outcome().is_in_flight() && !pace.ignores(it)),
                ..Step::default()
            });
        }
        let places = fleet.iter().enumerate().map(|(at, it)| (it.record.key.clone(), at)).collect();
        Self { fleet, steps, pace, places, paused_until: Time::default() }
    }

    pub fn count(&self, wanted: impl Fn(Outcome) -> bool) -> usize {
        self.fleet.iter().filter(|member| wanted(member.outcome())).count()
    }

    fn members(&self, step: &Step) -> &[Member] {
        &self.fleet[step.members.clone()]
    }

    fn is_waiting(&self, step: &Step) -> bool {
        self.members(step).iter().any(|member| member.outcome() == Outcome::NotStarted)
    }

    fn is_busy(&self, step: &Step) -> bool {
        self.members(step).iter().any(|it| it.outcome().is_in_flight() && !self.pace.ignores(it))
    }

    fn is_open(&self, step: &Step) -> bool {
        self.is_busy(step) || (step.is_ours && step.awaits_pod())
    }

    /// The claims that this run will write, if all goes well.
    pub fn to_start(&self) -> Vec<&Member> {
        let mut room =
            self.pace.limit.saturating_sub(self.steps.iter().filter(|it| it.is_ours).count());
        let mut members = Vec::new();
        for step in self.steps.iter().filter(|step| self.is_waiting(step)) {
            if !step.is_ours && room == 0 {
                break;
            }
            room -= usize::from(!step.is_ours);
            members
                .extend(self.members(step).iter().filter(|it| it.outcome() == Outcome::NotStarted));
        }
        members
    }

    pub fn observe(&mut self, key: &Key, seen: Option<Record>) {
        if let Some(&place) = self.places.get(key) {
            self.fleet[place].observe(seen);
        }
    }

    /// The deletion of an older claim of the same name is ignored.
    pub fn deleted(&mut self, last: &Record) {
        let member = self.places.get(&last.key).map(|&place| &self.fleet[place]);
        if member.is_some_and(|member| member.record.claim.uid == last.claim.uid) {
            self.observe(&last.key, None);
        }
    }

    pub fn started(&mut self, step: usize) {
        (self.steps[step].is_ours, self.steps[step].was_open) = (true, true);
    }

    pub fn evicted(&mut self, step: usize, pod: Pod) {
        let step = &mut self.steps[step];
        step.ready_pod = step.ready_pod.take().or(pod.is_ready.then(|| pod.key.name.to_string()));
        (step.evicted, step.is_ready, step.refused_eviction) = (Some(pod.uid), false, None);
    }

    pub fn eviction_refused(&mut self, step: usize, why: String, now: Time) {
        self.steps[step].refused_eviction = Some((now + EVICTION_INTERVAL, why));
    }

    /// Whether it would be unsafe to go on without seeing pods.
    pub fn depends_on_pods(&self) -> bool {
        self.pace.restarts_pods || self.steps.iter().any(|step| step.set.is_some())
    }

    /// The claims whose pods matter now.
    pub fn needs_pods_of(&self) -> impl Iterator<Item = &Member> {
        let steps = self.steps.iter().map(|step| (step, step.set.is_some() || step.awaits_pod()));
        steps.flat_map(|(step, is_gated)| {
            let depends_on_pod = |it: &Member| {
                let is_growing = it.is_followed() && it.goal.size.is_some();
                is_growing && matches!(it.record.growth(), Some(Growth::OnNode | Growth::InUse))
            };
            self.members(step).iter().filter(move |member| is_gated || depends_on_pod(member))
        })
    }

    /// Works out each claim's progress from its latest version. `pods` is `None` if they may not be read.
    pub fn update(&mut self, pods: Option<&Pods>, now: Now) {
        for member in self.fleet.iter_mut().filter(|member| member.is_followed()) {
            let pods = member.goal.size.and(pods);
            member.need =
                pods.and_then(|it| it.need(&member.record, now.wall, self.pace.restart_after));
            member.judge(now.wall);
        }
        for index in 0..self.steps.len() {
            let step = &self.steps[index];
            if let Some(pods) = pods
                && (step.set.is_some() || step.awaits_pod())
            {
                let mut users = self.members(step).iter().flat_map(|it| pods.using(&it.record.key));
                let ready = users.find(|it| it.is_ready && Some(&it.uid) != step.evicted.as_ref());
                let step = &mut self.steps[index];
                step.is_ready = ready.is_some();
                step.ready_pod = ready.map(|it| it.key.name.to_string()).or(step.ready_pod.take());
            }
            let is_open = self.is_open(&self.steps[index]);
            if self.steps[index].was_open && !is_open {
                self.paused_until = now.steady + self.pace.pause;
            }
            self.steps[index].was_open = is_open;
        }
    }

    pub fn next(&self, now: Time) -> Next {
        let is_due = |(step, _): &(usize, &Pod)| {
            self.steps[*step].refused_eviction.as_ref().is_none_or(|(due, _)| *due <= now)
        };
        if let Some((step, pod)) = self.evictions().find(is_due) {
            return Next::Evict(step, pod.clone());
        }
        let hold = match self.steps.iter().position(|step| self.is_waiting(step)) {
            None => None,
            Some(step) => match self.hold(step, now) {
                None => return Next::Start(step),
                hold => hold,
            },
        };
        let may_pass = matches!(hold, Some(Hold::NotReady(_) | Hold::Pause))
            || self.steps.iter().any(|step| self.is_open(step));
        if may_pass && self.pace.waits { Next::Wait(hold) } else { Next::End(hold) }
    }

    fn hold(&self, index: usize, now: Time) -> Option<Hold> {
        let (step, pace) = (&self.steps[index], &self.pace);
        let others = || self.steps.iter().enumerate().filter(move |(other, _)| *other != index);
        let siblings = || others().filter(|(_, it)| step.set.is_some() && it.set == step.set);
        let new_trouble = |it: &Member| it.is_in_trouble() && !it.was_in_trouble;
        if let Some(refused) = self.all_refused() {
            Some(Hold::AllRefused(refused))
        } else if self.fleet.iter().filter(|it| new_trouble(it)).count() >= pace.max_failures {
            self.fleet.iter().position(new_trouble).map(Hold::Failures)
        } else if !step.is_ours && others().filter(|(_, it)| it.is_ours).count() >= pace.limit {
            Some(Hold::Limit)
        } else if siblings().any(|(_, sibling)| self.is_busy(sibling)) {
            Some(Hold::Full)
        } else if let Some((unready, _)) = siblings().find(|(_, sibling)| sibling.awaits_pod()) {
            Some(Hold::NotReady(unready))
        } else if !self.has_room_for(step) {
            Some(Hold::Full)
        } else {
            (now < self.paused_until).then_some(Hold::Pause)
        }
    }

    /// A claim that failed in an earlier run, if no claim has shown that the change can work.
    pub fn all_refused(&self) -> Option<usize> {
        let refused = self.fleet.iter().position(|it| it.was_in_trouble && it.is_in_trouble())?;
        (!self.has_worked() && !self.pace.skips_failed).then_some(refused)
    }

    fn has_worked(&self) -> bool {
        self.fleet.iter().any(|member| member.was_tried && member.outcome().is_done())
    }

    /// Whether `step` can be under way beside the other steps' claims.
    fn has_room_for(&self, step: &Step) -> bool {
        let (pace, own) = (&self.pace, &step.members);
        let takes_slot = |it: &&Member| {
            it.outcome().is_in_flight() && !it.progress.is_stuck && !pace.ignores(it)
        };
        let others = self.fleet[..own.start].iter().chain(&self.fleet[own.end..]);
        let in_flight = others.filter(takes_slot).count();
        let mut slots = pace.max_in_flight;
        if pace.starts_slowly && !self.has_worked() {
            let has_failed = |it: &&Member| it.outcome() == Outcome::Failed && !it.was_in_trouble;
            let failed = self.fleet.iter().filter(has_failed).count();
            slots = slots.min(pace.max_failures.saturating_sub(failed));
        }
        in_flight == 0 || in_flight + own.len() <= slots
    }

    /// The pods to restart, with their steps. A pod waits until the driver has grown all of its
    /// volumes, and until the pod that was restarted before it is Ready again.
    fn evictions(&self) -> impl Iterator<Item = (usize, &Pod)> {
        self.steps.iter().enumerate().filter_map(|(index, step)| {
            if !self.pace.restarts_pods || step.evicted.is_some() || self.is_waiting(step) {
                return None;
            }
            let members = self.members(step);
            let pod =
                members.iter().filter(|it| it.is_followed()).find_map(|it| match &it.need {
                    Some(Need::Restart(pod)) if pod.restart_risk().is_none() => Some(pod),
                    _ => None,
                })?;
            let is_at_driver = |it: &Member| {
                it.outcome().is_in_flight() && it.record.growth().is_some_and(|it| !it.is_on_node())
            };
            let mut others = self.steps.iter().enumerate().filter(|(other, _)| *other != index);
            let must_wait =
                members.iter().any(is_at_driver) || others.any(|(_, it)| it.awaits_pod());
            (!must_wait).then_some((index, pod))
        })
    }

    /// Why nothing moves, unless the claims under way are simply taking their time.
    pub fn why_paused(&self, hold: Option<Hold>) -> Option<String> {
        let unready = |step: &Step| {
            let pod = step.ready_pod.as_ref()?;
            (!step.is_ready).then(|| format!("pod {pod} was Ready, and is not yet Ready again"))
        };
        let failing = |member: usize| {
            let member = &self.fleet[member];
            let verb =
                if member.outcome() == Outcome::Failed { "has failed" } else { "is failing" };
            format!("{} {verb}", member.record.key)
        };
        if let Some((step, _)) = self.evictions().next() {
            return self.steps[step].refused_eviction.as_ref().map(|(_, why)| why.clone());
        }
        match hold {
            Some(Hold::AllRefused(member)) => Some(format!(
                "{}, and no claim has shown that the change works; --skip-failed goes on regardless",
                failing(member)
            )),
            Some(Hold::Failures(member)) => Some(format!(
                "{}, which reaches --max-failures {}",
                failing(member),
                self.pace.max_failures
            )),
            Some(Hold::NotReady(step)) => unready(&self.steps[step]),
            Some(Hold::Pause) => Some(format!("--pause {}", span(self.pace.pause))),
            Some(Hold::Full | Hold::Limit) | None => self.held_up(hold).or_else(|| {
                self.steps.iter().filter(|it| it.is_ours && !self.is_busy(it)).find_map(unready)
            }),
        }
    }

    /// Names a claim and its way out, if every claim under way needs someone to step in.
    fn held_up(&self, hold: Option<Hold>) -> Option<String> {
        let mut busy =
            self.fleet.iter().filter(|it| it.outcome().is_in_flight() && !self.pace.ignores(it));
        let first = busy.next()?;
        let said = format!("waiting for {}: {}", first.record.key, self.pace.advice(first, hold)?);
        busy.all(|member| self.pace.advice(member, hold).is_some()).then_some(said)
    }
}

impl Pace {
    /// What the user must do for this claim to move on, if anything.
    fn advice(&self, member: &Member, hold: Option<Hold>) -> Option<String> {
        match &member.need {
            Some(Need::Restart(pod)) => match (&pod.key.name, pod.restart_risk()) {
                (name, Some(risk)) => Some(format!("pod {name} is not safe to restart: {risk}")),
                (_, None) if self.restarts_pods => None,
                (name, None) => Some(format!("restart pod {name}, or run again with --restart-pods")),
            },
            Some(need @ Need::Stop(_)) => Some(need.to_string()),
            // The sidecar retries by itself, so that is a pause only if other claims wait to start.
            _ if member.progress.is_stuck || (member.is_in_trouble() && hold.is_some()) => Some(
                "`kubectl vac explain` has the ways out; a run with --skip-failed does not wait for it".into(),
            ),
            _ => None,
        }
    }

    /// Whether the rollout goes on as if this claim were not there.
    fn ignores(&self, member: &Member) -> bool {
        self.skips_failed && (member.was_in_trouble || member.progress.is_stuck)
    }
}
