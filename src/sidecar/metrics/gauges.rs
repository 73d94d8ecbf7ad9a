//! The gauges that are read off the engine at each scrape.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

use crate::daemon::clock::Clock;
use crate::decide::Name;
use crate::decide::call::{Kind, PerKind};
use crate::decide::engine::{Engine, Stats, Status};

pub struct Gauges {
    pub driver: Name,
    pub engine: Arc<Mutex<Engine>>,
    pub clock: Clock,
}

/// The label of the `workqueue_*` series, as external-resizer has it.
pub fn queue_label(driver: &str) -> (&'static str, String) {
    ("name", format!("{driver}-pvc"))
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gauges").finish_non_exhaustive()
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let stats = PerKind::from_fn(|kind| self.engine.lock().stats(kind, self.clock.steady()));
        let count = |kind: Kind, status| *stats[kind].claims.get(&status).unwrap_or(&0) as f64;
        let driver = ("driver_name", &*self.driver);

        let help = "Claims that wait for a worker";
        let mut gauge = encoder.encode_descriptor("workqueue_depth", help, None, Gauge)?;
        let queued = (stats.modify.queued + stats.expand.queued) as f64;
        gauge.encode_family(&[queue_label(&self.driver)])?.encode_gauge(&queued)?;

        let name = "csi_modifier_unsettled_claims";
        let help = "Claims with a change that has not ended";
        let mut gauge = encoder.encode_descriptor(name, help, None, Gauge)?;
        for kind in Kind::BOTH {
            for status in Status::UNSETTLED {
                let labels = [driver, ("operation", kind.as_str()), ("status", status.as_str())];
                gauge.encode_family(&labels)?.encode_gauge(&count(kind, status))?;
            }
        }

        let name = "csi_modifier_claims_waiting_for_node";
        let help = "Claims whose volume has grown, and whose file system has not";
        let mut gauge = encoder.encode_descriptor(name, help, None, Gauge)?;
        for state in Status::ON_NODE {
            let labels = [driver, ("state", state.as_str())];
            gauge.encode_family(&labels)?.encode_gauge(&count(Kind::Expand, state))?;
        }

        let mut by_operation = |name: &str, help: &str, value: fn(&Stats) -> f64| {
            let mut gauge = encoder.encode_descriptor(name, help, None, Gauge)?;
            Kind::BOTH.into_iter().try_for_each(|kind| {
                let labels = [driver, ("operation", kind.as_str())];
                gauge.encode_family(&labels)?.encode_gauge(&value(&stats[kind]))
            })
        };
        let help = "The age of the oldest such change that is neither cooling down nor infeasible";
        by_operation("csi_modifier_oldest_unsettled_seconds", help, |it| it.oldest.as_secs_f64())?;
        let help = "Claims that wait because the backend throttles or is down";
        by_operation("csi_modifier_held_claims", help, |it| it.held as f64)?;
        let help = "The pace at which held claims go, or 0 if none is held";
        by_operation("csi_modifier_pace_calls_per_second", help, |it| it.pace.unwrap_or_default())
    }
}
