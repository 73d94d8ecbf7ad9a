//! The lines that `csi-lab mock` prints.

use std::fmt;

use serde::Serialize;

use super::request::{Method, Parameters};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Listening {
        name: String,
        address: String,
    },
    Call {
        call: u64,
        method: Method,
        volume: String,
        parameters: Parameters,
        required_bytes: i64,
        secret_keys: Vec<String>,
    },
    Change {
        call: u64,
        volume: String,
        backend_changes: u64,
        parameters: Parameters,
        capacity_bytes: i64,
    },
    Answer {
        call: u64,
        code: String,
        message: String,
    },
    CallerGone {
        call: u64,
    },
    Dropped {
        call: u64,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listening { name, address } => write!(f, "{name} is listening on {address}"),
            Self::Call { call, method, volume, parameters, required_bytes, secret_keys } => {
                write!(f, "#{call} {method:?} {}", serde_json::Value::from(volume.as_str()))?;
                write_settings(f, parameters, *required_bytes)?;
                if !secret_keys.is_empty() {
                    write!(f, " (secrets: {})", secret_keys.join(", "))?;
                }
                Ok(())
            }
            Self::Change { call, backend_changes, parameters, capacity_bytes, .. } => {
                write!(f, "#{call}   backend change {backend_changes}:")?;
                write_settings(f, parameters, *capacity_bytes)
            }
            Self::Answer { call, code, message } if message.is_empty() => {
                write!(f, "#{call}   {code}")
            }
            Self::Answer { call, code, message } => write!(f, "#{call}   {code}: {message}"),
            Self::CallerGone { call } => write!(f, "#{call}   the caller has gone"),
            Self::Dropped { call } => write!(f, "#{call}   dropped the connection"),
        }
    }
}

fn write_settings(f: &mut fmt::Formatter<'_>, parameters: &Parameters, bytes: i64) -> fmt::Result {
    for (key, value) in parameters {
        write!(f, " {key}={value}")?;
    }
    if bytes != 0 {
        write!(f, " {bytes} bytes")?;
    }
    Ok(())
}
