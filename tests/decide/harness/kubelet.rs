//! What the kubelet does to a claim whose volume has grown.

use super::Harness;
use crate::decide::objects::claim::Resize;
use crate::decide::objects::condition::ConditionType::{
    ControllerResizeError, FileSystemResizePending, NodeResizeError, Resizing,
};
use crate::decide::objects::condition::{ConditionType, Reason};

pub const RESIZE_CONDITIONS: [ConditionType; 4] =
    [Resizing, FileSystemResizePending, ControllerResizeError, NodeResizeError];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kubelet {
    Starts,
    Finishes,
    Refuses,
}

impl Kubelet {
    pub fn act(self, harness: &mut Harness) {
        let (size, now) = (harness.volume.stored.view.capacity, harness.setting.now.wall);
        harness.claim.edit(|claim| match self {
            Self::Starts => claim.resize = Resize::NodeResizeInProgress,
            Self::Finishes => {
                (claim.capacity, claim.resize) = (size, Resize::None);
                claim.conditions.remove(&RESIZE_CONDITIONS);
            }
            Self::Refuses => {
                claim.resize = Resize::NodeResizeInfeasible;
                claim.conditions.set(NodeResizeError, Reason::Absent, "", now);
            }
        });
    }
}
