//! A write is not always stored as it was sent: a webhook can reword it, and an API server drops
//! the fields of a feature that it has turned off. Writing again would change nothing.

use super::effect::VolumeChange;
use super::situation::Recovery;
use crate::decide::call::Kind;
use crate::decide::objects::claim::{Claim, Resize};
use crate::decide::objects::condition::ConditionType;
use crate::decide::objects::volume::Volume;

/// Our last write to a claim, where it was stored differently.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rewrite {
    sent: Claim,
    stored: Claim,
}

impl Rewrite {
    pub fn of(sent: &Claim, stored: &Claim) -> Option<Self> {
        let differs = sent.conditions != stored.conditions
            || (&sent.retry, sent.next_try) != (&stored.retry, stored.next_try)
            || sent.node_expansion_not_required != stored.node_expansion_not_required;
        differs.then(|| Self { sent: sent.clone(), stored: stored.clone() })
    }

    /// The claim with each condition and annotation as we sent it, unless it has changed since.
    pub fn undo(&self, claim: &Claim) -> Claim {
        let source = |is_unchanged: bool| if is_unchanged { &self.sent } else { claim };
        let condition = |kind| {
            let is_unchanged = claim.conditions.get(kind) == self.stored.conditions.get(kind);
            source(is_unchanged).conditions.get(kind).cloned()
        };
        let not_required = |claim: &Claim| claim.node_expansion_not_required;
        Claim {
            conditions: ConditionType::all().filter_map(condition).collect(),
            retry: source(claim.retry == self.stored.retry).retry.clone(),
            next_try: source(claim.next_try == self.stored.next_try).next_try,
            node_expansion_not_required: not_required(source(
                not_required(claim) == not_required(&self.stored),
            )),
            ..claim.clone()
        }
    }
}

/// Whether the record that recovery from a failed expansion needs was left out.
pub fn drops_recovery(sent: &Claim, stored: &Claim) -> bool {
    let drops_allocated = sent.allocated.is_some() && stored.allocated.is_none();
    let drops_state = sent.resize != Resize::None && stored.resize == Resize::None;
    let stores_the_rest = stored.version != sent.version;
    stores_the_rest && (drops_allocated || (drops_state && sent.allocated == stored.allocated))
}

/// The first field that a promise rests on and that was not stored as sent.
pub fn lost_claim_field(
    kind: Kind,
    recovery: Recovery,
    sent: &Claim,
    stored: &Claim,
) -> Option<&'static str> {
    match kind {
        Kind::Modify if sent.modification != stored.modification => Some("modifyVolumeStatus"),
        Kind::Modify if sent.current != stored.current => Some("currentVolumeAttributesClassName"),
        Kind::Modify if sent.rolling_back_to() != stored.rolling_back_to() => Some("conditions"),
        Kind::Expand if sent.capacity != stored.capacity => Some("capacity"),
        Kind::Expand if recovery == Recovery::Off => None,
        Kind::Expand if sent.allocated != stored.allocated => Some("allocatedResources"),
        Kind::Expand if sent.resize != stored.resize => Some("allocatedResourceStatuses"),
        Kind::Modify | Kind::Expand => None,
    }
}

pub fn lost_volume_field(change: &VolumeChange, stored: &Volume) -> Option<&'static str> {
    match change {
        VolumeChange::Capacity { capacity: Some(capacity), .. } => {
            (*capacity != stored.capacity).then_some("capacity")
        }
        VolumeChange::DropPreResizeCapacity => {
            stored.pre_resize_capacity.map(|_| "pre-resize-capacity annotation")
        }
        VolumeChange::Capacity { capacity: None, .. } | VolumeChange::Class(_) => None,
    }
}
