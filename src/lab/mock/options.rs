//! What the plugin says about itself.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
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

#[derive(Clone, Debug)]
pub struct Options {
    pub name: String,
    pub capabilities: Vec<Capability>,
}

impl Options {
    pub fn new(name: impl Into<String>) -> Self {
        let capabilities = vec![Capability::Modify, Capability::Expand, Capability::CreateDelete];
        Self { name: name.into(), capabilities }
    }

    pub(super) fn offers(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}
