//! A disk that grows by itself.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::decide::autoscale::policy::MAX_SIZE;
use crate::decide::objects::quantity::Bytes;
use crate::lab::autoscaler::{self, Autoscaler};
use crate::lab::fixtures::{Claim, NewClaim};
use crate::lab::kubelet::{Identity, Kubelet, figures};
use crate::lab::node::{self, Pods};
use crate::lab::stack::Stack;
use crate::lab::timeline::Timeline;
use crate::lab::wait::WAIT_LIMIT;

const GI: u64 = 1 << 30;

/// With no node, an imitated kubelet reports the figures.
pub(crate) async fn imitated(stack: &Stack) -> Result<()> {
    say!("\n6. A disk grows before it fills (pvc-autoscaler, with an imitated kubelet)");
    let Stack { plane, fixtures, .. } = stack;
    let kubelet = Kubelet::start(&fixtures.client, "imitated", &Identity::of(plane)?).await?;
    let autoscaler = Autoscaler::prepare(plane, "pvc-autoscaler", None).await?;
    let _running = autoscaler.start(plane, &["--interval=1s"])?;
    fixtures.bind(&NewClaim::named("journal").size("10Gi")).await?;
    let mount = kubelet.mount(fixtures, "journal").await?;
    let mut timeline = Timeline::follow(fixtures, None, "journal").await?;
    timeline.note("admin", &format!("kubectl annotate pvc journal {MAX_SIZE}=50Gi"));
    fixtures.patch("journal", json!({"metadata": {"annotations": {MAX_SIZE: "50Gi"}}})).await?;
    timeline.note("node", "9Gi of 10Gi is used");
    kubelet.report(&mount, figures(10 * GI, 9 * GI));
    timeline.until(WAIT_LIMIT, "growth", |timeline| capacity(timeline.claim()) > 10 * GI).await
}

pub(crate) async fn on_node(pods: &Pods) -> Result<()> {
    say!("\n3. A disk grows before it fills");
    autoscaler::install_on_node(&pods.fixtures.client).await?;
    say!("Starting a pod with a new claim of 256Mi that has {MAX_SIZE}=2Gi.");
    pods.claim("journal", "256Mi", json!({"metadata": {"annotations": {MAX_SIZE: "2Gi"}}})).await?;
    pods.run("writer", "journal").await?;
    let mut timeline = Timeline::follow(&pods.fixtures, None, "journal").await?;
    timeline.note("pod", "writes 400 MiB to /data, at 2 MiB/s");
    let has_grown = |timeline: &Timeline| capacity(timeline.claim()) > 400 << 20;
    let (written, grown) = tokio::join!(
        pods.fill("writer", 400, Duration::from_secs(200)),
        timeline.until(node::WAIT_LIMIT, "growth", has_grown),
    );
    written.context("the pod ran out of space")?;
    ensure!(grown.is_ok(), "the claim did not grow");
    timeline.note("pod", "has written it all");
    Ok(())
}

fn capacity(claim: &Claim) -> u64 {
    let size = || claim.status.as_ref()?.capacity.as_ref()?.get("storage")?.0.parse().ok();
    size().map_or(0, |Bytes(bytes)| bytes)
}
