//! The API server's record of what service accounts, and so sidecars, asked of it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

const LOG: &str = "audit.log";

const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
    verbs: [watch]
    omitStages: [RequestReceived, ResponseComplete]
  - level: Metadata
    userGroups: [system:serviceaccounts]
    omitStages: [RequestReceived]
";

/// One request. It is recorded as it is answered; a watch, as it starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// As in RBAC: `get`, `list`, `watch`, `patch` and so on.
    pub verb: String,
    /// As in RBAC, such as `persistentvolumeclaims/status`. Empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

pub fn enable(api_server: &mut Command, folder: &Path) -> Result<()> {
    let policy = folder.join("audit-policy.yaml");
    fs::write(&policy, POLICY)?;
    api_server.arg("--audit-policy-file").arg(policy);
    // A rotation would hide the earlier requests.
    api_server.arg("--audit-log-maxsize=100000").arg("--audit-log-path").arg(folder.join(LOG));
    Ok(())
}

pub fn requests_by(user: &str, folder: &Path) -> Result<Vec<Request>> {
    let log = File::open(folder.join(LOG)).context("this control plane keeps no audit log")?;
    let quoted = format!("\"username\":\"{user}\"");
    let lines = BufReader::new(log).lines().map_while(Result::ok);
    // The last line may be half written.
    let entries = lines.filter(|line| line.contains(&quoted)).flat_map(|line| line.parse());
    Ok(entries.map(|entry| request(&entry)).collect())
}

fn request(entry: &Value) -> Request {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &entry["objectRef"];
    let resource = match object["subresource"].as_str() {
        Some(part) => format!("{}/{part}", text(&object["resource"])),
        None => text(&object["resource"]),
    };
    Request {
        verb: text(&entry["verb"]),
        resource,
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        uri: text(&entry["requestURI"]),
        code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
    }
}
