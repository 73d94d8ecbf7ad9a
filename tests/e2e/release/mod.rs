//! What is shipped: overlays and release files.

mod overlays;
mod pack;
