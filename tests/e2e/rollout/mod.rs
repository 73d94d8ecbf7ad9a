//! `kubectl vac` on StatefulSets and fleets.

mod canaries;
mod gitops;
mod node;
mod relay;
mod replicas;
mod sets;
mod sizes;
mod templates;
