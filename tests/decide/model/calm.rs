//! Convergence: from any state, let faults and edits stop and see where the claim comes to rest.
//!
//! stateright's `eventually` misses paths that end in a cycle, and a retry loop is one.

use std::collections::HashSet;
use std::sync::Mutex;

use super::fingerprint;
use super::state::{State, needs_nothing};
use super::world::{Action, MISSING, World};
use crate::decide::call::Kind;
use crate::decide::objects::claim::{Modification, Resize};
use crate::decide::objects::condition::ConditionType::{self, ModifyVolumeError, ModifyingVolume};
use crate::decide::reconcile::effect::Object;
use crate::harness::Harness;
use crate::harness::ghost::{Judgement, Outcome, Promise};
use crate::harness::object::Fate;

const MOST_STEPS: usize = 100;

/// Fingerprints of what is known to converge, so that most runs end after a step.
#[derive(Default)]
pub struct Calm(Mutex<HashSet<u64>>);

impl Calm {
    pub fn run(&self, world: &World, from: &State) -> Judgement {
        let mut known = self.0.lock().unwrap();
        let (mut path, mut later) = (Vec::new(), None);
        while path.len() < MOST_STEPS {
            let state = later.as_ref().unwrap_or(from);
            state.broken.map_or(Ok(()), Err)?;
            let mark = fingerprint::of_harness(&state.harness);
            if !known.contains(&mark) {
                path.push(mark);
                if let Some(action) = next_action(world, state) {
                    later = Some(state.after(world, action));
                    continue;
                }
                Promise::Convergence.demands(has_arrived(state))?;
            }
            known.extend(path);
            return Ok(());
        }
        Err(Promise::Convergence)
    }
}

fn next_action(world: &World, state: &State) -> Option<Action> {
    let Harness { claim, volume, flights, setting, .. } = &state.harness;
    let is_missing = || !setting.classes.as_ref().is_some_and(|all| all.contains_key(MISSING));
    Some(if claim.is_behind() {
        Action::CatchUp(Object::Claim)
    } else if volume.is_behind() {
        Action::CatchUp(Object::Volume)
    } else if state.next_effect().is_some() {
        Action::Act(Fate::Served)
    } else if let Some(kind) = Kind::BOTH.into_iter().find(|&kind| flights[kind].is_some()) {
        Action::Answer(kind, Outcome::Applied)
    } else if state.has_timer() {
        Action::TimePasses
    } else if claim.stored.spec.as_deref() == Some(MISSING) && is_missing() {
        Action::ClassAppears
    } else {
        Action::Node(world.kubelet(state)?)
    })
}

fn has_arrived(state: &State) -> bool {
    let (claim, volume) = (&state.harness.claim.stored, &state.harness.volume.stored);
    let has = |kind| claim.conditions.has(kind);
    let class_is_done = match (&claim.modification, &claim.spec) {
        (Modification::Settled, None) => !has(ModifyVolumeError),
        (Modification::Settled, Some(_)) => {
            needs_nothing(Kind::Modify, claim, volume) && !has(ModifyVolumeError)
        }
        (Modification::Pending(Some(_)) | Modification::Infeasible(_), None) => true,
        _ => false,
    };
    let size_is_done = claim.capacity >= claim.request
        && claim.resize == Resize::None
        && !ConditionType::OF_SIZE.into_iter().any(has)
        && volume.view.pre_resize_capacity.is_none_or(|before| claim.capacity <= before);
    state.harness.is_at_rest() && class_is_done && !has(ModifyingVolume) && size_is_done
}
