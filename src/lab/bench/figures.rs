//! What can be measured, and the figures that each measure gives.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Measure {
    Memory,
    Cpu,
    Start,
    Latency,
    Burst,
    Defaults,
    Requests,
    Size,
    Backoff,
    Idle,
    Relist,
}

/// In the order of the table. The names are the keys of the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Figure {
    Memory,
    MemoryAtStart,
    Cpu,
    Start,
    Ready,
    Latency,
    Rate,
    RateWithDefaults,
    Writes,
    Events,
    Reads,
    EventsDropped,
    Size,
    LatencyBesideFailures,
    SlowdownByFailures,
    IdleCpu,
    MemoryAfterRelist,
    RelistGrowth,
}

/// One value from each run.
pub type Figures = BTreeMap<Figure, Vec<f64>>;

impl Figure {
    pub fn measure(self) -> Measure {
        self.row().0
    }

    pub fn label(self) -> &'static str {
        self.row().1
    }

    pub fn unit(self) -> &'static str {
        self.row().2
    }

    fn row(self) -> (Measure, &'static str, &'static str) {
        use Measure::*;
        match self {
            Self::Memory => (Memory, "Peak memory, start and burst", "MiB"),
            Self::MemoryAtStart => (Memory, "Peak memory, start alone", "MiB"),
            Self::Cpu => (Cpu, "CPU per change", "ms"),
            Self::Start => (Start, "Start until a claim is settled", "s"),
            Self::Ready => (Start, "Start until ready", "s"),
            Self::Latency => (Latency, "Edit until the call", "ms"),
            Self::Rate => (Burst, "Changes settled in a burst", "1/s"),
            Self::RateWithDefaults => (Defaults, "The same with default flags", "1/s"),
            Self::Writes => (Requests, "Writes per change", "requests"),
            Self::Events => (Requests, "Events per change", "requests"),
            Self::Reads => (Requests, "Reads per change", "requests"),
            Self::EventsDropped => (Requests, "Dropped in the burst", "events"),
            Self::Size => (Size, "Binary", "MiB"),
            Self::LatencyBesideFailures => (Backoff, "Edit until the call, others failing", "ms"),
            Self::SlowdownByFailures => (Backoff, "The same against its usual time", "times"),
            Self::IdleCpu => (Idle, "CPU while idle", "ms/s"),
            Self::MemoryAfterRelist => (Relist, "Peak memory, start and relist", "MiB"),
            Self::RelistGrowth => (Relist, "Added to the peak by a relist", "%"),
        }
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let at = |index: usize| sorted.get(index).copied().unwrap_or(f64::NAN);
    at(sorted.len().saturating_sub(1) / 2).midpoint(at(sorted.len() / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_or_between_the_two_there() {
        assert_eq!(median(&[7.0]), 7.0);
        assert_eq!(median(&[9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), 3.0);
    }
}
