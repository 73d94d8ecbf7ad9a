//! What the plugin says about itself.

use std::fmt;
use std::path::PathBuf;

use clap::ValueEnum;

use super::request::Parameters;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Capability {
    /// ControllerModifyVolume
    Modify,
    /// ControllerExpandVolume
    Expand,
    /// The Node service, with EXPAND_VOLUME
    NodeExpand,
    /// The access modes that tell one writer on a node from several
    SingleNodeMultiWriter,
    /// CreateVolume and DeleteVolume
    CreateDelete,
}

/// As `--capabilities` spells it.
impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub name: String,
    pub capabilities: Vec<Capability>,
    /// What NodeGetInfo answers. Without one, that call is UNIMPLEMENTED.
    pub node_id: Option<String>,
    pub topology: Parameters,
    /// The folder for the files behind real volumes. Those need root, so only the lab's guest has it.
    pub disks: Option<PathBuf>,
}

impl Options {
    pub fn new(name: impl Into<String>) -> Self {
        let capabilities = vec![Capability::Modify, Capability::Expand, Capability::CreateDelete];
        Self { name: name.into(), capabilities, ..Self::default() }
    }

    pub(super) fn offers(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}
