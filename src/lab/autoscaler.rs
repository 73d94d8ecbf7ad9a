//! Runs `pvc-autoscaler` against a control plane, under the permissions that `deploy/` ships.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::node::{self, fit_to_guest};
use super::objects::{apply, apply_namespace};
use super::plane::{Account, Plane};
use super::sandbox::Process;
use super::wait::poll_for;
use crate::cluster::AUTOSCALER;

/// The hidden subcommand with which `csi-lab` becomes the autoscaler.
pub(super) const SUBCOMMAND: &str = "autoscaler";

const RULES: &str = include_str!("../../deploy/autoscaler/rbac.yaml");
const DEPLOYMENT: &str = include_str!("../../deploy/autoscaler/deployment.yaml");

/// How to start an autoscaler. It can be started any number of times.
#[derive(Clone)]
pub struct Autoscaler {
    pub account: Account,
    /// `None` for the code that is linked into the running `csi-lab`.
    program: Option<PathBuf>,
    kubeconfig: PathBuf,
}

impl Autoscaler {
    /// Creates its accounts and roles. `name` is their namespace too, and is unique on the plane.
    pub async fn prepare(plane: &Plane, name: &str, program: Option<PathBuf>) -> Result<Self> {
        let client = plane.client().await?;
        apply_rules(&client, name).await?;
        let account = Account::with_token(&client, name, name).await?;
        for (verb, group, resource) in
            [("list", "", "pods"), ("update", "coordination.k8s.io", "leases")]
        {
            let access =
                json!({"verb": verb, "group": group, "resource": resource, "namespace": name});
            account.until_enforced(&client, &access, true).await?;
        }
        let kubeconfig = plane.write_kubeconfig(plane.address(), &account.token, name)?;
        Ok(Self { account, program, kubeconfig })
    }

    /// A later flag overrides an earlier one.
    pub fn start(&self, plane: &Plane, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(self.program.clone().unwrap_or(std::env::current_exe()?));
        if self.program.is_none() {
            command.arg(SUBCOMMAND);
        }
        let name = &self.account.name;
        command.env_clear().env("POD_NAMESPACE", name).arg("--kubeconfig").arg(&self.kubeconfig);
        command.arg(format!("--kubelet-service-account={name}-stats")).args(flags);
        plane.sandbox().spawn("autoscaler", &mut command)
    }
}

async fn apply_rules(client: &Client, name: &str) -> Result<()> {
    apply_namespace(client, json!({"name": name})).await?;
    for object in serde_saphyr::from_multiple::<Value>(&RULES.replace(AUTOSCALER, name))? {
        apply(client, object).await?;
    }
    Ok(())
}

/// Runs one replica of the shipped Deployment on the lab's node, and waits until it is ready. The
/// program is the guest's own `csi-lab`, which spares it the import of a third image.
pub async fn install_on_node(client: &Client) -> Result<()> {
    apply_rules(client, AUTOSCALER).await?;
    let mut deployment: Value = serde_saphyr::from_str(DEPLOYMENT)?;
    deployment["spec"]["replicas"] = json!(1);
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "lab", "hostPath": {"path": "/lab"}}]);
    let container = &mut pod["containers"][0];
    container["image"] = json!("busybox");
    container["command"] = json!(["/bin/sh", "/lab/csi-lab", SUBCOMMAND, "--interval=5s"]);
    container["volumeMounts"] = json!([{"name": "lab", "mountPath": "/lab", "readOnly": true}]);
    fit_to_guest(pod)?;
    apply(client, deployment).await?;
    let deployments = Api::<Deployment>::namespaced(client.clone(), AUTOSCALER);
    let ready = || async { deployments.get(AUTOSCALER).await.ok()?.status?.ready_replicas };
    poll_for(node::WAIT_LIMIT, ready).await.map(drop).context("the autoscaler never became ready")
}
