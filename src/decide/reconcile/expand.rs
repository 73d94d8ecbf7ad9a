//! The state machine that grows a claim. `docs/expansion.md` tells it in prose.

use super::context::{Context, Obstacle};
use super::effect::{Call, Event, EventReason, Goal, Reply, Request, Step, VolumeChange, Wait};
use super::operation::{InUse, Phase, Pin};
use super::situation::{Expander, Recovery, Situation, Usage};
use crate::decide::call::{FailureKind, Kind};
use crate::decide::objects::access_mode::{CsiMode, csi_mode};
use crate::decide::objects::claim::{Claim, Resize};
use crate::decide::objects::condition::ConditionType::{
    ControllerResizeError, FileSystemResizePending, NodeResizeError, Resizing,
};
use crate::decide::objects::condition::{Cause, Reason};
use crate::decide::objects::quantity::Bytes;
use crate::decide::objects::volume::Source;

pub(super) fn next(cx: &mut Context) -> Step {
    if let Some(step) = store_answer(cx) {
        return step;
    }
    let at = cx.at;
    if matches!(cx.operation.phase, Phase::InFlight(_)) {
        return Step::Wait(Wait::Answer);
    }
    let Some(expander) = at.config.capabilities.expand.filter(|_| at.is_ours(Kind::Expand)) else {
        return Step::Rest;
    };
    let node_is_done = at.claim.capacity >= at.volume.capacity;
    if at.config.annotate_fs_resize && at.volume.has_pre_resize_capacity && node_is_done {
        return Step::Ask(Request::WriteVolume(VolumeChange::DropPreResizeCapacity));
    }
    let pin = cx.operation.pin(maybe_under_way(&at).map(Goal::Size).as_ref());
    let Some(size) = size_to_send(&at, pin) else { return Step::Rest };
    cx.operation.aim_at(&Goal::Size(size), Some(Goal::Size(at.claim.request)), pin, at.now.steady);

    let was_refused = match at.config.recovery {
        Recovery::On => {
            at.claim.resize == Resize::ControllerResizeInfeasible
                && at.claim.allocated.unwrap_or(at.claim.request) == size
                && pin == Pin::Free
        }
        Recovery::Off => cx.operation.slow.is_some(),
    };
    if was_refused && let Some(rest_of_interval) = cx.slow_wait(ControllerResizeError) {
        return Step::Wait(rest_of_interval);
    }
    if size.to_wire().is_none() {
        let message = format!("the request is beyond the {} bytes that CSI can express", i64::MAX);
        return blocked(cx, size, Cause::new(Reason::SizeTooLarge, message), Wait::Unblocked);
    }
    match expander {
        Expander::Controller => ask_the_driver(cx, size),
        Expander::NodeOnly => leave_it_to_the_node(cx, size),
    }
}

/// The size for which, by the claim's own record, a call may be running.
///
/// A repeat at the allocated size keeps the state, which may be Infeasible. Such a call is
/// recorded in the reason of `Resizing` instead, so that it too pins the size across a restart.
/// A kubelet that finishes wipes state and conditions; an allocated size that the volume has not
/// reached is then the only trace of such a call.
pub fn maybe_under_way(at: &Situation) -> Option<Bytes> {
    let Situation { claim, volume, config, .. } = at;
    let allocated = claim.allocated.filter(|_| config.recovery == Recovery::On)?;
    let is_open = claim.resize == Resize::ControllerResizeInProgress
        || claim.conditions.reason(Resizing) == Some(&Reason::AwaitingOutcome)
        || (claim.resize == Resize::None && allocated > claim.capacity.max(volume.capacity));
    is_open.then_some(allocated)
}

/// `None` if the claim is big enough, or if it is the node's turn.
pub fn size_to_send(at: &Situation, pin: Pin) -> Option<Bytes> {
    let Situation { claim, volume, config, .. } = at;
    if !claim.wants_more_space() {
        return None;
    }
    let (request, allocated) = (claim.request, claim.allocated.unwrap_or(claim.request));
    let volume_is_short = volume.capacity < request;
    let node_was_told = claim.conditions.has(FileSystemResizePending);
    if config.recovery == Recovery::Off {
        return (volume_is_short || !node_was_told).then_some(request);
    }
    let size = match (claim.resize, volume_is_short) {
        (Resize::Unknown, _) => return None,
        (Resize::None, false) if claim.allocated.is_none() && node_was_told => return None,
        (Resize::None, false) => allocated.max(request),
        (Resize::NodeResizePending | Resize::NodeResizeInProgress, _) => {
            (volume_is_short && volume.capacity < allocated).then_some(allocated)?
        }
        (Resize::NodeResizeInfeasible, false)
            if config.capabilities.expand == Some(Expander::NodeOnly) =>
        {
            request
        }
        (Resize::NodeResizeInfeasible, _) => allocated,
        (
            Resize::None | Resize::ControllerResizeInProgress | Resize::ControllerResizeInfeasible,
            true,
        ) => request,
        (Resize::ControllerResizeInProgress | Resize::ControllerResizeInfeasible, false) => {
            allocated
        }
    };
    Some(if pin == Pin::Pinned { allocated } else { size })
}

