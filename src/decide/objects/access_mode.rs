//! The CSI access mode that stands for a volume's Kubernetes access modes.

use std::collections::BTreeSet;

use super::condition::{Cause, Reason};
use super::volume::AccessMode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CsiMode {
    SingleNodeWriter,
    SingleNodeSingleWriter,
    SingleNodeMultiWriter,
    MultiNodeReaderOnly,
    MultiNodeMultiWriter,
}

/// Which modes a driver knows for a volume on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SingleNodeModes {
    #[default]
    Writer,
    /// It has the capability SINGLE_NODE_MULTI_WRITER.
    SingleAndMultiWriter,
}

pub fn csi_mode(modes: &BTreeSet<AccessMode>, known: SingleNodeModes) -> Result<CsiMode, Cause> {
    use AccessMode::{ReadOnlyMany, ReadWriteMany, ReadWriteOnce, ReadWriteOncePod};
    let listed: Vec<_> = modes.iter().copied().collect();
    match (listed.as_slice(), known) {
        ([ReadWriteOnce | ReadWriteOncePod], SingleNodeModes::Writer) => {
            Ok(CsiMode::SingleNodeWriter)
        }
        ([ReadWriteOncePod], _) => Ok(CsiMode::SingleNodeSingleWriter),
        ([ReadWriteOnce], _) => Ok(CsiMode::SingleNodeMultiWriter),
        ([ReadOnlyMany], _) => Ok(CsiMode::MultiNodeReaderOnly),
        _ if modes.contains(&ReadWriteMany) => Ok(CsiMode::MultiNodeMultiWriter),
        _ => Err(Cause::new(
            Reason::UnsupportedAccessModes,
            format!(
                "no CSI access mode stands for the volume's access modes [{}]",
                listed.iter().map(|mode| mode.as_str()).collect::<Vec<_>>().join(", ")
            ),
        )),
    }
}
