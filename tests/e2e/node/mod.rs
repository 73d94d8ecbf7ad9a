//! The sidecar as a pod on a real node.
