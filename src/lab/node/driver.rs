//! The mock plugin and its sidecar, as pods.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::storage::v1::CSINode;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::guest::{NODE_NAME, WAIT_LIMIT};
use super::pods::until_running;
use crate::lab::objects::{apply, apply_namespace};
use crate::lab::plane::{Account, Grants};
use crate::lab::wait::poll_for;

const DEPLOYMENT: &str = include_str!("../../../deploy/base/deployment.yaml");

/// Where this file exists, AWS-LC takes its randomness from the kernel. Otherwise it measures the
/// processor's jitter first, which takes so long in emulation that the liveness probe fails.
const SYSGENID: &str = "/dev/sysgenid";

/// While pods start, the guest can stall a sidecar for longer than the default lease.
const LONG_LEASE: [&str; 3] = [
    "--leader-election-lease-duration=120s",
    "--leader-election-renew-deadline=100s",
    "--leader-election-retry-period=15s",
];

/// Runs among the guest's own mounts and tools, with the driver's name, its script and the mock's
/// flags as arguments. With no umask, a sidecar that is not root can open the socket.
///
/// To register a driver, the kubelet sends the socket's escaped path as the HTTP authority. hyper
/// refuses that, unless an `@` in the file's name makes the path a user name.
const START: &str = r#"
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox
name=$1 script=$2 folder=/var/lib/kubelet/plugins/$1
shift 2
umask 0
mkdir -p "$folder"
{
    until ln "$folder/csi.sock" "/var/lib/kubelet/plugins_registry/$name@lab" 2> /dev/null; do
        sleep 1
    done
    exec /lab/csi-lab provision --kubeconfig /lab/kubeconfig --name "$name" --csi-address "$folder/csi.sock"
} &
printf %s "$script" | /lab/csi-lab mock --name "$name" --csi-address "$folder/csi.sock" \
    --node-id "$(hostname)" --disks "/var/lib/disks/$name" --script /proc/self/fd/0 "$@"
"#;

/// The mock plugin is the pod `driver`, and the sidecar is the Deployment `csi-modifier`.
#[derive(Clone, Debug)]
pub struct Driver {
    /// Its first label is the namespace of both.
    pub name: String,
    /// As for `csi-lab mock --capabilities`.
    pub capabilities: String,
    pub script: String,
    /// These flags follow those of `deploy/base`.
    pub sidecar_flags: Vec<String>,
    /// How many sidecars to run, if not as many as `deploy/base` does.
    pub replicas: Option<u32>,
}

impl Driver {
    /// Both its controller and its node take part in an expansion.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            capabilities: "modify,expand,create-delete,node-expand".into(),
            script: "node-expansion-required: true".into(),
            sidecar_flags: Vec::new(),
            replicas: None,
        }
    }

    pub fn namespace(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Returns once the kubelet knows the driver and a sidecar is ready. It can be repeated.
    pub async fn install(&self, client: &Client) -> Result<()> {
        let namespace = self.namespace();
        apply_namespace(client, json!({"name": namespace})).await?;
        let grants = Grants::default().with_secrets();
        let account = Account::create(client, namespace, namespace, &grants).await?;
        let driver = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSIDriver",
            "metadata": {"name": self.name},
            "spec": {"attachRequired": false},
        });
        for object in [driver, self.plugin(&account), self.sidecar(&account)?] {
            apply(client, object).await?;
        }
        until_running(&Api::namespaced(client.clone(), namespace), "driver").await?;

        let nodes = Api::<CSINode>::all(client.clone());
        let is_registered = || async {
            nodes.get(NODE_NAME).await.ok()?.spec.drivers.iter().find(|it| it.name == self.name)?;
            Some(())
        };
        poll_for(WAIT_LIMIT, is_registered).await.context("the kubelet never found the driver")?;
        let sidecars = Api::<Deployment>::namespaced(client.clone(), namespace);
        let ready = || async { sidecars.get("csi-modifier").await.ok()?.status?.ready_replicas };
        poll_for(WAIT_LIMIT, ready).await.map(drop).context("no sidecar became ready on the node")
    }

    fn plugin(&self, account: &Account) -> Value {
        let capabilities = format!("--capabilities={}", self.capabilities);
        let args = [START, "sh", &self.name, &self.script, &capabilities];
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "driver", "namespace": account.namespace},
            "spec": {
                "serviceAccountName": account.name,
                "automountServiceAccountToken": false,
                "hostNetwork": true,
                "hostPID": true,
                // A restarted plugin would know nothing of the volumes.
                "restartPolicy": "Never",
                "containers": [{
                    "name": "driver",
                    "image": "busybox",
                    "imagePullPolicy": "Never",
                    "command": ["nsenter", "-t1", "-m", "--", "/busybox/sh", "-c"],
                    // The kubelet would take `$(NAME)` for a variable and `$$` for `$`.
                    "args": args.map(|text| text.replace('$', "$$")),
                    "resources": {"requests": {"cpu": "100m"}},
                    "securityContext": {"privileged": true},
                }],
            },
        })
    }

    /// The shipped Deployment, with what an overlay would change, and with room for a slow node.
    fn sidecar(&self, account: &Account) -> Result<Value> {
        let mut deployment: Value = serde_saphyr::from_str(DEPLOYMENT)?;
        deployment["metadata"]["namespace"] = json!(account.namespace);
        if let Some(replicas) = self.replicas {
            deployment["spec"]["replicas"] = json!(replicas);
        }
        let pod = &mut deployment["spec"]["template"]["spec"];
        pod["serviceAccountName"] = json!(account.name);
        let folder = format!("/var/lib/kubelet/plugins/{}", self.name);
        pod["volumes"] =
            json!([{"name": "socket", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}]);
        fit_to_guest(pod)?;
        let args =
            pod["containers"][0]["args"].as_array_mut().context("the Deployment has no args")?;
        args.extend(self.sidecar_flags.iter().map(|flag| json!(flag)));
        Ok(deployment)
    }
}

/// Gives the spec of a shipped pod room for a slow node that has no registry.
pub(crate) fn fit_to_guest(pod: &mut Value) -> Result<()> {
    let volumes = pod["volumes"].as_array_mut().context("the pod has no volumes")?;
    volumes.push(json!({"name": "sysgenid", "hostPath": {"path": SYSGENID}}));
    let container = &mut pod["containers"][0];
    container["imagePullPolicy"] = json!("Never");
    container["livenessProbe"]["failureThreshold"] = json!(30);
    container["resources"]["requests"]["cpu"] = json!("100m");
    let mounts = container["volumeMounts"].as_array_mut().context("the pod mounts nothing")?;
    mounts.push(json!({"name": "sysgenid", "mountPath": SYSGENID, "readOnly": true}));
    let args = container["args"].as_array_mut().context("the pod has no args")?;
    args.extend(LONG_LEASE.map(Value::from));
    Ok(())
}
