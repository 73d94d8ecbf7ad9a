//! The storage system behind the plugin, and what a correct driver refuses to ask of it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::details::RetryInfo;
use super::record::Applied;
use super::request::{Method, Parameters, Request};
use super::rule::fits;
use super::script::{Script, UnknownVolumes};
use crate::decide::call::Code;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub parameters: Parameters,
    /// In bytes. An adopted volume has 0 until it is expanded.
    pub capacity: i64,
    /// How often the backend really changed it. Merged calls count once, and a repeat not at all.
    pub changes: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub code: Code,
    pub message: String,
    pub retry_info: Option<RetryInfo>,
}

#[derive(Default)]
pub(super) struct Backend {
    volumes: HashMap<String, Stored>,
    /// These are never adopted.
    deleted: HashSet<String>,
}

#[derive(Default)]
struct Stored {
    volume: Volume,
    /// A merge window is known by the moment at which it closes.
    latest_window: Option<Instant>,
    counted_window: Option<Instant>,
    changed: Option<Instant>,
}

impl Backend {
    pub fn volume(&self, id: &str) -> Option<&Volume> {
        self.volumes.get(id).map(|stored| &stored.volume)
    }

    /// Adds the volumes that the script declares, and leaves those that exist as they are.
    pub fn declare(&mut self, script: &Script) {
        for (id, start) in &script.volumes {
            let capacity = start.capacity.unwrap_or(0);
            let volume = Volume { parameters: start.parameters.clone(), capacity, changes: 0 };
            self.volumes.entry(id.clone()).or_insert(Stored { volume, ..Stored::default() });
        }
    }

    /// Why a correct driver would refuse the call. Adopts its volume if the script allows that.
    pub fn admit(&mut self, request: &Request, script: &Script) -> Result<(), Refusal> {
        let id = &request.volume_id;
        if id.is_empty() {
            return refuse(Code::InvalidArgument, "the request names no volume".into());
        }
        if matches!(request.method, Method::Modify | Method::Expand) && self.volume(id).is_none() {
            if script.unknown_volumes == UnknownVolumes::NotFound || self.deleted.contains(id) {
                return refuse(Code::NotFound, format!("volume {id} does not exist"));
            }
            self.volumes.insert(id.clone(), Stored::default());
        }
        check_parameters(&request.parameters, script)?;
        if request.method == Method::Expand && request.required_bytes.max(request.limit_bytes) < 1 {
            return refuse(Code::InvalidArgument, "the request has no capacity range".into());
        }
        let size = rounded(request.required_bytes, script);
        if request.limit_bytes > 0 && size > request.limit_bytes {
            return refuse(Code::OutOfRange, format!("the next size, {size}, is over the limit"));
        }
        Ok(())
    }

    /// The time since the volume's last change, unless the call asks only for what it has.
    pub fn since_change(&self, request: &Request) -> Option<Duration> {
        let Stored { volume, changed, .. } = self.volumes.get(&request.volume_id)?;
        let is_new = |(key, value)| volume.parameters.get(key) != Some(value);
        let differs =
            request.required_bytes > volume.capacity || request.parameters.iter().any(is_new);
        changed.filter(|_| differs).map(|changed| changed.elapsed())
    }

    /// When the volume's open merge window closes. Opens one if there is none.
    pub fn join_window(&mut self, id: &str, length: Duration) -> Option<Instant> {
        let window = &mut self.volumes.get_mut(id)?.latest_window;
        let now = Instant::now();
        *window = window.filter(|closes| *closes > now).or(Some(now + length));
        *window
    }

    pub fn create(&mut self, request: &Request, script: &Script) {
        let capacity = rounded(request.required_bytes, script);
        let volume = Volume { parameters: request.parameters.clone(), capacity, changes: 0 };
        let stored = Stored { volume, ..Stored::default() };
        self.volumes.entry(request.volume_id.clone()).or_insert(stored);
    }

    pub fn delete(&mut self, id: &str) {
        self.volumes.remove(id);
        self.deleted.insert(id.into());
    }

    /// Returns the volume if this made it different.
    pub fn write(&mut self, id: &str, what: &Applied, window: Option<Instant>) -> Option<&Volume> {
        let Stored { volume, counted_window, changed, .. } = self.volumes.get_mut(id)?;
        let before = volume.clone();
        match what {
            Applied::Parameters(parameters) => volume.parameters.extend(parameters.clone()),
            Applied::Capacity(bytes) => volume.capacity = volume.capacity.max(*bytes),
        }
        if *volume == before {
            return None;
        }
        if window.is_none() || window != *counted_window {
            volume.changes += 1;
        }
        *counted_window = window;
        *changed = Some(Instant::now());
        Some(volume)
    }
}

pub(super) fn rounded(bytes: i64, script: &Script) -> i64 {
    let step = script.round_up_to.unwrap_or(1).max(1);
    let bytes = bytes.max(0);
    bytes.checked_add((step - bytes % step) % step).unwrap_or(bytes)
}

fn check_parameters(parameters: &Parameters, script: &Script) -> Result<(), Refusal> {
    let Some(valid) = &script.valid_parameters else { return Ok(()) };
    for (key, value) in parameters {
        let by_pattern =
            || valid.iter().find(|(name, _)| fits(name, key)).map(|(_, values)| values);
        let message = match valid.get(key).or_else(by_pattern) {
            Some(patterns) if patterns.iter().any(|pattern| fits(pattern, value)) => continue,
            Some(patterns) => format!("{key} cannot be {value}; it takes {}", patterns.join(", ")),
            // The sidecar adds these under --extra-modify-metadata.
            None if key.starts_with("csi.storage.k8s.io/") => continue,
            None => format!("unknown parameter {key}"),
        };
        return refuse(Code::InvalidArgument, message);
    }
    Ok(())
}

fn refuse(code: Code, message: String) -> Result<(), Refusal> {
    Err(Refusal { code, message, retry_info: None })
}
