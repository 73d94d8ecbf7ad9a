//! The sidecar as a pod beside a real kubelet. All these tests share one guest:
//!
//! `cargo test --test e2e node:: -- --ignored --test-threads=8`

mod class;
mod guest;
mod recovery;
pub mod rig;
mod size;
mod stuck;