fn ask_the_driver(cx: &mut Context, size: Bytes) -> Step {
    let mode = match mode_to_send(&cx.at) {
        Ok(mode) => mode,
        Err(cause) => return blocked(cx, size, cause, Wait::Unblocked),
    };
    if waits_for_pods(cx) {
        return Step::Wait(Wait::Pods);
    }
    match cx.obstacle(cx.at.volume.access.expand_secret.as_ref()) {
        Some(Obstacle::Blocked(cause, until)) => blocked(cx, size, cause, until),
        Some(Obstacle::Wait(until)) => Step::Wait(until),
        Some(Obstacle::Unread(secret)) => Step::Ask(Request::ReadSecret(secret)),
        None => cx
            .intend(with_intent(&cx.at, size), Resizing)
            .unwrap_or(Step::Call(Call::Expand { size, mode })),
    }
}

/// Carries on as if the driver had answered that size, with node expansion required.
fn leave_it_to_the_node(cx: &mut Context, size: Bytes) -> Step {
    let Situation { claim, volume, .. } = cx.at;
    let has_refused_size = claim.resize == Resize::NodeResizeInfeasible
        && claim.allocated.is_some_and(|refused| volume.capacity <= refused);
    if has_refused_size && size < volume.capacity {
        // The volume never had that size, and a kubelet keeps trying while it exceeds the claim's.
        let lower = VolumeChange::Capacity { grow_to: Some(size), pre_resize_capacity: None };
        return Step::Ask(Request::WriteVolume(lower));
    }
    cx.intend(with_intent(&cx.at, size), Resizing).unwrap_or_else(|| {
        cx.events.push(Event::started(&Goal::Size(size), &cx.at.claim.volume));
        cx.operation.phase = Phase::Succeeded(Goal::Size(size), Reply::AwaitsNode(size));
        grow_volume(&cx.at, Reply::AwaitsNode(size))
    })
}

fn mode_to_send(at: &Situation) -> Result<CsiMode, Cause> {
    if let Source::Untranslatable(why) = &at.volume.access.source {
        return Err(Cause::new(Reason::InvalidVolumeSource, why));
    }
    csi_mode(&at.volume.access.modes, at.config.capabilities.single_node_modes)
}

fn waits_for_pods(cx: &mut Context) -> bool {
    let Some(in_use) = &mut cx.operation.in_use else { return false };
    match (cx.at.usage, *in_use) {
        (Usage::InUse, _) => {
            *in_use = InUse::PodSeen;
            true
        }
        (Usage::Unknown, _) => true,
        (Usage::Free, InUse::PodSeen) => {
            *in_use = InUse::Reported;
            cx.operation.delay = None;
            false
        }
        (Usage::Free, InUse::Reported) | (Usage::Unreadable, _) => false,
    }
}

fn blocked(cx: &mut Context, size: Bytes, cause: Cause, until: Wait) -> Step {
    let goal = Goal::Size(size);
    let write = match cx.at.config.recovery {
        Recovery::On => cx.report(cx.at.claim.clone(), ControllerResizeError, &goal, &cause),
        Recovery::Off => {
            if cx.operation.announced.as_ref() != Some(&cause) {
                cx.events.push(cx.blocked_event(&goal, &cause));
                cx.operation.announced = Some(cause);
            }
            None
        }
    };
    write.unwrap_or(Step::Wait(until))
}

fn with_intent(at: &Situation, size: Bytes) -> Claim {
    let mut after = at.claim.clone();
    let mut reason = Reason::Absent;
    match at.config.recovery {
        Recovery::Off => after.conditions.remove(&[FileSystemResizePending]),
        Recovery::On => {
            after.node_expansion_not_required = false;
            if after.conditions.reason(ControllerResizeError).is_some_and(Reason::is_block) {
                after.conditions.remove(&[ControllerResizeError]);
            }
            if after.allocated != Some(size) {
                after.allocated = Some(size);
                after.resize = Resize::ControllerResizeInProgress;
                after.conditions.remove(&[
                    FileSystemResizePending,
                    ControllerResizeError,
                    NodeResizeError,
                ]);
            } else if after.resize != Resize::ControllerResizeInProgress {
                reason = Reason::AwaitingOutcome;
            }
        }
    }
    after.conditions.set(Resizing, reason, "", at.now.wall);
    after
}

/// How a reply with less than `size` is taken.
pub(super) enum Shortfall {
    /// The volume did grow, and the node can use that much.
    Tolerated(Cause),
    Fault(Cause),
}

