//! What can happen in a world, and within which budgets.

use super::flaw::Flaw;
use super::ghost::Outcome;
use super::state::State;
use crate::decide::call::Kind;
use crate::decide::objects::claim::Resize;
use crate::decide::objects::quantity::Bytes;
use crate::decide::reconcile::effect::{Object, Step};
use crate::decide::reconcile::situation::{Expander, Quota, Recovery};
use crate::harness::kubelet::Kubelet;
use crate::harness::object::Fate;
use crate::harness::{CLASSES, Harness, gi, key};

pub const MISSING: &str = "missing";
const SIZES: [Bytes; 3] = [gi(2), gi(3), gi(4)];

/// Who grows a volume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    Controller,
    ControllerThenNode,
    NodeOnly,
}

#[derive(Clone, Debug, Default)]
pub struct World {
    /// The classes that a claim may start with. If there are none, its class is never edited.
    pub classes: &'static [Option<&'static str>],
    /// If there is none, its size is never edited.
    pub growth: Option<Growth>,
    pub quota: Quota,
    /// Whether a restart may flip `--strict-quota`.
    pub flips: bool,
    pub recovery: Recovery,
    pub serialize: bool,
    pub secrets: bool,
    pub edits: u8,
    pub faults: u8,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    AskClass(Option<&'static str>),
    AskSize(Bytes),
    ClassAppears,
    CatchUp(Object),
    TimePasses,
    /// The sidecar carries out its next effect.
    Act(Fate),
    Answer(Kind, Outcome),
    /// An expansion is answered OK with another size than was asked for.
    AnswerOddly(Bytes),
    CallLandsLate(Kind),
    WriteLandsLate(Object, usize),
    Node(Kubelet),
    Restart(Successor),
    /// The leader is deposed with a write on its way.
    Depose(Successor),
    Recreate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Successor {
    Same,
    FlagFlipped,
    /// A standby whose cache has seen nothing since the beginning.
    CacheBehind,
}

impl Action {
    pub fn is_fault(self) -> bool {
        match self {
            Self::Act(fate) => fate != Fate::Served,
            Self::Node(kubelet) => kubelet == Kubelet::Refuses,
            Self::AnswerOddly(_) | Self::Restart(_) | Self::Depose(_) | Self::Recreate => true,
            _ => false,
        }
    }
}

impl World {
    pub fn beginning(&self, class: Option<&str>) -> Harness {
        let mut harness = Harness::new(class);
        let config = &mut harness.setting.config;
        (config.quota, config.recovery) = (self.quota, self.recovery);
        (config.serialize_calls, config.annotate_fs_resize) = (self.serialize, true);
        config.capabilities.expand = self.growth.map(|growth| match growth {
            Growth::Controller | Growth::ControllerThenNode => Expander::Controller,
            Growth::NodeOnly => Expander::NodeOnly,
        });
        if self.secrets {
            harness.edit_access(|access| access.modify_secret = Some(key("secret")));
        }
        harness
    }

    pub fn offer(&self, state: &State, actions: &mut Vec<Action>) {
        if state.edits > 0 {
            self.offer_edits(state, actions);
        }
        offer_progress(state, actions);
        actions.extend(self.kubelet(state).map(Action::Node));
        if state.faults > 0 {
            self.offer_faults(state, actions);
        }
    }

    /// Those that the API server would take.
    fn offer_edits(&self, state: &State, actions: &mut Vec<Action>) {
        let claim = &state.harness.claim.stored;
        if !self.classes.is_empty() {
            // Classes that were never named are all alike, so one stands for them.
            let known = CLASSES.into_iter().take(usize::from(state.classes_named) + 1);
            let specs =
                known.chain([MISSING]).map(Some).chain(claim.current.is_none().then_some(None));
            actions
                .extend(specs.filter(|spec| *spec != claim.spec.as_deref()).map(Action::AskClass));
        }
        if self.growth.is_some() {
            let may_lower = |size| self.recovery == Recovery::On && size > claim.capacity;
            let allowed =
                |&size: &Bytes| size > claim.request || size < claim.request && may_lower(size);
            actions.extend(SIZES.into_iter().filter(allowed).map(Action::AskSize));
        }
    }

    /// The kubelet's next move, if all goes well.
    pub fn kubelet(&self, state: &State) -> Option<Kubelet> {
        self.growth.filter(|&growth| growth != Growth::Controller)?;
        let (claim, volume) = (&state.harness.claim.stored, &state.harness.volume.stored.view);
        match (self.recovery, claim.resize) {
            (Recovery::Off, _) => (volume.capacity > claim.capacity).then_some(Kubelet::Finishes),
            (_, Resize::NodeResizePending) => Some(Kubelet::Starts),
            (_, Resize::NodeResizeInProgress) => Some(Kubelet::Finishes),
            _ => None,
        }
    }

    fn offer_faults(&self, state: &State, actions: &mut Vec<Action>) {
        let flipped = self.flips.then_some(Successor::FlagFlipped);
        let successors = || flipped.into_iter().chain([Successor::Same]);
        actions.extend(successors().chain([Successor::CacheBehind]).map(Action::Restart));
        actions.push(Action::Recreate);
        if let Some((_, Step::Ask(request))) = &state.next.effect {
            actions.push(Action::Act(Fate::Refused));
            if state.harness.can_land(request) {
                actions.extend([Fate::ReplyLost, Fate::Delayed].map(Action::Act));
                actions.extend(successors().map(Action::Depose));
            }
        }
        if let Some(size) = state.size_in_flight() {
            let (less, more) = (Bytes(size.0 - gi(1).0), Bytes(size.0 + gi(1).0));
            actions.extend([Bytes(0), less, more].map(Action::AnswerOddly));
        }
        if state.harness.claim.stored.resize == Resize::NodeResizeInProgress {
            actions.push(Action::Node(Kubelet::Refuses));
        }
    }
}

/// What costs no budget, and so can happen any number of times.
fn offer_progress(state: &State, actions: &mut Vec<Action>) {
    let Harness { claim, volume, flights, .. } = &state.harness;
    for (object, behind, late) in [
        (Object::Claim, claim.behind, claim.late.len()),
        (Object::Volume, volume.behind, volume.late.len()),
    ] {
        if behind {
            actions.push(Action::CatchUp(object));
        }
        for index in 0..late {
            actions.push(Action::WriteLandsLate(object, index));
        }
    }
    for (kind, is_running) in
        [(Kind::Modify, state.class.running != 0), (Kind::Expand, state.size.running.is_some())]
    {
        if flights[kind].is_some() {
            for outcome in
                [Outcome::Applied, Outcome::Infeasible, Outcome::Stopped, Outcome::TimedOut]
            {
                actions.push(Action::Answer(kind, outcome));
            }
        } else if is_running {
            actions.push(Action::CallLandsLate(kind));
        }
    }
    if state.next.effect.is_some() {
        actions.push(Action::Act(Fate::Served));
    }
    if state.next.has_timer {
        actions.push(Action::TimePasses);
    }
}
