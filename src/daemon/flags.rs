//! The flags for leader election, logs, health and metrics. Names and defaults are external-resizer's.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::Args;

use super::logging::LogFormat;
use super::values::{self, ListenAddress};
use crate::decide::engine::ElectionConfig;
use crate::decide::engine::lease::sanitise;
use crate::duration;

const ELECTION: &str = "Leader election";
const OBSERVING: &str = "Logs, health and metrics";

#[derive(Args)]
pub struct ElectionFlags {
    /// Act only while holding a Lease
    #[arg(long, help_heading = ELECTION)]
    pub leader_election: bool,
    /// The Lease's namespace [default: the pod's]
    #[arg(long, help_heading = ELECTION)]
    pub leader_election_namespace: Option<String>,
    /// The Lease's name
    #[arg(long, help_heading = ELECTION)]
    pub leader_election_lease_name: Option<String>,
    /// How long others wait for a Lease that is not renewed
    #[arg(long, help_heading = ELECTION, default_value = "15s", value_parser = duration::parse_positive)]
    pub leader_election_lease_duration: Duration,
    /// How long after its last renewal a leader pauses
    #[arg(long, help_heading = ELECTION, default_value = "10s", value_parser = duration::parse_positive)]
    pub leader_election_renew_deadline: Duration,
    /// How often the Lease is renewed
    #[arg(long, help_heading = ELECTION, default_value = "5s", value_parser = duration::parse_positive)]
    pub leader_election_retry_period: Duration,
    /// Labels for the Lease, as key:value,key:value
    #[arg(long, help_heading = ELECTION, value_parser = values::labels)]
    pub leader_election_labels: Option<BTreeMap<String, String>>,
}

#[derive(Args)]
pub struct ObservingFlags {
    /// Where to serve health and metrics, such as :8080 [default: nowhere]
    #[arg(long, help_heading = OBSERVING)]
    pub http_endpoint: Option<String>,
    /// The old name of --http-endpoint
    #[arg(long, help_heading = OBSERVING)]
    pub metrics_address: Option<String>,
    /// The path of the metrics
    #[arg(long, help_heading = OBSERVING, default_value = values::METRICS_PATH, value_parser = values::metrics_path)]
    pub metrics_path: String,
    /// Verbosity; from 4 on, each step is logged
    #[arg(long, help_heading = OBSERVING, default_value_t = 0)]
    pub v: u32,
    /// The format of log lines
    #[arg(long, help_heading = OBSERVING, default_value = "text")]
    pub logging_format: LogFormat,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Election {
    pub namespace: Option<String>,
    pub lease_name: LeaseName,
    pub labels: BTreeMap<String, String>,
    pub config: ElectionConfig,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LeaseName {
    Given(String),
    /// The name is this prefix, a dash and the driver's name.
    Prefix(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub address: ListenAddress,
    pub metrics_path: String,
}

/// Charts often pass a flag with an empty value, and mean its default.
pub fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

/// The name under which we hold the Lease: the hostname, which in a pod is the pod's name.
fn identity() -> String {
    let from_kernel = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    sanitise(
        &std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(from_kernel),
    )
}

impl ElectionFlags {
    /// `None` if there is to be no election. The timings are checked all the same.
    pub fn check(
        &self,
        default_name: LeaseName,
        release_on_exit: bool,
    ) -> Result<Option<Election>, String> {
        let config = ElectionConfig {
            identity: identity(),
            lease_duration: self.leader_election_lease_duration,
            renew_deadline: self.leader_election_renew_deadline,
            retry_period: self.leader_election_retry_period,
            release_on_exit,
        };
        let (lease, renew, retry) =
            (config.lease_duration, config.renew_deadline, config.retry_period);
        if renew >= lease {
            return Err(format!(
                "--leader-election-renew-deadline ({renew:?}) must be below --leader-election-lease-duration ({lease:?})"
            ));
        }
        if renew * 5 <= retry * 6 {
            return Err(format!(
                "--leader-election-renew-deadline ({renew:?}) must be above 1.2 times --leader-election-retry-period ({retry:?})"
            ));
        }
        Ok(self.leader_election.then(|| Election {
            namespace: given(&self.leader_election_namespace),
            lease_name: given(&self.leader_election_lease_name)
                .map_or(default_name, LeaseName::Given),
            labels: self.leader_election_labels.clone().unwrap_or_default(),
            config,
        }))
    }
}

impl ObservingFlags {
    pub fn endpoint(&self) -> Result<Option<Endpoint>, String> {
        let (flag, address) = match (given(&self.http_endpoint), given(&self.metrics_address)) {
            (None, None) => return Ok(None),
            (Some(address), None) => ("--http-endpoint", address),
            (None, Some(address)) => ("--metrics-address", address),
            (Some(_), Some(_)) => {
                return Err("give only one of --http-endpoint and --metrics-address".into());
            }
        };
        let address = address
            .parse()
            .map_err(|why| format!("invalid value {address:?} for {flag}: {why}"))?;
        Ok(Some(Endpoint { address, metrics_path: self.metrics_path.clone() }))
    }
}
