//! Prometheus metrics. No label holds a claim's name or an error's text.

mod gauges;
mod registry;

pub use gauges::Gauges;
pub use registry::{Metrics, WorkMetrics};
