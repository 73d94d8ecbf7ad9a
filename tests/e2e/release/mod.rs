//! What is shipped: manifests, overlays and release files.
