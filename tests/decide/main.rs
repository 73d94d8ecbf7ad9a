//! The decision core on plain values: scenario tests, and a model check (see `docs/proof.md`).

// The shipping source, compiled here so that the library need not make it public.
#[allow(dead_code)]
#[path = "../../src/decide/mod.rs"]
mod decide;

mod codes;
mod expand;
mod harness;
mod lease;
mod model;
mod modify;
mod quantity;
mod retries;
