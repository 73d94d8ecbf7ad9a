//! The decision core on plain values: scenario tests, and a model check (see `docs/proof.md`).

use csi_modifier::decide;

mod codes;
mod expand;
mod harness;
mod lease;
mod model;
mod modify;
mod quantity;
mod retries;