pub(super) fn shortfall(claim: &Claim, size: Bytes, reply: Reply) -> Option<Shortfall> {
    let (Reply::Expanded(got) | Reply::AwaitsNode(got)) = reply else { return None };
    let message =
        format!("the driver answered OK with a capacity of {got}, less than the {size} asked for");
    let cause = (got < size).then(|| Cause::new(Reason::CapacityTooSmall, message))?;
    let is_usable = matches!(reply, Reply::AwaitsNode(_)) && got > claim.capacity;
    Some(if is_usable { Shortfall::Tolerated(cause) } else { Shortfall::Fault(cause) })
}

fn store_answer(cx: &mut Context) -> Option<Step> {
    let at = cx.at;
    let is_open = |goal: &Goal| {
        at.config.recovery == Recovery::Off
            || at.claim.allocated.map(Goal::Size).as_ref() == Some(goal)
    };
    match cx.operation.phase.clone() {
        Phase::Idle | Phase::InFlight(_) => None,
        Phase::Succeeded(_, reply) => Some(grow_volume(&at, reply)),
        Phase::VolumeWritten(goal, Reply::Expanded(capacity)) if is_open(&goal) => {
            let event = Event::succeeded(&Goal::Size(capacity), &at.claim.volume);
            cx.store(finished(&at, capacity), Some(event))
        }
        Phase::VolumeWritten(goal, Reply::AwaitsNode(capacity)) if is_open(&goal) => {
            let message = format!(
                "Volume {} has grown to {capacity}; the node does the rest",
                at.claim.volume
            );
            let event = Event::new(EventReason::FileSystemResizeRequired, message);
            cx.store(handed_to_the_node(&at, capacity), Some(event))
        }
        Phase::Failed(goal, verdict, cause) if is_open(&goal) && at.claim.wants_more_space() => {
            cx.store(with_failure(&at, verdict, cause), None)
        }
        Phase::VolumeWritten(..) | Phase::Failed(..) => cx.forget_answer(None),
    }
}

fn grow_volume(at: &Situation, reply: Reply) -> Step {
    let (capacity, awaits_node) = match reply {
        Reply::AwaitsNode(capacity) => (capacity, true),
        Reply::Expanded(capacity) => (capacity, false),
        Reply::Modified => (at.volume.capacity, false),
    };
    let annotate =
        awaits_node && at.config.annotate_fs_resize && !at.volume.has_pre_resize_capacity;
    Step::Ask(Request::WriteVolume(VolumeChange::Capacity {
        grow_to: (capacity > at.volume.capacity).then_some(capacity),
        pre_resize_capacity: annotate.then_some(at.claim.capacity),
    }))
}

fn finished(at: &Situation, capacity: Bytes) -> Claim {
    let mut after = Claim { capacity: capacity.max(at.claim.capacity), ..at.claim.clone() };
    after.conditions.remove(&[
        Resizing,
        FileSystemResizePending,
        ControllerResizeError,
        NodeResizeError,
    ]);
    if at.config.recovery == Recovery::On {
        after.resize = Resize::None;
        after.node_expansion_not_required = true;
    }
    after
}

fn handed_to_the_node(at: &Situation, capacity: Bytes) -> Claim {
    if at.claim.capacity >= capacity {
        // The kubelet is already through, and would never clear a second hand-over.
        let node_expansion_not_required = at.claim.node_expansion_not_required;
        return Claim { node_expansion_not_required, ..finished(at, capacity) };
    }
    let mut after = without_pin(at);
    match at.config.recovery {
        Recovery::Off => after.conditions.remove(&[Resizing]),
        Recovery::On if after.resize == Resize::NodeResizeInProgress => {}
        Recovery::On => after.resize = Resize::NodeResizePending,
    }
    let message = "The volume has grown. Its file system follows when a pod that uses the claim runs on a node.";
    after.conditions.set(FileSystemResizePending, Reason::Absent, message, at.now.wall);
    after
}

fn with_failure(at: &Situation, verdict: FailureKind, cause: Cause) -> Claim {
    if at.config.recovery == Recovery::Off {
        return at.claim.clone();
    }
    let mut after = match verdict {
        FailureKind::MaybeRunning => at.claim.clone(),
        FailureKind::Stopped => without_pin(at),
        FailureKind::Infeasible => {
            Claim { resize: Resize::ControllerResizeInfeasible, ..without_pin(at) }
        }
    };
    after.conditions.set(ControllerResizeError, cause.reason, &cause.message, at.now.wall);
    if after != *at.claim {
        // The slow interval runs from this time, also for the next leader.
        after.conditions.set_probed(ControllerResizeError, at.now.wall);
    }
    after
}

fn without_pin(at: &Situation) -> Claim {
    let mut after = at.claim.clone();
    if after.conditions.has(Resizing) {
        after.conditions.set(Resizing, Reason::Absent, "", at.now.wall);
    }
    after
}
