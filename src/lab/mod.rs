//! `csi-lab`: a mock plugin, a local control plane, and the tools built on them.
