//! The claims that are not where their spec wants them: how many, and for how long.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::add;
use crate::decide::call::{Kind, PerKind};
use crate::decide::objects::claim::{Key, Modification, Resize};
use crate::decide::objects::condition::ConditionType;
use crate::decide::reconcile::expand::size_to_send;
use crate::decide::reconcile::operation::Pin;
use crate::decide::reconcile::situation::Situation;

const SETTLE_BUCKETS: [f64; 12] =
    [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0, 21600.0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Pending,
    InProgress,
    Infeasible,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
struct Unsettled {
    status: Status,
    first_seen: Instant,
    /// How old its conditions said it was by then.
    head_start: Duration,
}

impl Unsettled {
    fn age(&self) -> f64 {
        (self.first_seen.elapsed() + self.head_start).as_secs_f64()
    }
}

#[derive(Clone, Debug)]
pub struct Backlog {
    claims: Arc<Mutex<HashMap<Key, PerKind<Option<Unsettled>>>>>,
    settling: PerKind<Histogram>,
}

impl Backlog {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let family =
            Family::new_with_constructor((|| Histogram::new(SETTLE_BUCKETS)) as fn() -> Histogram);
        let family = add(
            registry,
            "csi_modifier_settle_duration_seconds",
            "From a request to its end",
            family,
        );
        let settling = PerKind::from_fn(|kind| family.get_or_create_owned(&[operation(kind)]));
        let backlog = Self { claims: Arc::default(), settling };
        registry.register_collector(Box::new(backlog.clone()));
        backlog
    }

    /// Only the leader times a claim that settles, so that a sum over replicas counts it once.
    pub fn observe(&self, at: &Situation, is_leader: bool) {
        let mut claims = self.claims();
        let before = claims.get(at.key).copied().unwrap_or_default();
        let now = PerKind::from_fn(|kind| {
            let Some(status) = status(at, kind) else {
                if let Some(settled) = before[kind].filter(|_| is_leader) {
                    self.settling[kind].observe(settled.age());
                }
                return None;
            };
            if status == Status::Unknown && before[kind].is_none_or(|old| old.status != status) {
                tracing::warn!(claim = %at.key, operation = operation(kind).1, "Leaving alone a claim whose status is unknown to us");
            }
            let first = || Unsettled {
                status,
                first_seen: Instant::now(),
                head_start: stored_age(at, kind),
            };
            Some(Unsettled { status, ..before[kind].unwrap_or_else(first) })
        });
        if now.modify.is_some() || now.expand.is_some() {
            claims.insert(at.key.clone(), now);
        } else {
            claims.remove(at.key);
        }
    }

    pub fn forget(&self, key: &Key) {
        self.claims().remove(key);
    }

    fn claims(&self) -> MutexGuard<'_, HashMap<Key, PerKind<Option<Unsettled>>>> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for Backlog {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let claims = self.claims();
        let all = |kind| claims.values().filter_map(move |claim| claim[kind]);

        let help = "Claims with a change that has not ended";
        let mut counts = encoder.encode_descriptor(
            "csi_modifier_unsettled_claims",
            help,
            None,
            MetricType::Gauge,
        )?;
        for kind in Kind::BOTH {
            for status in [Status::Pending, Status::InProgress, Status::Infeasible, Status::Unknown]
            {
                let count = all(kind).filter(|claim| claim.status == status).count() as f64;
                counts
                    .encode_family(&[operation(kind), ("status", &format!("{status:?}"))])?
                    .encode_gauge(&count)?;
            }
        }
        let help = "The age of the oldest such change";
        let mut ages = encoder.encode_descriptor(
            "csi_modifier_oldest_unsettled_seconds",
            help,
            None,
            MetricType::Gauge,
        )?;
        for kind in Kind::BOTH {
            let oldest = all(kind).map(|claim| claim.age()).fold(0.0, f64::max);
            ages.encode_family(&[operation(kind)])?.encode_gauge(&oldest)?;
        }
        Ok(())
    }
}

fn operation(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Modify => ("operation", "modify"),
        Kind::Expand => ("operation", "expand"),
    }
}

/// An expansion that has been handed to the node is, for us, at its end.
fn status(at: &Situation, kind: Kind) -> Option<Status> {
    let claim = at.claim;
    match kind {
        _ if !at.is_ours(kind) => None,
        Kind::Modify => match claim.modification {
            Modification::Settled => claim.wants_another_class().then_some(Status::Pending),
            Modification::Pending(_) => Some(Status::Pending),
            Modification::InProgress(_) => Some(Status::InProgress),
            Modification::Infeasible(_) => Some(Status::Infeasible),
            Modification::Unknown => Some(Status::Unknown),
        },
        Kind::Expand if claim.resize == Resize::Unknown => Some(Status::Unknown),
        Kind::Expand => size_to_send(at, Pin::Free).map(|_| match claim.resize {
            Resize::ControllerResizeInfeasible | Resize::NodeResizeInfeasible => Status::Infeasible,
            _ if claim.conditions.has(ConditionType::Resizing) => Status::InProgress,
            _ => Status::Pending,
        }),
    }
}

fn stored_age(at: &Situation, kind: Kind) -> Duration {
    let types = match kind {
        Kind::Modify => [ConditionType::ModifyingVolume, ConditionType::ModifyVolumeError],
        Kind::Expand => [ConditionType::Resizing, ConditionType::ControllerResizeError],
    };
    let earliest =
        types.into_iter().filter_map(|kind| at.claim.conditions.get(kind)?.changed).min();
    earliest.map(|stamp| at.now.wall.since(stamp)).unwrap_or_default()
}
