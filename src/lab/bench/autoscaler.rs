//! `csi-lab bench-autoscaler`: what it costs to watch many PVCs, none of which needs to grow.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::fill::Population;
use crate::cluster::AUTOSCALER;
use crate::cluster::request::Resource;
use crate::cluster::views::claims_of;
use crate::cluster::watch::{Collection, Freshness, List};
use crate::cluster::wire;
use crate::decide::autoscale::policy::MAX_SIZE;
use crate::lab::autoscaler::Autoscaler;
use crate::lab::kubelet::{Identity, Kubelet, Mount, figures};
use crate::lab::load::footprint::Footprint;
use crate::lab::load::observer::lean_client;
use crate::lab::load::{Output, given_or_beside_us};
use crate::lab::objects::apply_namespace;
use crate::lab::plane::{self, Plane};
use crate::lab::port::{free_address, http_get};
use crate::lab::wait::poll_for;

const LONGEST_START: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many PVCs have opted in. Each has a pod, and each imitated kubelet has 20 pods
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    claims: u32,
    /// For how long to measure, once every kubelet has been read
    #[arg(long, default_value = "2m", value_parser = crate::duration::parse_positive)]
    length: Duration,
    /// The program to measure [default: the pvc-autoscaler beside this one]
    #[arg(long, value_name = "PATH")]
    autoscaler: Option<PathBuf>,
    #[arg(short, long, default_value = "text")]
    output: Output,
    /// Flags for the autoscaler
    #[arg(last = true, value_name = "AUTOSCALER_FLAGS")]
    flags: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    claims: u32,
    kubelets: usize,
    reads: usize,
    peak_mib: f64,
    cores: f64,
    /// Since the start. Requests for a token store nothing, and are not counted.
    writes: usize,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let program = given_or_beside_us(&args.autoscaler, AUTOSCALER)?;
    notice!("Filling a control plane with {} PVCs and their pods", args.claims);
    let population = Population { claims: args.claims, pods: args.claims };
    let plane = population.fill(plane::Options { quota: false, audit: true }).await?;
    let kubelets = start_kubelets(&plane).await?;

    let autoscaler = Autoscaler::prepare(&plane, AUTOSCALER, Some(program)).await?;
    let address = free_address()?;
    let endpoint = format!("--http-endpoint={address}");
    let flags: Vec<_> = [&endpoint].into_iter().chain(&args.flags).map(String::as_str).collect();
    let process = autoscaler.start(&plane, &flags)?;
    // Otherwise a program that believed none of the figures would look cheap.
    let all_seen = format!("pvc_autoscaler_volumes{{state=\"has_room\"}} {}\n", args.claims);
    let has_seen_all =
        || async { http_get(address, "/metrics").await?.1.contains(&all_seen).then_some(()) };
    poll_for(LONGEST_START, has_seen_all).await.ok_or_else(|| process.failure("missed PVCs"))?;

    notice!("Measuring for {:?}", args.length);
    let reads = || kubelets.values().map(Kubelet::reads).sum::<usize>();
    let (before, reads_before, start) = (Footprint::of(&process)?, reads(), Instant::now());
    tokio::time::sleep(args.length).await;
    let after = Footprint::of(&process)?;
    let requests = plane.requests_by(&autoscaler.account)?;
    let writes =
        requests.iter().filter(|it| it.is_write() && it.resource != "serviceaccounts/token");
    args.output.print(&Report {
        claims: args.claims,
        kubelets: kubelets.len(),
        reads: reads() - reads_before,
        peak_mib: after.peak_mib,
        cores: after.cpu.saturating_sub(before.cpu).div_duration_f64(start.elapsed()),
        writes: writes.count(),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// One for each node that has pods. It also has the pods' namespaces opt in.
async fn start_kubelets(plane: &Plane) -> Result<BTreeMap<String, Kubelet>> {
    let (client, lean) = (plane.client().await?, lean_client(plane)?);
    let (all, mut mounts) = (Collection::all(Resource::PODS), Vec::new());
    let mut pods = List::start(&lean, &all, Freshness::Any).await?;
    while let Some(pod) = pods.next::<wire::Pod>().await? {
        let claim = claims_of(&pod).pop().context("a pod has no claim")?.to_string();
        let (meta, spec) = (pod.metadata.unwrap_or_default(), pod.spec.unwrap_or_default());
        let mount = Mount { namespace: meta.namespace, pod: meta.name, pod_uid: meta.uid, claim };
        mounts.push((spec.node_name, mount));
    }
    for mounts in mounts.chunk_by(|a, b| a.1.namespace == b.1.namespace) {
        let metadata = json!({"name": mounts[0].1.namespace, "annotations": {MAX_SIZE: "1Ti"}});
        apply_namespace(&client, metadata).await?;
    }
    let (identity, mut kubelets) = (Identity::of(plane)?, BTreeMap::new());
    for mounts in mounts.chunk_by(|a, b| a.0 == b.0) {
        let kubelet = Kubelet::start(&client, &mounts[0].0, &identity).await?;
        mounts.iter().for_each(|(_, mount)| kubelet.report(mount, figures(10 << 30, 4 << 30)));
        kubelets.insert(kubelet.node.clone(), kubelet);
    }
    Ok(kubelets)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { claims, kubelets, reads, peak_mib, cores, writes } = self;
        writeln!(
            f,
            "{claims} PVCs on {kubelets} imitated kubelets, which were read {reads} times"
        )?;
        write!(
            f,
            "peak memory  {peak_mib:.1} MiB\nCPU          {cores:.3} cores\nAPI writes   {writes}"
        )
    }
}
