//! What `up` tells its user to type.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::CLAIM;
use crate::lab::programs::KUBERNETES;
use crate::lab::sandbox::Process;
use crate::lab::stack::Stack;
use crate::text::{printable, shell_word};

pub const MOCK_CLASSES: [&str; 3] = ["silver", "gold", "diamond"];

pub fn mock_classes() -> String {
    let classes = MOCK_CLASSES.join(", ");
    format!("These classes exist, each with its name as the parameter tier: {classes}.")
}

pub fn own_class(stack: &Stack) -> String {
    let class = stack.fixtures.class_manifest("gold", json!({"KEY": "VALUE"}));
    format!(
        "Create a class with your driver's parameters:\n\n  echo '{class}' | kubectl apply -f -"
    )
}

pub async fn print(stack: &Stack, sidecar: &Process, classes: &str) -> Result<()> {
    let kubectl = KUBERNETES.find("kubectl").await?;
    let tools = kubectl.parent().unwrap_or(&kubectl);
    let is_on_path = |path| std::env::split_paths(&path).any(|folder| folder == tools);
    let (version, driver) = (stack.plane.version(), printable(&stack.fixtures.driver));
    say!("Kubernetes {version} is up, with the sidecar and the driver {driver}.");
    say!("In another terminal:\n\n  export KUBECONFIG={}", quoted(stack.plane.kubeconfig()));
    if !std::env::var_os("PATH").is_some_and(is_on_path) {
        say!("  export PATH={}:\"$PATH\"", quoted(tools));
    }
    let class = json!({"spec": {"volumeAttributesClassName": "gold"}});
    let size = json!({"spec": {"resources": {"requests": {"storage": "20Gi"}}}});
    say!("\n{classes}\n\nThe claim {CLAIM} is bound. Change its class or its size:\n");
    say!("  kubectl patch pvc {CLAIM} -p '{class}'\n  kubectl patch pvc {CLAIM} -p '{size}'");
    say!("  kubectl describe pvc {CLAIM}\n  tail -f {}", quoted(sidecar.log_path()));
    say!("\nWhat happens to the claim appears below. Ctrl-C stops and removes everything.\n");
    Ok(())
}

fn quoted(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}
