//! The registry, and the series that are counted as things happen.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::gauges::{Gauges, queue_label};
use crate::cluster::client::Client;
use crate::cluster::is_successor;
use crate::daemon::process;
use crate::decide::Name;
use crate::decide::call::{Code, PerKind};
use crate::decide::engine::Measurement;
use crate::decide::objects::volume::Source;

type Labels = Vec<(&'static str, String)>;

/// external-resizer's label until the driver has told its name.
const UNKNOWN_DRIVER: &str = "unknown-driver";
const CALL_BUCKETS: [f64; 13] =
    [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 25.0, 50.0, 120.0, 300.0, 600.0];
const SETTLE_BUCKETS: [f64; 12] =
    [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0, 21600.0];

pub struct Metrics {
    registry: Mutex<Registry>,
    driver: OnceLock<Name>,
    connected: Family<Labels, Gauge>,
    calls: Family<Labels, Histogram, fn() -> Histogram>,
}

/// The engine's own series.
pub struct WorkMetrics {
    pub modifications: Counter,
    pub failed_modifications: Counter,
    pub dropped_events: Counter,
    adds: Counter,
    retries: Counter,
    waiting: Histogram,
    working: Histogram,
    settling: PerKind<Histogram>,
}

impl WorkMetrics {
    pub fn record(&self, measurement: Measurement) {
        match measurement {
            Measurement::Queued => _ = self.adds.inc(),
            Measurement::QueuedToRetry => _ = (self.adds.inc(), self.retries.inc()),
            Measurement::WaitedForWorker(time) => self.waiting.observe(time.as_secs_f64()),
            Measurement::HeldWorker(time) => self.working.observe(time.as_secs_f64()),
            Measurement::Settled(kind, time) => self.settling[kind].observe(time.as_secs_f64()),
        }
    }
}

impl Metrics {
    pub fn new(client: &Client, server: &http::Uri) -> Self {
        let mut registry = Registry::default();
        client.metrics().register(&mut registry, server);
        registry.register_collector(Box::new(process::Process::start()));
        let connected = Family::<Labels, Gauge>::default();
        connected.get_or_create(&driver_label(UNKNOWN_DRIVER)).set(0);
        let calls =
            Family::new_with_constructor((|| Histogram::new(CALL_BUCKETS)) as fn() -> Histogram);
        add(
            &mut registry,
            "csi_modifier_driver_connected",
            "Whether the driver is connected and ready",
            connected.clone(),
        );
        add(
            &mut registry,
            "csi_sidecar_operations_seconds",
            "How long driver calls took",
            calls.clone(),
        );
        Self { registry: Mutex::new(registry), driver: OnceLock::new(), connected, calls }
    }

    pub fn page(&self) -> String {
        let mut page = String::new();
        _ = prometheus_text::encode(&mut page, &self.registry.lock());
        page
    }

    pub fn driver_connected(&self, name: &Name) {
        self.connected.remove(&driver_label(UNKNOWN_DRIVER));
        self.connected
            .get_or_create(&driver_label(self.driver.get_or_init(|| name.clone())))
            .set(1);
    }

    pub fn driver_disconnected(&self) {
        self.connected.get_or_create(&driver_label(self.driver())).set(0);
    }

    pub fn call_ended(&self, method: &str, code: Code, source: &Source, took: Duration) {
        let mut labels = driver_label(self.driver());
        labels.extend([("grpc_status_code", code.to_string()), ("method_name", method.to_owned())]);
        if is_successor(self.driver()) {
            labels.push(("migrated", (*source != Source::Csi).to_string()));
        }
        self.calls.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn leader_gauge(&self, lease: &str) -> Gauge {
        let mut registry = self.registry.lock();
        let named = registry.sub_registry_with_label(("name".into(), label_value(lease).into()));
        add(
            named,
            "leader_election_master_status",
            "Whether this replica holds the lease",
            Gauge::default(),
        )
    }

    pub fn for_work(&self, gauges: Gauges) -> WorkMetrics {
        let mut registry = self.registry.lock();
        registry.register_collector(Box::new(gauges));
        let count =
            |registry: &mut Registry, name, help| add(registry, name, help, Counter::default());
        let time = |registry: &mut Registry, name, help| {
            add(registry, name, help, Histogram::new(exponential_buckets(1e-8, 10.0, 10)))
        };

        let (label, name) = queue_label(self.driver());
        let queue = registry.sub_registry_with_label((label.into(), name.into()));
        let adds = count(queue, "workqueue_adds", "Times that a claim queued for a worker");
        let retries =
            count(queue, "workqueue_retries", "Times that it queued to repeat a failed call");
        let waiting =
            time(queue, "workqueue_queue_duration_seconds", "How long claims waited for a worker");
        let working =
            time(queue, "workqueue_work_duration_seconds", "How long claims held a worker");

        let own = registry
            .sub_registry_with_label(("driver_name".into(), self.driver().to_owned().into()));
        let modifications =
            count(own, "controller_modify_volume", "ControllerModifyVolume calls sent");
        let failed_modifications =
            count(own, "controller_modify_volume_errors", "Those that failed");
        let dropped_events =
            count(own, "csi_modifier_events_dropped", "Events that found the queue full");
        let settling =
            Family::new_with_constructor((|| Histogram::new(SETTLE_BUCKETS)) as fn() -> Histogram);
        let settling =
            add(own, "csi_modifier_settle_duration_seconds", "From a request to its end", settling);
        let settling =
            PerKind::from_fn(|kind| settling.get_or_create_owned(&[("operation", kind.as_str())]));
        WorkMetrics {
            modifications,
            failed_modifications,
            dropped_events,
            adds,
            retries,
            waiting,
            working,
            settling,
        }
    }

    fn driver(&self) -> &str {
        self.driver.get().map_or(UNKNOWN_DRIVER, |name| name)
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn driver_label(name: &str) -> Labels {
    vec![("driver_name", name.to_owned())]
}

/// The encoder escapes nothing, so characters that no valid Lease name has are replaced.
fn label_value(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.'), "-")
}
