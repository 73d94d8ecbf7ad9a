//! The least that a change can cost: its three writes, made with no sidecar and no driver.

use std::time::Instant;

use anyhow::{Context, Result};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::args::Args;
use super::editor::Edit;
use super::fill::{claim_key, volume_name};
use super::rig::Rig;
use crate::cluster::client::Client;
use crate::cluster::request::{ApiRequest, Resource, Verb};

/// Returns the changes settled in a second.
pub async fn burst(rig: &mut Rig, args: &Args) -> Result<f64> {
    let claims = rig.editor.take(args.changes);
    let started = Instant::now();
    // As with a sidecar, the edits do not wait for the workers.
    let (queue, queued) = mpsc::unbounded();
    let editing = rig.editor.edits(&claims).try_for_each(move |edit| {
        std::future::ready(queue.unbounded_send(edit).context("the workers have stopped"))
    });
    let working = queued
        .map(Ok)
        .try_for_each_concurrent(args.workers as usize, |edit| settle(&rig.client, edit));
    tokio::try_join!(editing, working)?;
    let settled = rig.editor.all_settled().await?;
    Ok(f64::from(args.changes) / (settled - started).as_secs_f64())
}

async fn settle(client: &Client, Edit { number, class }: Edit) -> Result<()> {
    let (key, now) = (claim_key(number), format!("{:.0}", Timestamp::now()));
    let status = || ApiRequest::on(Verb::Patch, Resource::CLAIM_STATUS, &key);
    let begin = status().json(&json!({"status": {
        "modifyVolumeStatus": {"status": "InProgress", "targetVolumeAttributesClassName": class},
        "conditions": [{
            "type": "ModifyingVolume",
            "status": "True",
            "reason": "Applying",
            "message": format!("Applying {class}."),
            "lastProbeTime": now,
            "lastTransitionTime": now,
        }],
    }}));
    let volume = ApiRequest::new(Verb::Patch, Resource::VOLUMES, None, Some(&volume_name(number)))
        .json(&json!({"spec": {"volumeAttributesClassName": class}}));
    let end = status().json(&json!({"status": {
        "modifyVolumeStatus": null,
        "currentVolumeAttributesClassName": class,
        "conditions": [{"type": "ModifyingVolume", "$patch": "delete"}],
    }}));
    for request in [begin, volume, end] {
        client.bytes(&request).await.with_context(|| format!("cannot settle claim {key}"))?;
    }
    Ok(())
}
