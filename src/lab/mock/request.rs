//! What the plugin is asked.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

pub type Parameters = BTreeMap<String, String>;

/// A call about a volume, whatever its method.
#[derive(Clone, Default)]
pub struct Request {
    pub method: Method,
    pub volume_id: String,
    pub parameters: Parameters,
    pub secrets: Parameters,
    pub required_bytes: i64,
    pub limit_bytes: i64,
    pub capability: Option<String>,
    pub deadline: Option<Duration>,
    pub caller: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    #[default]
    Modify,
    Expand,
    Create,
    Delete,
    NodeExpand,
}
