//! What a running pod sees of a new size and a new class.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::lab::mock::WRITE_SPEED;
use crate::lab::node::{Pods, WAIT_LIMIT};
use crate::lab::summary::{class_state, size_state};
use crate::lab::timeline::Timeline;

const CLAIM: &str = "data";
const POD: &str = "app";
const MEBIBYTES_WRITTEN: u32 = 8;

pub(crate) async fn play(pods: &Pods) -> Result<()> {
    for (class, speed) in [("slow", "1Mi"), ("fast", "64Mi")] {
        pods.fixtures.class(class, json!({WRITE_SPEED: speed})).await?;
    }
    say!("Starting a pod with a new claim of 1Gi.");
    pods.claim(CLAIM, "1Gi", json!({"spec": {"volumeAttributesClassName": "slow"}})).await?;
    pods.run(POD, CLAIM).await?;
    size(pods).await.context("scene 1")?;
    class(pods).await.context("scene 2")?;
    super::growth::on_node(pods).await.context("scene 3")
}

async fn size(pods: &Pods) -> Result<()> {
    say!("\n1. The file system grows under the running pod");
    let mut timeline = Timeline::follow(&pods.fixtures, None, CLAIM).await?;
    let df = async |timeline: &Timeline<'_>| {
        let mebibytes = pods.size_seen(POD).await? >> 20;
        timeline.note("pod", &format!("df /data: {mebibytes} MiB"));
        anyhow::Ok(mebibytes)
    };
    let before = df(&timeline).await?;
    pods.fixtures.set_size(CLAIM, "3Gi").await?;
    let has_grown = |timeline: &Timeline| size_state(timeline.claim()).ends_with("capacity=3Gi");
    timeline.until(WAIT_LIMIT, "a capacity of 3Gi", has_grown).await?;
    let after = df(&timeline).await?;
    ensure!(after > 2 * before, "the pod does not see the new size");
    Ok(())
}

async fn class(pods: &Pods) -> Result<()> {
    say!("\n2. Its writes speed up with the class");
    let mut timeline = Timeline::follow(&pods.fixtures, None, CLAIM).await?;
    let dd = async |timeline: &Timeline<'_>| {
        let seconds = pods.time_to_write(POD, MEBIBYTES_WRITTEN).await?.as_secs_f64();
        let speed = f64::from(MEBIBYTES_WRITTEN) / seconds;
        timeline.note("pod", &format!("dd to /data: {speed:.1} MiB/s"));
        anyhow::Ok(speed)
    };
    let before = dd(&timeline).await?;
    pods.fixtures.set_class(CLAIM, Some("fast")).await?;
    let is_fast = |timeline: &Timeline| class_state(timeline.claim()) == "Settled current=fast";
    timeline.until(WAIT_LIMIT, "the class fast", is_fast).await?;
    let after = dd(&timeline).await?;
    ensure!(after > 1.5 * before, "the pod does not see the new speed");
    Ok(())
}
