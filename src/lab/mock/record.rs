//! What the plugin was asked, and what came of it.

use std::fmt;
use std::time::{Duration, Instant};

use super::request::{Method, Parameters, Request};
use crate::decide::call::{Code, Kind};

/// One modify or expand call.
#[derive(Clone)]
pub struct Call {
    /// Its index in the record, from 0.
    pub sequence: usize,
    pub kind: Kind,
    pub volume_id: String,
    pub parameters: Parameters,
    pub secrets: Parameters,
    /// 0 for a modify call.
    pub required_bytes: i64,
    /// Such as `block SINGLE_NODE_WRITER` or `mount ext4 [ro,noatime] MULTI_NODE_READER_ONLY`.
    pub capability: Option<String>,
    /// How long the caller said that it would wait.
    pub deadline: Option<Duration>,
    /// The id of the process that opened the connection.
    pub caller: Option<u32>,
    pub arrived: Instant,
    /// Stays empty if the script dropped the connection or the plugin was stopped.
    pub answer: Option<Answer>,
    /// The caller gave up, or lost its connection, before there was an answer.
    pub caller_gone: bool,
    /// When the plugin stopped working on the call.
    pub ended: Option<Instant>,
    pub applied: Option<Applied>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub code: Code,
    pub at: Instant,
}

/// What a call wrote to its volume, even if the volume already had it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Applied {
    Parameters(Parameters),
    Capacity(i64),
}

impl Call {
    pub(super) fn arriving(sequence: usize, request: &Request) -> Option<Self> {
        let kind = match request.method {
            Method::Modify => Kind::Modify,
            Method::Expand => Kind::Expand,
            Method::Create | Method::Delete | Method::NodeExpand => return None,
        };
        Some(Self {
            sequence,
            kind,
            volume_id: request.volume_id.clone(),
            parameters: request.parameters.clone(),
            secrets: request.secrets.clone(),
            required_bytes: request.required_bytes,
            capability: request.capability.clone(),
            deadline: request.deadline,
            caller: request.caller,
            arrived: Instant::now(),
            answer: None,
            caller_gone: false,
            ended: None,
            applied: None,
        })
    }

    /// The answer's code, once there is one.
    pub fn code(&self) -> Option<Code> {
        self.answer.map(|answer| answer.code)
    }
}

/// Leaves out the secrets' values, and the mount flags, which can hold passwords.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("sequence", &self.sequence)
            .field("kind", &self.kind)
            .field("volume_id", &self.volume_id)
            .field("parameters", &self.parameters)
            .field("secret_keys", &self.secrets.keys())
            .field("required_bytes", &self.required_bytes)
            .field("code", &self.code())
            .field("caller_gone", &self.caller_gone)
            .field("applied", &self.applied)
            .finish_non_exhaustive()
    }
}
